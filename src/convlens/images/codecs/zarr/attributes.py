"""What a picture's file says about its pixels, as the JSON attributes of a Zarr array."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from convlens.images.codecs.zarr import cf
from convlens.images.metadata.axes import Declared
from convlens.images.metadata.gdal import GdalNotes
from convlens.images.metadata.geotiff import GeoTags
from convlens.images.metadata.ifd import Tag
from convlens.images.picture import ExifTags, Picture, Resolution
from convlens.images.zarr_folders import OWN_KEY


def _geo_to_json(geo: GeoTags) -> dict[str, Any]:
    return {str(code): each.decode("latin-1") if isinstance(each, bytes) else each for code, each in geo.values.items()}


def _geo_of_json(tags: dict[str, Any]) -> GeoTags:
    return GeoTags(
        {int(n): each.encode("latin-1") if isinstance(each, str) else tuple(each) for n, each in tags.items()}
    )


def _tags_to_json(tags: ExifTags) -> dict[str, Any]:
    return {
        str(n): _tags_to_json(tag) if isinstance(tag, dict) else [tag.type, tag.data.hex()] for n, tag in tags.items()
    }


def _tags_of_json(tags: dict[str, Any]) -> ExifTags:
    return {
        int(n): _tags_of_json(tag) if isinstance(tag, dict) else Tag(tag[0], bytes.fromhex(tag[1]))
        for n, tag in tags.items()
    }


# For each field of a picture: to JSON, and back.
_FIELDS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "rgb": (bool, bool),
    "alpha": (bool, bool),
    "white_is_zero": (bool, bool),
    "measured": (bool, bool),
    "bits": (int, int),
    "display_table": (list, tuple),
    # As text, since JSON has no NaN, and its readers round large integers.
    "nodata": (str, lambda text: int(text) if text.lstrip("-").isdigit() else float(text)),
    "profile": (lambda profile: b64encode(profile).decode(), b64decode),
    "exif": (_tags_to_json, _tags_of_json),
    "xmp": (bytes.decode, str.encode),
    "png_colour_chunks": (
        lambda chunks: {kind.decode(): body.hex() for kind, body in chunks},
        lambda chunks: tuple((kind.encode(), bytes.fromhex(body)) for kind, body in chunks.items()),
    ),
    "resolution": (Resolution._asdict, lambda fields: Resolution(**fields)),
    "geo": (_geo_to_json, _geo_of_json),
    "gdal": (lambda notes: notes.encoded().decode(), lambda xml: GdalNotes.parse(xml, same_bands=True)),
}


def attributes_of(picture: Picture) -> dict[str, Any]:
    if picture.gdal or (picture.calibration and len(picture.calibration.lines) > 1):  # CF has one for all bands
        picture = replace(
            picture, gdal=(picture.gdal or GdalNotes()).with_calibration(picture.calibration, picture.bands)
        )
    metadata = {name: getattr(picture, name) for name in _FIELDS}
    own = {name: _FIELDS[name][0](value) for name, value in metadata.items() if value is not None and value != ()}
    return (picture.attributes or {}) | cf.attributes_of(picture) | {OWN_KEY: own}


def of_group(members: Sequence[str]) -> dict[str, str]:
    """Marks a group as an output, which a later one may replace. In a text, since netCDF has no nested attributes."""
    return {OWN_KEY: json.dumps({"members": list(members)})}


def is_ours(attributes: dict[str, Any]) -> bool:
    return OWN_KEY in attributes


def metadata_of(
    attributes: dict[str, Any], encoding: cf.Encoding, declared: Declared | None, shape: tuple[int, ...]
) -> dict[str, Any]:
    own = json.loads(own) if isinstance(own := attributes.get(OWN_KEY, {}), str) else own
    metadata = {name: _FIELDS[name][1](value) for name, value in own.items() if name in _FIELDS}
    if encoding.nodata is not None:
        metadata["nodata"] = encoding.nodata
    metadata["calibration"] = encoding.calibration
    if (gdal := metadata.get("gdal")) and "scale_factor" not in attributes:
        sizes = dict(zip(declared.letters, shape, strict=True)) if declared else {}
        bands = sizes.get("s", sizes.get("c", 1)) - metadata.get("alpha", False)
        metadata["calibration"] = gdal.calibration(bands) or encoding.calibration
    metadata.setdefault(
        "measured", cf.declares_measurements(attributes) or bool({"geo", "gdal", "nodata"} & metadata.keys())
    )
    others = cf.carried({key: value for key, value in attributes.items() if key != OWN_KEY})
    return metadata | {"attributes": others or None}
