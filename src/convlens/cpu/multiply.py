"""Emits the layer loop: vectors run across the filters, and a tile of pixels x vectors stays in registers.

Tables give each pixel's window and each term's offset in it, so no patch is ever unfolded.
"""

from __future__ import annotations

from typing import NamedTuple

from convlens.cpu import summation
from convlens.cpu.ir import Function, Module, Type, Value
from convlens.plan.tiles import Tile


class Multiply(NamedTuple):
    vector: Type
    tile: Tile  # its rows are pixels
    blocks: str  # how many blocks a sum takes: "one", "few" or "many"
    biased: bool
    packed: tuple[int, int] | None = None  # channels and filters of a group, if a vector spans groups

    @classmethod
    def summing(
        cls, vector: Type, tile: Tile, blocks: int, biased: bool, packed: tuple[int, int] | None = None
    ) -> Multiply:
        kind = "one" if blocks == 1 else "few" if blocks <= summation.PLAIN_BLOCKS else "many"
        return cls(vector, tile, kind, biased, packed)

    @property
    def totals_bytes(self) -> int:
        """What one pixel keeps from one block of terms to the next."""
        return self.tile.vectors * self.vector.size * {"one": 0, "few": 1, "many": 2}[self.blocks]


def emit(module: Module, spec: Multiply) -> Function:
    """`(pixels, count, source, target, offsets, weights, bias, totals)`, for one panel of filters.

    `pixels` holds a window's offset from `source` and a result's from `target`, for `count` pixels rounded up
    to whole tiles. Each block of `job.block_terms` weights serves all the pixels while it is in cache.
    """
    fn = module.function("multiply", 8)
    pixels, count, source, target, offsets, weights, bias, totals = fn.arguments
    vector, height, width = spec.vector, spec.tile.rows, spec.tile.vectors
    channels, filters = spec.packed or (1, 1)
    places = [(pixel, column) for pixel in range(height) for column in range(width)]
    terms, block_terms = fn.job.terms, fn.job.block_terms

    def add_term(running: dict[tuple[int, int], Value], inputs: list[Value], row: Value) -> None:
        if spec.packed is None:
            panel = [(row + column * vector.size).load(vector) for column in range(width)]
            for pixel, address in enumerate(inputs):
                value = address.broadcast(vector)
                for column in range(width):
                    running[pixel, column] = value.times_plus(panel[column], running[pixel, column])
            return
        read = vector.times(vector.lanes // filters * channels)
        for column in range(width):
            values = [(address + column * read.size).load(read) for address in inputs]
            for channel in range(channels):
                weight = (row + (channel * width + column) * vector.size).load(vector)
                lanes = [lane // filters * channels + channel for lane in range(vector.lanes)]
                for pixel, value in enumerate(values):
                    running[pixel, column] = value.shuffle(lanes).times_plus(weight, running[pixel, column])

    def store(results: list[Value], table: Value) -> None:
        if spec.biased:
            biases = [(bias + column * vector.size).load(vector) for column in range(width)]
            results = [result + biases[column] for result, (_, column) in zip(results, places, strict=True)]
        lines = [target + (table + 16 * pixel + 8).load() for pixel in range(height)]
        for result, (pixel, column) in zip(results, places, strict=True):
            (lines[pixel] + column * vector.size).store(result)

    for first in fn.range(0, terms, block_terms):
        last = (first + block_terms).min(terms)
        for start in fn.range(0, count, height):
            table = pixels + 16 * start
            windows = [(table + 16 * pixel).load() for pixel in range(height)]
            sums = [fn.variable(0, vector) for _ in places]
            for term in fn.range(first, last):
                offset = source + (offsets + 8 * term).load()
                running = {place: each.value for place, each in zip(places, sums, strict=True)}
                row = weights + term * (channels * width * vector.size)
                add_term(running, [window + offset for window in windows], row)
                for place, each in zip(places, sums, strict=True):
                    each.value = running[place]
            if spec.blocks == "one":
                store([each.value for each in sums], table)
                continue
            kept = [totals + start * spec.totals_bytes + n * vector.size for n in range(len(places))]
            errors = [slot + len(places) * vector.size if spec.blocks == "many" else None for slot in kept]
            with fn.when(first.equals(0)):
                for error in errors:
                    if error is not None:
                        error.store(fn.value(0, vector))
            with fn.when(first > 0):
                for each, slot, error in zip(sums, kept, errors, strict=True):
                    each.value = summation.add_block(slot.load(vector), each.value, error)
            with fn.when(last < terms):
                for each, slot in zip(sums, kept, strict=True):
                    slot.store(each.value)
            with fn.when(last.equals(terms)):
                store([each.value for each in sums], table)
    return fn
