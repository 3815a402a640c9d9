"""Every use of LLVM. Import and call this module only under `guard.guarded`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite.binding as llvm

from convlens.cpu.compiler import elf
from convlens.cpu.compiler.ir import Module
from convlens.cpu.planning.machine import Machine

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def machines() -> tuple[Machine, ...]:
    triple, cpu, features = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    host = features.flatten()
    if not triple.startswith("x86_64"):
        return (Machine(16, 32, triple, cpu, host),)
    widths = [
        (features.get("avx512bw"), Machine(64, 32, triple, cpu, host)),
        (features.get("avx2"), Machine(32, 16, triple, cpu, host + ",-avx512f")),
        (True, Machine(16, 16, triple, cpu, host + ",-avx")),
    ]
    return tuple(machine for present, machine in widths if present)


def _new_target(machine: Machine) -> Any:
    model = {"reloc": "pic", "codemodel": "small"} if elf.supports(machine) else {}
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=machine.features, opt=1, jit=True, **model
    )


# A target builds its instruction tables on first use, so modules share one.
_target = functools.cache(_new_target)


def _lower(module: Module, machine: Machine, emit: Callable[[Any, Any], Any]) -> Any:
    target = _target(machine)
    with llvm.create_context() as context, llvm.parse_assembly(module.text(), context) as parsed:
        parsed.triple, parsed.data_layout = machine.triple, str(target.target_data)
        # The loops are written as they should run, so the one pass that is needed puts variables in registers.
        with llvm.create_pipeline_tuning_options() as tuning:
            builder, passes = llvm.create_pass_builder(target, tuning), llvm.create_new_module_pass_manager()
            with builder, passes:
                passes.add_sroa_pass()
                passes.run(parsed, builder)
        return emit(target, parsed)


def machine_code(module: Module, machine: Machine) -> tuple[bytes, bool, dict[str, int]]:
    """A linked image, True and its functions' offsets; or an object file for `load`, False and offsets of 0."""
    file = _lower(module, machine, llvm.TargetMachine.emit_object)
    names = [function.name for function in module.functions]
    if elf.supports(machine) and (linked := elf.link(file, names)):
        image, offsets = linked
        return image, True, offsets
    return file, False, dict.fromkeys(names, 0)


def assembly(module: Module, machine: Machine) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return str(_lower(module, machine, llvm.TargetMachine.emit_assembly))


def load(object_file: bytes, names: Iterable[str], machine: Machine) -> tuple[dict[str, int], Callable[[], None]]:
    """Load an object file for any platform. Returns the functions' addresses, and a call that frees them."""
    context = llvm.create_context()
    empty = llvm.parse_assembly("", context)
    empty.triple = machine.triple
    engine = llvm.create_mcjit_compiler(empty, _new_target(machine))  # an engine takes its target for its own
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()

    def free() -> None:
        engine.close()
        context.close()

    return {name: int(engine.get_function_address(name)) for name in names}, free
