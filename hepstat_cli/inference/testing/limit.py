"""Upper limits, by the method that suits the model."""

import math
from functools import cache, cached_property
from typing import Literal

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.limit import SIGMAS, Cls, LimitResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.fitting.minimum import Minimizer
from hepstat_cli.inference.counting import Counting, as_counting
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.poi import focused
from hepstat_cli.inference.testing.asymptotic import Asymptotics
from hepstat_cli.inference.testing.floating import described, floating_with_signal, not_linear
from hepstat_cli.inference.testing.floor import signal_events, with_floor
from hepstat_cli.inference.testing.method import PValueMethod
from hepstat_cli.inference.testing.negligible import (
    NEGLIGIBLE_ERRORS,
    as_nearly_counting,
    nuisances_are_negligible,
)
from hepstat_cli.inference.testing.regime import Regime, choose_method, effective_count, exact_choice
from hepstat_cli.likelihood import Likelihood

Rule = Literal["cls", "clsb"]

# Data as rare as this are beyond any toys. CLs is then a likelihood ratio, which the formulae get right.
RAREST_CLB = 1e-100
NO_SEARCH = "one value was tested, and no limit searched for"


def upper_limit(
    likelihood: Likelihood,
    cl: float = 0.95,
    method: PValueMethod = "auto",
    rule: Rule = "cls",
    at: float | None = None,
    minimizer: Minimizer = "newton",
    toys: ToyPlan | None = None,
    bands: bool = True,
    poi: str | None = None,
) -> LimitResult:
    """The observed and expected limits on `poi`, or with `at` the test of that one value.

    Without `bands`, only the observed limit is found, which is quicker.
    """
    likelihood, index = focused(likelihood, poi, "test")
    name = likelihood.parameters.names[index]
    sigmas = SIGMAS if bands or not likelihood.has_data else ()
    if method in ("auto", "exact") and (counting := as_counting(likelihood, index)):
        result = replace(_exact(counting, name, cl, rule, at), choice=exact_choice(method))
    elif method == "exact":
        raise UsageError(f"{option('method', 'exact')} needs one bin without nuisance parameters")
    else:
        asymptotics = Asymptotics(likelihood, index, minimizer)
        result = _Profiled(asymptotics, cl, rule, sigmas).result(method, at, toys or ToyPlan())
    if result.observed == 0:
        journal.warn(
            "all-excluded",
            "the data lie so far below the background that CLs+b excludes every signal; use CLs",
        )
    if at is not None:
        return replace(result, reason=NO_SEARCH)
    reasons = [] if likelihood.has_data else [likelihood.why_no_data]
    if result.expected and (unbounded := [None] * (len(SIGMAS) - len(result.expected))):
        first = SIGMAS[len(result.expected)]
        reasons.append(
            f"from {first:+g}σ on, the expected limit is unbounded: nuisances can absorb any signal"
        )
        errors = result.expected_errors and [*result.expected_errors, *unbounded]
        result = replace(result, expected=[*result.expected, *unbounded], expected_errors=errors)
    return replace(result, reason="; ".join(reasons) or None)


