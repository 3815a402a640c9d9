"""The optional parts of an installation, and what to tell a user who lacks one."""

from importlib.util import find_spec

_MODULES = {
    "dask": ("dask", "distributed", "zarr"),
    "learn": ("autograd",),
    "onnx": ("onnx", "onnxruntime"),
    "web": ("starlette", "uvicorn"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise ValueError(f"{purpose} needs the {extra} extra; install it with: pip install 'convlens[{extra}]'")
