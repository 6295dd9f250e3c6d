"""The documents of `plot`: read, named, and if need be joined into one scan."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from hepstat_cli.api.inputs.source import document_in, opened
from hepstat_cli.api.options.access import given, parsed
from hepstat_cli.api.plot_requests import PlaneOptions, SeriesOptions
from hepstat_cli.api.points.options import TheoryOptions, read_theory
from hepstat_cli.api.presenting import PresentationOptions, asked_presentation, presentation_of
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.running import values_in
from hepstat_cli.document import Document, Point
from hepstat_cli.document.results.exclusion import ExclusionResult
from hepstat_cli.errors import InputError, UsageError, in_option, located, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.report.plots.subject import Series
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.syntax.assignments import split_optional_value
from hepstat_cli.syntax.formula import Formula, quoted
from hepstat_cli.syntax.names import matching
from hepstat_cli.syntax.quantities import to_number
from hepstat_cli.syntax.ranges import parse_grid

_SCANNED_KINDS = ("brazil", "p0", "best-fit", "intervals", "errors")
# As hepstat writes them, one to a line.
_DOCUMENT_START = re.compile(rb'^(?=\{"hepstat":)', re.MULTILINE)
# In a file name, 125p5 is 125.5.
_NUMBER = re.compile(r"\d+(?:[.p]\d+)?")


def read_series(inputs: Inputs, options: SeriesOptions, labels: list[str]) -> list[Series]:
    """What to overlay. A kind that needs a scan makes one of documents that have no points."""
    scan, kind = parsed(options, "scan", str), options["kind"]
    documents = [document for source in inputs for document in _documents(source)]
    are_single_points = len(documents) > 1 and all(len(each.points) < 2 for each in documents)
    if scan is None and kind in _SCANNED_KINDS and are_single_points:
        scan = "mass"
    originals = documents
    if scan is not None:
        documents = [_joined(documents, scan, options)]
    if labels and len(labels) != len(documents):
        raise UsageError(f"{option('label')} is given {len(labels)} times, for {len(documents)} to draw")
    labels = labels or _names(documents)
    if given(options, TheoryOptions):
        documents = [_with_exclusion(each, options) if each.points else each for each in documents]
    # A scan of documents has no model, and so takes its labels from the first of them.
    own = map(presentation_of, documents if scan is None else originals[:1])
    is_asked = given(options, PresentationOptions)
    asked = asked_presentation(options, [*originals, *documents]) if is_asked else None
    found = []
    for number, (document, label, look) in enumerate(zip(documents, labels, own, strict=True)):
        shown = Presentation.merged([asked, look]) or Presentation()
        found.append(Series(document, label, number, _axes(document, options), shown))
    return found


def series_of(document: Document, look: Presentation | None = None) -> Series:
    """One document along its own axes, with its model's labels unless there is another `look`."""
    return Series(document, "", 0, _axes(document, None), look or presentation_of(document) or Presentation())


def _documents(source: str | InputFile) -> Iterator[Document]:
    try:
        file = opened(source)
    except UsageError as error:
        raise UsageError("no input: name a document, or pipe one in") if source == "-" else error from None
    parts = [part for part in _DOCUMENT_START.split(file.content) if part.strip()]
    numbered = [InputFile(f"{file.name} {number}", part) for number, part in enumerate(parts, 1)]
    for each in numbered if len(parts) > 1 and file.content.startswith(b"{") else [file]:
        if each.kind != "document":
            advice = "run a command such as hepstat fit on it"
            raise InputError("this is not a result of hepstat", advice, each.name)
        yield document_in(each)


def _names(documents: list[Document]) -> list[str]:
    if len(documents) == 1:
        return [""]
    stems = [Path(document.origin.removesuffix(".gz")).stem for document in documents]
    return stems if len(set(stems)) == len(stems) else [document.origin for document in documents]


