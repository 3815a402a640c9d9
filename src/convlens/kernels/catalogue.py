"""The one table of named kernels, and the `name:parameter=value` form that asks for them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from convlens.kernels import designs, gaussians
from convlens.kernels.named import NamedKernel, SingleKernel
from convlens.kernels.text.cells import read_number
from convlens.kernels.weights import check_real_2d
from convlens.plan.separable import Separable
from convlens.unicode import plain_signs

# A parameter's value, or one for each axis. None follows from the other parameters.
Value: TypeAlias = float | tuple[float | None, ...] | None


@dataclass(frozen=True)
class Entry:
    """A function that makes a kernel, what the kernel is for, and the names of a bank's members."""

    make: Callable[..., NDArray[Any] | Separable]
    summary: str
    members: tuple[str, ...] | Callable[..., tuple[str, ...]] = ()
    per_axis: tuple[str, ...] = ()
    """The parameters that take a value for each axis."""

    @property
    def name(self) -> str:
        return self.make.__name__

    @cached_property
    def defaults(self) -> Mapping[str, float | None]:
        """Each parameter's default; None where it follows from the others."""
        return MappingProxyType({name: p.default for name, p in inspect.signature(self.make).parameters.items()})

    @property
    def parameters(self) -> str:
        """The parameters and their defaults, for display."""
        return ", ".join(f"{name}={_value_text(value)}" for name, value in self.defaults.items())

    def build(self, **values: Value) -> NamedKernel | SingleKernel:
        """The bank or the kernel for `values`, with defaults for the parameters left out."""
        weights = self.make(**values)
        settings = ",".join(f"{name}={_value_text(value)}" for name, value in values.items() if value is not None)
        text = f"{self.name}:{settings}" if settings else self.name
        if not self.members:
            return SingleKernel(text, weights)
        check_real_2d(text, 2, weights.dtype)
        if callable(self.members):
            return NamedKernel(self.name, np.asarray(weights), self.members(**{**self.defaults, **values}))
        return NamedKernel(text, np.asarray(weights), self.members)


class Request(NamedTuple):
    """An entry, with the values given for its parameters or the name of one of its members."""

    entry: Entry
    values: dict[str, Value]
    member: str

    def kernel(self) -> NamedKernel | SingleKernel:
        kernel = self.entry.build(**self.values)
        return _pick_member(kernel.named(), self.member) if self.member else kernel

    def weights(self) -> NDArray[Any] | Separable:
        """Of any number of axes, and real or complex."""
        return self.kernel().weights if self.member else self.entry.make(**self.values)


