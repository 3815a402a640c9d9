"""The classic kernels, each a function that returns a new float64 array.

A kernel is (kh, kw) and a bank is (F, kh, kw). x runs to the right and y downward.
"""

from __future__ import annotations

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.limits import check_size

Weights = NDArray[np.float64]

_SIGMAS_KEPT = 4  # SciPy's default reach, which leaves out 0.006% of a Gaussian
_LEAST_SIGMA = 0.1  # already a single pixel, to 20 digits
_LARGEST = 1e100  # keeps the arithmetic on parameters finite


def identity(size: int = 3) -> Weights:
    """A 1 at the centre of `size` x `size` zeros; in an even size, the cell that "same" padding centres."""
    size = _side("identity", size)
    weights = np.zeros((size, size))
    weights[(size - 1) // 2, (size - 1) // 2] = 1
    return weights


def box(size: int = 3) -> Weights:
    """The mean of `size` x `size` pixels."""
    size = _side("box", size)
    return np.full((size, size), 1 / size**2)


def gaussian(sigma: float = 1.0, size: int | None = None) -> Weights:
    """A Gaussian of `sigma` pixels that sums to 1. It reaches 4 sigma each way, unless `size` is given."""
    _, bell = _bell("gaussian", sigma, size)
    return np.outer(bell, bell)


def motion(length: float = 9.0, angle: float = 0.0) -> Weights:
    """A streak `length` pixels long, `angle` degrees anticlockwise from horizontal, that sums to 1.

    Each cell weighs the length of the streak inside it. The kernel is the least odd size that holds it.
    """
    length = _number("motion", "length", length, least=1)
    turn = math.radians(_number("motion", "angle", angle) % 180)
    step = np.array([-math.sin(turn), math.cos(turn)])
    radii = [math.ceil(abs(part) * length / 2 - 0.5 - 1e-9) for part in step]
    check_size(f"motion with length={length:g}", *(2 * radius + 1 for radius in radii))
    crossings = [(np.arange(-r, r) + 0.5) / part for r, part in zip(radii, step, strict=True)]
    cuts = np.sort(np.concatenate([[-length / 2, length / 2], *crossings]))
    pieces, middles = np.diff(cuts), (cuts[:-1] + cuts[1:]) / 2
    inside = pieces > 1e-9  # a streak through a cell's corner only touches its neighbours
    cells = np.rint(np.outer(step, middles[inside])).astype(int)
    weights = np.zeros([2 * radius + 1 for radius in radii])
    np.add.at(weights, (cells[0] + radii[0], cells[1] + radii[1]), pieces[inside])
    return _unit_sum(weights)


def disk(radius: float = 3.0) -> Weights:
    """A disk of `radius` pixels that sums to 1. Each cell weighs the area of the disk inside it."""
    radius = _number("disk", "radius", radius, least=0.5)
    reach = math.ceil(radius - 0.5)
    check_size(f"disk with radius={radius:g}", 2 * reach + 1, 2 * reach + 1)

    def half_chord(x: Weights) -> Weights:
        return np.sqrt((radius - x) * (radius + x))

    def area_under_arc(x: Weights) -> Weights:
        return (x * half_chord(x) + radius**2 * np.arctan2(x, half_chord(x))) / 2

    # One quadrant: the disk's area between the centre and each cell corner, differenced into cells.
    x = np.clip(np.arange(reach + 2, dtype=np.float64) - 0.5, 0, radius)
    y = x[:, None]
    arc_start = np.minimum(x, half_chord(y))
    to_corner = y * arc_start + area_under_arc(x) - area_under_arc(arc_start)
    quadrant = np.diff(np.diff(to_corner, axis=0), axis=1)
    quadrant[np.hypot(x[:-1], y[:-1]) >= radius] = 0
    quadrant[0] *= 2
    quadrant[:, 0] *= 2
    quadrant = np.maximum(quadrant + quadrant.T, 0)
    return _unit_sum(np.pad(quadrant, (reach, 0), mode="reflect"))


def sharpen(amount: float = 1.0) -> Weights:
    """The image less `amount` times its Laplacian."""
    return identity() - _number("sharpen", "amount", amount, least=0) * laplacian()


def unsharp(sigma: float = 1.0, amount: float = 1.0) -> Weights:
    """The image plus `amount` times what a Gaussian of `sigma` pixels takes from it."""
    amount = _number("unsharp", "amount", amount, least=0)
    _, bell = _bell("unsharp", sigma, None)
    return (1 + amount) * identity(len(bell)) - amount * np.outer(bell, bell)


def emboss() -> Weights:
    """The image plus its slope towards the bottom right."""
    return np.array([[-2.0, -1, 0], [-1, 1, 1], [0, 1, 2]])


def edges() -> Weights:
    """The pair for vertical edges (positive if brighter to the right) and horizontal (if brighter above)."""
    return np.array([[[-1.0, 0, 1]] * 3, [[1, 1, 1], [0, 0, 0], [-1, -1, -1]]])


def sobel() -> Weights:
    """Sobel's (x, y) gradient, unscaled: a slope of 1 gives 8."""
    return _gradient_pair([1, 2, 1])


def prewitt() -> Weights:
    """Prewitt's (x, y) gradient, unscaled: a slope of 1 gives 6."""
    return _gradient_pair([1, 1, 1])


def scharr() -> Weights:
    """Scharr's (x, y) gradient, unscaled: a slope of 1 gives 32."""
    return _gradient_pair([3, 10, 3])


def roberts() -> Weights:
    """Roberts' 2x2 cross, positive where the image brightens (down and right, down and left)."""
    return np.array([[[-1.0, 0], [0, 1]], [[0, -1], [1, 0]]])


def kirsch() -> Weights:
    """Kirsch's eight compass kernels, clockwise from north. Each is named for its bright side."""
    ring = ([0, 0, 0, 1, 2, 2, 2, 1], [0, 1, 2, 2, 2, 1, 0, 0])
    bank = np.zeros((8, 3, 3))
    for turn, weights in enumerate(bank):
        weights[ring] = np.roll([5, 5, 5, -3, -3, -3, -3, -3], turn)
    return bank


def laplacian(neighbours: int = 4) -> Weights:
    """The sum of a pixel's 4 or 8 `neighbours`, less as many times the pixel."""
    if neighbours not in (4, 8):
        raise ValueError(f"laplacian: neighbours must be 4 or 8, not {neighbours!r}")
    corner = neighbours == 8
    return np.array([[corner, 1, corner], [1, -neighbours, 1], [corner, 1, corner]], dtype=np.float64)


def log(sigma: float = 1.4, size: int | None = None) -> Weights:
    """The Laplacian of a Gaussian of `sigma` pixels, negative at the centre.

    It sums to 0 and gives 4 on x**2 + y**2 at any `sigma` and `size`, as the Laplacian does.
    """
    if size is not None:
        _count("log", "size", size, least=3)
    x, bell = _bell("log", sigma, size)
    # The samples' own variance stands in for sigma**2, so that cutting the tails leaves no offset.
    spread = x**2 - bell @ x**2
    curve = 2 * bell * spread / (bell @ spread**2)
    return np.outer(bell, curve) + np.outer(curve, bell)


def dog(sigma: float = 1.0, ratio: float = 1.6) -> Weights:
    """A Gaussian of `sigma` pixels less one `ratio` times as wide. It sums to 0."""
    ratio = _number("dog", "ratio", ratio, least=1.01)
    _, narrow = _bell("dog", sigma, None)
    _, wide = _bell("dog", sigma * ratio, None)
    narrow = np.pad(narrow, (len(wide) - len(narrow)) // 2)
    return np.outer(narrow, narrow) - np.outer(wide, wide)


def gabor(
    frequency: float = 0.1,
    orientations: int = 4,
    scales: int = 1,
    angle: float = 0.0,
    phase: float = 0.0,
    bandwidth: float = 1.0,
) -> Weights:
    """A bank of `scales` x `orientations` Gabor filters, all of one size, scale by scale.

    Parameters
    ----------
    frequency
        Cycles a pixel at the first scale, at most 0.5. Each further scale halves it.
    orientations, angle
        The waves' directions part 180 degrees evenly, starting at `angle` degrees. They turn from x towards
        y (clockwise on screen), as scikit-image's `theta` does.
    phase
        Degrees: 0 answers to lines (the real part of the complex filter), -90 to edges (the imaginary).
    bandwidth
        Octaves passed, which sets the width of the envelope.
    """
    frequency = _number("gabor", "frequency", frequency, least=1e-9, most=0.5)
    orientations = _count("gabor", "orientations", orientations, most=360)
    scales = _count("gabor", "scales", scales, most=16)
    angle, phase = _number("gabor", "angle", angle), _number("gabor", "phase", phase)
    octaves = 2 ** _number("gabor", "bandwidth", bandwidth, least=0.01, most=10)
    waves = gabor_waves(frequency, orientations, scales, angle)
    sigma_in_cycles = math.sqrt(math.log(2) / 2) / math.pi * (octaves + 1) / (octaves - 1)
    reach = math.ceil(3 * sigma_in_cycles / waves[-1][0])
    check_size(f"gabor with frequency={frequency:g}", len(waves), 2 * reach + 1, 2 * reach + 1)
    x = np.arange(-reach, reach + 1.0)
    y = x[:, None]
    bank = np.empty((len(waves), len(x), len(x)))
    for weights, (cycles, degrees) in zip(bank, waves, strict=True):
        variance, turn = (sigma_in_cycles / cycles) ** 2, math.radians(degrees)
        envelope = np.exp(-(x**2 + y**2) / (2 * variance)) / (2 * math.pi * variance)
        along = x * math.cos(turn) + y * math.sin(turn)
        weights[:] = envelope * np.cos(2 * math.pi * cycles * along + math.radians(phase))
    return bank


def gabor_waves(frequency: float, orientations: int, scales: int, angle: float) -> list[tuple[float, float]]:
    """The frequency and direction of each filter of a Gabor bank, in the bank's order."""
    return [
        (frequency / 2**scale, angle + 180 * turn / orientations)
        for scale in range(int(scales))
        for turn in range(int(orientations))
    ]


def _gradient_pair(smoothing: list[int]) -> Weights:
    along_x = np.outer(smoothing, [-1, 0, 1])
    return np.array([along_x, along_x.T], dtype=np.float64)


def _bell(design: str, sigma: float, size: int | None) -> tuple[Weights, Weights]:
    """Offsets from the centre, and a 1-D Gaussian on them that sums to 1."""
    sigma = _number(design, "sigma", sigma, least=_LEAST_SIGMA)
    if size is None:
        size = 2 * max(1, int(_SIGMAS_KEPT * sigma + 0.5)) + 1
        check_size(f"{design} with sigma={sigma:g}", size, size)
    size = _side(design, size)
    x = np.arange(size, dtype=np.float64) - (size - 1) / 2
    return x, _unit_sum(np.exp(-0.5 * (x / sigma) ** 2))


def _unit_sum(weights: Weights) -> Weights:
    weights /= weights.sum()
    return weights


def _side(design: str, size: int) -> int:
    size = _count(design, "size", size)
    check_size(f"{design} with size={size:g}", size, size)
    return size


def _count(design: str, name: str, value: float, *, least: int = 1, most: float = _LARGEST) -> int:
    if not _number(design, name, value, least=least, most=most).is_integer():
        raise ValueError(f"{design}: {name} must be a whole number, not {value:g}")
    return int(value)


def _number(design: str, name: str, value: object, *, least: float = -_LARGEST, most: float = _LARGEST) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{design}: {name} must be a number, not {value!r}")
    number = float(value)
    if math.isnan(number):
        raise ValueError(f"{design}: {name} must be a number, not NaN")
    if not least <= number <= most:
        bound = f"at least {least:g}" if number < least else f"at most {most:g}"
        raise ValueError(f"{design}: {name} must be {bound}, not {number:g}")
    return number
