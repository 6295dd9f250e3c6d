"""The bands of the profile construction, their coverage, and the sensitivity that they give.

A band holds what any of the tester's ensembles accepts, and what the exact floor does. Where ties matter, the
default's coverage and sensitivity are those of the tied toys. With the control data as observed the band is
the method's own, whereas other control data would have a band of their own, with other ties.
"""

import math
from functools import partial

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.belt import AcceptanceBand, BeltCoverage, BeltResult
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.ensemble.distribution import TIE, average, error
from hepstat_cli.inference.ensemble.loop import gathered
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.testing.belt.floor import ExactFloor, with_counts
from hepstat_cli.inference.testing.belt.report import Ends, finite, true_values
from hepstat_cli.inference.testing.belt.tester import BeltTest, Tester
from hepstat_cli.inference.testing.statistic import Side, signed_roots
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.tails import normal_quantile

# Values from no signal to the largest upper end that the background is likely to give, and around the data.
_BACKGROUND_VALUES, _SIGNAL_VALUES = 13, 10
# The bands and the sensitivity get this many toys per unit of 1/precision². The ends get their own.
_TOYS_FOR_BANDS = 0.1
_MOST_FOR_SENSITIVITY = 100_000
# A sum of tied outcomes has steps, so the sensitivity reads it at this many times as many values.
_FINER = 3
# If more of the outcomes without signal than this have no upper end, neither has their mean.
_MOST_OPEN = 0.02
# The exact floor adds no more counts than this to one side of a band.
_MOST_ADDED = 4

# The tests of one value, by the side of their statistic and by whether their toys are the tied ones.
_ValueTests = dict[tuple[Side, bool], BeltTest]


def with_bands(result: BeltResult, tester: Tester, floor: ExactFloor | None, ends: Ends | None) -> BeltResult:
    """With bands from no signal to beyond the finite `ends`, and what follows from them."""
    # The floor belongs to the observed control data, and where ties do not matter it adds nothing.
    floor = floor if tester.kinds[0] else None
    tail, origin = tester.least_tail, float(np.clip(0.0, *tester.allowed))
    count = tester.toys.count or math.ceil(max(_TOYS_FOR_BANDS / tester.toys.precision**2, 20 / tail))
    near = _values_near(tester, origin, 3 - normal_quantile(tail / 2))
    values = near.tolist()
    if ends and (not values or ends[0] < values[0] or ends[1] > values[-1]):
        around = true_values(tester.allowed, ends, _SIGNAL_VALUES).tolist()
        values += [each for each in around if not len(near) or not near[0] <= each <= near[-1]]
    sides = dict.fromkeys(side for side, tail in map(tester.rule, (1, -1)) if tail)
    # Ties show what another treatment of the nuisances really covers, though they have no say in its bands.
    keys = [(side, tied) for side in sides for tied in ((True, False) if tester.tied else (False,))]
    for side in sides:
        tester.sum_together(values, side, dict.fromkeys(tied for _, tied in keys))
    tests = {
        value: {key: tester.test(value, *key, count, f"band {number} {key}") for key in keys}
        for number, value in enumerate(values)
    }
    values.sort()
    directions = [each for each in (1, -1) if tester.rule(each)[1]]
    edges = (
        {each: _floor_edges(tester, floor, values, each) for each in directions} if floor and values else {}
    )
    rows = [
        _band(tester, {each: own[k] for each, own in edges.items()}, value, tests[value])
        for k, value in enumerate(values)
    ]
    result = replace(result, bands=[band for band, _ in rows], coverage=[coverage for _, coverage in rows])
    if len(near) > 1 and tester.rule(1)[1] and (found := _sensitivity(tester, floor, near, tests, count)):
        mean, spread = found
        return replace(
            result, sensitivity=mean, sensitivity_error=spread if spread > 1e-9 * abs(mean) else None
        )
    return replace(result, reason=result.reason or "without signal, the interval may have no upper end")


def _values_near(tester: Tester, origin: float, sigmas: float) -> Array:
    """Values at equal steps in σ on the background's Asimov data, out to `sigmas` if it gets there."""
    likelihood = tester.likelihood
    asimov = Profiler(likelihood, likelihood.expected(tester.profiler.point(origin)[None]), tester.poi)
    tops = (asimov.crossing(reach**2, 1) for reach in (sigmas, sigmas - 1, sigmas - 2))
    if (top := next((each for each in tops if each is not None), None)) is None:
        return np.empty(0)
    probes = origin + (top - origin) * np.append(0, np.geomspace(1e-4, 1, 40))
    roots = np.fmax.accumulate(np.sqrt(np.append(0, asimov.rises(probes[1:].tolist()))))
    steps = np.linspace(0, sigmas, _BACKGROUND_VALUES)
    above = np.interp(steps[steps < roots[-1] - 0.02], roots, probes)
    below = asimov.crossing(4, -1) if tester.allowed[0] < origin else None
    return np.unique([*np.linspace(origin if below is None else below, origin, 6), origin, *above[1:], top])


