"""Training: the loop, the optimiser and each network's settings."""
