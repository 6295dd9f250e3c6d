"""A table of systematic errors: a row for each source, and a column for each result."""

import math
import re
from collections.abc import Sequence

from msgspec.structs import replace

from hepstat_cli.errors import InputError, in_option, listed, located, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.measurements.error_cells import parse_cell, without_markup
from hepstat_cli.readers.templates.naming import DEFAULT_ROLES, ROLES
from hepstat_cli.readers.text.rows import Row
from hepstat_cli.readers.text.table import TextTable, is_remark_name, read_table
from hepstat_cli.readers.text.units import conversion, is_percent, mentions_percent, split_unit
from hepstat_cli.readers.totals import names_total
from hepstat_cli.spec.typed_table import RowRole, TypedCell, TypedRow, TypedTable
from hepstat_cli.syntax.names import fold, matching, require_matching

MAX_CELLS = 200_000

_ERROR = r"(?:uncertaint(?:y|ies)|errors?|unc\.?|err\.?)"
_SIMULATION = re.compile(r"\bmc\b|monte|simulat")
_STATISTICAL = re.compile(
    rf"(?:data )?statistical|(?:data )?stat(?:s|istics?)?\b\.?(?: only| {_ERROR}| \(data\))?$"
)
_TOTAL = re.compile(
    r"(?:(?:sub-?|grand |overall |(?:sys|stat)\w*\.?\W+)?totals?|sum|summed|combined|quad\w*\.? sum)\b"
    rf"|stat\w*\.?\W+(?:and )?sys|.*\b(?:(?:sub)?total|sum|in quadrature)(?: {_ERROR})?\W*$"
)
_STATISTICAL_TOTAL = re.compile(rf"(?:total\W+stat\w*\.?\)?|stat\w*\W+total\)?)(?: {_ERROR})?")
_SYSTEMATIC = re.compile(rf"(?:overall|all(?: sources)?|(?:overall |all )?sys\w*\.?)(?: {_ERROR})?")
_VALUE = re.compile(r"(?:(?:central|measured|nominal) )?value|result")
_CORNER = re.compile(
    rf"(?:(?:(?:source|name|contribution|effect|component|item|type)s?|category|origin|of|syst\w*\.?|{_ERROR})"
    r"(?: |$))*"
)
_UNITS = ("unit", "units")
_SECTIONS = ("category", "group", "section", "type")


def holds_templates(table: TextTable, ignored: Sequence[str]) -> bool:
    """Whether a table has data or samples in its columns, and no column that names sources."""
    names = [fold(name) for name in table.names]
    labels = {"channel", "bin", *(fold(name) for each in ignored for name in matching(each, table.header))}
    first = names[0] in labels or any(_is_cell(cell) for cell in table.texts(0) if cell)
    return first and any(name in DEFAULT_ROLES for name in names)


def read_typed_table(file: InputFile, ignored: Sequence[str] = (), sources: Sequence[str] = ()) -> TypedTable:
    """The table in a file, less the `ignored` columns and rows. `sources` are rows that must be summed."""
    table = read_table(file)
    if _lacks_header(table):
        table = read_table(file, header=False)
    if len(table.rows) * len(table.header) > MAX_CELLS:
        raise InputError(f"the table has more cells than the limit of {MAX_CELLS}", place=file.name)
    label, sections, columns = _layout(table, ignored)
    with in_option("ignore"):
        skipped = require_matching(ignored, table.header + table.texts(label), "column or row", table.name)
    with in_option("source"):
        forced = set(require_matching(sources, table.texts(label), "row", file.name))
    rows: list[TypedRow] = []
    section = ""
    for row in (row for row in table.rows if row.cells[label] not in skipped):
        outer = "" if sections is None else row.cells[sections]
        if outer not in ("", section) and row.cells[label]:
            rows.append(TypedRow(section := outer, row.line, "heading", [None] * len(columns)))
        if (name := row.cells[label] or outer) or any(row.cells[column] for column in columns):
            rows.append(_row(table, row, name, columns, forced))
    if not any(row.role in ("source", "statistical") for row in rows):
        raise InputError("no row is a source of error", place=file.name)
    # The row "Total statistical" is the statistical error, if no other gives it.
    if not any(row.role == "statistical" for row in rows):
        totals = [r for r in rows if r.role == "total" and _STATISTICAL_TOTAL.fullmatch(_words(r.name))]
        rows = [replace(row, role="statistical") if row in totals else row for row in rows]
    with located(file.name):
        _find_unnamed_total(rows, forced)
    names = [table.header[column] or f"column {column + 1}" for column in columns]
    # A row's unit is in a column of units, or in its label.
    stated = table.find(*_UNITS)
    beside = {row.line: row.cells[stated] for row in table.rows} if stated is not None else {}
    units = {row.line: beside.get(row.line) or split_unit(row.name)[1] for row in rows}
    for number, name in enumerate(names):
        unit = table.units[columns[number]] or table.units[label]
        with located(f"{file.name}: column {name!r}"):
            percent = is_percent(unit) or mentions_percent(name) or mentions_percent(table.header[label])
            _convert(rows, number, "%" if percent else unit, units)
            _unify_percent(rows, number, percent)
    return TypedTable(file.name, names, rows)


