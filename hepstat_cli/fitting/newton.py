"""Bounded Newton minimisation of a whole batch at once.

Steps use the cheap, positive Gauss–Newton Hessian while that makes progress, and then the exact
one. A row has converged when the fall that a full step predicts, gᵀH⁻¹g/2, is within the
tolerance and H is positive definite. That measure is in units of each parameter's own error.
"""

from functools import partial

import numpy as np
from msgspec import Struct

from hepstat_cli.fitting.batch_fits import Goal, Minima
from hepstat_cli.fitting.kinks import settle_on_kinks
from hepstat_cli.fitting.members import MemberSearch
from hepstat_cli.fitting.step import LONG, guarded_length, newton_step, stiffen_towards_bounds
from hepstat_cli.fitting.valleys import follow_valleys
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index, Mask

__all__ = ["Minima", "minimise"]

# On the predicted fall of −ln L. The last step is still taken, so the error left is far smaller.
PRECISE = 1e-9
QUICK = 2e-4
# A precise fit changes to the exact Hessian once the predicted fall is below this.
_HANDOVER = 2e-3
# A trial is brought back to an edge of positivity so often, if it is less than so many mean densities beyond.
_MOST_RETURNS, _FAR_BEYOND = 3, 10
# A density that a step lifts to this share of its mean has left the edge of positivity.
_OFF_EDGE = 1e-9
# A refused step runs along a narrow valley if its curvature is below this share of that of its parameters
# alone. It is corrected up to so often, with this many times that share as the damping.
_NARROW, _MOST_CORRECTIONS, _ACROSS = 1e-4, 2, 30


class Round(Struct, frozen=True):
    """So many Newton steps, with the exact Hessian or the Gauss–Newton one."""

    steps: int
    exact: bool
    # Free factors move in their logarithm, which straightens a valley where only their product matters.
    logarithmic: bool = False
    # Steps are kept short, and away from a yield of zero where that is impossible.
    guarded: bool = False
    # Steps follow the floor of a curved valley.
    bent: bool = False


# Each round gathers the rows that the last left unfinished, since a pass over few rows is dear.
ROUNDS = (
    Round(9, False),
    Round(30, False),
    Round(50, True),
    Round(80, True, logarithmic=True),
    Round(200, True),
)
# For binned shapes.
_BENT = Round(30, True, bent=True)
_BENT_ROUNDS = (ROUNDS[0], _BENT, *ROUNDS[1:])
# For toys of few unbinned events, whose Gauss–Newton Hessian is so rough that it takes dozens of steps.
FEW_EVENT_ROUNDS = (Round(6, True, guarded=True), Round(40, True, guarded=True), *ROUNDS[2:])

# For a fit with a parameter held on a kink.
_ON_KINK = Round(20, True)


def minimise(
    likelihood: Likelihood,
    data: Data,
    start: Array,
    held: Mask,
    precise: bool = True,
    tolerance: float | None = None,
    steps: int | None = None,
    rounds: tuple[Round, ...] = (),
) -> Minima:
    """Minimise from each row of `start` (n, P), keeping the parameters `held`, (P,) or (n, P).

    Unless `precise`, the exact Hessian is used only for rows that do not converge without it. A start
    at which the data are impossible is moved towards the nominal values; if that does not help, `nll`
    is infinite. With `steps`, the search ends after that many cheap ones. Envelopes take their best members.
    """
    fit = partial(_minimise, likelihood, precise=precise, tolerance=tolerance, steps=steps, rounds=rounds)
    if not likelihood.envelopes:
        return fit(data, start, held, None)
    return MemberSearch(fit, likelihood, data, start, held, finishes=not steps).result()


