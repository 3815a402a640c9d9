import importlib.util
import pickle
import sys
import types

import numpy as np
import pytest

from convlens.ops.nd import call
from convlens.scipy import accelerate

ndimage, signal = pytest.importorskip("scipy.ndimage"), pytest.importorskip("scipy.signal")
rng = np.random.default_rng(0)
x, k = rng.random((96, 100)), rng.random((5, 4))
grey, spoilt = (x * 255).astype(np.uint8), np.where(x > 0.999, np.nan, x)


@pytest.fixture
def engine_calls(monkeypatch):
    seen, run = [], call.Call.run
    monkeypatch.setattr(call.Call, "run", lambda *arguments: seen.append(arguments) or run(*arguments))
    return seen


@pytest.fixture
def user(monkeypatch):
    """Another project's module."""
    monkeypatch.setitem(sys.modules, "user", module := types.ModuleType("user"))
    return module


def test_names_imported_before_and_inside_are_reached_and_restored(user, engine_calls):
    original = ndimage.gaussian_filter
    exec("from scipy.ndimage import gaussian_filter as before", vars(user))
    with accelerate():
        exec("from scipy.ndimage import gaussian_filter as inside", vars(user))
        held = ndimage.gaussian_filter
        for function in (user.before, user.inside, held):
            assert np.allclose(function(x, 2), original(x, 2), 0, 1e-13)
    assert user.before is user.inside is ndimage.gaussian_filter is original
    assert (held(x, 2) == original(x, 2)).all()
    assert len(engine_calls) == 3


def test_nested_repeated_and_after_an_error():
    original, reused = signal.convolve, accelerate()
    for _ in range(2):
        with reused:
            with pytest.raises(KeyError), accelerate():
                raise KeyError
            assert signal.convolve.__wrapped__ is original
        assert signal.convolve is original


def test_for_good_outlasts_a_with(python):
    python("""
        from scipy.signal import fftconvolve
        from convlens.scipy import accelerate
        with accelerate():
            accelerate()
        accelerate()
        assert fftconvolve.__module__.startswith("convlens")
        assert fftconvolve.__wrapped__.__module__.startswith("scipy")
    """)


def test_a_lazy_module_stays_unloaded(tmp_path, monkeypatch):
    (tmp_path / "lazy.py").write_text("raise AssertionError")
    spec = importlib.util.spec_from_file_location("lazy", tmp_path / "lazy.py")
    monkeypatch.setitem(sys.modules, "lazy", module := importlib.util.module_from_spec(spec))
    importlib.util.LazyLoader(spec.loader).exec_module(module)
    with accelerate():
        assert type(module) is not types.ModuleType


def test_both_functions_pickle_for_a_new_process(python):
    original = ndimage.sobel
    with accelerate():
        pickled = pickle.dumps([original, ndimage.sobel])
    program = "import pickle; print([each([1, 4]).tolist() for each in pickle.loads(bytes.fromhex(sys.argv[1]))])"
    assert python(program, pickled.hex()).strip() == "[[3, 3], [3, 3]]"


