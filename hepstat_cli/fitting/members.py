"""The choice among an envelope's members, which is part of every fit."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from hepstat_cli.fitting.batch_fits import Minima
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index, Mask

# Every combination of envelopes' members is fitted, up to this many. Beyond, one envelope is changed at a
# time, until no such change gains anything, or for so many sweeps.
_MOST_COMBINATIONS, _MOST_SWEEPS = 30, 10
# Changes are fitted side by side, in up to so many rows, so that the few slow fits share their passes.
_SIDE_BY_SIDE = 10_000
# Of members that fit equally well, to this much in −ln L, the first wins.
_TIE = 1e-7
# A coefficient that has grown so much is on a plateau, from which no later fit would return.
_RUNAWAY = 1e3
# Fits to some data from some starts, with some parameters held, and any −ln L that they must beat to matter.
Fit = Callable[[Data, Array, Mask, Array | None], Minima]
# The parameters of some envelopes, and a member for each.
Change = tuple[list[int], Sequence[int]]


class MemberSearch:
    """The lowest `fit` over the members, for each row. Unless it `finishes`, a fit may stop half-way.

    The members of the start are fitted first. They mostly win, and the others need only be shown to lose.
    """

    def __init__(
        self, fit: Fit, likelihood: Likelihood, data: Data, start: Array, held: Mask, finishes: bool
    ) -> None:
        assert likelihood.envelopes
        parameters, self._envelopes = likelihood.parameters, likelihood.envelopes
        self._fit, self._data, self._finishes = fit, data, finishes
        self._held, self._nominal = np.broadcast_to(held, start.shape), parameters.start
        self._members = {e.index: e.members(parameters) for e in self._envelopes.each}
        self._indices, self._start = list(self._members), start.copy()
        allowed = np.clip(np.rint(start), parameters.lower, parameters.upper)
        self._start[:, self._indices] = allowed[:, self._indices]
        # A member can have several minima. The free fit, from which all others descend, looks for a second.
        self._is_free = len(start) == 1 and bool((held == parameters.fixed).all())
        self._best = self._fitted(np.arange(len(start)), self._start, None)

    def result(self) -> Minima:
        """The best fits. Members that lost keep their own values, for the next fit to start from."""
        rows, members = np.arange(len(self._start)), self._members
        if math.prod(map(len, members.values())) <= _MOST_COMBINATIONS:
            self._sweep(rows, [(self._indices, values) for values in product(*members.values())])
            return self._best
        for _ in range(_MOST_SWEEPS):
            before = self._best.x[rows][:, self._indices]
            self._sweep(rows, [([index], [value]) for index, values in members.items() for value in values])
            if not len(rows := rows[(self._best.x[rows][:, self._indices] != before).any(axis=1)]):
                break
        return self._best

    def _sweep(self, rows: Index, changes: list[Change]) -> None:
        """Try each change in the rows that do not have its members already."""
        x, size = self._best.x[rows], max(_SIDE_BY_SIDE // max(len(rows), 1), 1)
        tries = [((at, values), rows[(x[:, at] != values).any(axis=1)]) for at, values in changes]
        tries = [(change, own) for change, own in tries if len(own)]
        for first in range(0, len(tries), size):
            self._side_by_side(tries[first : first + size])

    def _side_by_side(self, tries: list[tuple[Change, Index]]) -> None:
        rows = np.concatenate([own for _, own in tries])
        places = np.split(np.arange(len(rows)), np.cumsum([len(own) for _, own in tries[:-1]]))
        lead = self._best.take(rows)
        x = np.where(np.isfinite(lead.nll)[:, None], lead.x, self._start[rows])
        for ((indices, values), _), at in zip(tries, places, strict=True):
            x[at[:, None], indices] = values
        found = self._fitted(rows, x, lead)
        for at in places:
            self._offer(rows[at], found.take(at), lead.x[at])
        # Changes to different envelopes that each gain are likely to gain together.
        gaining = np.flatnonzero(found.nll < lead.nll - _TIE)
        if len(tries) > 1 and len(tries[0][0][0]) < len(self._indices) and len(gaining):
            joint = self._best.x.copy()
            for k in gaining[np.argsort(-found.nll[gaining])].tolist():
                changed = [index for index in self._indices if x[k, index] != lead.x[k, index]]
                joint[rows[k], changed] = x[k, changed]
            if len(rows := np.flatnonzero((joint != self._best.x)[:, self._indices].any(axis=1))):
                lead = self._best.take(rows)
                self._offer(rows, self._fitted(rows, joint[rows], lead), lead.x)

    def _offer(self, rows: Index, found: Minima, before: Array) -> None:
        """Keep the fits that beat the best, which was at `before` when they started."""
        best, idle = self._best.take(rows), self._envelopes.idle
        pairs = zip(found.x[:, self._indices].tolist(), best.x[:, self._indices].tolist(), strict=True)
        is_earlier = np.array([ours < theirs for ours, theirs in pairs])
        tie = _TIE * np.where(found.converged & (is_earlier | ~best.converged), 1.0, -1.0 * best.converged)
        np.copyto(found.x, best.x, where=idle(found.x))
        best.replace(wins := np.flatnonzero(found.nll < best.nll + tie), found.take(wins))
        lost = idle(best.x) & idle(before)
        has_run_away = (lost & (np.abs(found.x) > _RUNAWAY * (1 + np.abs(self._nominal)))).any(axis=1)
        np.copyto(best.x, found.x, where=lost & (found.converged & ~has_run_away)[:, None])
        self._best.replace(rows, best)

    def _fitted(self, rows: Index, x: Array, lead: Minima | None) -> Minima:
        """The fits from `x`. Members that fail from there, and would lose unjustly, start afresh."""
        held, ceiling = self._held[rows] | self._envelopes.idle(x), None if lead is None else lead.nll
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
