import pytest

from convlens.kernels import kernel
from convlens.kernels.text.printing import weight_texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-1 -0 1024", "-1 0 1024"),
        ("0.25 0.5 0", "0.25 0.50 0"),
        ("[1 2 0] / 9", "1/9 2/9 0"),
        ("[1 4 6] / 256", "1/256 4/256 6/256"),
        ("0.0123456 -0.00000001", "0.0123 0.0000"),
        ("1e-9 2.5e-12", "1e-09 2.5e-12"),
        ("0 0", "0 0"),
    ],
)
def test_weight_texts(text, expected):
    assert weight_texts(kernel(text), digits=3).tolist() == [expected.split()]
