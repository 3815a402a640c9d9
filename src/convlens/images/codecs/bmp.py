"""BMP, through Pillow."""

from collections.abc import Iterator
from typing import BinaryIO

from PIL.BmpImagePlugin import BmpImageFile

from convlens.images.codecs.pillow import encoded, frames_of, to_pillow
from convlens.images.picture import Pages, Picture, Resolution


def read(file: BinaryIO) -> Pages:
    image = BmpImageFile(file)
    x, y = image.info.get("dpi", (0, 0))
    return frames_of(image, resolution=Resolution(x, y, "inch") if x and y else None)


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    picture = next(pages)
    dpi = picture.resolution and picture.resolution.dpi
    if not dpi or max(dpi) > 5e7:  # the header holds 31 bits of pixels to the metre
        dpi = (0, 0)
    file.write(encoded(to_pillow(picture), "BMP", dpi=dpi))
