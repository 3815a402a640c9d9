"""The similarity above which two faces are taken for one person."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convlens.plan.problem import Array


@dataclass(frozen=True)
class Threshold:
    """With its errors on the pairs that it was set on."""

    similarity: float
    same_pairs: int
    false_rejects: int
    different_pairs: int
    false_accepts: int

    @property
    def is_possible(self) -> bool:
        counts = (self.false_rejects, self.same_pairs), (self.false_accepts, self.different_pairs)
        return abs(self.similarity) < 2 and all(0 <= wrong <= pairs and pairs > 0 for wrong, pairs in counts)

    @property
    def errors(self) -> str:
        """In words."""
        rejects = f"{self.false_rejects:,} of {self.same_pairs:,} pairs of one person"
        accepts = f"{self.false_accepts:,} of {self.different_pairs:,} pairs of two"
        return (
            f"On held-out photos it rejected {rejects} ({self.false_rejects / self.same_pairs:.1%}), "
            f"and accepted {accepts} ({self.false_accepts / self.different_pairs:.1%}).\n"
            "With other people than it was trained on, or another camera, it may err far more often."
        )

    @classmethod
    def at_equal_error(cls, scores: Array, is_same: Array) -> Threshold:
        """Halfway between two scores, where the rates of both errors meet. That varies less than the best accuracy."""
        order = np.argsort(scores, kind="stable")
        same, different = int(is_same.sum()), int((~is_same).sum())
        rejects, accepts = np.cumsum(is_same[order]), different - np.cumsum(~is_same[order])
        last = int(np.argmax(rejects * different >= accepts * same))  # of the rejected pairs
        similarity = float(scores[order[last : last + 2]].mean())
        return cls(similarity, same, int(rejects[last]), different, int(accepts[last]))

    @classmethod
    def of_all_pairs(cls, vectors: Array, people: Array) -> Threshold:
        first, second = np.triu_indices(len(people), 1)
        products = np.einsum("if,jf->ij", vectors, vectors)  # BLAS's bits would depend on its threads
        return cls.at_equal_error(products[first, second], people[first] == people[second])
