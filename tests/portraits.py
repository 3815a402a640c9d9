"""Faces that ship with scikit-image, and photos made of them."""

import numpy as np
from PIL import Image
from skimage import data

FACE_X, FACE_Y, FACE_SIDE = 222, 118, 100  # in the astronaut's portrait


def grey(name):
    return Image.fromarray(getattr(data, name)()).convert("L")


def head(other=False):
    """The astronaut's, 120x150. Mirrored, squeezed and darker, it stands for another person."""
    picture = grey("astronaut").crop((FACE_X - 60, FACE_Y - 80, FACE_X + 60, FACE_Y + 70))
    if other:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT).point(lambda value: value**2 // 255)
    return picture


def photo(background, *placed, size=(480, 360)):
    """Each of `placed` is a picture, and its left, top and height."""
    result = grey(background).resize(size)
    for picture, left, top, height in placed:
        result.paste(picture.resize((round(height * picture.width / picture.height), height)), (left, top))
    return np.asarray(result)
