"""The screens of a test's toys: a score that follows q̃μ or q0, and the place of each target's threshold.

The slope of the ratio in a datum is the difference between its two fits in that datum's natural parameter:
ln ν for a count, and θ/σ² for a Gaussian measurement. Where systematics curve, the mean of that slope over
toys follows the ratio much better than its value at one point does.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from hepstat_cli.document.results.limit import Cls
from hepstat_cli.inference.ensemble.fits import fit_toys
from hepstat_cli.inference.ensemble.loop import Ensemble, gathered
from hepstat_cli.inference.ensemble.screening import Screen
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.testing.asymptotic import Asymptotics
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.seeding import generator
from hepstat_cli.numerics.tails import LOG_ROOT_TWO_PI, normal_cdf, normal_quantile

# With fewer free parameters that span bins, a toy's fits cost little more than drawing a pool of toys.
_LEAST_PARAMETERS = 10
# The toys that are fitted for the score at each hypothesis, and those that are drawn to place each screen.
_TOYS, _PREVIEW = 64, 1500
# In σ of the toys without signal: how far from its threshold a screen serves another target too.
_SERVED = 0.6
_LARGE_SIZE = 3000
_HIGHEST_CLB = 0.995
# A significance is screened between these. Beyond, a toy that the score misjudges would weigh too much.
_LEAST_Z, _MOST_Z = 0.1, 3.0
# The importance of toys with signal to an observed significance, which only draws their distribution.
_FOR_SHOW = 0.3
# Added to each mean, since a count steps by one and ln ν has no slope at zero.
_LEAST_MEAN = 0.1
# A mean over toys needs no precise fits.
_TOLERANCE = 0.02


class LimitScreens:
    """For the targets of one search: the observed limit, if there are data, and then those at `sigmas`."""

    def __init__(
        self,
        asymptotics: Asymptotics,
        score: "_Score",
        cl: float,
        rule: str,
        sigmas: Sequence[float],
        seed: int,
    ) -> None:
        self._asymptotics, self._score, self._alpha, self._rule = asymptotics, score, 1 - cl, rule
        self._sigmas, self._rng = sigmas, generator(seed, "preview")
        self._has_data = asymptotics.likelihood.has_data
        # The observed CLb at each tested value.
        self._clb: dict[float, float] = {}

    def at(self, source: ModelToys, value: float, toys: int, target: int) -> Screen:
        """For `toys` at each hypothesis of `source`, the first without signal and the second at `value`."""
        clb = self._clbs(value)[target]
        clsb = self._alpha * (clb if self._rule == "cls" else 1)
        # An error of CLb counts α times as much as one of CLs+b. For a band it moves the threshold instead,
        # and counts by the ratio of the two densities there.
        densities = math.exp(0.5 * (normal_quantile(clb) ** 2 - normal_quantile(clsb) ** 2))
        importance = np.zeros(source.hypotheses)
        importance[:2] = 2 * max(self._alpha, densities if target >= self._has_data else 0), 1
        preview = source.draw(self._asymptotics.likelihood, None, _PREVIEW // source.hypotheses, self._rng)
        pool = _pool(self._asymptotics.likelihood)
        return Screen.around(self._score, pool, importance, (clb, clsb), preview, toys * source.hypotheses)

    def served(self, test: Cls, p_values: Array, target: int) -> Array:
        """A finished test's replicas (R, targets), with NaN for targets near which few toys were fitted."""
        if test.clb and test.observed_error and test.observed_error < 0.5 * (test.observed or 0):
            self._clb[test.at] = test.clb
        places = np.array([normal_quantile(clb) for clb in self._clbs(test.at)])
        is_served = np.abs(places - places[target]) < _SERVED
        # A test for a band may leave out the tied toys and the rounding, which the observed p-value needs.
        is_served[: self._has_data] &= target == 0
        return np.where(is_served, p_values, np.nan)

    def slope(self, value: float, target: int) -> float:
        """d ln(−ln CLs)/d ln μ at a target's limit, near `value`, by the asymptotic formulae."""
        clb = self._clbs(value)[target]
        without, with_signal = normal_quantile(clb), -normal_quantile(self._alpha * clb)
        hazard = math.exp(-0.5 * with_signal**2 - LOG_ROOT_TWO_PI) / (self._alpha * clb)
        gaussian = (without + with_signal) * hazard / -math.log(self._alpha)
        # Few events take it a part of the way to 1, the slope of exp(−s). It is only the centre of a prior.
        return float(max(gaussian, 1) ** 0.75)

    def _clbs(self, value: float) -> list[float]:
        """About the CLb of each target."""
        bands = [normal_cdf(sigma) for sigma in self._sigmas]
        if not self._has_data:
            return bands
        if not self._clb:
            self._clb[value] = self._asymptotics.test(value).clb or 0.5
        clb = self._clb[min(self._clb, key=lambda at: abs(at - value))]
        return [min(clb, _HIGHEST_CLB), *bands]


