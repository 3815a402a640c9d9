"""A file's pages as volumes: one for each time, channel and series, whatever the order of its axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from convlens.errors import Argument, InputError
from convlens.geometry import Axis
from convlens.images.metadata.axes import Axes
from convlens.images.picture import Picture
from convlens.kernels.named import SingleKernel
from convlens.workflows.chain import overall
from convlens.workflows.cuts import Cut
from convlens.workflows.filtering import Block, Filter
from convlens.workflows.sliding import check_fits

# Of the axes without a letter of their own, these can only be the depth. Pages without a name are taken for it too.
_DEPTH_NAMES = ("page", "depth", "level", "lev", "plev", "height", "altitude", "slice", "plane")


class Volume(NamedTuple):
    """The pages along z of one time and channel. Where z lies among a page's channels, that is one page."""

    inputs: list[int]
    outputs: list[int]
    windows: list[Axis]  # of each link, along z
    folding: tuple[int, int] | None = None  # with z among the channels, how many of them lie before and behind it

    @property
    def window(self) -> Axis:
        return overall(self.windows)

    def slab(self, border: str, outputs: range) -> Slab:
        """For some of its output pages."""
        if self.folding:
            return Slab(self.inputs, self.outputs, Cut.of(self.windows, border, range(self.window.out)), self.folding)
        cut = Cut.of(self.windows, border, outputs)
        return Slab([self.inputs[z] for z in cut.cells], [self.outputs[z] for z in outputs], cut, None)


class Slab(NamedTuple):
    """Neighbouring output pages of a volume, and the input pages that they need."""

    inputs: list[int]
    outputs: list[int]
    cut: Cut
    folding: tuple[int, int] | None

    def filtered(self, apply: Filter, numbers: bool, pages: Sequence[Picture], cuts: Sequence[Cut]) -> list[Block]:
        """The outputs, from the inputs, or from the same piece of each with its `cuts`."""
        first = pages[0]
        if self.folding is None:
            masks = None if first.missing is None else np.stack([page.missing for page in pages])  # type: ignore[misc]
            block = Block(np.stack([page.planes for page in pages]), masks)
            result = apply.block(block, first, (self.cut, *cuts), numbers=numbers)
            return [result.at(z) for z in range(len(self.outputs))]
        before, behind = self.folding
        planes = np.moveaxis(first.pixels.reshape(*first.pixels.shape[:2], before, -1, behind), 3, 0)
        if len(self.cut.cells) < len(planes):
            planes = planes[self.cut.cells]
        block = Block(planes.reshape(*planes.shape[:3], -1), None)
        planes = apply.block(block, first, (self.cut, *cuts), numbers=numbers).planes
        planes = np.moveaxis(planes.reshape(*planes.shape[:3], before, behind), 0, 3)
        return [Block(planes.reshape(*planes.shape[:2], -1), None)]


def _meaning(page: Picture) -> tuple[object, ...]:
    return page.pixels.shape, page.pixels.dtype, page.alpha, repr(page.nodata), page.calibration, page.missing is None


