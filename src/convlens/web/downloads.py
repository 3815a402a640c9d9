"""Full-size results as files."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from convlens.images.picture import Picture
from convlens.images.writing import write_pages
from convlens.web import display
from convlens.web.fields import FieldError, field_errors
from convlens.web.filtered import FilteredPhoto
from convlens.web.limits import MAX_DOWNLOAD_VALUES
from convlens.web.onnx_layers import OnnxLayer
from convlens.web.recipes import KERNEL_FILE, result_name
from convlens.web.request import ViewRequest
from convlens.web.views.maps import kept_scale, panel_side
from convlens.workflows import mapping


@field_errors("download")
def write_download(request: ViewRequest, folder: Path) -> tuple[Path, str]:
    """The file that the `download` field asks for, and the name to offer it under."""
    kind = request.fields.text("download")
    if kind == "kernel":
        with (folder / KERNEL_FILE).open("wb") as file:
            np.save(file, request.kernel.weights)
            if request.kernel.channels > 1:  # `-k` never guesses the order of four axes; numpy.load reads no further
                np.save(file, np.array("FHWC"))
        return folder / KERNEL_FILE, KERNEL_FILE
    if kind == "picture":
        filtered = FilteredPhoto(request)
        return filtered.write(folder), filtered.name
    if kind == "layer":
        write_pages(folder / "result.npy", [Picture(OnnxLayer(request).maps().maps)])
        return folder / "result.npy", f"{result_name(request)}.npy"
    if kind not in ("npy", "tif", "png"):
        raise FieldError("download", "a download is npy, tif, png, kernel, picture or layer")
    path = folder / f"result.{kind}"
    write_pages(path, [_as_shown(request) if kind == "png" else _numbers(request, bare=kind == "npy")])
    stem = f"{result_name(request)}-{request.chosen}" if kind == "png" else result_name(request)
    return path, stem + path.suffix


def _numbers(request: ViewRequest, *, bare: bool) -> Picture:
    """What `convlens maps` writes."""
    (rows, columns), kernel = request.grid(), request.kernel
    if rows.out * columns.out * len(kernel.bank) > MAX_DOWNLOAD_VALUES:
        raise ValueError(f"these maps hold over {MAX_DOWNLOAD_VALUES:,} values; the command below writes them")
    request.plan(len(kernel.bank))
    source = mapping.input_of(request.photo.picture, kernel.channels)
    header = mapping.header_of(source, (rows, columns), [kernel.bank], bare=bare)
    return mapping.numbers_of([mapping.maps_of(kernel.bank, source, request.sliding)], header)


def _as_shown(request: ViewRequest) -> Picture:
    """The chosen map at full size, in a figure's colours."""
    request.plan(1)
    plane = request.map(request.chosen)
    scale = display.reduced(plane, panel_side(request), kept_scale(request, request.chosen)).scale
    palette = scale.colours(np.append(np.linspace(0, 1, 255), np.nan), bytes=True)[:, :3]
    return Picture(palette[display.levels(plane, scale)], rgb=True, bottom_up=request.photo.picture.bottom_up)
