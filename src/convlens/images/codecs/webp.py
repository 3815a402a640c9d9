"""WebP, through Pillow."""

from collections.abc import Iterator
from typing import BinaryIO

from PIL.WebPImagePlugin import WebPImageFile

from convlens.images.codecs.pillow import encoded, frames_of, gathered, opened
from convlens.images.metadata.exif import block_of
from convlens.images.picture import Pages, Picture


def read(file: BinaryIO) -> Pages:
    image = opened(WebPImageFile, file)
    return frames_of(image, image.info["loop"], profile=image.info.get("icc_profile"))


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    image, options = gathered(first, pages, total)
    if quality is None:
        # In a lossless file `quality` is effort, and more than this takes several times as long.
        options |= {"lossless": True, "exact": True, "quality": 25, "method": 1}
    else:
        options["quality"] = quality
    if first.profile and first.rgb:  # WebP stores grey as RGB, which a grey profile does not describe
        options["icc_profile"] = first.profile
    options |= {"exif": block_of(first, needs_resolution=True) or b"", "xmp": first.xmp or b""}
    file.write(encoded(image, "WEBP", loop=first.plays, **options))