class Volumes:
    """Of a file with those pages, whose pixels are not read, and the series that it has `declared`."""

    def __init__(self, pages: Sequence[Picture], declared: Sequence[Axes], apply: Filter) -> None:
        self._pages, self._apply, self._border, first = pages, apply, apply.sliding.border, pages[0]
        series = declared or (Axes.plain(first.pixels.shape, len(pages)),)
        kernel = next(each for each in apply.chain if isinstance(each, SingleKernel) and each.weights.ndim == 3)
        depths = [_depth_axis(axes, kernel, first) for axes in series]
        windows = [apply.windows(-3, axes.shape[z]) for axes, z in zip(series, depths, strict=True)]
        for each in windows:
            check_fits(overall(each))
        results = list(map(_resized, series, depths, (each[-1].out for each in windows)))
        totals = [axes.total for axes in results]
        if totals != [axes.total for axes in series]:  # the old page numbers no longer hold
            results = list(map(_numbered, results, accumulate(totals, initial=0)))
        self.total, self._axes = sum(totals), Axes.joined(results) if declared else None
        self.each = [volume for found in map(_volumes, series, results, depths, windows) for volume in found]
        if any(len({_meaning(pages[index]) for index in volume.inputs}) > 1 for volume in self.each):
            raise ValueError("its pages differ in size, type, mask or calibration, so they make no volume")
        self.places = {page: (volume, z) for volume in self.each for z, page in enumerate(volume.outputs)}

    @property
    def span(self) -> int:
        """The most input pages that one output page needs."""
        return max(min(volume.window.span, len(volume.inputs)) for volume in self.each)

    @property
    def most_open(self) -> int:
        """How many volumes are under way at once, if the output's pages are made in their order."""
        changes = np.zeros(self.total + 1, int)
        for volume in self.each:
            changes[min(volume.outputs)] += 1
            changes[max(volume.outputs) + 1] -= 1
        return int(changes.cumsum().max())

    def input_header(self, page: int) -> Picture:
        """The input page whose metadata an output page takes: the one at its window's centre."""
        volume, z = self.places[page]
        if z == 0:  # it may carry the description of the whole stack
            return self._pages[volume.inputs[0]]
        window = volume.window
        centre = z * window.stride - window.before + (window.span - 1) // 2
        return replace(self._pages[volume.inputs[min(max(centre, 0), window.size - 1)]], stack=None)

    def on_depth(self, page: int, result: Picture) -> Picture:
        """An output page's header, which has its rows and columns, with its place along z."""
        volume = self.places[page][0]
        if volume.folding:
            if result.missing is not None or result.alpha or (result.calibration and len(result.calibration.lines) > 1):
                raise ValueError("its slices are bands with a mask, alpha or calibrations, so they make no volume")
            channels = math.prod(volume.folding) * volume.window.out
            sample = replace(result, pixels=np.empty((0, 0, channels), result.pixels.dtype), rgb=False)
            result = sample.header(*result.pixels.shape[:2])
        return replace(result, axes=self._axes).along_z(self._apply.placing(-3, volume.window.size))

    def blocks(
        self,
        read: Callable[[list[int]], list[Picture]],
        depth: int,
        filtered: Callable[[Slab, list[Picture]], list[Block]],
    ) -> Iterator[Block]:
        """Each output page in turn. They are computed `depth` at a time, and an input is kept while it is needed."""
        ready: dict[int, Block] = {}
        kept: dict[int, Picture] = {}
        for page in range(self.total):
            if page not in ready:
                volume, z = self.places[page]
                outputs = range(len(volume.outputs))[z - z % depth :]
                slab = volume.slab(self._border, outputs[:depth])
                new = [index for index in slab.inputs if index not in kept]
                kept.update(zip(new, read(new), strict=True))
                inputs = list(map(kept.pop, slab.inputs))
                ready.update(zip(slab.outputs, filtered(slab, inputs), strict=True))
                if following := outputs[depth : 2 * depth]:
                    needed = set(volume.slab(self._border, following).inputs)
                    kept.update(pair for pair in zip(slab.inputs, inputs, strict=True) if pair[0] in needed)
                del inputs
            yield ready.pop(page)


def _depth_axis(axes: Axes, kernel: SingleKernel, page: Picture) -> int:
    if axes.letters.count("z") == 1:
        return axes.letters.index("z")
    names = axes.names or ("page",) * len(axes.shape)
    others = [axis for axis, letter in enumerate(axes.letters) if letter in "qz"]
    others = [axis for axis in others if axes.shape[axis] > 1] or others[-1:]
    named = [axis for axis in others if names[axis].lower() in _DEPTH_NAMES]
    if len(named) == 1 and page.duration is None:
        return named[0]
    beside = [axis for axis in range(len(axes.shape)) if axis not in axes.plane]
    as_bank = ("; if it is a bank, take one kernel with ", Argument("pick")) if kernel.is_bare else ()
    if not beside or (not axes.stack and page.rgb and not page.planar):
        raise InputError(f"is one plane, and {kernel.name} is 3-D, so it needs a stack", *as_bank)
    # The likeliest: an axis that is no channel, and of those the nearest to the rows.
    z = max(beside, key=lambda axis: (axes.shape[axis] > 1, axes.letters[axis] not in "cs", -abs(axis - axes.plane[0])))
    letters = "".join("z" if axis == z else letter.replace("z", "q") for axis, letter in enumerate(axes.letters))
    found = ", ".join(f"{size} {name}" for name, size in zip(axes.spelled, axes.shape, strict=True))
    raise InputError(
        f"{kernel.name} is 3-D, but none of this file's axes ({found}) is z; if one is, say so, as in ",
        Argument("axes", letters),
        *as_bank,
    )


def _resized(axes: Axes, z: int, depth: int) -> Axes:
    letters = axes.letters[:z] + "z" + axes.letters[z + 1 :] if axes.names else axes.letters
    return replace(axes, letters=letters, shape=(*axes.shape[:z], depth, *axes.shape[z + 1 :]))


def _numbered(axes: Axes, first: int) -> Axes:
    return replace(axes, pages=tuple(range(first, first + axes.total)) if first else None)


def _volumes(axes: Axes, result: Axes, z: int, windows: list[Axis]) -> Iterator[Volume]:
    if z in axes.channels:
        sizes, place = [axes.shape[axis] for axis in axes.channels], axes.channels.index(z)
        folding = math.prod(sizes[:place]), math.prod(sizes[place + 1 :])
        return (Volume([page], [page], windows, folding) for page in axes.page_numbers)
    inputs, outputs = (
        np.moveaxis(np.reshape(each.page_numbers, each.stack_shape), each.stack.index(z), -1).reshape(-1, each.shape[z])
        for each in (axes, result)
    )
    return (Volume(*pages, windows) for pages in zip(inputs.tolist(), outputs.tolist(), strict=True))
