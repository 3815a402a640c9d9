"""Fast, exact image convolution, and a lens on what it does."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convlens import kernels
    from convlens.figures.kernel import plot_kernel
    from convlens.figures.maps import plot_maps
    from convlens.images import imread, imwrite
    from convlens.images.sample import sample_photo
    from convlens.kernels import kernel
    from convlens.ops.convolution import conv, conv2d, explain, filter2d, filternd, set_threads
    from convlens.ops.gradients import conv2d_grad_filters, conv2d_grad_input
    from convlens.workflows.filter_file import filter_file
    from convlens.workflows.maps_file import maps_file
    from convlens.workflows.models import open_model

__version__ = "0.2.0"
__all__ = [
    "conv",
    "conv2d",
    "conv2d_grad_filters",
    "conv2d_grad_input",
    "explain",
    "filter2d",
    "filter_file",
    "filternd",
    "imread",
    "imwrite",
    "kernel",
    "kernels",
    "maps_file",
    "open_model",
    "plot_kernel",
    "plot_maps",
    "sample_photo",
    "set_threads",
]

# Each name loads its module on first use, so that the command starts quickly.
_HOMES = {
    "conv2d_grad_filters": "ops.gradients",
    "conv2d_grad_input": "ops.gradients",
    "filter_file": "workflows.filter_file",
    "imread": "images",
    "imwrite": "images",
    "kernel": "kernels",
    "maps_file": "workflows.maps_file",
    "open_model": "workflows.models",
    "plot_kernel": "figures.kernel",
    "plot_maps": "figures.maps",
    "sample_photo": "images.sample",
}


def __getattr__(name: str) -> Any:
    if name in ("kernels", "scipy"):
        return importlib.import_module(f"convlens.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'convlens' has no attribute {name!r}")
    from convlens.cpu.compiler.guard import importing

    with importing():
        home = importlib.import_module(f"convlens.{_HOMES.get(name, 'ops.convolution')}")
    globals()[name] = value = getattr(home, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
