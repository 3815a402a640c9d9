"""Figures, drawn with Matplotlib and without a display."""


class MissingFontWarning(UserWarning):
    """A figure's text has letters that no installed font can draw."""
