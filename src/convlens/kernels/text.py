"""A kernel written out as text."""

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.cells import Row, plain_signs, read_rows


def read_text(text: str) -> NDArray[np.float64]:
    """The weights in `text`: commas or spaces part cells, semicolons and line ends part rows."""
    rows = [
        Row(number, row.replace(",", " ").split())
        for number, line in enumerate(plain_signs(text).splitlines(), 1)
        for row in line.split(";")
        if row.strip()
    ]
    return read_rows(rows)
