"""A document for people to read: its tables in one format, or a page with all its tables and figures."""

from hepstat_cli import journal
from hepstat_cli.api.presenting import presentation_of
from hepstat_cli.api.running import without_destination
from hepstat_cli.document import Document
from hepstat_cli.report.catalogue import every_table, picked, subjects
from hepstat_cli.report.render import for_print, render
from hepstat_cli.spec.presentation import Presentation

_TITLES = {"syst_table": "Systematic errors", "lee": "Look-elsewhere effect", "combine": "Combination"}


def reported(
    document: Document, shown: str, format: str, table: str | None, terminal: bool, path: str | None
) -> bytes:
    """The result named `shown`, or the one `table` of any of the document's results."""
    look = presentation_of(document) or Presentation()
    if format == "html":
        return _page(document, shown, table, look)
    return render(document, shown, format, terminal, path, table, look)


def _page(document: Document, shown: str, table: str | None, look: Presentation) -> bytes:
    from hepstat_cli.report.page import Picture, Section, page

    # What the page is called changes none of its bytes.
    steps = [*document.provenance[:-1], *map(without_destination, document.provenance[-1:])]

    def title(subject: str) -> str:
        return _TITLES.get(subject, subject.capitalize())

    if table is not None:
        subject, tables = picked(document, shown, table, look)
        chosen = Section(title(subject), for_print(tables))
        return page([chosen], document.warnings, steps)
    from hepstat_cli.api.figures import every_figure

    pictures: dict[str, list[Picture]] = {}
    with journal.keeping() as notes:
        for figure in every_figure(document):
            pictures.setdefault(figure.result, []).append(Picture(figure.kind, figure.picture()))
    sections = [
        Section(
            title(each), [t.with_labels() for t in every_table(document, each, look)], pictures.get(each, [])
        )
        for each in subjects(document)
    ]
    warnings = list(dict.fromkeys([*document.warnings, *notes.caveats]))
    return page(sections, warnings, steps)
