"""Files beside an output's name that GDAL, and so QGIS and ArcGIS, would apply to the new picture."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from convlens.images.formats import BY_SUFFIX, TIFF, Format
from convlens.images.sidecars import aux_root, aux_text, world_names, world_text
from convlens.outputs import replacing

if TYPE_CHECKING:
    from convlens.images.metadata.geotiff import GeoTags

_ERDAS_SIGNATURE, _ERDAS_HEAD_BYTES = b"EHFA_HEADER_TAG", 1 << 16
# The metadata that places a picture on the map, or that names a file of overviews.
_BINDING_DOMAINS = ("RPC", "GEOLOCATION", "OVERVIEWS", "xml:ESRI")
_POSITION = {"SRS", "GeoTransform", "GCPList"}


def refuse_old_sidecars(path: Path) -> None:
    """They describe an older file of that name, but they are the user's, and are not deleted.

    Those that hold only a position are left to `replacing_position`, since the new file may have one too.
    """
    format = BY_SUFFIX.get(path.suffix.lower())
    if format and format.has_sidecars:
        _refuse(path, [f"{sidecar} ({content})" for name in _names(path) for sidecar, content in _sidecars(name)])


@contextmanager
def replacing_position(
    path: Path, format: Format, geo: GeoTags | None, *, keeps_world_file: bool = False
) -> Iterator[None]:
    """Write the sidecars that hold `geo`, which appear if the block ends without an error.

    A TIFF holds its own position, so it gets only those that an older file has left.
    """
    if not format.has_sidecars:
        yield
        return
    is_placed = geo is not None and geo.is_placed
    # A .wld may be another picture's. GDAL tries it last, so it matters only where there is no position.
    own_names = [name for name in world_names(path) if not is_placed or name.suffix.lower() != ".wld"]
    worlds, aux = [name for name in own_names if name.is_file() and not keeps_world_file], Path(f"{path}.aux.xml")
    has_aux = bool(_declarations(str(aux)))
    texts: dict[Path, str | None] = dict.fromkeys([*worlds, *([aux] if has_aux else [])])
    if geo and is_placed:
        needs_aux = format is not TIFF and (geo.system or geo.transform is None)
        if geo.transform:
            texts |= dict.fromkeys(worlds or ([] if format is TIFF else own_names[:1]), world_text(geo))
        if geo.fits_sidecars and (has_aux or needs_aux):
            texts[aux] = aux_text(geo)
    shared = [name for name in worlds if _is_shared(name, path) and name.read_text("latin-1") != texts[name]]
    _refuse(path, [f"{name} (a map position)" for name, text in texts.items() if text is None or name in shared])
    with ExitStack() as stack:
        for name, text in texts.items():
            stack.enter_context(replacing(name)).write_text(text or "", "utf-8")
        yield


def _is_shared(world: Path, path: Path) -> bool:
    """As `a.tfw` is by `a.tif` and `a.tiff`, and `a.pmw` by `a.pgm` and `a.ppm`."""
    others = (path.with_suffix(each) for suffix in BY_SUFFIX for each in (suffix, suffix.upper()))
    return any(
        other.is_file() and world in world_names(other) and not (path.exists() and path.samefile(other))
        for other in others
    )


def _names(path: Path) -> list[Path]:
    return [path, Path(os.path.realpath(path))] if os.path.islink(path) else [path]


def _refuse(path: Path, found: list[str]) -> None:
    if found:
        raise ValueError(
            f"{path}: {' and '.join(found)} would apply to the new file; "
            f"delete {'it' if len(found) == 1 else 'them'}, or choose another name"
        )


def _sidecars(path: Path) -> Iterator[tuple[str, str]]:
    for suffix, content in ((".msk", "a mask"), (".ovr", "overviews")):
        if name := next(filter(os.path.isfile, (f"{path}{suffix}", f"{path}{suffix.upper()}")), None):
            yield name, content
    for name in (f"{path}.aux", str(path.with_suffix(".aux"))):
        if os.path.isfile(name) and _is_erdas_pyramid_of(path, name):
            yield name, "overviews"
    if set(declared := _declarations(name := f"{path}.aux.xml")) - _POSITION:
        yield name, ", ".join(declared)


def _is_erdas_pyramid_of(path: Path, name: str) -> bool:
    """Other programs use the suffix too, and other pictures the stem. Such a file names its picture near its start."""
    with open(name, "rb") as file:
        head = file.read(_ERDAS_HEAD_BYTES)
    return head.startswith(_ERDAS_SIGNATURE) and os.fsencode(path.name) + b"\0" in head


def _declarations(name: str) -> list[str]:
    """What an `.aux.xml` holds besides statistics and remarks, which a viewer leaves for any file that it shows."""
    if (root := aux_root(name)) is None:
        return []
    from convlens.images.metadata.gdal import MISSING_COLOUR

    found = []
    for element in (*root, *root.iterfind("PAMRasterBand/*")):
        if element.tag == "Metadata":
            found += [domain for domain in _BINDING_DOMAINS if element.get("domain") == domain]
            found += [MISSING_COLOUR for item in element if item.get("key") == MISSING_COLOUR]
        elif element.tag not in ("PAMRasterBand", "Histograms") and (len(element) or (element.text or "").strip()):
            found.append(element.tag)
    return list(dict.fromkeys(found))
