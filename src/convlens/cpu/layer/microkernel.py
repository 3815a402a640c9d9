"""Emits the GEMM microkernel: vectors run across the filters, and a tile of pixels x vectors stays in registers.

Tables give each pixel's window and each term's offset in it, so no patch is ever unfolded.
"""

from __future__ import annotations

from typing import NamedTuple

from convlens.cpu.compiler import epilogue, summation
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.planning import tuning
from convlens.cpu.planning.tiles import Tile

# A loop that `prefetches_pixels` reads this many entries past the end of its table.
PIXELS_AHEAD = 16


class Spec(NamedTuple):
    vector: Type
    tile: Tile  # its rows are pixels
    blocks: str  # how many blocks a sum takes: "one", "few" or "many"
    biased: bool
    packed: tuple[int, int] | None = None  # channels and filters of a group, if a vector spans groups
    paired: bool = False  # each load brings two terms, for one vector of filters that is spread over two
    prefetches_weights: bool = False
    streamed: bool = False  # a call takes one block of terms, whose weights have just been packed
    short: bool = False  # so few terms would leave the loop waiting for its stores
    prefetches_pixels: bool = False  # many channels are read in place, from an input that no cache holds

    @property
    def totals_bytes(self) -> int:
        """What one pixel keeps from one block of terms to the next."""
        return self.tile.vectors * self.vector.size * {"one": 0, "few": 1, "many": 2}[self.blocks]


def summing(blocks: int) -> str:
    return "one" if blocks == 1 else "few" if blocks <= summation.PLAIN_BLOCKS else "many"


def emit(module: Module, spec: Spec) -> Function:
    """The sums of one panel of filters.

    `pixels` holds a window's offset from `source` and a result's from `target`, for `count` pixels rounded up
    to whole tiles. Each block of `job.block_terms` weights serves all the pixels while it is in cache.

    If `streamed`, it takes only the block from `first_term` on, and prefetches the unpacked `next_weights`.
    """
    fn = module.function(
        "microkernel", "pixels count source target offsets weights bias totals first_term next_weights"
    )
    pixels, count, source, target, offsets, weights, bias, totals, first_term, next_weights = fn.args
    vector, height, width = spec.vector, spec.tile.rows, spec.tile.vectors
    channels, filters = spec.packed or (1, 1)
    places = [(pixel, column) for pixel in range(height) for column in range(width)]
    terms, block_terms = fn.job.terms, fn.job.block_terms
    row_bytes = channels * width * vector.size << spec.paired

    def add_term(running: dict[tuple[int, int], Value], inputs: list[Value], row: Value) -> None:
        if spec.packed is None:
            panel = [(row + column * vector.size).load(vector) for column in range(width << spec.paired)]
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

    def store(results: list[Value], table: Value) -> None:
        biases = [(bias + column * vector.size).load(vector) for column in range(width * spec.biased)]
        lines = [target + (table + 16 * pixel + 8).load() for pixel in range(height)]
        for result, (pixel, column) in zip(results, places, strict=True):
            place = lines[pixel] + column * vector.size
            if spec.packed or spec.short:
                (place + tuning.GEMM_RESULTS_PREFETCH).prefetch()
            epilogue.store([result], [place], biases[column : column + 1])

    for first in [first_term] if spec.streamed else fn.range(0, terms, block_terms):
        last = (first + block_terms).min(terms)
        for start in fn.range(0, count, height):
            table = pixels + 16 * start
            windows = [(table + 16 * pixel).load() for pixel in range(height)]
            partial = {
                (pixel, column): fn.variable(0, vector)
                for pixel in range(height)
                for column in range(width << spec.paired)
            }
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
                if (
                    spec.prefetches_pixels
                ):  # the next pixels take turns, so each is asked for before its line is used up
                    ((table + 16 * height + 16 * (term & (PIXELS_AHEAD - 1))).load() + offset).prefetch()
                add_term(running, [window + offset for window in windows], row)
                for place, each in partial.items():
                    each.value = running[place]
            sums = [partial[place] for place in places]
            for pixel in range(height if spec.paired else 0):
                low, high = partial[pixel, 0].value, partial[pixel, 1].value
                even, odd = (low.shuffle(range(n, 2 * vector.lanes, 2), high) for n in (0, 1))
                sums[pixel].value = even + odd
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
