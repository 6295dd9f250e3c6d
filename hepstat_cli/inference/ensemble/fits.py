"""Fast fits to a batch of toys."""

import numpy as np

from hepstat_cli.fitting.newton import FEW_EVENT_ROUNDS, QUICK, Minima, minimise
from hepstat_cli.fitting.primal_dual import fit_templates
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.templates.linearised import poisson_templates
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.covariance import STIFF

_FEW_PARAMETERS = 8
# On the same toys, this gives a limit of the ATLAS likelihood 2l2j 0.4% above that of tighter fits.
_LOOSEST = 0.03
# With more bins, and no systematics that span them, Newton's cheaper steps beat the fewer primal-dual ones.
_FEW_BINS = 8


def toy_tolerance(likelihood: Likelihood) -> float:
    """For a test's fits. It grows with the parameters that span bins, since those blur the ties anyway."""
    return min(QUICK * max(likelihood.shared_parameters / _FEW_PARAMETERS, 1) ** 2, _LOOSEST)


def fit_toys(
    likelihood: Likelihood, data: Data, start: Array, held: Mask, tolerance: float = QUICK, cold: bool = False
) -> Minima:
    """Fast fits from `start`: one point (P,), or (n, P), from earlier fits to the same data unless `cold`.

    Those that fail are tried again from two other points.
    """
    counts, is_one = likelihood.counts, start.ndim == 1
    first = start = np.tile(start, (len(data), 1)) if is_one else start
    is_plain = likelihood.data_points > _FEW_BINS and not _has_systematics(likelihood, held)
    if poisson_templates(likelihood.terms) and not is_plain and not held.all():
        fits = fit_templates(likelihood, data, start, held, tolerance, not (is_one or cold))
        if len(rows := np.flatnonzero(~fits.converged)):
            fits.replace(rows, minimise(likelihood, data.take(rows), fits.x[rows], held, False, tolerance))
    else:
        likelihood, data = likelihood.prepared(start, data)
        if counts and is_one and data is not likelihood.observed:
            batches = likelihood.batches(len(data))
            first = np.concatenate(
                [_scoring_step(likelihood, data.take(rows), start[0], held) for rows in batches]
            )
        is_few = any(term.has_few_events(own) for term, own in likelihood.shares(data))
        rounds = FEW_EVENT_ROUNDS if is_few else ()
        fits = minimise(likelihood, data, first, held, False, tolerance, rounds=rounds)
    parameters = likelihood.parameters
    # A factor at its bound of zero may make a toy impossible, so both other starts keep off the bounds.
    margin = np.minimum(1e-2, 0.1 * (parameters.upper - parameters.lower))
    nominal = np.clip(parameters.start, parameters.lower + margin, parameters.upper - margin)
    for share in (0.5, 1.0):
        rows = np.flatnonzero(~fits.converged)
        if not len(rows):
            break
        other = np.where(held, start[rows], share * nominal + (1 - share) * start[rows])
        fits.replace(rows, minimise(likelihood, data.take(rows), other, held))
    return fits


def _has_systematics(likelihood: Likelihood, held: Mask) -> bool:
    """Whether a Gaussian nuisance that spans bins is free. Without, one scoring step all but ends a fit."""
    return not (likelihood.parameters.per_bin | held)[..., likelihood.constraints.gaussian].all()


def _scoring_step(likelihood: Likelihood, data: Data, point: Array, held: Mask) -> Array:
    """One step of Fisher scoring from `point` for each toy: Newton's, with the expected Hessian.

    For counts this all but solves per-bin parameters, and an empty bin cannot throw it onto a bound.
    """
    parameters, x = likelihood.parameters, np.tile(point, (len(data), 1))
    at = likelihood.derivatives(x, data, exact=False)
    expected = likelihood.derivatives(x[:1], likelihood.expected(x[:1]), exact=False).hessian
    with np.errstate(all="ignore"):
        shift = np.where(held, STIFF, 1e-9) * np.where(expected.scale() > 0, expected.scale(), STIFF)
        step, solved = expected.take(np.zeros(len(x), dtype=np.intp)).solve(
            np.where(held, 0, -at.gradient), shift
        )
    step = np.where(held | ~(solved & np.isfinite(at.nll))[:, None], 0, step)
    below, above = np.minimum(parameters.lower - point, 0), np.maximum(parameters.upper - point, 0)
    if not _has_systematics(likelihood, held):
        return x + np.clip(step, 0.9 * below, 0.9 * above)
    # Yields are far from linear in most systematics, so there the best of a few lengths is taken.
    least = at.nll
    for share in (1, 0.5, 0.2):
        trial = point + np.clip(share * step, 0.7 * below, 0.7 * above)
        nll = likelihood.nll(trial, data)
        x[nll < least], least = trial[nll < least], np.minimum(nll, least)
    return x
