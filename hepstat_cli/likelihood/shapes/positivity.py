"""The edge of positivity: where a density that can change sign touches zero.

Let m be a local minimum of a density, in units of its mean. Beyond the edge, −ln L gains K·m²/2 (a quadratic
penalty; Nocedal and Wright, Numerical Optimization, ch. 17). The data pull on m with a force of at most about
their number of events N, so with K = N/`OVERSTEP` a fit ends within `OVERSTEP` of the edge.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hepstat_cli.likelihood.shapes.quadrature import ByObservable, crossed
from hepstat_cli.likelihood.term import Derivatives, Overstep
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.dual import Dual, linear, select, value_of

# A stiffer wall would hide the curvature along it, which gives the errors, in the Hessian's rounding.
OVERSTEP = 1e-5
# In units of N: more than the data pull with at any minimum.
_MOST_PULL = 3.0
# A dip between two probes is looked at more closely if it may reach this far below the lower one, in units of
# the second difference there. A parabola reaches 1/8.
_MAY_DIP = 1.0
# It is then located in so many rounds, each among these shares of its bracket.
_ZOOMS, _ACROSS = 2, np.linspace(0, 1, 17)
# A mean that is not positive counts as the first of these, and is pushed up to the second.
_TINY, _RESCUED = 1e-13, 1e-3

Density = Callable[[ByObservable], Any]


def negative_minima(plain: Density, density: Density, probes: ByObservable, most: int) -> list[Any]:
    """The lowest local minima (rows, `most`) of a density, capped at zero; nothing if none is negative.

    `plain` is the `density` without derivatives. `probes` has rising values (n,) of each observable.
    """
    grid = crossed({name: each[None] for name, each in probes.items()})
    heights = plain(grid)
    if len(probes) > 1:
        if not (heights < 0).any():
            return []
        lowest = np.argpartition(heights, most, axis=1)[:, :most]
        found = density({name: each[0][lowest] for name, each in grid.items()})
        return [select(value_of(found) < 0, found, 0.0)]
    ((name, places),) = probes.items()
    beside = np.concatenate([heights[:, 1:2], heights, heights[:, -2:-1]], axis=1)
    is_dip = (heights <= beside[:, :-2]) & (heights <= beside[:, 2:])
    depths = np.where(is_dip, heights - _MAY_DIP * np.diff(beside, 2), 0.0)
    if not (count := min(int((depths < 0).sum(axis=1).max()), most)):
        return []
    lowest = np.argsort(depths, axis=1)[:, :count]
    low, high = places[np.maximum(lowest - 1, 0)], places[np.minimum(lowest + 1, len(places) - 1)]
    for _ in range(_ZOOMS):
        inner = low[..., None] + (high - low)[..., None] * _ACROSS
        best = plain({name: inner.reshape(len(inner), -1)}).reshape(inner.shape).argmin(axis=2)
        first, step = np.clip(best - 1, 0, len(_ACROSS) - 3), (high - low) * _ACROSS[1]
        low, high = low + first * step, low + (first + 2) * step
    three = density({name: np.concatenate([low, 0.5 * (low + high), high], axis=1)})
    found = _least_of_parabola(*(linear(partial(_third, k), three) for k in range(3)))
    # A parabola through a step dips below zero where the density does not.
    inner = low[..., None] + (high - low)[..., None] * _ACROSS
    is_negative = (plain({name: inner.reshape(len(inner), -1)}).reshape(inner.shape) < 0).any(axis=2)
    return [
        select((np.take_along_axis(depths, lowest, 1) < 0) & (value_of(found) < 0) & is_negative, found, 0.0)
    ]


class EdgePenalty:
    """What keeps some `minima` of densities from falling below zero, in data of so many `events` (rows,)."""

    def __init__(self, minima: Sequence[Any], events: Array, rows: int) -> None:
        self._minima = [Dual.of(each) for each in minima]
        self._stiffness = (1 + np.abs(events)[:, None]) / OVERSTEP
        squares = sum(np.square(each.value).sum(axis=1) for each in self._minima)
        self.value: Array = 0.5 * self._stiffness[:, 0] * squares + np.zeros(rows)
        self.is_beyond: Mask = self.value[:, None] > 0

    def rescue(self, means: Array, counts: Array | None) -> tuple[Array, Array, Array]:
        """Keep −ln L finite where events have no positive mean, so that a fit can return from there.

        Those `means` become tiny in place, and a parabola pushes them up. Returns its value (rows,), and its
        slope and curvature in each mean, which are zero elsewhere.
        """
        lost = self.is_beyond & (means <= 0) & (True if counts is None else counts != 0)
        short = np.where(lost, 1 - means / _RESCUED, 0.0)
        means[lost] = _TINY
        return 0.5 * np.vecdot(short, short), -short / _RESCUED, lost / _RESCUED**2

    def add_to(self, total: Derivatives, columns: Index) -> Array:
        """Add the penalty and its gradient, and return its Hessian (rows, columns, columns)."""
        hessian = np.zeros((len(self.value), len(columns), len(columns)))
        for each in self._minima:
            slopes = np.zeros((*total.gradient.shape, each.value.shape[1]))
            for column, slope in each.first.items():
                slopes[:, column] = slope
            force = self._stiffness * each.value
            total.gradient += np.vecdot(slopes, force[:, None])
            total.edges += (Overstep(each.value, slopes, 0.5 * np.vecdot(force, each.value)),)
            hessian += self._stiffness[..., None] * slopes[:, columns] @ slopes[:, columns].mT
            # Far beyond the edge, the full force on its curvature would throw the step back along the edge.
            pull = np.maximum(force, -_MOST_PULL * OVERSTEP * self._stiffness)
            for pair, bend in each.second.items():
                i, j = np.searchsorted(columns, pair)
                hessian[:, i, j] += (pull * bend).sum(axis=1)
                hessian[:, j, i] = hessian[:, i, j]
        total.nll += self.value
        return hessian


def _third(number: int, array: Array) -> Array:
    size = array.shape[1] // 3
    return array[:, number * size : (number + 1) * size]


def _least_of_parabola(left: Any, middle: Any, right: Any) -> Any:
    """Between three even points. Its second derivatives hold the curvature of the edge, as the dip moves."""
    left, middle, right = (
        Dual(each.value, each.first, each.second) if isinstance(each, Dual) else each
        for each in (left, middle, right)
    )
    slope, bend = 0.5 * (right - left), left + right - 2 * middle
    is_inside = np.abs(value_of(slope)) < value_of(bend)
    vertex = middle - 0.5 * slope * slope / select(is_inside, bend, 1.0)
    return select(is_inside, vertex, select(value_of(slope) > 0, left, right))
