"""TIFF, through tifffile."""

from convlens.images.codecs.tiff.reading import read
from convlens.images.codecs.tiff.tiles import tile_writer
from convlens.images.codecs.tiff.writing import write

__all__ = ["read", "tile_writer", "write"]
