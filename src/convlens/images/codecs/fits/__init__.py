"""FITS images, through astropy. Rows keep the file's order, so the first is the bottom one."""

from convlens.images.codecs.fits.reading import read
from convlens.images.codecs.fits.writing import tile_writer, write

__all__ = ["read", "tile_writer", "write"]
