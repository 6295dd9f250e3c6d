"""Tables of systematic errors."""

import math
from itertools import groupby
from typing import Literal

from msgspec.structs import replace

from hepstat_cli.document.results.syst_table import ErrorColumn, ErrorSize, SourceShifts, SystTableResult
from hepstat_cli.errors import listed
from hepstat_cli.report.rounding import pdg_place, rounded_measurement, rounded_shift
from hepstat_cli.report.table import Cell, Fixed, Label, Shift, Table, Uncertain

_BRIEF, _MOST_QUOTED = 40, 10
_ROLES = {
    "statistical": "the statistical error",
    "total": "a printed total, and not summed",
    "value": "the result itself",
}


def syst_table_tables(result: SystTableResult) -> list[Table]:
    """One table, or for yields one for each channel."""
    notes = tuple(result.notes or ())
    if result.method == "table":
        # CSV needs plain numbers, so it gets the upper ends of bounds and ranges.
        numeric = replace(result, columns=list(map(_without_ranges, result.columns)))
        return [_typed(result, "summary"), _typed(numeric, "bulk")]
    if result.method == "yields":
        channels = groupby(result.columns, lambda column: column.channel)
        return [_yields(channel or "", list(columns)) for channel, columns in channels]
    columns, is_several = result.columns, len(result.columns) > 1
    fitted = [
        f"{each.name} = {rounded_measurement(Uncertain(each.value, each.total.plus, each.total.minus))}"
        for each in columns
        if each.value is not None and not each.percent
    ]
    reasons = (f"{each.name}: " * is_several + each.reason for each in columns if each.reason)
    notes = (*([f"The fit gives {listed(fitted, _MOST_QUOTED)}."] if fitted else ()), *notes, *reasons)
    totals, headings = _totals(columns), [_titled(each.name, each) for each in columns]
    if result.method == "impacts":
        return [
            *map(_ranking, columns),
            Table("Totals", ["Error", *headings], totals, notes=notes, role="summary", name="totals"),
        ]
    by_name = [{each.name: each for each in _by_family(column.sources)} for column in columns]
    external = {each.name for each in columns[0].sources if each.external}
    rows: list[list[Cell]] = [
        [Label(name) if name in external else name, *(_cell(each.get(name)) for each in by_name)]
        for name in _by_largest_share(columns, by_name)
    ]
    title = f"Errors of {listed((each.name for each in columns), 3)} ({result.method})"
    return [Table(title, ["Source", *headings], rows + totals, (len(rows),), notes, name="errors")]


def _ranking(column: ErrorColumn) -> Table:
    names = ["Parameter", *(_titled(f"{stage}-fit impact", column) for stage in ("Post", "Pre")), "Pull"]
    return Table(
        f"Impacts on {column.name}", names, list(map(_ranked, column.sources)), brief=_BRIEF, name="impacts"
    )


def _by_largest_share(columns: list[ErrorColumn], by_name: list[dict[str, SourceShifts]]) -> list[str]:
    """The sources, in falling order of the largest share that each has of any column's error."""
    shares: dict[str, float] = {}
    for column, sources in zip(columns, by_name, strict=True):
        for name, each in sources.items():
            share = max(abs(each.up or 0), abs(each.down or 0)) / (column.total.plus or 1)
            shares[name] = max(shares.get(name, 0), share)
    return sorted(shares, key=lambda name: -shares[name])


def _titled(name: str, column: ErrorColumn) -> str:
    return f"{name} [%]" if column.percent and "%" not in name else name


def _digits(size: float, decimals: int | None) -> str:
    return f"{size:g}" if decimals is None and size == float(f"{size:.2g}") else _rounded(size, decimals)


def _rounded(size: float, decimals: int | None = None) -> str:
    rounded = rounded_shift(Shift(size, -size, None if decimals is None else (decimals, decimals)))
    digits = "".join(rounded.errors).lstrip("±") or "0"
    return f"{digits}e{rounded.exponent}" if rounded.exponent else digits


def _cell(source: SourceShifts | None) -> Cell:
    if source is None or source.up is None or source.down is None:
        return None
    most = max(abs(source.up), abs(source.down))
    of_most, of_least = source.decimals or (None, None)
    if source.reading == "bound":
        digits, _, power = _digits(most, of_most).partition("e")
        return Label(f"$<{digits}$" if not power else rf"$<{digits}\times 10^{{{int(power)}}}$")
    if source.least is not None:
        return f"{_digits(source.least, of_least)}–{_digits(most, of_most)}"
    return Shift(source.up, source.down, source.decimals)


def _size(size: ErrorSize | None, column: ErrorColumn) -> Cell:
    if size is None or size.least_plus is None or size.least_minus is None:
        return Shift(size.plus, -size.minus, size.decimals or _of_sum(size, column)) if size else None
    sides = (size.least_plus, size.plus), (size.least_minus, size.minus)
    plus, minus = ("–".join(dict.fromkeys(map(_rounded, ends))) for ends in sides)
    return plus if plus == minus else f"+({plus}) −({minus})"


