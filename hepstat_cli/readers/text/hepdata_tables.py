"""HEPData's tables in the forms that the other readers take: bins or points, measurements, and matrices.

FILE:TABLE, FILE:VARIABLE and FILE:TABLE/VARIABLE choose among what a file holds. Both parts can be globs.
"""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct

from hepstat_cli.errors import InputError, UsageError, listed, located
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.text.hepdata_files import (
    PublishedError,
    PublishedValue,
    PublishedVariable,
    published_tables,
)
from hepstat_cli.readers.text.table import TextTable, table_of_records
from hepstat_cli.readers.text.units import is_percent
from hepstat_cli.syntax.names import fold, matches
from hepstat_cli.syntax.quantities import parse_number, to_number

BELOW = "_below_err"


class ChosenTable(Struct, frozen=True):
    """A table's independent variables, and the chosen dependent ones under names that tell them apart."""

    name: str
    where: str
    axes: list[PublishedVariable]
    variables: dict[str, PublishedVariable]

    def labels(self) -> list[list[str]]:
        """For each independent variable, its label in each row."""
        return [list(map(_label, axis.values)) for axis in self.axes]

    def with_errors(self) -> list[str]:
        """The variables that have errors."""
        return [name for name, each in self.variables.items() if any(v.errors for v in each.values)]


def binned_tables(file: InputFile, correlated: Sequence[str]) -> dict[str, TextTable]:
    """By channel: columns `low` and `high` or `bin`, perhaps `x`, and each variable X with its errors.

    One whose label is among the `correlated` patterns gives the yields `X_LABEL_up` and `X_LABEL_down`. The
    others add up to `X_err`, whose lower side, if it differs, is in a column that ends in `BELOW`.
    """
    chosen = _chosen(file, lambda table: "data" in map(fold, table.variables))
    # hepstat's own tables are called "Yields in CHANNEL".
    return {
        each.name.removeprefix("Yields in ") if chosen[1:] else "": _binned(each, correlated)
        for each in chosen
    }


def measurement_table(file: InputFile) -> TextTable | None:
    """One variable, with a column for each of its errors; `None` if the table holds a model's samples.

    Rows with names are measurements of one quantity. Bins and numbers each stand for an observable.
    """
    table = _only(_chosen(file, lambda each: bool(each.with_errors())), file)
    if {"signal", "background"} & set(map(fold, table.variables)):
        return None
    name = _only_variable(table, table.with_errors() or list(table.variables))
    variable, labels = table.variables[name], table.labels()
    are_bins = any(
        each.low or to_number(each.value) is not None for axis in table.axes for each in axis.values
    )
    title = file.object or file.name
    records = []
    for row, cell in enumerate(variable.values):
        label = " × ".join(each[row] for each in labels)
        record = {"name": title, "observable": label} if are_bins else {"name": label or title}
        record["value"] = cell.value
        with located(f"{table.where}: {name!r}, row {row + 1}"):
            for error in cell.errors:
                source = _unused(error.label or "error", record)
                record[source] = _error_cell(error, cell.value)
        records += [record] if cell.value != "-" else []
    if not records:
        raise InputError(f"{name!r} has no values", place=table.where)
    found = table_of_records(table.where, records, "{column}, row {line}", 1)
    found.units = [variable.header.units if key == "value" else "" for key in found.header]
    return found


def matrix_table(file: InputFile) -> TextTable:
    """A table with a row for each pair of bins as a square one, whose first column has the labels.

    Bins and numbers are put in rising order. A table with a variable for each column is square already.
    """
    table = _only(
        _chosen(file, lambda each: len(each.axes) == 2 and len({*map(frozenset, each.labels())}) == 1), file
    )
    if len(table.axes) not in (1, 2):
        raise InputError("a matrix has a row for each pair of two independent variables", place=table.where)
    labels = table.labels()
    records = {label: {"": label} for label in _ordered(table.axes[0])}
    if len(labels) == 1:
        cells = [(labels[0], [name] * len(labels[0]), each) for name, each in table.variables.items()]
    else:
        cells = [(labels[0], labels[1], table.variables[_only_variable(table, list(table.variables))])]
        records = {
            label: record | dict.fromkeys(_ordered(table.axes[1]), "") for label, record in records.items()
        }
    for rows, columns, variable in cells:
        for row, column, cell in zip(rows, columns, variable.values, strict=True):
            if records[row].get(column):
                raise InputError(f"the entry for {row} and {column} is there twice", place=table.where)
            number = to_number(cell.value) if is_percent(variable.header.units) else None
            records[row][column] = (
                ("" if cell.value == "-" else cell.value) if number is None else repr(number / 100)
            )
    return table_of_records(table.where, list(records.values()), "row {line}, column {column}", 1)


