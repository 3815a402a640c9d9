"""Cuts a block into its interior, which can be read in place, and its edges, whose windows hold padding."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convlens.cpu.blocking.blocks import Block, Extent, Span
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Value
from convlens.geometry import Axis
from convlens.plan.problem import Problem


def cuts(problem: Problem, least: Extent, in_place: bool) -> jit.Settings:
    """Where the interior starts and stops. No part is thinner than `least`, unless the result is."""

    def along(axis: Axis, thinnest: int) -> list[int]:
        inner = axis.interior
        start = inner.start and max(inner.start, thinnest)
        stop = axis.out if inner.stop >= axis.out else min(inner.stop, axis.out - thinnest)
        return [0, start, stop, axis.out] if stop - start >= thinnest else []

    rows, columns = problem.geometry.rows, problem.geometry.columns
    down, across = along(rows, least.rows), along(columns, least.columns)
    if not (in_place and down and across):
        down, across = [0, *[rows.out] * 3], [0, *[columns.out] * 3]
    return {
        "row_cuts": np.array(down, np.int64),
        "column_cuts": np.array(across, np.int64),
        "least_rows": least.rows,
        "least_columns": least.columns,
    }


def all_interior(cuts: jit.Settings) -> bool:
    tables = (np.asarray(cuts["row_cuts"]), np.asarray(cuts["column_cuts"]))
    return all(table[1] == 0 and table[2] == table[3] for table in tables)


def each_region(fn: Function, block: Block) -> Iterator[tuple[Block, Value]]:
    """The block's parts on each side of the `cuts`, and whether the part can be read in place."""
    for rows, middle_row in _each_part(fn, block.rows, "row"):
        for columns, middle in _each_part(fn, block.columns, "column"):
            yield block._replace(rows=rows, columns=columns), middle_row & middle


def _each_part(fn: Function, span: Span, axis: str) -> Iterator[tuple[Span, Value]]:
    table, least, most = (fn.job[name] for name in (f"{axis}_cuts", f"least_{axis}s", f"block_{axis}s"))
    for part in fn.range(0, 3):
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
