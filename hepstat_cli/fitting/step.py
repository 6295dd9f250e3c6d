"""One Newton step for each row of a batch, within the bounds."""

import numpy as np

from hepstat_cli.likelihood import Derivatives
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.covariance import STIFF, Eigendecomposition
from hepstat_cli.numerics.hessian import Hessian

# Curvature added, in units of its own, until the Hessian is positive. The first two only steady flat
# directions; a row that needs more is not at a minimum.
RIDGE, FLAT = 1e-13, 1e-7
_DAMPINGS = (RIDGE, FLAT, 1e-4, 1e-2, 0.1, 0.4, 1.5, 10.0, 1e3)
_FLAT_DAMPINGS = 2
# A step that moves a parameter x by more than this share of 1 + |x| may leave the quadratic region.
LONG = 0.3
# Below this predicted fall, a row without positive curvature is taken to be on a saddle.
_LEVEL = 1e-3
# Below this share of the slope, a curvature is too small to be the unit in which a parameter is held.
_STRAIGHT = 1e-12
# A bound presses a parameter whose own Newton step is so many times the way there.
_PRESSED = 30
# Slightly beyond, so that clipping lands exactly on the bound.
_BEYOND = 1 + 1e-12
# A guarded step is at most so many σ long, and goes this share of the way to a bound over so many σ away.
_LONGEST, _TO_BOUND, _FAR_FROM_BOUND = 3.0, 0.7, 0.5


def newton_step(
    at: Derivatives, x: Array, held: Mask, bounds: tuple[Array, Array], exact: bool, wanted: Mask
) -> tuple[Array, Array, Mask]:
    """The step, the fall of −ln L that it predicts, and whether the curvature is a minimum's.

    Rows that are not `wanted` get no extra effort.
    """
    gradient, hessian = at.gradient, at.hessian
    if not wanted.any():
        return np.zeros(x.shape), np.full(len(x), np.inf), wanted
    scale, slope = hessian.scale(), np.abs(gradient) / (1 + np.abs(x))
    if not (is_curved := scale > _STRAIGHT * slope).all():
        # Where −ln L is a straight line, or does not depend on a parameter at all.
        scale = np.where(is_curved, scale, slope + (gradient == 0) / (1 + np.abs(x)))
    room = bounds[0] - x, bounds[1] - x
    still = held | ((room[0] >= 0) & (gradient > 0)) | ((room[1] <= 0) & (gradient < 0))
    right = np.where(still, 0.0, -gradient)
    ridge = _DAMPINGS[0] * scale if exact else np.maximum(1e-10 * scale - hessian.diagonal, 0)
    shift = np.where(still, STIFF * scale, ridge)
    step, positive = hessian.solve(right, shift)
    at_minimum, leap = np.ones(len(x), dtype=bool), None
    if exact and not (positive | ~wanted).all():
        # Along the yield of a peak without events, −ln L falls in a straight line. Any coupling then makes
        # a saddle, which no damping in units of its own curvature cures. It goes to its bound instead.
        way = np.where(gradient > 0, room[0], room[1])
        is_pressed = (np.abs(gradient) > _PRESSED * scale * np.abs(way)) & ~still
        is_pressed &= (wanted & ~positive)[:, None]
        if len(rows := np.flatnonzero(is_pressed.any(axis=1))):
            leap, still = np.where(is_pressed, way * _BEYOND, 0), still | is_pressed
            right[is_pressed], shift[is_pressed] = 0, STIFF * scale[is_pressed]
            step[rows], positive[rows] = hessian.take(rows).solve(right[rows], shift[rows])
    for level, damping in enumerate(_DAMPINGS[1:], 1):
        if not len(rows := np.flatnonzero(wanted & ~positive)):
            break
        shift[rows] = np.where(still[rows], STIFF, damping) * scale[rows]
        step[rows], positive[rows] = hessian.take(rows).solve(right[rows], shift[rows])
        at_minimum[rows] = level < _FLAT_DAMPINGS
    step[still] = 0
    fall = np.where(positive, 0.5 * np.abs(np.einsum("np,np->n", right, step)), np.inf)

    for row in np.flatnonzero(exact & ~at_minimum & (fall < _LEVEL)):
        # There is next to no gradient, so follow the negative curvature.
        downhill = Eigendecomposition(hessian.take(np.array([row])), still[row]).downhill()
        if downhill is None:
            at_minimum[row] = True
        else:
            step[row] = downhill if downhill @ gradient[row] <= 0 else -downhill
    stop_at_bounds(hessian, step, right, (shift, scale), room, wanted & at_minimum & positive, still)
    if leap is not None:
        return step + leap, fall - np.vecdot(gradient, leap), at_minimum & ~leap.any(axis=1)
    return step, fall, at_minimum


def stiffen_towards_bounds(at: Derivatives, x: Array, bounds: tuple[Array, Array]) -> Array:
    """Add curvature, in place, where −ln L falls in a straight line to a bound. Returns the scale before.

    The yield of a peak without events would else step far beyond zero, and drag other parameters along.
    """
    scale, room = at.hessian.scale(), np.where(at.gradient > 0, x - bounds[0], bounds[1] - x)
    at.hessian.diagonal += np.where(room > 0, np.maximum(0.5 * np.abs(at.gradient) / room - scale, 0), 0)
    # The wall at an edge of positivity says nothing of how far a step may go along it.
    for edge in at.edges:
        stiffness = 2 * edge.penalty / np.maximum(np.vecdot(edge.heights, edge.heights), 1e-300)
        scale = np.abs(scale - stiffness[:, None] * np.vecdot(edge.slopes, edge.slopes))
    return scale


def guarded_length(x: Array, step: Array, scale: Array, bounds: tuple[Array, Array]) -> Array:
    """The share of each step to try. −ln L soars where a yield that explains some event nears zero."""
    room = np.where(step < 0, x - bounds[0], bounds[1] - x)
    is_far = room * room * scale > _FAR_FROM_BOUND**2
    reach = np.minimum(np.where(is_far, _TO_BOUND * room, np.inf), _LONGEST / np.sqrt(scale))
    lengths: Array = np.fmin(reach / np.abs(step), 1).min(axis=1)
    return lengths


def stop_at_bounds(
    hessian: Hessian,
    step: Array,
    right: Array,
    diagonals: tuple[Array, Array],
    room: tuple[Array, Array],
    wanted: Mask,
    still: Mask,
) -> None:
    """Where a step crosses a bound, pin that parameter there and solve again for the others."""
    (shift, scale), (below, above), pinned = diagonals, room, still
    for _ in range(3):
        crossing = ((step < below) | (step > above)) & ~pinned
        if not len(rows := np.flatnonzero(crossing.any(axis=1) & wanted)):
            return
        pinned = pinned | crossing
        target = np.minimum(np.maximum(step[rows], below[rows]), above[rows]) * _BEYOND
        target[still[rows]] = 0
        stiffness = np.where(pinned[rows], STIFF * scale[rows], shift[rows])
        force = np.where(pinned[rows], stiffness * target, right[rows])
        again, positive = (hessian if len(rows) == len(step) else hessian.take(rows)).solve(force, stiffness)
        again = np.where(pinned[rows], target, again)
        better = positive & (np.einsum("np,np->n", right[rows], again) > 0)
        step[rows[better]] = again[better]
        wanted[rows[~better]] = False
