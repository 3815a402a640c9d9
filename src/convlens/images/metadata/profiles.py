"""What says how a picture's numbers look: an ICC profile, or a PNG's gamma, primaries and `cICP`."""

import io
import struct
from itertools import product

import numpy as np

from convlens.images.picture import Picture

_LEVELS = range(0, 256, 17)
_ROUNDING = 2  # the common sRGB profiles differ by this many levels
_PNG_UNIT = 100_000
_SRGB_GAMMA = 0.45455
_SRGB_WHITE_AND_PRIMARIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_SRGB_CODES = bytes([1, 13, 0, 1])
_HDR_CURVES = (16, 18)  # PQ and HLG, which no ordinary profile stands in for


def changes_colours(profile: bytes, rgb: bool) -> bool:
    """Viewers take a file without a profile for sRGB, and pass over a profile that they cannot apply."""
    from PIL import Image, ImageCms

    probe = Image.fromarray(np.array([list(product(_LEVELS, repeat=3) if rgb else _LEVELS)], np.uint8))
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), probe.mode, "RGB")
    except ImageCms.PyCMSError:
        return False
    return bool(np.abs(np.array(transform.apply(probe), int) - np.array(probe.convert("RGB"))).max() > _ROUNDING)


def needs_cicp(picture: Picture) -> bool:
    """Whether only a PNG's `cICP` chunk says how the picture looks."""
    codes = dict(picture.png_colour_chunks).get(b"cICP", _SRGB_CODES)
    return codes != _SRGB_CODES and (picture.profile is None or any(curve in codes[1:2] for curve in _HDR_CURVES))


def profile_of(picture: Picture) -> bytes | None:
    """The picture's profile, or one made of a PNG's gamma and primaries where those are not sRGB's."""
    chunks = dict(picture.png_colour_chunks)
    if picture.profile or b"sRGB" in chunks or b"cICP" in chunks:  # each of these overrides the gamma
        return picture.profile
    gamma = int.from_bytes(chunks.get(b"gAMA", b"")) / _PNG_UNIT or _SRGB_GAMMA
    points = np.array(_SRGB_WHITE_AND_PRIMARIES)
    if picture.rgb and len(chunks.get(b"cHRM", b"")) == 32 and any(chunks[b"cHRM"]):
        points = np.array(struct.unpack(">8I", chunks[b"cHRM"])) / _PNG_UNIT
    if np.allclose([gamma, *points], [_SRGB_GAMMA, *_SRGB_WHITE_AND_PRIMARIES], rtol=0, atol=0.01):
        return None
    import imagecodecs

    white, *primaries = ((x, y, 1.0) for x, y in points.reshape(4, 2).tolist())
    colours = {"primaries": [number for each in primaries for number in each]} if picture.rgb else {}
    return bytes(
        imagecodecs.cms_profile("rgb" if picture.rgb else "gray", whitepoint=white, gamma=1 / gamma, **colours)
    )
