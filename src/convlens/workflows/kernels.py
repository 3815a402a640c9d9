"""The kernels that a workflow is given, and the figure of one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from convlens.errors import Argument, InputError, InputTypeError, about, printable
from convlens.images.grey import to_grey
from convlens.images.picture import Pixels
from convlens.images.reading import open_pages
from convlens.kernels import NamedKernel, named_kernel
from convlens.kernels.lookup import KernelLike, has_stored_axes, model_and_tensor
from convlens.workflows.options import Pick, no_axes_option, picked_indices
from convlens.workflows.paths import check_figure_name, refuse_overwriting


def kernel_list(kernel: Any) -> list[KernelLike]:
    """A list of names, files or arrays is several kernels. Nested lists of numbers, or a list of rows, are one."""
    is_several = isinstance(kernel, list | tuple) and any(map(_is_whole_kernel, kernel))
    kernels = list(kernel) if is_several else [kernel]
    for each in kernels:
        if isinstance(each, Mapping | Set | Iterator | None):
            raise InputTypeError(
                Argument("kernel"), f" must be a name, a matrix, a file or an array, not {type(each).__name__}"
            )
    return kernels


def _is_whole_kernel(item: Any) -> bool:
    return isinstance(item, str | os.PathLike | NamedKernel) or getattr(item, "ndim", 0) >= 2


def read_kernels(sources: Sequence[KernelLike], order: str | None, pick: Pick | None) -> list[NamedKernel]:
    kernels = [named_kernel(source, order) for source in sources]
    if order is not None and not any(map(_takes_an_order, sources)):
        raise InputError(Argument("order"), " is for a model's weights, as in model.npz:conv1, or a .npy file's")
    if pick is None:
        return kernels
    if len(kernels) > 1:
        raise InputError(Argument("pick"), " picks from one bank; give one ", Argument("kernel"))
    return [kernels[0].picked(picked_indices(pick, len(kernels[0].bank)))]


def _takes_an_order(source: KernelLike) -> bool:
    if isinstance(source, str | os.PathLike):
        return has_stored_axes(os.fspath(source))
    return not isinstance(source, NamedKernel)


def kernel_files(sources: Sequence[KernelLike]) -> list[str | Path]:
    """Whatever may be a file among the kernels: each text as it is, and the model that it names."""
    texts = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    return [*texts, *(found[0] for found in map(model_and_tensor, texts) if found)]


def write_kernel_figure(source: KernelLike, kernel: NamedKernel, target: Path, image: Path | None) -> str:
    """Draw `kernel`, which was read from `source`, and return what the figure shows."""
    refuse_overwriting([*kernel_files([source]), *([image] if image else [])], [target])
    check_figure_name(target)
    from convlens.figures.kernel import MAX_ROWS, plot_kernel
    from convlens.figures.saving import save_figure

    is_sheet = len(kernel.bank) * kernel.channels > MAX_ROWS
    if is_sheet and image is not None:
        raise InputError(
            "this bank's figure has no before and after; ",
            Argument("pick"),
            " fewer kernels, or use ",
            Argument("maps_file"),
        )
    figure = plot_kernel(replace(kernel, name=printable(kernel.name)), None if image is None else _grey(image))
    save_figure(lambda: figure, target)
    return "a sheet of the kernels" if is_sheet else "weights, frequency response, before and after"


def _grey(image: Path) -> Pixels:
    with no_axes_option(), open_pages(image) as pages:
        if pages.total > 1:
            raise InputError(
                f"{image}: holds {pages.total} pages, and ",
                Argument("image"),
                " takes one; ",
                Argument("maps_file"),
                " has ",
                Argument("page"),
            )
        picture = pages.read(0)
    with about(image):
        return to_grey(picture)
