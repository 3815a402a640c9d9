import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.test_util import check_grads

import convlens as cl
from convlens import learn


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding": "same", "strides": (2, 1), "fill": 0.7},
        {"padding": "full", "dilations": 2, "border": "reflect", "flip": True, "data_format": "NCHW"},
    ],
)
def test_gradients_of_the_first_and_second_order_match_differences(options):
    rng = np.random.default_rng(0)
    x, w, bias = rng.normal(size=(2, 4, 5, 4)), rng.normal(size=(3, 2, 2, 6)), rng.normal(size=6)

    def layer(x, w, bias):
        return anp.sin(learn.conv2d(x, w, bias=bias, **options))

    np.random.seed(0)  # noqa: NPY002, which autograd draws its directions from
    check_grads(layer, (0, 1, 2), modes=["rev"], order=2)(x, w, bias)
    assert np.array_equal(layer(x, w, bias), np.sin(cl.conv2d(x, w, bias=bias, **options)))


def test_one_bias_for_all_filters():
    slope = autograd.grad(lambda bias: learn.conv2d(np.ones((2, 4, 4, 1)), np.ones((3, 3, 1, 5)), bias=bias).sum())
    assert slope(0.5) == 2 * 2 * 2 * 5