def _chosen(file: InputFile, suits: Callable[[ChosenTable], bool]) -> list[ChosenTable]:
    """The tables that `file.object` names. Without it, the only one, or the only one that `suits`."""
    with located(file.name):
        readers = published_tables(file)

    def read(name: str, pattern: str = "*") -> ChosenTable:
        where = f"{file.name}:{name}" if len(readers) > 1 else file.name
        with located(where):
            table = readers[name]()
            if (
                len({len(each.values) for each in table.independent_variables + table.dependent_variables})
                > 1
            ):
                raise InputError("its variables do not all have the same number of values")
            if not any(each.values for each in table.dependent_variables):
                raise InputError("the table has no values")
        variables = _named(table.dependent_variables)
        if not (kept := {key: each for key, each in variables.items() if matches(key, pattern)}):
            raise UsageError(f"no variable matches {pattern!r}", f"there are {listed(variables)}", where)
        return ChosenTable(name, where, table.independent_variables, kept)

    text = file.object or ""
    # A name may hold a slash of its own.
    for cut in (len(text), *(place for place, mark in enumerate(text) if mark == "/")) if text else ():
        if names := [name for name in readers if name and matches(name, text[:cut])]:
            return [read(name, text[cut + 1 :] or "*") for name in names]
    if len(readers) == 1:
        return [read(next(iter(readers)), text or "*")]
    if not text and len(found := [table for table in map(read, readers) if suits(table)]) == 1:
        return found
    cause = f"no table matches {text!r}" if text else "name one of its tables, as in FILE:TABLE"
    raise UsageError(cause, f"there are {listed(readers) or 'none'}", file.name)


def _only(tables: list[ChosenTable], file: InputFile) -> ChosenTable:
    if len(tables) > 1:
        raise UsageError(f"name one table, not {listed(each.name for each in tables)}", place=file.name)
    return tables[0]


def _only_variable(table: ChosenTable, names: list[str]) -> str:
    if len(names) > 1:
        form = "FILE:TABLE/VARIABLE" if table.name else "FILE:VARIABLE"
        raise UsageError(f"name one variable, as in {form}", f"there are {listed(names)}", table.where)
    return names[0]


def _named(variables: list[PublishedVariable]) -> dict[str, PublishedVariable]:
    """By their headers. Those that share one go by the qualifiers in which they differ."""
    named: dict[str, PublishedVariable] = {}
    for variable in variables:
        twins = [each for each in variables if each.header.name == variable.header.name]
        own = [q.value for q in variable.qualifiers if not all(q in each.qualifiers for each in twins)]
        is_one_quantity = bool(own) and len(twins) == len(variables)
        name = " ".join(own if is_one_quantity else [variable.header.name, *own]).strip()
        named[_unused(name or "value", named)] = variable
    return named


