"""Numbers as people write them, and rows of them."""

from __future__ import annotations

import math
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.unicode import plain_signs

DECIMAL = r"[-+]?(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?"
NUMBER = rf"{DECIMAL}(?:/{DECIMAL})?"
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?%?")
_CELL = re.compile(rf"({DECIMAL})(?:/({DECIMAL})| ?(%)|f)?")
_PLAIN_DECIMALS = re.compile(r"[-+.0-9eE]*")


class Row(NamedTuple):
    """Unread cells, and the line of text that they came from."""

    line: int
    cells: list[str]


def read_number(text: str) -> float | None:
    """The value of a decimal, a fraction or a percentage; None for anything else, and if not finite."""
    parts = _CELL.fullmatch(plain_signs(text))
    if parts is None:
        return None
    divisor = 100.0 if parts[3] else float(parts[2] or 1)
    value = float(parts[1]) / divisor if divisor else math.inf
    return value if math.isfinite(value) else None


def read_cell(cell: str, line: int) -> float:
    """The value of `cell`, or an error that names its line."""
    value = read_number(cell)
    if value is not None:
        return value
    if not cell:
        raise ValueError(f"line {line}: a cell is empty; write 0 for no weight, and leave out row labels")
    if cell.startswith("/") or cell.endswith("/"):
        raise ValueError(f"line {line}: a lone '/' is ambiguous; write 1/16 for one weight, [1 2]/16 for all")
    if cell in ("...", "…"):
        raise ValueError(f"line {line}: '...' stands for weights left out; save them all with numpy.save")
    if "\ufffd" in cell:
        raise ValueError(f"line {line}: {quoted(cell)} holds a sign in another encoding; save it as UTF-8")
    raise ValueError(f"line {line}: {quoted(cell)} is not a finite number")


def split_row(text: str, line: int) -> Row:
    """The cells of a row in which commas or spaces separate them. Two commas in a row leave an empty cell."""
    parts = [part.split() for part in text.split(",")]
    cells = [cell for part in parts for cell in part or [""]]
    if len(parts) > 1 and _may_be_decimal_commas(text, parts):
        read_rows([Row(line, [cell for cell in cells if cell])])  # a cell that is no number gives the clearer error
        raise _ambiguous_commas(text, line)
    return Row(line, cells)


def refuse_decimal_column(rows: list[tuple[int, str]]) -> None:
    """Refuse numbered `rows` like "0,25" and "0,5": far likelier decimals than a column of zeros."""
    texts = [text.strip() for _, text in rows]
    if all(re.fullmatch(r"-?0,\d+|-?\d+", text) for text in texts):
        for (line, _), text in zip(rows, texts, strict=True):
            if re.search(r",\d\d", text):
                raise _ambiguous_commas(text, line)


def _ambiguous_commas(text: str, line: int) -> ValueError:
    return ValueError(
        f"line {line}: {quoted(text.strip())} is ambiguous, as a comma may separate cells or mark decimals; "
        "write decimals with a point (0.25), and put a space after each comma between cells"
    )


def quoted(text: str) -> str:
    """`text` for a one-line message."""
    return repr(text if len(text) <= 40 else text[:39] + "…")


def read_rows(rows: list[Row]) -> NDArray[np.float64]:
    """The matrix in `rows`, or an error that names the first cell or row at fault."""
    values = [_read_row(row) for row in rows]
    ((width, _),) = Counter(len(row.cells) for row in rows).most_common(1)
    for index, row in enumerate(rows, 1):
        if len(row.cells) != width:
            usual = next(i for i, other in enumerate(rows, 1) if len(other.cells) == width)
            raise ValueError(
                f"line {row.line}: row {index} has length {len(row.cells)}, but row {usual} has length "
                f"{width}; every row needs the same number of weights"
            )
    return np.array(values, dtype=np.float64)


def _read_row(row: Row) -> list[float]:
    # Large kernels are plain decimals, which `float` alone reads several times as fast.
    if _PLAIN_DECIMALS.fullmatch("".join(row.cells)):
        with suppress(ValueError):
            values = list(map(float, row.cells))
            if math.isfinite(sum(values)):
                return values
    return [read_cell(cell, row.line) for cell in row.cells]


def _may_be_decimal_commas(text: str, parts: list[list[str]]) -> bool:
    if not re.search(r"\d,\d", text):
        return False
    spaces_separate_cells = any(len(part) > 1 for part in parts)
    has_leading_zero = re.search(r"\d,0\d", text) is not None
    words = [word.rstrip(",") for word in text.split()]
    all_decimals = len(words) > 1 and all(DECIMAL_COMMA.fullmatch(word) for word in words)
    return spaces_separate_cells or has_leading_zero or all_decimals
