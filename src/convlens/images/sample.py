"""The sample photo."""

from importlib.metadata import distribution
from pathlib import Path


def sample_photo() -> Path:
    """The portrait of Grace Hopper (US Navy, public domain) that Matplotlib ships: RGB, 600 x 512."""
    inside = "matplotlib/mpl-data/sample_data/grace_hopper.jpg"
    return Path(str(distribution("matplotlib").locate_file(inside)))
