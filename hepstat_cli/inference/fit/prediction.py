"""How well the parameters of interest agree with a prediction, all together.

q = −2 ln(L at the prediction / L at the best fit), with the nuisances profiled in both. By Wilks' theorem
it follows χ², with a degree of freedom for each combination of the POIs that the data determine. That needs
enough events, no bounds, and yields that are linear in the POIs (Bernlochner et al., arXiv:2207.01350).
Otherwise p comes from toys at the prediction. Regularisation is left out, since it is no measurement.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hepstat_cli import journal
from hepstat_cli.document.results.fit import Compatibility
from hepstat_cli.errors import NoResultError, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.minimum import ImpossibleDataError, Minimum
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.poi import is_cornered, with_bounds_for
from hepstat_cli.likelihood import Data, Likelihood, Parameters
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.tails import log_chi2_sf

# Toys are drawn unasked in a model of up to this `Likelihood.size`.
LARGEST_FOR_TOYS, TOYS = 2000, 1000
# A POI that rests on N events raises the mean of q by 1/(6N) (Bartlett's correction), here by under 2%.
FEWEST_EVENTS = 10


def nominal_prediction(parameters: Parameters) -> dict[str, float]:
    """The nominal values of several POIs, if each is 1, as for a strength, or 0. Others are only starts."""
    free = [index for index in parameters.pois if not parameters.fixed[index]]
    if len(free) < 2 or parameters.guessed[free].any() or not np.isin(parameters.start[free], (0, 1)).all():
        return {}
    return {parameters.names[index]: float(parameters.start[index]) for index in free}


def compatibility_with(best: Minimum, at: dict[str, float], toys: ToyPlan | None) -> Compatibility:
    """The test of the values `at`. Other POIs are profiled. A fit that fails leaves the numbers null."""
    unknown = partial(Compatibility, at=at, chi2=None, dof=len(at), p_value=None)
    if best.likelihood.is_weighted:
        return unknown(reason="weighted events give no χ²")
    try:
        # These fits are not the one that is reported, and neither are their warnings.
        with journal.keeping():
            free, null = _fits(best, at)
        return _tested(free, null, at, toys)
    except ImpossibleDataError:
        return unknown(reason="the data are impossible at the prediction")
    except NoResultError as error:
        return unknown(reason=error.cause)


def _fits(best: Minimum, at: dict[str, float]) -> tuple[Minimum, Minimum]:
    """The free fit without regularisation, and that at the prediction."""
    likelihood = best.likelihood
    if likelihood.is_penalised:
        from hepstat_cli.likelihood.formula_constraints import without_formulas

        likelihood = without_formulas(likelihood, lambda each: each.penalty)
    parameters = likelihood.parameters
    indices = [parameters.index(name) for name in at]
    for index in indices:
        if parameters.fixed[index]:
            raise NoResultError(f"{parameters.names[index]} is fixed")
    likelihood, start = with_bounds_for(likelihood, "opened", *indices), best.x.copy()
    start[indices] = list(at.values())
    if ((start < likelihood.parameters.lower) | (start > likelihood.parameters.upper))[indices].any():
        raise NoResultError("the prediction is outside the range of a parameter")
    null = best_fit(likelihood, likelihood.observed, start, parameters.holding(*indices))
    if best.likelihood.is_penalised or best.at_bound[indices].any() or null.nll < best.nll:
        deeper = null.x if null.nll < best.nll and not best.likelihood.is_penalised else best.x
        best = best_fit(likelihood, likelihood.observed, deeper)
    return best, null


def _tested(free: Minimum, null: Minimum, at: dict[str, float], toys: ToyPlan | None) -> Compatibility:
    likelihood, tested = null.likelihood, null.held & ~free.held
    known = partial(Compatibility, at=at, dof=_determined(free, null, tested))
    doubt = _doubt(null, tested)
    if not doubt and not toys:
        if (lifted := _without_bounds(free, tested)) is not None:
            dof = _determined(lifted, null, tested)
            q = max(2 * (null.nll - lifted.nll), 0.0)
            if dof < 1:
                return known(chi2=q, dof=0, p_value=None, reason="the data determine none of the parameters")
            return known(chi2=q, dof=dof, p_value=math.exp(log_chi2_sf(q, dof)))
        doubt = "a bin without events bounds the fit"
    q = max(2 * (null.nll - free.nll), 0.0)
    if not toys and likelihood.size > LARGEST_FOR_TOYS:
        return known(chi2=q, p_value=None, reason=f"{doubt}, so p needs {option('toys')}")
    return _by_toys(null, toys or ToyPlan(count=TOYS), partial(known, chi2=q, reason=doubt or None), q)


def _determined(free: Minimum, null: Minimum, tested: Mask) -> int:
    """How many combinations of the tested parameters the data determine."""
    flat = free.inverse_hessian.flat_directions - null.inverse_hessian.flat_directions
    return int(tested.sum()) - max(flat, 0)


def _without_bounds(free: Minimum, tested: Mask) -> Minimum | None:
    """The free fit with the POIs' bounds lifted, if it has a proper minimum."""
    if free.at_bound[tested].any():
        lifted = with_bounds_for(free.likelihood, "unbounded", *np.flatnonzero(tested).tolist())
        try:
            with journal.keeping():
                free = best_fit(lifted, free.data, free.x)
        except NoResultError:
            return None
    return None if is_cornered(free) or free.at_bound[tested].any() else free


