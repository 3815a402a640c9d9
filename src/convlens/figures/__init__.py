"""Figures, drawn with Matplotlib and without a display."""

from convlens.figures.kernel import plot_kernel
from convlens.figures.maps import plot_maps

__all__ = ["plot_kernel", "plot_maps"]
