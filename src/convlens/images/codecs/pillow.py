"""What the formats that go through Pillow share.

Their files are opened by class and not with `Image.open`, whose own size limit refuses a 200-megapixel photo.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from convlens.images.limits import RefusedError, check_size
from convlens.images.metadata.exif import with_exif
from convlens.images.picture import Pages, Picture


def frames_of(image: Image.Image, plays: int = 0, **metadata: Any) -> Pages:
    """The frames of an open 8-bit image, each as a viewer composes it."""
    total = getattr(image, "n_frames", 1)
    mode = _mode_for(image)  # later frames may change Pillow's mode, but an animation has one

    def read(index: int) -> Picture:
        check_size(image.height, image.width)
        image.seek(index)
        image.load()
        pixels = np.array(image if image.mode == mode else image.convert(mode))
        duration = image.info.get("duration", 0) if total > 1 else None
        picture = Picture.of_colours(
            pixels, duration=duration, plays=plays, **{"xmp": image.info.get("xmp"), **metadata}
        )
        return with_exif(picture, image.info.get("exif"))

    return Pages(total, read)


def _mode_for(image: Image.Image) -> str:
    grey = image.mode in ("1", "L", "LA") and (image.format != "GIF" or not getattr(image, "is_animated", 0))
    return ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")


def to_pillow(picture: Picture) -> Image.Image:
    return Image.fromarray(picture.planes[..., 0] if picture.planes.shape[2] == 1 else picture.pixels)


def encoded(image: Image.Image, format: str, **options: Any) -> memoryview:
    """The bytes of a file. Given a real file, Pillow would not notice a last write that fell short."""
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getbuffer()


def gathered(
    first: Picture, rest: Iterator[Picture], total: int, convert: Callable[[Picture], Image.Image] = to_pillow
) -> tuple[Image.Image, dict[str, Any]]:
    """The first frame, and the options that make `Image.save` append the rest."""
    if total == 1:
        return convert(first), {}
    height, width = first.pixels.shape[:2]
    check_size(total * height, width, what=f"the animation, with its {total} frames end to end,")
    frames, durations = [convert(first)], [first.duration]
    for picture in rest:
        if picture.pixels.shape != first.pixels.shape:
            raise RefusedError("an animation cannot hold frames of different shapes")
        frames.append(convert(picture))
        durations.append(picture.duration)
    return frames[0], {"save_all": True, "append_images": frames[1:], "duration": durations}


def opened(image_class: Callable[[BinaryIO], Image.Image], file: BinaryIO) -> Image.Image:
    try:
        return image_class(file)
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise RefusedError(f"the picture is over this format's limit of {limit} megapixels") from error
