"""Upper limits from toys: CLs = P(q̃μ ≥ observed | μ) / P(q̃μ ≥ observed | 0).

Read, J. Phys. G 28 (2002) 2693. For the expected limits, quantiles of the toys without signal take the place
of the observed value.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.limit import SIGMAS, Cls, LimitResult
from hepstat_cli.document.results.toys import StatisticHistograms
from hepstat_cli.errors import NoResultError, UsageError, option
from hepstat_cli.fitting.minimum import SEE_CHECK
from hepstat_cli.inference.ensemble.distribution import Distribution, error
from hepstat_cli.inference.ensemble.loop import Ensemble
from hepstat_cli.inference.ensemble.plan import FIRST_COUNT, ToyPlan
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.poi import is_efficiency
from hepstat_cli.inference.testing.asymptotic import Asymptotics
from hepstat_cli.inference.testing.hypotheses import (
    deficit_points,
    nuisance_shifts,
    shifted,
    toys_at,
    varied_counts,
)
from hepstat_cli.inference.testing.inversion import SMOOTH, STEPPED, Crossing, Target, empty_tail, invert_test
from hepstat_cli.inference.testing.screens import LimitScreens, limit_screens
from hepstat_cli.inference.testing.statistic import ProfileRatio
from hepstat_cli.inference.testing.summary import histograms, toy_run
from hepstat_cli.inference.testing.ties import TiedToys, tied_toys, weaker
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.roots import rising_root
from hepstat_cli.numerics.tails import normal_cdf

# In units of the precision asked for: the goal of each expected limit, and of a single CLs, which
# changes about three times as fast as the limit.
_BAND_GOALS = (3, 2, 1, 2, 3)
_CLS_GOAL = 3
# Above this `Likelihood.size` a toy takes milliseconds. Each expected limit's goal is then one unit wider,
# which halves the toys.
_LARGE_SIZE = 1500
# A limit above the median is unbounded if this multiple of the asymptotic one is not excluded.
_UNBOUNDED = 100
# With few counts, CLs can cross its threshold several times within this share of a limit.
_SAWTOOTH = 0.1
# Screened toys for each hypothesis in a first look.
_FIRST_SCREENED = 100
# The ensemble that trails first gets so many times fewer toys.
_TRAILING = 8
# With steps of one event above this many σ, a lower band may lie within the outcome of no events.
_FINE_STEP = 0.5


class _TestedValue(Struct, frozen=True):
    """One tested value. `p_values` are replicas (R, targets): the observed one, if any, then the expected."""

    cls: Cls
    p_values: Array
    # For the bands, the p-values at one event more: the most that keeping ties can add to a band.
    ceilings: Array
    distributions: StatisticHistograms
    count: int


class ToyLimits:
    """Tests of the model of `asymptotics`. Without `bands`, only the observed limit is found."""

    def __init__(
        self, asymptotics: Asymptotics, cl: float, rule: str, plan: ToyPlan, bands: bool = True
    ) -> None:
        if plan.nuisances == "berger-boos" and plan.beta >= 1 - cl:
            cause = f"{option('beta')} must be below 1 - cl, which is {1 - cl:g}, or nothing is ever excluded"
            raise UsageError(cause)
        self._profiler, self._likelihood = asymptotics.observed, asymptotics.likelihood
        self._poi, self._cl, self._rule, self._plan = asymptotics.poi, cl, rule, plan
        self._sigmas = SIGMAS if bands else ()
        self._background = asymptotics.asimov.best.x
        self._deficits = deficit_points(self._likelihood, self._poi, self._background)
        self._ensemble = Ensemble(self._likelihood, plan)
        self._asymptotics = asymptotics
        self._tied: TiedToys | None = None
        self._step = 0.0
        self._screens: LimitScreens | None = None
        # For each target: whether the tied ensemble gave the larger p-value in its last test.
        self._leaders: dict[int, int] = {}
        self._tests: list[_TestedValue] = []
        self._met_impossible = False

    def at(self, value: float) -> LimitResult:
        """The test of one value."""
        if not self._is_possible(value):
            zero = 0.0 if self._likelihood.has_data else None
            cls = Cls(at=value, observed=zero, expected=[0.0] * len(SIGMAS), clsb=zero)
            return self._result(None, observed=None, expected=None, cls=cls)
        target = 0 if self._likelihood.has_data else SIGMAS.index(0)
        self._keep_ties(value)

        def attempt(toys: int) -> tuple[float, float]:
            p_values = self._test(value, toys, target)[:, target]
            cls = float(p_values[0])
            return cls, error(p_values) / cls if cls > 0 else 0 if cls == 0 else math.inf

        if math.isnan(self._plan.until_precise(attempt, _CLS_GOAL * self._plan.precision, "{:.1%} on CLs")):
            raise empty_tail()
        test = self._tests[-1]
        return self._result(test, observed=None, expected=None, cls=test.cls)

    def limits(self, guesses: Sequence[float], scale: float) -> LimitResult:
        """From `guesses` of the observed limit, if any, and the expected ones. `scale` is a typical limit."""
        plan, has_data = self._plan, self._likelihood.has_data
        is_large = self._likelihood.size > _LARGE_SIZE
        shares = [1] * has_data + [goal + is_large for goal in _BAND_GOALS]
        goals = [0.0 if plan.count else share * plan.precision for share in shares]
        guesses = [max(guess, 0.05 * scale) for guess in guesses]
        targets = [
            Target(guess, goal, _UNBOUNDED * guess if number - has_data > SIGMAS.index(0) else math.inf)
            for number, (guess, goal) in enumerate(zip(guesses, goals, strict=False))
        ]
        if at_most_one := is_efficiency(self._likelihood, self._poi):
            targets = [replace(each, farthest=1.0) for each in targets]
        largest = self._within_possible(Crossing(max(guesses)), always=True).distance
        self._ensemble.plan_search(self._source(largest)[0])
        self._keep_ties(min(guesses[0] if has_data else guesses[SIGMAS.index(0)], largest))
        # CLs+b can exclude every signal, so its search must be able to reach zero.
        offset = scale if self._rule == "clsb" else 0.0
        if not plan.count and plan.nuisances in ("auto", "plug-in"):
            at = self._profiler.at(min(guesses[has_data + SIGMAS.index(0) if self._sigmas else 0], largest)).x
            self._screens = limit_screens(
                self._ensemble, self._asymptotics, at, self._cl, self._rule, self._sigmas
            )
        first, prior = FIRST_COUNT // (1 + is_large), STEPPED
        if screens := self._screens:
            first = _FIRST_SCREENED
            if self._rule == "cls" and not (self._tied and self._step > _FINE_STEP):
                prior = SMOOTH
                targets = [
                    replace(each, slope=screens.slope(min(each.guess, largest), k))
                    for k, each in enumerate(targets)
                ]
        toys = first, plan.count or plan.most_count
        found = invert_test(self._test, 1 - self._cl, targets, toys, 0.02 * offset, offset, prior)
        found = [self._within_possible(min(each, Crossing(1.0)) if at_most_one else each) for each in found]
        result = self._limit_result(found[0] if has_data else None, found[has_data:])
        aimed = self._sigmas and not plan.count and not self._ensemble.exact
        return replace(result, expected_precisions=goals[has_data:]) if aimed else result

    def _limit_result(self, observed: Crossing | None, bands: list[Crossing]) -> LimitResult:
        if rough := [each for each in (observed, *bands) if each and not each.precise]:
            worst = max(each.error / max(each.distance, each.error) for each in rough)
            journal.warn(
                "toy-precision", f"the toys ran out at a Monte Carlo error of {worst:.1%} on a limit"
            )
        bands = _in_order([band for band in bands if math.isfinite(band.distance)])
        shown = observed or bands[SIGMAS.index(0)]
        nearest = min(
            self._tests,
            key=lambda test: (
                (abs(test.cls.at - shown.distance) + 0.02 * shown.distance) / math.sqrt(test.count)
            ),
        )
        return self._result(
            nearest,
            observed=observed and observed.distance,
            observed_error=observed and observed.error,
            expected=[band.distance for band in bands] or None,
            expected_errors=[band.error for band in bands] or None,
            curve=sorted((test.cls for test in self._tests), key=lambda cls: cls.at),
        )

    def _result(self, shown: _TestedValue | None, **fields: object) -> LimitResult:
        return LimitResult(
            poi=self._likelihood.parameters.names[self._poi],
            cl=self._cl,
            method="toys",
            rule=self._rule,
            toys=toy_run(self._ensemble, shown.distributions if shown else None, self._tied is not None),
            **fields,  # type: ignore[arg-type]
        )

    def _keep_ties(self, value: float) -> None:
        """Add the second ensemble, if ties matter in tests near `value`."""
        if self._plan.nuisances == "auto":
            fits, weights = self._profiler.at(value).x[None], self._asymptotics.weights(value)
            self._tied = tied_toys(self._likelihood, self._poi, weights, fits, self._plan)
            # One event is a little more than two half steps, as the data without signal scatter less.
            self._step = 3 * weights.half_step().item()

    def _source(self, value: float) -> tuple[ModelToys, int]:
        """Toys at n shifts of the nuisances without signal, then with it, then at the deficits; and n."""
        likelihood, signal = self._likelihood, self._profiler.at(value).x
        shifts = nuisance_shifts(likelihood, self._poi, signal, self._plan)
        points = [shifted(likelihood, point, shifts) for point in (self._background, signal)]
        every = np.concatenate([*points, self._deficits_at(value)])
        return toys_at(every, self._poi, self._plan, likelihood.observed), len(shifts)

    def _observed(self, statistic: ProfileRatio, value: float) -> float:
        likelihood, profiler = self._likelihood, self._profiler
        if likelihood.counts and likelihood.constraints.is_poisson().all():
            # Without curved systematics, the careful fits that are at hand find what a toy's would.
            return profiler.rise(value)[0] if value > profiler.estimate else 0.0
        return statistic.observed(likelihood)

    def _deficits_at(self, value: float) -> Array:
        """They serve the observed limit alone, so they are left out above a clearly excluded value."""
        below = (test.cls for test in self._tests if test.cls.at < value)
        highest = (
            cls.observed + 3 * cls.observed_error for cls in below if cls.observed and cls.observed_error
        )
        return self._deficits[:0] if min(highest, default=1) < 0.7 * (1 - self._cl) else self._deficits

    def _is_possible(self, value: float) -> bool:
        """A signal that lowers a bin can empty it, and the data there then exclude it outright."""
        return math.isfinite(self._profiler.rise(value)[0])

    def _within_possible(self, crossing: Crossing, always: bool = False) -> Crossing:
        """The p-value drops to zero where a bin empties, and that edge can be found without toys."""
        value = crossing.distance
        if not 0 < value < math.inf or not (always or self._met_impossible) or self._is_possible(value):
            return crossing
        edge = rising_root(lambda each: -1.0 if each == 0 or self._is_possible(each) else 1.0, 0, value, 1e-4)
        return Crossing(edge - 1e-4 * value)

    def _test(self, value: float, toys: int, target: int) -> Array:
        """Replicas of the p-values at `value`. Screened toys serve that of this `target` best."""
        if not self._is_possible(value):
            self._met_impossible = True
            return np.zeros((1, self._likelihood.has_data + len(self._sigmas)))
        source, shifts = self._source(value)
        statistic = ProfileRatio(self._profiler.at(value).x, "below", self._poi)
        observed = self._observed(statistic, value) if self._likelihood.has_data else None
        runs = [partial(self._run, source, statistic, observed, shifts, target)]
        if self._tied:
            tied_source = self._tied.at(self._likelihood, source.points)
            runs.append(partial(self._run, tied_source, statistic, observed, 1, target))
        test, *others = self._share_toys(runs, toys, target)
        for tied in others:
            leading = tied if (tied.cls.observed or 0) > (test.cls.observed or 1) else test
            p_values = weaker(test.p_values, np.minimum(tied.p_values, test.ceilings))
            cls = _with_p_values(leading.cls, p_values)
            test = replace(test, cls=cls, p_values=p_values, distributions=leading.distributions)
        self._tests.append(test)
        return self._screens.served(test.cls, test.p_values, target) if self._screens else test.p_values

    def _share_toys(
        self, runs: Sequence[Callable[[int], _TestedValue]], toys: int, target: int
    ) -> list[_TestedValue]:
        """The result of each run. Where toys are dear, one whose p-value is clearly the smaller gets few."""
        if len(runs) == 1 or not self._screens:
            return [run(toys) for run in runs]
        leader, few = self._leaders.get(target, 0), max(toys // _TRAILING, min(toys, _FIRST_SCREENED))
        tests = [run(toys if number == leader else few) for number, run in enumerate(runs)]
        ahead, behind = (tests[number].p_values[:, target] for number in (leader, 1 - leader))
        if few < toys and not behind[0] + 2 * error(behind) < ahead[0]:
            tests[1 - leader] = runs[1 - leader](toys)
        self._leaders[target] = int(tests[1].p_values[0, target] > tests[0].p_values[0, target])
        return tests

    def _run(
        self,
        source: ModelToys,
        statistic: ProfileRatio,
        observed: float | None,
        shifts: int,
        target: int,
        toys: int,
    ) -> _TestedValue:
        likelihood, value = self._likelihood, float(statistic.point[self._poi])
        label = f"toys at {likelihood.parameters.names[self._poi]} = {value:.4g}"
        count = self._plan.per_point(toys, source.hypotheses)
        name = "tied" if isinstance(source, TiedToys) else "limit"
        screen = self._screens.at(source, value, count, target) if self._screens else None
        blocks = self._ensemble.run(
            source, statistic, count, name, len(self._tests), label=label, screen=screen
        )
        distribution, varied = (
            Distribution.of(blocks, observed),
            varied_counts(likelihood, source, self._plan),
        )
        tails = [] if observed is None else [statistic.tail(likelihood, distribution, observed, varied)]
        targets = len(tails) + len(self._sigmas)
        stepped = [
            sigma + self._step
            for sigma in self._sigmas
            if self._tied and (sigma >= 0 or self._step < _FINE_STEP)
        ]
        tails += [distribution.tail_at_quantile(0, normal_cdf(sigma)) for sigma in (*self._sigmas, *stepped)]
        clb, clsb = np.moveaxis(
            np.stack(tails, axis=1)[..., : 2 * shifts].reshape(-1, len(tails), 2, shifts), 2, 0
        )
        with np.errstate(all="ignore"):
            # Nuisances at which the data are rare even without signal must not raise CLs by that alone.
            p_values = clsb / np.maximum(clb, clb[..., :1]) if self._rule == "cls" else clsb
        p_values = np.minimum(p_values.max(axis=2) + self._plan.added_to_p(shifts), 1)
        ceilings = np.append(np.ones(targets - len(stepped)), p_values[0, targets:])
        p_values = p_values[:, :targets]
        cls = Cls(at=value, observed=None, expected=[0.0] * len(self._sigmas))
        if observed is not None and not math.isnan(p_values[0, 0]):
            cls = replace(cls, observed=1.0, clsb=float(clsb[0, 0, 0]), clb=float(clb[0, 0, 0]))
        shapes = histograms(distribution, "q_tilde", value, observed, background=0, signal=shifts)
        return _TestedValue(_with_p_values(cls, p_values), p_values, ceilings, shapes, distribution.count)


def _with_p_values(cls: Cls, p_values: Array) -> Cls:
    """The same test, with those p-values that it has read from replicas (R, targets)."""
    numbers, errors = p_values[0].tolist(), [min(error(column), 1.0) for column in p_values.T]
    first_band = len(numbers) - len(cls.expected)
    cls = replace(cls, expected=numbers[first_band:], expected_errors=errors[first_band:])
    return cls if cls.observed is None else replace(cls, observed=numbers[0], observed_error=errors[0])


def _in_order(bands: list[Crossing]) -> list[Crossing]:
    """Bands that coincide, as they do with few counts, may cross by their noise, but by no more."""
    ordered = bands[:1]
    for band in bands[1:]:
        last = ordered[-1]
        if band.distance < (1 - _SAWTOOTH) * last.distance - 4 * math.hypot(band.error, last.error):
            raise NoResultError("the expected limits from toys are out of order", SEE_CHECK)
        ordered.append(band if band.distance >= last.distance else last)
    return ordered
