"""Fast, exact 2-D image convolution, and a lens on what it does."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convlens import kernels
    from convlens.figures import plot_kernel, plot_maps
    from convlens.images import imread, imwrite
    from convlens.kernels import kernel
    from convlens.ops.convolution import conv, conv2d, explain, filter2d, set_threads
    from convlens.ops.gradients import conv2d_grad_filters, conv2d_grad_input

__version__ = "0.2.0"
__all__ = [
    "conv",
    "conv2d",
    "conv2d_grad_filters",
    "conv2d_grad_input",
    "explain",
    "filter2d",
    "imread",
    "imwrite",
    "kernel",
    "kernels",
    "plot_kernel",
    "plot_maps",
    "set_threads",
]

# Each name loads its module on first use, so that the command starts quickly.
_HOMES = {
    "conv2d_grad_filters": "ops.gradients",
    "conv2d_grad_input": "ops.gradients",
    "imread": "images",
    "imwrite": "images",
    "kernel": "kernels",
    "plot_kernel": "figures",
    "plot_maps": "figures",
}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return importlib.import_module("convlens.kernels")
    if name not in __all__:
        raise AttributeError(f"module 'convlens' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"convlens.{_HOMES.get(name, 'ops.convolution')}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
