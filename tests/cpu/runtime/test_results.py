"""A dropped result's memory serves the next call, and never one that is still in use."""

import copy
import os
import pickle
import time
import weakref

import numpy as np
import pytest

import convlens as cl
from convlens.cpu.runtime import results

IMAGE = np.broadcast_to(np.ones(3000, np.float32), (3000, 3000))


def test_a_dropped_result_is_reused():
    first = cl.filter2d(IMAGE, [1])
    block = weakref.ref(first.base.base._ticket.block)
    del first
    second = cl.filter2d(IMAGE, [2])
    assert second.base.base._ticket.block is block()
    assert (second == 2).all()


def test_any_view_keeps_its_values():
    holders = [
        lambda result: result[5:, ::2].T,
        lambda result: np.asarray(memoryview(result)),
        lambda result: np.ma.array(result.view(np.recarray).view(np.ndarray)),
        lambda result: np.from_dlpack(result),
        lambda result: pickle.loads(pickle.dumps(result, 5)),
        copy.deepcopy,
    ]
    for hold in holders:
        view = hold(cl.filter2d(IMAGE, [1]))
        assert (cl.filter2d(IMAGE, [2]) == 2).all()
        assert (view == 1).all()


def test_the_spare_goes_back_to_the_system(monkeypatch):
    monkeypatch.setattr(results, "SPARE_SECONDS", 0.01)
    block = weakref.ref(cl.filter2d(IMAGE, [1]).base.base._ticket.block)
    for _ in range(3000):
        time.sleep(0.01 if block() is not None else 0)
    assert block() is None


def test_a_result_of_another_size_frees_the_spare():
    block = weakref.ref(cl.filter2d(IMAGE, [1]).base.base._ticket.block)
    assert cl.conv(IMAGE, np.ones((2, 1, 1))).shape == (3000, 3000, 2)
    assert block() is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_frees_an_inherited_result(python):
    program = """
        import os, weakref, numpy as np, convlens as cl
        result = cl.filter2d(np.ones((3000, 3000), np.float32), [1])
        block = weakref.ref(result.base.base._ticket.block)
        if (child := os.fork()) == 0:
            del result
            os._exit(block() is not None)
        print(os.waitpid(child, 0)[1])
    """
    assert python(program) == "0\n"
