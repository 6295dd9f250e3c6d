"""Asymptotic limits at many points that share a likelihood, fitted side by side.

A point that is out of the ordinary in any way is left for `upper_limit` to take on its own.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results import Record
from hepstat_cli.document.results.limit import SIGMAS, Cls, LimitResult
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.fitting.profiler import USUAL_REACH
from hepstat_cli.fitting.profilers import Profilers
from hepstat_cli.inference.points import SignalPoints
from hepstat_cli.inference.testing.asymptotic import asimov_root, drawn_values, limit_excess, p_values
from hepstat_cli.inference.testing.floating import floating_with_signal
from hepstat_cli.inference.testing.floor import signal_events, with_floor
from hepstat_cli.inference.testing.limit import NO_SEARCH, RAREST_CLB, Rule, curve_points
from hepstat_cli.inference.testing.method import PValueMethod
from hepstat_cli.inference.testing.regime import (
    CountWeights,
    Regime,
    bin_means,
    choose_method,
    effective_counts,
)
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.arrays import Array, Index, with_value


class ScanLimits(Struct, frozen=True):
    """The batch that gives what `upper_limit` would. With `has_floor`, no limit is below that of no event."""

    cl: float
    rule: Rule
    method: PValueMethod
    has_floor: bool
    at: float | None = None

    def __call__(self, points: SignalPoints, numbers: Sequence[int]) -> dict[int, Callable[[], Record]]:
        """By point number, what checks the point and gives its result."""
        if not (shared := points.shared(numbers)) or not self._applies(shared.model, shared.poi):
            return {}
        model, poi = shared.model, shared.poi
        with np.errstate(all="ignore"):
            tests = _PointTests(model, poi, shared.starts)
            # One test needs no limit, unless to choose its method.
            has_limits = self.method == "auto" or self.at is None
            regimes = tests.regimes(min(self.cl, 0.95), self.method) if has_limits else {}
            tests.require_one_minimum(max(USUAL_REACH, asimov_root(SIGMAS[-1], self.cl, self.rule) ** 2))
            name = model.parameters.names[poi]
            blank = LimitResult(
                poi=name, cl=self.cl, method="asymptotic", rule=self.rule, observed=None, expected=None
            )
            if self.at is None:
                found = self._limits(
                    tests, replace(blank, reason=None if model.has_data else model.why_no_data)
                )
            else:
                tested = tests.at(self.at, self.rule).items()
                found = {row: replace(blank, cls=each, reason=NO_SEARCH) for row, each in tested}

        def finished(row: int) -> LimitResult:
            points.likelihood(shared.numbers[row])
            result = replace(found[row], choice=choose_method(self.method, regimes.get(row), model.size)[1])
            nuisances = np.stack([shared.starts[row], tests.asimov.best.x[row]])
            return (
                with_floor(result, partial(signal_events, model, poi, nuisances))
                if self.has_floor
                else result
            )

        return {shared.numbers[row]: partial(finished, row) for row in found}

    def _applies(self, model: Likelihood, poi: int) -> bool:
        if self.cl <= 0.5 or asimov_root(SIGMAS[0], self.cl, self.rule) <= 0:
            return False
        is_plain = bool(model.counts) or all(term.family == "shapes" for term in model.terms)
        return is_plain and not model.envelopes and not floating_with_signal(model, poi)

    def _limits(self, tests: "_PointTests", blank: LimitResult) -> dict[int, LimitResult]:
        expected = {each: tests.expected(each, self.cl, self.rule) for each in sorted(SIGMAS, key=abs)}
        has_data = tests.asimov.likelihood.has_data
        observed = [tests.observed(self.cl, self.rule)] if has_data else []
        limits = np.column_stack([*observed, *(expected[each] for each in SIGMAS)])
        rows = limits.tolist()
        return {
            k: replace(
                blank, observed=rows[k][0] if has_data else None, expected=rows[k][has_data:], curve=curve
            )
            for k, curve in tests.curves(limits, self.rule).items()
        }


class _PointTests:
    """What `Asymptotics` has for one point, with a row for each of the `starts`."""

    def __init__(self, model: Likelihood, poi: int, starts: Array) -> None:
        self._model, self._poi, parameters = model, poi, model.parameters
        self._data, held = model.observed, parameters.holding(poi)
        best = minimise(model, self._data, starts, parameters.fixed)
        null = minimise(model, self._data, with_value(best.x, poi, 0.0), held)
        self._is_ordinary = null.converged & (null.nll > best.nll - 1e-7)
        # One bin of signal may have an exact test, and one without background needs care.
        without, nominal = (bin_means(model, with_value(null.x, poi, mu)) for mu in (0.0, 1.0))
        self._is_ordinary &= ((without != nominal).sum(axis=1) > 1) & ((without > 0) | (nominal == 0)).all(
            axis=1
        )
        self._real = Profilers(model, self._data, poi, best, self._is_ordinary)
        self._real.require_alone(best, parameters.fixed)
        self._real.require_alone(null, held)
        data = model.expected(null.x)
        if model.counts:
            exact = Minima(null.x, model.nll(null.x, data), np.zeros(starts.shape), null.converged)
        else:
            exact = minimise(model, data, null.x, parameters.fixed)
        self.asimov = Profilers(model, data, poi, exact, self._is_ordinary)
        self._roots: dict[float, Array] = {}
        self.observed = cache(self._observed)

    def expected(self, n_sigma: float, cl: float, rule: str) -> Array:
        """The expected limits. Each is first guessed from the nearest two that are known."""
        if (target := asimov_root(n_sigma, cl, rule)) not in self._roots:
            near = sorted(self._roots, key=lambda each: abs(each - target))[:2]
            widths = [self._roots[each] / each for each in near] or [self.asimov.widths]
            growth = (target - near[0]) / (near[1] - near[0]) if len(near) == 2 else 0
            self._roots[target] = self.asimov.crossings(
                target**2, target * widths[0] * (widths[-1] / widths[0]) ** growth
            )
        return self._roots[target]

    def _observed(self, cl: float, rule: str) -> Array:
        def excess(rows: Index, mu: Array) -> tuple[Array, Array]:
            real, asimov = (
                np.column_stack(each.rise(rows, mu)).tolist() for each in (self._real, self.asimov)
            )
            pairs = np.array([limit_excess(*pair, cl, rule) for pair in zip(real, asimov, strict=True)])
            return pairs[:, 0], pairs[:, 1]

        limits = self._real.solve(excess, self._real.estimates + self.expected(0, cl, "cls"))
        self._real.confirm()
        self.asimov.confirm()
        return limits

    def regimes(self, cl: float, method: PValueMethod) -> dict[int, Regime]:
        """At the smaller of the observed and median limits. Points that need toys are given up."""
        model, limits = self._model, self.expected(0, cl, "cls")
        limits = np.minimum(limits, self.observed(cl, "cls")) if model.has_data else limits
        if not len(rows := np.flatnonzero(self._is_ordinary)):
            return {}
        (q, _), background = self.asimov.rise(rows, limits[rows]), self.asimov.best.x[rows]
        events = effective_counts(
            model, self._poi, with_value(background, self._poi, limits[rows, None]), True
        )
        regimes = CountWeights(model, self._poi, background, self.asimov.latest.x[rows], q).regimes(events)
        if method == "auto":
            self._is_ordinary[rows] &= [not each.shortfall(model.size) for each in regimes]
        if model.has_data and len(few := np.flatnonzero([bool(each.shortfall(0)) for each in regimes])):
            pairs = zip(self._statistics(rows[few], limits[rows[few]]).tolist(), q[few].tolist(), strict=True)
            self._is_ordinary[rows[few]] &= [
                (p_values(0, "cls", *pair).clb or 0) > RAREST_CLB for pair in pairs
            ]
        return dict(zip(rows.tolist(), regimes, strict=True))

    def require_one_minimum(self, within: float) -> None:
        """Give up the points whose profiles may dip again."""
        for each in (self._real, self.asimov) if self._model.has_data else (self.asimov,):
            each.require_alone(each.best, self._model.parameters.fixed, within)

    def at(self, mu: float, rule: str) -> dict[int, Cls]:
        """For each ordinary point, the test of one value."""
        self._is_ordinary &= mu < self._model.parameters.upper[self._poi]
        q, q_asimov = np.zeros((2, len(self._is_ordinary)))
        for profiles, rises in ((self._real, q), (self.asimov, q_asimov)):
            if len(rows := np.flatnonzero(self._is_ordinary & (mu > profiles.estimates))):
                rises[rows] = profiles.rise(rows, np.full(len(rows), mu))[0]
                profiles.confirm()
        real = q.tolist() if self._model.has_data else [None] * len(q)
        rows = np.flatnonzero(self._is_ordinary)
        return {row: p_values(mu, rule, real[row], float(q_asimov[row])) for row in rows.tolist()}

    def curves(self, limits: Array, rule: str) -> dict[int, list[Cls]]:
        """For each ordinary point, the tests to draw."""
        if not len(rows := np.flatnonzero(self._is_ordinary)):
            return {}
        values = np.array([drawn_values(self._model, curve_points(each)) for each in limits[rows].tolist()])
        every, mu = rows.repeat(values.shape[1]), values.ravel()
        asimov = self.asimov.rises(every, mu).tolist()
        real = self._statistics(every, mu).tolist() if self._model.has_data else [None] * len(mu)
        curves: dict[int, list[Cls]] = {row: [] for row in rows.tolist()}
        for row, value, q, q_asimov in zip(every.tolist(), mu.tolist(), real, asimov, strict=True):
            if math.isfinite((q or 0) + q_asimov):
                curves[row].append(p_values(value, rule, q, q_asimov))
        return curves

    def _statistics(self, rows: Index, mu: Array) -> Array:
        """The observed q̃μ, from quick fits."""
        q, above = np.zeros(len(rows)), mu > self._real.estimates[rows]
        q[above] = self._real.rises(rows[above], mu[above])
        return q
