"""The command and the Python that give what is on screen."""

from __future__ import annotations

import shlex
from pathlib import PurePath
from typing import Any

from convlens.web.fields import FIELD_OF_ARGUMENT, field_errors
from convlens.web.filtered import FilteredPhoto
from convlens.web.onnx_layers import OnnxLayer
from convlens.web.request import SLIDING_DEFAULTS, ViewRequest
from convlens.web.typed import as_lists, as_rows
from convlens.workflows.mapping import in_float32_range

KERNEL_FILE = "kernel.npy"
_MOST_WRITTEN_OUT = 1200  # weights: at 25 letters each, a command stays within every shell's limit


def recipe(request: ViewRequest) -> dict[str, Any]:
    needs_file = _kernel_argument(request) == KERNEL_FILE
    return {"command": _command(request), "python": _python(request), "kernelFile": KERNEL_FILE if needs_file else None}


def filter_recipe(request: ViewRequest) -> dict[str, Any]:
    filtered, source = FilteredPhoto(request), request.photo.source
    argument, options = _kernel_argument(request), _options(request, "same", "reflect") | filtered.flags
    words = ["convlens", "filter", _as_path(source), "-k", argument]
    if request.model and (order := request.fields.text("order")):
        words, options = [*words, "--order", order], options | {"order": order}
    if filtered.pick is not None:
        words, options = [*words, "--pick", str(filtered.pick)], options | {"pick": filtered.pick}
    words += _sliding_words(request, SLIDING_DEFAULTS | {"padding": "same", "border": "reflect"})
    words += [f"--{flag}" for flag in filtered.flags]
    call = f"cl.filter_file({source!r}, {filtered.name!r}, {argument!r}{_keywords(options)})"
    return {
        "command": shlex.join([*words, "-o", _as_path(filtered.name)]),
        "python": f"import convlens as cl\n\n{call}",
        "kernelFile": KERNEL_FILE if argument == KERNEL_FILE else None,
        "name": filtered.name,
        "formats": [suffix[1:] for suffix in filtered.suffixes],
        "format": filtered.suffix[1:],
    }


def layer_recipe(request: ViewRequest) -> dict[str, Any]:
    layer, photo = OnnxLayer(request), request.photo
    options = layer.options | ({"page": 0} if photo.pages > 1 else {})
    words = ["convlens", "maps", _as_path(photo.source), "--model", _as_path(layer.model.source), "--layer", layer.name]
    for name, value in options.items():
        words += [f"--{FIELD_OF_ARGUMENT.get(name, name)}", str(value)]
    lines = [
        "import convlens as cl\n",
        f"model = cl.open_model({layer.model.source!r})",
        f"maps = model.maps({photo.source!r}, {layer.name!r}{_keywords(options)})  # {layer.maps().maps.shape}",
    ]
    return {"command": shlex.join([*words, "-o", _as_path(f"{result_name(request)}.npy")]), "python": "\n".join(lines)}


def _keywords(options: dict[str, Any]) -> str:
    return "".join(f", {name}={value!r}" for name, value in options.items())


def result_name(request: ViewRequest) -> str:
    return f"{PurePath(request.photo.name).stem}-maps"


def _kernel_argument(request: ViewRequest) -> str:
    with field_errors(request.kernel_field):
        in_float32_range(request.kernel.bank)  # no command is offered for a kernel that the views refuse
    if request.model:
        return f"{_as_path(request.model.source)}:{request.fields.text('tensor')}"
    if request.catalogue_text:
        return request.catalogue_text
    return as_rows(request.kernel.weights) if request.kernel.weights.size <= _MOST_WRITTEN_OUT else KERNEL_FILE


def _as_path(name: str) -> str:
    """A name that would be read as an option, or as a home folder, is made a plain path."""
    return f"./{name}" if name.startswith(("-", "~")) else name


def _options(request: ViewRequest, padding: str = "valid", border: str = "constant") -> dict[str, Any]:
    """The arguments of `conv` that are not at their defaults, each in its shortest form."""
    sliding = request.sliding
    options = {
        "padding": (_shortest(sliding.padding), padding),
        "strides": (_shortest(sliding.strides), 1),
        "dilations": (_shortest(sliding.dilations), 1),
        "border": (sliding.border, border),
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


def _command(request: ViewRequest) -> str:
    words = ["convlens", "maps", _as_path(request.photo.source), "-k", _kernel_argument(request)]
    if request.model and (order := request.fields.text("order")):
        words += ["--order", order]
    if request.photo.pages > 1:
        words += ["--page", "0"]
    words += _sliding_words(request, SLIDING_DEFAULTS)
    return shlex.join([*words, "-o", _as_path(f"{result_name(request)}.npy")])


def _sliding_words(request: ViewRequest, defaults: dict[str, str]) -> list[str]:
    """The options that differ from a command's `defaults`."""
    words = []
    for name, default in defaults.items():
        if (text := "".join(request.fields.text(name, SLIDING_DEFAULTS[name]).split())) != default:
            words += [f"--{name}", text]
    if request.sliding.fill:
        words += ["--fill", repr(request.sliding.fill)]
    if request.sliding.flip:
        words += ["--flip"]
    return words


def _python(request: ViewRequest) -> str:
    photo, source = request.photo, request.photo.source
    page = ", page=0" if photo.pages > 1 else ""
    options = _keywords(_options(request))
    shape = (*(axis.out for axis in request.grid()), len(request.kernel.bank))
    kernel = f"kernel = {_kernel_expression(request)}"
    if image := _image_expression(request, f"{source!r}{page}"):
        lines = ["import convlens as cl", "", f"image = {image}", kernel, f"maps = cl.conv(image, kernel{options})"]
    else:
        target = f"{result_name(request)}.npy"
        call = f"cl.maps_file({source!r}, {target!r}, kernel{page}{options})"
        lines = ["import numpy as np", "", "import convlens as cl", "", kernel, call, f"maps = np.load({target!r})"]
    return "\n".join(lines) + f"  # {shape}"


def _image_expression(request: ViewRequest, file: str) -> str | None:
    """None where it takes `maps_file` to read the picture as the page does."""
    picture = request.photo.picture
    if request.kernel.channels == 1:
        return None if picture.pixels.dtype.kind == "i" else f"cl.imread({file}, gray=True)"
    is_plain = picture.nodata is None and picture.missing is None and not picture.alpha
    if is_plain and picture.pixels.shape[2:] == (3,) and picture.pixels.dtype == "uint8":
        return f"cl.imread({file}).astype('float32') / 255"
    return None


def _kernel_expression(request: ViewRequest) -> str:
    argument = _kernel_argument(request)
    if request.model and (order := request.fields.text("order")):
        return f"cl.kernel({argument!r}, order={order!r})"
    if request.model or argument == KERNEL_FILE or request.catalogue_text:
        return f"cl.kernel({argument!r})"
    return as_lists(request.kernel.weights)
