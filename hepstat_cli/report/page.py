"""One self-contained HTML page. It has no script and no link, and all text in it is escaped."""

import shlex
from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import PurePath

from msgspec import Struct

from hepstat_cli.document import Step
from hepstat_cli.journal import Caveat
from hepstat_cli.report import symbols
from hepstat_cli.report.labels import MathCommand, MathList, in_unicode, printable, written
from hepstat_cli.report.layout import Printed, PrintedColumn, TablePart, parts
from hepstat_cli.report.rounding import Rounded
from hepstat_cli.report.table import ABSENT, Label, Table, text_of

# In digits.
_WIDTH = 125
# Of a longer table, all but the start is folded away.
_MOST_OPEN_ROWS = 60
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 72em;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.6em; margin-bottom: .2em }
h2 { font-size: 1.3em; margin-top: 1.8em; border-bottom: 1px solid #ccc }
h3 { font-size: 1em; margin: 1.6em 0 .4em }
nav a { margin-right: 1em; color: #1f5fa8 }
.part { overflow-x: auto; margin-bottom: .8em; break-inside: avoid }
table { border-collapse: collapse; border-block: 2px solid; font-variant-numeric: tabular-nums;
  overflow-wrap: normal }
th, td { padding: .15em .7em; text-align: left; vertical-align: baseline }
thead th { border-bottom: 1px solid; font-weight: 600 }
tbody tr:hover { background: #f2f5f9 }
.rule td { border-top: 1px solid #999 }
.number { text-align: right; white-space: nowrap }
.middle { text-align: center }
.inner { padding-left: 1.8em }
.tail, .sides { display: inline-block; text-align: left; white-space: pre }
.sides { font-size: .72em; line-height: 1.1; vertical-align: middle; margin-left: .3em }
sub, sup { line-height: 0 }
.bar { text-decoration: overline }
.note, .name, figcaption, summary { color: #555; font-size: .9em; font-weight: normal; margin: .2em 0 }
.name { margin-left: 1em }
.warnings { background: #fff7e0; border-left: 4px solid #d99a00; padding: .5em 1em .5em 2em }
figure { display: inline-block; vertical-align: top; margin: 1.5em 1.5em 0 0; max-width: 100%;
  break-inside: avoid }
img { max-width: 100% }
code { font-size: .9em }
"""


class Picture(Struct, frozen=True):
    """A figure as SVG, and the kind of plot that it is."""

    kind: str
    svg: bytes


class Section(Struct, frozen=True):
    """What the page shows of one result."""

    title: str
    tables: Sequence[Table]
    pictures: Sequence[Picture] = ()


def page(sections: Sequence[Section], warnings: Sequence[Caveat], steps: Sequence[Step]) -> bytes:
    """The warnings, each section, and the commands that made them."""
    first = next((PurePath(each.name).name for step in steps for each in step.inputs), None)
    title = _text(f"Results for {first}" if first else "Results")
    links = (f'<a href="#part{n}">{_text(each.title)}</a>' for n, each in enumerate(sections))
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>",
        f'<nav>{" ".join(links)} <a href="#provenance">Provenance</a></nav>',
    ]
    if warnings:
        items = (f"<li>{_text(each.message)} <code>[{_text(each.code)}]</code></li>" for each in warnings)
        lines += ['<h2>Warnings</h2>\n<ul class="warnings">', *items, "</ul>"]
    for number, section in enumerate(sections):
        lines.append(f'<h2 id="part{number}">{_text(section.title)}</h2>')
        lines += (line for table in section.tables for line in _table(table))
        lines += map(_figure, section.pictures)
    lines += ['<h2 id="provenance">Provenance</h2>\n<ol>', *map(_step, steps), "</ol>\n</body>\n</html>\n"]
    return "\n".join(lines).encode()


def _figure(picture: Picture) -> str:
    """As an image, so that nothing in it can act on the page or clash with another figure."""
    source, kind = f"data:image/svg+xml;base64,{b64encode(picture.svg).decode()}", _text(picture.kind)
    return f'<figure><figcaption>kind: {kind}</figcaption><img alt="{kind}" src="{source}"></figure>'


def _step(step: Step) -> str:
    facts = [f"hepstat {step.version}" + f", seed {step.seed}" * (step.seed is not None)]
    facts += [f"{each.name}: SHA-256 {each.sha256}" for each in step.inputs]
    notes = "".join(f'<p class="note">{_text(each)}</p>' for each in facts)
    return f"<li><code>{_text(shlex.join(['hepstat', *step.arguments]))}</code>{notes}</li>"


def _table(table: Table) -> Iterator[str]:
    yield f'<h3>{_label(table.title)} <span class="name">table: {_text(table.name)}</span></h3>'
    grids = parts(table, _WIDTH) if table.rows else []
    shown = 0 if table.role == "bulk" else len(grids)
    if shown and sum(each.length for each in grids) > _MOST_OPEN_ROWS:
        first, length = grids[0], min(grids[0].length, _MOST_OPEN_ROWS // 2)
        halves = (first.of_rows(rows) for rows in (range(length), range(length, first.length)) if rows)
        grids, shown = [*halves, *grids[1:]], 1
    yield from map(_grid, grids[:shown])
    if grids[shown:]:
        size = f"{len(table.rows):,} rows and {len(table.columns):,} columns"
        yield f"<details><summary>{'The rest of ' * shown}{size}</summary>"
        yield from (*map(_grid, grids[shown:]), "</details>")
    yield from (f'<p class="note">{_text(note)}</p>' for note in table.notes)


def _grid(part: TablePart) -> str:
    kinds = (" class=middle" if c.has_errors else " class=number" * c.is_numeric for c in part.columns)
    head = "".join(f"<th{kind}>{_label(c.heading)}</th>" for kind, c in zip(kinds, part.columns, strict=True))
    rows = enumerate(zip(*map(_cells, part.columns), strict=True))
    body = "".join(f"<tr{' class=rule' * (n in part.rules)}>{''.join(cells)}</tr>\n" for n, cells in rows)
    return f'<div class="part"><table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody></table></div>'


def _cells(column: PrintedColumn) -> list[str]:
    if not column.is_numeric:
        return [f"<td{' class=inner' * _is_indented(cell)}>{_label(cell)}</td>" for cell in column.cells]
    halves = list(map(_halves, column.cells, column.halves()))
    room = max((width for *_, width in halves), default=0)
    opening = f'<span class=tail style="min-width:{room:.1f}ch">'
    return [
        f"<td class=middle>{head}</td>"
        if column.has_errors and cell != ABSENT and not isinstance(cell, Rounded)
        else f"<td class=number>{head}{f'{opening}{tail}</span>' if room and head + tail else tail}</td>"
        for cell, (head, tail, _) in zip(column.cells, halves, strict=True)
    ]


def _halves(cell: Printed, as_text: tuple[str, str]) -> tuple[str, str, float]:
    """What stands before and after the place where a column lines up, and how wide the second is."""
    if not isinstance(cell, Rounded):
        return _label(cell), "", 0
    power = f"×10<sup>{_signed(str(cell.exponent))}</sup>" if cell.exponent else ""
    head, tail = (_signed(each.removesuffix(f"e{cell.exponent}")) for each in as_text)
    width = len(tail) + 5.0 * bool(power and as_text[1])
    if len(cell.errors) == 2:
        opening, closing = ("(", ")") if power else ("", "")
        sides = f"<span class=sides>{'<br>'.join(map(_signed, cell.errors))}</span>"
        width = 0.8 * max(map(len, cell.errors)) + 0.5 + 6 * bool(power)
        return opening + _signed(cell.value), sides + closing + power, width
    return (head, tail + power, width) if as_text[1] else (head + power, "", 0)


def _signed(number: str) -> str:
    return escape(number).replace("-", "−")


def _is_indented(cell: Printed) -> bool:
    return isinstance(cell, str | Label) and text_of(cell).startswith("  ")


def _text(text: str) -> str:
    return escape(printable(text))


def _label(label: Printed) -> str:
    assert not isinstance(label, Rounded)
    return written(label or "", escape, _formula).strip()


def _formula(formula: MathList, is_italic: bool = True) -> str:
    def character(item: str) -> str:
        is_variable = is_italic and item.isalpha() and (item.isascii() or item.islower())
        return f"<i>{escape(item)}</i>" if is_variable else escape(item).replace("-", "−")

    found = (character(each) if isinstance(each, str) else _command(each, is_italic) for each in formula)
    return "".join(found).replace("</i><i>", "")


def _command(item: MathCommand, is_italic: bool) -> str:
    is_italic = is_italic and item.name not in ("mathrm", "mathbf", "mathsf", "mathtt")
    arguments = [_formula(each, is_italic) for each in item.arguments]
    inner = "".join(arguments)
    if tag := {"^": "sup", "_": "sub", "mathbf": "b"}.get(item.name):
        return f"<{tag}>{inner}</{tag}>"
    if item.name in ("bar", "overline", "sqrt"):
        return f"{'√' * (item.name == 'sqrt')}<span class=bar>{inner}</span>"
    if item.name in symbols.ACCENTS:
        letters = in_unicode([item])
        return f"<i>{escape(letters)}</i>" if is_italic else escape(letters)
    if item.name == "frac":
        pairs = zip(arguments, item.arguments, strict=True)
        return "/".join(text if len(parsed) == 1 else f"({text})" for text, parsed in pairs)
    return f"{item.name} " if item.name in symbols.FUNCTIONS else inner
