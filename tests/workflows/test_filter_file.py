import io
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlens as cl
from convlens.images.reading import open_pages
from convlens.workflows.filtering import Filter

RGB = np.random.default_rng(0).integers(256, size=(60, 70, 3), dtype=np.uint8)
WEIGHTS = np.array([[1, 2, 0], [0, 3, 2]]) / 8


@pytest.fixture(autouse=True)
def picture(shell):
    cl.imwrite("a.png", RGB)


@pytest.mark.parametrize("name", [str, Path])
@pytest.mark.parametrize("kernel", ["[1 2 0; 0 3 2] / 8", "k.npy", Path("k.npy"), WEIGHTS, WEIGHTS.tolist()], ids=type)
def test_any_name_and_any_kernel(name, kernel, capfd):
    np.save("k.npy", WEIGHTS)
    assert cl.filter_file(name("a.png"), name("b.png"), kernel) == (Path("a.png"), Path("b.png"), (), None, False)
    assert_array_equal(cl.imread("b.png"), cl.filter2d(RGB, WEIGHTS, dtype="uint8"), strict=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options",
    [
        {"strides": 2, "dilations": [1, 3], "dtype": np.float32},
        {"padding": ((0, 1), (2, 3)), "border": "wrap", "dtype": "int16"},
        {"padding": 0, "strides": np.array([2, 3]), "flip": True, "dtype": float},
        {"padding": (0, 2), "border": "constant", "fill": 7, "dtype": np.dtype("uint16")},
        {"padding": "FULL", "dtype": "f4"},
    ],
)
def test_options_are_the_librarys_whole_or_in_pieces(options, small_pieces):
    np.save("a.npy", RGB)
    cl.filter_file("a.npy", "whole.tif", WEIGHTS, **options)
    with small_pieces() as streamed:
        cl.filter_file("a.npy", "pieces.tif", WEIGHTS, **options)
    assert streamed
    for name in ("whole.tif", "pieces.tif"):
        assert_array_equal(cl.imread(name), cl.filter2d(RGB, WEIGHTS, **options), strict=True)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"strides": 0}, ValueError, r"^strides must be a whole number .* as in strides=\(2, 3\), not 0$"),
        ({"strides": 1.5}, TypeError, "^strides must be"),
        ({"dilations": (1, 2, 3)}, ValueError, "^dilations must be"),
        ({"padding": -1}, ValueError, "^padding must be"),
        ({"padding": None}, TypeError, "^padding must be"),
        ({"fill": 1, "border": "wrap"}, ValueError, "^fill has no effect with border='wrap'"),
        ({"fill": "1"}, TypeError, "^fill must be a number"),
        ({"dtype": complex}, ValueError, "^dtype must be uint8"),
        ({"quality": 0}, ValueError, "^quality must be from 1 to 100"),
        ({"format": "jpg"}, ValueError, "contradicts format='jpg'; leave format out"),
        ({"pick": -1}, ValueError, "^pick must be"),
        ({"progress": True}, TypeError, "^progress must be a function"),
        ({"kernel": "box:99", "padding": "valid"}, ValueError, "^a.png: the kernel spans .* use padding='same'$"),
        ({"kernel": "gausian"}, ValueError, r"did you mean 'gaussian'\?$"),
        ({"kernel": [[1, 2], [3]]}, ValueError, "give every row the same length$"),
        ({"kernel": [np.ones(2), np.ones(3)]}, ValueError, "give every row the same length$"),
        ({"order": "FHW"}, ValueError, "^order must be FCHW"),
        ({"kernel": "sobel", "nan": "preserve"}, ValueError, "^nan='preserve' needs weights with a positive sum"),
        ({"kernel": "kirsch"}, ValueError, "maps_file shows them all"),
        ({"target": "a.png"}, ValueError, "would overwrite the input a.png; choose another output with target$"),
        ({"kernel": Path("k.npy"), "target": "k.npy"}, ValueError, "would overwrite the input k.npy"),
        ({"target": ""}, ValueError, "^target is empty"),
        ({"source": RGB}, TypeError, "^source must be a file name"),
        ({"source": b"a.png"}, TypeError, "^source must be a file name, .* not bytes$"),
        ({"source": io.StringIO("P1")}, TypeError, "^source must be open in binary mode$"),
        ({"kernel": None}, TypeError, "^kernel must be a name"),
        ({"source": []}, ValueError, "^source names no file"),
        ({"source": "none.png"}, FileNotFoundError, "none.png"),
    ],
)
def test_a_mistake_is_in_pythons_words_and_changes_nothing(options, kind, message):
    np.save("k.npy", WEIGHTS)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(kind, match=message):
        cl.filter_file(**{"source": "a.png", "target": "b.png", "kernel": "box"} | options)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_list_of_one_goes_to_a_folder_as_a_longer_one_does(shell):
    (result,) = cl.filter_file(["a.png"], "sigma1.5", "box")
    assert result.target == Path("sigma1.5/a.png")
    assert result.target.is_file()
    assert "the name must end in" in shell.refused("filter a.png -k box -o b.pgn")


