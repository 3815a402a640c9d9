"""Emits the native half of the thread pool: a caller posts its tasks in a job slot, and spinning workers join in.

Each thread starts on a range of its own, which keeps threads off each other's pages and cache lines, and then
steals work from the other ranges. The caller never waits for a worker that has not joined.
"""

from __future__ import annotations

from convlens.cpu.compiler.ir import INT, Function, Module, Operand, Record, Value
from convlens.cpu.planning.tuning import CACHE_LINE, POLLS_BEFORE_YIELD, SPIN_COUNT

MOST_THREADS = 256
# The job slot, with a cache line for each thing that threads contend for.
_OWNED, _OPEN_ROUND, _JOINED, _POSTING, _RESULT, _RANGES = (CACHE_LINE * line for line in range(6))
_LAST_ROUND = _OWNED + 8
_POSTED = ("task", "job", "frame", "threads")
SLOT_BYTES = _RANGES + CACHE_LINE * MOST_THREADS


def _atomic(operation: str, address: Value, operand: Operand) -> Value:
    return address.fn.emit(INT, f"atomicrmw {operation} {address.pointer}, {address.fn.value(operand)} seq_cst")


def _read(address: Value) -> Value:
    return address.fn.emit(INT, f"load atomic i64, {address.pointer} seq_cst, align 8")


def _emit_work(module: Module) -> Function:
    fn = module.function("work", "thread scratch", hot=False)
    slot = fn.job.slot
    task, job, frame, threads = map(Record(slot + _POSTING, _POSTED).__getitem__, _POSTED)
    for turn in fn.range(0, threads):
        counter = slot + _RANGES + (fn.args.thread + turn) % threads * CACHE_LINE
        stop = (counter + 8).load()
        index = fn.variable(_atomic("add", counter, 1))
        with fn.repeat_while(lambda: index.value < stop):
            found = fn.call_address(task, job, frame, fn.args.scratch, index.value, index.value + 1)
            with fn.when(found.differs(0)):
                _atomic("or", slot + _RESULT, found)
            index.value = _atomic("add", counter, 1)
    return fn


def _emit_serve(module: Module, work: Function) -> None:
    fn = module.function("serve", "thread scratch", hot=False)
    slot, idle, served = fn.job.slot, fn.variable(0), fn.variable(0)
    with fn.repeat_while(lambda: idle.value < SPIN_COUNT):
        posted = _read(slot + _OPEN_ROUND)
        with fn.when(posted.differs(0) & posted.differs(served.value)):
            served.value = posted
            _atomic("add", slot + _JOINED, 1)
            # Only a worker that still finds the round open may trust the posting.
            is_open = _read(slot + _OPEN_ROUND).equals(posted)
            with fn.when(is_open), fn.when(fn.args.thread < Record(slot + _POSTING, _POSTED).threads):
                fn.call(work, fn.args.thread, fn.args.scratch)
                idle.value = 0
            _atomic("sub", slot + _JOINED, 1)
        fn.call_address(fn.job.yield_core)
        idle.value += 1


def emit(module: Module) -> Function:
    """Adds `serve` for the workers, and returns the function that runs tasks `first` to `last` on `threads`."""
    work = _emit_work(module)
    _emit_serve(module, work)
    fn = module.function("lead", "task task_job scratch first last threads", hot=False)
    task, job, scratch, first, last, threads = fn.args
    slot, is_alone = fn.job.slot, fn.variable(1)
    with fn.when(threads > 1):
        is_alone.value = _atomic("xchg", slot + _OWNED, 1)  # another caller may have the workers
    with fn.when(is_alone.value.differs(0)):
        fn.result.value = fn.call_address(task, job, fn.frame.address, scratch, first, last)
        fn.finish()
    for n, value in enumerate((task, job, fn.frame.address, threads)):
        (slot + _POSTING + 8 * n).store(value)
    (slot + _RESULT).store(0)
    for thread in fn.range(0, threads):
        counter = slot + _RANGES + thread * CACHE_LINE
        counter.store(first + (last - first) * thread // threads)
        (counter + 8).store(first + (last - first) * (thread + 1) // threads)
    _atomic("xchg", slot + _OPEN_ROUND, _atomic("add", slot + _LAST_ROUND, 1) + 1)
    fn.call(work, 0, scratch)
    _atomic("xchg", slot + _OPEN_ROUND, 0)
    polls = fn.variable(0)
    with fn.repeat_while(lambda: _read(slot + _JOINED).differs(0)):
        polls.value += 1
        with fn.when(polls.value > POLLS_BEFORE_YIELD):
            fn.call_address(fn.job.yield_core)
    fn.result.value = _read(slot + _RESULT)
    _atomic("xchg", slot + _OWNED, 0)
    return fn