def _minimise(
    likelihood: Likelihood,
    data: Data,
    start: Array,
    held: Mask,
    ceiling: Array | None,
    precise: bool,
    tolerance: float | None,
    steps: int | None,
    rounds: tuple[Round, ...],
) -> Minima:
    parameters = likelihood.parameters
    held = np.broadcast_to(held, start.shape)
    x = np.where(held, start, np.minimum(np.maximum(start, parameters.lower), parameters.upper))
    found = Minima(x, np.full(len(x), np.inf), np.zeros(x.shape), np.zeros(len(x), dtype=bool))
    final = Goal(tolerance or (PRECISE if precise else QUICK), ceiling)
    shared = int((~parameters.per_bin).sum())
    confirmed = not precise
    # Rows in a narrow valley, whose curvature along it only the exact Hessian has.
    narrow = None if steps else np.zeros(len(x), dtype=bool)
    has_bends = any(term.has_bend for term in likelihood.terms)
    with np.errstate(all="ignore"):
        if has_bends and precise and likelihood.envelopes and not steps:
            # Members mostly start next to their minima, where the Gauss–Newton steps would be wasted.
            for batch in likelihood.batches(len(x), shared * shared):
                follow_valleys(likelihood, data, held, found, np.arange(len(x))[batch], _BENT.steps, final)
        is_confirmed = found.converged.copy()
        for kind in [Round(steps, False)] if steps else rounds or (_BENT_ROUNDS if has_bends else ROUNDS):
            if kind.exact and not confirmed:
                found.converged[:], confirmed = is_confirmed, True
            rows = np.flatnonzero(~found.converged & (kind.exact or narrow is None or ~narrow))
            goal, before = final if confirmed else Goal(_HANDOVER, ceiling), found.nll[rows]
            for batch in likelihood.batches(len(rows), kind.exact * shared * shared) if len(rows) else ():
                if kind.bent:
                    follow_valleys(likelihood, data, held, found, rows[batch], kind.steps, goal)
                else:
                    _descend(likelihood, data, held, found, rows[batch], kind, goal, narrow)
            if kind.exact and not kind.bent:
                found.converged[rows] |= final.is_lost(rows, before, found.nll[rows])
            if kind.exact and not (kind.guarded or kind.bent) and not found.converged.all():
                descend = partial(_descend, likelihood, kind=_ON_KINK, goal=Goal(final.tolerance))
                settle_on_kinks(likelihood, data, held, found, descend)
    return found


