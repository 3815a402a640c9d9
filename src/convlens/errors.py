"""Errors that carry the names of the arguments they are about, so that each front end can spell those its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

# What bad input or a failing disk raises. Anything else is a bug, and keeps its traceback.
USER_ERRORS = (ValueError, TypeError, OSError, MemoryError)


class Argument(NamedTuple):
    """An argument or a workflow under its Python name, with the value that a message suggests or refuses."""

    name: str
    value: object = None

    def in_python(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"

    def typed_value(self) -> str:
        """The value as a user types it outside Python: "same", or "2,3"."""
        return _typed(self.value)


def _typed(value: object) -> str:
    return ",".join(map(_typed, value)) if isinstance(value, tuple) else str(value)


Part: TypeAlias = str | Argument
Spelling: TypeAlias = Callable[[Argument], str]


def worded(parts: tuple[Part, ...], spell: Spelling) -> str:
    return "".join(spell(part) if isinstance(part, Argument) else part for part in parts)


class Message(str):
    """A text in Python's spelling that keeps its `parts`, for a front end with another spelling."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Message:
        message = super().__new__(cls, worded(parts, Argument.in_python))
        message.parts = parts
        return message


class ArgumentError(Exception):
    """Its `args` are the message in parts: texts, and the `Argument`s among them."""

    def __init__(self, *parts: Part) -> None:
        super().__init__(*parts)

    def __str__(self) -> str:
        return worded(self.args, Argument.in_python)


class InputError(ArgumentError, ValueError):
    pass


class InputTypeError(ArgumentError, TypeError):
    pass


def parts_of(error: BaseException) -> tuple[Part, ...]:
    """Any error's message."""
    if isinstance(error, ArgumentError):
        return error.args
    if isinstance(error, OSError) and error.filename is not None:
        return (f"{error.filename}: {error.strerror}",)
    if isinstance(error, MemoryError):
        return (str(error) or "there is not enough memory",)
    return (str(error),)


def reworded(error: BaseException, *parts: Part) -> Exception:
    """An error of the same built-in kind, with another message."""
    if isinstance(error, MemoryError):
        return MemoryError(worded(parts, Argument.in_python))
    return InputTypeError(*parts) if isinstance(error, TypeError) else InputError(*parts)


def prefixed(subject: object, error: BaseException) -> Exception:
    """`error` with a file's name before it."""
    return reworded(error, f"{subject}: ", *parts_of(error))


@contextmanager
def about(subject: object | None) -> Iterator[None]:
    """Put a file's name, if there is one, before an error in the work on its content."""
    try:
        yield
    except (ValueError, TypeError, MemoryError) as error:
        if subject is None:
            raise
        raise prefixed(subject, error) from error


def printable(text: str) -> str:
    """`text` with line ends and terminal controls, which a file name may hold, spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
