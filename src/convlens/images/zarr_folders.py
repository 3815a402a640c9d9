"""Telling Zarr arrays and groups from other folders, without Zarr itself."""

import errno
import json
import os
import re
from pathlib import Path

OWN_KEY = "convlens"
_DESCRIPTIONS = ("zarr.json", ".zarray", ".zgroup")
# An array's description and chunks in both versions of the format, and what a writer or a desktop leaves beside them.
_OWN_NAME = re.compile(r"zarr\.json|\.zarray|\.zattrs|(c|\d+)(\.\d+)*|.*\.[0-9a-f]{32}\.partial|\.DS_Store")


def is_zarr(path: str | os.PathLike[str]) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in _DESCRIPTIONS)


def own_members(folder: Path) -> list[str]:
    """The paths of the arrays and groups in a group that convlens wrote; none for any other folder."""
    try:
        description = json.loads((folder / "zarr.json").read_bytes())
        members = (
            json.loads(description["attributes"][OWN_KEY])["members"] if description["node_type"] == "group" else []
        )
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [str(each) for each in members]


def check_replaceable(folder: Path) -> None:
    """Only a Zarr array, or a group that convlens wrote, may be deleted, and only if it holds nothing else."""
    members = own_members(folder)
    if not members and not _is_array(folder):
        raise OSError(errno.EEXIST, "it exists, and is not a Zarr array")
    for entry in folder.rglob("*"):
        path = entry.relative_to(folder)
        is_node = entry.is_dir() and is_zarr(entry)  # even one that is named like a chunk
        if path.as_posix() not in members and (is_node or not _OWN_NAME.fullmatch(entry.name)):
            raise OSError(errno.EEXIST, f"it holds {path}, which is no part of a Zarr array")


def _is_array(folder: Path) -> bool:
    try:
        return (folder / ".zarray").is_file() or json.loads((folder / "zarr.json").read_bytes())["node_type"] == "array"
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return False
