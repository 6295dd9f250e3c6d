"""hepstat plot."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from msgspec.structs import replace

from hepstat_cli.api.options import declare
from hepstat_cli.api.options.access import given, parsed, refuse, texts
from hepstat_cli.api.options.declare import Arity, NumberRange, NumberRow, Option, Text, Texts
from hepstat_cli.api.plot_requests import (
    ALONG_AXES,
    KINDS_OF,
    PlaneOptions,
    SeriesOptions,
    marks_of,
    request_of,
)
from hepstat_cli.api.points.options import TheoryOptions
from hepstat_cli.api.presenting import PresentationOptions
from hepstat_cli.api.registry import CommandOutput, Inputs
from hepstat_cli.api.writing import CONSOLE, on_terminal, output_file, require_writable
from hepstat_cli.errors import UsageError, option
from hepstat_cli.syntax.quantities import parse_number
from hepstat_cli.syntax.ranges import parse_range

if TYPE_CHECKING:
    from hepstat_cli.report.plots.chart import Chart, Stamp
    from hepstat_cli.report.plots.subject import Series

PictureFormat = Literal["pdf", "png", "svg", "text", "html"]
_SUFFIXES: dict[str, PictureFormat] = {".pdf": "pdf", ".png": "png", ".svg": "svg", ".txt": "text"}
_SUFFIXES |= {".html": "html"}
_IN_PLANE = ("contour", "ellipses", "exclusion", "p0-map")


@declare.section("An experiment's look")
class StyleOptions(TypedDict, total=False):
    style: Annotated[Literal["atlas", "cms", "lhcb", "alice", "dune"] | None, Option("Its fonts and label.")]
    experiment: Annotated[str | None, Option("The name in the label, if not the style's.", "TEXT")]
    status: Annotated[str | None, Option("Beside the name, such as Preliminary.", "TEXT")]
    lumi: Annotated[float | None, Option("The luminosity, in 1/fb.", check=declare.positive)]
    energy: Annotated[float | None, Option("The collision energy, in TeV.", check=declare.positive)]


@declare.section("Text, in which $…$ is mathematics")
class WordingOptions(TypedDict, total=False):
    label: Annotated[Texts, Option("A document's name in the legend. Repeat it for each.", "TEXT")]
    title: Annotated[str | None, Option("A title above the plot.", "TEXT")]
    note: Annotated[Texts, Option("A line in the corner, such as the energy and luminosity.", "TEXT")]
    xlabel: Annotated[str | None, Option("The label of the x axis.", "TEXT")]
    ylabel: Annotated[str | None, Option("The label of the y axis.", "TEXT")]
    unit: Annotated[str | None, Option("The unit of x, such as GeV.", "TEXT", alias="xunit")]
    yunit: Annotated[str | None, Option("The unit of y, such as fb.", "TEXT")]


@declare.section("Axes")
class AxisOptions(TypedDict, total=False):
    log: Annotated[Literal["x", "y", "xy", "none"] | None, Option("Logarithmic axes. Default: y, if wide.")]
    xlim: Annotated[NumberRange, Option("The range of x. An end may be empty.", "FROM:TO")]
    ylim: Annotated[NumberRange, Option("The range of y. An end may be empty.", "FROM:TO")]


@declare.section("Output")
class PlotOptions(SeriesOptions, StyleOptions, WordingOptions, AxisOptions, total=False):
    output: Annotated[Text, Option("Write the picture here, and pass the document on.", "FILE", alias="o")]
    format: Annotated[PictureFormat | None, Option("Default: by the suffix of `output`; text on a terminal.")]
    size: Annotated[NumberRow | None, Arity(separator="x"), Option("Each frame, in inches.", "WIDTHxHEIGHT")]
    dpi: Annotated[int | None, Option("A PNG's resolution. Default: 200.", check=declare.between(20, 1200))]
    no_model: Annotated[bool, Option("Pass the document on without its model.")]


def run(inputs: Inputs, options: PlotOptions) -> CommandOutput:
    """Draw a result as PDF, PNG or SVG, or as text.

    The picture is of the newest result, unless `kind` asks for another. Several documents are overlaid, or
    with `scan` make one scan. With `output` the document passes on unchanged, so that a pipe can draw several
    pictures; of overlaid documents, the first does. HTML is a page with every table and figure.
    """
    from hepstat_cli.api.plot_inputs import read_series

    format = _checked_format(options)
    series = read_series(inputs or ["-"], options, texts(options, "label"))
    picture = _page(series, options) if format == "html" else _drawn(_chart(series, options), format, options)
    is_changed = given(options, (TheoryOptions, "scan")) or len(series) < len(inputs)
    passed_on = series[0].document if output_file(options) else None
    return CommandOutput(passed_on, picture, is_unchanged=not is_changed)


def _page(series: list["Series"], options: PlotOptions) -> bytes:
    from hepstat_cli.api.reporting import whole_page

    if len(series) > 1:
        raise UsageError("a page shows one document", f"name one, or join them with {option('scan')}")
    return whole_page(series[0].document, series[0].look, _stamp(options))


def _chart(series: list["Series"], options: PlotOptions) -> "Chart":
    from hepstat_cli.report.plots.kinds import choose

    request = request_of(series, options)
    request = replace(request, unit=options["unit"] or "", xlabel=options["xlabel"], log=options["log"])
    kind, chart = choose(request, options["kind"], ALONG_AXES if given(options, PlaneOptions) else ())
    for keywords, kinds in KINDS_OF.items():
        refuse(options, () if kind in kinds else keywords, f"to {option('kind', kind)}")
    return replace(_restyled(chart, kind, options), stamp=_stamp(options))


def _checked_format(options: PlotOptions) -> PictureFormat:
    """The format, once the other options are known to agree with it."""
    if (file := output_file(options)) is None:
        format = options["format"] or ("text" if on_terminal() else None)
        if format is None or (format != "text" and on_terminal()):
            named = f"{option('output', 'FILE')} (.pdf, .png or .svg)"
            raise UsageError(f"name the picture with {named}, or add {option('format', 'text')}")
        refuse(options, "no_model", f"without {option('output')}")
    else:
        require_writable(file)
        implied = _SUFFIXES.get(Path(file).suffix.lower())
        if (format := options["format"] or implied) is None or implied not in (None, format):
            cause = f"the name must end in .pdf, .png, .svg, .txt or .html, as {option('format')} says"
            raise UsageError(cause, place=option("output", file))
    refuse(options, () if format == "png" else "dpi", f"to {format}")
    refuse(options, ("size", StyleOptions) if format == "text" else (), "to text")
    if format == "html":
        of_all = (StyleOptions, PresentationOptions, TheoryOptions, "scan", "output", "format", "no_model")
        refuse(options, PlotOptions, "to a page, which has every figure", but=of_all)
    return format


def _stamp(options: StyleOptions) -> "Stamp | None":
    from hepstat_cli.report.plots.chart import Stamp

    if not given(options, StyleOptions):
        return None
    status = options["status"] or ""
    return Stamp(options["style"], options["experiment"], status, options["lumi"], options["energy"])


def _restyled(chart: "Chart", kind: str, options: PlotOptions) -> "Chart":
    from hepstat_cli.report.plots.chart import AxisLook, restyled

    logs = [None if options["log"] is None else name in options["log"] for name in "xy"]
    x = AxisLook("x", options["xlabel"], options["unit"], logs[0], parsed(options, "xlim", _ends))
    y = AxisLook("y", options["ylabel"], options["yunit"], logs[1], parsed(options, "ylim", _ends))
    chart = restyled(chart, x, y, texts(options, "note"), marks_of(options, kind in _IN_PLANE))
    return replace(
        chart, size=parsed(options, "size", _inches) or chart.size, title=options["title"] or chart.title
    )


def _drawn(chart: "Chart", format: PictureFormat, options: PlotOptions) -> bytes:
    if format == "text":
        from hepstat_cli.report.plots.text import drawing

        columns = None if output_file(options) else CONSOLE.get().columns
        return drawing(chart, min(max(columns or 80, 50), 120)).encode()
    from hepstat_cli.report.plots.figure import picture

    return picture(chart, format, options["dpi"] or 200)


def _ends(text: str) -> tuple[float | None, float | None]:
    low, high = (end if math.isfinite(end) else None for end in parse_range(text))
    if any(end and not 1e-100 <= abs(end) <= 1e100 for end in (low, high)):
        raise UsageError(f"in {text!r}, an end is too large or too small to draw")
    if low is not None and high is not None and high - low <= 1e-9 * abs(high):
        raise UsageError(f"in {text!r}, FROM must be clearly below TO")
    return low, high


def _inches(text: str) -> tuple[float, float]:
    sides = [parse_number(side) for side in text.lower().replace("×", "x").split("x")]
    if len(sides) != 2 or not all(1 <= side <= 40 for side in sides):
        raise UsageError(f"{text!r} is not WIDTHxHEIGHT, each from 1 to 40 inches")
    return sides[0], sides[1]
