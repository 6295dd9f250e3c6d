"""Measurements to average: typed as arguments, or a table in CSV or JSON."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, UsageError, listed, located, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.measurements.error_cells import parse_cell
from hepstat_cli.readers.measurements.summaries import without_summary, without_total
from hepstat_cli.readers.templates.naming import has_companion_ending
from hepstat_cli.readers.text.json_table import json_table, strict_json
from hepstat_cli.readers.text.table import TextTable
from hepstat_cli.readers.text.units import conversion, is_percent, mentions_percent, split_unit
from hepstat_cli.spec.measurements import ONLY_OBSERVABLE, Error, ErrorSource, Measurements
from hepstat_cli.syntax.assignments import split_optional_name
from hepstat_cli.syntax.digits import typed_decimals
from hepstat_cli.syntax.names import fold, matching
from hepstat_cli.syntax.quantities import UNSIGNED, parse_measurement, plain_signs

MAX_MEASUREMENTS = 200_000
# A longer table was not typed, and its numbers are rounded like results.
_MOST_TYPED = 1000
# Sizes beyond these would overflow when squared and multiplied.
LARGEST, SMALLEST = 1e100, 1e-100

_SIDE = re.compile(r"(?:(.*?)[ _.-]*)(?:(up|plus|high|\+)|(down|minus|low|-))", re.IGNORECASE)
_PLUS_FIRST = re.compile(rf"[$^{{ ]*\+\s*{UNSIGNED}[\s%}}_{{/]*-")
_NAMES = ("name", "experiment", "measurement", "label", "")
_OWN_COLUMNS = ("value", "observable", "unit", "units")
# Words under these names are no remarks: some may say that rows measure different things.
_MEANINGFUL = (*_OWN_COLUMNS, "quantity", "parameter", "variable")
_NO_ERROR = Error(0.0, 0.0)


def read_typed(argument: str, number: int, may_be_bare: bool = False) -> Measurements:
    """`[NAME=]VALUE` and its errors, each with an optional `(SOURCE)`. Two unnamed ones are stat and syst."""
    name, text = split_optional_name(argument)
    try:
        value, errors = _with_errors(text)
        if not errors and not may_be_bare:
            raise InputError(f"{text[:80]!r} has no error", "write it as in 10+-1.2")
    except InputError as error:
        raise UsageError(error.cause, error.advice) from None
    sources = [ErrorSource.of(source, [error]) for source, error in errors.items()]
    return _with_decimals(
        _checked([name or str(number)], [ONLY_OBSERVABLE], np.array([value]), sources), [text]
    )


def holds_measurements(table: TextTable) -> bool:
    """Whether a table has a column of values."""
    return "value" in map(_key, table.header)


def measurements_in_json(file: InputFile) -> TextTable | None:
    """A list of objects, perhaps under "measurements", or an object of columns; `None` for another object."""
    found = strict_json(file)
    if isinstance(found, dict) and "measurements" in found:
        if others := [key for key in found if key != "measurements"]:
            advice = f"give correlations with {option('correlation')}"
            raise InputError(f"unknown key {others[0]!r}", advice, file.name)
        found = found["measurements"]
    if isinstance(found, dict) and "value" not in map(_key, found):
        return None
    if table := json_table(file.name, found, "measurement", 1):
        return table
    raise InputError("measurements are a list of objects, each with a 'value' and errors", place=file.name)


def ignorable(table: TextTable) -> list[str]:
    """The names of a table's columns and rows."""
    column = _name_column(table)
    return table.header + ([] if column is None else table.texts(column))


def read_measurements(
    table: TextTable, ignored: Sequence[str], no_totals: bool, units: dict[str, str]
) -> Measurements:
    """A row for each measurement: `name`, `value`, perhaps `observable`, and a column for each source.

    `units` has those that earlier tables gave their observables, and is brought up to date.
    """
    if len(table.rows) > MAX_MEASUREMENTS:
        raise InputError(f"more measurements than the limit of {MAX_MEASUREMENTS}", place=table.name)
    skipped = {name for pattern in ignored for name in matching(pattern, ignorable(table))}
    if (label := _name_column(table)) is not None and skipped and skipped & set(table.texts(label)):
        table = table.subset(
            [r for r in table.rows if r.cells[label] not in skipped], range(len(table.header))
        )
    columns: dict[str, int] = {}
    for number, name in enumerate(table.header):
        is_remark = (
            number != label
            and _key(name) not in _MEANINGFUL
            and not has_companion_ending(name)
            and table.holds_remarks(number)
        )
        is_used = name not in skipped and not is_remark and number != label and _key(name) not in _NAMES
        if is_used and columns.setdefault(_key(name), number) != number:
            raise InputError(f"there are two columns {name!r}", "keep one", table.name)
    if "value" not in columns or not table.rows:
        raise InputError(
            "no column 'value', or no row", f"the columns are {listed(table.header)}", table.name
        )
    value, unit_column = columns.pop("value"), columns.pop("unit", columns.pop("units", None))
    labels = [""] * len(table.rows) if label is None else table.texts(label)
    names = [text or str(number) for number, text in enumerate(labels, 1)]
    observables = _observables(table, columns.pop("observable", None), labels)
    unit = _unit(table, value, unit_column, observables, units)
    values, sources = _values(table, value)
    sources += _paired(_sources(table, list(columns.values()), unit), table.name)
    with located(table.name):
        if len({source.name.casefold() for source in sources}) < len(sources):
            raise InputError(f"an error is given twice, among {listed(each.name for each in sources)}")
        found = _checked(names, observables, values, sources)
        if len(table.rows) <= _MOST_TYPED:
            used = [value, *columns.values()]
            found = _with_decimals(found, [" ".join(table.decimal(r, c) for c in used) for r in table.rows])
        return found if no_totals else without_summary(without_total(found))


