import numpy as np
import pytest

from convlens.learn.data.components import main_components


@pytest.mark.parametrize(
    ("side", "gap", "is_kept"), [(2, 4, False), (6, 4, True), (6, 14, False), (14, 14, True), (14, 26, False)]
)
def test_the_larger_a_part_the_farther_from_the_mark_it_may_lie(side, gap, is_kept):
    mark, part = np.zeros((2, 90, 90), bool)
    mark[10:30, 10:30] = part[10 : 10 + side, 30 + gap : 30 + gap + side] = True
    assert np.array_equal(main_components(mark | part), mark | part if is_kept else mark)


def test_a_lone_line_is_the_mark():
    line = np.zeros((60, 60), bool)
    line[:, 30:32] = True
    assert np.array_equal(main_components(line), line)
