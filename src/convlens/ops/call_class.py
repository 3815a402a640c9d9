"""The plan that all calls of one size class share, and their latest weights in packed form.

It is made from the class's own largest size and never from a call's, so no result depends on earlier calls.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from convlens.cpu import dispatch
from convlens.geometry import Axis
from convlens.ops import arguments
from convlens.ops.signature import Signature
from convlens.plan.problem import FAR, KEPT_BYTES, Array, Layout, Problem, Run

# Weights are found again by their bytes, and never by identity, since an array may change in place.
KEPT_WEIGHTS = 8
# Of weights over the first number of bytes, all classes together keep only the second number.
LIGHT_BYTES, KEPT_HEAVY_WEIGHTS = 1 << 10, 64
MANY_MAPS = 16

_holders_of_heavy: deque[CallClass] = deque()


class CallClass:
    """`order` says how a new result lies in memory: "yxc", "cyx", or "ycx" where maps take turns row by row."""

    def __init__(
        self,
        signature: Signature,
        images: int,
        rows: tuple[int, int],
        columns: tuple[int, int],
        padded: bool,
        source_column: int,
        source_channel: int,
        out: Layout | None,
    ) -> None:
        self._signature = signature
        down, across = (
            Axis.of_outputs(largest, *window[:3])
            for (_, largest), window in zip((rows, columns), signature.windows, strict=True)
        )
        source = Layout(signature.image_type, source_column, source_channel)

        def planned(order: str) -> tuple[str, Problem, dispatch.Dispatcher]:
            problem = Problem(
                signature.geometry(images, down, across),
                (rows[0], columns[0]),
                padded,
                source,
                out or self._layout(order),
                signature.compute,
                signature.fill,
                signature.arrangement.shared,
                signature.biased,
            )
            return order, problem, dispatch.Dispatcher(problem, signature.method)

        options = [planned(order) for order in self._orders(source, rows[1] * columns[1])[: 1 if out else None]]
        best = options[0] if len(options) == 1 else min(options, key=lambda each: each[2].planner.dense.cycles)
        self.order, self.problem, self.dispatcher = best
        self.recent: tuple[tuple[object, Run], ...] = ()

    def _orders(self, source: Layout, pixels: int) -> list[str]:
        """The cheapest to compute is taken."""
        arrangement, maps, itemsize = self._signature.arrangement, self._signature.maps, source.dtype.itemsize
        if "n" in arrangement.result_axes:
            return ["yxc" if arrangement.result_axes.endswith("c") or pixels == 1 else "cyx"]
        if arrangement.shared:
            return ["yxc" if (source.channel, source.column) == (itemsize, itemsize * maps) else "cyx"]
        # Under "ycx" each thread fills one stretch of memory.
        return ["ycx", "yxc"] if maps >= MANY_MAPS else ["ycx"]

    def _layout(self, order: str) -> Layout:
        dtype, maps = self._signature.dtype, self._signature.maps
        if order == "yxc" or maps == 1:
            return Layout(dtype, maps * dtype.itemsize, dtype.itemsize)
        return Layout(dtype, dtype.itemsize, FAR)

    @np.errstate(all="ignore")  # whatever the caller has set, a weight may underflow
    def load(self, weights: Array, bias: Array | None, checked: bool = True) -> Run:
        signature = self._signature
        if bias is not None:
            arguments.check_type(bias.dtype, "bias")
            bias = arguments.finite(bias if bias.ndim else bias.repeat(signature.maps), "bias", signature.compute)
        canonical = signature.canonical(weights, checked=checked)
        if signature.interpolates and self.problem.may_hold_nan:
            from convlens.ops import interpolate

            exact = signature.canonical(weights, interpolate.DOUBLE)
            return interpolate.Interpolation(self.problem, signature.method, exact)
        return self.dispatcher.load(canonical, bias)

    def load_and_keep(self, key: tuple[bytes, object, object], weights: Array, bias: Array | None) -> Run:
        arguments.check_type(weights.dtype, self._signature.names[1])
        # From the key's own bytes, so that a change by another thread cannot be kept under it.
        run = self.load(np.ndarray(weights.shape, weights.dtype, key[0]), bias)
        self.recent = ((key, run), *self.recent[: min(KEPT_WEIGHTS, KEPT_BYTES // len(key[0])) - 1])
        if len(key[0]) > LIGHT_BYTES:
            _holders_of_heavy.append(self)
            if len(_holders_of_heavy) > KEPT_HEAVY_WEIGHTS:
                oldest = _holders_of_heavy.popleft()
                oldest.recent = oldest.recent[:-1] if oldest is not self else oldest.recent
        return run

    def checks_late(self, weights: Array) -> bool:
        """Whether to skip the finite check of large weights: a bad weight then shows in the first output."""
        signature = self._signature
        as_given = weights.dtype == signature.compute and not signature.interpolates
        return as_given and signature.dtype.kind == "f" and self.dispatcher.planner.spreads_every_weight