def _with_decimals(found: Measurements, texts: list[str]) -> Measurements:
    """With the digits of the `texts` that its rows were read from. Relative errors follow their value's."""
    decimals = {}
    for row, text in enumerate(texts):
        # The first dozen errors show how many digits the author keeps, and a table may have hundreds.
        absolute = islice((each for each in found.sources if not each.relative[row]), 12)
        sizes = [
            size for each in absolute for size in dict.fromkeys((each.plus[row], each.minus[row])) if size
        ]
        own, *others = typed_decimals(text, [found.values[row], *sizes])
        of_errors = max((each for each in others if each is not None), default=own)
        if own is not None and of_errors is not None:
            # A zero has no size that would tell its power of ten.
            decimals[row] = (own if found.values[row] or "e" not in text.lower() else of_errors, of_errors)
    return replace(found, decimals=decimals)


def _name_column(table: TextTable) -> int | None:
    """The column of the measurements' names: one that is called so, or a first one of words."""
    keys = list(map(_key, table.header))
    if usual := [keys.index(key) for key in _NAMES if key in keys]:
        return usual[0]
    return 0 if keys[0] not in _OWN_COLUMNS and all(text[:1].isalpha() for text in table.texts(0)) else None


def _unit(
    table: TextTable, value: int, column: int | None, observables: list[str], known: dict[str, str]
) -> str | None:
    """The values' unit, or `None` if it varies between observables. Each observable must keep to one."""
    above = table.units[value] or split_unit(table.header[value], True)[1]
    stated = [above] * len(observables) if column is None else [each or above for each in table.texts(column)]
    for row, observable, unit in zip(table.rows, observables, stated, strict=True) if any(stated) else ():
        for other in (above, known.setdefault(observable, unit)) if unit else ():
            if unit != other and conversion(unit, other) != 1:
                raise table.fault(row, value, f"it is in {unit}, but others are in {other}", "convert them")
    distinct = set(filter(None, stated))
    return None if len(distinct) > 1 else max(distinct, default="")


def _sources(table: TextTable, columns: list[int], unit: str | None) -> list[ErrorSource]:
    """A source for each column, in the `unit` of the values."""
    own = {n: table.units[n] or split_unit(table.header[n], True)[1] for n in columns}
    # Beside a value in per cent, an error in per cent is in points of it.
    relative = {
        n
        for n in columns
        if (is_percent(own[n]) or mentions_percent(table.header[n])) and not is_percent(unit or "")
    }
    stated = [own[column] for column in columns if own[column] and column not in relative]
    sources = []
    for column in columns:
        source, target = _source(table, column, column in relative), unit or next(iter(stated), "")
        factor = 1.0 if column in relative else conversion(own[column], target)
        if factor is None or (factor != 1 and not unit) or (unit is None and own[column] in stated):
            cause = f"column {table.header[column]!r} is in {own[column]}, but the values are not known to be"
            raise table.header_fault(cause, "give the values' unit, or convert the column to it")
        scale = np.where(source.relative, 1.0, factor)
        sources.append(replace(source, plus=source.plus * scale, minus=source.minus * scale))
    return sources


def _key(name: str) -> str:
    return fold(split_unit(name, True)[0])


def _uncorrelated_if_statistical(source: ErrorSource) -> ErrorSource:
    name = fold(source.name)
    if not name.startswith("stat") and name not in ("error", "err"):
        return source
    if (negative := (source.sign < 0) & (source.plus == source.minus)).any():
        raise InputError(f"{source.name!r} of measurement {negative.argmax() + 1} is negative")
    return replace(source, sign=np.ones(len(source.sign)), correlation=0.0)


def _checked(
    names: list[str], observables: list[str], values: Array, sources: list[ErrorSource]
) -> Measurements:
    sizes = np.array([side for each in sources for side in (each.plus, each.minus)])
    if max(np.abs(values).max(), sizes.max(initial=0)) > LARGEST or (sizes[sizes > 0] < SMALLEST).any():
        raise InputError(f"a number is outside the limits of {SMALLEST:g} to {LARGEST:g}", "use other units")
    return Measurements(names, observables, values, list(map(_uncorrelated_if_statistical, sources)))


