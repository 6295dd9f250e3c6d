"""Which pictures each result can give, and the choice among them."""

from collections.abc import Callable, Collection
from functools import partial

from hepstat_cli.document import Document
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.report.plots import (
    efficiency,
    ellipses,
    excess,
    forests,
    likelihood,
    limits,
    parameters,
    planes,
    region,
    spectra,
    studies,
    variations,
)
from hepstat_cli.report.plots.chart import Chart, scales_of
from hepstat_cli.report.plots.subject import NothingToDrawError, PlotRequest

ChartMakers = dict[str, Callable[[PlotRequest], Chart]]

_P0: ChartMakers = {"p0": excess.local_p, "p0-map": excess.local_z_map}
# For single results, and for results at signal points. The default is the first kind that can be drawn.
OF_RESULT: dict[str, ChartMakers] = {
    "fit": {
        "spectrum": forests.spectrum,
        "postfit": partial(spectra.fitted, stage="postfit"),
        "prefit": partial(spectra.fitted, stage="prefit"),
        "summary": partial(spectra.summary, stage="postfit"),
        "prefit-summary": partial(spectra.summary, stage="prefit"),
        "forest": forests.of_fits,
        "ellipses": ellipses.of_fits,
        "pulls": parameters.pulls,
        "correlation": parameters.correlation,
    },
    "profile": {"scan": likelihood.scan, "contour": likelihood.contour},
    "limit": {
        "posterior": likelihood.posterior,
        "cls": limits.cls_curve,
        "toys": partial(studies.statistic, kind=LimitResult),
        "limits": limits.side_by_side,
    },
    "significance": {
        "toys": partial(studies.statistic, kind=SignificanceResult),
        "tail": excess.significance_tail,
    },
    "belt": {"belt": studies.belt, "coverage": studies.belt_coverage, "contour": region.contour},
    "efficiency": {"efficiency": efficiency.curves},
    "combine": {
        "forest": forests.of_average,
        "ellipses": ellipses.of_average,
        "correlation": parameters.observable_correlation,
        "correlation-scan": parameters.correlation_scan,
    },
    "syst_table": {"ranking": parameters.ranking},
    "lee": {"bump": spectra.bump, **_P0, "tail": excess.global_tail},
    "check": {"slices": spectra.slices, "agreement": parameters.agreement},
    "toys": {
        "coverage": studies.toy_coverage,
        "linearity": studies.linearity,
        "pulls": partial(studies.toy_fits, pulls=True),
        "toys": partial(studies.toy_fits, pulls=False),
    },
    "compare": {"roc": studies.roc, "tail": excess.comparison_tail},
    "spurious": {"spurious": excess.spurious},
}
OF_MODEL: ChartMakers = {"variations": variations.variations}
OF_POINTS: dict[str, ChartMakers] = {
    "limit": {"brazil": limits.brazil, "exclusion": planes.exclusion, "limits": limits.point_by_point},
    "significance": _P0,
    "fit": {"best-fit": excess.best_fit},
    "belt": {"intervals": studies.intervals},
    "syst_table": {"errors": parameters.errors},
}


def choose(request: PlotRequest, kind: str | None, among: Collection[str] = ()) -> tuple[str, Chart]:
    """A picture of the newest result, or of the newest that can give `kind`, and that picture's kind.

    Without `kind`, those `among` these are the only ones tried, if the result has any.
    """
    document = request.series[0].document
    offers = newest_first(document)
    if not offers and kind not in OF_MODEL:
        advice = f"run a command such as fit first, or add {option('kind', 'variations')}"
        raise UsageError("there is no result to draw", advice, document.origin)
    if kind:
        offers.append(("model", OF_MODEL))
        tried = [(kind, kinds[kind]) for _, kinds in offers if kind in kinds]
    else:
        tried = list(offers[0][1].items())
        tried = [each for each in tried if each[0] in among] or tried
    refusals = []
    for name, draw in tried:
        try:
            return name, checked(draw, request)
        except NothingToDrawError as error:
            refusals.append(f"cannot draw {name}: {error}")
    if refusals:
        # Only an unfolding has a spectrum, so its absence explains nothing.
        refusals = [each for each in refusals if kind or not each.startswith("cannot draw spectrum")]
        raise UsageError("; ".join(refusals[:3]), place=document.origin)
    every = listed(dict.fromkeys(name for _, kinds in offers for name in kinds), 30)
    cause = f"{option('kind', kind)} does not apply to its results"
    raise UsageError(cause, f"their kinds are {every}", document.origin)


def newest_first(document: Document) -> list[tuple[str, ChartMakers]]:
    """Each result with its kinds. The provenance tells how old the results at signal points are."""
    at_points = {name: None for point in document.points for name in point.results.stored}
    commands = [step.arguments[0].replace("-", "_") for step in document.provenance if step.arguments]
    offers = []
    for name in dict.fromkeys(reversed([*at_points, *document.results.stored, *commands])):
        if name in document.results.stored and name in OF_RESULT:
            offers.append((name, OF_RESULT[name]))
        if name in at_points and name in OF_POINTS:
            offers.append((name, OF_POINTS[name]))
    return offers


def checked(draw: Callable[[PlotRequest], Chart], request: PlotRequest) -> Chart:
    """The chart, whose layers are known to be drawable."""
    try:
        chart = draw(request)
        for frame in chart.frames:
            for panel in filter(None, (frame.main, frame.below, frame.beside)):
                scales_of(panel)
    except (ValueError, LookupError) as error:
        # Types are checked on reading, but not that lists are of one length, or that names are there.
        origins = listed(series.document.origin for series in request.series)
        raise InputError(f"the parts of the result do not fit together ({error})", place=origins) from None
    return chart
