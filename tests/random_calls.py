"""Seeded random calls over every option, for the property suite and the guarded-memory test."""

import functools
import math
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from unittest import mock

import numpy as np
from reference import assert_accurate, pads, reference, reference_nd

import convlens as cl
from convlens.cpu.planning import fourier, large_tiles, tuning
from convlens.ops.call import forget
from convlens.plan.separable import Separable

METHODS = ["auto", "direct", "lowrank", "fft", "layer", "winograd"]
# Paths that a method's random calls would seldom take get calls of their own.
THEMES = {"depthwise": "layer", "deep layer": "layer", "deep winograd": "winograd", "faint fft": "fft"}
THEMES |= {"strided winograd": "winograd"}
THEMES |= {"box": "lowrank", "shrinking": None, "whole weights": None}
# So does `filternd`. Its "any axes" meet every method.
THEMES |= {"any axes": None, "passes": "auto", "volume fft": "fft", "complex": "auto", "long line": "fft"}
THEMES |= {"large fft": "fft", "large volume fft": "fft"}
BORDERS = ["constant", "edge", "symmetric", "reflect", "wrap"]
# Below, at and above whole vectors, register tiles and FFT tiles.
HEIGHTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 70]
WIDTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 95, 97, 129, 200, 263]
SOURCES = ["f4"] * 8 + ["f8"] * 3 + ["u1", "u1", "u2", "i2", "i1", "i4", "u4", "i8", "u8", "f2", "?", ">f4", ">u2"]
RESULTS = [None] * 14 + ["f4", "f8", "u1", "u1", "u2", "i2", "i1", "i4", "u4", "i8", "u8", "f2", ">f4", ">i2"]
NARROW = ["float16", "float32", "complex64", "int8", "uint8", "int16", "uint16"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def rearranged(rng, array):
    """The same values in another memory layout."""
    kind = pick(rng, ["plain"] * 6 + ["permuted", "permuted", "reversed", "gaps", "unaligned"])
    if kind == "permuted":
        order = rng.permutation(array.ndim)
        return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))
    if kind == "reversed":
        axis = rng.integers(array.ndim)
        return np.flip(np.flip(array, axis).copy(), axis)
    if kind == "gaps":
        axis = rng.integers(array.ndim)
        return array.repeat(2, axis)[(slice(None),) * axis + (slice(None, None, 2),)]
    if kind == "unaligned":
        moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
        moved[...] = array
        return moved
    return np.ascontiguousarray(array)


