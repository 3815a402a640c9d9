"""The one table of cases, their data, and the check of any library's output."""

import math
from dataclasses import dataclass

import numpy as np

HD, UHD = (1080, 1920), (2160, 3840)


# Kernels that are a column times a row. "row" and "column" are a Gaussian along one axis.
SEPARABLE = ("gaussian", "box", "binomial", "row", "column")


@dataclass(frozen=True)
class Case:
    """`call` is "filter" (each channel on its own, by default "same"), "bank" (by default "valid") or "layer" (NHWC).

    A stride does not change the padding.
    """

    name: str
    call: str
    size: tuple
    taps: int
    channels: int = 1
    filters: int = 1
    batch: int = 1
    groups: int = 1
    stride: int = 1
    dilation: int = 1
    padding: str = ""
    border: str = ""
    dtype: str = "float32"
    into: str = ""  # the result's type, if it is not the pixels'
    layout: str = "rows"  # or "columns", "planes", or "crop" of a larger picture
    scene: str = "noise"
    kernel: str = "dense"

    @property
    def window(self):
        return 1 if self.kernel == "row" else self.taps, 1 if self.kernel == "column" else self.taps

    @property
    def spans(self):
        return tuple((taps - 1) * self.dilation + 1 for taps in self.window)

    @property
    def own_padding(self):
        return self.padding or ("same" if self.call == "filter" else "valid")

    @property
    def pads(self):
        return tuple({"valid": 0, "same": span // 2, "full": span - 1}[self.own_padding] for span in self.spans)

    @property
    def own_border(self):
        return self.border or ("reflect" if self.call == "filter" else "constant")

    @property
    def terms(self):
        return math.prod(self.window) * (1 if self.call == "filter" else self.channels // self.groups)

    @property
    def result_type(self):
        return np.dtype(self.into or self.dtype)

    @property
    def result_shape(self):
        axes = zip(self.size, self.pads, self.spans, strict=True)
        size = [(n + 2 * pad - span) // self.stride + 1 for n, pad, span in axes]
        return (self.batch, *size, self.channels if self.call == "filter" else self.filters)

    @property
    def traffic(self):
        """Bytes that must be read and written."""
        read = self.batch * math.prod(self.size) * self.channels * np.dtype(self.dtype).itemsize
        return read + math.prod(self.result_shape) * self.result_type.itemsize

    @property
    def sigma(self):
        return self.taps / 6

    @property
    def factors(self):
        """The column and the row of a separable kernel, or None."""
        if self.kernel not in SEPARABLE:
            return None
        line = np.exp(-0.5 * ((np.arange(self.taps) - self.taps // 2) / self.sigma) ** 2)
        if self.kernel == "box":
            line = np.ones(self.taps)
        if self.kernel == "binomial":
            line = np.array([math.comb(self.taps - 1, n) for n in range(self.taps)], float)
        return tuple(line / line.sum() if taps > 1 else np.ones(1) for taps in self.window)

    def weights(self, rng):
        if self.factors:
            return np.outer(*self.factors)[..., None, None]
        y, x = np.mgrid[: self.taps, : self.taps] - self.taps // 2
        if self.kernel == "sobel":
            return np.stack([x * (2 - abs(y)), y * (2 - abs(x))], -1)[:, :, None]
        if self.kernel == "sharpen":
            return np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]])[..., None, None]
        if self.kernel == "disk":
            w = (np.hypot(y, x) < self.taps / 2)[..., None, None]
        elif self.kernel == "log":
            w = ((squared := (x**2 + y**2) / (2 * self.sigma**2)) - 1)[..., None, None] * np.exp(-squared)[
                ..., None, None
            ]
        else:
            w = rng.random((self.taps, self.taps, self.terms // self.taps**2, self.filters)) - 0.25
        return w / np.abs(w).sum(axis=(0, 1, 2))

    def data(self):
        """NHWC pixels, and (kh, kw, C / groups, F) weights."""
        rng = np.random.default_rng(0)
        shape, dtype = (self.batch, *self.size, self.channels), np.dtype(self.dtype)
        if dtype.kind != "f":
            x = rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        else:
            x = rng.random(shape, dtype)
        if self.scene == "stars":  # one pixel in 2000, with fluxes over five decades
            x = np.where(x < 5e-4, 10 ** (5 * rng.random(shape, dtype)), 0)
        if self.scene in ("wings", "crowded"):  # Gaussian stars, each drawn out to where float32 ends
            count, side = (300, 31) if self.scene == "wings" else (2000, 45)
            x[:], star = 0, np.exp(-((np.arange(side) - side // 2) ** 2) / 4.5)
            for y, across in rng.integers(0, np.subtract(self.size, side), (count, 2)):
                x[0, y : y + side, across : across + side, 0] += 10 ** (3 * rng.random()) * np.outer(star, star)
        if self.scene == "margin":  # a tilted scene, as a satellite sees it
            y, across = np.ogrid[: self.size[0], : self.size[1]]
            inside = (abs(across - self.size[1] / 2 + 0.2 * (y - self.size[0] / 2)) < 0.4 * self.size[1]) & (
                abs(y - self.size[0] / 2 - 0.1 * (across - self.size[1] / 2)) < 0.4 * self.size[0]
            )
            x[0, ~inside] = -3.4e38
        if self.layout == "crop":
            x = np.pad(x, [(0, 0), (3, 5), (7, 30), (0, 0)])[:, 3:-5, 7:-30]
        elif self.layout != "rows":
            order = (0, 3, 1, 2) if self.layout == "planes" else (0, 3, 2, 1)
            x = np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))
        return x, self.weights(rng).astype("float64" if dtype == "float64" else "float32")

    def worst_error(self, x, w, result, border):
        """The largest error at 1000 places, corners and edges among them, as a share of what is allowed."""
        if result.shape != self.result_shape or result.dtype != self.result_type:
            return math.inf
        rng = np.random.default_rng(1)
        spots = rng.integers(0, self.result_shape[:3], (1000, 3))
        for axis in (1, 2):
            edge = rng.random(len(spots)) < 0.22
            spots[edge, axis] = rng.choice([0, self.result_shape[axis] - 1], edge.sum())
        x = np.pad(x, [(0, 0), *((pad, pad) for pad in self.pads), (0, 0)], border)
        groups = self.channels if self.call == "filter" else self.groups
        w = (w.repeat(groups, axis=3) if self.call == "filter" else w).astype(np.float64)
        gain, w = np.abs(w).sum(axis=(0, 1, 2)), w.reshape(*self.window, w.shape[2], groups, -1)
        every = np.lib.stride_tricks.sliding_window_view(x, self.spans, (1, 2))
        every = every[:, :: self.stride, :: self.stride, :, :: self.dilation, :: self.dilation]
        worst = 0.0
        for some in np.array_split(spots, min(len(spots), 1 + self.terms * groups // 2000)):
            windows = every[*some.T].astype(np.float64)
            grouped = windows.reshape(len(some), groups, -1, *self.window)
            exact = np.einsum("ngcyx,yxcgf->ngf", grouped, w).reshape(len(some), -1)
            allowed = (1e-13 if self.dtype == "float64" else 1e-5) * gain * np.abs(windows).max((1, 2, 3))[:, None]
            if self.scene != "noise":  # the rule lets an FFT look to its tile, within a factor of 1000
                allowed *= 1000
            if result.dtype.kind != "f":  # some peers truncate, and some round twice
                limits = np.iinfo(result.dtype)
                exact, allowed = exact.clip(limits.min, limits.max), allowed + 1
            error = np.nan_to_num(np.abs(result[*some.T] - exact), nan=np.inf)
            worst = max(worst, float((error / np.maximum(allowed, 1e-42)).max()))
        return worst


CASES = [
    Case("420x300, bank of 2x3x3", "bank", (420, 300), 3, filters=2),
    Case("4K, bank of 2x3x3", "bank", UHD, 3, filters=2),
    Case("1080p, 3x3", "filter", HD, 3),
    Case("4K, 7x7", "filter", UHD, 7),
    Case("4K RGB uint8, 3x3", "filter", UHD, 3, channels=3, dtype="uint8"),
    Case("4K RGB uint8, 5x5", "filter", UHD, 5, channels=3, dtype="uint8"),
    Case("4K, Gaussian 15x15", "filter", UHD, 15, kernel="gaussian"),
    Case("4K, Gaussian 31x31", "filter", UHD, 31, kernel="gaussian"),
    Case("4K, 15x15", "filter", UHD, 15),
    Case("4K, 31x31", "filter", UHD, 31),
    Case("4K, 63x63", "filter", UHD, 63),
    Case("1080p, bank of 16x11x11", "bank", HD, 11, filters=16),
    Case("4K uint16, 3x3", "filter", UHD, 3, dtype="uint16"),
    Case("2001x3003 uint16, 15x15", "filter", (2001, 3003), 15, dtype="uint16"),
    Case("1234x2345 RGB uint8, Gaussian 9x9", "filter", (1234, 2345), 9, channels=3, dtype="uint8", kernel="gaussian"),
    Case("1001x1333 float64, 5x5", "filter", (1001, 1333), 5, dtype="float64"),
    Case("4K float64, 31x31", "filter", UHD, 31, dtype="float64"),
    Case("1080p, bank of 8x5x5, stride 2", "bank", HD, 5, filters=8, stride=2),
    Case("1501x2003, bank of 32x7x7, stride 3", "bank", (1501, 2003), 7, filters=32, stride=3),
    Case("4K RGB uint8, box 51", "filter", UHD, 51, channels=3, dtype="uint8", kernel="box"),
    Case("4K RGB uint8, box 201", "filter", UHD, 201, channels=3, dtype="uint8", kernel="box"),
    Case("4K, box 51", "filter", UHD, 51, kernel="box"),
    Case("4K, box 201", "filter", UHD, 201, kernel="box"),
    Case("4K RGB uint8, mean of 8x8", "filter", UHD, 8, 3, stride=8, padding="valid", dtype="uint8", kernel="box"),
    Case("4K, binomial 5x5, stride 2", "filter", UHD, 5, stride=2, kernel="binomial"),
    Case("4K uint8, binomial 3x3", "filter", UHD, 3, dtype="uint8", kernel="binomial"),
    Case("4K RGB uint8, binomial 3x3", "filter", UHD, 3, channels=3, dtype="uint8", kernel="binomial"),
    Case("4K uint8, Sobel pair to int16", "bank", UHD, 3, filters=2, dtype="uint8", into="int16", kernel="sobel"),
    Case("1024x1024 under 1024x1024, full", "bank", (1024, 1024), 1024, padding="full"),
    Case("AlexNet conv1", "layer", (227, 227), 11, batch=8, channels=3, filters=96, stride=4),
    Case("ResNet conv1", "layer", (224, 224), 7, channels=3, filters=64, stride=2, padding="same"),
    Case("5x5, 48 to 80 channels", "layer", (28, 28), 5, batch=8, channels=48, filters=80, padding="same"),
    Case("5x5, 128 to 16 channels", "layer", (64, 64), 5, channels=128, filters=16, padding="same"),
    Case("7x7, 64 to 64 channels", "layer", (56, 56), 7, channels=64, filters=64, padding="same"),
    Case("9x9, 128 to 128 channels", "layer", (32, 32), 9, channels=128, filters=128, padding="same"),
    Case("VGG 128x3x3", "layer", (58, 58), 3, batch=8, channels=128, filters=128),
    Case("LeNet C3", "layer", (14, 14), 5, batch=256, channels=6, filters=16),
    Case("depthwise 3x3", "layer", (56, 56), 3, batch=8, channels=144, filters=144, groups=144, padding="same"),
    Case("depthwise, stride 2", "layer", (57, 57), 3, batch=8, channels=96, filters=96, groups=96, stride=2),
    Case("depthwise 7x7", "layer", (56, 56), 7, batch=8, channels=96, filters=96, groups=96, padding="same"),
    Case("grouped 3x3", "layer", (28, 28), 3, batch=8, channels=256, filters=256, groups=32, padding="same"),
    Case("pointwise 1x1", "layer", (28, 28), 1, batch=8, channels=256, filters=512),
    Case("strided 3x3", "layer", (57, 57), 3, batch=8, channels=64, filters=128, stride=2, padding="same"),
    Case("deep 3x3, one image", "layer", (14, 14), 3, channels=512, filters=512, padding="same"),
    Case("deep 3x3, one 7x7 image", "layer", (7, 7), 3, channels=512, filters=512, padding="same"),
    Case("dense layer as 1x1, batch of 32", "layer", (1, 1), 1, batch=32, channels=1024, filters=512),
    # These are to be read against the plain 4K cases above; no peer gets the first four right.
    Case("4K stars, 63x63", "filter", UHD, 63, scene="stars"),
    Case("4K stars with wings, 63x63", "filter", UHD, 63, scene="wings"),
    Case("4K crowded stars with wings, 63x63", "filter", UHD, 63, scene="crowded"),
    Case("4K no-data margin, 63x63", "filter", UHD, 63, scene="margin"),
    Case("ten times 4K, 7x7", "filter", (6831, 12143), 7),
]
