"""A document's result as tables: for a terminal, or as CSV, LaTeX, Markdown or HEPData."""

from msgspec.structs import replace

from hepstat_cli.document import Document
from hepstat_cli.report.catalogue import picked, shown_tables, subjects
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

        # A paper has one submission, so that of a stored document holds all its results.
        stored = [name for name in subjects(document) if name != "model" and shown == "model" and not table]
        results: dict[str | None, list[Table]] = {name: shown_tables(document, name, look) for name in stored}
        return submission(document, results or {None if table else shown: tables}, path)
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
