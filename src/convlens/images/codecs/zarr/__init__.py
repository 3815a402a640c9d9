"""Zarr arrays, and the conventions of OME and CF."""

from convlens.images.codecs.zarr.array import canvas, read, write

__all__ = ["canvas", "read", "write"]
