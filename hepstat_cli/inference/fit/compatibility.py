"""How well the inputs of a joint model agree: one parameter of interest for all, against one for each.

Twice the logarithm of that likelihood ratio follows χ², with one degree of freedom fewer than there are
inputs. Nuisance parameters stay shared in both fits, and the POI has no bounds in either.
"""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.combine import CombinedInput, CombineResult
from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.inference.averages.average import agreement, headline
from hepstat_cli.inference.poi import is_cornered, with_bounds_for
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.joining import joined


def unfitted(labels: list[str], reason: str) -> CombineResult:
    """The result of a joint model without numbers, and why it has none."""
    missing: Any = None
    return CombineResult(
        method="joint-likelihood",
        **headline(None),
        **dict.fromkeys(["chi2", "dof", "p_value", "scale_factor"], missing),
        reason=reason,
        observables=[],
        inputs=[_absent(label, reason) for label in labels],
    )


def compatibility(joint: Likelihood, inputs: dict[str, Likelihood]) -> CombineResult:
    """The joint fit, and each input's own value of the POI. A fit that fails leaves the numbers null."""
    parameters = joint.parameters
    if not joint.has_data:
        return unfitted(list(inputs), "the models have no data")
    free = [poi for poi in parameters.pois if not parameters.fixed[poi]]
    if len(free) != 1:
        how_many = "several free parameters" if free else "no free parameter"
        return unfitted(list(inputs), f"the joint model has {how_many} of interest")
    try:
        return _compared(joint, free[0], inputs)
    except NoResultError as error:
        journal.warn("no-compatibility", f"the inputs could not be compared: {error}")
        return unfitted(list(inputs), str(error))


def _compared(joint: Likelihood, poi: int, inputs: dict[str, Likelihood]) -> CombineResult:
    name, reasons = joint.parameters.names[poi], ["weights, breakdown and scale factor belong to averages"]
    best = best_fit(with_bounds_for(joint, "opened", poi), joint.observed)
    has_error = not (best.at_bound[poi] or best.covariance.degenerate[poi] or is_cornered(best))
    error = float(best.covariance.errors[poi]) if has_error else None
    reasons += [] if error else [f"{name} has no Hessian error here; see 'hepstat fit'"]
    common = best_fit(with_bounds_for(joint, "unbounded", poi), joint.observed, best.x)

    own = {label: f"{name} of {label}" for label, each in inputs.items() if name in each.parameters.names}
    split = joined([_with_name(each, name, own.get(label)) for label, each in inputs.items()], ())
    number = {each: index for index, each in enumerate(split.parameters.names)}
    known = dict(zip(joint.parameters.names, common.x.tolist(), strict=True))
    start = np.array([known.get(each, common.x[poi]) for each in number])
    split = with_bounds_for(split, "unbounded", *(number[each] for each in own.values()))
    apart = best_fit(split, split.observed, start)

    degenerate = apart.covariance.degenerate
    measured = {label: number[each] for label, each in own.items() if not degenerate[number[each]]}
    found, dof = _inputs(apart, measured), len(measured) - 1
    chi2 = max(2 * (common.nll - apart.nll), 0.0) if dof > 0 and not joint.is_weighted else None
    if chi2 is None:
        reasons.append("weighted events give no χ²" if dof > 0 else f"fewer than two inputs measure {name}")
    return replace(
        unfitted([], "; ".join(reasons)),
        value=float(best.x[poi]),
        error=error,
        plus=error,
        minus=error,
        chi2=chi2,
        dof=None if chi2 is None else dof,
        p_value=None if chi2 is None else agreement(chi2, dof),
        inputs=[found.get(label) or _absent(label, f"it does not determine {name}") for label in inputs],
    )


def _with_name(likelihood: Likelihood, old: str, new: str | None) -> Likelihood:
    names = tuple(new if new and name == old else name for name in likelihood.parameters.names)
    return likelihood.with_parameters(replace(likelihood.parameters, names=names))


def _absent(label: str, reason: str) -> CombinedInput:
    return CombinedInput(name=label, value=None, plus=None, minus=None, pull=None, reason=reason)


def _inputs(apart: Minimum, measured: dict[str, int]) -> dict[str, CombinedInput]:
    """Each input's own POI. Pulls are from the best linear average of these, given their covariance."""
    at = np.array(list(measured.values()), dtype=np.intp)
    values, errors = apart.x[at], apart.covariance.errors[at]
    if not measured or is_cornered(apart) or apart.at_bound[at].any():
        reason = "no error: a bin without events bounds the fit"
        return {
            label: replace(_absent(label, reason), value=float(apart.x[i])) for label, i in measured.items()
        }
    correlation = apart.covariance.between(at, at) / errors / errors[:, None]
    weights = np.linalg.lstsq(correlation, 1 / errors)[0] / errors
    mean, found = weights @ values / weights.sum(), {}
    for label, value, error in zip(measured, values.tolist(), errors.tolist(), strict=True):
        left = error**2 - 1 / weights.sum()
        pull = float(value - mean) / math.sqrt(left) if left > 1e-9 * error**2 else None
        why = "no pull: it alone decides the result" if pull is None else None
        found[label] = CombinedInput(name=label, value=value, plus=error, minus=error, pull=pull, reason=why)
    return found
