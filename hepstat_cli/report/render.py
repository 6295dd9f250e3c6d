"""A document's result in the formats other than JSON."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from hepstat_cli.document import Document
from hepstat_cli.document.results import result_type
from hepstat_cli.document.results.cut import CutResult
from hepstat_cli.report.markup import latex, markdown, spreadsheet
from hepstat_cli.report.table import Table
from hepstat_cli.report.tables.points import is_at_points, point_tables

# Where a result's tables are, unless in a module of its own name.
_MODULES = dict.fromkeys(("limit", "significance", "belt", "exclusion", "lee"), "testing")
_MODULES |= dict.fromkeys(("toys", "compare", "spurious", "check"), "studies")


def render(document: Document, shown: str, format: str, terminal: bool, path: str | None = None) -> bytes:
    """The result named `shown`, or the "model". The suffix of `path` says how HEPData is packed."""
    tables = shown_tables(document, shown)
    if format == "hepdata":
        from hepstat_cli.report.hepdata.submission import submission

        return submission(document, shown, tables, path)
    return render_tables(tables, format, terminal)


def render_tables(tables: list[Table], format: str, terminal: bool) -> bytes:
    """Tables for a terminal, or as CSV, LaTeX or Markdown."""
    if format == "csv":
        return spreadsheet([table for table in tables if table.role != "summary"] or tables).encode()
    tables = [table for table in tables if table.role != "bulk"]
    if format != "table":
        return (latex if format == "latex" else markdown)(tables).encode()
    from hepstat_cli.report import terminal as screen

    return screen.terminal(tables, styled=terminal).encode()


def shown_tables(document: Document, shown: str) -> list[Table]:
    """The tables of one result, marked if its data are Asimov data."""
    return [_of_asimov_data(each) if document.asimov else each for each in tables_of(document, shown)]


def _of_asimov_data(table: Table) -> Table:
    """With a title that says so, and nothing called observed."""

    def relabelled(cells: Sequence[Any]) -> list[Any]:
        return ["Asimov" if cell in ("Observed", "Data") else cell for cell in cells]

    rows = list(map(relabelled, table.rows))
    return replace(table, title=f"{table.title} (Asimov)", columns=relabelled(table.columns), rows=rows)


def tables_of(document: Document, shown: str) -> list[Table]:
    """The tables of one result, at every signal point if it was computed at each."""
    if is_at_points(document, shown):
        excluded = shown == "limit" and "exclusion" in document.results.stored
        best = document.results.get(CutResult)
        summaries = ["exclusion"] * excluded + ["cut"] * bool(best and best.by == shown)
        return point_tables(document, shown) + [t for name in summaries for t in tables_of(document, name)]
    subject = document.spec if shown == "model" else document.result(result_type(shown))
    module = import_module(f"hepstat_cli.report.tables.{_MODULES.get(shown, shown)}")
    tables: list[Table] = getattr(module, f"{shown}_tables")(subject)
    return tables