@np.errstate(all="ignore")
def _doubt(null: Minimum, tested: Mask) -> str:
    """Why q would not follow χ², if it would not. This is judged on the data that the prediction expects.

    Along a POI that rests on N events, the rises of −ln L at ±t errors differ by 2t/(3√N) of their sum.
    """
    likelihood, x, indices = null.likelihood, null.x, np.flatnonzero(tested)
    if likelihood.in_curved_formulas[indices].any():
        return "the yields are not linear in the parameters"
    asimov, step = likelihood.expected(x[None]), 0.1
    centre = likelihood.derivatives(x[None], asimov, exact=False)
    errors = centre.hessian.scale()[0, indices] ** -0.5
    moves = (step * errors[:, None] * (indices[:, None] == np.arange(len(x))))[np.isfinite(errors)]
    points = x + np.concatenate([moves, -moves])
    rises = np.concatenate(
        [[], *(likelihood.nll(points[rows], asimov) for rows in likelihood.batches(len(points)))]
    )
    above, below = (rises - centre.nll).reshape(2, -1)
    inverse_events = np.square(1.5 * (below - above) / (below + above) / step)
    return "" if inverse_events.sum() <= len(moves) / FEWEST_EVENTS else "there are few events"


def _by_toys(null: Minimum, plan: ToyPlan, known: Callable[..., Compatibility], q: float) -> Compatibility:
    from hepstat_cli.inference.ensemble.loop import Ensemble, gathered
    from hepstat_cli.inference.ensemble.rivals import rival_points
    from hepstat_cli.inference.ensemble.sources import ModelToys
    from hepstat_cli.inference.fit.goodness import toy_p_value

    ensemble = Ensemble(null.likelihood, plan)
    measure = partial(_statistic, null.x, null.held, rival_points(null.likelihood, null.x))
    found = gathered(ensemble.run(ModelToys(null.x[None]), measure, plan.count or 0, "compatibility"))
    ensemble.report()
    return known(**toy_p_value(found.values, q))


def _statistic(start: Array, held: Mask, rivals: Array, likelihood: Likelihood, data: Data) -> Array:
    from hepstat_cli.inference.ensemble.rivals import deepest_toy_fits

    free = deepest_toy_fits(likelihood, data, start, likelihood.parameters.fixed, rivals)
    null = deepest_toy_fits(likelihood, data, start, held, rivals)
    return np.where(free.converged & null.converged, np.maximum(2 * (null.nll - free.nll), 0), np.nan)
