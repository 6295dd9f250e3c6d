"""Whether few events decide an interval, so that Wilks's theorem does not give its coverage."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec.structs import astuple

from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.testing.regime import CountWeights, Regime, bin_means
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.poisson import poisson_nll

# Skewness and steps cancel in part between an interval's two ends, so it bears more of them than a limit.
# The step is that of 20 events in one bin, where the χ² ends at 1σ come within 3% of Feldman and Cousins'.
_FEW_CONTROL_EVENTS, _COARSE_HALF_STEP = 10.0, 0.11


class IntervalRegime(Regime, frozen=True):
    """The measures of an interval, which has thresholds of its own."""

    def needed(self, size: float) -> Regime:
        return Regime(super().needed(size).events, _FEW_CONTROL_EVENTS, _COARSE_HALF_STEP)


def interval_weights(
    likelihood: Likelihood, poi: int, one: Array, other: Array
) -> tuple[CountWeights, float]:
    """How each count bears on telling two points (P,) apart; and their ratio on the smaller signal's data."""
    points = np.stack(sorted([one, other], key=lambda point: abs(point[poi])))
    if likelihood.counts:
        smaller, larger = likelihood.nll(points, likelihood.expected(points[:1])).tolist()
    else:
        # Events are weighed in coarse bins, so the ratio is that of those bins too.
        constraints, means = likelihood.constraints, np.maximum(bin_means(likelihood, points), 1e-300)
        from_constraints = constraints.nll(points, constraints.expected(points[:1]))
        smaller, larger = (poisson_nll(means[:1], means).sum(axis=1) + from_constraints).tolist()
    q = max(2 * (larger - smaller), 1e-12)
    return CountWeights(likelihood, poi, points[:1], points[1:], np.array([q])), q


@np.errstate(all="ignore")
def interval_regime(profiler: Profiler, ends: Iterable[float | None]) -> IntervalRegime:
    """The worse of the regimes between the best fit and each of the `ends` of its interval.

    Any parameter may be the POI, so N is q³ / (Σ n·|w|³)², which Gaussian terms raise by their share in q.
    """
    likelihood, regimes = profiler.likelihood, [Regime(math.inf)]
    for end in ends:
        if end is None or abs(end - profiler.estimate) <= 1e-3 * profiler.width():
            continue
        try:
            # An end may be an edge beyond which the data are impossible.
            point = profiler.at(end + 0.01 * (profiler.estimate - end), False).x
        except NoResultError:
            continue
        weights, q = interval_weights(likelihood, profiler.index, profiler.best.x, point)
        # Each count is taken halfway between its two means, since one of them may be zero.
        means = weights.means.copy()
        means[:, : weights.bins] = bin_means(likelihood, np.stack([profiler.best.x, point])).mean(axis=0)
        events = q**3 / np.square(np.nansum(np.abs(means * weights.weights**3)))
        regimes += weights.regimes(np.array([events]))
    return worst_regime(regimes)


def worst_regime(regimes: Iterable[Regime]) -> IntervalRegime:
    """The worst of each measure."""
    events, controls, half_steps = zip(*map(astuple, regimes), strict=True)
    return IntervalRegime(min(events), min(controls), max(half_steps))
