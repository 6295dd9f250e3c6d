"""Auxiliary measurements: one Gaussian or Poisson term for each constrained parameter."""

from typing import TYPE_CHECKING

import numpy as np

from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.poisson import draw_counts, poisson_nll, poisson_offset, poisson_slopes
from hepstat_cli.numerics.tails import LOG_ROOT_TWO_PI

if TYPE_CHECKING:
    from numpy.random import Generator


class Constraints:
    """Gauss(aux | x, σ), where σ may differ below and above, or Poisson(aux | τ·x).

    Auxiliary data hold the Gaussian terms first. `index` gives the parameter of each datum.
    """

    def __init__(self, gaussian: Index, below: Array, above: Array, poisson: Index, tau: Array) -> None:
        self.gaussian = gaussian
        self.below = below
        self.above = above
        self.poisson = poisson
        self.tau = tau
        self.index = np.concatenate([gaussian, poisson])
        self._split = len(gaussian)
        self._symmetric = bool(np.array_equal(below, above))

    def __len__(self) -> int:
        return len(self.index)

    def is_poisson(self) -> Mask:
        """Which auxiliary data are counts."""
        return np.arange(len(self)) >= self._split

    def terms(self, x: Array, aux: Array) -> Array:
        """−ln L of each term above its least value, (n, terms)."""
        counts = poisson_nll(aux[:, self._split :], self.tau * x.take(self.poisson, axis=1))
        return np.concatenate([self.gaussian_terms(x, aux), counts], axis=1)

    def gaussian_terms(self, x: Array, aux: Array) -> Array:
        """The first of those."""
        offset, precision = self._offsets(x, aux)
        return 0.5 * precision * offset * offset

    def gaussian_nll(self, points: Array, aux: Array) -> Array:
        """The sum of those at each of `points` (K, P), less a constant for each data set: (K, n)."""
        if not self._symmetric:
            return np.array([self.gaussian_terms(x[None], aux).sum(axis=1) for x in points])
        centres = points[:, self.gaussian]
        pulls = (centres - centres[0]) / self.above
        crossed: Array = (pulls / self.above) @ (aux[:, : self._split] - centres[0]).T
        return np.asarray(0.5 * np.square(pulls).sum(axis=1)[:, None] - crossed)

    def nll(self, x: Array, aux: Array) -> Array:
        """The sum of `terms`."""
        total: Array = self.terms(x, aux).sum(axis=1)
        return total

    def add_derivatives(self, x: Array, aux: Array, gradient: Array, diagonal: Array) -> None:
        """Add their first and second derivatives to (n, P) arrays."""
        self.add_gaussian_derivatives(x, aux, gradient, diagonal)
        if len(self.poisson):
            first, second = poisson_slopes(aux[:, self._split :], self.tau * x.take(self.poisson, axis=1))
            gradient[:, self.poisson] += self.tau * first
            diagonal[:, self.poisson] += self.tau**2 * second

    def add_gaussian_derivatives(self, x: Array, aux: Array, gradient: Array, diagonal: Array) -> None:
        """The same for the Gaussian terms alone."""
        if self._split:
            offset, precision = self._offsets(x, aux)
            gradient[:, self.gaussian] += precision * offset
            diagonal[:, self.gaussian] += precision

    def offset(self, aux: Array) -> float:
        """What `nll` leaves out of −ln L, for one data set."""
        gaussian = np.log(0.5 * self.below + 0.5 * self.above) + LOG_ROOT_TWO_PI
        return float(gaussian.sum()) + poisson_offset(aux[:, self._split :])

    def expected(self, x: Array) -> Array:
        """The auxiliary data that `x` fits perfectly."""
        return np.concatenate([x[:, self.gaussian], self.tau * x[:, self.poisson]], axis=1)

    def sample(self, x: Array, rng: "Generator") -> Array:
        """Auxiliary data drawn at each row of `x`."""
        gaussian = x.take(self.gaussian, axis=1) - self._draw_offsets(len(x), rng)
        return np.concatenate([gaussian, draw_counts(self.tau * x[:, self.poisson], rng)], axis=1)

    def draw_parameters(self, aux: Array, count: int, rng: "Generator") -> Array:
        """The parameters in `index`, drawn from their terms taken as densities, without bounds."""
        gaussian = aux[:, : self._split] + self._draw_offsets(count, rng)
        poisson = rng.gamma(aux[:, self._split :] + 1, size=(count, len(self.tau))) / self.tau
        return np.concatenate([gaussian, poisson], axis=1)

    def priors(self, aux: Array, size: int) -> tuple[Array, Array]:
        """The measured value and its error for each of `size` parameters; NaN and 0 without a constraint."""
        centre, width = np.full(size, np.nan), np.zeros(size)
        counts = aux[0, self._split :]
        centre[self.index] = np.concatenate([aux[0, : self._split], counts / self.tau])
        # An empty sideband still has an error of about one count.
        count_errors = np.sqrt(np.where(counts > 0, counts, 1)) / self.tau
        width[self.index] = np.concatenate([0.5 * self.below + 0.5 * self.above, count_errors])
        return centre, width

    def _offsets(self, x: Array, aux: Array) -> tuple[Array, Array]:
        offset = x.take(self.gaussian, axis=1) - aux[:, : self._split]
        sigma = self.above if self._symmetric else np.where(offset < 0, self.below, self.above)
        return offset, sigma**-2.0

    def _draw_offsets(self, count: int, rng: "Generator") -> Array:
        normal = rng.standard_normal((count, self._split))
        if self._symmetric:
            return normal * self.above
        is_below = rng.random(normal.shape) < self.below / (self.below + self.above)
        return np.abs(normal) * np.where(is_below, -self.below, self.above)
