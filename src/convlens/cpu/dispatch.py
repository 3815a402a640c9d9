"""Runs a class of calls on the engine that its plan names."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from convlens.cpu.compiler import guard, jit
from convlens.cpu.planning import tiles, tuning, whole_weights
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.machine import Machine
from convlens.cpu.planning.planner import Planner
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import pool
from convlens.plan import factors
from convlens.plan.problem import Array, DType, Problem, Run

if TYPE_CHECKING:
    from convlens.cpu.direct.elimination import Splitter

__all__ = ["Dispatcher", "Estimate", "address", "aligned", "alone", "host", "importing", "set_threads", "threads"]

# Each module has a class `Engine`, and is imported when a plan first names it.
ENGINES = {
    "direct": "direct.dense",
    "lowrank": "direct.lowrank",
    "byte blur": "direct.byte_blur",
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


class _Way(NamedTuple):
    owner: Dispatcher
    plan: Plan
    weights: Array | factors.Factors
    bias: Array | None


class Dispatcher:
    def __init__(self, problem: Problem, method: str) -> None:
        self.problem, self._method = CpuProblem(problem, host()), method
        self.planner = Planner(self.problem, method)
        self._splitter: Splitter | None = None
        self._engines: dict[int, Any] = {}
        self._given, self._narrow = problem, dict[DType, Dispatcher | None]()
        is_large = self.problem.outputs >= tuning.WHOLE_FROM_OUTPUTS or method != "auto"
        self._may_narrow = is_large and method in ("auto", "direct", "lowrank") and self.problem.may_sum_in_16_bits

    def choose(self, weights: Array | factors.Factors) -> tuple[Plan, factors.Factors | None]:
        """The plan for these weights, and their factors if it needs them. Given factors need the low-rank method."""
        split = self._split(weights)
        plan = self._plan(split)
        return plan, split if plan.rank else None

    def _split(self, weights: Array | factors.Factors) -> factors.Factors | None:
        most, split = self.planner.most_rank, None
        if isinstance(weights, factors.Factors):
            return weights
        if most > 1 or (most and factors.may_have_rank_one(weights)):
            split = (self._splitter or self._make_splitter(weights))(weights)
        return factors.by_columns(weights) if split is None and self._method == "lowrank" else split

    def _plan(self, split: factors.Factors | None) -> Plan:
        if split is None:
            return self.planner.dense
        possible, down, across = self.planner.special_passes if split.rank == 1 else (), "", ""
        if "box_down" in possible and factors.is_flat(split.down):
            down = "box_down"
        if "box_across" in possible and factors.is_flat(split.across):
            across = "box_across"
        elif "fold" in possible and split.is_symmetric:
            across = "fold"
        return self.planner.for_rank(split.rank, split.floors is not None, (down, across))

    def _way(self, weights: Array | factors.Factors, bias: Array | None) -> _Way:
        """In 16-bit integers where that is exact and cheaper, and else in the problem's own type."""
        split = self._split(weights)
        plan = self._plan(split)
        whole = whole_weights.whole(weights) if self._may_narrow else None
        if whole and (whole.factors or self._method != "lowrank") and (narrow := self._narrowed(whole.compute)):
            if self._method == "direct":
                own = narrow.planner.dense
            elif whole.is_blur and "byte_blur" in narrow.planner.special_passes:
                own = narrow.planner.byte_blur
            else:
                own = narrow._plan(whole.factors)
            if own.cycles < plan.cycles or self._method != "auto":
                shifts = np.full(whole.weights.shape[3], whole.shift, whole.compute)
                return _Way(narrow, own, whole.factors if whole.factors and own.rank else whole.weights, shifts)
        return _Way(self, plan, split if split and plan.rank else weights, bias)

    def _narrowed(self, compute: DType) -> Dispatcher | None:
        """For the same problem in that type, whose loops take each filter's shift as its bias."""
        if compute not in self._narrow:
            problem = self._given._replace(compute=compute, biased=True)
            own = CpuProblem(problem, self.problem.machine)
            fits = own.interleaved == self.problem.interleaved and tiles.holds_a_tile(own)
            self._narrow[compute] = Dispatcher(problem, self._method) if fits else None
        return self._narrow[compute]

    def estimate(self, weights: Array | factors.Factors, outputs: int) -> Estimate:
        owner, plan, _, _ = self._way(weights, None)
        costs = {each.method: each.cycles for each in (plan, *self.planner.rivals(plan))}
        why = self.planner.why(plan) + ("" if owner is self else "; the sums are exact in 16-bit integers")
        # Plans are for the largest size of a class.
        return Estimate(plan.method, why, costs).times(outputs / self.problem.outputs)

    def _make_splitter(self, weights: Array) -> Splitter:
        with importing():
            from convlens.cpu.direct.elimination import Splitter

        self._splitter = Splitter(weights.shape, weights.itemsize, self.planner.most_rank)
        return self._splitter

    def load(self, weights: Array | factors.Factors, bias: Array | None = None) -> Run:
        """Plan for these weights and pack them. The result may refer to weights over `KEPT_BYTES`, but to no others."""
        owner, plan, weights, bias = self._way(weights, bias)
        engine = self._engines.get(id(plan))  # the planners keep their plans
        if engine is None:
            with importing():
                module = importlib.import_module(f"convlens.cpu.{ENGINES[plan.engine or plan.method]}")
            engine = module.Engine(owner.problem, plan)
            if self.problem.geometry.terms <= MOST_TERMS_KEPT:
                self._engines[id(plan)] = engine
        run: Run = engine.load(weights, bias)
        return run
