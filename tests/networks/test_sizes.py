import re

import numpy as np
import pytest

from convlens.networks import measure, network


def column(text, field, size=None):
    return [getattr(sized, field) for sized in measure(network(text, size))]


def fields(text, kind=None):
    sized = [s for s in measure(network(text)) if s.receptive_field and kind in (None, s.layer.kind)]
    return [s.receptive_field[0] for s in sized]


def test_lenet5():
    assert column("lenet5", "parameters") == [156, 12, 1516, 32, 48_120, 10_164, 0]
    assert sum(column("lenet5", "parameters")) == 60_000
    assert column("lenet5", "output") == [
        *((28, 28, 6), (14, 14, 6), (10, 10, 16), (5, 5, 16), (1, 1, 120), (1, 1, 84), (1, 1, 10)),
    ]
    assert column("lenet5", "multiply_adds")[2] == 10 * 10 * 60 * 25
    feeds = network("lenet5").layers[2].connections
    assert [sum(source in inputs for inputs in feeds) for source in range(6)] == [10] * 6


def test_deepface():
    assert column("deepface", "parameters") == [
        *(11_648, 0, 41_488, 62_774_800, 7_850_000, 2_829_456, 28_905_472, 16_510_910),
    ]
    assert sum(column("deepface", "parameters")) == 118_923_774
    assert [shape.height for shape in column("deepface", "output")] == [142, 71, 63, 55, 25, 21, 1, 1]
    assert fields("deepface") == [11, 13, 29, 45, 57, 73]


def test_alexnet():
    assert sum(column("alexnet", "parameters")) == 60_965_224
    assert fields("alexnet") == [11, 19, 51, 67, 99, 131, 163, 195]


def test_vgg16():
    assert sum(column("vgg16", "parameters")) == 138_357_544
    assert fields("vgg16", "maxpool") == [6, 16, 44, 100, 212]


@pytest.mark.parametrize(
    ("text", "weights", "parameters"),
    [
        ("conv 5x5", 25, 26),
        ("conv 3x3, conv 3x3", 18, 20),
        ("conv 3x3 bias=no, conv 3x3", 18, 19),
    ],
)
def test_two_3x3_layers_see_what_one_5x5_does(text, weights, parameters):
    assert fields(text)[-1] == 5
    assert (sum(column(text, "weights")), sum(column(text, "parameters"))) == (weights, parameters)


def test_sizes_and_fields_match_pixels_traced_through_the_layers():
    rng = np.random.default_rng(0)
    for _ in range(50):
        layers = rng.integers(1, [5, 4, 3], size=(3, 3))
        text = ", ".join(f"conv {k}x1 stride={s}x1 dilation={d}x1" for k, s, d in layers)
        first = last = np.arange(200)
        for sized, (taps, stride, dilation) in zip(measure(network(text, "200x7")), layers, strict=True):
            reach = (taps - 1) * dilation
            first, last = first[: len(first) - reach : stride], last[reach::stride]
            assert sized.output == (len(first), 7, 1)
            assert sized.receptive_field == (last[0] - first[0] + 1, 1)


def test_counts_with_groups_and_local_filters():
    conv, local, dense = measure(network("conv 6 3x2 groups=2, local 2 2x2 bias=no, dense 3", "5x5x4"))
    assert (conv.weights, conv.biases, conv.multiply_adds) == (72, 6, 3 * 4 * 72)
    assert (local.weights, local.biases, local.multiply_adds) == (2 * 3 * 48, 0, 2 * 3 * 48)
    assert (dense.weights, dense.biases, dense.multiply_adds, dense.receptive_field) == (36, 3, 36, None)


@pytest.mark.parametrize(
    ("text", "size", "message"),
    [
        ("lenet5", "28", "layer C5 (conv): its 5x5 window does not fit its 4x4 input"),
        ("conv 3x3 dilation=4", "8", "its 9x9 window"),
        ("conv 8 3x3 groups=2", "8x8x3", "groups=2 must divide its 3 input channels"),
        ("conv 2 3x3 connections=0/3", "8x8x3", "channels 0 to 2"),
        ("conv 2 3x3 connections=0", "8x8x3", "each of 2 filters"),
        ("conv 2 3x3 connections=0/1 groups=2", "8x8x2", "not both"),
    ],
)
def test_a_layer_that_cannot_be_is_named(text, size, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        measure(network(text, size))


@pytest.mark.parametrize(("channels", "filters"), [(3, 4), (4, 3)])
def test_groups_must_divide_both_the_channels_and_the_filters(channels, filters):
    with pytest.raises(ValueError, match="groups=2 must divide"):
        measure(network(f"input 8x8x{channels}, conv {filters} 3x3 groups=2"))


def test_normalisation_keeps_the_field_and_a_global_average_ends_it():
    layers = measure(network("conv 4 3x3, BatchNorm2d, conv 6 3x3, batch norm bias=no, global average pooling, dense"))
    assert [sized.parameters for sized in layers] == [40, 8, 222, 6, 0, 70]
    assert [sized.receptive_field for sized in layers] == [(3, 3), (3, 3), (5, 5), (5, 5), None, None]
    assert (layers[4].output, layers[1].multiply_adds, layers[4].multiply_adds) == ((1, 1, 6), 0, 0)