def _descend(
    likelihood: Likelihood,
    data: Data,
    held: Mask,
    found: Minima,
    rows: Index,
    kind: Round,
    goal: Goal,
    narrow: Mask | None = None,
) -> None:
    """Step the `rows` of `found` downhill, in place. Each pass evaluates one trial point per row."""
    data, held, x = data.take(rows), held[rows], found.x[rows]
    lower, upper = likelihood.parameters.lower, likelihood.parameters.upper
    factors = np.zeros(len(lower), dtype=bool)
    if kind.logarithmic:
        factors = (lower == 0) & (x > 0).all(axis=0)
        factors[likelihood.constraints.index] = False
        lower = np.where(factors, -np.inf, lower)
    nll, step, trial = np.full(len(rows), np.inf), np.zeros(x.shape), x
    # The share of `step` to try, and the slope of −ln L along it.
    length, descent = np.ones(len(rows)), np.zeros(len(rows))
    # Levenberg–Marquardt damping, for rows on which Gauss–Newton overshoots; and the last predicted fall.
    damping, last_fall = np.zeros(len(rows)), np.full(len(rows), np.inf)
    # How often the trial has been brought back from beyond an edge of positivity.
    returns = np.zeros(len(rows), dtype=np.intp)
    for number in range(kind.steps):
        at = likelihood.derivatives(trial, data, kind.exact)
        # Rounding in the sum must not block the last, tiny steps.
        accepted = at.nll < nll + 1e-4 * length * descent + 1e-12 * (10 + np.abs(at.nll))
        is_narrow = np.zeros(len(rows), dtype=bool)
        if narrow is not None and not kind.guarded and not accepted.all():
            scale = at.hessian.scale()
            flatness = -descent / np.einsum("np,np->n", scale, step * step)
            is_narrow = ~accepted & np.isfinite(at.nll) & (flatness < _NARROW) & (not at.edges)
            if kind.exact:
                # The valley bends, so the trial has climbed its side. A damped step leads straight back down.
                is_narrow &= returns < _MOST_CORRECTIONS
                at.hessian.diagonal += np.where(is_narrow, _ACROSS * flatness, 0.0)[:, None] * scale
            else:
                narrow[rows[is_narrow]] = True
        if not kind.exact and ((length < 1) | (damping > 0)).any():
            relaxed = np.where(damping > 0.1, damping / 3, 0)
            damping = np.where(accepted, np.where(length < 1, np.maximum(5 * damping, 2), relaxed), damping)
            at.hessian.diagonal *= 1 + damping[:, None]
        if kind.guarded:
            scale = stiffen_towards_bounds(at, trial, (lower, upper))
        if kind.logarithmic:
            at.hessian.diagonal[:, factors] += (at.gradient / trial)[:, factors]
        # A step along a curved edge, or across one, ends beyond it. It is judged after a further step back
        # to the edge: a second-order correction (Nocedal and Wright, Numerical Optimization, §15.6).
        beyond = -sum((edge.heights.min(axis=1) for edge in at.edges), np.zeros(len(x)))
        back = ~accepted & (returns < _MOST_RETURNS) & (beyond > 0) & (beyond < _FAR_BEYOND)
        back |= is_narrow & kind.exact
        new_step, fall, at_minimum = newton_step(at, trial, held, (lower, upper), kind.exact, accepted | back)
        back &= np.isfinite(fall) & (not kind.logarithmic)
        returns = (returns + 1) * back
        accepted &= np.isfinite(fall)
        fall *= 1 + damping
        new_descent = np.einsum("np,np->n", at.gradient, new_step)
        if accepted.all():
            x, nll, step, descent, length = trial, at.nll, new_step, new_descent, np.ones(len(rows))
        else:
            length = np.where(accepted, 1.0, np.where(back, length, _shorter(length, descent, at.nll - nll)))
            # Where −ln L is a straight line, only the edge ends a step, which is then far too long.
            step = step / np.where(beyond < _FAR_BEYOND, 1, beyond)[:, None]
            descent = descent / np.where(beyond < _FAR_BEYOND, 1, beyond)
            x, step = np.where(accepted[:, None], trial, x), np.where(accepted[:, None], new_step, step)
            nll, descent = np.where(accepted, at.nll, nll), np.where(accepted, new_descent, descent)
            if (lost := np.isinf(nll)).any():
                step[lost] = (_fallback_start(likelihood, number) - x)[lost]
                length[lost] = 0 if number > 3 else 1
        if kind.guarded:
            length = np.where(accepted, guarded_length(trial, new_step, scale, (lower, upper)), length)
        trial, last = x + length[:, None] * step, trial
        trial[back] = last[back] + new_step[back]
        if kind.logarithmic:
            trial[:, factors] = (x * np.exp(np.clip(trial / x - 1, -20, 20)))[:, factors]
        trial = np.where(held, x, np.minimum(np.maximum(trial, lower), upper))

        tolerance = goal.at(rows, nll)
        done = accepted & (fall <= tolerance) & at_minimum
        # A small step may be the one that leaves a wall, so there it takes two in a row.
        done &= ~at.at_wall | (last_fall <= tolerance)
        for edge in at.edges:
            # Nor is it a minimum where the step leads off an edge.
            done &= (edge.heights + (new_step[:, None] @ edge.slopes)[:, 0] < _OFF_EDGE).all(axis=1)
        last_fall = np.where(accepted, fall, last_fall)
        if (leaving := done | (length < 1e-13) | (is_narrow & (not kind.exact))).any():
            # A logarithmic step can be long even when it gains nothing, so it is not taken unchecked.
            finish = done & (not kind.logarithmic)
            if (is_long := np.abs(trial - x) > LONG * (1 + np.abs(x)))[done].any():
                # Nor is one where a formula is flat, as a square is at zero, or along a member's plateau.
                members = likelihood.envelopes.optional if likelihood.envelopes else False
                finish &= ~(is_long & (likelihood.in_curved_formulas | members)).any(axis=1)
            found.x[rows[leaving]] = np.where(finish[leaving, None], trial[leaving], x[leaving])
            found.nll[rows[leaving]] = (nll - np.fmin(-0.5 * descent, fall) * finish)[leaving]
            found.gradient[rows[leaving]] = at.gradient[leaving]
            found.converged[rows[leaving]] = done[leaving]
            if leaving.all():
                return
            stay = np.flatnonzero(~leaving)
            data = data.take(stay)
            rows, held, x, trial, step = rows[stay], held[stay], x[stay], trial[stay], step[stay]
            nll, length, descent = nll[stay], length[stay], descent[stay]
            damping, last_fall, returns = damping[stay], last_fall[stay], returns[stay]
    found.x[rows], found.nll[rows] = x, nll


def _shorter(length: Array, descent: Array, rise: Array) -> Array:
    """After a rejected trial: the minimum of the parabola through what is known, within limits."""
    shrink = -0.5 * length * descent / (rise - length * descent)
    least = np.where(length < 0.1, 0.1, 0.3)
    return length * np.where(np.isfinite(rise), np.fmin(np.fmax(shrink, least), 0.5), 0.4)


def _fallback_start(likelihood: Likelihood, attempt: int) -> Array:
    """The nominal values; at later attempts moved off their lower bounds, then with next to no signal."""
    parameters = likelihood.parameters
    start = parameters.start + (0, 1e-3, 1, 0)[min(attempt, 3)] * (
        parameters.start <= parameters.lower + 1e-9
    )
    if attempt >= 3:
        start[list(parameters.pois)] = 1e-6
    return start
