"""Telling a Zarr array from any other folder, without Zarr itself."""

import errno
import json
import os
import re
from pathlib import Path

_DESCRIPTIONS = ("zarr.json", ".zarray", ".zgroup")
# An array's description and chunks in both versions of the format, and what a writer or a desktop leaves beside them.
_OWN_NAME = re.compile(r"zarr\.json|\.zarray|\.zattrs|(c|\d+)(\.\d+)*|.*\.[0-9a-f]{32}\.partial|\.DS_Store")


def is_zarr(path: str | os.PathLike[str]) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in _DESCRIPTIONS)


def check_replaceable(folder: Path) -> None:
    """Only a Zarr array that holds nothing else may be deleted."""
    if not _is_array(folder):
        raise OSError(errno.EEXIST, "it exists, and is not a Zarr array")
    for entry in folder.rglob("*"):
        if not _OWN_NAME.fullmatch(entry.name):
            raise OSError(errno.EEXIST, f"it holds {entry.relative_to(folder)}, which is no part of a Zarr array")


def _is_array(folder: Path) -> bool:
    try:
        return (folder / ".zarray").is_file() or json.loads((folder / "zarr.json").read_bytes())["node_type"] == "array"
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return False
