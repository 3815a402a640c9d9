"""The page's settings as they arrive, and mistakes that name the field they belong beside."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class FieldError(Exception):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Lay a refusal by the library at `field`."""
    try:
        yield
    except (ValueError, TypeError, MemoryError) as error:
        # The library's messages point to options, which the page has as fields or not at all.
        message = str(error).replace(f"--{field}", field).replace('pass dtype="float64"', "rescale the weights")
        raise FieldError(field, message or "there is not enough memory") from error


class Fields:
    """Every setting is text, as it is in the page's address."""

    def __init__(self, body: bytes) -> None:
        try:
            self._values: Any = json.loads(body)
        except (ValueError, RecursionError):
            self._values = None
        if not isinstance(self._values, dict):
            raise FieldError("page", "a request must be a JSON object")

    def text(self, field: str, default: str = "") -> str:
        return _as_text(field, self._values.get(field, "")).strip() or default

    def texts(self, field: str) -> list[str]:
        values = self._values.get(field, [])
        return [_as_text(field, each) for each in (values if isinstance(values, list) else [values])]

    def place(self, field: str, count: int, default: int = 0) -> int:
        """An index under `count`. One past the end, left over from other settings, becomes the last."""
        text = self.text(field)
        return min(int(text) if text.isdecimal() and len(text) < 20 else default, count - 1)


def _as_text(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise FieldError(field, f"{field} must be text")
    return value
