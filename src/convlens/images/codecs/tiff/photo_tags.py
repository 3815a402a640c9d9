"""What cameras put in a TIFF: EXIF, XMP, and the marks of a raw file."""

from typing import Any, BinaryIO

import tifffile

from convlens.images.metadata import exif, ifd
from convlens.images.picture import Picture

_XMP, _COMPRESSION, _PHOTOMETRIC = 700, 259, 262
_DNG_VERSION, _MAKE, _MODEL = 50706, 271, 272
_RAW_PHOTOMETRICS = (32803, 34892)
_RAW_COMPRESSIONS = (32767, 32769, 32770, 32772, 34316, 34713, 65535)  # Sony's, Nikon's, Pentax's and others'
# tifffile writes no tag that leads to a directory, so the code just below each holds its place.
_DIRECTORIES = (exif.PHOTO, exif.GPS)


def is_camera_raw(first: Any) -> bool:
    """The first page of most raw files is a preview, and the sensor's values are in a directory below it."""
    file, layout = first.parent.filehandle, _layout(first.parent)
    wanted = (_DNG_VERSION, _COMPRESSION, _PHOTOMETRIC)
    for start in (first.offset, *(first.subifds or ())):
        tags = {code: tag.value for code, tag in ifd.read(file, start, layout, wanted.__contains__).items()}
        if tags.get(_PHOTOMETRIC) in _RAW_PHOTOMETRICS or tags.get(_COMPRESSION) in _RAW_COMPRESSIONS:
            return True
        if _DNG_VERSION in tags:
            return True
    return False


def read(page: Any) -> dict[str, Any]:
    """The picture's `exif` and `xmp`."""
    tags = exif.kept_tags(page.parent.filehandle, page.offset, _layout(page.parent)) or {}
    tags.pop(exif.SOFTWARE, None)  # an output names its own writer
    # Microscopes and scanners describe their pages there, and readers go by that and by the maker's name.
    if page.parent.flags - {"uniform", "bigtiff", "geotiff", "gdal"} or "\n" in page.description:
        tags = {code: tag for code, tag in tags.items() if code not in (exif.DESCRIPTION, _MAKE, _MODEL)}
    xmp = page.tags.valueof(_XMP)
    return {
        "exif": tags or None,
        "xmp": xmp.encode() if isinstance(xmp, str) else xmp if isinstance(xmp, bytes) else None,
    }


def caption(picture: Picture) -> bytes | None:
    """EXIF's description, unless a reader would take it for that of a stack or a slide."""
    tag = (picture.exif or {}).get(exif.DESCRIPTION)
    text = tag.data.rstrip(b"\0") if tag else b""
    return text if text and not text.startswith((b"{", b"<", b"ImageJ=", b"shape=", b"Aperio")) else None


def extra_tags(picture: Picture) -> list[Any]:
    """For the first page. `append_directories` completes them."""
    tags: list[Any] = [(_XMP, "B", len(picture.xmp), picture.xmp, False)] if picture.xmp else []
    for code, tag in (picture.exif or {}).items():
        if code in _DIRECTORIES:
            tags.append((code - 1, "I", 1, 0, False))
        elif code not in (exif.SOFTWARE, exif.DESCRIPTION):
            is_text = tag.type in (ifd.ASCII, ifd.UTF8)
            values = (
                tag.data.rstrip(b"\0") if is_text else tag.data if tag.numbers.itemsize == 1 else tag.numbers.tolist()
            )
            tags.append((code, "s" if is_text else tag.type, tag.length, values, False))
    return tags


def append_directories(file: BinaryIO, picture: Picture) -> None:
    directories = {code: tags for code, tags in exif.tags_of(picture).items() if code in _DIRECTORIES}
    if not directories:
        return
    file.seek(0)
    with tifffile.TiffFile(file, name="unnamed.tif", is_ome=False) as tiff:
        layout, places = _layout(tiff), {code: tiff.pages.first.tags[code - 1].offset for code in directories}
    _, entry, offset = layout.structs
    for code, tags in directories.items():
        file.write(bytes(file.seek(0, 2) % 2))
        start = file.tell()
        file.write(ifd.encoded(tags, start, layout))
        file.seek(places[code])
        file.write(entry.pack(code, ifd.LONG8 if layout.is_big else ifd.LONG, 1, offset.pack(start)))


def _layout(tiff: Any) -> ifd.Layout:
    return ifd.Layout(tiff.byteorder, tiff.is_bigtiff)
