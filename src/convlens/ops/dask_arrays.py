"""Dask arrays: one plan for the whole array, and a call on each chunk with its halo."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from convlens.cpu import dispatch
from convlens.geometry import Axis
from convlens.ops import arguments, call, halos, shapes
from convlens.ops.nd import call as nd
from convlens.ops.signature import Options
from convlens.plan.problem import Array
from convlens.plan.separable import Separable

# Padding may lengthen an outer chunk to twice the longest chunk, or to this. Beyond that it gets chunks of its own.
LONGEST_PADDED_CHUNK = 1024


class _Stretch(NamedTuple):
    """What one chunk of the result needs along one axis."""

    outputs: int | None  # None on the axes that the kernel does not slide along
    picker: halos.Picker = slice(None)
    padding: tuple[int, int] = (0, 0)


class _Source(NamedTuple):
    """Part of an input chunk, along one axis."""

    chunk: int
    part: slice = slice(None)
    share: float = 1


class _Recipe(NamedTuple):
    """All that travels to a worker, which plans tiles and compiles for its own CPU."""

    arrange: shapes.Arrange | None  # None for `filternd`
    sliding: tuple[int, ...]  # the axes that the options' padding is for
    weights: Array | Separable
    bias: Array | None
    options: Options


def _form(image: Any, name: str, out: Any) -> shapes.Form:
    if out is not None:
        raise TypeError(f"{name} is a Dask array, whose result is lazy; leave out= out, and call result.store(out)")
    if any(map(math.isnan, image.shape)):
        raise ValueError(f"{name} has chunks of unknown size; call {name}.compute_chunk_sizes() first")
    arguments.as_array(image._meta, name)
    strides = tuple(image.dtype.itemsize * math.prod(image.shape[axis + 1 :]) for axis in range(image.ndim))
    return image.shape, strides, image.dtype


def plan(
    arrange: shapes.Arrange, image: Any, weights: Array, bias: Array | None, out: Any, options: Options
) -> call.Call:
    """The call on the whole array, with every argument checked and no pixel computed."""
    form = _form(image, shapes.NAMES[arrange][0], out)
    whole = call.Call(arrange, form, weights.shape, None if bias is None else bias.shape, None, *options)
    if bias is not None:
        arguments.check_type(bias.dtype, "bias")
        arguments.finite(bias, "bias", whole.signature.compute)
    return whole


def plan_nd(array: Any, kernel: Array | Separable, out: Any, options: Options, name: str) -> nd.Call:
    return nd.prepare(_form(array, name, out), kernel, None, options, name=name)


def run(arrange: shapes.Arrange, image: Any, weights: Array, bias: Array | None, out: Any, given: Options) -> Any:
    whole = plan(arrange, image, weights, bias, out, given)
    arrangement, geometry = arrange(image.shape, weights.shape, given.axes), whole.geometry
    axes = arrangement.image_axes
    if "c" in axes and not arrangement.shared:
        image = image.rechunk({axes.index("c"): -1})
    options = given._replace(method=whole.explain(weights, bias).method, dtype=whole.signature.dtype)
    if options.axes == "auto":  # the whole array has settled it, and a chunk may have any shape
        options = options._replace(axes=-1)
    # Copies, since the caller may change the weights before the result is computed.
    recipe = _Recipe(
        arrange, tuple(map(axes.index, "yx")), weights.copy(), None if bias is None else bias.copy(), options
    )
    return _chunk_by_chunk(
        arrange.__name__, image, recipe, (geometry.rows, geometry.columns), geometry.borders, whole.shape
    )


def run_nd(array: Any, kernel: Array | Separable, out: Any, given: Options, name: str) -> Any:
    whole = plan_nd(array, kernel, out, given, name)
    method = whole.explain().method
    # A forced method would build the dense form of a kernel that is given by factors.
    options = given._replace(method=given.method if isinstance(kernel, Separable) else method, dtype=whole.dtype)
    recipe = _Recipe(None, whole.axes, kernel if isinstance(kernel, Separable) else kernel.copy(), None, options)
    return _chunk_by_chunk("filternd", array, recipe, whole.windows, whole.borders, whole.shape)


def _chunk_by_chunk(
    call_name: str, image: Any, recipe: _Recipe, windows: Sequence[Axis], borders: Sequence[str], shape: shapes.Shape
) -> Any:
    if _is_expression(image):
        image = image.optimize()  # which settles the names of its chunks
    weights = recipe.weights.factors if isinstance(recipe.weights, Separable) else recipe.weights
    name = f"{call_name}-{tokenize(image, weights, recipe.bias, repr(recipe.options))}"
    sliding, needs, chunks = dict(zip(recipe.sliding, zip(windows, borders, strict=True), strict=True)), [], []
    for axis, sizes in enumerate(image.chunks):
        if axis in sliding:
            outputs = _output_chunks(sliding[axis][0], sizes)
            needs.append([_needs(*sliding[axis], each, sizes) for each in outputs])
            chunks.append(tuple(map(len, outputs)))
        else:
            needs.append([(_Stretch(None), [_Source(chunk)]) for chunk, size in enumerate(sizes) if size])
            # Channels that are summed lie in one chunk, and give one of maps.
            chunks.append(tuple(filter(None, sizes)) if len(needs[-1]) > 1 else (shape[axis],))
    chunks += [(size,) for size in shape[len(chunks) :]]

    graph: dict[Any, Any] = {f"weights-{name}": DataNode(f"weights-{name}", recipe)}
    for index in np.ndindex(*map(len, needs)):
        stretches, sources = zip(*(needs[axis][chunk] for axis, chunk in enumerate(index)), strict=True)
        parts = [_part(graph, image.name, f"halo-{name}", each) for each in itertools.product(*sources)]
        key = (name, *index, *[0] * (len(shape) - len(index)))
        counts = tuple(map(len, sources))
        graph[key] = Task(key, _convolve, TaskRef(f"weights-{name}"), stretches, counts, List(*parts))
    return _as_array(graph, name, tuple(chunks), np.empty((0,) * len(shape), recipe.options.dtype), image)


def _is_expression(image: Any) -> bool:
    """Under Dask's `array.query-planning`, an array holds an expression in place of a graph."""
    return hasattr(image, "expr")


