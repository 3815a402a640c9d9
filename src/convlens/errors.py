"""Errors that carry the names of the arguments they are about, so that each front end can spell those its own way."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Argument(NamedTuple):
    """An argument under its Python name, with the value that a message suggests or refuses."""

    name: str
    value: object = None

    def in_python(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class InputError(ValueError):
    """Its `args` are the message in parts: texts, and the `Argument`s among them."""

    def __init__(self, *parts: str | Argument) -> None:
        super().__init__(*parts)

    def __str__(self) -> str:
        return self.worded(Argument.in_python)

    def worded(self, spell: Callable[[Argument], str]) -> str:
        return "".join(spell(part) if isinstance(part, Argument) else part for part in self.args)


def prefixed(subject: object, error: BaseException) -> InputError:
    """`error` with a file's name before it."""
    return InputError(f"{subject}: ", *(error.args if isinstance(error, InputError) else [str(error)]))
