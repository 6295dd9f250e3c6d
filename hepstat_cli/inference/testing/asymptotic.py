"""Limits and significances from the large-sample distributions of q̃μ and q0.

Cowan, Cranmer, Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554. With q_A the value of q̃μ on the Asimov
data without signal, let z = √q̃μ if q̃μ ≤ q_A, and else (q̃μ + q_A)/(2√q_A). Then CLs+b = 1 − Φ(z) and
CLb = 1 − Φ(z − √q_A). The CLs expected at nσ is Φ(n − √q_A)/Φ(n), and a significance is Z = √q0.
"""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from hepstat_cli.document.results.limit import SIGMAS, Cls
from hepstat_cli.errors import InputError, NoResultError, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.minimum import ImpossibleDataError, Minimizer, Minimum
from hepstat_cli.fitting.newton import Minima
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.poi import is_efficiency
from hepstat_cli.inference.testing.regime import CountWeights
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.poisson import OVERSHOOT
from hepstat_cli.numerics.tails import LOG_ROOT_TWO_PI, log_normal_cdf, z_from_log_p

# For each time that `Likelihood.size` reaches this, a curve for drawing gets fewer points.
_WIDE_SIZE = 10_000
# A value, and its slope in the POI.
Sloped = tuple[float, float]
# Another minimum that is this much higher in −2 ln L is excluded, unless CLb is below about 1e-3.
_BEYOND_ANY_LIMIT = 16.0
# Each band, with its ln CLb.
_EXPECTED_CLB = [(n, log_normal_cdf(n)) for n in SIGMAS]


