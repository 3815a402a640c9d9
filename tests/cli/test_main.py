import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from convlens import __version__
from convlens.images import imwrite

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def modules_after(*arguments):
    script = "import sys; from convlens.cli import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_version_and_help(shell):
    assert shell.ok("--version") == f"convlens {__version__}\n"
    assert shell.ok("") == shell.ok("--help") == shell.ok("-h")
    assert "--nodata" in shell.ok("filter --help")


def test_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "convlens", "nonsense"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "convlens: No such command 'nonsense'.\n")


def test_help_lists_the_commands_in_order_and_explains_arguments(shell):
    listed = [line.split()[0] for line in shell.ok("--help").partition("Commands:\n")[2].splitlines()]
    assert listed == ["demo", "maps", "filter", "kernels", "net", "serve", "train", "predict", "embed", "export"]
    text = " ".join(shell.ok("filter -h").split())
    assert "IMAGE... Pictures, folders or patterns" in text
    assert "propagate, interpolate or preserve. [default: propagate]" in text


@pytest.mark.parametrize(("line", "hint"), [("filtr a.png", "'filter'"), ("maps a.png --strid 2", "'--stride'")])
def test_a_misspelt_name_gets_a_hint(shell, line, hint):
    status, _, message = shell.run(line)
    assert status == 2
    assert hint in message.partition("Did you mean")[2]


def test_only_the_named_command_is_imported():
    commands = {f"convlens.cli.{name}" for name in ("demo", "filter", "kernels", "net", "predict", "serve", "train")}
    assert not modules_after("maps", "--help") & commands


HOST = """
import atexit, gc, os, signal, sys
from convlens.cli import main

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, sys.unraisablehook, sys.stdout.errors, gc.get_threshold(), os.getenv("OPENBLAS_NUM_THREADS")

atexit.register(print, "the host's handler")
log = open("log.txt", "w")
log.write("not flushed")
before = state()
assert main() == 0
assert state() == before
import matplotlib.axes
assert "xlim" in matplotlib.axes.Axes.set.__doc__
sys.exit(3)
"""


