"""Answers as bytes: a JSON document whose arrays follow it raw. `static/js/api.js` reads them.

The first 4 bytes give the document's length. In it, an array is {"array": type, "shape": [...], "at": offset}.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from convlens.geometry import round_up

_ALIGNMENT = 8  # JavaScript views doubles only at a multiple of their size


def packed(answer: Any) -> bytes:
    """Arrays go as bytes if they are uint8 or bool, and else as doubles, which keeps NaN and infinity."""
    payload = bytearray()

    def placed(array: Any) -> dict[str, Any]:
        kind = "u1" if array.dtype in (np.uint8, np.bool_) else "f8"
        payload.extend(bytes(-len(payload) % _ALIGNMENT))
        reference = {"array": kind, "shape": array.shape, "at": len(payload)}
        payload.extend(np.asarray(array, f"<{kind}").tobytes())
        return reference

    document = json.dumps(answer, default=placed, allow_nan=False).encode()
    document = document.ljust(round_up(4 + len(document), _ALIGNMENT) - 4)
    return b"".join([len(document).to_bytes(4, "little"), document, payload])
