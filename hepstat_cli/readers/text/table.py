"""The one reader of delimited text, as spreadsheets and people write it.

It finds the separator and the header, and passes over titles, comments, and empty rows and columns.
Cells stay text until asked for as numbers. `stream.py` reads large numeric tables faster.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.text.rows import (
    GAP,
    WIDE_GAP,
    Row,
    is_comment,
    likely_separators,
    looks_numeric,
    split_cells,
    split_lines,
    split_rows,
)
from hepstat_cli.readers.text.units import conversion, is_unit, split_unit
from hepstat_cli.syntax.names import fold
from hepstat_cli.syntax.quantities import Quantity, parse_quantity, to_number

# The layout is judged on this many lines.
_SAMPLE = 60
_COMMA = re.compile(r"(?<=\d),(?=\d)")
_GROUPED = {mark: re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?![\deE])") for mark in ",."}
# Only thousands are set off like this: by spaces or apostrophes, or by points beside a decimal comma.
_SPACED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([ \u00a0\u2009\u202f'’])\d{3}(?:\1\d{3})*(?!\d)")
_POINTS_THEN_COMMA = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:\.\d{3})+,\d")
_TWO_GROUPS = {mark: re.compile(rf"\d\{mark}\d{{3}}\{mark}\d{{3}}") for mark in ",."}
_UNIT = re.compile(r"\[[^\]]*\]|\([^\d)][^)]*\)|[-–—]+|%")
_REMARK_NAMES = re.compile(r"(?:comment|note|remark|reference|description)s?")
# Words that stand in the place of a number.
_PLACEHOLDER = re.compile(
    r"n\W?a\.?|nan|inf(?:inity)?|null|none|tb[acd]|todo|missing|negl.*|x+|#\S+[!?]|#n/a"
)


class TextTable:
    """A header and rows, all of one width; a cell that a row lacks is "". Columns are asked for by number.

    Without a header, `header_line` is 0 and the names are "". With one, only the first name can be "".
    `names` is the header without `units`, which can also stand in a row below it.
    `places` has the position of each column in the file, where empty columns count too.
    """

    def __init__(self, name: str, separator: str, header: Row, rows: list[Row], places: list[int]) -> None:
        self.name = name
        self.separator = separator
        self.header = header.cells
        self.names = [split_unit(cell)[0] for cell in header.cells]
        self.units = [split_unit(cell)[1] for cell in header.cells]
        self.header_line = header.line
        self.rows = rows
        self.places = places
        # How a message names a cell. Tables made from JSON have no lines, and name it otherwise.
        self.cell_form = "line {line}, column {column}"
        self.advice_on_dash = ""
        # What its bins or points are of, if the file says.
        self.axis_title = ""

    def find(self, *names: str) -> int | None:
        """The column that has one of these names, in any letter case. Two such columns are refused."""
        wanted = {fold(name) for name in names}
        found = [index for index, name in enumerate(self.header) if fold(name) in wanted]
        found = found or [index for index, name in enumerate(self.names) if fold(name) in wanted]
        if len(found) > 1:
            twins = " and ".join(repr(self.header[index]) for index in found[:2])
            raise self.header_fault(f"columns {twins} mean the same", "keep one")
        return found[0] if found else None

    def column(self, *names: str) -> int:
        """As `find`, for a column that must be there."""
        index = self.find(*names)
        if index is None:
            raise InputError(f"no column {names[0]!r}", f"the columns are {listed(self.header)}", self.name)
        return index

    def texts(self, column: int) -> list[str]:
        """A column's cells."""
        return [row.cells[column] for row in self.rows]

    def numbers(
        self, column: int, rows: Sequence[Row] | None = None, blank: float | None = None
    ) -> list[float]:
        """A column of finite numbers, in all rows or in those given. `blank` stands for an empty cell."""
        rows = self.rows if rows is None else rows
        return self.plain_numbers(column, [row.cells[column] for row in rows]) or [
            self.number(row, column) if blank is None or row.cells[column] else blank for row in rows
        ]

    def plain_numbers(self, column: int, cells: list[str]) -> list[float] | None:
        """Cells of a column as numbers, if all are plain ones. This is many times faster than `number`."""
        with suppress(ValueError):
            numbers = list(map(float, cells))
            is_plain = not self.has_decimal_commas and column not in self._doubtful_points
            if math.isfinite(sum(numbers)) and "_" not in "".join(cells) and is_plain:
                return numbers
        return None

    def holds_remarks(self, column: int) -> bool:
        """Whether a column is plainly not one of numbers: by its name, or by words in all its filled cells.

        Words that sort the rows into groups may mean something, and so are no remarks.
        """
        cells = list(filter(None, self.texts(column)))
        if is_remark_name(self.header[column]):
            return not cells or not all(map(looks_numeric, cells))
        are_words = all(any(map(str.isalpha, cell)) and not looks_numeric(cell) for cell in cells)
        is_text = are_words and not all(
            cell[0].isdigit() or _PLACEHOLDER.fullmatch(fold(cell)) for cell in cells
        )
        return is_text and len(set(cells)) in (1, len(cells))

    def factor(self, column: int, unit: str) -> float:
        """What a column's numbers are multiplied by to be in `unit`."""
        if (factor := conversion(self.units[column], unit)) is None:
            cause = f"column {self.header[column]!r} is in {self.units[column]}, but should be in {unit}"
            raise self.header_fault(cause, "convert it, and correct its unit")
        return factor

    def number(self, row: Row, column: int) -> float:
        """One cell as a finite number."""
        number = to_number(self.decimal(row, column))
        if number is None:
            cell = row.cells[column]
            cause = f"{cell[:80]!r} is not a finite number" if cell else "no value"
            raise self.fault(row, column, cause, self.advice_on_dash if cell == "-" else "")
        return number

    def quantity(self, row: Row, column: int) -> Quantity:
        """One cell as a number with an optional error."""
        text = self.decimal(row, column)
        with located(self.place(row, column)):
            return parse_quantity(text)

    def decimal(self, row: Row, column: int) -> str:
        """A cell that holds numbers, with decimal points and no thousands separators, for another parser."""
        cell = _SPACED.sub(lambda number: number[0].replace(number[1], ""), row.cells[column])
        if column in self._doubtful_points and "." in cell and looks_numeric(cell):
            raise self.ambiguous(row, column)
        if "," not in cell and not ("." in cell and self.has_decimal_commas):
            return cell
        mark = "." if self.has_decimal_commas else ","
        if _GROUPED[mark].search(cell) and not self._sets_off_thousands:
            raise self.ambiguous(row, column)
        return _COMMA.sub(".", _GROUPED[mark].sub(lambda number: number[0].replace(mark, ""), cell))

    def ambiguous(self, row: Row, column: int) -> InputError:
        """The error for a cell such as 1,250 or 1.250, where no other cell shows what the mark is."""
        cause = f"{row.cells[column][:80]!r} is ambiguous: the mark may set off thousands or decimals"
        return self.fault(row, column, cause, "write thousands without a mark, or add a 0 to the decimals")

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether the table shows that its commas are decimal ones."""
        cells = self._numbers_with(",")
        is_shown = any(_COMMA.search(_GROUPED[","].sub("", cell)) and "." not in cell for cell in cells)
        return is_shown or any(map(_POINTS_THEN_COMMA.search, cells))

    @cached_property
    def shows_decimal_point(self) -> bool:
        """Whether some number has a point that cannot set off thousands."""
        cells = (cell for row in self.rows for cell in row.cells if "." in cell and looks_numeric(cell))
        return any("." in _GROUPED["."].sub("", cell) for cell in cells)

    @cached_property
    def _doubtful_points(self) -> set[int]:
        """The columns in which 1.250 could be 1250: between semicolons, or above a number like 980.

        Spreadsheets use semicolons where the decimal mark is a comma, and the point sets off thousands.
        """
        if self.shows_decimal_point or self.has_decimal_commas or not self._numbers_with("."):
            return set()

        def is_uneven(cells: list[str]) -> bool:
            """Whether a whole number is nearer, by ratio, to 1250 than to 1.25."""
            dotted = [float(cell) for cell in cells if _GROUPED["."].fullmatch(cell) and cell.count(".") == 1]
            return max(map(float, filter(str.isdecimal, cells)), default=0) > 30 * min(
                dotted, default=math.inf
            )

        return {n for n in range(len(self.header)) if self.separator == ";" or is_uneven(self.texts(n))}

    @cached_property
    def _sets_off_thousands(self) -> bool:
        """Whether the table shows that it separates thousands, by the mark that is not its decimal one."""
        if not self.has_decimal_commas:
            return self.shows_decimal_point or any(map(_TWO_GROUPS[","].search, self._numbers_with(",")))
        # Those who write decimal commas type decimal points too, so this takes more proof.
        proofs = (_POINTS_THEN_COMMA.search(c) or _TWO_GROUPS["."].search(c) for c in self._numbers_with("."))
        return not self.shows_decimal_point and any(proofs)

    def _numbers_with(self, mark: str) -> list[str]:
        return [cell for row in self.rows for cell in row.cells if mark in cell and looks_numeric(cell)]

    def place(self, row: Row, column: int) -> str:
        """File, line and column, to start a message."""
        name = repr(self.header[column]) if self.header[column] else self.places[column] + 1
        return f"{self.name}: " + self.cell_form.format(line=row.line, column=name)

    def fault(self, row: Row, column: int, cause: str, advice: str = "") -> InputError:
        """An error about one cell."""
        return InputError(cause, advice, self.place(row, column))

    def header_fault(self, cause: str, advice: str = "") -> InputError:
        """An error about the columns' names."""
        return InputError(cause, advice, f"{self.name}: line {self.header_line}")

    def subset(self, rows: Sequence[Row], columns: Sequence[int]) -> "TextTable":
        """Some rows and columns, whose numbers are read as they are in the whole table."""
        whole = (Row(self.header_line, self.header), *rows)
        header, *body = (Row(row.line, [row.cells[column] for column in columns]) for row in whole)
        part = TextTable(self.name, self.separator, header, body, [self.places[column] for column in columns])
        part.names, part.units = ([each[column] for column in columns] for each in (self.names, self.units))
        part.has_decimal_commas, part.shows_decimal_point = self.has_decimal_commas, self.shows_decimal_point
        part._sets_off_thousands, part.cell_form = self._sets_off_thousands, self.cell_form
        return part

    def continued(self, lines: Sequence[str], first_line: int) -> "TextTable":
        """Further lines of the same file, in this table's layout and with its decimal mark."""
        header = Row(self.header_line, self.header)
        with located(self.name):
            _refuse_hidden_rows(lines, first_line, self.separator, self.places[-1] + 1, self.rows)
            rows = _aligned(split_rows(lines, self.separator, first_line), self.places, self.separator)
        table = TextTable(self.name, self.separator, header, rows, self.places)
        table.has_decimal_commas |= self.has_decimal_commas
        table.shows_decimal_point |= self.shows_decimal_point
        return table


