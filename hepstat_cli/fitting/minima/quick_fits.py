"""Quick fits from many starting points, of which only the lowest matter."""

from collections.abc import Callable

import numpy as np

from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index, Mask

# A point is deeper than another if −ln L is lower by this: ten times the tolerance of the fits below, and too
# little to move a significance by more than 0.015.
DEEPER = 1e-4
_TOLERANCE = 0.1 * DEEPER
# Fits are compared after each round of so many steps.
_ROUNDS, _STEPS = 20, 8
# A fit is given up if so many more rounds like its last would not bring it to the lead.
_PATIENCE = 5


def race(
    likelihood: Likelihood,
    data: Data,
    starts: Array,
    held: Mask,
    goal: float = -np.inf,
    margin: float = 0.0,
    is_known: Callable[[Minima], Mask] | None = None,
) -> Minima:
    """Fits from each of `starts`, given up if they cannot come within `margin` of the lead.

    With a `goal` for −ln L, that is what they must beat, and the first to do so ends the race. Those of which
    the end `is_known` are given up too.
    """
    found = minimise(likelihood, data, starts, held, False, _TOLERANCE, _STEPS)
    rows = np.flatnonzero(~found.converged)
    for _ in range(_ROUNDS):
        if is_known and len(rows):
            rows = rows[~is_known(found.take(rows))]
        if not len(rows) or found.nll.min() < goal:
            break
        again = minimise(likelihood, data, found.x[rows], held, False, _TOLERANCE, _STEPS)
        with np.errstate(invalid="ignore"):
            fall = found.nll[rows] - again.nll
            found.replace(rows, again)
            lead = goal if np.isfinite(goal) else found.nll.min()
            rows = rows[
                ~again.converged & (again.nll - _PATIENCE * fall < lead + margin) & (fall > _TOLERANCE)
            ]
    return found


def keep_deepest(fits: Minima, rows: Index, rivals: Minima) -> None:
    """Replace `fits` in place where a converged rival is deeper, or as deep as a fit that failed.

    `rows` says which fit each of the `rivals` competes with.
    """
    order = np.lexsort([np.where(rivals.converged, rivals.nll, np.inf), rows])
    best = order[np.unique(rows[order], return_index=True)[1]]
    needed = fits.nll[rows[best]] + np.where(fits.converged[rows[best]], -DEEPER, DEEPER)
    best = best[rivals.converged[best] & (rivals.nll[best] < needed)]
    fits.replace(rows[best], rivals.take(best))
