"""Where no pixel and no weight is negative, no output is."""

import dask.array as da
import numpy as np
import pytest
from random_calls import BORDERS, METHODS
from reference import assert_accurate, reference

import convlens as cl
from convlens.cpu.runtime import launch, pool

RNG = np.random.default_rng(0)


def disk(radius):
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (y * y + x * x <= radius * radius) / 7


def kernel_for(method):
    """Each has zero weights, under which rounding errors are all that is left."""
    if method == "winograd":
        return np.array([[0, 0.3, 0], [0.7, 0, 0.1], [0, 0.9, 0]])
    rng = np.random.default_rng(1)
    down, across = (rng.random((3, taps)) * (rng.random((3, taps)) < 0.6) for taps in (11, 9))
    return down.T @ across


def stars(shape, dtype="f4"):
    rng = np.random.default_rng(2)
    return (rng.uniform(1, 120, shape) * (rng.random(shape) < 0.004)).astype(dtype)


def test_one_bright_pixel_under_a_disk():
    image = np.zeros((500, 500), np.float32)
    image[250, 250] = 1000
    assert cl.filter2d(image, cl.kernel("disk:15")).min() == 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i2", ">i4"])
def test_every_method_type_and_border(method, dtype):
    for border in BORDERS:
        for image in (stars((150, 333), dtype), stars((40, 200, 3), dtype)):
            assert cl.filter2d(image, kernel_for(method), border=border, fill=3, method=method).min() == 0


@pytest.mark.parametrize("method", METHODS[:-1])
@pytest.mark.parametrize("taps", [(2, 9, 9), (9, 9, 9), (700,)])
def test_volumes_and_long_lines(method, taps):
    kernel = RNG.random(taps) * (RNG.random(taps) < 0.2)
    assert cl.filternd(stars((40, 50, 90)), kernel, method=method).min() == 0


@pytest.mark.parametrize("method", ["lowrank", "fft", "winograd"])
def test_nan_minus_zero_and_dask(machine, method):
    image, kernel = stars((150, 333)), kernel_for(method)
    image[::7, ::5], image[70, 100], image[20, 300] = -0.0, -np.nan, np.nan
    result = cl.filter2d(image, kernel, method=method)
    assert (np.nanmin(result), np.isnan(result).sum()) == (0, 2 * kernel.size)
    assert cl.filter2d(image, kernel, nan="interpolate", method=method).min() == 0
    assert np.nanmin(cl.filter2d(da.from_array(image, (70, 140)), kernel, method=method).compute()) == 0


@pytest.mark.parametrize("method", ["lowrank", "fft"])
@pytest.mark.parametrize("options", [{}, {"strides": (2, 1)}, {"strides": 3}, {"dilations": 2}, {"dilations": (40, 1)}])
def test_strides_and_dilations(method, options):
    for kernel in (disk(3), kernel_for(method)):
        assert cl.filter2d(stars((500, 333)), kernel, method=method, **options).min() == 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("side", "channels"), [(41, 2), (6, 130), (24, 130)])
def test_each_filter_of_a_bank_has_its_own_sign(method, side, channels):
    x = stars((2, side, side + 1, 1)) + np.float32(np.eye(side, side + 1)[..., None] * RNG.random(channels))
    kernel = kernel_for(method if channels < 5 else "winograd")
    w, bias = kernel[..., None, None] * RNG.random((channels, 37)), np.float32(np.arange(37) % 3 - 1)
    w[-1, -1, -1, 1::2] = -50
    result = cl.conv2d(x, w, padding="same", bias=bias, method=method)
    assert (result >= bias)[..., ::2].all()
    chosen = cl.explain(cl.conv2d, x, w, padding="same", bias=bias, method=method).method
    assert_accurate(result, *reference(x, w, padding="same", bias=bias), np.float32, 1000 if chosen == "fft" else 1)


@pytest.mark.parametrize("method", ["lowrank", "fft", "winograd"])
@pytest.mark.parametrize("dtype", ["f4", "i2", "u1"])
def test_a_lone_negative_pixel_or_fill_shows_wherever_it_lies(method, dtype):
    """No tile, halo or edge may overlook it, and put zero in place of its outputs."""
    kernel, rng = kernel_for(method), np.random.default_rng(3)
    for options in [{}] if method == "winograd" else [{}, {"strides": (2, 1), "dilations": (3, 2)}]:
        options |= {"padding": "same", "border": "constant", "fill": -1 if dtype == "u1" else 0}
        for _ in range(1 if dtype == "u1" else 40):
            image = np.zeros((101, 203), dtype)
            image[rng.integers(101), rng.integers(203)] = 1 if dtype == "u1" else -1
            exact, scale = reference(image[None, ..., None], kernel[..., None, None], **options)
            assert_accurate(cl.conv(image, kernel, method=method, **options)[None], exact, scale, np.float32, 10)


@pytest.mark.parametrize("shape", [(301, 2100), (333, 150, 3), (70, 90, 70)])
def test_the_order_of_tasks_does_not_show_where_signs_are_mixed(monkeypatch, fresh_plans, shape):
    def backwards(_, arguments, control):
        """With a slice of one task, each launch runs the task that it is told to."""
        tasks = [0]
        while following := launch_tasks(shared.job, arguments, tasks[-1] << launch.THREAD_BITS | 1) >> 1:
            tasks.append(following)
        for task in reversed(tasks):
            launch_tasks(shared.job, arguments, task << launch.THREAD_BITS | 1)
        counts.append(len(tasks))
        return 0

    monkeypatch.setattr(pool, "CYCLES_PER_SLICE", 0)
    shared, counts = pool.shared_pool(), []
    launch_tasks, options = shared.launch, {"method": "lowrank", "channel_axis": -1}
    rng = np.random.default_rng(4)
    for rows in range(shape[0] - 12, shape[0]):
        image = stars(shape)[:rows] * np.where(rng.random((rows, *shape[1:])) < 0.02, np.float32(-1), 1)
        image = image.astype(np.float32)
        expected = cl.filter2d(image, kernel_for("lowrank"), **options)
        with monkeypatch.context() as patch:
            patch.setattr(shared, "launch", backwards)
            result = cl.filter2d(image, kernel_for("lowrank"), **options)
        assert result.tobytes() == expected.tobytes()
    assert max(counts) > 3