def is_remark_name(name: str) -> bool:
    """Whether this is a usual name for a column of remarks."""
    return bool(_REMARK_NAMES.fullmatch(fold(name)))


def table_of_records(name: str, records: Sequence[dict[str, str]], cell_form: str, first: int) -> TextTable:
    """A table whose rows, numbered from `first`, come from elsewhere than delimited text, such as JSON."""
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = [Row(n, [record.get(key, "") for key in header]) for n, record in enumerate(records, first)]
    table = TextTable(name, ",", Row(1, [key.strip() for key in header]), rows, list(range(len(header))))
    table.cell_form, table.shows_decimal_point = cell_form, True
    return table


def read_table(file: InputFile, header: bool | None = True) -> TextTable:
    """The table in a file. With `header=None`, as for a matrix, a first row of numbers is no header."""
    if file.kind != "table":
        raise InputError(f"a table (CSV) is needed here, but the content is {file.kind}", place=file.name)
    return parse_table(file.name, split_lines(file.text()), header)


def header_alone(file: InputFile) -> TextTable | None:
    """The table without rows, if the file has only names of columns, on a line or in its last comment."""
    lines = [line for line in split_lines(file.text()) if line.strip()] if file.kind == "table" else []
    lines = [line for line in lines if not is_comment(line)] or [line.lstrip("# \t") for line in lines[-1:]]
    if len(lines) != 1:
        return None
    separator = next((mark for mark in ",;\t" if mark in lines[0]), GAP)
    for names in split_rows(lines, separator):
        if not any(map(looks_numeric, names.cells)):
            return TextTable(file.name, separator, names, [], list(range(len(names.cells))))
    return None


