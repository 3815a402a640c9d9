"""A trained model as an ONNX graph: from pixels between 0 and 1, as (N, C, H, W), to each class's probability."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence

import numpy as np

from convlens.cpu.nn.formulas import HEIGHT, SLOPE
from convlens.geometry import Axis
from convlens.learn.data.preparation import Preparation
from convlens.learn.layers import connection_mask
from convlens.learn.model import LOGIT_SCALES, Model
from convlens.learn.passes import steps_after
from convlens.learn.steps.channels import NORM_EPSILON
from convlens.learn.steps.linear import LENGTH_EPSILON, Axes
from convlens.learn.storage import FACE_KEY, face_description
from convlens.networks.onnx.writing import Chain
from convlens.networks.sizes import SizedLayer
from convlens.plan.problem import Array

INPUT, OUTPUT, EMBEDDING = "pixels", "scores", "embedding"


def input_needed(form: Preparation) -> str:
    """What the caller must do to a picture, which the graph does not."""
    colours = {1: "grey", 3: "red, green and blue"}.get(form.channels, f"{form.channels} channels")
    stretched = "stretched to that size, bilinear with antialiasing"
    done = {
        "mark": "a light mark on black, centred as MNIST's digits are",
        "picture": f"the whole picture, {stretched}",
        "face": f"a face, cropped as in training and {stretched}",
    }[form.form]
    return f"float32 (N, {form.channels}, {form.height}, {form.width}), {colours} from 0 to 1: {done}"


def onnx_bytes(model: Model) -> bytes:
    form, last = model.preparation, model.layers[-1]
    chain, is_flat = Chain(INPUT, (form.channels, form.height, form.width)), False
    _prepare(chain, form)
    _sizeless(chain, "input", model.layers[0].layer.before)
    for sized in model.layers:
        layer, features, has_flat_features = sized.layer, chain.last, is_flat
        tensors = {
            name.rpartition(".")[2]: each
            for name, each in model.tensors.items()
            if name.rpartition(".")[0] == layer.name
        }
        if layer.kind == "cosine":
            _cosines(chain, sized, tensors["weight"])
            is_flat = True
        elif layer.kind in ("dense", "distance"):
            if not is_flat:
                chain.add(f"{layer.name}.flatten", "Flatten")
            _product(chain, sized, tensors)
            is_flat = True
        elif layer.kind == "batchnorm":
            constants = (
                tensors["weight"],
                tensors.get("bias", 0 * tensors["mean"]),
                tensors["mean"],
                tensors["variance"],
            )
            chain.add(layer.name, "BatchNormalization", *constants, epsilon=NORM_EPSILON)
        else:
            if is_flat:
                chain.add(f"{layer.name}.unflatten", "Reshape", [-1, sized.input.channels, 1, 1])
            _sliding(chain, sized, tensors)
            is_flat = False
        _sizeless(chain, layer.name, steps_after(layer, sized is last))
    if last.layer.kind in LOGIT_SCALES:
        chain.add("logits", "Mul", LOGIT_SCALES[last.layer.kind])
    if form.form == "mark":  # blank paper gets equal scores
        logits = chain.last
        chain.add("ink", "Flatten", first=INPUT)
        chain.add("ink.sum", "ReduceL1", axes=[1])
        chain.add("ink.any", "Sign")
        chain.add("logits.inked", "Mul", logits)
    chain.add("softmax", "Softmax", axis=1)
    chain.output(OUTPUT, [len(model.classes)])
    metadata = {"classes": json.dumps(model.classes), "input": input_needed(form), "network": model.notation}
    if form.form == "face":
        _embedding(chain, model, features, has_flat_features)
        metadata[FACE_KEY] = json.dumps(face_description(model))
    return chain.model_bytes(model.name, metadata)


def _embedding(chain: Chain, model: Model, features: str, is_flat: bool) -> None:
    """A second output, from the last layer's input."""
    if not is_flat:
        features = chain.add("embedding.by_pixel", "Transpose", first=features, perm=[0, 2, 3, 1])
    chain.add("embedding.flatten", "Flatten", first=features)
    chain.add("embedding.centred", "Sub", model.tensors["embedding.centre"])
    chain.add("embedding.scaled", "Mul", model.tensors["embedding.scale"])
    chain.add("embedding.unit", "LpNormalization", axis=1)
    chain.output(EMBEDDING, model.tensors["embedding.centre"].shape)


