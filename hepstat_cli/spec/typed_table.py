"""A table of systematic errors, as somebody typed it."""

import math
from typing import Literal

from msgspec import Struct

RowRole = Literal["source", "heading", "statistical", "total", "value"]
CellReading = Literal["symmetric", "asymmetric", "one-sided", "bound", "range"]


class TypedCell(Struct, frozen=True):
    """Signed shifts. `slack` is half a unit of the last digit typed, and `least` the lower end of a range."""

    up: float
    down: float
    reading: CellReading
    slack: float
    least: float | None = None
    percent: bool = False
    # As typed: of `up` and `down`, or in a range of `up` and `least`.
    decimals: tuple[int, int] | None = None

    def scaled(self, factor: float, percent: bool) -> "TypedCell":
        """In other units."""
        least = None if self.least is None else self.least * factor
        up, down, slack = self.up * factor, self.down * factor, self.slack * factor
        power, decimals = math.log10(factor) if factor > 0 else 0.5, None
        if self.decimals and math.isclose(power, round(power), abs_tol=1e-12):
            decimals = self.decimals[0] - round(power), self.decimals[1] - round(power)
        return TypedCell(up, down, self.reading, slack, least, percent, decimals)


class TypedRow(Struct, frozen=True):
    """A cell is `None` where it is empty or a dash."""

    name: str
    line: int
    role: RowRole
    cells: list[TypedCell | None]


class TypedTable(Struct, frozen=True):
    """Within a column, either all errors are in per cent or none is."""

    origin: str
    columns: list[str]
    rows: list[TypedRow]

    def cells(self, column: int, *roles: RowRole) -> list[tuple[TypedRow, TypedCell]]:
        """The filled cells of one column, in the rows of these roles."""
        return [(row, cell) for row in self.rows if row.role in roles and (cell := row.cells[column])]
