import numpy as np
import pytest

from convlens.figures import shading
from convlens.web import display


@pytest.mark.parametrize("shape", [(50, 70), (1, 333), (211, 3), (7, 7)])
@pytest.mark.parametrize("offset", [0, 10])
@pytest.mark.parametrize("hole", [1, np.nan, np.inf])
def test_a_map_is_reduced_as_in_a_figure(shape, offset, hole):
    plane = np.random.default_rng(0).normal(offset, size=shape).astype(np.float32)
    plane[0, 0] = hole
    found = display.reduced(plane, 20)
    np.testing.assert_allclose(found.values, shading.reduced(plane, 20, keep_peaks=not offset), rtol=1e-6)
    assert (found.low, found.high) == shading.finite_range(plane)


def test_levels_run_along_the_scale_and_missing_values_have_their_own():
    scale = shading.Scale(shading.SIGNED, -2, 2, "both")
    values = np.float32([-9, -2, 0, 1, 2, 3e38, np.nan, -np.inf])
    assert display.levels(values, scale).tolist() == [0, 0, 127, 191, 254, 254, 255, 255]
