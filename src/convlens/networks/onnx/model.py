"""A model that takes a picture: its input, its layers, and their sizes."""

from __future__ import annotations

import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray

from convlens.errors import Argument, InputError
from convlens.networks.onnx import axes, loading, running

MAX_VALUES = 500_000_000  # in one layer's output: 2 GB
_MOST_PICTURE_CHANNELS = 4
_KEEP_VALUES = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze")

Sides = tuple[int | None, ...]  # None is a size that may vary, or is unknown
Size = tuple[int, int, int]  # height, width, channels


class Input(NamedTuple):
    name: str
    letters: str  # such as NCHW
    sides: Sides
    dtype: np.dtype[Any]

    def side(self, letter: str) -> int | None:
        return self.sides[self.letters.index(letter)] if letter in self.letters else 1


class Step(NamedTuple):
    """A node whose output depends on the picture's values."""

    name: str
    node: onnx.NodeProto

    @property
    def attributes(self) -> dict[str, Any]:
        return {each.name: onnx.helper.get_attribute_value(each) for each in self.node.attribute}


class OnnxModel:
    """An ONNX file. Weights in other files are read when they are needed, and only from its folder."""

    def __init__(self, path: Path, *, external_data: bool = True) -> None:
        self.folder, self.proto = path.parent if external_data else None, loading.load(path)
        if self.proto.functions:
            try:
                self.proto = onnx.inliner.inline_local_functions(self.proto)
            except (RuntimeError, onnx.checker.ValidationError):
                raise ValueError("not a valid ONNX model: its functions cannot be expanded") from None
        graph = self.proto.graph
        nodes = [node for node in graph.node if node.output]
        loading.check_nodes(self.proto)
        uses = Counter(node.name for node in nodes)
        for node in nodes:
            if uses[node.name] > 1:  # it would name no layer, and the runtime refuses it
                node.name = ""
        self.constants = loading.constants(graph)
        known = axes.from_convolutions([node for node in nodes if node.input])
        self.input = self._find_input(known)
        self.data = {self.input.name}  # the tensors that depend on the picture's values
        working = []
        for node in nodes:
            if node.op_type not in ("Shape", "Size") and not self.data.isdisjoint(running.inputs_of(node)):
                self.data.update(filter(None, node.output))
                working.append(node)
        self.steps = [Step(node.name or node.output[0], node) for node in working]
        self._letters = axes.propagated(working, known | {self.input.name: self.input.letters}, self.data)

    def _find_input(self, known: dict[str, str]) -> Input:
        inputs = [each for each in self.proto.graph.input if each.name not in self.constants]
        for each in sorted(inputs, key=lambda each: len(_sides(each) or ()) != 4):
            sides, dtype = _sides(each) or (), loading.type_name(each.type.tensor_type.elem_type)
            if len(sides) not in (3, 4) or dtype not in ("float16", "float32", "float64", "uint8"):
                continue
            if letters := (len(sides) == 4 and known.get(each.name)) or axes.of_input(sides):
                return Input(each.name, letters, sides, np.dtype(dtype))
        found = ", ".join(f"{each.name!r} is {onnx.helper.printable_type(each.type)}" for each in inputs[:3])
        raise ValueError(
            f"no input is a picture, such as floats of (N, C, H, W) or (N, H, W, C); {found or 'it has none'}"
        )

    @property
    def channels(self) -> int:
        """The input's channels. If they may vary, the first convolution's, unless it reads stacked patches."""
        read = self._channels_read(self.steps) or 3
        return self._fixed_channels or (read if read <= _MOST_PICTURE_CHANNELS else 3)

    @property
    def _fixed_channels(self) -> int | None:
        direct = [step for step in self.steps if self.input.name in step.node.input[:1]]
        return self.input.side("C") or self._channels_read(direct)

    def _channels_read(self, steps: list[Step]) -> int | None:
        """The input channels of the first convolution among `steps`."""
        first = next((step for step in steps if step.node.op_type == "Conv"), None)
        weights = first and self.constants.get(first.node.input[1])
        return weights.dims[1] * first.attributes.get("group", 1) if first and weights and weights.dims[1:] else None

    def size(self, wanted: Size | None, otherwise: tuple[int, ...] | None = None) -> Size:
        """The input's size: the model's own as far as that is fixed, then `wanted`, then `otherwise`."""
        fixed = (self.input.side("H"), self.input.side("W"), self._fixed_channels)
        described = "x".join(str(side or letter) for side, letter in zip(fixed, "HWC", strict=True))
        if wanted and any(side not in (None, given) for side, given in zip(fixed, wanted, strict=True)):
            raise InputError(
                f"its input is fixed at {described}, unlike ",
                Argument("input_size"),
                "; export it with dynamic axes for others",
            )
        if wanted:
            return wanted
        height, width = (side or other for side, other in zip(fixed, (otherwise or (0, 0))[:2], strict=False))
        if not (height and width):
            raise InputError(
                f"its input, {described}, may have any size; give one, as in ", Argument("input_size", "224x224")
            )
        return height, width, self.channels

    def step(self, name: str) -> tuple[Step, str]:
        """The step that has, or gives a tensor of, that name, and that tensor."""
        found = {output: (step, output) for step in self.steps for output in step.node.output if output}
        found |= {step.name: (step, step.node.output[0]) for step in self.steps}
        if name in found:
            return found[name]
        names = [step.name for step in self.steps]
        close = [each for each in names if name in each][:1] or difflib.get_close_matches(name, names, n=1)
        shown = names if len(names) <= 12 else [*names[:10], "...", names[-1]]
        hint = f"did you mean {close[0]!r}?" if close else f"its {len(names)} layers are {', '.join(shown)}"
        raise ValueError(f"has no layer named {name!r}; {hint}")

    def shapes(self, size: Size) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor for an input of `size`, as far as it can be found."""
        shapes = self._inferred(size)
        # Some follow only from values that the graph computes, or from operators that only the runtime knows.
        outputs = [step.node.output[0] for step in self.steps]
        first_unsure = next(
            (n for n, step in enumerate(self.steps) if _inference_may_be_wrong(step, shapes)), len(outputs)
        )
        if unknown := [name for n, name in enumerate(outputs) if n >= first_unsure or name not in shapes]:
            try:
                self.check_fits(size, shapes)
                results = self._runner(size, unknown)(np.zeros(size, self.input.dtype))
            except running.RunError:
                raise
            except ValueError:  # too large, or its weights or an operator are missing
                return shapes
            shapes |= {name: each.shape for name, each in zip(unknown, results, strict=True) if hasattr(each, "shape")}
        return shapes

    def feature_outputs(self, size: Size) -> list[str]:
        """The outputs that are neither labels, single numbers, nor a classifier's probabilities."""
        shapes, makers = self._inferred(size), {name: step.node for step in self.steps for name in step.node.output}

        def holds_features(output: onnx.ValueInfoProto) -> bool:
            node = makers.get(output.name)
            while node and node.op_type in _KEEP_VALUES:
                node = makers.get(node.input[0], onnx.NodeProto())
            is_float = "float" in loading.type_name(output.type.tensor_type.elem_type)
            is_single = output.name in shapes and math.prod(shapes[output.name]) <= (self.input.side("N") or 1)
            return node is not None and "Softmax" not in node.op_type and is_float and not is_single

        return [each.name for each in self.proto.graph.output if holds_features(each)]

    def check_fits(
        self, size: Size, shapes: dict[str, tuple[int, ...]] | None = None, limit: int | None = None
    ) -> None:
        """Refuse an input whose layers would fill the memory."""
        shapes, limit = shapes or self._inferred(size), limit or MAX_VALUES
        if (most := max(math.prod(shapes.get(name, ())) for name in self.data)) > limit:
            raise InputError(
                f"at {size[0]} x {size[1]} a layer gives {most:,} values, over the limit of {limit:,}; "
                "give a smaller size with ",
                Argument("input_size"),
            )

    def mapper(self, size: Size, tensor: str) -> Callable[[NDArray[Any]], NDArray[np.floating[Any]]]:
        """Gives the values of `tensor` as (H', W', F), for inputs of that `size` in the model's units."""
        run = self._runner(size, [tensor])
        return lambda pixels: self._planes(tensor, *run(pixels))

    def _planes(self, tensor: str, result: Any) -> NDArray[np.floating[Any]]:
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "biuf" or not result.size:
            raise ValueError(f"{tensor!r} holds no array of numbers; name another layer")
        images, height, width, count = self.as_maps(tensor, result.shape)
        if result.ndim == 4:
            result = result.transpose([self.letters_of(tensor).index(letter) for letter in "NCHW"])
        planes = result.reshape(images, count, height, width)[0]
        return np.ascontiguousarray(planes.transpose(1, 2, 0), np.result_type(result.dtype, np.float32))

    def as_maps(self, tensor: str, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        """(images, height, width, maps). Where a layer has enlarged the batch axis, the extra entries count as maps."""
        images, height, width, count = axes.as_maps(shape, self.letters_of(tensor))
        batch = math.gcd(images, self.input.side("N") or 1)
        return batch, height, width, count * images // batch

    def weights(self, step: Step) -> NDArray[Any] | None:
        """A convolution's weights as (F, kh, kw, C), if they are stored as they are used."""
        stored = self.constants.get(step.node.input[1]) if step.node.op_type == "Conv" else None
        if stored is None or len(stored.dims) != 4:
            return None
        return loading.values_of(stored, self.folder).transpose(0, 2, 3, 1)

    def kernels(self, step: Step) -> NDArray[Any] | None:
        """Its `weights`, if each filter can be drawn as one picture."""
        if (weights := self.weights(step)) is None:
            return None
        is_colour = weights.shape[3] == 3 == self.channels and step.attributes.get("group", 1) == 1
        return weights.astype(np.float64) if weights.shape[3] == 1 or is_colour else None

    def letters_of(self, tensor: str) -> str:
        """The axis order of a 4-D tensor. Where the graph does not show it, the input's."""
        return self._letters.get(tensor) or self._letters.get(self.input.name, "NCHW")

    def _input_shape(self, size: Size) -> list[int]:
        sides = dict(zip("HWCN", (*size, self.input.side("N") or 1), strict=True))
        return [sides[letter] for letter in self.input.letters]

    def _runner(self, size: Size, tensors: list[str]) -> Callable[[NDArray[Any]], list[Any]]:
        run = running.runner(self.proto, self.folder, self._feed(np.zeros(size, self.input.dtype)), tensors)
        return lambda pixels: run(self._feed(pixels))

    def _feed(self, pixels: NDArray[Any]) -> running.Feed:
        height, width, channels = pixels.shape
        letters = self.input.letters
        present = [letter for letter in "NHWC" if letter in letters]
        batch = pixels[np.newaxis].reshape([(1, *pixels.shape)["NHWC".index(letter)] for letter in present])
        batch = batch.transpose([present.index(letter) for letter in letters])
        batch = np.broadcast_to(batch, self._input_shape((height, width, channels)))
        return {self.input.name: np.ascontiguousarray(batch, self.input.dtype)}

    def _inferred(self, size: Size) -> dict[str, tuple[int, ...]]:
        outputs = [name for node in self.proto.graph.node for name in node.output]
        skeleton = running.subgraph(self.proto, outputs, without_weights=True)
        del skeleton.graph.output[:]
        for each in skeleton.graph.input:
            if each.name == self.input.name:
                for dim, side in zip(each.type.tensor_type.shape.dim, self._input_shape(size), strict=True):
                    dim.dim_value = side
        with suppress(onnx.shape_inference.InferenceError):
            skeleton = onnx.shape_inference.infer_shapes(skeleton, data_prop=True)
        return {name: tuple(each.dims) for name, each in self.constants.items()} | dict(_known_shapes(skeleton.graph))


def _inference_may_be_wrong(step: Step, shapes: dict[str, tuple[int, ...]]) -> bool:
    """ONNX's shape inference wrongly counts a strided window that exceeds its input, or starts past its end."""
    if step.node.op_type not in axes.WINDOWED:
        return False
    given = step.attributes
    stride, window = max(given.get("strides") or [1]), min(given.get("kernel_shape") or [1])
    is_padded = any(given.get("pads", ())) or given.get("auto_pad", b"").startswith(b"SAME")
    may_start_outside = given.get("ceil_mode") and (is_padded or stride > window)
    return bool(may_start_outside or (stride > 1 and 1 in shapes.get(step.node.output[0], ())[2:]))


def _sides(value: onnx.ValueInfoProto) -> Sides | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)


def _known_shapes(graph: onnx.GraphProto) -> Iterator[tuple[str, tuple[int, ...]]]:
    for value in (*graph.input, *graph.value_info):
        if (sides := _sides(value)) is not None and None not in sides:
            yield value.name, tuple(filter(None, sides))
