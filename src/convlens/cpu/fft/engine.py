"""The FFT method: overlapping tiles on all cores, each tile's forward transform shared by the bank."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import guard, jit
from convlens.cpu.fft import butterflies, fallback, lookahead, tile_task
from convlens.cpu.planning import fourier, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import pool
from convlens.plan import factors
from convlens.plan.problem import Array, Dimensions, Run

# Filters whose largest weight lies further from 1 than this power of two are scaled for the transform.
MODERATE_WEIGHTS = 20


def _from_channels(dimensions: bytes, source: int, target: int) -> bytes:
    """The dimensions of the arrays from those channels on."""
    whole = Dimensions.unpacked(dimensions)
    return whole._replace(
        source_offset=whole.source_offset + source * whole.source_channel,
        target_offset=whole.target_offset + target * whole.target_channel,
    ).packed()


def _paces(problem: CpuProblem, tiling: fourier.Tiling) -> dict[str, int]:
    """The bytes that each butterfly prefetches, so that a tile's rows have come shortly before its transforms end."""
    geometry, source, (rows, columns, channels, *_) = problem.geometry, problem.source, tiling
    sharers = geometry.groups if problem.shared and 0 < source.channel < source.column else 1
    is_dense = all(axis.stride == axis.dilation == 1 for axis in (geometry.rows, geometry.columns))
    is_large = problem.outputs * problem.compute.itemsize >= tuning.LOOKAHEAD_FROM_BYTES
    radices = fourier.radices(rows.size) + fourier.radices(columns.size // 2)
    steps = sum([rows.size * columns.size / 2 / problem.lanes / radix * lookahead.steps(radix) for radix in radices])

    def pace(pixels: float, column: int) -> int:
        """For so many pixels, `column` bytes apart."""
        if is_dense and is_large and 0 < column < tuning.CACHE_LINE:
            return min(math.ceil(tuning.LOOKAHEAD_HASTE * pixels * column / steps), lookahead.MOST_PACE)
        return 0

    return {
        "sharers": sharers,
        "source_pace": 0 if problem.indirect else pace(rows.size * columns.size / sharers / channels, source.column),
        "target_pace": pace(rows.outputs * columns.outputs, problem.target.column),
    }


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        assert plan.tiling is not None
        geometry, tiling, itemsize = problem.geometry, plan.tiling, problem.compute.itemsize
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
        height, width = tiling.rows.size, tiling.columns.size // 2  # in complex points
        row, self._spectrum = blocks.pitch(2 * width * itemsize), 2 * height * width * itemsize
        plane, band = height * row, 2 * width * problem.machine.vector_bytes
        if depth := tiling.depth:
            with guard.importing():
                from convlens.cpu.fft.volume_task import emit

            self._spectrum *= depth.size
            places, scratch = blocks.placed(fourier.volume_buffers(problem, tiling.rows, tiling.columns, depth), 0)
            places["band_pitch"], places["depth"] = blocks.pitch(band), depth.size
        else:
            buffers = {"queues": lookahead.BYTES, "band": band, "keys": height * width * itemsize + 128}
            buffers |= {"inputs": self._spectrum * tiling.channels, "results": plane * tiling.filters}
            emit, (places, scratch) = tile_task.emit, blocks.placed(buffers, after=plane * tiling.channels)
        code = jit.compiled(emit, transfer.vector_type(problem), problem.machine)
        buffer = transfer.Buffer(row, itemsize, plane, False, reports_sign=True)
        units = (geometry.rows.dilation, geometry.columns.dilation, 1)
        table = [
            [value for part, unit in zip(piece, units, strict=True) for value in (part.start * unit, len(part))]
            for piece in self._pieces
        ]
        down, across = (axis.stride * axis.spacing for axis in (geometry.rows, geometry.columns))
        apart = min(geometry.rows.spacing, geometry.rows.out), min(geometry.columns.spacing, geometry.columns.out)
        self._margin = problem.lanes
        kernel_row = (tiling.columns.taps + 2 * self._margin) * itemsize
        gap = fallback.KERNEL_GAP * kernel_row
        kernel_bytes = tiling.rows.taps * kernel_row + gap
        lengths = {"down": height, "across": width, "through": depth.size if depth else height}
        # The tables hold the addresses of the twiddle factors, which must stay alive.
        self._schedules = {
            name: butterflies.schedule(n, problem.compute, name == "across") for name, n in lengths.items()
        }
        settings: jit.Settings = {
            **places,
            **_paces(problem, tiling),
            "row_apart": apart[0],
            "column_apart": apart[1],
            "load": transfer.loader(problem, buffer, tiling.channels, (down, across)),
            "store": transfer.storer(problem, buffer, 1, apart),
            "height": height,
            "width": width,
            "row": row,
            "plane": plane,
            "spectrum": self._spectrum,
            **{name: schedule.table for name, schedule in self._schedules.items()},
            "pieces": np.array(table, np.int64),
            "piece_count": len(table),
            "piece_rows": tiling.rows.taps,
            "piece_columns": tiling.columns.taps,
            "piece_channels": tiling.channels,
            "kernel_row": kernel_row,
            "kernel_bytes": kernel_bytes,
        }

        # A pass holds the spectra of some of one group's filters; a shared filter serves all groups in one.
        self._units = 1 if problem.shared else geometry.groups
        self._passes = {}
        for filters in {tiling.filters, geometry.filters % tiling.filters} - {0}:
            block = Extent(depth.outputs if depth else 1, tiling.rows.outputs, tiling.columns.outputs, 1, filters)
            total = Extent.of(problem)._replace(groups=geometry.groups // self._units, filters=filters)
            grid = blocks.grid(problem, total, block)
            grid = grid._replace(
                rows=grid.rows._replace(phases=apart[0]), columns=grid.columns._replace(phases=apart[1])
            )
            kernels = len(table) * filters * tiling.channels
            count = len(table) if depth else kernels
            # The spectra are followed by the kernels, and by each filter's scale and bias. Then come the
            # largest share that a weight has of its filter's sum|w|, and each filter's floor.
            sizes = {"gap": gap, "kernels": kernels * kernel_bytes, "numbers": (3 * filters + 1) * itemsize}
            parts, size = blocks.placed(sizes, count * self._spectrum)
            bound = code.bind({**settings, **parts, **blocks.settings(problem, total, block)})
            cycles = plan.cycles * filters / (geometry.filters * self._units)
            self._passes[filters] = (
                pool.Tasks(bound, "spectra", count, count * self._spectrum / 2, scratch),
                # Tiles that need levels take longer, which must not delay Ctrl-C.
                pool.Tasks(bound, "task", grid.tasks(*total[:3]), 2 * cycles, scratch, grid),
                parts,
                size,
            )

    def load(self, weights: Array, bias: Array | None) -> Run:
        floors = factors.floors(weights)
        weights = np.array(weights.transpose(3, 2, 0, 1), order="C")
        sizes = np.abs(weights).reshape(len(weights), -1)
        largest = sizes.max(axis=1)
        exponents = np.frexp(largest)[1] - 1
        numbers = np.zeros((len(weights), 2), weights.dtype)
        numbers[:, 0] = np.ldexp(1.0, np.where(np.abs(exponents) > MODERATE_WEIGHTS, exponents, 0))
        numbers[:, 1] = 0 if bias is None else bias
        share = (largest / sizes.sum(axis=1, dtype=np.float64).clip(np.finfo(weights.dtype).tiny)).max()
        return functools.partial(self._run, weights, numbers, share, floors)

    def _run(
        self,
        weights: Array,
        numbers: Array,
        share: float,
        floors: Array,
        dimensions: bytes,
        source: Array,
        target: Array,
    ) -> int:
        """Spectra are far larger than weights, so they are made for each pass and never kept."""
        problem, geometry, tiling, found = self._problem, self._problem.geometry, self._tiling, 0
        for group, first in itertools.product(range(self._units), range(0, geometry.filters, tiling.filters)):
            count, start = min(tiling.filters, geometry.filters - first), group * geometry.filters + first
            transform, convolve, places, size = self._passes[count]
            memory = jit.aligned(size)
            kernels, own = (memory[places[name] :].view(problem.compute) for name in ("kernels", "numbers"))
            memory[places["gap"] : places["kernels"]] = 0
            self._lay_out(weights[start : start + count], kernels[: len(kernels) - len(own)])
            own[: 2 * count], own[2 * count] = numbers[start : start + count].ravel(), share
            own[2 * count + 1 : 3 * count + 1] = floors[start : start + count]
            transform.run(memory, pool.NO_DIMENSIONS, source, target)
            moved = _from_channels(dimensions, group * geometry.channels, start) if start else dimensions
            found |= convolve.run(memory, moved, source, target)
            del memory, kernels, own
        return found

    def _lay_out(self, weights: Array, flat: Array) -> None:
        """Each piece of each filter at one size, with a vector of zeros on both sides of its rows, and a gap below."""
        tiling, margin = self._tiling, self._margin
        rows, columns = tiling.rows.taps + fallback.KERNEL_GAP, tiling.columns.taps + 2 * margin
        shape = (len(self._pieces), len(weights), tiling.channels, rows, columns)
        flat[:] = 0
        for kernel, piece in zip(flat[: math.prod(shape)].reshape(shape), self._pieces, strict=True):
            down, across, channels = (slice(taps.start, taps.stop, taps.step) for taps in piece)
            part = weights[:, channels, down, across]
            kernel[:, : part.shape[1], : part.shape[2], margin : margin + part.shape[3]] = part
