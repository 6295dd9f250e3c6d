"""The second ensemble of the default treatment of nuisances, which keeps equal counts tied.

In plug-in toys the control data fluctuate, however precise they are. That splits the toys whose counts equal
the observed ones, and only half of them stay in the tail, so the smallest error would sharpen a result. Here
the control data (auxiliary ones, and bins without signal) stay as observed, and the nuisances are drawn from
what those say, after Cousins and Highland, Nucl. Instrum. Meth. A 320 (1992) 331. The weaker of both results
counts.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.minimum import SEE_CHECK
from hepstat_cli.inference.ensemble.distribution import error
from hepstat_cli.inference.ensemble.fits import fit_toys, toy_tolerance
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.sources import ModelToys, balanced, main_nll
from hepstat_cli.inference.testing.control_draws import control_draws
from hepstat_cli.inference.testing.regime import CountWeights
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.poisson import draw_counts, poisson_nll

if TYPE_CHECKING:
    from numpy.random import Generator

# Half a step of one event, in σ, below which ties change a limit by less than 1%.
_LEAST_HALF_STEP = 0.02
# The most probabilities in one sum: outcomes times draws.
_MOST_TERMS = 2_000_000


class TiedToys(ModelToys, frozen=True):
    """Toys at `points`, whose `drawn` (P,) nuisances come from `values` (D, P) with the `chances` (D,).

    The auxiliary data and the bins that are not `varied` stay as observed.
    """

    drawn: Mask
    values: Array
    chances: Array
    varied: Mask
    # If the data are counts: the means (K, D, bins) of those that are varied.
    means: Array | None = None

    def at(self, likelihood: Likelihood, points: Array) -> "TiedToys":
        """For the hypotheses (K, P)."""
        if (counts := likelihood.counts) is None:
            return replace(self, points=points)
        rows = (np.where(self.drawn, self.values, point) for point in points)
        batches = likelihood.batches(len(self.values))
        means = [np.concatenate([counts.means(x[batch])[:, self.varied] for batch in batches]) for x in rows]
        return replace(self, points=points, means=np.array(means))

    def draw(self, likelihood: Likelihood, shared: Any, count: int, rng: "Generator") -> tuple[Data, Array]:
        rows = rng.integers(len(self.values), size=count * len(self.points))
        if self.means is not None:
            seen = draw_counts(self.means[np.arange(len(self.points)).repeat(count), rows], rng)
            nll = [poisson_nll(seen, means[rows]).sum(axis=1) for means in self.means]
            data = self._with_counts(likelihood, seen)
        else:
            truth = np.where(self.drawn, self.values[rows], self.points.repeat(count, axis=0))
            data = Data(
                likelihood.main_sample(truth, rng), likelihood.observed.aux.repeat(len(truth), axis=0)
            )
            nll = [main_nll(likelihood, np.where(self.drawn, truth, point), data) for point in self.points]
        return data, balanced(np.stack(nll)) * self.chances[rows, None]

    def outcomes(self, likelihood: Likelihood, most: int) -> tuple[Data, Array] | None:
        if self.means is None or 9 ** int(self.varied.sum()) > 10 * most:
            return None
        means = np.maximum(self.means, 1e-300)
        lowest, highest = means.min(axis=(0, 1)), means.max(axis=(0, 1))
        firsts = np.maximum(np.floor(lowest - 4 * np.sqrt(lowest)), 0)
        lasts = np.ceil(highest + 4 * np.sqrt(highest) + 5)
        if (lasts + 1 - firsts).prod() > min(most, _MOST_TERMS / len(self.values)):
            return None
        seen = np.stack(np.meshgrid(*map(np.arange, firsts, lasts + 1)), axis=-1).reshape(-1, len(lasts))
        factorials = np.array([sum(math.lgamma(n + 1) for n in row) for row in seen.tolist()])
        terms = (np.exp(seen @ np.log(each).T - each.sum(axis=1) - factorials[:, None]) for each in means)
        chances = np.stack([each @ self.chances for each in terms], axis=1) / self.chances.sum()
        return self._with_counts(likelihood, seen.astype(float)), chances

    def _with_counts(self, likelihood: Likelihood, seen: Array) -> Data:
        counts, aux = (
            each.repeat(len(seen), axis=0) for each in (likelihood.observed.main[0], likelihood.observed.aux)
        )
        counts[:, self.varied] = seen
        return Data((counts,), aux)


def tied_toys(
    likelihood: Likelihood, poi: int, weights: CountWeights, towards: Array, plan: ToyPlan
) -> TiedToys | None:
    """The second ensemble, if the plan asks for one and ties matter in the test with these `weights`.

    `towards` (k, P) are fits near which the tails lie. They get their share of the draws, with weights.
    """
    parameters, constraints, counts = likelihood.parameters, likelihood.constraints, likelihood.counts
    drawn = ~parameters.holding(poi)
    if plan.nuisances != "auto" or not drawn.any() or weights.half_step().item() < _LEAST_HALF_STEP:
        return None
    is_control = weights.is_control[0, : weights.bins]
    shares = np.zeros(weights.means.shape[1])
    shares[weights.is_control[0]] = weights.control_shares()
    # The bins that nuisances leave alone need no draws.
    measuring = is_control & (weights.weights[0, : weights.bins] != 0) & bool(counts)
    if not measuring.any():
        drawn &= np.isin(np.arange(len(drawn)), constraints.index)
    if not drawn.any():
        return None
    values, sidebands, chances = control_draws(likelihood, drawn, measuring, shares, towards, plan)
    if counts and measuring.any():
        # With the POI free, the other bins say nothing about the nuisances.
        free = likelihood.with_parameters(parameters.bounded(poi, -np.inf, np.inf))
        means = counts.means(values)
        means[:, measuring] = sidebands
        fits = fit_toys(
            free,
            counts.data(means, constraints.expected(values)),
            values,
            parameters.fixed,
            toy_tolerance(free),
            cold=True,
        )
        if fits.converged.mean() < 0.8:
            raise NoResultError("the fits to the control regions alone do not converge", SEE_CHECK)
        values, chances = fits.x[fits.converged], chances[fits.converged]
    return TiedToys(towards, drawn, values, chances, ~is_control)


@np.errstate(all="ignore")
def weaker(plug_in: Array, tied: Array) -> Array:
    """The larger of two p-values, as replicas (R, targets), with the other's noise while that could win."""
    estimates = np.stack([plug_in[0], np.nan_to_num(tied[0])])
    larger, spreads, deviations = estimates.max(axis=0), [], []
    for replicas, estimate in zip((plug_in, np.nan_to_num(tied)), estimates, strict=True):
        spread = np.array([error(column) for column in replicas.T])
        share = np.nan_to_num(np.clip(1 - (larger - estimate) / (2 * spread), 0, 1))
        spreads.append(np.nan_to_num(share * spread))
        deviations.append(share * (replicas - estimate))
    found: Array = np.clip(larger + np.where(spreads[0] >= spreads[1], *deviations), 0, 1)
    return found
