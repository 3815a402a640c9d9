"""Emits the image loop: vectors run along the row, and a tile of filters x rows x vectors stays in registers.

Taps come in runs whose inputs overlap from one output row (or vector) to the next, so each vector of
pixels is loaded once for every tap, row and filter of the tile that needs it. A table gives each run's
offset, which is all that the loop knows of channels, dilation and strides.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from convlens.cpu.compiler import convert, signs, summation
from convlens.cpu.compiler.ir import Function, Module, Type, Value, Variable
from convlens.cpu.planning.tiles import Tile
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, DType

# How far along the row new pixels are asked for, in bytes.
AHEAD = 512


class Sweep(NamedTuple):
    vector: Type
    tile: Tile
    runs: tuple[tuple[int, int], ...]  # taps in a run, and how many such runs follow
    vectors_apart: int  # from tap to tap along a run; 0 if the run goes down the rows
    biased: bool
    block_terms: int
    source: DType
    target: DType
    reports_sign: bool = False


def pack(terms: Array, bias: Array | None, tile: Tile) -> Array:
    """(units, terms, filters) weights in reading order, as one row a unit: tile by tile, each with its bias."""
    units, _, filters = terms.shape
    if bias is not None:
        terms = np.concatenate([terms, bias.reshape(units, 1, filters)], axis=1)
    if filters == tile.filters:
        return np.ascontiguousarray(terms).reshape(units, -1)
    whole = filters - filters % tile.filters
    tiles = [terms[..., :whole].reshape(*terms.shape[:2], -1, tile.filters).transpose(0, 2, 1, 3)]
    tiles += [terms[:, None, :, -tile.filters :]] if whole < filters else []
    packed = np.empty((units, ceil_div(filters, tile.filters), terms.shape[1], tile.filters), terms.dtype)
    return np.concatenate(tiles, axis=1, out=packed).reshape(units, -1)


def emit(module: Module, name: str, spec: Sweep) -> Function:
    """`(source, row_step, offsets, weights, target, target_row, target_filter, rows, cells, filters)`.

    None of the last three may be smaller than the tile. If it `reports_sign`, one more operand is the address
    of an integer, which it makes nonzero if a sum is negative.
    """
    fn = module.function(name, 10 + spec.reports_sign)
    source, row_step, offsets, packed, target, target_row, target_filter, rows, cells, filters = fn.arguments[:10]
    tile, vector = spec.tile, spec.vector
    cell = vector.scalar.size
    read, written = (convert.stored_type(dtype, vector.lanes) for dtype in (spec.source, spec.target))
    places = list(itertools.product(*map(range, tile)))
    terms = sum(taps * count for taps, count in spec.runs)
    lowest = signs.Lowest(fn, vector) if spec.reports_sign else None

    def add_run(sums: list[Variable], pixels: Value, weights: Value, taps: int) -> None:
        readers = defaultdict(list)
        for index, (filter, row, column) in enumerate(places):
            for tap in range(taps):
                met = (row, column + tap * spec.vectors_apart) if spec.vectors_apart else (row + tap, column)
                readers[met].append((index, tap * tile.filters + filter))
        running = [each.value for each in sums]
        loaded: dict[int, Value] = {}
        for row, reads in itertools.groupby(sorted(readers), lambda met: met[0]):
            pixels = pixels + row_step if row else pixels
            for _, column in reads:
                inputs = convert.decode((pixels + column * read.size).load(read), spec.source, vector)
                for index, weight in readers[row, column]:
                    if weight not in loaded:
                        loaded[weight] = (weights + weight * cell).broadcast(vector)
                    running[index] = inputs.times_plus(loaded[weight], running[index])
        for each, value in zip(sums, running, strict=True):
            each.value = value

    def sum_tile(pixels: Value, weights: Value) -> list[Value]:
        sums = [fn.variable(0, vector) for _ in places]
        blocks = sum(ceil_div(count, max(1, spec.block_terms // taps)) for taps, count in spec.runs)
        totals = summation.Totals(fn, vector, len(places), blocks) if terms > spec.block_terms else None
        table = offsets
        for taps, count in spec.runs:
            block = max(1, spec.block_terms // taps) if totals else count
            for first in fn.range(0, count, block):
                for run in fn.range(first, (first + block).min(count)) if totals else fn.range(0, count):
                    run_weights = weights + run * (taps * tile.filters * cell)
                    add_run(sums, pixels + (table + 8 * run).load(), run_weights, taps)
                if totals:
                    totals.absorb(sums)
            table, weights = table + 8 * count, weights + count * taps * tile.filters * cell
        results = totals.values() if totals else [each.value for each in sums]
        if lowest:
            lowest.add(results)
        if spec.biased:
            biases = [(weights + filter * cell).broadcast(vector) for filter in range(tile.filters)]
            results = [result + biases[place[0]] for result, place in zip(results, places, strict=True)]
        return results

    def prefetch(pixels: Value) -> None:
        """The rows that the tile above did not read."""
        last = (offsets + 8 * (sum(count for _, count in spec.runs) - 1)).load()
        line = pixels + last + row_step * (spec.runs[-1][0] - 1) + AHEAD
        for row in range(tile.rows):
            line = line + row_step if row else line
            for at in range(0, tile.vectors * read.size, 64):
                (line + at).prefetch()

    def store(results: list[Value], corner: Value) -> None:
        convert.report_nan(results, spec.target)
        for result, (filter, row, column) in zip(results, places, strict=True):
            if row == column == 0:
                line = corner = corner + target_filter if filter else corner
            elif column == 0:
                line += target_row
            (line + column * written.size).store(convert.encode(result, spec.target))

    for y in fn.tiles(rows, tile.rows):
        weights = fn.variable(packed)
        for first_filter in fn.tiles(filters, tile.filters):
            pixels, line = source + y * row_step, target + first_filter * target_filter + y * target_row
            for x in fn.tiles(cells, tile.vectors * vector.lanes):
                if not spec.vectors_apart:
                    prefetch(pixels + x * read.scalar.size)
                store(sum_tile(pixels + x * read.scalar.size, weights.value), line + x * written.scalar.size)
            weights.value += (terms + spec.biased) * tile.filters * cell
    if lowest:
        fn.arguments[10].store(lowest.negative())
    return fn
