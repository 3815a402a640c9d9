"""The learned embedding, trained and run through convlens's command line as a user would."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import convlens as cl

FEWEST_PHOTOS = 4  # people with fewer slow the network's training, and do not improve it


def convlens(folder, *arguments):
    # Its progress is on stderr. Its stdout, a line for each picture, is dropped.
    command = [sys.executable, "-m", "convlens", *map(str, arguments)]
    if status := subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode:
        raise ValueError(f"convlens {arguments[0]} failed with status {status}")


def write_people(folder, crops, people):
    for number, (crop, person) in enumerate(zip(crops, people, strict=True)):
        (folder / f"{person:05}").mkdir(parents=True, exist_ok=True)
        cl.imwrite(folder / f"{person:05}" / f"{number:05}.png", crop)


def embed(folder, model, crops):
    (folder / "crops").mkdir(exist_ok=True)
    for number, crop in enumerate(crops):
        cl.imwrite(folder / "crops" / f"{number:06}.png", crop)
    convlens(folder, "embed", model, "crops", "--cropped", "-o", "vectors.npy")
    return np.load(folder / "vectors.npy")


def train_and_embed(crops, training, people, model, seed, epochs):
    """Each crop's vector plus its mirror image's, as for the designed features, and the seconds of training."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, model = Path(temporary), model.absolute()
        has_enough = np.bincount(people)[people] >= FEWEST_PHOTOS
        write_people(folder / "people", crops[training[has_enough]], people[has_enough])
        length = [] if epochs is None else ["--epochs", epochs]
        start = time.perf_counter()
        convlens(folder, "train", "modern-face", "people", "-o", model, "--seed", seed, *length)
        seconds = time.perf_counter() - start
        return embed(folder, model, crops) + embed(folder, model, crops[:, :, ::-1]), seconds
