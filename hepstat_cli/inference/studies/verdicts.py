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
# A stretch is in doubt if any of so many verdicts on each side differ.
_NEIGHBOURS = 3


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
    """The variance of each stretch's mean verdict: 1/12 for a step anywhere in it, and less beside one."""
    changes: Index = np.concatenate([[0], np.diff(table, axis=0).any(axis=1), [0]])
    reach = np.abs(np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1))
    near = np.convolve(changes, 0.15**reach)[_NEIGHBOURS:-_NEIGHBOURS]
    # Nothing is known beyond the outermost verdicts.
    near[[0, -1]] += 1
    return near / 12
