"""Quick fits of Poisson templates to many data sets: primal-dual Gauss–Newton steps, with no line search.

A toy's auxiliary data move every systematic by 1σ, so its fit starts far off, where the yields f(x) are not
linear and Newton's steps in −n ln f fail. Here each count's mean ν and ratio w = n/ν are variables of their
own, and the conditions f(x) = ν and ν·w = n are linearised together, as in an interior-point method (Nocedal
and Wright, Numerical Optimization, chapters 18 and 19). A step that spoils f is then mended by the next one,
and an empty bin has a curvature that keeps its mean from overshooting zero.

The constants were chosen for the fewest steps on published likelihoods.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from hepstat_cli.fitting.newton import Minima
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.templates.linearised import LinearisedMeans, poisson_templates
from hepstat_cli.likelihood.templates.term import ROUGH_ERROR
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.hessian import Hessian
from hepstat_cli.numerics.poisson import OVERSHOOT, poisson_nll

# Beyond the usual steps a fit is circling a kink, so its tolerance grows with their square.
_USUAL_STEPS, _MOST_STEPS = 12, 40
# The count that stands for none, and the one with which a mean at zero starts.
_NO_COUNT, _START_COUNT = 1e-6, 0.1
# In one step, ν and w keep at least this share of themselves.
_KEPT = 0.1
# From a cold start the systematics take this share of their first step, to learn how they curve.
_FIRST_SHARE = 0.3
# A secant adds at most this many times a constraint's curvature. A step below this many σ keeps the last one.
_MOST_SECANT, _SHORT_STEP = 5.0, 0.05
# −ln L may rise in so many first steps. After that a rise means damping.
_FREE_STEPS = 3


class _Iterates(Struct, frozen=True):
    """The variables of each row, and what its last step has taught."""

    x: Array
    means: Array
    ratios: Array
    # The curvature that the counts gave each parameter at the start.
    scale: Array
    step: Array
    # Jᵀ(1 − w), with the J of before the step.
    pull: Array
    secant: Array
    nll: Array
    damping: Array

    def take(self, rows: Index | slice) -> "_Iterates":
        return _Iterates(*(each[rows] for each in astuple(self)))


@np.errstate(all="ignore")
def fit_templates(
    likelihood: Likelihood, data: Data, start: Array, held: Mask, tolerance: float, warm: bool
) -> Minima:
    """Fits from `start` (n, P), which is `warm` if it comes from a fit to the same data.

    A row that has not converged holds the lowest point that it met.
    """
    parameters, held = likelihood.parameters, np.broadcast_to(held, start.shape)
    x = np.where(held, start, np.clip(start, parameters.lower, parameters.upper))
    found = Minima(x.copy(), np.full(len(x), np.inf), np.zeros(x.shape), np.zeros(len(x), dtype=bool))
    unknown, rows = np.zeros((len(x), 0)), np.arange(len(x))
    now = _Iterates(x, unknown, unknown, unknown, unknown, unknown, unknown, found.nll, np.zeros(len(x)))
    stepper = _Stepper(likelihood, tolerance, warm)
    for number in range(_MOST_STEPS if len(x) else 0):
        going, parts = [], []
        for batch in likelihood.batches(len(rows)):
            own = rows[batch]
            after, here = stepper.step(number, data.take(own), now.take(batch), held[own])
            better = np.flatnonzero(here.converged | (here.nll < found.nll[own]))
            found.replace(own[better], here.take(better))
            stay = np.flatnonzero(~here.converged & np.isfinite(after.x.sum(axis=1)))
            going.append(own[stay])
            parts.append(astuple(after if len(stay) == len(own) else after.take(stay)))
        if not len(rows := np.concatenate(going)):
            break
        now = _Iterates(*(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))))
    return found


class _Stepper:
    """What must stay positive is in one list: the bins, the auxiliary counts, and distances to bounds.

    A distance is treated as a count of none that adds nothing to −ln L; its w is the force of the bound. Only
    unconstrained parameters have them, since those can be degenerate. The others just stop at their bounds.
    """

    def __init__(self, likelihood: Likelihood, tolerance: float, warm: bool) -> None:
        self._terms, self._tolerance, self._warm = poisson_templates(likelihood.terms), tolerance, warm
        self._parameters, self._constraints = parameters, constraints = (
            likelihood.parameters,
            likelihood.constraints,
        )
        # A relative error in a yield of n events moves −ln L by about √n times as much.
        self._is_rough = ROUGH_ERROR * np.sqrt(likelihood.observed.main[0].sum() + 100) < 0.1 * tolerance
        self._is_constrained = np.isin(np.arange(len(parameters)), constraints.index)
        free = ~parameters.fixed & ~self._is_constrained
        below, above = (np.flatnonzero(free & np.isfinite(b)) for b in (parameters.lower, parameters.upper))
        # Beyond the bins, each entry is factor·(x[index] − origin).
        self._index = np.concatenate([constraints.poisson, below, above])
        self._factor = np.concatenate([constraints.tau, np.ones(len(below)), -np.ones(len(above))])
        self._origin = np.concatenate([0 * constraints.tau, parameters.lower[below], parameters.upper[above]])
        self._first_aux = sum(term.bins for term in self._terms)
        self._first_bound = self._first_aux + len(constraints.tau)
        self._first_upper = len(self._index) - len(above)
        self._is_count = np.arange(self._first_aux + len(self._index)) < self._first_bound
        # The systematics that bins share, in which the yields can curve, have their constraint's 1/σ².
        self._precision = np.zeros(len(parameters))
        self._precision[constraints.gaussian] = constraints.above**-2.0
        self._precision[parameters.per_bin] = 0

    def step(self, number: int, data: Data, now: _Iterates, held: Mask) -> tuple[_Iterates, Minima]:
        """The next iterates; and the minimum for the rows that have converged, or else the present point."""
        x, constraints, bins = now.x, self._constraints, slice(self._first_aux)
        local, gaussians = LinearisedMeans(self._terms, x, self._is_rough), len(constraints.gaussian)
        others = self._factor * (x.take(self._index, axis=1) - self._origin)
        # A bound does not hold back a parameter that is held anyway.
        others[held.take(self._index, axis=1) & ~self._is_count[self._first_aux :]] = 1
        values = np.concatenate([local.means, others], axis=1)
        counts = np.zeros((len(data), values.shape[1]))
        counts[:, bins], counts[:, self._first_aux : self._first_bound] = (
            data.main[0],
            data.aux[:, gaussians:],
        )
        # The parabola that stops an empty bin below zero makes f = ν − OVERSHOOT·w there.
        softness = np.zeros(counts.shape)
        softness[:, bins] = OVERSHOOT * (data.main[0] == 0)
        means, ratios = (now.means, now.ratios) if number else self._first_counts(values, counts)
        # Products of factors grow exponentially, so above ν it is ln f that is linearised. J shrinks by ν/f.
        shrink = np.ones(values.shape)
        shrink[:, bins] = (means[:, bins] + 1) / (np.maximum(local.means, means[:, bins]) + 1)
        level = np.where(shrink < 1, means - (means + 1) * np.log(shrink), values)

        def slopes(ratios: Array) -> Array:
            """∂(−ln L)/∂f in the bins, for these w."""
            return shrink[:, bins] * (1 - ratios[:, bins])

        weights = 1 / (means / ratios + softness)
        hessian = local.hessian(slopes(ratios), np.square(shrink[:, bins]) * weights[:, bins])
        scale = now.scale if number else self._start_inside(hessian.scale(), means, ratios, weights)
        prior_gradient, prior = np.zeros(x.shape), np.zeros(x.shape)
        constraints.add_gaussian_derivatives(x, data.aux, prior_gradient, prior)
        penalties = constraints.terms(x, data.aux)
        nll = poisson_nll(data.main[0], local.means).sum(axis=1) + penalties.sum(axis=1)
        secant = self._secant(now, local.pull(slopes(ratios))) if number else np.zeros(x.shape)
        has_risen = (nll > now.nll + self._tolerance) & (number >= _FREE_STEPS)
        damping = np.where(has_risen, 2 * now.damping + 0.5, 0.7 * now.damping)
        curvature = prior + np.maximum(hessian.diagonal, secant)
        if damping.any():
            curvature += damping[:, None] * np.where(prior > 0, prior, 0.1 * scale)

        # The w that go with a step of zero.
        standing = weights * (np.maximum(counts, _NO_COUNT) / ratios + means - level)
        gradient = self._with_others(
            prior_gradient + local.pull(slopes(standing)), self._is_count - standing, 1
        )
        hessian.diagonal = self._with_others(curvature.copy(), weights, 2)
        step, fall = self._solve(hessian, gradient, x, held, scale)

        moved_others = self._factor * step.take(self._index, axis=1)
        change = shrink * np.concatenate([local.along(step), moved_others], axis=1)
        new_ratios = standing - weights * change
        new_means = level + change + softness * new_ratios
        pull = local.pull(slopes(new_ratios))
        excess = new_means * new_ratios - counts
        gap = (np.square(excess) / (2 * counts + np.abs(excess) + 1e-300)).sum(axis=1)
        # Next to zero, a variable that more than doubles is on its way, however little it gains so far.
        is_leaving = ((new_ratios < -0.5 * ratios) | (new_means < -0.5 * means)).any(axis=1)
        tolerance = self._tolerance * max(number / _USUAL_STEPS, 1) ** 2
        done = (fall * (1 + damping) + gap <= tolerance) & ~is_leaving

        means, ratios = np.maximum(new_means, _KEPT * means), np.maximum(new_ratios, _KEPT * ratios)
        # The Lagrangian after the step. It is stationary in every variable, so it is far better than `fall`.
        terms = (self._is_count - new_ratios) * (level + change) + counts * np.log(ratios)
        least = (terms - 0.5 * softness * np.square(new_ratios)).sum(axis=1) + penalties[:, :gaussians].sum(
            axis=1
        )
        least += np.einsum("np,np->n", prior_gradient + 0.5 * curvature * step, step)
        done &= np.abs(nll - least) <= tolerance
        if not number and not self._warm:
            step[:, self._precision > 0] *= _FIRST_SHARE
        moved = np.where(held, x, np.clip(x + step, self._parameters.lower, self._parameters.upper))
        after = _Iterates(moved, means, ratios, scale, moved - x, pull, secant, nll, damping)
        profile_slope = self._with_others(prior_gradient + pull, self._is_count * (1 - new_ratios), 1)
        point = np.where(done[:, None], self._on_bounds(after, counts, held), x) if done.any() else x
        return after, Minima(point, np.where(done, least, nll), profile_slope, done)

    def _first_counts(self, values: Array, counts: Array) -> tuple[Array, Array]:
        """ν and w. From a cold start w is 1, which makes the first step one of Fisher scoring."""
        means = np.where(self._is_count, np.maximum(values, 0.5 * _START_COUNT), values)
        return means, (counts + _START_COUNT) / (means + _START_COUNT) if self._warm else np.ones(means.shape)

    def _start_inside(self, scale: Array, means: Array, ratios: Array, weights: Array) -> Array:
        """Raise each distance to a bound to a part of its parameter's error, in place. Returns the scale."""
        scale, bounds = np.where(scale > 0, scale, 1), slice(self._first_bound, None)
        errors = scale[:, self._index[self._first_bound - self._first_aux :]] ** -0.5
        means[:, bounds] = np.maximum(means[:, bounds], 0.3 * errors)
        # A warm fit mostly frees the POI, which then often runs into its bound.
        ratios[:, bounds] = (1 if self._warm else _START_COUNT) / means[:, bounds]
        weights[:, bounds] = ratios[:, bounds] / means[:, bounds]
        return scale

    def _secant(self, now: _Iterates, pull: Array) -> Array:
        """The curvature that each systematic met in the last step, where many factors grow together."""
        memory = _SHORT_STEP**2 / np.maximum(self._precision, 1e-100)
        secant = ((pull - now.pull) * now.step + memory * now.secant) / (np.square(now.step) + memory)
        return np.minimum(np.maximum(secant, 0), _MOST_SECANT * self._precision)

    def _with_others(self, total: Array, by_count: Array, power: int) -> Array:
        """Add first or second derivatives in the entries beyond the bins to those in the parameters."""
        values = self._factor**power * by_count[:, self._first_aux :]
        # A parameter may have both bounds, and `+=` adds once for each index.
        for part in (slice(self._first_upper), slice(self._first_upper, None)):
            total[:, self._index[part]] += values[:, part]
        return total

    def _solve(
        self, hessian: Hessian, gradient: Array, x: Array, held: Mask, scale: Array
    ) -> tuple[Array, Array]:
        """The step, and the fall that it predicts."""
        lower, upper = self._parameters.lower, self._parameters.upper
        is_stopped = np.where(gradient > 0, x <= lower, x >= upper) & self._is_constrained
        still = held | is_stopped
        right = np.where(still, 0, -gradient)
        step, solved = hessian.solve(right, np.where(still, 1e100, 1e-10 * scale))
        step[still] = 0
        return step, np.where(solved, 0.5 * np.abs(np.einsum("np,np->n", right, step)), np.inf)

    def _on_bounds(self, at: _Iterates, counts: Array, held: Mask) -> Array:
        """With each parameter that a bound holds exactly on it."""
        x, others = at.x.copy(), slice(self._first_aux, None)
        stiffness = self._factor**2 * at.ratios[:, others] / at.means[:, others]
        is_holding = (stiffness > at.scale.take(self._index, axis=1)) & (counts[:, others] == 0)
        rows, entries = np.nonzero(is_holding & ~held.take(self._index, axis=1))
        x[rows, self._index[entries]] = np.maximum(self._origin, self._parameters.lower[self._index])[entries]
        return x
