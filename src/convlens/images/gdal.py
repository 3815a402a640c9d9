"""GDAL's notes on a GeoTIFF: band names, units, and the scale and offset that turn pixels into measurements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

_ABOUT_STORAGE = ("IMAGE_STRUCTURE", "TILING_SCHEME")
_CALIBRATION = ("scale", "offset", "unittype")


class _Item(NamedTuple):
    attributes: dict[str, str]
    text: str


@dataclass(frozen=True)
class GdalNotes:
    items: tuple[_Item, ...]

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
            and item.get("domain") not in _ABOUT_STORAGE
            and (same_bands or item.get("sample") is None)
        )
        return cls(items) if items else None

    def with_gain(self, gain: float) -> GdalNotes:
        """A measurement is scale * pixel + offset, so weights that sum to `gain` multiply the offset by it."""
        return GdalNotes(
            tuple(
                item._replace(text=repr(float(item.text) * gain)) if item.attributes.get("role") == "offset" else item
                for item in self.items
            )
        )

    def uncalibrated(self) -> GdalNotes:
        return GdalNotes(tuple(item for item in self.items if item.attributes.get("role") not in _CALIBRATION))

    def encoded(self) -> bytes:
        root = ElementTree.Element("GDALMetadata")
        for attributes, text in self.items:
            ElementTree.SubElement(root, "Item", attributes).text = text
        return ElementTree.tostring(root, "unicode").encode()
