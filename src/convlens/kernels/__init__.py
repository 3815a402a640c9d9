"""Kernels: the catalogue as functions, reading them from text and files, and chaining them.

`named_kernel(text)` is `kernel(text)` with `.bank`, `.labels` and `.is_gradient_pair` beside `.weights`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from convlens.kernels.designs import (
    box,
    disk,
    dog,
    edges,
    emboss,
    gabor,
    gaussian,
    identity,
    kirsch,
    laplacian,
    log,
    motion,
    prewitt,
    roberts,
    scharr,
    sharpen,
    sobel,
    unsharp,
)

if TYPE_CHECKING:
    from convlens.kernels.catalogue import CATALOGUE
    from convlens.kernels.chain import compose
    from convlens.kernels.lookup import kernel, named_kernel
    from convlens.kernels.named import NamedKernel

__all__ = [
    "CATALOGUE",
    "NamedKernel",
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
