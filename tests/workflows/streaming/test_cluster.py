"""`--scheduler`, on a real scheduler and worker processes, and jobs that are stopped from outside."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
import tifffile
from numpy.testing import assert_array_equal

import convlens as cl
from convlens.images.picture import Picture, Tiling
from convlens.images.writing import open_tile_writer
from convlens.outputs import remove_abandoned
from convlens.workflows.streaming import cluster, partition

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

IMAGE = np.random.default_rng(2).integers(0, 256, (200, 230), np.uint8)
KERNEL = np.array([[0.125, 0.25, 0], [0, 0.5, 0.125]])
FILTER = 'filter a.tif -k "0.125 0.25 0; 0 0.5 0.125" --border wrap'
EXPECTED = cl.filter2d(IMAGE, KERNEL, border="wrap", dtype="uint8")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def process(*arguments, **options):
    with subprocess.Popen([sys.executable, *map(str, arguments)], **options) as started:
        try:
            yield started
        finally:
            started.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Cluster:
    def __init__(self, folder, stack):
        self._options, self._stack, self.workers = {"cwd": folder, "stderr": subprocess.DEVNULL}, stack, {}
        self._start("scheduler", "--port", 0, "--scheduler-file", "address.json")
        wait_until(lambda: (folder / "address.json").exists() and (folder / "address.json").read_text().endswith("}"))
        self.client = stack.enter_context(
            distributed.Client(scheduler_file=str(folder / "address.json"), set_as_default=False)
        )
        self.address = self.client.scheduler.address
        assert self.address.startswith("tcp://127.0.0.1:")

    def _start(self, role, *arguments):
        command = ("-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK)
        return self._stack.enter_context(process(*command, **self._options))

    def fill_up(self):
        while len(self.workers) < 2:
            worker = self._start("worker", self.address, "--nthreads", 1, "--no-nanny")
            self.workers[worker.pid] = worker
        wait_until(lambda: len(self.client.nthreads()) == 2)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def two_workers(started, shell, monkeypatch):
    monkeypatch.setattr(partition, "LARGEST_TILE", 16)
    monkeypatch.setattr(partition, "PART_SIDE", 48)
    monkeypatch.setattr(partition, "PIECE_BYTES", 8000)
    tifffile.imwrite("a.tif", IMAGE, tile=(16, 16), compression="zlib")
    started.fill_up()
    return started


def test_a_dask_array_on_workers(two_workers):
    lazy = cl.filter2d(da.from_array(IMAGE, 64), KERNEL, border="wrap", dtype="uint8")
    assert_array_equal(lazy.compute(scheduler=two_workers.client), EXPECTED, strict=True)


def test_several_files_on_workers_from_python(two_workers):
    shutil.copy("a.tif", "b.tif")
    cl.filter_file(["a.tif", "b.tif"], "out", "box", scheduler=two_workers.address)
    for name in ("a.tif", "b.tif"):
        assert_array_equal(cl.imread(f"out/{name}"), cl.filter2d(IMAGE, cl.kernel("box"), dtype="uint8"), strict=True)


def test_a_chain_over_a_volume_on_workers(two_workers, shell):
    np.save("stack.npy", np.random.default_rng(0).random((20, 30, 60), np.float32))
    line = "filter stack.npy --axes zyx -k gaussian:0.4x1x1 -k sobel --stride 2"
    shell.ok(f"{line} -o here.npy")
    shell.ok(f"{line} -o there.npy --scheduler {two_workers.address}")
    assert np.allclose(np.load("there.npy"), np.load("here.npy"), 0, 1e-5)


@pytest.mark.parametrize("suffix", [".npy", ".png"])
def test_maps_on_workers(two_workers, shell, suffix):
    shell.ok(f"maps a.tif -o here{suffix}")
    shell.ok(f"maps a.tif -o there{suffix} --scheduler {two_workers.address}")
    assert np.allclose(cl.imread(f"there{suffix}"), cl.imread(f"here{suffix}"), 0, 1e-5 if suffix == ".npy" else 3)


@pytest.mark.parametrize("suffix", [".zarr", ".tif"])
def test_the_result_is_right_when_a_worker_is_killed(two_workers, shell, monkeypatch, suffix):
    run, received, victim = cluster.run, [], two_workers.workers.popitem()[1]

    def run_and_kill(client, parts, receive):
        def counting(outputs, piece):
            received.append(outputs)
            if len(received) == 5:
                victim.kill()
            receive(outputs, piece)

        run(client, parts, counting)

    monkeypatch.setattr(cluster, "run", run_and_kill)
    shell.ok(f"{FILTER} -o b{suffix} --scheduler {two_workers.address}")
    assert victim.wait(5) == -signal.SIGKILL
    assert (len(received) > 20, sum(received)) == (True, IMAGE.size)
    assert_array_equal(cl.imread(f"b{suffix}"), EXPECTED, strict=True)
    assert sorted(os.listdir()) == ["a.tif", f"b{suffix}"]
    wait_until(lambda: len(two_workers.client.nthreads()) == 1)


def test_a_failure_on_a_worker_is_one_line_and_leaves_nothing(two_workers, shell):
    tifffile.imwrite("a.tif", np.where(np.arange(200)[:, None] == 99, np.nan, IMAGE))
    message = shell.refused(f"{FILTER} --dtype uint8 -o b.zarr --scheduler {two_workers.address}")
    assert "a.tif: the result has missing pixels" in message
    wait_until(lambda: not any(two_workers.client.processing().values()))
    assert os.listdir() == ["a.tif"]


def test_a_worker_that_sees_other_files_is_reported(two_workers, shell, monkeypatch):
    run = cluster.run

    def run_after(change):
        monkeypatch.setattr(cluster, "run", lambda *job: (change(), run(*job)))
        return shell.refused(f"{FILTER} -o b.zarr --scheduler {two_workers.address}")

    assert "a worker cannot find" in run_after(lambda: shutil.rmtree(next(Path().glob(".convlens-*"))))
    assert "is another file on a worker" in run_after(lambda: tifffile.imwrite("a.tif", IMAGE))
    assert "a worker cannot find" in run_after(lambda: os.unlink("a.tif"))
    assert not os.listdir()


def test_mistakes_about_the_cluster(two_workers, shell, monkeypatch):
    cl.imwrite("a.png", IMAGE)
    assert "needs a TIFF, FITS, Zarr or .npy" in shell.refused(f"maps a.png --scheduler {two_workers.address}")
    assert "--scheduler is empty" in shell.refused("maps a.tif --scheduler ''")
    assert "no Dask scheduler answers" in shell.refused("maps a.tif --scheduler nonsense://127.0.0.1:1")
    assert dask.config.get("scheduler", None) is None
    monkeypatch.setattr(cluster, "__version__", "0.0.1")
    refusal = shell.refused(f"maps a.tif --scheduler {two_workers.address}")
    assert f"has convlens {cl.__version__}; install version 0.0.1 there" in refusal


def test_a_cluster_without_convlens(two_workers, shell, monkeypatch):
    monkeypatch.setattr(cluster, "_VERSION", "not_installed:__version__")
    tifffile.imwrite("a.tif", IMAGE)
    assert "the scheduler has no convlens" in shell.refused(f"maps a.tif --scheduler {two_workers.address}")


# The command itself, which pauses once its first pieces are in the output.
PAUSING = """
import signal, sys, time
from pathlib import Path
from convlens.cli import main
from convlens.workflows.streaming import choice, partition, parts

