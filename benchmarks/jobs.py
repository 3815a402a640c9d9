"""Whole jobs: each round is a new process, on shapes and kernels that no earlier round met."""

import compileall
import functools
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

import convlens as cl
from benchmarks import loops
from benchmarks.cases import HD, UHD
from benchmarks.timing import milliseconds

SCRIPT = """
import sys, numpy as np, {}
image, sigma = np.load("in.npy"), float(sys.argv[1])
np.save("out.npy", {}[:40, :40])
"""
BLURS = {
    "convlens": ("convlens as cl", "cl.filter2d(image, cl.kernels.gaussian(sigma))"),
    "OpenCV GaussianBlur": ("cv2", "cv2.GaussianBlur(image, (2 * int(4 * sigma + 0.5) + 1,) * 2, sigma)"),
}
# As convlens writes a JPEG.
VIPS_JPEG = "[Q=95,subsample-mode=off]"


class Job(NamedTuple):
    """`prepare(folder, seed)` makes a round's inputs, and returns `seconds(way, environment)`, which checks too."""

    name: str
    prepare: Callable
    peers: tuple
    needs: tuple = ("cv2",)


def _output(command, folder, environment):
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def _wall_seconds(commands, folder, environment):
    """Of whole processes, two at a time."""
    with ThreadPoolExecutor(2) as pool:
        start = time.perf_counter()
        list(pool.map(lambda command: _output(command, folder, environment), commands))
        return time.perf_counter() - start


def loop(name, folder, seed):
    command = [sys.executable, "-P", loops.__file__, name]
    return lambda way, environment: float(_output([*command, way, str(seed)], folder, environment))


def script(folder, seed):
    rng = np.random.default_rng(seed)
    image, sigma = rng.random(HD, np.float32), float(rng.uniform(1, 3))
    np.save(folder / "in.npy", image)
    corner = loops.exact(image, sigma, *np.ix_(range(40), range(40)))[..., 0]

    def seconds(way, environment):
        taken = _wall_seconds([[sys.executable, "-c", SCRIPT.format(*BLURS[way]), str(sigma)]], folder, environment)
        if not np.abs(np.load(folder / "out.npy") - corner).max() <= 1e-5:
            raise SystemExit(f"{way} gave a wrong result")
        (folder / "out.npy").unlink()
        return taken

    return seconds


