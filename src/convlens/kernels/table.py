"""Rows of numbers without brackets: typed, or saved by a spreadsheet."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.cells import (
    DECIMAL_COMMA,
    Row,
    ambiguous_commas,
    quoted,
    read_number,
    read_rows,
    split_row,
)

_TAB_BETWEEN_CELLS = re.compile(r"[^\s,;] *\t\s*[^\s,;]")
_SPACED_SLASH = re.compile(r"(?<=[\d.]) ?/ (?=[\d.])|(?<=[\d.]) /(?=[\d.])")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def read_table(lines: list[str], first: int, *, is_csv: bool) -> NDArray[np.float64]:
    """The matrix in `lines[first:]`; the lines above were taken for titles."""
    body = "\n".join(lines[first:])
    split: Callable[[str, int], list[Row]]
    foreign_mark = ""
    if is_csv and ";" in body:
        split, foreign_mark = _split_at_semicolons, "."
    elif _TAB_BETWEEN_CELLS.search(body):
        split = _split_at_tabs
    elif '"' in body:
        split, foreign_mark = _split_quoted, ","
    else:
        split = _split_typed
    numbered = list(enumerate(_joined_fractions(body, first + 1).split("\n"), first + 1))
    rows = _without_margins([row for number, line in numbered for row in split(line, number)])
    if split is _split_typed:
        _refuse_spreadsheet_typed(numbered, rows)
    else:
        _refuse_thousands(rows, foreign_mark)
        rows = [_with_decimal_points(row) for row in rows]
    _refuse_row_taken_for_title(lines[:first], len(rows[0].cells))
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


def _joined_fractions(body: str, first_line: int) -> str:
    if "/" not in body:
        return body
    slashes = list(_SPACED_SLASH.finditer(body))
    if len(slashes) == 1 and body.count("/") == 1:
        line = first_line + body.count("\n", 0, slashes[0].start())
        raise ValueError(
            f"line {line}: a lone '/' may divide one weight or all; write 1/16 for one, [1 2 1]/16 for all"
        )
    return _SPACED_SLASH.sub("/", body)


def _without_margins(rows: list[Row]) -> list[Row]:
    """Drop blank rows, and the blank cells to the left and right of the matrix."""
    rows = [row for row in rows if any(row.cells)]
    left = min(next(column for column, cell in enumerate(row.cells) if cell) for row in rows)
    trimmed = [Row(row.line, row.cells[left:]) for row in rows]
    for row in trimmed:
        while not row.cells[-1]:
            row.cells.pop()
    return trimmed


def _refuse_spreadsheet_typed(numbered: list[tuple[int, str]], rows: list[Row]) -> None:
    """Stop where a decimal-comma spreadsheet's text would pass for a typed matrix of another shape."""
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
            f"line {lines[0][0]}: ambiguous, as these semicolons may part cells or rows; "
            "put spaces between the cells, or save them in a file named .csv"
        )
    decimals = [row for row in rows if len(row.cells) == 2]
    if any(len(row.cells[1]) > 1 for row in decimals) and all(
        row.cells[0] in ("0", "-0") for row in decimals
    ):
        raise ambiguous_commas(",".join(decimals[0].cells), decimals[0].line)


def _refuse_thousands(rows: list[Row], foreign_mark: str) -> None:
    """Stop at a cell like 1,024 or 1.024, where its mark is not this table's usual one for decimals."""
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
    return Row(
        row.line, [cell.replace(",", ".") if DECIMAL_COMMA.fullmatch(cell) else cell for cell in row.cells]
    )


def _refuse_row_taken_for_title(titles: list[str], width: int) -> None:
    """A line as wide as the matrix, half of whose cells begin as numbers do, is a damaged first row."""
    for number, title in enumerate(titles, 1):
        for delimiters in (r'[\s,;"]+', r'[\s;"]+'):
            cells = [cell for cell in re.split(delimiters, title) if cell.strip(",")]
            numeric = sum(re.match(r"[-+.\d]|#+$", cell) is not None for cell in cells)
            if len(cells) == width and 2 * numeric >= width:
                read_rows([Row(number, [cell.replace(",", ".") for cell in cells])])
