"""HEPData's tables: the printed ones, or HEPData's usual layout where a result has one.

Independent variables say which row it is, and dependent ones hold the numbers with their errors.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document import Document
from hepstat_cli.document.results.belt import BeltResult
from hepstat_cli.document.results.exclusion import ExclusionResult, PointExclusion, Region
from hepstat_cli.document.results.fit import ChannelYields, FitResult
from hepstat_cli.document.results.limit import SIGMAS, Cls, LimitResult
from hepstat_cli.document.results.profile import ProfileResult
from hepstat_cli.report.labels import split_unit, written
from hepstat_cli.report.rounding import percent
from hepstat_cli.report.table import Cell, Digits, Fixed, Label, Shift, Table, Uncertain, data_label
from hepstat_cli.report.tables.fit import by_interest
from hepstat_cli.report.tables.points import is_at_points, point_keys
from hepstat_cli.report.tables.wording import limit_title
from hepstat_cli.report.tex import formula_tex

HepdataValue = dict[str, Any]
HepdataVariable = dict[str, Any]

# HEPData would refuse a row name such as 1-2 as a badly written bin, so its hyphen becomes a dash.
_RANGE = re.compile(r"^([+-]?[\d.eE+-]*[\d.]\s*)-(?=\s*[+-]?\d[\d.eE+-]*$)")
_MOST_CORRELATED = 100


class HepdataTable(Struct, frozen=True):
    """One table of a submission."""

    name: str
    description: str
    independent: list[HepdataVariable]
    dependent: list[HepdataVariable]

    def split(self, most: int) -> Iterator["HepdataTable"]:
        """In parts of at most so many values. A table without rows or numbers gives none."""
        count, variables = len(self.independent), self.independent + self.dependent
        rows = len(self.dependent[0]["values"]) if self.dependent else 0
        step = max(most // max(len(variables), 1), 1)
        for first in range(0, rows, step):
            cut = [each | {"values": each["values"][first : first + step]} for each in variables]
            name = self.name if rows <= step else f"{self.name}, part {first // step + 1}"
            yield HepdataTable(name, self.description, cut[:count], cut[count:])


@lru_cache(maxsize=1024)
def label(text: str | Label) -> str:
    """A label for HEPData, which sets what is between dollars as mathematics."""
    return written(text, lambda words: words.replace("$", r"\$"), lambda each: f"${formula_tex(each, True)}$")


def variable(name: str | Label, values: list[HepdataValue], **qualifiers: str | float) -> HepdataVariable:
    """A named column of values. Only a dependent variable may have qualifiers."""
    notes = [{"name": key, "value": value} for key, value in qualifiers.items()]
    return {"header": {"name": label(name)}, **({"qualifiers": notes} if notes else {}), "values": values}


def keys(name: str | Label, cells: Sequence[Cell]) -> HepdataVariable:
    """An independent variable."""
    found = [value(cell)["value"] for cell in cells]
    names = [_RANGE.sub(r"\1–", each) if type(each) is str else each for each in found]
    return variable(name, [{"value": each} for each in names])


def value(cell: Cell, *errors: HepdataValue | None) -> HepdataValue:
    """A cell with its own error, and any others."""
    if isinstance(cell, Uncertain):
        central, above, below = cell.in_full
        down = Digits(f"-{below}") if isinstance(below, Digits) else -below
        return value(central, error(above, down), *errors)
    if isinstance(cell, Shift):
        up, down = cell.in_full
        return value(0, error(up, down))
    if isinstance(cell, Fixed):
        return value(cell.in_full)
    if isinstance(cell, bool):
        return {"value": str(cell).lower()}
    if cell is None or (isinstance(cell, str | Label) and not isinstance(cell, Digits)):
        return {"value": "-" if cell is None else label(cell)}
    given = [each for each in errors if each]
    return {
        "value": cell if isinstance(cell, int | Digits) else float(cell),
        **({"errors": given} if given else {}),
    }


def error(up: float | Digits, down: float | Digits, name: str = "") -> HepdataValue | None:
    """An error from signed shifts, or `None` if both are zero, which HEPData refuses."""
    if not float(up) and not float(down):
        return None
    plus, minus = (each if isinstance(each, Digits) else float(each) for each in (up, down))
    is_symmetric = float(up) == -float(down) > 0
    entry: HepdataValue = (
        {"symerror": plus} if is_symmetric else {"asymerror": {"plus": plus, "minus": minus}}
    )
    return entry | {"label": name} if name else entry


def from_table(table: Table) -> HepdataTable:
    """A printed table as it is, except that a column of shifts becomes two variables, up and down."""
    count = min(table.keys, len(table.columns) - 1)
    independent = []
    for index in range(count):
        cells = table.column(index)
        # A printed table gives a name only in the first of its rows; HEPData needs it in each.
        for row in range(1, len(cells) if index < count - 1 else 0):
            cells[row] = cells[row] if cells[row] not in (None, "") else cells[row - 1]
        independent.append(keys(table.columns[index] or "Name", cells))
    dependent = []
    for index in range(count, len(table.columns)):
        name, cells = table.columns[index] or "Value", table.column(index)
        if any(isinstance(cell, Shift) for cell in cells):
            for place, side in enumerate(("up", "down")):
                values = [value(cell.in_full[place] if isinstance(cell, Shift) else cell) for cell in cells]
                dependent.append(variable(name, values, Variation=side))
        else:
            dependent.append(variable(name, [value(cell) for cell in cells]))
    description = " ".join(label(f"{text.rstrip('.')}.") for text in (table.title, *table.notes) if text)
    return HepdataTable(table.title, description, independent, dependent)


def data_tables(document: Document, shown: str, tables: list[Table]) -> list[HepdataTable]:
    """Everything of the result `shown` that is worth keeping with a paper."""
    at_points = is_at_points(document, shown)
    if shown == "limit" and at_points and any(shown in point.results.stored for point in document.points):
        return [*_point_limits(document), *(from_table(each) for each in tables if each.name == "derived")]
    if shown == "limit" and (limit := document.results.get(LimitResult)):
        return [*_limit(limit, document.asimov), *map(from_table, tables[1:])]
    printed = [from_table(table) for table in tables]
    if shown == "fit" and not at_points and (fit := document.results.get(FitResult)):
        look = None if document.model is None else document.spec.config.presentation
        titles = look.axes if look else {}
        spectra = [(each, titles.get(each.name, "")) for each in fit.yields]
        spectra += [
            (replace(p, name=f"{c.name}, along {p.name}"), titles.get(p.name, p.name))
            for c in fit.yields
            for p in c.projections or ()
        ]
        return [
            *printed,
            *(_spectrum(each, title, document.asimov) for each, title in spectra),
            _correlation(fit),
        ]
    if shown == "belt" and not at_points and (belt := document.results.get(BeltResult)) and belt.region:
        contour = {f"Contour at {percent(belt.cl)}": belt.region.lines}
        return [*printed, *_contours(contour, belt.region.parameters)]
    if shown == "profile" and not at_points and (profile := document.results.get(ProfileResult)):
        lines = {f"Contour at {percent(each.cl)}": each.lines for each in profile.contours}
        return [*printed, *_contours(lines, profile.parameters)]
    return printed


def _banded(
    name: str, results: Sequence[LimitResult | Cls | PointExclusion | None], cl: float, asimov: bool
) -> list[HepdataVariable]:
    """Observed, and the expected median with its bands as errors."""

    def median(five: Sequence[float | None] | None) -> HepdataValue:
        if not five or five[2] is None:
            return value(None)
        return value(five[2], *(_band(five[2 - n], five[2], five[2 + n], f"{n} s.d.") for n in (1, 2)))

    columns = {
        data_label("Observed", asimov): [value(each.observed if each else None) for each in results],
        "Expected": [median(each.expected if each else None) for each in results],
    }
    return [
        variable(name, values, Limit=kind, CL=percent(cl))
        for kind, values in columns.items()
        if any(each["value"] != "-" for each in values)
    ]


def _band(low: float | None, median: float, high: float | None, name: str) -> HepdataValue | None:
    down = 0.0 if low is None else low - median
    if high is None:
        # HEPData writes a missing side as an empty string, and refuses a zero beside it.
        one_sided = {"asymerror": {"plus": "", "minus": down}, "label": f"{name}, unbounded above"}
        return one_sided if down else None
    return error(high - median, down, name)


def _quantity(limit: LimitResult) -> str:
    return limit_title(limit) if limit.cls else f"Upper limit on {limit.poi}"


def _limit(limit: LimitResult, asimov: bool) -> Iterator[HepdataTable]:
    description = label(f"{limit_title(limit)} ({limit.method}).")
    numbers = _banded(_quantity(limit), [limit.cls or limit], limit.cl, asimov)
    yield HepdataTable("Limit", description, [keys("Parameter", [limit.poi])], numbers)
    if limit.curve:
        tested = [keys(limit.poi, [point.at for point in limit.curve])]
        numbers = _banded("p-value", limit.curve, limit.cl, asimov)
        yield HepdataTable("Tested values", description, tested, numbers)


def _point_limits(document: Document) -> Iterator[HepdataTable]:
    limits = [point.results.get(LimitResult) for point in document.points]
    first = next(filter(None, limits))
    axes = [keys(name, cells) for name, cells in point_keys(document.points).items()]
    methods = ", ".join(dict.fromkeys(limit.method for limit in limits if limit))
    banded = partial(_banded, cl=first.cl, asimov=document.asimov)
    numbers = banded(_quantity(first), [limit and (limit.cls or limit) for limit in limits])
    yield HepdataTable("Limits", label(f"{limit_title(first)} ({methods})."), axes, numbers)
    if (excluded := document.results.get(ExclusionResult)) is None:
        return
    if excluded.quantity == "cross-section":
        theory = [Uncertain(p.theory, p.theory_plus or 0, p.theory_minus or 0) for p in excluded.points]
        numbers = banded("Upper limit on the cross-section", excluded.points)
        numbers.append(variable("Theory", list(map(value, theory))))
        yield HepdataTable("Cross-section limits", "In the units of the prediction.", axes, numbers)
    observed = data_label("Observed exclusion", document.asimov)
    regions: dict[str, Region | None] = {
        observed: excluded.observed,
        f"{observed}, theory up": excluded.theory_up,
        f"{observed}, theory down": excluded.theory_down,
    }
    for sigmas, region in zip(SIGMAS, excluded.expected or (), strict=False):
        regions["Expected exclusion" + (f", limit at {sigmas:+g} s.d." if sigmas else "")] = region
    lines = {name: each.lines for name, each in regions.items() if each and each.lines}
    yield from _contours(lines, excluded.axes)
    ranges = [(name, each) for name, region in regions.items() if region for each in region.ranges or ()]
    ends = [
        variable(f"{excluded.axes[0]}, {end} end", [value(getattr(each, end)) for _, each in ranges])
        for end in (("lower", "upper") if ranges else ())
    ]
    description = f"At {percent(first.cl)} CL, within the scanned range."
    which = keys("Exclusion", [name for name, _ in ranges])
    yield HepdataTable("Excluded ranges", description, [which], ends)


def _contours(
    contours: dict[str, list[list[tuple[float, float]]]], axes: list[str]
) -> Iterator[HepdataTable]:
    for name, lines in contours.items():
        for number, line in enumerate(lines, 1):
            title = name if len(lines) == 1 else f"{name}, line {number}"
            x, y = keys(axes[0], [x for x, _ in line]), variable(axes[1], [value(y) for _, y in line])
            yield HepdataTable(title, f"{title}.", [x], [y])


def axis_variable(title: str, values: list[HepdataValue]) -> HepdataVariable:
    """An independent variable under an axis's title, with its unit apart."""
    name, unit = split_unit(title)
    return in_unit(variable(Label(name or "Observable"), values), unit)


