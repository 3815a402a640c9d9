"""The page's settings as they arrive, and errors that name the field to show them at."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from convlens.errors import Argument, parts_of, worded

# The page's fields for the arguments of `conv`.
FIELD_OF_ARGUMENT = {
    "padding": "padding",
    "strides": "stride",
    "dilations": "dilation",
    "border": "border",
    "fill": "fill",
}


class FieldError(Exception):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def field_errors(field: str) -> Iterator[None]:
    """Turn the library's refusal into an error of the first field that it names, or else of `field`."""
    try:
        yield
    except (ValueError, TypeError, MemoryError) as error:
        parts = parts_of(error)
        named = (FIELD_OF_ARGUMENT.get(part.name) for part in parts if isinstance(part, Argument))
        raise FieldError(next(filter(None, named), field), worded(parts, _on_page)) from error


def _on_page(argument: Argument) -> str:
    if argument.name not in FIELD_OF_ARGUMENT:
        return argument.in_python()
    field = FIELD_OF_ARGUMENT[argument.name]
    return field if argument.value is None else f"{field} {argument.typed_value()}"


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
        """An index under `count`. A larger one, as after a change to a smaller bank, is clamped."""
        text = self.text(field)
        return min(int(text) if text.isdecimal() and len(text) < 20 else default, count - 1)


def _as_text(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise FieldError(field, f"{field} must be text")
    return value
