"""Dask arrays: the property suite in random chunks, and what is particular to laziness."""

import pickle
import threading

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_calls import BORDERS, METHODS, random_call

import convlens as cl
from convlens.cpu.runtime import pool
from convlens.ops import call

RANDOM = np.random.default_rng(3)


def uneven(rng, size):
    """Up to four chunks, of which some may be empty."""
    return tuple(np.diff([0, *np.sort(rng.integers(0, size + 1, rng.integers(4))), size]).tolist())


@pytest.mark.parametrize("method", METHODS)
def test_random_calls_in_random_chunks_match_the_reference(method):
    for number in range(25):
        case = random_call((number, METHODS.index(method)), method)
        rng = np.random.default_rng(number)
        case.options.pop("out", None)
        image = da.from_array(case.image, tuple(uneven(rng, size) for size in case.image.shape))
        lazy = case.function(image, case.weights, **case.options)
        result = lazy.compute()
        assert (result.shape, result.dtype.name) == (lazy.shape, lazy.dtype.name)
        case.check(result.astype(lazy.dtype))  # Dask joins chunks in the machine's byte order


def test_the_border_is_the_arrays_and_not_a_chunks():
    row = da.from_array(np.arange(1, 7)[None], 3)
    assert cl.filter2d(row, [1, 1, 1], border="wrap").compute().tolist() == [[9, 6, 9, 12, 15, 12]]


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("padding", ["same", "full", ((0, 3), (2100, 1100))])
def test_single_pixel_chunks_under_a_kernel_larger_than_the_array(border, padding):
    image, kernel = RANDOM.integers(0, 99, (3, 4), np.uint8), RANDOM.integers(-5, 5, (5, 11))
    options = {"border": border, "padding": padding, "fill": 0.5, "method": "direct"}
    lazy = cl.filter2d(da.from_array(image, 1), kernel, **options)
    assert_array_equal(lazy.compute(), cl.filter2d(image, kernel, **options), strict=True)
    assert max(lazy.chunksize) <= 1024


@pytest.mark.parametrize(("shape", "chunks"), [((70_000, 1), 30_000), ((1, 70_000), 30_000), ((300, 280), 250)])
@pytest.mark.parametrize("order", "CF")
def test_an_image_that_the_engine_turns_on_its_side(shape, chunks, order):
    image, kernel = np.asarray(RANDOM.integers(0, 99, shape, np.uint8), order=order), RANDOM.integers(-5, 5, (4, 3))
    options = {"strides": (2, 1), "dilations": (1, 3), "border": "wrap", "method": "direct"}
    lazy = cl.filter2d(da.from_array(image, chunks), kernel, **options)
    assert_array_equal(lazy.compute(), cl.filter2d(image, kernel, **options), strict=True)


def test_each_chunk_has_the_shape_that_is_declared():
    image = da.ones((2, 3, 20, 31), chunks=(1, 2, (7, 1, 12), 9))
    lazy = cl.conv2d(image, np.ones((4, 3, 3, 5)), [1, 1, 2, 3], [[0, 0], [0, 0], [9, 0], [1, 20]], "NCHW")
    for index in np.ndindex(lazy.numblocks):
        assert lazy.blocks[index].compute().shape == lazy.blocks[index].shape


def test_same_padding_keeps_the_chunks():
    image = da.ones((30, 40, 3), chunks=((7, 3, 20), 16, 1))
    assert cl.filter2d(image, np.ones((4, 9))).chunks == image.chunks


def test_missing_pixels_are_interpolated_across_chunks():
    image = np.where(RANDOM.random((20, 30)) < 0.5, np.nan, RANDOM.random((20, 30)))
    options = {"nan": "interpolate", "border": "constant", "fill": np.nan}
    lazy = cl.filter2d(da.from_array(image, 4), np.ones((3, 3)), **options)
    assert_allclose(lazy.compute(), cl.filter2d(image, np.ones((3, 3)), **options), 1e-13)


