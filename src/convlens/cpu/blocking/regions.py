"""Cuts a block into its interior, which can be read in place, and its edges, whose windows hold padding."""

from __future__ import annotations

from collections.abc import Iterator

from convlens.cpu.blocking.blocks import Block, Span
from convlens.cpu.compiler.ir import Function, Value


def each_region(fn: Function, block: Block) -> Iterator[tuple[Block, Value]]:
    """The block's parts on each side of the interior's edges, and whether the part can be read in place."""
    for rows, middle_row in _each_part(fn, block.rows, "row"):
        for columns, middle in _each_part(fn, block.columns, "column"):
            yield block._replace(rows=rows, columns=columns), middle_row & middle


def _each_part(fn: Function, span: Span, axis: str) -> Iterator[tuple[Span, Value]]:
    table, least, most = fn.frame.place(f"{axis}_start"), fn.job[f"least_{axis}s"], fn.job[f"block_{axis}s"]
    for turn in fn.range(1, 4):  # the interior first: its streaming brings the edges into the cache
        part = turn.equals(3).select(0, turn)
        low, high = (table + 8 * part).load(), (table + 8 * part + 8).load()
        for piece in each_piece(fn, span, low, high, least, most):
            yield piece, part.equals(1)


def each_piece(fn: Function, span: Span, low: Value, high: Value, least: Value, most: Value) -> Iterator[Span]:
    """Pieces of `least` to `most` outputs that cover a block's share of the outputs from `low` to `high`.

    A thinner share goes to the neighbouring block, where its piece steps back over the one before. So no two
    tasks write the same output, which could differ in its bits under the sign rule.
    """

    def snapped(edge: Value) -> Value:
        return ((edge < high) & (edge - low < least)).select(low, (high - edge < least).select(high, edge))

    start, stop = snapped(span.start), snapped(span.start + span.size)
    for first in fn.range(start, stop, most):
        first = first.min(stop - least).max(start)
        yield Span(first, most.min(stop - first))
