"""The lesson: convolution is a double loop. Here it is by hand, and then checked against convlens."""

import time

import numpy as np

import convlens as cl


def by_hand(image, kernel):
    """Slide the kernel over the image. At each place, multiply cell by cell, and add up."""
    kernel_rows, kernel_columns = kernel.shape
    rows = image.shape[0] - kernel_rows + 1
    columns = image.shape[1] - kernel_columns + 1
    result = np.zeros((rows, columns))
    for y in range(rows):
        for x in range(columns):
            window = image[y : y + kernel_rows, x : x + kernel_columns]
            result[y, x] = (window * kernel).sum()
    return result


def timed(function):
    start = time.perf_counter()
    return function(), (time.perf_counter() - start) * 1000


def compare(loop, call):
    expected, loop_ms = timed(loop)
    _, first_ms = timed(call)
    result, call_ms = min((timed(call) for _ in range(20)), key=lambda run: run[1])
    assert result.shape == expected.shape
    difference = np.abs(result - expected).max()
    assert difference < (1e-5 if result.dtype == np.float32 else 1e-13)
    print(f"   result {result.shape} {result.dtype}; it differs from the loop's by at most {difference:.0e}")
    print(f"   loop {loop_ms:.2f} ms, convlens {call_ms:.3f} ms ({first_ms:.0f} ms the first time, to compile)\n")


bank = cl.kernel("edges")

print("1. A 3x3 kernel fits in 6 - 3 + 1 = 4 rows and 7 - 3 + 1 = 5 columns of a 6x7 matrix.\n")
matrix = np.array(
    [
        [1, 1, 1, 9, 9, 9, 9],
        [1, 1, 1, 9, 9, 9, 9],
        [1, 1, 1, 9, 9, 9, 9],
        [1, 1, 1, 1, 9, 9, 9],
        [1, 1, 1, 1, 1, 9, 9],
        [1, 1, 1, 1, 1, 1, 9],
    ]
)
kernel = bank[0].astype(int)
print(f"matrix\n{matrix}\n\nkernel\n{kernel}\n\nresult\n{by_hand(matrix, kernel).astype(int)}\n")
window = matrix[:3, 1:4]
products = " + ".join(f"{pixel}*{weight}" for pixel, weight in zip(window.flat, kernel.flat, strict=True))
print(f"   result[0, 1] = {products} = {(window * kernel).sum()}: brighter to the right")
compare(lambda: by_hand(matrix, kernel), lambda: cl.conv(matrix, kernel)[..., 0])

print("2. A 420x300 grey photo through a bank of two kernels gives two maps, each 418x298.")
photo = cl.imread(cl.sample_photo(), gray=True)[:420, 110:410]
compare(lambda: np.stack([by_hand(photo, each) for each in bank], axis=-1), lambda: cl.conv(photo, bank))

print('3. The same as a CNN layer: a batch of one, and "SAME" adds a ring of zeros to keep the size.')
x = photo.astype(np.float64).reshape(1, 420, 300, 1)
w = bank.transpose(1, 2, 0).reshape(3, 3, 1, 2)
compare(
    lambda: np.stack([by_hand(np.pad(x[0, :, :, 0], 1), each) for each in bank], axis=-1)[None],
    lambda: cl.conv2d(x, w, strides=[1, 1, 1, 1], padding="SAME"),
)
