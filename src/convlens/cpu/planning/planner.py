"""The planner: from a problem and its weights to the cheapest method. It is pure, so plans repeat."""

from __future__ import annotations

from convlens.cpu.planning import cost
from convlens.cpu.planning.cost import Plan
from convlens.plan import factors
from convlens.plan.problem import Array, Problem

__all__ = ["METHODS", "Plan", "Planner"]

METHODS = ("auto", "direct", "lowrank", "fft", "layer", "winograd")
MOST_RANK = 8
# Filters over more channels than a picture has are learned ones, which have no low rank.
MOST_CHANNELS = 4
# A smaller saving, in cycles, is not worth looking for a kernel's rank.
WORTH_A_LOOK = 1000


def suits_winograd(problem: Problem) -> bool:
    axes = (problem.geometry.rows, problem.geometry.columns)
    return all((axis.taps, axis.stride, axis.dilation) == (3, 1, 1) for axis in axes)


class Planner:
    """Costs the methods once for a problem; only the low-rank method waits for the weights."""

    def __init__(self, problem: Problem, method: str) -> None:
        self._problem, self._method = problem, method
        if method == "winograd" and not suits_winograd(problem):
            raise ValueError('method="winograd" needs a 3x3 kernel, stride 1 and no dilation; use method="auto"')
        costs = {"direct": cost.direct, "layer": cost.layer, "winograd": cost.winograd, "fft": cost.fft}
        if method in costs:
            self.plans = [costs[method](problem)]
            if not cost.fits(problem, self.plans[0]):
                raise ValueError(
                    f'method="{method}" would blow these weights up to {self.plans[0].memory / 1e6:,.0f} MB; '
                    'use method="auto"'
                )
            return
        self.plans = [cost.direct(problem)]
        if not problem.shared:  # else the channels already fill the direct method's vectors
            self.plans += [cost.layer(problem)] + ([cost.winograd(problem)] if suits_winograd(problem) else [])
        if cost.fft_at_least(problem) < min(plan.cycles for plan in self.plans):
            self.plans.append(cost.fft(problem))
        self.plans = sorted((plan for plan in self.plans if cost.fits(problem, plan)), key=lambda plan: plan.cycles)
        self._most_rank = 0
        for rank in range(1, MOST_RANK + 1 if problem.geometry.channels <= MOST_CHANNELS else 0):
            if cost.lowrank(problem, rank, symmetric=True).cycles + WORTH_A_LOOK > self.plans[0].cycles:
                break
            self._most_rank = rank

    @property
    def shows_every_weight(self) -> bool:
        """Whether, for any weights, one that is not finite spoils every output of its filter."""
        learned = self._problem.geometry.channels > MOST_CHANNELS
        return learned and self._method != "lowrank" and self.plans[0].method in ("layer", "winograd")

    def choose(self, weights: Array) -> tuple[Plan, factors.Factors | None]:
        if self._method == "lowrank":
            split = factors.split(weights, weights.shape[1]) or factors.by_columns(weights)
            return cost.lowrank(self._problem, split.rank, split.symmetric, split.floors is not None), split
        if self._method == "auto" and self._most_rank and (found := factors.split(weights, self._most_rank)):
            plan = cost.lowrank(self._problem, found.rank, found.symmetric, found.floors is not None)
            if plan.cycles < self.plans[0].cycles:
                return plan, found
        return self.plans[0], None

    def in_the_running(self, chosen: Plan) -> list[Plan]:
        return [chosen, *(plan for plan in self.plans if plan is not chosen)] if self._method == "auto" else [chosen]

    def why(self, plan: Plan) -> str:
        geometry = self._problem.geometry
        if self._method != "auto":
            return f'method="{self._method}" was asked for'
        kernel = f"{geometry.rows.taps}x{geometry.columns.taps}"
        if plan.tiling:
            tile = f"{plan.tiling.rows.size}x{plan.tiling.columns.size}"
            return f"a {kernel} kernel is cheaper as a product of spectra, in tiles of {tile}"
        passes = plan.rank * (geometry.rows.taps * geometry.channels + geometry.columns.taps)
        return {
            "direct": f"{geometry.terms} multiply-adds an output are cheapest done as they stand, along the rows",
            "lowrank": f"the weights have rank {plan.rank}: 1-D passes take {passes} multiply-adds an output "
            f"in place of {geometry.terms}",
            "layer": "there are enough filters to fill vectors, which then need no padding along the rows",
            "winograd": f"a 3x3 kernel over {geometry.channels} channels repays transforms that leave 4 "
            "multiply-adds in place of 9",
        }[plan.method]
