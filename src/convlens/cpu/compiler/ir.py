"""Writes LLVM IR as text, so that Python which emits a loop reads like the loop.

Addresses are plain 64-bit integers, and every offset is in bytes.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, TypeAlias

from convlens.plan.problem import Dimensions

_DERIVED = ("blocks_{}s", "{}_period", "{}_turn", "{}_start", "{}_interior_start", "{}_interior_stop", "{}_stop")
# What every function knows of the call that is running: its dimensions, its arrays, and what `launch` derives.
FRAME = (
    *Dimensions._fields,
    *("source", "target", "weights", "terms", "blocks_images"),
    *(name.format(axis) for axis in ("row", "column") for name in _DERIVED),
)


class Type(NamedTuple):
    floating: bool
    bits: int
    lanes: int = 0  # 0 is a scalar

    def __str__(self) -> str:
        scalar = {32: "float", 64: "double"}[self.bits] if self.floating else f"i{self.bits}"
        return f"<{self.lanes} x {scalar}>" if self.lanes else scalar

    @property
    def size(self) -> int:
        return self.bits // 8 * max(1, self.lanes)

    @property
    def scalar(self) -> Type:
        return self.times(0)

    @property
    def suffix(self) -> str:
        """As the type is spelled in an intrinsic's name."""
        return (f"v{self.lanes}" if self.lanes else "") + f"{'f' if self.floating else 'i'}{self.bits}"

    def times(self, lanes: int) -> Type:
        return Type(self.floating, self.bits, lanes)

    def integers(self, bits: int = 0) -> Type:
        return Type(False, bits or self.bits, self.lanes)

    def floats(self, bits: int = 0) -> Type:
        return Type(True, bits or self.bits, self.lanes)


INT = Type(False, 64)
Operand: TypeAlias = "Value | float"