def _with_errors(text: str) -> tuple[float, dict[str, Error]]:
    """A value and its errors by source. One without a name is "error"; several are "stat", "syst", …"""
    value, written = parse_measurement(text)
    defaults = ["stat", "syst", *(f"syst{n}" for n in range(2, len(written)))] if written[1:] else ["error"]
    errors: dict[str, Error] = {}
    for each, default in zip(written, defaults, strict=False):
        unit, falls = 0.01 if each.percent else 1.0, each.minus_first and each.plus == each.minus > 0
        error = Error(unit * each.plus, unit * each.minus, -1.0 if falls else 1.0, each.percent)
        if errors.setdefault((each.source or default).strip(" ."), error) is not error:
            raise InputError(f"{text[:80]!r} has two errors of one name")
    return value, errors


def _error(text: str, percent: bool = False, ordered: bool = False) -> Error:
    """The error in a cell. A negative shift has the sign −1; -0.2 +0.3 has it only if `ordered`."""
    cell = parse_cell(text)
    if cell is None:
        return _NO_ERROR
    if cell.reading == "range":
        raise InputError(f"{text!r} is a range", "give one error, or two as in +0.3 -0.2")
    if text.count("%") == 1 and cell.reading == "asymmetric" and "(" not in text:
        raise InputError(f"{text!r}: put % on both errors, or on neither")
    factor = 0.01 if (relative := percent or cell.percent) else 1.0
    plus, minus = factor * max(cell.up, cell.down, 0.0), factor * max(0.0, -cell.up, -cell.down)
    if cell.reading == "one-sided":
        return Error(plus + minus, plus + minus, -1.0 if minus else 1.0, relative)
    falls = cell.up < cell.down and (ordered or cell.reading == "symmetric")
    return Error(plus, minus, -1.0 if falls else 1.0, relative)


def _observables(table: TextTable, column: int | None, labels: list[str]) -> list[str]:
    if column is None:
        return [ONLY_OBSERVABLE] * len(labels)
    spellings: dict[str, str] = {}
    for row, label in zip(table.rows, labels, strict=True):
        if not (name := row.cells[column]):
            raise table.fault(row, column, f"{label or 'the row'} has no observable")
        # Only letter case tells K from k, so neither merging nor parting them is safe.
        if (first := spellings.setdefault(fold(name).rstrip("."), name)) != name:
            raise table.fault(row, column, f"{name!r} may be {first!r}", "spell them alike, or rename one")
    return table.texts(column)


def _values(table: TextTable, column: int) -> tuple[Array, list[ErrorSource]]:
    if values := table.plain_numbers(column, table.texts(column)):
        return np.array(values), []
    found = []
    for row in table.rows:
        if not (text := table.decimal(row, column)):
            raise table.fault(row, column, "no value")
        with located(table.place(row, column)):
            found.append(_with_errors(text))
    names = dict.fromkeys(name for _, errors in found for name in errors)
    sources = [ErrorSource.of(name, [errors.get(name, _NO_ERROR) for _, errors in found]) for name in names]
    return np.array([value for value, _ in found]), sources


def _source(table: TextTable, column: int, percent: bool) -> ErrorSource:
    header, texts = table.header[column], table.texts(column)
    name = split_unit(header, True)[0]
    bare = ["0" if text in ("", "-") else text.removesuffix("%") for text in texts]
    if shifts := table.plain_numbers(column, bare):
        relative = np.array([percent or text.endswith("%") for text in texts])
        return replace(ErrorSource.symmetric(name, shifts / np.where(relative, 100, 1)), relative=relative)
    known: dict[str, Error] = {}
    # If other cells read +0.3 -0.2, then -0.2 +0.3 means a shift in the opposite direction.
    ordered = any(_PLUS_FIRST.match(plain_signs(text)) for text in texts)
    for row, text in zip(table.rows, texts, strict=True):
        if text not in known:
            plain = table.decimal(row, column)
            try:
                known[text] = _error(plain, percent, ordered)
            except InputError as error:
                advice = error.advice or f"leave out a column with {option('ignore')}"
                raise table.fault(row, column, error.cause, advice) from None
    return ErrorSource.of(name, [known[text] for text in texts])


def _paired(sources: list[ErrorSource], origin: str) -> list[ErrorSource]:
    """Columns NAME_up and NAME_down, or plus and minus, are one source."""
    halves: dict[str, dict[bool, ErrorSource]] = {}
    for source in sources:
        if side := _SIDE.fullmatch(source.name):
            halves.setdefault(side[1].casefold(), {})[bool(side[2])] = source
    for pair in (pair for pair in halves.values() if len(pair) == 2):
        up, down = pair[True], pair[False]
        if ((up.relative != down.relative) & up.present & down.present).any():
            raise InputError(f"both or neither of {up.name!r} and {down.name!r} must be in %", place=origin)
        side = _SIDE.fullmatch(up.name)
        plus, minus = np.where(up.sign < 0, [down.plus, up.plus], [up.plus, down.plus])
        whole = ErrorSource((side and side[1]) or "error", plus, minus, up.sign, up.relative | down.relative)
        sources = [whole if each is up else each for each in sources if each is not down]
    return sources
