"""The optional parts of an installation, and what to tell a user who lacks one."""

import shlex
import sys
from importlib.util import find_spec

from convlens.errors import InputError, Part

_MODULES = {
    "dask": ("dask", "distributed", "zarr"),
    "faces": ("skimage",),
    "fits": ("astropy",),
    "onnx": ("onnx", "onnxruntime"),
}
# As in pyproject.toml. A hint names these, because the name convlens on PyPI is not this project's.
REQUIREMENTS = {
    "dask": ("dask[array,distributed]>=2025.9", "zarr>=3.1.6"),
    "faces": ("scikit-image>=0.25",),
    "fits": ("astropy>=7.0",),
    "onnx": ("onnx>=1.19.1", "onnxruntime>=1.32"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, *purpose: Part) -> None:
    if not has_extra(extra):
        raise InputError(*purpose, f" needs the {extra} extra; install it with: {install_command(extra)}")


def install_command(extra: str) -> str:
    """A shell command that installs into the running environment, from any folder, whether it is active or not."""
    return " ".join(map(_quoted, [*_installer(), *REQUIREMENTS[extra]]))


def _installer() -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    if _installed_by_uv():
        return ["uv", "pip", "install", "--python", sys.executable]
    # An environment without pip is served by the pip of the Python that made it.
    return [getattr(sys, "_base_executable", sys.executable), "-m", "pip", "--python", sys.executable, "install"]


def _installed_by_uv() -> bool:
    from importlib.metadata import distributions

    return any((each.read_text("INSTALLER") or "").strip() == "uv" for each in distributions(name="convlens"))


def _quoted(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    # cmd.exe knows only double quotes, and PowerShell does not run a program whose name is in any.
    return f'"{word}"' if set(word) & set(" &()<>[]^,;=") else word
