"""A matrix small enough to follow the window across it, cell by cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlens.kernels.text.reading import read_text
from convlens.kernels.weights import as_weights
from convlens.ops.convolution import conv
from convlens.web.fields import FieldError, field_errors
from convlens.web.request import ViewRequest
from convlens.web.typed import exact_texts
from convlens.web.window import cells_at, size_formula, window

# A bright block on a dark ground, so that edge kernels have something to find.
MATRIX = "1 1 1 2 2 1 0; 1 2 8 9 9 2 1; 0 1 9 9 8 1 1; 1 2 9 8 9 2 0; 2 1 3 2 2 1 1; 1 0 1 1 2 0 1"
_LONGEST_SIDE, _LONGEST_PADDED_SIDE = 16, 32


def steps(request: ViewRequest) -> dict[str, Any]:
    with field_errors("matrix"):
        matrix = as_weights(read_text(request.fields.text("matrix", MATRIX)))
        if matrix.ndim > 2 or max(matrix.shape) > _LONGEST_SIDE:
            raise ValueError(f"the input must be one matrix of up to {_LONGEST_SIDE} a side, not {matrix.shape}")
    rows, columns = grid = request.grid_on(matrix.shape)
    down, across = (np.arange(-axis.before, axis.size + axis.after) for axis in grid)
    if max(len(down), len(across)) > _LONGEST_PADDED_SIDE:
        raise FieldError(
            "padding",
            f"the padded input would be {len(down)} x {len(across)}, and this view shows {_LONGEST_PADDED_SIDE} a "
            "side; use less padding or a smaller kernel",
        )
    # The matrix is grey, which a kernel over colours meets with the sum of its channels.
    weights = request.weights(request.chosen).sum(axis=0)
    with field_errors(request.kernel_field):
        output = conv(matrix, weights, **request.sliding.arguments)[..., 0]
    step = request.fields.place("step", output.size)
    at = divmod(step, columns.out)
    applied = request.applied(request.chosen).sum(axis=0, keepdims=True)
    values, padded = cells_at(matrix[np.newaxis], down, across, grid, request.sliding)
    return {
        **window(matrix[np.newaxis], applied, grid, request.sliding, at),
        "sum": np.asarray(output[at]),
        "step": step,
        "label": request.summed_label,
        "input": {"values": values[0], "padded": padded},
        "cells": np.reshape(exact_texts(matrix), matrix.shape).tolist(),
        "output": output,
        "axes": [size_formula(rows), size_formula(columns)],
    }
