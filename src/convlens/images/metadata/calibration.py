"""What turns a stored pixel into a measurement: GDAL's scale and offset, ImageJ's function, and CF's packing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# ImageJ has no signed type: it stores a 16-bit integer plus 32768, under this scale and offset.
_IMAGEJ_SIGNED = (1, -32768)


@dataclass(frozen=True)
class Calibration:
    """A measurement is scale * pixel + offset."""

    lines: tuple[tuple[float, float], ...] = ((1, 0),)  # the scale and offset of all bands, or of each
    unit: str | None = None
    of_imagej: bool = False
    is_linear: bool = True  # ImageJ also has curves, for which `lines` says nothing

    @classmethod
    def of_bands(cls, lines: Sequence[tuple[float, float]], unit: str | None = None) -> Calibration:
        return cls(tuple(lines[:1] if len(set(lines)) == 1 else lines), unit)

    def line(self, band: int) -> tuple[float, float]:
        return self.lines[band if len(self.lines) > 1 else 0]

    @property
    def is_identity(self) -> bool:
        return self.is_linear and self.lines == ((1, 0),)

    @property
    def stored_zero(self) -> int:
        """What a pixel of 0 is stored as."""
        return -_IMAGEJ_SIGNED[1] if self.of_imagej and self.lines == (_IMAGEJ_SIGNED,) else 0

    def after(self, gain: float) -> Calibration:
        """Of sums of pixels under weights that add up to `gain`, each of which brings its share of the offset."""
        return replace(self, lines=tuple((scale, offset * gain + 0.0) for scale, offset in self.lines))

    def of_magnitudes(self) -> Calibration:
        """Of the magnitude of a gradient."""
        return replace(self, lines=tuple((abs(scale), 0.0) for scale, _ in self.lines))

    def for_result(self, of_sums: Calibration, dtype: np.dtype[Any]) -> Calibration:
        """What a result of that type is stored under: `of_sums`, wherever the file's readers can follow that."""
        if not self.of_imagej:
            return of_sums
        if dtype.name not in ("uint8", "uint16"):  # ImageJ applies a calibration to no other type
            return replace(self, lines=((1, 0),))
        return self if self.stored_zero and dtype.name == "uint16" else of_sums
