"""Tables as text for other programs: LaTeX with only the booktabs package, GitHub's Markdown, and CSV."""

import csv
import io
import re
from collections.abc import Container, Iterator, Sequence
from textwrap import wrap

from hepstat_cli.report.labels import plain, printable, written
from hepstat_cli.report.layout import Printed, PrintedColumn, TablePart, parts, width_of
from hepstat_cli.report.rounding import Rounded
from hepstat_cli.report.table import ABSENT, Cell, Fixed, Label, Shift, Table, Uncertain, text_of
from hepstat_cli.report.tex import formula_tex, number_tex, tex

# A tabular cannot break across pages, so a longer table is set as several.
ROWS_ON_A_PAGE = 40
# In digits: 16 cm in a font of 10 points, and the column of a page on GitHub.
_PAGE_WIDTH, _MARKDOWN_WIDTH = 91, 125
_BETWEEN = "\n\\medskip\n"
# The sign with the space around it.
_PLUS_MINUS_EMS = 1.222
# An underscore inside a word is not markup.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|<(?![\d ])|&(?=[\w#])|(?<![^\W_])_|_(?![^\W_])")
_IN_MATHEMATICS = str.maketrans({"<": r"\lt ", "[": r"\lbrack ", "]": r"\rbrack ", "*": r"\ast ", "`": "'"})
_LONG_WORD = re.compile(r"(?<![\\A-Za-z0-9])[A-Za-z0-9]{24,}")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def latex(tables: list[Table]) -> str:
    """Bare tabulars, for the author's own float and caption. Titles and notes are comments."""
    return _BETWEEN.join(map(_tabulars, tables))


