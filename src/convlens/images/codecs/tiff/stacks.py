"""The descriptions that give a TIFF's pages their axes, scale and names: OME's, ImageJ's and tifffile's."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import tifffile

from convlens.images.codecs.tiff import imagej, ome
from convlens.images.metadata.axes import Axes, Declared
from convlens.images.metadata.scales import Scales, Step
from convlens.images.picture import Picture, Resolution, StackNotes

_IMAGEJ_EXTRAS = 50839
_FINEST_PRINT = 2400  # dots to the inch; a finer resolution is a microscope's
_OWN_KEY = "convlens"  # in tifffile's description, for what its own keys cannot say


class Shaped(NamedTuple):
    """tifffile's description of an array."""

    notes: dict[str, Any]
    shape: tuple[int, ...]
    row_axis: int  # the axis that the TIFF's rows run along

    @classmethod
    def of(cls, page: Any) -> "Shaped | None":
        with suppress(ValueError, KeyError, TypeError):
            notes = json.loads(page.shaped_description)
            shape, size = tuple(map(int, notes["shape"])), (page.imagelength, page.imagewidth)
            notes.pop("truncated", None)
            for axis in reversed(range(len(shape) - 1)):
                if shape[axis : axis + 2] == size and math.prod(shape[axis + 2 :]) == page.shaped[-1]:
                    return cls(notes, shape, axis)
        return None

    @property
    def own(self) -> dict[str, Any]:
        return self.notes[_OWN_KEY] if isinstance(self.notes.get(_OWN_KEY), dict) else {}

    @property
    def declared(self) -> Declared | None:
        letters = self.notes.get("axes")
        if not isinstance(letters, str) or len(letters) != len(self.shape) or set(letters.upper()) == {"Q"}:
            return None
        declared = Declared.lettered(letters)
        return declared._replace(names=tuple(self.own.get("names", declared.names)))

    def fits(self, page: Any) -> bool:
        """Whether a page means what the axes say. tifffile takes the last ones for rows, columns and colours."""
        if self.declared is None:
            return True
        if self.declared.plane != (self.row_axis, self.row_axis + 1):
            return False
        if page.photometric != tifffile.PHOTOMETRIC.RGB or page.software == "convlens":
            return True
        is_planar = page.shaped[0] > 1
        letter = self.declared.letters[self.row_axis - 1 if is_planar else -1]
        return letter == "s" or (letter == "c" and not is_planar and (page.dtype == "u1" or not page.extrasamples))


def read_notes(page: Any, *, same_layout: bool) -> StackNotes | None:
    """Only ImageJ's notes hold without `same_layout`: the file's own pages, channels and orientation."""
    if same_layout and page.is_ome and ome.is_whole(page.description, page.parent.filename):
        return StackNotes("ome", page.description)
    if page.imagej_description:
        # The display ranges and the ROIs belong to the old pixels.
        extras = page.tags.valueof(_IMAGEJ_EXTRAS)  # bytes if tifffile could not decode them
        kept = {key: extras[key] for key in ("Info", "Labels", "LUTs") if isinstance(extras, dict) and key in extras}
        return StackNotes("imagej", page.imagej_description, kept)
    if same_layout and page.imagedepth == 1 and (shaped := Shaped.of(page)):
        return StackNotes("shaped", json.dumps(shaped.notes), {"row_axis": shaped.row_axis})
    return None