def _as_array(graph: dict[Any, Any], name: str, chunks: tuple[tuple[int, ...], ...], meta: Array, image: Any) -> Any:
    """The array whose chunks `graph` computes from those of `image`."""
    if not _is_expression(image):
        layers = HighLevelGraph.from_collections(name, graph, [image])
        return da.Array(layers, name, chunks, meta=meta)  # type: ignore[no-untyped-call]
    from_graph, _ = image.__dask_postpersist__()
    keys = [(name, *index) for index in np.ndindex(*map(len, chunks))]
    return from_graph({**image.__dask_graph__(), **graph}, meta, chunks, keys, name)


def _output_chunks(axis: Axis, sizes: tuple[int, ...]) -> list[range]:
    """An output goes with the chunk that holds its window's centre, so `"same"` keeps the chunks."""
    first_centre = (axis.span - 1) // 2 - axis.before
    cuts = -((first_centre - np.cumsum(sizes[:-1], dtype=np.intp)) // axis.stride)
    longest = max(2 * max(sizes), LONGEST_PADDED_CHUNK)
    return [
        range(first, min(first + longest, stop))
        for start, stop in itertools.pairwise([0, *cuts.clip(0, axis.out).tolist(), axis.out])
        for first in range(start, stop, longest)
    ]


def _needs(axis: Axis, border: str, outputs: range, sizes: tuple[int, ...]) -> tuple[_Stretch, list[_Source]]:
    before = axis.before - outputs.start * axis.stride
    after = axis.reach(len(outputs)) - before - axis.size
    if before >= 0 and after >= 0:  # with the whole axis at hand, the engine makes the border, however wide
        whole = [_Source(chunk, slice(0, size)) for chunk, size in enumerate(sizes) if size]
        return _Stretch(len(outputs), padding=(before, after)), whole
    halo, starts = halos.Halo.of(axis, border, outputs), np.cumsum([0, *sizes])
    distinct, sources = np.unique(halo.cells), []
    for run in halos.runs(distinct, starts):
        chunk = int(np.searchsorted(starts, run.start, side="right")) - 1
        start = int(starts[chunk])
        sources.append(
            _Source(chunk, slice(run.start - start, run.stop - start), (run.stop - run.start) / sizes[chunk])
        )
    return _Stretch(len(outputs), halos.picker(halo.cells, distinct), halo.padding), sources


def _part(graph: dict[Any, Any], image: str, name: str, sources: tuple[_Source, ...]) -> Any:
    """A thin part is cut out by a task of its own, so that the rest of its chunk neither travels nor stays."""
    source: Any = (image, *(each.chunk for each in sources))
    chunk, index = TaskRef(source), tuple(each.part for each in sources)
    if math.prod(each.share for each in sources) > 1 / 2:
        return Task(None, _view, chunk, index)
    key = (name, *source[1:], " ".join(f"{part.start}:{part.stop}" for part in index))
    graph[key] = Task(key, _copy, chunk, index)
    return TaskRef(key)


def _view(chunk: Any, index: tuple[slice, ...]) -> Array:
    return arguments.as_array(chunk, "chunk")[index]


def _copy(chunk: Any, index: tuple[slice, ...]) -> Array:
    return _view(chunk, index).copy()


def _convolve(recipe: _Recipe, stretches: tuple[_Stretch, ...], counts: tuple[int, ...], parts: list[Array]) -> Array:
    nested: list[Any] = parts
    for count in counts[:0:-1]:
        nested = [nested[first : first + count] for first in range(0, len(nested), count)]
    pixels = np.block(nested) if len(parts) > 1 else parts[0]
    for axis, stretch in enumerate(stretches):
        pixels = halos.picked(pixels, axis, stretch.picker)
    options = recipe.options._replace(padding=tuple(stretches[axis].padding for axis in recipe.sliding))
    with dispatch.alone():  # Dask's threads already fill the cores
        if recipe.arrange is None:
            result = nd.run(pixels, recipe.weights, None, options)
        else:
            arrays = (pixels, np.asarray(recipe.weights), recipe.bias, None)
            result = call.prepare(recipe.arrange, *arrays, options).run(*arrays)
    return result[tuple(slice(stretch.outputs) for stretch in stretches)]