def _is_cell(text: str) -> bool:
    try:
        return parse_cell(text) is not None
    except InputError:
        return False


def _lacks_header(table: TextTable) -> bool:
    """Columns may be named by numbers, such as years or masses. Other numbers there are a first source."""
    corner, *names = table.header
    if _CORNER.fullmatch(fold(split_unit(corner, True)[0])) or not any(map(_is_cell, names)):
        return False
    return not all(re.fullmatch(r"\d{3,}(?:-\d+)?|.*[^\W\d].*", name) and "pm" not in name for name in names)


def _layout(table: TextTable, ignored: Sequence[str]) -> tuple[int, int | None, list[int]]:
    """The column of labels, that of sections if there is one, and those of results."""
    skipped = {name for pattern in ignored for name in matching(pattern, table.header)}
    columns = [n for n, name in enumerate(table.header) if name not in skipped and fold(name) not in _UNITS]
    lettered = [n for n in columns if any(map(str.isalpha, "".join(table.texts(n))))]
    worded = [n for n in lettered if not any(map(_is_cell, table.texts(n)))]
    sections = next((n for n in worded if fold(table.header[n]) in _SECTIONS and len(worded) > 1), None)
    named = [n for n in worded if fold(table.header[n]) in ("source", "name")]
    remarks = [n for n in columns if is_remark_name(table.header[n]) and table.holds_remarks(n)]
    label = next(iter(named + [n for n in worded + columns if n not in (sections, *remarks)] + remarks), 0)
    columns = [
        n
        for n in columns
        if n not in (label, sections, *remarks) and not (n in worded and table.holds_remarks(n))
    ]
    if not columns or all(map(_is_cell, table.texts(label))):
        cause = "a table of errors needs the sources' names in its first column and errors beside them"
        advice = f"for templates, name the samples with {listed(map(option, ROLES))}"
        raise InputError(cause, advice, table.name)
    return label, sections, columns


def _row(table: TextTable, row: Row, name: str, columns: list[int], forced: set[str]) -> TypedRow:
    if not name:
        raise InputError(f"line {row.line} has errors but no label", place=table.name)
    if not any(row.cells[column] for column in columns):
        return TypedRow(name, row.line, "heading", [None] * len(columns))
    role = "source" if name in forced else _role(name)
    cells: list[TypedCell | None] = []
    for column in columns:
        text = table.decimal(row, column)
        with located(table.place(row, column)):
            cells.append(parse_cell(text))
        if role == "value" and (cell := cells[-1]):
            if cell.reading not in ("symmetric", "one-sided"):
                raise table.fault(row, column, f"{text!r} is not a single value")
            cells[-1] = TypedCell(cell.up or cell.down, 0.0, "symmetric", 0.0, decimals=cell.decimals)
    return TypedRow(name, row.line, role, cells)


def _words(label: str) -> str:
    bare = split_unit(without_markup(label).replace("\\%", "%"), True)[0]
    return " ".join(re.sub(r"[{}~_]", " ", fold(bare)).split())


def _role(label: str) -> RowRole:
    words = _words(label)
    if _TOTAL.match(words) or names_total(words):
        return "total"
    if _STATISTICAL.match(words) and not _SIMULATION.search(words):
        return "statistical"
    return "value" if _VALUE.fullmatch(words) else "source"


