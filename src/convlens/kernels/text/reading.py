"""A kernel written out as text: past any title and header to the numbers, which are in brackets or a plain table."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.text import headers, titles
from convlens.kernels.text.brackets import opens_brackets, read_brackets
from convlens.kernels.text.cells import DECIMAL, DECIMAL_COMMA, NUMBER, read_cell, read_rows, split_row
from convlens.kernels.text.table import read_table
from convlens.unicode import plain_signs

_COMMENT = re.compile(r"(?<!\S)(?:#(?: .*|$)|(?://|%) ?[A-Za-z].*|```.*)")
# MATLAB prints "1.0e-03 *" above small weights.
_FACTOR_LINE = re.compile(
    rf"""[\s,;"]*+(?:(?:[A-Za-z]\ ?=\ ?)?\(?(?P<before>{NUMBER})\)?\s*[*x]
    |[*x]\s*\(?(?P<after>{NUMBER})\)?|/\s*(?P<divisor>{DECIMAL}))[\s,;"]*""",
    re.VERBOSE,
)
_LONE_FRACTION = re.compile(rf'[\s,;"]*+\(?(1/{DECIMAL})\)?[\s,;"]*')
_TWO_CELLS = re.compile(r'[\d.%][\s,;"]+[-+.\d]')
_OPENING_LINES = 8  # "K =", a factor and the first brackets may each have a line of their own
_OCTAVE = "# Created by Octave"  # its text files are named .mat too, and have no header of numbers


def read_text(text: str, *, suffix: str = "") -> NDArray[np.float64]:
    """The weights in `text`, as (kh, kw), or as (F, kh, kw) from brackets three deep. `suffix` is its file's."""
    lines = [_without_comment(line) for line in plain_signs(text).splitlines()]
    with np.errstate(over="ignore", invalid="ignore"):
        weights = _read_below_titles(lines, "" if text.startswith(_OCTAVE) else suffix)
    if not np.isfinite(weights).all():
        raise ValueError("the factor makes the weights too large for float64")
    return weights


def _without_comment(line: str) -> str:
    # The pattern is slow on the megabytes of a large kernel.
    return _COMMENT.sub("", line) if any(mark in line for mark in "#/%`") else line


def _read_below_titles(lines: list[str], suffix: str) -> NDArray[np.float64]:
    """Headers are blanked as they are obeyed, so the lines left above the weights are titles."""
    factor, normalises, magick = 1.0, False, None
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        if magick is None and (magick := headers.magick_header(line, index + 1)):
            lines[index] = line = magick.rest
            if (weights := headers.read_magick_list(magick, [""] * index + lines[index:])) is not None:
                break
        if flag := headers.SEXTRACTOR.fullmatch(line):
            normalises, lines[index] = not flag["as_written"], ""
        elif opens_brackets("\n".join(lines[index : index + _OPENING_LINES])):
            weights = read_brackets("\n".join(lines[index:]), index + 1)
            break
        elif (value := _factor(lines, index, suffix)) is not None:
            factor, lines[index] = factor * value, ""
        else:
            is_row = titles.is_mostly_numbers(line)
            if not is_row or line.lstrip()[0].isalpha():  # "origin 1 1" is mostly numbers
                titles.refuse_setting(line, index + 1)
            if is_row:
                weights = _read_rows(lines, index, suffix)
                break
    else:
        raise _no_rows(lines)
    if magick:
        headers.check_magick_size(magick, weights)
    weights = factor * (headers.normalised(weights) if normalises else weights)
    titles.refuse_normalising(lines[:index], weights)
    return weights


def _factor(lines: list[str], index: int, suffix: str) -> float | None:
    """The value of a line like "1/16 *" or "/ 16", or of a lone "1/16" that cannot be the top of a column."""
    if found := _FACTOR_LINE.fullmatch(lines[index]):
        return read_cell(found["before"] or found["after"] or f"1/{found['divisor']}", index + 1)
    if found := _LONE_FRACTION.fullmatch(lines[index]):
        below = next(filter(None, (lines[later].strip(' \t,;"') for later in range(index + 1, len(lines)))), "")
        if suffix != ".csv" and not below.startswith("["):
            below = below.partition(";")[0]
        if below.startswith("[") or (_TWO_CELLS.search(below) and not DECIMAL_COMMA.fullmatch(below)):
            return read_cell(found[1], index + 1)
    return None


def _read_rows(lines: list[str], first: int, suffix: str) -> NDArray[np.float64]:
    # Outside a .csv, a semicolon ends a row.
    has_whole_rows = suffix == ".csv" or ";" not in lines[first]
    scale = headers.vips_scale(lines, first, suffix) if has_whole_rows else None
    if scale is None:
        return read_table(lines, first, is_csv=suffix == ".csv")
    lines[first] = ""
    return read_table(lines, first + 1, is_csv=suffix == ".csv") / scale


def _no_rows(lines: list[str]) -> ValueError:
    for index, line in enumerate(lines):
        if re.match(r"\s*[-+.\ufffd]?\d", line):
            read_rows([split_row(line.partition(";")[0], index + 1)])  # names the word that spoiled it
    return ValueError("no row of numbers found; write rows like '-1 0 1; -2 0 2; -1 0 1'")
