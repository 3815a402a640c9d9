"""Machine code for emitted modules, from the disk cache or from LLVM, bound to its run-time settings."""

from __future__ import annotations

import ctypes
import functools
import marshal
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from convlens.cpu.compiler import cache, keys, pages
from convlens.cpu.compiler.guard import guarded
from convlens.cpu.planning.machine import Machine

if TYPE_CHECKING:
    from types import ModuleType

    from numpy.typing import NDArray

    from convlens.cpu.compiler.ir import Module

CACHED_MODULES = 128
# An array's address comes first behind its object's header. NumPy's C API fixes that.
DATA_OFFSET = object.__basicsize__

Spec = TypeVar("Spec", bound=Hashable)
Settings: TypeAlias = "Mapping[str, int | NDArray[Any] | Bound]"
# A module's fields, and then all that `backend.machine_code` returns.
Program: TypeAlias = "tuple[tuple[str, ...], bytes, bool, dict[str, int]]"

# How to free each `Code`, which the first load after its death does. A finalizer would not do: it may run in any
# thread, and Python drops a Ctrl-C that arrives inside one.
_owned: dict[weakref.ref[Code], Callable[[], object]] = {}


@functools.cache
def _backend() -> ModuleType:
    """Importing LLVM takes longer than most jobs, so a warm cache does without it."""
    from convlens.cpu.compiler import backend

    return backend


def _stored(key: bytes | None) -> Any:
    entry = cache.read(key) if key else None
    return marshal.loads(entry) if entry else None


def _store(key: bytes | None, make: Callable[[], Any]) -> Any:
    """Make a value with LLVM, and keep it unless the source has changed since it was imported."""

    def work() -> Any:
        value = make()
        if key and cache.folder() and keys.installation() == keys.IMPORTED:
            cache.write(key, marshal.dumps(value, 2))  # later versions' bytes depend on reference counts
        return value

    return guarded(work)


@functools.cache
def machines() -> tuple[Machine, ...]:
    """Every vector width that the host can run, widest first."""
    key = keys.host_key()
    found = _stored(key) or _store(key, lambda: [tuple(machine) for machine in _backend().machines()])
    return tuple(Machine(*fields) for fields in found)


def assembly(module: Module, machine: Machine) -> str:
    """The module's instructions for any machine, to be read or tested."""
    return guarded(lambda: str(_backend().assembly(module, machine)))


def _compile(module: Module, machine: Machine) -> Program:
    binary, linked, offsets = _backend().machine_code(module, machine)
    return tuple(module.fields), binary, linked, offsets


def _free_dead_code() -> None:
    for code in _owned.copy():
        if code() is None and (free := _owned.pop(code, None)):
            free()


class Code:
    """A module's machine code, which lives as long as this object."""

    addresses: dict[str, int]

    def __init__(self, program: Program, machine: Machine) -> None:
        _free_dead_code()
        self.fields, binary, linked, offsets = program
        if linked:
            start, free = pages.load(binary)
            self.addresses = {name: start + offset for name, offset in offsets.items()}
        else:
            self.addresses, free_in_llvm = guarded(lambda: _backend().load(binary, offsets, machine))
            free = functools.partial(guarded, free_in_llvm)
        _owned[weakref.ref(self)] = free

    def bind(self, settings: Settings) -> Bound:
        """Lay out the settings that the code reads; an array or bound code is given by its address."""
        values = [settings[name] for name in self.fields]
        numbers = [
            value.job if isinstance(value, Bound) else address(value) if isinstance(value, np.ndarray) else value
            for value in values
        ]
        record = np.array([self.addresses.get("entry", 0), *numbers], np.int64)
        return Bound(self, address(record) + 8, (record, values))


class Bound(NamedTuple):
    """Code with its settings. The word before `job` is the address of the function named "entry"."""

    code: Code
    job: int
    kept_alive: object


def address(array: NDArray[Any]) -> int:
    """`array.ctypes.data` in a fifth of its time."""
    return ctypes.c_size_t.from_address(id(array) + DATA_OFFSET).value


def aligned(size: int) -> NDArray[np.uint8]:
    """Uninitialised bytes that start on a cache line."""
    memory = np.empty(size + 64, np.uint8)
    start = -address(memory) % 64
    return memory[start : start + size]


@functools.lru_cache(CACHED_MODULES)
def compiled(emit: Callable[[Spec], Module], spec: Spec, machine: Machine) -> Code:
    """The code of `emit(spec)`, which must depend on nothing but the spec.

    It is kept on disk if `keys.key` can name the function and all of the spec.
    """
    key = keys.key(emit, spec, machine)
    return Code(_stored(key) or _store(key, functools.partial(_compile, emit(spec), machine)), machine)
