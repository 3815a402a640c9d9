"""`conv2d` and its two gradients as primitives of `autograd`. Each one's gradients are the other two."""

from __future__ import annotations

from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive

from convlens.ops import convolution, gradients
from convlens.plan.problem import Array


def conv2d(
    input: Any,
    filters: Any,
    strides: convolution.Steps = 1,
    padding: convolution.Padding = "valid",
    data_format: str = "NHWC",
    dilations: convolution.Steps = 1,
    *,
    bias: Any = None,
    border: str = "constant",
    fill: float = 0,
    flip: bool = False,
) -> Any:
    """`convlens.conv2d`, which `autograd` can differentiate by `input`, `filters` and `bias`, to any order."""
    options = {"strides": strides, "padding": padding, "data_format": data_format, "dilations": dilations}
    return _forward(input, filters, bias, **options, border=border, fill=fill, flip=flip)


def _convolve(input: Array, filters: Array, bias: Array | None, **options: Any) -> Array:
    return convolution.conv2d(input, filters, bias=bias, **options)


_forward = primitive(_convolve)
_grad_input = primitive(gradients.conv2d_grad_input)
_grad_filters = primitive(gradients.conv2d_grad_filters)


def channel_sums(batch: Any) -> Any:
    """Sum an NHWC batch over N, H and W. N goes first, since NumPy adds long rows far faster than short ones."""
    total = np if isinstance(batch, np.ndarray) else anp
    return total.sum(total.sum(batch, axis=0), axis=(0, 1))


def _grad_bias(grad: Any, bias: Any, data_format: str | None) -> Any:
    if anp.ndim(bias) == 0:
        return anp.sum(grad)
    return anp.sum(grad, axis=(0, 2, 3)) if data_format and data_format.upper() == "NCHW" else channel_sums(grad)


def _without_fill(options: dict[str, Any]) -> dict[str, Any]:
    """A constant fill has no derivative, so a perturbation of the input is padded with zeros."""
    return options | {"fill": 0}


defvjp(
    _forward,
    lambda _, x, w, b, **options: lambda g: _grad_input(anp.shape(x), w, g, **options),
    lambda _, x, w, b, **options: lambda g: _grad_filters(x, anp.shape(w), g, **options),
    lambda _, x, w, b, **options: lambda g: _grad_bias(g, b, options["data_format"]),
)
defvjp(
    _grad_input,
    lambda _, shape, w, g, **options: lambda dx: _grad_filters(dx, anp.shape(w), g, **_without_fill(options)),
    lambda _, shape, w, g, **options: lambda dx: _forward(dx, w, None, **_without_fill(options)),
    argnums=(1, 2),
)
defvjp(
    _grad_filters,
    lambda _, x, shape, g, **options: lambda dw: _grad_input(anp.shape(x), dw, g, **options),
    lambda _, x, shape, g, **options: lambda dw: _forward(x, dw, None, **options),
    argnums=(0, 2),
)
