"""The mean of a costly verdict over many outcomes, from the verdicts on a few.

The outcomes come in the order of a cheap score, along which the verdict changes in few places. An outcome
that is not judged gets the value on the line between its judged neighbours. The next to be judged is the
middle of the stretch that adds most to the variance: a bisection where the score is perfect, and a stratified
sample where it is not. So a poor score costs time, and the error shows what is left.
"""

import math
from collections.abc import Callable

import numpy as np

from hepstat_cli.numerics.arrays import Array, Index

# The quantiles that are judged first. The ends of an interval cut off tails, so most lie there.
_FIRST = np.array([0.0005, 0.02, 0.08, 0.5, 0.92, 0.98, 0.9995])
# How a change of the verdict casts doubt on its own stretch and those beside it. A bisection alone never
# contradicts itself, so only those show a blurred score. With these, the error follows the scatter
# for a score that is off by 0.1σ, and is half of it at 0.3σ.
_SPREAD = (1, 1, 1, 0.7, 0.5, 0.3, 0.15)


def mean_verdict(judge: Callable[[int], Array], weights: Array, goal: float) -> tuple[Array, float]:
    """The weighted mean of `judge(number)`, a row of zeros and ones; and its error, at most `goal`."""
    shares = weights / weights.sum()
    ends = np.cumsum(shares)
    middles, verdicts = ends - shares / 2, dict[int, Array]()
    wanted = np.searchsorted(ends, _FIRST).tolist()
    while True:
        verdicts.update({number: judge(number) for number in sorted(set(wanted))})
        judged = np.array(sorted(verdicts))
        table = np.array([verdicts[number] for number in judged.tolist()])
        # The stretches before, between and after the judged outcomes.
        firsts, lasts = np.append(0, judged + 1), np.append(judged, len(ends)) - 1
        starts = np.append(0, ends)[firsts]
        masses = np.append(0, ends)[lasts + 1] - starts
        variances = _doubts(table) * np.square(masses)
        if (error := math.sqrt(variances.sum())) <= goal:
            means = [shares @ np.interp(middles, middles[judged], column) for column in table.T]
            return np.array(means), error
        worst = int(variances.argmax())
        middle = np.searchsorted(ends, starts[worst] + masses[worst] / 2)
        wanted = [int(np.clip(middle, firsts[worst], lasts[worst]))]


def _doubts(table: Array) -> Array:
    """The variance of each stretch's mean verdict: 1/12 for a step anywhere in it, and at most a coin's."""
    changes: Index = np.concatenate([[0], np.diff(table, axis=0).any(axis=1), [0]])
    reach = len(_SPREAD) - 1
    near = np.convolve(changes, _SPREAD[:0:-1] + _SPREAD)[reach:-reach]
    # Nothing is known beyond the outermost verdicts.
    near[[0, -1]] += 1
    doubts: Array = np.minimum(near / 12, 1 / 4)
    return doubts
