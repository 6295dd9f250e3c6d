"""Newton steps along narrow, curved valleys, which the coefficients of a background's shape often form.

A straight step soon climbs the valley's side, and the Hessian up there says little of the curvature along the
floor. So a step is bent to follow the floor (geodesic acceleration; Transtrum and Sethna, arXiv:1201.5885),
the Hessian takes the residuals that are left on the floor, and trials are judged by the floor's height below
them. A trust region limits the steps (Nocedal and Wright, Numerical Optimization, ch. 4).

Lengths and dampings are in units of the Hessian's diagonal.
"""

import numpy as np

from hepstat_cli.fitting.batch_fits import Goal, Minima
from hepstat_cli.fitting.step import FLAT, LONG, RIDGE, stop_at_bounds
from hepstat_cli.likelihood import Data, Derivatives, Likelihood
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import STIFF
from hepstat_cli.numerics.hessian import Hessian

# With this damping a step leads down to the floor, and hardly along it.
_ACROSS = 1e-3
_MOST_DAMPINGS = 14
_FIRST_RADIUS, _FAR_ABOVE = 300.0, 100.0
# A refused step is shortened by this factor, down to the least share.
_SHORTER, _LEAST_SHARE = 0.35, 0.01
# A step that gains less than this is too short to leave the floor.
_STRAIGHT = 1e-7


def follow_valleys(
    likelihood: Likelihood, data: Data, held: Mask, found: Minima, rows: Index, steps: int, goal: Goal
) -> None:
    """Step the `rows` of `found` downhill, in place. Those that meet a wall or a saddle stay unfinished."""
    data, held, trial = data.take(rows), held[rows], found.x[rows]
    lower, upper = likelihood.parameters.lower, likelihood.parameters.upper
    # The last accepted point, and the path from it: start + share·along + share²·bend.
    path = np.zeros((len(rows), 3, len(lower)))
    # There: −ln L, the floor's height, and the gain along the floor that the whole path predicts.
    nll, floor, promise = np.full((3, len(rows)), np.inf)
    radius, share, damping = np.full(len(rows), _FIRST_RADIUS), np.ones(len(rows)), np.zeros(len(rows))
    length, walls = radius.copy(), np.zeros(len(rows))
    for number in range(steps):
        at = likelihood.derivatives(trial, data, bends=True)
        is_clear = np.isfinite(at.nll) & ~at.at_wall
        for edge in at.edges:
            is_clear &= ~edge.heights.any(axis=1)
        is_lowest = is_clear & (at.nll < found.nll[rows])
        found.x[rows[is_lowest]], found.nll[rows[is_lowest]] = trial[is_lowest], at.nll[is_lowest]

        model = _Quadratic(at, held, (lower - trial, upper - trial))
        down, drop = model.down_to_floor()
        if not number:
            # Far from the floor, Gauss–Newton steps do better.
            is_clear &= drop < _FAR_ABOVE
        # One trial beyond a wall is an overshoot. A second, or a start there, suggests a minimum at the wall.
        walls += ~is_clear * (1 if number else 2)
        accepted = is_clear & ((at.nll - drop < floor) | (at.nll < nll + 1e-12 * (10 + np.abs(at.nll))))
        gain = (floor - at.nll + drop) / (promise * share * (2 - share))
        earned = share * length * np.where(gain > 0.5, 2, np.where(gain > 0.2, 1, 0.5))
        if number:
            keeps = (share == 1) & ((gain > 0.2) | (promise < nll - floor + _STRAIGHT))
            radius = np.where(accepted, np.where(keeps, np.maximum(radius, earned), earned), radius)
        share = np.where(accepted, 1.0, _SHORTER * share)
        done = stuck = np.zeros(len(rows), dtype=bool)
        if accepted.any():
            step, tried, is_free = model.within(radius, damping, accepted)
            fall = np.fmin(-0.5 * np.vecdot(at.gradient, step), model.fall)
            is_level = accepted & (model.fall <= goal.at(rows, at.nll))
            done, stuck = is_level & is_free, accepted & ~(model.fall < np.inf)
            # A damped step proves no minimum. One without damping is tried, once.
            walls += (is_damped := is_level & ~is_free)
            radius = np.where(is_damped, np.maximum(radius, _FIRST_RADIUS), radius)
            bend = model.bend(step, tried) if (accepted & ~done & (fall > _STRAIGHT)).any() else 0 * step
            path[accepted] = np.stack([trial + down, step - down, bend], axis=1)[accepted]
            nll, floor = np.where(accepted, [at.nll, at.nll - drop], [nll, floor])
            new = [np.maximum(fall - drop, 1e-300), model.length(step - down), tried * ~is_damped]
            promise, length, damping = np.where(accepted, new, [promise, length, damping])
            # A long last step, along a plateau, is not taken unchecked.
            is_long = (np.abs(step) > LONG * (1 + np.abs(trial))).any(axis=1, keepdims=True)
            end = np.where(held | is_long, trial, np.clip(trial + step, lower, upper))
            found.replace(
                rows[done], Minima(end, at.nll - fall, at.gradient, done).take(np.flatnonzero(done))
            )
        moved = path[:, 0] + share[:, None] * (path[:, 1] + share[:, None] * path[:, 2])
        trial = np.where(held, trial, np.clip(moved, lower, upper))
        if not len(stay := np.flatnonzero(~(done | stuck) & (walls < 2) & (share > _LEAST_SHARE))):
            return
        data = data.take(stay)
        rows, held, trial, path = rows[stay], held[stay], trial[stay], path[stay]
        nll, floor, promise, radius, share = nll[stay], floor[stay], promise[stay], radius[stay], share[stay]
        damping, length, walls = damping[stay], length[stay], walls[stay]


