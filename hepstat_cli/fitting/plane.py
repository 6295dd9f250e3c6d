"""The profile likelihood of two parameters on a grid, fitted in batches.

Every third row and column is fitted first, and gives the others their starts. Deeper minima are searched for
there, just outside the contours, and where the slopes of two neighbours do not fit their values. If the
likelihood is found to have several minima anywhere, every point is searched. Points between those of the
grid, and most of a very fine one, take the deepest of the minima that the points around them lie in.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.best_fit import deepest, may_have_rivals
from hepstat_cli.fitting.minima.quick_fits import DEEPER, keep_deepest
from hepstat_cli.fitting.minimum import ImpossibleDataError, Minimum, local_fit
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.fitting.profiler import short_of_bounds
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.parallel.map import parallel_map

T = TypeVar("T")
# The best fit, and the numbers of the two parameters.
_Origin = tuple[Minimum, list[int]]
# The first fits are at most so many points apart, and leave each axis at least so many steps.
_STRIDE, _FEWEST_STEPS = 3, 10
# Neighbours may lie in different minima if the trapezoid rule misses their difference in −ln L by this, plus
# this share of it.
_JUMP = 0.05
# The points of one task, at most.
_TASK = 128
# Whole fits are kept for at most so many steps along an axis, and further ones are made so many at a time.
_MOST_STEPS, _AT_ONCE = 60, 2048


class Plane:
    """The fits at all points of the `axes`. `thresholds` are those of the contours, in −2Δln L."""

    def __init__(
        self, origin: _Origin, axes: list[Array], thresholds: Sequence[float], has_other_minima: bool
    ) -> None:
        self._all_axes, self._places = (
            axes,
            [_every(math.ceil((len(a) - 1) / _MOST_STEPS), len(a)) for a in axes],
        )
        axes = [axis[places] for axis, places in zip(axes, self._places, strict=True)]
        self._origin, self._axes, self._is_multimodal = origin, axes, has_other_minima
        self._best, self._indices = origin
        self._numbers = np.arange(len(axes[0]) * len(axes[1])).reshape(len(axes[0]), -1)
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=2).reshape(-1, 2)
        kept = [_every(min((len(axis) - 1) // _FEWEST_STEPS, _STRIDE), len(axis)) for axis in axes]
        first = self._numbers[np.ix_(*kept)].ravel()
        coarse = self._searched(self._each(_fit, self._along_covariance(points[first])))
        is_left = np.ones(len(points), dtype=bool)
        is_left[first] = False
        starts = self._between([a[k] for a, k in zip(axes, kept, strict=True)], coarse.x, points[is_left])
        order = np.argsort(np.concatenate([first, np.flatnonzero(is_left)]))
        self._fits = Minima.joined([coarse, self._each(_fit, starts)]).take(order)
        doubtful = self._doubtful(thresholds)
        self._search(is_left & doubtful)
        if self._is_multimodal:
            self._search(is_left & ~doubtful)
            self._spread_deeper_minima()
        self.lowest: Array = self._fits.x[self._fits.nll.argmin()]

    def rises(self) -> Array:
        """−2Δln L and its two slopes at each point of the grid, (·, ·, 3)."""
        rises = np.full((*map(len, self._all_axes), 3), np.nan)
        rises[np.ix_(*self._places)] = self._sloped(self._fits).reshape(*self._numbers.shape, 3)
        i, j = np.nonzero(np.isnan(rises[..., 0]))
        rises[i, j] = self.rises_at(np.column_stack([self._all_axes[0][i], self._all_axes[1][j]]))
        return rises

    def rises_at(self, points: Array) -> Array:
        """The same (m, 3) at further `points` (m, 2) within the grid."""
        parts = [self._further(points[k : k + _AT_ONCE]) for k in range(0, len(points), _AT_ONCE)]
        return np.concatenate([np.empty((0, 3)), *parts])

    def _further(self, points: Array) -> Array:
        fits = self._each(_fit, self._between(self._axes, self._fits.x, points))
        for corner, _ in _corners(self._axes, points) if self._is_multimodal else ():
            starts = self._fits.x[corner]
            starts[:, self._indices] = points
            keep_deepest(fits, np.arange(len(points)), self._each(_refit, starts))
        if fits.nll.min() < self._best.nll - DEEPER:
            self.lowest = fits.x[fits.nll.argmin()]
        return self._sloped(fits)

    def _sloped(self, fits: Minima) -> Array:
        rises = np.maximum(fits.nll - self._best.nll, 0)
        return np.column_stack([2 * rises, 2 * fits.gradient[:, self._indices]])

    def _along_covariance(self, points: Array) -> Array:
        best, indices, covariance = self._best, np.array(self._indices), self._best.inverse_hessian
        errors = np.where(covariance.degenerate | (covariance.errors == 0), np.inf, covariance.errors)[
            indices
        ]
        lines = covariance.between(indices, np.arange(len(best.x))) / errors[:, None]
        pulls = (points - best.x[indices]) / errors @ np.linalg.pinv(lines[:, indices] / errors, 1e-6)
        starts = short_of_bounds(best.likelihood.parameters, best.x, best.x + pulls @ lines)
        starts[:, indices] = points
        return starts

    def _between(self, axes: list[Array], known: Array, points: Array) -> Array:
        """Starts at the `points`, by bilinear interpolation of the parameters `known` on the `axes`."""
        blend = sum(share[:, None] * known[corner] for corner, share in _corners(axes, points))
        starts = np.where(self._best.held, self._best.x, blend)
        starts[:, self._indices] = points
        return starts

    def _neighbours(self) -> list[tuple[Index, Index]]:
        """Along each axis, the numbers of all pairs of neighbouring points."""
        return [(each[:-1].ravel(), each[1:].ravel()) for each in (self._numbers, self._numbers.T)]

    @np.errstate(invalid="ignore")
    def _doubtful(self, thresholds: Sequence[float]) -> Mask:
        fits, doubtful = self._fits, np.zeros(self._numbers.size, dtype=bool)
        level = np.searchsorted(np.sort(thresholds), 2 * (fits.nll - self._best.nll))
        for index, (one, other) in zip(self._indices, self._neighbours(), strict=True):
            change, step = fits.nll[other] - fits.nll[one], fits.x[other, index] - fits.x[one, index]
            expected = 0.5 * step * (fits.gradient[one, index] + fits.gradient[other, index])
            jumps = np.abs(change - expected) > _JUMP * (1 + np.abs(change))
            doubtful[one] |= jumps | (level[one] > level[other])
            doubtful[other] |= jumps | (level[other] > level[one])
        return doubtful

    def _spread_deeper_minima(self) -> None:
        """Refit each point from its neighbours, and then the neighbours of those that gained."""
        fits, pairs = self._fits, self._neighbours()
        source, target = np.concatenate([*pairs, *(pair[::-1] for pair in pairs)], axis=1)
        gained = fits.converged.copy()
        while (rows := gained[source]).any():
            starts, before = fits.x[source[rows]], fits.nll.copy()
            starts[:, self._indices] = fits.x[np.ix_(target[rows], self._indices)]
            keep_deepest(fits, target[rows], self._each(_refit, starts))
            gained = fits.nll < before - DEEPER

    def _search(self, chosen: Mask) -> None:
        self._fits.replace(rows := np.flatnonzero(chosen), self._searched(self._fits.take(rows)))

    def _searched(self, fits: Minima) -> Minima:
        found = self._joined(_deepest, [fits.take(rows) for rows in self._tasks(len(fits.x))])
        self._is_multimodal |= bool((found.nll < fits.nll - DEEPER).any())
        return found

    def _each(self, fit: Callable[[_Origin, Array], Minima], starts: Array) -> Minima:
        return self._joined(fit, [starts[rows] for rows in self._tasks(len(starts))])

    def _joined(self, function: Callable[[_Origin, T], Minima], tasks: list[T]) -> Minima:
        return Minima.joined(list(parallel_map(function, self._origin, tasks, "parts of the scan")))

    def _tasks(self, count: int) -> list[Index]:
        size = min(4 * self._best.likelihood.batch_rows(), _TASK)
        return np.array_split(np.arange(count), 1 + count // size)


def _every(stride: int, count: int) -> Index:
    return np.append(np.arange(0, count - 1, max(stride, 1)), count - 1)


def _corners(axes: list[Array], points: Array) -> list[tuple[Index, Array]]:
    """The numbers of the four points of a grid around each of `points`, and their bilinear weights."""
    sides = []
    for axis, values in zip(axes, points.T, strict=True):
        share, whole = np.modf(np.interp(values, axis, np.arange(len(axis))))
        below = whole.astype(np.intp)
        sides.append([(below, 1 - share), (np.minimum(below + 1, len(axis) - 1), share)])
    return [(i * len(axes[1]) + j, u * v) for i, u in sides[0] for j, v in sides[1]]


def _refit(origin: _Origin, starts: Array) -> Minima:
    best, indices = origin
    return minimise(best.likelihood, best.data, starts, best.likelihood.parameters.holding(*indices))


def _fit(origin: _Origin, starts: Array) -> Minima:
    """Every fit converges, or has an infinite `nll` since the data are impossible."""
    (best, indices), fits = origin, _refit(origin, starts)
    held = best.likelihood.parameters.holding(*indices)
    # The start may be at fault, if it lies between two minima or next to impossible data.
    starts = np.where(fits.converged[:, None] | held, starts, best.x)
    fits.replace(rows := np.flatnonzero(~fits.converged), _refit(origin, starts[rows]))
    is_open = np.isfinite(fits.nll) & (~fits.converged | (best.minimizer != "newton"))
    for row, start in zip(np.flatnonzero(is_open).tolist(), starts[is_open], strict=True):
        try:
            _put(fits, row, local_fit(best.likelihood, best.data, start, held, best.minimizer))
        except ImpossibleDataError:
            fits.x[row], fits.nll[row], fits.converged[row] = start, np.inf, False
        except NoResultError as error:
            raise error.within(_place(origin, start)) from None
    return fits


def _deepest(origin: _Origin, fits: Minima) -> Minima:
    (best, indices), fits = origin, fits.take(np.arange(len(fits.x)))
    held = best.likelihood.parameters.holding(*indices)
    for row in np.flatnonzero(
        fits.converged & may_have_rivals(best.likelihood, fits.x, best.data, held)
    ).tolist():
        try:
            _put(fits, row, deepest(Minimum(best.likelihood, best.data, held, fits, best.minimizer, row)))
        except NoResultError as error:
            raise error.within(_place(origin, fits.x[row])) from None
    return fits


def _put(fits: Minima, row: int, fit: Minimum) -> None:
    fits.x[row], fits.nll[row], fits.gradient[row], fits.converged[row] = fit.x, fit.nll, fit.gradient, True


def _place(origin: _Origin, x: Array) -> str:
    return "at " + ", ".join(f"{origin[0].likelihood.parameters.names[k]} = {x[k]:g}" for k in origin[1])
