"""Seeded random calls give SciPy's results, apart from the stated differences."""

import inspect

import numpy as np
import pytest

from convlens.scipy import adapters, ndimage, signal

scipy = pytest.importorskip("scipy")
MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap"]
NDIMAGE, SIGNAL = (list(adapters.TRANSLATIONS[module]) for module in ("ndimage", "signal"))
CALLS = 25


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def values(rng, shape, dtype):
    array = rng.normal(size=shape) * 4
    if np.dtype(dtype).kind == "c":
        array = array + 4j * rng.normal(size=shape)
    array = (np.abs(array) if np.dtype(dtype).kind == "u" else array).astype(dtype)
    array = pick(rng, array, array, np.asfortranarray(array), np.flip(array))
    array.flags.writeable = False
    return array


def spoilt(rng, array):
    array = array.copy()
    for _ in range(2):
        array.flat[rng.integers(array.size)] = pick(rng, np.nan, np.inf, -np.inf)
    return array


def ndimage_call(rng, name, dtype):
    ndim = rng.integers(1, 4)
    array = values(rng, rng.integers(5, 9, ndim), dtype)
    accepted = inspect.signature(getattr(ndimage, name)).parameters
    axes = pick(rng, None, [int(axis) - pick(rng, 0, ndim) for axis in rng.permutation(ndim)[: rng.integers(1, 4)]])
    count = len(axes) if axes and "axes" in accepted else ndim

    def each(draw, count=count):
        return draw() if name.endswith("1d") or rng.random() < 0.5 else [draw() for _ in range(count)]

    weights = values(rng, rng.integers(3, 6, 1 if name.endswith("1d") else count), pick(rng, "f8", "i2", "c16"))
    options = {
        "weights": weights * (rng.random(weights.shape) < 0.7),
        "axis": int(rng.integers(-ndim, ndim)),
        "axes": axes,
        "mode": pick(rng, *MODES) if "weights" in accepted else each(lambda: pick(rng, *MODES)),
        "cval": pick(rng, 0, 2.5, 1 - 2j if array.dtype.kind == "c" else -3),
        "origin": each(lambda: pick(rng, -1, 0, 1)),
        "sigma": each(
            lambda: pick(rng, 0.6, 1, np.float32(1.3), 0.6 * name.endswith("1d")),
            ndim if "magnitude" in name else count,
        ),
        "order": each(lambda: pick(rng, 0, 0, 1, 2, 3)),
        "size": each(lambda: pick(rng, 3, 4, 11)),
        "truncate": pick(rng, 4.0, 2.5),
        "radius": pick(rng, None, None, 2),
    }
    passed_on = ("truncate", "radius") if "kwargs" in accepted else ()
    return array, {key: value for key, value in options.items() if key in accepted or key in passed_on}


def signal_call(rng, name, dtypes):
    ndim = 2 if name.endswith("2d") else rng.integers(1, 4)
    first, second = (rng.integers(1, 7, ndim) for _ in "12")
    options = {"mode": pick(rng, "full", "same", "valid")}
    if options["mode"] == "valid":
        first, second = rng.permutation([first, first + second - 1])
    if name.endswith("2d"):
        options.update(boundary=pick(rng, "fill", "wrap", "symm"), fillvalue=pick(rng, 0, 2))
    elif name in ("convolve", "correlate"):
        options.update(method=pick(rng, "auto", "direct", "fft"))
    elif ndim > 1 and rng.random() < 0.6:
        batch, *options["axes"] = rng.permutation(ndim).tolist()
        first[batch], second[batch] = pick(rng, 1, 3), pick(rng, 1, 3)
    return [values(rng, shape, pick(rng, *dtypes)) for shape in (first, second)], options


def assert_agree(ours, theirs, note, single=False):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), note
    assert ours.flags.c_contiguous, note
    assert ours.flags.writeable, note
    scale = max(np.abs(theirs[np.isfinite(theirs)]).max(initial=0), 100)
    tolerance = 2e-6 if single or ours.dtype.char in "fF" else 1e-13
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(ours), part(theirs), 0, tolerance * scale, err_msg=str(note))


@pytest.mark.parametrize("name", NDIMAGE + SIGNAL)
def test_signatures(name):
    def parameters(function):
        return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]

    for ours, theirs, names in ((ndimage, scipy.ndimage, NDIMAGE), (signal, scipy.signal, SIGNAL)):
        if name in names:
            assert parameters(getattr(ours, name)) == parameters(getattr(theirs, name))


