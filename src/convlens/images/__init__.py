"""Reading and writing image files."""

from convlens.images.reading import imread
from convlens.images.writing import imwrite

__all__ = ["imread", "imwrite"]
