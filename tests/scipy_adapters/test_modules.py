"""The stated differences, and the modules with and without SciPy."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

from convlens.scipy import ndimage, signal


def test_an_integer_result_is_rounded_once_and_clamped():
    assert ndimage.gaussian_filter(np.full((9, 9), 255, np.uint8), 1.3).min() == 255
    assert ndimage.correlate1d(np.uint8([0, 200, 0]), [-1, 2, 0]).tolist() == [0, 255, 0]
    assert signal.convolve(np.int8([100, -100]), np.int8([2])).tolist() == [127, -128]
    assert signal.convolve([2**62, -(2**62), 3], [5]).tolist() == [2**63 - 1, -(2**63), 15]
    assert signal.convolve(np.uint64([2**64 - 3, 1]), np.uint64([1, 2])).tolist() == [2**64 - 3, 2**64 - 1, 2]


@pytest.mark.parametrize("convolve", [signal.fftconvolve, signal.oaconvolve, signal.convolve])
def test_a_nan_stays_local_in_either_operand(convolve):
    long, short = np.ones(3000), np.ones(400)
    long[1000] = np.nan
    for result in convolve(long, short), convolve(short, long):
        assert np.flatnonzero(np.isnan(result)).tolist() == list(range(1000, 1400))
    short[7] = np.nan
    assert np.flatnonzero(np.isnan(convolve(np.ones(3000), short))).tolist() == list(range(7, 3007))


def test_a_nan_stays_local_in_a_moving_mean():
    assert np.isnan(ndimage.uniform_filter([1, 1, np.nan, 1, 1, 1])).tolist() == [0, 1, 1, 1, 0, 0]


def test_a_large_float32_image_with_holes_in_the_window():
    image, cross = np.ones((150, 200), np.float32), [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    image[70, 90] = np.nan
    result = ndimage.convolve(image, cross)
    assert np.isnan(result[69:72, 89:92]).tolist() == cross
    assert (result == 5).sum() == image.size - 5


def test_arguments_that_change_between_calls_are_read_again():
    x, weights, sigma = np.arange(5.0), np.array([1.0, 0, 0]), [1.0]
    first = ndimage.correlate1d(x, weights), ndimage.gaussian_filter(x, sigma)
    weights *= 2
    sigma[0] = 0
    assert (ndimage.correlate1d(x, weights) == 2 * first[0]).all()
    assert ndimage.gaussian_filter(x, sigma).tolist() == x.tolist() != first[1].tolist()


def test_each_promotion_to_complex_warns_at_the_caller():
    for _ in range(2):
        with pytest.warns(UserWarning, match="promoting") as caught:
            assert ndimage.correlate1d([1j], [1], output=np.float32).dtype == np.complex64
        assert caught[0].filename == __file__


def test_a_far_slower_call_goes_to_scipy_unless_its_answer_differs():
    scipys = pytest.importorskip("scipy.signal").fftconvolve
    rows, kernels = np.random.default_rng(0).random((2, 200, 6))
    assert (signal.fftconvolve(rows, kernels, axes=1) == scipys(rows, kernels, axes=1)).all()
    rows[3, 0] = np.nan
    assert np.isnan(signal.fftconvolve(rows, kernels, axes=1)).sum() == 6


def test_only_a_very_tall_box_goes_to_scipy(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("scipy.ndimage._filters"), "uniform_filter1d", lambda *args: "SciPy's")
    tall = np.ones((4000, 100))
    assert ndimage.uniform_filter1d(tall, 4000, 0) == "SciPy's"
    assert np.allclose(ndimage.uniform_filter1d(tall, 800, 0), 1)
    assert np.allclose(ndimage.uniform_filter1d(tall.T.copy(), 4000, 1), 1)


def test_the_output_may_be_the_input():
    pixels = np.random.default_rng(0).random((6, 7))
    expected = ndimage.laplace(pixels)
    assert np.allclose(ndimage.laplace(pixels, pixels), expected)


def test_the_functions_pickle():
    assert pickle.loads(pickle.dumps(ndimage.sobel)) is ndimage.sobel


@pytest.mark.parametrize("ours", [ndimage, signal])
def test_every_other_name_is_scipys(ours):
    theirs, names = pytest.importorskip(ours.__name__.removeprefix("convlens.")), {}
    exec(f"from {ours.__name__} import *", names)
    assert set(names) - {"__builtins__"} == set(theirs.__all__) == set(dir(ours))
    differing = [name for name in dir(theirs) if name[0] != "_" and getattr(ours, name) is not getattr(theirs, name)]
    assert len(differing) == (13 if ours is ndimage else 6)
    assert all(names[name].__module__ == ours.__name__ for name in differing)
    assert not hasattr(ours, "nothing")


def test_without_scipy(python):
    python("""
        sys.modules["scipy"] = None
        import numpy as np, pytest
        from convlens.scipy import accelerate, ndimage, signal
        from convlens.scipy.ndimage import *

        assert np.allclose(gaussian_filter(np.ones((4, 5)), 1), 1)
        assert signal.convolve([1, 2], [3, 4]).tolist() == [3, 10, 8]
        assert signal.fftconvolve(np.ones((200, 2)), np.ones((200, 2)), axes=1).tolist() == [[1, 2, 1]] * 200
        assert len(dir(signal)) == 6
        with pytest.raises(AttributeError, match="SciPy is not installed"):
            ndimage.zoom
        with pytest.raises(TypeError, match="only SciPy can"):
            signal.convolve(np.ones(3, object), [1])
        with pytest.raises(ImportError, match="scipy"):
            accelerate()
    """)


def test_scipy_is_neither_imported_nor_patched_unasked(python):
    pytest.importorskip("scipy")
    python("""
        from convlens.scipy import ndimage
        ndimage.sobel([[1.0, 2.0]])
        assert "scipy" not in sys.modules
        from convlens.scipy.ndimage import zoom
        assert sys.modules["scipy.ndimage"].sobel.__module__.startswith("scipy")
    """)


def test_the_docs_list_each_kind_of_failure_that_the_runner_of_scipys_tests_accepts():
    folder = Path(__file__).parent
    page = (folder.parents[1] / "docs/scipy.md").read_text(encoding="utf-8")
    kinds = runpy.run_path(str(folder / "upstream.py"))["KINDS"]
    assert [page.count(f"\n| {kind} |") for kind in kinds] == [2, 2, 2]
