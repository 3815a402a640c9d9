"""What a kernel's weights say about it: the design rules in plain words, and the frequency response."""

from __future__ import annotations

import math

import numpy as np

from convlens.kernels.designs import Weights as Weights
from convlens.kernels.limits import check_size
from convlens.plan.separable import Separable

_NOISE = 1e-6  # relative; wide enough for weights that were stored as float32
_NEARLY = 0.01
_WAVES = 129  # frequencies tried along each axis
_RANK_CAP = 256  # an exact rank past this would take minutes at the largest size


def design_rules(weights: Weights) -> dict[str, str]:
    """A sentence each on the size, sum, symmetry, rank and 8-bit range of one kernel (kh, kw)."""
    return {
        "Size": _size_rule(*weights.shape),
        "Sum": _sum_rule(weights),
        "Symmetry": _symmetry_rule(weights),
        "Rank": _rank_rule(weights),
        "Range": _range_rule(weights),
    }


def volume_rules(weights: Weights | Separable) -> dict[str, str]:
    """The same for a kernel (kz, kh, kw), as far as they hold there."""
    size = "x".join(map(str, weights.shape))
    even = " and ".join(name for name, side in zip("zyx", weights.shape, strict=True) if side % 2 == 0)
    centre = f"even along {even}: each window lies half a pixel further on" if even else "odd: it has a centre"
    return {"Size": f"{size} along z, y and x, {centre}.", "Sum": _sum_rule(weights)}


def middle_slice(weights: Weights | Separable) -> Weights:
    middle = len(weights) // 2
    if not isinstance(weights, Separable):
        return np.asarray(weights[middle])
    depth, rows, columns = weights.factors
    check_size("a slice of the kernel", len(rows), len(columns))
    return np.asarray(depth[middle] * np.outer(rows, columns))


def is_zero_sum(weights: Weights | Separable) -> bool:
    """Whether flat areas vanish, to within 1% of the weights' total size."""
    return sums_to_zero(*sum_and_magnitude(weights))


def sums_to_zero(total: float, magnitude: float) -> bool:
    return abs(total) <= _NEARLY * magnitude


def sum_and_magnitude(weights: Weights | Separable) -> tuple[float, float]:
    """sum(w) and sum|w|, without a `Separable`'s dense form."""
    parts = weights.factors if isinstance(weights, Separable) else (weights,)
    return math.prod([float(part.sum()) for part in parts]), math.prod([float(np.abs(part).sum()) for part in parts])


def keeps_brightness(weights: Weights | Separable) -> bool:
    """Whether flat areas stay as they are, to within 1%."""
    return abs(sum_and_magnitude(weights)[0] - 1) <= _NEARLY


def output_range(weights: Weights, brightest: float = 255) -> tuple[float, float]:
    """The least and greatest output for pixels between 0 and `brightest`."""
    return float(weights[weights < 0].sum()) * brightest, float(weights[weights > 0].sum()) * brightest


def frequency_response(weights: Weights, limit: float = 0.5, samples: int = 257) -> Weights:
    """The gain on waves from `-limit` to `limit` cycles a pixel, as (y, x) with flat areas at the centre."""
    frequencies = np.linspace(-limit, limit, samples)
    down, across = (np.exp(2j * np.pi * np.outer(frequencies, np.arange(n))) for n in weights.shape)
    gain: Weights = np.abs((down.real @ weights + 1j * (down.imag @ weights)) @ across.T)
    return gain


def joint_response(weights: Weights, samples: int) -> Weights:
    """As `frequency_response`, also for a kernel (kh, kw, C): each wave's highest gain over all mixes of channels."""
    planes = np.moveaxis(np.atleast_3d(weights), 2, 0)
    if len(planes) > planes[0].size:  # fewer planes with the same sum of squared gains
        planes = np.linalg.qr(planes.reshape(len(planes), -1)).R.reshape(-1, *planes.shape[1:])
    gain: Weights = np.hypot.reduce([frequency_response(plane, 0.5, samples) for plane in planes])
    return gain


def strongest_wave(weights: Weights) -> str:
    """The wave with the highest gain. Angles are those of `gabor`: 0 is upright stripes."""
    if not weights.any():
        return "nothing"
    if weights.shape[:2] == (1, 1):
        return "every pattern alike"
    gain = joint_response(weights, _WAVES)
    steps = np.arange(_WAVES) - _WAVES // 2
    # Of equal gains, as along a one-row kernel's columns, the slowest wave counts.
    rows, columns = (steps[each] for each in np.nonzero(gain >= (1 - _NOISE) * gain.max()))
    slowest = np.hypot(rows, columns).argmin()
    down, across = rows[slowest], columns[slowest]
    if down == across == 0:
        return "flat areas"
    period, angle = (_WAVES - 1) / np.hypot(down, across), round(np.degrees(np.arctan2(down, across))) % 180
    return f"stripes {period:.1f} pixels apart, at {angle} degrees"


