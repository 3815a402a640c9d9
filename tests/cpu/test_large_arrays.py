"""Arrays that no cache holds take other loads and stores, which small ones are made to take here."""

import numpy as np
import pytest

import convlens as cl
from convlens.cpu.compiler import jit
from convlens.ops import call


@pytest.fixture
def as_if_large(monkeypatch):
    """Switches to the loops for large arrays, and returns a list of their text."""

    def switch():
        texts, compile = [], jit._compile
        monkeypatch.setenv("CONVLENS_CACHE", "off")
        monkeypatch.setattr(jit, "_compile", lambda *all: texts.append(all[0].text()) or compile(*all))
        monkeypatch.setattr("convlens.cpu.planning.tuning.NONTEMPORAL_FROM_BYTES", 0)
        monkeypatch.setattr("convlens.cpu.planning.tuning.PREFETCH_FROM_BYTES", 0)
        call.forget()
        jit.compiled.cache_clear()
        return texts

    return switch


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stores_past_the_cache_write_the_same_bytes_at_any_alignment(machine, as_if_large, dtype):
    rng = np.random.default_rng(0)
    image, kernel = rng.random((12, 801)).astype(dtype), rng.random((9, 101))

    def memory_after(offset, gap):
        row = 701 * image.itemsize + gap
        memory = np.full(4 * row + 128, 255, np.uint8)
        out = np.ndarray((4, 701), dtype, memory, offset, (row, image.itemsize))
        cl.filter2d(image, kernel, padding="valid", method="fft", out=out)
        return memory.tobytes()

    layouts = [(offset, gap) for offset in (1, 4, 8, 24, 64) for gap in (0, 3, 8)]
    expected = [memory_after(*each) for each in layouts]
    texts = as_if_large()
    assert [memory_after(*each) for each in layouts] == expected
    assert any("nontemporal" in text for text in texts)


def test_prefetching_pixels_changes_no_bit(machine, as_if_large):
    rng = np.random.default_rng(0)
    x, w = rng.random((2, 9, 13, 150), np.float32), rng.random((1, 1, 150, 70), np.float32)
    expected = cl.conv2d(x, w, method="layer")
    texts = as_if_large()
    assert np.array_equal(cl.conv2d(x, w, method="layer"), expected)
    assert any("llvm.prefetch" in text for text in texts)
