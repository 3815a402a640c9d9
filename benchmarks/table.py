"""One call, repeated: each case against the fastest peer, and against the machine's own limit."""

import math
import statistics

from benchmarks import limits, timing
from benchmarks.timing import milliseconds


def share_of_limit(case, own):
    """The time that the tighter of the two limits allows, over the time taken. An FFT is held to the copy's."""
    passes = 0 if case.kernel == "box" else (case.stride + 1) * case.taps
    # Winograd's tile of two outputs takes one more product than it has taps for each piece of up to three.
    pieces = sum(math.ceil(len(range(phase, case.taps, case.stride)) / 3) for phase in range(case.stride))
    terms = {"lowrank": passes, "winograd": case.terms * ((case.taps + pieces) / (2 * case.taps)) ** 2, "fft": 0}.get(
        own.way, case.terms
    )
    arithmetic = math.prod(case.result_shape) * terms / limits.multiply_adds() * (1 + (case.dtype == "float64"))
    seconds, name = max((arithmetic, "FMA"), (case.traffic / limits.bandwidth(case.traffic), "copy"))
    return f"{seconds / own.seconds:.0%} {name}"


def run(cases, peers, rounds, verbose):
    print("| case | method | ms | fastest peer | its ms | ratio | of limit | first call, ms: cold cache | warm |")
    print("|---|---|--:|---|--:|--:|---|--:|--:|")
    ratios, notes = {"image cases": [], "layers": []}, []
    for case in cases:
        own, others = timing.race(case, peers, rounds)
        rival = ["none", "", ""]
        if others and others[0].right:
            ratio = others[0].seconds / own.seconds
            rival = [f"{others[0].library} {others[0].way}", milliseconds(others[0].seconds), f"{ratio:.2f}x"]
            ratios["layers" if case.call == "layer" else "image cases"] += [ratio] * (case.scene == "noise")
        row = [case.name, own.way, milliseconds(own.seconds), *rival, share_of_limit(case, own)]
        print("|", " | ".join([*row, *(f"{each * 1e3:.0f}" for each in timing.first_calls(case))]), "|", flush=True)
        if wrong := [f"{each.library} {each.way}" for each in others if not each.right]:
            notes.append(f"{case.name}: left out for a wrong result: {', '.join(wrong)}")
        if verbose:
            notes.append(f"{case.name}: " + ", ".join(f"{t.library} {t.way} {milliseconds(t.seconds)}" for t in others))
    for kind, own in ratios.items():
        if own:
            print(f"\nGeometric mean over {len(own)} {kind}: {statistics.geometric_mean(own):.2f}x")
    print(*notes, sep="\n")
