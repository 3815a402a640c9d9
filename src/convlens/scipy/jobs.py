"""From the arguments of an `ndimage` call to its filter, which a repeated call finds again in a microsecond."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from convlens.ops.call import PLAN_CACHES
from convlens.plan.problem import Array, DType
from convlens.scipy.adapters import Job
from convlens.scipy.filters import Filter, Recipe

_KEPT_FILTERS, _MOST_KEPT_WEIGHTS = 256, 65 * 65
# A sweep over larger boxes or sigmas would fill the cache with hundreds of megabytes.
_MOST_MADE_WEIGHTS = 1 << 14
_SCALARS = frozenset([type(None), bool, int, float, complex, str, *(np.dtype(code).type for code in "bhilqBHILQefdFD")])
_TYPES = (type, np.dtype, str)


def job(recipe: Callable[..., Recipe], input: Any, weights: Any, output: Any, *options: Any) -> Job:
    """`options` are `cval` and then the recipe's own. `weights` is `...` if it takes none."""
    array, out = np.asarray(input), None
    if output is not None and not isinstance(output, _TYPES):
        out = _checked(np.asarray(output), array)
        output = out.dtype
    find: Callable[..., Filter] = _kept
    types = content = None
    if not _SCALARS.issuperset(map(type, options)):
        options = tuple([tuple(each) if _is_sequence(each) else each for each in options])
        # The cache tells 2 from 2.0 and from float32(2), but not inside a tuple.
        types = tuple([type(item) for each in options for item in (each if type(each) is tuple else [each])])
        if not _SCALARS.issuperset(types):
            find = _filter
    if weights is not ...:
        weights = np.asarray(weights)
        if weights.dtype.kind not in "biufc":
            weights = weights.astype(float)
        content = weights.tobytes(), weights.dtype, weights.shape
        if weights.size > _MOST_KEPT_WEIGHTS:
            find = _filter
    found = find(recipe, array.ndim, array.dtype, output, out is None, content, types, *options)
    if found.weight_count > _MOST_MADE_WEIGHTS and find is _kept:
        _kept.cache_clear()
    if found.promoted:
        # SciPy's text, since warning filters match on it.
        warnings.warn("promoting specified output dtype to complex", stacklevel=4)
    return found, array, out


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | range) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _checked(out: Array, array: Array) -> Array:
    if out.shape != array.shape:
        raise RuntimeError(f"output has shape {out.shape}, but the input has {array.shape}; make them agree")
    if not out.flags.writeable:
        raise ValueError("output is read-only; pass a writable array, or a type")
    return out


def _filter(
    make: Callable[..., Recipe],
    ndim: int,
    source: DType,
    output: Any,
    allocates: bool,
    content: tuple[bytes, DType, tuple[int, ...]] | None,
    _types: object,
    cval: Any,
    *options: Any,
) -> Filter:
    is_complex = source.kind == "c"
    if content is not None:
        options = (np.ndarray(content[2], content[1], content[0]), *options)
        if content[1].kind == "c" and not is_complex and np.iscomplexobj(cval):
            raise ValueError(f"cval={cval} is complex, but the input is real")
        is_complex |= content[1].kind == "c"
    # Unlike float(), ldexp refuses a text.
    recipe = make(ndim, complex(cval + 0) if source.kind == "c" else math.ldexp(cval, 0), *options)
    dtype = source.newbyteorder("=") if output is None else np.dtype(output)
    if isinstance(output, str) and not np.issubdtype(dtype, np.number):
        raise RuntimeError(f"output={output!r} is not a numeric type")
    promoted = False
    if is_complex and dtype.kind != "c" and (recipe.terms or recipe.promotes):
        if not (allocates and recipe.promotes) or isinstance(output, str):
            raise RuntimeError(f"the result is complex, so the output cannot be {dtype}")
        dtype, promoted = np.promote_types(dtype, np.complex64), output is not None
    return Filter(recipe, source, dtype, promoted)


_kept = functools.lru_cache(_KEPT_FILTERS, typed=True)(_filter)
PLAN_CACHES.append(_kept)