def parse_table(name: str, lines: Sequence[str], header: bool | None = True) -> TextTable:
    """The table in these lines."""
    start = next((number for number, line in enumerate(lines) if line.strip() and not is_comment(line)), 0)
    if re.match(r'\s*\{\s*("|$)', lines[start]):
        raise InputError("JSON allows no comment or fence before it", place=f"{name}: line {start + 1}")
    faults = []
    for separator in likely_separators(lines[start : start + _SAMPLE], header is True):
        try:
            with located(name):
                return _table(name, lines, separator, header)
        except InputError as fault:
            faults.append(fault)
    raise faults[0]


def _table(name: str, lines: Sequence[str], separator: str, header: bool | None) -> TextTable:
    rows = split_rows(lines, separator)
    if not rows:
        raise InputError("there is no table here, only comments or empty rows")
    start = _first_row(rows[:_SAMPLE], lines)
    names, body, units = rows[start], rows[start + 1 :], list[str]()
    only_numbers = all(looks_numeric(cell) for cell in names.cells if cell)
    if header is False or (header is None and any(map(looks_numeric, names.cells))):
        names, body = Row(0, []), rows[start:]
    elif only_numbers and (names.cells[0] or not _has_labels(body)):
        names, body = _header_in_comment(lines, names, separator), rows[start:]
    elif body and _is_units(body[0]):
        units, body = [cell.strip("[]()-–— ") for cell in body[0].cells], body[1:]
    _refuse_hidden_rows(
        lines[names.line :], names.line + 1, separator, len(names.cells or body[0].cells), body
    )
    if not body:
        raise InputError(f"line {names.line} is taken as the header, and no rows of values follow it")
    places = [index for index, cell in enumerate(names.cells) if cell]
    filled = {index for row in body for index, cell in enumerate(row.cells) if cell}
    # Row labels, or a data frame's index, need no name.
    places = sorted({*places, min(filled)} if places and min(filled) < places[0] else places or filled)
    cells = [names.cells[index] if names.cells else "" for index in places]
    table = TextTable(name, separator, Row(names.line, cells), _aligned(body, places, separator), places)
    below = dict(enumerate(units))
    table.units = [unit or below.get(place, "") for unit, place in zip(table.units, places, strict=True)]
    return table


