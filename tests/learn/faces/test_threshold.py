import numpy as np
import pytest

from convlens.learn.faces.threshold import Threshold
from convlens.learn.training.validation import split


def test_the_threshold_lies_in_the_middle_of_a_gap():
    found = Threshold.at_equal_error(np.array([0.9, 0.125, 0.75, 0.25, -0.5]), np.array([1, 0, 1, 0, 0], bool))
    assert found == Threshold(0.5, 2, 0, 3, 0)


def test_both_rates_are_equal_and_are_those_of_the_threshold():
    rng, people = np.random.default_rng(0), np.repeat(np.arange(50), 4)
    vectors = rng.normal(size=(50, 8))[people] + rng.normal(size=(200, 8))
    found, scores = Threshold.of_all_pairs(vectors, people), vectors @ vectors.T
    is_same, is_accepted, upper = people[:, None] == people, scores > found.similarity, np.triu_indices(200, 1)
    assert (found.same_pairs, found.different_pairs) == (300, 19_600)
    assert found.false_rejects == (is_same & ~is_accepted)[upper].sum() > 0
    assert found.false_accepts == (~is_same & is_accepted)[upper].sum()
    assert found.false_rejects / 300 == pytest.approx(found.false_accepts / 19_600, abs=1 / 300)


@pytest.mark.parametrize(
    ("counts", "held"),
    [
        ([5] * 5, [2] * 5),
        ([100, 4, 3, 1], [14, 2, 0, 0]),
        ([2000, 2000], [100, 100]),
        ([3] * 50, [0] * 50),
        ([100, 1], [0, 0]),
        ([8, 8], [0, 0]),
    ],
)
def test_people_take_turns_to_give_pairs_and_keep_half(counts, held):
    labels = np.repeat(np.arange(len(counts)), counts)
    held_out, shown = split(labels, 0.15, True, np.random.default_rng(0))
    assert np.bincount(labels[held_out], minlength=len(counts)).tolist() == held
    assert sorted([*held_out, *shown]) == list(range(len(labels)))
