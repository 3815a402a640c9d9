"""How far apart a microscope's samples are, and what its channels are called. Every codec fills this in."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

# As OME-Zarr names a unit, and as OME-TIFF and others abbreviate it.
_SYMBOLS = {
    **{"meter": ("m",), "centimeter": ("cm",), "millimeter": ("mm",), "nanometer": ("nm",), "picometer": ("pm",)},
    "micrometer": ("µm", "μm", "um", "micron", "microns", r"\u00B5m"),
    **{"angstrom": ("Å",), "inch": ("in",), "kilometer": ("km",), "day": ("d",), "hour": ("h", "hr")},
    **{"minute": ("min",), "second": ("s", "sec"), "millisecond": ("ms", "msec"), "microsecond": ("µs", "us")},
    "nanosecond": ("ns",),
}
_NAMES = {spelling: name for name, symbols in _SYMBOLS.items() for spelling in (name, *symbols)}
CENTIMETRES = {"meter": 100, "centimeter": 1, "millimeter": 0.1, "micrometer": 1e-4, "nanometer": 1e-7}
CENTIMETRES |= {"angstrom": 1e-8, "picometer": 1e-10, "inch": 2.54, "kilometer": 1e5}


class Step(NamedTuple):
    """Along one axis, sample n is centred on `origin + n * size`."""

    size: float = 1
    unit: str | None = None
    origin: float = 0

    @classmethod
    def spelled(cls, size: float, unit: str | None, origin: float = 0) -> Step:
        """With the unit as any file spells it. One that is not known, such as "pixel", counts as none."""
        return cls(size, _NAMES.get((unit or "").strip()), origin)

    @property
    def symbol(self) -> str | None:
        return _SYMBOLS[self.unit][0] if self.unit in _SYMBOLS else None

    def moved(self, stride: int, corner: float = 0) -> Step:
        """Of samples that each stand for `stride` of these, from `corner` on."""
        return Step(self.size * stride, self.unit, self.origin + self.size * (corner + (stride - 1) / 2))


class Channel(NamedTuple):
    name: str | None = None
    colour: str | None = None  # RRGGBB


@dataclass(frozen=True, eq=False)
class Scales:
    steps: dict[str, Step] = field(default_factory=dict)  # by the axis's letter, for the input's own samples
    channels: tuple[Channel, ...] = ()
    name: str | None = None
