"""Keys for the disk cache: all that compiled code depends on, found without LLVM and without emitting anything."""

from __future__ import annotations

import enum
import os
import struct
import sys
from collections.abc import Iterator
from importlib.util import find_spec, source_hash
from types import FunctionType
from typing import Any

import numpy as np

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# With the package's top-level modules, these are all that an emitter may import.
LAYERS = ("cpu", "plan")
# An installation that was stripped of its source has bytecode in its place.
CODE_SUFFIXES = (".py", ".pyc", ".so", ".dylib", ".dll")
CPU_FIELDS = (b"vendor_id", b"cpu family", b"model", b"stepping", b"flags")


class _NoKeyError(Exception):
    """A value cannot be told from every other by its text."""


def _stamps(folder: str, deep: bool) -> Iterator[tuple[str, int, int, int]]:
    """The change time shows an edit even where a tool puts the modification time back."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                if deep and entry.name != "__pycache__":
                    yield from _stamps(entry.path, deep)
            elif entry.name.endswith(CODE_SUFFIXES) and not entry.name.startswith("."):
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def installation() -> str | None:
    """A digest of the files of our source and of LLVM, as they are now; None if they are no plain files."""
    llvmlite = find_spec("llvmlite")
    if not llvmlite or not llvmlite.origin:
        return None
    try:
        os.stat(__file__)
        stamps = [*_stamps(PACKAGE, False), *_stamps(os.path.join(os.path.dirname(llvmlite.origin), "binding"), False)]
        for layer in LAYERS:
            stamps += _stamps(os.path.join(PACKAGE, layer), True)
    except OSError:
        return None
    return source_hash(ascii((sorted(stamps), sys.version, np.__version__)).encode()).hex()


# Taken as the source is imported, since the files may be replaced under a running process.
IMPORTED = installation()


def _name(value: Any) -> str:
    """Of a function or class whose source is part of the digest, and that its name alone identifies."""
    module, name = str(value.__module__), value.__qualname__
    home = sys.modules.get(module)
    top_level = getattr(home, "__package__", None) == "convlens"
    covered = top_level or f"{module}.".startswith(tuple(f"convlens.{layer}." for layer in LAYERS))
    if not covered or getattr(home, name, None) is not value:
        raise _NoKeyError
    return f"{module}.{name}"


def _text(value: Any) -> str:
    """Unlike `==`, this tells 1 from True and 1.0, 0.0 from -0.0, and one named tuple's class from another's."""
    kind = type(value)
    if value is None or kind in (int, bool, str, bytes, range):
        return ascii(value)
    if kind is float:
        return f"float({struct.pack('<d', value).hex()})"
    if isinstance(value, tuple) and not getattr(value, "__dict__", None):
        return f"{'' if kind is tuple else _name(kind)}({','.join(map(_text, value))})"
    if isinstance(value, np.dtype) and value.kind in "biufc":
        return f"dtype({value.str},{value.type.__name__})"
    if isinstance(value, np.generic):
        return f"scalar({_text(value.dtype)},{value.tobytes().hex()})"
    if isinstance(value, enum.Enum):
        return f"{_name(kind)}[{_text(value.value)}]"
    if isinstance(value, type) and value.__module__ == "numpy":
        return f"numpy.{value.__qualname__}"
    if isinstance(value, (FunctionType, type)):
        return _name(value)
    raise _NoKeyError


def key(*parts: object) -> bytes | None:
    """Different parts give different keys. None if a part has no sure name, as a closure has none."""
    try:
        return f"{IMPORTED}{_text(parts)}".encode() if IMPORTED else None
    except _NoKeyError:
        return None


def host_key() -> bytes | None:
    """The key of this CPU's description; None where the system does not list its features as x86 Linux does."""
    try:
        with open("/proc/cpuinfo", "rb", buffering=0) as file:
            first = file.read(16384).partition(b"\n\n")[0]  # one read: the system is slow to list every core
    except OSError:
        return None
    lines = tuple(line for line in first.splitlines() if line.partition(b":")[0].strip() in CPU_FIELDS)
    # NumPy has asked the CPU itself, which under an emulator or Valgrind is not the one that the system lists.
    seen = getattr(sys.modules.get("numpy._core._multiarray_umath"), "__cpu_features__", {})
    usable = " ".join(name for name, present in seen.items() if present)
    return key("host", lines, usable) if len(lines) == len(CPU_FIELDS) else None
