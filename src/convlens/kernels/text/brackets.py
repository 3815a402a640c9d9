"""A kernel in brackets, as NumPy prints it and as Python, MATLAB and C spell it. Nothing is evaluated."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.text.cells import (
    DECIMAL,
    NUMBER,
    Row,
    quoted,
    read_cell,
    read_rows,
    refuse_decimal_column,
    split_row,
)

_CLOSER = {"[": "]", "(": ")", "{": "}"}
_CONSTRUCTOR = r"(?:\w+\.)?(?:array|asarray|matrix|tensor|constant|float32|float64)"
_HEAD = re.compile(
    rf"""\s* (?:[A-Za-z_]\w* \s*=\s*)?
    (?:\(?(?P<factor>{NUMBER})\)? (?:\s*\.?[*x]\s*|[ ]*))?
    (?P<call>{_CONSTRUCTOR}\(\s*)?
    (?!\({NUMBER}\))
    (?=\[\s*\[ | [\[({{] [\s\[({{]* (?:{_CONSTRUCTOR}\(|{NUMBER}f?[\s,;\])}}]))""",
    re.VERBOSE,
)
_CALL_END = re.compile(r"""(?:\s*,\s*(?:\w+\s*=\s*)?(?:[\w.:'"<>]+|\([\d, ]*\)))*[\s,]*\)""")
_SCALE = re.compile(rf"\s*\.?(?:[*x]\s*\(?(?P<times>{NUMBER})\)?|/\s*(?P<over>{DECIMAL}))")
_WRAPPED_NUMBER = re.compile(rf"(?:np|numpy)\.(?:float|u?int)\d+\(({NUMBER})\)")
_BRACKET = re.compile(r"[\[\](){}]")
_DEEPEST = 3  # a bank


@dataclass
class _Group:
    """What one pair of brackets holds: text or further groups."""

    line: int
    closer: str
    text: str = ""
    groups: list[_Group] = field(default_factory=list)


def opens_brackets(text: str) -> bool:
    """Whether `text` starts a bracketed matrix, perhaps after `name =`, a factor and `array(`."""
    return _HEAD.match(text + "\n") is not None


def read_brackets(text: str, first_line: int) -> NDArray[np.float64]:
    """The weights in `text`, which passes `opens_brackets` and starts on line `first_line`."""
    text = _WRAPPED_NUMBER.sub(r"\1", text + "\n")
    text = re.sub(r"(?<=[\d.]) ?/ ?(?=[\d.])", "/", text)
    text = re.sub(r";[ \t]*\.\.\.", ";", text)  # MATLAB's line continuation
    head = _HEAD.match(text)
    if head is None:
        raise ValueError(f"line {first_line}: expected numbers after the opening bracket")
    outer, end = _read_groups(text, head.end(), first_line + text.count("\n", 0, head.end()))
    is_flat = not outer.groups
    weights = _flat(outer, is_python=bool(head["call"])) if is_flat else _nested(outer)
    last_line = first_line + text.count("\n", 0, end)
    if head["call"] and (call_end := _CALL_END.match(text, end)):
        end = call_end.end()
    if head["factor"]:
        weights *= read_cell(head["factor"], first_line)
    if scale := _SCALE.match(text, end):
        end = scale.end()
        if scale["times"]:
            weights *= read_cell(scale["times"], last_line)
        elif divisor := read_cell(scale["over"], last_line):
            weights /= divisor
        else:
            raise ValueError(f"line {last_line}: the weights are divided by 0")
    if rest := text[end:].strip(" \t\n,;"):
        line = first_line + text.count("\n", 0, text.index(rest, end))
        raise ValueError(f"line {line}: {quoted(rest)} follows the closing bracket; only '/ N' or '* N' may")
    return weights


def _read_groups(text: str, position: int, line: int) -> tuple[_Group, int]:
    """The brackets that open at `position`, and where they end. `[1 2] [3 4]` reads as `[[1 2] [3 4]]`."""
    top = _Group(line, closer="")
    stack = [top]
    for bracket in _BRACKET.finditer(text, position):
        between, sign = text[position : bracket.start()], bracket[0]
        stray = between.strip(" \t\n,;")
        if len(stack) == 1 and (stray or sign not in _CLOSER):
            break
        if stray and (sign in _CLOSER or stack[-1].groups):
            stray_line = line + between.count("\n", 0, between.index(stray))
            read_cell(stray.split()[0].strip(","), stray_line)
            raise ValueError(f"line {stray_line}: {quoted(stray)} is outside its row's brackets")
        line, position = line + between.count("\n"), bracket.end()
        if sign in _CLOSER:
            if len(stack) > _DEEPEST:
                raise _too_deep(line)
            stack[-1].groups.append(_Group(line, _CLOSER[sign]))
            stack.append(stack[-1].groups[-1])
        elif sign == stack[-1].closer:
            stack.pop().text = between
        else:
            raise ValueError(f"line {line}: found {sign!r} where {stack[-1].closer!r} should close")
    if len(stack) > 1:
        raise ValueError(f"line {stack[-1].line}: a bracket opens here, and its {stack[-1].closer!r} is missing")
    return top.groups[0] if len(top.groups) == 1 else top, position


def _flat(group: _Group, *, is_python: bool) -> NDArray[np.float64]:
    """One pair of brackets: MATLAB's rows, or a 1-D array that may run over several lines."""
    rows = _rows(group)
    if ";" in group.text:
        refuse_decimal_column([(group.line, row) for row in group.text.split(";") if row.strip()])
    if ";" in group.text or len(rows) == 1:
        return read_rows(rows)
    joined = _one_row(rows)
    if is_python:
        return joined
    printed = np.array2string(joined[0], max_line_width=75, precision=8, threshold=1000)
    if f"[{group.text}]" != printed:
        return read_rows(rows)
    if len(rows[-1].cells) == len(rows[0].cells):
        raise ValueError(
            f"line {group.line}: ambiguous, as this may be one row that NumPy wrapped, or {len(rows)} rows; "
            "double the brackets for one row, or end each row with ';'"
        )
    return joined


def _nested(outer: _Group) -> NDArray[np.float64]:
    if not any(group.groups for group in outer.groups):
        return _matrix(outer)
    kernels = [_matrix(group) for group in outer.groups]
    for group, weights in zip(outer.groups, kernels, strict=True):
        if weights.shape != kernels[0].shape:
            raise ValueError(
                f"line {group.line}: this kernel is {weights.shape}, but the bank's first is "
                f"{kernels[0].shape}; all need one size"
            )
    return np.array(kernels)


def _matrix(outer: _Group) -> NDArray[np.float64]:
    """Brackets around bracketed rows. A row may run over several lines."""
    if not outer.groups:
        raise ValueError(f"line {outer.line}: expected a kernel here, with brackets around each row")
    rows = []
    for group in outer.groups:
        if group.groups:
            raise _too_deep(group.line)
        if ";" in group.text.strip(" \t\n;"):
            raise ValueError(f"line {group.line}: a ';' inside a row's brackets; separate its cells with commas")
        pieces = _rows(group)
        if len(pieces) > 1:
            _one_row(pieces)  # names a bad cell by its own line
        rows.append(Row(group.line, [cell for piece in pieces for cell in piece.cells]))
    return read_rows(rows)


def _rows(group: _Group) -> list[Row]:
    rows = [
        split_row(row.strip().removesuffix(","), number)
        for number, line in enumerate(group.text.split("\n"), group.line)
        for row in line.split(";")
        if row.strip()
    ]
    if not rows:
        raise ValueError(f"line {group.line}: these brackets are empty")
    return rows


def _one_row(pieces: list[Row]) -> NDArray[np.float64]:
    return np.hstack([read_rows([piece]) for piece in pieces])


def _too_deep(line: int) -> ValueError:
    return ValueError(f"line {line}: too many brackets; a kernel is (kh, kw), and a bank (F, kh, kw)")
