from concurrent.futures import ThreadPoolExecutor

import pytest

from convlens.images import imread, imwrite
from convlens.images.limits import pixel_limit


def test_a_lower_limit_holds_in_its_own_thread_and_block_alone(noise):
    imwrite("a.png", noise(20, 30, dtype="uint8"))
    with pixel_limit(599), ThreadPoolExecutor(1) as other:
        assert other.submit(imread, "a.png").result().shape == (20, 30)
        with pytest.raises(ValueError, match="20 x 30 pixels, over the limit"):
            imread("a.png")
    assert imread("a.png").shape == (20, 30)


def test_many_channels_count_against_the_limit(noise):
    imwrite("four.tif", noise(20, 30, 4))
    imwrite("five.tif", noise(20, 30, 5))
    with pixel_limit(600):
        assert imread("four.tif").shape == (20, 30, 4)
        with pytest.raises(ValueError, match="20 x 30 x 5 values, over the limit of 2,400"):
            imread("five.tif")
