"""New shapes and kernels share plans and loops, and no result depends on the calls before it."""

import numpy as np
import pytest
from random_calls import METHODS
from reference import assert_accurate, reference

import convlens as cl
from convlens.cpu import dispatch
from convlens.plan.problem import size_class

RNG = np.random.default_rng(15)


@pytest.fixture
def plans(monkeypatch, modules):
    """The problem of each plan that is made from here on."""
    seen, plan = [], dispatch.Dispatcher.__init__
    monkeypatch.setattr(dispatch.Dispatcher, "__init__", lambda *given: seen.append(given[1]) or plan(*given))
    return seen


@pytest.mark.parametrize("fine", [False, True])
def test_every_size_lies_in_one_class(fine):
    for size in range(1, 5000):
        smallest, largest = size_class(size, fine)
        assert smallest <= size <= largest < 2 * smallest
        assert size_class(smallest, fine) == size_class(largest, fine) == (smallest, largest)


@pytest.mark.parametrize(("least", "most", "classes"), [(200, 500, 4), (20, 90, 9)])
def test_a_sweep_of_shapes_makes_few_plans_and_loops(plans, modules, least, most, classes):
    kernel, pixels = RNG.random((5, 5)), RNG.random(most * most, np.float32)
    for height, width in RNG.integers(least, most + 1, (400, 2)):
        cl.filter2d(pixels[: height * width].reshape(height, width), kernel)
    assert len(plans) <= classes
    assert len(modules) <= 7


def test_a_sweep_of_planar_shapes_and_of_banks_does_too(plans):
    for height, width in RNG.integers(200, 256, (30, 2)):
        cl.filter2d(np.ones((3, height, width), np.uint8), np.eye(3), channel_axis=0)
        cl.conv(np.ones((height + 2, width + 2), np.float32), np.ones((4, 3, 3)))
        cl.filter2d(np.ones((2 * height - 1, 2 * width), np.float32), np.eye(3), strides=2)
    assert len(plans) == 3


def test_a_sweep_of_sigmas_makes_a_plan_a_size_and_few_loops(plans, modules):
    image, sigmas = RNG.random((256, 256), np.float32), np.linspace(1, 8, 100)
    for sigma in sigmas:
        cl.filter2d(image, cl.kernels.gaussian(sigma))
    assert len(plans) == len({cl.kernels.gaussian(sigma).shape for sigma in sigmas})
    assert len(modules) <= 7


def test_dense_kernels_of_any_tall_size_share_one_loop(modules):
    image = RNG.random((100, 100), np.float32)
    for height, width in [(7, 3), (8, 21), (16, 1), (17, 5), (40, 40)]:
        cl.filter2d(image, RNG.random((height, width)), method="direct")
    assert sum("%target_filter" in module.text() for module in modules) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "options", [{"padding": "same", "border": "reflect"}, {"padding": "valid", "border": "constant"}], ids=str
)
def test_one_plan_is_right_from_the_smallest_size_of_its_class_to_the_largest(plans, method, options):
    w = RNG.normal(size=(3, 3, 2, 3))
    extra = 2 * (options["padding"] == "valid")
    for height, width in [(33, 512), (64, 257), (41, 300), (64, 512), (33, 257)]:
        x = RNG.random((1, height + extra, width + extra, 2), np.float32)
        result = cl.conv(x[0], np.moveaxis(w, 3, 0), method=method, **options)
        assert_accurate(result[None], *reference(x, w, **options), np.float32)
    assert len(plans) == 1


@pytest.mark.parametrize(("taps", "dtype", "channels"), [(3, "f4", 1), (9, "u1", 3), (10, "f4", 1), (11, "f8", 1)])
def test_the_folded_pass_of_large_images(monkeypatch, modules, taps, dtype, channels):
    monkeypatch.setattr("convlens.cpu.planning.tuning.FOLD_FROM_OUTPUTS", 0)
    x, row = RNG.integers(0, 256, (1, 40, 300, channels)).astype(dtype), RNG.random(taps)
    for across in (row + row[::-1], row):
        w = np.outer(RNG.random(7), across) / (4 * taps)
        result = cl.filter2d(x[0], w, dtype=dtype, method="lowrank")
        exact = reference(x, w[..., None, None].repeat(channels, 3), padding="same", border="reflect")
        assert_accurate(result[None], *exact, np.result_type(dtype, np.float32))
    passes = sum("%target_filter" in module.text() for module in modules)
    assert passes == (3 if dispatch.host().vector_bytes == 64 else 2)


HISTORY = """
    import hashlib, numpy as np, convlens as cl
    rng, calls, digests = np.random.default_rng(0), [], {}
    for n in range(60):
        image = rng.random((*rng.integers(30, 140, 2), 3), np.float32)
        kernel = cl.kernels.gaussian(rng.uniform(0.5, 3)) if n % 2 else rng.random(2 * rng.integers(1, 14, 2) + 1)
        calls.append((image if n % 3 else (255 * image).astype(np.uint8), kernel))
    for n in np.random.default_rng(int(sys.argv[1])).permutation(len(calls)):
        volume = cl.filternd(calls[n][0].T, np.multiply.outer([1, 3], calls[n][1])) if n < 12 else calls[n][0]
        digests[int(n)] = hashlib.sha256(cl.filter2d(*calls[n]).tobytes() + volume.tobytes()).hexdigest()
    print(sorted(digests.items()))
"""


def test_history_never_shows(python, monkeypatch, tmp_path):
    monkeypatch.setenv("CONVLENS_CACHE", str(tmp_path / "cache"))
    cold, warm = python(HISTORY, 1), python(HISTORY, 2)
    monkeypatch.setenv("CONVLENS_CACHE", "off")
    assert cold == warm == python(HISTORY, 3)
