"""How often a limit or interval method holds the true value of the POI."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.document.results.belt import BeltResult
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.document.results.toys import CoveragePoint, CoverageStudy
from hepstat_cli.errors import NoResultError, option
from hepstat_cli.fitting.minimum import SEE_CHECK
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.ensemble.distribution import binomial_error
from hepstat_cli.inference.ensemble.loop import MOST_FAILED, Ensemble, Measured, gathered
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.fit.calibration import Calibration
from hepstat_cli.inference.poi import focused, with_bounds_for
from hepstat_cli.inference.studies.quick_coverage import QuickCoverage, ValueTest
from hepstat_cli.inference.studies.sources import TrueModel, Truth
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.tails import normal_quantile
from hepstat_cli.parallel.map import parallel_map

DEFAULT_COUNT = 1000
ONE_SIGMA = math.erf(math.sqrt(0.5))
# An exact method whose coverage touches its level must not fall short by rounding.
_ROUNDING = 1e-4
# The chance that toys make a method which covers seem to undercover, at any of the points.
_FALSE_ALARM = 0.005


class IntervalMethod(Struct, frozen=True):
    """A method as the user wrote it, its nominal level, and the function that gives its interval."""

    command: str
    cl: float
    # The interval for a likelihood's observed data. An empty one has its ends reversed.
    ends: Callable[[Likelihood], tuple[float, float]]
    # For a method that may take toys.
    test: ValueTest | None = None


def of_limit(task: Callable[[Likelihood], LimitResult], likelihood: Likelihood) -> tuple[float, float]:
    """The interval of an upper limit: everything up to the observed one."""
    return _unbounded(None, task(likelihood).observed)


def limit_holds(
    task: Callable[..., LimitResult], cl: float, likelihood: Likelihood, value: float, toys: ToyPlan
) -> bool:
    """Whether the observed limit is at least `value`."""
    if value <= 0:
        return True
    test = task(likelihood, at=value, toys=toys).cls
    return test is not None and (test.observed or 0) >= 1 - cl


def of_belt(task: Callable[[Likelihood], BeltResult], likelihood: Likelihood) -> tuple[float, float]:
    """The interval that a belt gives for the observed data."""
    result = task(likelihood)
    return (math.inf, -math.inf) if result.empty else _unbounded(result.lower, result.upper)


def of_profile(cl: float, calibration: Calibration | None, likelihood: Likelihood) -> tuple[float, float]:
    """The interval of a scan; or without a `calibration`, where −2Δln L is below the χ² quantile of `cl`."""
    likelihood, poi = focused(likelihood, None, "opened")
    profiler = Profiler(likelihood, likelihood.observed, poi)
    if calibration and calibration.asked != "asymptotic" and calibration.choose([profiler])[0]:
        _, (interval,) = calibration.intervals(profiler, [cl])
        return _unbounded(interval.lower, interval.upper)
    return _unbounded(*profiler.interval(normal_quantile((1 - cl) / 2) ** 2))


def _unbounded(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def signal_grid(source: TrueModel, name: str) -> list[float]:
    """True values of the POI to try when none are given: from its least value to a 4σ signal."""
    poi = source.model.parameters.index(name)
    likelihood = with_bounds_for(source.model, "opened", poi)
    least = max(float(likelihood.parameters.lower[poi]), 0.0)
    point = source.truth({name: least}).point
    end = Profiler(likelihood, likelihood.expected(point[None]), poi).crossing(16, 1)
    if end is None:
        advice = f"give its true values with {option('inject')}"
        raise NoResultError("the model hardly measures its POI", advice)
    step = float(f"{(end - least) / 16:.1g}")
    return [float(f"{value:.6g}") for value in np.arange(least, end + 0.01 * step, step)]


def study_coverage(
    source: TrueModel, poi: int, truths: list[Truth], method: IntervalMethod, count: int | None, seed: int
) -> CoverageStudy:
    """The coverage at each truth, from `count` toys; or with `None`, from every outcome if they are few."""
    plan = ToyPlan(count=count, seed=seed)
    # One count has few outcomes, and all truths share their intervals.
    is_quick = method.test and source.fitted.observed.flat().size > 1
    points, is_sum = (_by_tests if is_quick else _by_intervals)(source, poi, truths, method, plan)
    sigmas, worst = (
        -normal_quantile(_FALSE_ALARM / len(points)),
        min(points, key=lambda point: point.coverage),
    )
    least = 0.0 if is_sum else math.sqrt(method.cl * (1 - method.cl) / points[0].count)
    # The tests' own errors add to the scatter of the outcomes.
    own = worst.error**2 - (0.0 if is_sum else binomial_error(worst.coverage, worst.count) ** 2)
    covers = worst.coverage >= method.cl - max(sigmas * math.sqrt(least**2 + max(own, 0)), _ROUNDING)
    if not covers:
        where = ", ".join(f"{name}={value:g}" for name, value in worst.injected.items()) or "the true values"
        text = f"the coverage is {worst.coverage:.1%} at {where}, below {method.cl:.1%}"
        journal.warn("undercoverage", text)
    exact = is_sum and not any(point.error for point in points)
    return CoverageStudy(
        command=method.command, cl=method.cl, exact=exact, covers=covers, worst=worst, points=points
    )


def _by_intervals(
    source: TrueModel, poi: int, truths: list[Truth], method: IntervalMethod, plan: ToyPlan
) -> tuple[list[CoveragePoint], bool]:
    """From the interval of each outcome; and whether the outcomes were summed."""
    measure, count = partial(_interval, method), plan.count or DEFAULT_COUNT
    ensemble, summed = Ensemble(source.fitted, plan, shared=source, slow=True), None
    if source.name == "model":
        # The sum may run the method about as often as toys would.
        repeats = math.ceil(plan.most_outcomes / (DEFAULT_COUNT * min(len(truths) + 1, 10)))
        summed = ensemble.summed(_at_all(truths), measure, repeats)
    runs = [summed or gathered(truth.toys(ensemble, measure, count, "coverage")) for truth in truths]
    ensemble.report()
    return [_coverage(runs[k], k if summed else 0, truth, poi) for k, truth in enumerate(truths)], bool(
        summed
    )


def _by_tests(
    source: TrueModel, poi: int, truths: list[Truth], method: IntervalMethod, plan: ToyPlan
) -> tuple[list[CoveragePoint], bool]:
    """The same from tests of the true values alone."""
    assert method.test
    listing = Ensemble(source.fitted, plan).listing(_at_all(truths), 5) if source.name == "model" else None
    study = QuickCoverage(
        source, poi, method.cl, method.test, method.ends, plan.count or DEFAULT_COUNT, plan.seed, listing
    )
    found = list(parallel_map(QuickCoverage.at, study, list(enumerate(truths)), "true values"))
    if (worst := max(found, key=lambda each: each.failed)).failed > _ROUNDING:
        text = f"the method failed on about {worst.failed:.1%} of the toys at one point ({worst.cause})"
        if worst.failed > MOST_FAILED:
            raise NoResultError(text, SEE_CHECK)
        journal.warn("failed-toys", f"{text}; they are left out")
    return [
        CoveragePoint(
            injected=truth.injected,
            coverage=each.coverage,
            error=each.error,
            count=each.count,
            failed=round(each.failed * each.count),
        )
        for truth, each in zip(truths, found, strict=True)
    ], bool(listing)


def _at_all(truths: list[Truth]) -> ModelToys:
    return ModelToys(np.stack([truth.point for truth in truths]))


def _interval(method: IntervalMethod, source: TrueModel, data: Data) -> Array:
    return np.array([method.ends(source.fitted.with_observed(data))])


def _coverage(ends: Measured, column: int, truth: Truth, poi: int) -> CoveragePoint:
    weights, count = ends.weights[:, column], len(ends.values) + ends.failed
    # The ensemble judges all points together, which would hide failures that gather at one.
    if not ends.exact and ends.failed > MOST_FAILED * count:
        raise NoResultError(f"the method failed on {ends.failed} of {count} toys at one point", SEE_CHECK)
    holds = (ends.values[:, 0] <= truth.values[poi]) & (truth.values[poi] <= ends.values[:, 1])
    coverage = min(float(weights[holds].sum() / weights.sum()), 1.0)
    error = 0.0 if ends.exact else binomial_error(coverage, len(holds))
    return CoveragePoint(
        injected=truth.injected, coverage=coverage, error=error, count=count, failed=ends.failed
    )
