"""Emits the search for the largest magnitude in each window of an FFT tile.

A magnitude is a key: the upper half of a float's bits, without the sign, and odd unless the float is zero.
Keys order as magnitudes do, with infinity and NaN on top.
"""

from __future__ import annotations

import functools

from convlens.cpu.compiler.ir import INT, Function, Module, Operand, Type, Value


class Magnitudes:
    def __init__(self, module: Module, vector: Type) -> None:
        self._vector, self._words, self._half = vector, vector.integers(), vector.bits // 2
        self.key = Type(False, self._half)
        self._keys = self.key.times(2 * vector.lanes)
        self._fraction, self._exponent_bias = (23, 127) if vector.bits == 32 else (52, 1023)
        self.octave = 1 << (self._fraction - self._half)
        self.infinite = (2 * self._exponent_bias + 1) * self.octave
        # Keys this far apart are under the factor of 1000 that the accuracy rule allows.
        self.reach = int(9.75 * self.octave)
        # Pixels this far under a window's largest add up to less than half the error that a plain sum may make.
        self.negligible = (18 if vector.bits == 32 else 45) * self.octave
        self.measure = self._emit_measure(module)
        self.slide = self._emit_slide(module)
        self.lowest = self._emit_extreme(module, "smin")
        self.highest = self._emit_extreme(module, "smax")

    def key_of_power(self, exponent: int) -> int:
        return (self._exponent_bias + exponent) * self.octave

    def scales(self, key: Value) -> tuple[Value, Value]:
        """Powers of two that take a magnitude of `key` near 1, and back."""
        field = (key // self.octave).max(24).min(2 * self._exponent_bias - 24)
        fields = (2 * self._exponent_bias - field, field)
        down, up = (self.word(each << self._fraction).cast("bitcast", self._vector) for each in fields)
        return down, up

    def floor(self, ceiling: Value, largest: Value) -> Value:
        """The lowest key that a level serves, if it errs no more than a dense tile of `largest` pixels would."""
        key = (largest.cast("bitcast", self._words.scalar) >> self._half).cast("zext", INT)
        # Keys of subnormal numbers are not logarithms, so those get a level of their own.
        return (ceiling.min(key) - self.reach).max((ceiling > self.octave).select(self.octave, 1))

    def word(self, value: Value) -> Value:
        return value.cast("trunc", self._words.scalar).splat(self._words.lanes)

    def _absolute(self, address: Value) -> Value:
        return address.load(self._words) & ((1 << (self._vector.bits - 1)) - 1)

    def at_most(self, address: Value, key: Value) -> Value:
        """Which of the pixels at `address` are no larger than the odd `key`."""
        return self._absolute(address) < self.word((key + 1) << self._half)

    def in_level(self, address: Value, ceiling: Value) -> Value:
        """Which pixels a level takes. Those far under its rounding would only turn subnormal, which is slow."""
        faintest = (ceiling - 3 * self._fraction * self.octave).max(0)
        return self.at_most(address, ceiling) & (self._absolute(address) >= self.word(faintest << self._half))

    def between(self, address: Value, low: Value, high: Value) -> Value:
        """Which of the keys at `address` are in [low, high]."""
        keys = self.at(address)
        return (keys >= self.word(low)) & (keys <= self.word(high))

    def at(self, address: Value) -> Value:
        """A key for each lane."""
        return address.load(self.key.times(self._vector.lanes)).cast("zext", self._words)

    def of_pixels(self, address: Value) -> Value:
        return self._key_of(self._absolute(address))

    def _key_of(self, absolute: Value) -> Value:
        return (absolute >> self._half) | absolute.intrinsic("umin", 1)

    def largest(self, keys: list[Value]) -> Value:
        return functools.reduce(lambda one, other: one.intrinsic("smax", other), keys)

    def smallest(self, keys: list[Value]) -> Value:
        """Lane by lane, the smallest key that is not zero, or else the key of infinity."""
        below = functools.reduce(lambda one, other: one.intrinsic("umin", other), [key - 1 for key in keys])
        return below.intrinsic("umin", self.infinite - 1) + 1

    def _emit_measure(self, module: Module) -> Function:
        """A row of keys for every `together` rows; returns the top."""
        fn = module.function("measure", "planes channels rows together keys")
        planes, channels, rows, together, keys = fn.args
        row, plane, width = fn.job.row, fn.job.plane, fn.job.width * self._vector.scalar.size
        top, line, size = fn.variable(0, self._keys), fn.variable(keys), self._vector.size

        def keep(at: Value, largest: list[Value]) -> None:
            first, second = (self._key_of(each).cast("bitcast", self._keys) for each in largest)
            both = first.shuffle(range(0, 2 * self._keys.lanes, 2), second)
            (line.value + (at >> 1)).store(both)
            top.value = top.value.intrinsic("smax", both)

        single = (channels * together).equals(1)
        for y in fn.tiles(rows, together):
            first = planes + y * row
            with fn.when(single):
                for at in fn.range(0, 2 * width, 2 * size):
                    keep(at, [self._absolute(first + at), self._absolute(first + at + size)])
            with fn.when(~single):
                for at in fn.range(0, 2 * width, 2 * size):
                    largest = [fn.variable(0, self._words) for _ in range(2)]
                    for start in fn.range(first + at, first + at + channels * plane, plane):
                        for pixels in fn.range(start, start + together * row, row):
                            for each, address in zip(largest, (pixels, pixels + size), strict=True):
                                each.value = each.value.intrinsic("smax", self._absolute(address))
                    keep(at, [each.value for each in largest])
            line.value += width
        fn.result.value = top.value.reduce("smax").cast("zext", INT)
        return fn

    def _emit_slide(self, module: Module) -> Function:
        """Each key becomes the largest of `taps` keys from it on, `step` bytes apart."""
        fn = module.function("slide", "keys size taps step")
        keys, size, taps, step = fn.args
        covered = fn.variable(1)
        with fn.repeat_while(lambda: covered.value < taps):
            offsets = [(covered.value * n).min(taps - covered.value) * step for n in (1, 2, 3)]
            covered.value = (covered.value * 4).min(taps)
            for address in fn.range(keys, keys + size - (covered.value - 1) * step, self._vector.size):
                largest = address.load(self._keys)
                for offset in offsets:
                    largest = largest.intrinsic("smax", (address + offset).load(self._keys))
                address.store(largest)
        return fn

    def _emit_extreme(self, module: Module, operation: str) -> Function:
        """The extreme of that corner's keys in [least, below)."""
        fn = module.function(operation, "keys rows columns least below")
        keys, rows, columns, least, below = fn.args
        itemsize, neutral = self._vector.scalar.size, self.infinite if operation == "smin" else 0

        def spread(value: Operand) -> Value:
            return fn.value(value).cast("trunc", self._keys.scalar).splat(self._keys.lanes)

        low, high = spread(least), spread(below)
        width, extreme = fn.job.width * itemsize, fn.variable(neutral, self._keys)
        for line in fn.range(keys, keys + rows * width, width):
            for x in fn.range(0, columns, self._keys.lanes):
                found = (line + x * self.key.size).load(self._keys)
                wanted = (fn.lane_numbers(self._keys) < spread(columns - x)) & (found >= low) & (found < high)
                extreme.value = extreme.value.intrinsic(operation, wanted.select(found, neutral))
        fn.result.value = extreme.value.reduce(operation).cast("zext", INT)
        return fn
