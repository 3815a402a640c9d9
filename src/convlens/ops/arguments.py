"""Checks the public calls' arguments, and names what is wrong with them."""

from __future__ import annotations

import contextlib
import numbers
import os
import sys
from typing import Any

import numpy as np

from convlens.errors import Argument, InputError
from convlens.geometry import BORDERS, PADDINGS, AxisPadding
from convlens.ops import masks
from convlens.plan.problem import DOUBLE, Array, DType

# Strides, dilations and pads stop here, so that no address can overflow.
LARGEST_STEP = 1 << 30
WIDER = Argument("dtype", "float64")
NAN_RULES = ("propagate", "interpolate", "preserve")
# Weights that sum to less than this share of their sizes were meant to sum to zero.
_NO_SUM = 1e-6
# What SciPy, OpenCV and PyTorch call our borders.
_FOREIGN_BORDERS = {
    **dict.fromkeys(["nearest", "replicate", "extend", "clamp"], "edge"),
    **dict.fromkeys(["mirror", "reflect101", "reflect_101", "default"], "reflect"),
    **dict.fromkeys(["grid-mirror", "symm"], "symmetric"),
    **dict.fromkeys(["grid-wrap", "circular", "periodic"], "wrap"),
    **dict.fromkeys(["grid-constant", "fill", "zero", "zeros"], "constant"),
}
# The modes of a Pillow image whose numbers are indices or angles, which no sum makes sense of.
_NOT_COLOURS = ("P", "PA", "HSV")
_NOT_RGB = ("CMYK", "YCbCr", "LAB", "RGBa", "RGBX")


def as_pixels(value: Any, name: str, *, as_rgb: bool = False, masked: bool = False) -> Any:
    """`numpy.asarray`, for what would not lose its meaning by that.

    `as_rgb` also converts other colour models. With `masked`, what carries a mask comes back with it.
    """
    if isinstance(value, list | tuple) and any(map(masks.has_mask, value)):
        raise TypeError(f"{name} holds masked arrays; join them with numpy.ma.stack, or fill each with .filled(value)")
    if isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ())):
        value = _colours(value, _NOT_COLOURS + _NOT_RGB if as_rgb else _NOT_COLOURS)
    try:
        if not masks.has_mask(value):
            value = np.asanyarray(value)  # a netCDF variable shows its mask only now
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array; give every row the same length ({error})") from None
    if not masks.has_mask(value):
        return np.asarray(value)
    if masked:
        return value
    raise TypeError(
        f"{name} is a masked array, which only filter2d and filternd take, as their first argument; "
        f"pass {name}.filled(value), or {name}.data to drop the mask"
    )


def _colours(image: Any, modes: tuple[str, ...]) -> Any:
    return image.convert("RGBA" if image.has_transparency_data else "RGB") if image.mode in modes else image


def as_array(value: Any, name: str, *, masked: bool = False) -> Array:
    if hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
        raise TypeError(
            f"{name} is or wraps a Dask array, and only a plain Dask image stays lazy; "
            f"pass {name}.compute(), or an xarray image as .data"
        )
    if hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{name} is on a GPU, which is not supported; copy it to the host first")
    if isinstance(value, str | bytes) or hasattr(value, "__fspath__"):
        reader = "imread" if name in ("image", "input") else "kernel"
        raise TypeError(f"{name} must be an array of numbers, not {value!r}; convlens.{reader} makes one")
    array: Array = as_pixels(value, name, masked=masked)
    if type(array) is np.ndarray:
        check_type(array.dtype, name, complex=True)
    return array


def check_type(dtype: DType, name: str, complex: bool = False) -> None:
    if dtype.kind == "c" and not complex:
        raise TypeError(
            f"{name} is {dtype}; use filter2d or filternd, or convolve the real and imaginary parts separately"
        )
    if dtype.itemsize > {"f": 8, "c": 16}.get(dtype.kind, dtype.itemsize):
        raise TypeError(f"{name} is long double; use {'float64' if dtype.kind == 'f' else 'complex128'}")
    if dtype.kind not in "biufc":
        raise TypeError(f"{name} has type {dtype}; it must be real numbers, such as float32 or uint8")


