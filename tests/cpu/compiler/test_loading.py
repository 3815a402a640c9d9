"""Compiled code on its way into memory: from LLVM or from the disk cache, by our loader or by LLVM's."""

import ctypes
import gc
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import convlens as cl
from convlens.cpu.compiler import elf, jit, keys
from convlens.cpu.compiler.ir import INT, Module
from convlens.cpu.nn import formulas, pointwise
from convlens.cpu.runtime import launch

own_loader = pytest.mark.skipif(not elf.supports(jit.machines()[0]), reason="needs x86-64 Linux")
METHODS = ["direct", "lowrank", "fft", "layer", "winograd"]

# Prints a digest of the results, one of the machine code, the number of compilations, and whether LLVM was loaded.
CALLS = """
    import hashlib, numpy as np, convlens as cl
    from convlens.cpu.compiler import jit
    binaries, results, compilations = set(), {}, []
    load, compile = jit.Code.__init__, jit._compile
    jit.Code.__init__ = lambda self, program, machine: binaries.add(program[1]) or load(self, program, machine)
    jit._compile = lambda *both: compilations.append(0) or compile(*both)
    cl.set_threads(2)
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 256, (1, 90, 200, 3), np.uint8), rng.normal(size=(3, 3, 3, 4))
    for name in sys.argv[1:]:
        if name == "training":
            from convlens.cpu.nn import formulas, pointwise, pooling
            from convlens.geometry import Axis
            y, axes = np.float32(x), [Axis(90, 2, 2), Axis(200, 2, 2)]
            relu, pooled = pointwise.Formula(formulas.activate, 1, 1, options=("relu",)), y[:, ::2, ::2].copy()
            pointwise.Pointwise(relu, y.size, 1, jit.machines()[0])([y, y])
            pooling.Pooling("max", y.shape, *axes, jit.machines()[0]).forward(y, pooled)
            result = cl.conv2d_grad_filters(pooled, (1, 1, 3, 3), pooled)
        elif name == "depthwise":
            result = cl.conv2d(np.float32(x.repeat(8, 3)), np.float32(w[:, :, :1].repeat(6, 3)), method="layer")
        else:
            result = cl.conv2d(x, w, padding=1, dtype="float16", method=name)
        results[name] = result.tobytes()
    digests = [hashlib.sha256(repr(sorted(each)).encode()).hexdigest() for each in (results.items(), binaries)]
    print(*digests, len(compilations), "llvmlite" in sys.modules)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVLENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def expected(python, monkeypatch):
    """The two digests of a direct call with no cache."""
    with monkeypatch.context() as patch:
        patch.setenv("CONVLENS_CACHE", "off")
        return python(CALLS, "direct").split()[:2]


def test_cold_warm_and_off_give_the_same_code_and_bits_in_any_order(python, folder, monkeypatch):
    names = [*METHODS, "depthwise", "training"]
    cold, warm = python(CALLS, *names).split(), python(CALLS, *names[3:], *names[:3]).split()
    monkeypatch.setenv("CONVLENS_CACHE", "off")
    assert python(CALLS, *names[::-1]).split() == cold
    assert int(cold[2]) > len(names)
    assert warm == [*cold[:2], "0", str(not elf.supports(jit.machines()[0]))]


def test_damaged_entries_are_compiled_again_and_mended(python, folder):
    cold = python(CALLS, "direct").split()
    whole = {path: path.read_bytes() for path in folder.iterdir()}
    for n, (path, data) in enumerate(whole.items()):
        path.write_bytes(data[:-100] + b"\xcc" * 100 * (n % 2))
    assert python(CALLS, "direct").split() == cold
    assert {path: path.read_bytes() for path in folder.iterdir()} == whole


def test_eight_processes_may_race_on_an_empty_cache(python, folder, expected):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: python(CALLS, "direct").split()[:2], range(8))) == [expected] * 8
    assert {path.suffix for path in folder.iterdir()} == {".convlens"}
    assert python(CALLS, "direct").split()[:3] == [*expected, "0"]


def test_a_folder_that_cannot_be_made_is_no_error(python, folder, expected):
    folder.touch()
    assert python(CALLS, "direct").split()[:2] == expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_no_part_of_an_entry(python, folder, expected):
    limit = "\n    sys.dont_write_bytecode = True; import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))"
    assert python(limit + CALLS, "direct").split()[:2] == expected
    assert not list(folder.iterdir())


def test_nothing_is_kept_once_the_source_has_changed_under_the_process(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(keys, "installation", lambda: "edited")
        jit.compiled.__wrapped__(launch.emit, None, jit.machines()[0])
    assert not folder.exists()
    jit.compiled.__wrapped__(launch.emit, None, jit.machines()[0])
    assert len(list(folder.iterdir())) == 1


def test_a_closure_is_compiled_but_not_kept(folder):
    values, results = np.ones(100, np.float32), []

    def apply(function, *options):
        formula = pointwise.Formula(function, 1, 1, options=options)
        pointwise.Pointwise(formula, values.size, 1, jit.machines()[0])([values, values])

    for factor in (2, 3):
        apply(lambda x: [x * factor])  # noqa: B023
        results.append(values.max())
    apply(formulas.activate, "relu")
    assert results == [2, 6]
    assert all(b"lambda" not in path.read_bytes() for path in folder.glob("*"))


def _exponential(_):
    """Calls the C library."""
    module = Module()
    fn = module.function("entry", "x")
    fn.result.value = (fn.args.x.cast("sitofp", INT.floats()).intrinsic("exp") * 1000.5).cast("fptosi", INT)
    return module


def test_code_with_an_outside_symbol_is_left_to_llvm_and_freed():
    program = jit._compile(_exponential(None), jit.machines()[0])
    assert not program[2]
    for _ in range(4):
        cycle = [jit.Code(program, jit.machines()[0])]
        cycle.append(cycle)
        entry = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(cycle[0].addresses["entry"])
        assert entry(0, 0, 3) == int(math.exp(3) * 1000.5)
        assert all(code() is not None for code in jit._owned)
        del cycle
        gc.collect()


@own_loader
def test_the_loader_of_other_platforms_gives_the_same_bits(python, folder):
    own = python(CALLS, *METHODS).split()
    elsewhere = "\n    from convlens.cpu.compiler import elf; elf.supports = lambda _: False" + CALLS
    for path in folder.iterdir():
        path.unlink()
    cold, warm = (python(elsewhere, *METHODS).split() for _ in range(2))
    assert own[0] == cold[0]
    assert own[1] != cold[1]
    assert warm == [*cold[:2], "0", "True"]


@own_loader
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float16", "float64"])
def test_every_width_and_type_links_without_outside_symbols(machine, modules, dtype):
    assert cl.filter2d(np.ones((40, 90), dtype), np.ones((3, 3)), dtype=dtype).min() == 9
    assert {jit._compile(module, machine)[2] for module in modules[:]} == {True}


def _permissions(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions = line.split()[:2]
        if address in range(*(int(end, 16) for end in span.split("-"))):
            return permissions
    return "none"


@own_loader
def test_code_is_not_writable_and_its_pages_go_back():
    program = jit._compile(launch.emit(None), jit.machines()[0])
    starts = set()
    for _ in range(200):
        code = jit.Code(program, jit.machines()[0])
        starts.add(min(code.addresses.values()))
    assert _permissions(min(code.addresses.values())) == "r-xp"
    assert sum(_permissions(start) == "r-xp" for start in starts) < 10


@own_loader
def test_a_warm_start_imports_nothing_slow(python, folder):
    program = """
        import numpy
        before = set(sys.modules)
        from convlens.cpu.compiler import jit
        from convlens.cpu.runtime import cores, launch
        jit.compiled(launch.emit, None, jit.machines()[0]), cores.default_threads()
        print(*set(sys.modules) - before)
    """
    assert "llvmlite" in python(program).split()
    assert not {"llvmlite", "platformdirs", "hashlib", "pathlib", "tempfile"} & set(python(program).split())
