"""`nan="interpolate"`: the sum over the known pixels, divided by the weight that fell on them."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from convlens.dispatch import Dispatcher, address
from convlens.geometry import Axis
from convlens.plan import factors
from convlens.problem import Array, Layout, Problem

BLOCK_BYTES = 2 << 20


def check(weights: Array) -> None:
    if weights.min() < 0 or not weights.any():
        raise ValueError(
            f'nan="interpolate" needs a kernel with no negative weight and a positive sum, but its weights run from '
            f'{weights.min():g} to {weights.max():g}; use a smoothing kernel, or nan="propagate"'
        )


def _part(axis: Axis, first: int, count: int) -> Axis:
    """The axis with only `count` outputs from `first` on; a negative pad skips pixels."""
    before = axis.before - first * axis.stride
    return dataclasses.replace(axis, before=before, after=axis.reach(min(count, axis.out - first)) - before - axis.size)


def _keeps_small_weights(method: str, split: factors.Factors | None, weights: Array) -> bool:
    """Whether the error shrinks with the weights in play, as it must when few pixels are known."""
    if split is None:
        return method in ("direct", "layer")
    kernel = weights[:, :, 0, 0]
    error = np.abs(split.down[0] @ split.across[0].T - kernel)
    allowed = factors.TOLERANCE[weights.itemsize] / 8 * kernel + np.finfo(weights.dtype).smallest_subnormal
    return bool(split.down.min() >= 0 and split.across.min() >= 0 and (error <= allowed).all())


def run(problem: Problem, method: str, weights: Array, source: int, target: int) -> int:
    geometry, compute, total = problem.geometry, problem.compute, float(weights.sum(dtype=np.float64))
    pixels = max(1, BLOCK_BYTES // (compute.itemsize * geometry.groups))
    width = min(geometry.columns.out, pixels)
    height = min(geometry.rows.out, pixels // width)
    woven = problem.interleaved > 1
    memory = np.empty((2, height, width, geometry.groups) if woven else (2, geometry.groups, height, width), compute)
    sums, known = memory if woven else memory.transpose(0, 2, 3, 1)
    layout, found = Layout(compute, 0, *sums.strides), 0

    for y, x in itertools.product(range(0, geometry.rows.out, height), range(0, geometry.columns.out, width)):
        rows, columns = _part(geometry.rows, y, height), _part(geometry.columns, x, width)
        part = dataclasses.replace(geometry, rows=rows, columns=columns)
        block = dataclasses.replace(problem, geometry=part, target=layout)
        own_sums, own_known = sums[: rows.out, : columns.out], known[: rows.out, : columns.out]
        for attempt in (method, "direct"):
            presence = Dispatcher(dataclasses.replace(block, reads="presence"), attempt)
            presence.load(weights)(source, address(known))
            plan, split = presence.planner.choose(weights)
            if _keeps_small_weights(plan.method, split, weights) or own_known.min() >= total / 2:
                break
        Dispatcher(dataclasses.replace(block, reads="known"), attempt).load(weights)(source, address(sums))
        with np.errstate(all="ignore"):
            own_sums /= own_known

        # A 1x1 kernel brings back the weights' sum, and stores in the result's type and order.
        pointwise = dataclasses.replace(part, rows=Axis(rows.out, 1), columns=Axis(columns.out, 1))
        scale = Dispatcher(dataclasses.replace(problem, geometry=pointwise, source=layout), "direct")
        corner = target + y * problem.target.row + x * problem.target.column
        found |= scale.load(np.full((1, 1, 1, 1), total, compute))(address(sums), corner)
    return found
