import numpy as np
import pytest
from onnx_models import save_model

pytest.importorskip("onnx")
from convlens.networks import Shape
from convlens.networks.onnx.model import OnnxModel
from convlens.networks.onnx.sizes import measure_model


@pytest.fixture
def opened(tmp_path):
    def open_model(nodes, sides="1,3,8,8", **shapes):
        weights = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
        text = f"(float[{sides}] x) => (float[1] y) {{ {nodes} }}"
        return OnnxModel(save_model(tmp_path / "m.onnx", text, **weights))

    return open_model


def last_layer(model):
    return measure_model(model, Shape(8, 8, 3))[-1]


def test_a_transposed_convolution_costs_its_kernel_for_each_input(opened):
    layer = last_layer(opened("y = ConvTranspose<strides=[2,2]>(x, w)", w=(3, 5, 2, 2)))
    assert (layer.output, layer.weights, layer.multiply_adds) == ((16, 16, 5), 60, 8 * 8 * 3 * 5 * 2 * 2)


def test_a_bias_computed_from_the_picture_is_no_parameter(opened):
    layer = last_layer(opened("f = Flatten(x) b = MatMul(f, v) y = Gemm(f, w, b)", v=(192, 4), w=(192, 4)))
    assert (layer.weights, layer.biases) == (768, 0)


def test_a_product_of_two_computed_tensors_has_no_weights(opened):
    assert last_layer(opened("r = Relu(x) y = MatMul(x, r)")).weights == 0


@pytest.mark.parametrize(("node", "is_known"), [("GlobalAveragePool(x)", True), ("ReduceSumSquare(x, axes)", False)])
def test_only_a_reduction_to_one_pixel_sees_the_whole_input(opened, node, is_known):
    layer = last_layer(opened(f"axes = Constant<value_ints=[3]>() y = {node}"))
    assert (layer.receptive_field, layer.field_is_known) == (None, is_known)


def test_a_transpose_of_three_axes_leaves_the_field_unknown(opened):
    model = opened("y = Transpose<perm=[2,0,1]>(x)", "8,8,3")
    assert not last_layer(model).field_is_known


@pytest.mark.parametrize(
    ("sides", "size"), [("3,8,9", (8, 9, 3)), ("8,9,3", (8, 9, 3)), ("1,8,9", (8, 9, 1)), ("1,8,9,4", (8, 9, 4))]
)
def test_without_a_convolution_the_inputs_sizes_show_its_axes(opened, sides, size):
    assert opened("y = Relu(x)", sides).size(None) == size


def test_open_channels_are_three_if_the_first_convolution_reads_stacked_patches(opened):
    model = opened("s = SpaceToDepth<blocksize=2>(x) y = Conv(s, w)", "1,C,8,8", w=(2, 12, 1, 1))
    assert model.size(None) == (8, 8, 3)


def test_three_channels_of_a_group_are_not_drawn_as_colours(opened):
    model = opened("c = Conv(x, v) y = Conv<group=2>(c, w)", v=(6, 3, 1, 1), w=(4, 3, 2, 2))
    first, grouped = map(model.kernels, model.steps)
    assert (first.shape, grouped) == ((6, 1, 1, 3), None)
