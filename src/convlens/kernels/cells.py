"""Numbers as people write them, and rows of them."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_UNSIGNED = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
NUMBER = rf"[-+]?{_UNSIGNED}(?:/[-+]?{_UNSIGNED})?"
_CELL = re.compile(rf"([-+]?{_UNSIGNED})(?:/([-+]?{_UNSIGNED})|(%)|f)?")

_PLAIN_SIGNS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\ufe63\uff0d", "-")
    | dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u2044\u2215", "/")
    | dict.fromkeys("\u00d7\u00b7\u22c5\u2217", "*")
    | dict.fromkeys("\ufeff\u200b", "")
    | {"\uff0c": ",", "\uff1b": ";", "½": "1/2", "¼": "1/4", "¾": "3/4", "⅛": "1/8", "⅑": "1/9"}
)


class Row(NamedTuple):
    line: int
    cells: list[str]


def plain_signs(text: str) -> str:
    """`text` with typographic minus signs, spaces and slashes in their keyboard forms."""
    return text.translate(_PLAIN_SIGNS)


def read_number(text: str) -> float | None:
    """The value of a decimal, a fraction or a percentage; None for anything else, and if not finite."""
    parts = _CELL.fullmatch(text if text.isascii() else plain_signs(text))
    if parts is None:
        return None
    divisor = 100.0 if parts[3] else float(parts[2] or 1)
    value = float(parts[1]) / divisor if divisor else math.inf
    return value if math.isfinite(value) else None


def read_rows(rows: list[Row]) -> NDArray[np.float64]:
    """The matrix in `rows`, or an error that names the first cell or row at fault."""
    values = [[_read_cell(cell, row.line) for cell in row.cells] for row in rows]
    for index, row in enumerate(rows):
        if len(row.cells) != len(rows[0].cells):
            raise ValueError(
                f"line {row.line}: row {index + 1} has {len(row.cells)} weights, but row 1 has "
                f"{len(rows[0].cells)}; every row needs the same number"
            )
    return np.array(values, dtype=np.float64)


def _read_cell(cell: str, line: int) -> float:
    value = read_number(cell)
    if value is not None:
        return value
    if not cell:
        raise ValueError(f"line {line}: a cell is empty; write 0 for no weight")
    raise ValueError(f"line {line}: {cell[:40]!r} is not a finite number")
