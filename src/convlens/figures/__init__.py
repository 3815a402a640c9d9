"""Figures, drawn with Matplotlib and without a display."""
