"""How well a trained model reads digits that were scanned or photographed, simulated from an IDX file.

python examples/scanned_digits.py MODEL t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz
"""

import argparse
import gzip
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from convlens.learn import load_model


def read_idx(path, axes):
    """An IDX file of bytes, gzipped or not: four bytes of type, a 32-bit size for each axis, and then the values."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if content[:4] != bytes([0, 0, 8, axes]):
        raise SystemExit(f"{path}: is no IDX file of bytes with {axes} axes")
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(np.frombuffer(content, ">u4", axes, 4))


def enlarged(digit, rng, least, most):
    side = round(28 * rng.uniform(least, most))
    return Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)


def on_a_page(ink, rng, height, width):
    page = Image.new("L", (width, height))
    page.paste(ink, (int(rng.integers(width - ink.width + 1)), int(rng.integers(height - ink.height + 1))))
    return np.asarray(page) / 255


def as_jpeg(page):
    file = io.BytesIO()
    Image.fromarray((255 * page.clip(0, 1)).round().astype(np.uint8)).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


def scanned(digit, rng):
    """Dark on off-white, 2 to 8 times as large, anywhere on the page, with grain, as a JPEG."""
    ink = on_a_page(enlarged(digit, rng, 2, 8), rng, 300, 400)
    return as_jpeg(rng.uniform(0.85, 1) * (1 - rng.uniform(0.6, 0.95) * ink) + rng.normal(0, 0.01, ink.shape))


def cropped(digit, rng):
    """Dark on white, and cut off right at the ink."""
    ink = enlarged(digit, rng, 1, 6)
    return 255 - np.asarray(ink.crop(ink.point(lambda value: value > 64).getbbox()))


def photographed(digit, rng):
    """As scanned, but with a thinner and fainter pen, turned, blurred, unevenly lit, with a shadow and specks."""
    ink = enlarged(digit, rng, 5, 10).filter(ImageFilter.MinFilter(5)).rotate(rng.uniform(-8, 8), Image.BILINEAR)
    ink = on_a_page(ink.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 2))), rng, 360, 480)
    for row, column in rng.integers((357, 477), size=(6, 2)):
        ink[row : row + 3, column : column + 3] = 0.8
    y, x = np.ogrid[-1:1:360j, -1:1:480j]
    angle = rng.uniform(0, 2 * np.pi)
    shadow = 1 + np.tanh(8 * (x * np.cos(angle) + y * np.sin(angle) - rng.uniform(0, 1)))
    light = 0.75 + rng.uniform(-0.1, 0.1) * x + rng.uniform(-0.1, 0.1) * y - 0.06 * (x * x + y * y)
    light *= 1 - rng.uniform(0, 0.15) * shadow
    return as_jpeg(light * (1 - rng.uniform(0.4, 0.9) * ink) + rng.normal(0, 0.02, ink.shape))


CHANGES = {"unchanged": lambda digit, rng: digit, "scanned": scanned, "cropped": cropped, "photographed": photographed}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "images", "labels"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--count", type=int, help="use only so many digits")
    options = parser.parse_args(arguments)
    model, digits = load_model(options.model), read_idx(options.images, 3)
    truth = read_idx(options.labels, 1)[: options.count].astype(str)
    for name, change in CHANGES.items():
        rng = np.random.default_rng(0)
        scores = model.scores(change(digit, rng) for digit in digits[: options.count])
        print(f"{name}: {np.mean(np.take(model.classes, scores.argmax(axis=1)) == truth):.2%} right", flush=True)


if __name__ == "__main__":
    main()
