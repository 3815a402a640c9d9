"""The one property suite: whole results of random calls against the reference, by every method and width."""

import numpy as np
import pytest
from random_calls import METHODS, THEMES, random_call

import convlens as cl
from convlens.cpu.compiler import jit


@pytest.mark.parametrize("method", METHODS)
def test_random_calls_match_the_reference(machine, method):
    for number in range(60 if machine == jit.machines()[0] else 20):
        call = random_call((number, METHODS.index(method), machine.vector_bytes, machine.registers), method)
        image, weights = call.image.copy(), call.weights.copy()
        call.image.flags.writeable = call.weights.flags.writeable = False
        result = call.run()
        call.check(result)
        assert result is call.options.get("out", result)
        assert np.array_equal(call.image, image, equal_nan=image.dtype.kind == "f")
        assert np.array_equal(call.weights, weights)


@pytest.mark.parametrize("theme", THEMES)
def test_special_paths_match_the_reference_at_any_thread_count(machine, set_threads, theme):
    for number in range(20 if machine == jit.machines()[0] else 8):
        call = random_call((number, machine.vector_bytes, machine.registers), theme)
        set_threads(1)
        call.check(alone := call.run().copy())
        set_threads(3)
        assert call.run().tobytes() == alone.tobytes()


@pytest.mark.parametrize("method", METHODS)
def test_images_in_column_order_run_transposed(monkeypatch, use_machine, method):
    monkeypatch.setattr("convlens.ops.call.TRANSPOSED_FROM", 0)
    calls = (random_call((number, METHODS.index(method)), method) for number in range(20))
    for call in (each for each in calls if each.image.ndim < 4):
        call.image = np.asfortranarray(call.image)
        call.check(call.run())
    # A result that was computed along the columns lies in column order too.
    image = np.asfortranarray(np.random.default_rng(0).random((40, 50)))
    assert cl.filter2d(image, np.eye(3), method=method).flags.f_contiguous
    assert cl.filter2d(image.copy("C"), np.eye(3), method=method).flags.c_contiguous
