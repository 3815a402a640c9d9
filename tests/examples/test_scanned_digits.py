import re
from pathlib import Path

import pytest

from examples import scanned_digits

MNIST = Path(__file__).parents[3] / "shared" / "data" / "mnist"
LENET = Path(__file__).parents[1] / "models" / "lenet5-v1.safetensors"


@pytest.mark.skipif(not MNIST.is_dir(), reason="needs MNIST")
def test_scans_and_photos_are_read_nearly_as_well_as_the_digits_themselves(capsys):
    files = [LENET, MNIST / "t10k-images-idx3-ubyte.gz", MNIST / "t10k-labels-idx1-ubyte.gz"]
    scanned_digits.main([*map(str, files), "--count", "60"])
    shares = re.findall(r"([\d.]+)% right", capsys.readouterr().out)
    assert len(shares) == len(scanned_digits.CHANGES)
    assert min(map(float, shares)) >= 95
