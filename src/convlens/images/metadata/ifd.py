"""TIFF's directories of tags (IFDs), which EXIF consists of, copied byte for byte.

Pillow's writer changes the types of tags, and turns the UTF-8 that cameras put in texts into question marks.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8, UTF8 = 1, 2, 3, 4, 5, 7, 16, 129
# For each type: the NumPy type of its numbers, and how many of them make a value.
_TYPES = {
    **dict.fromkeys((BYTE, ASCII, UNDEFINED, UTF8), ("u1", 1)),
    **{SHORT: ("u2", 1), LONG: ("u4", 1), RATIONAL: ("u4", 2), 6: ("i1", 1), 8: ("i2", 1), 9: ("i4", 1)},
    **{10: ("i4", 2), 11: ("f4", 1), 12: ("f8", 1), 13: ("u4", 1), LONG8: ("u8", 1), 18: ("u8", 1)},
}
_LONGEST_VALUE = 1 << 16  # more does not fit in a JPEG's EXIF


class Tag(NamedTuple):
    type: int
    data: bytes  # little-endian

    @classmethod
    def of(cls, type: int, *numbers: int) -> Tag:
        return cls(type, np.array(numbers, "<" + _TYPES[type][0]).tobytes())

    @property
    def numbers(self) -> Any:
        return np.frombuffer(self.data, "<" + _TYPES[self.type][0])

    @property
    def length(self) -> int:
        return len(self.numbers) // _TYPES[self.type][1]

    @property
    def value(self) -> Any:
        """The first number, or a fraction's two."""
        return tuple(self.numbers[:2].tolist()) if _TYPES[self.type][1] == 2 else self.numbers[0].item()


class Layout(NamedTuple):
    order: str = "<"
    is_big: bool = False  # BigTIFF

    @property
    def structs(self) -> tuple[struct.Struct, struct.Struct, struct.Struct]:
        """Of the number of entries, of an entry, and of an offset."""
        count, entry, offset = ("Q", "HHQ8s", "Q") if self.is_big else ("H", "HHI4s", "I")
        return struct.Struct(self.order + count), struct.Struct(self.order + entry), struct.Struct(self.order + offset)


def read(file: BinaryIO, start: int, layout: Layout, is_wanted: Callable[[int], bool]) -> dict[int, Tag]:
    """The wanted tags that are whole. Viewers pass over damage here too, since the pixels are sound."""
    (counter, entry, offset), size, tags = layout.structs, file.seek(0, 2), {}
    if not 0 < start <= size - counter.size:
        return {}
    file.seek(start)
    table = file.read(min(counter.unpack(file.read(counter.size))[0], 0xFFFF) * entry.size)
    for code, type, count, data in entry.iter_unpack(table[: len(table) // entry.size * entry.size]):
        if type not in _TYPES or not is_wanted(code):
            continue
        dtype = np.dtype(layout.order + _TYPES[type][0])
        length = count * _TYPES[type][1] * dtype.itemsize
        if offset.size < length <= _LONGEST_VALUE:
            file.seek(min(offset.unpack(data)[0], size))
            data = file.read(length)
        if 0 < length <= len(data):
            tags[code] = Tag(type, np.frombuffer(data[:length], dtype).astype(dtype.newbyteorder("<")).tobytes())
    return tags


def encoded(tags: Mapping[int, Any], start: int, layout: Layout) -> bytes:
    """A directory that will lie at `start`, followed by its values. A value that is a dict is a further directory."""
    counter, entry, offset = layout.structs
    table, values = [counter.pack(len(tags))], b""
    behind = start + counter.size + len(tags) * entry.size + offset.size
    for code, tag in sorted(tags.items()):
        place = behind + len(values)
        if isinstance(tag, dict):
            table.append(entry.pack(code, LONG8 if layout.is_big else LONG, 1, offset.pack(place)))
            values += encoded(tag, place, layout)
            continue
        data = tag.numbers.astype(tag.numbers.dtype.newbyteorder(layout.order)).tobytes()
        table.append(entry.pack(code, tag.type, tag.length, data if len(data) <= offset.size else offset.pack(place)))
        if len(data) > offset.size:
            values += data + bytes(len(data) % 2)
    return b"".join([*table, offset.pack(0), values])
