"""What the blocks of an ensemble add up to, with Monte Carlo errors, in bounded memory.

A distribution's errors are those of a jackknife: the toys are dealt into G groups, each replica of a result
leaves one group out, and the squared error is (G − 1) times the variance of the replicas.
"""

import math
from collections.abc import Iterable

import numpy as np

from hepstat_cli.inference.ensemble.loop import GROUPS, Measured, gathered
from hepstat_cli.numerics.arrays import Array, Index

# Statistics this close are equal: fast fits tell no more. Ties count into the tail.
TIE = 1e-3
# Toys are kept in bins of this relative width, with one more edge exactly at the observed statistic.
_BIN_WIDTH = 0.004
_EDGES = np.concatenate([[0], np.exp(np.arange(math.log(TIE), math.log(1e4), _BIN_WIDTH))])


class Distribution:
    """The statistic takes the rising `values`, with `weights` (R, values, K) at each of K points.

    Probabilities come as replicas (R, K): row 0 is the estimate, and `error` turns the column of anything
    computed from them into its Monte Carlo error. An exact sum has one replica.
    """

    def __init__(self, values: Array, weights: Array, count: int) -> None:
        self.values = values
        self.count = count
        self.exact = len(weights) == 1
        above = np.zeros((len(weights), len(values) + 1, weights.shape[2]))
        np.cumsum(weights[:, ::-1], axis=1, out=above[:, -2::-1])
        self._above = above / np.maximum(above[:, :1], 1e-300)

    @classmethod
    def of(cls, blocks: Iterable[Measured], observed: float | None = None) -> "Distribution":
        """Of a statistic that is never negative. `observed` is the value whose tail matters most."""
        edges = _EDGES if observed is None else np.sort(np.append(_EDGES, max(observed - TIE, 0)))
        weights, count = np.zeros(0), 0
        for block in (blocks := iter(blocks)):
            if block.drawn is not None:
                return cls._of_screened([block, *blocks], edges)
            if block.exact:
                order = np.argsort(block.values)
                return cls(block.values[order], block.weights[None, order], len(order))
            if not len(weights):
                weights = np.zeros((GROUPS, len(edges), block.weights.shape[1]))
            bins = np.searchsorted(edges, np.maximum(block.values, 0), side="right") - 1
            for point, column in enumerate(block.weights.T):
                np.add.at(weights[:, :, point], (block.numbers % GROUPS, bins), column)
            count += len(bins)
        filled = np.flatnonzero(weights.any(axis=(0, 2)) | (edges == 0))
        return cls(edges[filled], _replicas(weights[:, filled]), count)

    @classmethod
    def _of_screened(cls, blocks: list[Measured], edges: Array) -> "Distribution":
        """In each replica, the fitted toys of a stratum are scaled to the weight of all that were drawn."""
        toys, drawn = (
            gathered(blocks),
            np.sum([block.drawn for block in blocks if block.drawn is not None], axis=0),
        )
        strata = np.concatenate([block.strata for block in blocks if block.strata is not None])
        groups, fitted = toys.numbers % GROUPS, np.zeros(drawn.shape)
        np.add.at(fitted, (groups, strata), toys.weights)
        bins = np.searchsorted(edges, np.maximum(toys.values, 0), side="right") - 1
        filled, places = np.unique(np.append(bins, 0), return_inverse=True)
        weights = np.zeros((GROUPS + 1, len(filled), drawn.shape[2]))
        for replica, scale in enumerate(_replicas(drawn) / np.maximum(_replicas(fitted), 1e-300)):
            kept = np.flatnonzero(groups != replica - 1)
            np.add.at(weights[replica], places[kept], toys.weights[kept] * scale[strata[kept]])
        return cls(edges[filled], weights, len(bins))

    def tail(self, value: float | Array) -> Array:
        """P(statistic ≥ value). From toys, exact for the observed value and to a bin's width for others."""
        return self._above[:, np.searchsorted(self.values, value - TIE)]

    def tail_beyond(self, value: float) -> Array:
        """P(statistic > value), for one of `values`. Its ties are left out."""
        return self.tail(value * (1 if self.exact else 1 + 1.25 * _BIN_WIDTH) + 2 * TIE)

    def quantile(self, point: int, tail: float) -> Array:
        """(R,): the largest value that is reached with probability `tail` or more at point number `point`."""
        reached = (self._above[:, :-1, point] >= tail).sum(axis=1)
        quantiles: Array = self.values[np.maximum(reached - 1, 0)]
        return quantiles

    def tail_at_quantile(self, point: int, tail: float) -> Array:
        """P(statistic ≥ that quantile) at every point."""
        first = self._first_bins(self.quantile(point, tail))
        return self._above[np.arange(len(first)), first]

    def tails(self, values: Array) -> Array:
        """(R, values, K): P(statistic ≥ value), with the whole bin of each value."""
        return self._above[:, self._first_bins(values)]

    def mean_tail(self, values: Array) -> Array:
        """The mean of those over `values`."""
        mean: Array = self.tails(values).mean(axis=1)
        return mean

    def _first_bins(self, values: Array) -> Index:
        # Rounding may have spread one value over two bins.
        return np.searchsorted(self.values, values * (1 if self.exact else 1 - 1.5 * _BIN_WIDTH) - TIE)

    def histogram(self, point: int, edges: Array) -> Array:
        """The probability in each bin. The last bin holds what lies beyond it too."""
        above = self._above[0, np.searchsorted(self.values, edges[:-1]), point]
        fractions: Array = np.abs(np.diff(above, append=0))
        return fractions


def _replicas(by_group: Array) -> Array:
    """The sum over the groups, and then the sums that leave one out."""
    total = by_group.sum(axis=0, keepdims=True)
    return np.concatenate([total, np.maximum(total - by_group, 0)])


def error(replicas: Array) -> float:
    """The Monte Carlo error of `replicas[0]`."""
    if len(replicas) == 1:
        return 0.0
    return math.sqrt(GROUPS - 1) * float(replicas[1:].std()) if np.isfinite(replicas).all() else math.inf


def average(blocks: Iterable[Measured]) -> tuple[float, float]:
    """The mean of one number for each data set, at the first hypothesis; and its Monte Carlo error.

    For weights w and values v, the squared error is Σ w²(v − mean)² / (Σ w)².
    """
    sums = np.zeros(5)
    for block in blocks:
        w, v = block.weights[:, 0], block.values
        squares = np.zeros_like(w) if block.exact else w * w
        sums += w.sum(), w @ v, squares.sum(), squares @ v, squares @ (v * v)
    total, first, squared, mixed, second = sums.tolist()
    mean = first / total
    return mean, math.sqrt(max(second - 2 * mean * mixed + mean * mean * squared, 0)) / total


def binomial_error(fraction: float, count: float) -> float:
    """The error of a fraction of toys: half the 1σ Wilson interval, which is not zero when all toys agree."""
    return math.sqrt(fraction * (1 - fraction) * count + 0.25) / (count + 1)


def empty_tail_bound(count: int) -> float:
    """The upper limit at 95% confidence on a probability, if none of `count` toys had the event."""
    return -math.expm1(math.log(0.05) / count)
