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
from hepstat_cli.likelihood.formula_constraints import formula_term, without_formulas
from hepstat_cli.likelihood.joining import joined
from hepstat_cli.spec.config import FormulaConstraint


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
    if not free:
        return unfitted(list(inputs), "the joint model has no free parameter of interest")
    if joint.is_penalised:
        return unfitted(list(inputs), "the joint model is regularised")
    try:
        inputs = _each_constraint_once(inputs)
        return _compared(joint, free[0], inputs) if len(free) == 1 else _compared_in_all(joint, free, inputs)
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

    apart, own = _apart(common, [name], inputs)
    measured = {label: index for (_, label), index in own.items() if not apart.covariance.degenerate[index]}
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


def _compared_in_all(joint: Likelihood, pois: list[int], inputs: dict[str, Likelihood]) -> CombineResult:
    """Only the test: the degrees of freedom are those that the data determine apart, less those in common."""
    result = unfitted(
        list(inputs), "the joint model has several free parameters of interest; see 'hepstat fit'"
    )
    common = best_fit(with_bounds_for(joint, "unbounded", *pois), joint.observed)
    apart, own = _apart(common, [joint.parameters.names[poi] for poi in pois], inputs)
    dof = len(own) - apart.covariance.flat_directions - len(pois) + common.covariance.flat_directions
    if dof < 1 or joint.is_weighted:
        return result
    chi2 = max(2 * (common.nll - apart.nll), 0.0)
    return replace(result, chi2=chi2, dof=dof, p_value=agreement(chi2, dof))


def _apart(
    common: Minimum, pois: list[str], inputs: dict[str, Likelihood]
) -> tuple[Minimum, dict[tuple[str, str], int]]:
    """The fit in which each input has its own POIs; and their numbers, by name and input."""
    known, parts = dict(zip(common.likelihood.parameters.names, common.x.tolist(), strict=True)), []
    own: dict[tuple[str, str], str] = {}
    for label, each in inputs.items():
        own |= {(name, label): f"{name} of {label}" for name in pois if name in each.parameters.names}
        names = tuple(own.get((name, label), name) for name in each.parameters.names)
        parts.append(each.with_parameters(replace(each.parameters, names=names)))
    split = joined(parts, ())
    known |= {new: known[name] for (name, _), new in own.items()}
    numbers = {key: split.parameters.names.index(new) for key, new in own.items()}
    split = with_bounds_for(split, "unbounded", *numbers.values())
    return best_fit(split, split.observed, split.parameters.start_at(known)), numbers


def _each_constraint_once(inputs: dict[str, Likelihood]) -> dict[str, Likelihood]:
    """As in the joint model, a constraint on a formula that several inputs have is one measurement."""
    seen: set[FormulaConstraint] = set()
    kept = dict(inputs)
    for label, each in inputs.items():
        if term := formula_term(each):
            kept[label] = without_formulas(each, lambda spec: spec in seen)
            seen.update(term.specs)
    return kept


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
