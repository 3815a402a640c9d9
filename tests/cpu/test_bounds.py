"""Generated code stays inside its arrays: each lies against a page that may not be touched."""

import sys

import pytest
from random_calls import METHODS, THEMES

GUARDS = """
    import ctypes, mmap
    import numpy as np
    from random_calls import random_call
    from convlens.cpu import dispatch
    from convlens.cpu.compiler import jit
    from convlens.cpu.planning import tuning
    from convlens.ops.call import forget
    from convlens.cpu.runtime import pool

    def guarded(size, at_end):
        inner = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
        for guard in (0, inner + mmap.PAGESIZE):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), mmap.PAGESIZE, 0) == 0
        return memory[mmap.PAGESIZE + (inner - size) * at_end :][:size]

    def moved(array, at_end):
        if not isinstance(array, np.ndarray):
            return array
        low, high = np.lib.array_utils.byte_bounds(array)
        copy = np.ndarray(array.shape, array.dtype, guarded(high - low, at_end), array.ctypes.data - low, array.strides)
        copy[...] = array
        return copy

    # The engine's own memory is guarded too, and starts as NaN, so that a use of stale values shows.
    def run(self, weights, dimensions, source, target):
        size = -(-self.scratch_bytes // 64) * 64
        room = tuning.SCRATCH_BYTES + 8 * tuning.MOST_OFFSETS + 3 * mmap.PAGESIZE
        whole = np.frombuffer(mmap.mmap(-1, room), np.uint8)
        start = mmap.PAGESIZE + (-size % mmap.PAGESIZE) * at_end
        for guard in (0, -(-(start + size) // mmap.PAGESIZE) * mmap.PAGESIZE):
            if guard < tuning.SCRATCH_BYTES:  # the list of terms lies there
                assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + guard), mmap.PAGESIZE, 0) == 0
        whole[start : start + size] = 255
        pool._this_thread.scratch = whole[start:]
        with pool.alone():
            return unguarded_run(self, weights, dimensions, source, target)

    using, unguarded_run, at_end = pool.Tasks.using, pool.Tasks.run, False
    pool.Tasks.run = run
    pool.Tasks.using = lambda self, weights: using(self, moved(weights, at_end))
    jit.aligned = dispatch.aligned = lambda size: guarded(size, at_end)
"""
CALLS = """
    for width, machine in enumerate(jit.machines()):
        dispatch.host = lambda: machine
        forget()
        for seed in range(int(sys.argv[2]) // (3 if width else 1)):
            call = random_call((seed, width, len(sys.argv[1])), sys.argv[1])
            tuning.PREFETCH_FROM_BYTES = 0 if seed % 2 else 1 << 60
            print(call.seed, flush=True)
            at_end = True
            result = call.run()
            for at_end in (False, True):
                call.image, call.weights = moved(call.image, at_end), moved(call.weights, at_end)
                call.options["out"] = moved(result, at_end)
                call.options["out"][...] = 0
                call.check(call.run())
    print("inside")
"""
GRADIENTS = """
    from random_gradients import random_layer

    for width, machine in enumerate(jit.machines()):
        dispatch.host = lambda: machine
        forget()
        for seed in range(8 if width else 24):
            layer = random_layer((seed, width))
            print(layer.seed, flush=True)
            for at_end in (False, True):
                layer.x, layer.grad = moved(layer.x, at_end), moved(layer.grad, at_end)
                layer.check(*layer.gradients())
    print("inside")
"""

GIANTS = """
    import convlens as cl
    from reference import assert_accurate, reference
    from convlens.cpu.planning import tiles

    # With no room, a small kernel is tiled as a giant one is.
    tiles.FEW_TERMS = tiles.SCRATCH_BYTES = 0
    rng, tiled, largest_tile = np.random.default_rng(0), set(), tiles.largest_tile
    tiles.largest_tile = lambda problem: tiled.add(largest_tile(problem)) or largest_tile(problem)
    steps = [((9, 20), (1, 1)), ((1, 7), (2, 1)), ((2, 1), (1, 17)), ((3, 6), (3, 4))]
    for n, (strides, dilations) in enumerate(steps * 3):
        at_end, method = n % 2, ["direct", "lowrank"][n // 2 % 2 ^ n // 4 % 2]
        x = rng.integers(-99, 99, (1, 30, 150, 1 + 2 * (n // 8))).astype(["f4", "i2", "f8"][n % 3])
        w = rng.random((9, 2)) @ rng.random((2, 40))
        options = {"padding": "same", "border": "reflect", "strides": strides, "dilations": dilations}
        result = cl.filter2d(moved(x[0], at_end), w, method=method, **options)
        assert_accurate(result[None], *reference(x, w[..., None, None].repeat(x.shape[3], 3), **options), result.dtype)
    print((1, 0) in tiled)
"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


@pytest.mark.parametrize("method", [*METHODS[1:], *THEMES])
def test_no_loop_steps_outside(python, method):
    assert python(GUARDS + CALLS, method, 15 if method in THEMES else 30).endswith("inside\n")


def test_no_giant_window_steps_outside(python):
    assert python(GUARDS + GIANTS) == "True\n"


def test_no_gradient_steps_outside(python):
    assert python(GUARDS + GRADIENTS).endswith("inside\n")
