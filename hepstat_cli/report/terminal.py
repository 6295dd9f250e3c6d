"""Tables for a terminal. Text wraps and wide tables are split; nothing is cut off."""

import io
import shutil
from collections.abc import Iterator, Sequence
from itertools import compress

from msgspec import Struct
from msgspec.structs import replace
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from hepstat_cli.errors import option
from hepstat_cli.report.labels import plain
from hepstat_cli.report.layout import PrintedColumn, printed_columns
from hepstat_cli.report.rounding import Rounded
from hepstat_cli.report.table import ABSENT, Table

_GAP = 2
# Text is not wrapped narrower than this; the table is split instead.
_NARROWEST_TEXT = 24
_RULED = box.Box("    \n    \n────\n    \n────\n    \n    \n    \n")


class _TextColumn(Struct):
    heading: str
    cells: list[str]
    numeric: bool
    # The narrowest that it may be, and the width at which nothing wraps.
    least: int
    most: int


def terminal(tables: list[Table], styled: bool) -> str:
    """As wide as the terminal, or 80 columns elsewhere."""
    stream = io.StringIO()
    width = max(shutil.get_terminal_size().columns, 40) if styled else 80
    console = Console(file=stream, width=width, height=25, force_terminal=styled, highlight=False)
    for number, table in enumerate(_shortened((styled and each.digest) or each) for each in tables):
        if number:
            console.print()
        if table.title:
            console.print(Text(plain(table.title), "bold"))
        columns = list(map(_column, printed_columns(table))) if table.rows else []
        for part, chosen in enumerate(_split(columns, table.keys, width)):
            if part:
                console.print()
            console.print(_grid(chosen, table.rules, width))
        for note in table.notes:
            console.print(Text(plain(note), "dim"))
    return "".join(f"{line.rstrip()}\n" for line in stream.getvalue().splitlines())


def _shortened(table: Table) -> Table:
    if table.brief is None or len(table.rows) <= table.brief:
        return table
    note = f"{len(table.rows) - table.brief} more rows are in the JSON, and in {option('table', table.name)}."
    return replace(table, rows=table.rows[: table.brief], notes=(note, *table.notes))


def _column(printed: PrintedColumn) -> _TextColumn:
    halves, numeric = printed.halves(), printed.is_numeric
    # Words stand flush right in a column of numbers, and only a dash lines up with them.
    lined_up = [numeric and (isinstance(cell, Rounded) or cell == ABSENT) for cell in printed.cells]
    before, after = (
        max((len(each[side]) for each in compress(halves, lined_up)), default=0) for side in (0, 1)
    )
    texts = [
        head.rjust(before) + tail.ljust(after) if is_number else head
        for (head, tail), is_number in zip(halves, lined_up, strict=True)
    ]
    heading = plain(printed.heading)
    longest = max(map(cell_len, texts))
    word = max(map(cell_len, heading.split()), default=1)
    least = max(before + after, min(max(longest, word), _NARROWEST_TEXT))
    return _TextColumn(heading, texts, numeric, least, max(longest, cell_len(heading), 1))


def _split(columns: list[_TextColumn], keys: int, width: int) -> Iterator[list[_TextColumn]]:
    """Sets of columns that fit, each starting with the keys."""
    while keys and sum(column.least + _GAP for column in columns[:keys]) > width * 2 // 3:
        keys -= 1
    chosen = columns[:keys]
    for column in columns[keys:]:
        if len(chosen) > keys and sum(each.least + _GAP for each in chosen) + column.least > width:
            yield chosen
            chosen = columns[:keys]
        chosen.append(column)
    if chosen:
        yield chosen


def _widths(columns: list[_TextColumn], width: int) -> list[int]:
    """Each column's width. Spare room goes first to columns of text, and then to headings of numbers."""
    widths = [column.least for column in columns]
    spare = width - sum(widths) - _GAP * (len(columns) - 1)
    for numeric in (False, True):
        wanting = [index for index, column in enumerate(columns) if column.numeric == numeric]
        wanting.sort(key=lambda index: columns[index].most - columns[index].least)
        for served, index in enumerate(wanting):
            share = max(min(columns[index].most - widths[index], spare // (len(wanting) - served)), 0)
            widths[index] += share
            spare -= share
    return widths


def _grid(columns: list[_TextColumn], rules: Sequence[int], width: int) -> RichTable:
    headed = any(column.heading for column in columns)
    grid = RichTable(box=_RULED, show_edge=False, show_header=headed, pad_edge=False, padding=(0, 1, 0, 0))
    widths = _widths(columns, width)
    for column, size in zip(columns, widths, strict=True):
        heading = Text(column.heading, justify="right" if column.numeric else "left")
        grid.add_column(heading, width=size, overflow="fold")
    for number, row in enumerate(zip(*(column.cells for column in columns), strict=True)):
        if row[1:] and all(text.strip() == ABSENT for text in row[1:]):
            if number + 1 in rules:
                grid.add_section()
            continue
        cells = zip(row, columns, widths, strict=True)
        # Padded here, since rich would strip the spaces that line the numbers up.
        texts = (Text(text.rjust(size) if column.numeric else text) for text, column, size in cells)
        grid.add_row(*texts, end_section=number + 1 in rules)
    return grid
