"""How much slower `method="auto"` is than the best forced method."""

import functools
import statistics

import numpy as np

import convlens as cl
from benchmarks.cases import HD, UHD, Case
from benchmarks.timing import median_seconds

SIZES = ((32, 32), (128, 128), (420, 300), HD, UHD)
TAPS = (3, 5, 7, 9, 11, 15, 31, 63, 127)
METHODS = ("direct", "lowrank", "fft", "layer", "winograd")
# A forced method that the model puts beyond this many times the plan's cost, and beyond 50 ms, is not run.
HOPELESS = 20


def slowdown(case, rounds):
    """The planned method, and its time over the best method's."""
    x, w = case.data()
    call = functools.partial(cl.filter2d, x[0, ..., 0], w[..., 0, 0])
    plan, times = cl.explain(cl.filter2d, *call.args), {}
    for method in METHODS[: None if case.taps == 3 else -1]:
        if cl.explain(cl.filter2d, *call.args, method=method).cost < max(2e8, HOPELESS * plan.cost):
            assert case.worst_error(x, w, call(method=method)[None, ..., None], "reflect") <= 1, (case, method)
            times[method] = [median_seconds(functools.partial(call, method=method), 0.005)]
    close = [method for method in times if times[method][0] < 3 * times[plan.method][0]]
    for _ in range(3 * rounds):
        for method in close:
            times[method].append(median_seconds(functools.partial(call, method=method), 0.005))
    # "auto" runs the very loop that forcing its choice does, so that one timing stands for both.
    assert np.array_equal(call(), call(method=plan.method))
    return plan.method, max(statistics.median(np.divide(times[plan.method], times[method])) for method in close)


def run(rounds):
    print("| image | kernel |", " | ".join(map(str, TAPS)), "|\n|---|---|" + "---|" * len(TAPS))
    worst = 1.0
    for size in SIZES:
        for kernel in ("dense", "Gaussian"):
            found = [slowdown(Case("", "filter", size, taps, kernel=kernel.lower()), rounds) for taps in TAPS]
            cells = [method + (f" +{ratio - 1:.0%}" if ratio >= 1.005 else "") for method, ratio in found]
            print(f"| {size[0]}x{size[1]} | {kernel} |", " | ".join(cells), "|", flush=True)
            worst = max(worst, *(ratio for _, ratio in found))
    print(f"\nAt worst, auto takes {worst - 1:.0%} longer than the best forced method.")
