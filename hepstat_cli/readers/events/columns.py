"""Whole events, for a copy of them: their numbers, and all of their columns."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.readers.events.selection import EventColumns, root_events
from hepstat_cli.readers.files import InputFile

ROW_NUMBER = "hepstat_row_number"


class NumberedEvents:
    """Events with one more column, which counts them."""

    def __init__(self, events: EventColumns) -> None:
        self._events, self.where, self.weight, self.aliases = events, events.where, 1.0, events.aliases

    def has(self, name: str) -> bool:
        return name == ROW_NUMBER or self._events.has(name)

    def names(self) -> list[str]:
        return self._events.names()

    def chunks(self, numbers: Collection[str], texts: Collection[str]) -> Iterator[tuple[int, Any]]:
        first = 0
        for count, chunk in self._events.chunks([name for name in numbers if name != ROW_NUMBER], texts):
            yield count, chunk | {ROW_NUMBER: np.arange(first, first := first + count, dtype=float)}


def all_columns(
    file: InputFile, rows: Index, is_wanted: Callable[[str], bool], typed: bool
) -> dict[str, Any]:
    """Some rising `rows` of the wanted columns. A table's cells stay as they were written, unless `typed`."""
    if file.kind == "root":
        return root_events(file).whole_branches(rows, is_wanted)
    if file.kind == "json":
        from hepstat_cli.readers.events.arrays import ArrayEvents

        return ArrayEvents(file).whole_branches(rows, is_wanted)
    from hepstat_cli.readers.text.stream import TableStream

    stream = TableStream(file)
    names = {k: name or "index" for k, name in enumerate(stream.head.header) if is_wanted(name)}
    if twice := {name for name in names.values() if list(names.values()).count(name) > 1}:
        raise InputError(f"several columns are called {listed(twice)}", f"{option('ignore')} them", file.name)
    pieces: dict[int, list[Any]] = {k: [] for k in names}
    first = 0
    for piece in stream.pieces(dict.fromkeys(names, str)) if names else ():
        ends = first, first + len(piece[min(names)])
        own, first = rows[slice(*np.searchsorted(rows, ends))] - first, ends[1]
        for k, cells in piece.items():
            pieces[k].append(cells[own])
    columns = {}
    for k, name in names.items():
        columns[name] = cells = np.concatenate(pieces.pop(k))
        # A column that is neither of whole numbers nor of any others stays text.
        with suppress(InputError):
            if (typed or stream.head.has_decimal_commas) and (whole := _whole_numbers(cells)) is not None:
                columns[name] = whole
            elif typed or stream.head.has_decimal_commas:
                columns[name] = np.concatenate([piece[k] for piece in stream.pieces({k: float})])[rows]
    return columns


def _whole_numbers(cells: Any) -> Any:
    for kind in (np.int64, np.uint64):
        with suppress(ValueError, OverflowError):
            numbers = cells.astype(kind)
            # Python would read a label such as 2016_1 as a number.
            return None if "_" in "".join(cells) else numbers
    return None