def test_a_note_is_returned_in_pythons_words():
    (note,) = cl.filter_file("a.png", "b.png", "sobel").notes
    assert note.startswith("scaled for viewing, as magnitude / 5.657")
    assert note.endswith("with dtype='float32'")


@pytest.mark.parametrize("source", ["a.npy", ["a.npy"], ["a.png", "a.npy"]])
def test_progress_rises_to_one_in_the_calling_thread(source, small_pieces):
    np.save("a.npy", RGB)
    calls = []

    def progress(share):
        calls.append((share, threading.current_thread(), os.path.exists("out/a.npy")))

    with small_pieces():
        cl.filter_file(source, "out", "box", progress=progress)
    shares, threads, _ = zip(*calls, strict=True)
    assert len(set(shares)) > 4
    assert list(shares) == sorted(shares)
    assert set(threads) == {threading.current_thread()}
    assert [is_written for share, _, is_written in calls if share == 1] == [True]


@pytest.mark.parametrize("source", ["a.npy", ["a.npy"]])
def test_an_exception_in_progress_stops_the_job(source, small_pieces):
    np.save("a.npy", RGB)

    def progress(share):
        if share:
            raise ValueError("enough")

    with small_pieces(), pytest.raises(ValueError, match=r"^enough$"):
        cl.filter_file(source, "b.tif", "box", progress=progress)
    assert sorted(os.listdir()) == ["a.npy", "a.png"]


def test_streaming_imports_no_dask(python):
    program = """
        import convlens as cl, numpy as np
        from convlens.workflows.streaming import choice
        choice.MOST_PIXELS_WHOLE = 0
        np.save("a.npy", np.ones((40, 50)))
        cl.filter_file("a.npy", "b.tif", "box")
        cl.maps_file("b.tif", "c.npy")
        print(*sys.modules)
    """
    modules = set(python(program).split())
    assert "convlens.workflows.streaming.threads" in modules
    assert not modules & {"dask", "zarr", "click", "rich", "matplotlib"}


