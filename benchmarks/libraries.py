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


def _cropped(case, same):
    """The case's outputs, from one at every pixel."""
    starts = [span // 2 - pad for span, pad in zip(case.spans, case.pads, strict=True)]
    return same[starts[0] :: case.stride, starts[1] :: case.stride][: case.result_shape[1], : case.result_shape[2]]


def _spread(case, kernel):
    """A dilated kernel with zeros in its gaps."""
    kernel = np.atleast_2d(kernel)
    spread = np.zeros([(taps - 1) * case.dilation + 1 for taps in kernel.shape], kernel.dtype)
    spread[:: case.dilation, :: case.dilation] = kernel
    return spread


def _gathered(case):
    """From a list of pictures, one for each kernel, to NHWC."""
    return _from_maps if case.call == "bank" else lambda results: _from_picture(results[0])


def _suits_frameworks(case):
    """Beyond this they are tens of times slower than an FFT, or unfold more patches than fit in memory."""
    terms = sum(case.window) if case.factors else case.terms
    unfolded = np.prod(case.result_shape[:3]) * terms * np.dtype(case.dtype).itemsize
    return case.call == "layer" or (unfolded < 4e9 and terms < 400 and np.dtype(case.dtype).kind == "f")


def _cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def convlens_call(case, x, w, method="auto"):
    import convlens as cl

    padding = case.pads if case.stride > 1 else case.own_padding
    options = {"padding": padding, "strides": case.stride, "dilations": case.dilation, "border": case.own_border}
    options |= {"dtype": case.result_type.name, "method": method}
    if case.call == "filter":
        return functools.partial(cl.filter2d, _picture(x), _bank(w)[0], **options)
    if case.call == "bank":
        return functools.partial(cl.conv, _picture(x), _bank(w), **options)
    return functools.partial(cl.conv2d, x, w, **options)


def planned_method(case):
    import convlens as cl

    call = convlens_call(case, *case.data())
    return cl.explain(call.func, *call.args, **call.keywords).method


def convlens(case, x, w):
    call = convlens_call(case, x, w)
    nhwc = np.asarray if case.call == "layer" else _from_picture
    yield Way("auto", call, nhwc, case.own_border)


def opencv(case, x, w):
    """It has no wrapping border, and is excused from that one."""
    import cv2

    if case.call == "layer" or case.channels > 1 < w.shape[2]:
        return
    image, bank, size = _picture(x), [_spread(case, each) for each in _bank(w)], case.window[::-1]
    image = image if case.layout == "crop" else np.ascontiguousarray(image)
    borders = {"constant": cv2.BORDER_CONSTANT, "edge": cv2.BORDER_REPLICATE, "symmetric": cv2.BORDER_REFLECT}
    name = case.own_border if case.own_border in borders and any(case.pads) else "reflect"
    border = {"borderType": borders.get(name, cv2.BORDER_REFLECT_101)}
    depth = {"": -1, "int16": cv2.CV_16S, "float32": cv2.CV_32F}[case.into]

    def way(function, run):
        return Way(function, lambda: [_cropped(case, each) for each in run()], _gathered(case), name)

    if case.padding == "full":
        pads = np.repeat(case.pads, 2).tolist()
        outputs = tuple(
            slice(span // 2, span // 2 + n) for span, n in zip(case.spans, case.result_shape[1:], strict=False)
        )

        def full():
            padded = cv2.copyMakeBorder(image, *pads, **border)
            return [cv2.filter2D(padded, depth, each)[outputs] for each in bank]

        yield Way("filter2D", full, _gathered(case), name)
        return
    yield way("filter2D", lambda: [cv2.filter2D(image, depth, each, **border) for each in bank])  # by FFT if large
    if case.factors:
        column, row = (_spread(case, each.astype(w.dtype)) for each in case.factors)
        yield way("sepFilter2D", lambda: [cv2.sepFilter2D(image, depth, row, column, **border)])
    if case.dilation > 1:
        return
    if case.kernel == "box":
        yield way("blur", lambda: [cv2.boxFilter(image, depth, size, **border)])
    if case.kernel == "sobel":
        yield way("Sobel", lambda: [cv2.Sobel(image, depth, n, 1 - n, **border) for n in (1, 0)])
        if (case.dtype, case.into) == ("uint8", "int16") and name in ("reflect", "edge"):
            yield way("spatialGradient", lambda: cv2.spatialGradient(image, **border))
    if case.into:
        return
    if case.kernel in ("gaussian", "row", "column") or (case.kernel == "binomial" and case.taps <= 5):
        sigma = 0 if case.kernel == "binomial" else case.sigma
        yield way(
            "GaussianBlur" + ", integer" * (x.dtype.kind != "f"),
            lambda: [cv2.GaussianBlur(image, size, sigma, **border)],
        )
    if (case.kernel, case.taps, case.stride, case.pads) == ("binomial", 5, 2, (2, 2)):
        yield Way("pyrDown", lambda: cv2.pyrDown(image), _from_picture, "reflect")
    if (case.kernel, case.stride, case.pads) == ("box", case.taps, (0, 0)):
        _, rows, columns, _ = case.result_shape
        whole = image[: rows * case.taps, : columns * case.taps]
        yield Way("resize", lambda: cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA), _from_picture)


def libvips(case, x, w):
    import pyvips

    pyvips.cache_set_max(0)  # or a repeated call would only be looked up
    in_passes = case.factors and min(case.window) > 1
    if case.call == "layer" or w.shape[2] > 1 or (case.taps > 100 if in_passes else case.terms > 250):
        return  # it sums directly, and is then tens of times slower than an FFT
    if case.padding == "full":
        return
    pixels = np.ascontiguousarray(x)
    image = pyvips.Image.new_from_memory(pixels.data, *case.size[::-1], case.channels, _VIPS_FORMATS[case.dtype])
    masks = [_spread(case, each) for each in (case.factors[:1] if in_passes else _bank(w))]
    operation, (_, rows, columns, _) = "convsep" if in_passes else "conv", case.result_shape
    top, left = (span // 2 - pad for span, pad in zip(case.spans, case.pads, strict=True))

    def run(precision, scale):
        results = []
        for mask in masks:
            mask = pyvips.Image.new_from_array((mask * scale).tolist(), scale=scale)
            result = getattr(image, operation)(mask, precision=precision).cast(_VIPS_FORMATS[case.result_type.name])
            if (rows, columns) != case.size:
                result = result.embed(-left, -top, columns * case.stride, rows * case.stride)
                result = result.subsample(case.stride, case.stride) if case.stride > 1 else result
            results.append(result.numpy())
        return results

    yield Way(operation, functools.partial(run, "float", 1), _gathered(case), "edge")
    if x.dtype.kind != "f":
        yield Way(f"{operation}, integer", functools.partial(run, "integer", 1 << 14), _gathered(case), "edge")


_VIPS_FORMATS = {"uint8": "uchar", "uint16": "ushort", "int16": "short", "float32": "float", "float64": "double"}


def _passes(case, w):
    """(F, C / groups, kh, kw) weights, and their pads and strides by axis: two passes for a separable kernel."""
    w = w.repeat(case.channels, axis=3) if case.call == "filter" else w
    if not case.factors or 1 in case.window:
        return [(np.ascontiguousarray(w.transpose(3, 2, 0, 1)), case.pads, (case.stride,) * 2)]
    column, row = (np.tile(each.astype(w.dtype), (case.channels, 1, 1)) for each in case.factors)
    down, across = case.pads
    return [(column[..., None], (down, 0), (case.stride, 1)), (row[:, :, None], (0, across), (1, case.stride))]


def _groups(case):
    return case.channels if case.call == "filter" else case.groups


def pytorch(case, x, w):
    import torch

    if not _suits_frameworks(case):
        return

    @torch.inference_mode()
    def run(values, passes):
        for weights, pads, strides in passes:
            values = torch.conv2d(values, weights, None, strides, pads, case.dilation, _groups(case))
        return values

    for name, layout in (("channels last", torch.channels_last), ("channels first", torch.contiguous_format)):
        values = torch.from_numpy(x).permute(0, 3, 1, 2).clone(memory_format=layout)
        passes = [(torch.from_numpy(each).clone(memory_format=layout), *steps) for each, *steps in _passes(case, w)]
        yield Way(name, functools.partial(run, values, passes), lambda y: y.permute(0, 2, 3, 1).numpy())


def onnxruntime(case, x, w):
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    if not _suits_frameworks(case) or case.dtype != "float32":
        return
    values, nodes, constants = np.ascontiguousarray(x.transpose(0, 3, 1, 2)), [], []
    for n, (weights, pads, strides) in enumerate(_passes(case, w)):
        options = {"pads": pads * 2, "strides": strides, "dilations": [case.dilation] * 2, "group": _groups(case)}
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

    # Its depthwise layer takes only one stride for both axes, and no stride with a dilation.
    if not _suits_frameworks(case) or (case.stride > 1 and (case.dilation > 1 or (case.factors and case.channels > 1))):
        return
    values = tf.constant(x)
    passes = [(tf.constant(each.transpose(2, 3, 1, 0)), *steps) for each, *steps in _passes(case, w)]

    def run(values):
        for weights, (rows, columns), strides in passes:
            pads = [[0, 0], [rows, rows], [columns, columns], [0, 0]] if rows or columns else "VALID"
            if _groups(case) == case.channels > 1:
                weights = tf.transpose(weights, (0, 1, 3, 2))
                values = tf.nn.depthwise_conv2d(values, weights, [1, *strides, 1], pads, dilations=[case.dilation] * 2)
            else:
                values = tf.nn.conv2d(values, weights, strides, pads, dilations=case.dilation)
        return values

    yield Way("eager", functools.partial(run, values), np.asarray)
    yield Way("graph", functools.partial(tf.function(run), values), np.asarray)


def scipy(case, x, w):
    from scipy import fft, ndimage, signal

    if case.call == "layer" or x.dtype.kind != "f" or w.shape[2] > 1:
        return
    image, bank, axes = _picture(x), [_spread(case, each) for each in _bank(w)], {"axes": (0, 1)}

    def way(function, run, border):
        return Way(function, lambda: [_cropped(case, run(each)) for each in bank], _gathered(case), border)

    def by_fft(convolve, mode, kernel):
        with fft.set_workers(_cores()):
            return convolve(image, np.expand_dims(kernel[::-1, ::-1], tuple(range(2, image.ndim))), mode, **axes)

    if case.padding == "full":
        yield Way("fftconvolve", lambda: [by_fft(signal.fftconvolve, "full", each) for each in bank], _gathered(case))
    elif case.kernel == "box" and case.dilation == 1:
        yield way("uniform_filter", lambda _: ndimage.uniform_filter(image, case.taps, **axes), "symmetric")
    elif case.kernel == "gaussian" and case.dilation == 1:
        options = {"radius": case.taps // 2, **axes}
        yield way("gaussian", lambda _: ndimage.gaussian_filter(image, case.sigma, **options), "symmetric")
    elif case.terms < 49:
        yield way("correlate", functools.partial(ndimage.correlate, image, **axes), "symmetric")
    else:
        for convolve in (signal.fftconvolve, signal.oaconvolve):
            yield way(convolve.__name__, functools.partial(by_fft, convolve, "same"), "constant")


# Each peer, with the module that shows it is installed.
PEERS = {
    "OpenCV": (opencv, "cv2"),
    "libvips": (libvips, "pyvips"),
    "PyTorch": (pytorch, "torch"),
    "ONNX Runtime": (onnxruntime, "onnxruntime"),
    "TensorFlow": (tensorflow, "tensorflow"),
    "SciPy": (scipy, "scipy"),
}
