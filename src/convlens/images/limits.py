"""Size limits, which are checked before a picture is decoded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from convlens.errors import InputError

MAX_PIXELS = 500_000_000
_VALUES_A_PIXEL = 4

_own_limit: ContextVar[int | None] = ContextVar("pixel limit", default=None)
_on_size: ContextVar[Callable[[int, int], None] | None] = ContextVar("on size", default=None)


class RefusedError(InputError):
    """A file that is sound, but that convlens does not read. The message goes after the file's name."""


@contextmanager
def pixel_limit(most: int) -> Iterator[None]:
    """Another limit than `MAX_PIXELS`, for this thread alone."""
    token = _own_limit.set(most)
    try:
        yield
    finally:
        _own_limit.reset(token)


@contextmanager
def on_size_check(callback: Callable[[int, int], None]) -> Iterator[None]:
    """In this thread, `callback` gets each picture's pixel and channel count before memory is taken for it."""
    token = _on_size.set(callback)
    try:
        yield
    finally:
        _on_size.reset(token)


def check_stack_size(values: int, what: str = "the stack") -> None:
    if values > (most := _VALUES_A_PIXEL * (_own_limit.get() or MAX_PIXELS)):
        raise RefusedError(f"{what} has {values:,} values, over the limit of {most:,}")


def check_size(height: int, width: int, channels: int = 1, what: str = "the picture") -> None:
    pixels = _own_limit.get() or MAX_PIXELS
    if height * width > pixels:
        raise RefusedError(f"{what} has {height} x {width} pixels, over the limit of {pixels // 10**6} megapixels")
    if height * width * channels > (values := _VALUES_A_PIXEL * pixels):
        raise RefusedError(f"{what} has {height} x {width} x {channels} values, over the limit of {values:,}")
    if callback := _on_size.get():
        callback(height * width, channels)