class TestSeveralFiles:
    @pytest.fixture
    def names(self, set_threads):
        set_threads(3)
        names = [f"{number}.{suffix}" for number, suffix in enumerate(["png", "jpg", "tif", "webp", "npy", "bmp"])]
        for number, name in enumerate(names):
            cl.imwrite(name, RGB[number:])
        return names

    @pytest.fixture
    def on_filtering(self, monkeypatch):
        """Sets a function that gets each picture before it is filtered."""
        call = Filter.__call__
        return lambda hook: monkeypatch.setattr(
            Filter, "__call__", lambda self, picture, **given: (hook(picture), call(self, picture, **given))[1]
        )

    def test_they_run_at_once_and_give_the_bytes_of_single_calls(self, names, on_filtering):
        for name in names:
            cl.filter_file(name, "apart", "gaussian")
        three_at_once = threading.Barrier(3, timeout=60)
        on_filtering(lambda picture: three_at_once.wait())
        results = cl.filter_file(map(Path, names), "together", "gaussian")
        assert [result.target for result in results] == [Path("together", name) for name in names]
        for name in names:
            assert Path("together", name).read_bytes() == Path("apart", name).read_bytes()

    def test_errors_come_in_order_after_the_rest_are_written(self, names, on_filtering):
        last_began, seen = threading.Event(), []

        def hook(picture):
            if len(picture.pixels) == len(RGB):
                assert last_began.wait(60)
                raise ValueError("the slow one")
            if len(picture.pixels) == len(RGB) - 5:
                last_began.set()

        on_filtering(hook)
        sources = [names[0], "none.png", *names[1:]]
        with pytest.raises(ExceptionGroup, match="2 of 7 files") as caught:
            cl.filter_file(sources, "out", "box", on_file=seen.append)
        first, second = caught.value.exceptions
        assert (str(first), type(second)) == ("0.png: the slow one", FileNotFoundError)
        assert [(str(each.source), each.error) for each in seen] == list(
            zip(sources, [first, second] + [None] * 5, strict=True)
        )
        assert sorted(os.listdir("out")) == names[1:]

    def test_a_kept_error_keeps_no_pixels(self, names, on_filtering):
        pictures = []
        on_filtering(lambda picture: pictures.append(weakref.ref(picture)))
        with pytest.raises(ExceptionGroup, match="6 of 6") as caught:
            cl.filter_file(names, "out", "box", dtype="float32", format="png")
        assert str(caught.value.exceptions[0]).endswith("use format='tif' instead")
        assert [picture() for picture in pictures] == [None] * 6

    def test_files_over_the_memory_budget_are_decoded_one_at_a_time(self, names, on_filtering, monkeypatch):
        monkeypatch.setattr("convlens.workflows.batch.MEMORY_BUDGET", RGB.nbytes // 2)
        decoded, counts = weakref.WeakSet(), []

        @contextmanager
        def opened(*given):
            with open_pages(*given) as pages:
                yield pages._replace(read=lambda index: decoded.add(picture := pages.read(index)) or picture)

        monkeypatch.setattr("convlens.workflows.filter_job.open_pages", opened)
        on_filtering(lambda picture: (time.sleep(0.02), counts.append(len(decoded))))
        cl.filter_file(names, "out", "box")
        assert counts == [1] * 6

    @pytest.mark.skipif(os.name != "posix", reason="needs signals")
    @pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
    def test_a_signal_leaves_whole_files_only(self, names, name):
        line = [sys.executable, "-c", STOPPED_AT_THIRD, "filter", *names, "-k", "identity", "-o", "out", name]
        done = subprocess.run(line, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (128 + signal.Signals[name], "")
        assert sorted(os.listdir("out")) == names[:2]
        assert_array_equal(cl.imread("out/0.png"), RGB)


# The third and fourth files have begun their outputs when the signal comes.
STOPPED_AT_THIRD = """
import contextlib, os, signal, sys, threading, time
import convlens, convlens.cli
from convlens.images.reading import open_pages
from convlens.workflows import filter_job, parallel

signal.signal(signal.SIGINT, signal.default_int_handler)
convlens.set_threads(2)
number, runs = signal.Signals[sys.argv.pop()], []
both = threading.Barrier(2, lambda: os.kill(os.getpid(), number))
run = parallel.Workers.run
parallel.Workers.run = lambda self, *given: (runs.append(self), run(self, *given))

def pausing(picture):
    if len(picture.pixels) < 59:
        both.wait()
        while not runs[0].is_stopped():
            time.sleep(0.01)
    return picture

@contextlib.contextmanager
def opened(*given):
    with open_pages(*given) as pages:
        yield pages._replace(read=lambda index: pausing(pages.read(index)))

filter_job.open_pages = opened
convlens.cli.run_and_exit()
"""
