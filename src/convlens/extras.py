"""The `dask` extra, and what to tell a user who lacks it."""

from importlib.util import find_spec


def has_dask() -> bool:
    return all(map(find_spec, ("dask", "distributed", "zarr")))


def require_dask(purpose: str) -> None:
    if not has_dask():
        raise ValueError(f"{purpose} needs the dask extra; install it with: pip install 'convlens[dask]'")
