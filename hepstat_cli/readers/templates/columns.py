"""Templates and points in the columns of a CSV, the lists of a JSON object, or HEPData's variables."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from hepstat_cli.errors import InputError, located, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Axes, Histogram, span
from hepstat_cli.readers.templates.choice import Entry
from hepstat_cli.readers.templates.naming import DEFAULT_ROLES, LABELS, has_companion_ending, point_error
from hepstat_cli.readers.text.rows import Row
from hepstat_cli.readers.text.table import TextTable, read_table
from hepstat_cli.readers.text.units import counts_events, is_percent
from hepstat_cli.readers.totals import is_near, mentioning_total, names_total
from hepstat_cli.syntax.names import fold
from hepstat_cli.syntax.quantities import parse_number, to_number

# The number of each column of labels, if the table has it.
_Labels = dict[str, int | None]
# An error, and the name of what it is the error of. Without one, that is a point's value.
_ERROR_OF = re.compile(r"(.*?)[_ ]?(?:(?:stat)?err(?:ors?)?|(?<![a-z])(?:unc|uncertainty))|sigma|[de]y")
_WITH_ERROR = re.compile(r"\d(?:\s*(?:[±+]|\\pm)|\s*\(\+?\d)")
_DASHES = ("-", "–", "—", "−", "--", "---")


def column_entries(file: InputFile, correlated: Sequence[str] = ()) -> list[Entry]:
    """An entry for each column in each channel. `correlated` are the HEPData errors that are systematics."""
    if file.kind != "hepdata":
        tables = _json_tables(file) if file.kind == "json" else {"": read_table(file)}
        return [entry for channel, table in tables.items() for entry in table_entries(table, channel)]
    from hepstat_cli.readers.text.hepdata_tables import BELOW, binned_tables

    entries: list[Entry] = []
    for name, table in binned_tables(file, correlated).items():
        own = {(entry.channel, entry.name): entry for entry in table_entries(table, name)}
        for channel, lower in [key for key in own if key[1].endswith(BELOW)]:
            key = channel, lower.removesuffix(BELOW) + "_err"
            above, below = own[key], own.pop((channel, lower))
            below = replace(below, load=partial(_either, below, above))
            own[key] = replace(above, load=partial(_either, above, below), below=below)
        entries += own.values()
    return [replace(entry, holds="positions") if entry.name == "x" else entry for entry in entries]


def _axis_title(table: TextTable, labels: _Labels) -> str:
    """Columns of edges or positions tell only the unit of their axis."""
    column = table.find("x") if labels["low"] is None else labels["low"]
    return f"x [{table.units[column]}]" if column is not None and table.units[column] else ""


def _either(side: Entry, other: Entry, sample: str | None) -> Histogram:
    """One side of the errors of points. A side of zero would allow no value there, so it takes the other."""
    found = side.load(sample)
    return replace(
        found, values=[a or b for a, b in zip(found.values, other.load(sample).values, strict=True)]
    )


def table_entries(table: TextTable, outer: str) -> list[Entry]:
    """The entries of one table. `outer` is the channel that it lies in, or ""."""
    labels = {name: table.find(name) for name in LABELS}
    if not table.header[0] and labels["bin"] is None:
        # A first column without a name is a data frame's index, unless it holds other numbers.
        labels["bin"], numbers = 0, [to_number(text) for text in table.texts(0)]
        if None not in numbers and any(b != a + 1 for a, b in pairwise(numbers) if a is not None):
            raise table.header_fault("the first column holds numbers, but has no name")
    columns = [index for index in range(len(table.header)) if index not in labels.values()]
    free = [n for n in columns if fold(table.names[n]) not in DEFAULT_ROLES]
    remarks = {n for n in free if not has_companion_ending(table.names[n]) and table.holds_remarks(n)}
    counted = [n for n in columns if n not in remarks and not _ERROR_OF.fullmatch(fold(table.names[n]))]
    kept = _without_totals(table, labels, remarks, counted)
    channels, entries = _channels(table, kept, labels["channel"], outer), []
    title = table.axis_title or _axis_title(table, labels)
    for channel, rows in channels.items():
        axes, bin_labels = _bins(table, rows, labels)
        for column in columns:
            name, header = table.names[column], table.header[column]
            where = f"{table.name}: column {header!r}" + (f" in channel {channel!r}" if channel else "")
            blank = Histogram(
                where, [], None, axes, bin_labels, places=[row.line for row in rows], title=title
            )
            load, yields = (partial(each, table, rows, column, blank) for each in (_histogram, _yields))
            holds: Literal["numbers", "remarks", "dashes", "nothing"] = "numbers"
            if column in remarks:
                holds = "remarks"
            elif all(row.cells[column] in _DASHES for row in rows):
                holds = "dashes"
            elif (
                len(channels) > 1 and not any(row.cells[column] for row in rows) and any(table.texts(column))
            ):
                advice = (
                    f"write 0 or a dash if it has none there, or add {option('ignore', f'{channel}/{name}')}"
                )
                holds, yields = "nothing", partial(_refuse, table.fault(rows[0], column, "no value", advice))
            quantities = partial(_quantities, table, rows, column, blank)
            entries.append(
                Entry(channel, name, "column", header, where, load, yields, holds, None, quantities)
            )
    return entries


def _refuse(fault: InputError, sample: str | None) -> Histogram:
    raise fault


def _histogram(
    table: TextTable, rows: list[Row], column: int, blank: Histogram, sample: str | None
) -> Histogram:
    """A column's numbers. Errors are put in the unit of their values."""
    values = table.numbers(column, rows)
    error = _ERROR_OF.fullmatch(fold(table.names[column]))
    if (sample is None or error) and min(values) < 0:
        row, what = rows[values.index(min(values))], "an error" if error else "an observed count"
        raise table.fault(row, column, f"{what} cannot be negative, as {row.cells[column]} is")
    if sample is None and not (table.shows_decimal_point or table.has_decimal_commas):
        for row in (row for row, value in zip(rows, values, strict=True) if value % 1):
            raise table.ambiguous(row, column)
    of_points = point_error(table.names[column])
    if of_points and table.find("x") is None and table.find(of_points[0] or "y") is None:
        of_points = None
    if not (error or of_points) and has_companion_ending(table.names[column]):
        _require_events(table.units[column], blank.where)
    if (error or of_points) and table.units[column]:
        name = of_points[0] if of_points else error and error[1]
        owner = table.column(*([name] if name else ("y", "value", "data")))
        factors = (
            [table.factor(column, table.units[owner])] * len(rows)
            if _is_absolute(table, column, owner)
            else [abs(value) / 100 for value in table.numbers(owner, rows)]
        )
        values = [value * factor for value, factor in zip(values, factors, strict=True)]
    return replace(blank, values=values)


