"""The photo through `convlens filter`: the result for the screen, the file, and the file's name."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from convlens.images.formats import BY_SUFFIX, TIFF, ZARR, Format, suffix_of
from convlens.images.picture import Picture
from convlens.kernels import NamedKernel
from convlens.kernels.analysis import is_zero_sum
from convlens.web.fields import field_errors
from convlens.web.request import ViewRequest
from convlens.workflows.filter_file import filter_file
from convlens.workflows.filtering import Filter

_USUAL_SUFFIXES = (".jpg", ".png", ".tif", ".webp")
# In bytes. Together they leave a name within the 255 that disks take.
_LONGEST_STEM, _LONGEST_KERNEL_NAME = 160, 70


class FilteredPhoto:
    def __init__(self, request: ViewRequest) -> None:
        self.request = request

    @property
    def pick(self) -> int | None:
        """A picture holds the result of one kernel, or of a gradient pair. Of another bank, the chosen one."""
        kernel = self.request.kernel
        return None if len(kernel.bank) == 1 or kernel.is_gradient_pair else self.request.chosen

    @property
    def kernel(self) -> NamedKernel:
        return self.request.kernel if self.pick is None else self.request.kernel.picked([self.pick])

    @property
    def sums_to_zero(self) -> bool:
        return is_zero_sum(self.kernel.bank[0])

    @property
    def flags(self) -> dict[str, Any]:
        """The switches of `filter_file` that are on."""
        return {name: True for name in ("linear", "strip") if self.request.fields.text(name) == "1"}

    @cached_property
    def filter(self) -> Filter:
        with field_errors(self.request.kernel_field):
            return Filter(self.kernel, self.request.sliding, linear="linear" in self.flags)

    def picture(self) -> Picture:
        """The result for the first page."""
        request, apply, weights = self.request, self.filter, self.kernel.weights
        self._check_cost(1)
        key = request.photo, weights.shape, weights.tobytes(), request.sliding, "linear" in self.flags
        with field_errors(request.kernel_field):
            return request.store.latest("filtered", key, lambda: apply(request.photo.picture))

    @cached_property
    def suffixes(self) -> list[str]:
        """Of the formats that can hold the result. The photo's own comes first."""
        photo, own = self.request.photo, suffix_of(Path(self.request.photo.name)).lower()
        with field_errors(self.request.kernel_field):
            header = self.filter.header(photo.picture)
        formats: dict[Format, str] = {}
        for suffix in (own, *_USUAL_SUFFIXES):
            if BY_SUFFIX.get(suffix, ZARR) is not ZARR:  # a folder cannot be downloaded
                formats.setdefault(BY_SUFFIX[suffix], suffix)
        if header.geo:  # other formats keep a map position in a second file
            return [formats[TIFF]]
        return [suffix for format, suffix in formats.items() if not format.cannot_hold(header, photo.pages)]

    @property
    def suffix(self) -> str:
        wanted = "." + self.request.fields.text("format")
        return wanted if wanted in self.suffixes else self.suffixes[0]

    @property
    def name(self) -> str:
        """Such as photo-gaussian-sigma-2.jpg."""
        request = self.request
        stem = request.photo.name.removesuffix(suffix_of(Path(request.photo.name)))
        if request.model:
            words = self.kernel.labels[0]
        elif request.catalogue_text:
            members = self.kernel.members if self.pick is not None else ()
            words = " ".join([request.catalogue_text, *members])
        else:
            words = "typed {}x{}".format(*self.kernel.size)
        kernel = _cut(re.sub(r"[^\w.-]+", "-", words.lower()), _LONGEST_KERNEL_NAME).strip("-.")
        ome = ".ome" if stem.lower().endswith(".ome") and self.suffix.startswith(".tif") else ""
        return f"{_cut(stem[: len(stem) - len(ome)], _LONGEST_STEM)}-{kernel}{ome}{self.suffix}"

    def write(self, folder: Path) -> Path:
        photo, target = self.request.photo, folder / f"result{self.suffix}"
        self._check_cost(photo.pages)
        sliding = self.request.sliding
        options: dict[str, Any] = sliding.arguments | {"fill": sliding.fill or None} | self.flags
        with field_errors("download", {photo.path: photo.name, target: self.name}):
            filter_file(photo.path, target, self.kernel, **options)
        return target

    def _check_cost(self, pages: int) -> None:
        self.request.plan(pages * self.request.photo.picture.planes.shape[2] * len(self.kernel.bank), "filter")


def _cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")
