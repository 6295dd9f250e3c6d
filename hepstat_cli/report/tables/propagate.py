"""Tables of formulas of measurements."""

from collections.abc import Mapping

from hepstat_cli.document.results.propagate import PropagatedQuantity, PropagateResult
from hepstat_cli.report.table import Cell, Fixed, Label, Table, with_error

# Sides that differ by less than this share of the error are shown as one.
_ALIKE = 0.2


def propagate_tables(result: PropagateResult) -> list[Table]:
    """The values, where their errors come from, and their correlation."""
    quantities = result.quantities
    rows: list[list[Cell]] = [[Label(name), each.formula, _value(each)] for name, each in quantities.items()]
    notes = [f"{name}: {each.reason}." for name, each in quantities.items() if each.reason]
    found = [Table("Derived quantities", ["Name", "Formula", "Value"], rows, notes=notes, name="derived")]
    shares = {name: quantities[name].shares or {} for name in result.names}
    percent = {name: {key: Fixed(100 * x, 1) for key, x in each.items()} for name, each in shares.items()}
    found += _summary("shares", "Shares of the variance, in %", "Input", percent)
    found += _summary(
        "errors", "Errors by source", "Source", {n: quantities[n].breakdown or {} for n in result.names}
    )
    correlation = {
        name: {other: Fixed(rho, 2) for other, rho in zip(result.names, row, strict=True)}
        for name, row in zip(result.names, result.correlation, strict=True)
    }
    return found + _summary("correlation", "Correlation", "Name", correlation)


def _value(each: PropagatedQuantity) -> Cell:
    if each.error is None or each.plus is None or each.minus is None:
        return each.value
    if abs(each.plus - each.minus) < _ALIKE * each.error:
        return with_error(each.value, each.error)
    return with_error(each.value, each.plus, each.minus)


def _summary(name: str, title: str, key: str, columns: Mapping[str, Mapping[str, Cell]]) -> list[Table]:
    """A table with a column for each quantity, unless it would have only one row."""
    keys = dict.fromkeys(row for column in columns.values() for row in column)
    rows: list[list[Cell]] = [[Label(row), *(each.get(row) for each in columns.values())] for row in keys]
    return (
        [Table(title, [key, *map(Label, columns)], rows, role="summary", brief=40, name=name)]
        if rows[1:]
        else []
    )
