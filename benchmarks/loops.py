"""One round of a loop over new shapes or kernels: `python loops.py LOOP WAY SEED [CALLS]` prints its seconds.

It imports little, so that the modules which a library loads on its first call count against that library.
"""

import sys
import time
from functools import partial

import numpy as np

CHECKED_CALLS = 8
BATCH = 32


def gaussian_side(sigma):
    """The side of `kernels.gaussian(sigma)`."""
    return 2 * int(4 * sigma + 0.5) + 1


def exact(image, kernel, rows, columns):
    """The float64 sums at these pixels, under a kernel or a Gaussian's sigma, with mirrored borders."""
    if isinstance(kernel, float):
        bell = np.exp(-0.5 * ((np.arange(gaussian_side(kernel)) - gaussian_side(kernel) // 2) / kernel) ** 2)
        kernel = np.outer(bell, bell) / bell.sum() ** 2
    padded = np.pad(np.atleast_3d(image), [*((side // 2,) * 2 for side in kernel.shape), (0, 0)], "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape, (0, 1))[rows, columns]
    return (windows * kernel.astype(np.float64)).sum(axis=(-2, -1))


def check(way, image, kernel, result):
    """Compare a grid of pixels that includes the corners. Every kernel here is positive and sums to 1."""
    rows, columns = np.ix_(*(np.linspace(0, side - 1, 12, dtype=int) for side in result.shape[:2]))
    error = np.abs(np.atleast_3d(result)[rows, columns] - exact(image, kernel, rows, columns)).max()
    levels = 0.51 if way == "convlens" else 5  # GaussianBlur has 8-bit weights, and errs by 2 levels or more
    if (result.shape, result.dtype) != (image.shape, image.dtype) or not error <= (
        levels if image.dtype == np.uint8 else 1e-5
    ):
        raise SystemExit(f"{way} gave a wrong result: {result.dtype} {result.shape}, off by {error:g}")


def _normalised(weights):
    return weights / weights.sum()


def _streak(reach, angle):
    """A motion blur of `2 * reach + 1` pixels."""
    cells = np.rint(np.outer([np.sin(angle), np.cos(angle)], np.linspace(-reach, reach, 200))).astype(int)
    weights = np.zeros((2 * reach + 1,) * 2, np.float32)
    np.add.at(weights, tuple(cells + reach), 1 / 200)
    return weights


def _made(kernel):
    return kernel() if callable(kernel) else kernel


def _photos(rng, count):
    return rng.integers(0, 256, (count, 224, 224, 3), np.uint8)


def _floats(rng, count, least, most):
    kernel = _normalised(rng.random((5, 5), np.float32))
    return [(rng.random(shape, np.float32), kernel) for shape in rng.integers(least, most + 1, (count, 2))]


def pictures(rng, count=1000):
    return _floats(rng, count, 200, 500)


def crops(rng, count=10_000):
    return _floats(rng, count, 20, 90)


def sigmas(rng, count=2000):
    return [(photo, float(rng.uniform(0.5, 3))) for photo in _photos(rng, count)]


def kernels(rng, count=1000):
    drawn = (rng.random(2 * rng.integers(1, 11, 2) + 1, np.float32) for _ in range(count))
    return [(photo, partial(_normalised, next(drawn))) for photo in _photos(rng, count)]


def scales(rng, count=200):
    image = rng.random((512, 512), np.float32)
    return [(image, sigma) for sigma in np.sort(rng.uniform(1, 16, count)).tolist()]


def epoch(rng, count=2048):
    return [(photo, partial(_streak, rng.integers(1, 11), rng.uniform(0, np.pi))) for photo in _photos(rng, count)]


LOOPS = {loop.__name__: loop for loop in (pictures, crops, sigmas, kernels, scales, epoch)}


def filter_of(way, image, kernel):
    """A function of an image and a kernel that are of these kinds: weights, a function that makes them, or a sigma."""
    if callable(kernel):
        apply = filter_of(way, image, kernel())
        return lambda image, make: apply(image, make())
    if way == "convlens":
        import convlens as cl

        dtype = np.uint8 if image.dtype == np.uint8 else None
        if isinstance(kernel, float):
            return lambda image, sigma: cl.filter2d(image, cl.kernels.gaussian(sigma), dtype=dtype)
        return lambda image, kernel: cl.filter2d(image, kernel, dtype=dtype)

    import cv2

    def separable(image, sigma):
        line = cv2.getGaussianKernel(gaussian_side(sigma), sigma, cv2.CV_32F)
        return cv2.sepFilter2D(image, -1, line, line)

    return {
        "OpenCV filter2D": lambda image, kernel: cv2.filter2D(image, -1, kernel),
        "OpenCV GaussianBlur": lambda image, sigma: cv2.GaussianBlur(image, (gaussian_side(sigma),) * 2, sigma),
        "OpenCV sepFilter2D": separable,
    }[way]


def _plain_loop(apply, calls, checked):
    results, start = {}, time.perf_counter()
    for index, (image, kernel) in enumerate(calls):
        result = apply(image, kernel)
        if index in checked:
            results[index] = result
    return time.perf_counter() - start, results


def _loader_epoch(apply, calls, checked):
    """The time includes starting the workers, as that of every epoch does by default."""
    import torch.utils.data

    class Blurred(torch.utils.data.Dataset):
        def __len__(self):
            return len(calls)

        def __getitem__(self, index):
            return apply(*calls[index])

    loader = torch.utils.data.DataLoader(Blurred(), BATCH, num_workers=2, multiprocessing_context="fork")
    results, start = {}, time.perf_counter()
    for number, batch in enumerate(loader):
        results |= {index: batch[index % BATCH].numpy() for index in checked if index // BATCH == number}
    return time.perf_counter() - start, results


def run(loop, way, seed, *count):
    rng = np.random.default_rng(int(seed))
    calls = LOOPS[loop](rng, *map(int, count))
    checked = {0, *rng.integers(len(calls), size=CHECKED_CALLS - 1).tolist()}
    seconds, results = (_loader_epoch if loop == "epoch" else _plain_loop)(filter_of(way, *calls[0]), calls, checked)
    for index in checked:
        check(way, calls[index][0], _made(calls[index][1]), results[index])
    return seconds


if __name__ == "__main__":
    print(run(*sys.argv[1:]))
