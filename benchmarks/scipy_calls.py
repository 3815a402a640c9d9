"""`convlens.scipy` beside SciPy: volumes against the fastest peer, each function, and scikit-image's calls."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import scipy

import convlens.scipy
from benchmarks.libraries import _cores
from benchmarks.timing import milliseconds

TURN_SECONDS = 0.015
# A way gets no further turns once its calls have taken this long.
MOST_SECONDS = 1.5
# Lets the last library's threads stop spinning.
PAUSE_SECONDS = 0.003
TOLERANCE = {"float32": 1e-5, "float64": 1e-13}


class Way(NamedTuple):
    name: str
    run: Callable
    context: Callable = contextlib.nullcontext


class Row(NamedTuple):
    """`make(size)` gives our way, the rivals' with SciPy's first, and the test of a result against SciPy's."""

    name: str
    make: Callable


def noise(shape, dtype="float32"):
    return np.random.default_rng(0).random(shape).astype(dtype)


def weights(shape, dtype="float32"):
    """Dense, and with a sum of 1, so that the error bound is the tolerance."""
    kernel = np.random.default_rng(1).random(shape)
    return (kernel / kernel.sum()).astype(dtype)


def within(tolerance):
    def agree(result, expected):
        result, expected = np.asarray(result), np.asarray(expected)
        return result.shape == expected.shape and np.abs(result.astype(float) - expected).max() <= tolerance

    return agree


def all_cores():
    return scipy.fft.set_workers(_cores())


def gaussian_volume(shape):
    """With the mirrored border that is OpenCV's and DIPlib's default."""
    volume, sigmas = noise(shape), (1, 2, 2)

    def opencv():
        import cv2

        # Along z, the volume is one picture with a row for each slice.
        rows = cv2.sepFilter2D(volume.reshape(len(volume), -1), -1, np.ones(1), cv2.getGaussianKernel(9, 1))
        for plane in (result := rows.reshape(shape)):
            cv2.GaussianBlur(plane, (17, 17), 2, dst=plane)
        return result

    def diplib():
        import diplib

        return diplib.Gauss(diplib.Image(volume, None), sigmas[::-1], [0], "FIR", ["mirror"], 4)

    rivals = [Way("SciPy", lambda: scipy.ndimage.gaussian_filter(volume, sigmas, mode="mirror"))]
    rivals += [Way("OpenCV by slices", opencv)] if find_spec("cv2") else []
    rivals += [Way("DIPlib", diplib)] if find_spec("diplib") else []
    return (
        Way("convlens", lambda: convlens.scipy.ndimage.gaussian_filter(volume, sigmas, mode="mirror")),
        rivals,
        within(1e-5),
    )


def dense_volume(taps, shape):
    """With a border of zeros, which every library has."""
    volume, kernel = noise(shape), weights((taps,) * 3)

    def diplib(method):
        import diplib

        return diplib.Convolution(diplib.Image(volume, None), diplib.Image(kernel, None), method, ["add zeros"])

    rivals = [
        Way(f"SciPy {each.__name__}", functools.partial(each, volume, kernel, "same"), all_cores)
        for each in (scipy.signal.fftconvolve, scipy.signal.oaconvolve)
    ]
    if taps <= 5:
        rivals.append(Way("SciPy convolve", lambda: scipy.ndimage.convolve(volume, kernel, mode="constant")))
    if find_spec("diplib"):
        methods = ["fourier", "direct"] if taps <= 5 else ["fourier"]
        rivals += [Way(f"DIPlib {method}", functools.partial(diplib, method)) for method in methods]
    return (
        Way("convlens", lambda: convlens.scipy.ndimage.convolve(volume, kernel, mode="constant")),
        rivals,
        within(1e-5),
    )


VOLUMES = {
    Row("Gaussian, sigma (1, 2, 2), 128x512x512", gaussian_volume): (128, 512, 512),
    **{Row(f"dense {n}x{n}x{n}, 64x256x256", functools.partial(dense_volume, n)): (64, 256, 256) for n in (3, 5, 31)},
}

# Each function's arguments after the image, for a window of n pixels a side.
ARGUMENTS = {
    "ndimage.correlate ndimage.convolve": lambda n, dtype: [weights((n, n), dtype)],
    "ndimage.correlate1d ndimage.convolve1d": lambda n, dtype: [weights(n, dtype)],
    "ndimage.gaussian_filter ndimage.gaussian_filter1d": lambda n, dtype: [(n - 1) / 8],
    "ndimage.gaussian_laplace ndimage.gaussian_gradient_magnitude": lambda n, dtype: [(n - 1) / 8],
    "ndimage.uniform_filter ndimage.uniform_filter1d": lambda n, dtype: [n],
    "ndimage.sobel ndimage.prewitt ndimage.laplace": None,
    "signal.convolve signal.correlate signal.fftconvolve signal.oaconvolve signal.convolve2d signal.correlate2d": (
        lambda n, dtype: [weights((n, n), dtype), "same"]
    ),
}


def function_call(name, arguments, taps, size):
    side, dtype = size
    given = noise((side, side), dtype), *(arguments(taps, dtype) if arguments else ())
    module, _, function = name.partition(".")
    ours, theirs = (getattr(getattr(package, module), function) for package in (convlens.scipy, scipy))
    # The narrowest Gaussian's second derivatives sum to 32.
    gain = 32 if function in ("gaussian_laplace", "sobel", "prewitt", "laplace") else 1
    rival = Way("SciPy", functools.partial(theirs, *given), all_cores if side > 32 else contextlib.nullcontext)
    return Way("convlens", functools.partial(ours, *given)), [rival], within(gain * TOLERANCE[dtype])


