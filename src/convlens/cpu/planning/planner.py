"""The planner: from a problem and its weights' rank to the cheapest method. It is pure, so plans repeat."""

from __future__ import annotations

import functools

from convlens.cpu.planning import cost, fourier_cost, layers, tiles
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import FEWEST_ROW_TAPS, FFT_LEAD, FFT_LEAD_CYCLES, RANK_SEARCH
from convlens.geometry import MOST_COLOUR_CHANNELS

METHODS = ("auto", "direct", "lowrank", "fft", "layer", "winograd")
MOST_RANK = 8
_COSTS = {"direct": cost.direct, "layer": layers.layer, "winograd": layers.winograd, "fft": fourier_cost.fft}
# Quick, low estimates, which spare most plans the search for their tiles.
_AT_LEAST = {
    "direct": cost.direct_at_least,
    "layer": layers.layer_at_least,
    "winograd": layers.winograd_at_least,
    "fft": fourier_cost.at_least,
}


class Planner:
    """Costs each method at most once, and only if a quick, low estimate leaves it in the running."""

    def __init__(self, problem: CpuProblem, method: str) -> None:
        self._problem, self._method = problem, method
        self._plans: dict[str, Plan] = {}
        self._by_rank: dict[tuple[int, bool, tuple[str, str]], Plan] = {}
        self._dense: Plan | None = None
        self.special_passes = {name for name, plan in tiles.SPECIAL_PASSES.items() if plan(problem)}
        geometry = problem.geometry
        if method == "winograd" and (needed := layers.winograd_refusal(problem)):
            raise ValueError(f'method="winograd" needs {needed}; use method="auto"')
        if method in _COSTS:
            self._candidates, self.most_rank = [method], 0
            if not cost.fits(problem, plan := self._plan(method)):
                raise ValueError(
                    f'method="{method}" would blow these weights up to {plan.memory / 1e6:,.0f} MB; use method="auto"'
                )
            return
        self._candidates = ["direct", *layers.methods(problem), "fft"] if problem.compute.kind == "f" else ["direct"]
        self.most_rank = geometry.columns.taps if method == "lowrank" else self._most_rank()

    def _most_rank(self) -> int:
        """The highest rank that could save time."""
        geometry = self._problem.geometry
        if geometry.channels > MOST_COLOUR_CHANNELS:  # such filters are learned, and have no low rank
            return 0
        allowed = geometry.terms - 2 * RANK_SEARCH * self._problem.lanes / self._problem.outputs
        if geometry.terms == geometry.columns.taps >= FEWEST_ROW_TAPS and allowed > 0:
            return 1  # one row: the pass across shares its loads between taps, and the direct method cannot
        if geometry.terms == geometry.rows.taps and "box_down" in self.special_passes:
            return 1
        return max(0, min(MOST_RANK, int(allowed / cost.passes_at_least(self._problem))))

    def _plan(self, method: str) -> Plan:
        return self._plans.get(method) or self._plans.setdefault(method, _COSTS[method](self._problem))

    def _in_the_running(self, plans: list[Plan]) -> list[Plan]:
        """Those plans and the ones that could beat them, cheapest first."""
        for method in self._candidates:
            if not plans or _AT_LEAST[method](self._problem) < min(plan.cycles for plan in plans):
                plans += [self._plan(method)] if cost.fits(self._problem, self._plan(method)) else []
        return sorted(plans, key=lambda plan: plan.cycles)

    @property
    def dense(self) -> Plan:
        """The cheapest plan for weights of any rank."""
        self._dense = self._dense or self._in_the_running([])[0]
        return self._dense

    def for_rank(self, rank: int, floored: bool, special: tuple[str, str]) -> Plan:
        plan = self._by_rank.get((rank, floored, special))
        if plan is None:
            plan = cost.lowrank(self._problem, rank, floored, special)
            best = plan if self._method == "lowrank" else self._in_the_running([plan])[0]
            if best.method == "fft" and plan.cycles - best.cycles < min(FFT_LEAD * plan.cycles, FFT_LEAD_CYCLES):
                best = plan
            plan = self._by_rank.setdefault((rank, floored, special), best)
        return plan

    @functools.cached_property
    def byte_blur(self) -> Plan:
        return cost.byte_blur(self._problem)

    @property
    def spreads_every_weight(self) -> bool:
        """Whether, for any weights, one that is not finite spoils every output of its filter."""
        return (
            not self.most_rank
            and self._problem.geometry.channels > MOST_COLOUR_CHANNELS
            and self.dense.method in ("layer", "winograd")
        )

    def rivals(self, chosen: Plan) -> list[Plan]:
        """The plans that `chosen` won against."""
        if self._method != "auto":
            return []
        others = [plan for plan in self._in_the_running([]) if plan.method != chosen.method]
        return [plan for plan in others if plan.cycles >= chosen.cycles]

    def why(self, plan: Plan) -> str:
        geometry = self._problem.geometry
        if self._method != "auto":
            return f'method="{self._method}" was asked for'
        if plan.method in ("layer", "winograd"):
            return layers.why(self._problem, plan)
        if plan.method == "fft":
            return fourier_cost.why(self._problem, plan)
        passes = plan.rank * (geometry.rows.taps * geometry.channels + geometry.columns.taps)
        return {
            "direct": f"{geometry.terms} multiply-adds an output are cheapest done as they stand, along the rows",
            "lowrank": f"the weights have rank {plan.rank}: 1-D passes take {passes} multiply-adds an output "
            f"in place of {geometry.terms}",
        }[plan.method]
