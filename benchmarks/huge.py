"""Dask arrays beside dask-image, and jobs from file to file beside libvips, under a dense 7x7 kernel."""

import contextlib
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tifffile

KERNEL = np.random.default_rng(7).normal(size=(7, 7))
ARRAY_SIDE, CHUNK = 8192, 2048
SIDE, TENTH, TILE = 30208, 9552, 512
MOST_FILE_ROUNDS = 3

LIBVIPS = """
import sys, numpy, pyvips
pyvips.cache_set_max(0)
source, target, compression = sys.argv[1:]
mask = pyvips.Image.new_from_list(numpy.load("kernel.npy").tolist())
pyvips.Image.new_from_file(source).conv(mask, precision="float").tiffsave(
    target, tile=True, tile_width=512, tile_height=512, bigtiff=True, compression=compression, level=1, predictor="none"
)
"""
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def _check(name, image, result):
    """Against the plain sum with an edge border: the corners, and windows across the seams of chunks and parts."""
    side = image.shape[0]
    assert result.shape == image.shape, name
    for top, left in [(0, 0), (0, side - 64), (side - 64, 0), (side - 64,) * 2, (4064, 4064), (2016, side // 2)]:
        rows, columns = (np.arange(start - 3, start + 67).clip(0, side - 1) for start in (top, left))
        near = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1][rows - rows[0]][:, columns - columns[0]]
        exact = np.einsum("yxij,ij->yx", np.lib.stride_tricks.sliding_window_view(near, (7, 7)), KERNEL)
        error = np.abs(result[top : top + 64, left : left + 64] - exact).max()
        assert error <= 1e-5 * np.abs(KERNEL).sum() * np.abs(near).max(), f"{name} gave a wrong result"


def _time_array(library):
    """From chunks in memory to chunks in memory, with the making of the graph."""
    import dask.array as da

    image = np.random.default_rng(0).random((ARRAY_SIDE, ARRAY_SIDE), np.float32)
    chunks = da.from_array(image, CHUNK, name=False).map_blocks(np.ascontiguousarray).persist()
    if library == "convlens":
        from convlens import filter2d as correlate

        options = {"border": "edge"}
    else:
        from dask_image.ndfilters import correlate

        options = {"mode": "nearest"}
    correlate(chunks.blocks[0, 0], KERNEL, **options).persist()
    start = time.perf_counter()
    result = correlate(chunks, KERNEL, **options).persist()
    seconds = time.perf_counter() - start
    _check(library, image, result.compute())
    return seconds


def _arrays(rounds):
    libraries = ["convlens", "dask-image"]
    times = {library: [] for library in libraries}
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {library: stack.enter_context(ProcessPoolExecutor(1, spawn)) for library in libraries}
        for round in range(rounds):
            for library in libraries[:: -1 if round % 2 else 1]:
                times[library].append(processes[library].submit(_time_array, library).result())
    print(f"| {ARRAY_SIDE}x{ARRAY_SIDE} in chunks of {CHUNK} | seconds | times convlens's |\n|---|--:|--:|")
    for library in libraries:
        seconds = statistics.median(times[library])
        print(f"| {library} | {seconds:.3f} | {seconds / statistics.median(times['convlens']):.1f} |", flush=True)


def _write_input(side, compression):
    rng = np.random.default_rng(side)
    tiles = (rng.random((TILE, TILE), np.float32) for _ in range((-(-side // TILE)) ** 2))
    options = {"compression": "zlib", "compressionargs": {"level": 1}} if compression == "deflate" else {}
    tifffile.imwrite("in.tif", tiles, shape=(side, side), dtype="float32", tile=(TILE, TILE), bigtiff=True, **options)


@contextlib.contextmanager
def _opened(name):
    import zarr

    with tifffile.imread(name, aszarr=True) if name.endswith(".tif") else contextlib.nullcontext(name) as store:
        yield zarr.open(store, mode="r")


def _time_job(name, command, output):
    os.sync()  # so that no job waits for the last one's writes
    seconds, peak = map(float, subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, *command]).split())
    with _opened("in.tif") as image, _opened(output) as result:
        _check(name, image, result)
    (shutil.rmtree if Path(output).is_dir() else os.unlink)(output)
    return seconds, peak


def _files(rounds):
    print("\n| input | job | seconds | range | times convlens's to TIFF | peak memory, MB |\n|---|---|--:|---|--:|--:|")
    ours = [sys.executable, "-m", "convlens", "filter", "in.tif", "-k", "kernel.npy", "--border", "edge", "-o"]
    np.save("kernel.npy", KERNEL)
    for side, compression in [(SIDE, "none"), (TENTH, "none"), (TENTH, "deflate")]:
        _write_input(side, compression)
        jobs = {
            "convlens to TIFF": ([*ours, "out.tif"], "out.tif"),
            "convlens to Zarr": ([*ours, "out.zarr"], "out.zarr"),
            "libvips to TIFF": ([sys.executable, "-c", LIBVIPS, "in.tif", "out.tif", compression], "out.tif"),
        }
        measured = {name: [] for name in jobs}
        for round in range(rounds):
            for name in list(jobs)[:: -1 if round % 2 else 1]:
                measured[name].append(_time_job(name, *jobs[name]))
        own = statistics.median(seconds for seconds, _ in measured["convlens to TIFF"])
        for name, runs in measured.items():
            times, peaks = zip(*runs, strict=True)
            seconds, kind = statistics.median(times), ", Deflate" * (compression == "deflate")
            figures = (
                f"{seconds:.1f} | {min(times):.1f} to {max(times):.1f} | {seconds / own:.2f} | {max(peaks) / 1e6:.0f}"
            )
            print(f"| {side}x{side}{kind} | {name} | {figures} |", flush=True)


def run(rounds):
    print(", ".join(f"{name} {version(name)}" for name in ("dask", "dask-image", "zarr", "tifffile")), "\n")
    _arrays(rounds)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _files(min(rounds, MOST_FILE_ROUNDS))