@pytest.mark.parametrize(
    ("text", "is_ours"),
    [
        ("ndimage.gaussian_filter(grey, 2, output=float)", True),
        ("ndimage.gaussian_filter(spoilt, 2)", True),
        ("ndimage.gaussian_filter(spoilt, 2, order=(1, 3), mode=('constant', 'wrap'), cval=2)", True),
        ("ndimage.gaussian_gradient_magnitude(x, 2, mode='constant', cval=2)", True),
        ("ndimage.sobel(grey.astype('i2'))", True),
        ("ndimage.convolve(grey // 100, np.ones((3, 3)))", True),
        ("signal.convolve2d(grey, [[1, -2], [3, 4]])", True),
        ("signal.fftconvolve(x, k)", True),
        ("signal.fftconvolve(np.tile(x, (20, 1, 1)) / 999, np.tile(x, (20, 1, 1)))", True),
        ("signal.fftconvolve(np.resize(x, (12,) * 4), np.resize(x, (9,) * 4))", False),
        ("ndimage.gaussian_filter(grey, 2)", False),
        ("ndimage.uniform_filter(grey)", False),
        ("ndimage.sobel(grey)", False),
        ("ndimage.laplace(grey.astype('i2') * 100)", False),
        ("ndimage.convolve(grey, np.ones((3, 3)))", False),
        ("ndimage.convolve(grey // 100, np.ones((3, 3)), mode='constant', cval=200)", False),
        ("ndimage.convolve(x * 9, np.ones((3, 3)), output=int)", False),
        ("ndimage.convolve(x > 0.9, np.ones((3, 3)))", False),
        ("signal.convolve2d(grey, grey[:3, :3])", False),
        ("ndimage.uniform_filter(spoilt)", False),
        ("signal.fftconvolve(spoilt, k)", False),
        ("ndimage.gaussian_filter(np.nan_to_num(spoilt, nan=np.inf), 1, order=1)", False),
        ("signal.fftconvolve(x.astype(np.longdouble), k)", False),
        ("ndimage.sobel(np.ma.array(x))", False),
        ("signal.fftconvolve(x, in2=np.ma.array(k))", False),
        ("ndimage.sobel(x[:30, :30])", False),
        ("ndimage.uniform_filter1d(x.ravel(), 2000)", True),
        ("ndimage.uniform_filter1d(np.tile(x, (20, 1)), 1000, 0)", False),
        ("ndimage.uniform_filter1d(np.tile(x, (20, 1)).T, 1000, 1)", False),
        ("ndimage.gaussian_filter(y := x.copy(), 2, output=y)", True),
        ("ndimage.laplace(y := x.copy(), y)", False),
        ("ndimage.gaussian_gradient_magnitude(y := x.copy(), 1, y)", False),
        ("ndimage.convolve1d(y := x + 1j, [1j, 2], output=y)", False),
        ("signal.convolve(k, spoilt, 'same', 'direct')", False),
        ("signal.fftconvolve(x.ravel(), x.ravel())", False),
        ("signal.fftconvolve(x, x[:, :5], axes=1)", False),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_each_call_gets_scipys_answer(text, is_ours, engine_calls):
    expected = eval(text)
    with accelerate():
        result = eval(text)
    assert bool(engine_calls) == is_ours
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, 0, 1e-11 * is_ours)


@pytest.mark.parametrize(("library", "convert"), [("dask.array", "from_array"), ("torch", "tensor")])
def test_another_librarys_array_goes_to_scipy(library, convert, engine_calls):
    array = getattr(pytest.importorskip(library), convert)(x)
    with accelerate():
        assert ndimage.sobel(array).shape == x.shape
    assert not engine_calls


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_flat_area_has_no_slope(dtype, engine_calls):
    stripes = np.tile(x[0], (200, 1)).astype(dtype)
    with accelerate():
        for order in (1, 0), (1, 1), (3, 2):
            assert not ndimage.gaussian_filter(stripes, 1.7, order).any()
            assert not ndimage.gaussian_filter(stripes.T, 1.7, order[::-1]).any()
        assert not ndimage.sobel(stripes, 0).any()
        assert not ndimage.prewitt(stripes.T.copy(), 1).any()
    assert engine_calls


def test_float32_is_summed_in_float64():
    image = np.tile(x, (2, 2)).astype(np.float32)
    expected = ndimage.gaussian_filter(image, 3, output=float).astype(np.float32)
    with accelerate():
        assert (ndimage.gaussian_filter(image, 3) == expected).mean() > 0.999


def test_errors_are_scipys_own():
    with accelerate(), pytest.raises(RuntimeError, match="boundary mode not supported") as raised:
        ndimage.gaussian_filter(x, 1, mode="edge")
    assert raised.value.__context__ is None


def test_scikit_image_gains(engine_calls):
    skimage = pytest.importorskip("skimage")
    for function in (
        lambda: skimage.filters.gaussian(x, 2),
        lambda: skimage.filters.gabor(x, 0.3),
        lambda: skimage.restoration.richardson_lucy(x, k / k.sum(), 2),
        lambda: skimage.metrics.structural_similarity(x, x**2, data_range=1),
    ):
        expected = function()
        assert not engine_calls
        with accelerate():
            assert np.allclose(function(), expected, 0, 1e-11)
        assert engine_calls
        engine_calls.clear()
