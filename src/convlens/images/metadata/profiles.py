"""What says how a picture's numbers look: an ICC profile, or a PNG's gamma, primaries and `cICP`."""

import io
import struct
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from convlens.images.metadata.transfer import CURVES, HLG, PNG_UNIT, PQ, SRGB
from convlens.images.picture import Picture, Pixels

_LEVELS = range(0, 256, 17)
_ROUNDING = 2  # the common sRGB profiles differ by this many levels
_SRGB_GAMMA = 0.45455
_SRGB_WHITE_AND_PRIMARIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_SRGB_CODES = bytes([1, 13, 0, 1])
_HDR_CURVES = (PQ, HLG)  # which no ordinary profile stands in for
_OWN_CURVES = (4, 5, 8)  # two gammas, and linear
_PRIMARIES = {
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI-P3
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}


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
    return codes != _SRGB_CODES and (picture.profile is None or hdr_codes(picture) is not None)


def hdr_codes(picture: Picture) -> tuple[int, int] | None:
    """Of the primaries and the curve, if the picture is HDR."""
    primaries, curve = dict(picture.png_colour_chunks).get(b"cICP", _SRGB_CODES)[:2]
    return (primaries, curve) if curve in _HDR_CURVES else None


def to_xyz(primaries: int) -> Pixels:
    """The matrix from linear RGB under that code to CIE XYZ, with its white taken for sRGB's."""
    x, y = np.reshape(
        (*_SRGB_WHITE_AND_PRIMARIES[:2], *_PRIMARIES.get(primaries, _SRGB_WHITE_AND_PRIMARIES)[2:]), (4, 2)
    ).T
    xyz = np.array([x, y, 1 - x - y]) / y
    return np.asarray(xyz[:, 1:] * np.linalg.solve(xyz[:, 1:], xyz[:, 0]))


def with_codes(picture: Picture, primaries: int, curve: int) -> Picture:
    """`picture` in the colour space that HEIC or AVIF gives by those codes of H.273, unless it has a profile.

    As in browsers, a video curve or an unknown one counts as sRGB's.
    """
    if curve in _HDR_CURVES:
        return replace(picture, png_colour_chunks=((b"cICP", bytes([primaries % 256, curve, 0, 1])),))
    if picture.profile or (curve not in _OWN_CURVES and (primaries not in _PRIMARIES or not picture.rgb)):
        return picture
    light = CURVES[curve if curve in _OWN_CURVES else SRGB](np.linspace(0, 1, 1024))
    points = _PRIMARIES.get(primaries, _SRGB_WHITE_AND_PRIMARIES)
    return replace(
        picture, profile=_made(points, picture.rgb, transferfunction=np.rint(light * 65535).astype(np.uint16))
    )


def profile_of(picture: Picture) -> bytes | None:
    """The picture's profile, or one made of a PNG's gamma and primaries where those are not sRGB's."""
    chunks = dict(picture.png_colour_chunks)
    if picture.profile or b"sRGB" in chunks or b"cICP" in chunks:  # each of these overrides the gamma
        return picture.profile
    gamma = int.from_bytes(chunks.get(b"gAMA", b"")) / PNG_UNIT or _SRGB_GAMMA
    points = np.array(_SRGB_WHITE_AND_PRIMARIES)
    if picture.rgb and len(chunks.get(b"cHRM", b"")) == 32 and any(chunks[b"cHRM"]):
        points = np.array(struct.unpack(">8I", chunks[b"cHRM"])) / PNG_UNIT
    if np.allclose([gamma, *points], [_SRGB_GAMMA, *_SRGB_WHITE_AND_PRIMARIES], rtol=0, atol=0.01):
        return None
    return _made(points, picture.rgb, gamma=1 / gamma)


def _made(points: Any, rgb: bool, **curve: Any) -> bytes:
    """A profile with the white and the primaries of `points`."""
    import imagecodecs

    white, *primaries = ((x, y, 1.0) for x, y in np.reshape(points, (4, 2)).tolist())
    colours: dict[str, Any] = {"primaries": [number for each in primaries for number in each]} if rgb else {}
    return bytes(imagecodecs.cms_profile("rgb" if rgb else "gray", whitepoint=white, **curve, **colours))
