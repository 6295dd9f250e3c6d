"""The totals of a typed table, the check of those it prints, and ratios of its columns."""

import math
import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results.syst_table import (
    ErrorColumn,
    PrintedTotal,
    RowUsage,
    SourceShifts,
    SystTableResult,
)
from hepstat_cli.errors import InputError, in_option, option
from hepstat_cli.inference.systematics.totals import (
    Addition,
    Group,
    added,
    as_source,
    assign,
    at_least,
    from_cell,
    grouped,
    magnitude,
    sides,
)
from hepstat_cli.spec.typed_table import TypedCell, TypedRow, TypedTable
from hepstat_cli.syntax.names import require_matching

Cells = list[tuple[TypedRow, TypedCell]]
Match = Literal["syst", "total", "stat", "section"]
# The label of a total that says which errors it adds, or nothing more.
_PLAIN_TOTAL = re.compile(r"sys|stat|sub|err|unc|exp|theo|quad|overall|grand|^\W*\w+\W*$", re.IGNORECASE)


class Recipe(Struct, frozen=True, kw_only=True):
    """How to total a table. `ratios` are pairs of column numbers; `common` patterns name what cancels."""

    addition: Addition = "quadrature"
    groups: Sequence[Group] = ()
    ratios: Sequence[tuple[int, int]] = ()
    common: Sequence[str] = ()
    symmetrise: bool = False
    relative: bool = False


def total_table(table: TypedTable, recipe: Recipe) -> SystTableResult:
    """Every column's totals, and then the ratios."""
    names = [row.name for row in table.rows if row.role == "source"]
    totals = _Totals(table, recipe, assign(recipe.groups, names))
    with in_option("common"):
        common = set(require_matching(recipe.common, names, "source", "the table"))
    columns = [totals.column(number) for number in range(len(table.columns))]
    columns += [totals.ratio(top, bottom, common) for top, bottom in recipe.ratios]
    group_of = {name: group.name for name, group in totals.groups.items()}
    rows = [RowUsage(name=r.name, line=r.line, role=r.role, group=group_of.get(r.name)) for r in table.rows]
    return SystTableResult(method="table", addition=recipe.addition, columns=columns, rows=rows)


