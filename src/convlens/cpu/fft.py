"""The FFT method: overlapping tiles on all cores, each tile's forward transform shared by the bank."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from convlens.cpu import blocks, butterflies, fft_tile, jit, pool, transfer
from convlens.cpu.blocks import Extent
from convlens.plan import Plan, fourier
from convlens.problem import Array, Problem

# Filters whose largest weight lies further from 1 than this power of two are scaled for the transform.
MODERATE_WEIGHTS = 20


class FFT:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        assert plan.tiling is not None
        geometry, tiling, cell = problem.geometry, plan.tiling, problem.compute.itemsize
        self._problem, self._tiling = problem, tiling
        self._pieces = list(
            itertools.product(
                fourier.pieces(geometry.rows, tiling.rows.taps),
                fourier.pieces(geometry.columns, tiling.columns.taps),
                [
                    range(geometry.channels)[n : n + tiling.channels]
                    for n in range(0, geometry.channels, tiling.channels)
                ],
            )
        )
        height, width = tiling.rows.size, tiling.columns.size
        row, self._spectrum = blocks.pitch(2 * width * cell), 2 * height * width * cell
        plane = height * row
        places, scratch = blocks.placed(
            {
                "band": 2 * width * problem.machine.vector_bytes,
                "keys": height * width * cell + 128,
                "inputs": self._spectrum * tiling.channels,
                "results": plane * tiling.filters,
            },
            after=plane * tiling.channels,
        )
        stages = {*butterflies.stages(height), *butterflies.stages(width)}
        self.spec = fft_tile.Spec(transfer.vector_type(problem), tuple(sorted(stages)))
        code = jit.compiled(fft_tile.emit, self.spec, problem.machine)
        buffer = transfer.Buffer(row, cell, plane, False)
        units = (geometry.rows.dilation, geometry.columns.dilation, 1)
        table = [
            [value for part, unit in zip(piece, units, strict=True) for value in (part.start * unit, len(part))]
            for piece in self._pieces
        ]
        settings: jit.Settings = {
            **places,
            "load": transfer.loader(problem, buffer, tiling.channels, (geometry.rows.stride, geometry.columns.stride)),
            "store": transfer.storer(problem, buffer, 1),
            "height": height,
            "width": width,
            "row": row,
            "plane": plane,
            "spectrum": self._spectrum,
            "down": butterflies.schedule(height, problem.compute).table,
            "across": butterflies.schedule(width, problem.compute).table,
            "pieces": np.array(table, np.int64),
            "piece_count": len(table),
            "piece_rows": tiling.rows.taps,
            "piece_columns": tiling.columns.taps,
            "piece_channels": tiling.channels,
            "row_spacing": geometry.rows.spacing,
            "column_spacing": geometry.columns.spacing,
        }

        # A pass holds the spectra of some of one group's filters; a shared filter serves all groups in one.
        self._units = 1 if problem.shared else geometry.groups
        self._passes = {}
        for filters in {tiling.filters, geometry.filters % tiling.filters} - {0}:
            total = Extent.of(problem)._replace(groups=geometry.groups // self._units, filters=filters)
            block = Extent(1, tiling.rows.outputs, 2 * tiling.columns.outputs, 1, filters)
            count = len(table) * filters * tiling.channels
            bound = code.bind({**settings, **blocks.settings(problem, total, block), "finish": count * self._spectrum})
            cycles = plan.cycles * filters / (geometry.filters * self._units)
            self._passes[filters] = (
                pool.Tasks(bound, "spectra", count, count * self._spectrum / 2, scratch),
                # Tiles that need levels take longer, which must not delay Ctrl-C.
                pool.Tasks(bound, "task", total.blocks(block), 2 * cycles, scratch),
            )

    def load(self, weights: Array, bias: Array | None) -> pool.Run:
        tiling, compute = self._tiling, self._problem.compute
        weights = weights.transpose(3, 2, 0, 1)
        sizes = np.abs(weights, order="C").reshape(len(weights), -1)
        largest = sizes.max(axis=1)
        exponents = np.frexp(largest)[1] - 1
        scales = np.ldexp(1.0, np.where(np.abs(exponents) > MODERATE_WEIGHTS, exponents, 0))
        factors = (1 / scales / (tiling.rows.size * tiling.columns.size))[:, None, None, None]
        shape = (len(self._pieces), len(weights), tiling.channels, tiling.rows.taps, tiling.columns.taps)
        kernels = np.zeros(shape, compute)
        for kernel, (down, across, channels) in zip(kernels, self._pieces, strict=True):
            part = weights[:, *(slice(taps.start, taps.stop, taps.step) for taps in (channels, down, across))]
            kernel[:, : len(channels), : len(down), : len(across)] = part * factors
        finish = np.zeros((len(weights), 2), compute)
        finish[:, 0], finish[:, 1] = scales, 0 if bias is None else bias
        # No weight has a larger share of its filter's sum|w| than this.
        share = (largest / sizes.sum(axis=1, dtype=np.float64).clip(np.finfo(compute).tiny)).max()
        return functools.partial(self._run, kernels, finish, share)

    def _run(self, kernels: Array, finish: Array, share: float, source: int, target: int) -> int:
        """Spectra are far larger than weights, so they are made for each pass and never kept."""
        problem, geometry, step = self._problem, self._problem.geometry, self._tiling.filters
        memory = jit.aligned(self._passes[step][0].count * self._spectrum + (step + 1) * finish[0].nbytes)
        spectra, found = jit.address(memory), 0
        for group, first in itertools.product(range(self._units), range(0, geometry.filters, step)):
            count, start = min(step, geometry.filters - first), group * geometry.filters + first
            transform, convolve = self._passes[count]
            own = np.ascontiguousarray(kernels[:, start : start + count])
            transform.run(0, jit.address(own), spectra)
            ending = memory[transform.count * self._spectrum :].view(problem.compute)
            ending[: 2 * count], ending[2 * count] = finish[start : start + count].ravel(), share
            image = source + group * geometry.channels * problem.source.channel
            found |= convolve.run(spectra, image, target + start * problem.target.channel)
        return found
