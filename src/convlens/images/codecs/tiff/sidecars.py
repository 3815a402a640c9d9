"""The files beside a GeoTIFF in which GDAL and ArcGIS declare its missing pixels."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from convlens.images.limits import RefusedError
from convlens.images.metadata.gdal import parse_nodata


def mask_page(path: str, page: Any) -> Any:
    sidecar = Path(f"{path}.msk")
    if not os.path.isfile(sidecar):
        return None
    mask = tifffile.TiffFile(io.BytesIO(sidecar.read_bytes())).pages.first
    if mask.shaped[1:4] != page.shaped[1:4]:
        raise RefusedError(f"the mask beside it, {sidecar.name}, has another size; remove or replace that file")
    return mask


def nodata(path: str) -> float | None:
    with suppress(OSError, ElementTree.ParseError):
        return parse_nodata(ElementTree.parse(f"{path}.aux.xml").findtext("PAMRasterBand/NoDataValue", ""))
    return None
