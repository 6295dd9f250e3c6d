"""A document's result as tables: for a terminal, or as CSV, LaTeX, Markdown or HEPData."""

from msgspec.structs import replace

from hepstat_cli.document import Document
from hepstat_cli.report.catalogue import picked, shown_tables
from hepstat_cli.report.markup import latex, markdown, spreadsheet
from hepstat_cli.report.table import Table
from hepstat_cli.spec.presentation import Presentation


def render(
    document: Document,
    shown: str,
    format: str,
    terminal: bool,
    path: str | None = None,
    table: str | None = None,
    look: Presentation = Presentation(),  # noqa: B008  (it is frozen)
) -> bytes:
    """The result named `shown`, or the one `table`. The suffix of `path` says how HEPData is packed."""
    if table is None:
        tables = shown_tables(document, shown, look)
    else:
        tables = [replace(each, brief=None, digest=None) for each in picked(document, shown, table, look)[1]]
    if format == "hepdata":
        from hepstat_cli.report.hepdata.submission import submission

        flat = [replace(each.flat, notes=each.notes) if each.flat else each for each in tables]
        return submission(document, None if table else shown, flat, path)
    return render_tables(tables, format, terminal)


def for_print(tables: list[Table]) -> list[Table]:
    """With the model's labels, and without those in bulk unless there are no others."""
    return [table.with_labels() for table in [each for each in tables if each.role != "bulk"] or tables]


def render_tables(tables: list[Table], format: str, terminal: bool) -> bytes:
    """Tables for a terminal, or as CSV, LaTeX or Markdown."""
    if format == "csv":
        main = [table for table in tables if table.role != "summary"] or tables
        return spreadsheet([table.flat or table for table in main]).encode()
    tables = for_print(tables)
    if format != "table":
        return (latex if format == "latex" else markdown)(tables).encode()
    from hepstat_cli.report import terminal as screen

    return screen.terminal(tables, styled=terminal).encode()
