"""Full-size results as files."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from convlens.images.picture import Picture
from convlens.images.writing import write_pages
from convlens.web import display
from convlens.web.fields import FieldError, blaming
from convlens.web.limits import MAX_DOWNLOAD_VALUES
from convlens.web.recipes import KERNEL_FILE, result_name
from convlens.web.study import Study
from convlens.web.views.maps import kept_scale, panel_side
from convlens.workflows import mapping


def write_download(study: Study, folder: Path) -> tuple[Path, str]:
    """The file that the `download` field asks for, and the name to offer it under."""
    kind = study.fields.text("download")
    if kind == "kernel":
        np.save(folder / KERNEL_FILE, study.kernel.weights)
        return folder / KERNEL_FILE, KERNEL_FILE
    if kind not in ("npy", "tif", "png"):
        raise FieldError("download", "a download is npy, tif, png or kernel")
    path = folder / f"result.{kind}"
    with blaming("download"):
        write_pages(path, [_as_shown(study) if kind == "png" else _numbers(study, bare=kind == "npy")])
    return path, result_name(study) + f"-{study.chosen}" * (kind == "png") + path.suffix


def _numbers(study: Study, *, bare: bool) -> Picture:
    """What `convlens maps` writes."""
    (rows, columns), kernel = study.grid(), study.kernel
    if rows.out * columns.out * len(kernel.bank) > MAX_DOWNLOAD_VALUES:
        raise ValueError(f"these maps hold over {MAX_DOWNLOAD_VALUES:,} values; the command below writes them")
    study.plan(len(kernel.bank))
    source = mapping.input_of(study.photo.picture, kernel.channels)
    outline = mapping.outline_of(source, (rows, columns), [kernel.bank], bare=bare)
    return mapping.numbers_of([mapping.maps_of(kernel.bank, source, study.sliding)], outline)


def _as_shown(study: Study) -> Picture:
    """The chosen map at full size, in a figure's colours."""
    study.plan(1)
    plane = study.map(study.chosen)
    scale = display.reduced(plane, panel_side(study), kept_scale(study, study.chosen)).scale
    palette = scale.colours(np.append(np.linspace(0, 1, 255), np.nan), bytes=True)[:, :3]
    return Picture(palette[display.levels(plane, scale)], rgb=True)
