"""The OME-XML that describes a TIFF's pages."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from xml.dom import minidom
from xml.etree import ElementTree

import numpy as np

from convlens.images.picture import Resolution

_CENTIMETRES = {"m": 100, "cm": 1, "mm": 0.1, "µm": 1e-4, "um": 1e-4, "nm": 1e-7, "Å": 1e-8, "pm": 1e-10}
_TYPES = {"float32": "float", "float64": "double"}


class Written(NamedTuple):
    """What the description says about a page."""

    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, int]


class Image(NamedTuple):
    """One series of the file."""

    letters: str  # of the axes along which its pages follow each other
    pages: Any  # an array over those axes, of page numbers


def is_whole(xml: str, file_name: str) -> bool:
    """Whether a description has all its pixels in this file. Otherwise it would lead back to the inputs."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:
        return False
    if root.find("{*}BinaryOnly") is not None:
        return False
    links = [planes.find("{*}UUID") for planes in root.iterfind(".//{*}TiffData")]
    if own := root.get("UUID"):
        return all(link is None or link.text == own for link in links)
    # A file may name itself, as Micro-Manager's do, and may have been renamed since.
    names = {file_name if link is None else link.get("FileName", link.text) for link in links}
    return len(names) <= 1


def images(xml: str, samples: Sequence[int]) -> list[Image]:
    """Of a whole description, if each page has one place in it. `samples` are those of a pixel on each page."""
    found: list[Image] = []
    with suppress(KeyError, ValueError, IndexError):
        for pixels in ElementTree.fromstring(xml).iterfind(".//{*}Pixels"):
            found.append(_image(pixels, samples))
        if sorted(page for image in found for page in image.pages.flat) == list(range(len(samples))):
            return found
    return []


def _image(pixels: ElementTree.Element, samples: Sequence[int]) -> Image:
    letters, runs = pixels.attrib["DimensionOrder"][:1:-1], pixels.findall("{*}TiffData")
    sizes = {letter: int(pixels.attrib[f"Size{letter}"]) for letter in letters}
    sizes["C"] = max(1, sizes["C"] // samples[int(runs[0].get("IFD", 0))])
    shape = tuple(sizes.values())
    if math.prod(shape) > len(samples):
        raise ValueError("the acquisition was stopped early")
    pages = np.full(math.prod(shape), -1)
    for run in runs:
        start = int(np.ravel_multi_index([int(run.get(f"First{letter}", 0)) for letter in letters], shape))
        count = int(run.get("PlaneCount") or run.get("NumPlanes") or (1 if "IFD" in run.attrib else len(pages)))
        count = min(count, len(pages) - start)
        pages[start : start + count] = int(run.get("IFD", 0)) + np.arange(count)
    return Image("".join(letter for letter in letters if sizes[letter] > 1), pages.reshape(shape).squeeze())


def description(xml: str, pages: Sequence[Written]) -> bytes | None:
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
    pixels.setAttribute("Type", _TYPES.get(page.dtype, page.dtype))
    for axis, size, stride in zip("YX", page.shape, page.strides, strict=False):
        pixels.setAttribute(f"Size{axis}", str(size))
        if length := pixels.getAttribute(f"PhysicalSize{axis}"):
            pixels.setAttribute(f"PhysicalSize{axis}", repr(float(length) * stride))


def _remove_attributes(element: Any, *names: str) -> None:
    for name in filter(element.hasAttribute, names):
        element.removeAttribute(name)


@lru_cache(maxsize=1)
def resolution(xml: str) -> Resolution | None:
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
