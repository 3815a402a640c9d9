"""The page's settings as they arrive, and errors that name the field to show them at."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from convlens.errors import Argument, parts_of, worded

# The page's fields for the library's arguments.
FIELD_OF_ARGUMENT = {
    "padding": "padding",
    "strides": "stride",
    "dilations": "dilation",
    "border": "border",
    "fill": "fill",
    "layer": "layer",
    "mean": "mean",
    "std": "std",
    "input_size": "input",
}
_VIEW_OF_WORKFLOW = {"maps_file": "Maps"}


class FieldError(Exception):
    """`details` go to the page with the message: `also` lists more fields to mark, and `cells` a matrix's bad ones."""

    def __init__(self, field: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.field, self.details = field, details


@contextmanager
def field_errors(field: str, names: Mapping[Path, str] | None = None) -> Iterator[None]:
    """Turn the library's refusal into an error of the first field that it names, or else of `field`.

    `names` are what the user calls the files that have temporary paths here.
    """
    try:
        yield
    except (ValueError, TypeError, MemoryError, OSError) as error:
        parts = parts_of(error)
        named = (FIELD_OF_ARGUMENT.get(part.name) for part in parts if isinstance(part, Argument))
        message = worded(parts, _on_page)
        for path, name in (names or {}).items():
            message = message.replace(str(path), name)
        raise FieldError(next(filter(None, named), field), message) from error


def _on_page(argument: Argument) -> str:
    if argument.name not in FIELD_OF_ARGUMENT:
        return _VIEW_OF_WORKFLOW.get(argument.name) or argument.in_python()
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
