"""One call, repeated: each case against the fastest peer, and against the machine's own limit."""

import math

import numpy as np

from benchmarks import limits, timing
from benchmarks.timing import milliseconds


def share_of_limit(case, own):
    """The time that the tighter of the two limits allows, over the time taken. An FFT is held to the copy's."""
    passes = 0 if case.kernel == "box" else (case.stride + 1) * case.taps
    terms = {"lowrank": passes, "winograd": case.terms * 4 / 9, "fft": 0}.get(own.way, case.terms)
    arithmetic = math.prod(case.result_shape) * terms / limits.multiply_adds() * (1 + (case.dtype == "float64"))
    seconds, name = max((arithmetic, "FMA"), (case.traffic / limits.bandwidth(case.traffic), "copy"))
    return f"{seconds / own.seconds:.0%} {name}"


def run(cases, peers, rounds, verbose):
    print("| case | method | ms | fastest peer | its ms | ratio | of limit | first call, ms: cold cache | warm |")
    print("|---|---|--:|---|--:|--:|---|--:|--:|")
    ratios, notes = [], []
    for case in cases:
        own, others = timing.race(case, peers, rounds)
        rival = ["none", "", ""]
        if others and others[0].right:
            ratio = others[0].seconds / own.seconds
            rival = [f"{others[0].library} {others[0].way}", milliseconds(others[0].seconds), f"{ratio:.2f}x"]
            ratios += [ratio] if case.call != "layer" and case.scene == "noise" else []
        row = [case.name, own.way, milliseconds(own.seconds), *rival, share_of_limit(case, own)]
        print("|", " | ".join([*row, *(f"{each * 1e3:.0f}" for each in timing.first_calls(case))]), "|", flush=True)
        if wrong := [f"{each.library} {each.way}" for each in others if not each.right]:
            notes.append(f"{case.name}: left out for a wrong result: {', '.join(wrong)}")
        if verbose:
            notes.append(f"{case.name}: " + ", ".join(f"{t.library} {t.way} {milliseconds(t.seconds)}" for t in others))
    if ratios:
        print(f"\nGeometric mean over {len(ratios)} image cases: {math.exp(np.log(ratios).mean()):.2f}x")
    print(*notes, sep="\n")
