"""The native half of the thread pool: a caller posts its tasks on a board, and waiting workers join in.

Each thread starts on a range of its own, which keeps threads off each other's pages and cache lines,
and then helps with the other ranges. The caller never waits for a worker that has not joined.
"""

from __future__ import annotations

from convlens.cpu.compiler.ir import INT, Function, Module, Operand, Value

MOST_THREADS = 256
LINE = 64
OWNED, OPEN, VISITORS, POSTING, RESULT, RANGES = (LINE * line for line in (0, 1, 2, 3, 4, 5))
BOARD_BYTES = RANGES + LINE * MOST_THREADS
ROUND = OWNED + 8
# A worker gives up its core this many times, about 0.1 ms, before it goes to sleep.
PATIENCE = 400


def _atomic(operation: str, address: Value, operand: Operand) -> Value:
    return address.fn.emit(INT, f"atomicrmw {operation} {address.pointer}, {address.fn.value(operand)} seq_cst")


def _read(address: Value) -> Value:
    return address.fn.emit(INT, f"load atomic i64, {address.pointer} seq_cst, align 8")


def _work(module: Module) -> Function:
    fn = module.function("work", 3, hot=False)
    board, seat, scratch = fn.arguments
    task, job, source, target, weights, threads = ((board + POSTING + 8 * n).load() for n in range(6))
    for turn in fn.range(0, threads):
        counter = board + RANGES + (seat + turn) % threads * LINE
        stop = (counter + 8).load()
        index = fn.variable(_atomic("add", counter, 1))
        with fn.repeat_while(lambda: index.value < stop):
            found = fn.call(task, job, source, target, weights, scratch, index.value, index.value + 1)
            with fn.when(found.differs(0)):
                _atomic("or", board + RESULT, found)
            index.value = _atomic("add", counter, 1)
    return fn


def emit(_: None) -> Module:
    module = Module()
    work = _work(module)

    fn = module.function("lead", 9, hot=False)
    task, job, source, target, weights, scratch, first, last, threads = fn.arguments
    board = fn.job.board
    with fn.when(_atomic("xchg", board + OWNED, 1).differs(0)):  # the workers are busy with another caller
        fn.result.value = fn.call(task, job, source, target, weights, scratch, first, last)
        fn.finish()
    for n, value in enumerate((task, job, source, target, weights, threads)):
        (board + POSTING + 8 * n).store(value)
    (board + RESULT).store(0)
    for seat in fn.range(0, threads):
        counter = board + RANGES + seat * LINE
        counter.store(first + (last - first) * seat // threads)
        (counter + 8).store(first + (last - first) * (seat + 1) // threads)
    _atomic("xchg", board + OPEN, _atomic("add", board + ROUND, 1) + 1)
    fn.call(work, board, 0, scratch)
    _atomic("xchg", board + OPEN, 0)
    with fn.repeat_while(lambda: _read(board + VISITORS).differs(0)):
        fn.call(fn.job.give_way)
    fn.result.value = _read(board + RESULT)
    _atomic("xchg", board + OWNED, 0)

    fn = module.function("serve", 2, hot=False)
    seat, scratch = fn.arguments
    board, idle, served = fn.job.board, fn.variable(0), fn.variable(0)
    with fn.repeat_while(lambda: idle.value < PATIENCE):
        posted = _read(board + OPEN)
        with fn.when(posted.differs(0) & posted.differs(served.value)):
            served.value = posted
            _atomic("add", board + VISITORS, 1)
            # Only a visitor who still finds the round open may trust the posting.
            with fn.when(_read(board + OPEN).equals(posted)), fn.when(seat < (board + POSTING + 40).load()):
                fn.call(work, board, seat, scratch)
                idle.value = 0
            _atomic("sub", board + VISITORS, 1)
        fn.call(fn.job.give_way)
        idle.value += 1
    return module