def _find_unnamed_total(rows: list[TypedRow], forced: set[str]) -> None:
    """A row called just "Systematic" or "Overall" is a total if other rows add up to it.

    A last row of any other name that they add up to is refused, unless a total follows it.
    """
    sources = {number: row for number, row in enumerate(rows) if row.role == "source"}
    free = {number: _words(row.name) for number, row in sources.items() if row.name not in forced}
    unnamed = [number for number, words in free.items() if _SYSTEMATIC.fullmatch(words)]
    statistical = [row for row in rows if row.role == "statistical"]
    for number in unnamed:
        row = sources.pop(number)
        above = [each for place, each in sources.items() if place < number]
        below = [each for place, each in sources.items() if place > number and place not in unnamed]
        everything = [*sources.values(), *statistical] if "sys" not in _words(row.name) else []
        if any(_adds_up(parts, row) for parts in (above, below, everything)):
            rows[number] = TypedRow(row.name, row.line, "total", row.cells)
        else:
            sources[number] = row
    if sources and max(sources) in free and all(row.role != "total" for row in rows[max(sources) :]):
        last = sources.pop(max(sources))
        for parts in (list(sources.values()), [*sources.values(), *statistical]):
            if _adds_up(parts, last, is_unnamed=True):
                advice = (
                    f"add {option('ignore', last.name)}, or {option('source', last.name)} if it is a source"
                )
                raise InputError(f"line {last.line}: {last.name!r} is the total of the other rows", advice)


def _adds_up(parts: list[TypedRow], total: TypedRow, is_unnamed: bool = False) -> bool:
    """Whether each cell is its column's sum in quadrature, to 5% or to rounding.

    If nothing in its name says so, it must be both, and in some column above each of the parts.
    """
    is_above = False
    for number, cell in enumerate(total.cells):
        sizes, slack = [_size(row.cells[number]) for row in parts], cell.slack if cell else 0.0
        found = math.hypot(*sizes)
        if abs(_size(cell) - found) > (min(0.05 * found, 2 * slack) if is_unnamed else 0.05 * found + slack):
            return False
        is_above |= _size(cell) > max(sizes, default=0.0)
    return len(parts) > 1 and (is_above or not is_unnamed)


def _size(cell: TypedCell | None) -> float:
    return max(abs(cell.up), abs(cell.down)) if cell else 0.0


def _convert(rows: list[TypedRow], column: int, unit: str, units: dict[int, str]) -> None:
    """Put the rows, whose `units` are by line, in the column's `unit`, or in the first of theirs."""
    filled = [(row, cell, units[row.line]) for row in rows if (cell := row.cells[column])]
    own = [each for _, _, each in filled if each and not is_percent(each)]
    # Without a unit above them, rows that have none could be in any of the others'.
    is_open = not unit and any(not each and not cell.percent for _, cell, each in filled)
    for row, cell, each in filled:
        if is_percent(each):
            row.cells[column] = cell if row.role == "value" else cell.scaled(1.0, True)
        elif each and not cell.percent and (row.role, unit) != ("value", "%"):
            if (factor := conversion(each, unit or own[0])) is None or (is_open and factor != 1):
                cause = f"line {row.line} is in {each}, but other rows are in {unit or own[0]}"
                raise InputError(cause, "put one unit in the header, and convert the rows to it")
            row.cells[column] = cell.scaled(factor, False)


def _unify_percent(rows: list[TypedRow], column: int, percent: bool) -> None:
    """Put a column's errors all in per cent, or none."""
    value = next((cell.up for row in rows if row.role == "value" and (cell := row.cells[column])), None)
    filled = [(row, cell) for row in rows if row.role != "value" and (cell := row.cells[column])]
    marked = [(row, cell) for row, cell in filled if cell.percent]
    bare = [(row, cell) for row, cell in filled if not cell.percent]
    sized = [row for row, cell in bare if cell.up or cell.down]
    if percent or (marked and not sized):
        for row, cell in bare:
            row.cells[column] = cell.scaled(1.0, True)
    elif marked and value is None:
        cause = f"line {marked[0][0].line} is in per cent and line {sized[0].line} is not"
        raise InputError(cause, "put % in the header if all are, or add a row 'Value'")
    elif value is not None:
        for row, cell in marked:
            row.cells[column] = cell.scaled(abs(value) / 100, False)
