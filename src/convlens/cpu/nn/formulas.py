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


def scaled_tanh(x: Value) -> list[Value]:
    exponent = x * (2 * SLOPE / math.log(2))
    grown = _power_of_two((exponent > 30).select(30, (exponent < -30).select(-30, exponent)))
    return [(grown - 1.0) * HEIGHT / (grown + 1.0)]


def scaled_tanh_gradient(y: Value, grad: Value) -> list[Value]:
    return [grad * (y * y).times_plus(-SLOPE / HEIGHT, SLOPE * HEIGHT)]


def relu(x: Value) -> list[Value]:
    return [(x < 0).select(0, x)]


def relu_gradient(y: Value, grad: Value) -> list[Value]:
    return [(y > 0).select(grad, 0)]


def adam(weight: Value, mean: Value, square: Value, grad: Value, decay: Value, *constants: Value) -> list[Value]:
    """One step of AdamW, with its corrections for bias folded into `stride` and `epsilon`."""
    rate, stride, epsilon, mean_share, square_share = constants
    mean = (grad - mean).times_plus(mean_share, mean)
    square = (grad * grad - square).times_plus(square_share, square)
    weight -= weight * decay * rate + stride * mean / (square.intrinsic("sqrt") + epsilon)
    # What gets no gradient decays into subnormal numbers, which some CPUs multiply a hundred times slower.
    return [(each.intrinsic("fabs") < SMALLEST_MOMENT).select(0, each) for each in (weight, mean, square)]
