"""What a picture's file says about its pixels, as the JSON attributes of a Zarr array."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any

from convlens.images.gdal import GdalNotes
from convlens.images.geotiff import GeoTags
from convlens.images.picture import Picture, Resolution

_KEY = "convlens"


def _geo_to_json(geo: GeoTags) -> dict[str, Any]:
    return {str(code): each.decode("latin-1") if isinstance(each, bytes) else each for code, each in geo.values.items()}


def _geo_of_json(tags: dict[str, Any]) -> GeoTags:
    return GeoTags(
        {int(n): each.encode("latin-1") if isinstance(each, str) else tuple(each) for n, each in tags.items()}
    )


# For each field of a picture: to JSON, and back.
_FACTS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "rgb": (bool, bool),
    "alpha": (bool, bool),
    "white_is_zero": (bool, bool),
    "bits": (int, int),
    # As text, since JSON has no NaN, and its readers round large integers.
    "nodata": (str, lambda text: int(text) if text.lstrip("-").isdigit() else float(text)),
    "profile": (lambda profile: b64encode(profile).decode(), b64decode),
    "resolution": (Resolution._asdict, lambda fields: Resolution(**fields)),
    "geo": (_geo_to_json, _geo_of_json),
    "gdal": (lambda notes: notes.encoded().decode(), lambda xml: GdalNotes.parse(xml, same_bands=True)),
}


def attributes_of(picture: Picture) -> dict[str, Any]:
    facts = {name: getattr(picture, name) for name in _FACTS}
    return {_KEY: {name: _FACTS[name][0](value) for name, value in facts.items() if value is not None}}


def facts_of(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: _FACTS[name][1](value) for name, value in attributes.get(_KEY, {}).items() if name in _FACTS}
