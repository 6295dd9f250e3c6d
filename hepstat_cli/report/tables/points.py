"""One result at many signal points, as a table with a row for each."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from msgspec.structs import asdict, replace

from hepstat_cli.document import Document, Point
from hepstat_cli.document.results import Record, result_type
from hepstat_cli.document.results.belt import BeltResult, DerivedInterval
from hepstat_cli.document.results.exclusion import ExclusionResult, PointExclusion
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.document.results.limit import Cls, DerivedLimit, LimitResult
from hepstat_cli.document.results.profile import ProfileResult
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.document.results.syst_table import SystTableResult
from hepstat_cli.report.labels import plain
from hepstat_cli.report.pieces import pieces_in_words
from hepstat_cli.report.rounding import interval_ends, percent
from hepstat_cli.report.table import Cell, Fixed, Label, Shift, Table, fixed
from hepstat_cli.report.tables.fit import estimate
from hepstat_cli.report.tables.wording import first_reasons, limit_title, nominal_signal, signal_advice

EXPECTED = ("Exp. −2σ", "Exp. −1σ", "Expected", "Exp. +1σ", "Exp. +2σ")
_TITLES = {"syst_table": "Errors at each point", "belt": "Interval at each point"}
# In place of an expected limit that is null.
UNBOUNDED = "unbounded"
_MOST_NOTES = 10


def is_at_points(document: Document, shown: str) -> bool:
    """Whether the result `shown` was computed at each signal point, and not once for the whole model."""
    at_points = any(shown in point.results.stored or shown in point.failed for point in document.points)
    return at_points and shown not in document.results.stored


def point_tables(document: Document, shown: str) -> list[Table]:
    """A row for each point, failed ones too. Given a theory prediction, limits are on the cross-section."""
    points = document.points
    results = [point.results.get(result_type(shown)) for point in points]
    cells = [_cells(result) if result else {} for result in results]
    first = next(filter(None, results), None)
    title = _TITLES.get(shown, f"{shown.capitalize()} at each point")
    if isinstance(first, LimitResult):
        title = limit_title(first)
    excluded = document.results.get(ExclusionResult)
    if isinstance(first, LimitResult) and not first.cls and excluded and excluded.quantity == "cross-section":
        cells = [{"Theory": point.theory, **_limits(point)} for point in excluded.points]
        title = limit_title(replace(first, poi="the cross-section"))
    keys = point_keys(points)
    names = dict.fromkeys(name for row in cells for name in row)
    columns = keys | {name: [row.get(name) for row in cells] for name in names}
    methods = [getattr(result, "method", None) for result in results]
    if len(set(methods) - {None}) > 1:
        columns["Method"] = [*methods]
    columns["Status"] = ["failed" if shown in point.failed else None for point in points]
    failures = [f"{point.name}: {point.failed[shown]}" for point in points if shown in point.failed]
    notes = first_reasons(failures, _MOST_NOTES)
    if isinstance(first, SignificanceResult):
        expected = f"; the expected Z is for {nominal_signal(first)}" * ("Expected Z" in columns)
        notes += filter(None, (f"The best fit is of {first.poi}{expected}.", signal_advice(first)))
    if isinstance(first, BeltResult):
        title += f", of {first.poi} at {percent(first.cl)} CL"
    if "Method" not in columns and any(methods):
        title += f" ({next(filter(None, methods))})"
    table = Table.of_columns(title, columns, notes=notes, keys=len(keys))
    if not isinstance(first, LimitResult | BeltResult):
        return [table]
    return [table, *(_derived(name, first, results, keys) for name in first.derived or ())]


def _derived(
    name: str, first: LimitResult | BeltResult, results: Sequence[Any], keys: dict[str, list[Cell]]
) -> Table:
    """A formula of the POI at each point."""
    found = [each.derived.get(name) if each and each.derived else None for each in results]
    cells = [_cells(each) if each else {} for each in found]
    title = f"Interval at each point, of {plain(Label(name))} at {percent(first.cl)} CL"
    if isinstance(first, LimitResult):
        title = limit_title(first, name)
        if len({each.side for each in found if each}) > 1:
            title = f"Limits {title.split(maxsplit=2)[2]}"
            cells = [row | {"Side": each and each.side} for row, each in zip(cells, found, strict=True)]
    columns = keys | {key: [row.get(key) for row in cells] for key in dict.fromkeys(chain(*cells))}
    notes = [f"{name} = {next(filter(None, found)).formula}"]
    return Table.of_columns(title, columns, notes=notes, keys=len(keys), name="derived")


def point_keys(points: Sequence[Point]) -> dict[str, list[Cell]]:
    """The columns that say which point a row is: its values, and its name where they do not suffice."""
    names = dict.fromkeys(name for point in points for name in point.values)
    values: dict[str, list[Cell]] = {name: [point.values.get(name) for point in points] for name in names}
    distinct = len(set(zip(*values.values(), strict=True))) == len(points)
    return values if distinct else {"Point": [point.name for point in points], **values}


def _limits(numbers: LimitResult | Cls | PointExclusion | DerivedLimit) -> dict[str, Cell]:
    expected: list[Cell] = [UNBOUNDED if each is None else each for each in numbers.expected or ()]
    return {"Observed": numbers.observed, **dict(zip(EXPECTED, expected, strict=False))}


def _cells(result: Record) -> dict[str, Cell]:
    if isinstance(result, LimitResult):
        return _limits(result.cls or result)
    if isinstance(result, DerivedLimit):
        return _limits(result)
    if isinstance(result, SignificanceResult):
        expected = {"Expected Z": fixed(z, 2)} if (z := result.shown_expected_z) is not None else {}
        return {"Z": fixed(result.z, 2), "p-value": result.p_value, **expected, "Best fit": result.best_fit}
    if isinstance(result, FitResult):
        pois = result.pois.names if result.pois else filter(None, [result.poi])
        found = {n: estimate(result.parameters[n]) for n in pois if not result.parameters[n].undetermined}
        p_value = result.goodness_of_fit.p_value
        return {**found, "twice_nll": Fixed(result.twice_nll, 3), "Fit p-value": p_value}
    if isinstance(result, ProfileResult):
        ends: dict[str, Cell] = dict(zip(result.parameters, result.best_fit, strict=True))
        for each in result.intervals:
            name = f"{each.parameter} {percent(each.cl)}"
            ends[f"{name} lower"], ends[f"{name} upper"] = interval_ends(each.lower, each.upper)
            if each.gaps:
                ends[f"{name} pieces"] = pieces_in_words(each)
        return ends
    if isinstance(result, SystTableResult):
        return {
            f"{column.name} {part}": Shift(size.plus, -size.minus)
            for column in result.columns
            for part, size in (("syst", column.syst), ("stat", column.stat), ("total", column.total))
            if size
        }
    if isinstance(result, BeltResult | DerivedInterval):
        lower, upper = interval_ends(result.lower, result.upper)
        gaps = {"Pieces": pieces_in_words(result)} if result.gaps else {}
        return {"Lower": lower, "Upper": upper, **gaps, "Sensitivity": result.sensitivity}
    return {name: value for name, value in asdict(result).items() if isinstance(value, int | float)}