class _Quadratic:
    """−ln L around some points, with the `room` that each parameter has below and above."""

    def __init__(self, at: Derivatives, held: Mask, room: tuple[Array, Array]) -> None:
        self._bends, self._room, gradient = at.bends or [], room, at.gradient
        self._hessian = at.hessian.merged()
        scale = at.hessian.scale()
        self._scale = np.where(scale > 0, scale, 1.0)
        self._still = held | ((room[0] >= 0) & (gradient > 0)) | ((room[1] <= 0) & (gradient < 0))
        self._right = np.where(self._still, 0.0, -gradient)
        # What the last step would gain if there were no bounds; infinite if there is no such step.
        self.fall = np.full(len(held), np.inf)

    def length(self, step: Array) -> Array:
        """The length of each step."""
        length: Array = np.sqrt(np.vecdot(self._scale, step * step))
        return length

    def down_to_floor(self) -> tuple[Array, Array]:
        """The step to the floor and its gain. From now on the Hessian is that of the floor."""
        step, positive = self._solve(self._right, np.full(len(self._right), _ACROSS), self._still)
        step = np.where(positive[:, None], self._bounded(step, _ACROSS, positive), 0.0)
        drop = 0.5 * np.vecdot(self._right, step)
        if drop.max() > _STRAIGHT:
            blocks = [*self._hessian.blocks, *(each.curvature(step) for each in self._bends)]
            self._hessian = Hessian(self._hessian.diagonal, blocks).merged()
        return step, drop

    def within(self, radius: Array, last_damping: Array, wanted: Mask) -> tuple[Array, Array, Mask]:
        """The step in the trust region, its damping, and whether it is the undamped step to a minimum."""
        damping = np.where(last_damping > 10 * FLAT, 0.1 * last_damping, RIDGE)
        is_cut = np.zeros(len(radius), dtype=bool)
        for _ in range(_MOST_DAMPINGS):
            step, positive = self._solve(self._right, damping, self._still)
            length, fall = self.length(step), 0.5 * np.vecdot(self._right, step)
            is_long = positive & (length > 1.3 * radius) & (damping < _ACROSS)
            if not (wanted & (is_long | ~positive)).any():
                break
            # The step along the floor is its slope over its curvature, of which this is at least the damping.
            curvature = np.minimum(2 * fall / length**2, np.maximum(3 * damping, 10 * FLAT))
            damping = np.where(positive, damping, np.maximum(4 * damping, FLAT))
            damping = damping + np.where(is_long, curvature * (length / radius - 1), 0)
            is_cut |= is_long
        self.fall = np.where(positive, fall, np.inf)
        return self._bounded(step, damping[:, None], wanted & positive), damping, ~is_cut & (damping <= FLAT)

    def bend(self, step: Array, damping: Array) -> Array:
        """What brings the end of a straight step back to the floor, to second order."""
        still = self._still | (step <= self._room[0]) | (step >= self._room[1])
        force = -0.5 * sum((each.force(step) for each in self._bends), np.zeros(step.shape))
        bend, positive = self._solve(np.where(still, 0.0, force), np.maximum(damping, 0.1 * _ACROSS), still)
        return np.where(positive[:, None], bend, 0.0)

    def _solve(self, right: Array, damping: Array, still: Mask) -> tuple[Array, Mask]:
        step, positive = self._hessian.solve(right, np.where(still, STIFF, damping[:, None]) * self._scale)
        return np.where(still, 0.0, step), positive

    def _bounded(self, step: Array, damping: Array | float, wanted: Mask) -> Array:
        diagonals = damping * self._scale, self._scale
        stop_at_bounds(self._hessian, step, self._right, diagonals, self._room, wanted.copy(), self._still)
        return step
