"""How much memory training takes, and how much there is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from convlens.errors import Argument, InputError, Part
from convlens.learn.layers import tensor_shapes
from convlens.learn.model import BATCH_BYTES
from convlens.learn.passes import largest_output, values_held
from convlens.networks import SizedLayer

# The weights, their gradient, Adam's two moments and the decays; the best epoch's; and three while a file is written.
COPIES_OF_WEIGHTS = 9
# A container's limit, under cgroup v2 and v1.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available() -> int:
    """Bytes that this process may still take."""
    process = psutil.Process()
    used, limits = process.memory_info(), [psutil.virtual_memory().available]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(path).read_text()) - used.rss)
    if hasattr(process, "rlimit") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(most - used.vms)
    return int(min(limits))


def check_fits(layers: Sequence[SizedLayer], batch: int, pictures: int) -> None:
    """Refuse what would not fit, and name the largest part."""
    sizes = {each.layer.name: sum(map(math.prod, tensor_shapes(each).values())) for each in layers}
    held, smaller = values_held(layers), ("a smaller ", Argument("input_size"))
    weights, samples = 4 * COPIES_OF_WEIGHTS * sum(sizes.values()), 4 * pictures * math.prod(layers[0].input)
    # Two buffers hold the gradients, and validation has passes of its own.
    maps = 4 * batch * (held + 2 * largest_output(layers)) + max(BATCH_BYTES, 4 * held)
    # The validation's and the calibration's pictures are copies.
    needed, free = weights + samples + min(samples, BATCH_BYTES) + maps, available()
    if needed <= free:
        return
    advice: tuple[Part, ...]
    if weights >= max(samples, maps):
        largest = max(sizes, key=sizes.__getitem__)
        advice = (
            f"layer {largest} has {sizes[largest]:,} parameters, so make it smaller, pool before it, or give ",
            *smaller,
        )
    elif maps >= samples:
        advice = (
            f"most is for the maps of {batch:,} pictures, so give a smaller ",
            Argument("batch"),
            " or ",
            Argument("input_size"),
        )
    else:
        advice = (f"most is for the {pictures:,} pictures, so give fewer, or ", *smaller)
    raise InputError(
        f"training needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free; ", *advice
    )
