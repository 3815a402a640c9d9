"""From Python that describes a loop to machine code, and the pieces of IR that all loops share."""
