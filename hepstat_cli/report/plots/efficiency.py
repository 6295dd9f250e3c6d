"""Efficiencies bin by bin."""

import numpy as np

from hepstat_cli.document.results.efficiency import EfficiencyResult
from hepstat_cli.report.plots.chart import MOST_NAMES, Axis, Chart, Panel, PlotFrame
from hepstat_cli.report.plots.layers import Layer, Markers, floats
from hepstat_cli.report.plots.subject import PlotRequest
from hepstat_cli.report.tables.efficiency import described


def curves(request: PlotRequest) -> Chart:
    """A frame for each channel, with the points of every document."""
    result = request.series[0].result(EfficiencyResult)
    chosen, frames = request.chosen_channels([each.name for each in result.channels]), []
    for first in (each for each in result.channels if each.name in chosen):
        layers: list[Layer] = []
        for series in request.series:
            for each in (c for c in series.result(EfficiencyResult).channels if c.name == first.name):
                edges, y = floats(each.edges or np.arange(len(each.values) + 1) - 0.5), floats(each.values)
                half, sizes = np.diff(edges) / 2, (y - floats(each.lower), floats(each.upper) - y)
                x, label = edges[:-1] + half, series.label
                layers.append(Markers(x, y, (half, half), sizes, label=label, colour=series.colour))
        names = None if first.edges or len(first.values) > MOST_NAMES else first.labels
        across = Axis(
            request.title_and_unit(first.name)[0] or "Observable" if first.edges else "Bin",
            tight=True,
            whole=not first.edges,
            names=names,
        )
        notes = [
            *[request.series[0].channel_label(first.name)] * (len(result.channels) > 1),
            described(result),
        ]
        frames.append(PlotFrame(Panel(across, Axis("Efficiency"), layers, notes, legend="bottom")))
    return Chart(frames)
