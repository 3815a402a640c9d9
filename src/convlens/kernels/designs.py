"""The classic kernels, each a function that by default returns a new float64 array.

A kernel is (kh, kw) and a bank is (F, kh, kw). x runs to the right and y downward. A loop may make a new kernel
for every image, and a NumPy call costs about a microsecond, so each function makes few of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, overload

import numpy as np

from convlens.kernels.limits import check_factors
from convlens.kernels.parameters import SEQUENCES, by_axis, check_shape, count, number, side
from convlens.plan.separable import Separable

Weights = np.ndarray[tuple[int, ...], np.dtype[np.float64]]
PerAxis: TypeAlias = float | Sequence[float | None] | np.ndarray[Any, Any]

_GABOR_TRUNCATE = 3  # sigmas each way, as in scikit-image
_GRAZE = 1e-9  # a streak this short inside a cell only touches its corner or edge


def identity(size: int = 3) -> Weights:
    """A 1 at the centre of `size` x `size` zeros; in an even size, the cell that "same" padding centres."""
    size = side("identity", size)
    weights = np.zeros((size, size))
    weights[(size - 1) // 2, (size - 1) // 2] = 1
    return weights


@overload
def box(size: int = ...) -> Weights: ...
@overload
def box(size: Sequence[int] | np.ndarray[Any, Any]) -> Separable: ...
def box(size: Any = 3) -> Weights | Separable:
    """The mean of `size` x `size` pixels. A size for each axis gives a `Separable` of that many axes."""
    if isinstance(size, SEQUENCES):
        sizes = [count("box", "size", each) for (each,) in by_axis("box", size=size)]
        check_factors("box", sizes)
        return Separable(*(np.full(each, 1 / each) for each in sizes))
    size = side("box", size)
    return np.full((size, size), 1 / size**2)


def motion(length: float = 9.0, angle: float = 0.0) -> Weights:
    """A streak `length` pixels long, `angle` degrees anticlockwise from horizontal, that sums to 1.

    Each cell weighs the length of the streak inside it. The kernel is the least odd size that holds it.
    """
    length = number("motion", "length", length, least=1)
    turn = math.radians(number("motion", "angle", angle) % 180)
    up, right = math.sin(turn), math.cos(turn)
    row_radius, column_radius = (math.ceil(abs(part) * length / 2 - 0.5 - _GRAZE) for part in (up, right))
    height, width = 2 * row_radius + 1, 2 * column_radius + 1
    check_shape("motion", "length", length, height, width)
    weights = np.zeros((height, width))
    cells: Any = weights.ravel().data  # a memoryview sets single cells faster than an array does
    # Walk from the centre to one end, cell by cell; the other half is the same, turned 180 degrees.
    centre, end, sideways, across = height * width // 2, length / 2, 1 if right > 0 else -1, abs(right)
    row = column = 0
    entered = 0.0
    while entered < end:
        offset = sideways * column - row * width
        row_exit = (row + 0.5) / up if row < row_radius else end
        column_exit = (column + 0.5) / across if column < column_radius else end
        if row_exit < column_exit:
            leaves, row = row_exit, row + 1
        else:
            leaves, column = column_exit, column + 1
        if leaves - entered > _GRAZE or leaves == end:
            cells[centre + offset] = cells[centre - offset] = (leaves - entered) / length
            entered = leaves
    cells[centre] *= 2
    return weights


def disk(radius: float = 3.0) -> Weights:
    """A disk of `radius` pixels that sums to 1. Each cell weighs the area of the disk inside it."""
    radius = number("disk", "radius", radius, least=0.5)
    half = math.ceil(radius - 0.5)
    check_shape("disk", "radius", radius, 2 * half + 1, 2 * half + 1)
    # One quadrant, as a summed-area table: the disk's area between its centre and each cell corner (x, y).
    x = np.arange(-0.5, half + 1)
    x[0], x[-1] = 0, radius
    arc = np.sqrt((radius - x) * (radius + x))  # the circle's height at x, and its width at that height
    under_arc = (x * arc + radius**2 * np.arctan2(x, arc)) / 2  # from 0 to x
    # Up to the height y, the disk is a rectangle until the circle falls to y, and lies under the arc from there on.
    y, width, under_arc_to_width = x[:, None], arc[:, None], (math.pi * radius**2 / 4 + x * arc - under_arc)[:, None]
    table = np.where(x <= width, x * y, under_arc + (y * width - under_arc_to_width))
    rows = table[1:] - table[:-1]
    quadrant = rows[:, 1:] - rows[:, :-1]
    quadrant[x[:-1] >= width[:-1]] = 0  # cells outside the circle hold only rounding error
    quadrant[0] *= 2  # the axes cut these cells in half
    quadrant[:, 0] *= 2
    quadrant = np.maximum(quadrant + quadrant.T, 0)  # exactly symmetric
    mirror = abs(np.arange(-half, half + 1))
    weights: Weights = quadrant.take(mirror, 0).take(mirror, 1)
    weights /= weights.sum()
    return weights


def sharpen(amount: float = 1.0) -> Weights:
    """The image less `amount` times its Laplacian."""
    amount = number("sharpen", "amount", amount, least=0)
    arm = 0.0 - amount  # never -0.0
    return np.array([[0, arm, 0], [arm, 1 + 4 * amount, arm], [0, arm, 0]])


def emboss() -> Weights:
    """The image plus its slope towards the bottom right."""
    return np.array([[-2.0, -1, 0], [-1, 1, 1], [0, 1, 2]])


def edges() -> Weights:
    """The pair for vertical edges (positive if brighter to the right) and horizontal (if brighter above)."""
    return np.array([[[-1.0, 0, 1]] * 3, [[1, 1, 1], [0, 0, 0], [-1, -1, -1]]])


def sobel() -> Weights:
    """Sobel's (x, y) gradient, unscaled: a slope of 1 gives 8."""
    return _gradient_pair(1, 2)


