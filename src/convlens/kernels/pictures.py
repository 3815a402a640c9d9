"""A picture as a kernel, such as a measured point spread function. A stack is one 3-D kernel."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from convlens.errors import about
from convlens.images.metadata.axes import Axes, AxesRequest
from convlens.images.metadata.nodata import with_nans
from convlens.images.picture import Pages, Picture, full_scale
from convlens.images.reading import open_pages
from convlens.kernels.limits import check_size
from convlens.kernels.named import SingleKernel
from convlens.kernels.weights import as_weights

_COLOUR_PLANES = 3


def read_picture_kernel(path: Path) -> SingleKernel:
    """The values that the file holds, as (kh, kw) or (kz, kh, kw). They are never scaled by their type."""
    with open_pages(path, AxesRequest(as_stored=True)) as pages:
        first = pages.raster(0).header if pages.raster else pages.read(0)
        is_array = _is_array_tagged_as_colours(pages, first)
        with about(path):
            check_size("the kernel", pages.total, *first.pixels.shape[:2])
            slices = _slices(pages, first)
        if not is_array:
            pictures = [pages.read(index) if index or pages.raster else first for index in slices]
    if is_array:
        with open_pages(path, AxesRequest("zyx", as_stored=True)) as pages:
            pictures = list(map(pages.read, range(pages.total)))
    with about(path):
        if len({picture.pixels.shape for picture in pictures}) > 1:
            raise ValueError("its pages differ in size, so they are no 3-D kernel")
        planes = [_values(picture) for picture in pictures]
        weights = as_weights(planes[0] if len(planes) == 1 else np.stack(planes))
    late_axes = tuple(axis for axis in range(-weights.ndim, 0) if _peaks_past_the_middle(weights, axis))
    return SingleKernel(path.name, weights, is_picture=True, late_axes=late_axes)


def _peaks_past_the_middle(weights: NDArray[np.float64], axis: int) -> bool:
    """Whether it is a spot on the later of two middle pixels, as a PSF from a Fourier transform is."""
    lines = np.moveaxis(weights, axis, -1).reshape(-1, weights.shape[axis])
    line = lines[lines.max(axis=1).argmax()]
    middle = len(line) // 2
    if len(line) % 2 or middle < 2 or line.argmax() != middle or line[0] > line[middle] / 2:
        return False
    before, peak, after = line[middle - 1 : middle + 2]
    return bool(abs(before - after) < peak - before)


def _is_array_tagged_as_colours(pages: Pages, first: Picture) -> bool:
    """tifffile stores a volume with 3 or 4 slices, or columns, as one page of colours, and names no axis."""
    if pages.total > 1 or len(pages.series) != 1 or pages.series[0].names or len(pages.series[0].shape) != 3:
        return False
    return first.rgb and (first.planar or first.pixels.shape[1] <= _COLOUR_PLANES + 1)


def _slices(pages: Pages, first: Picture) -> list[int]:
    """The pages in the order of z."""
    if len(pages.series) > 1:
        raise ValueError(f"holds {len(pages.series)} series, and a kernel is one picture or one stack")
    axes = pages.series[0] if pages.series else Axes.plain(first.pixels.shape, pages.total)
    long = [axis for axis in axes.stack if axes.shape[axis] > 1]
    if first.duration is not None and pages.total > 1:
        raise ValueError("is an animation, and a kernel is one picture or one stack")
    if len(long) > 1 or any(axes.letters[axis] in "cst" for axis in long):
        raise ValueError(f"its axes are {', '.join(axes.spelled)}, and a kernel has only z, y and x; save one stack")
    return list(axes.page_numbers)


def _values(picture: Picture) -> NDArray[np.float64]:
    planes = picture.planes
    if picture.alpha and planes[..., -1].min() < full_scale(planes.dtype):
        raise ValueError("has transparent pixels, whose weights are unclear; save it on black")
    if picture.bands > 1 and not (picture.rgb and (planes[..., 1 : picture.bands] == planes[..., :1]).all()):
        raise ValueError(f"has {picture.bands} channels, and a kernel has one; save it as grey, or save one channel")
    values = with_nans(planes[..., 0], picture.nodata, picture.missing).astype(np.float64)
    if picture.calibration is None:
        return values
    if not picture.calibration.is_linear:
        raise ValueError("its calibration is a curve; in ImageJ, apply it first with Image > Type > 32-bit")
    scale, offset = picture.calibration.line(0)
    return values * scale + offset