def _require_events(unit: str, where: str) -> None:
    if not counts_events(unit):
        cause = f"it is in {unit}, but templates hold the number of events in each bin"
        raise InputError(cause, "convert it, and remove the unit", where)


def _is_absolute(table: TextTable, error: int, owner: int) -> bool:
    return not is_percent(table.units[error]) or is_percent(table.units[owner])


def _yields(
    table: TextTable, rows: list[Row], column: int, blank: Histogram, sample: str | None
) -> Histogram:
    """A column of events. In a sample, a dash is none, and a cell may have its error, as in 4 ± 1.2."""
    unit, cells = table.units[column], [row.cells[column] for row in rows]
    if not _ERROR_OF.fullmatch(fold(table.names[column])):
        _require_events(unit, blank.where)
    if sample is None or table.plain_numbers(column, cells):
        return _histogram(table, rows, column, blank, sample)
    rows = [Row(row.line, ["0" if cell in _DASHES else cell for cell in row.cells]) for row in rows]
    if has_companion_ending(table.names[column]) or not any(map(_WITH_ERROR.search, cells)):
        return _histogram(table, rows, column, blank, sample)
    sizes = [table.quantity(row, column) for row in rows]
    for row in (row for row, size in zip(rows, sizes, strict=True) if not size.is_symmetric):
        raise table.fault(
            row, column, "a cell has one error, not two", "use columns X_err_plus and X_err_minus"
        )
    return replace(
        blank, values=[each.value for each in sizes], error_squares=[each.plus**2 for each in sizes]
    )


def _quantities(table: TextTable, rows: list[Row], column: int, blank: Histogram) -> list[Histogram] | None:
    """The values, and their errors above and below, if the cells have any."""
    if not any(_WITH_ERROR.search(row.cells[column]) for row in rows):
        return None
    for row in (row for row in rows if not _WITH_ERROR.search(row.cells[column])):
        raise table.fault(row, column, f"{row.cells[column]!r} has no error, but other cells have one")
    found = [table.quantity(row, column) for row in rows]
    return [replace(blank, values=[getattr(e, part) for e in found]) for part in ("value", "plus", "minus")]


