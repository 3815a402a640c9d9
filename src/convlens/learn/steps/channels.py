"""Steps that treat each channel by itself: activations, normalisation, pooling and dropout; and the softmax."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.compiler.ir import Value
from convlens.cpu.nn import formulas, pooling
from convlens.cpu.nn.pointwise import Formula, Pointwise, floats
from convlens.geometry import Axis
from convlens.learn.steps import Parameter, Step
from convlens.plan.problem import Array

DROPOUT_RATE = 0.4
# As in PyTorch: what is added to a variance, and a batch's share of the running statistics.
NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1


class _ByFormulas(Step):
    """A step that ends in an `activation`, or "" for none. Its loops are planned as they are first used."""

    def __init__(self, x: Array, y: Array, activation: str, channels: int) -> None:
        self.x, self.y, self._activation, self._channels = x, y, activation, channels
        self._loops: dict[object, Pointwise] = {}

    def _run(
        self,
        function: Callable[..., Sequence[Value]],
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        constants: Sequence[Array | float] = (),
        sums: int = 0,
    ) -> Array:
        if function not in self._loops:
            formula = Formula(function, len(inputs), len(outputs), len(constants), sums, (self._activation,))
            self._loops[function] = Pointwise(formula, self.x.size, self._channels, dispatch.host())
        return self._loops[function]([*inputs, *outputs], *constants)


class Activation(_ByFormulas):
    """Its backward pass also sums `bias_grad`, for the step before it. `y` may be `x`."""

    def __init__(self, x: Array, y: Array, activation: str, bias_grad: Array | None = None) -> None:
        super().__init__(x, y, activation, 1 if bias_grad is None else bias_grad.size)
        self._bias_grad = bias_grad

    def forward(self) -> None:
        if self._activation:
            self._run(formulas.activate, [self.x], [self.y])

    def backward(self, grad: Array, out: Array | None) -> None:
        sums = self._run(formulas.activate_gradient, [self.y, grad], [grad], sums=1)
        if self._bias_grad is not None:
            self._bias_grad[...] = sums.reshape(self._bias_grad.shape)


class Scaling(_ByFormulas):
    """A learned scale and bias for each channel."""

    def __init__(self, x: Array, activation: str, weight: Parameter, bias: Parameter | None) -> None:
        super().__init__(x, floats(x.shape), activation, x.shape[3])
        self._weight, self._bias = weight, bias or Parameter(np.zeros_like(weight.values), None)
        self._constants: tuple[Array | float, Array, Array] = 0, weight.values, self._bias.values

    def forward(self) -> None:
        self._run(formulas.affine, [self.x], [self.y], self._constants)

    def backward(self, grad: Array, out: Array | None) -> None:
        self._keep(*self._run(formulas.affine_gradient, [self.x, grad], [grad], self._constants, 2))

    def _keep(self, of_bias: Array, of_weight: Array) -> None:
        for parameter, found in ((self._bias, of_bias), (self._weight, of_weight)):
            if parameter.grad is not None:
                parameter.grad[...] = found


class BatchNorm(Scaling):
    """In training it uses the batch's mean and variance, and moves the running ones towards them."""

    def __init__(
        self, x: Array, activation: str, weight: Parameter, bias: Parameter | None, mean: Array, variance: Array
    ) -> None:
        super().__init__(x, activation, weight, bias)
        self._mean, self._variance, self._count, self._batches = mean, variance, x.size // x.shape[3], 0

    def forward(self) -> None:
        mean, variance = (self._mean, self._variance) if self._weight.grad is None else self._statistics()
        self._inverse = 1 / np.sqrt(variance + NORM_EPSILON)
        self._constants = mean, self._weight.values * self._inverse, self._bias.values
        super().forward()

    def _statistics(self) -> tuple[Array, Array]:
        centre = self.x[0, self.x.shape[1] // 2, self.x.shape[2] // 2]
        offset, square = self._run(formulas.moments, [self.x], [], [centre], 2) / self._count
        mean, variance = centre + offset, np.maximum(square - offset * offset, 0)
        self._batches += 1
        share = max(NORM_MOMENTUM, 1 / self._batches)  # so that the starting values leave no trace in a short run
        self._mean += share * (mean - self._mean)
        self._variance += share * (variance * (self._count / (self._count - 1)) - self._variance)
        return mean, variance

    def backward(self, grad: Array, out: Array | None) -> None:
        total, moment = self._run(formulas.affine_sums, [self.x, grad], [], self._constants, 2)
        self._keep(total, moment * self._inverse)
        if out is not None:
            shares = total / self._count, moment * self._inverse**2 / self._count
            self._run(formulas.batchnorm_gradient, [self.x, grad], [grad], (*self._constants, *shares))


class Pooling(Step):
    in_place = False

    def __init__(self, x: Array, axes: tuple[Axis, Axis], reduction: str) -> None:
        self.x, self.y = x, floats((len(x), axes[0].out, axes[1].out, x.shape[3]))
        self._loops = pooling.Pooling(reduction, x.shape, *axes, dispatch.host())

    def forward(self) -> None:
        self._loops.forward(self.x, self.y)

    def backward(self, grad: Array, out: Array | None) -> None:
        if out is not None:
            self._loops.backward(self.x, grad, out)


class Dropout(Step):
    def __init__(self, x: Array, rng: np.random.Generator) -> None:
        self.x, self.y = x, floats(x.shape)
        self._draw = functools.partial(rng.random, x.shape, np.float32)

    def forward(self) -> None:
        self._factors = (self._draw() >= DROPOUT_RATE) / np.float32(1 - DROPOUT_RATE)
        np.multiply(self.x, self._factors, out=self.y)

    def backward(self, grad: Array, out: Array | None) -> None:
        grad *= self._factors


class Softmax(Step):
    """Over the channels of each pixel."""

    def __init__(self, x: Array) -> None:
        self.x, self.y = x, floats(x.shape)

    def forward(self) -> None:
        np.exp(self.x - self.x.max(axis=3, keepdims=True), out=self.y)
        self.y /= self.y.sum(axis=3, keepdims=True)

    def backward(self, grad: Array, out: Array | None) -> None:
        grad -= (grad * self.y).sum(axis=3, keepdims=True)
        grad *= self.y