class _Profiled:
    """Limits from the profile likelihood ratio. The asymptotic ones choose the method, and start the toys."""

    def __init__(self, asymptotics: Asymptotics, cl: float, rule: Rule, sigmas: tuple[float, ...]) -> None:
        self._asymptotics, self._likelihood = asymptotics, asymptotics.likelihood
        self._cl, self._rule, self._sigmas = cl, rule, sigmas
        self._name = self._likelihood.parameters.names[asymptotics.poi]
        self._expected = cache(asymptotics.expected_limit)
        self._observed = cache(asymptotics.observed_limit)

    def result(self, method: PValueMethod, at: float | None, plan: ToyPlan) -> LimitResult:
        """By toys or by the formulae."""
        if method == "auto" and (counting := self._nearly_counting(at)):
            return replace(_exact(counting, self._name, self._cl, self._rule, at), choice=NEGLIGIBLE_ERRORS)
        # One test needs no limit, unless to choose its method.
        regime = self._regime() if method == "auto" or at is None else None
        floating = floating_with_signal(self._likelihood, self._asymptotics.poi)
        moving = not_linear(self._likelihood, floating)
        by_toys, choice = choose_method(method, regime, self._likelihood.size)
        advice = f"fix it, or use {option('scan')}"
        if moving and method != "asymptotic":
            cause = f"{described(self._likelihood, moving)}, so neither toys nor formulae hold for a limit"
            raise UsageError(cause, f"{advice}; {option('method', 'asymptotic')} profiles it all the same")
        if floating and not by_toys:
            cause = described(self._likelihood, floating)
            journal.warn("look-elsewhere", f"{cause}, so it is profiled, and the bands do not hold; {advice}")
        if by_toys:
            result = self._by_toys(at, plan)
        elif at is None:
            result = self._asymptotic()
        else:
            result = _one_test(
                self._name, self._cl, "asymptotic", self._rule, self._asymptotics.test(at, self._rule)
            )
        if method != "asymptotic" and plan.nuisances == "auto" and self._rule == "cls":
            result = with_floor(result, self._signal_events)
        return replace(result, choice=choice)

    def _nearly_counting(self, at: float | None) -> Counting | None:
        """The model as one count, if its errors change no limit."""
        asymptotics = self._asymptotics
        if (counting := as_nearly_counting(asymptotics.observed)) is None:
            return None
        counts = counting.count or 0, counting.expected_counts()[-1]
        observed, highest = (at or counting.limit(count, self._cl, "cls") for count in counts)
        tests = (asymptotics.observed, observed), (asymptotics.asimov, highest)
        return counting if all(nuisances_are_negligible(each, [value]) for each, value in tests) else None

    def _signal_events(self, mu: float) -> float:
        """The fewer of the signal events with the nuisances nominal, and as fitted without signal."""
        likelihood, asymptotics = self._likelihood, self._asymptotics
        points = np.stack([likelihood.parameters.start, asymptotics.asimov.best.x])
        return signal_events(likelihood, asymptotics.poi, points, mu)

    def _by_toys(self, at: float | None, plan: ToyPlan) -> LimitResult:
        from hepstat_cli.inference.testing.toy_limit import ToyLimits

        toys = ToyLimits(self._asymptotics, self._cl, self._rule, plan, bool(self._sigmas))
        if at is not None:
            return toys.at(at)
        # CLs never excludes fewer events than it does with none seen.
        limit, count = self._excluded
        count = max(count, events if math.isfinite(events := self._signal_events(limit)) else 0, 1)
        least = -math.log(1 - self._cl) * limit / count if self._rule == "cls" else 0.0
        guesses = [max(limit, least) for limit in self._limits()]
        result = toys.limits(guesses, self._expected(0, self._cl, "cls"))
        self._asymptotics.require_in_range(
            max(each or 0 for each in (result.observed, *(result.expected or ())))
        )
        return result

    def _regime(self) -> Regime | None:
        """`None` if the data are too rare for toys."""
        limit, count = self._excluded
        (regime,) = self._asymptotics.weights(limit).regimes(np.array([count]))
        may_be_rare = self._likelihood.has_data and regime.shortfall(0)
        return None if may_be_rare and (self._asymptotics.test(limit).clb or 0) < RAREST_CLB else regime

    @cached_property
    def _excluded(self) -> tuple[float, float]:
        """The smaller of the observed and median limits, and the effective count of that signal."""
        # A higher level excludes more events, but lies further out in the tail, where the formulae are worse.
        cl = min(self._cl, 0.95)
        limit = self._expected(0, cl, "cls")
        if self._likelihood.has_data:
            limit = min(limit, self._observed(cl, "cls"))
        background = self._asymptotics.asimov.best.x
        return limit, effective_count(self._likelihood, self._asymptotics.poi, background, limit, True)

    def _limits(self) -> list[float]:
        """The observed limit, if there are data, and then those expected ones that are finite."""
        # The median first, as each limit gives the next one its start.
        expected = {
            sigma: self._expected(sigma, self._cl, self._rule) for sigma in sorted(self._sigmas, key=abs)
        }
        observed = [self._observed(self._cl, self._rule)] if self._likelihood.has_data else []
        return observed + [expected[sigma] for sigma in self._sigmas if math.isfinite(expected[sigma])]

    def _asymptotic(self) -> LimitResult:
        limits, has_data = self._limits(), self._likelihood.has_data
        return LimitResult(
            poi=self._name,
            cl=self._cl,
            method="asymptotic",
            rule=self._rule,
            observed=limits[0] if has_data else None,
            expected=limits[has_data:] or None,
            curve=self._asymptotics.curve(curve_points(limits), self._rule) if self._sigmas else None,
        )


def _exact(counting: Counting, name: str, cl: float, rule: Rule, at: float | None) -> LimitResult:
    if at is not None:
        return _one_test(name, cl, "exact", rule, counting.test(at, rule))
    observed = None if counting.count is None else counting.limit(counting.count, cl, rule)
    expected = [counting.limit(count, cl, rule) for count in counting.expected_counts()]
    return LimitResult(
        poi=name,
        cl=cl,
        method="exact",
        rule=rule,
        observed=observed,
        expected=expected,
        curve=[counting.test(mu, rule) for mu in curve_points([*expected, observed or 0])],
    )


def _one_test(name: str, cl: float, method: str, rule: Rule, test: Cls) -> LimitResult:
    return LimitResult(poi=name, cl=cl, method=method, rule=rule, observed=None, expected=None, cls=test)


def curve_points(limits: list[float]) -> list[float]:
    """Values up to a little beyond the largest limit, denser near zero where the curves are steep."""
    return [1.1 * max(limits) * (step / 16) ** 1.4 for step in range(1, 17)]
