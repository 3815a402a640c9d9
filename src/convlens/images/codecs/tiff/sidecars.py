"""The file beside a GeoTIFF in which GDAL keeps its mask."""

import io
import os
from pathlib import Path
from typing import Any

import tifffile

from convlens.images.limits import RefusedError


def mask_page(path: str, page: Any) -> Any:
    sidecar = Path(f"{path}.msk")
    if not os.path.isfile(sidecar):
        return None
    mask = tifffile.TiffFile(io.BytesIO(sidecar.read_bytes())).pages.first
    if mask.shaped[1:4] != page.shaped[1:4]:
        raise RefusedError(f"the mask beside it, {sidecar.name}, has another size; remove or replace that file")
    return mask
