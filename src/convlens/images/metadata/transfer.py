"""A picture's transfer curve: from its stored numbers to linear light, and back."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from convlens.images.picture import Picture, Pixels

_STEPS = 65535  # so that every level of 8 and of 16 bits is a point of the table
_BLOCK = 1 << 15  # values that are encoded at once, which stay in the cache
PNG_UNIT = 100_000
SRGB, PQ, HLG = 13, 16, 18


def _srgb(v: Pixels) -> Pixels:
    return np.where(v <= 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)


def _bt709(v: Pixels) -> Pixels:
    return np.where(v < 0.0812429, v / 4.5, ((v + 0.0992968) / 1.0992968) ** (1 / 0.45))


def _pq(v: Pixels) -> Pixels:
    root = v ** (32 / 2523)
    return np.asarray((np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305))


def _hlg(v: Pixels) -> Pixels:
    return np.where(v <= 0.5, v * v / 3, (np.exp((v - 0.55991073) / 0.17883277) + 0.28466892) / 12)


# By the codes of ITU-T H.273, which `cICP`, HEIC and AVIF use.
CURVES: dict[int, Callable[[Pixels], Pixels]] = {
    **dict.fromkeys((1, 6, 14, 15), _bt709),
    4: lambda v: v**2.2,
    5: lambda v: v**2.8,
    8: lambda v: v,
    SRGB: _srgb,
    PQ: _pq,
    HLG: _hlg,
}


class Curve:
    """Linear light runs from 0 to 1. Outside that range, as in a float's highlights, it equals the stored value."""

    def __init__(self, light: Pixels) -> None:
        """`light` at evenly spaced stored values, from black to white."""
        self._light = np.maximum.accumulate((light - light[0]) / (light[-1] - light[0]))
        self._levels = np.linspace(0, 1, len(light))

    def to_linear(self, pixels: Pixels, white: float) -> Pixels:
        """Float32 light of stored `pixels` whose white is `white`."""
        if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
            levels = np.arange(256**pixels.itemsize) / white
            return np.asarray(np.interp(levels, self._levels, self._light).astype(np.float32)[pixels])
        levels = pixels / white
        return np.where(levels == levels.clip(0, 1), np.interp(levels, self._levels, self._light), levels).astype(
            np.float32
        )

    def from_linear(self, light: Pixels, white: float) -> Pixels:
        """Float32 stored values, whose white is `white`, which are not yet rounded."""
        starts, slopes = (each * np.float32(white) for each in self._inverse)
        flat, stored = light.reshape(-1), np.empty(light.size, np.float32)
        with np.errstate(invalid="ignore"):
            for first in range(0, flat.size, _BLOCK):
                inside = (given := flat[first : first + _BLOCK]).clip(0, 1)
                place = np.sqrt(np.sqrt(inside, dtype=np.float32)) * _STEPS
                whole = np.floor(place)
                index = whole.astype(np.intp)
                part = (place - whole) * slopes.take(index, mode="clip") + (given - inside) * np.float32(white)
                np.add(part, starts.take(index, mode="clip"), out=stored[first : first + _BLOCK])
        return stored.reshape(light.shape)

    @cached_property
    def _inverse(self) -> tuple[Pixels, Pixels]:
        """Tabulated by the fourth root of light, since the curves are steep near black."""
        stored = np.interp(np.linspace(0, 1, _STEPS + 1) ** 4, self._light, self._levels)
        stored[0] = 0
        return stored.astype(np.float32), np.diff(stored, append=1).astype(np.float32)


def curve_of(picture: Picture) -> Curve | None:
    """What the picture declares, or else sRGB. None if it is linear already, as measurements and bare floats are."""
    chunks = dict(picture.png_colour_chunks)
    if b"cICP" in chunks and chunks[b"cICP"][1] in CURVES:
        return curve_of_code(chunks[b"cICP"][1])
    if picture.profile and (curve := _of_profile(picture.profile, picture.rgb)):
        return curve
    if b"sRGB" not in chunks and (gamma := int.from_bytes(chunks.get(b"gAMA", b""))):
        return _of_gamma(PNG_UNIT / gamma)
    is_photo = picture.pixels.dtype.kind == "u" and (
        not picture.measured or (picture.rgb and picture.pixels.itemsize == 1)
    )
    return curve_of_code(SRGB) if is_photo else None


@lru_cache(maxsize=4)
def curve_of_code(code: int) -> Curve:
    return Curve(CURVES[code](np.linspace(0, 1, _STEPS + 1)))


@lru_cache(maxsize=4)
def _of_gamma(gamma: float) -> Curve:
    return Curve(np.linspace(0, 1, _STEPS + 1) ** gamma)


@lru_cache(maxsize=4)
def _of_profile(profile: bytes, rgb: bool) -> Curve | None:
    """The luminance of the profile's greys. None for a profile that a viewer would pass over."""
    import imagecodecs

    greys = np.linspace(0, 1, _STEPS + 1, dtype=np.float32)[np.newaxis]
    try:
        xyz = imagecodecs.cms_transform(
            np.dstack([greys] * 3) if rgb else greys,
            profile,
            imagecodecs.cms_profile("xyz"),
            colorspace="rgb" if rgb else "gray",
            outcolorspace="xyz",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
    except (imagecodecs.CmsError, ValueError):
        return None
    light = xyz[0, :, 1].astype(float)
    return Curve(light) if light[-1] > light[0] else None
