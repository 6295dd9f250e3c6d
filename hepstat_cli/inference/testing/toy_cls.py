"""The test of one value by toys: CLs = P(q̃μ ≥ observed | μ) / P(q̃μ ≥ observed | 0).

Read, J. Phys. G 28 (2002) 2693. For the expected limits, quantiles of the toys without signal take the place
of the observed value. The targets of a test are the observed p-value, if there are data, and then those.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results.limit import Cls
from hepstat_cli.document.results.toys import StatisticHistograms
from hepstat_cli.inference.ensemble.distribution import Distribution, error
from hepstat_cli.inference.ensemble.loop import Ensemble
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.testing.asymptotic import Asymptotics
from hepstat_cli.inference.testing.hypotheses import (
    deficit_points,
    nuisance_shifts,
    shifted,
    toys_at,
    varied_counts,
)
from hepstat_cli.inference.testing.screens import LimitScreens, limit_screens
from hepstat_cli.inference.testing.statistic import ProfileRatio
from hepstat_cli.inference.testing.summary import histograms
from hepstat_cli.inference.testing.ties import TiedToys, tied_toys, weaker
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.tails import normal_cdf

# Screened toys for each hypothesis in a first look.
FIRST_SCREENED = 100
# The ensemble that trails first gets so many times fewer toys.
_TRAILING = 8
# With steps of one event above this many σ, a lower band may lie within the outcome of no events.
_FINE_STEP = 0.5
# Within this share of a tested value, no deeper minimum is searched for.
_NEAR = 0.05


class TestedValue(Struct, frozen=True):
    """One tested value. `p_values` are replicas (R, targets): the observed one, if any, then the expected."""

    cls: Cls
    p_values: Array
    # For the bands, the p-values at one event more: the most that keeping ties can add to a band.
    ceilings: Array
    distributions: StatisticHistograms
    count: int


class ClsTests:
    """Tests of the model of `asymptotics`, with the expected p-values at `sigmas`. All are kept in `made`."""

    def __init__(
        self, asymptotics: Asymptotics, cl: float, rule: str, plan: ToyPlan, sigmas: Sequence[float]
    ) -> None:
        self._profiler, self._likelihood = asymptotics.observed, asymptotics.likelihood
        self._poi, self._cl, self._rule, self._plan = asymptotics.poi, cl, rule, plan
        self._asymptotics, self._sigmas = asymptotics, sigmas
        self._background = asymptotics.asimov.best.x
        self._deficits = deficit_points(self._likelihood, self._poi, self._background)
        self.ensemble = Ensemble(self._likelihood, plan)
        self.made: list[TestedValue] = []
        self.tied: TiedToys | None = None
        self.screens: LimitScreens | None = None
        # In σ: the step of one event, and how far the Gaussian measurements blur it.
        self._step = self._blur = 0.0
        # For each target: whether the tied ensemble gave the larger p-value in its last test.
        self._leaders: dict[int, int] = {}

    def keep_ties(self, value: float) -> None:
        """Add the second ensemble, if ties matter in tests near `value`."""
        if self._plan.nuisances == "auto":
            fits, weights = self._profiler.at(value).x[None], self._asymptotics.weights(value)
            self.tied = tied_toys(self._likelihood, self._poi, weights, fits, self._plan)
            # One event is a little more than two half steps, as the data without signal scatter less.
            self._step = 3 * weights.half_step().item()
            asimov = self._asymptotics.asimov
            pulls = self._likelihood.constraints.gaussian_terms(asimov.point(value)[None], asimov.data.aux)
            self._blur = math.sqrt(2 * pulls.sum() / max(asimov.rise(value)[0], 1e-12))

    def prepare_search(self, typical: float, largest: float) -> None:
        """Before the many tests of a search: choose between sums and toys, and whether to screen those."""
        self.ensemble.plan_search(self._source(largest)[0])
        if not self._plan.count and self._plan.nuisances in ("auto", "plug-in"):
            point = self._profiler.at(typical).x
            self.screens = limit_screens(
                self.ensemble, self._asymptotics, point, self._cl, self._rule, self._sigmas
            )

    def is_smooth(self) -> bool:
        """Whether CLs falls without steps or plateaus, as it does where many systematics matter."""
        has_steps = self.tied is not None and self._step > max(_FINE_STEP, self._blur)
        return self.screens is not None and self._rule == "cls" and not has_steps

    def test(self, value: float, toys: int, target: int) -> Array:
        """Replicas (R, targets) of the p-values at `value`. Screened toys serve this `target` best."""
        source, shifts = self._source(value)
        sources, has_data = [source], self._likelihood.has_data
        # Many systematics that together are wider than one event leave the bands no ties to keep.
        is_blurred = self.screens is not None and self._blur > self._step
        if self.tied and (target < has_data or not is_blurred):
            sources.append(self.tied.at(self._likelihood, source.points))
        statistic = self._statistic(value, sources)
        observed = self._observed(statistic, value) if has_data else None
        runs = [
            partial(self._run, each, statistic, observed, own, target)
            for each, own in zip(sources, (shifts, 1), strict=False)
        ]
        test, *others = self._share_toys(runs, toys, target)
        for tied in others:
            leading = tied if (tied.cls.observed or 0) > (test.cls.observed or 1) else test
            ceilings = np.where(is_blurred & (np.arange(len(test.ceilings)) >= has_data), 0, test.ceilings)
            p_values = weaker(test.p_values, np.minimum(tied.p_values, ceilings))
            cls = _with_p_values(leading.cls, p_values)
            test = replace(test, cls=cls, p_values=p_values, distributions=leading.distributions)
        self.made.append(test)
        return self.screens.served(test.cls, test.p_values, target) if self.screens else test.p_values

    def _fit(self, value: float) -> Array:
        """The conditional fit. Next to a tested value, it starts in the deepest minimum anyway."""
        is_near = any(abs(test.cls.at - value) < _NEAR * value for test in self.made)
        return self._profiler.at(value, search=not is_near).x

    def _source(self, value: float) -> tuple[ModelToys, int]:
        """Toys at n shifts of the nuisances without signal, then with it, then at the deficits; and n."""
        likelihood, signal = self._likelihood, self._fit(value)
        shifts = nuisance_shifts(likelihood, self._poi, signal, self._plan)
        points = [shifted(likelihood, point, shifts) for point in (self._background, signal)]
        every = np.concatenate([*points, self._deficits_at(value)])
        return toys_at(every, self._poi, self._plan, likelihood.observed), len(shifts)

    def _statistic(self, value: float, sources: Sequence[ModelToys]) -> ProfileRatio:
        """With any sums over the `sources` fitted in one batch, along with the observed data."""
        likelihood, statistic = self._likelihood, ProfileRatio(self._fit(value), "below", self._poi)
        if not (sums := [found[0] for each in sources if (found := self.ensemble.listing(each))]):
            return statistic
        rounded = (
            statistic.roundings(likelihood, varied_counts(likelihood, each, self._plan)) for each in sources
        )
        return statistic.knowing(likelihood, [likelihood.observed, *sums, *filter(None, rounded)])

    def _observed(self, statistic: ProfileRatio, value: float) -> float:
        likelihood, profiler = self._likelihood, self._profiler
        if likelihood.counts and likelihood.constraints.is_poisson().all():
            # Without curved systematics, the careful fits that are at hand find what a toy's would.
            return profiler.rise(value)[0] if value > profiler.estimate else 0.0
        return statistic.observed(likelihood)

    def _deficits_at(self, value: float) -> Array:
        """They serve the observed limit alone, so they are left out above a clearly excluded value."""
        below = (test.cls for test in self.made if test.cls.at < value)
        highest = (
            cls.observed + 3 * cls.observed_error for cls in below if cls.observed and cls.observed_error
        )
        return self._deficits[:0] if min(highest, default=1) < 0.7 * (1 - self._cl) else self._deficits

    def _share_toys(
        self, runs: Sequence[Callable[[int], TestedValue]], toys: int, target: int
    ) -> list[TestedValue]:
        """The result of each run. Where toys are dear, one whose p-value is clearly the smaller gets few."""
        if len(runs) == 1 or not self.screens:
            return [run(toys) for run in runs]
        leader, few = self._leaders.get(target, 0), max(toys // _TRAILING, min(toys, FIRST_SCREENED))
        tests = [run(toys if number == leader else few) for number, run in enumerate(runs)]
        ahead, behind = (tests[number].p_values[:, target] for number in (leader, 1 - leader))
        # The plug-in toys also set the ceiling of the tied ones.
        is_clear = behind[0] + 2 * error(behind) < ahead[0] and (
            not leader or ahead[0] < tests[0].ceilings[target]
        )
        if few < toys and not is_clear:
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
    ) -> TestedValue:
        likelihood, value = self._likelihood, float(statistic.point[self._poi])
        label = f"toys at {likelihood.parameters.names[self._poi]} = {value:.4g}"
        count = self._plan.per_point(toys, source.hypotheses)
        name = "tied" if isinstance(source, TiedToys) else "limit"
        screen = self.screens.at(source, value, count, target) if self.screens else None
        blocks = self.ensemble.run(source, statistic, count, name, len(self.made), label=label, screen=screen)
        distribution, varied = (
            Distribution.of(blocks, observed),
            varied_counts(likelihood, source, self._plan),
        )
        # Rounding counts takes many fits, and a screened test for a band only shows the observed p-value.
        varied = varied & (screen is None or target < likelihood.has_data)
        tails = [] if observed is None else [statistic.tail(likelihood, distribution, observed, varied)]
        targets = len(tails) + len(self._sigmas)
        stepped = [
            sigma + self._step
            for sigma in self._sigmas
            if self.tied and (sigma >= 0 or self._step < _FINE_STEP)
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
        return TestedValue(_with_p_values(cls, p_values), p_values, ceilings, shapes, distribution.count)


def _with_p_values(cls: Cls, p_values: Array) -> Cls:
    """The same test, with those p-values that it has read from replicas (R, targets)."""
    numbers, errors = p_values[0].tolist(), [min(error(column), 1.0) for column in p_values.T]
    first_band = len(numbers) - len(cls.expected)
    cls = replace(cls, expected=numbers[first_band:], expected_errors=errors[first_band:])
    return cls if cls.observed is None else replace(cls, observed=numbers[0], observed_error=errors[0])
