"""How an expert would ask each library for a case. Each yields its ways; the fastest right one counts.

A library gets the data in its own layout and uses its own default border. Nothing is timed but the call.
"""

import functools
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Way(NamedTuple):
    name: str
    run: Callable
    nhwc: Callable  # from the result to NHWC, for the check
    border: str = "constant"


def _picture(x):
    return x[0, ..., 0] if x.shape[3] == 1 else x[0]


def _from_picture(picture):
    return np.atleast_3d(picture)[None]


def _from_maps(maps):
    return np.stack(maps, axis=-1)[None]


def _bank(w):
    return np.ascontiguousarray(w[:, :, 0].transpose(2, 0, 1))


def _valid(case, same):
    half = case.taps // 2
    return same[half : case.size[0] - half : case.stride, half : case.size[1] - half : case.stride]


def _suits_frameworks(case):
    """Beyond this they are tens of times slower than an FFT, or unfold more patches than fit in memory."""
    terms = 2 * case.taps if case.gaussian else case.terms
    unfolded = np.prod(case.result_shape[:3]) * terms * np.dtype(case.dtype).itemsize
    return case.call == "layer" or (unfolded < 8e9 and np.dtype(case.dtype).kind == "f")


def _cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def convlens_call(case, x, w, method="auto"):
    import convlens as cl

    if case.call == "filter":
        return functools.partial(cl.filter2d, _picture(x), _bank(w)[0], dtype=case.dtype, method=method)
    if case.call == "bank":
        return functools.partial(cl.conv, _picture(x), _bank(w), strides=case.stride, method=method)
    return functools.partial(cl.conv2d, x, w, case.stride, case.pad, method=method)


def planned_method(case):
    import convlens as cl

    call = convlens_call(case, *case.data())
    return cl.explain(call.func, *call.args, **call.keywords).method


def convlens(case, x, w):
    call = convlens_call(case, x, w)
    nhwc = np.asarray if case.call == "layer" else _from_picture
    border = "reflect" if case.call == "filter" else "constant"
    yield Way("auto", call, nhwc, border)


def opencv(case, x, w):
    import cv2

    image, bank = _picture(x), _bank(w)
    if case.call == "bank":
        yield Way("filter2D", lambda: [_valid(case, cv2.filter2D(image, -1, each)) for each in bank], _from_maps)
    elif case.gaussian:
        line, size = case.profile.astype(w.dtype), (case.taps, case.taps)
        yield Way("sepFilter2D", lambda: cv2.sepFilter2D(image, -1, line, line), _from_picture, "reflect")
        yield Way("GaussianBlur", lambda: cv2.GaussianBlur(image, size, case.sigma), _from_picture, "reflect")
    if case.call == "filter":  # for a large Gaussian too, which it does by FFT
        yield Way("filter2D", lambda: cv2.filter2D(image, -1, bank[0]), _from_picture, "reflect")


