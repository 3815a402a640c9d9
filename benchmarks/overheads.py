"""What a call costs beside its arithmetic: imports, the Python around it, memory, and hard scenes."""

import statistics
import subprocess
import sys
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
convlens.conv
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


def _numbers(program, *arguments):
    return [float(each) for each in subprocess.check_output([sys.executable, "-c", program, *arguments]).split()]


def run(rounds):
    bare, engine = map(statistics.median, zip(*(_numbers(IMPORTS) for _ in range(rounds)), strict=True))
    print(f"import convlens, after NumPy: {bare * 1e3:.1f} ms; the engine, on first use: {engine * 1e3:.0f} ms")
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
