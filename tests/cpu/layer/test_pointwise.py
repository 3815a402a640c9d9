"""A 1x1 layer reads channels that lie in planes where they are."""

import numpy as np
import pytest
from reference import assert_accurate, reference

import convlens as cl


@pytest.mark.parametrize(
    ("side", "channels", "filters", "stride"), [(7, 600, 70, 1), (15, 130, 16, 2), (2, 2200, 17, 1)]
)
def test_channels_first(machine, side, channels, filters, stride):
    rng = np.random.default_rng(0)
    x, w = rng.random((2, channels, side, side), np.float32), rng.normal(size=(1, 1, channels, filters))
    result = cl.conv2d(x, w, stride, data_format="NCHW", method="layer")
    assert_accurate(np.moveaxis(result, 1, -1), *reference(np.moveaxis(x, 1, -1), w, strides=(stride, stride)), x.dtype)
