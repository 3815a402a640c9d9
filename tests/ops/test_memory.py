"""After the first call: the result, up to 16 MB a thread, and a small multiple of the weights."""

import sys
import tracemalloc

import numpy as np
import pytest

import convlens as cl

PROGRAM = """
    import numpy as np, convlens as cl

    def memory(field):
        return int(next(line for line in open("/proc/self/status") if line.startswith(field)).split()[1]) << 10

    cl.set_threads(2)
    image, weights, function, options = eval(sys.argv[1])
    function(image[:, :300] if image.ndim < 4 else image[:1], weights, **options)
    open("/proc/self/clear_refs", "w").write("5")
    before = memory("VmRSS")
    result = function(image, weights, **options)
    print(memory("VmHWM") - before - result.nbytes - 8 * weights.nbytes, result[(*(n // 2 for n in result.shape),)])
"""
CALLS = {
    "no patches unfolded": ("np.ones((2048, 2048), 'f4'), np.ones((63, 63)), cl.filter2d, {}", 3969),
    "no padded copy, ten times 4K": ("np.ones((6831, 12143), 'f4'), np.eye(7), cl.filter2d, {}", 7),
    "no float copy": ("np.ones((4000, 4000, 3), 'u1'), np.eye(5), cl.filter2d, dict(dtype='u1')", 5),
    "a reversed, swapped view": ("np.ones((4000, 4000), '>f4').T[::-1], np.eye(3), cl.filter2d, {}", 3),
    "fft": ("np.ones((4000, 4000), 'f4'), np.eye(127), cl.filter2d, dict(method='fft')", 127),
    "a large bank": ("np.ones((400, 500), 'f4'), np.ones((99, 63, 63), 'f4'), cl.conv, dict(method='fft')", 3969),
    "interpolation": ("np.ones((4000, 4000), 'f4'), np.eye(5), cl.filter2d, dict(nan='interpolate')", 5),
    "wide dilation": ("np.ones((4000, 4000), 'f4'), np.eye(3), cl.filter2d, dict(dilations=1900)", 3),
    "a dilated fft": ("np.ones((900, 900), 'f4'), np.eye(31), cl.filter2d, dict(dilations=64, method='fft')", 31),
    "a deep fft": ("np.ones((64, 64, 1000), 'f4'), np.ones((1, 15, 15, 1000)) / 9, cl.conv, dict(method='fft')", 25000),
    "many channels": ("np.ones((128, 128, 2048), 'f4'), np.eye(63), cl.filter2d, dict(strides=16, channel_axis=2)", 63),
    "a stride of 1000": (
        "np.ones((4000, 4000), 'f4'), np.ones((1000, 1000), 'f4'), cl.filter2d, dict(strides=1000)",
        1e6,
    ),
    "a stride of 300": ("np.ones((4000, 4000, 3), 'u1'), np.eye(300), cl.filter2d, dict(strides=300)", 300),
    "a giant dilated kernel": ("np.ones((20, 40), 'f4'), np.eye(500), cl.filter2d, dict(dilations=64)", 500),
    "passes": ("np.ones((200, 400, 500), 'u1'), np.ones((9, 9, 9)) / 9, cl.filternd, dict(dtype='u1')", 81),
    "a volume's fft": ("np.ones((100, 400, 500), 'f4'), np.eye(31) + np.eye(31)[..., None], cl.filternd, {}", 1922),
    "gaps in a volume": ("np.ones((99, 400, 500)), np.ones((9, 9, 9)), cl.filternd, dict(nan='preserve')", 729),
    "a long line": ("np.ones((2, 20_000_000), 'f4'), np.ones(5003), cl.filternd, {}", 5003),
    "layer": (
        "np.ones((8, 200, 200, 64), 'f4'), np.ones((3, 3, 64, 16)), cl.conv2d, dict(padding=1, method='layer')",
        576,
    ),
    "winograd": ("np.ones((8, 200, 200, 64), 'f4'), np.ones((3, 3, 64, 16)), cl.conv2d, dict(method='winograd')", 576),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", CALLS)
def test_peak_memory(python, monkeypatch, name):
    monkeypatch.setenv("CONVLENS_CACHE", "off")  # so that the first call is the one that loads LLVM
    call, middle = CALLS[name]
    extra, found = map(float, python(PROGRAM, call).split())
    assert extra < 2 * 16e6
    assert found == pytest.approx(middle, rel=1e-5)


def test_calls_with_ever_new_shapes_and_weights_keep_nothing_growing():
    def run(first):
        for n in range(first, first + 150):
            cl.filter2d(np.ones((40, 300 + n), np.float32), np.eye(5) * n)
        return tracemalloc.get_traced_memory()[0]

    run(1)
    tracemalloc.start()
    try:
        assert abs(run(200) - run(400)) < 200_000
    finally:
        tracemalloc.stop()
