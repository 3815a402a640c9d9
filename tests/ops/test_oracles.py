"""Against outside libraries, so that the reference and the engine cannot share a misreading."""

import numpy as np
import pytest
from scipy import ndimage, signal

import convlens as cl


def layer(seed):
    rng = np.random.default_rng(seed)
    groups, channels, filters = rng.choice([1, 1, 2, 4]), rng.choice([1, 3, 8]), rng.choice([1, 5, 16])
    x = rng.normal(size=(2, *rng.integers(12, 30, 2), groups * channels)).astype(np.float32)
    w = rng.normal(size=(*rng.integers(1, 6, 2), channels, groups * filters)).astype(np.float32)
    return x, w, rng.integers(1, 4, 2).tolist(), rng.integers(1, 3, 2).tolist()


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 5), (4, 4), (17, 12)])
def test_scipy_signal(mode, shape):
    rng = np.random.default_rng(0)
    image, bank = rng.normal(size=(31, 45)), rng.normal(size=(3, *shape))
    theirs = np.stack([signal.correlate2d(image, kernel, mode) for kernel in bank], axis=-1)
    np.testing.assert_allclose(cl.conv(image, bank, padding=mode), theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    {"constant": "constant", "edge": "nearest", "symmetric": "reflect", "reflect": "mirror", "wrap": "wrap"}.items(),
)
def test_scipy_ndimage(ours, theirs):
    rng = np.random.default_rng(0)
    image, kernel = rng.normal(size=(20, 33)), rng.normal(size=(5, 9))
    expected = ndimage.correlate(image, kernel, mode=theirs, cval=2.5)
    np.testing.assert_allclose(cl.filter2d(image, kernel, border=ours, fill=2.5), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_pytorch(seed):
    torch = pytest.importorskip("torch")
    x, w, strides, dilations = layer(seed)
    x, bias = np.ascontiguousarray(x.transpose(0, 3, 1, 2)), w[0, 0, 0]
    tensors = map(torch.tensor, (x, w.transpose(3, 2, 0, 1), bias))
    theirs = torch.conv2d(*tensors, strides, (1, 2), dilations, x.shape[1] // w.shape[2])
    ours = cl.conv2d(torch.tensor(x), w, strides, (1, 2), "NCHW", dilations, bias=bias)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("padding", ["SAME", "VALID", [[0, 0], [1, 2], [0, 3], [0, 0]]], ids=str)
def test_tensorflow(seed, padding):
    tf = pytest.importorskip("tensorflow")
    x, w, strides, dilations = layer(seed)
    arguments = (x, w, [1, *strides, 1], padding, "NHWC", [1, *dilations, 1])
    np.testing.assert_allclose(cl.conv2d(*arguments), tf.nn.conv2d(*arguments), rtol=0, atol=1e-4)
