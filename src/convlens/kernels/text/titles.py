"""Lines above a kernel's weights: which are titles, and which are settings or damaged rows."""

from __future__ import annotations

import math
import re

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.text.cells import NUMBER, Row, quoted, read_number, read_rows

# U+FFFD stands for a byte that did not decode, which may belong to a letter or to a sign.
_WORD = re.compile(r"#?[\w\ufffd][\w\ufffd./+!-]*")
_NO_VALUE = re.compile(
    r"nan|inf|infinity|#(?:n/a|[a-z/0]+!|name)|[\d.]++(?:/0|e\+?\d+)|\ufffd?[\d.]++(?:\ufffd{1,2}-?[\d.]++)+",
    re.IGNORECASE,
)
_LIKE_A_WEIGHT = re.compile(r"[-+.\d]|#+$|\ufffd[\ufffd|]?\.?\d")
_SIZE = re.compile(
    r"(?<![\w\ufffd.,/-])(?:\d++ ?x ?\d++|(\d++) ?(?:\*|\ufffd{1,2}) ?\1)(?![-+.^\d]|\ufffd{1,2}\d)", re.IGNORECASE
)
_TIME = re.compile(r"\b\d\d?:\d\d(?::\d\d)?\b")
_SPACED_CELLS = re.compile(r"[\d.] +[-+.\d]")

_IS = r"""[\s:=,;"'(\[]*(?:(?:by|of|is|at|durch|par)\b[\s:=(]*)?"""
_VALUE = rf"(?P<value>{NUMBER}(?:,\d+)?+)(?![-:x]\d)"  # not the start of a date or a size
_FACTOR = re.compile(
    r"(?:(?<![a-z])(?:(?:re|kernel_?)?scal(?:e|ed|ing)|fa[ck]tor|facteur|div(?:is(?:or|eur|ion)|ide[dr]?)?|teiler|denominator"
    rf"|multipl(?:y|ie[rd])|times|shift|gain|coefficient|norm|normali[sz]\w*+)|除数|除以|乘以|系数){_IS}"
    rf"{_VALUE}(?!d\b)"
    r"|(?<![\d./])1 ?/ ?[\d.]++(?!/)|(?<![\d.])(?<![\d.] )/ ?[\d.]++(?!/)|(?<=x\d) / ?[\d.]++(?!/)",
    re.IGNORECASE,
)
_OFFSET = re.compile(rf"(?<![a-z])(?:offset|bias){_IS}{_VALUE}", re.IGNORECASE)
_ORIGIN = re.compile(
    rf"(?<![a-z])(?:(?:origin|anchor|hotspot)(?:_?[xy])?{_IS}(?:[xy]{_IS})?(?:[-+]?\d|top|bottom|upper|lower|left|right|corner)"
    rf"|cent(?:re|er){_IS}\d++[\s,;+]++\d)",
    re.IGNORECASE,
)
_NORMALISE = re.compile(
    r"(?<![a-z])(?<!no[nt][ -])(?<!no )(?<!un-)(?:norm|normali[sz](?:e|ation|(?P<done>ed)))\b"
    rf"(?!{_IS}(?:no|none|false|off|0)\b)|(?<![未不])归一化"
    rf"|\b(?:scale|divisor|divided?){_IS}(?:(?:the|their) )?(?:sum|auto)",
    re.IGNORECASE,
)
_ROUNDING = 0.02  # how far the sum of weights printed to few digits may be from the true one


def is_mostly_numbers(line: str) -> bool:
    words = _WORD.findall(_without_size_and_time(line))
    numbers = sum(read_number(word) is not None or bool(_NO_VALUE.fullmatch(word)) for word in words)
    return 2 * numbers > len(words)


def _without_size_and_time(line: str) -> str:
    """One "3 x 3" is a size, but several may be products in a row of weights."""
    return _TIME.sub("time", _SIZE.sub("size", line, count=1), count=1)


def refuse_setting(title: str, number: int) -> None:
    """Refuse a factor, offset or origin in words, which programs read differently: a scale may divide or multiply."""
    about = f"line {number}: {quoted(title.strip())} may be a title or"
    if any(read_number(found["value"] or "") != 1 for found in _FACTOR.finditer(title)):
        raise ValueError(f"{about} a factor; write it as '1/16 *' to apply it, or after '# ' to skip it")
    if any(read_number(found["value"]) != 0 for found in _OFFSET.finditer(title)):
        raise ValueError(f"{about} an offset, which a kernel cannot hold; write it after '# ' to skip it")
    if _ORIGIN.search(title):
        raise ValueError(
            f"{about} an origin; add zeros until that cell is the centre, and write the line after '# ' to skip it"
        )


def refuse_normalising(titles: list[str], weights: NDArray[np.float64]) -> None:
    """Refuse a line that asks for normalised weights, unless they already are."""
    for number, title in enumerate(titles, 1):
        if found := _NORMALISE.search(title):
            total, size = weights.sum(), np.abs(weights).sum()
            describes_derivative = found["done"] and abs(total) <= _ROUNDING * size
            if not describes_derivative and not math.isclose(total, 1, abs_tol=_ROUNDING):
                raise ValueError(
                    f"line {number}: {quoted(title.strip())} may ask to normalise the weights, which sum to {total:g}; "
                    "write a factor like '1/16 *' in its place, or write it after '# ' to skip it"
                )


def refuse_row_taken_for_title(titles: list[str], first_row: str, width: int) -> None:
    """A line as wide as the matrix, half of whose cells begin as numbers do, is a damaged first row."""
    space = r"\s" if _SPACED_CELLS.search(first_row) or width == 1 else r"\t"
    for number, title in enumerate(titles, 1):
        for delimiters in (rf'[{space},;"]+', rf'[{space};"]+'):
            cells = [cell.strip() for cell in re.split(delimiters, _without_size_and_time(title)) if cell.strip(", ")]
            numeric = sum(_LIKE_A_WEIGHT.match(cell) is not None for cell in cells)
            if len(cells) == width and 2 * numeric >= width:
                read_rows([Row(number, [cell.replace(",", ".") for cell in cells])])