def _axes(document: Document, options: PlaneOptions | None) -> dict[str, Formula]:
    """The values that vary between its points, or the formulas of them that the options give."""
    if not document.points:
        return {}
    from hepstat_cli.inference.points import varying_axes

    names = varying_axes(document.points)
    axes = [(name, Formula(quoted(name))) for name in names]
    asked = [None if options is None else parsed(options, keyword, Formula) for keyword in ("xaxis", "yaxis")]
    if not any(asked):
        return dict(axes)
    x, y = ((each.text.strip("`"), each) if each else None for each in asked)
    # The axis that is not asked for is the first value that is left.
    spare = [each for each in axes if each[0] not in (x and x[0], y and y[0])]
    if not (x and y) and len(spare) == 2:
        spare = spare[1:] if x else spare[:1]
    found = dict(filter(None, [x or next(iter(spare), None), y or (spare[0] if len(names) > 1 else None)]))
    if len(found) < 2 and y:
        raise UsageError(f"{option('yaxis')} needs points in a plane, and another {option('xaxis')}")
    return found


def _with_exclusion(document: Document, theory: TheoryOptions) -> Document:
    from hepstat_cli.inference.testing.exclusion import exclusion

    predictions = read_theory(theory, document.points)
    with located(document.origin):
        excluded = exclusion(document.points, predictions)
    if excluded is None and predictions:
        raise UsageError(f"{option('cross_sections')} needs limits at the points, or tests of the prediction")
    return document.with_result(excluded) if excluded else document


def _joined(documents: list[Document], scan: str, theory: TheoryOptions) -> Document:
    (name, grid), flag = split_optional_value(scan), option("scan")
    if len({document.asimov for document in documents}) > 1:
        raise UsageError("only some of the documents have Asimov data, so they make no one scan", place=flag)
    if any(document.points for document in documents):
        if grid or not all(document.points for document in documents):
            raise UsageError(f"{flag}: documents with points can join only each other, at their own values")
        points = [point for document in documents for point in document.points]
    else:
        with in_option("scan"):
            listed_values = parse_grid(grid) if grid else None
        values = listed_values or _own_values(documents, name)
        if len(values) != len(documents):
            raise UsageError(f"{flag} has {len(values)} values, for {len(documents)} documents")
        points = [
            Point(f"{name}={value:.12g}", {name: value}, document.results)
            for document, value in zip(documents, values, strict=True)
        ]
    if len({tuple(point.values.items()) for point in points}) < max(len(points), 2):
        raise UsageError(f"{flag} needs at least two points, each at values of its own")
    warnings = tuple(dict.fromkeys(warning for document in documents for warning in document.warnings))
    joined = Document.made_from(documents)
    joined = replace(joined, points=tuple(points), warnings=warnings, origin="the scan")
    exclusions = [each.results.get(ExclusionResult) for each in documents]
    quantities = {found and found.quantity for found in exclusions}
    if "cross-section" in quantities and not given(theory, TheoryOptions):
        both = f"{option('cross_sections')} and {option('normalised_to')}"
        raise UsageError(f"to join limits on a cross-section, give {both} again")
    return _with_exclusion(joined, theory) if quantities == {"signal strength"} else joined


def _own_values(documents: list[Document], name: str) -> list[float]:
    """From the commands that made the documents, or else from the one number that differs in their names."""
    fixed = [map(split_optional_value, values_in(each, "fix")) for each in documents]
    fixed_values = [[value for key, value in pairs if value and matching(key, [name])] for pairs in fixed]
    for histories in (fixed_values, [values_in(each, "mass") for each in documents]):
        found = [to_number(history[-1]) if history else None for history in histories]
        if None not in found and len(set(found)) == len(found):
            return [value for value in found if value is not None]
    numbers = [[float(n.replace("p", ".")) for n in _NUMBER.findall(each.origin)] for each in documents]
    differing = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    named = all(Path(each.origin).exists() for each in documents)
    if not named or len(set(map(len, numbers))) > 1 or len(set(differing)) != 1:
        advice = f"add {option('scan', f'{name}=V1,V2,...')}"
        raise UsageError("nothing says where the documents lie in the scan", advice)
    return list(differing[0])
