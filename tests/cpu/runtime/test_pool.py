"""Threads, forks and Ctrl-C."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convlens as cl
from convlens.cpu.runtime import cores as cores_module
from convlens.cpu.runtime import pool
from convlens.cpu.runtime.cores import usable_cores

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(3, 70, 301, 5)).astype(np.float32), RNG.normal(size=(3, 3, 5, 18))
METHODS = ["direct", "lowrank", "fft", "layer", "winograd"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_the_same_bits_at_any_thread_count(set_threads, method):
    results = set()
    for count in (1, 2, 3, 7, 2):
        set_threads(count)
        results |= {cl.conv2d(X, W, padding="same", method=method).tobytes() for _ in range(3)}
    assert len(results) == 1
    assert sum(thread.name == "convlens" for thread in threading.enumerate()) >= 6


def test_calls_from_several_threads(set_threads):
    set_threads(3)

    def work(n):
        return cl.conv2d(X[:, : 70 - n % 3], W * (n % 4), method=METHODS[n % 5]).tobytes()

    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(work, range(180)))
    assert together == [work(n) for n in range(60)] * 3


def test_one_thread_starts_no_worker(python):
    program = """
        import threading, numpy as np, convlens as cl
        for count in (1, 3):
            cl.set_threads(count)
            cl.filter2d(np.ones((2000, 2000)), np.eye(5))
            print(sum(thread.name == "convlens" for thread in threading.enumerate()))
    """
    assert python(program).split() == ["0", "2"]


@posix
def test_a_child_forked_while_other_threads_compile_and_run(python):
    program = """
        import os, threading, numpy as np, convlens as cl
        cl.set_threads(2)
        image, stop = np.ones((500, 900), np.float32), threading.Event()
        cl.conv(image, np.eye(3))

        def workers():
            return sum(thread.name == "convlens" for thread in threading.enumerate())

        def busy():
            for taps in range(10**6):
                if not stop.is_set():
                    cl.conv(image, np.eye(1 + taps % 40), method="direct")

        thread = threading.Thread(target=busy)
        thread.start()
        for taps in range(2, 10):
            if (child := os.fork()) == 0:
                right = all((cl.conv(image, np.ones((n, 2))) == 2 * n).all() for n in (3, taps))
                os._exit(0 if right and workers() == 1 else 1)
            print(os.waitpid(child, 0)[1])
        stop.set()
        thread.join()
    """
    assert python(program).split() == ["0"] * 8


@posix
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("method", ["direct", "layer", "fft"])
def test_ctrl_c_stops_a_long_call(python, threads, method):
    """The signal comes from a Python thread once outputs appear, so the GIL must be free too."""
    program = """
        import os, signal, threading, time, numpy as np, convlens as cl
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cl.set_threads(int(sys.argv[1]))
        image = np.broadcast_to(np.float32(1), (1500, 1500, 300))
        out = np.zeros((1470, 1470, 16), np.float32)

        def interrupt():
            while not out[:8, :8].any():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt, daemon=True).start()
        try:
            cl.conv(image, np.ones((16, 31, 31, 300), np.float32), out=out, method=sys.argv[2])
        except KeyboardInterrupt:
            done = np.count_nonzero(out)
            right = (cl.conv(np.ones((900, 900)), np.eye(3)) == 3).all()
            print(done < out.size / 10, done == np.count_nonzero(out), right)
    """
    assert python(program, threads, method).split() == ["True"] * 3


@posix
def test_ctrl_c_while_compiling_leaves_the_compiler_usable(python, monkeypatch):
    monkeypatch.setenv("CONVLENS_CACHE", "off")
    program = """
        import signal, threading, numpy as np, convlens as cl
        from convlens.cpu.compiler import jit
        lower, image = jit._compile, np.ones((40, 200))

        def interrupted(*arguments):
            jit._compile = lower
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            print(threading.current_thread() is threading.main_thread())
            return lower(*arguments)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        jit._compile = interrupted
        try:
            cl.conv(image, np.eye(3))
        except KeyboardInterrupt:
            print(cl.conv(image, np.eye(3)).min())
    """
    assert python(program).split() == ["False", "3.0"]


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/jobs/mine", {"jobs/cpu.max": "300000 100000", "jobs/mine/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/x\n0::/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_follow_the_affinity_and_the_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(
    ("value", "threads"),
    [("3", 3), (" 2 ", 2), ("4,2", 4), ("99", 8), *((junk, 8) for junk in ["", "0", "-1", "all", "2.5", ",2"])],
)
def test_omp_num_threads_caps_the_default_only(monkeypatch, set_threads, value, threads):
    monkeypatch.setattr(cores_module, "usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    set_threads()
    assert pool.threads() == threads
    set_threads(6)
    assert pool.threads() == 6
