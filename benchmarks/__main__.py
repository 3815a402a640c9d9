"""The benchmark's command line. Run nothing else on the machine meanwhile."""

import argparse
import importlib.metadata

from benchmarks import timing
from benchmarks.cases import CASES

PARTS = {
    "table": "every case beside the fastest peer (the default)",
    "sizes": "a plot of time against kernel size",
    "planner": "auto beside the best forced method",
    "overheads": "imports, the Python around a call, memory, and hard scenes",
    "commands": "convlens filter beside ImageMagick and vips",
    "huge": "Dask arrays beside dask-image, and a 3.6 GB TIFF beside libvips (needs 12 GB of temporary disk)",
    "page": "the explorer, from an edit to new maps on screen (needs Chromium and the test extra)",
    "training": "an epoch of LeNet-5 beside PyTorch",
}


def describe_machine():
    from benchmarks import limits
    from convlens.cpu.compiler import jit
    from convlens.cpu.runtime import pool

    machine, packages = jit.machines()[0], importlib.metadata.packages_distributions()
    print(f"{machine.cpu}, {pool.threads()} threads, {8 * machine.vector_bytes}-bit vectors; ", end="")
    print(f"{limits.multiply_adds() / 1e9:.0f} G multiply-adds/s; a 4K copy runs at ", end="")
    print(f"{limits.bandwidth(2 * 4 * 2160 * 3840) / 1e9:.0f} GB/s")
    peers = [packages[timing.libraries.PEERS[name][1]][0] for name in timing.installed_peers()]
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in peers), "\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parts = "; ".join(f"{name}: {what}" for name, what in PARTS.items())
    parser.add_argument("part", nargs="?", choices=PARTS, default="table", help=parts)
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="the cases whose names hold a TEXT")
    parser.add_argument("--peers", nargs="*", choices=timing.installed_peers(), default=timing.installed_peers())
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--verbose", action="store_true", help="also list every peer's time")
    parser.add_argument("--plot", default="docs/images/kernel-size.png", help="where sizes saves its plot")
    options = parser.parse_args()

    describe_machine()
    part = importlib.import_module(f"benchmarks.{options.part}")
    if options.part not in ("table", "sizes"):
        return part.run(options.rounds)
    peers = [timing.Worker(name) for name in options.peers]
    if options.part == "sizes":
        part.run(peers, options.rounds, options.plot)
    else:
        cases = [case for case in CASES if any(text in case.name for text in options.only)]
        part.run(cases, peers, options.rounds, options.verbose)
    for peer in peers:
        peer.close()


if __name__ == "__main__":
    main()
