"""A user's mistake as one line on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from convlens.errors import Argument, InputError, prefixed

MISTAKES = (ValueError, TypeError, OSError, MemoryError, typer.TyperException)


def report(error: BaseException) -> None:
    print(f"convlens: {printable(_describe(error))}", file=sys.stderr)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name before an error in the work on its pixels."""
    try:
        yield
    except InputError as error:
        raise prefixed(path, error) from error
    except (ValueError, TypeError, MemoryError) as error:
        raise ValueError(f"{path}: {_describe(error)}") from error


def printable(text: str) -> str:
    """`text` with line ends and terminal controls, which a file name may hold, spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _as_option(argument: Argument) -> str:
    return f"--{argument.name}" if argument.value is None else f"--{argument.name} {argument.value}"


def _describe(error: BaseException) -> str:
    if isinstance(error, InputError):
        return error.worded(_as_option)
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return str(error) or "out of memory"
    return str(error)
