"""What the loops compile to, and how often."""

import gc
import re
import weakref

import numpy as np
import pytest

import convlens as cl
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Module
from convlens.cpu.nn.pooling import Pooling
from convlens.cpu.planning.machine import Machine
from convlens.geometry import Axis

TARGETS = {
    "ARM64": (Machine(16, 32, "aarch64-unknown-linux-gnu", "generic", "+neon"), r"fmla\s+v\d+\.4s"),
    "Apple": (Machine(16, 32, "arm64-apple-darwin", "apple-m1", ""), r"fmla(\.4s|\s+v\d+\.4s)"),
    "AVX2": (Machine(32, 16, "x86_64-unknown-linux-gnu", "haswell", ""), r"vfn?m(add|sub)\d+ps.*%ymm"),
    "AVX-512": (Machine(64, 32, "x86_64-unknown-linux-gnu", "skylake-avx512", ""), r"vfn?m(add|sub)\d+ps.*%zmm"),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("method", ["direct", "lowrank", "fft", "layer", "winograd"])
def test_each_target_gets_vector_multiply_adds(use_machine, modules, target, method):
    machine, instruction = TARGETS[target]
    use_machine(jit.machines()[0]._replace(vector_bytes=machine.vector_bytes, registers=machine.registers))
    x, w = np.ones((1, 40, 200, 3), np.uint8), np.ones((3, 3, 3, 16))
    assert cl.conv2d(x, w, padding=1, dtype="float16", method=method).max() == 27
    text = "\n".join(jit.assembly(module, machine) for module in modules)
    assert len(re.findall(instruction, text)) >= 8  # two pipes, four cycles deep
    assert not re.search(r"fn?madd\s+[sd]\d|vfn?madd\d+s[sd]", text)
    own = {function.name for module in modules for function in module.functions}
    assert set(re.findall(r"(?:\tbl\t|callq\t|movabsq\t\$)_?([a-z_]\w*)", text)) <= own


def test_a_bank_shares_each_load_of_pixels(modules):
    cl.conv(np.ones((100, 600), np.float32), np.random.default_rng(0).random((4, 3, 3)), method="direct")
    (text,) = [module.text() for module in modules if "%target_filter" in module.text()]
    vectors = [line for line in text.splitlines() if re.search(r"load <\d+ x i32>", line)]
    assert text.count("@llvm.fmuladd") >= 4 * len(vectors) > 0


def test_new_weights_and_image_sizes_compile_nothing(modules, set_threads):
    set_threads(1)
    rng = np.random.default_rng(0)
    for step, size in enumerate([(300, 400), (301, 777), (1000, 350), (64, 2000)]):
        cl.filter2d(rng.random(size, np.float32), rng.random((5, 5)))
        cl.conv2d(rng.random((4, *size, 2), np.float32), rng.random((2, 2, 2, 16)), method="layer")
        first = len(modules) if step == 0 else first  # noqa: F821
    assert len(modules) == first


@pytest.mark.parametrize("largest", [True, False])
def test_large_pools_share_one_loop(modules, set_threads, largest):
    set_threads(1)
    x = np.random.default_rng(0).normal(size=(2, 96, 96, 3)).astype(np.float32)
    for side in (4, 32, 96):
        axis, windows = Axis(96, side, side), x.reshape(2, 96 // side, side, 96 // side, side, 3)
        pooled = np.empty((len(x), axis.out, axis.out, x.shape[3]), np.float32)
        Pooling("max" if largest else "sum", x.shape, axis, axis, jit.machines()[0]).forward(x, pooled)
        np.testing.assert_allclose(pooled, (np.max if largest else np.sum)(windows, axis=(2, 4)), atol=1e-3)
    assert len(modules) == 1


def test_the_cache_of_compiled_loops_is_bounded():
    def emit(number):
        module = Module()
        module.function("entry", "").result.value = number
        return module

    codes = [weakref.ref(jit.compiled(emit, n, jit.machines()[0])) for n in range(jit.CACHED_MODULES + 20)]
    gc.collect()
    assert sum(code() is not None for code in codes) == jit.CACHED_MODULES
    jit.compiled(emit, -1, jit.machines()[0])
    assert sum(code() is None for code in jit._owned) < 10
