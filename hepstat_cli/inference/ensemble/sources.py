"""Where the data sets of an ensemble come from.

Toys for K hypotheses are drawn in equal numbers at each, and every toy counts at every hypothesis k with the
weight L(toy | k) / Σ_j L(toy | j). This is multiple importance sampling with the balance heuristic (Veach and
Guibas, SIGGRAPH 1995): no weight exceeds one, and toys drawn at one point fill the far tail at another.

Every source is small and picklable. `draw` gives `count` toys for each of its K `hypotheses` in turn, and
their weights (K·count, K). `outcomes` lists the data sets with their probabilities, if at most `most`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct

from hepstat_cli.inference.ensemble.outcomes import list_outcomes
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.numerics.poisson import draw_counts, poisson_nll

if TYPE_CHECKING:
    from numpy.random import Generator


class OwnToys(Struct, frozen=True):
    """Toys from `function(shared, count, rng)`, such as a bootstrap or another model; never summed."""

    function: Callable[[Any, int, "Generator"], Data]
    hypotheses: ClassVar[int] = 1

    def draw(self, likelihood: Likelihood, shared: Any, count: int, rng: "Generator") -> tuple[Data, Array]:
        return self.function(shared, count, rng), np.ones((count, 1))

    def outcomes(self, likelihood: Likelihood, most: int) -> None:
        return None


class ModelToys(Struct, frozen=True):
    """The model's own data, the auxiliary ones included, at each of `points` (K, P)."""

    points: Array

    @property
    def hypotheses(self) -> int:
        return len(self.points)

    def draw(self, likelihood: Likelihood, shared: Any, count: int, rng: "Generator") -> tuple[Data, Array]:
        constraints, truth = likelihood.constraints, self.points.repeat(count, axis=0)
        if len(self.points) == 1:
            return likelihood.sample(truth, rng), np.ones((count, 1))
        if not (counts := likelihood.counts):
            data = likelihood.sample(truth, rng)
            return data, balanced(nll_at_points(likelihood, self.points, data))
        bin_means, gaussians = counts.means(self.points), len(constraints.gaussian)
        data = counts.data(draw_counts(bin_means.repeat(count, axis=0), rng), constraints.sample(truth, rng))
        # Ratios of Poisson terms need no logarithm for each toy, and lose no digits at large counts.
        means = np.maximum(np.hstack([bin_means, constraints.expected(self.points)[:, gaussians:]]), 1e-200)
        largest, seen = means.max(axis=0), np.hstack([counts.of(data), data.aux[:, gaussians:]])
        nll = (means - largest).sum(axis=1)[:, None] - np.log(means / largest) @ seen.T
        if gaussians:
            nll += constraints.gaussian_nll(self.points, data.aux)
        return data, balanced(nll)

    def outcomes(self, likelihood: Likelihood, most: int) -> tuple[Data, Array] | None:
        return list_outcomes(likelihood, self.points, most)


class HybridToys(ModelToys, frozen=True):
    """Each toy draws its constrained nuisances from their constraints, and keeps the auxiliary data `aux`.

    Cousins and Highland, Nucl. Instrum. Meth. A 320 (1992) 331. The parameter `poi` is never drawn.
    """

    poi: int
    aux: Array

    def draw(self, likelihood: Likelihood, shared: Any, count: int, rng: "Generator") -> tuple[Data, Array]:
        truth, terms = self.points.repeat(count, axis=0), self._drawn_terms(likelihood)
        index = likelihood.constraints.index[terms]
        truth[:, index] = _draw_nuisances(likelihood, self.aux, terms, len(truth), rng)
        data = Data(likelihood.main_sample(truth, rng), self.aux.repeat(len(truth), axis=0))
        # The nuisances are drawn alike at every point, so their density cancels from the weights.
        is_drawn = np.isin(np.arange(truth.shape[1]), index)
        nll = [main_nll(likelihood, np.where(is_drawn, truth, point), data) for point in self.points]
        return data, balanced(np.stack(nll))

    def outcomes(self, likelihood: Likelihood, most: int) -> tuple[Data, Array] | None:
        return None if len(self._drawn_terms(likelihood)) else list_outcomes(likelihood, self.points, most)

    def _drawn_terms(self, likelihood: Likelihood) -> Index:
        """The constraints of nuisances that float."""
        return np.flatnonzero(~likelihood.parameters.holding(self.poi)[likelihood.constraints.index])


ToySource = ModelToys | OwnToys


def balanced(nll: Array) -> Array:
    """The weights (n, K) of toys with these values (K, n) of −ln L."""
    with np.errstate(invalid="ignore"):
        weights: Array = np.exp(nll.min(axis=0) - nll)
    weights /= weights.sum(axis=0)
    return weights.T


@np.errstate(all="ignore")
def main_nll(likelihood: Likelihood, x: Array, data: Data) -> Array:
    """−ln of the density that the main data are drawn from, for one row of `x` or one for each toy."""
    if counts := likelihood.counts:
        # `main_nll` punishes a yield below zero, but toys drawn there just have no events.
        nll: Array = poisson_nll(counts.of(data), counts.means(x)).sum(axis=1)
    else:
        nll = likelihood.main_nll(np.array(np.broadcast_to(x, (len(data), x.shape[1]))), data)
    return np.where(np.isnan(nll), np.inf, nll)


def nll_at_points(likelihood: Likelihood, points: Array, data: Data) -> Array:
    """(K, n): −ln of the density of whole toys, the auxiliary data included, at each of `points`."""
    constraints = likelihood.constraints
    return np.stack([main_nll(likelihood, x, data) + constraints.nll(x, data.aux) for x in points[:, None]])


def _draw_nuisances(likelihood: Likelihood, aux: Array, terms: Index, count: int, rng: "Generator") -> Array:
    """Values (count, terms) from some of the constraints, drawn again while they lie beyond their bounds."""
    constraints, parameters = likelihood.constraints, likelihood.parameters
    lower, upper = parameters.lower[constraints.index[terms]], parameters.upper[constraints.index[terms]]
    values = np.full((count, len(terms)), np.nan)
    for _ in range(50):
        if not (outside := ~((lower <= values) & (values <= upper))).any():
            break
        values[outside] = constraints.draw_parameters(aux, count, rng)[:, terms][outside]
    return np.clip(values, lower, upper, out=values)
