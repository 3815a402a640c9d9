"""HEIC, through pillow-heif. It is only read."""

from typing import Any, BinaryIO

import numpy as np
import pillow_heif

from convlens.images.limits import check_size
from convlens.images.metadata import profiles
from convlens.images.metadata.exif import with_exif
from convlens.images.picture import Pages, Picture, not_premultiplied


def read(file: BinaryIO) -> Pages:
    """The primary image comes first. Its alternatives, and the other eye's view of a spatial photo, are no pages."""
    heif: Any = pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    primary = heif.primary_index
    groups = (each["images"] for each in heif.info.get("entity_groups", ()) if each["type"] in ("altr", "ster"))
    stand_ins = {index for group in groups if primary in group for index in group}
    numbers = [primary, *(index for index in range(len(heif)) if index != primary and index not in stand_ins)]
    return Pages(len(numbers), lambda index: _decode(heif[numbers[index]]))


def _decode(image: Any) -> Picture:
    check_size(*image.size[::-1])
    info, nclx = image.info, image.info.get("nclx_profile")
    picture = Picture.of_lossy(np.array(image), info["bit_depth"], profile=info.get("icc_profile"), xmp=info.get("xmp"))
    if image.premultiplied_alpha:
        picture.pixels[..., :-1] = not_premultiplied(picture.pixels[..., :-1], picture.pixels[..., -1:])
    if nclx:
        picture = profiles.with_codes(picture, nclx["color_primaries"], nclx["transfer_characteristics"])
    # libheif has turned and cropped the pixels, and EXIF's orientation only repeats that.
    return with_exif(picture, info["exif"], is_upright=True)
