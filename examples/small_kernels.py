"""Two 3x3 layers against one 5x5: test error, parameters and CPU time.

python examples/small_kernels.py FOLDER

FOLDER holds the four gzipped IDX files of Fashion-MNIST, or of MNIST.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np

from convlens.learn import train

STACK = "conv 16 3x3 pad=same, maxpool 2, batchnorm, relu, {}, batchnorm, relu, maxpool 2, dense"
BLOCKS = {
    "one 5x5": "conv 16 5x5",
    "two 3x3": "conv 16 3x3, batchnorm, relu, conv 16 3x3",
    "two 3x3, nothing between": "conv 16 3x3, conv 16 3x3",
}


def read(folder, part):
    """The images and labels of "train" or "t10k"."""
    images, labels = (
        gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()) for name in ("images-idx3", "labels-idx1")
    )
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(labels, np.uint8, offset=8)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int)
    options = parser.parse_args(arguments)
    data, (images, labels) = read(options.folder, "train"), read(options.folder, "t10k")
    print("| block | test error by seed | mean | parameters | multiply-adds | CPU seconds |\n|---|---|--:|--:|--:|--:|")
    for name, block in BLOCKS.items():
        errors, seconds = [], []
        for seed in range(options.seeds):
            start = time.process_time()
            model = train(STACK.format(block), data, seed=seed, epochs=options.epochs)
            seconds.append(time.process_time() - start)
            answers = np.array(model.classes, int)[model.scores(images).argmax(axis=1)]
            errors.append(np.mean(answers != labels))
        counts = [
            f"{sum(getattr(each, count) for each in model.layers):,}" for count in ("parameters", "multiply_adds")
        ]
        cells = [name, ", ".join(f"{each:.2%}" for each in errors), f"{np.mean(errors):.2%}", *counts]
        print("|", " | ".join([*cells, f"{np.median(seconds):.0f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
