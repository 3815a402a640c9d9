import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convlens import kernels
from convlens.kernels import CATALOGUE, kernel, named_kernel


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_entry_is_a_function_with_defaults(name):
    found = named_kernel(name)
    assert found.weights.dtype == np.float64
    assert_array_equal(found.weights, getattr(kernels, name)())
    assert len(set(found.labels)) == len(found.bank)
    assert_array_equal(kernel(f"{name}:{CATALOGUE[name].parameters}"), found.weights)


@pytest.mark.parametrize("name", CATALOGUE)
def test_changing_a_result_leaves_the_catalogue_alone(name):
    kernel(name)[:] = 0
    assert kernel(name).any()


@pytest.mark.parametrize(
    "text",
    [
        *("gaussian:sigma=1.5,size=5", "gaussian:size=5,sigma=3/2", "Gaussian: Sigma = 1.5, size = 5"),
        *("gaussian(1.5, size=5)", " gaussian:sigma=1.5 size=5 ", "gaussian:sigma=1.5:size=5"),
    ],
)
def test_ways_to_write_parameters(text):
    assert_array_equal(kernel(text), kernels.gaussian(1.5, 5))


@pytest.mark.parametrize(
    ("call", "unneeded"),
    [
        ("kernels.gaussian(2)", "convlens.kernels.catalogue"),
        ("kernel('gaussian:sigma=2')", "convlens.kernels.text.reading"),
        ("kernel([1, 2, 1])", "numpy.ma"),
        ("kernel('1 2 1')", "convlens.kernels.files"),
    ],
)
def test_making_a_kernel_imports_only_its_own_reader(call, unneeded):
    script = f"import sys, numpy; before = set(sys.modules); import convlens; convlens.{call}; "
    loaded = subprocess.check_output([sys.executable, "-c", script + "print(*set(sys.modules) - before)"], text=True)
    assert "convlens.kernels.designs" in loaded.split()
    assert not {unneeded, "convlens.networks", "convlens.ops"} & set(loaded.split())


def test_one_member_of_a_bank():
    assert_array_equal(kernel("sobel:y"), kernels.sobel()[1])
    assert named_kernel("kirsch:ne").labels == ("kirsch NE",)


def test_labels():
    assert named_kernel("sobel").labels == ("sobel x", "sobel y")
    assert named_kernel("gaussian:2").labels == ("gaussian:sigma=2",)
    assert named_kernel("gabor:frequency=0.2,orientations=2,scales=2").labels == (
        *("gabor f=0.2 0°", "gabor f=0.2 90°", "gabor f=0.1 0°", "gabor f=0.1 90°"),
    )
    assert named_kernel("[[[1]], [[2]]]").labels == ("typed kernel 0", "typed kernel 1")


def test_a_gradient_pair_is_known_by_its_weights():
    pairs = {name for name in CATALOGUE if named_kernel(name).is_gradient_pair}
    assert pairs == {"edges", "sobel", "prewitt", "scharr", "roberts"}
    assert named_kernel(kernels.sobel() / 8).is_gradient_pair
    for other in ("gabor:orientations=2", kernels.sobel()[[0, 0]], np.zeros((2, 3, 3)), np.ones((2, 1, 3))):
        assert not named_kernel(other).is_gradient_pair


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sobol", "did you mean 'sobel'?"),
        ("gauss:sigma=2", "did you mean 'gaussian'?"),
        ("Laplace", "did you mean 'laplacian'?"),
        ("laplacian_of_gaussian", "did you mean 'log'?"),
        ("sobel_y", "did you mean 'sobel:y'?"),
        ("motion blur", "did you mean 'motion'?"),
        ("box3", "did you mean 'box'?"),
        ("qqqq", "'qqqq'; the catalogue has identity, box, gaussian"),
        ("gaussian:sigm=2", "no parameter 'sigm'; it takes sigma=1, size=auto"),
        ("gaussian:sigma=1,5", "with a point for decimals, not '1,5'"),
        ("gaussian:sigma=", "sigma must be one number"),
        ("gaussian:sigma=auto", "sigma must be one number"),
        ("gaussian:2,sigma=3", "sigma is given twice"),
        ("sobel:z", "write sobel:x, sobel:y"),
        ("emboss:2", "takes no parameters"),
    ],
)
def test_a_mistyped_request_says_what_would_work(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        kernel(text)
