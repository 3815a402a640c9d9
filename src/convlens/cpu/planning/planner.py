"""The planner: from a problem and its weights' rank to the cheapest method. It is pure, so plans repeat."""

from __future__ import annotations

from convlens.cpu.planning import cost, tiles
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import FEWEST_ROW_TAPS, RANK_SEARCH
from convlens.geometry import MOST_COLOUR_CHANNELS

METHODS = ("auto", "direct", "lowrank", "fft", "layer", "winograd")
MOST_RANK = 8
_COSTS = {"direct": cost.direct, "layer": cost.layer, "winograd": cost.winograd, "fft": cost.fft}


class Planner:
    """Costs each method at most once, and only if a quick, low estimate leaves it in the running."""

    def __init__(self, problem: CpuProblem, method: str) -> None:
        self._problem, self._method = problem, method
        self._plans: dict[str, Plan] = {}
        self._by_rank: dict[tuple[int, bool, str], Plan] = {}
        self._dense: Plan | None = None
        self.may_fold, self.may_box = tiles.fold(problem) is not None, tiles.box(problem) is not None
        geometry = problem.geometry
        suits_winograd = all(
            (axis.taps, axis.stride, axis.dilation) == (3, 1, 1) for axis in (geometry.rows, geometry.columns)
        )
        if method == "winograd" and not suits_winograd:
            raise ValueError('method="winograd" needs a 3x3 kernel, stride 1 and no dilation; use method="auto"')
        if method in _COSTS:
            self._candidates, self.most_rank = [method], 0
            if not cost.fits(problem, plan := self._plan(method)):
                raise ValueError(
                    f'method="{method}" would blow these weights up to {plan.memory / 1e6:,.0f} MB; use method="auto"'
                )
            return
        # Under a shared filter, the channels already fill the direct method's vectors.
        layers = [] if problem.shared else ["layer", "winograd"] if suits_winograd else ["layer"]
        self._candidates = ["direct", *layers, "fft"]
        self.most_rank = geometry.columns.taps if method == "lowrank" else self._most_rank()

    def _most_rank(self) -> int:
        """The highest rank that could save time."""
        geometry = self._problem.geometry
        if geometry.channels > MOST_COLOUR_CHANNELS:  # such filters are learned, and have no low rank
            return 0
        if geometry.terms == geometry.columns.taps >= FEWEST_ROW_TAPS:
            return 1  # one row: the pass across shares its loads between taps, and the direct method cannot
        allowed = geometry.terms - 2 * RANK_SEARCH * self._problem.lanes / self._problem.outputs
        return max(0, min(MOST_RANK, int(allowed / cost.passes_at_least(self._problem))))

    def _plan(self, method: str) -> Plan:
        return self._plans.get(method) or self._plans.setdefault(method, _COSTS[method](self._problem))

    def _in_the_running(self, plans: list[Plan]) -> list[Plan]:
        """Those plans and the ones that could beat them, cheapest first."""
        for method in self._candidates:
            if not plans or cost.at_least(self._problem, method) < min(plan.cycles for plan in plans):
                plans += [self._plan(method)] if cost.fits(self._problem, self._plan(method)) else []
        return sorted(plans, key=lambda plan: plan.cycles)

    @property
    def dense(self) -> Plan:
        """The cheapest plan for weights of any rank."""
        self._dense = self._dense or self._in_the_running([])[0]
        return self._dense

    def for_rank(self, rank: int, floored: bool, special: str) -> Plan:
        plan = self._by_rank.get((rank, floored, special))
        if plan is None:
            plan = cost.lowrank(self._problem, rank, floored, special)
            best = plan if self._method == "lowrank" else self._in_the_running([plan])[0]
            plan = self._by_rank.setdefault((rank, floored, special), best)
        return plan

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
        kernel = f"{geometry.rows.taps}x{geometry.columns.taps}"
        if plan.tiling:
            rows, columns, _, _, depth = plan.tiling
            tile = "x".join(str(cut.size) for cut in (depth, rows, columns) if cut)
            kernel = f"{geometry.channels}x{kernel}" if self._problem.indirect else kernel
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
