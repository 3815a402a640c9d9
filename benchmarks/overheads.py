"""What a call costs beside its arithmetic: imports, the Python around it, memory, and hard scenes."""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit

import numpy as np

import convlens as cl
from benchmarks.cases import CASES, UHD
from benchmarks.libraries import convlens_call
from benchmarks.timing import median_seconds

IMPORTS = """
import time, numpy
start = time.perf_counter()
import convlens
middle = time.perf_counter()
convlens.filter2d(numpy.ones((300, 400), numpy.float32), numpy.eye(5))
print(middle - start, time.perf_counter() - middle)
"""
MEMORY = """
import resource, sys, numpy as np, convlens as cl
taps, method = int(sys.argv[1]), sys.argv[2]
image, kernel = np.ones((6831, 12143), np.float32), np.ones((taps, taps))
cl.filter2d(image[:1000, :1000], kernel, method=method)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
result = cl.filter2d(image, kernel, method=method)
grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
print(result.nbytes / 1e6, grown * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def _numbers(program, *arguments, cache="off"):
    environment = {**os.environ, "CONVLENS_CACHE": cache}
    return list(
        map(float, subprocess.check_output([sys.executable, "-c", program, *arguments], env=environment).split())
    )


def _first_calls():
    """The seconds of the import, and of a first call with an empty disk cache and with a warm one."""
    with tempfile.TemporaryDirectory() as cache:
        return *_numbers(IMPORTS, cache=cache), _numbers(IMPORTS, cache=cache)[1]


def run(rounds):
    bare, cold, warm = 1e3 * np.median([_first_calls() for _ in range(rounds)], axis=0)
    print(f"import convlens, after NumPy: {bare:.1f} ms")
    print(f"the first call, 5x5 on 300x400, with its imports: {cold:.0f} ms with a cold cache, {warm:.0f} warm")
    for taps, method in ((7, "direct"), (31, "lowrank"), (63, "fft")):
        result, grown = _numbers(MEMORY, str(taps), method)
        print(
            f"ten times 4K, {taps}x{taps}, {method}: the peak grows by {grown:.0f} MB for a result of {result:.0f} MB"
        )

    image, bank = np.ones((8, 8), np.float32), np.ones((2, 3, 3), np.float32)
    for name, statement in (("the same", "cl.conv(image, bank)"), ("new", "bank[0, 0, 0] += 1; cl.conv(image, bank)")):
        times = timeit.repeat(statement, number=1000, repeat=21, globals={"cl": cl, "image": image, "bank": bank})
        print(f"a whole call on 8x8 pixels with {name} weights: {statistics.median(times) * 1e3:.1f} microseconds")

    kernel = np.random.default_rng(0).random((7, 7))
    for size in (UHD, (6831, 12143)):
        image, out = np.ones(size, np.float32), np.ones(size, np.float32)
        nanoseconds = 1e9 / image.size
        new, given = (median_seconds(lambda: cl.filter2d(image, kernel, out=to), 2) for to in (None, out))  # noqa: B023
        print(f"{size[0]}x{size[1]}, 7x7: {new * nanoseconds:.2f} ns a pixel, {given * nanoseconds:.2f} with out=")

    scenes = {case.name: convlens_call(case, *case.data()) for case in CASES if case.taps == 63}
    times = np.array([[median_seconds(call) for call in scenes.values()] for _ in range(rounds)])
    for name, ratio in list(zip(scenes, np.median(times / times[:, :1], axis=0), strict=True))[1:]:
        print(f"{name}: {ratio:.1f} times as long as a plain image")
