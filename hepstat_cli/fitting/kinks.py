"""Fits that end on a kink of the likelihood, where no gradient vanishes."""

from collections.abc import Callable

import numpy as np

from hepstat_cli.fitting.batch_fits import Minima
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index, Mask

# The move, in errors, that tests whether a kink is a minimum.
_KINK_MOVE = 0.02
# A fit that is stopped where a Crystal Ball's tail changes sides ends with an α below this.
_AT_JUMP = 1e-3
# Steps some rows of the fits downhill, in place, with some parameters held.
Descent = Callable[[Data, Mask, Minima, Index], None]


def settle_on_kinks(likelihood: Likelihood, data: Data, held: Mask, found: Minima, descend: Descent) -> None:
    """Finish, in place, the fits that are stuck on a kink along one parameter.

    The others are fitted with that one held. It is a minimum if a small move of it either way gains nothing.
    """
    parameters = likelihood.parameters
    for index, is_near in _kinks(likelihood, found.x).items():
        rows = np.flatnonzero(is_near & ~found.converged & np.isfinite(found.nll) & ~held[:, index])
        if not len(rows):
            continue
        own, fits, pinned = (
            data.take(rows),
            found.take(rows),
            held[rows] | (np.arange(len(parameters)) == index),
        )
        descend(own, pinned, fits, np.arange(len(rows)))
        error = likelihood.derivatives(fits.x, own, exact=False).hessian.scale()[:, index] ** -0.5
        for move in (-_KINK_MOVE, _KINK_MOVE):
            moved = fits.x.copy()
            moved[:, index] = np.clip(
                moved[:, index] + move * error, parameters.lower[index], parameters.upper[index]
            )
            fits.converged[~(likelihood.nll(moved, own) > fits.nll - _KINK_MOVE**2)] = False
        found.replace(rows[fits.converged], fits.take(np.flatnonzero(fits.converged)))


def _kinks(likelihood: Likelihood, x: Array) -> dict[int, Mask]:
    """The parameters that may have a kink, each with the rows of `x` that may be on it."""
    kinks: dict[int, Mask] = {}
    if any(term.family == "shapes" for term in likelihood.terms):
        from hepstat_cli.likelihood.shapes.controls import Controls

        for each in Controls.of(likelihood):
            for role in each.drivers.keys() & each.component.node.jumps:
                kinks[each.drivers[role]] = np.abs(each.arguments(x)[role][:, 0]) < _AT_JUMP
    return kinks | {k: np.ones(len(x), bool) for term in likelihood.terms for k in term.kinked().tolist()}
