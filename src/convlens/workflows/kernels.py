"""The kernels that a workflow is given, and the figure of one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from convlens.errors import Argument, InputError, InputTypeError, about
from convlens.images.grey import to_grey
from convlens.images.picture import Pixels
from convlens.images.reading import open_pages
from convlens.kernels import NamedKernel, Separable
from convlens.kernels.analysis import is_zero_sum
from convlens.kernels.lookup import KernelLike, any_kernel, has_stored_axes, model_and_tensor
from convlens.kernels.named import SingleKernel
from convlens.kernels.weights import check_real_2d
from convlens.ops.arguments import flag
from convlens.workflows.options import Pick, no_axes_option, picked_indices
from convlens.workflows.paths import check_figure_name, refuse_overwriting

if TYPE_CHECKING:
    from convlens.workflows.style import Style

AnyKernel: TypeAlias = NamedKernel | SingleKernel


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


def read_kernels(
    sources: Sequence[KernelLike], order: str | None, pick: Pick | None, normalize: bool = False
) -> list[NamedKernel]:
    """Real 2-D kernels and their banks."""
    if pick is not None and len(sources) > 1:
        raise InputError(Argument("pick"), " picks from one bank; give one ", Argument("kernel"))
    return [kernel.named() for kernel in _read(sources, order, pick, normalize)]


def read_any(source: KernelLike, order: str | None, pick: Pick | None, normalize: bool) -> AnyKernel:
    """As `read_kernels` for one, unless it is surely a 3-D kernel."""
    (kernel,) = _read([source], order, pick, normalize)
    return kernel if _is_volume(kernel) else kernel.named()


def _is_volume(kernel: AnyKernel) -> bool:
    return isinstance(kernel, SingleKernel) and kernel.weights.ndim == 3 and kernel.weights.dtype.kind != "c"


def read_chain(sources: Sequence[KernelLike], order: str | None, pick: Pick | None, normalize: bool) -> list[AnyKernel]:
    """For filtering, which takes no bank but a gradient pair. So any other bare array of three axes is 3-D."""
    chain = []
    for kernel in _read(sources, order, pick, False):
        if isinstance(kernel, SingleKernel):
            if not _is_volume(kernel):
                check_real_2d(kernel.name, kernel.weights.ndim, kernel.weights.dtype)
        elif kernel.is_bare and kernel.weights.ndim == 3 and len(kernel.bank) > 1 and not kernel.is_gradient_pair:
            kernel = SingleKernel(kernel.name, kernel.weights, is_bare=True)
        chain.append(kernel)
    return _normalised(chain) if flag(normalize, "normalize") else chain


def _read(sources: Sequence[KernelLike], order: str | None, pick: Pick | None, normalize: bool) -> list[AnyKernel]:
    kernels = [any_kernel(source, order) for source in sources]
    if order is not None and not any(map(_takes_an_order, sources)):
        raise InputError(Argument("order"), " is for a model's weights, as in model.npz:conv1, or a .npy file's")
    if pick is not None:
        banks = [n for n, each in enumerate(kernels) if isinstance(each, NamedKernel) and each.weights.ndim > 2]
        if len(kernels) > 1 and len(banks) != 1:
            raise InputError(Argument("pick"), " picks from one bank; give one ", Argument("kernel"), " that is a bank")
        place = banks[0] if banks else 0
        bank = kernels[place].named()
        kernels[place] = bank.picked(picked_indices(pick, len(bank.bank)))
    return _normalised(kernels) if flag(normalize, "normalize") else kernels


def _normalised(kernels: list[AnyKernel]) -> list[AnyKernel]:
    """Each kernel over its sum. Those that sum to zero stay as they are, unless that would leave all so."""
    members = [list(each.bank) if isinstance(each, NamedKernel) else [each.weights] for each in kernels]
    if all(is_zero_sum(weights) for bank in members for weights in bank):
        raise InputError(
            Argument("normalize"),
            f" divides by the sum of the weights, and {kernels[0].name} sums to zero; leave it out",
        )
    results: list[AnyKernel] = []
    for kernel, bank in zip(kernels, members, strict=True):
        scaled: Any = [weights if is_zero_sum(weights) else _over_sum(weights) for weights in bank]
        is_bank = isinstance(kernel, NamedKernel) and kernel.weights.ndim > 2
        results.append(replace(kernel, weights=np.stack(scaled) if is_bank else scaled[0]))
    return results


def _over_sum(weights: Pixels | Separable) -> Pixels | Separable:
    if isinstance(weights, Separable):
        return Separable(*(factor / factor.sum() for factor in weights.factors))
    return np.asarray(weights / weights.sum())


def _takes_an_order(source: KernelLike) -> bool:
    if isinstance(source, str | os.PathLike):
        return has_stored_axes(os.fspath(source))
    return not isinstance(source, NamedKernel | Separable)


def kernel_files(sources: Sequence[KernelLike]) -> list[str | Path]:
    """Whatever may be a file among the kernels: each text as it is, and the model that it names."""
    texts = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    return [*texts, *(found[0] for found in map(model_and_tensor, texts) if found)]


def write_kernel_figure(source: KernelLike, kernel: NamedKernel, target: Path, image: Path | None, style: Style) -> str:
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
    figure = plot_kernel(
        kernel, None if image is None else _grey(image), **style.for_panels(len(kernel.bank), "kernel")._asdict()
    )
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
