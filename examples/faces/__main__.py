"""Run the methods on the data sets given, then draw the table and the ROC plot from all results in the folder."""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

from examples.faces import datasets, designed, learned, protocols, report, results
from examples.faces.files import replacing

PROTOCOLS = {"orl": protocols.identify, "lfw": protocols.verify}


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m examples.faces", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where results are kept")
    parser.add_argument("--orl", type=Path, metavar="FOLDER", help="the ORL faces, a folder a person")
    parser.add_argument("--lfw", type=Path, metavar="FOLDER", help="LFW's 250x250 photos, a folder a person")
    parser.add_argument("--pairs", type=Path, metavar="FILE", help="LFW's pairs.txt (default: beside the LFW folder)")
    parser.add_argument("--methods", nargs="+", choices=results.METHODS, default=results.METHODS)
    parser.add_argument("--epochs", type=int, help="for convlens train (default: its own)")
    parser.add_argument("--seed", type=int, default=0, help="for ORL's splits and for training (default: 0)")
    options = parser.parse_args(arguments)
    if options.seed < 0 or (options.epochs is not None and options.epochs < 1):
        parser.error("--seed must be at least 0, and --epochs at least 1")
    return options


def read_data(options):
    data = {}
    if options.orl:
        data["orl"] = datasets.read_orl(options.orl, options.seed)
    if options.lfw:
        print("lfw: aligning", file=sys.stderr)
        data["lfw"] = datasets.read_lfw(options.lfw, options.pairs or options.lfw.resolve().parent / "pairs.txt")
    return data


def vectors(options, dataset, method, crops, training, people, split):
    if method in designed.FEATURES:
        return designed.describe(method, crops), None
    model = options.output / f"{dataset}-{split}.safetensors"
    return learned.train_and_embed(crops, training, people, model, options.seed + split, options.epochs)


def study(options):
    folder, data = options.output, read_data(options)
    earlier = [results.load(folder, dataset, data.get(dataset)) for dataset in PROTOCOLS]  # refuses before any work
    if not data and not any(earlier):
        raise ValueError(f"{folder} holds no results yet; give --orl, --lfw or both")
    folder.mkdir(parents=True, exist_ok=True)
    for dataset, faces in data.items():
        for method in options.methods:
            start = time.perf_counter()
            result = PROTOCOLS[dataset](faces, partial(vectors, options, dataset, method))
            training = {"epochs": options.epochs, "seed": options.seed} if method == "learned" else {}
            results.save(folder, dataset, method, faces, result | training)
            print(f"{dataset}: {method} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    orl, lfw = (results.load(folder, dataset) for dataset in PROTOCOLS)
    table = report.table(orl, lfw)
    with replacing(folder / "table.md") as temporary:
        temporary.write_text(table, encoding="utf-8")
    if lfw:
        report.plot_roc(lfw, folder / "roc.png")
    print(table, end="")


def main(arguments=None):
    try:
        study(parse(arguments))
    except (ValueError, OSError) as error:
        print(f"faces: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
