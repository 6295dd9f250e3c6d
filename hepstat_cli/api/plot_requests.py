"""What `plot` is asked to draw: its options about content, and their parsing."""

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from hepstat_cli.api.options import declare
from hepstat_cli.api.options.access import parsed, parsed_by_name, parsed_each, texts
from hepstat_cli.api.options.declare import Arity, NumberAxes, NumberRow, Option, Text, Texts
from hepstat_cli.api.points.options import TheoryOptions
from hepstat_cli.api.presenting import PresentationOptions
from hepstat_cli.errors import UsageError, in_option, listed, option
from hepstat_cli.syntax.assignments import split_list, split_optional_name
from hepstat_cli.syntax.quantities import parse_number, parse_quantity, parse_whole_number
from hepstat_cli.syntax.ranges import Window, overlap, parse_edges

if TYPE_CHECKING:
    from hepstat_cli.report.plots.layers import Layer
    from hepstat_cli.report.plots.subject import PlotRequest, Series
    from hepstat_cli.syntax.formula import Formula

PlotKind = Literal[
    "postfit", "prefit", "summary", "prefit-summary", "spectrum", "variations", "pulls", "correlation",
    "ranking", "scan", "contour", "ellipses", "cls", "limits", "posterior", "brazil", "exclusion", "p0",
    "p0-map", "best-fit", "bump", "tail", "belt", "coverage", "toys", "linearity", "roc", "forest",
    "correlation-scan", "slices", "agreement", "spurious", "intervals", "errors", "efficiency",
]  # fmt: skip
_STACKS = ("postfit", "prefit", "summary", "prefit-summary")
_OF_ROWS = ("pulls", "correlation", "ranking", "agreement", "forest", "ellipses", "variations")
ALONG_AXES = ("brazil", "exclusion", "p0", "p0-map", "best-fit", "intervals", "errors")
# The options that only some kinds take.
KINDS_OF = {
    ("only",): (*_OF_ROWS, "cls", "limits", "brazil", "posterior", "intervals"),
    ("top",): _OF_ROWS,
    ("channel",): (*_STACKS, "ranking", "variations", "efficiency"),
    ("sample",): ("variations",),
    ("panel",): (*_STACKS, "bump", "slices"),
    ("per",): ("postfit", "prefit", "bump", "slices", "variations"),
    ("overlay",): _STACKS,
    ("bins", "cut"): ("postfit", "prefit"),
    ("xaxis", "yaxis"): ALONG_AXES,
    ("forbidden",): ("exclusion",),
    ("mark",): ("contour", "ellipses", "forest", "scan", "posterior", "exclusion", "p0-map", "limits"),
    ("cross_sections", "normalised_to"): ("brazil", "exclusion"),
}
_MOST_BINS = 2000


@declare.section("What to draw")
class ChoiceOptions(TypedDict, total=False):
    kind: Annotated[PlotKind | None, Option("Default: what suits the newest result.")]
    scan: Annotated[
        str | Mapping[str, NumberRow] | None,
        Arity(separator=","),
        Option("Make the documents one scan, at these values or at their own.", "NAME[=VALUES]"),
    ]
    channel: Annotated[Texts, Option("Draw only these channels.", "GLOB")]
    sample: Annotated[Texts, Option("Draw the variations of these samples.", "GLOB")]
    only: Annotated[Texts, Option("Draw only these parameters, sources or quantities.", "GLOB")]
    top: Annotated[int | None, Option("Draw so many of them.", check=declare.between(1, 160))]
    mark: Annotated[Texts, Option("Mark a prediction, with any errors.", "[TEXT=]X[,Y]")]


@declare.section("Spectra")
class HistogramOptions(TypedDict, total=False):
    panel: Annotated[
        Literal["ratio", "pulls", "difference", "none"] | None, Option("What is drawn beneath the data.")
    ]
    per: Annotated[Text, Option("Show events per this width, or per bin.", "WIDTH|bin")]
    overlay: Annotated[float | None, Option("Draw the signal as a line, at this POI.", "VALUE")]
    bins: Annotated[NumberAxes, Option("The data's bins, in a fit of functions.", "[NAME=]N|EDGES")]
    cut: Annotated[Texts, Option("A cut for projections on other observables.", "CUT")]


@declare.section("Signal points")
class PlaneOptions(TypedDict, total=False):
    xaxis: Annotated[str | None, Option("What x is, from the points' values.", "FORMULA")]
    yaxis: Annotated[str | None, Option("What y is, in a plane.", "FORMULA")]
    forbidden: Annotated[Texts, Option("Shade where this holds, as in 'm2 > m1'.", "INEQUALITY")]


class SeriesOptions(ChoiceOptions, HistogramOptions, PlaneOptions, TheoryOptions, PresentationOptions):
    """All that decides what a chart holds."""


