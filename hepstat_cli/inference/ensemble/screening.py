"""Two-phase sampling: many toys are drawn, and mostly those near a threshold of the statistic are fitted.

A cheap score of the data stands in for the statistic. Each toy is fitted with a known chance, which
divides its weights (Horvitz and Thompson, J. Am. Stat. Assoc. 47 (1952) 663). Within each stratum of the
score, `Distribution` then scales the fitted toys to the weight of all that were drawn. A poor score costs
precision, which the errors show, and nothing else.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.likelihood import Data
from hepstat_cli.numerics.arrays import Array, Index

# In σ of the score: the half width of the chances' peak. The statistic strays from the score by 0.2 to 0.4.
_STRAY = 0.8
# Toys far from the threshold keep this share of the chance, so that the whole distribution can be drawn.
_FAR_SHARE = 0.008
_MOST_RELEVANCE = 30.0
_TOYS_IN_A_STRATUM, _MOST_STRATA = 25, 20


class Screen(Struct, frozen=True):
    """Which toys to fit, by their `score`. `importance` (K,) says which hypotheses matter.

    One toy in `pool` is fitted, on average.
    """

    score: Callable[[Data], Array]
    pool: int
    importance: Array
    threshold: float
    width: float
    # Above this, a toy's chance grows only as the root of its weight. Else the bulk would swamp a far tail.
    heaviest: float = np.inf
    scale: float = 1.0
    edges: Array = np.zeros(0)

    @classmethod
    def around(
        cls,
        score: Callable[[Data], Array],
        pool: int,
        importance: Array,
        tails: tuple[float, float],
        preview: tuple[Data, Array],
        fits: int,
    ) -> "Screen":
        """For a threshold with these `tails` at the first two hypotheses, judging by a `preview` of toys."""
        data, weights = preview
        scores, first = score(data), weights[:, 0] / weights[:, 0].sum()
        spread = float(np.sqrt(first @ np.square(scores - first @ scores)))
        # A perfect score would have both tails at one place, so the gap shows how poor it is.
        ends = [
            _quantiles(scores, weights[:, k], np.array([1 - tail])).item() for k, tail in enumerate(tails)
        ]
        width = max(_STRAY * spread, abs(ends[1] - ends[0]))
        screen = cls(score, pool, importance, 0.5 * (ends[0] + ends[1]), width or 1.0)
        near = (weights @ importance)[np.abs(scores - screen.threshold) <= screen.width]
        screen = replace(screen, heaviest=max(2 * float(near.mean()), 1e-300))
        # Chances stop at one, so it takes a few rounds to reach the share that is wanted.
        for _ in range(4):
            screen = replace(screen, scale=screen.scale / pool / screen._chances(scores, weights).mean())
        strata = min(max(fits // _TOYS_IN_A_STRATUM, 1), _MOST_STRATA)
        edges = _quantiles(scores, screen._chances(scores, weights), np.arange(1, strata) / strata)
        return replace(screen, edges=edges)

    def __call__(self, data: Data, weights: Array) -> tuple[Array, Index]:
        """Each toy's chance to be fitted, and its stratum."""
        scores = self.score(data)
        return self._chances(scores, weights), np.searchsorted(self.edges, scores)

    def _chances(self, scores: Array, weights: Array) -> Array:
        nearness = (1 + np.square((scores - self.threshold) / self.width)) ** -1.5 + _FAR_SHARE
        relevance = weights @ self.importance / self.heaviest
        relevance = np.minimum(relevance, np.minimum(np.sqrt(relevance), _MOST_RELEVANCE))
        chances: Array = np.minimum(self.scale * relevance * nearness, 1)
        return chances


def _quantiles(values: Array, weights: Array, shares: Array) -> Array:
    order = np.argsort(values)
    places = np.searchsorted(np.cumsum(weights[order]), shares * weights.sum())
    quantiles: Array = values[order][np.minimum(places, len(values) - 1)]
    return quantiles