def types(image: DType, dtype: Any, out: DType | None, weights: DType | None = None) -> tuple[DType, DType]:
    """The result's type, and the computing type. A call that passes its `weights`' type takes complex numbers."""
    result = default = np.result_type(
        image, np.complex64 if weights is not None and weights.kind == "c" else np.float32
    )
    if dtype is not None:
        try:
            result = np.dtype(dtype)
        except (TypeError, ValueError):
            raise TypeError(f'dtype={dtype!r} is not a NumPy type; try "float32" or "uint8"') from None
    if out is not None:
        if dtype is not None and out != result:
            raise TypeError(f"dtype is {result} but out is {out}; leave dtype out, or make them agree")
        result = out
    name = "dtype" if out is None else "out"
    check_type(result, name, complex=weights is not None)
    if result.kind == "b":
        raise TypeError(f"{name} is bool, which cannot hold a sum; use a float or integer type, then compare")
    if default.kind == "c" and result.kind != "c":
        raise TypeError(
            f"{name} is {result}, but the result is complex; use {default}, and then take the part you need"
        )
    wide = any(each.itemsize >= {"f": 8, "c": 16}.get(each.kind, 4) for each in (default, result))
    return result, np.dtype(np.float64 if wide else np.float32)


def borders(value: Any, count: int) -> tuple[str, ...]:
    names = _for_each_axis(value, "border", count)
    for name in names:
        if ours := _FOREIGN_BORDERS.get(str(name).lower().removeprefix("border_")):
            raise InputError(
                Argument("border", name),
                " is not known; borders have numpy.pad's names, so that is ",
                Argument("border", ours),
            )
    return tuple([choice(name, "border", BORDERS) for name in names])


def _for_each_axis(value: Any, name: str, count: int) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        return (value,) * count
    if len(value) != count:
        each = "a (rows, columns) pair" if count == 2 else f"one for each of {count} axes"
        raise ValueError(f"{name} must be a {'name' if name == 'border' else 'number'} or {each}, not {value!r}")
    return value


def choice(value: Any, name: str, options: tuple[str, ...]) -> str:
    for option in options:
        if isinstance(value, str) and value.lower() == option.lower():
            return option
    raise ValueError(f"{name}={value!r} is not known; choose one of {', '.join(map(repr, options))}")


def flag(value: Any, name: str) -> bool:
    if isinstance(value, bool | np.bool_) or (isinstance(value, numbers.Integral) and value in (0, 1)):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {value!r}")


def fill(value: Any, compute: DType, complex: bool = False) -> complex:
    if not isinstance(value, (numbers.Complex if complex else numbers.Real, np.bool_)):
        raise TypeError(f"fill must be one {'' if complex else 'real '}number, not {value!r}")
    try:
        with np.errstate(over="raise"):
            return (np.result_type(compute, np.complex64) if complex else compute).type(value).item()  # type: ignore[no-any-return]
    except (OverflowError, FloatingPointError):
        raise InputError(
            Argument("fill", value), f" is too large for {compute}; use a smaller one, or ", WIDER
        ) from None


def whole(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} takes whole numbers, not {value!r}")
    if not least <= int(value) <= LARGEST_STEP:
        raise ValueError(f"{name} takes numbers from {least} to {LARGEST_STEP}, not {value}")
    return int(value)


def steps(value: Any, name: str, spatial: slice | None = None, count: int = 2) -> tuple[int, ...]:
    """Strides or dilations. `spatial` says where the rows and columns are in TensorFlow's lists."""
    if spatial and value is None:  # TensorFlow's default
        return 1, 1
    if spatial and isinstance(value, tuple) and len(value) in (1, 4):
        value = value * 2 if len(value) == 1 else _spatial(value, name, spatial, 1)
    return tuple([whole(each, name, 1) for each in _for_each_axis(value, name, count)])


def padding(value: Any, spatial: slice | None = None, count: int = 2) -> tuple[AxisPadding, ...]:
    is_one_pair = count == 1 and isinstance(value, tuple) and len(value) == 2
    axes = value if isinstance(value, tuple) and not is_one_pair else (value,) * count
    if spatial and len(axes) == 4 and all(isinstance(axis, tuple) for axis in axes):
        axes = _spatial(axes, "padding", spatial, (0, 0))
    if len(axes) != count or any(isinstance(axis, tuple) and len(axis) != 2 for axis in axes):
        each = "(rows, columns) or ((top, bottom), (left, right))"
        each = each if count == 2 else f"or a name, a number or a (before, after) pair for each of {count} axes"
        raise ValueError(f"padding must be a name, a number, {each}, not {value!r}")
    return tuple(map(_axis_padding, axes))


