"""The one plain float64 reference, and the accuracy rule that every method is held to."""

import numpy as np


def pads(size, taps, stride, dilation, padding):
    span = (taps - 1) * dilation + 1
    if padding == "same":
        total = max(0, (-(-size // stride) - 1) * stride + span - size)
        return total // 2, total - total // 2
    return {"valid": (0, 0), "full": (span - 1, span - 1)}.get(padding, padding)


def taps_of(x, shape, padding="valid", border="constant", strides=(1, 1), dilations=(1, 1), fill=0.0):
    """For each tap (i, j) of a kernel of `shape`, the pixels of the NHWC batch that it meets."""
    padding = (padding, padding) if isinstance(padding, str) else padding
    widths = [(0, 0), *map(pads, x.shape[1:3], shape, strides, dilations, padding), (0, 0)]
    extra = {"constant_values": fill} if border == "constant" else {}
    x = np.pad(np.asarray(x, np.float64), widths, mode=border, **extra)
    height, width = (x.shape[1 + n] - (shape[n] - 1) * dilations[n] for n in (0, 1))
    for i, j in np.ndindex(*shape):
        y0, x0 = i * dilations[0], j * dilations[1]
        yield (i, j), x[:, y0 : y0 + height : strides[0], x0 : x0 + width : strides[1]]


@np.errstate(all="ignore")
def reference(x, w, *, bias=0.0, flip=False, **options):
    """NHWC and (kh, kw, C / groups, F) to the result, and sum|w| * max|x| over each output's window."""
    w = np.asarray(w, np.float64)[::-1, ::-1] if flip else np.asarray(w, np.float64)
    groups = x.shape[3] // w.shape[2]
    total = largest = 0.0
    for tap, pixels in taps_of(x, w.shape[:2], **options):
        pixels = pixels.reshape(*pixels.shape[:3], groups, -1)
        total = total + np.einsum("nyxgc,cgf->nyxgf", pixels, w[tap].reshape(w.shape[2], groups, -1))
        largest = np.maximum(largest, np.abs(pixels).max(axis=-1))
    scale = largest.repeat(w.shape[3] // groups, axis=-1) * np.abs(w).sum(axis=(0, 1, 2))
    return total.reshape(scale.shape) + bias, scale


@np.errstate(all="ignore")
def reference_nd(x, w, axes, padding, border, strides, dilations, fill=0.0, flip=False):
    """The same for `filternd`, with each option given for each axis. A complex scale is doubled, as its bound is."""
    x, w = np.asarray(x, np.result_type(x, np.float64)), np.asarray(np.flip(w) if flip else w)
    index, options = [slice(None)] * x.ndim, list(zip(axes, w.shape, strides, dilations, strict=True))
    for (axis, *window), named, mode in zip(options, padding, border, strict=True):
        widths = [pads(x.shape[axis], *window, named) if n == axis else (0, 0) for n in range(x.ndim)]
        x = np.pad(x, widths, mode, **{"constant_values": fill} if mode == "constant" else {})
    total = largest = 0.0
    for tap in np.ndindex(w.shape):
        for n, (axis, taps, stride, dilation) in zip(tap, options, strict=True):
            index[axis] = slice(n * dilation, x.shape[axis] - (taps - 1 - n) * dilation, stride)
        total, largest = total + x[tuple(index)] * w[tap], np.maximum(largest, np.abs(x[tuple(index)]))
    return total, largest * np.abs(w).sum(dtype=np.float64) * (1 + np.iscomplexobj(total))


@np.errstate(all="ignore")
def assert_accurate(result, exact, scale, compute, slack=1, note=""):
    """`slack` is 1000 where the FFT may take a tile's largest pixel for the window's."""
    assert result.shape == exact.shape, note
    allowed = (1e-5 if compute == np.float32 else 1e-13) * slack * scale
    finite = np.isfinite(exact)
    if result.dtype.kind in "fc":
        limits = np.finfo(result.dtype)
        allowed = allowed + np.abs(exact) * float(limits.eps) + float(limits.smallest_subnormal) * (exact != 0)
        assert not np.isfinite(result[~finite]).any(), note
        finite &= np.abs(exact) + allowed < float(limits.max)
    else:
        limits = np.iinfo(result.dtype)
        exact, allowed = exact.clip(limits.min, limits.max), allowed + 0.5
    wrong = finite & ~(np.abs(result.astype(np.result_type(result, np.float64)) - exact) <= allowed)
    first = tuple(np.argwhere(wrong)[0]) if wrong.any() else None
    assert first is None, f"{wrong.sum()} wrong; at {first}: {result[first]} for {exact[first]}. {note}"
