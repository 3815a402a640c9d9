import itertools

import numpy as np
import pytest

from convlens.images.overview import Overview


def by_blocks(values, step, statistic):
    result = np.full((-(-len(values) // step), -(-values.shape[1] // step), *values.shape[2:]), np.nan)
    for row, column, *channel in np.ndindex(result.shape):
        block = values[row * step : (row + 1) * step, column * step : (column + 1) * step, *channel].astype(float)
        if (finite := block[np.isfinite(block)]).size:
            result[row, column, *channel] = statistic(finite)
    return result


def in_pieces(values, step):
    overview = Overview.empty(values.shape, step)
    for (top, bottom), (left, right) in itertools.product([(7, 23), (0, 6), (6, 7)], [(0, 2), (2, 17)]):
        overview.add(Overview.of(values[top:bottom, left:right], step, top, left), top, left)
    return overview


@pytest.mark.parametrize("gather", [Overview.of, in_pieces])
@pytest.mark.parametrize("step", [1, 4, 30])
@pytest.mark.parametrize("kind", ["signed", "holes", "huge", "uint8", "int8", "bool", "colour"])
def test_each_block_has_the_mean_and_the_peak_of_its_finite_values(kind, step, gather):
    noise = np.random.default_rng(0).uniform(-1, 1, (23, 17, 3)).astype(np.float32)
    holes = noise[..., 0].copy()
    holes[:9, :5], holes[11, 3], holes[22, 16] = np.nan, np.inf, -np.inf
    values = {
        "signed": noise[..., 0],
        "holes": holes,
        "huge": np.abs(noise[..., 0]) * 3e38,
        "uint8": (np.abs(noise[..., 0]) * 255).astype(np.uint8),
        "int8": (noise[..., 0] * 200 - 100).clip(-128, 127).astype(np.int8),
        "bool": noise[..., 0] > 0,
        "colour": noise,
    }[kind]
    overview, finite = gather(values, step), values[np.isfinite(values)]
    np.testing.assert_allclose(overview.means(), by_blocks(values, step, np.mean), rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(overview.peaks(), by_blocks(values, step, lambda block: max(block, key=abs)))
    assert overview.finite_range == (finite.min(), finite.max())
    assert overview.all_finite == (kind != "holes")
    np.testing.assert_array_equal(overview.shown(), overview.peaks() if finite.min() < 0 else overview.means())


def test_an_array_with_no_finite_value_has_no_range():
    overview = Overview.of(np.full((5, 5), np.nan), 2)
    assert overview.finite_range is None
    assert np.isnan(overview.shown()).all()


@pytest.mark.parametrize("turned", [False, True])
def test_the_long_blocks_of_a_thin_array(turned, noise):
    values = noise(2500, 2, dtype="float32")
    values[7, 1] = np.nan
    overview = Overview.of(values.T, 1000, 0, 300) if turned else Overview.of(values, 1000, 300)
    blocks = np.split(values, [700, 1700])
    assert overview.counts.ravel().tolist() == [1399, 2000, 1600]
    assert overview.highs.ravel().tolist() == [np.nanmax(block) for block in blocks]
    np.testing.assert_allclose(overview.means().ravel(), [np.nanmean(block) for block in blocks], atol=1e-6)
