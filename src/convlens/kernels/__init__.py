"""Kernels: the catalogue as functions, reading them from text and files, and chaining them.

`named_kernel(text)` is `kernel(text)` with `.bank`, `.labels` and `.is_gradient_pair` beside `.weights`.
"""

from convlens.kernels.catalogue import CATALOGUE
from convlens.kernels.chain import compose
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
