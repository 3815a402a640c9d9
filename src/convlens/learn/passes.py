"""The forward and backward passes through a network, planned once for a batch size."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from convlens.cpu.nn.pointwise import floats
from convlens.cpu.planning.tuning import CACHE_LINE
from convlens.geometry import Axis, round_up
from convlens.learn.layers import connection_mask
from convlens.learn.steps import Parameter, Step, channels, linear
from convlens.networks.layers import Layer
from convlens.networks.sizes import SizedLayer
from convlens.plan.problem import Array

ACTIVATIONS = ("relu", "tanh", "sigmoid")
_REDUCTIONS = {"maxpool": "max", "avgpool": "mean", "globalavgpool": "mean", "cosine": "mean", "subsample": "sum"}


def steps_after(layer: Layer, is_last: bool) -> tuple[str, ...]:
    """A softmax at the very end is left to the loss, and to the scores."""
    then = layer.then
    return then[:-1] if is_last and then[-1:] == ("softmax",) else then


def _inner_values(sized: SizedLayer) -> int:
    """A local layer's windows, or a cosine layer's outputs before their mean."""
    if sized.layer.kind == "cosine":
        return sized.input.height * sized.input.width * sized.output.channels
    if sized.layer.kind != "local" or sized.axes is None:
        return 0
    return sized.input.channels * math.prod(axis.out * axis.taps for axis in sized.axes)


def largest_output(network: Sequence[SizedLayer]) -> int:
    """The most values that one step gives for each picture."""
    return max(max(math.prod(sized.input), math.prod(sized.output), _inner_values(sized)) for sized in network)


def values_held(network: Sequence[SizedLayer]) -> int:
    """About how many values a pass holds for each picture."""
    total = math.prod(network[0].input) * (1 + 2 * len(network[0].layer.before))
    for sized in network:
        layer, outputs = sized.layer, math.prod(sized.output)
        total += outputs * (1 + (layer.kind == "subsample") + len(layer.then[1:]) + 2 * layer.then.count("dropout"))
        if layer.kind == "local" and sized.axes:
            padded = math.prod(axis.before + axis.size + axis.after for axis in sized.axes)
            total += 2 * padded * sized.input.channels + _inner_values(sized)
        elif layer.kind == "cosine":
            total += math.prod(sized.input) + 5 * _inner_values(sized)  # with the arrays of the loss
    return total


class Passes:
    """Fill `input`, and call `forward`. `outputs` then holds each layer's NHWC output, after its activation.

    The passes read `tensors` in place. With `grads`, which has an array for each learned tensor, they are for training,
    and `rng` draws the dropout. A last cosine layer then gives each position's cosines, in place of their mean.
    """

    def __init__(
        self,
        network: Sequence[SizedLayer],
        tensors: Mapping[str, Array],
        batch: int,
        grads: Mapping[str, Array] | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        self._tensors, self._grads, self._rng = tensors, grads or {}, rng
        self.input, self.outputs, self._steps = floats((batch, *network[0].input)), list[Array](), list[Step]()
        self._add_sizeless(network[0].layer.before)
        for sized, following in zip(network, [*network[1:], None], strict=True):
            then = steps_after(sized.layer, following is None)
            activation = then[0] if then and then[0] in ACTIVATIONS else ""
            is_centred = not then and following is not None and following.layer.kind == "batchnorm"
            if sized.layer.kind == "cosine" and following is None and grads is not None:
                self._steps.append(self._cosines(sized))  # the loss takes each position by itself
            else:
                self._add_layer(sized, activation, is_centred)
            self._add_sizeless(then[1:] if activation else then)
            self.outputs.append(self._last)
        self._backward = [] if grads is None else self._plan_backward()

    def forward(self) -> Array:
        with np.errstate(all="ignore"):  # the caller looks at the result
            for step in self._steps:
                step.forward()
        return self.outputs[-1]

    def backward(self, grad: Array) -> None:
        """From the gradient by the last output, fill `grads`."""
        first = self._backward[0][1]
        first[...] = grad.reshape(first.shape)
        with np.errstate(all="ignore"):
            for step, by_output, by_input in self._backward:
                step.backward(by_output, by_input)

    def _plan_backward(self) -> list[tuple[Step, Array, Array | None]]:
        """Each step with its two gradients. These take turns in two buffers, which so stay in the cache."""
        buffer, spare = floats((2, round_up(max(step.y.size for step in self._steps), CACHE_LINE)))
        plan = list[tuple[Step, Array, Array | None]]()
        for step in reversed(self._steps):
            by_output = buffer[: step.y.size].reshape(step.y.shape)
            if not step.in_place:
                buffer, spare = spare, buffer
            plan.append(
                (step, by_output, None if step is self._steps[0] else buffer[: step.x.size].reshape(step.x.shape))
            )
        return plan

    @property
    def _last(self) -> Array:
        return self._steps[-1].y if self._steps else self.input

    def _add_layer(self, sized: SizedLayer, activation: str, is_centred: bool) -> None:
        """If its output `is_centred` by a batch normalisation, a bias for each channel has no gradient."""
        layer, add = sized.layer, self._steps.append

        def parameter(name: str) -> Parameter:
            return Parameter(self._tensors[f"{layer.name}.{name}"], self._grads.get(f"{layer.name}.{name}"))

        bias = parameter("bias") if layer.bias else None
        if layer.kind == "cosine":
            add(self._cosines(sized))
        if layer.kind in _REDUCTIONS:
            whole = Axis(sized.input.height, sized.input.height), Axis(sized.input.width, sized.input.width)
            add(channels.Pooling(self._last, sized.axes or whole, _REDUCTIONS[layer.kind]))
        if layer.kind == "subsample":
            return add(channels.Scaling(self._last, activation, parameter("weight"), bias))
        if layer.kind == "batchnorm":
            running = parameter("mean").values, parameter("variance").values
            return add(channels.BatchNorm(self._last, activation, parameter("weight"), bias, *running))
        if layer.kind == "distance":
            add(linear.Distance(self._last, parameter("targets").values))
        elif layer.kind not in _REDUCTIONS:
            self._add_product(sized, parameter("weight"), bias.values if bias else None)
        bias_grad = bias.grad if bias and (layer.kind == "local" or not is_centred) else None
        if activation or bias_grad is not None:
            add(channels.Activation(self._last, self._last, activation, bias_grad))

    def _cosines(self, sized: SizedLayer) -> Step:
        name = f"{sized.layer.name}.weight"
        return linear.Cosine(self._last, Parameter(self._tensors[name], self._grads.get(name)))

    def _add_product(self, sized: SizedLayer, weight: Parameter, bias: Array | None) -> None:
        layer, axes = sized.layer, sized.axes
        if axes and layer.kind == "local":  # each position is then a group of its own
            self._steps.append(linear.Unfolding(self._last, axes, layer.groups))
        # As a convolution, such a layer's gradient would be mostly padding.
        is_whole = layer.window == sized.input[:2] and not any(axis.before or axis.after for axis in axes or ())
        if axes is None or layer.kind == "local" or (is_whole and layer.groups == 1 and not layer.connections):
            self._steps.append(linear.Dense(self._last, sized.output, weight, bias))
        else:
            mask = connection_mask(sized) if layer.connections else None
            self._steps.append(linear.Convolution(self._last, axes, weight, bias, mask))

    def _add_sizeless(self, names: Sequence[str]) -> None:
        for name in names:
            if name in ACTIVATIONS:
                self._steps.append(channels.Activation(self._last, floats(self._last.shape), name))
            elif name == "softmax":
                self._steps.append(channels.Softmax(self._last))
            elif self._rng:
                self._steps.append(channels.Dropout(self._last, self._rng))
