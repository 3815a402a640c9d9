"""TIFF, through tifffile."""

from convlens.images.codecs.tiff.reading import read
from convlens.images.codecs.tiff.tiles import canvas
from convlens.images.codecs.tiff.writing import write

__all__ = ["canvas", "read", "write"]
