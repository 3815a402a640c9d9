"""SciPy's convolutions on this engine: `from convlens.scipy import ndimage, signal`, or `accelerate()`."""

from convlens.scipy import ndimage, signal
from convlens.scipy.acceleration import accelerate

__all__ = ["accelerate", "ndimage", "signal"]
