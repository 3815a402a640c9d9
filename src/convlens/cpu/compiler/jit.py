"""Compiles emitted modules with llvmlite, and binds them to their run-time settings."""

from __future__ import annotations

import _thread
import atexit
import functools
import os
import queue
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from convlens.cpu.compiler.ir import Module
from convlens.cpu.planning.machine import Machine

CACHED_MODULES = 128

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Spec = TypeVar("Spec", bound=Hashable)
Settings: TypeAlias = "Mapping[str, int | NDArray[Any] | Bound]"

# Every use of LLVM holds this lock, and so does a fork, so that no child inherits LLVM in mid-call.
_lock = threading.RLock()
# Each `Code` and its LLVM objects, which the first compilation after its death frees. A finalizer would not do:
# it may run in any thread, and Python drops a Ctrl-C that arrives inside one.
_owned: list[tuple[weakref.ref[Code], list[Any]]] = []


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_renew_lock
    )


class _ExitGuard:
    """Takes the lock for good, since the process would crash if it ended with a daemon thread inside LLVM."""

    def __del__(self) -> None:
        if not threading.main_thread().is_alive():  # else `multiprocessing` has cleared the handlers in a child
            _lock.acquire()


# `atexit` drops its arguments only after the last handler, and any handler may still wait for a compilation.
atexit.register(id, _ExitGuard())


def _uninterrupted(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run on another thread than the main one: Ctrl-C inside llvmlite can leak its lock, or free twice."""

    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        outcome: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def work() -> None:
            try:
                outcome.put(function(*args, **kwargs))
            except Exception as error:
                outcome.put(error)

        try:
            if sys.is_finalizing():  # Python 3.11 would start a thread, and never run it
                work()
            else:  # a `threading.Thread` has a finalizer
                _thread.start_new_thread(work, ())
        except RuntimeError:  # no thread can start, as at exit
            work()
        result: Result = outcome.get()
        if isinstance(result, Exception):
            raise result
        return result

    return run


@functools.cache
@_uninterrupted
def machines() -> tuple[Machine, ...]:
    """Every vector width that the host can run, widest first."""
    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple, cpu, features = (llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features())
    host = features.flatten()
    if not triple.startswith("x86_64"):
        return (Machine(16, 32, triple, cpu, host),)
    widths = [
        (features.get("avx512bw"), Machine(64, 32, triple, cpu, host)),
        (features.get("avx2"), Machine(32, 16, triple, cpu, host + ",-avx512f")),
        (True, Machine(16, 16, triple, cpu, host + ",-avx")),
    ]
    return tuple(machine for present, machine in widths if present)


def _lower(module: Module, machine: Machine, context: Any) -> tuple[Any, Any]:
    target = llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=machine.features, opt=1, jit=True
    )
    parsed = llvm.parse_assembly(module.text(), context)
    parsed.triple = machine.triple
    # The loops are written as they should run, so the one pass that is needed puts variables in registers.
    with llvm.create_pipeline_tuning_options() as tuning:
        builder, passes = llvm.create_pass_builder(target, tuning), llvm.create_new_module_pass_manager()
        with builder, passes:
            passes.add_sroa_pass()
            passes.run(parsed, builder)
    return parsed, target


def assembly(module: Module, machine: Machine) -> str:
    """The module's instructions for any machine, to be read or tested."""
    with _lock, llvm.create_context() as context:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        parsed, target = _lower(module, machine, context)
        with parsed, target:
            return str(target.emit_assembly(parsed))


class Code:
    """A module's machine code, which lives as long as this object."""

    def __init__(self, module: Module, machine: Machine) -> None:
        owned: list[Any] = []
        self.fields = tuple(module.fields)
        with _lock:
            for code, objects in _owned:
                while code() is None and objects:
                    objects.pop().close()
            _owned[:] = [*(entry for entry in _owned if entry[1]), (weakref.ref(self), owned)]
            context = llvm.create_context()
            owned.append(context)
            engine = llvm.create_mcjit_compiler(*_lower(module, machine, context))
            owned.append(engine)
            engine.finalize_object()
            self.addresses = {fn.name: int(engine.get_function_address(fn.name)) for fn in module.functions}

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
    return array.ctypes.data


def aligned(size: int) -> NDArray[np.uint8]:
    """Uninitialised bytes that start on a cache line."""
    memory = np.empty(size + 64, np.uint8)
    start = -address(memory) % 64
    return memory[start : start + size]


@functools.lru_cache(CACHED_MODULES)
def compiled(emit: Callable[[Spec], Module], spec: Spec, machine: Machine) -> Code:
    return _uninterrupted(Code)(emit(spec), machine)