def _tabulars(table: Table) -> str:
    pages: list[str] = []
    for part in parts(table, _PAGE_WIDTH):
        stacked = any(
            isinstance(c, Rounded) and len(c.errors) == 2 for each in part.columns for c in each.cells
        )
        # Such rows take 14 points, and others 12.
        pages += (
            _tabular(page, stacked) for page in part.pages(ROWS_ON_A_PAGE * 12 // (14 if stacked else 12))
        )
    title, *notes = (f"% {plain(text)}\n" for text in (table.title, *table.notes))
    return title + _BETWEEN.join(pages) + "".join(notes)


def _tabular(part: TablePart, stacked: bool) -> str:
    sides = "".join("r" if each.is_numeric else "l" for each in part.columns)
    heading = _row(list(map(_heading, part.columns)))
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", heading, r"\midrule"]
    for number, row in enumerate(zip(*map(_lined_up, part.columns), strict=True)):
        lines += [r"\midrule"] * (number in part.rules)
        # Stacked errors would touch those of the next row.
        lines.append(_row(row) + ("[2pt]" if stacked else ""))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _heading(column: PrintedColumn) -> str:
    if column.wrapped:
        return _wrapped(column.heading, column.wrapped / 2)
    return _centred(column.heading) if column.has_errors else _cell(column.heading)


def _lined_up(column: PrintedColumn) -> list[str]:
    """Cells that are padded on the right, so that their ± signs stand above each other."""
    if column.wrapped and not column.is_numeric:
        return [_wrapped(cell, column.wrapped / 2) for cell in column.cells]
    numbers = [cell for cell in column.cells if isinstance(cell, Rounded)]
    errors = [cell.errors[0][1:] for cell in numbers if cell.errors]
    if not errors or any(each.exponent or len(each.errors) == 2 or not each.value for each in numbers):
        return list(map(_cell, column.cells))
    widest = max(map(_ems, errors))

    def padded(cell: Printed) -> str:
        if isinstance(cell, Rounded) and cell.errors:
            room = widest - _ems(cell.errors[0][1:])
        elif isinstance(cell, Rounded) or cell == ABSENT:
            room = widest + _PLUS_MINUS_EMS
        else:
            return _centred(cell) if cell else ""
        return _cell(cell) + (rf"\hspace*{{{room:.2f}em}}" if room > 0.01 else "")

    return list(map(padded, column.cells))


def _centred(cell: Printed) -> str:
    return rf"\multicolumn{{1}}{{c}}{{{_cell(cell)}}}"


def _wrapped(cell: Printed, ems: float) -> str:
    """Long names of parameters have no spaces, so they may break after an underscore, or in a long word."""
    text = _LONG_WORD.sub(lambda word: r"\allowbreak{}".join(wrap(word[0], 8)), _cell(cell))
    text = text.replace(r"\_", r"\_\allowbreak{}")
    return (
        rf"\parbox[t]{{{ems:.1f}em}}{{\raggedright{{}}{text}\strut}}"
        if width_of(cell) > 1.8 * ems
        else _cell(cell)
    )


def _ems(digits: str) -> float:
    return 0.5 * len(digits) - 0.222 * digits.count(".")


def _row(cells: Sequence[str]) -> str:
    line = " & ".join(cells)
    # After \\ or a rule, these would start an optional argument.
    return ("{}" if line.lstrip().startswith(("[", "*")) else "") + line + r" \\"


def _cell(cell: Printed) -> str:
    if isinstance(cell, Rounded):
        return number_tex(cell)
    text = tex(cell or "")
    return rf"\quad {text.lstrip()}" if text.startswith("  ") else text


def markdown(tables: list[Table]) -> str:
    """Each table under its title, with its notes beneath."""
    return "\n".join(map(_markdown_table, tables))


def _markdown_table(table: Table) -> str:
    grids = "\n".join(map(_markdown_grid, parts(table, _MARKDOWN_WIDTH)))
    title = f"**{_escaped(table.title).strip()}**\n\n" if table.title.strip() else ""
    return title + grids + "".join(f"\n{_escaped(note)}\n" for note in table.notes)


def _markdown_grid(part: TablePart) -> str:
    columns = []
    for column in part.columns:
        cells, right = (column.heading, *column.cells), column.is_numeric
        texts = [str(cell) if isinstance(cell, Rounded) else _escaped(cell or "") for cell in cells]
        width = max(3, *map(len, texts))
        top, *rest = (text.rjust(width) if right else text.ljust(width) for text in texts)
        columns.append([top, "-" * (width - 1) + (":" if right else "-"), *rest])
    return "".join(f"| {' | '.join(row)} |\n" for row in zip(*columns, strict=True))


def _escaped(label: str | Label) -> str:
    return written(
        label,
        lambda text: _MARKUP.sub(r"\\\g<0>", text),
        lambda formula: f"${formula_tex(formula, unicode=True).translate(_IN_MATHEMATICS).strip()}$",
    )


def spreadsheet(tables: list[Table]) -> str:
    """Several tables share the columns of the same name, and a last column `table` tells them apart."""
    records: list[dict[str, Cell]] = []
    names: dict[str, None] = {}
    for table in tables:
        columns: dict[str, Sequence[Cell]] = {}
        for index, heading in enumerate(table.columns):
            for name, cells in _columns(text_of(heading) or "name", table.column(index)):
                columns[_unused(name, columns)] = cells
        names |= dict.fromkeys(columns)
        for row in zip(*columns.values(), strict=True):
            records.append(dict(zip(columns, row, strict=True)) | {"": table.title})
    headings = {name: name for name in names} | ({"": _unused("table", names)} if len(tables) > 1 else {})
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_field, headings.values()))
    writer.writerows([_field(record.get(key)) for key in headings] for record in records)
    return stream.getvalue()


def _columns(name: str, cells: list[Cell]) -> Iterator[tuple[str, Sequence[Cell]]]:
    """One column, with its errors or shifts in columns of their own."""

    def part(kind: type[Uncertain | Shift], place: int) -> list[Cell]:
        return [cell.in_full[place] if isinstance(cell, kind) else None for cell in cells]

    values, has_shifts = list(map(_central, cells)), any(isinstance(cell, Shift) for cell in cells)
    if not has_shifts or any(value is not None for value in values):
        yield name, values
    front = "" if name.lower() == "value" else f"{name} "
    measured = [cell for cell in cells if isinstance(cell, Uncertain)]
    if any(cell.minus is not None for cell in measured):
        yield f"{front}plus", part(Uncertain, 1)
        yield f"{front}minus", part(Uncertain, 2)
    elif measured:
        yield f"{front}error", part(Uncertain, 1)
    if has_shifts:
        yield f"{name} up", part(Shift, 0)
        yield f"{name} down", part(Shift, 1)


def _central(cell: Cell) -> Cell:
    if isinstance(cell, Uncertain):
        return cell.in_full[0]
    if isinstance(cell, Fixed):
        return cell.in_full
    return None if isinstance(cell, Shift) else cell


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _field(cell: Cell) -> str:
    if not isinstance(cell, str | Label):
        return "" if cell is None else str(cell)
    return as_csv_text(printable(text_of(cell)).strip())


def as_csv_text(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text) else text
