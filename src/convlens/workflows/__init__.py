"""All that the commands do, callable from Python."""
