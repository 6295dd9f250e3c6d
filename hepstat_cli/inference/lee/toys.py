"""Background-only toys of a whole search, and the global p-value that they give.

Refitting every toy at every point is slow. So the linear field (linear.py) screens them, and a point is
refitted only if that comes near the observed significance.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hepstat_cli import journal
from hepstat_cli.document.results.lee import LeeResult
from hepstat_cli.errors import NoResultError, option
from hepstat_cli.inference.ensemble.distribution import TIE, average, empty_tail_bound
from hepstat_cli.inference.ensemble.fits import fit_toys
from hepstat_cli.inference.ensemble.loop import Ensemble, Measure, Measured, gathered
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.lee.formulae import conclude
from hepstat_cli.inference.lee.linear import LinearField
from hepstat_cli.inference.lee.search import SignalSearch
from hepstat_cli.likelihood import Data
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.tails import normal_cdf, z_from_log_p

# A point is refitted if the linear field comes within LEAST + SAFETY·(its largest shortfall) of the target.
_LEAST_MARGIN, _SAFETY = 0.3, 1.5
_PILOT_TOYS = 100
# A block holds at most so many toys, and so many pairs of a toy and a point.
_MOST_TOYS, _MOST_PAIRS = 2000, 2_000_000


class SearchToys:
    """Background-only toys of a search. The linear field of its `binned` form screens them."""

    def __init__(self, search: SignalSearch, field: LinearField, seed: int) -> None:
        self.search, self.binned, self._seed = search, search.binned(), seed
        self.screen = field if self.binned is search else LinearField(self.binned)

    def reaching(self, q0: float, count: int) -> Measured:
        """1 for each toy whose largest q0 is at least `q0`, and else 0."""
        shortfall = float(self._run(_shortfalls, _PILOT_TOYS, "lee pilot").values.max())
        return self._run(partial(_reaches, q0, shortfall), count, "lee")

    def of_significances(self, summary: Callable[[Array], Array], count: int) -> Measured:
        """A `summary` of each toy's √q0 (n, points), refitted at every point."""
        return self._run(partial(_summarised, summary), count, "lee")

    def _run(self, measure: Measure, count: int, stream: str) -> Measured:
        block, plan = min(_MOST_TOYS, _MOST_PAIRS // self.search.count), ToyPlan(seed=self._seed)
        ensemble = Ensemble(self.search.model, plan, shared=self, largest_block=block, random=True)
        toys = gathered(ensemble.sampled(ModelToys(self.search.null[None]), measure, count, stream))
        # The pilot only sets a margin, so a few failures in it do no harm.
        if stream != "lee pilot":
            ensemble.report()
        return toys


class _FittedToys:
    """Toys with their background fits, their linear field, and the exact q0 where that was asked for."""

    def __init__(self, toys: SearchToys, data: Data, rng: np.random.Generator) -> None:
        self._search = search = toys.search
        self._data, self._rng = data, rng
        data = search.model.binned(data).observed
        fits = fit_toys(toys.binned.model, data, search.null, search.held)
        self._nulls, self.failed = fits.x, ~fits.converged
        with np.errstate(all="ignore"):
            self.linear = np.nan_to_num(toys.screen.significances(data, fits.x), nan=np.inf)
        self.highest = np.arange(search.count) == self.linear.argmax(axis=1)[:, None]
        self.q0 = np.zeros(self.linear.shape)
        self.known = np.zeros(self.linear.shape, dtype=bool)

    def refit(self, wanted: Mask) -> None:
        """Make q0 known at these (toy, point) pairs."""
        toys, points = np.nonzero(wanted & ~self.known & ~self.failed[:, None])
        if len(toys):
            self.q0[toys, points] = self._search.q0(self._data, self._nulls, toys, points, self._rng)
        self.known[toys, points] = True
        self.failed |= np.isnan(self.q0).any(axis=1)

    def shortfalls(self) -> Array:
        """For each toy, the most by which √q0 has lain above the linear field, in the refits so far."""
        (toys, _), most = np.nonzero(self.known), np.zeros(len(self.q0))
        np.fmax.at(most, toys, np.sqrt(self.q0[self.known]) - np.maximum(self.linear[self.known], 0))
        return most


def _shortfalls(toys: SearchToys, data: Data, rng: np.random.Generator) -> Array:
    """How good the linear field is, at each toy's maximum and at about two other points with an excess."""
    block = _FittedToys(toys, data, rng)
    block.refit(block.highest | (block.linear > 0) & (rng.random(block.linear.shape) < 4 / toys.search.count))
    return block.shortfalls()


def _reaches(q0: float, shortfall: float, toys: SearchToys, data: Data, rng: np.random.Generator) -> Array:
    """Refits only where the maximum can be. A larger shortfall than the pilot's widens the margin."""
    block = _FittedToys(toys, data, rng)
    while True:
        margin = _LEAST_MARGIN + _SAFETY * block.shortfalls().max(initial=shortfall)
        reached = (block.q0 >= q0 - TIE).any(axis=1)
        candidates = (block.linear > np.sqrt(q0) - margin) & ~(reached | block.failed)[:, None] & ~block.known
        if not candidates.any():
            return np.where(block.failed & ~reached, np.nan, reached)
        # A toy's highest point usually settles it.
        block.refit(candidates & block.highest if (candidates & block.highest).any() else candidates)


def _summarised(
    summary: Callable[[Array], Array], toys: SearchToys, data: Data, rng: np.random.Generator
) -> Array:
    block = _FittedToys(toys, data, rng)
    block.refit(np.ones(block.linear.shape, dtype=bool))
    return np.where(block.failed[:, None], np.nan, summary(np.sqrt(block.q0)))


def conclude_from_toys(method: str, local_z: float, reached: Measured, **details: Any) -> LeeResult:
    """The result from toys that are 1 if they `reached` the observed excess. If none did, it is a bound."""
    local_p, (share, error) = normal_cdf(-local_z), average([reached])
    details["failed_toys"] = reached.failed
    if share and not local_p:
        raise NoResultError("toys reach an excess whose local p-value is zero", "the background is not sound")
    if share:
        return conclude(method, local_z, share / local_p, error / local_p, **details)
    good, more = len(reached.values), f"raise {option('toys')}"
    reason = f"none of {good} toys reached the observed excess, so there is only a bound; {more}"
    journal.warn("empty-tail", reason)
    bound = empty_tail_bound(good)
    details |= {"reason": reason, "global_p_below": bound, "global_z_above": z_from_log_p(math.log(bound))}
    details |= dict.fromkeys(["global_z", "global_p", "log10_global_p", "trials_factor"])
    return LeeResult(method=method, local_z=local_z, local_p=local_p, **details)
