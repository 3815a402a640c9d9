"""The public calls: shapes, types, arrays of every kind, and refusals."""

import numpy as np
import pytest
from reference import assert_accurate, reference

import convlens as cl

IMAGE = np.random.default_rng(0).random((20, 70), np.float32)
KERNEL = np.arange(6.0).reshape(2, 3)
BATCH, FILTERS = np.ones((2, 6, 7, 4), np.float32), np.ones((3, 3, 4, 6), np.float32)


@pytest.mark.parametrize(
    ("padding", "shape"),
    [
        ("valid", (19, 68)),
        ("SAME", (20, 70)),
        ("Full", (21, 72)),
        (2, (23, 72)),
        (np.int64(2), (23, 72)),
        ((1, 0), (21, 68)),
        ([[0, 1], [2, 3]], (20, 73)),
        (np.array([[0, 1], [2, 3]]), (20, 73)),
    ],
)
def test_padding_forms(padding, shape):
    assert cl.conv(IMAGE, KERNEL, padding=padding).shape == (*shape, 1)


def test_tensorflow_lists_follow_the_data_format():
    plain = cl.conv2d(BATCH, FILTERS, (2, 3), ((1, 2), (3, 4)), dilations=(1, 2))
    listed = cl.conv2d(BATCH, FILTERS, [1, 2, 3, 1], [[0, 0], [1, 2], [3, 4], [0, 0]], "NHWC", [1, 1, 2, 1])
    first = cl.conv2d(
        BATCH.transpose(0, 3, 1, 2), FILTERS, [1, 1, 2, 3], [[0, 0], [0, 0], [1, 2], [3, 4]], "NCHW", [1, 1, 1, 2]
    )
    assert np.array_equal(plain, listed)
    assert np.array_equal(cl.conv2d(BATCH, FILTERS, 1, "VALID", None, None), cl.conv2d(BATCH, FILTERS))
    assert np.array_equal(plain, first.transpose(0, 2, 3, 1))
    assert plain.flags.c_contiguous
    assert first.flags.c_contiguous


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", ">f4", ">i4"])
def test_the_result_type_follows_the_image_alone(dtype):
    for kernel in (np.ones((2, 2), "f8"), np.ones((2, 2), "u1")):
        result = cl.conv(np.ones((3, 3), dtype), kernel)
        assert result.dtype == np.result_type(np.dtype(dtype), np.float32)
        assert (result == 4).all()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", ">u2"])
@pytest.mark.parametrize("repeats", [1, 40])
def test_integers_round_half_to_even_and_clamp(machine, dtype, repeats):
    row = [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 2.4999, 1e30, -1e30, np.inf, -np.inf] * repeats
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    right = [0, 2, 2, 0, max(-2, low), max(-2, low), 2, high, low, high, low] * repeats
    assert cl.filter2d(np.float32([row] * 9), [1], dtype=dtype).tolist() == [right] * 9


@np.errstate(over="ignore", invalid="ignore")
def test_half_floats_convert_as_in_numpy(machine):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    np.testing.assert_array_equal(cl.filter2d(halves, [1]), halves.astype(np.float32))
    for dtype in (np.float32, np.float64):
        flat = halves.astype(dtype).ravel()
        ties = (flat[1:] + flat[:-1]) / 2
        values = np.stack([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), flat[1:] * 1.0003])
        np.testing.assert_array_equal(cl.filter2d(values, [1], dtype="float16"), values.astype(np.float16))


def test_wide_types_are_computed_in_float64():
    assert cl.conv(np.int32([[2**30 + 1, 2]]), [1, 1], dtype="int32").item() == 2**30 + 3
    assert cl.conv(np.uint8([[1, 1]]), [2**30, 1], dtype="int32").item() == 2**30 + 1
    assert cl.conv(np.float64([[1e10 + 1, 1e10]]), [1, -1], dtype="float32").item() == 1


@pytest.mark.parametrize("fill", [0.5, -3, 300, np.nan])
def test_fill_is_in_the_computing_type(fill):
    result = cl.filter2d(np.zeros((20, 300), np.uint8), [1, 0, 0], border="constant", fill=fill)
    np.testing.assert_array_equal(result[:, :2], [[fill, 0]] * 20)