def limit_screens(
    ensemble: Ensemble, asymptotics: Asymptotics, point: Array, cl: float, rule: str, sigmas: Sequence[float]
) -> LimitScreens | None:
    """With the score for tests near the fit `point`; `None` for a model that a screen would not help."""
    if not _is_dear(ensemble.likelihood):
        return None
    score = _score(ensemble, np.stack([asymptotics.asimov.best.x, point]), 1, asymptotics.poi)
    return LimitScreens(asymptotics, score, cl, rule, sigmas, ensemble.plan.seed) if score else None


def discovery_screens(
    ensemble: Ensemble, null: Array, signal: Array, poi: int, q0: float, of_median: bool
) -> Callable[[ModelToys, int], Screen] | None:
    """What gives the screen for so many toys at each hypothesis, the first at `null`, the second at `signal`.

    The threshold is about `q0`: the observed one, or the one `of_median` toys with signal.
    """
    z, likelihood = math.sqrt(q0), ensemble.likelihood
    if not _is_dear(likelihood) or not _LEAST_Z < z < _MOST_Z:
        return None
    if not (score := _score(ensemble, np.stack([null, signal]), 0, poi)):
        return None
    rng = generator(ensemble.plan.seed, "preview", int(of_median))

    def screen(source: ModelToys, toys: int) -> Screen:
        # An error of either tail moves Z by itself over the density there.
        importance = np.zeros(source.hypotheses)
        importance[:2] = math.exp(0.5 * q0), 1 if of_median else _FOR_SHOW
        preview = source.draw(likelihood, None, _PREVIEW // source.hypotheses, rng)
        return Screen.around(
            score, _pool(likelihood), importance, (normal_cdf(-z), 0.5), preview, toys * source.hypotheses
        )

    return screen


def _pool(likelihood: Likelihood) -> int:
    """Toys to draw for each fit. The larger the model, the more a fit costs beside a draw."""
    return 50 if likelihood.size > _LARGE_SIZE else 20


def _is_dear(likelihood: Likelihood) -> bool:
    return likelihood.counts is not None and likelihood.shared_parameters >= _LEAST_PARAMETERS


def _score(ensemble: Ensemble, points: Array, tested: int, poi: int) -> "_Score | None":
    """For a test of one of two `points` against the other. The first has no signal."""
    measure = partial(_slopes, points[tested], poi, -1 if tested else 1)
    slopes = gathered(ensemble.sampled(ModelToys(points), measure, _TOYS, "score")).values.sum(axis=0)
    return _Score.with_slopes(slopes, ensemble.likelihood, points[0]) if slopes.any() else None


class _Score(Struct, frozen=True):
    """Linear in the Gaussian data, and in √(n + ½) of each count, which is nearly Gaussian."""

    of_bins: Array
    of_gaussians: Array
    of_aux_counts: Array

    @classmethod
    def with_slopes(cls, slopes: Array, likelihood: Likelihood, x: Array) -> "_Score":
        """With these `slopes` in `Data.flat`, at the data that `x` expects."""
        expected, gaussians = likelihood.expected(x[None]), len(likelihood.constraints.gaussian)
        bins, gaussian, counted = np.split(slopes, np.cumsum([expected.main[0].size, gaussians]))
        means = expected.main[0][0], expected.aux[0, gaussians:]
        return cls(2 * bins * np.sqrt(means[0] + 0.5), gaussian, 2 * counted * np.sqrt(means[1] + 0.5))

    def __call__(self, data: Data) -> Array:
        gaussian, counted = np.hsplit(data.aux, [len(self.of_gaussians)])
        score: Array = np.sqrt(data.main[0] + 0.5) @ self.of_bins + gaussian @ self.of_gaussians
        return score + np.sqrt(counted + 0.5) @ self.of_aux_counts


def _slopes(point: Array, poi: int, side: int, likelihood: Likelihood, data: Data) -> Array:
    parameters = likelihood.parameters
    tested = fit_toys(likelihood, data, point, parameters.holding(poi), _TOLERANCE)
    free = fit_toys(likelihood, data, tested.x, parameters.fixed, _TOLERANCE)
    counts = tested.converged & free.converged & (side * (free.x[:, poi] - point[poi]) > 0)
    return np.where(counts[:, None], _natural(likelihood, free.x) - _natural(likelihood, tested.x), 0)


def _natural(likelihood: Likelihood, x: Array) -> Array:
    expected, widths = likelihood.expected(x), likelihood.constraints.above
    gaussian, counted = np.hsplit(expected.aux, [len(widths)])
    return np.hstack(
        [np.log(expected.main[0] + _LEAST_MEAN), gaussian / widths**2, np.log(counted + _LEAST_MEAN)]
    )
