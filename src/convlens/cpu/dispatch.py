"""Runs a class of calls on the engine that its plan names."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

from convlens.cpu.compiler import guard, jit
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.machine import Machine
from convlens.cpu.planning.planner import Planner
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import pool
from convlens.plan import factors
from convlens.plan.problem import Array, Problem, Run

if TYPE_CHECKING:
    from convlens.cpu.direct.elimination import Splitter

__all__ = ["Dispatcher", "Estimate", "address", "aligned", "alone", "host", "importing", "set_threads", "threads"]

# Each module has a class `Engine`, and is imported when a plan first names it.
ENGINES = {
    "direct": "direct.dense",
    "lowrank": "direct.lowrank",
    "fft": "fft.engine",
    "large fft": "fft.large",
    "layer": "layer.engine",
    "winograd": "layer.winograd",
    "depthwise": "layer.depthwise",
}
# An engine's tables grow with the window, so those of giant kernels are not kept.
MOST_TERMS_KEPT = 1 << 16

address = jit.address
aligned = jit.aligned
alone = pool.alone
importing = guard.importing
set_threads = pool.set_threads
threads = pool.threads


def host() -> Machine:
    return jit.machines()[0]


class Estimate(NamedTuple):
    method: str
    why: str
    costs: dict[str, float]  # cycles of one core, for each method that was in the running

    def times(self, factor: float) -> Estimate:
        return self._replace(costs={method: cycles * factor for method, cycles in self.costs.items()})


class Dispatcher:
    def __init__(self, problem: Problem, method: str) -> None:
        self.problem, self._method = CpuProblem(problem, host()), method
        self.planner = Planner(self.problem, method)
        self._splitter: Splitter | None = None
        self._engines: dict[int, Any] = {}

    def choose(self, weights: Array | factors.Factors) -> tuple[Plan, factors.Factors | None]:
        """The plan for these weights, and their factors if it needs them. Given factors need the low-rank method."""
        planner, split = self.planner, None
        if isinstance(weights, factors.Factors):
            return self._for_split(weights)
        if planner.most_rank > 1 or (planner.most_rank and factors.may_have_rank_one(weights)):
            split = (self._splitter or self._make_splitter(weights))(weights)
        if split is None and self._method == "lowrank":
            split = factors.by_columns(weights)
        return (planner.dense, None) if split is None else self._for_split(split)

    def _for_split(self, split: factors.Factors) -> tuple[Plan, factors.Factors | None]:
        planner = self.planner
        special = ""
        if planner.may_box and split.rank == 1 and split.is_flat:
            special = "box"
        elif planner.may_fold and split.rank == 1 and split.is_symmetric:
            special = "fold"
        plan = planner.for_rank(split.rank, split.floors is not None, special)
        return plan, split if plan.rank else None

    def estimate(self, weights: Array | factors.Factors, outputs: int) -> Estimate:
        plan, _ = self.choose(weights)
        costs = {each.method: each.cycles for each in (plan, *self.planner.rivals(plan))}
        # Plans are for the largest size of a class.
        return Estimate(plan.method, self.planner.why(plan), costs).times(outputs / self.problem.outputs)

    def _make_splitter(self, weights: Array) -> Splitter:
        with importing():
            from convlens.cpu.direct.elimination import Splitter

        self._splitter = Splitter(weights.shape, weights.itemsize, self.planner.most_rank)
        return self._splitter

    def load(self, weights: Array | factors.Factors, bias: Array | None = None) -> Run:
        """Plan for these weights and pack them. The result may refer to weights over `KEPT_BYTES`, but to no others."""
        plan, split = self.choose(weights)
        engine = self._engines.get(id(plan))  # the planner keeps its plans
        if engine is None:
            with importing():
                module = importlib.import_module(f"convlens.cpu.{ENGINES[plan.engine or plan.method]}")
            engine = module.Engine(self.problem, plan)
            if self.problem.geometry.terms <= MOST_TERMS_KEPT:
                self._engines[id(plan)] = engine
        run: Run = engine.load(weights if split is None else split, bias)
        return run
