"""Which samples are held out of training."""

from __future__ import annotations

import numpy as np

from convlens.plan.problem import Array

MOST_HELD_OUT, MOST_HELD_OUT_IN_PAIRS = 3000, 200
FEWEST_HELD_OUT = 10  # a smaller validation set says nothing


def split(labels: Array, share: float, in_pairs: bool, rng: np.random.Generator) -> tuple[Array, Array]:
    """The samples to hold out, and the others. Both are shuffled.

    Each class gives its `share`. Or else classes take turns to give a pair, from which a threshold can be set.
    """
    order, counts = rng.permutation(len(labels)), np.bincount(labels)
    if in_pairs:
        wanted = _pairs(counts, min(max(share * len(labels), FEWEST_HELD_OUT), MOST_HELD_OUT_IN_PAIRS), rng)
    else:
        wanted = np.round(counts * min(share, MOST_HELD_OUT / len(labels)))
    if wanted.sum() < FEWEST_HELD_OUT or (in_pairs and np.count_nonzero(wanted) < 2):
        wanted[:] = 0
    by_class = order[np.argsort(labels[order], kind="stable")]
    held = np.empty(len(labels), bool)
    held[by_class] = np.arange(len(labels)) - np.repeat(counts.cumsum() - counts, counts) < np.repeat(wanted, counts)
    return order[held[order]], order[~held[order]]


def _pairs(counts: Array, total: float, rng: np.random.Generator) -> Array:
    """How many samples each class gives: at most half of its own."""
    spare = counts // 4
    owners, turns = np.repeat(np.arange(len(counts)), spare), np.concatenate([np.arange(each) for each in spare])
    chosen = np.argsort(turns + rng.random(len(turns)))[: int(total) // 2]
    return 2 * np.bincount(owners[chosen], minlength=len(counts))
