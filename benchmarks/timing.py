"""Times the libraries on a case: each in a process of its own, in alternating rounds."""

import multiprocessing
import os
import statistics
import tempfile
import time
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from benchmarks import libraries

TURN_SECONDS = 0.12
# Lets the last library's threads stop spinning.
PAUSE_SECONDS = 0.06
# A way this many times slower than the fastest peer's is timed only once.
HOPELESS = 3
# Each library's own switch. ONNX Runtime and libvips have none.
AVX2 = {
    "BENCHMARK_VECTOR_BYTES": "32",
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX,AVX512-CLX,AVX512-ICL",
    "OPENCV_IPP": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


class Timing(NamedTuple):
    library: str
    way: str
    seconds: float
    first_call: float
    right: bool


def milliseconds(seconds):
    return np.format_float_positional(seconds * 1e3, precision=3, fractional=False, trim="-")


def median_seconds(run, duration=TURN_SECONDS):
    times = []
    while sum(times) < duration:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def hold_vector_width():
    if width := os.environ.get("BENCHMARK_VECTOR_BYTES"):
        from convlens.cpu import dispatch
        from convlens.cpu.compiler import jit

        dispatch.host = lambda: next(each for each in jit.machines() if each.vector_bytes == int(width))


def _serve(library, cache, pipe):
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CONVLENS_CACHE=cache)
    adapter = libraries.PEERS[library][0] if library in libraries.PEERS else libraries.convlens
    if library == "convlens":
        hold_vector_width()
    while (request := pipe.recv()) is not None:
        asked, duration = request
        if isinstance(asked, int):
            ways[asked].run()  # noqa: F821
            pipe.send(median_seconds(ways[asked].run, duration))  # noqa: F821
            continue
        x, w = asked.data()
        ways, timings = list(adapter(asked, x, w)), []
        for way in ways:
            start = time.perf_counter()
            result = way.run()
            first = time.perf_counter() - start
            right = asked.worst_error(x, w, way.nhwc(result), way.border) <= 1
            del result
            timings.append(Timing(library, way.name, min(first, median_seconds(way.run, duration)), first, right))
        pipe.send(timings)


class Worker:
    def __init__(self, library, cache="off"):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(library, cache, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def ask(self, asked, duration=TURN_SECONDS):
        """The timings of a case's ways, or the seconds of the last case's way of that number."""
        time.sleep(min(PAUSE_SECONDS, duration))
        self._pipe.send((asked, duration))
        return self._pipe.recv()

    def close(self):
        self._pipe.send(None)
        self._process.join()


def installed_peers():
    return [name for name, (_, module) in libraries.PEERS.items() if find_spec(module)]


def first_calls(case):
    """The seconds of convlens's first call in a new process: with an empty disk cache, and then with that cache."""
    with tempfile.TemporaryDirectory() as cache:
        for _ in ("cold", "warm"):
            worker = Worker("convlens", cache)
            yield worker.ask(case)[0].first_call
            worker.close()


def race(case, peers, rounds, kept=None, turn=TURN_SECONDS):
    """The timings of convlens, and of every peer's ways. Ours runs in a new process, or in a `kept` worker."""
    own = kept or Worker("convlens")
    entries = [(worker, n, timing) for worker in (own, *peers) for n, timing in enumerate(worker.ask(case, turn))]
    fastest = min((timing.seconds for _, _, timing in entries[1:] if timing.right), default=0)
    racing = entries[:1] + [each for each in entries[1:] if each[2].right and each[2].seconds < HOPELESS * fastest]
    times = {timing: [] for _, _, timing in racing}
    for round in range(rounds):
        for worker, n, timing in racing[:: -1 if round % 2 else 1]:
            times[timing].append(worker.ask(n, turn))
    if not kept:
        own.close()
    timings = [each._replace(seconds=statistics.median(times.get(each, [each.seconds]))) for _, _, each in entries]
    if not timings[0].right:
        raise SystemExit(f"convlens gave a wrong result for {case.name}")
    return timings[0]._replace(way=libraries.planned_method(case)), sorted(
        timings[1:], key=lambda timing: (not timing.right, timing.seconds)
    )
