"""The likelihood ratio, its p-value, the F-test, AIC and the posterior probabilities of two models.

AIC = −2 ln L + 2k, for k free parameters (Akaike, IEEE Trans. Autom. Control 19 (1974) 716).

For nested models, F = (Δχ²/Δk)/(χ²/dof), with the larger one's χ² and dof, follows F(Δk, dof) if the smaller
is right (Bevington and Robinson, Data Reduction and Error Analysis for the Physical Sciences, chapter 11).
In sparse bins χ² is not so distributed. It is divided by its true mean instead, and dof becomes
2·mean²/variance (Satterthwaite, Biometrics Bull. 2 (1946) 110).
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.document.results.compare import ComparedModel, CompareResult, FTest
from hepstat_cli.errors import InputError, NoResultError, UsageError, listed, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.inference.compare.evidence import flat_priors, log_evidence
from hepstat_cli.inference.compare.ratio import (
    ModelPair,
    Nesting,
    RatioDistributions,
    active_parameters,
    nesting,
    net_parameters,
)
from hepstat_cli.inference.ensemble.distribution import empty_tail_bound
from hepstat_cli.inference.ensemble.matching import same_data
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.fit.goodness import Chi2Test, chi2_test
from hepstat_cli.inference.testing.regime import ENOUGH_EVENTS, effective_count_between
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.tails import log_beta_tails, z_from_log_p

RatioMethod = Literal["auto", "wilks", "toys"]
DEFAULT_SIZE = 0.05
MOST_TOYS = 10_000_000
# For two simple hypotheses, for fast fits, and for fits that each search for a peak.
_SIMPLE_TOYS, _FITTED_TOYS, _SEARCHED_TOYS = 100_000, 5000, 500


class ComparisonSettings(Struct, frozen=True, kw_only=True):
    """How to compare. `size` is that of the test whose power is wanted."""

    method: RatioMethod = "auto"
    prior_odds: float = 1.0
    size: float | None = None
    toys: int | None = None
    seed: int = 1


def compare_models(
    models: Sequence[Likelihood], names: Sequence[str], settings: ComparisonSettings
) -> CompareResult:
    """Fit two models of the same data, and compare them in every way that applies."""
    for model, name in zip(models, names, strict=True):
        model.require_one_shape("a comparison of models")
        if not model.has_data:
            advice = f"give some, or {option('asimov', 'MU')} to both with hepstat model"
            raise InputError(model.why_no_data, advice, name)
        model.require_unpenalised()
    if not same_data(*models):
        raise InputError(f"{names[0]} and {names[1]} hold different data, or hold them in another order")
    fits = [best_fit(model, model.observed) for model in models]
    tests = [chi2_test(fit) for fit in fits]
    # Without the normalisations of the constraints, which are arbitrary where only one model has them.
    first, second = (fit.nll + fit.likelihood.main_offset(fit.data) for fit in fits)
    difference, extra = 2 * (first - second), net_parameters(fits[1]) - net_parameters(fits[0])
    smaller = int(extra < 0)
    nested = nesting(fits[smaller], fits[1 - smaller])
    null = smaller if nested.extra else 0
    ratio = -difference if null else difference
    if nested.extra and ratio < -1e-3 * max(nested.scale, 1):
        cause = f"{names[1 - null]} holds {names[null]} but fits worse, so its fit missed the minimum"
        raise NoResultError(cause)

    reasons: dict[str, str] = {}
    return CompareResult(
        models=list(map(_described, fits, tests, names)),
        twice_delta_nll=difference,
        delta_aic=difference - 2 * extra,
        nested=nested.extra > 0,
        null=null,
        f_test=_f_test(tests[1 - null], ratio, nested, reasons),
        prior_odds=settings.prior_odds,
        reasons=reasons,
        **_test(ModelPair(fits[null], fits[1 - null], nested.searches), ratio, nested, settings, reasons),
        **_posterior(fits, settings, reasons),
    )


def _described(fit: Minimum, test: Chi2Test, name: str) -> ComparedModel:
    model, count = fit.likelihood, int(active_parameters(fit).sum())
    twice_nll = model.twice_nll(fit.nll, fit.data)
    return ComparedModel(
        name=name,
        twice_nll=twice_nll,
        parameters=count,
        aic=twice_nll + 2 * count,
        chi2=test.chi2,
        dof=test.dof,
        flat_priors=flat_priors(fit),
    )


def _f_test(larger: Chi2Test, ratio: float, nested: Nesting, reasons: dict[str, str]) -> FTest | None:
    """The F-test; or `None`, with the cause in `reasons`."""
    if nested.obstacle:
        reasons["f_test"] = nested.obstacle
    elif larger.dof < 1 or larger.chi2 < 1e-9:
        reasons["f_test"] = "the larger model fits the data perfectly"
    elif not larger.is_testable:
        reasons["f_test"] = "there are too few events for a χ²"
    else:
        dof = max(round(2 * larger.mean**2 / larger.variance), 1)
        f = max(ratio, 0) / nested.scale / nested.extra / (larger.chi2 / larger.mean)
        log_p, _ = log_beta_tails(dof / 2, nested.extra / 2, dof / (dof + nested.extra * f))
        return FTest(f=f, dof=(nested.extra, dof), p_value=math.exp(log_p))
    return None


def _test(
    pair: ModelPair, ratio: float, nested: Nesting, settings: ComparisonSettings, reasons: dict[str, str]
) -> dict[str, Any]:
    """The result's keys for the p-value of `ratio`, and for the test's size and power."""
    obstacle, use_toys = nested.obstacle, f"use {option('method', 'toys')}"
    if settings.method == "wilks" and obstacle:
        raise NoResultError(f"Wilks' theorem does not apply: {obstacle}", use_toys)
    wants_toys = settings.method == "toys" or settings.toys is not None or settings.size is not None
    if settings.method == "wilks" or not (obstacle or wants_toys or _has_few_events(pair)):
        reasons["roc"] = reasons["test"] = f"these need the distribution of the ratio; {use_toys}"
        significance = _significance(nested.log_p(ratio), reasons)
        return {"method": "wilks", "dof": nested.extra, "roc": None, "test": None} | significance

    is_cheap = pair.is_simple and pair.models[0].counts
    count = settings.toys or (_SEARCHED_TOYS if pair.searches else _SIMPLE_TOYS if is_cheap else _FITTED_TOYS)
    if count > MOST_TOYS:
        raise UsageError(f"compare takes at most {MOST_TOYS:,}", place=option("toys"))
    if pair.searches and not wants_toys:
        journal.remark(f"drawing {count} toys of each model, since {obstacle}")
    plan = ToyPlan(count=count if settings.method == "toys" else settings.toys, seed=settings.seed)
    ratios = RatioDistributions(pair, plan, count)
    test = ratios.critical_region(settings.size or DEFAULT_SIZE, ratio)
    if test is None:
        reasons["test"] = "no test has so small a size" + (f"; raise {option('toys')}" if ratios.toys else "")
    found: dict[str, Any] = {"method": "toys" if ratios.toys else "exact", "roc": ratios.roc(), "test": test}
    p, error = ratios.p_value(ratio)
    if ratios.toys:
        found |= {"toys": ratios.toys, "failed_toys": ratios.failed, "p_value_error": error if p else None}
    # The rarest outcomes are not listed. Only between simple hypotheses do the other's fill the tail.
    if p > (0 if ratios.toys or pair.is_simple else 1e-7):
        return found | _significance(math.log(p), reasons)
    bound = empty_tail_bound(ratios.toys) if ratios.toys else 1e-6
    beyond = f"the ratio lies beyond the outcomes tried, so p is only known to be below {bound:.2g}"
    reasons["p_value"] = reasons["z"] = beyond
    journal.warn("empty-tail", beyond)
    return found | {"p_value": None, "z": None, "p_value_below": bound}


def _has_few_events(pair: ModelPair) -> bool:
    without, with_more = map(Likelihood.predict, pair.models, pair.truths)
    return effective_count_between(without, with_more, of_signal=False) < ENOUGH_EVENTS


def _significance(log_p: float, reasons: dict[str, str]) -> dict[str, Any]:
    if log_p > -1e-9:
        reasons["z"] = "the p-value is 1"
        return {"p_value": 1.0, "z": None}
    return {"p_value": math.exp(log_p), "z": z_from_log_p(log_p)}


def _posterior(fits: list[Minimum], settings: ComparisonSettings, reasons: dict[str, str]) -> dict[str, Any]:
    """The result's keys for the Bayes factor and the two models' posterior probabilities."""
    first, second = ({each for each in flat_priors(fit).items() if None in each[1]} for fit in fits)
    try:
        if fits[0].likelihood.is_weighted:
            raise NoResultError("weighted events have no likelihood to integrate")
        if unmatched := sorted({name for name, _ in first ^ second}):
            advice = f"bound {listed(unmatched, 4)} with {option('range')}"
            raise NoResultError("an unbounded flat prior makes the odds arbitrary", advice)
        (one, other), errors = zip(*(log_evidence(fits[k], settings.seed, k) for k in (0, 1)), strict=True)
    except NoResultError as error:
        if settings.prior_odds != 1:
            journal.warn("no-posterior", str(error))
        reasons["posterior"] = reasons["log_bayes_factor"] = str(error)
        return {"posterior": None, "log_bayes_factor": None}
    log_odds = one - other + math.log(settings.prior_odds)
    posterior = [math.exp(min(each, 0)) / (1 + math.exp(-abs(each))) for each in (log_odds, -log_odds)]
    spread = math.prod(posterior) * math.hypot(*errors) if any(errors) else None
    return {"posterior": posterior, "log_bayes_factor": one - other, "posterior_error": spread}
