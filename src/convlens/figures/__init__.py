"""Figures, drawn with Matplotlib and without a display."""

from convlens.figures.maps import plot_maps

__all__ = ["plot_maps"]
