"""The significance of an excess."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.fitting.minimum import Minimizer
from hepstat_cli.inference.counting import Counting, OnOff, as_counting, as_on_off
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.poi import focused
from hepstat_cli.inference.testing.asymptotic import Asymptotics
from hepstat_cli.inference.testing.floating import described, floating_with_signal
from hepstat_cli.inference.testing.method import PValueMethod
from hepstat_cli.inference.testing.negligible import (
    NEGLIGIBLE_ERRORS,
    as_nearly_counting,
    nuisances_are_negligible,
)
from hepstat_cli.inference.testing.regime import Regime, choose_method, discovery_regimes, exact_choice
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.tails import log_normal_cdf, z_from_log_p

# The weights of toys underflow a little beyond this Z.
HIGHEST_TOY_Z = 35


def significance(
    likelihood: Likelihood,
    method: PValueMethod = "auto",
    minimizer: Minimizer = "newton",
    toys: ToyPlan | None = None,
    poi: str | None = None,
    at: float | None = None,
) -> SignificanceResult:
    """The observed significance, and the one expected with `poi` at `at`, or else at 1."""
    likelihood, index = focused(likelihood, poi, "test")
    channels = likelihood.structure()
    if all(c.trials is not None and all(s.vanishes_with(index) for s in c.samples) for c in channels):
        advice = f"give the number that would pass by chance with {option('background')}"
        raise UsageError("an efficiency alone has no significance, as none would pass without it", advice)
    asymptotics = Asymptotics(likelihood, index, minimizer, at or 1.0)
    # This also refuses data that the background cannot give.
    q0 = asymptotics.q0() if likelihood.has_data else None
    details = poi_details(likelihood, index, at) | {"why_no_data": likelihood.why_no_data}
    if q0 is not None:
        details |= {"q0": q0, "best_fit": asymptotics.observed.estimate}
    floating = floating_with_signal(likelihood, index)
    if q0 and floating:
        advice = f"use {option('scan')}, then 'hepstat lee'"
        journal.warn("look-elsewhere", f"{described(likelihood, floating)}, so this Z is local; {advice}")
    exact: Counting | OnOff | None = None
    if method in ("auto", "exact"):
        exact = as_counting(likelihood, index, True) or as_on_off(likelihood, index)
        details["choice"] = exact_choice(method)
    if method == "auto" and not exact and (exact := _nearly_counting(asymptotics)):
        details["choice"] = NEGLIGIBLE_ERRORS
    if exact:
        log_p = None if exact.count is None else exact.log_p_background(exact.count)
        expected = replace(exact, signal=exact.signal * asymptotics.nominal).expected_log_p_background()
        return from_log_p("exact", log_p, z_from_log_p(expected), **details)
    if method == "exact":
        raise UsageError(
            f"{option('method', 'exact')} needs one bin whose only nuisance parameter, if any, is a sideband"
        )
    in_reach = method != "toys" and (q0 or 0) < HIGHEST_TOY_Z**2
    regime = _regime(asymptotics) if in_reach else None
    by_toys, details["choice"] = choose_method(method, regime, likelihood.size)
    if by_toys:
        return _by_toys(_localised(asymptotics, floating), toys or ToyPlan(), details)
    log_p = None if q0 is None else log_normal_cdf(-math.sqrt(q0))
    return from_log_p("asymptotic", log_p, math.sqrt(asymptotics.expected_q0()), **details)


def poi_details(likelihood: Likelihood, poi: int, at: float | None) -> dict[str, Any]:
    """What a result says of its parameter of interest."""
    parameters, in_events = likelihood.parameters, False
    if likelihood.counts:
        means = likelihood.counts.means(np.array([parameters.start_with(poi, value) for value in (0, 1)]))
        in_events = math.isclose(float(means[1].sum() - means[0].sum()), 1, rel_tol=1e-6)
    return {"poi": parameters.names[poi], "poi_counts_events": in_events, "expected_at": at}


def _localised(asymptotics: Asymptotics, floating: list[int]) -> Asymptotics:
    """With the signal held where it fits best. Toy fits would wander only to the nearest excess."""
    if not floating:
        return asymptotics
    parameters = asymptotics.likelihood.parameters
    for index in floating:
        parameters = parameters.fixed_at(index, float(asymptotics.observed.best.x[index]))
    return Asymptotics(
        asymptotics.likelihood.with_parameters(parameters),
        asymptotics.poi,
        asymptotics.minimizer,
        asymptotics.nominal,
    )


def _by_toys(asymptotics: Asymptotics, plan: ToyPlan, details: dict[str, Any]) -> SignificanceResult:
    from hepstat_cli.inference.testing.toy_significance import ToyDiscovery

    toys = ToyDiscovery(asymptotics.likelihood, plan)
    observed = toys.observed(asymptotics.observed) if asymptotics.likelihood.has_data else None
    expected = toys.expected(asymptotics.signal_asimov)
    log_p, expected_log_p = (
        math.log(tail.p_value) if tail and tail.p_value else None for tail in (observed, expected)
    )
    expected_z = math.inf if expected_log_p is None else z_from_log_p(expected_log_p)
    result = from_log_p("toys", log_p, expected_z, **details)
    result = replace(
        result,
        z_error=observed.z_error if observed and result.z is not None else None,
        p_value_error=observed.p_error if observed and log_p is not None else None,
        expected_z_error=expected.z_error if expected and result.expected_z is not None else None,
        toys=toys.close(observed if observed and details["q0"] else expected or observed),
    )
    if observed and log_p is None:
        reason = "no toy lay in the tail, so there are only bounds on p and Z"
        z_bound = z_from_log_p(math.log(observed.bound))
        return replace(result, p_value_bound=observed.bound, z_bound=z_bound, reason=reason)
    if expected and expected_log_p is None:
        reason = "the expected significance is beyond the reach of toys, so it is the asymptotic one"
        return replace(result, expected_z=math.sqrt(asymptotics.expected_q0()), reason=reason)
    return result


def _nearly_counting(asymptotics: Asymptotics) -> Counting | None:
    """The model as one count, if its errors change neither the observed nor the expected significance."""
    counting = as_nearly_counting(asymptotics.observed)
    if counting and nuisances_are_negligible(asymptotics.observed, [0.0]):
        return counting if nuisances_are_negligible(asymptotics.signal_asimov, [0.0]) else None
    return None


def _regime(asymptotics: Asymptotics) -> Regime:
    """That of the observed data, or else of those that the nominal signal expects."""
    likelihood = asymptotics.likelihood
    profiler = asymptotics.observed if likelihood.has_data else asymptotics.signal_asimov
    if math.isinf(q0 := profiler.rise(0.0)[0]):
        return Regime(0.0)
    fits = profiler.at(0.0).x[None], profiler.best.x[None]
    return discovery_regimes(likelihood, asymptotics.poi, *fits, np.array([q0]))[0]


def from_log_p(
    method: str, log_p: float | None, expected_z: float | None, **details: Any
) -> SignificanceResult:
    """A result, with the reason for whatever is absent or unbounded."""
    z = None if log_p is None else z_from_log_p(log_p)
    reasons, why_no_data = [], details.pop("why_no_data", "")
    if z is None or math.isinf(z):
        reasons.append(why_no_data if z is None else "p is 1, so Z is minus infinity")
    if expected_z is None:
        reasons.append("there is no signal model to give an expected significance")
    elif expected_z == math.inf:
        reasons.append(
            "the expected significance is infinite, as the signal falls where there is no background"
        )
    elif expected_z == -math.inf:
        reasons.append("the median outcome is no event, so the expected Z is minus infinity")
    return SignificanceResult(
        method=method,
        z=z if z is not None and math.isfinite(z) else None,
        p_value=None if log_p is None else math.exp(log_p),
        log10_p_value=None if log_p is None else log_p / math.log(10),
        expected_z=expected_z if expected_z is not None and math.isfinite(expected_z) else None,
        reason="; ".join(reasons) or None,
        **details,
    )
