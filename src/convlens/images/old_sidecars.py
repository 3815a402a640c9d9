"""Files beside an output's name that GDAL, and so QGIS and ArcGIS, would apply to the new picture."""

import os
from collections.abc import Iterator
from pathlib import Path

from convlens.images.formats import BY_SUFFIX, NPY, ZARR

_ERDAS_SIGNATURE, _ERDAS_HEAD_BYTES = b"EHFA_HEADER_TAG", 1 << 16
# The metadata that places a picture on the map, or that names a file of overviews.
_BINDING_DOMAINS = ("RPC", "GEOLOCATION", "OVERVIEWS", "xml:ESRI")


def refuse_old_sidecars(path: Path) -> None:
    """They describe an older file of that name, but they are the user's, and are not deleted."""
    if BY_SUFFIX.get(path.suffix.lower()) in (None, NPY, ZARR):
        return
    names = [path, Path(os.path.realpath(path))] if os.path.islink(path) else [path]
    if found := [f"{sidecar} ({content})" for name in names for sidecar, content in _sidecars(name)]:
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
    if os.path.isfile(name := f"{path}.aux.xml") and (declared := _declarations(name)):
        yield name, ", ".join(declared)


def _is_erdas_pyramid_of(path: Path, name: str) -> bool:
    """Other programs use the suffix too, and other pictures the stem. Such a file names its picture near its start."""
    with open(name, "rb") as file:
        head = file.read(_ERDAS_HEAD_BYTES)
    return head.startswith(_ERDAS_SIGNATURE) and os.fsencode(path.name) + b"\0" in head


def _declarations(name: str) -> list[str]:
    """What an `.aux.xml` holds besides statistics and remarks, which a viewer leaves for any file that it shows."""
    from xml.etree import ElementTree

    from convlens.images.metadata.gdal import MISSING_COLOUR

    try:
        root = ElementTree.parse(name).getroot()
    except (OSError, ElementTree.ParseError, LookupError, ValueError):
        return []  # it is ignored on reading too
    found = []
    for element in (*root, *root.iterfind("PAMRasterBand/*")):
        if element.tag == "Metadata":
            found += [domain for domain in _BINDING_DOMAINS if element.get("domain") == domain]
            found += [MISSING_COLOUR for item in element if item.get("key") == MISSING_COLOUR]
        elif element.tag not in ("PAMRasterBand", "Histograms") and (len(element) or (element.text or "").strip()):
            found.append(element.tag)
    return list(dict.fromkeys(found))
