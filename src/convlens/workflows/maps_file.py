"""`maps_file`: a picture's feature maps under kernels or in a model's layer, as a figure or as numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from convlens.errors import Argument, Message
from convlens.images.formats import BY_SUFFIX, output_name, suffix_of
from convlens.images.old_sidecars import refuse_old_sidecars
from convlens.images.picture import Picture
from convlens.images.writing import write_pages
from convlens.kernels.lookup import KernelLike
from convlens.workflows import batch, options, paths
from convlens.workflows.batch import Naming, Resources, Task
from convlens.workflows.kernels import kernel_files, kernel_list, read_kernels
from convlens.workflows.map_figures import SUFFIXES, wants_figure, write_layer_figure
from convlens.workflows.mapping import Units
from convlens.workflows.maps_job import MapsJob
from convlens.workflows.options import Pick, Progress
from convlens.workflows.paths import PathLike
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.running import dask_client
from convlens.workflows.streams import FileLike
from convlens.workflows.style import Style

if TYPE_CHECKING:
    from convlens.workflows.models import LayerMaps, PerChannel
    from convlens.workflows.network_sizes import InputSize

DEFAULT_SLIDING = Sliding(padding="valid", border="constant")


class WrittenMaps(NamedTuple):
    target: Path
    shapes: list[tuple[int, int]]  # of each map
    preparation: str = ""  # what was done to the picture to fit a model
    notes: tuple[Message, ...] = ()  # what the output's values mean, where its file cannot say so
    source: Path = Path()
    error: Exception | None = None
    skipped: bool = False  # its output was there already


def maps_file(
    source: FileLike | Iterable[FileLike],
    target: FileLike,
    kernel: KernelLike | Sequence[KernelLike] | None = None,
    *,
    padding: Any = "valid",
    strides: Any = 1,
    dilations: Any = 1,
    border: str = "constant",
    fill: float | None = None,
    flip: bool = False,
    normalize: bool = False,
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
    cmap: Any = None,
    title: str | None = None,
    labels: Sequence[str] | None = None,
    format: str | None = None,
    recursive: bool = False,
    skip_existing: bool = False,
    progress: Progress | None = None,
    on_file: Callable[[WrittenMaps], object] | None = None,
) -> Any:
    """Write the feature maps of image files of any size, as `convlens maps` does.

    The output appears whole or not at all, and an input is never overwritten.

    Parameters
    ----------
    source : str, path, binary file, or an iterable of names
        As in `filter_file`. Each picture is read as grey, or as RGB for colour kernels.
    target : str, path or binary file
        A figure (.png, .svg, .pdf), or float32 numbers of shape (H', W', F) (.npy, .tif, .fits, .zarr).
        Or a folder, or "-" for standard output.
    kernel : str, path, array, or a list of them, optional
        Anything that `kernel` reads; "edges" by default.
    padding, strides, dilations, border, fill, flip
        As in `conv`.
    normalize : bool
        Divide each kernel by its sum.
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
    cmap, title, labels
        Of a figure, as in `plot_maps`.
    format : str, optional
        For a folder or a stream: a suffix such as "npy", in place of "png".
    recursive, skip_existing, progress, on_file
        As in `filter_file`.

    Returns
    -------
    WrittenMaps, or a list of them for an iterable, a folder or a pattern
        The `target`, the `shapes` of the maps, and `notes` such as a calibration that a `.npy` cannot hold.
    """
    sliding = Sliding.checked(padding, strides, dilations, "constant" if border is None else border, fill, flip)
    page, channel = options.whole_number("page", page), options.whole_number("channel", channel)
    nodata, style = options.number("nodata", nodata), Style(cmap, title, labels)
    progress, on_file = options.callback("progress", progress), options.callback("on_file", on_file)
    chosen = [f"{name} {index}" for name, index in (("page", page), ("channel", channel)) if index is not None]

    if model is None:
        of_models = {"layer": layer, "mean": mean, "std": std, "input_size": input_size}
        options.refuse_given(of_models, " goes with ", Argument("model"))
        sources = kernel_list("edges" if kernel is None else kernel)
        kernels, others = read_kernels(sources, order, pick, normalize), kernel_files([] if kernel is None else sources)
        units = None if units is None else cast(Units, options.one_of("units", units, ("stored", "scaled")))
    else:
        of_kernels = {"kernel": kernel, "order": order, "scheduler": scheduler, "fill": fill, "units": units}
        changed = {name: each for name, each in sliding.arguments.items() if each != getattr(DEFAULT_SLIDING, name)}
        given = of_kernels | changed | {"normalize": normalize or None}
        options.refuse_given(given, " does not go with ", Argument("model"), ", whose layers run as they are")
        others = [paths.as_path(model, "model")]

    plan = batch.planned(source, target, _naming(format), others, recursive=recursive, skip_existing=skip_existing)
    with plan as files, dask_client(scheduler) as client:
        first = next(iter(files.files.items()))
        if not (as_figure := wants_figure(first[1])):
            options.refuse_given(style._asdict(), " is for a figure, and these maps are written as numbers")

        def heading(source: Path) -> str:
            return ", ".join([files.streams.name_of(source) or source.name, *chosen])

        def under_kernels(source: Path, target: Path, resources: Resources) -> WrittenMaps:
            refuse_old_sidecars(target)
            job = MapsJob(source, target, kernels, sliding, heading(source), style)
            shapes, notes = job.run(axes, page, channel, nodata, units, client, resources)
            return WrittenMaps(target, shapes, notes=notes)

        def in_layer(source: Path, target: Path, resources: Resources) -> WrittenMaps:
            refuse_old_sidecars(target)
            picture = ModelInput.read(source, page, channel, nodata, axes, opened.channels)
            maps = opened.layer_maps(picture, LayerRequest(layer, mean, std, input_size))
            return _write_layer(target, maps, pick, heading(source), style if as_figure else None)

        if model is None:
            MapsJob(*first, kernels, sliding, "", style)  # what it refuses is said once, and not for each file
        else:
            from convlens.workflows.model_inputs import ModelInput
            from convlens.workflows.models import LayerRequest, open_model

            opened = open_model(model)
            if layer is None:
                in_layer(*first, Resources(progress))  # its error lists the layers
        # Matplotlib draws one figure at a time, and a model runs on every core.
        at_once = model is None and not as_figure
        task = Task(
            under_kernels if model is None else in_layer, partial(WrittenMaps, shapes=[]), "gave no maps", at_once
        )
        return batch.run(files, task, progress, on_file)


def _naming(format: str | None) -> Naming:
    suffix = options.suffix("format", format, SUFFIXES)

    def check(path: Path) -> None:
        wants_figure(path)
        own = suffix_of(path).lower()
        if suffix and BY_SUFFIX.get(own, own) != BY_SUFFIX.get(suffix, suffix):
            raise batch.contradiction(path, format)

    return Naming(partial(output_name, suffix=suffix or ".png"), check)


def _write_layer(target: Path, layer: LayerMaps, pick: Pick | None, title: str, style: Style | None) -> WrittenMaps:
    """As a figure in that `style`, or without one as numbers."""
    height, width, count = layer.maps.shape
    indices = options.picked_indices(pick, count)
    if style is not None:
        write_layer_figure(target, layer, indices, title, style)
    else:
        write_pages(target, [Picture(layer.maps if pick is None else layer.maps[..., indices])])
    return WrittenMaps(target, [(height, width)] * len(indices), layer.preparation)
