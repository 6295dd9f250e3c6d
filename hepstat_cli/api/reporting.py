"""A document for people to read: its tables in one format, or a page with all its tables and figures."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.presenting import presentation_of
from hepstat_cli.api.running import without_destination
from hepstat_cli.document import Document
from hepstat_cli.report.catalogue import every_table, picked, subjects
from hepstat_cli.report.render import for_print, render
from hepstat_cli.report.table import Table
from hepstat_cli.spec.presentation import Presentation

if TYPE_CHECKING:
    from hepstat_cli.report.page import Picture
    from hepstat_cli.report.plots.chart import Stamp

_TITLES = {"syst_table": "Systematic errors", "lee": "Look-elsewhere effect", "combine": "Combination"}


def reported(
    document: Document, shown: str, format: str, table: str | None, terminal: bool, path: str | None
) -> bytes:
    """The result named `shown`, or the one `table` of any of the document's results."""
    look = presentation_of(document) or Presentation()
    if format != "html":
        return render(document, shown, format, terminal, path, table, look)
    if table is None:
        return whole_page(document, look)
    subject, tables = picked(document, shown, table, look)
    return _page(document, {subject: for_print(tables)}, {}, [])


def whole_page(document: Document, look: Presentation, stamp: "Stamp | None" = None) -> bytes:
    """Every table and figure, the figures in the style of any `stamp`."""
    from hepstat_cli.api.figures import every_figure
    from hepstat_cli.report.page import Picture
    from hepstat_cli.report.plots.figure import picture

    pictures: dict[str, list[Picture]] = {}
    with journal.keeping() as notes:
        for figure in every_figure(document, look):
            drawn = picture(replace(figure.chart, stamp=stamp), "svg")
            pictures.setdefault(figure.result, []).append(Picture(figure.kind, drawn))
    tables = {
        each: [t.with_labels() for t in every_table(document, each, look)] for each in subjects(document)
    }
    return _page(document, tables, pictures, notes.caveats)


def _page(
    document: Document,
    tables: dict[str, list[Table]],
    pictures: dict[str, list["Picture"]],
    caveats: list[journal.Caveat],
) -> bytes:
    from hepstat_cli.report.page import Section, page

    sections = [
        Section(_TITLES.get(k, k.capitalize()), own, pictures.get(k, [])) for k, own in tables.items()
    ]
    # What the page is called changes none of its bytes.
    steps = [*document.provenance[:-1], *map(without_destination, document.provenance[-1:])]
    return page(sections, list(dict.fromkeys([*document.warnings, *caveats])), steps)
