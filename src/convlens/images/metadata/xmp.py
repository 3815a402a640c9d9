"""XMP for a filtered picture: without what shows the old pixels or describes their storage."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from convlens.images.metadata.embedded import may_hold_picture

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_TIFF, _EXIF = "http://ns.adobe.com/tiff/1.0/", "http://ns.adobe.com/exif/1.0/"
_DROPPED_NAMESPACES = re.compile(
    r"google\.com/photos/(dd/|1\.0/(?!panorama))"  # originals, depth maps, motion photos, and the list of trailers
    r"|gain-?map|apple\.com/(depthData|pixeldatainfo|portrait|semantic)"
    r"|adobe\.com/xmp/note"  # leads to extended XMP
    r"|adobe\.com/camera-raw|darktable"  # edits, which a raw developer would apply again
    r"|schemas/regions|microsoft\.com/photo/1\.2",  # who is where in the old pixels
    re.IGNORECASE,
)
_DROPPED_NAMES = {
    *("Thumbnails", "PageInfo", "MakerNote", "TextLayers", "ImageRegion", "SubjectArea", "SubjectLocation"),
    *("NativeDigest", "LegacyIPTCDigest", "ColorMode", "ICCProfile", "format", "CompressedBitsPerPixel"),
    *("FocalPlaneXResolution", "FocalPlaneYResolution"),
}
_KEPT_OF_TIFF = ("Make", "Model", "Software", "DateTime", "Artist", "Copyright", "ImageDescription")
_PACKET = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">{}</x:xmpmeta><?xpacket end="w"?>'
)


@lru_cache(maxsize=1)
def for_output(packet: bytes, height: int, width: int, room: float = math.inf) -> bytes | None:
    """For an upright picture of that size. To fit in `room` bytes, it loses its longest properties.

    None if nothing is left. A packet that cannot be parsed is dropped, since it might hold anything.
    """
    if b"<!DOCTYPE" in packet:  # XMP has none, and its entities could fill the memory
        return None
    try:
        return _edited(minidom.parseString(packet[packet.find(b"<") : packet.rfind(b">") + 1]), height, width, room)
    except (ExpatError, ValueError, LookupError, RecursionError):
        return None


def _edited(document: Any, height: int, width: int, room: float) -> bytes | None:
    updated = {(_TIFF, "Orientation"): 1, (_TIFF, "ImageWidth"): width, (_TIFF, "ImageLength"): height}
    updated |= {(_EXIF, "PixelXDimension"): width, (_EXIF, "PixelYDimension"): height}
    roots = document.getElementsByTagNameNS(_RDF, "RDF")
    if not roots:
        return None
    root, kept = roots[0], []
    _gather_namespaces(root)
    for node in list(_properties(root)):
        if (value := updated.get((node.namespaceURI, node.localName))) is not None:
            _set(node, str(value))
        elif not _is_kept(node):
            _remove(node)
            continue
        kept.append(node)
    kept.sort(key=lambda node: sum(map(len, _texts(node))))
    while kept:
        if len(data := _PACKET.format(root.toxml()).encode()) <= room:
            return data
        _remove(kept.pop())
    return None


def _gather_namespaces(root: Any) -> None:
    """So that `root` can stand without the elements around it."""
    outer = root
    while (outer := outer.parentNode).attributes is not None:
        for name, value in outer.attributes.items():
            if name.startswith("xmlns:") and name != "xmlns:x" and not root.hasAttribute(name):
                root.setAttribute(name, value)


def _properties(root: Any) -> Iterator[Any]:
    """Each is an attribute or a child of a description. Comments and stray text are removed on the way."""
    for parent in (root, *root.getElementsByTagName("*")):
        for node in list(parent.childNodes):
            if node.nodeType in (node.COMMENT_NODE, node.PROCESSING_INSTRUCTION_NODE):
                parent.removeChild(node)
    for description in _elements(root):
        yield from _values(description)
        yield from _elements(description)


def _elements(parent: Any) -> list[Any]:
    """The children that are elements, which become the only ones."""
    parent.childNodes[:] = [node for node in parent.childNodes if node.nodeType == node.ELEMENT_NODE]
    return list(parent.childNodes)


def _values(element: Any) -> list[Any]:
    """The attributes that are not syntax."""
    return [each for each in element.attributes.values() if each.prefix not in ("xmlns", "xml", "rdf", None)]


def _is_kept(node: Any) -> bool:
    namespace = node.namespaceURI or ""
    if _DROPPED_NAMESPACES.search(namespace) or node.localName in _DROPPED_NAMES:
        return False
    if namespace == _TIFF and node.localName not in _KEPT_OF_TIFF:
        return False
    return not any(may_hold_picture(text.encode()) for text in _texts(node))


def _texts(node: Any) -> Iterator[str]:
    if node.nodeType == node.ATTRIBUTE_NODE:
        yield node.value
        return
    for element in (node, *node.getElementsByTagName("*")):
        yield from (each.value for each in element.attributes.values())
        yield "".join(child.nodeValue or "" for child in element.childNodes)


def _set(node: Any, text: str) -> None:
    if node.nodeType == node.ATTRIBUTE_NODE:
        node.value = text
    else:
        node.childNodes[:] = [node.ownerDocument.createTextNode(text)]


def _remove(node: Any) -> None:
    if node.nodeType == node.ATTRIBUTE_NODE:
        node.ownerElement.removeAttributeNode(node)
    else:
        node.parentNode.removeChild(node)