def prewitt() -> Weights:
    """Prewitt's (x, y) gradient, unscaled: a slope of 1 gives 6."""
    return _gradient_pair(1, 1)


def scharr() -> Weights:
    """Scharr's (x, y) gradient, unscaled: a slope of 1 gives 32."""
    return _gradient_pair(3, 10)


def roberts() -> Weights:
    """Roberts' 2x2 cross, positive where the image brightens (down and right, down and left)."""
    return np.array([[[-1.0, 0], [0, 1]], [[0, -1], [1, 0]]])


def kirsch() -> Weights:
    """Kirsch's eight compass kernels, clockwise from north. Each is named for its bright side."""
    bearings = np.array([[7, 0, 1], [6, 0, 2], [5, 4, 3]])  # of each cell, in eighths of a turn from north
    by_angle = np.array([5.0, 5, -3, -3, -3, -3, -3, 5])  # by the eighths from the kernel's own bearing
    bank: Weights = by_angle[bearings - np.arange(8)[:, None, None]]
    bank[:, 1, 1] = 0
    return bank


def laplacian(neighbours: int = 4) -> Weights:
    """The sum of a pixel's 4 or 8 `neighbours`, less as many times the pixel."""
    if neighbours not in (4, 8):
        raise ValueError(f"laplacian: neighbours must be 4 or 8, not {neighbours!r}")
    corner = 1 if neighbours == 8 else 0
    return np.array([[corner, 1, corner], [1, -neighbours, 1], [corner, 1, corner]], dtype=np.float64)


def gabor(
    frequency: float = 0.1,
    orientations: int = 4,
    scales: int = 1,
    angle: float = 0.0,
    phase: float = 0.0,
    bandwidth: float = 1.0,
    *,
    complex: bool = False,
) -> np.ndarray[tuple[int, ...], np.dtype[Any]]:
    """A bank of `scales` x `orientations` Gabor filters, all of one size, scale by scale.

    Parameters
    ----------
    frequency
        Cycles a pixel at the first scale, at most 0.5. Each further scale halves it.
    orientations, angle
        The waves' directions are evenly spaced over 180 degrees, from `angle` degrees. They turn from x towards
        y (clockwise on screen), as scikit-image's `theta` does.
    phase
        Degrees: 0 responds to lines (the real part of the complex filter), -90 to edges (the imaginary).
    bandwidth
        Octaves passed, which sets the width of the envelope.
    complex
        Give the complex filters, in place of their real parts.
    """
    if complex not in (False, True):
        raise ValueError(f"gabor: complex must be true or false, not {complex!r}")
    frequency = number("gabor", "frequency", frequency, least=1e-9, most=0.5)
    orientations = count("gabor", "orientations", orientations, most=360)
    scales = count("gabor", "scales", scales, most=16)
    angle, phase = number("gabor", "angle", angle), number("gabor", "phase", phase)
    octaves = 2 ** number("gabor", "bandwidth", bandwidth, least=0.01, most=10)
    waves = gabor_waves(frequency, orientations, scales, angle)
    sigma_in_cycles = math.sqrt(math.log(2) / 2) / math.pi * (octaves + 1) / (octaves - 1)
    radius = math.ceil(_GABOR_TRUNCATE * sigma_in_cycles / waves[-1][0])
    check_shape("gabor", "frequency", frequency, len(waves), 2 * radius + 1, 2 * radius + 1)
    # The complex filter is separable: each of its two factors is exp(a x**2 + b x + c).
    terms = []
    for cycles, degrees in waves:
        variance, turn, wavenumber = (sigma_in_cycles / cycles) ** 2, math.radians(degrees), 2 * math.pi * cycles
        constant = -math.log(2 * math.pi * variance) + 1j * math.radians(phase)
        terms += [-0.5 / variance, -1j * wavenumber * math.sin(turn), 0]  # the column's conjugate
        terms += [-0.5 / variance, 1j * wavenumber * math.cos(turn), constant]
    a, b, c = np.array(terms).reshape(-1, 3).T[..., None]
    x = np.arange(-radius, radius + 1, dtype=np.complex128)
    factors = np.exp((a * x + b) * x + c)
    if complex:
        return np.multiply(factors[::2, :, None].conj(), factors[1::2, None, :])  # type: ignore[no-any-return]
    parts = factors.view(np.float64).reshape(len(waves), 2, len(x), 2)
    # The real part of their outer product: real times real, less imaginary times imaginary.
    bank: Weights = parts[:, 0] @ parts[:, 1].transpose(0, 2, 1)
    return bank


def gabor_waves(frequency: float, orientations: int, scales: int, angle: float) -> list[tuple[float, float]]:
    """The frequency and direction of each filter of a Gabor bank, in the bank's order."""
    return [
        (frequency / 2**scale, angle + 180 * turn / orientations)
        for scale in range(int(scales))
        for turn in range(int(orientations))
    ]


def _gradient_pair(corner: float, middle: float) -> Weights:
    along_x = [[-corner, 0, corner], [-middle, 0, middle], [-corner, 0, corner]]
    along_y = [[-corner, -middle, -corner], [0, 0, 0], [corner, middle, corner]]
    return np.array([along_x, along_y], dtype=np.float64)
