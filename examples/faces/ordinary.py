"""A model's own threshold on the uncropped photos of LFW's test pairs, with and without the search for the face."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import convlens as cl
from convlens.learn import load_model
from examples.faces.datasets import read_pairs


def vectors_of(model, lfw, photos, cropped):
    """By photo; and how many were refused, by cause."""
    found, refused = {}, Counter()
    for name, number in photos:
        picture = cl.imread(lfw / name / f"{name}_{number:04}.jpg")
        try:
            (found[name, number],) = model.embed([picture], cropped=cropped)
        except ValueError as error:
            if "face" not in str(error):
                raise
            refused["no face" if "no face" in str(error) else "several faces"] += 1
    return found, refused


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m examples.faces.ordinary", description=__doc__)
    for name in ("model", "lfw", "pairs"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args(arguments)
    model, folds = load_model(options.model), read_pairs(options.pairs)
    if model.threshold is None:
        parser.error(f"{options.model} has no threshold")
    pairs = [pair for fold in folds[len(folds) // 2 :] for pair in fold]
    photos = sorted({photo for pair in pairs for photo in pair})
    for title, cropped in (("face found", False), ("taken whole", True)):
        vectors, refused = vectors_of(model, options.lfw, photos, cropped)
        answered = [(a, b) for a, b in pairs if a in vectors and b in vectors]
        is_same = np.array([a[0] == b[0] for a, b in answered])
        is_accepted = np.array([vectors[a] @ vectors[b] > model.threshold.similarity for a, b in answered])
        right = np.mean(is_same == is_accepted)
        rejected, accepted = 1 - is_accepted[is_same].mean(), is_accepted[~is_same].mean()
        print(f"{title}: {len(answered):,} of {len(pairs):,} pairs answered, {right:.1%} right", end="; ")
        print(f"{rejected:.1%} of one person rejected, {accepted:.1%} of two accepted")
        for cause, count in refused.items():
            print(f"  {cause}: {count / len(photos):.1%} of {len(photos):,} photos")


if __name__ == "__main__":
    main()
