"""The convolutions of `scipy.signal` on this engine. Every other name is SciPy's own, if that is installed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.scipy import adapters, modes
from convlens.scipy.adapters import Job, adapter

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import ArrayLike


def __getattr__(name: str) -> Any:
    return adapters.other_name("signal", name)


def __dir__() -> list[str]:
    return adapters.public_names("signal")


def _job(plan: Callable[..., adapters.Plan], in1: ArrayLike, in2: ArrayLike, *options: Any) -> Job:
    first, second = np.asarray(in1), np.asarray(in2)
    return plan(first.shape, second.shape, first.dtype, second.dtype, *options), first, second


@adapter
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Job:
    """Convolve two N-D arrays. `method="direct"` is obeyed; otherwise the engine takes its cheapest."""
    return _job(modes.any_method, in1, in2, mode, method, False)


@adapter
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Job:
    """Correlate two N-D arrays, conjugating `in2`. `method` is as in `convolve`."""
    return _job(modes.any_method, in1, in2, mode, method, True)


@adapter
def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: complex = 0
) -> Job:
    """Convolve two 2-D arrays, with a choice of border for `in1`."""
    return _job(modes.planar, in1, in2, mode, boundary, modes.frozen_fill(fillvalue), False)


@adapter
def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: complex = 0
) -> Job:
    """Correlate two 2-D arrays, conjugating the one that slides, with a choice of border for `in1`."""
    return _job(modes.planar, in1, in2, mode, boundary, modes.frozen_fill(fillvalue), True)


@adapter
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: int | Sequence[int] | None = None) -> Job:
    """Convolve two N-D arrays along `axes` into a float type, by the engine's cheapest method. A NaN stays local."""
    return _job(modes.by_fft, in1, in2, mode, None if axes is None else modes.frozen_axes(axes))


@adapter
def oaconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: int | Sequence[int] | None = None) -> Job:
    """The same as `fftconvolve`, since the engine's FFT always works on overlapping tiles."""
    return _job(modes.by_fft, in1, in2, mode, None if axes is None else modes.frozen_axes(axes))
