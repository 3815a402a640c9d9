"""Seeded random layers with both gradients, worked out from the plain reference's windows."""

from dataclasses import dataclass

import numpy as np
from random_calls import BORDERS, pick, pixels, rearranged
from reference import assert_accurate, pads, taps_of

import convlens as cl


@np.errstate(all="ignore")
def exact_gradients(x, w, grad, flip=False, fill=0.0, **options):
    """For NHWC arrays, the gradients by `x` and by `w`."""
    turn = slice(None, None, -1 if flip else 1)
    w, groups = np.asarray(w, np.float64)[turn, turn], x.shape[3] // w.shape[2]
    grad = np.asarray(grad, np.float64).reshape(*grad.shape[:3], groups, -1)
    by_x, by_w = np.zeros(x.size + 1), np.zeros(w.shape)
    numbers = taps_of(np.arange(x.size).reshape(x.shape), w.shape[:2], fill=x.size, **options)
    for (tap, met), (_, number) in zip(taps_of(x, w.shape[:2], fill=fill, **options), numbers, strict=True):
        by_w[tap] = np.einsum("nyxgc,nyxgf->cgf", met.reshape(*grad.shape[:4], -1), grad).reshape(w.shape[2:])
        spread = np.einsum("nyxgf,cgf->nyxgc", grad, w[tap].reshape(w.shape[2], groups, -1))
        by_x += np.bincount(number.astype(int).ravel(), spread.ravel(), x.size + 1)
    return by_x[:-1].reshape(x.shape), by_w[turn, turn]


@dataclass
class RandomLayer:
    x: np.ndarray
    w: np.ndarray
    grad: np.ndarray
    options: dict
    seed: object

    def gradients(self):
        return (
            cl.conv2d_grad_input(self.x.shape, self.w, self.grad, **self.options),
            cl.conv2d_grad_filters(self.x, self.w.shape, self.grad, **self.options),
        )

    def check(self, by_x, by_w):
        note = f"seed {self.seed}: {self.x.dtype}{self.x.shape}, {self.w.shape}, {self.grad.dtype}, {self.options}"
        options = dict(self.options)
        order = (0, 2, 3, 1) if options.pop("data_format") == "NCHW" else (0, 1, 2, 3)
        x, grad = (each.transpose(order).astype(np.float64) for each in (self.x, self.grad))
        exact = exact_gradients(x, self.w, grad, **options)
        most_x, most_grad = (np.abs(each[np.isfinite(each)]).max(initial=1) for each in (x, grad))
        flat = np.full(x.shape, most_x), np.full(grad.shape, most_grad)
        options["fill"] = max(most_x, abs(options["fill"]))
        scale_x = exact_gradients(flat[0], np.abs(self.w), flat[1], **options)[0]
        scale_w = exact_gradients(flat[0], self.w, np.abs(grad), **options)[1]
        assert by_x.flags.c_contiguous, note
        assert by_w.flags.c_contiguous, note
        assert by_x.dtype == np.result_type(self.grad.dtype, np.float32), note
        assert by_w.dtype == np.result_type(np.result_type(self.x.dtype, np.float32), self.grad.dtype), note
        assert_accurate(by_x.transpose(order), exact[0], scale_x, by_x.dtype, note=note)
        assert_accurate(by_w, exact[1], scale_w, by_w.dtype, note=note)


def random_layer(seed):
    rng = np.random.default_rng(seed)
    plain = 1, pick(rng, [1, 3, 6, 16, 64, 65, 140]), pick(rng, [1, 2, 6, 15, 16, 17, 48, 65, 100])
    narrow = pick(rng, [2, 5, 16, 33, 70]), pick(rng, [1, 1, 1, 2, 4]), pick(rng, [1, 1, 2, 3, 4])
    groups, channels, filters = pick(rng, [plain, plain, narrow, (pick(rng, [2, 3]), 5, pick(rng, [3, 20]))])
    taps = [pick(rng, [1, 2, 3, 3, 4, 5, 7] if channels < 16 else [1, 2, 3]) for _ in "yx"]
    strides, dilations = (tuple(pick(rng, [1] * 5 + [2, 2, 3, rare]) for _ in "yx") for rare in (4, 11))
    exactly = tuple(tuple(int(n) for n in rng.integers(0, pick(rng, [3, 12]), 2)) for _ in "yx")
    padding = pick(rng, ["valid", "same", "full" if max(dilations) < 4 else "same", exactly])
    batch, size = pick(rng, [1, 2, 7]), [pick(rng, [1, 2, 3, 5, 8, 17, 31, 70]) for _ in "yx"]
    while np.prod(size) * np.prod(taps) * batch * groups * channels * filters > 4e6 and max(size) > 3:
        size[np.argmax(size)] //= 2
    out = []
    for n in (0, 1):
        span = (taps[n] - 1) * dilations[n] + 1
        padded = sum(pads(size[n], taps[n], strides[n], dilations[n], padding if padding != exactly else exactly[n]))
        size[n] += max(0, span - size[n] - padded)
        out.append((size[n] + padded - span) // strides[n] + 1)

    types = (np.dtype(pick(rng, ["f4"] * 6 + ["f8", other])) for other in (pick(rng, ["u1", "i2", ">f4"]), "f2"))
    shapes = (batch, *size, groups * channels), (batch, *out, groups * filters)
    x, grad = (pixels(rng, *each, pick(rng, [None] * 5 + ["nan"])) for each in zip(shapes, types, strict=True))
    options = {"padding": padding, "strides": strides, "dilations": dilations, "border": pick(rng, BORDERS)}
    options |= {"fill": pick(rng, [0, 0, 0.5, -7]), "flip": rng.random() < 0.3}
    options["data_format"] = pick(rng, ["NHWC", "NHWC", "NCHW"])
    if options["data_format"] == "NCHW":
        x, grad = np.moveaxis(x, -1, 1), np.moveaxis(grad, -1, 1)
    w = rng.normal(size=(*taps, channels, groups * filters)).astype(np.float32)
    return RandomLayer(rearranged(rng, x), rearranged(rng, w), rearranged(rng, grad), options, seed)
