"""A table as plain data, from which every output format is written."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.spec.presentation import Presentation

# A cell of something that is not there at all. A part of a split table leaves out rows of nothing else.
ABSENT = "–"


class Uncertain(Struct, frozen=True):
    """A value with its errors, shown rounded to them. `minus` is `None` where the error is symmetric."""

    value: float
    plus: float
    minus: float | None = None
    # Those of the value and of the errors, if they were typed.
    decimals: tuple[int, int] | None = None

    @property
    def below(self) -> float:
        """The size of the downward error, whether symmetric or not."""
        return self.plus if self.minus is None else self.minus

    @property
    def in_full(self) -> "list[Digits | float]":
        """For a file: the value, and the errors above and below."""
        own, errors = self.decimals or (None, None)
        return [with_zeros(self.value, own), with_zeros(self.plus, errors), with_zeros(self.below, errors)]


class Shift(Struct, frozen=True):
    """Signed shifts for a source moved up and down, shown as ±x where they mirror each other."""

    up: float
    down: float
    # Those of the two, if they were typed.
    decimals: tuple[int, int] | None = None

    @property
    def in_full(self) -> "list[Digits | float]":
        """For a file: up and down."""
        return list(map(with_zeros, (self.up, self.down), self.decimals or (None, None)))


class Fixed(Struct, frozen=True):
    """A number shown with so many decimals, such as a pull. CSV still has every digit."""

    value: float
    decimals: int
    typed: bool = False

    @property
    def in_full(self) -> "Digits | float":
        """For a file."""
        return with_zeros(self.value, self.decimals) if self.typed else self.value


class Digits(str):
    """A number as it was typed, with the zeros at its end."""

    __slots__ = ()


def with_zeros(number: float, decimals: int | None) -> "Digits | float":
    """The number with so many decimals, if it has no more."""
    if decimals and 0 < decimals < 16 and float(text := f"{number:.{decimals}f}") == number:
        return Digits(text)
    return number


class Label(Struct, frozen=True):
    """A user's label, in which $…$ is mathematics. Plain strings are always text."""

    text: str


Cell = str | int | float | Fixed | Uncertain | Shift | Label | None


class Table(Struct, frozen=True):
    """`rules` numbers the rows that have a line above them. `notes` go underneath."""

    title: str
    columns: Sequence[str | Label]
    rows: Sequence[Sequence[Cell]]
    rules: Sequence[int] = ()
    notes: Sequence[str] = ()
    # How many leading columns identify a row. They are repeated where a wide table is split.
    keys: int = 1
    # CSV leaves out "summary" tables, to stay one clean table. Only CSV and HEPData include "bulk" ones.
    role: Literal["main", "summary", "bulk"] = "main"
    # A terminal shows only so many rows, and says how many more there are.
    brief: int | None = None
    # What picks it; by default the name of its result.
    name: str = ""
    # What a terminal shows in its place, unless it was picked.
    digest: "Table | None" = None
    # What CSV and HEPData take in its place: a record in each row, and no words among the numbers.
    flat: "Table | None" = None
    # The model's labels, for `with_labels`.
    look: Presentation = Presentation()

    @classmethod
    def of_columns(cls, title: str, columns: Mapping[str, Sequence[Cell]], **others: Any) -> "Table":
        """From columns by heading, leaving out the empty ones."""
        filled = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
        return cls(title, [*filled], list(zip(*filled.values(), strict=True)), **others)

    @classmethod
    def of_quantities(cls, title: str, values: Mapping[str, Cell], *notes: str | None) -> "Table":
        """A row for each named value that is not `None`, with the notes that are not empty."""
        rows = [(name, cell) for name, cell in values.items() if cell is not None]
        return cls(title, ["Quantity", "Value"], rows, notes=[note for note in notes if note])

    def with_labels(self) -> "Table":
        """With the labels that the model gives to the parameters, samples and channels that it names."""
        look = self.look
        if not (look.parameters or look.samples or look.channels):
            return self
        kinds = dict.fromkeys(("Parameter", "POI", "Source", "Name"), look.parameters)
        kinds |= {"Sample": look.samples, "Channel": look.channels}
        labels = [kinds.get(text_of(heading), {}) for heading in self.columns]

        def labelled(cell: Any, among: Mapping[str, str]) -> Any:
            return Label(among[cell]) if isinstance(cell, str) and cell in among else cell

        rows = [list(map(labelled, row, labels)) for row in self.rows]
        columns = [labelled(each, look.samples | look.parameters) for each in self.columns]
        return replace(self, columns=columns, rows=rows)

    def column(self, index: int) -> list[Cell]:
        """The cells of one column. A row may stop short, as a section heading does."""
        return [row[index] if index < len(row) else None for row in self.rows]


def text_of(text: str | Label) -> str:
    """A name or label as it was written."""
    return text.text if isinstance(text, Label) else text


def data_label(label: str, asimov: bool) -> str:
    """One of our own labels that starts with "Observed" or "Data", or what it becomes for Asimov data."""
    return re.sub(r"^(Observed|Data)\b", "Asimov", label) if asimov else label


def with_error(value: float | None, plus: float | None, minus: float | None = None) -> Cell:
    """A number, with its errors if it has any."""
    if value is None or not (plus or minus):
        return value
    return Uncertain(value, plus or 0.0, None if minus == plus else minus)


def as_typed(
    value: float | None, plus: float | None, minus: float | None, decimals: tuple[int, int] | None
) -> Cell:
    """The same, with the decimals that were typed, if they are known."""
    cell = with_error(value, plus, minus)
    if isinstance(cell, Uncertain):
        return replace(cell, decimals=decimals)
    return Fixed(value, decimals[0], typed=True) if decimals and value is not None else cell


def fixed(value: float | None, decimals: int) -> Fixed | None:
    """A number with so many decimals, or an empty cell."""
    return None if value is None else Fixed(value, decimals)