def _of_sum(size: ErrorSize, column: ErrorColumn) -> tuple[int, int] | None:
    """A sum of typed errors has the decimals of its larger parts, and at least those of the PDG's rule."""
    total = max(size.plus, size.minus)
    larger = (each for each in column.sources if max(abs(each.up or 0), abs(each.down or 0)) > total / 4)
    typed = [max(each.decimals) for each in larger if each.decimals] + [
        *(column.stat.decimals or () if column.stat else ())
    ]
    if not typed or not min(size.plus, size.minus):
        return None
    decimals = max(*typed, -pdg_place(min(size.plus, size.minus)))
    return decimals, decimals


def _totals(columns: list[ErrorColumn]) -> list[list[Cell]]:
    rows: list[list[Cell]] = [["Total systematic", *(_size(column.syst, column) for column in columns)]]
    if any(column.stat or column.total != column.syst for column in columns):
        rows.append(["Statistical", *(_size(column.stat, column) for column in columns)])
        rows.append(["Total", *(_size(column.total, column) for column in columns)])
    if any(column.total.shift is not None for column in columns):
        rows.append(["Shift of the central value", *(column.total.shift for column in columns)])
    return rows


def _by_family(sources: list[SourceShifts]) -> list[SourceShifts]:
    """The bins of a per-bin parameter as one row. Shares from the covariance add in quadrature."""
    families: dict[str, list[SourceShifts]] = {}
    for source in sources:
        families.setdefault(source.family or source.name, []).append(source)
    merged = []
    for name, members in families.items():
        size = math.hypot(*(each.up or 0 for each in members))
        merged.append(replace(members[0], name=name, **({"up": size, "down": -size} if members[1:] else {})))
    return sorted(merged, key=lambda each: -max(abs(each.up or 0), abs(each.down or 0)))


def _ranked(source: SourceShifts) -> list[Cell]:
    prefit = _cell(replace(source, up=source.prefit_up, down=source.prefit_down))
    pull = None if source.pull is None else Uncertain(source.pull, source.constraint or 0.0)
    return [source.name, _cell(source), prefit, pull]


def _yields(channel: str, columns: list[ErrorColumn]) -> Table:
    by_name = [{source.name: source for source in column.sources} for column in columns]
    names = dict.fromkeys(name for each in reversed(by_name) for name in each)
    rows: list[list[Cell]] = [["Yield", *(column.value for column in columns)]]
    rows += [[name, *(_cell(each.get(name)) for each in by_name)] for name in names]
    header: list[str | Label] = ["Source", *(_titled(column.sample or "", column) for column in columns)]
    return Table(
        f"Effects on the yields in {channel}", header, rows + _totals(columns), (1, len(rows)), name="errors"
    )


def _without_ranges(column: ErrorColumn) -> ErrorColumn:
    def upper(size: ErrorSize) -> ErrorSize:
        return replace(size, least_plus=None, least_minus=None)

    sources = [
        replace(
            source, reading=None, least=None, decimals=None if source.least is not None else source.decimals
        )
        for source in column.sources
    ]
    stat = upper(column.stat) if column.stat else None
    return replace(column, sources=sources, syst=upper(column.syst), stat=stat, total=upper(column.total))


def _value(column: ErrorColumn) -> Cell:
    if column.value is None or column.value_decimals is None:
        return column.value
    return Fixed(column.value, column.value_decimals, typed=True)


def _typed(result: SystTableResult, role: Literal["summary", "bulk"]) -> Table:
    columns, typed = result.columns, result.rows or []
    by_place = [{(source.line, source.name): source for source in column.sources} for column in columns]
    rows: list[list[Cell]] = []
    if any(column.value is not None for column in columns):
        rows.append(["Value", *map(_value, columns)])
    rules, shown = [len(rows)], set()
    for row in typed:
        place = (None, row.group) if row.group else (row.line, row.name)
        if row.role == "heading":
            rules.append(len(rows))
            rows.append([Label(row.name)])
        elif row.role == "source" and place not in shown:
            shown.add(place)
            rows.append([Label(place[1]), *(_cell(each.get(place)) for each in by_place)])
    notes = [f"Line {row.line} is taken as {_ROLES[row.role]}." for row in typed if row.role in _ROLES]
    notes += [
        f"The printed total of column {number} on line {printed.line} does not follow from its cells."
        for number, column in enumerate(columns, 1)
        for printed in column.printed or ()
        if printed.matches is None
    ]
    if any(source.reading == "bound" for column in columns for source in column.sources):
        notes.append("Bounds are counted in full.")
    header: list[str | Label] = ["Source", *(Label(_titled(column.name, column)) for column in columns)]
    ruled = [rule for rule in [*rules, len(rows)] if rule]
    return Table("Systematic errors", header, rows + _totals(columns), ruled, notes, role=role, name="errors")
