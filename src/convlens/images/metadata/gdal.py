"""GDAL's notes on a GeoTIFF: band names, units, and the scale and offset that turn pixels into measurements."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

from convlens.images.metadata.calibration import Calibration

NOTES_TAG, NODATA_TAG = 42112, 42113
_ABOUT_STORAGE = ("IMAGE_STRUCTURE", "TILING_SCHEME")
MISSING_COLOUR = "NODATA_VALUES"


class _Item(NamedTuple):
    attributes: dict[str, str]
    text: str


@dataclass(frozen=True)
class GdalNotes:
    items: tuple[_Item, ...] = ()

    @classmethod
    def parse(cls, xml: str, *, same_bands: bool) -> GdalNotes | None:
        """The notes that still hold for new pixels. Those on single bands need the bands as they were stored."""
        try:
            root = ElementTree.fromstring(xml)
        except ElementTree.ParseError:
            return None  # as GDAL does
        items = tuple(
            _Item(item.attrib, item.text or "")
            for item in root.iterfind("Item")
            if not item.get("name", "").startswith("STATISTICS_")
            and item.get("name") != "EXIF_MakerNote"  # it may hold a preview
            and item.get("domain") not in _ABOUT_STORAGE
            and (same_bands or item.get("sample") is None)
        )
        return cls(items) if items else None

    def calibration(self, bands: int) -> Calibration | None:
        scales, offsets, units = map(self._by_band, ("scale", "offset", "unittype"))
        if not (scales or offsets or units):
            return None
        lines = [(float(scales.get(str(band), 1)), float(offsets.get(str(band), 0))) for band in range(bands)]
        every_unit = {units.get(str(band)) for band in range(bands)}
        return Calibration.of_bands(lines, every_unit.pop() if len(every_unit) == 1 else None)

    def with_calibration(self, calibration: Calibration | None, bands: int) -> GdalNotes:
        """These notes as an output holds them. Its mask takes the place of a colour that meant no data."""
        new: list[tuple[int, str, str]] = []
        for band in range(bands) if calibration else ():
            assert calibration is not None
            if not calibration.is_identity:
                scale, offset = calibration.line(band)
                new += [(band, "offset", repr(float(offset))), (band, "scale", repr(float(scale)))]
            if calibration.unit and not self._by_band("unittype"):
                new.append((band, "unittype", calibration.unit))
        kept = (
            item
            for item in self.items
            if item.attributes.get("role") not in ("scale", "offset") and item.attributes.get("name") != MISSING_COLOUR
        )
        added = (_Item({"name": role.upper(), "sample": str(band), "role": role}, text) for band, role, text in new)
        return GdalNotes((*kept, *added))

    def stripped(self) -> GdalNotes:
        """Without the EXIF and XMP that GDAL copies from a photo."""
        return GdalNotes(tuple(item for item in self.items if not _is_about_photo(item.attributes)))

    @property
    def missing_colour(self) -> list[float] | None:
        """A pixel is missing where all of its bands have these values."""
        texts = [item.text for item in self.items if item.attributes.get("name") == MISSING_COLOUR]
        return [float(word) for word in texts[0].split()] if texts else None

    def _by_band(self, role: str) -> dict[str | None, str]:
        return {item.attributes.get("sample"): item.text for item in self.items if item.attributes.get("role") == role}

    def encoded(self) -> bytes:
        root = ElementTree.Element("GDALMetadata")
        for attributes, text in self.items:
            ElementTree.SubElement(root, "Item", attributes).text = text
        return ElementTree.tostring(root, "unicode").encode()


def _is_about_photo(attributes: dict[str, str]) -> bool:
    return attributes.get("name", "").startswith("EXIF_") or attributes.get("domain") in ("EXIF", "xml:XMP")


def parse_nodata(text: str) -> float | None:
    """Old Windows builds of GDAL wrote `-1.#INF`, `1.#QNAN` and `-1.#IND`, and some locales a decimal comma."""
    text = text.strip().replace(",", ".")
    if old := re.match(r"([+-]?)1\.#(INF|IND|QNAN|SNAN)", text, re.IGNORECASE):
        text = f"{old[1]}inf" if old[2].upper() == "INF" else "nan"
    for number in (int, float):  # a float cannot hold every 64-bit integer
        with suppress(ValueError):
            return number(text)
    return None
