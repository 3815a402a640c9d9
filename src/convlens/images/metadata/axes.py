"""The axes of the array that a file holds, and where each page lies in it. Every codec fills this in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.errors import Argument
from convlens.geometry import ends_in_channels
from convlens.images.limits import RefusedError
from convlens.ops.axis_names import letters_of
from convlens.unicode import plain_signs

_PLAIN_NAMES = {"q": "page", "y": "y", "x": "x", "s": "channel", "c": "channel"}
_TYPED = str.maketrans("hwn", "yxq")


class AxesRequest(NamedTuple):
    """What a caller adds to a file's own account of its axes."""

    letters: str | None = None  # as the user typed them
    weights_channels: int = 1
    # Pages are runs of the array in its own order, so that an output can be written in that order.
    # Without this a page has every channel, wherever the array holds them.
    as_stored: bool = False
    whole: bool = False  # every page is wanted as it is, so it does not matter which axes are rows and columns
    page: int | None = None  # picks one of a file's unrelated images; by default the first
    alone: bool = False  # where the file has only one image, `page` picks one page of it


@dataclass(frozen=True)
class Axes:
    letters: str
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None  # as the file or the user spells them; None if neither does
    channels: tuple[int, ...] = ()  # the axes that make up a page's channels
    pages: tuple[int, ...] | None = None  # the page at each place of the stack, in C order; None is 0, 1, 2, ...

    @classmethod
    def plain(cls, page: tuple[int, ...], total: int = 1) -> Axes:
        """Of `total` pages of that shape, about which nothing more is known."""
        letters, shape = "yxs"[: len(page)], page
        if total > 1:
            letters, shape = "q" + letters, (total, *page)
        return cls(letters, shape, channels=(len(shape) - 1,) if len(page) == 3 else ())

    @classmethod
    def of_array(cls, shape: tuple[int, ...], declared: Declared | None, request: AxesRequest) -> Axes:
        if request.letters is not None:
            typed = Declared.typed(request.letters, shape)
            if declared and declared.plane not in (None, typed.plane):
                raise _contradiction(declared.names, request.letters)
            declared = typed._replace(names=declared.names) if declared and declared.plane is None else typed
        if request.whole:  # as one page, so that each chunk is decoded once
            declared = Declared.lettered("yx".ljust(len(shape), "q"))
            return cls(declared.letters, shape, declared.names, tuple(range(2, len(shape))))
        if declared and declared.plane is None:
            raise RefusedError(
                f"its axes are named {', '.join(declared.names)}, which does not say where the rows and columns are; "
                "give a letter for each, as in ",
                Argument("axes", "qtzyx"[-len(shape) :]),
            )
        letters = declared.letters if declared else _undeclared(shape, request.weights_channels)
        channels = _trailing_channels(letters, shape) if request.as_stored else _channel_axis(letters)
        return cls(letters, shape, declared and declared.names, channels)

    @classmethod
    def joined(cls, series: Sequence[Axes]) -> Axes | None:
        """Several series are one array if they are alike."""
        if len(series) < 2:
            return series[0] if series else None
        first = replace(series[0], pages=None)
        if any(replace(each, pages=None) != first for each in series):
            return None
        pages = tuple(page for each in series for page in each.page_numbers)
        return cls(
            "q" + first.letters,
            (len(series), *first.shape),
            first.names and ("series", *first.names),
            tuple(axis + 1 for axis in first.channels),
            None if pages == tuple(range(len(pages))) else pages,
        )

    def relabelled(self, letters: str, channels: str) -> Axes | None:
        """These axes under the letters that a user typed, if the pages can stay as they are.

        `channels` are the letters that a page's channels may take.
        """
        if len(letters) != len(self.shape):
            return None
        typed = Declared.typed(letters, self.shape)
        if typed.plane != self.plane or any(typed.letters[axis] not in channels for axis in self.channels):
            return None
        return replace(self, letters=typed.letters, names=typed.names)

    def contradicted_by(self, letters: str) -> RefusedError:
        return _contradiction(self.spelled, letters)

    @property
    def plane(self) -> tuple[int, int]:
        return self.letters.index("y"), self.letters.index("x")

    @cached_property
    def stack(self) -> tuple[int, ...]:
        """The axes along which pages follow each other."""
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.plane + self.channels)

    @cached_property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.stack)

    @property
    def total(self) -> int:
        return math.prod(self.stack_shape)

    @property
    def page_numbers(self) -> Sequence[int]:
        return self.pages or range(self.total)

    @property
    def page_shape(self) -> tuple[int, ...]:
        count = [math.prod(self.shape[axis] for axis in self.channels)] if self.channels else []
        return (*(self.shape[axis] for axis in self.plane), *count)

    @property
    def spelled(self) -> tuple[str, ...]:
        """A name for each axis, none twice."""
        names = self.names or tuple(_PLAIN_NAMES[letter] for letter in self.letters)
        return tuple(name if names.count(name) == 1 else f"{name}{axis}" for axis, name in enumerate(names))

    @property
    def is_plain(self) -> bool:
        """Whether a file of pages needs no description to say all this."""
        plain = Axes.plain(self.page_shape, self.total)
        return (self.shape, self.spelled) == (plain.shape, plain.spelled)

    def as_microscope(self) -> tuple[int, dict[int, str]]:
        """For OME, which knows only t, c, z, y and x: the number of separate images, and the other axes' letters.

        Axes of length 1 are left out unless they have such a letter. A colour's samples keep their s.
        """
        has_series = self.spelled[0] == "series" and 0 in self.stack
        letters: dict[int, str] = {}
        free = [letter for letter in "zt" if letter not in self.letters]
        for axis in reversed(range(has_series, len(self.shape))):
            letter = self.letters[axis]
            if letter != "q" and letter not in letters.values():
                letters[axis] = letter
            elif self.shape[axis] > 1:
                if not free:
                    raise RefusedError(f"OME cannot hold the axes {', '.join(self.spelled)}, only t, c, z, y and x")
                letters[axis] = free.pop(0)
        return self.shape[0] if has_series else 1, letters

    def pages_of_channel(self, channel: int) -> list[int] | None:
        """The pages of one channel, if channels are pages of their own, as in a hyperstack."""
        apart = [n for n, axis in enumerate(self.stack) if self.letters[axis] == "c" and self.shape[axis] > 1]
        if not apart:
            return None
        check_channel(channel, self.stack_shape[apart[0]])
        pages: list[int] = np.reshape(self.page_numbers, self.stack_shape).take(channel, apart[0]).ravel().tolist()
        return pages

    def for_pages(self, page: tuple[int, ...]) -> Axes:
        """The axes of an output whose pages have that shape."""
        if self.names is None and not self.stack:
            return Axes.plain(page)
        sizes = dict(zip(self.plane, page, strict=False))
        resized = replace(self, shape=tuple(sizes.get(axis, size) for axis, size in enumerate(self.shape)))
        if math.prod(page[2:]) == math.prod(self.page_shape[2:]):
            return resized
        # A palette or inks have become RGB.
        kept = [axis for axis in range(len(self.shape)) if axis not in self.channels]
        letters = "".join(self.letters[axis] for axis in kept) + "s"
        names = self.names and (*(self.names[axis] for axis in kept), "s")
        return Axes(letters, (*(resized.shape[axis] for axis in kept), *page[2:]), names, (len(kept),), self.pages)

    def index(self, page: int, rows: slice, columns: slice) -> tuple[int | slice, ...]:
        """Where the array holds a rectangle of a page."""
        place = np.unravel_index(self._places[page] if self.pages else page, self.stack_shape)
        parts: dict[int, int | slice] = dict(
            zip(self.plane + self.stack, (rows, columns, *map(int, place)), strict=True)
        )
        return tuple(parts.get(axis, slice(None)) for axis in range(len(self.shape)))

    def pixels_of(self, block: NDArray[Any]) -> NDArray[Any]:
        """(H, W) or (H, W, C), from what `index` picks of the array."""
        upright = block.transpose(self._order)
        return upright.reshape(*upright.shape[:2], -1) if len(self.channels) > 1 else upright

    def block_of(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `pixels_of`."""
        upright = pixels.reshape(*pixels.shape[:2], *(self.shape[axis] for axis in self.channels))
        return upright.transpose(np.argsort(self._order))

    @cached_property
    def _order(self) -> list[int]:
        own = self.plane + self.channels
        return [sorted(own).index(axis) for axis in own]

    @cached_property
    def _places(self) -> dict[int, int]:
        return {page: place for place, page in enumerate(self.page_numbers)}


class Declared(NamedTuple):
    """The names that a file or a user gives to an array's axes."""

    names: tuple[str, ...]
    letters: str

    @classmethod
    def named(cls, names: Sequence[str]) -> Declared:
        return cls(tuple(names), letters_of(names))

    @classmethod
    def lettered(cls, letters: str) -> Declared:
        """From a letter an axis, as TIFF files have them."""
        spelled = {"q": "page", "i": "page", "s": "s" if "c" in letters.lower() else "channel"}
        names = tuple(spelled.get(letter, letter) for letter in letters.lower())
        return cls(names, letters_of(letters))

    @classmethod
    def typed(cls, letters: str, shape: tuple[int, ...]) -> Declared:
        own = plain_signs(letters).lower().translate(_TYPED)
        typed = cls.lettered(own)
        if typed.plane is None or not set(own) <= set("yxztcsq") or any(own.count(each) > 1 for each in "ztcs"):
            raise RefusedError(
                Argument("axes", letters),
                " must have y and x, and may have z, t, c and s once and q for any other axis",
            )
        if len(own) != len(shape):
            raise RefusedError(f"has the shape {shape}, but ", Argument("axes", letters), f" names {len(own)} axes")
        return typed

    @property
    def plane(self) -> tuple[int, int] | None:
        if self.letters.count("y") == self.letters.count("x") == 1:
            return self.letters.index("y"), self.letters.index("x")
        return None


def check_channel(channel: int, count: int) -> None:
    if not 0 <= channel < count:
        choices = f"its channels are 0 to {count - 1}" if count > 1 else "its only channel is 0"
        raise RefusedError(f"has no channel {channel}; {choices}")


def _contradiction(names: Sequence[str], letters: str) -> RefusedError:
    return RefusedError(f"its axes are {', '.join(names)}, which ", Argument("axes", letters), " contradicts")


def _undeclared(shape: tuple[int, ...], weights_channels: int) -> str:
    if len(shape) == 2:
        return "yx"
    if len(shape) > 4:
        example = "tzcyx".rjust(len(shape), "q")
        raise RefusedError(f"has the shape {shape}; give a letter for each axis, as in ", Argument("axes", example))
    with_channels, without = ("yxc", "zyx") if len(shape) == 3 else ("zyxc", "tzyx")
    if not ends_in_channels(shape, weights_channels):
        raise RefusedError(
            f"has the shape {shape}, and nothing says which axes are rows and columns; give ",
            Argument("axes", without),
            " for a stack of planes, or ",
            Argument("axes", with_channels),
            f" if the last axis holds {shape[-1]} channels",
        )
    return "qyxs"[-len(shape) :]


def _channel_axis(letters: str) -> tuple[int, ...]:
    axis = letters.rfind("s") if "s" in letters else letters.rfind("c")
    return (axis,) if axis >= 0 else ()


def _trailing_channels(letters: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Each axis behind the first of y and x, and the channels before it if that leaves a page in one run."""
    first = min(letters.index("y"), letters.index("x"))
    behind = tuple(axis for axis in range(first, len(letters)) if letters[axis] not in "yx")
    if behind or not (channels := _channel_axis(letters)):
        return behind
    (axis,) = channels
    others = shape[axis + 1 : first] if letters[axis] == "s" else shape[:axis] + shape[axis + 1 : first]
    return channels if math.prod(others) == 1 else ()
