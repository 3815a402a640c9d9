"""The trained models that come with the package.

`lenet5` was trained on distorted MNIST digits. MNIST is by LeCun, Cortes and Burges, under CC BY-SA 3.0.
"""

from __future__ import annotations

import os
from pathlib import Path

from convlens.networks.lookup import classic_named

LENET5 = "lenet5"
_FILES = {LENET5: Path(__file__).with_name("lenet5.safetensors")}


def shipped_file(name: str) -> Path | None:
    """The file of the shipped model of that name, however it is spelled."""
    return _FILES.get(classic_named(name) or "")


def model_path(given: str | os.PathLike[str]) -> Path:
    """The file that a MODEL argument names: the user's own if there is one, and else a shipped model's."""
    return Path(given) if os.path.isfile(given) else shipped_file(os.fspath(given)) or Path(given)
