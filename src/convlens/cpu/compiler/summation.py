"""Emits long sums in blocks, because one float32 accumulator breaks the accuracy rule on a flat image."""

from __future__ import annotations

from convlens.cpu.compiler.ir import Function, Type, Value, Variable

# 128 roundings in a block and 32 between blocks stay under 1e-5 in float32, whatever the data.
BLOCK_TERMS = 128
PLAIN_BLOCKS = 32


def add_block(total: Value, block: Value, error: Value | None) -> Value:
    """`total + block`. With the address of a running `error`, the sum is compensated (Kahan's)."""
    if error is None:
        return total + block
    block += error.load(block.type)
    result = total + block
    lost = (total - result) + block
    error.store(lost.equals(lost).select(lost, 0))  # an infinite sum stays infinite
    return result


class Totals:
    """The sums of a tile's finished blocks, on the stack."""

    def __init__(self, fn: Function, vector: Type, count: int, compensated: bool) -> None:
        self._fn, self._vector = fn, vector
        memory = fn.stack(count * (1 + compensated) * vector.size)
        slots = [memory + n * vector.size for n in range(count * (1 + compensated))]
        self._totals, self._errors = slots[:count], slots[count:]

    def clear(self) -> None:
        for slot in self._totals + self._errors:
            slot.store(self._fn.value(0, self._vector))

    def absorb(self, sums: list[Variable]) -> None:
        for n, (total, block) in enumerate(zip(self._totals, sums, strict=True)):
            total.store(add_block(total.load(self._vector), block.value, self._errors[n] if self._errors else None))
            block.value = 0

    def values(self) -> list[Value]:
        return [total.load(self._vector) for total in self._totals]
