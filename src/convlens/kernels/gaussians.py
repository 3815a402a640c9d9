"""The Gaussian, its derivatives and the kernels made of it, in any number of axes.

A loop may make a new Gaussian for every image, so single values take a short path with few NumPy calls.
"""

from __future__ import annotations

import math
from functools import lru_cache, reduce
from typing import Any, NamedTuple, overload

import numpy as np

from convlens.kernels.designs import PerAxis, Weights
from convlens.kernels.limits import MAX_WEIGHTS, check_factors, check_size
from convlens.kernels.parameters import SEQUENCES, by_axis, count, number, side
from convlens.plan.separable import Separable

_TRUNCATE = 4  # sigmas each way: SciPy's default, which leaves out 0.006% of a Gaussian
_LEAST_SIGMA = 0.1  # already a single pixel, to 20 digits
_HIGHEST_ORDER = 6  # at the least sigma, a higher one would need weights that underflow


class _Factor(NamedTuple):
    """A kernel along one axis, before its weights are allocated."""

    sigma: float
    size: int
    order: int = 0

    @classmethod
    def checked(cls, design: str, sigma: Any, size: Any = None, order: Any = 0) -> _Factor:
        sigma = number(design, "sigma", sigma, least=0)
        order = count(design, "order", order, least=0, most=_HIGHEST_ORDER)
        if size is not None and (size := count(design, "size", size)) <= order:
            raise ValueError(f"{design}: size must be at least {order + 1} for order {order}, not {size}")
        if not sigma and not order:
            return cls(_LEAST_SIGMA, 1)
        if size is None or not sigma:
            size = max(_truncated_size(sigma), (order + 1) // 2 * 2 + 1)
        return cls(max(sigma, _LEAST_SIGMA), size, order)

    def weights(self) -> Weights:
        offsets = np.arange(self.size, dtype=np.float64) - (self.size - 1) / 2
        profile = _profile(self.sigma, offsets * offsets)
        return _derivative(profile, offsets, self.order) if self.order else profile


@overload
def gaussian(sigma: float = ..., size: int | None = ..., *, order: int = ...) -> Weights: ...
@overload
def gaussian(sigma: PerAxis = ..., size: PerAxis | None = ..., *, order: PerAxis = ...) -> Weights | Separable: ...
def gaussian(sigma: Any = 1.0, size: Any = None, *, order: Any = 0) -> Weights | Separable:
    """A Gaussian that sums to 1, or one of its derivatives.

    Single values give a 2-D array. With a value for each axis in any parameter, the result is a `Separable`.

    Parameters
    ----------
    sigma
        In pixels. Among values for each axis, 0 means no blur along that axis.
    size
        By default it reaches 4 sigma each way.
    order
        Of the derivative, from 0 to 6. Order n gives 0 on lower powers of x, and n! on x**n.

    Examples
    --------
    >>> gaussian((0, 1, 2)).shape
    (1, 9, 17)
    """
    is_usual = isinstance(sigma, (float, int)) and (size is None or type(size) is int) and type(order) is int
    if not is_usual and any(isinstance(each, SEQUENCES) for each in (sigma, size, order)):
        axes = by_axis("gaussian", sigma=sigma, size=size, order=order)
        factors = [_Factor.checked("gaussian", *axis) for axis in axes]
        check_factors("gaussian", [factor.size for factor in factors])
        return Separable(*(factor.weights() for factor in factors))
    profile = _square_profile("gaussian", sigma, size)
    if order != 0:
        profile = _Factor.checked("gaussian", sigma, size, order).weights()
    return profile[:, None] * profile


def unsharp(sigma: float = 1.0, amount: float = 1.0) -> Weights:
    """The image plus `amount` times what a Gaussian of `sigma` pixels takes from it."""
    amount = number("unsharp", "amount", amount, least=0)
    profile = _square_profile("unsharp", sigma, None)
    weights = profile[:, None] * profile
    weights *= 0.0 - amount  # never -0.0
    weights[len(profile) // 2, len(profile) // 2] += 1 + amount
    return weights


def log(sigma: PerAxis = 1.4, size: PerAxis | None = None) -> Weights:
    """The Laplacian of a Gaussian of `sigma` pixels, negative at the centre.

    It sums to 0 and gives 4 on x**2 + y**2 at any `sigma` and `size`, as the Laplacian does. A value for each axis
    gives an array of that many axes, and a sigma of 0 leaves its axis out of the Laplacian.
    """
    if isinstance(sigma, SEQUENCES) or isinstance(size, SEQUENCES):
        return _log_by_axis(by_axis("log", sigma=sigma, size=size))
    if size is not None:
        count("log", "size", size, least=3)
    profile = _square_profile("log", sigma, size)
    squares = _squared_offsets(len(profile))
    # The samples' own variance stands in for sigma**2, so that cutting the tails leaves no offset.
    centred = squares - profile.dot(squares)
    second_derivative = profile * centred
    second_derivative *= 2 / second_derivative.dot(centred)
    along_x: Weights = profile[:, None] * second_derivative
    return along_x + along_x.T


def dog(sigma: PerAxis = 1.0, ratio: float = 1.6) -> Weights:
    """A Gaussian of `sigma` pixels less one `ratio` times as wide. It sums to 0.

    A sigma for each axis gives an array of that many axes.
    """
    ratio = number("dog", "ratio", ratio, least=1.01)
    if isinstance(sigma, SEQUENCES):
        return _dog_by_axis([each for (each,) in by_axis("dog", sigma=sigma)], ratio)
    narrow = _square_profile("dog", sigma, None)
    wide = _square_profile("dog", sigma * ratio, None)  # type: ignore[operator]
    weights = wide[:, None] * -wide
    margin = (len(wide) - len(narrow)) // 2
    middle = slice(margin, margin + len(narrow))
    weights[middle, middle] += narrow[:, None] * narrow
    return weights


def _log_by_axis(axes: list[tuple[Any, ...]]) -> Weights:
    factors = [_Factor.checked("log", sigma, size, 2 if sigma != 0 else 0) for sigma, size in axes]
    _check_dense("log", factors)
    profiles = [factor._replace(order=0).weights() for factor in factors]
    weights = np.zeros([factor.size for factor in factors])
    for axis, factor in enumerate(factors):
        if factor.order:
            weights += _outer([*profiles[:axis], factor.weights(), *profiles[axis + 1 :]])
    return weights


def _dog_by_axis(sigmas: list[Any], ratio: float) -> Weights:
    narrow = [_Factor.checked("dog", sigma) for sigma in sigmas]
    wide = [_Factor.checked("dog", sigma * ratio) for sigma in sigmas]
    _check_dense("dog", wide)
    weights = _outer([factor.weights() for factor in wide])
    weights *= -1
    middle = (slice((w.size - n.size) // 2, (w.size + n.size) // 2) for n, w in zip(narrow, wide, strict=True))
    weights[tuple(middle)] += _outer([factor.weights() for factor in narrow])
    return weights


def _check_dense(design: str, factors: list[_Factor]) -> None:
    if all(factor.size == 1 for factor in factors):
        raise ValueError(f"{design}: sigma must be above 0 on at least one axis")
    check_size(design, *(factor.size for factor in factors))


def _outer(factors: list[Weights]) -> Weights:
    return reduce(np.multiply.outer, factors)


def _derivative(profile: Weights, offsets: Weights, order: int) -> Weights:
    """`profile` times the polynomial of degree `order` that is orthogonal to all lower ones under it.

    On a continuous Gaussian that is Hermite's polynomial, which gives the derivative. Taking it from the samples
    keeps the derivative exact on polynomials, however few the samples are.
    """
    squares = offsets * offsets
    nodes = squares[(len(offsets) + order % 2) // 2 :]
    # Gram-Schmidt on Newton's polynomials. They are exactly 0 on the central cells, where a rounding error would
    # outweigh the tails of a narrow Gaussian.
    newton = offsets if order % 2 else np.ones_like(offsets)
    orthogonal: list[tuple[Weights, Weights]] = []
    for node in nodes[: order // 2 + 1]:
        polynomial = newton
        for lower, projection in orthogonal:
            polynomial = polynomial - projection.dot(polynomial) * lower
        weighted = profile * polynomial
        orthogonal.append((polynomial, weighted / weighted.dot(polynomial)))
        newton = newton * (squares - node)
    return orthogonal[-1][1] * math.factorial(order)


def _square_profile(design: str, sigma: Any, size: Any) -> Weights:
    """The factor of a 2-D Gaussian that is the same along both axes."""
    sigma = number(design, "sigma", sigma, least=_LEAST_SIGMA)
    if size is None:
        size = _truncated_size(sigma)
        if size * size > MAX_WEIGHTS:  # formatting the subject takes longer than this test
            check_size(f"{design} with sigma={sigma:g}", size, size)
    else:
        size = side(design, size)
    return _profile(sigma, _squared_offsets(size))


def _truncated_size(sigma: float) -> int:
    return 2 * (int(_TRUNCATE * sigma + 0.5) or 1) + 1


def _profile(sigma: float, squared_offsets: Weights) -> Weights:
    profile: Weights = np.exp(squared_offsets * (-0.5 / sigma**2))
    profile /= np.add.reduce(profile)
    return profile


@lru_cache(maxsize=256)
def _squared_offsets(size: int) -> Weights:
    """Of `size` cells from their centre. The array is shared between calls."""
    squares = np.square(np.arange(size, dtype=np.float64) - (size - 1) / 2)
    squares.flags.writeable = False
    return squares