def test_arrays_of_every_kind(tmp_path):
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return IMAGE

    np.save(tmp_path / "image.npy", IMAGE)
    right = cl.conv(IMAGE, KERNEL)
    for image in (
        np.load(tmp_path / "image.npy", mmap_mode="r"),
        Wrapped(),
        memoryview(IMAGE),
        np.asfortranarray(IMAGE),
    ):
        assert np.array_equal(cl.conv(image, KERNEL.tolist()), right)
    for repeated in (np.broadcast_to(IMAGE[0], (20, 70)), np.broadcast_to(IMAGE[:, :1], (20, 70))):
        assert np.array_equal(cl.conv(repeated, KERNEL), cl.conv(repeated.copy(), KERNEL))


@pytest.mark.parametrize("method", ["direct", "lowrank", "fft", "layer"])
def test_out_may_overlap_the_image_or_the_weights(method):
    right, memory = cl.filter2d(IMAGE, IMAGE[:2, :3], method=method), np.tile(IMAGE, (2, 1))
    for out in (memory[:20], memory[7:27], memory[19::-1]):
        memory[:20] = IMAGE
        assert cl.filter2d(memory[:20], memory[:2, :3], out=out, method=method) is out
        np.testing.assert_allclose(out, right, rtol=1e-5)


def test_out_may_be_another_map_of_the_same_file(tmp_path):
    image = np.tile(IMAGE, (9, 9))
    np.save(tmp_path / "image.npy", image)
    out = np.load(tmp_path / "image.npy", mmap_mode="r+")
    cl.filter2d(np.load(tmp_path / "image.npy", mmap_mode="r"), np.ones((5, 5)), out=out)
    assert np.array_equal(out, cl.filter2d(image, np.ones((5, 5))))


@pytest.mark.parametrize("filters", [6, 1200])
def test_weights_and_biases_changed_in_place_are_seen(filters):
    w, bias = np.ones((3, 3, 4, filters), np.float32), np.zeros(filters)
    for _ in range(3):
        assert_accurate(cl.conv2d(BATCH, w, bias=bias), *reference(BATCH, w, bias=bias), np.float32)
        w[1, 2, 3, -1] += 5
        assert_accurate(cl.conv2d(BATCH, w, bias=bias), *reference(BATCH, w, bias=bias), np.float32)
        bias[-1] += 1


def test_equal_bytes_of_another_type_are_other_weights():
    assert cl.conv([[1.0]], np.uint8([255])).item() == 255
    assert cl.conv([[1.0]], np.int8([-1])).item() == -1


@pytest.mark.parametrize("method", ["direct", "lowrank"])
@pytest.mark.parametrize("view", [np.s_[...], np.s_[..., 3:80], np.s_[:, :, ::2]])
def test_more_channels_than_one_window_can_hold(method, view):
    x = np.random.default_rng(0).random((1, 5, 9, 2101), np.float32)[view]
    kernel = np.outer(np.arange(12.0), np.arange(11.0))
    w = kernel[..., None, None].repeat(x.shape[3], 3)
    result = cl.filter2d(x[0], kernel, method=method, channel_axis=-1)
    assert_accurate(result[None], *reference(x, w, padding="same", border="reflect"), np.float32)


@pytest.mark.parametrize("method", ["auto", "fft"])
def test_the_callers_error_state_does_not_matter(method):
    kernel, image = cl.kernel("gaussian:sigma=1,size=31"), np.ones((300, 301), np.float32)
    with np.errstate(all="raise"):
        result = cl.filter2d(image, kernel, method=method)
    np.testing.assert_allclose(result, 1, rtol=1e-5)


def test_an_equal_option_of_the_wrong_type_is_refused_after_the_right_one():
    cl.conv(IMAGE, KERNEL, strides=(2, 1))
    for strides in ((2.0, 1), (2, True)):
        with pytest.raises(TypeError, match="strides takes whole numbers"):
            cl.conv(IMAGE, KERNEL, strides=strides)


def test_giant_steps_take_no_memory():
    assert cl.filter2d(IMAGE, np.ones((3, 3)), strides=10**9, border="constant").item() == pytest.approx(
        IMAGE[:3, :3].sum()
    )
    assert np.array_equal(cl.filter2d(IMAGE, np.ones((3, 3)), dilations=10**9, border="constant"), IMAGE)


class LazyArray:
    def __dask_graph__(self):
        return {}

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("it must not be loaded")


class DeviceArray:
    __cuda_array_interface__ = None
    __array__ = LazyArray.__array__


