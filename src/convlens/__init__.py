"""Fast, exact 2-D image convolution, and a lens on what it does."""

__version__ = "0.1.0"
