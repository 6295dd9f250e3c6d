"""How tables are laid out on a page: numbers lined up, and large tables in parts."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.report.labels import plain
from hepstat_cli.report.rounding import Rounded, rounded_column
from hepstat_cli.report.table import ABSENT, Label, Table

Printed = Rounded | str | Label | None
# Widths are in digits. Each is half an em, which is also what a letter takes on average.
_GAP = 2.4
# Text that is wider wraps, where the table would not fit otherwise.
_NARROWEST_TEXT = 24


class PrintedColumn(Struct, frozen=True):
    """Rounded cells. `wrapped` is the width at which its text and heading wrap, if it has to."""

    heading: str | Label
    cells: list[Printed]
    wrapped: float | None = None

    @property
    def is_numeric(self) -> bool:
        """Whether it holds numbers, and so is set flush right."""
        return any(isinstance(cell, Rounded) for cell in self.cells)

    @property
    def has_errors(self) -> bool:
        """Whether it holds values with errors."""
        return any(isinstance(cell, Rounded) and cell.value and cell.errors for cell in self.cells)

    def halves(self) -> list[tuple[str, str]]:
        """Each cell as plain text, in two parts that meet at the ± or else at the decimal point."""
        with_errors = self.has_errors
        return [
            (plain(cell or ""), "")
            if not isinstance(cell, Rounded)
            else ((str(cell), "") if with_errors and not cell.errors else cell.parts())
            for cell in self.cells
        ]

    def width(self) -> float:
        """An estimate, in digits."""
        cells = max((width_of(cell) for cell in self.cells), default=0.0)
        numbers = [cell for cell in self.cells if isinstance(cell, Rounded) and cell.value and cell.errors]
        if numbers:
            value = max(len(cell.value) for cell in numbers)
            cells = max(cells, value + max(width_of(cell) - len(cell.value) for cell in numbers))
        return max(cells, width_of(self.heading))

    def narrowest(self) -> float:
        """Its width if a heading over numbers breaks between its words."""
        if not self.is_numeric:
            return self.width()
        return max([replace(self, heading="").width(), *map(width_of, plain(self.heading).split())])


class TablePart(Struct, frozen=True):
    """Some columns of a table. `rules` numbers the rows that have a line above them."""

    columns: list[PrintedColumn]
    rules: Sequence[int]

    @property
    def length(self) -> int:
        """The number of rows."""
        return len(self.columns[0].cells) if self.columns else 0

    def of_rows(self, rows: Sequence[int]) -> "TablePart":
        """With these rows alone."""
        columns = [replace(c, cells=[c.cells[row] for row in rows]) for c in self.columns]
        return TablePart(columns, [number for number, row in enumerate(rows) if number and row in self.rules])

    def without_absent(self, keys: int) -> "TablePart":
        """Without the rows that have nothing in these columns, such as a sample of other regions."""
        others = self.columns[keys:]
        return self.of_rows(
            [n for n in range(self.length) if not others or any(c.cells[n] != ABSENT for c in others)]
        )

    def _lines(self, row: int) -> int:
        # Ragged lines are not full.
        shares = (width_of(c.cells[row]) / (0.9 * c.wrapped) for c in self.columns if c.wrapped)
        return max(math.ceil(max(shares, default=1)), 1)

    def pages(self, most: int) -> Iterator["TablePart"]:
        """In pieces of at most so many lines, each ending at a rule if one is in its lower half."""
        starts, tops = [0], [0, *accumulate(map(self._lines, range(self.length)))]
        while (end := max(bisect_right(tops, tops[starts[-1]] + most) - 1, starts[-1] + 1)) < self.length:
            half = (starts[-1] + end) / 2
            starts.append(max((rule for rule in self.rules if half <= rule <= end), default=end))
        return (self.of_rows(range(*ends)) for ends in pairwise([*starts, self.length]))


def printed_columns(table: Table) -> list[PrintedColumn]:
    """With every number rounded."""
    return [PrintedColumn(name, rounded_column(table.column(n))) for n, name in enumerate(table.columns)]


def parts(table: Table, width: float) -> list[TablePart]:
    """Sets of columns of about equal number that fit `width` digits, each starting with the keys."""
    columns, keys = printed_columns(table), table.keys
    sizes = [each.width() + _GAP for each in columns]
    least = [each.narrowest() + _GAP for each in columns]
    # Headings wrap closely if that keeps the table whole, and else only where they are very long.
    for n, each in enumerate(columns if sum(sizes) > width else ()):
        spare = (width - sum(least)) / len(columns)
        room = least[n] + spare if spare >= 0 else max(replace(each, heading="").width() + _GAP, width / 3)
        if each.is_numeric and sizes[n] > room:
            columns[n], sizes[n] = replace(each, wrapped=room - _GAP), room
    texts = [n for n, each in enumerate(columns) if not each.is_numeric and sizes[n] > _NARROWEST_TEXT + _GAP]
    if texts and sum(sizes) > width:
        spare = width - sum(size for n, size in enumerate(sizes) if n not in texts)
        # A table that is split in any case gives a third of each part to its labels.
        room = spare / len(texts) if spare / len(texts) >= _NARROWEST_TEXT + _GAP else width / 3
        for n in (n for n in texts if sizes[n] > room):
            columns[n], sizes[n] = replace(columns[n], wrapped=room - _GAP), room
    room = width - sum(sizes[:keys]) + 1e-9
    groups = _grouped(sizes[keys:], room, len(columns))
    even = _grouped(sizes[keys:], room, -(-(len(columns) - keys) // len(groups)))
    return [
        TablePart(columns[:keys] + [columns[keys + n] for n in group], table.rules).without_absent(keys)
        for group in (even if len(even) == len(groups) else groups)
    ]


def _grouped(sizes: list[float], room: float, most: int) -> list[list[int]]:
    groups, used = [list[int]()], 0.0
    for number, size in enumerate(sizes):
        if groups[-1] and (used + size > room or len(groups[-1]) >= most):
            groups.append([])
            used = 0.0
        groups[-1].append(number)
        used += size
    return groups


def width_of(cell: Printed) -> float:
    """In digits, from the widths of Computer Modern's characters."""
    if isinstance(cell, Rounded):
        errors = max(map(len, cell.errors), default=0)
        errors_width = 0.8 * errors + 0.8 if len(cell.errors) == 2 else errors + 1.5 * bool(errors)
        power = 7 + 0.8 * len(str(cell.exponent)) if cell.exponent else 0
        return len(cell.value) + 0.6 * cell.value.startswith("-") + errors_width + power
    return sum(map(_character_width, plain(cell or "")))


def _character_width(character: str) -> float:
    if character in "→←↔±≤≥<>=≈":
        return 3.0
    if character.isupper() or character in "mw%+−&⁺⁻":
        return 1.5
    return 0.7 if character in "fijlrt .,:;()[]_-" else 1.05
