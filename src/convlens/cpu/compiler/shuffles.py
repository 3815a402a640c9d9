"""Emits the exchanges of lanes between vectors."""

from __future__ import annotations

from collections.abc import Sequence

from convlens.cpu.compiler.ir import Type, Value


def transpose(rows: list[Value]) -> list[Value]:
    """The columns of a square of vectors, whose side is a power of two."""
    side = len(rows)
    # Pairing lanes within 128 bits, and then whole 128-bit pieces, takes one cheap shuffle a step on any CPU.
    piece = min(side, 16 // rows[0].type.scalar.size)
    for unit, count, reach in ((1, piece, piece), (piece, side // piece, side)):
        half = count // 2
        masks = [
            [
                start + (top * half + n // 2) * unit + lane + n % 2 * side
                for start in range(0, side, reach)
                for n in range(count)
                for lane in range(unit)
            ]
            for top in (0, 1)
        ]
        for _ in range(count.bit_length() - 1):
            paired = list(rows)
            for row in range(side):
                n = row // unit % count
                first = row + (n // 2 - n) * unit
                paired[row] = rows[first].shuffle(masks[n % 2], rows[first + half * unit])
            rows = paired
    return rows


def interleave(planes: list[Value]) -> Value:
    """One long vector: lane 0 of every plane, then lane 1, and so on."""
    count, lanes = len(planes), planes[0].type.lanes
    while len(planes) > 1:
        pairs = zip(planes[::2], [*planes[1::2], planes[-1]], strict=False)
        planes = [first.shuffle(range(2 * first.type.lanes), second) for first, second in pairs]
    return planes[0].shuffle([plane * lanes + lane for lane in range(lanes) for plane in range(count)])


def picked(address: Value, vector: Type, wanted: Sequence[int]) -> Value:
    """The values at those ascending places from `address`. It loads no value outside the first and the last."""
    width = min(vector.lanes, 1 << ((wanted[-1] - wanted[0] + 1).bit_length() - 1))
    result, held, done = None, list[int | None](), 0
    while done < len(wanted):
        start = min(wanted[done], wanted[-1] + 1 - width)
        piece = (address + start * vector.scalar.size).load(vector.times(width))
        lanes = [place - start for place in wanted[done:] if place < start + width]
        if result is None:
            result, held = piece, [*lanes]
        else:
            held += [width + lane for lane in lanes]
            result, held = result.shuffle(held + [None] * (width - len(held)), piece), list(range(len(held)))
        done += len(lanes)
    assert result is not None
    return result.shuffle(held)
