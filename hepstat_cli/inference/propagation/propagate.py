"""Formulas of measurements: V_y = J·V·Jᵀ to first order, checked against each one's profile interval."""

import math
from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.propagate import PropagatedQuantity, PropagateResult
from hepstat_cli.errors import InputError, NoResultError, UsageError, listed, option
from hepstat_cli.inference.averages.correlations import require_stated
from hepstat_cli.inference.fit.derive import covariance_fields
from hepstat_cli.inference.propagation.region import OneSigmaRegion
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.spec.measurements import Measurements
from hepstat_cli.syntax.formula import Formula

MOST_USED, MOST_FORMULAS = 1000, 200
# A side may differ from the first-order one by this share of the error. For a parabola, the second-order
# term of the standard deviation is then half the first, which is where a fit's derived quantities warn.
_CURVED = 0.35
# Rounding can move a formula by about this share of the numbers in it.
_ROUNDING = 1e-13


def propagate(measurements: Measurements, formulas: dict[str, Formula]) -> PropagateResult:
    """Each formula with its errors, and their correlation. One may use those before it."""
    if len(formulas) > MOST_FORMULAS:
        raise UsageError(f"{len(formulas)} formulas are more than the limit of {MOST_FORMULAS}")
    needs = _needs(formulas, measurements.names)
    inputs = measurements.only(set().union(*needs.values()))
    if len(inputs.names) > MOST_USED:
        raise InputError(f"the formulas use {len(inputs.names)} inputs, more than the limit of {MOST_USED}")
    require_stated(inputs)
    quantities = {}
    for name, needed in needs.items():
        chain = {key: formula for key, formula in formulas.items() if key in needed or key == name}
        quantities[name] = _quantity(name, chain, inputs.only(needed))
    shifts = {name: each.shifts for name, each in quantities.items() if each.shifts is not None}
    rows = np.array([[row.get(name, 0.0) for name in inputs.names] for row in shifts.values()])
    total = sum(_covariances(inputs).values(), np.zeros((len(inputs.names),) * 2))
    errors = np.sqrt(np.diag(total))
    jacobian = rows.reshape(len(shifts), len(errors)) / np.where(errors > 0, errors, 1)
    fields = covariance_fields(list(shifts), jacobian @ total @ jacobian.T)
    return PropagateResult(quantities=quantities, **fields)


def _needs(formulas: dict[str, Formula], names: list[str]) -> dict[str, set[str]]:
    """For each formula, the inputs and the earlier formulas that it rests on."""
    copies, needs = Counter(names), dict[str, set[str]]()
    for name, formula in formulas.items():
        place = option("derive", name)
        if name in copies and formula.names != (name,):
            raise UsageError("an input has this name", "choose another", place)
        for used in formula.names:
            if used not in copies and used not in needs:
                raise UsageError(f"there is no input {used!r}", f"the inputs are {listed(copies)}", place)
            if copies[used] > 1:
                raise UsageError(f"{copies[used]} inputs are called {used!r}", "combine them first", place)
        needs[name] = {*formula.names}.union(*(needs.get(used, ()) for used in formula.names))
    return needs


def _covariances(inputs: Measurements) -> dict[str, Array]:
    """By source, with the two sides of an error averaged."""
    found = {}
    for source in inputs.sources:
        signed = source.sign * source.mean_size(inputs.values)
        found[source.name] = source.correlation_matrix() * signed * signed[:, None]
    return found


def _evaluated(chain: dict[str, Formula], inputs: Measurements, shifts: Array) -> tuple[Array, Array]:
    """The last formula (rows,) and its slopes (rows, n), with the inputs shifted. Constants have no slope."""
    known: dict[str, Any] = dict(zip(inputs.names, (inputs.values + shifts).T, strict=True))
    for number in np.flatnonzero(np.any([source.present for source in inputs.sources], axis=0)).tolist():
        known[inputs.names[number]] = Dual.variable(known[inputs.names[number]], number, curved=False)
    for name, formula in chain.items():
        last = Dual.of(formula(known))
        known.setdefault(name, last)
    slopes = np.zeros(shifts.shape)
    for number, slope in last.first.items():
        slopes[:, number] = slope
    return last.value + np.zeros(len(shifts)), slopes


@np.errstate(all="ignore")
def _quantity(name: str, chain: dict[str, Formula], inputs: Measurements) -> PropagatedQuantity:
    (value,), (slope,) = _evaluated(chain, inputs, np.zeros((1, len(inputs.names))))
    if not math.isfinite(value):
        cause = f"{chain[name].text} is not finite at the measured values"
        raise NoResultError(cause, place=option("derive", name))

    def response(shifts: Array) -> tuple[Array, Array]:
        values, slopes = _evaluated(chain, inputs, shifts)
        return values - value, slopes

    region = OneSigmaRegion(inputs)
    # Adding zero turns −0 into 0.
    sides = np.array([region.reach(response, side) for side in (1, -1)]) + 0.0
    quantity = _first_order(chain[name].text, float(value), slope, inputs, region)
    if quantity.error is not None:
        departure = np.abs(sides - (quantity.plus, quantity.minus)).max()
        if departure <= _ROUNDING * (abs(value) + np.abs(slope) @ np.abs(inputs.values)):
            return quantity
        if departure <= _CURVED * min(quantity.error, sides.mean()):
            return replace(quantity, plus=float(sides[0]), minus=float(sides[1]))
    plus, minus = (side if math.isfinite(side) else None for side in sides.tolist())
    error = None if plus is None or minus is None else (plus + minus) / 2
    reason = "the formula is far from linear within the errors, so only its profile interval holds"
    if error is None:
        reason = "the formula has no bound within the errors of its inputs"
    journal.warn("nonlinear-formula", f"{name}: {reason}")
    return replace(_bare(chain[name].text, float(value)), error=error, plus=plus, minus=minus, reason=reason)


def _first_order(
    text: str, value: float, slope: Array, inputs: Measurements, region: OneSigmaRegion
) -> PropagatedQuantity:
    """The errors of the formula's tangent, if it has one."""
    if not np.isfinite(slope).all():
        return _bare(text, value)
    covariances = _covariances(inputs)
    total = sum(covariances.values(), np.zeros((len(slope),) * 2))
    parts, shifts = slope * (total @ slope), slope * np.sqrt(np.diag(total))
    # What is left where correlated errors cancel is rounding.
    variance = float(parts.sum()) * bool(parts.sum() > 1e-15 * (shifts @ shifts))
    plus = minus = math.sqrt(variance)
    if not region.is_symmetric:
        plus, minus = (region.reach(lambda d: (d @ slope, slope + 0 * d), side) for side in (1, -1))
    shares = parts / variance if variance else np.zeros(len(parts))
    return PropagatedQuantity(
        formula=text,
        value=value,
        error=(plus + minus) / 2,
        plus=plus,
        minus=minus,
        is_linear=True,
        shifts=dict(zip(inputs.names, shifts.tolist(), strict=True)),
        shares=dict(zip(inputs.names, shares.tolist(), strict=True)),
        breakdown={key: math.sqrt(abs(slope @ each @ slope)) for key, each in covariances.items()},
    )


def _bare(text: str, value: float) -> PropagatedQuantity:
    absent = dict.fromkeys(("error", "plus", "minus", "shifts", "shares", "breakdown"))
    return PropagatedQuantity(formula=text, value=value, is_linear=False, **absent)
