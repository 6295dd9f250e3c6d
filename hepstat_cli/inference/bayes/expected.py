"""The limits that data without signal would give, from −2σ to +2σ.

Thousands of toys get a cheap limit each (toy_posteriors.py). Some, spread evenly over the bands, are
refitted, and each of the rest is corrected by as much as one of its refitted neighbours in rank.
"""

import math

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.bayes import BayesBands
from hepstat_cli.document.results.limit import SIGMAS
from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.inference.bayes.integrate import Integration
from hepstat_cli.inference.bayes.posterior import FineGrid
from hepstat_cli.inference.bayes.toy_posteriors import ToyPosteriors
from hepstat_cli.inference.counting import poisson_quantile
from hepstat_cli.inference.ensemble.loop import MOST_FAILED, Ensemble, model_size
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.testing.condensed import condensed
from hepstat_cli.inference.testing.floating import described, floating_with_signal
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.product import CountedBins
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.tails import normal_cdf
from hepstat_cli.spec.prior import Prior

_SHARES = np.array([normal_cdf(sigma) for sigma in SIGMAS])
# Toys hold about `_ALL_DATA` numbers in all; or up to ten times as many, to reach the usual count.
_FEWEST_TOYS, _USUAL_TOYS, _MOST_TOYS, _ALL_DATA = 1000, 4000, 20_000, 3_000_000
# The first refits show how much the corrections scatter. (That / `_SCATTER`)² refits give bands to about 1%.
_FIRST_REFITS, _SCATTER = 12, 0.004
# The refits, times the data and the parameters, stay below this, unless that leaves fewer than the fewest.
_REFITTED_NUMBERS, _FEWEST_REFITS = 25_000, 60
# Above this `model_size`, points with Gaussian errors get no toys.
_LARGEST_SAMPLED = 4000
# An upward fluctuation reaches further in the POI than the Asimov data do.
_DEEPER = 8.0
# The bands are an approximation, so their integral may be less precise by this factor.
_COARSER = 2


class _LikelyData(ModelToys, frozen=True):
    """Sums leave out the rarest outcomes, whose fits are the slowest and cannot move a 2σ quantile."""

    def outcomes(self, likelihood: Likelihood, most: int) -> tuple[Data, Array] | None:
        if (listing := super().outcomes(likelihood, most)) is None:
            return None
        data, weights = listing
        kept = np.flatnonzero(weights[:, 0] > 3e-5 * weights.max())
        return data.take(kept), weights[kept]


def expected_limits(
    likelihood: Likelihood, background: Array, prior: Prior, integration: Integration
) -> tuple[list[float], BayesBands]:
    """The five limits for data drawn at the point `background`, and how they were found."""
    if likelihood.has_data and (floating := floating_with_signal(likelihood, integration.poi)):
        # Each toy would have its own excesses, of which the Asimov data's one mode says nothing.
        raise NoResultError(f"the limits are not computed, as {described(likelihood, floating)}")
    likelihood = condensed(likelihood, integration.poi, background)
    asimov, counts = likelihood.expected(background[None]), likelihood.counts
    free = int((~likelihood.parameters.fixed).sum())
    if counts and asimov.flat().size == free == 1:
        exact = _at_quantiles_of_count(likelihood, counts, asimov, prior, integration)
        return exact, BayesBands(method="exact")
    integration = replace(integration, precision=_COARSER * integration.precision)
    ridge, marginal = integration.run(best_fit(likelihood, asimov, background), [prior], _DEEPER)
    posteriors = ToyPosteriors(ridge, marginal, background, integration.cl)
    model = posteriors.model
    has_counts = any(term.is_counted for term in model.terms) or model.constraints.is_poisson().any()
    if not has_counts and model_size(model) > _LARGEST_SAMPLED:
        return posteriors.gaussian(np.array(SIGMAS)).tolist(), BayesBands(method="gaussian")

    plan, source, refit = ToyPlan(seed=integration.seed), _LikelyData(background[None]), free > 1
    ensemble, measure = Ensemble(model, plan, shared=posteriors), ToyPosteriors.first_order
    repeats = plan.most_outcomes // (_USUAL_TOYS if refit else _MOST_TOYS)
    if summed := ensemble.summed(source, ToyPosteriors.refitted if refit else measure, repeats):
        ensemble.report()
        limits, weights, failed = summed.values, summed.weights[:, 0], ensemble.failed
    else:
        limits, pool = _first_order(posteriors, ensemble, source)
        limits, failed = _corrected(posteriors, limits, pool) if refit else (limits, 0)
        weights = np.ones(len(limits))
    bands = np.quantile(limits, _SHARES, weights=weights, method="inverted_cdf")
    how = BayesBands(method="sum" if summed else "toys", refitted=refit, count=ensemble.count, failed=failed)
    return np.maximum(bands, posteriors.least_limit()).tolist(), how


