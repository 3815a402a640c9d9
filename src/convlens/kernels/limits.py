"""How large a kernel may be, checked before anything is allocated."""

import math

MAX_WEIGHTS = 25_000_000  # 5000x5000, or 200 MB of float64
MAX_MAGNITUDE = 1e200  # keeps a kernel's sums and range finite
MAX_PATH_LENGTH = 4096  # longer text is never looked for on disk
MAX_TEXT_BYTES = 32_000_000  # holds 1024x1024 weights at the precision of numpy.savetxt


def check_size(what: str, *shape: float) -> None:
    """Refuse a kernel or bank of `shape` that holds more than `MAX_WEIGHTS`."""
    if math.prod(shape) > MAX_WEIGHTS:
        sides = "x".join(f"{side:.0f}" if side < 1e15 else "(over 1e15)" for side in shape)
        raise ValueError(
            f"{what} needs {sides} weights, over the limit of {MAX_WEIGHTS:,} (5000x5000); "
            "use a smaller kernel, on a reduced image if need be"
        )


def check_factors(what: str, sizes: list[int]) -> None:
    """A `Separable` holds only its factors, so the limit is on their sum."""
    check_size(what, sum(sizes))