class Asymptotics:
    """The fits that the formulae need, each made once. The likelihood is `focused` on `poi` for a test."""

    def __init__(
        self, likelihood: Likelihood, poi: int, minimizer: Minimizer = "newton", nominal: float = 1.0
    ) -> None:
        self.likelihood, self.poi, self.minimizer, self.nominal = likelihood, poi, minimizer, nominal
        # The least √q_A that no signal gives. Fits beyond the search for it would be too narrow to converge.
        self._out_of_reach = math.inf

    @cached_property
    def observed(self) -> Profiler:
        """The profile of the observed data."""
        return Profiler(self.likelihood, self.likelihood.observed, self.poi, self.minimizer)

    @cached_property
    def null(self) -> Minimum:
        """The fit without signal."""
        try:
            return self.observed.at(0.0)
        except ImpossibleDataError as error:
            raise InputError(
                f"{error.cause} without the signal, so the significance is infinite",
                "merge bins, or give the background's uncertainty there",
                error.place,
            ) from None

    @cached_property
    def asimov(self) -> Profiler:
        """The profile of the data that the fit without signal expects, auxiliary ones included."""
        try:
            x = self.observed.at(0.0).x
        except ImpossibleDataError:
            x = self._null_without_impossible_bins()
        if (counts := self.likelihood.counts) and not counts.means(x[None]).all():
            _require_background(self.likelihood, x)
        try:
            return self._expecting(x)
        except ImpossibleDataError:
            name = self.likelihood.parameters.names[self.poi]
            raise NoResultError(
                f"the model is undefined at {name} = 0, so there is nothing to test against",
                "for an interval, use 'hepstat profile' or 'hepstat belt'",
            ) from None

    @cached_property
    def signal_asimov(self) -> Profiler:
        """The profile of the data that the nominal signal expects."""
        return self._expecting(self._with_nominal_signal())

    def weights(self, mu: float) -> CountWeights:
        """How each count bears on the test of `mu`, if there is no signal."""
        q = np.array([self.asimov.rise(mu)[0]])
        x = self.asimov.point(mu)
        return CountWeights(self.likelihood, self.poi, self.asimov.best.x[None], x[None], q)

    def expected_limit(self, n_sigma: float, cl: float, rule: str = "cls") -> float:
        """Where Φ(n − √q_A), over Φ(n) for CLs, falls to 1 − cl.

        Infinite for an upper band that is never reached, as when a systematic can switch the signal off.
        """
        target = asimov_root(n_sigma, cl, rule)
        if target <= 0:
            return 0.0
        limit = None
        if target < self._out_of_reach:
            limit = self.asimov.crossing(target**2, 1, self._guess(target))
            self._out_of_reach = target if limit is None else self._out_of_reach
        return math.inf if limit is None and n_sigma > 0 else self._reached(limit)

    def observed_limit(self, cl: float, rule: str = "cls") -> float:
        """Where CLs, or CLs+b, falls to 1 − cl."""

        def excess(mu: float, search: bool) -> Sloped:
            return limit_excess(self._statistic(mu, search), self.asimov.rise(mu, search), cl, rule)

        median = self.expected_limit(0, cl)

        def solve() -> float | None:
            estimate = self.observed.estimate
            if rule == "clsb" and estimate == 0 and excess(1e-4 * median, True)[0] > 0:
                return 0.0
            end = self.observed.solve(excess, estimate if cl > 0.5 else 0.0, estimate + median, 1)
            return self.observed.outermost(excess, end, 1, _BEYOND_ANY_LIMIT)

        return self._reached(self.observed.settled(solve))

    def test(self, mu: float, rule: str = "cls") -> Cls:
        """The p-values of one value of the POI."""
        return self._test(mu, rule, self._statistic(mu, True)[0], self.asimov.rise(mu)[0])

    def curve(self, values: list[float], rule: str = "cls") -> list[Cls]:
        """The tests of many values, fitted as one batch for drawing. Those that fail to fit are left out."""
        values = drawn_values(self.likelihood, values)
        rises = self.asimov.rises(values)
        observed = self.observed.rises(values) if self.likelihood.has_data else rises
        return [
            self._test(mu, rule, q if mu > self.observed.estimate else 0.0, q_asimov)
            for mu, q, q_asimov in zip(values, observed.tolist(), rises.tolist(), strict=True)
            if math.isfinite(q + q_asimov)
        ]

    def q0(self) -> float:
        """−2 ln λ(0), which is zero if no signal fits best."""
        null = self.null.nll
        return max(2 * (null - self.observed.best.nll), 0.0)

    def expected_q0(self) -> float:
        """q0 of the data that the nominal signal expects; infinite if it falls where no background does."""
        x = self._with_nominal_signal()
        data, start = self.likelihood.expected(x[None]), x.copy()
        start[self.poi] = 0
        try:
            held = self.likelihood.parameters.holding(self.poi)
            null = best_fit(self.likelihood, data, start, held, self.minimizer)
        except ImpossibleDataError:
            return math.inf
        least = float(self.likelihood.nll(x[None], data)[0])
        if self.likelihood.envelopes:
            # A member with fewer parameters may beat the true one.
            least = best_fit(self.likelihood, data, x).nll
        return max(2 * (null.nll - least), 0.0)

    def require_in_range(self, limit: float) -> None:
        """Refuse a limit that the POI's range cuts short. An efficiency of 1 is a limit like any other."""
        name, end = self.likelihood.parameters.names[self.poi], self.likelihood.parameters.upper[self.poi]
        if limit >= end and not is_efficiency(self.likelihood, self.poi):
            raise NoResultError(
                f"the limit lies beyond the range of {name}, which ends at {end:g}",
                f"widen {option('range')}",
            )

    def _with_nominal_signal(self) -> Array:
        """The POI at `nominal`, and the nuisances as the observed data fit them there."""
        likelihood = self.likelihood
        # The data may rule that out, as one trial that failed does an efficiency of 1.
        with suppress(ImpossibleDataError):
            if likelihood.has_data:
                return self.observed.at(self.nominal).x
        return likelihood.parameters.start_with(self.poi, self.nominal)

    def _expecting(self, x: Array) -> Profiler:
        """The profile of the data that `x` expects, which are fitted perfectly there."""
        data, held = self.likelihood.expected(x[None]), self.likelihood.parameters.fixed
        if self.likelihood.counts and not self.likelihood.envelopes:
            exact = Minima(
                x[None], self.likelihood.nll(x[None], data), np.zeros((1, len(x))), np.ones(1, bool)
            )
            best = Minimum(self.likelihood, data, held, exact, self.minimizer)
        else:
            best = best_fit(self.likelihood, data, x, minimizer=self.minimizer)
        return Profiler(self.likelihood, data, self.poi, self.minimizer, best)

    def _statistic(self, mu: float, search: bool) -> Sloped:
        """The observed q̃μ and its slope."""
        rise = self.observed.rise(mu, search) if mu > self.observed.estimate else (0.0, 0.0)
        # That fit may have moved the estimate.
        return rise if mu > self.observed.estimate else (0.0, 0.0)

    def _test(self, mu: float, rule: str, q: float, q_asimov: float) -> Cls:
        return p_values(mu, rule, q if self.likelihood.has_data else None, q_asimov)

    def _guess(self, target: float) -> float | None:
        """Where √q_A reaches `target`, from a parabola through the origin and the nearest fit."""
        known = [(mu, *self.asimov.rise(mu, False)) for mu in list(self.asimov.fits)]
        known = [(mu, math.sqrt(q), slope) for mu, q, slope in known if q > 0 and slope > 0]
        if not known:
            return None
        mu, root, slope = min(known, key=lambda each: abs(each[1] - target))
        bend = (2 * root / slope - mu / root) / root
        return float(target * (mu / root + bend * (target - root)))

    def _reached(self, limit: float | None) -> float:
        if limit is None:
            name = self.likelihood.parameters.names[self.poi]
            raise NoResultError(
                f"no value of {name} is excluded: the nuisance parameters can absorb any signal",
                "look for a free or very uncertain factor on the signal, or a background of its shape",
            )
        self.require_in_range(limit)
        return limit

    def _null_without_impossible_bins(self) -> Array:
        """Bins that only the signal can fill say nothing about the nuisances once it is gone."""
        parameters = self.likelihood.parameters
        start = self.observed.best.x.copy()
        start[self.poi] = 0
        if (counts := self.likelihood.counts) is None:
            return start
        possible = np.where(counts.means(start[None]) > 0, counts.observed, 0)
        data = counts.data(possible, self.likelihood.observed.aux)
        return best_fit(self.likelihood, data, start, parameters.holding(self.poi), self.minimizer).x