def libvips(case, x, w):
    import pyvips

    pyvips.cache_set_max(0)  # or a repeated call would only be looked up
    if case.call == "layer" or (case.terms > 1000 and not case.gaussian):
        return
    image = pyvips.Image.new_from_memory(x.data, *case.size[::-1], case.channels, _VIPS_FORMATS[case.dtype])
    masks = [[case.profile.tolist()]] if case.gaussian else _bank(w).tolist()
    operation = "convsep" if case.gaussian else "conv"

    def run(precision, scale):
        results = []
        for mask in masks:
            mask = pyvips.Image.new_from_array((np.array(mask) * scale).tolist(), scale=scale)
            result = getattr(image, operation)(mask, precision=precision).cast(image.format)
            if case.call == "bank":
                result = result.crop(*[case.taps // 2] * 2, *(n * case.stride for n in case.result_shape[2:0:-1]))
                result = result.subsample(case.stride, case.stride) if case.stride > 1 else result
            results.append(result.numpy())
        return results

    nhwc = _from_maps if case.call == "bank" else lambda results: _from_picture(results[0])
    yield Way(operation, functools.partial(run, "float", 1), nhwc, "edge")
    if x.dtype.kind != "f":
        yield Way(f"{operation}, integer", functools.partial(run, "integer", 1 << 14), nhwc, "edge")


_VIPS_FORMATS = {"uint8": "uchar", "uint16": "ushort", "float32": "float", "float64": "double"}


def _passes(case, w):
    """(F, C / groups, kh, kw) weights and their (rows, columns) pads: two passes for a Gaussian."""
    w = w.repeat(case.channels, axis=3) if case.call == "filter" else w
    if not case.gaussian:
        return [(np.ascontiguousarray(w.transpose(3, 2, 0, 1)), (case.pad, case.pad))]
    line = np.tile(case.profile.astype(w.dtype), (case.channels, 1, 1))
    return [(line[..., None], (case.pad, 0)), (line[:, :, None], (0, case.pad))]


def _groups(case):
    return case.channels if case.call == "filter" else case.groups


def pytorch(case, x, w):
    import torch

    if not _suits_frameworks(case):
        return

    @torch.inference_mode()
    def run(values, passes):
        for weights, pads in passes:
            values = torch.conv2d(values, weights, None, case.stride, pads, 1, _groups(case))
        return values

    for name, layout in (("channels last", torch.channels_last), ("channels first", torch.contiguous_format)):
        values = torch.from_numpy(x).permute(0, 3, 1, 2).clone(memory_format=layout)
        passes = [(torch.from_numpy(each).clone(memory_format=layout), pads) for each, pads in _passes(case, w)]
        yield Way(name, functools.partial(run, values, passes), lambda y: y.permute(0, 2, 3, 1).numpy())


def onnxruntime(case, x, w):
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    if not _suits_frameworks(case) or case.dtype != "float32":
        return
    values, nodes, constants = np.ascontiguousarray(x.transpose(0, 3, 1, 2)), [], []
    for n, (weights, pads) in enumerate(_passes(case, w)):
        options = {"pads": pads * 2, "strides": [case.stride] * 2, "group": _groups(case)}
        nodes.append(helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"x{n + 1}"], **options))
        constants.append(numpy_helper.from_array(weights, f"w{n}"))
    inputs = [helper.make_tensor_value_info("x0", TensorProto.FLOAT, values.shape)]
    outputs = [helper.make_tensor_value_info(f"x{len(nodes)}", TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "conv", inputs, outputs, constants)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    levels = onnxruntime.GraphOptimizationLevel
    for name, level in (("blocked", levels.ORT_ENABLE_ALL), ("plain", levels.ORT_ENABLE_EXTENDED)):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.graph_optimization_level = _cores(), level
        session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
        yield Way(name, functools.partial(session.run, None, {"x0": values}), lambda y: y[0].transpose(0, 2, 3, 1))


def tensorflow(case, x, w):
    import tensorflow as tf

    if not _suits_frameworks(case):
        return
    values = tf.constant(x)
    passes = [(tf.constant(each.transpose(2, 3, 1, 0)), pads) for each, pads in _passes(case, w)]

    def run(values):
        for weights, (rows, columns) in passes:
            pads = [[0, 0], [rows, rows], [columns, columns], [0, 0]] if rows or columns else "VALID"
            if _groups(case) == case.channels > 1:
                weights = tf.transpose(weights, (0, 1, 3, 2))
                values = tf.nn.depthwise_conv2d(values, weights, [1, case.stride, case.stride, 1], pads)
            else:
                values = tf.nn.conv2d(values, weights, case.stride, pads)
        return values

    yield Way("eager", functools.partial(run, values), np.asarray)
    yield Way("graph", functools.partial(tf.function(run), values), np.asarray)


def scipy(case, x, w):
    from scipy import fft, ndimage, signal

    image, bank = _picture(x), _bank(w)
    if case.call == "layer" or x.dtype.kind != "f":
        return
    if case.gaussian:
        options = {"radius": case.taps // 2, "axes": (0, 1)}
        yield Way("gaussian", lambda: ndimage.gaussian_filter(image, case.sigma, **options), _from_picture, "symmetric")
        return
    crop = functools.partial(_valid, case) if case.call == "bank" else np.asarray

    def by_fft(convolve):
        with fft.set_workers(_cores()):
            return [crop(convolve(image, each[::-1, ::-1], "same")) for each in bank]

    if case.taps <= 7:
        yield Way("correlate", lambda: [crop(ndimage.correlate(image, each)) for each in bank], _from_maps, "symmetric")
    if case.taps >= 7:
        for convolve in (signal.fftconvolve, signal.oaconvolve):
            yield Way(convolve.__name__, functools.partial(by_fft, convolve), _from_maps)


# Each peer, with the module that shows it is installed.
PEERS = {
    "OpenCV": (opencv, "cv2"),
    "libvips": (libvips, "pyvips"),
    "PyTorch": (pytorch, "torch"),
    "ONNX Runtime": (onnxruntime, "onnxruntime"),
    "TensorFlow": (tensorflow, "tensorflow"),
    "SciPy": (scipy, "scipy"),
}
