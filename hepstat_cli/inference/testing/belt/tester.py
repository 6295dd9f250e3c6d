"""The tests of the profile construction, and the interval that they give.

The statistic is the profile likelihood ratio, with the best fit kept within the bounds. Plug-in toys have the
nuisances at their fit to the observed data for the tested value: Sen, Walker and Woodroofe, Statistica Sinica
19 (2009) 301. By default a value is also accepted if the toys of ties.py accept it.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import UsageError, option
from hepstat_cli.fitting.best_fit import other_minima
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.ensemble.distribution import Distribution, error
from hepstat_cli.inference.ensemble.loop import Ensemble, Measured
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.rivals import rival_points
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.testing.belt.plan import BeltPlan
from hepstat_cli.inference.testing.belt.regime import interval_weights
from hepstat_cli.inference.testing.belt.report import Ends
from hepstat_cli.inference.testing.condensed import condensed
from hepstat_cli.inference.testing.hypotheses import nuisance_shifts, shifted, toys_at, varied_counts
from hepstat_cli.inference.testing.inversion import GAPPED, Target, beyond, invert_test, is_past_gaps
from hepstat_cli.inference.testing.statistic import ProfileRatio, Side
from hepstat_cli.inference.testing.ties import TiedToys, tied_toys
from hepstat_cli.likelihood import Data
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.roots import bracketed_root
from hepstat_cli.numerics.seeding import DEFAULT_SEED
from hepstat_cli.numerics.tails import normal_quantile

# Fewer toys than this in a rejecting tail cannot give a clear verdict.
_FEWEST_IN_TAIL = 10
# Toys expected in that tail in a first look, which gives the p-value to 13%.
_FIRST_IN_TAIL = 60
# In units of the asymptotic distance from the best fit: a value this near stands for the best fit itself, and
# if one this far is accepted, the interval has no end.
_NEAREST, _FARTHEST = 0.02, 100
# Another minimum is followed if it lies less than this many σ beyond the asymptotic threshold.
_RIVAL_SIGMAS = 2


class BeltTest(Struct, frozen=True):
    """One ensemble's test of one value. `p_value` holds replicas (R, 1), and includes Berger and Boos's β."""

    distribution: Distribution
    observed: float
    p_value: Array
    points: int
    beta: float

    def critical(self, tail: float) -> float:
        """The largest statistic that is accepted."""
        return max(float(self.distribution.quantile(k, tail - self.beta)[0]) for k in range(self.points))

    def p_values(self, statistics: Array) -> Array:
        """Replicas (R, n) for other data than the observed."""
        largest: Array = self.distribution.tails(statistics).max(axis=-1) + self.beta
        return largest


class IntervalEnd(Struct, frozen=True):
    """With its Monte Carlo error."""

    value: float
    error: float = 0.0


class Tester:
    """Keeps the fits to the observed data, and the ensemble of all tests."""

    def __init__(self, profiler: Profiler, plan: BeltPlan, toys: ToyPlan) -> None:
        likelihood, poi = profiler.likelihood, profiler.index
        self.profiler, self.likelihood, self.poi, self.plan, self.toys = profiler, likelihood, poi, plan, toys
        self.allowed = float(likelihood.parameters.lower[poi]), float(likelihood.parameters.upper[poi])
        self.least_tail = min(tail for _, tail in (self.rule(-1), self.rule(1)) if tail)
        if toys.count and toys.count < (fewest := round(_FEWEST_IN_TAIL / self.least_tail)):
            raise UsageError(f"{option('toys')} must be at least {fewest} at this confidence level")
        toys.require_beta_below(self.least_tail)
        if toys.nuisances == "hybrid" and poi in likelihood.constraints.index:
            raise UsageError(f"{option('nuisances', 'hybrid')} cannot test a parameter that has a constraint")
        is_plain = toys.count or toys.pool or likelihood.counts or self.allowed[0] != 0
        model = likelihood if is_plain else condensed(likelihood, poi, profiler.point(0.0))
        self.ensemble = Ensemble(model, toys)
        # The larger the signal, the more outcomes there are.
        self._large = min(profiler.estimate + 3 * profiler.width(), self.allowed[1])
        # For the plug-in toys and the tied ones.
        self._may_sum = {False: self.ensemble.plan_search(self.source(self._large, False)), True: False}
        # Whether each ensemble that has a say is the tied one. That comes first, as it is often a short sum.
        self.kinds = (True, False) if toys.nuisances == "auto" and self.tied else (False,)
        reach = (_RIVAL_SIGMAS - normal_quantile(self.least_tail / 2)) ** 2
        others = other_minima(profiler.best, reach).x
        others = others[np.abs(others[:, poi] - profiler.estimate) > 0.1 * profiler.width()]
        self._minima = np.vstack([profiler.best.x, others])
        # Where the free fit to a toy starts too.
        self._rivals = self._minima[:0]
        if plan.ordering == "unified" and (len(others) or likelihood.in_curved_formulas[poi]):
            self._rivals = rival_points(likelihood, profiler.best.x, self._minima)
        self._runs = 0
        self._observed: dict[tuple[float, Side], float] = {}
        self._sums: dict[tuple[float, Side, bool], BeltTest] = {}

    @cached_property
    def tied(self) -> TiedToys | None:
        """The toys that keep equal counts tied, if ties matter.

        Hybrid toys keep them anyway. A POI with a constraint needs toys in which its measurement varies.
        """
        if self.toys.nuisances == "hybrid" or self.poi in self.likelihood.constraints.index:
            return None
        # Ties matter most where the counts are fewest, which is without signal.
        least = self.profiler.estimate if self.plan.ends_only else float(np.clip(0.0, *self.allowed))
        point, large = self.profiler.point(least), self.profiler.point(self._large)
        weights, _ = interval_weights(self.likelihood, self.poi, point, large)
        # The nuisances' stratified values are the nodes of a quadrature, so a sum over them has no scatter.
        plan = replace(self.toys, nuisances="auto", seed=DEFAULT_SEED)
        if tied := tied_toys(self.likelihood, self.poi, weights, self.profiler.best.x[None], plan):
            self._may_sum[True] = self.ensemble.plan_search(tied.at(self.likelihood, large[None]))
        return tied

    def rule(self, direction: int) -> tuple[Side, float]:
        """The statistic, and the tail in which it rejects values above (1) or below (−1) the best fit."""
        if self.plan.ordering == "unified":
            return "both", 1 - self.plan.cl
        return "below" if direction > 0 else "above", self.plan.tails()[direction < 0]

    def source(self, value: float, tied: bool) -> ModelToys:
        """The toys for `value`: the tied ones, or those at each value of the nuisances that is tried."""
        likelihood, point = self.likelihood, self.profiler.point(value)
        if tied and self.tied:
            return self.tied.at(self.likelihood, point[None])
        points = shifted(likelihood, point, nuisance_shifts(likelihood, self.poi, point, self.toys))
        return toys_at(points, self.poi, self.toys, likelihood.observed)

    def statistic(self, value: float, side: Side) -> ProfileRatio:
        """What orders the outcomes at `value`."""
        return ProfileRatio(self.profiler.point(value), side, self.poi, self._rivals)

    def test(self, value: float, side: Side, tied: bool, count: int, name: str = "") -> BeltTest:
        """With about `count` toys. Tests of one `name` draw the same numbers, whatever came before them."""
        self.sum_together([value], side, [tied])
        if (value, side, tied) in self._sums:
            return self._sums[value, side, tied]
        source, statistic = self.source(value, tied), self.statistic(value, side)
        self._runs += 1
        count, label = self.toys.per_point(count, source.hypotheses), f"toys at {value:.4g}"
        blocks = self.ensemble.run(source, statistic, count, "belt", name or self._runs, label=label)
        return self._judged(value, side, source, blocks)

    def sum_together(self, values: Iterable[float], side: Side, kinds: Iterable[bool]) -> None:
        """Make those of these tests that are sums. Their fits are few, so they share one batch."""
        keys = [key for key in product(values, [side], kinds) if key not in self._sums]
        sources = {key: self.source(key[0], key[2]) for key in keys if self._may_sum[key[2]]}
        listings = {key: found for key, each in sources.items() if (found := self.ensemble.listing(each))}
        batches = [
            (key[0], Data.stacked([self.likelihood.observed, data])) for key, (data, _) in listings.items()
        ]
        for (key, (_, weights)), ratios in zip(listings.items(), self.statistics(batches, side), strict=True):
            if not math.isnan(ratios[0]):
                self._observed[key[:2]] = float(ratios[0])
            self._sums[key] = self._judged(
                *key[:2], sources[key], [self.ensemble.sum_of(ratios[1:], weights)]
            )

    def statistics(self, batches: Sequence[tuple[float, Data]], side: Side) -> list[Array]:
        """Of several batches of counts, each at its own value."""
        if not batches:
            return []
        sizes = [len(data) for _, data in batches]
        points = np.repeat([self.profiler.point(value) for value, _ in batches], sizes, axis=0)
        statistic = ProfileRatio(points, side, self.poi, self._rivals)
        found = statistic(self.likelihood, Data.stacked([data for _, data in batches]))
        return np.split(found, np.cumsum(sizes)[:-1])

    def _judged(self, value: float, side: Side, source: ModelToys, blocks: Iterable[Measured]) -> BeltTest:
        likelihood, statistic = self.likelihood, self.statistic(value, side)
        if (value, side) not in self._observed:
            self._observed[value, side] = statistic.observed(likelihood)
        observed, beta = self._observed[value, side], self.toys.added_to_p(source.hypotheses)
        distribution = Distribution.of(blocks, observed if observed < math.inf else None)
        tails = statistic.tail(
            likelihood, distribution, observed, varied_counts(likelihood, source, self.toys)
        )
        p_value = np.minimum(tails.max(axis=1, keepdims=True) + beta, 1)
        return BeltTest(distribution, observed, p_value, source.hypotheses, beta)

    def pieces(self, known: Ends | None) -> list[tuple[IntervalEnd, IntervalEnd]]:
        """The accepted stretch around each minimum, in order. The values in `known` need no test."""
        best = self.profiler.estimate
        minima = sorted({best, *self._minima[1:, self.poi].tolist()})
        walls = [self.allowed[0], *(self._wall(*pair) for pair in pairwise(minima)), self.allowed[1]]
        found: list[tuple[IntervalEnd, IntervalEnd]] = []
        for origin, (below, above) in zip(minima, pairwise(walls), strict=True):
            if origin != best and not self._accepts(origin):
                continue
            reached = known or (origin, origin)
            lower, upper = self._end(origin, -1, below, reached[0]), self._end(origin, 1, above, reached[1])
            if found and found[-1][1].value >= lower.value:
                lower = found.pop()[0]
            found.append((lower, upper))
        return found

    def holds(self, value: float) -> bool | None:
        """Whether the interval holds `value`, from tests at and just beyond it. `None` takes the search."""
        origin = self.profiler.estimate
        direction = 1 if value > origin else -1
        (side, tail), distance = self.rule(direction), abs(value - origin)
        if len(self._minima) > 1 or (not distance and side != "both" and origin in self.allowed):
            return None
        if not tail or not distance:
            return True
        # A p-value changes about three times as fast as an end.
        most = self.toys.count or math.ceil((1 - tail) / tail / (3 * self.toys.precision) ** 2)
        self.sum_together([value], side, self.kinds)
        p_values = {}
        for tied in self.kinds:
            test = self.test(
                value, side, tied, self.toys.count or min(math.ceil(_FIRST_IN_TAIL / tail), most)
            )
            if not self.toys.count and abs(test.p_value[0, 0] - tail) < 3 * error(test.p_value[:, 0]):
                test = self.test(value, side, tied, most)
            if test.p_value[0, 0] >= tail:
                return True
            if test.distribution.exact:
                p_values[tied] = float(test.p_value[0, 0])
        # The search fills the gaps of a sum.
        for at in (origin + direction * each for each in beyond(distance)):
            kinds = [tied for tied, p_value in p_values.items() if not is_past_gaps(p_value, tail)]
            if not kinds or not self.allowed[0] <= at <= self.allowed[1]:
                break
            self.sum_together([at], side, kinds)
            p_values = {tied: float(self.test(at, side, tied, most).p_value[0, 0]) for tied in kinds}
            if max(p_values.values()) >= tail:
                return True
        return self._asymptotic_distance(origin, direction, self.allowed[direction > 0]) is None

    def _wall(self, left: float, right: float) -> float:
        """Where the profile is highest between two minima."""
        values = np.linspace(left, right, 17)[1:-1].tolist()
        return float(max(values, key=lambda value: self.profiler.rise(value, False)[0]))

    def _accepts(self, value: float) -> bool:
        side, tail = self.rule(1 if value > self.profiler.estimate else -1)
        count = self.toys.count or math.ceil(10 * _FIRST_IN_TAIL / self.least_tail)
        return any(self.test(value, side, tied, count).p_value[0, 0] >= tail for tied in self.kinds)

    def _end(self, origin: float, direction: int, limit: float, known: float) -> IntervalEnd:
        """The last value from `origin` towards `limit` that any ensemble accepts; −direction·∞ if none."""
        (side, tail), toys = self.rule(direction), self.toys
        room, reached, spread = direction * (limit - origin), max(direction * (known - origin), 0.0), 0.0
        if not tail or reached >= room:
            return IntervalEnd(limit)
        if (guess := self._asymptotic_distance(origin, direction, limit)) is None:
            return IntervalEnd(limit)

        def value(distance: float) -> float:
            return limit if distance >= (1 - 1e-12) * room else origin + direction * distance

        farthest = room if room < math.inf else _FARTHEST * max(guess, reached)
        target = Target(min(guess, room), 0.0 if toys.count else toys.precision, farthest)
        # The most toys put 20,000 into the tail at a precision of 1%, whatever the level.
        first, most = math.ceil(_FIRST_IN_TAIL / tail), math.ceil(0.2 * toys.most_count / tail)
        counts, is_precise = (toys.count or first, toys.count or most), True
        for tied in self.kinds:

            def p_values(distance: float, count: int, _: int, tied: bool = tied) -> Array:
                return self.test(value(distance), side, tied, count).p_value

            nearest = max(_NEAREST * target.guess, reached)
            (found,) = invert_test(p_values, tail, [target], counts, nearest, prior=GAPPED)
            if found.distance == math.inf:
                return IntervalEnd(limit)
            if found.distance > reached:
                spread = found.error if found.distance > reached + 2 * spread else max(spread, found.error)
            reached, is_precise = max(reached, found.distance), is_precise and found.precise
        if not is_precise:
            journal.warn("imprecise", "the toys ran out before an end of the interval reached the precision")
        if not reached and side != "both" and origin == self.allowed[direction < 0]:
            return IntervalEnd(-direction * math.inf)
        return IntervalEnd(value(reached), spread)

    def _asymptotic_distance(self, origin: float, direction: int, limit: float) -> float | None:
        """From `origin` to where the profile reaches the χ² threshold, about; `None` if it never does."""
        profiler, (side, tail) = self.profiler, self.rule(direction)
        z = max(-normal_quantile(tail / 2 if side == "both" else tail), 0.3)
        if limit == self.allowed[direction > 0]:
            if (crossing := profiler.crossing(z * z, direction)) is None:
                return None
            return distance if (distance := direction * (crossing - origin)) > 0 else profiler.width()

        def excess(value: float) -> float:
            return min(math.sqrt(profiler.rise(value, False)[0]), 10 * z) - z

        room, ends = abs(limit - origin), ((origin, excess(origin)), (limit, excess(limit)))
        has_root = ends[0][1] < 0 < ends[1][1]
        return abs(bracketed_root(excess, *ends, 0.01 * room) - origin) or room if has_root else 0.5 * room
