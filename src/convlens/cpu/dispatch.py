"""Runs a problem on the engine that its plan names."""

from __future__ import annotations

from typing import Any

from convlens.cpu.compiler import jit
from convlens.cpu.direct.dense import Direct
from convlens.cpu.direct.lowrank import LowRank
from convlens.cpu.fft.engine import FFT
from convlens.cpu.layer.depthwise import Depthwise
from convlens.cpu.layer.engine import Layer
from convlens.cpu.layer.winograd import Winograd
from convlens.cpu.planning.machine import Machine
from convlens.cpu.planning.planner import Plan, Planner
from convlens.cpu.runtime import pool
from convlens.cpu.runtime.pool import Run
from convlens.plan.problem import Array, Problem

__all__ = ["Dispatcher", "Run", "address", "alone", "host", "set_threads", "threads"]

ENGINES: dict[str, Any] = {
    "direct": Direct,
    "lowrank": LowRank,
    "fft": FFT,
    "layer": Layer,
    "winograd": Winograd,
    "depthwise": Depthwise,
}
# An engine's tables grow with the window, so those of giant kernels are not kept.
MOST_TERMS_KEPT = 1 << 16

address = jit.address
alone = pool.alone
set_threads = pool.set_threads
threads = pool.threads


def host() -> Machine:
    return jit.machines()[0]


class Dispatcher:
    def __init__(self, problem: Problem, method: str) -> None:
        self.problem, self.planner = problem, Planner(problem, method)
        self._engines: dict[Plan, Any] = {}

    def load(self, weights: Array, bias: Array | None = None) -> Run:
        """Plan for these weights and pack them. The result may refer to weights over `KEPT_BYTES`, but to no others."""
        plan, split = self.planner.choose(weights)
        engine = self._engines.get(plan)
        if engine is None:
            engine = ENGINES[plan.engine or plan.method](self.problem, plan)
            if self.problem.geometry.terms <= MOST_TERMS_KEPT:
                self._engines[plan] = engine
        run: Run = engine.load(weights if split is None else split, bias)
        return run