class Value:
    """One SSA value. Integer arithmetic and comparisons are signed."""

    __slots__ = ("fn", "name", "type")

    def __init__(self, fn: Function, type: Type, name: str) -> None:
        self.fn, self.type, self.name = fn, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth while the loop is being written; use Function.when")

    def _binary(self, integer: str, floating: str, other: Operand) -> Value:
        operation = floating if self.type.floating else integer
        return self.fn.emit(self.type, f"{operation} {self}, {self.fn.value(other, self.type).name}")

    def _compare(self, integer: str, floating: str, other: Operand) -> Value:
        operation = f"fcmp {floating}" if self.type.floating else f"icmp {integer}"
        return self.fn.emit(self.type.integers(1), f"{operation} {self}, {self.fn.value(other, self.type).name}")

    def __add__(self, other: Operand) -> Value:
        return self if isinstance(other, int) and other == 0 else self._binary("add", "fadd", other)

    def __sub__(self, other: Operand) -> Value:
        return self._binary("sub", "fsub", other)

    def __mul__(self, other: Operand) -> Value:
        return self if isinstance(other, int) and other == 1 else self._binary("mul", "fmul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Value:
        return self.fn.value(other, self.type) - self

    def __neg__(self) -> Value:
        return self.fn.emit(self.type, f"fneg {self}") if self.type.floating else 0 - self

    def __truediv__(self, other: Operand) -> Value:
        return self._binary("", "fdiv", other)

    def __floordiv__(self, other: Operand) -> Value:
        """Rounds towards zero, unlike Python's."""
        return self._binary("sdiv", "", other)

    def __mod__(self, other: Operand) -> Value:
        """Keeps the sign of `self`, unlike Python's."""
        return self._binary("srem", "", other)

    def __and__(self, other: Operand) -> Value:
        return self._binary("and", "", other)

    def __or__(self, other: Operand) -> Value:
        return self._binary("or", "", other)

    def __invert__(self) -> Value:
        return self._binary("xor", "", -1)

    def __lshift__(self, other: Operand) -> Value:
        return self._binary("shl", "", other)

    def __rshift__(self, other: Operand) -> Value:
        return self._binary("lshr", "", other)

    def floor_shift(self, bits: Operand) -> Value:
        """Unlike `>>`, it keeps the sign."""
        return self._binary("ashr", "", bits)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("slt", "olt", other)

    def __le__(self, other: Operand) -> Value:
        return self._compare("sle", "ole", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare("sgt", "ogt", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare("sge", "oge", other)

    def equals(self, other: Operand) -> Value:
        return self._compare("eq", "oeq", other)

    def differs(self, other: Operand) -> Value:
        return self._compare("ne", "une", other)

    def either_nan(self, other: Operand) -> Value:
        return self._compare("", "uno", other)

    def select(self, yes: Operand, no: Operand) -> Value:
        type = next((each.type for each in (yes, no) if isinstance(each, Value)), INT)
        return self.fn.emit(type, f"select {self}, {self.fn.value(yes, type)}, {self.fn.value(no, type)}")

    def min(self, other: Operand) -> Value:
        return (self < other).select(self, other)

    def max(self, other: Operand) -> Value:
        return (self > other).select(self, other)

    def at_least(self, floor: Operand) -> Value:
        """Unlike `max`, it keeps a NaN."""
        return (self < floor).select(floor, self)

    def cast(self, operation: str, type: Type) -> Value:
        return self if type == self.type else self.fn.emit(type, f"{operation} {self} to {type}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        operands = [self, *(self.fn.value(other, self.type) for other in others)]
        return self.fn.declared(f"llvm.{name}.{self.type.suffix}", self.type, *operands)

    def times_plus(self, factor: Operand, addend: Operand) -> Value:
        """A multiply-add, fused where the CPU can."""
        return self.intrinsic("fmuladd", factor, addend) if self.type.floating else self * factor + addend

    def reduce(self, operation: str) -> Value:
        return self.fn.declared(f"llvm.vector.reduce.{operation}.{self.type.suffix}", self.type.scalar, self)

    def lane_bits(self) -> Value:
        """A comparison's result as an integer, with a bit for each lane."""
        return self.cast("bitcast", Type(False, max(1, self.type.lanes))).cast("zext", INT)

    def total(self) -> Value:
        """The sum of the lanes, by halves."""
        half = self.type.lanes // 2
        return (self.shuffle(range(half)) + self.shuffle(range(half, 2 * half))).total() if half else self.lane(0)

    def shuffle(self, lanes: Sequence[int | None], second: Value | None = None) -> Value:
        """The chosen lanes of this vector followed by `second`. None stands for any value."""
        mask = ", ".join("i32 poison" if lane is None else f"i32 {lane}" for lane in lanes)
        other = f"{self.type} poison" if second is None else second
        text = f"shufflevector {self}, {other}, <{len(lanes)} x i32> <{mask}>"
        return self.fn.emit(self.type.times(len(lanes)), text)

    def splat(self, lanes: int) -> Value:
        type = self.type.times(lanes)
        first = self.fn.emit(type, f"insertelement {type} poison, {self}, i32 0")
        return self.fn.emit(type, f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, index: int) -> Value:
        return self.fn.emit(self.type.scalar, f"extractelement {self}, i32 {index}")

    def opaque(self) -> Value:
        """This address, hidden from LLVM, which would give each one a loop counter and run out of registers."""
        return self.fn.emit(self.type, f'call i64 asm "", "=r,0"({self})')

    def stepping(self, step: Value, count: int) -> Iterator[Value]:
        """`count` addresses from this one on, each `step` past the one before."""
        return itertools.accumulate([step] * (count - 1), initial=self)

    @property
    def pointer(self) -> str:
        return f"ptr {self.fn.emit(INT, f'inttoptr {self} to ptr').name}"

    def load(self, type: Type = INT) -> Value:
        return self.fn.emit(type, f"load {type}, {self.pointer}, align 1")

    def broadcast(self, type: Type) -> Value:
        """The scalar at this address, in every lane."""
        return self.load(type.scalar).splat(type.lanes)

    def store(self, value: Operand) -> None:
        self.fn.write(f"store {self.fn.value(value)}, {self.pointer}, align 1")

    def store_past_cache(self, value: Value) -> None:
        """To an address that is a multiple of the value's size. Follow the last with `Function.fence`."""
        self.fn.write(f"store {value}, {self.pointer}, align {value.type.size}, !nontemporal !{{i32 1}}")

    def prefetch(self, level: int = 1) -> None:
        """A hint only, for that `level` of cache: it reads nothing, and cannot fault."""
        self.fn.module.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.fn.write(f"call void @llvm.prefetch.p0({self.pointer}, i32 0, i32 {4 - level}, i32 1)")


class Variable:
    """A value that changes across loops and branches. It ends up in a register."""

    def __init__(self, initial: Value) -> None:
        self._fn, self._type = initial.fn, initial.type
        self._slot = self._fn.allocate(str(self._type))
        self.value = initial

    @property
    def value(self) -> Value:
        return self._fn.emit(self._type, f"load {self._type}, ptr {self._slot}")

    @value.setter
    def value(self, value: Operand) -> None:
        self._fn.write(f"store {self._fn.value(value, self._type)}, ptr {self._slot}")


class Record:
    """64-bit fields in memory: `record.name` loads one."""

    def __init__(self, address: Value, fields: Sequence[str]) -> None:
        self.address, self._fields = address, fields

    def place(self, name: str) -> Value:
        return self.address + 8 * self._fields.index(name)

    def __getattr__(self, name: str) -> Value:
        return self.place(name).load()

    __getitem__ = __getattr__


class Job(Record):
    """The settings that Python binds once for a class of calls. A module has the fields that its functions name."""

    def place(self, name: str) -> Value:
        fields = self.address.fn.module.fields
        return self.address + 8 * fields.setdefault(name, len(fields))


class Arguments:
    """A function's parameters, by name or in order."""

    def __init__(self, values: dict[str, Value]) -> None:
        self.by_name = values

    def __getattr__(self, name: str) -> Value:
        return self.by_name[name]

    def __iter__(self) -> Iterator[Value]:
        return iter(self.by_name.values())


class Function:
    """A function of a job, a frame and named 64-bit integers, which returns one such integer."""

    def __init__(self, module: Module, name: str, parameters: str, hot: bool, makes_frame: bool) -> None:
        self.module, self.name = module, name
        self._attributes = "nounwind" if hot else "nounwind optnone noinline"
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self.args = Arguments({each: Value(self, INT, f"%{each}") for each in parameters.split()})
        self.job = Job(Value(self, INT, "%job"), ())
        self.frame = Record(self.stack(8 * len(FRAME)) if makes_frame else Value(self, INT, "%frame"), FRAME)
        self._signature = [self.job.address, *([] if makes_frame else [self.frame.address]), *self.args]
        self.result = self.variable(0)

    def _fresh(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def write(self, line: str) -> None:
        self._lines.append(line)

    def emit(self, type: Type, text: str) -> Value:
        name = "%" + self._fresh()
        self._lines.append(f"{name} = {text}")
        return Value(self, type, name)

    def value(self, operand: Operand, type: Type = INT) -> Value:
        """`operand` itself, or a Python number as a constant in every lane of `type`."""
        if isinstance(operand, Value):
            return operand
        if type.floating:
            rounded = struct.unpack("f", struct.pack("f", operand))[0] if type.bits == 32 else operand
            text = "0x" + struct.pack(">d", rounded).hex()
        else:
            text = str(int(operand))
        return Value(self, type, f"splat ({type.scalar} {text})" if type.lanes else text)

    def lane_numbers(self, type: Type) -> Value:
        return Value(self, type, "<" + ", ".join(f"{type.scalar} {n}" for n in range(type.lanes)) + ">")

    def allocate(self, what: str) -> str:
        name = "%" + self._fresh()
        self._slots.append(f"{name} = alloca {what}")
        return name

    def variable(self, initial: Operand, type: Type = INT) -> Variable:
        return Variable(self.value(initial, type))

    def stack(self, size: int) -> Value:
        """The address of `size` bytes on the stack."""
        return self.emit(INT, f"ptrtoint ptr {self.allocate(f'[{size} x i8], align 64')} to i64")

    def declared(self, name: str, result: Type, *operands: Value) -> Value:
        types = ", ".join(str(operand.type) for operand in operands)
        self.module.declarations.add(f"declare {result} @{name}({types})")
        return self.emit(result, f"call {result} @{name}({', '.join(map(str, operands))})")

    def call(self, callee: Function, *operands: Operand, **named: Operand) -> Value:
        """Call a function of this module, which gets this job and this frame too."""
        names = list(callee.args.by_name)
        assert sorted(named) == sorted(names[len(operands) :]), callee.name
        assert len(operands) <= len(names), callee.name
        given = (self.job.address, self.frame.address, *operands, *(named[name] for name in names[len(operands) :]))
        return self._call(f"@{callee.name}", given)

    def call_address(self, address: Value, *operands: Operand) -> Value:
        return self._call(address.pointer.removeprefix("ptr "), operands)

    def _call(self, callee: str, operands: Sequence[Operand]) -> Value:
        return self.emit(INT, f"call i64 {callee}({', '.join(str(self.value(each)) for each in operands)})")

    def _jump(self, condition: Value, yes: str, no: str, then: str) -> None:
        self.write(f"br {condition}, label %{yes}, label %{no}\n{then}:")

    def range(self, start: Operand, stop: Operand, step: Operand = 1, at_least_once: bool = False) -> Iterator[Value]:
        """`for i in fn.range(...)` writes its body once, as a run-time loop with a positive step."""
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and 0 < stop - start <= step:
            yield self.value(start)
            return
        body, done = self._fresh(), self._fresh()
        counter = self.variable(start)
        certain = at_least_once or (isinstance(start, int) and isinstance(stop, int) and start < stop)
        self.write(f"br label %{body}\n{body}:") if certain else self._jump(counter.value < stop, body, done, body)
        index = counter.value
        yield index
        counter.value = following = index + step
        self._jump(following < stop, body, done, then=done)

    def tiles(self, count: Value, size: Operand) -> Iterator[Value]:
        """The starts of tiles that cover `count` >= `size` cells; the last one steps back to stay inside."""
        last = count - size
        for start in self.range(0, count, size, at_least_once=True):
            yield start.min(last)

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, done = self._fresh(), self._fresh(), self._fresh()
        self.write(f"br label %{test}\n{test}:")
        self._jump(condition(), body, done, then=body)
        yield
        self.write(f"br label %{test}\n{done}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, done = self._fresh(), self._fresh()
        self._jump(condition, body, done, then=body)
        yield
        self.write(f"br label %{done}\n{done}:")

    def cases(self, value: Value, options: Sequence[int]) -> Iterator[int]:
        """Writes the body for each option, of which `value` is one. A single option needs no test."""
        for option in options:
            with self.when(value.equals(option)) if len(options) > 1 else nullcontext():
                yield option

    def fence(self) -> None:
        self.write("fence seq_cst")

    def finish(self) -> None:
        """Return `result` here."""
        self.write(f"ret {self.result.value}\n{self._fresh()}:")

    def text(self) -> str:
        arguments = ", ".join(map(str, self._signature))
        last = f"ret {self.result.value}"
        return "\n".join(
            [f"define i64 @{self.name}({arguments}) {self._attributes} {{", *self._slots, *self._lines, last, "}"]
        )


class Module:
    """Functions that are compiled together and share the layout of their job."""

    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.fields: dict[str, int] = {}
        self.declarations: set[str] = set()

    def function(self, name: str, parameters: str, hot: bool = True, makes_frame: bool = False) -> Function:
        """A function that is not `hot` is left unoptimised, which halves its compile time."""
        self.functions.append(Function(self, name, parameters, hot, makes_frame))
        return self.functions[-1]

    def text(self) -> str:
        return "\n".join([*(function.text() for function in self.functions), *sorted(self.declarations)])
