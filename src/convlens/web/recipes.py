"""The command and the Python that give the maps on screen."""

from __future__ import annotations

import shlex
from pathlib import PurePath
from typing import Any

from convlens.web.study import SLIDING_DEFAULTS, Study
from convlens.web.typed import as_lists, as_rows

KERNEL_FILE = "kernel.npy"
_MOST_WRITTEN_OUT = 1200  # weights: at 25 letters each, a command stays within every shell's limit


def recipe(study: Study) -> dict[str, Any]:
    needs_file = _kernel_argument(study) == KERNEL_FILE
    return {"command": _command(study), "python": _python(study), "kernelFile": KERNEL_FILE if needs_file else None}


def result_name(study: Study) -> str:
    return f"{PurePath(study.photo.name).stem}-maps"


def _kernel_argument(study: Study) -> str:
    if study.model:
        return f"{_as_path(study.model.source)}:{study.fields.text('tensor')}"
    if study.catalogue_text:
        return study.catalogue_text
    return as_rows(study.kernel.weights) if study.kernel.weights.size <= _MOST_WRITTEN_OUT else KERNEL_FILE


def _as_path(name: str) -> str:
    """A name that would be read as an option, or as a home folder, is made a plain path."""
    return f"./{name}" if name.startswith(("-", "~")) else name


def _options(study: Study) -> dict[str, Any]:
    """The arguments of `conv` that are not at their defaults, each in its shortest form."""
    sliding = study.sliding
    options = {
        "padding": (_shortest(sliding.padding), "valid"),
        "strides": (_shortest(sliding.strides), 1),
        "dilations": (_shortest(sliding.dilations), 1),
        "border": (sliding.border, "constant"),
        "fill": (sliding.fill, 0),
        "flip": (sliding.flip, False),
    }
    return {name: value for name, (value, default) in options.items() if value != default}


def _shortest(pair: Any) -> Any:
    if isinstance(pair, str):
        return pair
    if isinstance(pair[0], tuple):
        return _shortest((pair[0][0], pair[1][0])) if all(before == after for before, after in pair) else pair
    return pair[0] if pair[0] == pair[1] else pair


def _command(study: Study) -> str:
    words = ["convlens", "maps", _as_path(study.photo.source), "-k", _kernel_argument(study)]
    if study.model and (order := study.fields.text("order")):
        words += ["--order", order]
    if study.photo.pages > 1:
        words += ["--page", "0"]
    for name, default in SLIDING_DEFAULTS.items():
        if (text := "".join(study.fields.text(name, default).split())) != default:
            words += [f"--{name}", text]
    if study.sliding.fill:
        words += ["--fill", repr(study.sliding.fill)]
    if study.sliding.flip:
        words += ["--flip"]
    return shlex.join([*words, "-o", _as_path(f"{result_name(study)}.npy")])


def _python(study: Study) -> str:
    imports = ["import convlens as cl"]
    photo, picture, channels = study.photo, study.photo.picture, study.kernel.channels
    file = repr(photo.source) + ", page=0" * (photo.pages > 1)
    is_whole = picture.nodata is None and picture.missing is None
    if channels == 1 and picture.pixels.dtype.kind != "i":
        image = f"cl.imread({file}, gray=True)"
    elif is_whole and picture.pixels.shape[2:] == (3,) and not picture.alpha and picture.pixels.dtype == "uint8":
        image = f"cl.imread({file}).astype('float32') / 255"
    else:
        imports += [
            "from convlens.images.reading import read_picture",
            "from convlens.workflows.mapping import input_of",
        ]
        image = f"input_of(read_picture({file}), {channels}).pixels"

    argument = _kernel_argument(study)
    if study.model and (order := study.fields.text("order")):
        kernel = f"cl.kernel({argument!r}, order={order!r})"
    elif study.model or argument == KERNEL_FILE or study.catalogue_text:
        kernel = f"cl.kernel({argument!r})"
    else:
        kernel = as_lists(study.kernel.weights)
    options = "".join(f", {name}={value!r}" for name, value in _options(study).items())
    shape = (*(axis.out for axis in study.grid()), len(study.kernel.bank))
    call = f"maps = cl.conv(image, kernel{options})  # {shape}"
    return "\n".join([*imports, "", f"image = {image}", f"kernel = {kernel}", call])
