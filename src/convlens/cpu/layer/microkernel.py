"""Emits the GEMM microkernel: vectors run across the filters, and a tile of pixels x vectors stays in registers.

Tables give each pixel's window and each term's offset in it, so no patch is ever unfolded.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.compiler import epilogue, summation
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.planning import tuning
from convlens.cpu.planning.tiles import Tile

# A loop that `prefetches_pixels` reads this many entries past the end of its table.
PIXELS_AHEAD = 16


class Spec(NamedTuple):
    vector: Type
    tile: Tile  # a panel of filters, some pixels, and the vectors of sums for each pixel
    blocks: str  # how many blocks a sum takes: "one", "few" or "many"
    biased: bool
    packed: tuple[int, int] | None = None  # channels and filters of a group, if a vector spans groups
    prefetches_weights: bool = False
    streamed: bool = False  # a call takes one block of terms, whose weights have just been packed
    short: bool = False  # so few terms would leave the loop waiting for its stores
    prefetches_pixels: bool = False  # many channels are read in place, from an input that no cache holds

    @property
    def paired(self) -> bool:
        """Whether each load brings two terms. Each filter's sum is then spread over two lanes."""
        return self.tile.vectors * self.vector.lanes > self.tile.filters

    @property
    def result(self) -> Type:
        """The vector that a panel's results come in, which is a half one where pairs leave a half over."""
        return self.vector.times(math.gcd(self.vector.lanes, self.tile.filters))

    @property
    def row_bytes(self) -> int:
        """Of a panel's weights for one term, and of its results for one pixel."""
        return self.tile.filters * self.vector.scalar.size

    @property
    def totals_bytes(self) -> int:
        """What one pixel keeps from one block of terms to the next."""
        return self.row_bytes * {"one": 0, "few": 1, "many": 2}[self.blocks]


def summing(blocks: int) -> str:
    return "one" if blocks == 1 else "few" if blocks <= summation.PLAIN_BLOCKS else "many"


def emit(module: Module, spec: Spec) -> Function:
    """The sums of one panel of filters.

    `pixels` holds a window's offset from `source` and a result's from `target`, for `count` pixels rounded up
    to whole tiles. Each block of `block_terms` weights serves all the pixels while it is in cache.

    If `streamed`, it takes only the block from `first_term` on, and prefetches the unpacked `next_weights`.
    """
    fn = module.function(
        "microkernel",
        "pixels count source target offsets terms block_terms weights bias totals first_term next_weights",
    )
    pixels, count, source, target, offsets, terms, block_terms, weights, bias, totals, first_term, next_weights = (
        fn.args
    )
    vector, height, width = spec.vector, spec.tile.rows, spec.tile.vectors
    channels, filters = spec.packed or (1, 1)
    result, results = spec.result, spec.row_bytes // spec.result.size
    places = [(pixel, column) for pixel in range(height) for column in range(results)]
    row_bytes = channels * width * vector.size

    def add_term(running: dict[tuple[int, int], Value], inputs: list[Value], row: Value) -> None:
        if spec.packed is None:
            panel = [(row + column * vector.size).load(vector) for column in range(width)]
            unit = Type(True, 64, vector.lanes // 2) if spec.paired else vector
            for pixel, address in enumerate(inputs):
                value = address.broadcast(unit).cast("bitcast", vector)
                for column in range(len(panel)):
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

    def store(sums: list[Value], table: Value) -> None:
        biases = [(bias + column * result.size).load(result) for column in range(results * spec.biased)]
        lines = [target + (table + 16 * pixel + 8).load() for pixel in range(height)]
        for total, (pixel, column) in zip(sums, places, strict=True):
            place = lines[pixel] + column * result.size
            if spec.packed or spec.short:
                (place + tuning.GEMM_RESULTS_PREFETCH).prefetch()
            epilogue.store([total], [place], biases[column : column + 1])

    def joined(pairs: list[Value]) -> Iterator[Value]:
        # Always at full width: LLVM would join half a vector by an instruction that reaches only 16 registers.
        for low, high in zip(pairs[::2], [*pairs[1::2], pairs[-1]], strict=False):
            even, odd = (low.shuffle(range(n, 2 * vector.lanes, 2), high) for n in (0, 1))
            both = even + odd
            for start in range(0, vector.lanes, result.lanes):
                yield both.shuffle(range(start, start + result.lanes))

    for first in [first_term] if spec.streamed else fn.range(0, terms, block_terms):
        last = (first + block_terms).min(terms)
        for start in fn.range(0, count, height):
            table = pixels + 16 * start
            windows = [(table + 16 * pixel).load() for pixel in range(height)]
            partial = {(pixel, column): fn.variable(0, vector) for pixel in range(height) for column in range(width)}
            if spec.streamed:  # each tile asks for two more lines of every row
                coming = fn.variable(next_weights + (start // height * 128).min(max(0, width * vector.size - 64)))
                coming_row = fn.job.weights_row
            for term in fn.range(first, last):
                offset = source + (offsets + 8 * term).load()
                running = {place: each.value for place, each in partial.items()}
                row = weights + (term - first if spec.streamed else term) * row_bytes
                if spec.streamed:
                    for line in (0, 64):
                        (coming.value + line).prefetch(level=2)
                    coming.value += coming_row
                for line in range(0, width * vector.size if spec.prefetches_weights else 0, 64):
                    (row + tuning.GEMM_WEIGHTS_PREFETCH + line).prefetch()
                # The next pixels take turns, so each is asked for before its line is used up.
                for n in range(spec.prefetches_pixels << spec.paired):
                    turn = ((term << 1) + n if spec.paired else term) & (PIXELS_AHEAD - 1)
                    ((table + 16 * height + 16 * turn).load() + offset).prefetch()
                add_term(running, [window + offset for window in windows], row)
                for place, each in partial.items():
                    each.value = running[place]
            sums = list(partial.values())
            if spec.paired:
                sums = list(map(fn.variable, joined([each.value for each in sums])))[: len(places)]
            if spec.blocks == "one":
                store([each.value for each in sums], table)
                continue
            kept = [totals + start * spec.totals_bytes + n * result.size for n in range(len(places))]
            errors = [slot + len(places) * result.size if spec.blocks == "many" else None for slot in kept]
            with fn.when(first.equals(0)):
                for error in errors:
                    if error is not None:
                        error.store(fn.value(0, result))
            with fn.when(first > 0):
                for each, slot, error in zip(sums, kept, errors, strict=True):
                    each.value = summation.add_block(slot.load(result), each.value, error)
            with fn.when(last < terms):
                for each, slot in zip(sums, kept, strict=True):
                    slot.store(each.value)
            with fn.when(last.equals(terms)):
                store([each.value for each in sums], table)
    return fn
