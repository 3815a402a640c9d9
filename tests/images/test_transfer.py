import imagecodecs
import numpy as np
import pytest

from convlens.images.metadata.transfer import CURVES, curve_of
from convlens.images.picture import Picture

GREY, COLOUR = np.zeros((1, 1), np.uint8), np.zeros((1, 1, 3), np.uint8)


@pytest.mark.parametrize(
    ("pixels", "metadata", "half"),
    [
        (COLOUR, {}, 0.735357),
        (COLOUR, {"profile": imagecodecs.cms_profile("srgb")}, 0.735357),
        (COLOUR, {"profile": b"no profile"}, 0.735357),
        (COLOUR, {"profile": imagecodecs.cms_profile("adobergb")}, 0.5 ** (256 / 563)),
        (GREY, {"profile": imagecodecs.cms_profile("gray", gamma=1.8)}, 0.5 ** (1 / 1.8)),
        (GREY, {"png_colour_chunks": ((b"gAMA", (50_000).to_bytes(4)),)}, 0.5**0.5),
        (COLOUR, {"png_colour_chunks": ((b"cICP", bytes([9, 16, 0, 1])),)}, 0.926547),  # 5000 nits
        (COLOUR, {"png_colour_chunks": ((b"cICP", bytes([9, 18, 0, 1])),)}, 0.871643),
    ],
)
def test_half_the_light(pixels, metadata, half):
    curve = curve_of(Picture.of_colours(pixels, **metadata))
    assert curve.from_linear(np.float32([0.5]), 1) == pytest.approx(half, abs=2e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("code", CURVES)
def test_every_level_comes_back(code, dtype):
    curve = curve_of(Picture(GREY, png_colour_chunks=((b"cICP", bytes([1, code, 0, 1])),)))
    white = np.iinfo(dtype).max
    levels = np.arange(white + 1).astype(dtype)
    assert np.array_equal(np.rint(curve.from_linear(curve.to_linear(levels, white), white)), levels)


def test_what_lies_outside():
    back = curve_of(Picture(GREY)).from_linear(np.float32([-1, 2, np.nan]), 255)
    assert np.array_equal(back, [-255, 510, np.nan], equal_nan=True)
    assert curve_of(Picture(GREY, measured=True)) is curve_of(Picture(GREY * 1.0)) is None
