"""Identification on ORL and verification on LFW, the same for every method.

A method is called with all the crops, the training crops' indices, their people and the split's number. It returns
a vector for each crop, and the seconds it spent training a network (None for designed features).
"""

from collections import Counter

import numpy as np
from sklearn.metrics import roc_auc_score

from examples.faces.metrics import ROWS, candidates


def identify(orl, method):
    """For each row and split, the share of test photos whose nearest training photo shows someone else."""
    rows = {row: {"settings": [], "errors": []} for row in ROWS}
    times = []
    for number, split in enumerate(orl.splits):
        training = split.ravel()
        test = np.setdiff1d(np.arange(len(orl.people)), training)
        vectors, seconds = method(orl.crops, training, orl.people[training], number)
        times.append(seconds)
        mistakes = cross_validate(vectors[training], orl.people[training], split.shape[1], seconds is not None)
        for row, scorers in candidates(vectors, training, orl.people[training], seconds is not None).items():
            best = min(enumerate(scorers), key=lambda each, row=row: mistakes[row].get(each[0], np.inf))[1]
            rows[row]["settings"].append(best.setting)
            rows[row]["errors"].append(np.mean(orl.people[best.nearest(test, training)] != orl.people[test]))
    return {"rows": rows, "training_seconds": times}


def cross_validate(vectors, people, photos, is_embedding):
    """Each candidate's mistakes among the training photos, with one photo of every person left out in turn."""
    mistakes = {row: Counter() for row in ROWS}
    turns = np.arange(len(people)) % photos
    for turn in range(photos):
        probes, gallery = np.flatnonzero(turns == turn), np.flatnonzero(turns != turn)
        for row, scorers in candidates(vectors, gallery, people[gallery], is_embedding).items():
            for place, scorer in enumerate(scorers):
                mistakes[row][place] += np.sum(people[scorer.nearest(probes, gallery)] != people[probes])
    return mistakes


def verify(lfw, method):
    """For each row, the test pairs' scores, under the setting and threshold that suit the held-out pairs."""
    vectors, seconds = method(lfw.crops, lfw.training, lfw.people[lfw.training], 0)
    held_same, same = (lfw.people[pairs[..., 0]] == lfw.people[pairs[..., 1]] for pairs in (lfw.held_out, lfw.test))
    rows = {}
    for row, scorers in candidates(vectors, lfw.training, lfw.people[lfw.training], seconds is not None).items():
        best = max(scorers, key=lambda scorer: roc_auc_score(held_same, scorer.of_pairs(lfw.held_out)))
        held_scores, scores = best.of_pairs(lfw.held_out), best.of_pairs(lfw.test)
        threshold = equal_error_threshold(held_same, held_scores)
        rows[row] = {
            "settings": [best.setting],
            "threshold": threshold,
            "held_out_accuracy": np.mean((held_scores > threshold) == held_same),
            "accuracies": np.mean((scores > threshold) == same, axis=1),
            "scores": scores,
        }
    return {"rows": rows, "training_seconds": [seconds], "same": same}


def equal_error_threshold(same, scores):
    """As many pairs score above it as are of one person. It varies less than the threshold of best accuracy."""
    ordered, others = np.sort(scores), np.sum(~same)
    return (ordered[others - 1] + ordered[others]) / 2
