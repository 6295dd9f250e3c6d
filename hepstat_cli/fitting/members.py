"""The choice among an envelope's members, which is part of every fit."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from hepstat_cli.fitting.batch_fits import Minima
from hepstat_cli.likelihood import Data, Parameters
from hepstat_cli.likelihood.envelopes import Envelopes
from hepstat_cli.numerics.arrays import Array, Index, Mask

# Every combination of envelopes' members is fitted, up to this many. Beyond, they choose in turn, until none
# changes its mind, or for so many sweeps.
_MOST_COMBINATIONS, _MOST_SWEEPS = 30, 10
# Of members that fit equally well, to this much in −ln L, the first wins.
_TIE = 1e-7
# Fits to some data from some starts, with some parameters held, and any −ln L that they must beat to matter.
Fit = Callable[[Data, Array, Mask, Array | None], Minima]


def with_best_members(
    fit: Fit,
    envelopes: Envelopes,
    parameters: Parameters,
    data: Data,
    start: Array,
    held: Mask,
    finishes: bool,
) -> Minima:
    """The lowest `fit` over the members, for each row. Unless it `finishes`, a fit may stop half-way."""
    members = {e.index: e.members(parameters) for e in envelopes.each}
    search = _Search(fit, envelopes, parameters, data, start, held, finishes)
    at_once = math.prod(map(len, members.values())) <= _MOST_COMBINATIONS
    for _ in range(1 if at_once else _MOST_SWEEPS):
        before = search.best.x[:, list(members)]
        for group in [list(members)] if at_once else [[index] for index in members]:
            own = search.best.x[:, group]
            for values in product(*(members[index] for index in group)):
                if len(rows := np.flatnonzero((own != values).any(axis=1))):
                    search.challenge(rows, group, values)
        if (search.best.x[:, list(members)] == before).all():
            break
    return search.best


class _Search:
    """The `best` fits so far. It begins with the members of the starts, since they mostly win."""

    def __init__(
        self,
        fit: Fit,
        envelopes: Envelopes,
        parameters: Parameters,
        data: Data,
        start: Array,
        held: Mask,
        finishes: bool,
    ) -> None:
        self._fit, self._envelopes, self._data, self._finishes = fit, envelopes, data, finishes
        self._held, self._nominal = np.broadcast_to(held, start.shape), parameters.start
        self._indices = sorted({each.index for each in envelopes.each})
        self._start = start.copy()
        allowed = np.clip(np.rint(start), parameters.lower, parameters.upper)
        self._start[:, self._indices] = allowed[:, self._indices]
        # A member can have several minima. The free fit, from which all others descend, looks for a second.
        self._is_free = len(start) == 1 and bool((held == parameters.fixed).all())
        self.best = self._fitted(np.arange(len(start)), self._start, None)

    def challenge(self, rows: Index, indices: list[int], values: tuple[int, ...]) -> None:
        """Give some envelopes other members in some rows, and keep those that fit better."""
        lead = self.best.take(rows)
        x = np.where(np.isfinite(lead.nll)[:, None], lead.x, self._start[rows])
        x[:, indices] = values
        found = self._fitted(rows, x, lead)
        is_earlier = np.array([values < tuple(each) for each in lead.x[:, indices].tolist()])
        tie = _TIE * np.where(found.converged & (is_earlier | ~lead.converged), 1.0, -1.0 * lead.converged)
        lead.replace(wins := np.flatnonzero(found.nll < lead.nll + tie), found.take(wins))
        # A member that loses keeps its own values, for the next fit to start from.
        np.copyto(lead.x, found.x, where=self._envelopes.idle(lead.x) & found.converged[:, None])
        self.best.replace(rows, lead)

    def _fitted(self, rows: Index, x: Array, lead: Minima | None) -> Minima:
        """The fits from `x`. Members that fail from there, and would lose unjustly, start afresh."""
        idle, ceiling = self._envelopes.idle(x), None if lead is None else lead.nll
        held = self._held[rows] | idle
        found = self._fit(self._data.take(rows), x, held, ceiling)
        new = self._envelopes.optional if lead is None else self._envelopes.idle(lead.x)
        afresh = np.where(new & ~held, self._nominal, x)
        is_wanted = ~found.converged | (self._is_free and lead is not None)
        if self._finishes and len(again := np.flatnonzero(is_wanted & (afresh != x).any(axis=1))):
            ceiling = None if ceiling is None else ceiling[again]
            other = self._fit(self._data.take(rows[again]), afresh[again], held[again], ceiling)
            better = np.flatnonzero(other.nll < found.nll[again] + _TIE * ~found.converged[again])
            found.replace(again[better], other.take(better))
        return found
