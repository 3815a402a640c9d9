"""The benchmark's command line. Run nothing else on the machine meanwhile."""

import argparse
import importlib.metadata
import os
import tempfile

from benchmarks import timing
from benchmarks.cases import CASES

PARTS = {
    "jobs": "whole jobs in new processes, beside OpenCV and the vips command",
    "table": "one repeated call a case, beside the fastest peer",
    "survey": "200 random image calls, each beside its fastest peer; it prints the worst ten",
    "sizes": "a plot of time against kernel size",
    "planner": "auto beside the best forced method",
    "overheads": "imports, the Python around a call, memory, and hard scenes",
    "huge": "Dask arrays beside dask-image, and a 3.6 GB TIFF beside libvips (needs 12 GB of temporary disk)",
    "scipy": "convlens.scipy beside SciPy, OpenCV and DIPlib, and scikit-image under accelerate()",
    "page": "the explorer, from an edit to new maps on screen (needs Chromium and the test extra)",
    "training": "an epoch of LeNet-5, and of the modern network, beside PyTorch",
}


def describe_machine():
    from benchmarks import limits
    from convlens.cpu import dispatch
    from convlens.cpu.runtime import pool

    machine, packages = dispatch.host(), importlib.metadata.packages_distributions()
    print(f"{machine.cpu}, {pool.threads()} threads, {8 * machine.vector_bytes}-bit vectors; ", end="")
    print(f"{limits.multiply_adds() / 1e9:.0f} G multiply-adds/s; a 4K copy runs at ", end="")
    print(f"{limits.bandwidth(2 * 4 * 2160 * 3840) / 1e9:.0f} GB/s")
    peers = [packages[timing.libraries.PEERS[name][1]][0] for name in timing.installed_peers()]
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in peers), "\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parts = "; ".join(f"{name}: {what}" for name, what in PARTS.items())
    parser.add_argument("part", nargs="?", choices=PARTS, help=f"{parts}. By default, jobs and table")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="the rows whose names hold a TEXT")
    parser.add_argument("--peers", nargs="*", choices=timing.installed_peers(), default=timing.installed_peers())
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--verbose", action="store_true", help="also list every peer's time, or every call of the survey"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the survey's calls")
    parser.add_argument("--plot", default="docs/images/kernel-size.png", help="where sizes saves its plot")
    parser.add_argument("--avx2", action="store_true", help="hold convlens and the peers to AVX2, in table and survey")
    options = parser.parse_args()
    if options.avx2:
        os.environ.update(timing.AVX2)
        timing.hold_vector_width()

    with tempfile.TemporaryDirectory() as cache:
        os.environ["CONVLENS_CACHE"] = cache  # so that no figure depends on the user's own
        describe_machine()
        for name in [options.part] if options.part else ["jobs", "table"]:
            run(name, options)


def run(name, options):
    def chosen(rows):
        return [row for row in rows if any(text in row.name for text in options.only)]

    if name == "scipy":  # a module of that name would shadow SciPy for the scripts in this folder
        return importlib.import_module("benchmarks.scipy_calls").run(chosen, options.rounds)
    part = importlib.import_module(f"benchmarks.{name}")
    if name == "jobs":
        return part.run(chosen(part.JOBS), options.rounds)
    if name not in ("table", "survey", "sizes"):
        return part.run(options.rounds)
    peers = [timing.Worker(peer) for peer in options.peers]
    if name == "sizes":
        part.run(peers, options.rounds, options.plot)
    else:
        part.run(
            chosen(part.cases(options.seed) if name == "survey" else CASES), peers, options.rounds, options.verbose
        )
    for peer in peers:
        peer.close()


if __name__ == "__main__":
    main()