def asimov_root(n_sigma: float, cl: float, rule: str) -> float:
    """√q_A at the limit that is expected at nσ."""
    log_clsb = math.log(1 - cl) + (log_normal_cdf(n_sigma) if rule == "cls" else 0)
    return n_sigma + z_from_log_p(log_clsb)


def limit_excess(observed: Sloped, asimov: Sloped, cl: float, rule: str) -> Sloped:
    """From q̃μ and q_A: √(−2 ln p) less its value at the limit, which is nearly linear in the POI."""
    (log_clsb, clsb_slope), (log_clb, clb_slope) = _log_tails(observed, asimov)
    log_p, slope = (log_clsb - log_clb, clsb_slope - clb_slope) if rule == "cls" else (log_clsb, clsb_slope)
    height = math.sqrt(max(-2 * log_p, 0))
    return height - math.sqrt(-2 * math.log(1 - cl)), -slope / height if 0 < height < math.inf else 0.0


def p_values(mu: float, rule: str, q: float | None, q_asimov: float) -> Cls:
    """The test of `mu`, from q̃μ if there are data, and q_A."""
    by_clb, root = rule == "cls", math.sqrt(q_asimov)
    expected = [math.exp(log_normal_cdf(n - root) - by_clb * log_clb) for n, log_clb in _EXPECTED_CLB]
    if q is None:
        return Cls(at=mu, observed=None, expected=expected)
    (log_clsb, _), (log_clb, _) = _log_tails((q, 0.0), (q_asimov, 0.0))
    observed = min(math.exp(log_clsb - by_clb * log_clb), 1.0)
    return Cls(at=mu, observed=observed, expected=expected, clsb=math.exp(log_clsb), clb=math.exp(log_clb))


def drawn_values(likelihood: Likelihood, values: list[float]) -> list[float]:
    """For a curve, a wide model takes every second or third value, down from the largest."""
    return values[:: -min(1 + likelihood.size // _WIDE_SIZE, 3)][::-1]


def _require_background(likelihood: Likelihood, x: Array) -> None:
    for prediction in likelihood.predict(x):
        if (total := prediction.yields.sum(axis=0)).min() < -10 * OVERSHOOT:
            raise InputError(
                "without the signal the prediction is negative, so there is nothing to test against",
                "merge bins",
                f"channel {prediction.channel!r}, bin {total.argmin()}",
            )


def _log_tails(observed: Sloped, asimov: Sloped) -> tuple[Sloped, Sloped]:
    """ln CLs+b and ln CLb, from q̃μ of the observed and the Asimov data."""
    (q, slope), (q_asimov, asimov_slope) = observed, asimov
    if math.isinf(q) or math.isinf(q_asimov):
        return (-math.inf, 0.0), (0.0, 0.0)
    width = max(math.sqrt(q_asimov), 1e-7)
    width_slope = asimov_slope / (2 * width)
    if q <= width * width:
        z = math.sqrt(q)
        z_slope = slope / (2 * z) if z else 0.0
    else:
        # The best fit would be negative.
        z = 0.5 * (q / width + width)
        z_slope = 0.5 * (slope / width + width_slope * (1 - q / width**2))
    return _log_tail(z, z_slope), _log_tail(z - width, z_slope - width_slope)


def _log_tail(z: float, z_slope: float) -> Sloped:
    """ln(1 − Φ(z)) and its slope."""
    log_tail = log_normal_cdf(-z)
    hazard = z if z > 1e4 else math.exp(-0.5 * z * z - LOG_ROOT_TWO_PI - log_tail)
    return log_tail, -hazard * z_slope