def _prepare(chain: Chain, form: Preparation) -> None:
    if form.form == "face":
        for stage in ("rough", "fine"):  # the second takes out the rounding of the first, so a flat picture stays 0
            pixels = chain.last
            chain.add(f"input.{stage}", "Sub", chain.add("input.mean", "ReduceMean", axes=[1, 2, 3]), first=pixels)
        centred = chain.last
        chain.add("input.square", "Mul", centred)
        chain.add("input.variance", "ReduceMean", axes=[1, 2, 3])
        chain.add("input.floor", "Max", 1e-20)
        chain.add("input.standard", "Div", chain.add("input.deviation", "Sqrt"), first=centred)
    if form.margin:
        chain.add("input.margin", "Pad", [0, 0, form.margin, form.margin] * 2)
    chain.add("input.scale", "Mul", float(form.scale))
    chain.add("input.offset", "Add", float(form.offset))


def _sizeless(chain: Chain, layer: str, steps: Sequence[str]) -> None:
    for step in steps:
        if step == "tanh":
            chain.add(f"{layer}.slope", "Mul", SLOPE)
            chain.add(f"{layer}.tanh", "Tanh")
            chain.add(f"{layer}.height", "Mul", HEIGHT)
        elif step == "softmax":
            chain.add(f"{layer}.softmax", "Softmax", axis=1)
        elif step != "dropout":
            chain.add(f"{layer}.{step}", step.title())


def _product(chain: Chain, sized: SizedLayer, tensors: dict[str, Array]) -> None:
    name, is_dense = sized.layer.name, sized.layer.kind == "dense"
    columns = tensors["weight" if is_dense else "targets"].reshape(*sized.input, -1)
    rows = columns.transpose(3, 2, 0, 1).reshape(sized.output.channels, -1)  # their inputs now run C, H, W
    if is_dense:
        chain.add(name, "Gemm", rows, *_bias(tensors), transB=1)
    else:
        features, squares = chain.last, chain.add(f"{name}.length", "ReduceSumSquare", axes=[1])
        chain.add(f"{name}.products", "Gemm", -2 * rows, (rows * rows).sum(axis=1), first=features, transB=1)
        chain.add(name, "Add", squares)


def _cosines(chain: Chain, sized: SizedLayer, weight: Array) -> None:
    """With unit vectors at each position, the mean cosine is one product."""
    name, features = sized.layer.name, chain.last
    chain.add(f"{name}.square", "ReduceSumSquare", axes=[1])
    chain.add(f"{name}.floor", "Add", LENGTH_EPSILON)
    chain.add(f"{name}.unit", "Div", chain.add(f"{name}.length", "Sqrt"), first=features)
    chain.add(f"{name}.flatten", "Flatten")
    units = weight / np.sqrt(np.square(weight).sum(axis=2, keepdims=True) + LENGTH_EPSILON)
    chain.add(name, "Gemm", units.reshape(-1, sized.output.channels).T / math.prod(sized.input[:2]), transB=1)


def _bias(tensors: dict[str, Array]) -> list[Array]:
    return [tensors["bias"]] if "bias" in tensors else []