def norm(weights: Weights) -> float:
    """The L2 norm, without overflow."""
    return float(np.hypot.reduce(weights.ravel(), initial=0))


def colour_share(weights: Weights) -> float:
    """The share of the squared weights of a kernel (kh, kw, 3) that responds to colour, not to grey."""
    return (norm(weights - weights.mean(axis=2, keepdims=True)) / (norm(weights) or 1)) ** 2


def _size_rule(height: int, width: int) -> str:
    size = f"{height}x{width}"
    if height % 2 and width % 2:
        return f"{size}, odd: it has a centre, so each window is centred on its output pixel."
    shift = " and ".join(way for way, side in (("down", height), ("right", width)) if side % 2 == 0)
    return f"{size}, even: it has no centre, so each window lies half a pixel {shift}."


def _sum_rule(weights: Weights | Separable) -> str:
    total, magnitude = sum_and_magnitude(weights)
    if abs(total - 1) <= _NOISE:
        return "1: brightness is kept."
    if abs(total) <= _NOISE * magnitude:
        return "0: flat areas vanish, and only changes remain."
    if keeps_brightness(weights):
        return f"{total:.7g}, nearly 1: brightness changes by {100 * (total - 1):+.2g}%."
    if is_zero_sum(weights):
        return f"{total:.2g}, nearly 0: flat areas all but vanish."
    return f"{total:.6g}: flat areas are multiplied by that gain; divide by it to keep brightness."


def _symmetry_rule(weights: Weights) -> str:
    noise = _NOISE * np.abs(weights).max()

    def equals(other: Weights) -> bool:
        return other.shape == weights.shape and bool(np.abs(weights - other).max() <= noise)

    height, width = weights.shape
    mirrors = {"left to right": weights[:, ::-1]} if width > 1 else {}
    if height > 1:
        mirrors["top to bottom"] = weights[::-1]
    kept = [way for way, mirrored in mirrors.items() if equals(mirrored)]
    negated = " or ".join(way for way, mirrored in mirrors.items() if way not in kept and equals(-mirrored))
    if diagonals := equals(weights.T) + equals(weights[::-1, ::-1].T):
        kept.append("diagonally" if diagonals == 2 else "across a diagonal")
    if kept:
        ways = " or ".join([", ".join(kept[:-1]), kept[-1]]).removeprefix(" or ")
        found = f"The same mirrored {ways}, negated {negated}" if negated else f"The same mirrored {ways}"
    else:
        found = f"Negated when mirrored {negated}" if negated else "No mirror line"
    turned = weights[::-1, ::-1]
    if equals(turned):
        return f"{found}; a flip changes nothing."
    return f"{found}; a flip {'negates' if equals(-turned) else 'changes'} it."


def _rank_rule(weights: Weights) -> str:
    if not weights.any():
        return "0: every weight is 0."
    height, width = weights.shape
    weights = weights / np.abs(weights).max()
    if min(height, width) > _RANK_CAP:
        # Mixing the columns at random keeps any rank under the cap.
        weights = weights @ np.random.default_rng(0).standard_normal((width, _RANK_CAP))
    singular_values = np.linalg.svd(weights, compute_uv=False)
    rank = int((singular_values > _NOISE * singular_values[0]).sum())
    if min(height, width) == 1:
        return "1: it is a single 1-D pass."
    if rank == _RANK_CAP < min(height, width):
        return f"{rank} or more: not separable."
    passes = rank * (height + width)
    saving = f", {passes:,} multiplications a pixel in place of {height * width:,}" if passes < height * width else ""
    if rank == 1:
        return f"1: separable into a column and a row{saving}."
    beyond_first = float(np.linalg.norm(singular_values[1:]) / np.linalg.norm(singular_values))
    if beyond_first <= _NEARLY:
        return f"{rank}, but within {100 * beyond_first:.1g}% of a separable kernel."
    return f"{rank}: a sum of {rank} separable kernels{saving}." if saving else f"{rank}: not separable."


def _range_rule(weights: Weights) -> str:
    low, high = (round(end, 1) if abs(end) > 1 else end for end in output_range(weights))
    fits = low >= -0.5 and high < 255.5
    outcome = "which fits in uint8" if fits else "which uint8 cannot hold"
    return f"{low:.7g} to {high:.7g} on 8-bit input, {outcome}."
