"""The covariance of a fit that ends in a corner of the likelihood.

Piecewise interpolation has a corner at α = 0, and a template has one at its floor. They are rounded so that a
fit can end there, but the curvature is then that of the rounding, and Hesse errors are far too small. Such a
parameter, and each POI, gets half the width of the interval in which its profile stays below ½.
"""

import numpy as np
from msgspec.structs import replace

from hepstat_cli.fitting.newton import minimise
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.templates.term import TemplateTerm
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import Covariance
from hepstat_cli.spec.workspace import CORNER

# One error away, −ln L should have risen by ½. Below this, the curvature has misled.
_LEAST_RISE = 0.35
# An unconstrained systematic has an error of 1. One that has nearly all of it is in no corner that matters.
_UNAFFECTED = 0.95
# Each round fits both ends of every interval. Each sweep sets every error once, which changes the others.
_ROUNDS, _SWEEPS = 4, 20


def in_corners(likelihood: Likelihood, data: Data, x: Array, hesse: Covariance) -> Index:
    """The parameters whose Hesse errors a corner at the minimum `x` makes too small."""
    is_near = np.abs(x) < CORNER
    for term in likelihood.terms:
        if isinstance(term, TemplateTerm):
            is_near[term.near_floors(x)] = True
    is_near &= hesse.errors < _UNAFFECTED
    if not len(
        near := np.flatnonzero(
            is_near & ~likelihood.parameters.per_bin & (hesse.errors > 0) & ~hesse.degenerate
        )
    ):
        return near
    steps = hesse.between(near, np.arange(len(x))) / hesse.errors[near, None]
    points = np.vstack([x, x - steps, x + steps]).clip(
        likelihood.parameters.lower, likelihood.parameters.upper
    )
    nll = np.concatenate([likelihood.nll(points[rows], data) for rows in likelihood.batches(len(points))])
    rise = (nll[1:] - nll[0]).reshape(2, -1).max(axis=0)
    found: Index = near[rise < _LEAST_RISE]
    return found


def profiled_covariance(
    likelihood: Likelihood, data: Data, x: Array, held: Mask, hesse: Covariance, cornered: Index
) -> Covariance:
    """`hesse`, with the errors of the `cornered` parameters and of the POIs taken from their profiles."""
    hesse = hesse.without_signs()
    widths = _half_widths(likelihood, data, x, held, hesse, cornered)
    pois = np.array([k for k in likelihood.parameters.pois if _is_plain(hesse)[k] and k not in widths], int)
    if len(pois):
        widths |= _half_widths(likelihood, data, x, held, _with_errors(hesse, widths), pois)
    return _with_errors(hesse, widths)


def _is_plain(covariance: Covariance) -> Mask:
    """The parameters that have an error, and belong to no single bin."""
    return (covariance.errors > 0) & ~covariance.degenerate & ~covariance.private.any(axis=1)


@np.errstate(all="ignore")
def _half_widths(
    likelihood: Likelihood, data: Data, x: Array, held: Mask, guide: Covariance, indices: Index
) -> dict[int, float]:
    """Of each parameter's interval. If a bound cuts one side short, the other side's length."""
    parameters, rows = likelihood.parameters, np.arange(2 * len(indices))
    moved, sign = np.tile(indices, 2), np.repeat([-1.0, 1.0], len(indices))
    room = np.where(sign < 0, (x - parameters.lower)[moved], (parameters.upper - x)[moved])
    lines = sign[:, None] * (guide.common[moved] @ guide.common.T) / np.square(guide.errors[moved, None])
    least, distance = likelihood.nll(x[None], data)[0], guide.errors[moved]
    still = np.tile(held, (len(rows), 1))
    still[rows, moved] = True
    for _ in range(_ROUNDS):
        tried = np.minimum(distance, room)
        starts = np.clip(x + tried[:, None] * lines, parameters.lower, parameters.upper)
        fits = minimise(likelihood, data, starts, still)
        rise, slope = fits.nll - least, sign * fits.gradient[rows, moved]
        # Follow the power law with this value and slope. It is linear beside a corner, and else quadratic.
        better = tried * (0.5 / rise) ** (1 / np.clip(slope * tried / rise, 1.0, 2.0))
        distance = np.where(better > 0, np.minimum(better, 30 * tried), 2 * distance)
    sides = np.where(distance < room, distance, np.nan).reshape(2, -1)
    widths = np.where(np.isnan(sides).any(axis=0), np.fmax(*sides), sides.mean(axis=0))
    widths = np.where(np.isnan(widths), room.reshape(2, -1).mean(axis=0), widths)
    return dict(zip(indices.tolist(), widths.tolist(), strict=True))


def _with_errors(covariance: Covariance, errors: dict[int, float]) -> Covariance:
    """Only these entries of the Hessian's diagonal change, so sums of yields keep their cancellations."""
    root = covariance.common.copy()
    for index, error in [*errors.items()] * _SWEEPS:
        axis = root[index] / (size := np.linalg.norm(root[index]))
        root += (error / size - 1) * np.outer(root @ axis, axis)
    return replace(covariance, common=root)