COLOUR = np.ones((5, 6, 3))
MISTAKES = [
    (lambda: cl.conv(IMAGE[0], KERNEL), r"image must be \(H, W\).*\(70,\)"),
    (lambda: cl.filter2d(BATCH, KERNEL), "conv2d takes batches"),
    (lambda: cl.conv(COLOUR, np.ones((3, 3, 3))), r"3 channels.*\(F, kh, kw, 3\).*filter2d"),
    (lambda: cl.conv(COLOUR, KERNEL), r"\(F, kh, kw, 3\)"),
    (lambda: cl.conv(COLOUR, np.ones((2, 3, 3, 4))), "3 channels, but bank.* has 4"),
    (lambda: cl.conv(IMAGE, 3), r"bank must be \(kh, kw\)"),
    (lambda: cl.filter2d(COLOUR, np.ones((3, 3, 3))), "use conv for a bank"),
    (lambda: cl.conv2d(IMAGE, FILTERS), "input must have 4 axes"),
    (lambda: cl.conv2d(BATCH, KERNEL), r"filters must be \(kh, kw, C / groups, F\)"),
    (lambda: cl.conv2d(BATCH, FILTERS[:, :, :3]), "4 channels.*not a multiple of the 3"),
    (lambda: cl.conv2d(BATCH, FILTERS[:, :, :1]), "4 groups.*6 filters"),
    (lambda: cl.conv2d(BATCH, FILTERS, bias=[1, 2]), r"bias.*6 filters.*\(2,\)"),
    (lambda: cl.conv2d(BATCH, FILTERS, bias=[np.inf] * 6), "bias holds inf"),
    (lambda: cl.conv2d(BATCH, FILTERS, [2, 1, 1, 1]), "strides.*batch and channel"),
    (lambda: cl.conv2d(BATCH, FILTERS, data_format="HWC"), "data_format='HWC'.*'NHWC', 'NCHW'"),
    (lambda: cl.conv(IMAGE[:0], KERNEL), r"image is empty.*\(0, 70\)"),
    (lambda: cl.conv(IMAGE, []), "bank is empty"),
    (lambda: cl.conv(IMAGE, [[1, 2], [3]]), "bank is not a rectangular"),
    (lambda: cl.conv(IMAGE, KERNEL, strides=0), "strides takes numbers from 1 .* not 0"),
    (lambda: cl.conv(IMAGE, KERNEL, strides=1.5), "strides takes whole numbers, not 1.5"),
    (lambda: cl.conv(IMAGE, KERNEL, strides=[1, 1, 1, 1]), r"strides must be a number or a \(rows, columns\)"),
    (lambda: cl.conv(IMAGE, KERNEL, dilations=(1, 10**30)), "dilations takes numbers"),
    (lambda: cl.conv(IMAGE, KERNEL, padding=-1), "padding takes numbers from 0 .* not -1"),
    (lambda: cl.conv(IMAGE, KERNEL, padding=(1, 1, 1, 1)), r"padding must be .*\(\(top, bottom\)"),
    (lambda: cl.conv(IMAGE, KERNEL, padding={}), "padding cannot be a dict"),
    (lambda: cl.conv(IMAGE, KERNEL, padding="causal"), "padding='causal'.*'valid', 'same', 'full'"),
    (lambda: cl.conv(IMAGE, KERNEL, border="mirror"), "border='mirror'.*'reflect'"),
    (lambda: cl.conv(IMAGE, KERNEL, method="magic"), "method='magic'.*'auto'"),
    (lambda: cl.conv(IMAGE, KERNEL, dilations=2, method="winograd"), "needs no dilation"),
    (lambda: cl.conv(np.ones((2, 2, 9000)), np.ones((1, 1, 1, 9000)), method="fft"), "blow these weights up to .* MB"),
    (lambda: cl.conv(IMAGE, KERNEL, flip="no"), "flip must be True or False"),
    (lambda: cl.conv(IMAGE, KERNEL, fill="0"), "fill must be one real number"),
    (lambda: cl.conv(IMAGE, KERNEL, fill=1e300), "fill=1e.300 is too large for float32"),
    (lambda: cl.conv(COLOUR, KERNEL, channel_axis=3), "channel_axis must be from -3 to 2"),
    (lambda: cl.conv(IMAGE, [[1, np.nan]]), r"bank holds nan at \(0, 1\)"),
    (lambda: cl.conv(IMAGE, [1e300]), "too large for float32.*float64"),
    (lambda: cl.conv(IMAGE, [1e-60]), "too small for float32.*float64"),
    (lambda: cl.conv(IMAGE, np.ones((21, 3))), 'spans 21x3.*20x70.*padding="same"'),
    (lambda: cl.conv(IMAGE, KERNEL, padding=10**7), r"result.*\(20000019, 20000068, 1\).*GB"),
    (lambda: cl.conv(IMAGE, KERNEL, padding=10**9), "result.*GB"),
    (lambda: cl.conv(IMAGE * 1j, KERNEL), "image is complex64.*real and imaginary"),
    (lambda: cl.conv(IMAGE, KERNEL * 1j), "bank is complex128; use filter2d"),
    (lambda: cl.filter2d(IMAGE, KERNEL * 1j, dtype="f4"), "dtype is float32, but the result is complex"),
    (lambda: cl.conv(IMAGE, KERNEL.astype(object)), "bank has type object"),
    (lambda: cl.conv(np.ma.masked_less(IMAGE, 0.5), KERNEL), "masked array.*filled"),
    (lambda: cl.conv(LazyArray(), KERNEL), r"Dask array.*compute\(\)"),
    (lambda: cl.conv(DeviceArray(), KERNEL), "on a GPU"),
    (lambda: cl.conv("photo.jpg", KERNEL), "convlens.imread"),
    (lambda: cl.conv(IMAGE, "sobel"), "convlens.kernel"),
    (lambda: cl.conv(IMAGE, KERNEL, dtype="pixel"), "dtype='pixel' is not a NumPy type"),
    (lambda: cl.conv(IMAGE, KERNEL, dtype=bool), "dtype is bool"),
    (lambda: cl.filter2d(IMAGE, KERNEL, dtype="uint8", out=IMAGE.copy()), "dtype is uint8 but out is float32"),
    (lambda: cl.filter2d(IMAGE, KERNEL, out=IMAGE[1:].copy()), r"out has shape \(19, 70\).*\(20, 70\)"),
    (lambda: cl.filter2d(IMAGE, KERNEL, out=IMAGE.tolist()), "out must be a plain NumPy array"),
    (lambda: cl.filter2d(IMAGE, KERNEL, out=np.broadcast_to(IMAGE, IMAGE.shape)), "out is read-only"),
    (
        lambda: cl.filter2d(IMAGE, KERNEL, out=np.ndarray((20, 70), "f4", bytearray(999), 0, (4, 4))),
        "several results in one place",
    ),
    (lambda: cl.filter2d(IMAGE, [-2, 1], nan="interpolate"), "positive sum, but these sum to -1"),
    (lambda: cl.filter2d(IMAGE, [0, 0], nan="interpolate"), "positive sum"),
    (lambda: cl.filter2d(IMAGE, KERNEL, nan="omit"), "nan='omit'.*'interpolate'"),
    (lambda: cl.set_threads(0), "count takes numbers from 1"),
    (lambda: cl.explain(np.convolve, IMAGE, KERNEL), "explain takes conv, filter2d, filternd or conv2d"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named(mistake, message, capfd):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="long double is float64 here")
def test_long_double_is_refused():
    with pytest.raises(TypeError, match="long double; use float64"):
        cl.conv(IMAGE.astype(np.longdouble), KERNEL)


@pytest.mark.parametrize("method", ["direct", "lowrank", "fft", "layer", "winograd"])
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
@pytest.mark.parametrize("size", [(3, 4), (700, 900)])
def test_an_integer_result_refuses_nan(method, dtype, size):
    image = np.ones(size, np.float32)
    assert (cl.filter2d(image, np.ones((3, 3)), dtype=dtype, method=method) == 9).all()
    image[-1, -1] = np.nan
    with pytest.raises(ValueError, match=f"holds NaN, which {dtype} cannot"):
        cl.filter2d(image, np.ones((3, 3)), dtype=dtype, method=method)


def test_importing_loads_no_heavy_dependency(python):
    loaded = python("import convlens as cl; print(*sys.modules); cl.conv([[1]], [1]); print(*sys.modules)").splitlines()
    assert "llvmlite" not in loaded[0].split()
    assert not {"matplotlib", "PIL", "tifffile", "click", "scipy"} & set(loaded[1].split())


def test_the_scipy_layer_is_an_attribute_of_the_package(python):
    assert python("import convlens; print(convlens.scipy.accelerate.__name__)") == "accelerate\n"
