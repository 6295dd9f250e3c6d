"""The tables that a document has, and the choice of one by its name."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from hepstat_cli.document import Document
from hepstat_cli.document.results import NAMES, result_type
from hepstat_cli.document.results.cut import CutResult
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.report.table import Table
from hepstat_cli.report.table_names import split_table_name
from hepstat_cli.report.tables.fit import tables_on_request, yields_tables
from hepstat_cli.report.tables.points import is_at_points, point_tables
from hepstat_cli.spec.presentation import Presentation

# Where a result's tables are, unless in a module of its own name.
_MODULES = dict.fromkeys(("limit", "significance", "belt", "exclusion", "lee"), "testing")
_MODULES |= dict.fromkeys(("toys", "compare", "spurious", "check"), "studies")
# On a page of all tables. The others are parts of the yields.
_ON_A_PAGE = ("correlation",)


def subjects(document: Document) -> list[str]:
    """The names of its results, oldest first, and then "model" if it has one."""
    keys = sorted(document.result_keys, key=lambda key: not key.startswith("points."))
    names = dict.fromkeys(key.removeprefix("points.") for key in keys)
    return [name for name in names if name in NAMES] + ["model"] * (document.model is not None)


def shown_tables(document: Document, shown: str, look: Presentation = Presentation()) -> list[Table]:  # noqa: B008
    """What a command prints: the tables of its result, and of any summary of its signal points."""
    names = [shown]
    if is_at_points(document, shown):
        best = document.results.get(CutResult)
        names += ["exclusion"] * (shown == "limit" and "exclusion" in document.results.stored)
        names += ["cut"] * bool(best and best.by == shown)
    return [table for name in names for table in _own(document, name, look)]


def every_table(document: Document, subject: str, look: Presentation) -> list[Table]:
    """For a page. Of a table that is both printed and written in bulk, only the first."""
    own, asked = _own(document, subject, look), _on_request(document, subject, look)
    printed = {each.name for each in own if each.role != "bulk"}
    tables = [each for each in own if each.role != "bulk" or each.name not in printed]
    return tables + [_finished(asked[name](), document, name, look) for name in _ON_A_PAGE if name in asked]


def picked(document: Document, shown: str, name: str, look: Presentation) -> tuple[str, list[Table]]:
    """The result that has the table `name`, and its forms. RESULT.NAME tells two of one name apart.

    The command's own result comes first, then the others from the newest, and the model last.
    """
    owner, wanted = split_table_name(name)
    known: list[str] = []
    newest_first = subjects(document)[::-1]
    for subject in sorted(newest_first, key=lambda each: (each == "model", each != shown)):
        own, asked = _own(document, subject, look), _on_request(document, subject, look)
        names, prefix = dict.fromkeys([*(each.name for each in own), *asked]), subject.replace("_", "-")
        if wanted in names and owner in ("", prefix):
            if wanted in asked:
                return subject, [_finished(asked[wanted](), document, wanted, look)]
            return subject, [each for each in own if each.name == wanted]
        known += [f"{prefix}.{each}" if each in known else each for each in names]
    cause = "the document has no such table"
    raise UsageError(cause, f"its tables are {listed(known, len(known))}", option("table", name))


def table_names(document: Document) -> list[tuple[str, str]]:
    """Each of its tables, after the result that has it."""
    look = Presentation()
    return [
        (subject.replace("_", "-"), name)
        for subject in subjects(document)
        for name in (
            *(each.name for each in _own(document, subject, look)),
            *_on_request(document, subject, look),
        )
    ]


def _own(document: Document, subject: str, look: Presentation) -> list[Table]:
    """The tables of one result, at every signal point if it was computed at each."""
    tables: list[Table] = []
    if is_at_points(document, subject):
        tables = point_tables(document, subject)
    else:
        result = document.spec if subject == "model" else document.result(result_type(subject))
        module = import_module(f"hepstat_cli.report.tables.{_MODULES.get(subject, subject)}")
        tables = getattr(module, f"{subject}_tables")(result)
        tables += yields_tables(result, look) if isinstance(result, FitResult) else []
    return [_finished(each, document, each.name or subject.replace("_", "-"), look) for each in tables]


def _on_request(document: Document, subject: str, look: Presentation) -> dict[str, Callable[[], Table]]:
    fit = document.results.get(FitResult) if subject == "fit" else None
    return tables_on_request(fit, look) if fit else {}


def _finished(table: Table, document: Document, name: str, look: Presentation) -> Table:
    table = replace(table, name=name, look=look)
    return _of_asimov_data(table) if document.asimov else table


def _of_asimov_data(table: Table) -> Table:
    """With a title that says so, and nothing called observed."""

    def relabelled(cells: Sequence[Any]) -> list[Any]:
        return ["Asimov" if cell in ("Observed", "Data") else cell for cell in cells]

    return replace(
        table,
        title=f"{table.title} (Asimov)",
        columns=relabelled(table.columns),
        rows=list(map(relabelled, table.rows)),
        flat=table.flat and _of_asimov_data(table.flat),
        digest=table.digest and _of_asimov_data(table.digest),
    )
