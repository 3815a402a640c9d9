"""The headers that libvips, ImageMagick and SExtractor put above a kernel's weights."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.text.cells import DECIMAL, quoted, read_cell, read_number

VIPS_SUFFIXES = (".mat", ".con")
SEXTRACTOR = re.compile(r"\s*(?:CONV|(?i:conv\s+(?:norm|(?P<as_written>nonorm))))[\s,;]*(?:#.*)?")

_VIPS_NUMBERS = re.compile(rf"([1-9]\d{{0,8}}) ([1-9]\d{{0,8}})(?: ({DECIMAL}))?(?: ({DECIMAL}))?")
_LONGEST_VIPS_HEADER = 200
_MAGICK = re.compile(
    r"""[\s"']*(?P<width>\d{1,9})(?:x(?P<height>\d{1,9}))?(?P<flags>[@<>]*)
    (?:(?P<x>[-+]\d{1,9})(?P<y>[-+]\d{1,9}))?(?P<last_flags>[@<>]*)
    (?:[ ]*:(?(height)|(?!\d\d\b))|(?(x)(?=[\s,;]*$)|(?!)))""",
    re.VERBOSE | re.IGNORECASE,
)
_MAGICK_GAPS = ("-", "nan")  # cells that are no part of the kernel


class MagickHeader(NamedTuple):
    """The size in `3x3+1+1:`, and the rest of its line."""

    line: int
    height: int
    width: int
    rest: str


def normalised(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """As SExtractor reads `CONV NORM`: divided by the sum of the magnitudes."""
    if not (total := np.abs(weights).sum()):
        raise ValueError("CONV NORM cannot normalise weights that are all 0")
    return weights / total if np.isfinite(total) else np.full_like(weights, np.inf)


def vips_scale(lines: list[str], first: int, suffix: str) -> float | None:
    """The divisor, if `lines[first]` is libvips's "width height scale offset"; None if it is a row of weights."""
    if len(lines[first]) > _LONGEST_VIPS_HEADER:
        return None
    cells = _cells(lines[first])
    if not (header := _VIPS_NUMBERS.fullmatch(" ".join(cells))):
        return None
    rows = [row for row in map(_cells, lines[first + 1 :]) if row]
    width, height = int(header[1]), int(header[2])
    if not rows or len(rows[0]) != width:
        return None
    about = f"line {first + 1}: {quoted(lines[first].strip())}"
    scale, offset = read_cell(header[3] or "1", first + 1), read_cell(header[4] or "0", first + 1)
    is_declared, may_be_weights = suffix in VIPS_SUFFIXES, len(cells) == width
    if len(rows) != height:
        if is_declared and (not may_be_weights or (width == height and cells not in rows)):
            raise ValueError(f"{about} is a libvips header for {height} rows, but {len(rows)} follow")
        return None
    if not is_declared and (may_be_weights or width != height):
        # A row such as "3 2 1" fits by chance. A header has a square kernel below it, or their sum as its scale.
        holds_sum = header[3] and scale == sum(read_number(cell) or 0 for row in rows for cell in row) != 0
        if may_be_weights and (cells in rows or not (holds_sum or (width == height and suffix != ".csv"))):
            return None
        raise ValueError(
            f"{about} may be a row of weights, or libvips's width, height, scale and offset; "
            "save a libvips matrix as .mat, or put brackets around rows of equal length"
        )
    if offset:
        raise ValueError(f"{about} adds an offset of {offset:g} to the result, which a kernel cannot hold; make it 0")
    if not scale:
        raise ValueError(f"{about} has a scale of 0, and the weights are divided by it")
    return scale


def magick_header(line: str, number: int) -> MagickHeader | None:
    """ImageMagick's "WxH+X+Y:", if `line` starts with it. An origin must be the centre."""
    if not (found := _MAGICK.match(line)):
        return None
    about = f"line {number}: {quoted(found[0].strip())}"
    width, height = int(found["width"]), int(found["height"] or found["width"])
    if found["flags"] or found["last_flags"]:
        raise ValueError(f"{about} asks ImageMagick for turned copies; write them out as a bank, [[[...]], [[...]]]")
    centre = (width - 1) // 2, (height - 1) // 2
    if found["x"] and (int(found["x"]), int(found["y"])) != centre:
        raise ValueError(
            f"{about} puts the origin off the centre, +{centre[0]}+{centre[1]}; "
            "add zeros until that cell is the centre, and leave out the header"
        )
    rest = line[found.end() :]
    if re.match(r"\s*(?!nan\b)(?:[^\W\d]|\ufffd{2})", rest, re.IGNORECASE):  # a title, as in "3x3: blur"
        return None
    return MagickHeader(number, height, width, rest)


def read_magick_list(header: MagickHeader, lines: list[str]) -> NDArray[np.float64] | None:
    """The weights in `lines` as one list, where line ends mean nothing; None if they are no such list."""
    rows = [(number, cells) for number, line in enumerate(lines, 1) if (cells := _cells(line.strip("' "), marks=""))]
    if sum(len(cells) for _, cells in rows) != header.height * header.width or re.search(r"[;\[({]", "".join(lines)):
        return None
    if header.height != header.width > 1 and [len(cells) for _, cells in rows] == [header.height] * header.width:
        return None  # laid out as if the header gave rows by columns
    values = [0 if cell.lower() in _MAGICK_GAPS else read_cell(cell, line) for line, cells in rows for cell in cells]
    return np.array(values, np.float64).reshape(header.height, header.width)


def check_magick_size(header: MagickHeader, weights: NDArray[np.float64]) -> None:
    if weights.shape != (header.height, header.width):
        raise ValueError(
            f"line {header.line}: as ImageMagick's header, this gives a width of {header.width} and a height of "
            f"{header.height}, but the weights are {weights.shape}; correct it, or leave it out"
        )


def _cells(line: str, marks: str = ";") -> list[str]:
    return re.findall(rf'[^\s,"{marks}]+', line)
