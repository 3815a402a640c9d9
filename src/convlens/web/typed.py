"""Kernels to and from the text in the page. That text is a catalogue name or numbers, and never a file."""

from __future__ import annotations

import re
from itertools import islice

import numpy as np

from convlens.kernels import NamedKernel
from convlens.kernels.analysis import Weights
from convlens.kernels.catalogue import from_catalogue, nearest_name
from convlens.kernels.text.cells import read_number
from convlens.kernels.text.printing import weight_texts
from convlens.kernels.text.reading import read_text
from convlens.kernels.weights import as_weights
from convlens.unicode import plain_signs
from convlens.web.limits import MAX_BANK_WEIGHTS, MAX_FILTERS, MAX_KERNEL_SIDE

MOST_EDITED_TOGETHER = 2000  # weights; editing a larger bank takes the chosen kernel out of it
_MOST_TRIED_AS_FRACTIONS = 225
_CELL = re.compile(r"[^\s,;\[\](){}]+")
_MOST_MARKED = 100


def typed_kernel(text: str) -> NamedKernel:
    if found := from_catalogue(text):
        return bounded(found)
    try:
        weights = as_weights(read_text(text))
    except ValueError:
        word = plain_signs(text).partition(":")[0].strip()
        if word.isalpha() and len(word) < 40 and (nearest := nearest_name(word)):
            raise ValueError(f"no kernel is named {word!r}; did you mean {nearest!r}?") from None
        raise
    return bounded(NamedKernel("typed kernel", weights))


def bounded(kernel: NamedKernel) -> NamedKernel:
    elsewhere = "`convlens maps` takes more"
    if max(kernel.size) > MAX_KERNEL_SIDE:
        size = "{}x{}".format(*kernel.size)
        raise ValueError(f"the kernel is {size}, and the page takes {MAX_KERNEL_SIDE} a side; {elsewhere}")
    if len(kernel.bank) > MAX_FILTERS or kernel.weights.size > MAX_BANK_WEIGHTS:
        raise ValueError(
            f"the bank has {len(kernel.bank):,} kernels and {kernel.weights.size:,} weights, "
            f"and the page takes {MAX_FILTERS:,} and {MAX_BANK_WEIGHTS:,}; {elsewhere}"
        )
    if kernel.channels not in (1, 3):
        raise ValueError(f"the kernels read {kernel.channels} channels, and a picture has 1 or 3")
    return kernel


def exact_texts(weights: Weights) -> list[str]:
    """Each weight as text that reads back to the same bits: short decimals or fractions if those are exact."""
    values = weights.ravel().tolist()
    if len(values) <= _MOST_TRIED_AS_FRACTIONS:
        texts: list[str] = weight_texts(weights.ravel(), 3).tolist()
        if np.array_equal(read_text(" ".join(texts))[0], values):
            return texts
    return [repr(value).removesuffix(".0") for value in values]


def typed_texts(text: str, weights: Weights) -> list[str]:
    """Each weight as it stands in `text`, such as 1/4 or 0.50. If they do not all stand there, `exact_texts`."""
    if weights.size <= MOST_EDITED_TOGETHER:
        cells = _CELL.findall(plain_signs(text))[-weights.size :]  # a title may come first
        if list(map(read_number, cells)) == weights.ravel().tolist():
            return cells
    return [each for kernel in weights.reshape(-1, *weights.shape[-2:]) for each in exact_texts(kernel)]


def bad_cells(text: str) -> list[int]:
    """The places of the first cells that hold no number, in a matrix as the editor writes it."""
    cells = enumerate(re.findall(r"[^\s,\[\]]+", text))
    return list(islice((place for place, cell in cells if read_number(cell) is None), _MOST_MARKED))


def fractions(weights: Weights) -> list[str] | None:
    """The weights over their common denominator, if they have a small one and no short decimals."""
    texts: list[str] = weight_texts(weights.ravel(), 3).tolist() if weights.size <= _MOST_TRIED_AS_FRACTIONS else []
    return texts if any("/" in text for text in texts) else None


def as_lists(weights: Weights) -> str:
    """Nested lists, which both Python and the command line read."""
    return repr(weights.tolist()).replace(".0,", ",").replace(".0]", "]")


def as_rows(weights: Weights) -> str:
    """One kernel in the form "1 0; 0 1", or a bank as lists."""
    if weights.ndim > 2:
        return as_lists(weights)
    return "; ".join(map(" ".join, np.reshape(exact_texts(weights), weights.shape)))