def _axis_padding(value: Any) -> AxisPadding:
    if isinstance(value, str):
        return choice(value, "padding", PADDINGS)
    before, after = value if isinstance(value, tuple) else (value, value)
    return whole(before, "padding", 0), whole(after, "padding", 0)


def _spatial(value: tuple[Any, ...], name: str, spatial: slice, neutral: object) -> tuple[Any, ...]:
    if value[: spatial.start] + value[spatial.stop :] != (neutral, neutral):
        raise ValueError(f"{name}={value!r} must be {neutral} on the batch and channel axes of this data_format")
    return value[spatial]


def frozen(value: Any, name: str) -> Any:
    """An option as a cache's key. Lists and arrays become tuples, of true integers, since 2.0 equals 2."""
    if type(value) in (str, int):
        return value
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple) and name in ("padding", "strides", "dilations"):
        return tuple([each if type(each) is int else _frozen_item(each, name) for each in value])
    if isinstance(value, list | tuple | range) and name in ("axes", "border") and all(map(_is_axis_or_name, value)):
        return tuple(value)
    if isinstance(value, tuple) or value.__class__.__hash__ is None:
        raise TypeError(f"{name} cannot be a {type(value).__name__} such as {value!r}; give names or whole numbers")
    return value


def _is_axis_or_name(value: Any) -> bool:
    return isinstance(value, str | numbers.Integral) and not isinstance(value, bool)


def _frozen_item(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple | np.ndarray) or (isinstance(value, str) and name == "padding"):
        return frozen(value, name)
    return whole(value, name, int(name != "padding"))


def finite(values: Array, name: str, compute: DType) -> Array:
    """Weights or biases in the computing type."""
    cast = values
    if values.dtype != compute:
        with np.errstate(over="ignore", under="ignore"):
            cast = values.astype(compute)
    if not np.isfinite(cast).all():
        index = tuple(map(int, np.argwhere(~np.isfinite(cast))[0]))
        if np.isfinite(values[index]):
            raise InputError(f"{name} holds {values[index]} at {index}, too large for {compute}; pass ", WIDER)
        raise ValueError(f"{name} holds {values[index]} at {index}; every value must be finite, so replace it")
    return cast


def check_range(largest: float, name: str, compute: DType) -> None:
    """Of a filter's largest weight. One whose every weight underflows would quietly give zeros."""
    limits = np.finfo(compute)
    advice = ("scale the weights",) if compute == DOUBLE else ("pass ", WIDER)
    if largest > float(limits.max):
        raise InputError(f"{name} holds a weight of size {largest:g}, too large for {compute}; ", *advice)
    if 0 < largest < float(limits.tiny):
        raise InputError(f"{name} has a filter whose weights are all too small for {compute}; ", *advice)


def has_positive_sum(total: float, magnitude: float) -> bool:
    return total > _NO_SUM * magnitude


def check_averages(nan: str, total: float, magnitude: float, is_complex: bool) -> None:
    if is_complex or not has_positive_sum(total, magnitude):
        found = "are complex" if is_complex else f"sum to {total if abs(total) > _NO_SUM * magnitude else 0:g}"
        raise ValueError(
            f'nan="{nan}" needs real weights with a positive sum, but these {found}; '
            "first fill the gaps under a smoothing kernel, and then apply this one"
        )


def holds_nan(dtype: DType) -> ValueError:
    return ValueError(
        f"the result holds NaN, which {dtype} cannot; use a float dtype, replace NaN and infinity in "
        'the image and fill, or use nan="interpolate" in filter2d or filternd'
    )


def check_out(out: Any) -> None:
    if not isinstance(out, np.ndarray) or masks.has_mask(out):
        raise TypeError(f"out must be a plain NumPy array, not a {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only; pass a writable array, or no out")


def overlap(image: Array, out: Array) -> bool:
    """Whether writing `out` could change `image`. Two maps of one file do so from different addresses."""
    files = [_mapped_file(array) for array in (image, out)]
    if files[0] is not None and files[0] == files[1]:
        return True
    try:
        return bool(np.shares_memory(image, out, max_work=1000))  # type: ignore[arg-type,call-arg,unused-ignore]
    except np.exceptions.TooHardError:
        return True


def _mapped_file(array: Any) -> object:
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.filename is not None:
            with contextlib.suppress(OSError):
                status = os.stat(array.filename)
                return status.st_dev, status.st_ino
            return array.filename
        array = array.base
    return None
