"""A TIFF page's samples as grey or RGB, with any further bands and then alpha."""

from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF

from convlens.images.limits import RefusedError
from convlens.images.picture import Picture, Pixels, full_scale, not_premultiplied, rounded, stretched

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MASK, PHOTOMETRIC.CFA)
_COLOUR_SAMPLES: dict[int, int] = {
    **dict.fromkeys((*_GREY, PHOTOMETRIC.PALETTE), 1),
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_LUMA_SHARES, _BLACK_AND_WHITE = 529, 532
_REC_601 = (0.299, 0.587, 0.114)


def interpreted(raw: Picture, page: Any, *, intensities: bool) -> Picture:
    """`raw` holds the samples of `page` as they are stored, (H, W, S).

    With `intensities`, a colour map or a white zero only says how to show them.
    """
    model = page.photometric if "PhotometricInterpretation" in page.tags else PHOTOMETRIC.MINISBLACK
    table = page.colormap if intensities and page.samplesperpixel == 1 and page.bitspersample >= 8 else None
    if table is not None and model == PHOTOMETRIC.PALETTE:
        model = PHOTOMETRIC.MINISBLACK
    count = _COLOUR_SAMPLES.get(model)
    if count is None or raw.pixels.shape[2] < count:
        name = getattr(model, "name", model)
        raise RefusedError(f"its colour model ({name}) is not supported; save it as RGB or grey")
    samples = raw.pixels.astype(np.uint8) if raw.pixels.dtype == bool else raw.pixels
    bits, nodata = int(np.max(page.bitspersample)), raw.nodata
    # Grey and RGB of 9 bits or more keep their numbers. Alpha and inks are shares of the full range.
    keeps_depth = bits > 8 and samples.shape[2] == count and model in (*_GREY, PHOTOMETRIC.RGB)
    is_packed = isinstance(page.bitspersample, int) and bits < 8 * samples.itemsize
    if is_packed and not keeps_depth and bits < 16 and model != PHOTOMETRIC.PALETTE:
        samples = stretched(samples, 2**bits - 1, samples.dtype.type)
        nodata = nodata and round(nodata * full_scale(samples.dtype) / (2**bits - 1), 0)
        bits = 8 * samples.itemsize
    colours, extras = samples[..., :count], samples[..., count:]

    kinds = list(page.extrasamples)[: extras.shape[2]]
    if not kinds and model == PHOTOMETRIC.RGB and extras.shape[2] == 1:
        kinds = [EXTRASAMPLE.UNASSALPHA]  # older writers leave the tag out
    alpha = next((index for index, kind in enumerate(kinds) if kind != EXTRASAMPLE.UNSPECIFIED), None)
    if alpha is not None:
        if kinds[alpha] == EXTRASAMPLE.ASSOCALPHA:
            colours = not_premultiplied(colours, extras[..., alpha : alpha + 1])
        extras = extras[..., [*range(alpha), *range(alpha + 1, extras.shape[2]), alpha]]

    inverted = model == PHOTOMETRIC.MINISWHITE
    keeps_sense = samples.dtype.kind == "f" or (intensities and page.parent.is_imagej)
    if inverted and not keeps_sense:
        white = -1 if samples.dtype.kind == "i" else 2**bits - 1
        colours, nodata = white - colours, None if nodata is None else white - nodata
    elif model == PHOTOMETRIC.PALETTE:
        colours, extras, nodata = _expanded(colours[..., 0], extras, page.colormap, nodata)
        alpha = 0 if extras.shape[2] else None
    elif model == PHOTOMETRIC.SEPARATED:
        colours, nodata = _rgb_of_inks(colours), None
    elif model == PHOTOMETRIC.YCBCR and not _decoded_to_rgb(page):
        colours = _rgb_of_luma_and_chroma(colours, page)

    pixels = np.concatenate([colours, extras], axis=2) if extras.shape[2] else np.ascontiguousarray(colours)
    return replace(
        raw,
        pixels=pixels[..., 0] if pixels.shape[2] == 1 else pixels,
        rgb=model not in _GREY,
        alpha=alpha is not None,
        bits=bits if is_packed and keeps_depth and samples.dtype == np.uint16 else None,
        white_is_zero=inverted and keeps_sense,
        display_table=tuple(table.ravel().tolist()) if table is not None and table.shape == (3, 256) else None,
        nodata=nodata,
        profile=None if model == PHOTOMETRIC.SEPARATED else raw.profile,
    )


def _expanded(indices: Pixels, alpha: Pixels, colormap: Pixels, nodata: float | None) -> tuple[Pixels, Pixels, None]:
    """8-bit RGB and alpha. An index means nothing once expanded, so the no-data index becomes transparent."""
    # The map has 16 bits, but some writers put 8-bit values in it.
    palette = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8).T
    if nodata is not None and not alpha.shape[2]:
        alpha = (indices != nodata)[..., None] * np.uint8(255)
    return palette[indices], alpha[..., -1:], None


def _rgb_of_inks(inks: Pixels) -> Pixels:
    white = full_scale(inks.dtype)
    light = white - inks.astype(np.result_type(inks.dtype, np.float32))
    return rounded(light[..., :3] * (light[..., 3:] / white), inks.dtype)


def _decoded_to_rgb(page: Any) -> bool:
    return page.compression in TIFF.IMAGE_COMPRESSIONS and page.planarconfig == PLANARCONFIG.CONTIG


def _rgb_of_luma_and_chroma(samples: Pixels, page: Any) -> Pixels:
    """By the page's coefficients and its codes for black and white; without them, Rec. 601 over the full range."""
    top = full_scale(samples.dtype)
    middle = (top + 1) // 2
    red, green, blue = _rationals(page, _LUMA_SHARES, _REC_601)
    black, white = _rationals(page, _BLACK_AND_WHITE, (0, top, middle, top, middle, top)).reshape(3, 2).T
    spans = np.array([top, middle - 1, middle - 1]) / (white - black)
    to_red, to_blue = np.array([1, 0, 2 - 2 * red]), np.array([1, 2 - 2 * blue, 0])
    to_green = ((1, 0, 0) - red * to_red - blue * to_blue) / green
    to_rgb = spans[:, None] * np.stack([to_red, to_green, to_blue], axis=1)
    return rounded((samples - black.astype(np.float32)) @ to_rgb.astype(np.float32), samples.dtype)


def _rationals(page: Any, code: int, default: tuple[float, ...]) -> Pixels:
    numbers = np.array(page.tags.valueof(code, default), float).ravel()
    return numbers[::2] / numbers[1::2] if len(numbers) == 2 * len(default) else numbers
