"""One command's work at every signal point."""

import math

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.inputs.parameters import by_parameter
from hepstat_cli.api.options.access import parsed, refuse
from hepstat_cli.api.options.scanning import scan_axes
from hepstat_cli.api.points.checkpoint import resumable_outcomes
from hepstat_cli.api.points.options import PointOptions, TheoryOptions, read_theory
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, located, option
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.inference.points import Batch, Scan, SignalPoints, Task, record, scan_points, signal_points
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.workspace import Workspace

# For a command, the summary that is computed from all points' results, and so goes stale with them.
_SUMMARIES = {"limit": "exclusion", "significance": "lee"}


def at_each_point(
    document: Document, options: PointOptions, name: str, task: Task, batch: Batch | None
) -> Document:
    """The document with the task's result, called `name`, at each point."""
    of_cuts = isinstance(document.spec, SignalGrid) and document.spec.of_cuts
    # The reader has made the points of a scan of the cut.
    is_read = of_cuts and "cut" in options
    if not is_read:
        refuse(options, "min_mc_events", f"without a {option('scan')} of a number in {option('cut')}")
    if of_cuts:
        refuse(options, TheoryOptions, "to a scan of a cut")
    points = _chosen_points(document, {} if is_read else scan_axes(options))
    if name != "fit" and isinstance(points, Scan):
        for poi in filter(points.scanned.__contains__, document.spec.config.needed_pois):
            cause = f"{poi!r} is the parameter of interest, which must float for a {name}"
            raise UsageError(cause, place=option("scan"))
    theory = read_theory(options, points.points)
    at = dict(options).get("at")
    if isinstance(at, float) and any(not math.isclose(at * each.unit, each.value) for each in theory or ()):
        advice = f"leave it out, or test 1 with {option('normalised_to', 'theory')}"
        raise UsageError("this is not the prediction, so it can exclude nothing", advice, option("at", at))
    outcomes = resumable_outcomes(points, task, batch, parsed(options, "checkpoints", str))

    same = [(p.name, p.values) for p in document.points] == [(p.name, p.values) for p in points.points]
    results = document.results.without(name)
    for command, summary in _SUMMARIES.items():
        if command == name or not same:
            results = results.without(summary)
    if document.points and not same:
        journal.warn("points-replaced", "the input had results at other signal points; they are left out")
    recorded = record(document.points if same else points.points, outcomes, name)
    document = replace(document, results=results, points=recorded)
    if of_cuts:
        return _with_best_cut(document, name)
    # A limit of one event excludes nothing: without cross-sections, the POI must be a signal strength.
    if name == "limit" and (theory or isinstance(document.spec, SignalGrid | Workspace)):
        from hepstat_cli.inference.testing.exclusion import exclusion

        if excluded := exclusion(recorded, theory):
            return document.with_result(excluded)
    return document


def _with_best_cut(document: Document, name: str) -> Document:
    from hepstat_cli.inference.testing.best_cut import best_cut

    if name not in _SUMMARIES:
        return document
    document, best = (
        replace(document, results=document.results.without("cut")),
        best_cut(document.points, name),
    )
    return document.with_result(best) if best else document


def _chosen_points(document: Document, axes: dict[str, list[float]]) -> SignalPoints:
    """The points of a new scan, or else those that the document has."""
    if not axes:
        return signal_points(document, document.points)
    if isinstance(document.spec, SignalGrid):
        cause = f"{option('scan')} does not apply to a grid of signal points"
        raise UsageError(cause, f"choose one of them with {option('point')}")
    with located(document.origin):
        model = initialise(compile_model(document.spec))
        return Scan(document.spec, model, scan_points(by_parameter(axes, model.parameters.names, "scan")))
