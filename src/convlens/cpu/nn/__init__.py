"""What a network does between its convolutions."""