def test_a_corner_computes_only_the_chunks_that_it_needs():
    seen = []

    def chunk(block_id=None):
        seen.append(block_id)
        return np.ones((10, 10), np.float32)

    image = da.map_blocks(chunk, chunks=((10,) * 9, (10,) * 9), meta=np.empty((0, 0), np.float32))
    lazy = cl.conv(image, np.ones((3, 3)))
    assert not seen
    assert (lazy[:4, :4].compute() == 9).all()
    assert sorted(seen) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_the_weights_are_those_at_the_time_of_the_call():
    image, kernel = da.ones((4, 4), chunks=2), np.ones((1, 1))
    first = cl.filter2d(image, kernel)
    kernel[:] = 5
    assert ((cl.filter2d(image, kernel) - first).compute() == 4).all()


def test_every_chunk_follows_the_whole_arrays_plan_on_its_own_thread(monkeypatch):
    image, kernel = da.ones((1500, 1500), dtype=np.float32, chunks=((1499, 1),) * 2), RANDOM.random((41, 41))
    assert cl.explain(cl.filter2d, image, kernel).method == "fft" != cl.explain(np.ones((41, 41)), kernel).method
    methods, prepare, pooled = [], call.prepare, threading.Event()
    monkeypatch.setattr(call, "prepare", lambda *given: methods.append(given[-1].method) or prepare(*given))
    monkeypatch.setattr(pool._Pool, "wake", lambda *_: pooled.set())
    assert_allclose(cl.filter2d(image, kernel).compute(), kernel.sum(), 1e-5)
    assert methods == ["fft"] * 4
    assert not pooled.is_set()


def test_no_machine_code_is_in_the_graph():
    lazy = cl.filter2d(da.from_array(np.ones((8, 8)), 4), np.ones((3, 3)))
    lazy.compute()
    pickled = pickle.dumps(dict(lazy.dask))
    assert b"convlens.ops.dask_arrays" in pickled
    assert not any(word in pickled for word in (b"convlens.cpu", b"Machine", b"ctypes"))


IMAGE = da.ones((8, 8), chunks=4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: cl.conv(IMAGE, np.ones((9, 9))), "does not fit"),
        (lambda: cl.conv(IMAGE, [[np.nan]]), "must be finite"),
        (lambda: cl.conv(IMAGE, [[1]], out=np.ones((8, 8, 1))), r"result\.store\(out\)"),
        (lambda: cl.conv(IMAGE[IMAGE[:, 0] > 0], [[1]]), "compute_chunk_sizes"),
        (lambda: cl.conv(da.ma.masked_less(IMAGE, 0), [[1]]), "masked array"),
        (lambda: cl.conv(IMAGE * 1j, [[1]]), "real and imaginary"),
        (lambda: cl.conv(IMAGE, IMAGE), r"bank.*Dask"),
        (lambda: cl.conv2d(IMAGE[None, ..., None], np.ones((1, 1, 1, 1)), bias=[np.inf]), "bias holds inf"),
    ],
)
def test_mistakes_are_refused_before_anything_is_computed(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_dask_arrays_under_query_planning(python):
    program = """
        import dask
        dask.config.set({"array.query-planning": True})
        import dask.array as da, numpy as np, convlens as cl
        x, kernel = np.random.default_rng(0).random((50, 60, 3)), np.eye(5)
        lazy = (da.from_array(x, (20, 25, 2)) + 1)[2:]
        for call, weights in ((cl.filter2d, kernel), (cl.conv, np.ones((2, 3, 3, 3)))):
            result = cl.filter2d(call(lazy, weights) * 2, kernel)
            exact = cl.filter2d(call(x[2:] + 1, weights) * 2, kernel)
            print(type(result) is type(lazy), np.allclose(result[3:].compute(), exact[3:]))
        print(cl.explain(lazy[..., 0], kernel).output_shape == (44, 56, 1))
    """
    assert python(program).split() == ["True"] * 5