def test_main_leaves_its_host_as_it_was(shell, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    imwrite("a.png", np.zeros((8, 8), np.uint8))
    done = subprocess.run([sys.executable, "-c", HOST, "maps", "a.png"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (3, "")
    assert done.stdout.splitlines() == ["maps.png: 2 maps of 6 x 6", "the host's handler"]
    assert Path("log.txt").read_text() == "not flushed"


def printing_to(stream, line):
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-m", "convlens", *line.split()]
    done = subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, text=True, env=environment)
    return done.returncode, done.stderr


@posix_only
@pytest.mark.parametrize("line", ["--help", "net lenet5", "net vgg16 --json"])
def test_a_closed_pipe_ends_the_command_without_a_word(line):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert printing_to(pipe, line) == (1, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("line", ["net lenet5", "net vgg16 --json"])
def test_output_that_is_lost_on_a_full_disk_is_a_failure(line):
    with open("/dev/full", "wb") as full:
        status, message = printing_to(full, line)
    assert (status, message.count("\n")) == (1, 1)
    assert "No space left on device" in message


def test_help_loads_nothing_heavy():
    assert not modules_after("--help") & {"numpy", "matplotlib", "llvmlite", "PIL", "rich"}


def test_filtering_one_jpeg_loads_only_what_it_needs(shell):
    imwrite("a.jpg", np.zeros((8, 8, 3), np.uint8))
    assert not modules_after("filter", "a.jpg", "-k", "box", "-o", "b.jpg") & {
        "matplotlib",
        "rich",
        "tifffile",
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("maps", "Missing argument"),
        ("filter a.png -o b.png", "Missing option"),
        ("maps a.png --strid 2", "--stride"),
        ("maps a.png --page one", "--page"),
        ("maps a.png --stride 0", "--stride must be"),
        ("maps a.png --dilation 1,2,3", "--dilation must be"),
        ("maps a.png --padding -1", "--padding must be"),
        ("maps a.png --padding 1,2,3", "--padding must be"),
        ("maps a.png --border mirror", "--border must be constant, edge, symmetric, reflect or wrap"),
        ("maps a.png --border wrap --fill 1", "--fill has no effect"),
        ("maps a.png -k gaussian:sigma=1e9", "over the limit"),
        ("maps '[red]$a$\n.png'", r"[red]$a$\n.png: " + "no picture has that name"),
        ("maps .", ".: holds no picture"),
    ],
)
def test_a_mistake_is_one_line(shell, line, message):
    assert message in shell.refused(line)
    assert not os.listdir()


def assert_a_full_disk_is_reported(shell, line, output, room):
    import resource

    output.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        message = shell.refused(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message == f"convlens: {output}: cannot be written: File too large"
    assert output.read_text() == "old"
    assert len(os.listdir()) == 2


@posix_only
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".bmp", ".gif", ".pgm", ".npy"])
def test_a_disk_that_fills_up_at_the_last_byte(shell, suffix):
    imwrite("a.png", np.random.default_rng(0).integers(0, 256, (90, 90), np.uint8))
    line, output = f"filter a.png -k sharpen -o b{suffix}", Path(f"b{suffix}")
    shell.ok(line)
    assert_a_full_disk_is_reported(shell, line, output, output.stat().st_size - 1)


@posix_only
def test_a_disk_that_fills_up_within_a_figure(shell):
    imwrite("a.png", np.zeros((8, 8), np.uint8))
    shell.ok("maps a.png -o b.pdf")
    assert_a_full_disk_is_reported(shell, "maps a.png -o b.pdf", Path("b.pdf"), 2000)


SIGNALLED = """
import pathlib, signal, sys, time, convlens.cli
entry, number, way = getattr(convlens.cli, sys.argv.pop()), signal.Signals[sys.argv.pop()], sys.argv.pop()
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_IGN if way == "nohup" else signal.SIG_DFL)
replace, unlink = pathlib.Path.replace, pathlib.Path.unlink

class Finalizer:
    def __del__(self):
        signal.raise_signal(number)

def signal_and_unlink(path):
    signal.raise_signal(signal.Signals[way.removeprefix("then ")])
    unlink(path)

def signal_and_replace(path, target):
    if way.startswith("then "):
        pathlib.Path.unlink = signal_and_unlink
    if way == "in a finalizer":
        Finalizer()
        for _ in range(3000):
            time.sleep(0.01)
    else:
        signal.raise_signal(number)
    replace(path, target)

pathlib.Path.replace = signal_and_replace
sys.exit(entry())
"""


def signalled_while_writing(way, name, entry="run_and_exit"):
    imwrite("a.png", np.zeros((8, 8), np.uint8))
    arguments = ["filter", "a.png", "-k", "box", "-o", "b.png", way, name, entry]
    done = subprocess.run([sys.executable, "-c", SIGNALLED, *arguments], capture_output=True, text=True, timeout=120)
    return done.returncode, done.stderr, sorted(os.listdir())


@posix_only
@pytest.mark.parametrize("way", ["once", "in a finalizer"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stopped_run_leaves_nothing_behind(shell, way, name):
    assert signalled_while_writing(way, name) == (128 + signal.Signals[name], "", ["a.png"])


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_so_does_a_script_that_calls_main(shell, name):
    assert signalled_while_writing("once", name, "main") == (128 + signal.Signals[name], "", ["a.png"])


@posix_only
@pytest.mark.parametrize("second", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("first", ["SIGTERM", "SIGHUP"])
def test_a_second_request_to_stop_does_not_cut_the_cleanup_short(shell, first, second):
    assert signalled_while_writing(f"then {second}", first) == (128 + signal.Signals[first], "", ["a.png"])


@posix_only
def test_a_run_under_nohup_outlives_its_terminal(shell):
    assert signalled_while_writing("nohup", "SIGHUP") == (0, "", ["a.png", "b.png"])
