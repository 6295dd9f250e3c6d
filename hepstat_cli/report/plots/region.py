"""Feldman–Cousins regions in two parameters."""

from hepstat_cli.document.results.belt import BeltResult
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, single
from hepstat_cli.report.plots.colours import BLUE, GREY
from hepstat_cli.report.plots.layers import Curve, Layer, Markers
from hepstat_cli.report.plots.subject import PlotRequest, require
from hepstat_cli.report.rounding import percent
from hepstat_cli.syntax.ranges import is_logarithmic


def contour(request: PlotRequest) -> Chart:
    """Each region's contour. Dots mark the accepted points of a single one, whose contour may be open."""
    layers: list[Layer] = []
    first = require(request.series[0].result(BeltResult).region, "the belt is of one parameter")
    for series in request.series:
        result = series.result(BeltResult)
        region = require(result.region, "the belt is of one parameter")
        require(region.parameters == first.parameters, "the regions are of different parameters")
        colour, label = series.colour if len(request.series) > 1 else BLUE, f"{percent(result.cl)} CL"
        x, y = region.best_fit[:1], region.best_fit[1:]
        layers[:0] = [
            Curve.of_lines(region.lines, "-", width=1.8, label=series.named(label), colour=colour),
            Markers(x, y, marker="*", size=9, colour=series.colour, label=series.named("Best fit")),
        ]
    if len(request.series) == 1:
        rows = enumerate(region.p_value)
        cells = [(i, j) for i, row in rows for j, p_value in enumerate(row) if p_value >= 1 - result.cl]
        x, y = [region.grid[0][i] for i, _ in cells], [region.grid[1][j] for _, j in cells]
        layers.insert(0, Markers(x, y, size=1.2, colour=GREY, label="Accepted"))
    across, up = (
        Axis(request.symbol(name), is_logarithmic(axis), axis[0], axis[-1])
        for name, axis in zip(first.parameters, first.grid, strict=True)
    )
    return single(Panel(across, up, layers, legend="above"))