class _Totals:
    def __init__(self, table: TypedTable, recipe: Recipe, groups: dict[str, Group]) -> None:
        self.table, self.recipe, self.groups = table, recipe, groups

    def column(self, number: int) -> ErrorColumn:
        table = self.table
        cells = table.cells(number, "source")
        printed = [self._checked(number, row, cell) for row, cell in table.cells(number, "total")]
        if not self.recipe.symmetrise:
            self._refuse_lone_minus(number, cells)
        stat = table.cells(number, "statistical")
        column = self._summed(table.columns[number], self._sources(cells), self._sources(stat))
        percent = any(cell.percent for _, cell in cells + stat)
        if column.stat and len(stat) == 1 and not self.recipe.symmetrise and (typed := stat[0][1].decimals):
            in_order = typed if stat[0][1].up >= stat[0][1].down else (typed[1], typed[0])
            column = replace(column, stat=replace(column.stat, decimals=in_order))
        if typed := next((cell.decimals for _, cell in table.cells(number, "value")), None):
            column = replace(column, value_decimals=typed[0])
        return replace(column, value=self._value(number), percent=percent, printed=printed or None)

    def ratio(self, top: int, bottom: int, common: set[str]) -> ErrorColumn:
        """In relative errors, a common source gives the difference of its shifts."""
        table = self.table
        factors = {number: self._to_percent(number) for number in (top, bottom)}
        if None in factors.values() and not self.recipe.relative:
            advice = f"add {option('relative')} if the cells are, or else a row 'Value'"
            raise InputError("a ratio needs relative errors, but no % says so", advice, table.origin)
        found: dict[str, list[SourceShifts]] = {"source": [], "statistical": []}
        for row in table.rows:
            if row.role in found and (row.cells[top] or row.cells[bottom]):
                pair = [
                    self._sources([(row, cell.scaled(factors[number] or 1.0, True))])[0]
                    if (cell := row.cells[number])
                    else SourceShifts(name=row.name, up=0.0, down=0.0)
                    for number in (top, bottom)
                ]
                quotient = _quotient(pair[0], pair[1], row.name in common)
                found[row.role].append(replace(quotient, line=row.line))
        name = f"{table.columns[top]} / {table.columns[bottom]}"
        above, below = self._value(top), self._value(bottom)
        column = self._summed(name, found["source"], found["statistical"])
        value = above / below if above is not None and below else None
        return replace(column, value=value, percent=any(factors.values()))

    def _sources(self, cells: Cells) -> list[SourceShifts]:
        sources = [from_cell(row.name, cell, row.line) for row, cell in cells]
        return [_symmetrised(source) for source in sources] if self.recipe.symmetrise else sources

    def _summed(self, name: str, sources: list[SourceShifts], statistical: list[SourceShifts]) -> ErrorColumn:
        linear = {key: group for key, group in self.groups.items() if group.linear}
        independent = grouped(sources, linear)
        stat = added(statistical) if statistical else None
        return ErrorColumn(
            name=name,
            sources=grouped(sources, self.groups),
            syst=added(independent, self.recipe.addition),
            stat=stat,
            total=added([*independent, *([as_source(stat)] if stat else [])], self.recipe.addition),
            reason=None if stat else "the table has no statistical row",
        )

    def _value(self, number: int) -> float | None:
        return next((cell.up for _, cell in self.table.cells(number, "value")), None)

    def _to_percent(self, number: int) -> float | None:
        if any(cell.percent for _, cell in self.table.cells(number, "source", "statistical")):
            return 1.0
        if (value := self._value(number)) == 0:
            raise InputError(f"{self.table.origin}: column {self.table.columns[number]!r} has the value 0")
        return None if value is None else 100 / abs(value)

    def _checked(self, number: int, row: TypedRow, cell: TypedCell) -> PrintedTotal:
        table = self.table
        sources, stat = table.cells(number, "source"), table.cells(number, "statistical")
        candidates: list[tuple[Match, Cells]] = [("syst", sources), ("total", sources + stat), ("stat", stat)]
        # A subtotal closes the rows above it, or opens those below.
        breaks = [0, *(r.line for r in table.rows if r.role in ("heading", "total")), math.inf]
        before, after = max(b for b in breaks if b < row.line), min(b for b in breaks if b > row.line)
        for first, last in ((before, row.line), (row.line, after), (0, row.line)):
            candidates.append(("section", [(r, c) for r, c in sources if first <= r.line < last]))
        # "Total cross-section" may be a source, so it must agree more closely than rounding would allow.
        is_plain = bool(_PLAIN_TOTAL.search(row.name))
        candidates = [
            (name, cells) for name, cells in candidates if cells and (is_plain or _is_close(cell, cells))
        ]
        # The total may have been printed for the plain sum, whatever is asked for now.
        ways = (self, _Totals(table, Recipe(), {}))
        matches = next((name for way in ways for name, cells in candidates if way._gives(cells, cell)), None)
        plus, minus = sides(from_cell(row.name, cell, row.line))
        if matches is None:
            syst = self._summed("", self._sources(sources), []).syst
            found = f"{_shown(plus, minus)}, but the sources give {_shown(syst.plus, syst.minus)}"
            advice = f"add {option('source', row.name)} if it is a source, or {option('ignore', row.name)}"
            raise InputError(f"{row.name!r} is {found}", advice, self._place(row, number))
        return PrintedTotal(name=row.name, line=row.line, plus=plus, minus=minus, matches=matches)

    def _gives(self, cells: Cells, printed: TypedCell) -> bool:
        """Whether some numbers that round to the cells have a total that rounds to the printed one."""
        low, high = (
            self._summed("", self._sources([(row, _nudged(cell, way)) for row, cell in cells]), []).syst
            for way in (-1, 1)
        )
        slack = printed.slack * (1 + 1e-9)
        pairs = [(low.plus, high.plus), (low.minus, high.minus)]
        if printed.up == -printed.down:
            # One number may stand for the larger side, or for their mean.
            pairs = [((low.plus + low.minus) / 2, max(high.plus, high.minus))] * 2
        if printed.reading == "bound":
            return pairs[0][0] <= printed.up
        most = from_cell("", printed)
        sizes = zip((*sides(most), *sides(at_least(most))), pairs * 2, strict=True)
        return all(min(pair) - slack <= size <= max(pair) + slack for size, pair in sizes)

    def _refuse_lone_minus(self, number: int, cells: Cells) -> None:
        """Where no cell has a plus sign, -0.2 could go downwards only, or be a signed shift both ways."""
        if any(
            cell.reading == "asymmetric" or (cell.reading == "one-sided" and cell.up) for _, cell in cells
        ):
            return
        for row, cell in ((row, cell) for row, cell in cells if cell.reading == "one-sided" and cell.down):
            both = f"∓{-cell.down:g} or {option('symmetrise')} for both"
            advice = f"write +0 {cell.down:g} for downwards only, and {both}"
            raise InputError("a negative error could go one way or both", advice, self._place(row, number))

    def _place(self, row: TypedRow, number: int) -> str:
        return f"{self.table.origin}: line {row.line}, column {self.table.columns[number]!r}"


