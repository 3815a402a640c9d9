"""The files beside a picture in which GDAL and ArcGIS declare its position, missing pixels and calibration."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from convlens.images.limits import RefusedError
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.exif import as_it_was_stored
from convlens.images.metadata.nodata import are_one_value, masked
from convlens.images.picture import Pages, Picture

if TYPE_CHECKING:
    from convlens.images.metadata.geotiff import GeoTags

_LONGEST_WORLD_FILE = 4096


class Sidecars(NamedTuple):
    """What they say. As in GDAL, an `.aux.xml` overrides the picture's own tags, and those override a world file."""

    aux: Any = None  # the root element of the `.aux.xml`
    world: Path | None = None
    has_overviews: bool = False

    @classmethod
    def beside(cls, path: str | None) -> Sidecars:
        if path is None:
            return cls()
        world = next(filter(os.path.isfile, world_names(Path(path))), None)
        return cls(aux_root(f"{path}.aux.xml"), world, os.path.isfile(f"{path}.ovr"))

    @property
    def missing_colour(self) -> list[float] | None:
        from convlens.images.metadata.gdal import MISSING_COLOUR

        return [float(word) for word in self._text(f"Metadata/MDI[@key='{MISSING_COLOUR}']", "").split()] or None

    def nodata(self, count: int, tagged: str = "") -> list[float | None]:
        """Each band's no-data value, where `tagged` is the picture's own."""
        from convlens.images.metadata.gdal import parse_nodata

        return [parse_nodata(self._of_band(band, "NoDataValue", tagged)) for band in range(count)]

    def calibration(self, count: int) -> Calibration | None:
        lines = [(float(self._of_band(n, "Scale", "1")), float(self._of_band(n, "Offset", "0"))) for n in range(count)]
        return None if set(lines) == {(1, 0)} else Calibration.of_bands(lines)

    def position(self, own: GeoTags | None = None) -> GeoTags | None:
        if self.aux is None and self.world is None:
            return own
        from convlens.images.metadata.geotiff import GeoTags

        geo, points = own or GeoTags({}), [] if self.aux is None else self.aux.findall("GCPList/GCP")
        system = self._text("SRS", "")
        if transform := self._text("GeoTransform", ""):
            geo = geo.with_transform(_six_numbers(transform.split(","), "its .aux.xml"))
        elif points:
            keys = ("Pixel", "Line", "", "X", "Y", "Z")
            geo = geo.with_points([float(point.get(key, 0)) for point in points for key in keys])
            system = self.aux.find("GCPList").get("Projection", system)
        elif self.world and not geo.is_placed:
            geo = geo.with_transform(_read_world_file(self.world))
        return (geo.with_system(system) if system.strip() else geo) if geo.values else None

    def _of_band(self, band: int, name: str, default: str) -> str:
        return self._text(f"PAMRasterBand[@band='{band + 1}']/{name}", default)

    def _text(self, path: str, default: str) -> str:
        return default if self.aux is None else str(self.aux.findtext(path, default))


def applied(path: str, pages: Pages) -> Pages:
    """The pages of a plain picture, with what its sidecars declare."""
    beside = Sidecars.beside(path)
    if beside.aux is None and beside.world is None:
        return pages
    geo = beside.position()

    def read(index: int) -> Picture:
        picture = pages.read(index)
        values, calibration = beside.nodata(picture.bands), beside.calibration(picture.bands)
        # GDAL also writes a PNG's no-data value as its transparent colour, which has become alpha.
        if not picture.alpha:
            picture = masked(picture, values, beside.missing_colour)
            picture = replace(picture, nodata=values[0] if are_one_value(values) else None)
        has_gaps = picture.nodata is not None or picture.missing is not None
        picture = replace(picture, calibration=calibration, measured=bool(calibration) or has_gaps)
        # A position refers to the rows and columns as they are stored.
        return replace(as_it_was_stored(picture), geo=geo) if geo else picture

    return pages._replace(read=read)


def aux_root(name: str) -> Any:
    """None for an `.aux.xml` that is absent, or that GDAL would pass over."""
    if not os.path.isfile(name):
        return None
    from xml.etree import ElementTree

    with suppress(OSError, ElementTree.ParseError, LookupError, ValueError):
        return ElementTree.parse(name).getroot()
    return None


def world_names(path: Path) -> list[Path]:
    """For `a.png`: `a.pgw`, `a.pngw` and `a.wld`, in the order in which GDAL tries them."""
    own = path.suffix[1:].lower()
    suffixes = [f".{own[0]}{own[-1]}w", f".{own}w", ".wld"] if len(own) > 1 else [".wld"]
    return [path.with_name(path.stem + each) for suffix in suffixes for each in (suffix, suffix.upper())]


def _read_world_file(path: Path) -> list[float]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        words = file.read(_LONGEST_WORLD_FILE).replace(",", ".").split()  # some locales write a decimal comma
    a, d, b, e, x, y = _six_numbers(words[:6], f"its world file, {path.name},")
    return [x - (a + b) / 2, a, b, y - (d + e) / 2, d, e]  # the file gives the first pixel's centre


def _six_numbers(words: list[str], what: str) -> list[float]:
    with suppress(ValueError):
        if len(numbers := [float(word) for word in words]) == 6 and all(map(math.isfinite, numbers)):
            return numbers
    raise RefusedError(f"{what} does not give a position as six numbers; repair or remove that file")


def world_text(geo: GeoTags) -> str | None:
    if geo.transform is None:
        return None
    x, a, b, y, d, e = geo.transform
    return "".join(f"{number + 0.0!r}\n" for number in (a, d, b, e, x + (a + b) / 2, y + (d + e) / 2))


def aux_text(geo: GeoTags) -> str:
    from xml.etree import ElementTree

    root = ElementTree.Element("PAMDataset")
    if geo.transform is None:
        points = ElementTree.SubElement(root, "GCPList", Projection=geo.system or "")
        for number, (column, row, _, x, y, z) in enumerate(geo.points, 1):
            values = {"Id": number, "Pixel": column, "Line": row, "X": x, "Y": y, "Z": z}
            ElementTree.SubElement(points, "GCP", {key: repr(value) for key, value in values.items()})
    else:
        if geo.system:
            ElementTree.SubElement(root, "SRS").text = geo.system
        ElementTree.SubElement(root, "GeoTransform").text = ", ".join(map(repr, geo.transform))
    return ElementTree.tostring(root, "unicode") + "\n"