FUNCTIONS = [
    Row(f"`{name}`, {taps}", functools.partial(function_call, name, arguments, taps))
    for names, arguments in ARGUMENTS.items()
    for name in names.split()
    for taps in ((3, 9, 31) if arguments else (3,))
]
SIZES = [(side, dtype) for side in (1024, 32) for dtype in ("float32", "float64")]


def skimage_call(function, side):
    import skimage

    photo = skimage.transform.resize(skimage.data.camera(), (side, side), order=3).astype(np.float32)
    run = functools.partial(function, skimage, photo)

    def agree(result, expected):
        """A pixel that lies on one of Canny's thresholds, or on a change of sign in Frangi's, may go either way."""
        result, expected = np.asarray(result, float), np.asarray(expected, float)
        return np.mean(np.abs(result - expected) > 1e-3 * np.abs(expected).max()) < 1e-3

    return Way("convlens", run, _accelerated), [Way("SciPy", run, all_cores)], agree


@contextlib.contextmanager
def _accelerated():
    with convlens.scipy.accelerate(), all_cores():
        yield


SKIMAGE = [
    Row(f"`{name}`", functools.partial(skimage_call, function))
    for name, function in {
        "gaussian": lambda ski, x: ski.filters.gaussian(x, 3),
        "gabor": lambda ski, x: ski.filters.gabor(x, 0.2, 0.5),
        "canny": lambda ski, x: ski.feature.canny(x, 2),
        "corner_harris": lambda ski, x: ski.feature.corner_harris(x),
        "frangi": lambda ski, x: ski.filters.frangi(x),
        "richardson_lucy": lambda ski, x: ski.restoration.richardson_lucy(x, weights((15, 15)), 10),
        "structural_similarity": lambda ski, x: ski.metrics.structural_similarity(x, x[::-1], data_range=1),
    }.items()
]


def turn(way):
    """The last result, and the seconds of each call."""
    times = []
    with way.context():
        time.sleep(PAUSE_SECONDS)
        end = time.perf_counter() + TURN_SECONDS
        while (start := time.perf_counter()) < end or not times:
            result = None  # so that its memory is free for the next
            result = way.run()
            times.append(time.perf_counter() - start)
    return result, times


def checked(row, size):
    """Our way and its rivals, each with the seconds of a first turn. All have given SciPy's result."""
    ours, rivals, agree = row.make(size)
    expected, first_times = turn(rivals[0])
    ways = {rivals[0]: first_times}
    for way in (*rivals[1:], ours):
        result, ways[way] = turn(way)
        if not agree(result, expected):
            raise SystemExit(f"{way.name} gave a wrong result for {row.name}")
    return ways


def race(row, size, rounds):
    """Our seconds, and each rival's with its name, fastest first. Each is the median of the turns' medians."""
    first_turns = checked(row, size)
    medians, spent = {way: [] for way in first_turns}, dict.fromkeys(first_turns, 0)
    for _ in range(rounds):
        for way in first_turns:
            if spent[way] + min(first_turns[way]) < MOST_SECONDS or not medians[way]:
                times = turn(way)[1]
                medians[way].append(statistics.median(times))
                spent[way] += sum(times)
    *rivals, (ours, _) = ((statistics.median(times), way.name) for way, times in medians.items())
    return ours, sorted(rivals)


def _print(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def _mean(ratios):
    return f"{math.exp(np.log(ratios).mean()):.1f}x"


def run(chosen, rounds):
    if rows := chosen(VOLUMES):
        print("| volume, float32 | ms | fastest peer | its ms | ratio | other peers, ms |\n|---|--:|---|--:|--:|---|")
        for row in rows:
            ours, ((best, name), *others) = race(row, VOLUMES[row], rounds)
            rest = ", ".join(f"{other} {milliseconds(seconds)}" for seconds, other in others)
            _print(row.name, milliseconds(ours), name, milliseconds(best), f"{best / ours:.1f}x", rest)
    if rows := chosen(FUNCTIONS):
        print("\nMilliseconds, and how many times as fast as SciPy's own function:\n")
        _print("function, window", *(f"{side}x{side} {dtype}" for side, dtype in SIZES))
        print("|---|" + "--:|" * len(SIZES))
        ratios = []
        for row in rows:
            timings = [race(row, size, rounds) for size in SIZES]
            ratios.append([rivals[0][0] / ours for ours, rivals in timings])
            _print(row.name, *(f"{milliseconds(ours)}, {rivals[0][0] / ours:.1f}x" for ours, rivals in timings))
        _print("least", *(f"{each:.1f}x" for each in np.min(ratios, axis=0)))
        _print("geometric mean", *map(_mean, np.transpose(ratios)))
    if find_spec("skimage") and (rows := chosen(SKIMAGE)):
        print("\n| scikit-image, 1024x1024 float32 | ms under `accelerate()` | ms without | ratio |\n|---|--:|--:|--:|")
        ratios = []
        for row in rows:
            ours, ((plain, _),) = race(row, 1024, rounds)
            ratios.append(plain / ours)
            _print(row.name, milliseconds(ours), milliseconds(plain), f"{plain / ours:.1f}x")
        _print("geometric mean", "", "", _mean(ratios))
