"""From a path into a Zarr hierarchy to the array that it stands for, and to what is declared about its axes."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import zarr

from convlens.images.codecs.zarr import ome
from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import Declared
from convlens.images.zarr_folders import is_zarr, own_members

_DEEPEST = 3  # levels between a group and its images, as in a plate's row, well and field
_MOST_LISTED = 3
_PLACEHOLDER = re.compile(r"(phony_)?dim_?\d+|")  # what xarray and HDF5 call an axis that has no name


class Found(NamedTuple):
    array: Any
    folder: Path
    declared: Declared | None
    ome: dict[str, Any]  # the fields of a picture that an OME-Zarr's group gives

    @property
    def is_ome(self) -> bool:
        return bool(self.ome)


def find_array(folder: Path) -> Found:
    node: Any = zarr.open(folder, mode="r")
    if not isinstance(node, zarr.Array):
        return find_array(_full_size_level(node, folder))
    parents = folder.resolve().parents
    for parent in parents[:_DEEPEST]:
        for image in _multiscales(group := zarr.open(parent, mode="r")) if is_zarr(parent) else ():
            levels = [(parent / level["path"]).resolve() for level in image["datasets"]]
            if folder.resolve() in levels:
                declared, level = _ome_axes(image, node.ndim), levels.index(folder.resolve())
                scales = ome.scales_of(image, level, declared.letters, _ome(group).get("omero"))
                return Found(node, folder, declared, {"scales": scales, "pyramid": len(levels) - level - 1})
    return Found(node, folder, _dimension_names(node), {})


def _ome(node: Any) -> dict[str, Any]:
    """OME-Zarr 0.5 has its attributes under a key of their own."""
    attributes: dict[str, Any] = node.attrs.asdict()
    return attributes["ome"] if isinstance(attributes.get("ome"), dict) else attributes


def _multiscales(node: Any) -> list[dict[str, Any]]:
    images = _ome(node).get("multiscales")
    return (
        [each for each in images if isinstance(each, dict) and each.get("datasets")] if isinstance(images, list) else []
    )


def _full_size_level(group: Any, folder: Path) -> Path:
    if images := _multiscales(group):
        return folder / str(images[0]["datasets"][0]["path"])  # the levels are listed from the largest down
    names = [name for _, name in sorted(_images(group, _DEEPEST), key=lambda each: (-each[0], each[1]))]
    if len(names) == 1 and "bioformats2raw.layout" in _ome(group):
        return folder / names[0]
    if (members := own_members(folder)) and members[0] in list(group.array_keys()):  # a CF array with its coordinates
        return folder / members[0]
    if not names:
        raise RefusedError("is a Zarr group that holds no image")
    others = ", ".join(names[1:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    also = f" (the others: {others})" if others else ""
    raise RefusedError(f"is a group of Zarr arrays; name one of them, as in {folder / names[0]}{also}")


def _images(group: Any, depth: int) -> Iterator[tuple[int, str]]:
    """The size and the path of each image in a group. A pyramid counts once."""
    for name, node in group.members():
        if isinstance(node, zarr.Array):
            if node.ndim >= 2:
                yield math.prod(node.shape), name
        elif images := _multiscales(node):
            yield math.prod(node[images[0]["datasets"][0]["path"]].shape), name
        elif depth > 1:
            yield from ((size, f"{name}/{inner}") for size, inner in _images(node, depth - 1))


def _ome_axes(image: dict[str, Any], count: int) -> Declared:
    """Before version 0.3 the axes are fixed, and in 0.3 they are bare names."""
    axes = [each if isinstance(each, dict) else {"name": each} for each in image.get("axes") or "tczyx"[-count:]]
    if len(axes) != count:
        raise RefusedError(f"has {count} axes, but its group names {len(axes)}")
    names, letters = Declared.named([str(axis["name"]) for axis in axes])
    by_type = ({"channel": "c", "time": "t"}.get(axis.get("type", "")) for axis in axes)
    return Declared(names, "".join(typed or named for typed, named in zip(by_type, letters, strict=True)))


def _dimension_names(array: Any) -> Declared | None:
    given = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
    names = ["" if name is None else str(name) for name in given]
    if len(names) != array.ndim or all(map(_PLACEHOLDER.fullmatch, names)):
        return None
    return Declared.named([name or "page" for name in names])