def _is_close(total: TypedCell, cells: Cells) -> bool:
    """Whether it is above each of the cells, and their sum in quadrature as they are printed."""
    size, *sizes = (max(abs(cell.up), abs(cell.down)) for cell in (total, *(cell for _, cell in cells)))
    return size > max(sizes) and abs(size - math.hypot(*sizes)) <= max(total.slack, 0.05 * size)


def _symmetrised(source: SourceShifts) -> SourceShifts:
    size = math.copysign(magnitude(source), (source.up or 0) - (source.down or 0))
    typed = source.decimals
    if typed and source.least is None:
        typed = (typed[abs(source.down or 0) > abs(source.up or 0)],) * 2
    return replace(source, up=size, down=-size, decimals=typed)


def _nudged(cell: TypedCell, way: int) -> TypedCell:
    """The cell at the least (−1) or the most (+1) that it can stand for."""

    def moved(shift: float) -> float:
        size = abs(shift) if way > 0 or cell.least is None else cell.least
        size = 0.0 if cell.reading == "bound" and way < 0 else size + way * cell.slack
        return math.copysign(max(size, 0.0), shift) if shift or cell.reading != "one-sided" else 0.0

    return replace(cell, up=moved(cell.up), down=moved(cell.down), least=None)


def _quotient(top: SourceShifts, bottom: SourceShifts, common: bool) -> SourceShifts:
    def shifts(a: SourceShifts, b: SourceShifts) -> SourceShifts:
        inverse = replace(b, up=-(b.up or 0), down=-(b.down or 0))
        if common and not a.reading == b.reading == "bound":
            return SourceShifts(name=a.name, up=(a.up or 0) - (b.up or 0), down=(a.down or 0) - (b.down or 0))
        return max(a, b, key=magnitude) if common else replace(as_source(added([a, inverse])), name=a.name)

    top, bottom = replace(top, decimals=None), replace(bottom, decimals=None)
    upper = shifts(replace(top, least=None), replace(bottom, least=None))
    if top.least is None and bottom.least is None:
        return upper
    smaller, larger = sorted([upper, shifts(at_least(top), at_least(bottom))], key=magnitude)
    return replace(larger, least=magnitude(smaller), reading="range")


def _shown(plus: float, minus: float) -> str:
    return f"{plus:.3g}" if f"{plus:.3g}" == f"{minus:.3g}" else f"+{plus:.3g} -{minus:.3g}"