def _first_order(posteriors: ToyPosteriors, ensemble: Ensemble, source: ModelToys) -> tuple[Array, Array]:
    """The first-order limits of all toys; and rows from `_with_data` of as many as memory allows, rising."""
    numbers = posteriors.asimov.flat().size
    kept = max(_ALL_DATA // numbers, 4 * _FEWEST_REFITS)
    count = min(max(kept, min(10 * _ALL_DATA // numbers, _USUAL_TOYS), _FEWEST_TOYS), _MOST_TOYS)
    blocks = ensemble.sampled(source, _with_data, count, "expected posteriors")
    parts = [(block.values[:, 0].copy(), block.values[block.numbers < kept]) for block in blocks]
    limits, pool = map(np.concatenate, zip(*parts, strict=True))
    return limits, pool[np.argsort(pool[:, 0])]


def _corrected(posteriors: ToyPosteriors, limits: Array, pool: Array) -> tuple[Array, int]:
    """The limits as refits would give them, and how many refits failed."""
    first, factors = _corrections(posteriors, pool, _FIRST_REFITS)
    scatter = np.diff(np.log(factors)).std() / math.sqrt(2)
    most = max(_REFITTED_NUMBERS // (pool.shape[1] + len(posteriors.model.parameters)), _FEWEST_REFITS)
    if (needed := int(np.fmin((scatter / _SCATTER) ** 2, most))) > 2 * _FIRST_REFITS:
        first, factors = _corrections(posteriors, pool, needed)
    if (failed := int(np.isnan(factors).sum())) > 5 * MOST_FAILED * len(factors):
        raise NoResultError(f"the fits of {failed} of {len(factors)} toys failed, too many to trust the rest")
    first, factors = first[~np.isnan(factors)], factors[~np.isnan(factors)]
    # The neighbours within 0.4σ take turns, which keeps the scatter of their factors.
    reach, places = len(first) // 14, np.rint(np.interp(limits, first, np.arange(len(first)))).astype(int)
    neighbours = places + np.arange(len(limits)) % (2 * reach + 1) - reach
    return posteriors.lowest + (limits - posteriors.lowest) * factors.take(neighbours, mode="clip"), failed


def _with_data(posteriors: ToyPosteriors, toys: Data) -> Array:
    """Each toy's first-order limit, and then its data."""
    return np.column_stack([posteriors.first_order(toys), toys.flat()])


def _corrections(posteriors: ToyPosteriors, pool: Array, count: int) -> tuple[Array, Array]:
    """The first-order limits of about `count` toys from −2.8σ to +2.8σ, and the factors that correct them."""
    shares = np.array([normal_cdf(z) for z in np.linspace(-2.8, 2.8, count).tolist()])
    chosen, origin = pool[np.unique((shares * len(pool)).astype(int))], posteriors.lowest
    ends = np.cumsum([part.shape[1] for part in posteriors.asimov.main])
    *main, aux = np.split(chosen[:, 1:], ends, axis=1)
    return chosen[:, 0], (posteriors.refitted(Data(tuple(main), aux)) - origin) / (chosen[:, 0] - origin)


def _at_quantiles_of_count(
    likelihood: Likelihood, counts: CountedBins, asimov: Data, prior: Prior, integration: Integration
) -> list[float]:
    """The limit rises with the count, so its quantiles are those of the count."""
    quantiles = [poisson_quantile(share, counts.of(asimov).item()) for share in _SHARES.tolist()]
    limits = {}
    for count in set(quantiles):
        data = counts.data(np.array([[count]]), asimov.aux)
        ridge, marginal = integration.run(best_fit(likelihood, data), [prior])
        densities = ridge.log_densities(marginal.estimates[0])
        limits[count] = float(FineGrid(ridge, 2000).upper_limits(densities, integration.cl)[0])
    return [limits[count] for count in quantiles]
