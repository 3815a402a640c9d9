"""Zarr arrays, and the conventions of OME and CF."""

from convlens.images.codecs.zarr.reading import read
from convlens.images.codecs.zarr.writing import tile_writer, write

__all__ = ["read", "tile_writer", "write"]