def _sliding(chain: Chain, sized: SizedLayer, tensors: dict[str, Array]) -> None:
    layer, axes, channels = sized.layer, sized.axes, sized.input.channels
    if axes is None:
        chain.add(layer.name, "GlobalAveragePool")
        return
    taps, pads = [axis.taps for axis in axes], [axis.before for axis in axes] + [axis.after for axis in axes]
    window = {"kernel_shape": taps, "strides": layer.stride}
    if layer.kind == "local":
        _local(chain, sized, axes, tensors)
    elif layer.kind == "maxpool":
        _maximum(chain, layer.name, axes)
    elif layer.kind == "avgpool" and not any(pads) and layer.dilation == (1, 1):
        chain.add(layer.name, "AveragePool", **window)  # type: ignore[arg-type]
    else:
        if layer.kind == "conv":
            weight, groups = tensors["weight"] * (connection_mask(sized) if layer.connections else 1), layer.groups
        else:  # a sum or a mean is a flat kernel on each channel
            weight, groups = np.full((*taps, 1, channels), tensors.get("weight", 1 / math.prod(taps))), channels
        options = {**window, "pads": pads, "dilations": layer.dilation, "group": groups}
        chain.add(layer.name, "Conv", weight.transpose(3, 2, 0, 1), *_bias(tensors), **options)  # type: ignore[arg-type]


def _pad(chain: Chain, name: str, axes: Axes, value: float) -> None:
    rows, columns = axes
    chain.add(f"{name}.pad", "Pad", [0, 0, rows.before, columns.before, 0, 0, rows.after, columns.after], value)


def _cells(axis: Axis) -> Array:
    """(outputs, taps): where each tap lies on the padded axis."""
    cells: Array = np.add.outer(np.arange(axis.out) * axis.stride, np.arange(axis.taps) * axis.dilation)
    return cells


def _maximum(chain: Chain, name: str, axes: Axes) -> None:
    down, across = (((_cells(axis) >= axis.before) & (_cells(axis) < axis.before + axis.size)).any(1) for axis in axes)
    has_pixels, pads = np.outer(down, across), [axis.before for axis in axes] + [axis.after for axis in axes]
    if not has_pixels.all() or any(max(axis.before, axis.after) >= axis.taps for axis in axes):  # MaxPool refuses these
        _pad(chain, name, axes, float(np.finfo(np.float32).min))
        pads = [0] * 4
    taps, strides, dilations = zip(*((axis.taps, axis.stride, axis.dilation) for axis in axes), strict=True)
    chain.add(name, "MaxPool", kernel_shape=taps, strides=strides, dilations=dilations, pads=pads)
    if not has_pixels.all():
        chain.add(f"{name}.empty", "Mul", has_pixels.astype(np.float32))


def _local(chain: Chain, sized: SizedLayer, axes: Axes, tensors: dict[str, Array]) -> None:
    """ONNX has no such operator. Each position's window is gathered, and meets that position's matrix."""
    name, groups, channels = sized.layer.name, sized.layer.groups, sized.input.channels
    height, width, filters = sized.output
    rows, columns = (axis.before + axis.size + axis.after for axis in axes)
    pixels = (_cells(axes[0])[:, None, :, None] * columns + _cells(axes[1])[:, None]).reshape(height * width, -1)
    positions, terms = len(pixels), pixels.shape[1] * channels // groups
    _pad(chain, name, axes, 0.0)
    chain.add(f"{name}.groups", "Reshape", [-1, groups, channels // groups, rows * columns])
    chain.add(f"{name}.windows", "Gather", pixels, axis=3)
    chain.add(f"{name}.by_position", "Transpose", perm=[3, 1, 0, 4, 2])
    chain.add(f"{name}.terms", "Reshape", [positions, groups, -1, terms])
    chain.add(
        f"{name}.products", "MatMul", tensors["weight"].reshape(terms, positions, groups, -1).transpose(1, 2, 0, 3)
    )
    chain.add(f"{name}.by_picture", "Transpose", perm=[2, 1, 3, 0])
    chain.add(f"{name}.maps", "Reshape", [-1, filters, height, width])
    chain.add(name, "Add", np.moveaxis(tensors.get("bias", np.zeros((1, 1, 1))), 2, 0))
