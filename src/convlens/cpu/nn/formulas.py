"""What training does to each value, as formulas for `pointwise`."""

from __future__ import annotations

import math

from convlens.cpu.compiler.ir import Value

# LeCun's scaled tanh, which takes 1 to 1.
HEIGHT, SLOPE = 1.7159, 2 / 3
SMALLEST_MOMENT = 1e-30


def _power_of_two(exponent: Value) -> Value:
    """To float32's precision, for exponents within 100 of zero."""
    shifted = exponent + 1.5 * 2**23  # its last bits now hold the nearest integer
    rest = exponent - (shifted - 1.5 * 2**23)
    series = rest.fn.value(0, rest.type)
    for power in reversed(range(7)):
        series = series.times_plus(rest, math.log(2) ** power / math.factorial(power))
    bits = (shifted.cast("bitcast", rest.type.integers()) + 127) << 23
    return series * bits.cast("bitcast", rest.type)


def _exp(x: Value, factor: float) -> Value:
    """Of `factor * x`, as far as an activation needs it."""
    exponent = x * (factor / math.log(2))
    return _power_of_two((exponent > 30).select(30, (exponent < -30).select(-30, exponent)))


def _activated(activation: str, x: Value) -> Value:
    if activation == "tanh":
        grown = _exp(x, 2 * SLOPE)
        return (grown - 1.0) * HEIGHT / (grown + 1.0)
    if activation == "sigmoid":
        return x.fn.value(1, x.type) / (_exp(x, -1) + 1.0)
    return x.at_least(0) if activation == "relu" else x


def _before(activation: str, y: Value, grad: Value) -> Value:
    """The gradient by an activation's input, from its output."""
    if activation == "tanh":
        return grad * (y * y).times_plus(-SLOPE / HEIGHT, SLOPE * HEIGHT)
    if activation == "sigmoid":
        return grad * y * (1.0 - y)
    return (y > 0).select(grad, 0) if activation == "relu" else grad


def activate(activation: str, x: Value) -> list[Value]:
    return [_activated(activation, x)]


def activate_gradient(activation: str, y: Value, grad: Value) -> list[Value]:
    """The gradient by the input, and its sum, which is the gradient of the bias before it."""
    return [_before(activation, y, grad)] * 2


def moments(_: str, x: Value, centre: Value) -> list[Value]:
    """About a `centre` near the mean, so that the variance does not cancel."""
    offset = x - centre
    return [offset, offset * offset]


def affine(activation: str, x: Value, centre: Value, scale: Value, bias: Value) -> list[Value]:
    return [_activated(activation, (x - centre).times_plus(scale, bias))]


def affine_sums(activation: str, x: Value, grad: Value, *constants: Value) -> list[Value]:
    """The gradients of `affine` by its bias and its scale. Its output is computed again, which spares a read."""
    inner = _before(activation, affine(activation, x, *constants)[0], grad)
    return [inner, inner * (x - constants[0])]


def affine_gradient(activation: str, x: Value, grad: Value, *constants: Value) -> list[Value]:
    """The gradient by the input, and then `affine_sums`."""
    sums = affine_sums(activation, x, grad, *constants)
    return [sums[0] * constants[1], *sums]


def batchnorm_gradient(activation: str, x: Value, grad: Value, *constants: Value) -> list[Value]:
    """`level` and `slope` are what reaches each input through the batch's mean and variance."""
    centre, scale, bias, level, slope = constants
    inner = affine_sums(activation, x, grad, centre, scale, bias)[0]
    return [(inner - (x - centre).times_plus(slope, level)) * scale]


def adam(weight: Value, mean: Value, square: Value, grad: Value, decay: Value, *constants: Value) -> list[Value]:
    """One step of AdamW, with its corrections for bias folded into `stride` and `epsilon`."""
    rate, stride, epsilon, mean_share, square_share = constants
    mean = (grad - mean).times_plus(mean_share, mean)
    square = (grad * grad - square).times_plus(square_share, square)
    weight -= weight * decay * rate + stride * mean / (square.intrinsic("sqrt") + epsilon)
    # What gets no gradient decays into subnormal numbers, which some CPUs multiply a hundred times slower.
    return [(each.intrinsic("fabs") < SMALLEST_MOMENT).select(0, each) for each in (weight, mean, square)]