signal.signal(signal.SIGINT, signal.default_int_handler)
choice.MOST_PIXELS_WHOLE, partition.LARGEST_TILE, partition.PART_SIDE, partition.PIECE_BYTES = 0, 16, 48, 8000
pieces = parts.Part.pieces

def pausing(part, is_stopped):
    for piece in pieces(part, is_stopped):
        yield piece
        print("paused", flush=True)
        while not is_stopped():
            time.sleep(0.01)

parts.Part.pieces = pausing
sys.exit(main())
"""


@pytest.mark.parametrize("suffix", [".zarr", ".tif"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_job_leaves_the_older_output_and_never_listened(shell, name, suffix):
    stop = getattr(signal, name)
    tifffile.imwrite("a.tif", IMAGE, tile=(16, 16))
    cl.imwrite(f"b{suffix}", IMAGE[:5])
    line = ["filter", "a.tif", "-k", "box", "-o", f"b{suffix}"]
    with process("-c", PAUSING, *line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline().startswith("paused")
        assert not psutil.Process(job.pid).net_connections()
        remove_abandoned(f"b{suffix}")
        assert len(os.listdir()) == 3  # a living job keeps its unfinished output
        job.send_signal(stop)
        errors = job.communicate(timeout=60)[1]
    assert (job.returncode, errors) == (-stop if stop == signal.SIGKILL else 128 + stop, "")
    assert_array_equal(cl.imread(f"b{suffix}"), IMAGE[:5])
    hidden = list(Path().glob(".convlens-*"))
    assert len(hidden) == (stop == signal.SIGKILL)
    with open_tile_writer(Path(f"b{suffix}"), [Picture(IMAGE)], [Tiling((16, 16), compressed=False)]):
        assert not any(path.exists() for path in hidden)
    assert sorted(os.listdir()) == ["a.tif", f"b{suffix}"]
