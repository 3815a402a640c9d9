"""A quicker import of Matplotlib, for a process in which nobody reads its docstrings."""

from importlib import import_module

import matplotlib.artist


def import_without_property_tables() -> None:
    """Each artist's class lists its properties in a docstring as it is defined, which is a third of the import."""
    kwdoc = matplotlib.artist.kwdoc
    matplotlib.artist.kwdoc = lambda artist: ""
    try:
        import_module("convlens.figures.figure")
    finally:
        matplotlib.artist.kwdoc = kwdoc