def _without_totals(table: TextTable, labels: _Labels, remarks: set[int], counted: list[int]) -> list[Row]:
    """Without the rows that are called totals, and are the sum of all others or of those of their channel."""
    named, channel = [*(n for n in labels.values() if n is not None), *remarks], labels["channel"]
    summaries = mentioning_total(cell for column in named for cell in table.texts(column))
    suspects = (
        [row for row in table.rows if any(row.cells[n] in summaries for n in named)] if summaries else []
    )
    lines = {row.line for row in suspects}
    others = [row for row in table.rows if row.line not in lines]
    for row in suspects:
        own = [each for each in others if channel is not None and each.cells[channel] == row.cells[channel]]
        certain = [n for n in named if names_total(row.cells[n]) and (n not in remarks or not n)]
        if any(len(rows) > (not certain) and _sums(table, row, rows, counted) for rows in (others, own)):
            continue
        if certain and others:
            cause = f"{row.cells[certain[0]]!r} is not the sum of the other rows"
            raise table.fault(row, certain[0], cause, "delete it, or rename it if it is a bin")
        lines.remove(row.line)
    return [row for row in table.rows if row.line not in lines]


def _sums(table: TextTable, whole: Row, rows: Sequence[Row], columns: Sequence[int]) -> bool:
    def number(row: Row, column: int) -> float:
        return to_number(table.decimal(row, column)) or 0.0

    filled = [column for column in columns if number(whole, column)]
    return bool(filled) and all(
        is_near(number(whole, n), sum(number(row, n) for row in rows)) for n in filled
    )


def _channels(table: TextTable, rows: list[Row], column: int | None, outer: str) -> dict[str, list[Row]]:
    if column is None:
        return {outer: rows}
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if not (name := row.cells[column]):
            raise table.fault(row, column, "no value", "name the channel in every row")
        if min(name) < " ":
            raise table.fault(row, column, f"{name[:80]!r} holds a control character")
        groups.setdefault(fold(name).rstrip("."), []).append(row)
    channels = {}
    for members in groups.values():
        name = Counter(row.cells[column] for row in members).most_common(1)[0][0]
        channels[f"{outer}_{name}" if outer else name] = members
    return channels


def _bins(table: TextTable, rows: list[Row], labels: _Labels) -> tuple[Axes, list[str] | None]:
    """A channel's edges, if its bins adjoin, and its labels."""
    names, low, high = None, labels["low"], labels["high"]
    if (column := labels["bin"]) is not None:
        seen: dict[str, Row] = {}
        for row in rows:
            if row.cells[column] and seen.setdefault(row.cells[column], row) is not row:
                raise table.fault(row, column, f"bin {row.cells[column]!r} is there twice")
        names = [row.cells[column] or str(number) for number, row in enumerate(rows)]
    if low is None or high is None:
        one = low if high is None else high
        return (), names or (None if one is None else [row.cells[one] for row in rows])
    factor = table.factor(high, table.units[low])
    ends = [(_edge(table, row, low), _edge(table, row, high) * factor) for row in rows]
    reached = -math.inf
    for (start, stop), row in sorted(zip(ends, rows, strict=True), key=lambda item: item[0]):
        if not start < stop:
            raise table.fault(row, high, f"the bin ends at {stop:g}, which is not above its start")
        # Labelled bins can be slices of a second variable.
        if start < reached - 1e-6 * (stop - start) and not names:
            advice = "if they are in different regions, add 'channel'"
            raise table.fault(row, low, "the bin overlaps another", advice)
        reached = stop
    if all(math.isclose(a[1], b[0], abs_tol=1e-6 * min(a[1] - a[0], 1e300)) for a, b in pairwise(ends)):
        return ([ends[0][0], *(stop for _, stop in ends)],), names
    return (), names or [span(start, stop) for start, stop in ends]


def _edge(table: TextTable, row: Row, column: int) -> float:
    if not row.cells[column].lower().endswith(("inf", "infinity", "∞")):
        return table.number(row, column)
    with located(table.place(row, column)):
        return parse_number(row.cells[column], infinite=True)


def _json_tables(file: InputFile) -> dict[str, TextTable]:
    """{"name": [bins]}, such objects by channel, or a list with an object for each bin."""
    from hepstat_cli.readers.text.json_table import json_table, strict_json

    content = strict_json(file)
    is_nested = isinstance(content, dict) and all(isinstance(each, dict) for each in content.values())
    tables = {}
    for channel, part in (content if content and is_nested else {"": content}).items():
        table = json_table(f"{file.name}: {channel}" if channel else file.name, part, "bin", 0)
        if table is None:
            advice = 'templates look like {"data": [5, 3], "signal": [1, 2]}'
            raise InputError("this JSON is no model", advice, file.name)
        if {"op", "path"} <= set(table.header):
            advice = f"give it with {option('patch')}, after its workspace"
            raise InputError("this is a patch", advice, file.name)
        tables[channel] = table
    return tables
