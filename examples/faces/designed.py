"""The designed features. Each turns one crop, a Pillow image, into a vector."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageOps
from skimage.feature import local_binary_pattern

import convlens as cl

HEIGHT = 144  # the sizes below suit a face crop of this height

GABOR_ORIENTATIONS, GABOR_FREQUENCIES, GABOR_STEP, GABOR_POOL = 8, 0.25 / 2 ** (np.arange(5) / 2), 2, 3
LBP_SCALES, LBP_RADIUS, LBP_CELL, LBP_STEP, LBP_BINS = 2 ** -(np.arange(5) / 2), 2, 10, 5, 59


def grey(crop, scale):
    height = round(HEIGHT * scale)
    size = round(crop.width * height / crop.height), height
    return np.asarray(crop.convert("L").resize(size, Image.Resampling.BICUBIC))


def pixels(crop):
    """What eigenfaces start from: the grey levels, less their mean and at unit contrast."""
    levels = grey(crop, 1 / 3).astype(np.float32).ravel()
    return (levels - levels.mean()) / (levels.std() + 1e-6)


@cache
def gabor_bank(frequency):
    """The real parts, then the imaginary parts. Each sums to zero, so that brightness gives no response."""
    bank = np.concatenate([cl.kernels.gabor(frequency, GABOR_ORIENTATIONS, phase=phase) for phase in (0, -90)])
    envelope = np.hypot(bank[0], bank[GABOR_ORIENTATIONS])
    return bank - envelope * bank.sum(axis=(1, 2), keepdims=True) / envelope.sum()


def gabor(crop):
    """Magnitudes under 40 complex Gabor filters, pooled, and divided by the contrast around them."""
    image, scales = grey(crop, 1), []
    for bank in map(gabor_bank, GABOR_FREQUENCIES):
        maps = cl.conv(image, bank, padding="same", border="reflect", strides=GABOR_STEP) ** 2
        magnitudes = np.sqrt(maps[..., :GABOR_ORIENTATIONS] + maps[..., GABOR_ORIENTATIONS:])
        pooled = cl.filter2d(magnitudes, cl.kernels.gaussian(1.0), strides=GABOR_POOL)
        contrast = np.linalg.norm(pooled, axis=-1, keepdims=True)
        scales.append(np.sqrt(pooled / (contrast + 0.25 * contrast.mean() + 1e-6)))
    return np.ravel(scales)


def lbp(crop):
    """Square roots of the histograms of uniform patterns in overlapping cells, at five scales."""
    histograms = []
    for scale in LBP_SCALES:
        patterns = local_binary_pattern(grey(crop, scale), 8, LBP_RADIUS, "nri_uniform").astype(np.intp)
        patterns = patterns[LBP_RADIUS:-LBP_RADIUS, LBP_RADIUS:-LBP_RADIUS]
        cells = sliding_window_view(patterns, (LBP_CELL, LBP_CELL))[::LBP_STEP, ::LBP_STEP].reshape(-1, LBP_CELL**2)
        bins = cells + LBP_BINS * np.arange(len(cells))[:, None]
        histograms.append(np.bincount(bins.ravel(), minlength=LBP_BINS * len(cells)))
    return np.sqrt(np.concatenate(histograms), dtype=np.float32)


FEATURES = {"eigenfaces": pixels, "gabor": gabor, "lbp": lbp}


def describe(name, crops):
    """One row a crop: the sum of its features and its mirror image's, in float16 since LBP's rows are long."""
    feature = FEATURES[name]
    rows = (feature(crop) + feature(ImageOps.mirror(crop)) for crop in map(Image.fromarray, crops))
    return np.fromiter(rows, (np.float16, len(feature(Image.fromarray(crops[0])))), len(crops))
