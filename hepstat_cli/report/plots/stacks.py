"""Data over a stack of samples, with a comparison beneath."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.report.plots.chart import Axis, Panel, PlotFrame
from hepstat_cli.report.plots.comparison import (
    DataPoints,
    ModelValues,
    bin_divisors,
    error_bars,
    events_axis,
    lower_panel,
    unfitted_shades,
)
from hepstat_cli.report.plots.layers import Band, Curve, Layer, doubled, floats, steps
from hepstat_cli.report.plots.samples import LegendEntry
from hepstat_cli.report.plots.subject import PlotRequest
from hepstat_cli.report.table import data_label

# A stack whose bins differ by this factor gets a logarithmic axis.
_STEEP = 50


class StackedHistogram(Struct, frozen=True):
    """Bins have `edges`, or `names`, or else only numbers. Without `data_errors`, the data are counts."""

    # NaN where blinded.
    data: Array
    samples: dict[str, Array]
    errors: Array
    notes: list[str]
    edges: list[float] | None = None
    data_errors: list[float] | None = None
    names: list[str] | None = None
    title: str = ""
    unit: str = ""
    # For binomial counts; infinite for a Poisson one among them.
    trials: list[float] | None = None
    # Stretches for which the model says nothing.
    gaps: list[tuple[float, float]] | None = None
    # The bins that were predicted and not fitted.
    masked: Mask | None = None
    prefit: bool = False
    # Signals that are drawn as lines, each with its label and colour.
    overlays: Sequence[tuple[str, str, Array]] = ()

    def bin_edges(self) -> Array:
        """Its `edges`; or else those of bins centred on 1, 2, …, or on the places of its `names`."""
        first = 0.5 if self.names is None else -0.5
        return floats(self.edges or np.arange(len(self.data) + 1) + first)


def stacked(
    spectrum: StackedHistogram,
    entries: Sequence[LegendEntry],
    request: PlotRequest,
    marks: Sequence[Layer] = (),
) -> PlotFrame:
    """`entries` are from the bottom of the stack. `marks` go in both panels."""
    edges = spectrum.bin_edges()
    x, half, shown = steps(edges), np.diff(edges) / 2, np.ones(len(spectrum.data), dtype=bool)
    for start, end in spectrum.gaps or ():
        shown &= (edges[:-1] < start) | (edges[1:] > end)
    per, _, events = bin_divisors(edges, shown, spectrum.unit, request.per if spectrum.edges else None)
    stack = [(each, bins / per) for each in entries if (bins := each.sum_of(spectrum.samples)) is not None]
    # A negative sample lowers the bottom of the stack, so that its top is still the total.
    height = sum((np.minimum(bins, 0) for _, bins in stack), 0 * half)
    fills: list[Layer] = []
    for entry, bins in stack:
        low, height = height, height + np.maximum(bins, 0)
        fills.append(
            Band(x, doubled(low), doubled(height), label=entry.label, colour=entry.colour, ranged=False)
        )
    background = sum((bins for entry, bins in stack if not entry.signal), 0 * half)
    below, above = error_bars(spectrum.data, spectrum.data_errors, spectrum.trials)
    label, values = (
        data_label("Data", request.series[0].document.asimov),
        np.where(shown, spectrum.data, np.nan),
    )
    widths = (half, half) if np.ptp(half[shown]) > 1e-4 * half.max() else None
    data = DataPoints(label, edges[:-1] + half, values / per, below / per, above / per, widths, edges)
    errors, masked = spectrum.errors / per, ~shown if spectrum.masked is None else spectrum.masked & shown
    along = ModelValues(x, doubled(height), doubled(background), doubled(errors), doubled(errors))
    # After a fit the model follows the data, so its error adds to theirs only where they were not fitted.
    at_data = ModelValues(data.x, height, background, errors * (masked | spectrum.prefit))
    lines = [
        Curve(x, doubled(bins / per), "--", 1.8, label=name, colour=colour)
        for name, colour, bins in spectrum.overlays
    ]
    excess = [
        Curve(x, doubled(height - background), colour=entry.colour) for entry, _ in stack if entry.signal
    ]
    blinded = shown & np.isnan(spectrum.data)
    shades = unfitted_shades(_stretches(edges, ~shown | (masked & ~blinded)), _stretches(edges, blinded))
    # A channel that is wholly blinded or masked says so in words.
    notes = spectrum.notes
    if blinded.all() or (masked.all() and not blinded.any()):
        notes, shades = [*notes, shades[0].label], []
    title = spectrum.title or "Observable" if spectrum.edges else "" if spectrum.names else "Bin"
    across = Axis(title, tight=True, whole=not spectrum.edges, names=spectrum.names)
    up = events_axis(events if spectrum.edges else "Events", data, height, per, _STEEP, request.log)
    outline = Curve(x, doubled(np.where(shown, height, np.nan)), width=0.7)
    band = along.band(along.total, along.errors, "Uncertainty")
    layers = [*shades, *fills, outline, *marks, *band, *lines, *data.legend_markers()]
    behind, signals = (
        [replace(each, label="") for each in own] for own in ([*shades, *marks], [*excess[-1:], *lines])
    )
    lower = lower_panel(request.panel or "ratio", across, data, at_data, along, behind, signals)
    return PlotFrame(Panel(across, up, layers, notes), lower)


def _stretches(edges: Array, bins: Mask) -> list[tuple[float, float]]:
    ends = edges[np.flatnonzero(np.diff(np.r_[False, bins, False]))].reshape(-1, 2)
    return [(low, high) for low, high in ends.tolist()]
