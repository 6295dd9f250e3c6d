"""Fits to toys that find the deepest minimum, as the fit to the data does."""

import numpy as np

from hepstat_cli.fitting.best_fit import rival_starts, with_best_peaks
from hepstat_cli.fitting.minima.quick_fits import keep_deepest
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.inference.ensemble.fits import fit_toys
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.seeding import DEFAULT_SEED, generator

# So many toys get the full search, and the minima that they reach are the starts of all others.
_SCOUTS, _MOST_RIVALS = 16, 8
# A minimum that lies higher than this in −ln L, 5σ, is hardly ever the deepest of another toy.
_OUT_OF_REACH = 12.5
# Two points are in one valley unless −ln L between them rises by this much above both.
_WALL = 0.02


@np.errstate(all="ignore")
def rival_points(likelihood: Likelihood, x: Array, known: Array | None = None) -> Array:
    """Starts (m, P) for toys drawn at `x` (P,): those `known`, and one in each valley of a curved formula."""
    held, known = likelihood.parameters.fixed, x[None][:0] if known is None else known
    if not (likelihood.in_curved_formulas & ~held).any():
        return known
    toys = likelihood.sample(np.tile(x, (_SCOUTS, 1)), generator(DEFAULT_SEED, "rivals"))
    own, kept = fit_toys(likelihood, toys, x, held), list(known)
    for row in np.flatnonzero(own.converged).tolist():
        data = toys.take(slice(row, row + 1))
        starts = rival_starts(likelihood, own.x[row], data, held, peaks=False)
        found = minimise(likelihood, data, np.vstack([starts, own.x[row]]), held, precise=False)
        near = np.flatnonzero(found.converged & (found.nll < own.nll[row] + _OUT_OF_REACH))
        # Where the starts at hand lead for this toy.
        reached = minimise(likelihood, data, np.array([own.x[row], *kept]), held, precise=False).x
        for point in found.x[near[np.argsort(found.nll[near])]]:
            if len(kept) < _MOST_RIVALS and _is_walled_off(likelihood, data, point, reached):
                kept.append(point)
                reached = np.vstack([reached, point])
    return np.array(kept).reshape(len(kept), len(x))


def _is_walled_off(likelihood: Likelihood, data: Data, point: Array, others: Array) -> bool:
    ends = likelihood.nll(np.vstack([point, others]), data)
    return bool((likelihood.nll(0.5 * (point + others), data) > np.maximum(ends[0], ends[1:]) + _WALL).all())


def deepest_toy_fits(likelihood: Likelihood, data: Data, start: Array, held: Mask, rivals: Array) -> Minima:
    """Fits from `start` (P,), from each of the `rivals`, and from wherever a shape has other minima."""
    fits = fit_toys(likelihood, data, start, held)
    if (likelihood.in_curved_formulas & ~held).any():
        try_rivals(likelihood, data, fits, np.where(held, start, rivals), held)
    return with_best_peaks(likelihood, data, fits, held)


def try_rivals(likelihood: Likelihood, data: Data, fits: Minima, rivals: Array, held: Mask) -> None:
    """Replace `fits`, in place, where one from any of the `rivals` (m, P) ends deeper."""
    for rival in rivals:
        keep_deepest(fits, np.arange(len(data)), fit_toys(likelihood, data, rival, held))
