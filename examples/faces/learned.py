"""The learned embedding, trained and run through convlens's command line as a user would."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import convlens as cl

IMAGES_A_COMMAND = 2500  # their names must fit on a command line


def convlens(folder, *arguments):
    # Its progress goes to stderr, so that stdout holds the table alone.
    command = [sys.executable, "-m", "convlens", *map(str, arguments)]
    if status := subprocess.run(command, cwd=folder, stdout=2).returncode:
        raise ValueError(f"convlens {arguments[0]} failed with status {status}")


def write_people(folder, crops, people):
    for number, (crop, person) in enumerate(zip(crops, people, strict=True)):
        (folder / f"{person:05}").mkdir(parents=True, exist_ok=True)
        cl.imwrite(folder / f"{person:05}" / f"{number:05}.png", crop)


def embed(folder, model, crops):
    vectors = []
    for start in range(0, len(crops), IMAGES_A_COMMAND):
        names = []
        for number, crop in enumerate(crops[start : start + IMAGES_A_COMMAND]):
            names.append(f"{number}.png")
            cl.imwrite(folder / names[-1], crop)
        convlens(folder, "embed", model, *names, "-o", "vectors.npy")
        vectors.append(np.load(folder / "vectors.npy"))
    return np.concatenate(vectors)


def train_and_embed(crops, training, people, model, seed, epochs):
    """Each crop's vector plus its mirror image's, as for the designed features, and the seconds of training."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, model = Path(temporary), model.absolute()
        write_people(folder / "people", crops[training], people)
        length = [] if epochs is None else ["--epochs", epochs]
        start = time.perf_counter()
        convlens(folder, "train", "deepface-small", "people", "-o", model, "--seed", seed, *length)
        seconds = time.perf_counter() - start
        return embed(folder, model, crops) + embed(folder, model, crops[:, :, ::-1]), seconds
