"""The descriptions that give a TIFF's pages their axes, scale and names: OME's, ImageJ's and tifffile's."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from xml.dom import minidom
from xml.etree import ElementTree

import tifffile

from convlens.images.picture import Picture, Resolution, StackNotes

_IMAGEJ_EXTRAS = 50839
_CENTIMETRES = {"m": 100, "cm": 1, "mm": 0.1, "µm": 1e-4, "um": 1e-4, "nm": 1e-7, "Å": 1e-8, "pm": 1e-10}
_OME_TYPES = {"float32": "float", "float64": "double"}


class Written(NamedTuple):
    """What OME's description says about a page."""

    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, int]


def read_notes(page: Any, *, same_layout: bool) -> StackNotes | None:
    """Only ImageJ's notes hold without `same_layout`: the file's own pages, channels and orientation."""
    if same_layout and page.is_ome and _is_whole(page.description):
        return StackNotes("ome", page.description)
    if page.imagej_description:
        # The display range and the outlines belong to the old pixels.
        extras = page.tags.valueof(_IMAGEJ_EXTRAS)  # bytes if tifffile could not decode them
        kept = {key: extras[key] for key in ("Info", "Labels", "LUTs") if isinstance(extras, dict) and key in extras}
        return StackNotes("imagej", re.sub(r"(?m)^(min|max)=.*\n?", "", page.imagej_description), kept)
    if same_layout and page.shaped_description and page.imagedepth == 1:
        return _shaped_notes(page)
    return None


def _is_whole(xml: str) -> bool:
    """Whether an OME description has all its pixels in this file. Otherwise it would lead back to the inputs."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:
        return False
    files = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    return files <= {root.get("UUID")} and root.find("{*}BinaryOnly") is None


def _shaped_notes(page: Any) -> StackNotes | None:
    with suppress(ValueError, KeyError, TypeError):
        notes = json.loads(page.shaped_description)
        shape, size = notes["shape"], [page.imagelength, page.imagewidth]
        notes.pop("truncated", None)
        for axis in reversed(range(len(shape) - 1)):
            if shape[axis : axis + 2] == size and math.prod(shape[axis + 2 :]) == page.shaped[-1]:
                return StackNotes("shaped", json.dumps(notes), {"row_axis": axis})
    return None


def description(picture: Picture) -> bytes | None:
    """For OME this only holds a place: `ome_description` needs every page first."""
    notes = picture.stack
    if notes is None:
        return None
    if notes.dialect != "shaped":
        return notes.text.encode() if notes.dialect == "imagej" else b"convlens"
    shaped, axis = json.loads(notes.text), notes.extras["row_axis"]
    shaped["shape"][axis : axis + 2] = picture.pixels.shape[:2]
    return json.dumps(shaped).encode()


def imagej_tags(picture: Picture, byteorder: Any) -> tuple[Any, ...]:
    notes = picture.stack
    return tifffile.imagej_metadata_tag(notes.extras, byteorder) if notes and notes.dialect == "imagej" else ()


def ome_description(xml: str, pages: Sequence[Written]) -> bytes | None:
    """`xml` made to describe `pages` in a file of any name; None if OME has no word for their type."""
    if any(page.dtype in ("float16", "int64", "uint64") for page in pages):
        return None
    root: Any = minidom.parseString(xml).documentElement  # ElementTree would rename the namespaces
    _remove_attributes(root, "UUID")
    for uuid in root.getElementsByTagNameNS("*", "UUID"):
        uuid.parentNode.removeChild(uuid)
    for pixels in root.getElementsByTagNameNS("*", "Pixels"):
        for planes in pixels.getElementsByTagNameNS("*", "TiffData")[:1]:
            _describe(pixels, pages[min(int(planes.getAttribute("IFD") or 0), len(pages) - 1)])
    text: str = '<?xml version="1.0" encoding="UTF-8"?>' + root.toxml()
    return text.encode("ascii", "xmlcharrefreplace")


def _describe(pixels: Any, page: Written) -> None:
    _remove_attributes(pixels, "SignificantBits", "BigEndian")
    pixels.setAttribute("Type", _OME_TYPES.get(page.dtype, page.dtype))
    for axis, size, stride in zip("YX", page.shape, page.strides, strict=False):
        pixels.setAttribute(f"Size{axis}", str(size))
        if length := pixels.getAttribute(f"PhysicalSize{axis}"):
            pixels.setAttribute(f"PhysicalSize{axis}", repr(float(length) * stride))


def _remove_attributes(element: Any, *names: str) -> None:
    for name in filter(element.hasAttribute, names):
        element.removeAttribute(name)


@lru_cache(maxsize=1)
def ome_resolution(xml: str) -> Resolution | None:
    """The pixel size as a resolution, if all the images that state one agree."""
    sizes = set()
    with suppress(ElementTree.ParseError, KeyError, ValueError):
        for image in ElementTree.fromstring(xml).iterfind(".//{*}Pixels"):
            x, y = (
                float(image.attrib[name]) * _CENTIMETRES[image.get(f"{name}Unit", "µm")]
                for name in ("PhysicalSizeX", "PhysicalSizeY")
            )
            sizes.add((x, y))
    if len(sizes) != 1:
        return None
    x, y = sizes.pop()
    return Resolution(1 / x, 1 / y, "cm") if min(x, y) > 0 else None
