"""An HDR photo as sRGB, for a format of 8 bits. The curve is fixed, so that a series of photos stays alike."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convlens.images.metadata import profiles
from convlens.images.metadata.transfer import CURVES, HLG, SRGB, curve_of_code
from convlens.images.picture import Picture, Pixels, rounded

# In nits, from ITU-R BT.2408 and BT.2100: paper white, and the brightest that each curve stands for.
_PAPER_WHITE, _PQ_PEAK, _HLG_PEAK = 203, 10_000, 1000
_HLG_GAMMA = 1.2  # of a display with that peak
_KNEE = 0.6  # of paper white; darker light is left as it is
_BLOCK_PIXELS = 1 << 14


def tone_mapped(picture: Picture, primaries: int, curve: int) -> Picture:
    """For uint16 pixels under those codes of H.273. The result is uint16 too."""
    light = CURVES[curve](np.linspace(0, 1, 65536)).astype(np.float32)
    to_xyz = profiles.to_xyz(primaries) if picture.rgb else np.ones((3, 1))
    to_srgb = np.linalg.solve(profiles.to_xyz(1), to_xyz) if picture.rgb else np.eye(1)
    luminance, to_srgb = to_xyz[1:2].astype(np.float32), to_srgb.astype(np.float32)
    pixels = picture.pixels.copy()
    colours = pixels.reshape(-1, picture.planes.shape[2])[:, : picture.bands]
    for start in range(0, len(colours), _BLOCK_PIXELS):
        block = colours[start : start + _BLOCK_PIXELS].T
        values = light.take(block)
        values *= _HLG_PEAK * (luminance @ values) ** (_HLG_GAMMA - 1) if curve == HLG else _PQ_PEAK
        shown = _rolled_off(np.maximum(to_srgb @ values, 0) / _PAPER_WHITE)
        block[:] = rounded(curve_of_code(SRGB).from_linear(shown, 65535), pixels.dtype)
    return replace(picture, pixels=pixels, profile=None, png_colour_chunks=())


def _rolled_off(light: Pixels) -> Pixels:
    """(channels, pixels) with the highlights bent towards 1. All channels shrink alike, which keeps the hue."""
    brightest = np.maximum(light.max(axis=0), _KNEE)
    over = brightest - _KNEE
    return np.asarray(light * ((_KNEE + (1 - _KNEE) * over / (over + 1 - _KNEE)) / brightest))
