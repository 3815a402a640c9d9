"""What an output's values mean, where its file cannot say so."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convlens.errors import Argument, Message
from convlens.images.metadata.calibration import Calibration
from convlens.kernels.analysis import is_zero_sum, keeps_brightness
from convlens.kernels.named import SingleKernel

_ASYMMETRY = 0.01  # of the weights' total size


def viewing_note(divisor: float, zero: float) -> Message:
    shown = f"{zero} + result / {divisor:.4g}" if zero else f"magnitude / {divisor:.4g}"
    advice = "for the result itself, write .npy, or .tif with "
    return Message(f"scaled for viewing, as {shown}; {advice}", Argument("dtype", "float32"))


def calibration_note(calibration: Calibration | None) -> Message | None:
    """For a `.npy` file, which has no place for a calibration."""
    if calibration is None or calibration.is_identity:
        return None
    lines = ", ".join(f"{scale:.9g} * value + {offset:.9g}" for scale, offset in calibration.lines)
    order = ", one for each channel" if len(calibration.lines) > 1 else ""
    return Message(f"holds no calibration; a measurement is {lines}{order}")


def picture_kernel_notes(kernel: SingleKernel, *, flip: bool) -> Iterator[Message]:
    """A picture is mostly a point spread function, whose user expects it to keep brightness and to be convolved."""
    weights = np.asarray(kernel.weights)
    if not (keeps_brightness(weights) or is_zero_sum(weights)):
        gain = f"{kernel.name} sums to {weights.sum():.6g}, which multiplies the brightness; "
        yield Message(gain, Argument("normalize", True), " keeps it")
    if not flip and np.abs(weights - np.flip(weights)).sum() > _ASYMMETRY * np.abs(weights).sum():
        turned = f"{kernel.name} is asymmetric, and spreads each point the opposite way; "
        yield Message(turned, "for a point spread function, pass ", Argument("flip", True))