def _unused(name: str, taken: dict[str, str] | dict[str, PublishedVariable]) -> str:
    """The name, numbered if it is taken."""
    options = (f"{name} {number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(each for each in options if each not in taken)


def _binned(table: ChosenTable, correlated: Sequence[str]) -> TextTable:
    count, labels = len(next(iter(table.variables.values())).values), table.labels()
    columns: dict[str, list[str]] = {}
    cells = table.axes[0].values if len(table.axes) == 1 else []
    if cells and all(each.low != each.high for each in cells):
        columns["low"], columns["high"] = [each.low for each in cells], [each.high for each in cells]
    elif len(set(names := [" × ".join(each[row] for each in labels) for row in range(count)])) == count:
        columns["bin"] = names
    if cells and None not in (places := list(map(_position, cells))):
        columns["x"] = list(map(repr, places))
    units = {}
    for name, variable in table.variables.items():
        key = _unused(name, dict.fromkeys(columns, ""))
        columns[key], units[key] = [each.value for each in variable.values], variable.header.units
        for ending, numbers in _error_columns(variable, correlated, f"{table.where}: {name!r}").items():
            columns[key + ending] = list(map(repr, numbers))
    # A row without any value is there for the sake of another variable.
    rows = [n for n in range(count) if any(each.values[n].value != "-" for each in table.variables.values())]
    records = [{key: texts[row] for key, texts in columns.items()} for row in rows or range(count)]
    found = table_of_records(table.where, records, "{column}, row {line}", 1)
    for kept, row in zip(found.rows, rows, strict=False):
        kept.line = row + 1
    found.advice_on_dash = "name one variable, as in FILE:VARIABLE, to leave out the rows that it lacks"
    if cells:
        header = table.axes[0].header
        found.axis_title = f"{header.name} [{header.units}]" if header.units else header.name
    found.names, found.units = found.header, [units.get(key, "") for key in columns]
    return found


def _position(cell: PublishedValue) -> float | None:
    """Where a row lies on its axis: at its value, or in the middle of its bin."""
    low, high = to_number(cell.low), to_number(cell.high)
    return to_number(cell.value) if cell.value or low is None or high is None else (low + high) / 2


def _label(cell: PublishedValue) -> str:
    """A row's label, alike however its numbers are spelt."""
    low, high, value = (
        text if (number := to_number(text)) is None else f"{number:.8g}"
        for text in (cell.low, cell.high, cell.value)
    )
    return f"[{low}, {high})" if low != high else value or low


def _ordered(axis: PublishedVariable) -> list[str]:
    """The distinct labels: rising if all are bins or numbers, and else as they first appear."""
    starts = {_label(each): to_number(each.low or each.value) for each in axis.values}
    return list(starts) if None in starts.values() else sorted(starts, key=lambda label: starts[label] or 0.0)


def _sides(error: PublishedError) -> tuple[str, str]:
    """The shifts upwards and downwards, as text."""
    if error.asymerror:
        return error.asymerror.plus.strip() or "0", error.asymerror.minus.strip() or "0"
    size = error.symerror.strip().removeprefix("+") or "0"
    return size, size[1:] if size.startswith("-") else f"-{size}"


def _shift(text: str, value: str) -> float:
    return (
        parse_number(text[:-1]) * abs(parse_number(value)) / 100 if text.endswith("%") else parse_number(text)
    )


def _error_columns(
    variable: PublishedVariable, correlated: Sequence[str], where: str
) -> dict[str, list[float]]:
    """The columns of a variable's errors, by the endings of their names. Each side adds in quadrature."""
    values = [to_number(cell.value) or 0.0 for cell in variable.values]
    columns: dict[str, list[float]] = {}
    for row, cell in enumerate(variable.values):
        for error in cell.errors if cell.value != "-" else ():
            with located(f"{where}, row {row + 1}"):
                shifts = [_shift(side, cell.value) for side in _sides(error)]
            if error.label and any(matches(error.label, pattern) for pattern in correlated):
                for side, shift in zip(("up", "down"), shifts, strict=True):
                    columns.setdefault(f"_{error.label}_{side}", values.copy())[row] += shift
                continue
            for ending, size in (("_err", max(*shifts, 0.0)), (BELOW, min(*shifts, 0.0))):
                sizes = columns.setdefault(ending, [0.0] * len(values))
                sizes[row] = math.hypot(sizes[row], size)
    if columns.get(BELOW) == columns.get("_err"):
        columns.pop(BELOW, None)
    return columns


def _error_cell(error: PublishedError, value: str) -> str:
    """An error as a cell of a table of measurements."""
    if value == "-":
        return ""
    sides = _sides(error)
    if all(side.endswith("%") for side in sides):
        return " ".join(f"{parse_number(side[:-1]):+}%" for side in sides)
    return " ".join(f"{_shift(side, value):+}" for side in sides)