def _band(
    tester: Tester, edges: dict[int, Array], value: float, tests: _ValueTests
) -> tuple[AcceptanceBand, BeltCoverage]:
    """The accepted range of ±√t, positive where the best fit lies above `value`; and its coverage.

    `edges` are the statistics that the exact floor accepts, for each direction.
    """
    rules = {direction: tester.rule(direction) for direction in (1, -1) if tester.rule(direction)[1]}
    critical = {
        side: max(tests[side, tied].critical(tail) for tied in tester.kinds) for side, tail in rules.values()
    }
    reach = {
        direction: critical[rules[direction][0]] if direction in rules else math.inf for direction in (1, -1)
    }
    judges = tester.kinds[:1] if tester.toys.nuisances == "auto" else {tied for _, tied in tests}
    rejected = {
        tied: np.sum([tests[side, tied].distribution.tail_beyond(t) for side, t in critical.items()], axis=0)
        for tied in judges
    }
    for direction, own in edges.items():
        side = rules[direction][0]
        for t in own[(1.01 * critical[side] + 2 * TIE < own) & (own < math.inf)].tolist():
            reach[direction] = max(reach[direction], t)
            distribution = tests[side, True].distribution
            rejected[True] -= distribution.tails(np.array([t]))[:, 0] - distribution.tail_beyond(t)
    worst = max((each.max(axis=1) for each in rejected.values()), key=lambda replicas: replicas[0])
    p_value = min(max(tests[side, tied].p_value[0, 0] for tied in tester.kinds) for side in critical)
    root, has_data = math.sqrt(max(test.observed for test in tests.values())), tester.likelihood.has_data
    band = AcceptanceBand(
        value=value,
        low=finite(-math.sqrt(reach[1])),
        high=finite(math.sqrt(reach[-1])),
        observed=finite(math.copysign(root, tester.profiler.estimate - value)) if has_data else None,
        p_value=min(len(critical) * float(p_value), 1.0) if has_data else None,
    )
    return band, BeltCoverage(value=value, coverage=min(1 - float(worst[0]), 1.0), error=error(worst) or None)


def _floor_edges(tester: Tester, floor: ExactFloor, values: list[float], direction: int) -> list[Array]:
    """At each rising value, the statistics of the exact band's lowest (`direction` 1) or highest counts."""
    means = floor.belt.experiment.mean(np.array(values))
    outermost = floor.belt.accepted(means)[direction < 0]
    counts = outermost[:, None] + direction * np.arange(_MOST_ADDED)
    kept = (counts >= 0) & (direction * (means[:, None] - counts) > 0)
    batches = [
        (value, with_counts(tester.likelihood, floor.place, own))
        for value, own in zip(values, np.where(kept, counts, 0), strict=True)
    ]
    found = tester.statistics(batches, tester.rule(direction)[0])
    return [each[own] for each, own in zip(found, kept, strict=True)]


def _sensitivity(
    tester: Tester, floor: ExactFloor | None, values: Array, tests: dict[float, _ValueTests], count: int
) -> tuple[float, float] | None:
    """The mean, over data without signal, of the last value that accepts them; and its Monte Carlo error.

    `None` if that mean is unbounded.
    """
    (side, tail), origin = tester.rule(1), float(np.clip(0.0, *tester.allowed))
    ensembles = [{value: tests[value][side, tied] for value in values.tolist()} for tied in tester.kinds]
    if tester.kinds[0] and all(test.distribution.exact for test in ensembles[0].values()):
        finer = np.arange(_FINER * (len(values) - 1) + 1) / _FINER
        values = np.interp(finer, np.arange(len(values)), values)
        tester.sum_together(values.tolist(), side, [True])
        ensembles[0] = {value: tester.test(value, side, True, count) for value in values.tolist()}
    source = tester.source(origin, tester.kinds[0])
    source = source if source.hypotheses == 1 else ModelToys(source.points[:1])
    points = np.array([tester.profiler.point(value) for value in values.tolist()])
    measure = partial(
        _signed_roots, tester.poi, tester.profiler.point(origin), points, floor.place if floor else None
    )
    found = gathered(tester.ensemble.run(source, measure, min(count, _MOST_FOR_SENSITIVITY), "sensitivity"))
    roots, weights = dict(zip(values.tolist(), found.values.T, strict=False)), found.weights[:, 0]
    ends = [_last_accepted(each, roots, tail) for each in ensembles]
    if floor:
        counts, copies = np.unique(found.values[:, -1], return_inverse=True)
        ends.append(floor.belt.to_values(floor.belt.end(counts, 1))[None, copies])
    uppers = np.max(np.broadcast_arrays(*ends), axis=0)
    if values[-1] < tester.allowed[1] and weights @ (uppers[0] >= values[-1]) > _MOST_OPEN * weights.sum():
        return None
    mean, from_toys = average([replace(found, values=uppers[0])])
    return mean, math.hypot(error(uppers @ weights / weights.sum()), from_toys)


def _signed_roots(
    poi: int, background: Array, points: Array, place: int | None, likelihood: Likelihood, data: Data
) -> Array:
    """Those of `signed_roots`, and then each data set's count in the bin `place`."""
    roots = signed_roots(poi, background, points, likelihood, data)
    return roots if place is None else np.column_stack([roots, data.main[0][:, place]])


def _last_accepted(tests: dict[float, BeltTest], roots: dict[float, Array], tail: float) -> Array:
    """Replicas (R, data sets) of where p last falls through `tail`, with √(−ln p) taken as linear."""
    values = np.array(list(tests))
    # The two ways to fit a data set agree only to within a few ties.
    chances = [test.p_values(np.minimum(roots[value], 0) ** 2 - 2 * TIE) for value, test in tests.items()]
    p_values = np.clip(np.stack(np.broadcast_arrays(*chances), axis=-1), 0.01 * tail, 1)
    margins = math.sqrt(-math.log(tail)) - np.sqrt(-np.log(p_values))
    last = np.minimum(len(values) - 1 - np.argmax(margins[..., ::-1] >= 0, axis=-1), len(values) - 2)
    last = np.where((margins >= 0).any(axis=-1), last, 0)
    before, after = (np.take_along_axis(margins, last[..., None] + step, axis=-1)[..., 0] for step in (0, 1))
    with np.errstate(all="ignore"):
        share = np.where(after >= 0, 1, np.where(before < 0, 0, before / (before - after)))
    found: Array = (1 - share) * values[last] + share * values[last + 1]
    return found
