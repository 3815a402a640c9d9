"""The operations of a network, each with its gradient for `autograd`."""