def _first_row(rows: list[Row], lines: Sequence[str]) -> int:
    """Where the table starts, below any title: the first row that is as wide as the rows of numbers."""
    worded = [not any(map(looks_numeric, row.cells)) for row in rows]
    numeric = [row for row, words in zip(rows, worded, strict=True) if not words] or rows
    typical = numeric[len(numeric) // 2 :]
    widths = Counter(len(row.cells) for row in typical)
    width = max(widths, key=lambda each: (widths[each], each))
    usual = next(row for row in reversed(typical) if len(row.cells) == width)
    needed = [index for index, cell in enumerate(usual.cells) if cell][1:] or [width - 1]
    wide = ((number, row.cells) for number, row in enumerate(rows) if len(row.cells) >= width)
    first, *later = (number for number, cells in wide if all(cells[index] for index in needed))

    def is_set_apart(number: int) -> bool:
        return not lines[rows[number].line - 2].strip(" \t,;")

    # A header that lacks a name must not pass for a title, or its first row for the header.
    above = [number for number in range(first) if worded[number] and sum(map(bool, rows[number].cells)) > 1]
    if above and not worded[first] and not (is_set_apart(first) and _has_labels([rows[first]])):
        return above[-1]
    # A title can be as wide as the table by chance. The header is then set apart, or could be no row.
    for number in later:
        if not worded[number] or _is_units(rows[number]) or number == len(rows) - 1:
            break
        is_wording = all(any(map(str.isalpha, cell)) for cell in rows[number].cells if cell)
        is_broken = any(_PLACEHOLDER.fullmatch(cell.lower()) for cell in rows[number].cells if len(cell) > 2)
        if is_wording and not is_broken and (is_set_apart(number) or not _has_labels(typical)):
            first = number
    return first


def _is_units(row: Row) -> bool:
    return all(
        _UNIT.fullmatch(cell) or (cell[:2].isalpha() and len(cell) > 1 and is_unit(cell))
        for cell in row.cells
        if cell
    )


def _has_labels(rows: list[Row]) -> bool:
    return any(cell and not looks_numeric(cell) for row in rows[:_SAMPLE] for cell in row.cells)


def _header_in_comment(lines: Sequence[str], first: Row, separator: str) -> Row:
    """NumPy and gnuplot write the header as a comment."""
    above = [number for number in range(first.line - 1) if lines[number].lstrip().startswith("#")]
    for number in above[-1:]:
        for way in (separator, GAP):
            rows = split_rows([lines[number].lstrip("# \t")], way, number + 1)
            if rows and len(rows[0].cells) == len(first.cells) and not any(map(looks_numeric, rows[0].cells)):
                return rows[0]
    raise InputError(f"line {first.line} holds numbers, but no header above it names each of its columns")


def _refuse_hidden_rows(
    lines: Sequence[str], first: int, separator: str, width: int, body: list[Row]
) -> None:
    """Among rows with labels, one labelled "# of jets" or "% lost" must not be lost as a comment."""
    if body and all(looks_numeric(row.cells[0]) for row in body[:_SAMPLE]):
        return
    numeric = {n for row in body[:_SAMPLE] for n, cell in enumerate(row.cells) if looks_numeric(cell)}
    for number, line in enumerate(lines, first):
        if line.lstrip().startswith(("#", "%")) and is_comment(line):
            label, *cells = (cell.strip() for cell in split_cells(line, separator))
            worded = {n for n, cell in enumerate(cells, 1) if cell[:1].isalpha()}
            is_row = any(map(looks_numeric, cells)) and not any(cells[width - 1 :]) and not worded & numeric
            # An old version of a row is a comment.
            if is_row and not any(row.cells[0] == label.lstrip("#% ") for row in body):
                advice = "put quotes round the label for a row, or start a comment with //"
                raise InputError(f"line {number} may be a comment or a row {label[:80]!r}", advice)


def _aligned(rows: list[Row], places: list[int], separator: str) -> list[Row]:
    """The rows with one cell for each of `places`."""
    width = places[-1] + 1
    for row in rows:
        count = len(row.cells)
        if count == width == len(places):
            continue
        # Between gaps, nothing shows which cell is the missing one.
        if count > width or (separator in (GAP, WIDE_GAP) and any(map(looks_numeric, row.cells))):
            hint = "; with decimal commas, separate cells by semicolons" if separator == "," else ""
            raise InputError(f"line {row.line} has {count} cells, but the table has {width} columns{hint}")
        padded = row.cells + [""] * (width - count)
        row.cells = [padded[index] for index in places]
        if sum(map(bool, row.cells)) < sum(map(bool, padded)):
            index = next(index for index, cell in enumerate(padded) if cell and index not in places)
            cause = f"{padded[index][:80]!r} is in column {index + 1}, which has no name"
            raise InputError(cause, place=f"line {row.line}")
    return rows
