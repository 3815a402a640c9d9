"""A kernel written out as text: past any title to the numbers, which are in brackets or a plain table."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.brackets import opens_brackets, read_brackets
from convlens.kernels.cells import NUMBER, plain_signs, quoted, read_cell, read_number, read_rows, split_row
from convlens.kernels.table import read_table

_COMMENT = re.compile(r"(?<!\S)(?:#(?: .*|$)|(?://|%) ?[A-Za-z].*|```.*)")
_FACTOR_LINE = re.compile(rf"\s*({NUMBER})\s*[*x][\s,;]*")  # MATLAB prints "1.0e-03 *" above small weights
_FACTOR_IN_WORDS = re.compile(rf"\s*(?:scale|factor|divisor|divided? by)[\s:=,;]+{NUMBER}[\s,;]*", re.IGNORECASE)
_WORD = re.compile(r"#?\w[\w./+!-]*")
_NO_VALUE = re.compile(r"nan|inf|infinity|#(?:n/a|[a-z/0]+!|name)|[\d.]++(?:/0|e\+?\d+)", re.IGNORECASE)
_OPENING_LINES = 8  # "K =", a factor and the first brackets may each have a line of their own


def read_text(text: str, *, is_csv: bool = False) -> NDArray[np.float64]:
    """The weights in `text`, as (kh, kw), or as (F, kh, kw) from brackets three deep."""
    lines = [_without_comment(line) for line in plain_signs(text).splitlines()]
    with np.errstate(over="ignore", invalid="ignore"):
        weights = _read_below_titles(lines, is_csv)
    if not np.isfinite(weights).all():
        raise ValueError("the factor makes the weights too large for float64")
    return weights


def _without_comment(line: str) -> str:
    # The pattern is slow on the megabytes of a large kernel.
    return _COMMENT.sub("", line) if any(mark in line for mark in "#/%`") else line


def _read_below_titles(lines: list[str], is_csv: bool) -> NDArray[np.float64]:
    factor = 1.0
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        if opens_brackets("\n".join(lines[index : index + _OPENING_LINES])):
            return factor * read_brackets("\n".join(lines[index:]), index + 1)
        if found := _FACTOR_LINE.fullmatch(line):
            factor *= read_cell(found[1], index + 1)
            lines[index] = ""
        elif _FACTOR_IN_WORDS.fullmatch(line):
            raise ValueError(
                f"line {index + 1}: {quoted(line.strip())} may be a title or a factor; "
                "write it as '1/16 *' to apply it, or after '# ' to skip it"
            )
        elif _is_mostly_numbers(line):
            return factor * read_table(lines, index, is_csv=is_csv)
    for index, line in enumerate(lines):
        if re.match(r"\s*[-+.]?\d", line):
            read_rows([split_row(line.partition(";")[0], index + 1)])  # names the word that spoiled it
    raise ValueError("no row of numbers found; write rows like '-1 0 1; -2 0 2; -1 0 1'")


def _is_mostly_numbers(line: str) -> bool:
    words = _WORD.findall(line)
    numbers = sum(read_number(word) is not None or bool(_NO_VALUE.fullmatch(word)) for word in words)
    return 2 * numbers > len(words)
