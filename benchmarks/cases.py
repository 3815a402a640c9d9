"""The one table of cases, their data, and the check of any library's output."""

import math
from dataclasses import dataclass

import numpy as np

HD, UHD = (1080, 1920), (2160, 3840)


@dataclass(frozen=True)
class Case:
    """`call` is "filter" (same size, each channel on its own), "bank" (valid) or "layer" (NHWC)."""

    name: str
    call: str
    size: tuple
    taps: int
    channels: int = 1
    filters: int = 1
    batch: int = 1
    groups: int = 1
    stride: int = 1
    same: bool = False
    dtype: str = "float32"
    scene: str = "noise"
    gaussian: bool = False

    @property
    def pad(self):
        return self.taps // 2 if self.same or self.call == "filter" else 0

    @property
    def terms(self):
        return self.taps**2 * (1 if self.call == "filter" else self.channels // self.groups)

    @property
    def result_shape(self):
        size = [(n + 2 * self.pad - self.taps) // self.stride + 1 for n in self.size]
        return (self.batch, *size, self.channels if self.call == "filter" else self.filters)

    @property
    def traffic(self):
        """Bytes that must be read and written."""
        values = self.batch * math.prod(self.size) * self.channels + math.prod(self.result_shape)
        return values * np.dtype(self.dtype).itemsize

    @property
    def sigma(self):
        return self.taps / 6

    @property
    def profile(self):
        """The Gaussian's 1-D factor."""
        bell = np.exp(-0.5 * ((np.arange(self.taps) - self.taps // 2) / self.sigma) ** 2)
        return bell / bell.sum()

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
        if self.gaussian:
            w = np.outer(self.profile, self.profile)[..., None, None]
        else:
            w = rng.random((self.taps, self.taps, self.terms // self.taps**2, self.filters)) - 0.25
            w /= np.abs(w).sum(axis=(0, 1, 2))
        return x, w.astype("float64" if dtype == "float64" else "float32")

    def worst_error(self, x, w, result, border):
        """The largest error on the corners, edges and 600 inner pixels, as a share of what is allowed."""
        if result.shape != self.result_shape or result.dtype != self.dtype:
            return math.inf
        rng, worst = np.random.default_rng(1), 0.0
        spots = rng.integers(0, self.result_shape[:3], (1000, 3))
        for axis in (1, 2):
            edge = rng.random(len(spots)) < 0.22
            spots[edge, axis] = rng.choice([0, self.result_shape[axis] - 1], edge.sum())
        x = np.pad(x, [(0, 0), (self.pad,) * 2, (self.pad,) * 2, (0, 0)], border)
        groups = self.channels if self.call == "filter" else self.groups
        w = (w.repeat(groups, axis=3) if self.call == "filter" else w).astype(np.float64)
        gain, w = np.abs(w).sum(axis=(0, 1, 2)), w.reshape(self.taps**2, w.shape[2], groups, -1)
        for n, row, column in spots:
            window = x[n, row * self.stride :, column * self.stride :][: self.taps, : self.taps].astype(np.float64)
            exact = np.einsum("tgc,tcgf->gf", window.reshape(self.taps**2, groups, -1), w).ravel()
            allowed = (1e-13 if self.dtype == "float64" else 1e-5) * gain * np.abs(window).max()
            if self.scene != "noise":  # the rule lets an FFT look to its tile, within a factor of 1000
                allowed *= 1000
            if result.dtype.kind != "f":  # some peers truncate, and some round twice
                exact, allowed = exact.clip(0, np.iinfo(result.dtype).max), allowed + 1
            error = np.nan_to_num(np.abs(result[n, row, column] - exact), nan=np.inf)
            worst = max(worst, float((error / np.maximum(allowed, 1e-42)).max()))
        return worst


CASES = [
    Case("420x300, bank of 2x3x3", "bank", (420, 300), 3, filters=2),
    Case("4K, bank of 2x3x3", "bank", UHD, 3, filters=2),
    Case("1080p, 3x3", "filter", HD, 3),
    Case("4K, 7x7", "filter", UHD, 7),
    Case("4K RGB uint8, 3x3", "filter", UHD, 3, channels=3, dtype="uint8"),
    Case("4K RGB uint8, 5x5", "filter", UHD, 5, channels=3, dtype="uint8"),
    Case("4K, Gaussian 15x15", "filter", UHD, 15, gaussian=True),
    Case("4K, Gaussian 31x31", "filter", UHD, 31, gaussian=True),
    Case("4K, 15x15", "filter", UHD, 15),
    Case("4K, 31x31", "filter", UHD, 31),
    Case("4K, 63x63", "filter", UHD, 63),
    Case("1080p, bank of 16x11x11", "bank", HD, 11, filters=16),
    Case("4K uint16, 3x3", "filter", UHD, 3, dtype="uint16"),
    Case("2001x3003 uint16, 15x15", "filter", (2001, 3003), 15, dtype="uint16"),
    Case("1234x2345 RGB uint8, Gaussian 9x9", "filter", (1234, 2345), 9, channels=3, dtype="uint8", gaussian=True),
    Case("1001x1333 float64, 5x5", "filter", (1001, 1333), 5, dtype="float64"),
    Case("4K float64, 31x31", "filter", UHD, 31, dtype="float64"),
    Case("1080p, bank of 8x5x5, stride 2", "bank", HD, 5, filters=8, stride=2),
    Case("1501x2003, bank of 32x7x7, stride 3", "bank", (1501, 2003), 7, filters=32, stride=3),
    Case("AlexNet conv1", "layer", (227, 227), 11, batch=8, channels=3, filters=96, stride=4),
    Case("VGG 128x3x3", "layer", (58, 58), 3, batch=8, channels=128, filters=128),
    Case("LeNet C3", "layer", (14, 14), 5, batch=256, channels=6, filters=16),
    Case("depthwise 3x3", "layer", (56, 56), 3, batch=8, channels=144, filters=144, groups=144, same=True),
    Case("depthwise, stride 2", "layer", (57, 57), 3, batch=8, channels=96, filters=96, groups=96, stride=2),
    Case("depthwise 7x7", "layer", (56, 56), 7, batch=8, channels=96, filters=96, groups=96, same=True),
    Case("grouped 3x3", "layer", (28, 28), 3, batch=8, channels=256, filters=256, groups=32, same=True),
    Case("pointwise 1x1", "layer", (28, 28), 1, batch=8, channels=256, filters=512),
    Case("strided 3x3", "layer", (57, 57), 3, batch=8, channels=64, filters=128, stride=2, same=True),
    Case("deep 3x3, one image", "layer", (14, 14), 3, channels=512, filters=512, same=True),
    Case("deep 3x3, one 7x7 image", "layer", (7, 7), 3, channels=512, filters=512, same=True),
    Case("dense layer as 1x1, batch of 32", "layer", (1, 1), 1, batch=32, channels=1024, filters=512),
    # These are to be read against the plain 4K cases above; no peer gets the first four right.
    Case("4K stars, 63x63", "filter", UHD, 63, scene="stars"),
    Case("4K stars with wings, 63x63", "filter", UHD, 63, scene="wings"),
    Case("4K crowded stars with wings, 63x63", "filter", UHD, 63, scene="crowded"),
    Case("4K no-data margin, 63x63", "filter", UHD, 63, scene="margin"),
    Case("ten times 4K, 7x7", "filter", (6831, 12143), 7),
]
