"""Toys that the tests of one value share, whatever data they test.

The statistic of a toy does not depend on the observed data. Those only move the nuisances at which plug-in
toys are drawn. So toys drawn for other data serve too, with the weight L(toy | point) / Σ_j n_j·L(toy | j)
over all the points j at which n_j were drawn (see sources.py).
"""

import numpy as np
from msgspec import Struct

from hepstat_cli.inference.ensemble.loop import Ensemble, Measure, Measured, block_size, of_distinct
from hepstat_cli.inference.ensemble.sources import ModelToys, nll_at_points
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.seeding import generator

# A pool starts afresh above so many numbers or points. Many nuisances leave toys too far apart to share.
_MOST_NUMBERS, _MOST_POINTS = 5_000_000, 40
# Weights add up to one within this many of their errors, unless the pool lacks what a point can give.
_SIGMAS = 3


class _Block(Struct, frozen=True):
    """Toys with their statistics, and ln Σ_j n_j·L(toy | j)."""

    likelihood: Likelihood
    data: Data
    values: Array
    log_drawn: Array

    def log_likelihoods(self, points: Array) -> Array:
        """(n, K)."""
        return -np.ascontiguousarray(nll_at_points(self.likelihood, points, self.data).T)


class ToyPool:
    """For one statistic of one model. `names` are those of its random streams."""

    def __init__(self, *names: float | str) -> None:
        self._names, self._draws = names, 0
        self._blocks: list[_Block] = []
        self._points: list[Array] = []
        self._counts: list[int] = []

    @np.errstate(all="ignore")
    def run(self, ensemble: Ensemble, source: ModelToys, measure: Measure, count: int) -> Measured:
        """Toys that are worth at least `count` at each of the source's points. It draws what they lack."""
        numbers = sum(each.size for block in self._blocks for each in block.data.main)
        if numbers > _MOST_NUMBERS or len(self._points) > _MOST_POINTS:
            self._blocks, self._points, self._counts = [], [], []
        weights = self._weights(source.points)
        total, squares = weights.sum(axis=0), np.square(weights).sum(axis=0)
        worth = np.where(1 - total < _SIGMAS * np.sqrt(squares), np.nan_to_num(total**2 / squares), 0)
        if (short := worth < 0.9 * count).any():
            self._add(ensemble, source.points[short], measure, max(int(count - worth.min()), count // 2))
            weights = self._weights(source.points)
        values = np.concatenate([block.values for block in self._blocks])
        block = Measured.of(values, weights, np.arange(len(values)))
        ensemble.add_toys(len(values), block.failed)
        return block

    def _weights(self, points: Array) -> Array:
        parts = (np.exp(block.log_likelihoods(points) - block.log_drawn[:, None]) for block in self._blocks)
        return np.concatenate([np.zeros((0, len(points))), *parts])

    def _add(self, ensemble: Ensemble, points: Array, measure: Measure, count: int) -> None:
        likelihood, size = ensemble.likelihood, max(block_size(ensemble.likelihood, 0) // len(points), 1)
        for block in self._blocks:
            added = np.logaddexp.reduce(block.log_likelihoods(points), axis=1) + np.log(count)
            block.log_drawn[:] = np.logaddexp(block.log_drawn, added)
        self._points += list(points)
        self._counts += [count] * len(points)
        for first in range(0, count, size):
            self._draws += 1
            rng = generator(ensemble.plan.seed, *self._names, self._draws)
            data, _ = ModelToys(points).draw(likelihood, None, min(size, count - first), rng)
            own, data = likelihood.prepared(points, data)
            block = _Block(own, data, of_distinct(measure, (own, own), data), np.zeros(len(data)))
            drawn = block.log_likelihoods(np.array(self._points)) + np.log(self._counts)
            block.log_drawn[:] = np.logaddexp.reduce(drawn, axis=1)
            self._blocks.append(block)