def request_of(series: list["Series"], options: SeriesOptions) -> "PlotRequest":
    """The documents with what the options ask of them."""
    from hepstat_cli.report.plots.subject import PlotRequest

    bins = parsed_by_name(options, "bins", _binning)
    windows = _observables(series[0]) if bins or options["cut"] else {}
    for name in bins.keys() - {"", *windows}:
        cause = f"the fit has no observable {name!r}"
        raise UsageError(cause, f"it has {listed(windows)}" if windows else "leave out NAME=", option("bins"))
    cuts: dict[str, Window] = {}
    for found in parsed_each(options, "cut", lambda text: _cuts(text, windows)):
        for name, window in found:
            cuts[name] = overlap(cuts.get(name, window), window)
    return PlotRequest(
        series,
        channels=texts(options, "channel"),
        parameters=texts(options, "only"),
        top=options["top"],
        samples=texts(options, "sample"),
        panel=options["panel"],
        per=parsed(options, "per", _width),
        overlay=options["overlay"],
        bins=bins,
        cuts=cuts,
        forbidden=parsed_each(options, "forbidden", _excess),
    )


def marks_of(options: ChoiceOptions, in_plane: bool) -> list["Layer"]:
    """A star for each prediction in a plane; along one axis, a line and the band of its error."""
    from hepstat_cli.report.plots.colours import THEORY, stroke
    from hepstat_cli.report.plots.layers import Guide, Markers, Span

    layers: list[Layer] = []
    for number, text in enumerate(texts(options, "mark")):
        label, numbers = split_optional_name(text)
        with in_option("mark"):
            found = [parse_quantity(each) for each in split_list(numbers)]
            if len(found) != 1 + in_plane:
                raise UsageError(
                    f"in this plot it takes {'X,Y' if in_plane else 'one value'}, not {numbers!r}"
                )
        x, y = found[0], found[-1]
        label, colour = label or "Prediction", stroke(number + 2) if number else THEORY
        if in_plane:
            across, up = (
                ([each.minus], [each.plus]) if x.has_error or y.has_error else None for each in (x, y)
            )
            layers.append(
                Markers([x.value], [y.value], across, up, marker="D", size=6, label=label, colour=colour)
            )
        else:
            layers += [Span([(x.value - x.minus, x.value + x.plus)], colour=f"{colour}33")] * x.has_error
            layers.append(Guide(x=x.value, dash="-", width=1.4, label=label, colour=colour))
    return layers


def _width(text: str) -> float | Literal["bin"]:
    if text.lower() == "bin":
        return "bin"
    if not 1e-100 < (width := parse_number(text)) < 1e100:
        raise UsageError("a width must be positive")
    return width


def _binning(text: str) -> tuple[str, int | list[float]]:
    name, value = split_optional_name(text)
    found = parse_edges(value, _MOST_BINS) if set(value) & set(",:") else parse_whole_number(value)
    if not 1 <= (found if isinstance(found, int) else len(found) - 1) <= _MOST_BINS:
        raise UsageError(f"there can be 1 to {_MOST_BINS} bins")
    if not isinstance(found, int) and not math.isfinite(found[-1] - found[0]):
        raise UsageError("the edges must be finite")
    return name.strip("`"), found


def _observables(series: "Series") -> dict[str, tuple[float, float]]:
    """The range of each observable in the channels that have several."""
    from hepstat_cli.spec.parametric import BinnedObservable, ParametricModel, PointData

    found: dict[str, tuple[float, float]] = {}
    for part in (each for each in series.parts if isinstance(each, ParametricModel)):
        for data in (each.data for each in part.channels):
            for each in () if isinstance(data, PointData) or len(data.observables) < 2 else data.observables:
                ends = (each.edges[0], each.edges[-1]) if isinstance(each, BinnedObservable) else each.window
                both = (*ends, *found.get(each.name, ()))
                found[each.name] = min(both), max(both)
    return found


def _cuts(text: str, windows: Mapping[str, tuple[float, float]]) -> list[tuple[str, Window]]:
    """Each condition's observable, with the stretches of it that pass."""
    from hepstat_cli.readers.events.windows import FittedAxis, stretches_passing
    from hepstat_cli.syntax.formula import Formula, quoted

    if not windows:
        raise UsageError("it needs a fit of several observables, with its model")
    found = []
    for condition in Formula(text).conditions():
        if len(condition.names) != 1 or (name := condition.names[0]) not in windows:
            raise UsageError(f"{condition.text!r} must be a cut on one of {listed(windows)}")
        axis = FittedAxis(name, Formula(quoted(name)), [windows[name]])
        found.append((name, stretches_passing(axis, axis.formula, condition)))
    return found


def _excess(text: str) -> "Formula":
    """An inequality as the difference of its sides, which is positive where it holds."""
    from hepstat_cli.syntax.formula import Formula

    if len(parts := re.split("([<>])=?", text)) != 3 or len(Formula(text).conditions()) > 1:
        raise UsageError(f"{text!r} is not one inequality", "repeat the option for several")
    larger, smaller = parts[::2] if parts[1] == ">" else parts[::-2]
    return Formula(f"({larger.strip()}) - ({smaller.strip()})")
