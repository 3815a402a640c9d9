"""Zarr arrays, and the conventions of OME and CF."""

from convlens.images.codecs.zarr.array import read, tile_writer, write

__all__ = ["read", "tile_writer", "write"]
