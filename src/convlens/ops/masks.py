"""Arrays that carry a mask of missing pixels: `numpy.ma`'s, and astropy's `Masked` and `NDData` kinds."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlens.plan.problem import Array


def has_mask(value: Any) -> bool:
    """A data frame's `mask` is a method, and an xarray's is a coordinate that may mean anything."""
    if hasattr(value, "__dask_graph__"):
        value = getattr(value, "_meta", None)
    return isinstance(getattr(value, "mask", None), np.ndarray | np.bool_)


def with_nans(value: Any) -> Array:
    """A float copy of a value that `has_mask`, with NaN where it is masked."""
    data = np.asarray(value.unmasked if hasattr(value, "unmasked") else value.data)
    if data.dtype.kind not in "biufc":
        return data  # for the caller to refuse
    floats = data.astype(np.result_type(data.dtype, np.float32))
    np.copyto(floats, np.nan, where=np.asarray(value.mask, bool))
    return floats