def pixels(rng, shape, dtype, special):
    if dtype.kind == "b":
        return rng.random(shape) < 0.9
    if dtype.kind == "c":
        real, imag = (pixels(rng, shape, np.dtype(f"f{dtype.itemsize // 2}"), special) for _ in "ri")
        return np.stack([real, imag], -1).view(dtype.name)[..., 0].astype(dtype)
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return rng.integers(max(limits.min, -40000), min(limits.max, 70000), shape, endpoint=True).astype(dtype)
    x = rng.normal(0, 50, shape)
    if special == "zeros":
        x *= rng.random(shape) < 0.01
    if special == "outliers" and dtype.itemsize > 2:
        x *= np.where(rng.random(shape) < 0.005, 10.0 ** rng.integers(3, 30, shape), 1)
    if special == "wings":  # a few stars on zero, each over thirty decades
        y, across = np.indices(shape[1:3])[..., None]
        stars = rng.uniform(0, shape[1:3], (1 + y.size // 1500, 2))
        sky = sum(np.exp(-((y - at[0]) ** 2 + (across - at[1]) ** 2) / 2) for at in stars)
        x *= np.where(sky > 1e-30, sky, 0)
    if special == "nan":
        x[rng.random(shape) < 0.004] = pick(rng, [np.nan, np.inf, -np.inf])
    return x.astype(dtype)


def weights(rng, shape):
    if rng.random() < 0.5:
        return rng.normal(size=shape)
    rows, columns, channels, filters = shape
    rank = rng.integers(1, 4)
    factors = rng.normal(size=(rows, channels, filters, rank)), rng.normal(size=(columns, filters, rank))
    if rank == 1 and columns > 12:  # a box along the rows
        factors[1][:] = factors[1][0]
    kernels = np.einsum("ycfr,xfr->yxcf", *factors)
    return kernels if rng.random() < 0.4 else kernels + kernels[:, ::-1]


@contextmanager
def large_fft(spare_bytes=large_tiles.SPARE_BYTES):
    """The FFT shares its tiles among the threads under any kernel. With few `spare_bytes` it takes many tiles."""
    with (
        mock.patch.multiple(fourier, tilings=lambda problem: [], volume_tilings=lambda problem: []),
        mock.patch.object(tuning, "LARGE_FFT_FROM_TERMS", 0),
        mock.patch.object(large_tiles, "SPARE_BYTES", spare_bytes),
    ):
        forget()
        try:
            yield
        finally:
            forget()


def forcing(rng, theme):
    return functools.partial(large_fft, pick(rng, [50_000, 1 << 23])) if theme.startswith("large") else nullcontext


@dataclass
class RandomCall:
    function: object
    image: np.ndarray
    weights: np.ndarray
    options: dict
    exact: np.ndarray
    scale: np.ndarray
    slack: int
    seed: object
    forced: object = nullcontext

    def run(self):
        with self.forced():
            return self.function(self.image, self.weights, **self.options)

    def check(self, result):
        shown = {name: value for name, value in self.options.items() if name not in ("out", "bias")}
        note = f"seed {self.seed}: {self.function.__name__}({self.image.dtype}{self.image.shape} "
        note += f"strides {self.image.strides}, {self.weights.shape}, {shown})"
        default = np.result_type(self.image.dtype, np.complex64 if self.weights.dtype.kind == "c" else np.float32)
        assert result.dtype == np.dtype(self.options.get("dtype") or default), note
        wide = any(each.name not in NARROW for each in (default, result.dtype))
        fft = cl.explain(self.function, self.image, self.weights, **self.options).method == "fft"
        compute = np.float64 if wide else np.float32
        assert_accurate(result, self.exact, self.scale, compute, self.slack if fft else 1, note)


def random_call(seed, theme):
    """`theme` is a method, or one of `THEMES`."""
    rng, method, deep = np.random.default_rng(seed), THEMES.get(theme, theme), theme.startswith("deep")
    if theme in ("any axes", "passes", "volume fft", "large volume fft", "complex", "long line"):
        return random_call_nd(rng, theme, seed)
    if theme in ("box", "shrinking", "whole weights"):
        return random_picture_call(rng, theme, seed)
    function = (
        cl.conv2d
        if deep or theme in ("depthwise", "strided winograd")
        else pick(rng, [cl.conv, cl.filter2d, cl.conv2d])
    )
    batch, groups, channels, filters = 1, 1, 1, 1
    if function is cl.conv:
        channels, filters = pick(rng, [1, 1, 1, 3, 4]), pick(rng, [1, 2, 3, 5, 9, 17, 70])
    elif function is cl.filter2d:
        groups = pick(rng, [1, 1, 2, 3, 3, 4, 21])
    else:
        batch = pick(rng, [1, 2, 5])
        plain = 1, pick(rng, [1, 3, 6, 16, 17, 70, 140]), pick(rng, [1, 2, 6, 15, 16, 17, 24, 48, 65, 80, 100])
        narrow = pick(rng, [2, 5, 16, 33]), pick(rng, [1, 1, 2, 4]), pick(rng, [1, 1, 2, 4])
        groups, channels, filters = pick(rng, [plain, plain, narrow, (pick(rng, [2, 3]), 5, pick(rng, [3, 20]))])
    if theme == "depthwise":
        groups, channels, filters = pick(rng, [16, 17, 24, 40, 67]), 1, 1

    taps = [pick(rng, [1, 2, 3, 3, 4, 5, 7, 12, 19] if channels < 16 else [1, 2, 3]) for _ in "yx"]
    strides, dilations = (tuple(pick(rng, [1] * 7 + [2, 2, 3, rare]) for _ in "yx") for rare in (5, 11))
    if method == "winograd":
        taps = [pick(rng, [1, 2, 3, 3, 3, 4, 5, 7, 9, 11] if channels < 70 else [2, 3, 3, 5]) for _ in "yx"]
        strides = rng.integers(1, 5, 2).tolist() if theme == "strided winograd" else strides
        strides, dilations = tuple(map(min, strides, taps)), (1, 1)
    if theme == "large fft":
        strides, dilations, groups, channels, filters = (
            (1, 1),
            (1, 1),
            min(groups, 3),
            min(channels, 4),
            min(filters, 3),
        )
    size = [pick(rng, HEIGHTS), pick(rng, WIDTHS)]
    if deep:  # weights too large to keep, on few pixels
        taps = np.minimum(taps, 5 if method == "winograd" else 3)
        groups, filters = pick(rng, [1, 1, 2]), pick(rng, [7, 17, 64, 65, 130])
        channels, size = 36000 // (np.prod(taps) * filters) + rng.integers(1, 70), list(rng.integers(1, 8, 2))
    exactly = tuple(tuple(int(n) for n in rng.integers(0, pick(rng, [3, 12]), 2)) for _ in "yx")
    padding = pick(rng, ["valid", "same", "same", "full", exactly])
    if padding == "full" and max(dilations) > 3:
        padding = "same"
    while np.prod(size) * np.prod(taps) * batch * groups * channels * filters > 2e7 and max(size) > 3:
        size[np.argmax(size)] //= 2
    for n in (0, 1):
        padded = sum(pads(size[n], taps[n], strides[n], dilations[n], padding if padding != exactly else exactly[n]))
        size[n] += max(0, (taps[n] - 1) * dilations[n] + 1 - size[n] - padded)

    source, result = np.dtype(pick(rng, SOURCES)), pick(rng, RESULTS)
    if theme in THEMES and (not (deep or theme == "large fft") or rng.random() < 0.5):
        source, result = np.dtype(pick(rng, ["f4", "f4", "f8"])), None
    floating = result is None or np.dtype(result).kind == "f"
    special = pick(rng, [None, None, None, "zeros", "outliers", "nan" if floating else None])
    special = "wings" if theme == "faint fft" else special
    x = pixels(rng, (batch, *size, groups * channels), source, special)
    w = weights(rng, (*taps, channels, 1 if function is cl.filter2d else groups * filters)) / np.prod(taps)
    w = w.astype(pick(rng, ["f4", "f8"]))
    options = {"padding": padding, "strides": strides, "dilations": dilations, "border": pick(rng, BORDERS)}
    options |= {"fill": pick(rng, [0, 0, 0.5, -7, np.nan if floating else 3]), "flip": rng.random() < 0.3}
    if function is cl.conv2d and rng.random() < 0.5:
        options["bias"] = rng.normal(size=groups * filters).astype(np.float32)
    exact, scale = reference(x, w.repeat(groups, axis=3) if function is cl.filter2d else w, **options)
    # The rule lets an FFT take its tile's largest pixel for the window's, up to 1000 times the window's own.
    slack = 1 if special is None and min(taps) > 2 else 1000

    outputs = np.stack([exact, scale])
    if function is cl.conv2d:
        if rng.random() < 0.4 and theme != "depthwise":
            x, outputs, options["data_format"] = np.moveaxis(x, -1, 1), np.moveaxis(outputs, -1, 2), "NCHW"
    elif x.shape[3] == 1 and rng.random() < 0.8:
        x, outputs = x[0, ..., 0], outputs[:, 0] if function is cl.conv else outputs[:, 0, ..., 0]
    else:
        axis = options["channel_axis"] = pick(rng, [-1, -1, -1, 0, 1])
        x, outputs = np.moveaxis(x[0], -1, axis), np.moveaxis(outputs[:, 0], -1, axis % 3 + 1)
    if function is cl.conv:
        w = np.moveaxis(w, -1, 0) if x.ndim == 3 else np.moveaxis(w[:, :, 0], -1, 0)
    elif function is cl.filter2d:
        w = w[:, :, 0, 0]

    options |= {"dtype": result, "method": method}
    if rng.random() < 0.3:
        options["out"] = rearranged(rng, np.zeros(outputs[0].shape, result or np.result_type(source, np.float32)))
    x, w = rearranged(rng, x), rearranged(rng, w)
    return RandomCall(function, x, w, options, *outputs, slack, seed, forcing(rng, theme))


def random_picture_call(rng, theme, seed):
    """On pictures that are wide enough to be read in place."""
    function, channels = pick(
        rng, [(cl.filter2d, pick(rng, [1, 1, 2, 3, 3, 4, 5, 16, 64])), (cl.filter2d, 1), (cl.conv, 1)]
    )
    filters, strides = pick(rng, [1, 1, 2, 3]) if function is cl.conv else 1, [1, 1]
    source, result = np.dtype(pick(rng, ["f4", "f4", "f8", "u1", "u1", "u2", "i2", "i4"])), None
    if theme == "box":
        taps = [pick(rng, [1, 5, 17, 18, 24, 25, 33, 50]), pick(rng, [1, 9, 15, 16, 17, 32, 47, 85, 150])]
        lines = [np.full(n, rng.normal()) if rng.random() < 0.85 else rng.normal(size=n) for n in taps]
    else:
        taps = [pick(rng, [1, 2, 3, 3, 4, 5, 8 if theme == "shrinking" else 3]) for _ in "yx"]
        lines = [rng.normal(size=n) for n in taps]
    if theme == "shrinking" or (theme == "whole weights" and rng.random() < 0.3):
        strides = [pick(rng, [1, 2, 2, 3, 8]), pick(rng, [2, 2, 3, 4, 7, 8, 19])]
    w = np.outer(*lines)[..., None, None] * rng.normal(size=filters)
    if theme == "whole weights":
        least, source, result = pick(rng, [0, -3]), np.dtype("u1"), pick(rng, ["u1", "u1", "i2", "u2", "i1"])
        w = np.einsum("yf,xf->yxf", *(rng.integers(least, 4, (n, filters)) for n in taps))[:, :, None]
        w = w if rng.random() < 0.6 else rng.integers(least, 12, w.shape)
        w = w * max(1, pick(rng, [0, 128, 256]) // max(1, np.abs(w).sum((0, 1, 2)).max())) / pick(rng, [1, 2, 16, 256])
        if rng.random() < 0.3:  # a blur
            w = np.outer(*([math.comb(n - 1, k) / 2 ** (n - 1) for k in range(n)] for n in taps))[..., None, None]
            w, result = w.repeat(filters, 3), "u1"
    elif theme == "shrinking" and rng.random() < 0.4:
        w = rng.normal(size=w.shape)
    if source.kind != "f" and rng.random() < 0.5:
        result = result or source
    special = pick(rng, [None, "zeros", "outliers", "nan"]) if source.kind == "f" else None
    dilations = tuple(pick(rng, [1] * 12 + [2, 3, 8]) if theme != "box" else 1 for _ in "yx")
    size = (
        taps[0] * dilations[0] + pick(rng, HEIGHTS),
        taps[1] * dilations[1] + strides[1] * pick(rng, WIDTHS[9:]) // min(channels, 3),
    )
    x = pixels(rng, (1, *size, channels), source, special)
    if theme == "whole weights" and rng.random() < 0.5:
        x = (x > 30).astype(source) * 255  # the largest sums
    exactly = tuple(tuple(int(n) for n in rng.integers(0, pick(rng, [3, 40]), 2)) for _ in "yx")
    options = {"padding": pick(rng, ["valid", "same", "same", "full", exactly]), "strides": tuple(strides)}
    options |= {
        "dilations": dilations,
        "border": pick(rng, BORDERS),
        "fill": pick(rng, [0, 0, 3]),
        "flip": rng.random() < 0.3,
    }
    outputs = np.stack(reference(x, w.repeat(channels, axis=3), **options))[:, 0]
    options |= {"dtype": result, "method": THEMES[theme] or pick(rng, ["direct", "lowrank"]), "channel_axis": -1}
    w = w[:, :, 0, 0] if function is cl.filter2d else np.moveaxis(w, -1, 0)
    return RandomCall(function, x[0], w, options, *outputs, 1, seed)


def random_call_nd(rng, theme, seed):
    is_volume, is_complex = theme.endswith("volume fft"), theme == "complex"
    count = 3 if is_volume else pick(rng, [3, 3, 3, 4, 5] if theme == "passes" else [1, 1, 2, 2, 3, 3, 3, 4])
    count = 1 if theme == "long line" else count
    shape = [pick(rng, [1, 2, 3, 5, 9, 17, 33, 70, 300]) for _ in range(count + pick(rng, [0, 0, 1, 1, 2]))]
    axes = tuple(rng.permutation(len(shape))[:count].tolist()) if rng.random() < 0.6 else None
    own = axes or tuple(range(len(shape) - count, len(shape)))
    taps = [pick(rng, [7, 7, 8, 11] if is_volume else [1, 2, 3, 3, 4, 5, 9 if count < 4 else 2]) for _ in own]
    strides, dilations = ([1 if is_volume else pick(rng, [1] * 8 + [2, 2, rare]) for _ in own] for rare in (5, 3))
    if theme == "long line":
        shape[own[0]], taps, strides, dilations = int(rng.integers(1, 3000)), [int(rng.integers(128, 1200))], [1], [1]
    padding = [pick(rng, ["valid", "same", "same", "same", "full", tuple(rng.integers(0, 5, 2).tolist())]) for _ in own]
    border = [pick(rng, BORDERS) for _ in own]
    spans = np.zeros(len(shape), int)
    spans[list(own)] = (np.array(taps) - 1) * dilations
    while np.prod(shape + 2 * spans) * np.prod(taps) > (4e7 if THEMES[theme] == "fft" else 5e6) and max(shape) > 3:
        shape[np.argmax(shape)] //= 2
    for axis, *window in zip(own, taps, strides, dilations, padding, strict=True):
        shape[axis] += max(0, spans[axis] + 1 - shape[axis] - sum(pads(shape[axis], *window)))

    source, result = np.dtype(pick(rng, SOURCES)), pick(rng, RESULTS)
    if is_complex:
        source, result = np.dtype(pick(rng, ["c8", "c8", "c16", ">c8", "f4", "u1"])), pick(rng, [None, "c8", "c16"])
    floating = result is None or np.dtype(result).kind in "fc"
    special = pick(rng, [None, None, None, "zeros", "outliers", "nan" if floating else None])
    x = pixels(rng, tuple(shape), source, special)

    def normal(size):
        return rng.normal(size=size) + (1j * rng.normal(size=size) if is_complex and rng.random() < 0.6 else 0)

    form = pick(rng, ["given", "found"] if theme == "passes" else ["dense", "dense", "given", "found"])
    w = normal(taps) / np.prod(taps) if form == "dense" else Separable(*(normal(n) / n for n in taps))
    w = w if form == "given" else rearranged(rng, np.asarray(w))
    fill = pick(rng, [0, 0, 0.5, -7, np.nan if floating else 3, 2 - 1j if source.kind == "c" else 1])
    options = {"padding": padding, "border": border, "strides": strides, "dilations": dilations, "fill": fill}
    options["flip"] = rng.random() < 0.3
    exact, scale = reference_nd(x, w, own, **options)
    method = THEMES[theme] or pick(rng, ["auto", "auto", "direct", "lowrank", "fft", "layer"])
    options |= {"axes": axes, "dtype": result, "method": method}
    if rng.random() < 0.3:
        default = np.result_type(source, np.complex64 if w.dtype.kind == "c" else np.float32)
        options["out"] = rearranged(rng, np.zeros(exact.shape, result or default))
    slack = 1 if special is None and np.prod(taps) > 8 else 1000
    return RandomCall(cl.filternd, rearranged(rng, x), w, options, exact, scale, slack, seed, forcing(rng, theme))
