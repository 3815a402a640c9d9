"""The linear filters of `scipy.ndimage` on this engine. Every other name is SciPy's own, if that is installed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from convlens.scipy import adapters, recipes
from convlens.scipy.adapters import Job, adapter
from convlens.scipy.jobs import job

if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeAlias

    from numpy.typing import ArrayLike, DTypeLike, NDArray

    Output: TypeAlias = NDArray[Any] | DTypeLike | None
    Axes: TypeAlias = int | Sequence[int] | None
    Ints: TypeAlias = int | Sequence[int]
    Modes: TypeAlias = str | Sequence[str]


def __getattr__(name: str) -> Any:
    return adapters.other_name("ndimage", name)


def __dir__() -> list[str]:
    return adapters.public_names("ndimage")


@adapter
def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Job:
    """Correlate with N-D weights, conjugated if complex. A zero weight is outside the window."""
    return job(recipes.all_axes, input, weights, output, cval, axes, mode, origin, False)


@adapter
def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Job:
    """Convolve with N-D weights. A zero weight is outside the window."""
    return job(recipes.all_axes, input, weights, output, cval, axes, mode, origin, True)


@adapter
def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Job:
    """Correlate along one axis. Complex weights are conjugated."""
    return job(recipes.one_axis, input, weights, output, cval, axis, mode, origin, False)


@adapter
def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Job:
    """Convolve along one axis."""
    return job(recipes.one_axis, input, weights, output, cval, axis, mode, origin, True)


@adapter
def gaussian_filter(
    input: ArrayLike,
    sigma: ArrayLike,
    order: Ints = 0,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: Ints | None = None,
    axes: Axes = None,
) -> Job:
    """Blur with a Gaussian, or convolve with its derivative of an `order` along each axis."""
    return job(recipes.gaussian, input, ..., output, cval, sigma, order, mode, truncate, radius, axes)


@adapter
def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Job:
    """Convolve along one axis with a Gaussian, or with its derivative of an `order`."""
    return job(recipes.gaussian_1d, input, ..., output, cval, sigma, axis, order, mode, truncate, radius)


def _extent(truncate: float = 4.0, radius: Ints | None = None) -> tuple[float, Ints | None]:
    return truncate, radius


@adapter
def gaussian_laplace(
    input: ArrayLike,
    sigma: ArrayLike,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Job:
    """Sum a Gaussian's second derivatives. `kwargs` may hold `truncate` and `radius`."""
    return job(recipes.gaussian_laplace, input, ..., output, cval, sigma, mode, *_extent(**kwargs), axes)


@adapter
def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: ArrayLike,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Job:
    """The length of the vector of a Gaussian's first derivatives. `kwargs` may hold `truncate` and `radius`."""
    return job(recipes.gradient_magnitude, input, ..., output, cval, sigma, mode, *_extent(**kwargs), axes)


@adapter
def uniform_filter(
    input: ArrayLike,
    size: Ints = 3,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Job:
    """The mean of a box around each pixel."""
    return job(recipes.uniform, input, ..., output, cval, size, mode, origin, axes)


@adapter
def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Job:
    """The moving mean along one axis."""
    return job(recipes.uniform_1d, input, ..., output, cval, size, axis, mode, origin)


@adapter
def sobel(input: ArrayLike, axis: int = -1, output: Output = None, mode: Modes = "reflect", cval: complex = 0.0) -> Job:
    """The central difference along `axis`, smoothed by [1, 2, 1] along every other one."""
    return job(recipes.edges, input, ..., output, cval, 2, axis, mode)


@adapter
def prewitt(
    input: ArrayLike, axis: int = -1, output: Output = None, mode: Modes = "reflect", cval: complex = 0.0
) -> Job:
    """The central difference along `axis`, smoothed by [1, 1, 1] along every other one."""
    return job(recipes.edges, input, ..., output, cval, 1, axis, mode)


@adapter
def laplace(
    input: ArrayLike, output: Output = None, mode: Modes = "reflect", cval: complex = 0.0, *, axes: Axes = None
) -> Job:
    """Sum the second differences [1, -2, 1] along the axes."""
    return job(recipes.laplace, input, ..., output, cval, mode, axes)
