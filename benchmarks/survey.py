"""Seeded random image calls, each beside its fastest peer, to find the kinds of call that nobody has timed."""

import dataclasses
import math
import statistics

import numpy as np

from benchmarks import limits, timing
from benchmarks.cases import Case
from benchmarks.timing import milliseconds

CALLS, SHOWN, TURN_SECONDS = 200, 10, 0.02
SIDES = (129, 3000)
# Each kind of kernel, how often it is drawn, and its fewest and most taps a side.
KERNELS = {
    "dense": (5, 3, 63),
    "gaussian": (5, 3, 151),
    "box": (3, 3, 201),
    "binomial": (2, 3, 5),
    "sobel": (1, 3, 3),
    "sharpen": (1, 3, 3),
    "disk": (1, 5, 41),
    "log": (1, 5, 31),
    "row": (1, 3, 101),
    "column": (1, 3, 101),
}
MOST_VALUES = 12_000_000


def draw(rng):
    def pick(counts):
        return list(counts)[rng.choice(len(counts), p=np.divide(list(counts.values()), sum(counts.values())))]

    def between(least, most):
        return round(math.exp(rng.uniform(math.log(least), math.log(most))))

    kernel = pick({name: count for name, (count, _, _) in KERNELS.items()})
    taps, height = between(*KERNELS[kernel][1:]) | 1, between(*SIDES)
    size = height, min(max(round(height * rng.uniform(0.6, 2)), SIDES[0]), 4000)
    dtype, channels = pick({"uint8": 4, "float32": 4, "uint16": 1, "float64": 1}), pick({1: 5, 3: 4, 4: 1})
    stride, dilation = pick({(1, 1): 14, (2, 1): 2, (between(3, 8), 1): 2, (1, 2): 1, (1, between(3, 8)): 1})
    padding, border = (
        pick({"same": 4, "valid": 1}),
        pick({"reflect": 4, "constant": 2, "edge": 2, "symmetric": 1, "wrap": 1}),
    )
    layout = pick({"rows": 7, "crop": 1, "columns": 1, "planes": 1 if channels > 1 else 0})
    call, filters, into = "filter", 1, "" if dtype[0] == "f" else pick({"": 3, "float32": 1})
    if kernel == "box" and stride > 1:
        taps, padding = stride, "valid"
    if kernel == "sobel":
        call, filters, channels, into = "bank", 2, 1, {"uint8": "int16", "uint16": "float32"}.get(dtype, "")
    if kernel == "dense" and taps <= 15 and rng.random() < 0.4:
        call, filters, channels, into = "bank", between(2, 16), 1, "" if dtype[0] == "f" else "float32"
    options = {"stride": stride, "dilation": dilation, "padding": padding, "border": border, "layout": layout}
    case = Case("", call, size, taps, channels, filters, dtype=dtype, into=into, kernel=kernel, **options)
    if 2 * max(case.spans) > min(size) or math.prod(size) * channels * filters > MOST_VALUES:
        return draw(rng)
    return dataclasses.replace(case, name=described(case))


def described(case):
    pixels = "x".join(map(str, case.size + (case.channels,) * (case.channels > 1)))
    words = [f"{pixels} {case.dtype}" + f" to {case.into}" * bool(case.into)]
    words += [f"{case.filters} " * (case.filters > 1) + f"{case.kernel} {case.taps}"]
    words += [f"{name} {step}" for name in ("stride", "dilation") if (step := getattr(case, name)) > 1]
    words += [case.border if case.padding == "same" else "valid"]
    return ", ".join(words + [f"in {case.layout}"] * (case.layout != "rows"))


def cases(seed):
    rng = np.random.default_rng(seed)
    return [draw(rng) for _ in range(CALLS)]


def run(chosen, peers, rounds, verbose):
    own, rows = timing.Worker("convlens"), []
    for case in chosen:
        ours, others = timing.race(case, peers, rounds, own, TURN_SECONDS)
        if not (others and (peer := others[0]).right):
            print(f"{case.name}: no peer is right")
            continue
        copy = case.traffic / limits.bandwidth(case.traffic, TURN_SECONDS)
        times = milliseconds(ours.seconds), f"{peer.library} {peer.way}", milliseconds(peer.seconds)
        ratio = peer.seconds / ours.seconds
        rows.append(
            (ratio, " | ".join(["", case.name, ours.way, *times, f"{ratio:.2f}x", f"{copy / ours.seconds:.0%}", ""]))
        )
        if verbose:
            print(rows[-1][1].strip(), flush=True)
    own.close()
    print("\n| case | method | ms | fastest peer | its ms | ratio | of a copy's speed |\n|---|---|--:|---|--:|--:|--:|")
    print(*(row.strip() for _, row in sorted(rows)[:SHOWN]), sep="\n")
    ratios = [ratio for ratio, _ in rows]
    if not ratios:
        return
    print(f"\nOver {len(ratios)} calls: lowest {min(ratios):.2f}x, median {statistics.median(ratios):.2f}x, ", end="")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x; ", end="")
    print(f"{sum(ratio < 1.5 for ratio in ratios)} under 1.5x, {sum(ratio < 2 for ratio in ratios)} under 2x")