def _value_text(value: Value) -> str:
    """A parameter's value as it is typed, to six digits."""
    if isinstance(value, tuple):
        return "x".join(map(_value_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "auto" if value is None else f"{value:g}"


def _gabor_members(frequency: float, orientations: int, scales: int, angle: float, **_: float) -> tuple[str, ...]:
    waves = designs.gabor_waves(frequency, orientations, scales, angle)
    return tuple(f"f={cycles:.3g} {degrees:.4g}°" for cycles, degrees in waves)


_ENTRIES = (
    Entry(designs.identity, "Changes nothing"),
    Entry(designs.box, "Blurs by the plain mean", per_axis=("size",)),
    Entry(gaussians.gaussian, "Blurs smoothly, alike in every direction", per_axis=("sigma", "size", "order")),
    Entry(designs.motion, "Blurs along a line, as a moving camera does"),
    Entry(designs.disk, "Blurs as a lens out of focus does"),
    Entry(designs.sharpen, "Strengthens the finest detail"),
    Entry(gaussians.unsharp, "Unsharp mask: strengthens detail finer than sigma"),
    Entry(designs.emboss, "Turns edges into a relief"),
    Entry(designs.edges, "Finds vertical and horizontal edges", ("vertical", "horizontal")),
    Entry(designs.sobel, "Gradient, smoothed along the edge", ("x", "y")),
    Entry(designs.prewitt, "Gradient, averaged along the edge", ("x", "y")),
    Entry(designs.scharr, "Gradient, with the truest direction", ("x", "y")),
    Entry(designs.roberts, "Gradient along the two diagonals", ("down-right", "down-left")),
    Entry(designs.kirsch, "Edges facing eight ways", ("N", "NE", "E", "SE", "S", "SW", "W", "NW")),
    Entry(designs.laplacian, "Second derivative: finds lines and spots"),
    Entry(gaussians.log, "Laplacian of Gaussian: finds blobs", per_axis=("sigma", "size")),
    Entry(gaussians.dog, "Difference of Gaussians: keeps one band of detail", per_axis=("sigma",)),
    Entry(designs.gabor, "Finds stripes by direction and spacing", _gabor_members),
)
CATALOGUE: Mapping[str, Entry] = MappingProxyType({entry.name: entry for entry in _ENTRIES})

# Only ever suggested, so that each kernel keeps one name.
_OTHER_NAMES = {
    "average": "box",
    "blur": "gaussian",
    "defocus": "disk",
    "difference of gaussians": "dog",
    "laplacian of gaussian": "log",
    "mean": "box",
    "sobel x": "sobel:x",
    "sobel y": "sobel:y",
}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_REQUEST = re.compile(r"([a-z]+)\s*(?::(.*)|\((.*)\))?", re.DOTALL)
_NEXT_SETTING = re.compile(r"[,;:\s](?=[a-z]+=)")


def from_catalogue(text: str) -> NamedKernel | None:
    """The kernel that `text` asks for, as in "gaussian:sigma=2", or None if it names no entry."""
    request = read_request(text)
    return None if request is None else request.kernel().named()


def read_request(text: str) -> Request | None:
    """What `text` asks of the catalogue, or None if it names no entry."""
    found = _REQUEST.fullmatch(plain_signs(text).strip().lower())
    if found is None or found[1] not in CATALOGUE:
        return None
    entry, settings = CATALOGUE[found[1]], (found[2] or found[3] or "").strip()
    return Request(entry, _read_settings(entry, settings), "") if entry.defaults else Request(entry, {}, settings)


def nearest_name(word: str) -> str | None:
    """The catalogue name that `word` most likely stands for."""
    import difflib

    meant = {name: name for name in CATALOGUE} | _OTHER_NAMES
    close = difflib.get_close_matches(word.lower(), meant, n=1, cutoff=0.55)
    return meant[close[0]] if close else None


def _pick_member(bank: NamedKernel, wanted: str) -> NamedKernel:
    for member, label, weights in zip(bank.members, bank.labels, bank.bank, strict=False):
        if member.lower() == wanted:
            return NamedKernel(label, weights)
    choices = ", ".join(f"{bank.name}:{member}" for member in bank.members)
    hint = f"; for one of its kernels, write {choices}" if choices else ""
    raise ValueError(f"{bank.name} takes no parameters, but got {wanted!r}{hint}")


def _read_settings(entry: Entry, settings: str) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for setting in _NEXT_SETTING.split("=".join(part.strip() for part in settings.split("="))):
        if not (setting := setting.strip(",; ")):
            continue
        name, _, text = setting.rpartition("=")
        name = name or next(iter(entry.defaults))
        if name not in entry.defaults:
            raise ValueError(f"{entry.name} has no parameter {name!r}; it takes {entry.parameters}")
        if name in values:
            raise ValueError(f"{entry.name}: {name} is given twice")
        values[name] = _read_value(entry, name, text)
    return values


def _read_value(entry: Entry, name: str, text: str) -> Value:
    default = entry.defaults[name]
    if isinstance(default, bool):
        if text not in _FLAGS:
            raise ValueError(f"{entry.name}: {name} must be true or false, not {text!r}")
        return _FLAGS[text]
    parts = [part.strip() for part in text.split("x")] if name in entry.per_axis else [text]
    numbers = tuple(map(read_number, parts))
    for part, number in zip(parts, numbers, strict=True):
        if number is None and not (part == "auto" and default is None):
            several = " or one for each axis (1x2x2)" if name in entry.per_axis else ""
            raise ValueError(
                f"{entry.name}: {name} must be one number{several}, with a point for decimals, not {text!r}; "
                f"it takes {entry.parameters}"
            )
    return numbers if len(numbers) > 1 else numbers[0]
