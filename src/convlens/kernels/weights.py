"""What counts as a kernel: the one check on arrays that come from outside."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlens.kernels.limits import MAX_MAGNITUDE, check_size


def as_weights(values: ArrayLike, *, over_channels: bool = False) -> NDArray[np.float64]:
    """A float64 copy of `values` as (kh, kw) or (F, kh, kw), or `over_channels` with 4 axes. 1-D is one row."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"weights must be real numbers, not {array.dtype}")
    if array.ndim > 3 + over_channels or array.size == 0:
        raise ValueError(f"weights must be (kh, kw) or (F, kh, kw) and not empty, but are {array.shape}")
    check_size("the kernel", *array.shape)
    weights = np.array(array, dtype=np.float64, order="C", ndmin=2)
    if not np.isfinite(weights).all():
        where = tuple(np.argwhere(~np.isfinite(weights))[0].tolist())
        raise ValueError(f"weights must be finite, but the one at {where} is {weights[where]}")
    if (largest := max(weights.max(), -weights.min())) > MAX_MAGNITUDE:
        raise ValueError(f"a weight of size {largest:g} is over the limit of {MAX_MAGNITUDE:g}; scale them down")
    return weights
