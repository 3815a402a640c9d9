"""A header's world coordinates, moved so that each output of a convolution lies at the centre of its window."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from convlens.images.limits import RefusedError

# Each ends in the letter of an alternate system, or in none.
_OF_AXIS = re.compile(r"(?:CTYPE|CRPIX|CRVAL|CDELT|CUNIT|CROTA|CNAME|CRDER|CSYER)(\d+)([A-Z]?)")
_MATRIX = re.compile(r"(CD|PC)(?:0*(\d+)_0*(\d+)|0(\d\d)0(\d\d))([A-Z]?)")  # also in the drafts' form, PC001002
_PARAMETER = re.compile(r"P[VS](\d+)_\d+[A-Z]?")
_SIP = re.compile(r"([AB])P?_(\d+)_(\d+)")
_NUMERIC = re.compile(
    r"(CRPIX|CDELT|LTV|CNPIX|CPERR|D2IMERR|(CD|PC|LTM|[AB]P?_)\d+_|(CD|PC)0\d\d)\d+[A-Z]?|[AB]_DMAX|[XY]PIXELSZ"
)
_SECTIONS = ("DATASEC", "TRIMSEC", "BIASSEC")  # of the old pixels


class Move(NamedTuple):
    """Along one axis, an output's pixel coordinate p is the input's `stride * p + shift`. Both count from 1."""

    stride: int = 1
    shift: float = 0

    @classmethod
    def of(cls, stride: int, corner: float) -> "Move":
        return cls(stride, corner + (1 - stride) / 2)

    def __call__(self, coordinate: float) -> float:
        return (coordinate - self.shift) / self.stride


def move(header: Any, moves: Mapping[int, Move]) -> None:
    """`moves` holds the axes that have changed, by their numbers."""
    if not moves:
        return
    if any(str(header.get(f"CPDIS{axis}", "lookup")).lower() != "lookup" for axis in (1, 2)):
        raise RefusedError("the polynomial distortion (CPDIS) of its WCS cannot be moved with a stride or padding")
    _keep_numbers(header)
    found = [match[match.re.groups] for key in header if (match := _OF_AXIS.fullmatch(key) or _MATRIX.fullmatch(key))]
    for letter in dict.fromkeys(found):
        _move_linear(header, moves, letter)
    x, y = (moves.get(axis, Move()) for axis in (1, 2))
    for key in list(header):
        if term := _SIP.fullmatch(key):
            header[key] *= x.stride ** int(term[2]) * y.stride ** int(term[3]) / (x if term[1] == "A" else y).stride
    for axis, name, along in ((1, "X", x), (2, "Y", y)):
        for key in (f"{'AB'[axis - 1]}_DMAX", f"CPERR{axis}", f"D2IMERR{axis}"):
            if key in header:
                header[key] /= along.stride
        if f"{name}PIXELSZ" in header and f"CNPIX{axis}" in header:  # the plate solution of the Digitized Sky Survey
            header[f"{name}PIXELSZ"] *= along.stride
            header[f"CNPIX{axis}"] = (header[f"CNPIX{axis}"] + along.shift - 0.5) / along.stride + 0.5
    if any(key.startswith(("LTV", "LTM")) for key in header):  # IRAF's way back to the detector's pixels
        for axis, along in moves.items():
            header[f"LTV{axis}"] = along(header.get(f"LTV{axis}", 0))
            header.setdefault(f"LTM{axis}_{axis}", 1)
            for key in list(header[f"LTM{axis}_*"]):
                header[key] /= along.stride
    for key in _SECTIONS:
        header.remove(key, ignore_missing=True, remove_all=True)


def _keep_numbers(header: Any) -> None:
    """Leave each card that must hold a number once, and with one. Readers pass over the rest, such as 'N/A'."""
    for key in dict.fromkeys(filter(_NUMERIC.fullmatch, list(header))):
        if header.count(key) > 1 or not isinstance(header[key], int | float):
            values = [header[key, number] for number in range(header.count(key))]
            header.remove(key, remove_all=True)
            for value in values:  # in wcslib the last one counts
                with suppress(TypeError, ValueError):
                    header[key] = float(value)


def _move_linear(header: Any, moves: Mapping[int, Move], letter: str) -> None:
    matrices: dict[str, dict[tuple[int, int], str]] = {"CD": {}, "PC": {}}
    for key in header:
        if (entry := _MATRIX.fullmatch(key)) and entry[6] == letter:
            matrices[entry[1]][int(entry[2] or entry[4]), int(entry[3] or entry[5])] = key
    cd, pc = matrices.values()

    def stride(axis: int) -> int:
        return moves.get(axis, Move()).stride

    # People read the pixel's size from CDELT. It can take the stride unless PC mixes axes of different strides.
    in_pc = "CQDIS1" in header or any(stride(i) != stride(j) and header[key] for (i, j), key in pc.items())
    for axis, along in moves.items():
        header[f"CRPIX{axis}{letter}"] = along(header.get(f"CRPIX{axis}{letter}", 0))
        if along.stride == 1:
            continue
        step = f"CDELT{axis}{letter}"
        if in_pc:
            header.setdefault(pc.setdefault((axis, axis), f"PC{axis}_{axis}{letter}"), 1)
        elif step in header or pc or not cd:
            header[step] = header.get(step, 1) * along.stride
        for (_, column), key in (*cd.items(), *(pc.items() if in_pc else ())):
            if column == axis:
                header[key] *= along.stride


def move_table(table: Any, header: Any, moves: Mapping[int, Move]) -> None:
    """A table of distortions: shifts in pixels along one axis, on a grid that is laid out in pixels."""
    prefix = "DP" if table.name == "WCSDVARR" else "D2IM"
    for axis, along in moves.items():
        if axis <= 2:
            table.header[f"CRVAL{axis}"] = along(table.header.get(f"CRVAL{axis}", 0))
            table.header[f"CDELT{axis}"] = table.header.get(f"CDELT{axis}", 1) / along.stride
            if header.get(f"{prefix}{axis}.EXTVER") == table.ver:
                table.data = table.data / along.stride


def keep_plane(header: Any) -> None:
    """Remove what is said about the axes after the first two."""
    for key in list(header):
        entry, single = _MATRIX.fullmatch(key), _OF_AXIS.fullmatch(key) or _PARAMETER.fullmatch(key)
        axes = [int(each) for each in (entry.groups()[1:5] if entry else single.groups()[:1] if single else ()) if each]
        if key.startswith("WCSAXES") or max(axes, default=0) > 2:
            header.remove(key, ignore_missing=True, remove_all=True)
