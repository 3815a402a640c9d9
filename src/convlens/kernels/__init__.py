"""Kernels: the catalogue as functions, reading them from text and files, and chaining them.

`named_kernel(text)` is `kernel(text)` with `.bank`, `.labels` and `.is_gradient_pair` beside `.weights`. It
takes only real 2-D kernels and their banks.
"""

import importlib
from typing import TYPE_CHECKING, Any

from convlens.kernels.designs import (
    box,
    disk,
    edges,
    emboss,
    gabor,
    identity,
    kirsch,
    laplacian,
    motion,
    prewitt,
    roberts,
    scharr,
    sharpen,
    sobel,
)
from convlens.kernels.gaussians import dog, gaussian, log, unsharp
from convlens.plan.separable import Separable

if TYPE_CHECKING:
    from convlens.kernels.catalogue import CATALOGUE
    from convlens.kernels.chain import compose
    from convlens.kernels.lookup import kernel, named_kernel
    from convlens.kernels.named import NamedKernel

__all__ = [
    "CATALOGUE",
    "NamedKernel",
    "Separable",
    "box",
    "compose",
    "disk",
    "dog",
    "edges",
    "emboss",
    "gabor",
    "gaussian",
    "identity",
    "kernel",
    "kirsch",
    "laplacian",
    "log",
    "motion",
    "named_kernel",
    "prewitt",
    "roberts",
    "scharr",
    "sharpen",
    "sobel",
    "unsharp",
]

# These load on first use, so that a script which only makes a Gaussian imports no reader of text or files.
_MODULES = {
    "CATALOGUE": "catalogue",
    "NamedKernel": "named",
    "compose": "chain",
    "kernel": "lookup",
    "named_kernel": "lookup",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