def _write_photos(folder, rng, sizes):
    """JPEGs tiled from the sample photo. Returns each one's name and the pixels of its corner."""
    from matplotlib import cbook
    from PIL import Image

    photo, corners = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg"))), {}
    for number, (height, width) in enumerate(sizes):
        tile = np.roll(photo, rng.integers(500, size=2), (0, 1))
        pixels = np.tile(tile, (height // tile.shape[0] + 1, width // tile.shape[1] + 1, 1))[:height, :width]
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=92)
        corners[f"{number}.jpg"] = np.asarray(Image.open(folder / f"{number}.jpg").crop((0, 0, 400, 400)))
    return corners


def jpegs(count, design, folder, seed):
    from PIL import Image

    rng = np.random.default_rng(seed)
    sizes = [(int((area * 3 / 4) ** 0.5), int((area * 4 / 3) ** 0.5)) for area in rng.uniform(2e6, 9e6, count)]
    corners = _write_photos(folder, rng, sizes if count > 1 else [UHD])
    if design == "gaussian":
        sigma = f"{rng.uniform(1.5, 2.5):.3f}"
        # Further out, the integer weights of vips are zero.
        spec, operation, options = f"gaussian:sigma={sigma}", "gaussblur", [sigma, "--min-ampl", "0.005"]
    else:
        spec, operation, options = f"disk:radius={rng.uniform(4, 6):.3f}", "conv", ["kernel.mat", "--precision=float"]
    kernel = cl.kernel(spec)
    np.savetxt(folder / "kernel.mat", kernel, "%.9f", header=f"{kernel.shape[1]} {kernel.shape[0]} 1 0", comments="")
    target = "out/" if count > 1 else "out/0.jpg"
    commands = {
        "convlens": [[str(Path(sys.executable).with_name("convlens")), "filter", *corners, "-k", spec, "-o", target]],
        "vips": [["vips", operation, name, f"out/{name}{VIPS_JPEG}", *options] for name in corners],
    }
    inside = np.ix_(range(20, 380, 9), range(20, 380, 9))

    def seconds(way, environment):
        (folder / "out").mkdir()
        taken = _wall_seconds(commands[way], folder, environment)
        for name, corner in corners.items():
            result = np.asarray(Image.open(folder / "out" / name).crop((0, 0, 400, 400)))[inside]
            exact = loops.exact(corner, kernel, *inside)
            # The integer weights of vips do not quite sum to 1, so its picture may be a little brighter or darker.
            gain = np.clip(result.mean() / exact.mean(), 0.95, 1.05) if way == "vips" else 1
            if np.abs(result - gain * exact).mean() > 1:  # JPEG itself costs about 0.6 grey levels
                raise SystemExit(f"{way} gave another picture")
        shutil.rmtree(folder / "out")
        return taken

    return seconds


DENSE, GAUSSIAN = ("OpenCV filter2D",), ("OpenCV GaussianBlur", "OpenCV sepFilter2D")
JOBS = [
    Job("1,000 float pictures, each side 200 to 500, 5x5", functools.partial(loop, "pictures"), DENSE),
    Job("10,000 crops, each side 20 to 90, 5x5", functools.partial(loop, "crops"), DENSE),
    Job("2,000 RGB uint8 224x224, a new sigma (0.5 to 3) each", functools.partial(loop, "sigmas"), GAUSSIAN),
    Job("1,000 such, a new dense kernel of odd sides 3 to 21 each", functools.partial(loop, "kernels"), DENSE),
    Job("512x512 under 200 sigmas from 1 to 16", functools.partial(loop, "scales"), GAUSSIAN),
    Job("a DataLoader epoch of 2,048 random motion blurs", functools.partial(loop, "epoch"), DENSE, ("cv2", "torch")),
    Job("a whole script that blurs one 1080p array", script, GAUSSIAN[:1]),
    Job("`filter` of one 4K JPEG, Gaussian", functools.partial(jpegs, 1, "gaussian"), ("vips",), ("vips",)),
    Job("`filter` of one 4K JPEG, disk", functools.partial(jpegs, 1, "disk"), ("vips",), ("vips",)),
    Job("`filter` of 24 JPEGs of 2 to 9 megapixels", functools.partial(jpegs, 24, "gaussian"), ("vips",), ("vips",)),
]


def race(job, rounds):
    """The median seconds of convlens with a warm cache and with none, and of each of the peer's ways."""
    with tempfile.TemporaryDirectory() as folder:
        # The package that this process imported, from any working folder.
        environment = {**os.environ, "PYTHONPATH": str(Path(cl.__file__).parents[1])}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        entries = {
            "warm": ("convlens", {**environment, "CONVLENS_CACHE": str(Path(folder, "cache"))}),
            "off": ("convlens", {**environment, "CONVLENS_CACHE": "off"}),
            **{way: (way, environment) for way in job.peers},
        }
        times = {name: [] for name in entries}
        for round in range(1 + rounds):
            seconds = job.prepare(Path(folder), secrets.randbits(63))
            for name in list(entries)[:: -1 if round % 2 else 1]:
                times[name].append(seconds(*entries[name]))
    # The first round only fills the cache, and has Python compile what it imports.
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def run(jobs, rounds):
    compileall.compile_dir(Path(cl.__file__).parent, quiet=1)
    print("| job | peer | its ms | ms, warm cache | ratio | ms, no cache | ratio |\n|---|---|--:|--:|--:|--:|--:|")
    for job in jobs:
        if missing := [name for name in job.needs if not (find_spec(name) or shutil.which(name))]:
            print(f"| {job.name} | needs {' and '.join(missing)} | | | | | |")
            continue
        times = race(job, rounds)
        peer = min(job.peers, key=times.get)
        own = [f"{milliseconds(times[name])} | {times[peer] / times[name]:.2f}x" for name in ("warm", "off")]
        print("|", " | ".join([job.name, peer, milliseconds(times[peer]), *own]), "|", flush=True)
    print()
