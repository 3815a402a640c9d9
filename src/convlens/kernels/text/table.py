"""Rows of numbers without brackets: typed, or saved by a spreadsheet."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.text.cells import (
    DECIMAL_COMMA,
    Row,
    quoted,
    read_number,
    read_rows,
    refuse_decimal_column,
    split_row,
)
from convlens.kernels.text.titles import refuse_row_taken_for_title

_TAB_BETWEEN_CELLS = re.compile(r"[^\s,;] *\t\s*[^\s,;]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def read_table(lines: list[str], first: int, *, is_csv: bool) -> NDArray[np.float64]:
    """The matrix in `lines[first:]`; the lines above were taken for titles."""
    body = "\n".join(lines[first:])
    split: Callable[[str, int], list[Row]]
    foreign_mark = ""
    if is_csv and ";" in body:
        split, foreign_mark = _split_at_semicolons, "."
    elif "\t" in body and _TAB_BETWEEN_CELLS.search(body):
        split = _split_at_tabs
    elif '"' in body:
        split, foreign_mark = _split_quoted, ","
    else:
        split = _split_typed
    numbered = list(enumerate(lines[first:], first + 1))
    rows = _without_margins([row for number, line in numbered for row in split(line, number)])
    if split is _split_typed:
        _refuse_spreadsheet_typed(numbered)
    else:
        _refuse_thousands(rows, foreign_mark)
        rows = [_with_decimal_points(row) for row in rows]
    refuse_row_taken_for_title(lines[:first], lines[rows[0].line - 1], len(rows[0].cells))
    return read_rows(rows)


def _split_typed(line: str, number: int) -> list[Row]:
    return [split_row(row, number) for row in line.split(";")]


def _split_at_semicolons(line: str, number: int) -> list[Row]:
    return [Row(number, _fields(line, number, ";"))]


def _split_quoted(line: str, number: int) -> list[Row]:
    return [Row(number, _fields(line, number, ";" if ";" in line else ","))]


def _split_at_tabs(line: str, number: int) -> list[Row]:
    def cells(field: str) -> list[str]:
        is_one_cell = not field or re.search("[,/%]", field)  # "1 1/2" is not two weights
        return [field] if is_one_cell else field.split()

    rows = [_fields(row, number, "\t") for row in line.split(";")]
    return [Row(number, [cell for field in fields for cell in cells(field)]) for fields in rows]


def _fields(line: str, number: int, delimiter: str) -> list[str]:
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}") from None
    return [field.strip() for field in fields]


def _without_margins(rows: list[Row]) -> list[Row]:
    """Drop blank rows, and the blank cells to the left and right of the matrix."""
    rows = [row for row in rows if any(row.cells)]
    left = min(next(column for column, cell in enumerate(row.cells) if cell) for row in rows)
    trimmed = [Row(row.line, row.cells[left:]) for row in rows]
    for row in trimmed:
        while not row.cells[-1]:
            row.cells.pop()
    return trimmed


def _refuse_spreadsheet_typed(numbered: list[tuple[int, str]]) -> None:
    """Refuse a decimal-comma spreadsheet's text that would pass for a typed matrix of another shape."""
    lines = [
        (number, [piece.strip() for piece in line.split(";") if piece.strip()])
        for number, line in numbered
        if line.strip(" \t,;")
    ]
    pieces = [piece for _, line_pieces in lines for piece in line_pieces]
    if not all(DECIMAL_COMMA.fullmatch(piece) or read_number(piece) is not None for piece in pieces):
        return
    if len(lines) > 1 and all(len(line_pieces) > 1 for _, line_pieces in lines):
        raise ValueError(
            f"line {lines[0][0]}: ambiguous, as these semicolons may separate cells or rows; "
            "put spaces between the cells, or save them in a file named .csv"
        )
    refuse_decimal_column([(number, piece) for number, line_pieces in lines for piece in line_pieces])


def _refuse_thousands(rows: list[Row], foreign_mark: str) -> None:
    """Refuse a cell like 1,024 or 1.024, where its mark is not this table's usual one for decimals."""
    cells = [(row.line, cell) for row in rows for cell in row.cells]
    marked = [(line, cell) for line, cell in cells if "." in cell or DECIMAL_COMMA.fullmatch(cell)]
    suspects = [(line, cell) for line, cell in marked if _THOUSANDS.fullmatch(cell)]
    is_mixed = len({"," in cell for _, cell in marked}) > 1
    only_suspects = len(suspects) == len(marked) < len(cells)
    for line, cell in suspects:
        if is_mixed or (only_suspects and foreign_mark and foreign_mark in cell):
            raise ValueError(
                f"line {line}: {quoted(cell)} is ambiguous, as its mark may stand for decimals or thousands; "
                "leave out a thousands mark, or give decimals a fourth digit"
            )


def _with_decimal_points(row: Row) -> Row:
    return Row(row.line, [cell.replace(",", ".") if DECIMAL_COMMA.fullmatch(cell) else cell for cell in row.cells])
