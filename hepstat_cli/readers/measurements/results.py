"""A measurement from the `syst_table` or `fit` result of a document."""

import math

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document import Document
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.document.results.syst_table import ErrorColumn, SourceShifts, SystTableResult
from hepstat_cli.errors import InputError, listed, located, option
from hepstat_cli.spec.measurements import ONLY_OBSERVABLE, Error, ErrorSource, Measurements
from hepstat_cli.spec.ownership import PrivateNames

# Errors that belong to one measurement alone, such as those of its sidebands and simulation.
OWN = "uncorrelated"
_USE_MODELS, _USE_TABLE = "combine the models themselves", "pass the document through syst-table"


def read_results(document: Document, label: str) -> Measurements:
    """A measurement for each column of the document's table, or else that of its fit."""
    with located(document.origin):
        table, fit = document.results.get(SystTableResult), document.results.get(FitResult)
        # Impacts, and the shares found by freezing parameters, do not add up in quadrature to the total.
        if table and table.method in ("covariance", "table"):
            if table.method != "table":
                _require_one([each.name for each in table.columns])
            names = [label] if len(table.columns) == 1 else [f"{label} {each.name}" for each in table.columns]
            return Measurements.joined([_of_column(*pair) for pair in zip(names, table.columns, strict=True)])
        if fit:
            _require_one(fit.pois.names if fit.pois else [])
            return _of_fit(label, fit, document)
        if table:
            raise InputError(f"a table by {table.method} is no error budget", "use syst-table's defaults")
        raise InputError("the document has no fit or syst_table result", "run hepstat fit on it first")


def _require_one(quantities: list[str]) -> None:
    if len(quantities) > 1:
        advice = f"choose one with {option('poi')} when it is made, or {_USE_MODELS}"
        raise InputError(f"the result is of several quantities, {listed(quantities)}", advice)


def _of_column(name: str, column: ErrorColumn) -> Measurements:
    if column.value is None:
        raise InputError(f"column {column.name!r} has no value", "add a row 'Value' to the table")
    if column.stat is None and column.total.plus < column.syst.plus:
        raise InputError(f"column {column.name!r}: {column.reason}")
    stat = (column.stat.plus, column.stat.minus) if column.stat else (0.0, 0.0)
    unit = abs(column.value) / 100 if column.percent else 1.0
    return _measurement(name, column.value, stat, column.sources, unit)


def _of_fit(name: str, fit: FitResult, document: Document) -> Measurements:
    """The error is split as `syst-table` does, so that sources which two fits share can be correlated."""
    if fit.poi not in fit.parameters:
        raise InputError("the fit has no parameter of interest", f"fit again with {option('poi')}")
    poi = fit.parameters[fit.poi]
    if poi.error is None or poi.at_bound:
        cause = f"{fit.poi} is at a bound or has no error, so its fit is no Gaussian measurement"
        raise InputError(cause, f"{_USE_MODELS}, or {_USE_TABLE}, which lifts the bound")
    rows = dict(zip(fit.correlation.names, fit.correlation.matrix, strict=True))
    row = dict(zip(rows, rows.get(fit.poi, ()), strict=False))
    constrained = {k: v.constraint for k, v in fit.parameters.items() if v.constraint and k != fit.poi}
    private = PrivateNames(document.spec if document.model else None)
    if missing := [key for key in constrained if key not in row and key not in private]:
        raise InputError(f"the fit has no correlation with {missing[0]}", _USE_TABLE)
    shifts = {key: row[key] * poi.error * constraint for key, constraint in constrained.items() if key in row}
    sources = [SourceShifts(name=key, up=up, down=-up, private=key in private) for key, up in shifts.items()]
    sides = (poi.error, poi.error)
    if poi.lower is not None and poi.upper is not None:
        sides = (poi.upper - poi.value, poi.value - poi.lower)
    plus, minus = (side**2 - math.hypot(*shifts.values()) ** 2 for side in sides)
    if min(plus, minus) < -1e-6 * poi.error**2:
        raise InputError("the fit is too far from Gaussian to split its error", _USE_MODELS)
    return _measurement(name, poi.value, (math.sqrt(max(plus, 0)), math.sqrt(max(minus, 0))), sources, 1.0)


def _measurement(
    name: str, value: float, stat: tuple[float, float], sources: list[SourceShifts], unit: float
) -> Measurements:
    errors: dict[str, Error] = {"stat": Error(stat[0] * unit, stat[1] * unit)}
    spellings = {"stat": "stat"}
    for source in sources:
        up, down = (source.up or 0) * unit, (source.down or 0) * unit
        key = OWN if source.private else spellings.setdefault(source.name.casefold(), source.name)
        known = errors.get(key, Error(0.0, 0.0))
        plus, minus = math.hypot(known.plus, max(up, down, 0)), math.hypot(known.minus, min(up, down, 0))
        errors[key] = Error(plus, minus, -1.0 if up < down and key not in errors else 1.0)
    found = [ErrorSource.of(key, [error]) for key, error in errors.items()]
    stated = [replace(each, correlation=0.0) if each.name in ("stat", OWN) else each for each in found]
    return Measurements([name], [ONLY_OBSERVABLE], np.array([value]), stated)
