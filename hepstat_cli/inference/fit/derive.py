"""Errors of formulas of fitted parameters, to first order: V_y = J·V·Jᵀ."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.document.results.derived import DerivedQuantities, DerivedQuantity, EigenVariation
from hepstat_cli.errors import NoResultError, UsageError, listed, option
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.fitting.regions import undetermined
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.syntax.formula import Formula

# A second-order term beyond this share of the first-order error is worth a warning.
CURVED = 0.5


class Requested(Struct, frozen=True):
    """The `formulas` to report. One may use those before it, and the model's own `definitions`."""

    formulas: dict[str, Formula]
    definitions: dict[str, Formula] = {}

    def values(self, known: dict[str, Any]) -> dict[str, Any]:
        """Given every parameter's value: numbers, arrays or dual numbers."""
        names, known, found = list(known), dict(known), {}
        for name, formula in self.definitions.items():
            if all(each in known for each in formula.names):
                known[name] = formula(known)
        for name, formula in self.formulas.items():
            place = option("derive", name)
            if unknown := [each for each in formula.names if each not in known]:
                raise UsageError(
                    f"the model has no parameter {unknown[0]!r}", f"it has {listed(names)}", place
                )
            if name in known and formula.names != (name,):
                raise UsageError("a parameter has this name", "choose another", place)
            found[name] = formula(known)
            known.setdefault(name, found[name])
        return found

    def duals(self, names: Sequence[str], x: Array) -> dict[str, Dual]:
        """With their derivatives, at the best fit `x`."""
        known = {name: Dual.variable(x[number], number) for number, name in enumerate(names)}
        duals = {name: Dual.of(value) for name, value in self.values(known).items()}
        for name in (name for name, dual in duals.items() if not math.isfinite(dual.value)):
            cause = f"{self.formulas[name].text} is not finite at the best fit"
            raise NoResultError(cause, place=option("derive", name))
        return duals


def derive(requested: Requested, best: Minimum) -> DerivedQuantities:
    """The formulas at the best fit."""
    names, covariance = best.likelihood.parameters.names, best.covariance
    duals = requested.duals(names, best.x)
    unknown = covariance.degenerate | best.at_bound | undetermined(best.likelihood)
    used = np.array(sorted({i for dual in duals.values() for i in dual.first}), dtype=np.intp)
    among_used = covariance.between(used, used)
    quantities, slopes = {}, {}
    for name, dual in duals.items():
        slope = np.array([dual.first.get(int(i), 0.0) for i in used], dtype=float)
        reason = _without_error(slope, [names[i] for i in used], unknown[used])
        error = None if reason else math.sqrt(max(slope @ among_used @ slope, 0.0))
        if error is not None and _is_curved(dual, used.tolist(), among_used, error):
            error, reason = None, "the formula is far from linear within the errors"
            journal.warn("nonlinear-formula", f"{name} has no error: it is far from linear within the errors")
        value, text = float(dual.value), requested.definitions.get(name, requested.formulas[name]).text
        quantities[name] = DerivedQuantity(formula=text, value=value, error=error, reason=reason)
        if error is not None:
            slopes[name] = slope
    jacobian = np.array(list(slopes.values())).reshape(len(slopes), len(used))
    fields = covariance_fields(list(slopes), jacobian @ among_used @ jacobian.T)
    return DerivedQuantities(quantities=quantities, **fields)


def covariance_fields(names: list[str], matrix: Array) -> dict[str, Any]:
    """What a result says of the covariance of some quantities."""
    errors = np.sqrt(np.maximum(np.diag(matrix), 0))
    unit = np.where(errors > 0, errors, 1.0)
    scaled = matrix / unit / unit[:, None]
    variations = [dict(zip(names, shifts.tolist(), strict=True)) for shifts in _variations(scaled, unit)]
    correlation = np.clip(scaled, -1, 1)
    np.fill_diagonal(correlation, 1.0)
    return {
        "names": names,
        "covariance": matrix.tolist(),
        "correlation": correlation.tolist(),
        "variations": [EigenVariation(shifts=each) for each in variations],
    }


def _without_error(slope: Array, names: list[str], degenerate: Mask) -> str | None:
    if not np.isfinite(slope).all():
        return "the formula has no derivative at the best fit"
    if loose := [name for name, moves in zip(names, (slope != 0) & degenerate, strict=True) if moves]:
        return f"at a bound, or not determined by the data: {listed(loose)}"
    return None


def _is_curved(dual: Dual, used: list[int], covariance: Array, error: float) -> bool:
    """For Gaussian parameters the next term of the variance is ½·tr(H·V·H·V)."""
    hessian = np.zeros_like(covariance)
    for (i, j), term in dual.second.items():
        hessian[used.index(i), used.index(j)] = hessian[used.index(j), used.index(i)] = term
    with np.errstate(all="ignore"):
        product = hessian @ covariance
        second_order = 0.5 * float((product * product.T).sum())
    return not second_order <= (CURVED * error) ** 2 + (1e-12 * float(dual.value)) ** 2


def _variations(correlation: Array, errors: Array) -> list[Array]:
    """Eigenvectors of the covariance, each scaled by the root of its eigenvalue, largest first."""
    if not len(errors):
        return []
    # The rank is judged on the correlation, since the quantities may differ in size by many orders.
    spread, axes = np.linalg.eigh(correlation)
    kept = spread > 1e-12
    root = errors[:, None] * axes[:, kept] * np.sqrt(spread[kept])
    shifts = (root @ np.linalg.svd(root, full_matrices=False).Vh.T).T
    return [each * np.sign(each[np.abs(each).argmax()]) for each in shifts]
