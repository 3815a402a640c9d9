"""The short form in which a stack of layers is typed: "conv 6 5x5, relu, maxpool 2, dense 10"."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from convlens.errors import Argument, InputError, Part
from convlens.geometry import PADDINGS, AxisPadding, read_padding, read_whole_numbers
from convlens.networks.layers import Layer, Network, Shape
from convlens.unicode import plain_signs

InputSize: TypeAlias = int | str | Sequence[int]

DEFAULT_INPUT = Shape(32, 32, 1)
DEFAULT_CLASSES = 10  # the outputs of a last layer that leaves their number to the data
HEADS = ("dense", "distance", "cosine")

_SLIDING = ("stride", "pad", "dilation")
_OPTIONS = {
    "conv": (*_SLIDING, "groups", "bias", "connections"),
    "local": (*_SLIDING, "groups", "bias"),
    "maxpool": _SLIDING,
    "avgpool": _SLIDING,
    "subsample": (*_SLIDING, "bias"),
    "globalavgpool": (),
    "batchnorm": ("bias",),
    "dense": ("bias",),
    "distance": (),
    "cosine": (),
}
_POOLS = ("maxpool", "avgpool", "subsample")
_SIZELESS = ("relu", "tanh", "sigmoid", "softmax", "dropout", "flatten")
_SPELLINGS = {
    "pool": "maxpool",
    "fc": "dense",
    "linear": "dense",
    "bn": "batchnorm",
    "gap": "globalavgpool",
    "padding": "pad",
    "strides": "stride",
}
_GLOBAL_POOL = re.compile(r"\b(global[ _-]?(avg|average)?[ _-]?pool(ing)?(2d)?|avgpool global)\b")
_BATCHNORM = re.compile(r"\bbatch[ _-]?norm(ali[sz]ation)?([12]d)?\b")
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}

_INPUT_SIZE = Argument("input_size")
_NEXT_STEP = re.compile(r"[;\n]|-?>|,(?!\s*\d+(?![\w:]))")  # a comma before a number stays, for pad=1,2


def read_network(text: str, name: str, default: Shape = DEFAULT_INPUT) -> Network:
    """The network that `text` spells. What it does not say of its input is taken from `default`."""
    lines = "\n".join(line.partition("#")[0] for line in plain_signs(text).splitlines())
    steps = [" ".join(step.split()) for step in _NEXT_STEP.split(lines) if step.strip()]
    shape, layers, before, unsized = default, list[Layer](), list[str](), None
    for position, step in enumerate(steps):
        label, _, rest = step.rpartition(":")
        kind, *words = _words(rest) or [""]
        try:
            if kind == "input":
                if position:
                    raise ValueError("the input comes first")
                shape = read_shape(" ".join(words), default.channels, "the input size")
            elif kind in _SIZELESS:
                if words:
                    raise ValueError(f"{kind} takes nothing after it; separate layers with commas")
                if kind == "flatten":  # dense flattens by itself
                    continue
                if layers:
                    layers[-1] = replace(layers[-1], then=(*layers[-1].then, kind))
                else:
                    before.append(kind)
            else:
                if unsized:
                    step = unsized
                    raise ValueError(
                        f"only the last layer may leave out its number of outputs, as in '{layers[-1].kind} 10'"
                    )
                if kind in HEADS and not any(word[0].isdigit() for word in words):
                    unsized, words = step, [str(DEFAULT_CLASSES), *words]
                layers.append(_read_layer(label.strip() or str(len(layers) + 1), kind, words))
        except ValueError as error:
            raise ValueError(f"in {step[:60]!r}: {error}") from None
    if not layers:
        raise ValueError("no layers found; write them like 'conv 6 5x5, maxpool 2, dense 10'")
    return Network(name, shape, (replace(layers[0], before=tuple(before)), *layers[1:]))


def written(network: Network) -> str:
    """The text that `read_network` reads as this network, with a line for each layer."""
    height, width, channels = network.input
    lines = [f"input {height}x{width} channels={channels}", *network.layers[0].before]
    return "\n".join([*lines, *(", ".join([_written_layer(layer), *layer.then]) for layer in network.layers)])


def _written_layer(layer: Layer) -> str:
    sizes = [str(layer.channels) if layer.channels else "", "{}x{}".format(*layer.window) if layer.window else ""]
    pads = [str(cells) for axis in layer.padding for cells in (axis if isinstance(axis, tuple) else [])]
    options = {
        "stride": (
            "{}x{}".format(*layer.stride),
            "{}x{}".format(*layer.window or (1, 1)) if layer.kind in _POOLS else "1x1",
        ),
        "pad": (",".join(pads) or str(layer.padding[0]), "valid"),
        "dilation": ("{}x{}".format(*layer.dilation), "1x1"),
        "groups": (str(layer.groups), "1"),
        "bias": ("yes" if layer.bias else "no", "yes"),
        "connections": ("/".join("+".join(map(str, inputs)) for inputs in layer.connections), ""),
    }
    unusual = [f"{key}={options[key][0]}" for key in _OPTIONS[layer.kind] if len(set(options[key])) > 1]
    return " ".join(filter(None, [f"{layer.name}:", layer.kind, *sizes, *unusual]))


def read_shape(text: str, channels: int, what: Part = _INPUT_SIZE) -> Shape:
    """The size in "N", "HxW" or "HxWxC", with `channels` where it gives none. Errors call it `what`."""
    size, has_channels, count = " ".join(_words(plain_signs(text))).partition(" channels=")
    sides = _numbers(what, size, (1, 2) if has_channels else (1, 2, 3), "N, HxW or HxWxC")
    if len(sides) < 3:
        return Shape(sides[0], sides[-1], _one("channels", count) if has_channels else channels)
    height, width, channels = sides
    if height in (1, 3) and width == channels > 4:
        raise InputError(
            what,
            f" is height x width x channels: write {width}x{width}x{height}, "
            f"or '{height}x{width} channels={channels}' if the height really is {height}",
        )
    return Shape(height, width, channels)


def size_text(size: InputSize) -> str:
    """A number or a shape in the notation of `read_shape`."""
    return size if isinstance(size, str) else "x".join(map(str, np.array(size, object).flat))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message, which offers the nearest of `choices`; empty if none is near."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _words(text: str) -> list[str]:
    text = _BATCHNORM.sub("batchnorm", _GLOBAL_POOL.sub("globalavgpool", " ".join(text.lower().split())))
    text = re.sub(r"(?<=\d) ?\* ?(?=\d)", "x", text)
    text = re.sub(r" ?= ?", "=", text)
    text = re.sub(r"(?<=\d) ?([x,]) ?(?=\d)", r"\1", text)
    text = re.sub(r"\b(strides?|pad|padding|dilation|groups|bias|channels) (?=\S)", r"\1=", text)
    return [f"pad={word}" if word in PADDINGS else _SPELLINGS.get(word, word) for word in text.split()]


def _read_layer(name: str, kind: str, words: list[str]) -> Layer:
    if kind not in _OPTIONS:
        hint = suggestion(kind, [*_OPTIONS, *_SIZELESS, "input"])
        raise ValueError(f"{kind!r} is no kind of layer ({', '.join(_OPTIONS)}){hint}")
    options = _read_options(kind, [word for word in words if not word[0].isdigit()])
    channels, window = _read_sizes(kind, [word for word in words if word[0].isdigit()])
    bias = options.get("bias", "yes" if "bias" in _OPTIONS[kind] else "no")
    if bias not in _YES_OR_NO:
        raise ValueError(f"bias must be yes or no, not {bias!r}")
    default_stride = window if window and kind in _POOLS else (1, 1)
    return Layer(
        name,
        kind,
        channels,
        window,
        stride=_pair("stride", options["stride"]) if "stride" in options else default_stride,
        dilation=_pair("dilation", options.get("dilation", "1")),
        padding=_read_padding(options.get("pad", "valid")),
        groups=_one("groups", options.get("groups", "1")),
        bias=_YES_OR_NO[bias],
        connections=_read_connections(options["connections"]) if "connections" in options else (),
    )


def _read_options(kind: str, words: list[str]) -> dict[str, str]:
    options: dict[str, str] = {}
    for word in words:
        key, _, value = word.partition("=")
        key = _SPELLINGS.get(key, key)
        if key in _OPTIONS or key in _SIZELESS:
            raise ValueError(f"put a comma before {key!r}")
        if key not in _OPTIONS[kind]:
            raise ValueError(f"{kind} takes {', '.join(_OPTIONS[kind]) or 'no options'}, not {key!r}")
        if key in options:
            raise ValueError(f"{key} is given twice")
        options[key] = value
    return options


def _read_sizes(kind: str, words: list[str]) -> tuple[int | None, tuple[int, int] | None]:
    """The layer's output channels and window."""
    if kind in ("batchnorm", "globalavgpool"):
        if words:
            raise ValueError(f"{kind} takes no size")
        return None, None
    if kind in _POOLS:
        if len(words) != 1:
            raise ValueError(f"{kind} needs one window size, as in '{kind} 2x2'")
        return None, _pair("the window", words[0])
    windows, counts = [word for word in words if "x" in word], [word for word in words if "x" not in word]
    if kind in HEADS:
        if windows or len(counts) != 1:
            raise ValueError(f"{kind} needs its number of outputs, as in '{kind} 10'")
        return _one("the number of outputs", counts[0]), None
    if len(windows) != 1 or len(counts) > 1:
        raise ValueError(f"{kind} needs its filters and their size, as in '{kind} 16 3x3'")
    return _one("the number of filters", counts[0]) if counts else None, _pair("the window", windows[0])


def _read_padding(text: str) -> tuple[AxisPadding, AxisPadding]:
    padding = read_padding(text)
    if padding is None:
        raise ValueError(f"pad must be {', '.join(PADDINGS)}, or pixels as N, R,C or T,B,L,R, not {text[:40]!r}")
    return padding


def _read_connections(text: str) -> tuple[tuple[int, ...], ...]:
    if not re.fullmatch(r"\d{1,9}(?:[+/]\d{1,9})*", text):
        raise ValueError("connections lists each filter's input channels, as in 0+1/1+2")
    return tuple(tuple(sorted(set(map(int, inputs.split("+"))))) for inputs in text.split("/"))


def _one(what: str, text: str) -> int:
    return _numbers(what, text, (1,), "N")[0]


def _pair(what: str, text: str) -> tuple[int, int]:
    numbers = _numbers(what, text, (1, 2), "N or RxC")
    return numbers[0], numbers[-1]


def _numbers(what: Part, text: str, counts: tuple[int, ...], forms: str) -> list[int]:
    numbers = read_whole_numbers(text)
    if len(numbers) not in counts or min(numbers) < 1:
        raise InputError(what, f" must be {forms}, with whole numbers from 1 to 999999999, not {text[:40]!r}")
    return numbers
