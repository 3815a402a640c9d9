"""The OME-XML that describes a TIFF's pages."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from xml.dom import minidom
from xml.etree import ElementTree

import numpy as np
import tifffile

from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import Axes
from convlens.images.metadata.scales import Channel, Scales, Step
from convlens.images.picture import Picture

_NO_WORD = ("float16", "int64", "uint64")
_STEPS = {
    "x": ("PhysicalSizeX", "µm"),
    "y": ("PhysicalSizeY", "µm"),
    "z": ("PhysicalSizeZ", "µm"),
    "t": ("TimeIncrement", "s"),
}
_TYPES = {"float32": "float", "float64": "double"}


class Written(NamedTuple):
    """What the description says about a page."""

    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, int]
    z_stride: int
    z_size: int | None  # if the slices are no longer the input's

    @classmethod
    def of(cls, page: Picture) -> "Written":
        return cls(page.pixels.shape, page.pixels.dtype.name, page.strides, page.z_stride, page.z_size)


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
    if any(page.dtype in _NO_WORD for page in pages):
        return None
    root: Any = minidom.parseString(xml).documentElement  # ElementTree would rename the namespaces
    _remove_attributes(root, "UUID")
    for uuid in root.getElementsByTagNameNS("*", "UUID"):
        uuid.parentNode.removeChild(uuid)
    every = root.getElementsByTagNameNS("*", "Pixels")
    try:
        if pages[0].z_size is not None:
            _describe_depth(every, pages)
        for pixels in every:
            for planes in pixels.getElementsByTagNameNS("*", "TiffData")[:1]:
                _describe(pixels, pages[min(int(planes.getAttribute("IFD") or 0), len(pages) - 1)])
    except RefusedError:
        raise
    except (ValueError, IndexError) as error:
        raise RefusedError(f"the input's OME-XML is damaged ({error})") from None
    text: str = '<?xml version="1.0" encoding="UTF-8"?>' + root.toxml()
    return text.encode("ascii", "xmlcharrefreplace")


def _describe(pixels: Any, page: Written) -> None:
    _remove_attributes(pixels, "SignificantBits", "BigEndian")
    pixels.setAttribute("Type", _TYPES.get(page.dtype, page.dtype))
    for axis, size, stride in zip("YX", page.shape, page.strides, strict=False):
        pixels.setAttribute(f"Size{axis}", str(size))
        if length := pixels.getAttribute(f"PhysicalSize{axis}"):
            pixels.setAttribute(f"PhysicalSize{axis}", repr(_length(length) * stride))


def _describe_depth(every: Sequence[Any], pages: Sequence[Written]) -> None:
    """After a convolution along z. If it has changed the number of pages, they follow each other series by series."""
    sizes = [{letter: int(pixels.getAttribute(f"Size{letter}")) for letter in "ZTC"} for pixels in every]
    for pixels, own in zip(every, sizes, strict=True):
        samples = (each.getAttribute("SamplesPerPixel") for each in pixels.getElementsByTagNameNS("*", "Channel"))
        own["C"] = max(1, own["C"] // int(next(samples, "") or 1))
        if (length := pixels.getAttribute("PhysicalSizeZ")) and pages[0].z_stride > 1:
            pixels.setAttribute("PhysicalSizeZ", repr(_length(length) * pages[0].z_stride))
    if sum(math.prod(own.values()) for own in sizes) == len(pages):
        return
    start = 0
    for pixels, own in zip(every, sizes, strict=True):
        letter = next((letter for letter, size in own.items() if size > 1), "Z")  # a user may have called another z
        own[letter] = pages[min(start, len(pages) - 1)].z_size or own[letter]
        pixels.setAttribute(f"Size{letter}", str(own[letter]))
        planes = pixels.getElementsByTagNameNS("*", "TiffData")[0]
        for element in pixels.getElementsByTagNameNS("*", "TiffData")[1:] + pixels.getElementsByTagNameNS("*", "Plane"):
            element.parentNode.removeChild(element)
        _remove_attributes(planes, *planes.attributes.keys())
        planes.setAttribute("IFD", str(start))
        planes.setAttribute("PlaneCount", str(math.prod(own.values())))
        start += math.prod(own.values())
    if start != len(pages):
        raise RefusedError("OME-TIFF cannot hold a new number of slices along an axis that its input does not call Z")


def made(first: Picture, axes: Axes, *, splits: bool) -> bytes:
    """A description of pages like `first`, for an input that had none. With `splits`, a channel is a page."""
    if (dtype := first.pixels.dtype.name) in _NO_WORD:
        raise RefusedError(f"OME-TIFF cannot hold {dtype} pixels")
    if first.missing is not None or (first.calibration and first.calibration.of_imagej):
        raise RefusedError(f"OME-TIFF cannot hold {'a mask' if first.missing is not None else 'the calibration'}")
    series, letters = axes.as_microscope()
    rows, columns = axes.plane
    if columns != rows + 1 or len(axes.channels) > 1 or axes.pages:
        raise RefusedError(f"OME-TIFF cannot hold the axes {', '.join(axes.spelled)} in that order")
    sizes = {letters[axis].upper(): axes.shape[axis] for axis in axes.stack if axis in letters}
    height, width, samples = first.planes.shape
    pages = axes.total // series
    if splits:
        letter = letters[axes.channels[0]].upper().replace("S", "C")
        if letter in sizes:
            raise RefusedError("OME-TIFF cannot hold two axes of channels")
        sizes[letter], pages, samples = samples, pages * samples, 1
    sizes |= {"S": samples} if first.planar and samples > 1 else {}
    sizes |= {"Y": height, "X": width} | ({"S": samples} if samples > 1 else {})
    scales, notes = first.scales or Scales(), dict[str, Any]()
    for letter, (key, _) in _STEPS.items():
        if symbol := first.step(letter).symbol:
            notes |= {key: first.step(letter).size, f"{key}Unit": symbol}
    if samples == 1 and len(scales.channels) == sizes.get("C", 1):
        notes["Channel"] = [_channel_notes(channel) for channel in scales.channels]
    stored = (
        pages,
        *((samples, 1, height, width, 1) if first.planar else (1, 1, height, width, samples)),
    )
    xml = tifffile.OmeXml(Creator="convlens")
    for _ in range(series):
        xml.addimage(dtype, tuple(sizes.values()), stored, axes="".join(sizes), **notes)  # type: ignore[arg-type]
    # tifffile makes the optional UUID of the time and the machine's network address.
    return re.sub(r'UUID="[^"]*" ', "", xml.tostring(declaration=True), count=1).encode("ascii", "xmlcharrefreplace")


def _channel_notes(channel: Channel) -> dict[str, Any]:
    colour = channel.colour and int.from_bytes(bytes.fromhex(f"{channel.colour}FF"), signed=True)
    return {key: value for key, value in (("Name", channel.name), ("Color", colour)) if value}


def _length(text: str) -> float:
    return float(text.replace(",", "."))  # some locales write a decimal comma


def _remove_attributes(element: Any, *names: str) -> None:
    for name in filter(element.hasAttribute, names):
        element.removeAttribute(name)


@lru_cache(maxsize=1)
def scales(xml: str) -> Scales | None:
    """Of the first image. Its steps count only if all the images that state one agree."""
    with suppress(ElementTree.ParseError, ValueError, IndexError):
        images = ElementTree.fromstring(xml).findall("{*}Image")
        steps = {}
        for letter, (key, unit) in _STEPS.items():
            stating = (each for image in images for each in image.iterfind(f"{{*}}Pixels[@{key}]"))
            found = {Step.spelled(_length(each.attrib[key]), each.get(f"{key}Unit", unit)) for each in stating}
            if len(found) == 1 and 0 < (step := found.pop()).size < math.inf:
                steps[letter] = step
        channels = tuple(
            Channel(
                each.get("Name"), f"{int(each.attrib['Color']) >> 8 & 0xFFFFFF:06X}" if "Color" in each.attrib else None
            )
            for each in images[0].iterfind("{*}Pixels/{*}Channel")
        )
        return Scales(steps, channels, images[0].get("Name"))
    return None
