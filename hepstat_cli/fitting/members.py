"""The choice among an envelope's members, which is part of every fit."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from hepstat_cli.fitting.batch_fits import Minima
from hepstat_cli.likelihood import Parameters
from hepstat_cli.likelihood.envelopes import Envelopes
from hepstat_cli.numerics.arrays import Array, Mask

# Every combination of envelopes' members is fitted, up to this many. Beyond, they choose in turn, until none
# changes its mind, or for so many sweeps.
_MOST_COMBINATIONS, _MOST_SWEEPS = 30, 10
# Of members that fit equally well, to this much in −ln L, the first wins.
_TIE = 1e-7


def with_best_members(
    fit: Callable[[Array, Mask], Minima],
    envelopes: Envelopes,
    parameters: Parameters,
    start: Array,
    held: Mask,
) -> Minima:
    """The lowest of `fit(start, held)` over the members, for each row."""
    members = {e.index: e.members(parameters) for e in envelopes.each}
    at_once = math.prod(map(len, members.values())) <= _MOST_COMBINATIONS
    best = Minima(
        start.copy(), np.full(len(start), np.inf), np.zeros(start.shape), np.zeros(len(start), bool)
    )
    for _ in range(1 if at_once else _MOST_SWEEPS):
        before = best.x[:, list(members)]
        for group in [list(members)] if at_once else [[index] for index in members]:
            for values in product(*(members[index] for index in group)):
                x = best.x.copy()
                x[:, group] = values
                found = fit(x, held | envelopes.idle(x))
                best.replace(
                    rows := np.flatnonzero(found.nll < best.nll - _TIE * best.converged), found.take(rows)
                )
                # A member that loses keeps its own values, for the next fit to start from.
                np.copyto(best.x, found.x, where=envelopes.idle(best.x) & found.converged[:, None])
        if (best.x[:, list(members)] == before).all():
            break
    return best
