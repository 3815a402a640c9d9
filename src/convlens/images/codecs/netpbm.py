"""PBM, PGM and PPM. Pillow reads the header; the samples are read here, as it drops 16-bit colour to 8."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from PIL.PpmImagePlugin import PpmImageFile

from convlens.images.codecs.pillow import frames_of
from convlens.images.limits import RefusedError, check_size
from convlens.images.picture import Pages, Picture, stretched


def read(file: BinaryIO) -> Pages:
    image = PpmImageFile(file)
    check_size(image.height, image.width)
    tile: Any = image.tile[0]
    file.seek(tile.offset)
    if image.mode == "1":
        if tile.codec_name == "raw":
            file.seek(image.height * -(-image.width // 8), 1)
            _refuse_further_pictures(file.read(16))
        return frames_of(image)

    shape = (image.height, image.width, 3) if image.mode == "RGB" else (image.height, image.width)
    white = tile.args[1] if isinstance(tile.args, tuple) else 65535 if image.mode == "I" else 255
    dtype = np.uint8 if white < 256 else np.uint16
    count = int(np.prod(shape))
    if tile.codec_name == "ppm_plain":
        words = re.sub(rb"#[^\r\n]*", b"", file.read()).split(maxsplit=count)
        samples = np.array(words[:count], dtype)
        _refuse_further_pictures(b"".join(words[count:]))
    else:
        stored = np.dtype(dtype).newbyteorder(">")
        samples = np.frombuffer(file.read(count * stored.itemsize), stored).astype(dtype)
        _refuse_further_pictures(file.read(16))
    if samples.size != count:
        raise EOFError(f"it holds {samples.size} samples, not {count}")
    if white != np.iinfo(dtype).max:
        samples = stretched(samples, white, dtype)
    return Pages(1, lambda index: Picture.of_colours(samples.reshape(shape)))


def _refuse_further_pictures(rest: bytes) -> None:
    if re.match(rb"\s*P[1-6]\s", rest):
        raise RefusedError("holds several pictures end to end; split them, or save them as a TIFF stack")


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    planes = next(pages).planes
    height, width, channels = planes.shape
    file.write(b"P%d\n%d %d\n%d\n" % (5 if channels == 1 else 6, width, height, np.iinfo(planes.dtype).max))
    file.write(np.ascontiguousarray(planes, planes.dtype.newbyteorder(">")).data)