def read_series(pages: Sequence[Any], total: int) -> tuple[Axes, ...]:
    """The arrays that `total` planes make up, if a description places every one of them."""
    first = pages[0]
    if first.is_ome and total == len(pages) and ome.is_whole(first.description, first.parent.filename):
        images = ome.images(first.description, [page.samplesperpixel for page in pages])
        if images:
            return tuple(
                _lettered(letters, numbers.shape, pages[numbers.flat[0]], numbers.ravel().tolist())
                for letters, numbers in images
            )
    if first.imagej_description:
        sizes = imagej.stack_axes(first.imagej_description, total)
        return (_lettered("".join(sizes), tuple(sizes.values()), first, range(total)),) if sizes else ()
    series: list[Axes] = []
    number = planes = 0
    while number < len(pages) and (shaped := Shaped.of(pages[number])) and shaped.fits(pages[number]):
        if (axes := _shaped_axes(shaped, pages[number])) is None or planes + axes.total > total:
            break
        series.append(_numbered(axes, range(planes, planes + axes.total)))
        number, planes = number + max(1, axes.total // pages[number].imagedepth), planes + axes.total
    return tuple(series) if planes == total else ()


def _lettered(letters: str, sizes: tuple[int, ...], page: Any, numbers: Sequence[int]) -> Axes:
    """Pages like `page` along the axes `letters`."""
    planes, _, height, width, samples = page.shaped
    own = ("S" if planes > 1 else "") + "YX" + ("S" if samples > 1 else "")
    shape = sizes + tuple({"Y": height, "X": width, "S": planes * samples}[letter] for letter in own)
    names, every = Declared.lettered(letters + own)
    return _numbered(Axes(every, shape, names, (every.index("s"),) if "s" in every else ()), numbers)


def _numbered(axes: Axes, numbers: Sequence[int]) -> Axes:
    return axes if list(numbers) == list(range(len(numbers))) else replace(axes, pages=tuple(numbers))


def _shaped_axes(shaped: Shaped, page: Any) -> Axes | None:
    shape, row_axis, planes = shaped.shape, shaped.row_axis, page.shaped[0]
    channels = tuple(range(row_axis + 2, len(shape)))
    if planes > 1:
        before = [axis for axis in range(row_axis) if shape[axis] > 1]
        if page.imagedepth > 1 or not before or shape[before[-1]] != planes:
            return None
        channels = (before[-1], *channels)
    if len(channels) > 1:  # axes of length 1 make no channels
        channels = tuple(axis for axis in channels if shape[axis] > 1)
    if shaped.declared:
        return Axes(shaped.declared.letters, shape, shaped.declared.names, channels)
    letters = {row_axis: "y", row_axis + 1: "x"} | dict.fromkeys(channels[:1], "s")
    return Axes("".join(letters.get(axis, "q") for axis in range(len(shape))), shape, None, channels)


def declares_measurements(first: Any) -> bool:
    shaped = Shaped.of(first)
    return bool(first.is_ome or first.imagej_description or (shaped and shaped.own.get("measured")))


def scales(first: Any, resolution: Resolution | None) -> Scales | None:
    if first.is_ome:
        return ome.scales(first.description)
    if first.imagej_description:
        extras = first.tags.valueof(_IMAGEJ_EXTRAS)
        tables = extras.get("LUTs", []) if isinstance(extras, dict) else []
        return imagej.scales(first.imagej_description, resolution, tables if isinstance(tables, list) else [tables])
    if size := re.search(r"\|\s*MPP = (\d*\.?\d+)", first.description):  # Aperio's microns per pixel
        return Scales(dict.fromkeys("xy", Step(float(size[1]), "micrometer")))
    if resolution and resolution.dpi and min(resolution.dpi) > _FINEST_PRINT:
        return Scales(
            {letter: Step(25400 / dpi, "micrometer") for letter, dpi in zip("xy", resolution.dpi, strict=True)}
        )
    return None


def description(picture: Picture, axes: Axes | None, total: int) -> bytes | None:
    """`axes` are given for the file's first page. For OME this only holds a place, as that needs every page first."""
    notes = picture.stack
    if notes and notes.dialect != "shaped":
        return imagej.description(notes.text, picture, total) if notes.dialect == "imagej" else b"convlens"
    if picture.missing is not None:  # tifffile would count a mask's page among the array's
        return None
    if notes:
        shaped, axis = json.loads(notes.text), notes.extras["row_axis"]
        shaped["shape"][axis : axis + 2] = picture.pixels.shape[:2]
        if picture.z_size is not None:
            shaped["shape"][_depth_axis(shaped, axis, picture.axes)] = picture.z_size
        is_only_series = axes and list(axes.shape) == shaped["shape"]
        return json.dumps(shaped | (_names(axes) if axes and is_only_series and "axes" not in shaped else {})).encode()
    # Tags of their own tell a GeoTIFF's measurements. Pages in another order than C's cannot be described.
    measured = picture.measured and not (picture.geo or picture.gdal)
    if axes is None or (axes.is_plain and not measured) or axes.pages:
        return None
    made: dict[str, Any] = {"shape": axes.shape} | _names(axes)
    if picture.measured:
        made.setdefault(_OWN_KEY, {})["measured"] = True
    return json.dumps(made).encode()


def level_description(text: bytes | None, page: Picture, level: Picture) -> bytes | None:
    """tifffile wants each level of an array that it has a description of to have one too."""
    if not text or not text.startswith(b"{"):
        return None
    shaped, size = json.loads(text), list(page.pixels.shape[:2])
    axis = max(axis for axis in range(len(shaped["shape"])) if shaped["shape"][axis : axis + 2] == size)
    shaped["shape"][axis : axis + 2] = level.pixels.shape[:2]
    return json.dumps(shaped).encode()


def _depth_axis(shaped: dict[str, Any], row_axis: int, axes: Axes | None) -> int:
    """`axes` may have a further one in front, for the series."""
    letters = (axes.letters[-len(shaped["shape"]) :] if axes else str(shaped.get("axes", ""))).lower()
    if "z" in letters:
        return letters.index("z")
    others = [axis for axis in range(len(shaped["shape"])) if axis not in (row_axis, row_axis + 1)]
    return next((axis for axis in others if shaped["shape"][axis] > 1), others[0])


def _names(axes: Axes) -> dict[str, Any]:
    if axes.names is None:
        return {}
    pairs = zip(axes.names, axes.letters, strict=True)
    letters = "".join(name if len(name) == 1 and name.isascii() and letter == "q" else letter for name, letter in pairs)
    has_own_names = Declared.lettered(letters).names != axes.names
    return {"axes": letters.upper()} | ({_OWN_KEY: {"names": axes.names}} if has_own_names else {})


def imagej_tags(picture: Picture, byteorder: Any) -> tuple[Any, ...]:
    notes = picture.stack
    if not notes or notes.dialect != "imagej":
        return ()
    has_same_slices = picture.z_stride == 1 and abs(picture.z_corner) < 1
    return tifffile.imagej_metadata_tag(
        {key: each for key, each in notes.extras.items() if key != "Labels" or has_same_slices}, byteorder
    )
