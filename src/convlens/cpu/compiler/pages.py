"""Puts a linked image into executable memory, on Linux. No page is ever writable and executable at once."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable

PROT_READ, PROT_WRITE, PROT_EXEC = 1, 2, 4
MAP_PRIVATE, MAP_ANONYMOUS, MAP_POPULATE = 0x2, 0x20, 0x8000
MAP_FAILED = -1


@functools.cache
def _libc() -> ctypes.CDLL:
    # An `mmap.mmap` would be unmapped as Python ends, perhaps under a daemon thread that still runs it.
    libc = ctypes.CDLL(None, use_errno=True)
    span = (ctypes.c_void_p, ctypes.c_size_t)
    libc.mmap.argtypes, libc.mmap.restype = [*span, *[ctypes.c_int] * 3, ctypes.c_long], ctypes.c_ssize_t
    libc.mprotect.argtypes, libc.munmap.argtypes = [*span, ctypes.c_int], span
    return libc


def _refusal() -> OSError:
    number = ctypes.get_errno()
    return OSError(number, f"the system gives no executable memory for compiled code: {os.strerror(number)}")


def load(image: bytes) -> tuple[int, Callable[[], object]]:
    """The address of an executable copy, and a call that frees it."""
    libc, size = _libc(), len(image)
    start = libc.mmap(None, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)
    if start == MAP_FAILED:
        raise _refusal()
    free = functools.partial(libc.munmap, start, size)
    ctypes.memmove(start, image, size)
    if libc.mprotect(start, size, PROT_READ | PROT_EXEC):
        error = _refusal()
        free()
        raise error
    return start, free
