"""The files beside a GeoTIFF in which GDAL and ArcGIS declare its missing pixels and its calibration."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import tifffile

from convlens.images.limits import RefusedError
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.gdal import MISSING_COLOUR, parse_nodata


def mask_page(path: str, page: Any) -> Any:
    sidecar = Path(f"{path}.msk")
    if not os.path.isfile(sidecar):
        return None
    mask = tifffile.TiffFile(io.BytesIO(sidecar.read_bytes())).pages.first
    if mask.shaped[1:4] != page.shaped[1:4]:
        raise RefusedError(f"the mask beside it, {sidecar.name}, has another size; remove or replace that file")
    return mask


class Bands(NamedTuple):
    """What an `.aux.xml` says about each band, by its number from 1."""

    elements: dict[str | None, ElementTree.Element]
    missing_colour: list[float] | None = None

    def nodata(self, count: int, tagged: str) -> list[float | None]:
        """Each band's no-data value. As in GDAL, it overrides the one in the TIFF's tag."""
        return [parse_nodata(self._text(band, "NoDataValue", tagged)) for band in range(count)]

    def calibration(self, count: int) -> Calibration | None:
        lines = [
            (float(self._text(band, "Scale", "1")), float(self._text(band, "Offset", "0"))) for band in range(count)
        ]
        return None if set(lines) == {(1, 0)} else Calibration.of_bands(lines)

    def _text(self, band: int, name: str, default: str) -> str:
        element = self.elements.get(str(band + 1))
        return default if element is None else element.findtext(name, default)


def bands(path: str) -> Bands:
    with suppress(OSError, ElementTree.ParseError):
        root = ElementTree.parse(f"{path}.aux.xml")
        colour = root.findtext(f"Metadata/MDI[@key='{MISSING_COLOUR}']", "")
        elements = {each.get("band"): each for each in root.iterfind("PAMRasterBand")}
        return Bands(elements, [float(word) for word in colour.split()])
    return Bands({})
