"""Boxes, strides and whole weights: each gets its own loop, and keeps the rules where that loop could break them."""

import math

import numpy as np
import pytest
from reference import reference

import convlens as cl
from convlens.cpu import dispatch

rng = np.random.default_rng(0)


@pytest.fixture
def plans(monkeypatch, fresh_plans):
    """The plan of each engine that is built."""
    seen, way = [], dispatch.Dispatcher._way
    monkeypatch.setattr(dispatch.Dispatcher, "_way", lambda *given: seen.append(way(*given)) or seen[-1])
    return seen


def binomial(taps):
    return np.array([math.comb(taps - 1, n) for n in range(taps)]) / 2 ** (taps - 1)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("spoiler", [np.nan, 1e30])
def test_a_box_lets_go_of_a_nan_or_an_outlier(machine, plans, channels, spoiler):
    image = np.ones((150, 300, channels), np.float32)
    image[60, 100, 0] = spoiler
    result = cl.filter2d(image, cl.kernels.box(41), method="lowrank")
    assert plans[-1].plan.special == ("box_down", "box_across")
    spoilt = np.zeros(image.shape, bool)
    spoilt[40:81, 80:121, 0] = True
    assert np.array_equal(~(np.abs(result - 1) < 1e-5), spoilt)


@pytest.mark.parametrize("shape", [(4096, 1), (1, 20_000), (901, 901)])
def test_a_long_box_keeps_the_error_bound_on_a_flat_image(plans, shape):
    image = np.full(np.add(shape, 200), 0.7, np.float32)
    result = cl.filter2d(image, np.full(shape, 1 / math.prod(shape)), padding="valid", method="lowrank")
    assert any(plans[-1].plan.special)
    assert np.abs(result - 0.7).max() < 2e-6


def test_a_box_costs_about_the_same_at_any_size():
    image = np.broadcast_to(np.zeros((1, 3840, 3), np.uint8), (2160, 3840, 3))
    small, large = (cl.explain(cl.filter2d, image, cl.kernels.box(side), dtype="uint8") for side in (21, 601))
    assert small.method == large.method == "lowrank"
    assert large.cost < 3 * small.cost


@pytest.mark.parametrize("method", ["direct", "lowrank"])
@pytest.mark.parametrize(
    ("column", "row", "stride", "dtype"),
    [
        (binomial(3), binomial(3), 1, "uint8"),
        (binomial(5), binomial(5), 1, "uint8"),
        (binomial(2), binomial(4), 1, "uint8"),
        (binomial(5), binomial(5), 2, "uint8"),
        ([1 / 16] * 16, [1 / 16] * 16, 1, "uint8"),
        ([4, 8, 4], [4, 8, 4], 1, "uint16"),
        ([4, 8, 4], [4, 8, 4], 1, "int16"),
        ([1, 2, 1], [-1, 0, 1], 1, "int16"),
        ([1, 2, 1], [-16, 0, 16], 1, "int8"),
        ([1, 2, 1], [-0.125, 0, 0.125], 1, "int8"),
        ([1, 2, 1], [-1, 0, 1], 1, "uint16"),
    ],
)
def test_sums_in_16_bits_round_half_to_even_and_clamp(machine, plans, method, column, row, stride, dtype):
    image = rng.integers(0, 256, (70, 300, 3), np.uint8)
    image[:35] = np.where(image[:35] > 128, 255, 0).repeat(20, 0)[:35].repeat(20, 1)[:, :300]
    kernel, limits = np.outer(column, row), np.iinfo(dtype)
    options = {"padding": "same", "border": "reflect", "strides": (stride, stride)}
    result = cl.filter2d(image, kernel, dtype=dtype, method=method, **options)
    assert plans[-1].owner.problem.compute.itemsize == 2
    exact = reference(image[None], kernel[..., None, None].repeat(3, 3), **options)[0][0]
    assert np.array_equal(result, np.rint(exact).clip(limits.min, limits.max))


@pytest.mark.parametrize("row", [[129, 129], [-1, 129], [-129, 1], [1 / 2, -1 / 256], [1 / 512, 1], [1 / 3, 1]])
def test_weights_that_outgrow_16_bits_are_summed_in_floats(row):
    image = rng.integers(0, 2, (200, 200), np.uint8) * np.uint8(255)
    assert "16-bit" in cl.explain(cl.filter2d, image, [[1, 1]], dtype="int16").why
    assert "16-bit" not in cl.explain(cl.filter2d, image, [row], dtype="int16").why
    exact = np.rint(image[:, :-1] * float(row[0]) + image[:, 1:] * float(row[1])).clip(-32768, 32767)
    assert np.array_equal(cl.filter2d(image, [row], padding="valid", dtype="int16"), exact)


@pytest.mark.parametrize(("channels", "side"), [(1, 2), (3, 8), (4, 5), (1, 33)])
def test_shrinking_reads_the_picture_in_place(plans, channels, side):
    image = rng.random((side * 20, side * 70, channels), np.float32)
    result = cl.filter2d(image, np.full((side, side), side**-2), strides=side, padding="valid")
    assert plans[-1].plan.in_place
    assert np.allclose(result, image.reshape(20, side, 70, side, channels).mean((1, 3), np.float64), 0, 1e-6)


@pytest.mark.parametrize("padding", ["same", ((2, 1), (2, 1)), "full"])
@pytest.mark.parametrize("border", ["reflect", "symmetric", "constant"])
@pytest.mark.parametrize("shape", [(40, 33, 64), (12, 257, 32), (20, 256, 1), (20, 4094, 1)])
def test_a_narrow_last_block_finds_the_pixels_of_its_padding(machine, shape, border, padding):
    image, kernel = rng.random(shape, np.float32), cl.kernels.box(4)
    result = cl.filter2d(image, kernel, padding=padding, border=border, channel_axis=-1, method="lowrank")
    exact = reference(image[None], kernel[..., None, None].repeat(shape[2], 3), padding=padding, border=border)[0][0]
    assert np.abs(result - exact).max() < 1e-5
