"""The sample photo."""

from importlib.util import find_spec
from pathlib import Path


def sample_photo() -> Path:
    """The portrait of Grace Hopper (US Navy, public domain) that Matplotlib ships: RGB, 600 x 512."""
    matplotlib = find_spec("matplotlib")  # which does not import it
    assert matplotlib is not None
    return Path(str(matplotlib.origin)).parent / "mpl-data/sample_data/grace_hopper.jpg"
