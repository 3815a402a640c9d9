"""Kernels one after another, beside the one kernel that does the same."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlens.figures.shading import finite_range
from convlens.kernels import CATALOGUE, NamedKernel, compose
from convlens.kernels.analysis import Weights, keeps_brightness
from convlens.ops.convolution import conv
from convlens.web import display
from convlens.web.fields import FieldError, field_errors
from convlens.web.request import ViewRequest
from convlens.web.typed import as_rows, bounded, fractions, typed_kernel
from convlens.workflows.mapping import in_float32_range

MAX_LINKS = 8


def chain(request: ViewRequest) -> dict[str, Any]:
    texts = request.fields.texts("link")
    if not 1 <= len(texts) <= MAX_LINKS:
        raise FieldError("chain", f"a chain has 1 to {MAX_LINKS} kernels")
    planes = request.photo.planes(1)
    chained, links = planes[0], []
    equivalent: Weights = np.ones((1, 1))
    for place, text in enumerate(texts):
        with field_errors(f"link{place}"):
            link = _single(typed_kernel(text))
            equivalent = bounded(NamedKernel("equivalent", compose(equivalent, link.weights))).weights
            if any(np.greater(equivalent.shape, planes.shape[1:])):
                raise ValueError("with this kernel, the chain sees more than the whole picture")
            chained = conv(chained, in_float32_range(link.bank))[..., 0]
        links.append({"name": link.name, "field": equivalent.shape, **_printed(link.weights)})

    with field_errors("chain"):
        at_once = conv(planes[0], in_float32_range(equivalent[np.newaxis]))[..., 0]
    scale = display.brightness_scale(planes) if keeps_brightness(equivalent) else None
    with np.errstate(over="ignore", invalid="ignore"):
        difference = finite_range(np.abs(chained - at_once))
    return {
        "links": links,
        "equivalent": _printed(equivalent),
        "text": as_rows(equivalent),
        "weights": {"chain": sum(np.size(link["weights"]) for link in links), "equivalent": equivalent.size},
        "chained": request.photo.shaded(chained, display.LARGE, scale),
        "atOnce": request.photo.shaded(at_once, display.LARGE, scale),
        "difference": difference[1] if difference else 0,
    }


def single_kernels() -> list[str]:
    """What the catalogue offers as a link: each kernel, and each named member of a bank."""
    texts = []
    for name, entry in CATALOGUE.items():
        if not callable(entry.members):
            texts += [f"{name}:{member}" for member in entry.members] or [name]
    return texts


def link_of_kernel(request: ViewRequest) -> dict[str, Any]:
    """The chosen kernel as the text of a link. One over colours is summed, since a chain works on grey."""
    name = request.catalogue_text if len(request.kernel.bank) == 1 else None
    return {"text": name or as_rows(request.weights(request.chosen).sum(axis=0))}


def _printed(weights: Weights) -> dict[str, Any]:
    return {"weights": weights, "fractions": fractions(weights)}


def _single(kernel: NamedKernel) -> NamedKernel:
    if len(kernel.bank) > 1:
        member = kernel.members[0] if kernel.members else ""
        hint = f"{kernel.name}:{member}" if member.isalpha() else "sobel:x or gabor:orientations=1"
        raise ValueError(f"{kernel.name} is a bank of {len(kernel.bank)}, and a link is one kernel, such as {hint}")
    return NamedKernel(kernel.labels[0], kernel.bank[0])
