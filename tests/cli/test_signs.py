"""Text typed on other keyboards means what its plain form does."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlens as cl
from convlens.networks import network
from convlens.unicode import plain_signs


def wide(text):
    return "".join("\u3000" if sign == " " else chr(ord(sign) + 0xFEE0) for sign in text)


@pytest.mark.parametrize("text", ["gaussian:sigma=1.5,size=5", "sobel:x", "box(5)", "[1 -2; 3e1 4] / 16"])
def test_kernels(text):
    assert_array_equal(cl.kernel(wide(text)), cl.kernel(text), strict=True)
    assert_array_equal(cl.kernel(f"\u202a{text}\u200b"), cl.kernel(text), strict=True)


def test_other_punctuation_and_digits():
    assert plain_signs("【0\u30025、\u2212½】 \u0661\u066b\u0665 3\u00d73") == "[0.5,-1/2] 1.5 3x3"


@pytest.mark.parametrize("text", ["1 2²", "box:2²", "1 1½", "1 ½½", "1 1①", "1 1e⁻³", "1 10₂"])
def test_raised_digits_and_fractions_never_join_a_number(text):
    with pytest.raises(ValueError, match=r"is not a finite number|must be one number"):
        cl.kernel(text)


def test_networks():
    stack = "first: conv 4 3x3 pad=1,2; relu, maxpool 2"
    assert network(wide(stack), wide("28x20")) == network(stack, "28x20")
    assert network("conv 3\u00d73\uff0cconv 3*3 → dense 2") == network("conv 3x3, conv 3x3, dense 2")
    assert network(wide("LeNet-5")) == network("lenet5")
    with pytest.raises(ValueError, match="whole numbers"):
        network("dense 2²")


def test_options(shell):
    cl.imwrite("a.png", np.random.default_rng(0).integers(0, 256, (12, 14), np.uint8))
    options = {"k": "kirsch", "-stride": "2,3", "-padding": "same", "-dilation": "1,2", "-border": "constant"}
    options |= {"-fill": "-0.5", "-nodata": "7.0", "-pick": "0-2,5"}
    for name, form in (("plain", str), ("wide", wide)):
        shell.ok(f"maps a.png -o {name}.npy " + " ".join(f"-{key} {form(text)}" for key, text in options.items()))
    assert_array_equal(np.load("wide.npy"), np.load("plain.npy"), strict=True)
    assert "--stride must be" in shell.refused("maps a.png --stride 2²")
    assert "not a number" in shell.refused("maps a.png --fill 2²")


def test_names_of_files_and_tensors_stay_as_they_are(shell):
    for name, weight in (("k(1).txt", "1"), (wide("k(1)") + ".txt", "2")):
        Path(name).write_text(weight)
        assert cl.kernel(name) == float(weight)
    np.savez(wide("m") + ".npz", **{"w": [[1.0]], wide("w"): [[2.0]]})
    assert cl.kernel(wide("m") + ".npz" + wide(":w")) == 2
    Path(wide("n")).write_text("dense 3")
    assert network(wide("n")).layers[0].channels == 3
