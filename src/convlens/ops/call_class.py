"""The plan that all calls of one size class share, and their latest weights in packed form.

It is made from the class's own largest size and never from a call's, so no result depends on earlier calls.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from convlens.cpu import dispatch
from convlens.geometry import Axis
from convlens.ops import arguments, exact
from convlens.ops.signature import Signature
from convlens.plan.problem import FAR, KEPT_BYTES, Array, DType, Layout, Problem, Run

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
        pads_locally: bool,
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
                pads_locally=pads_locally,
            )
            return order, problem, dispatch.Dispatcher(problem, signature.method)

        options = [planned(order) for order in self._orders(source, rows[1] * columns[1])[: 1 if out else None]]
        best = options[0] if len(options) == 1 else min(options, key=lambda each: each[2].planner.dense.cycles)
        self.order, self.problem, self.dispatcher = best
        self._exact: dict[tuple[DType, str], dispatch.Dispatcher] = {(signature.compute, signature.method): best[2]}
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

    def dispatcher_for(self, weights: Array, bias: Array | None) -> dispatch.Dispatcher:
        signature = self._signature
        if not (signature.may_be_exact and weights.dtype.kind in "biuf" and exact.are_whole(weights)):
            return self.dispatcher
        magnitude = np.abs(signature.canonical(weights), dtype=np.float64).sum(axis=(0, 1, 2)).max()
        bound = magnitude * exact.largest_pixel(signature.image_type, signature.fill)
        bound += 0 if bias is None else np.abs(bias, dtype=np.float64).max()
        compute, method = way = exact.way(bound, self.problem.geometry.terms, signature.compute, signature.method)
        if way not in self._exact:
            fill = float(signature.options.fill) if compute != signature.compute else signature.fill
            self._exact[way] = dispatch.Dispatcher(self.problem._replace(compute=compute, fill=fill), method)
        return self._exact[way]

    @np.errstate(all="ignore")  # whatever the caller has set, a weight may underflow
    def load(self, weights: Array, bias: Array | None, checked: bool = True) -> Run:
        signature = self._signature
        if bias is not None:
            arguments.check_type(bias.dtype, "bias")
        dispatcher = self.dispatcher_for(weights, bias)
        compute = dispatcher.problem.compute
        if bias is not None:
            bias = arguments.finite(bias if bias.ndim else bias.repeat(signature.maps), "bias", compute)
        return dispatcher.load(signature.canonical(weights, compute, checked), bias)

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
        as_given = weights.dtype == signature.compute
        return as_given and signature.dtype.kind == "f" and self.dispatcher.planner.spreads_every_weight
