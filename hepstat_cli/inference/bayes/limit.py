"""Bayesian upper limits and credible intervals, under one prior or several.

p(μ | data) ∝ π(μ)·∫L(data | μ, θ)·π(θ) dθ, where a nuisance's prior π(θ) is its constraint, or else flat.

Flat priors give no odds between the members of an envelope. Their posteriors are therefore averaged with
the weights exp(−I/2), where I is a member's least −2 ln L plus the number of its free parameters (Buckland,
Burnham and Augustin, Biometrics 53 (1997) 603).
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.bayes import BayesSummary, Posterior
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.errors import NoResultError, UsageError, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.minimum import ImpossibleDataError, Minimum
from hepstat_cli.inference.bayes.expected import expected_limits
from hepstat_cli.inference.bayes.integrate import Integration
from hepstat_cli.inference.bayes.posterior import Marginal, summarise
from hepstat_cli.inference.bayes.priors import support
from hepstat_cli.inference.bayes.ridge import ImproperError
from hepstat_cli.inference.poi import focused
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.soundness import require_signal
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.spec.prior import Prior

# The cumulative posterior is summed in doubles.
_HIGHEST_CL = 1 - 1e-9
# Each combination of envelopes' members has an integral of its own, unless its weight is below this share.
_MOST_CHOICES, _LEAST_WEIGHT = 30, 1e-6


def bayesian_limit(
    likelihood: Likelihood,
    priors: Sequence[Prior],
    cl: float,
    seed: int,
    precision: float,
    expected: bool,
    poi: str | None = None,
) -> LimitResult:
    """The limit under the first prior, with the posterior under each."""
    if cl > _HIGHEST_CL:
        raise UsageError(f"{option('cl')} can be at most {_HIGHEST_CL:.9f} with {option('method', 'bayes')}")
    likelihood, index = focused(likelihood, poi, "physical")
    if not likelihood.has_data:
        likelihood.require_one_shape(f"without data, {option('method', 'bayes')}")
    require_signal(likelihood, index)
    parameters = likelihood.parameters
    if any(term.family == "shapes" for term in likelihood.terms):
        from hepstat_cli.likelihood.shapes.controls import unmeasured

        # Their integral is a constant factor, though an infinite one under a flat prior.
        fixed = parameters.fixed | unmeasured(likelihood) & (np.arange(len(parameters)) != index)
        likelihood = likelihood.with_parameters(replace(parameters, fixed=fixed))
    best = best_fit(likelihood, likelihood.observed)
    # Jeffreys' prior takes a nuisance at its nominal value; a free one has none that means anything.
    reference = best.x.copy()
    reference[likelihood.constraints.index] = parameters.start[likelihood.constraints.index]
    integration = Integration(index, cl, seed, precision, reference)
    summary = _summary(best, priors, integration)
    bands, reasons = None, [] if likelihood.has_data else [likelihood.why_no_data]
    if expected and likelihood.envelopes:
        reasons.append("the expected limits are not computed for an envelope")
    elif expected:
        try:
            bands, how = expected_limits(likelihood, _background(best, index), priors[0], integration)
            summary = replace(summary, bands=how)
        except ImproperError:
            reasons.append("without signal, the posterior would be improper")
        except NoResultError as error:
            if not likelihood.has_data:
                raise
            reasons.append(f"without signal, {error.cause}")
    return LimitResult(
        poi=parameters.names[index],
        cl=cl,
        method="bayes",
        rule="credible",
        observed=summary.posteriors[0].upper_limit if likelihood.has_data else None,
        expected=bands,
        reason="; ".join(reasons) or None,
        bayes=summary,
    )


def _summary(best: Minimum, priors: Sequence[Prior], integration: Integration) -> BayesSummary:
    """The posteriors. Priors with the same support share one integral over the nuisances."""
    by_support: dict[tuple[float, float], list[Prior]] = {}
    for prior in dict.fromkeys(priors):
        by_support.setdefault(support(prior, best.likelihood, integration.poi), []).append(prior)
    found: dict[Prior, Posterior] = {}
    marginals, members = list[Marginal](), _likely_members(best)
    weights = [math.exp(best.nll - each.nll) for each in members]
    for group in by_support.values():
        parts = [integration.run(each, group) for each in members]
        found.update(zip(group, summarise(parts, weights, integration.cl), strict=True))
        marginals += [marginal for _, marginal in parts]
    limits = [each.upper_limit for each in found.values()]
    return BayesSummary(
        posteriors=[found[prior] for prior in dict.fromkeys(priors)],
        integration=max(marginals, key=lambda each: each.samples or 0).integration,
        nuisances=int(np.count_nonzero(~best.held & ~best.idle)) - 1,
        spread=max(limits) / min(limits) if len(limits) > 1 and min(limits) > 0 else None,
        samples=sum(each.samples or 0 for each in marginals) or None,
    )


def _likely_members(best: Minimum) -> list[Minimum]:
    """The fit with each choice of the envelopes' members that has any weight; without envelopes, `best`."""
    likelihood = best.likelihood
    if not likelihood.envelopes:
        return [best]
    members = {each.index: each.members(likelihood.parameters) for each in likelihood.envelopes.each}
    if (count := math.prod(map(len, members.values()))) > _MOST_CHOICES:
        cause = f"{option('method', 'bayes')} takes {_MOST_CHOICES} combinations of members, not {count}"
        raise UsageError(cause, f"hold some envelopes with {option('fix')}")
    fits = []
    for values in product(*members.values()):
        x = best.x.copy()
        x[list(members)] = values
        fits.append(best_fit(likelihood.with_members_of(x), best.data, x))
    return [fit for fit in fits if fit.nll < best.nll - math.log(_LEAST_WEIGHT)]


def _background(best: Minimum, poi: int) -> Array:
    """The fit without signal; if the data are impossible there, the best fit with its signal removed."""
    parameters = best.likelihood.parameters
    start = best.x.copy()
    start[poi] = min(max(0.0, parameters.lower[poi]), parameters.upper[poi])
    try:
        return best_fit(best.likelihood, best.data, start, parameters.holding(poi)).x
    except ImpossibleDataError:
        return start