@pytest.mark.parametrize("name", NDIMAGE)
def test_ndimage_floats(name):
    rng = np.random.default_rng(NDIMAGE.index(name))
    ours, theirs = getattr(ndimage, name), getattr(scipy.ndimage, name)
    for _ in range(CALLS):
        # A complex square root is too sensitive near its branch cut to compare.
        array, options = ndimage_call(rng, name, pick(rng, "f8", "f8", ">f4", "f8" if "magnitude" in name else "c16"))
        expected = theirs(array, **options)
        assert_agree(ours(array, **options), expected, options)
        if rng.random() < 0.3:
            in_place = array.astype(expected.dtype, order="C")
            assert ours(in_place, output=in_place, **options) is in_place
            assert_agree(in_place, expected, options)


@pytest.mark.parametrize("name", NDIMAGE)
def test_ndimage_integers_are_the_exact_ones_rounded_and_clamped(name):
    rng = np.random.default_rng(NDIMAGE.index(name))
    for _ in range(CALLS // 3):
        array, options = ndimage_call(rng, name, pick(rng, "u1", "i8"))
        if "weights" in options:
            options["weights"] = options["weights"].real
        result, limits = getattr(ndimage, name)(array, **options), np.iinfo(array.dtype)
        exact = getattr(scipy.ndimage, name)(array, output=float, **options)
        assert result.dtype == array.dtype
        assert np.abs(result - np.clip(exact, limits.min, limits.max)).max() <= 0.501, options


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", ["correlate", "convolve", "convolve1d", "laplace", "sobel", "gaussian_filter"])
def test_ndimage_spreads_nan_and_infinity_as_scipy(name):
    rng = np.random.default_rng(NDIMAGE.index(name))
    for _ in range(CALLS):
        array, options = ndimage_call(
            rng,
            name,
            pick(rng, "f8", "c16") if "weights" in inspect.signature(getattr(ndimage, name)).parameters else "f8",
        )
        spoil = pick(rng, "input", "input", "cval", "weights" if "weights" in options else "input")
        if spoil == "input":
            array = spoilt(rng, array)
        else:
            options[spoil] = np.nan if spoil == "cval" else spoilt(rng, options["weights"] * 1.0)
        ours, theirs = (getattr(module, name)(array, **options) for module in (ndimage, scipy.ndimage))
        # Where the engine's own rule applies, an infinity may come out as NaN.
        assert_agree(*(np.where(np.isfinite(each), each, np.nan) for each in (ours, theirs)), (spoil, options))


@pytest.mark.parametrize("name", SIGNAL)
def test_signal(name):
    rng = np.random.default_rng(SIGNAL.index(name))
    for _ in range(2 * CALLS):
        arrays, options = signal_call(rng, name, pick(rng, ["f8"], ["i8"], ["f8", ">f4", "c16", "i8"]))
        ours, theirs = (getattr(module, name)(*arrays, **options) for module in (signal, scipy.signal))
        assert_agree(ours, theirs, (arrays, options), single=any(each.dtype.char == "f" for each in arrays))


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
def test_the_2d_calls_take_weights_that_are_not_finite(name):
    rng = np.random.default_rng(0)
    for _ in range(CALLS):
        arrays, options = signal_call(rng, name, ["f8"])
        arrays = [spoilt(rng, each) for each in arrays]
        ours, theirs = (getattr(module, name)(*arrays, **options) for module in (signal, scipy.signal))
        assert_agree(ours, theirs, (arrays, options))


x, k = np.arange(12.0).reshape(3, 4), np.ones((2, 2))
NAMES = {"np": np, "x": x, "k": k, "mask": x % 3 == 0, "half": x.astype("f2"), "empty": x[:0], "one": np.array(2.0)}
ODD_CALLS = """
ndimage.correlate(x.tolist(), [[1, 2]])
ndimage.correlate(x, k.astype(object))
ndimage.correlate(x, k * 1e-17)
ndimage.correlate(x[0], [1, np.nan, 1])
ndimage.correlate(x[0], [1, np.inf, 1])
ndimage.correlate([1, 2, np.inf, 4, -np.inf, 6], [1, 0, 1])
ndimage.correlate(x.astype("f4"), k, mode="constant", cval=1e300)
ndimage.correlate1d(x.astype("f4") * 1e30, [1e-50, 1e-50])
ndimage.correlate(mask, k)
ndimage.correlate(mask, k, output=float)
ndimage.sobel(mask)
ndimage.laplace(mask)
ndimage.gaussian_filter(mask, 1)
ndimage.correlate(half, k)
ndimage.correlate(x, k, output="f2")
ndimage.correlate(x.astype(np.longdouble), k)
ndimage.correlate(x.astype(object), k)
ndimage.correlate(np.ma.masked_greater(x, 5), k)
ndimage.correlate(x, k, output=">f4")
ndimage.correlate(x, k, output="?")
ndimage.correlate(x, k, output=complex)
ndimage.correlate(x, k, output=k)
ndimage.correlate(x, k, output=np.broadcast_to(0.0, x.shape))
ndimage.correlate(empty, k)
ndimage.correlate(one, one + 1j)
ndimage.correlate(one, k)
ndimage.correlate(x, empty)
ndimage.correlate(x, k, cval=1j)
ndimage.correlate(x, k, cval="1")
ndimage.correlate(x, k * 1j, cval=1j)
ndimage.correlate(x, k, origin=0.0)
ndimage.convolve(x, k, origin=1)
ndimage.correlate(x, k, mode=["wrap", "wrap"])
ndimage.correlate1d(one, [1])
ndimage.correlate1d(x, 1)
ndimage.convolve1d(x, 1)
ndimage.gaussian_filter(half, 0)
ndimage.gaussian_filter(one, 1)
ndimage.gaussian_filter(empty, 1, mode="edge")
ndimage.gaussian_filter(x, -1)
ndimage.gaussian_filter(x, np.array([1, 2]), axes=range(2))
ndimage.gaussian_filter(x, np.array(1.5), mode="constant", cval=np.float32(2))
ndimage.gaussian_filter(x, (1, 2, 3))
ndimage.gaussian_filter(x, 1, order=1.0)
ndimage.gaussian_filter(x, 1, order=1, radius=0)
ndimage.gaussian_filter(x, 1, radius=2.0)
ndimage.gaussian_filter(x, 1, axes=(0, -2))
ndimage.gaussian_filter(x, 1, axes=())
ndimage.gaussian_filter(x + 1j, 1, output=float)
ndimage.gaussian_filter(x, 30)
ndimage.gaussian_filter1d(x, 0)
ndimage.gaussian_filter1d(x, -1)
ndimage.gaussian_laplace(x, 0)
ndimage.gaussian_laplace(x, 1, order=1)
ndimage.gaussian_gradient_magnitude(x + 1j * x**2, 1)
ndimage.laplace(np.arange(48.0).reshape(2, 3, 2, 4) ** 2)
ndimage.laplace(one)
ndimage.sobel(one)
ndimage.uniform_filter(x, 2.7)
ndimage.uniform_filter1d(x, 2.0)
ndimage.uniform_filter1d(x, 0)
signal.convolve(3, 4)
signal.correlate(1, 2j)
signal.convolve(mask[0], mask[1])
signal.convolve(mask, mask)
signal.convolve(mask, x)
signal.convolve(half[0], half[0])
signal.convolve(x.astype(np.longdouble), k)
signal.convolve(x[0].astype(object), k[0])
signal.convolve([1.0, 2, 3], [1, np.inf])
signal.convolve([1, np.nan, 3, 4, 5, 6], [1, 2, np.nan])
signal.convolve(x, [[1, np.inf]], method="direct")
signal.convolve([3**19, -(5**13), 7], [3**19, 1 - 2**31])
signal.convolve(x, empty)
signal.convolve(empty, k, "same")
signal.convolve(x, k[0])
signal.convolve(x, x.T, "valid")
signal.convolve(x, k, "SAME")
signal.convolve2d(mask, mask)
signal.convolve2d(half, half)
signal.convolve2d(empty, k)
signal.convolve2d(x, empty, "same")
signal.convolve2d(x, k, fillvalue=[[1]])
signal.convolve2d(x, k, fillvalue=[1, 2])
signal.convolve2d(x, k, fillvalue=1j)
signal.convolve2d(x, k * 1j, fillvalue=1j)
signal.convolve2d(x, k, boundary="reflect")
signal.convolve2d([[1, 2]], [[3, 4]], fillvalue=2.7)
signal.convolve2d([[2**40, -3]], [[2**20 + 1, 5]], fillvalue=-(2**41) - 1)
signal.correlate2d(k * 1j, x + 2j, "valid")
signal.correlate(k * 1j, x + 2j, "valid")
signal.fftconvolve(x, k * 1e-320)
signal.fftconvolve(mask, mask)
signal.fftconvolve(half, half)
signal.fftconvolve([3], [4, 5])
signal.fftconvolve([], [1])
signal.fftconvolve(x, k, axes=0)
signal.fftconvolve(x, k, axes=[])
signal.oaconvolve(x, k, axes=[0.0])
signal.oaconvolve(x, k, axes=2)
"""


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("call", ODD_CALLS.strip().splitlines())
def test_an_odd_call_has_scipys_result_or_kind_of_exception(call):
    def made(ndimage, signal):
        return eval(call, {**NAMES, "ndimage": ndimage, "signal": signal})

    try:
        expected = made(scipy.ndimage, scipy.signal)
    except Exception as error:
        expected = error
    if isinstance(expected, Exception):
        with pytest.raises(type(expected)):
            made(ndimage, signal)
        return
    result = made(ndimage, signal)
    assert (type(result), result.dtype, result.shape) == (type(expected), expected.dtype, expected.shape)
    if result.dtype.kind in "fc":
        peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(result, expected, 0, peak * (1e-6 if result.itemsize < 8 else 1e-13))
    else:
        assert result.tolist() == expected.tolist()
