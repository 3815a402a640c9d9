"""What an output's values mean, where its file cannot say so."""

from __future__ import annotations

from convlens.errors import Argument, Message
from convlens.images.metadata.calibration import Calibration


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
