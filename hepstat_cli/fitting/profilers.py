"""The profile likelihood of one parameter at many points of a scan, fitted side by side.

This does what `Profiler` does where all goes smoothly. It only notes the points at which anything else
happens, for `Profiler` to take on one by one.
"""

from collections.abc import Callable

import numpy as np

from hepstat_cli.fitting.best_fit import are_alone
from hepstat_cli.fitting.minima.quick_fits import DEEPER
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.fitting.profiler import HEIGHT_TOLERANCE, ROOT_TOLERANCE, short_of_bounds
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import STIFF

# A root is given up after so many steps, each of which changes its distance by at most this factor.
_ROOT_STEPS, _STRETCH = 12, 4
_QUICK_STEPS = 15


class Profilers:
    """Conditional fits around the free fits `best`, with a row for each point.

    `is_ordinary` is cleared, in place, at the points that meet a failed fit, an edge or another minimum.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, likelihood: Likelihood, data: Data, index: int, best: Minima, is_ordinary: Mask
    ) -> None:
        self.likelihood, self.data, self.index, self.best = likelihood, data, index, best
        self.is_ordinary, self.estimates = is_ordinary, best.x[:, index]
        parameters = likelihood.parameters
        self._held, is_own = parameters.holding(index), np.arange(len(parameters)) == index
        hessian = likelihood.derivatives(best.x, data, exact=False).hessian
        still = (parameters.fixed | (best.x <= parameters.lower) | (best.x >= parameters.upper)) & ~is_own
        scale = hessian.scale()
        shift = np.where(still, STIFF, 1e-10) * (scale + (scale == 0))
        column, is_positive = hessian.solve(np.broadcast_to(1.0 * is_own, scale.shape), shift)
        self.widths = np.sqrt(column[:, index])
        is_ordinary &= best.converged & is_positive & (self.widths > 0) & (scale[:, index] > 0)
        # The last fit at each point. Until there is one, the covariance predicts it.
        self.latest = best.take(np.arange(len(best.x)))
        self.latest.x[:] += column / self.widths[:, None]
        self._kept: list[Array] = []

    def rise(self, rows: Index, values: Array) -> tuple[Array, Array]:
        """−2Δln L and its slope, with the parameter at `values` in some of the points."""
        found = minimise(self.likelihood, self.data.take(rows), self._starts(rows, values), self._held)
        self.latest.replace(rows, found)
        self.is_ordinary[rows] &= found.converged & (found.nll > self.best.nll[rows] - DEEPER)
        return np.maximum(2 * (found.nll - self.best.nll[rows]), 0), 2 * found.gradient[:, self.index]

    def rises(self, rows: Index, values: Array) -> Array:
        """−2Δln L from quick fits, for any `rows`; NaN where a fit fails."""
        starts, data = self._starts(rows, values), self.data.take(rows)
        found = minimise(self.likelihood, data, starts, self._held, precise=False, steps=_QUICK_STEPS)
        return np.where(found.converged, np.maximum(2 * (found.nll - self.best.nll[rows]), 0), np.nan)

    def crossings(self, threshold: float, guesses: Array) -> Array:
        """Where −2Δln L reaches `threshold` above the best fit."""

        def excess(rows: Index, values: Array) -> tuple[Array, Array]:
            rise, slope = self.rise(rows, values)
            return np.sqrt(rise) - np.sqrt(threshold), slope / (2 * np.sqrt(rise))

        roots = self.solve(excess, guesses)
        self.confirm()
        return roots

    @np.errstate(all="ignore")
    def solve(self, excess: Callable[[Index, Array], tuple[Array, Array]], guesses: Array) -> Array:
        """The roots above the best fit of `excess(rows, values)`, which gives values and their slopes."""
        distance, rows = guesses - self.estimates, np.arange(len(guesses))
        room = self.likelihood.parameters.upper[self.index] - self.estimates
        for _ in range(_ROOT_STEPS):
            self.is_ordinary &= (distance > 0) & (distance < room)
            if not len(rows := rows[self.is_ordinary[rows]]):
                break
            before = distance[rows]
            height, slope = excess(rows, self.estimates[rows] + before)
            step = np.where(slope > 0, -height / slope, np.nan)
            distance[rows] = np.clip(before + step, before / _STRETCH, before * _STRETCH)
            rows = rows[~((np.abs(step) <= ROOT_TOLERANCE * before) & (np.abs(height) < HEIGHT_TOLERANCE))]
        self.is_ordinary[rows] = False
        self.is_ordinary &= (distance > 0) & (distance < room)
        roots: Array = self.estimates + distance
        return roots

    def confirm(self) -> None:
        """Search for deeper minima than the latest fits, and keep those as starts."""
        self.require_alone(self.latest, self._held)
        self._kept.append(self.latest.x.copy())

    def require_alone(self, fits: Minima, held: Mask, within: float = 0.0) -> None:
        """Give up the points that have a deeper minimum than `fits`, or another one `within` in −2 ln L."""
        if len(rows := np.flatnonzero(self.is_ordinary)):
            self.is_ordinary[rows] = are_alone(
                self.likelihood, self.data.take(rows), fits.take(rows), held, within
            )

    @np.errstate(all="ignore")
    def _starts(self, rows: Index, values: Array) -> Array:
        """Along the line from the best fit through the nearest other."""
        near, origin = self.latest.x[rows], self.best.x[rows]
        for kept in self._kept:
            is_nearer = np.abs(kept[rows, self.index] - values) < np.abs(near[:, self.index] - values)
            near[is_nearer] = kept[rows[is_nearer]]
        share = (values - near[:, self.index]) / (near - origin)[:, self.index]
        starts = near + np.where(np.isfinite(share), share, 0)[:, None] * (near - origin)
        starts = np.where(self._held, origin, short_of_bounds(self.likelihood.parameters, origin, starts))
        starts[:, self.index] = values
        return starts