def in_unit(column: HepdataVariable, unit: str | None) -> HepdataVariable:
    """With a unit in its header, if there is one."""
    return column | {"header": column["header"] | {"units": unit}} if unit else column


def _spectrum(channel: ChannelYields, title: str, asimov: bool) -> HepdataTable:
    if channel.positions:
        bins = axis_variable(title, [{"value": each} for each in channel.positions])
    elif channel.edges:
        bins = axis_variable(title, [{"low": low, "high": high} for low, high in pairwise(channel.edges)])
    else:
        bins = keys("Bin", range(1, len(channel.data) + 1))

    def events(counts: Sequence[float | None], errors: list[float], **qualifiers: str) -> HepdataVariable:
        cells = (None if n is None else Uncertain(n, size) for n, size in zip(counts, errors, strict=True))
        return variable("Events", list(map(value, cells)), **qualifiers)

    data = data_label("Data", asimov)
    numbers = [events(channel.data, channel.data_errors or [0.0] * len(channel.data), Sample=data)]
    for stage in ("postfit", "prefit"):
        for sample in (channel.total, *channel.samples):
            if found := getattr(sample, stage):
                numbers.append(events(found.bins, found.bin_errors, Sample=label(sample.name), Stage=stage))
    description = label(f"{data} and model in {channel.name}.")
    return HepdataTable(f"Yields in {channel.name}", description, [bins], numbers)


def _correlation(fit: FitResult) -> HepdataTable:
    places = {name: number for number, name in enumerate(fit.correlation.names)}
    names = [name for name in by_interest(fit) if name in places][:_MOST_CORRELATED]
    pairs = [(first, second) for first in names for second in names] if len(names) > 1 else []
    values = [value(fit.correlation.matrix[places[first]][places[second]]) for first, second in pairs]
    axes = [keys(f"Parameter {side + 1}", [pair[side] for pair in pairs]) for side in (0, 1)]
    description = f"Correlations after the fit, among {len(names)} of {len(places)} parameters."
    return HepdataTable("Correlation", description, axes, [variable("Correlation", values)])
