"""Fits of functions: smooth curves for the total and each part, over data in any bins or over points."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.fit import ChannelYields, FitResult
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.likelihood.shapes.binned import CountTerm
from hepstat_cli.likelihood.shapes.gaps import Gaps, Stretches, open_bins, outside, pieces_of
from hepstat_cli.likelihood.shapes.hidden import is_all_hidden, merged_stretches, remaining
from hepstat_cli.likelihood.shapes.projection import (
    ComponentValues,
    Projection,
    data_in_bins,
    lie_among,
    require_among,
    snapped,
    stored_edges,
)
from hepstat_cli.likelihood.shapes.quadrature import Windows
from hepstat_cli.likelihood.shapes.term import ShapeTerm
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.labels import split_unit
from hepstat_cli.report.plots.chart import Axis, Panel, PlotFrame
from hepstat_cli.report.plots.colours import NAVY
from hepstat_cli.report.plots.comparison import (
    DataPoints,
    ModelValues,
    bin_divisors,
    error_bars,
    events_axis,
    lower_panel,
    unfitted_shades,
)
from hepstat_cli.report.plots.layers import Band, Curve, Dash, Layer, floats
from hepstat_cli.report.plots.samples import LegendEntry
from hepstat_cli.report.plots.subject import PlotRequest
from hepstat_cli.report.table import data_label
from hepstat_cli.spec.parametric import (
    CountData,
    EventData,
    ParametricChannel,
    ParametricModel,
    PointData,
    gaps_of,
)
from hepstat_cli.syntax.ranges import overlap

_DASHES: tuple[Dash, ...] = ("--", "-.", ":")
# A peak on a low background is still drawn on a linear axis; a spectrum that falls by this factor is not.
_STEEP = 300


class FittedFunctions:
    """A parametric model at the values that a fit found, or with `prefit` at its nominal ones."""

    def __init__(
        self, request: PlotRequest, model: ParametricModel, prefit: bool, entries: Sequence[LegendEntry]
    ):
        self._request, self._entries, self._prefit = request, entries, prefit
        self._channels = {each.name: each for each in model.channels}
        likelihood, fit = compile_model(model), request.series[0].result(FitResult)
        self._terms = {each.name: each for each in likelihood.whole.terms if isinstance(each, ShapeTerm)}
        parameters = likelihood.parameters
        self._pois = list(parameters.pois)
        if prefit:
            widths = likelihood.constraints.priors(likelihood.observed.aux, len(parameters))[1]
            self._x, self._covariance = parameters.start, np.diag(np.square(widths * ~parameters.fixed))
        else:
            found = zip(parameters.names, parameters.start, strict=True)
            self._x = floats([fit.parameters[n].value if n in fit.parameters else at for n, at in found])
            self._covariance = covariance_of(fit, parameters.names)

    def frames(self, yields: ChannelYields, notes: list[str]) -> list[PlotFrame]:
        """One for each observable of a channel."""
        channel = self._channels[yields.name]
        if self._request.per == "bin":
            raise UsageError("a curve needs one width for all bins", "give a number", option("per"))
        if isinstance(channel.data, PointData):
            if self._request.bins:
                raise UsageError(f"{option('bins')} does not apply to a fit of points")
            return [self._of_points(channel, channel.data, notes)]
        names = list(self._terms[yields.name].windows)
        views = zip(names, yields.projections or [yields] * len(names), strict=True)
        return [self._of_counts(channel, channel.data, name, view, notes) for name, view in views]

    def _of_counts(
        self,
        channel: ParametricChannel,
        data: CountData | EventData,
        name: str,
        view: ChannelYields,
        notes: list[str],
    ) -> PlotFrame:
        request, term = self._request, self._terms[channel.name]
        title, unit = request.title_and_unit(channel.name, name if len(term.windows) > 1 else "")
        is_blind = bool(channel.blinded) and is_all_hidden(data, term.windows, channel.blinded)
        empty = gaps_of(data) if is_blind else merged_stretches(gaps_of(data), channel.blinded)
        gaps, left_out = empty.get(name, []), self._left_out(data, empty, term.windows, name)
        edges, is_chosen = self._edges(data, name, term.windows[name], floats(view.edges or ()), gaps)
        if left_out and is_chosen and not gaps and not {"", name} & request.bins.keys():
            # A cut leaves fewer events than the fit chose its bins for.
            most = max(2 * np.sqrt(abs(data_in_bins(data, name, edges, left_out)[0].sum())), 20)
            count = len(edges) - 1
            edges = edges[:: next(k for k in range(1, count + 1) if count % k == 0 and count <= k * most)]
        shown = open_bins(gaps, edges)
        counts, squares = data_in_bins(data, name, edges, left_out)
        per, width, events = bin_divisors(edges, shown, unit, request.per, bool(gaps) and is_chosen)
        below, above = error_bars(counts, None if squares is None else np.sqrt(squares))
        half = np.diff(edges) / 2
        label, values = (
            data_label("Data", request.series[0].document.asimov),
            np.where(shown & (not is_blind), counts, np.nan),
        )
        widths = (half, half) if shown.any() and np.ptp(per[shown]) > 0.2 * per.min() else None
        points = DataPoints(label, edges[:-1] + half, values / per, below / per, above / per, widths, edges)
        projection = Projection(term, self._x, name, left_out)
        fine = projection.fine_edges()
        fine = np.concatenate(
            [
                edges[:1],
                fine[(fine > edges[0] + 1e-6 * half[0]) & (fine < edges[-1] - 1e-6 * half[-1])],
                edges[-1:],
            ]
        )
        at, scale = (fine[:-1] + fine[1:]) / 2, np.diff(fine) / width
        curves = _divided(projection.in_bins(fine), scale)
        overlay = self._overlaid(term, name, left_out, lambda each: each.in_bins(fine)) / scale
        up = events_axis(
            events, points, np.interp(points.x, at, curves.values.sum(axis=0)), per, _STEEP, request.log
        )
        cuts = [_cut_text(request, key, term.windows[key]) for key in left_out if key in request.cuts]
        there = projection.in_bins(edges)
        if isinstance(data, CountData) and isinstance(term, CountTerm) and data.at_centres:
            # Such a fit compared the data with the function at the centres of their bins, and so must pulls.
            cells = term.mixture(term.scope(self._x[None])).each()
            merged = [
                data_in_bins(replace(data, counts=c[0].tolist()), name, edges, left_out)[0] for c in cells
            ]
            there = replace(there, values=np.array(merged))
        at_data = self._model(term, points.x, _divided(there, per))
        is_predicted = ~outside(channel.masked.get(name, ()), points.x) | self._prefit
        at_data = replace(at_data, errors=at_data.errors * is_predicted)
        shades = unfitted_shades([], [term.windows[name]]) if is_blind else _shaded(channel, name)
        across = Axis(title or "Observable", low=edges[0], high=edges[-1])
        return self._frame(
            term, Panel(across, up, shades, [*notes, *cuts]), points, at_data, at, curves, overlay
        )

    def _of_points(self, channel: ParametricChannel, data: PointData, notes: list[str]) -> PlotFrame:
        term, name = self._terms[channel.name], data.observable
        title, unit = self._request.title_and_unit(channel.name)
        projection = Projection(term, self._x, name, {})
        values, fine = (
            np.where(remaining(data, channel.blinded), data.values, np.nan),
            projection.fine_edges(),
        )
        above = floats(data.errors) if data.errors else np.sqrt(np.diag(data.covariance or [[]]))
        below = floats(data.errors_below) if data.errors_below else above
        label = data_label("Data", self._request.series[0].document.asimov)
        if data.edges:
            edges = floats(data.edges)
            shown, half = open_bins(data.gaps, edges), np.diff(edges) / 2
            per, width, heading = bin_divisors(edges, shown, unit, self._request.per)
            values = np.where(shown, values, np.nan)
            points = DataPoints(
                label, edges[:-1] + half, values / per, below / per, above / per, (half, half), edges
            )
            at, scale = (fine[:-1] + fine[1:]) / 2, np.diff(fine) / width
            curves, there = (
                _divided(projection.in_bins(fine), scale),
                _divided(projection.in_bins(edges), per),
            )
            overlay = self._overlaid(term, name, {}, lambda each: each.in_bins(fine)) / scale
        else:
            right = floats(data.position_errors) if data.position_errors else None
            left = floats(data.position_errors_below) if data.position_errors_below else right
            sides = None if left is None or right is None else (left, right)
            points, heading = (
                DataPoints(label, floats(data.positions or ()), values, below, above, sides),
                "y",
            )
            at, curves, there = fine, projection.at(fine), projection.at(points.x)
            overlay = self._overlaid(term, name, {}, lambda each: each.at(fine))
        at_data = self._model(term, points.x, there)
        added = at_data.errors * (~remaining(data, channel.masked) | self._prefit)
        if points.x_errors and not data.edges:
            # An error in x counts in a pull as the change that it makes to the function.
            slopes = np.interp(points.x, at, np.gradient(curves.values.sum(axis=0), at))
            is_right = (values > at_data.total) == (slopes > 0)
            added = np.hypot(added, slopes * np.where(is_right, points.x_errors[1], points.x_errors[0]))
        # On a logarithmic axis, the far tail of a part must not set the range.
        lowest = np.r_[points.y - points.below, points.y]
        is_log = "y" in (self._request.log or "") and (lowest > 0).any()
        up = Axis(heading, is_log, lowest[lowest > 0].min() / 3 if is_log else None)
        panel = Panel(Axis(title or name, tight=bool(data.edges)), up, _shaded(channel, name), notes)
        return self._frame(term, panel, points, replace(at_data, errors=added), at, curves, overlay)

    def _frame(
        self,
        term: ShapeTerm,
        blank: Panel,
        points: DataPoints,
        at_data: ModelValues,
        at: Array,
        curves: ComponentValues,
        overlay: Array,
    ) -> PlotFrame:
        """Each background is a dashed curve, and signals are shaded on top of their sum."""
        names, along = [each.name for each in term.components], self._model(term, at, curves)
        by_name, overlaid = (dict(zip(names, each, strict=True)) for each in (curves.values, overlay))
        drawn = [(e, own) for e in self._entries if (own := e.sum_of(by_name)) is not None]
        fills: list[Layer] = []
        lines: list[Layer] = []
        signals: list[Layer] = []
        height, dashes = along.background, cycle(_DASHES)
        for entry, own in drawn if len(drawn) > 1 else ():
            if entry.signal:
                fills.append(
                    Band(at, height, height := height + own, 0.45, label=entry.label, colour=entry.colour)
                )
                signals = [Curve(at, height - along.background, colour=entry.colour)]
            else:
                lines.append(Curve(at, own, next(dashes), label=entry.label, colour=entry.colour))
        for entry in (each for each in self._entries if each.signal):
            if (own := entry.sum_of(overlaid)) is not None:
                label = self._request.overlay_label(entry.label, self._request.series[0])
                lines.append(Curve(at, own, label=label, colour=entry.colour))
                signals.append(Curve(at, own, colour=entry.colour))
        if points.edges is None and along.errors.any():
            low, high = along.total - along.errors, along.total + along.errors
            fills.insert(0, Band(at, low, high, 0.2, colour=NAVY, label="Uncertainty"))
        total = Curve(at, along.total, width=1.9, colour=NAVY, label="Model" if self._prefit else "Fit")
        main = replace(blank, layers=[*blank.layers, *lines, *fills, total, *points.legend_markers()])
        kind = self._request.panel or "pulls"
        return PlotFrame(
            main, lower_panel(kind, blank.x, points, at_data, along, _unlabelled(blank.layers), signals)
        )

    def _model(self, term: ShapeTerm, at: Array, found: ComponentValues) -> ModelValues:
        signals = {name for entry in self._entries if entry.signal for name in entry.samples}
        is_background = [each.name not in signals for each in term.components]
        every, background = (
            found.errors(c, self._covariance) for c in ([True] * len(is_background), is_background)
        )
        return ModelValues(
            at, found.values.sum(axis=0), found.values[is_background].sum(axis=0), every, background
        )

    def _overlaid(
        self, term: ShapeTerm, name: str, left_out: Gaps, look: Callable[[Projection], ComponentValues]
    ) -> Array:
        """What `look` sees of the components with the POIs at the value asked for; zero if none is."""
        if not self._request.overlay:
            return np.zeros((len(term.components), 1))
        x = self._x.copy()
        x[self._pois] = self._request.overlay
        return look(Projection(term, x, name, left_out)).values

    def _left_out(self, data: CountData | EventData, empty: Gaps, windows: Windows, name: str) -> Gaps:
        """The `empty` stretches of the other observables, with what their cuts remove."""
        found = {}
        for key, (low, high) in windows.items():
            gaps = empty.get(key, [])
            if key != name and key in self._request.cuts:
                kept = np.ravel(overlap(pieces_of((low, high), gaps), self._request.cuts[key]))
                if not len(kept):
                    raise UsageError(f"it leaves nothing of the window of {key}", place=option("cut"))
                if (own := stored_edges(data).get(key)) is not None:
                    kept = require_among(kept, own, option("cut"))
                gaps = [(a, b) for a, b in np.r_[low, kept, high].reshape(-1, 2).tolist() if a < b]
            if key != name and gaps:
                found[key] = gaps
        return found

    def _edges(
        self,
        data: CountData | EventData,
        name: str,
        window: tuple[float, float],
        usual: Array,
        gaps: Stretches,
    ) -> tuple[Array, bool]:
        """The bins, with one for each gap, and whether they were meant to be even."""
        own, asked = stored_edges(data).get(name), self._request.bins
        wanted = asked.get(name, asked.get(""))
        if wanted is None:
            # The fit's bins leave out what is hidden at an end of the window, and a hidden channel has none.
            usual = np.union1d(usual, window) if len(usual) else np.linspace(*window, 21)
            edges = usual if own is None else np.unique(snapped(usual[lie_among(usual, own)], own))
            return (edges if own is not None else _around(edges, gaps)), isinstance(data, EventData)
        edges = np.linspace(*window, wanted + 1) if isinstance(wanted, int) else floats(wanted)
        slack = 1e-9 * (window[1] - window[0])
        if edges[0] < window[0] - slack or edges[-1] > window[1] + slack:
            raise UsageError(
                f"they reach beyond the window, {window[0]:g}:{window[1]:g}", place=option("bins")
            )
        is_even = bool(np.allclose(np.diff(edges), edges[1] - edges[0]))
        edges = _around(edges, gaps)
        if own is None:
            return edges, is_even
        if isinstance(wanted, int) and isinstance(data, CountData) and not lie_among(edges, own).all():
            if gaps or (len(own) - 1) % wanted:
                counts = [
                    n for n in range(len(own) - 1, 0, -1) if lie_among(np.linspace(*window, n + 1), own).all()
                ]
                cause = f"the data's {len(own) - 1} bins cannot be merged into {wanted}"
                raise UsageError(cause, f"give edges, or one of {listed(map(str, counts))}", option("bins"))
            return own[:: (len(own) - 1) // wanted], False
        return np.unique(require_among(edges, own, option("bins"))), is_even


def covariance_of(fit: FitResult, names: Sequence[str]) -> Array:
    """Among some of a fit's parameters. One that has no error is taken as known."""
    places = {name: place for place, name in enumerate(fit.correlation.names)}
    errors = floats([(fit.parameters[name].error or 0) if name in places else 0 for name in names])
    rows = [places.get(name, 0) for name in names]
    correlation = np.array(fit.correlation.matrix or [[0.0]])[np.ix_(rows, rows)]
    return floats(correlation * errors * errors[:, None])


