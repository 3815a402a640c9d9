"""`maps_file`: a picture's feature maps under kernels or in a model's layer, as a figure or as numbers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from convlens.errors import Argument, Message, printable
from convlens.images.old_sidecars import refuse_old_sidecars
from convlens.images.picture import Picture
from convlens.images.writing import write_pages
from convlens.kernels.lookup import KernelLike
from convlens.workflows import options, paths
from convlens.workflows.kernels import kernel_files, kernel_list, read_kernels
from convlens.workflows.map_figures import wants_figure, write_layer_figure
from convlens.workflows.mapping import Units
from convlens.workflows.maps_job import MapsJob
from convlens.workflows.options import Pick, Progress
from convlens.workflows.paths import PathLike
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.running import dask_client

if TYPE_CHECKING:
    from convlens.workflows.models import LayerMaps, PerChannel
    from convlens.workflows.network_sizes import InputSize

DEFAULT_SLIDING = Sliding(padding="valid", border="constant")


class WrittenMaps(NamedTuple):
    target: Path
    shapes: list[tuple[int, int]]  # of each map
    preparation: str = ""  # what was done to the picture to fit a model
    notes: tuple[Message, ...] = ()  # what the output's values mean, where its file cannot say so


def maps_file(
    source: PathLike,
    target: PathLike,
    kernel: KernelLike | Sequence[KernelLike] | None = None,
    *,
    padding: Any = "valid",
    strides: Any = 1,
    dilations: Any = 1,
    border: str = "constant",
    fill: float | None = None,
    flip: bool = False,
    nodata: float | None = None,
    channel: int | None = None,
    page: int | None = None,
    axes: str | None = None,
    units: Units | None = None,
    scheduler: str | None = None,
    order: str | None = None,
    pick: Pick | None = None,
    model: PathLike | None = None,
    layer: str | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    input_size: InputSize | None = None,
    progress: Progress | None = None,
) -> WrittenMaps:
    """Write the feature maps of an image file of any size, as `convlens maps` does.

    The output appears whole or not at all, and an input is never overwritten.

    Parameters
    ----------
    source : str or path
        Read as grey, or as RGB for colour kernels.
    target : str or path
        A figure (.png, .svg, .pdf), or float32 numbers of shape (H', W', F) (.npy, .tif, .zarr).
    kernel : str, path, array, or a list of them, optional
        Anything that `kernel` reads; "edges" by default.
    padding, strides, dilations, border, fill, flip
        As in `conv`.
    nodata : float, optional
        The stored value of missing pixels, in place of the file's own.
    channel, page : int, optional
        One channel in place of grey, and the page of a stack. Both count from 0.
    axes : str, optional
        A letter for each axis of a file that does not name them, such as "zyx".
    units : "stored" or "scaled", optional
        By default white is scaled to 1, and signed integers stay as stored.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    order : str, optional
        The axes of the kernel's tensor, as in `kernel`.
    pick : int, ints, or text such as "0-7,12", optional
        Only these kernels or maps.
    model, layer, mean, std, input_size
        In place of `kernel`: a model's file, and the arguments of `open_model(model).maps`.
    progress : callable, optional
        Gets the share of the work that is done, from 0 to 1. An exception in it stops the job.

    Returns
    -------
    WrittenMaps
        The `target`, the `shapes` of the maps, and `notes` such as a calibration that a `.npy` cannot hold.
    """
    source, target = paths.as_path(source, "source"), paths.as_path(target, "target")
    sliding = Sliding.checked(padding, strides, dilations, "constant" if border is None else border, fill, flip)
    page, channel = options.whole_number("page", page), options.whole_number("channel", channel)
    nodata, progress = options.number("nodata", nodata), options.callback("progress", progress)
    chosen = (f"{name} {index}" for name, index in (("page", page), ("channel", channel)) if index is not None)
    title = printable(", ".join([source.name, *chosen]))
    refuse_old_sidecars(target)

    if model is None:
        of_models = {"layer": layer, "mean": mean, "std": std, "input_size": input_size}
        options.refuse_given(of_models, " goes with ", Argument("model"))
        sources = kernel_list("edges" if kernel is None else kernel)
        kernels = read_kernels(sources, order, pick)
        paths.refuse_overwriting([source, *kernel_files([] if kernel is None else sources)], [target])
        units = None if units is None else cast(Units, options.one_of("units", units, ("stored", "scaled")))
        job = MapsJob(source, target, kernels, sliding, title)
        with dask_client(scheduler) as client:
            shapes, notes = job.run(axes, page, channel, nodata, units, client, progress)
        written = WrittenMaps(target, shapes, notes=notes)
    else:
        from convlens.workflows.model_inputs import ModelInput
        from convlens.workflows.models import LayerRequest, open_model

        of_kernels = {"kernel": kernel, "order": order, "scheduler": scheduler, "fill": fill, "units": units}
        changed = {name: each for name, each in sliding.arguments.items() if each != getattr(DEFAULT_SLIDING, name)}
        options.refuse_given(
            of_kernels | changed, " does not go with ", Argument("model"), ", whose layers run as they are"
        )
        paths.refuse_overwriting([source, paths.as_path(model, "model")], [target])
        as_figure, opened = wants_figure(target), open_model(model)
        picture = ModelInput.read(source, page, channel, nodata, axes, opened.channels)
        maps = opened.layer_maps(picture, LayerRequest(layer, mean, std, input_size))
        written = _write_layer(target, maps, pick, title, as_figure=as_figure)
    progress(1.0)
    return written


def _write_layer(target: Path, layer: LayerMaps, pick: Pick | None, title: str, *, as_figure: bool) -> WrittenMaps:
    height, width, count = layer.maps.shape
    indices = options.picked_indices(pick, count)
    if as_figure:
        write_layer_figure(target, layer, indices, title)
    else:
        write_pages(target, [Picture(layer.maps if pick is None else layer.maps[..., indices])])
    return WrittenMaps(target, [(height, width)] * len(indices), layer.preparation)