def _around(edges: Array, gaps: Stretches) -> Array:
    """With one bin for each gap. Of a bin that a gap cuts, a thin remainder joins its neighbour."""
    thin = 0.3 * np.diff(edges).min()
    kept = np.all(
        [np.isfinite(edges), *((edges < low - thin) | (edges > high + thin) for low, high in gaps)], axis=0
    )
    ends = [end for gap in gaps for end in gap if edges[0] < end < edges[-1]]
    return np.union1d(edges[kept], [edges[0], *ends, edges[-1]])


def _divided(found: ComponentValues, by: Array) -> ComponentValues:
    return ComponentValues(found.values / by, found.slopes / by)


def _shaded(channel: ParametricChannel, name: str) -> list[Layer]:
    blinded = channel.blinded.get(name, [])
    unfitted = merged_stretches(gaps_of(channel.data), channel.masked).get(name, [])
    return unfitted_shades([each for each in unfitted if each not in blinded], blinded)


def _unlabelled(layers: Sequence[Layer]) -> list[Layer]:
    return [replace(each, label="") for each in layers]


def _cut_text(request: PlotRequest, observable: str, window: tuple[float, float]) -> str:
    name, unit = split_unit(request.series[0].look.axes.get(observable, observable))
    pieces = [
        f"{name} > {_signed(low)}"
        if high >= window[1]
        else f"{_signed(low)} < " * (low > window[0]) + f"{name} < {_signed(high)}"
        for low, high in overlap([window], request.cuts[observable])
    ]
    return f"{' or '.join(pieces)} {unit}".strip()


def _signed(number: float) -> str:
    return f"{number:g}".replace("-", "−")
