"""Plots with a row for each parameter or source."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.check import CheckResult
from hepstat_cli.document.results.combine import CombineResult
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.document.results.syst_table import ErrorColumn, SourceShifts, SystTableResult
from hepstat_cli.errors import option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, PlotFrame, rows_height, single
from hepstat_cli.report.plots.colours import BLACK, BLUE, GREEN, GREY, ORANGE, RED, YELLOW
from hepstat_cli.report.plots.forests import fitted_value, row_markers, value_texts, vertical_band
from hepstat_cli.report.plots.layers import Band, Bars, Curve, Guide, Layer, Markers, Matrix, floats
from hepstat_cli.report.plots.subject import PlotRequest, Series, require
from hepstat_cli.report.table import Uncertain
from hepstat_cli.report.tables.fit import by_interest
from hepstat_cli.spec.workspace import NormFactor, Workspace
from hepstat_cli.syntax.formula import Formula

_PULL = r"$(\hat\theta-\theta_0)/\Delta\theta$"
_MOST_COLUMNS, _MOST_FREE = 12, 15
_FURTHEST = 6
_ERROR_CURVES = {"syst": ("Systematic", RED), "stat": ("Statistical", BLUE), "total": ("Total", BLACK)}


def pulls(request: PlotRequest) -> Chart:
    """How far the fit moved and narrowed each constrained parameter. Free normalisations come first."""
    fits = [series.result(FitResult) for series in request.series]
    factors = {name for series in request.series for name in _normalisations(series)}
    every = {name: fit.parameters[name] for fit in reversed(fits) for name in fit.parameters}
    offered = dict.fromkeys(name for fit in fits for name in by_interest(fit))
    free = [
        name for name in offered if name in factors and every[name].pull is None and not every[name].fixed
    ]
    constrained = [name for name in offered if every[name].pull is not None]
    require(free + constrained, "the fit has no constrained parameter")
    # Unless they are asked for, many normalisations must not crowd out the pulls.
    hidden = [] if request.parameters or request.top else free[_MOST_FREE:]
    listed = [*(name for name in free if name not in hidden), *constrained, *hidden]
    names, notes = request.leading(listed, 30 + min(len(free), _MOST_FREE))
    free = [name for name in names if name in free]
    names = free + [name for name in names if name not in free]
    layers = _prior_bands(len(names), len(free)) if len(names) > len(free) else []
    if free:
        layers.append(Curve([1, 1], [-0.5, len(free) - 0.5], "--", 0.9))
        layers.append(Guide(y=len(free) - 0.5, dash="-", colour=GREY))
    for series, fit in zip(request.series, fits, strict=True):
        found = [fit.parameters.get(name) for name in names]
        rows = np.arange(len(names)) + 0.7 * ((series.number + 0.5) / len(fits) - 0.5)
        values = [fitted_value(fit, name) for name in free]
        if free:
            factor = _factor_markers(values, rows[: len(free)].tolist(), series.colour)
            layers.append(replace(factor, label="Normalisation factor" * (not series.number)))
        widths = [each.constraint if each else None for each in found[len(free) :]]
        shifts = [each.pull if each else None for each in found[len(free) :]]
        layers.append(
            Markers(shifts, rows[len(free) :], (widths, widths), label=series.label, colour=series.colour)
        )
    across = Axis(_PULL if len(names) > len(free) else "Fitted value")
    margin = value_texts(values) if len(fits) == 1 else []
    return single(Panel(across, Axis(names=list(map(request.symbol, names))), layers, notes, "above", margin))


def _factor_markers(values: Sequence[Uncertain | None], rows: Sequence[float], colour: str) -> Markers:
    """Hollow, at their values. One far from 1, such as a yield, would squeeze the pulls, and is left out."""
    near = [each if each and abs(each.value) + each.plus < _FURTHEST else None for each in values]
    return replace(row_markers(near, rows, colour), hollow=True)


def _normalisations(series: Series) -> Iterator[str]:
    """The names of the factors on its templates, and of the parameters in those that are formulas."""
    for part in (each for each in series.parts if isinstance(each, Workspace)):
        samples = (sample for channel in part.channels for sample in channel.samples)
        yield from (
            each.name for sample in samples for each in sample.modifiers if isinstance(each, NormFactor)
        )
        yield from (name for text in (part.config.derived or {}).values() for name in Formula(text).names)


def correlation(request: PlotRequest) -> Chart:
    """A fit's correlation matrix; of a large one, the POI and the most correlated parameters."""
    fit = request.only.result(FitResult)
    require(len(fit.correlation.names) > 1, "fewer than two parameters have an error")
    matrix = np.array(fit.correlation.matrix)
    strongest = dict(zip(fit.correlation.names, np.sort(np.abs(matrix))[:, -2], strict=True))
    ranked = sorted(
        strongest,
        key=lambda name: (name not in (fit.pois.names if fit.pois else [fit.poi]), -strongest[name]),
    )
    return _matrix(fit.correlation.names, matrix, *request.leading(ranked, 16), request.symbol)


def observable_correlation(request: PlotRequest) -> Chart:
    """The correlation matrix of a combination's observables."""
    result = request.only.result(CombineResult)
    matrix = np.array(require(result.correlation, "there is only one observable"))
    names = [each.name for each in result.observables]
    return _matrix(names, matrix, *request.leading(names, 40), request.symbol)


def ranking(request: PlotRequest) -> Chart:
    """Each source's effect on a result, largest first, with its pull where that is known."""
    columns = request.only.result(SystTableResult).columns
    channels = request.chosen_channels([column.channel or "" for column in columns])
    columns = [column for column in columns if (column.channel or "") in channels]
    columns = require([each for each in columns if each.sources], "there is no systematic source")
    chooser = option("channel") if columns[0].channel else f"syst-table {option('poi')}"
    advice = f"choose some with {chooser}"
    require(len(columns) <= _MOST_COLUMNS, f"the table has {len(columns)} columns", advice)
    frames = [_ranking(column, request) for column in columns]
    rows = max(len(frame.main.y.names or ()) for frame in frames)
    return Chart(frames, (6.0 if frames[0].beside else 4.4, rows_height(rows)))


def errors(request: PlotRequest) -> Chart:
    """The statistical, systematic and total error along a scan."""
    x, results = request.only.along(SystTableResult)
    first = next(filter(None, results))
    require(len(first.columns) == 1, "the tables have several columns")
    layers = []
    for part, (label, colour) in _ERROR_CURVES.items():
        sizes = [getattr(each.columns[0], part) if each else None for each in results]
        means = [(each.plus + each.minus) / 2 if each else None for each in sizes]
        layers.append(Curve(x, means, label=label, colour=colour))
    up = Axis(f"Error of {request.symbol(first.columns[0].name)}" + " [%]" * first.columns[0].percent, low=0)
    return single(Panel(request.only.scan_axis, up, layers))


def correlation_scan(request: PlotRequest) -> Chart:
    """A combination, as an uncertain correlation varies."""
    result = request.only.result(CombineResult)
    frames = []
    for scan in require(result.scans, "no correlation was scanned"):
        x = [point.correlation for point in scan.points]
        for number, observable in enumerate(result.observables):
            value = floats([point.values[number] if point.values else None for point in scan.points])
            error = floats([point.errors[number] if point.errors else None for point in scan.points])
            band = Band(x, value - error, value + error, colour=BLUE, opacity=0.35, label="±1σ")
            layers = [band, Curve(x, value, label="Combination")]
            across = Axis(f"Correlation of {scan.source}", tight=True)
            frames.append(PlotFrame(Panel(across, Axis(request.symbol(observable.name) or "Value"), layers)))
    return Chart(frames)


def agreement(request: PlotRequest) -> Chart:
    """How well the fitted model describes each channel."""
    channels = request.only.result(CheckResult).agreement
    p_values = {each.channel: max(each.p_value, 1e-300) for each in channels if each.p_value is not None}
    require(p_values, "the check made no fit, or one that leaves nothing to test")
    names, notes = request.leading(sorted(p_values, key=p_values.__getitem__), 40)
    layers = [Guide(x=0.05, colour=GREY), Markers([p_values[name] for name in names], range(len(names)))]
    across = Axis("Goodness-of-fit p-value", log=True, high=1.2)
    return single(
        Panel(across, Axis(names=list(map(request.only.channel_label, names))), layers, notes, legend="above")
    )


def _prior_bands(rows: int, first: int = 0) -> list[Layer]:
    bands = [vertical_band(-n, n, (first, rows), colour, 0.75) for n, colour in ((2, YELLOW), (1, GREEN))]
    return [*bands, Curve([0, 0], [first - 0.5, rows - 0.5], "--", 0.9)]


def _matrix(
    names: list[str], matrix: Array, shown: list[str], notes: list[str], label: Callable[[str], str]
) -> Chart:
    kept = [number for number, name in enumerate(names) if name in shown]
    axis = Axis(names=[label(names[number]) for number in kept])
    side = min(max(0.34 * len(kept), 3.2), max(5.5, 0.17 * len(kept)), 28)
    panel = Panel(axis, axis, [Matrix(matrix[np.ix_(kept, kept)], label="Correlation")], notes, "above")
    return Chart([PlotFrame(panel)], (side, side))


def _ranking(column: ErrorColumn, request: PlotRequest) -> PlotFrame:
    ranked = sorted(column.sources, key=lambda each: -max(abs(each.up or 0), abs(each.down or 0)))
    by_name = {each.name: each for each in ranked}
    names, notes = request.leading(list(by_name), 20)
    sources = [by_name[name] for name in names]
    zero = [0.0] * len(sources)
    before = any(each.prefit_up is not None for each in sources)
    layers: list[Layer] = [*_impacts(sources, before), Guide(x=0, dash="-")]
    reach = 1.1 * np.nanmax(np.abs(np.r_[zero, *(layer.outline()[0] for layer in layers)])) or 1.0
    shift = f"Shift of {request.symbol(column.name)}" + " [%]" * column.percent
    rows = Axis(names=list(map(request.symbol, names)))
    main = Panel(Axis(shift, low=-reach, high=reach), rows, layers, notes, legend="above")
    if all(each.pull is None for each in sources):
        return PlotFrame(main)
    widths = [each.constraint for each in sources]
    points = Markers([each.pull for each in sources], range(len(names)), (widths, widths))
    beside = [*_prior_bands(len(names)), points]
    # The table does not hold the values of free normalisations, but a fit before it does.
    if fit := request.only.get(FitResult):
        factors = set(_normalisations(request.only))
        values = [fitted_value(fit, e.name) if e.free and e.name in factors else None for e in sources]
        beside.append(_factor_markers(values, range(len(names)), BLACK))
    return PlotFrame(main, beside=Panel(Axis(_PULL), rows, beside))


def _impacts(sources: list[SourceShifts], before: bool) -> Iterable[Bars]:
    zero = [0.0] * len(sources)
    if before:
        yield Bars(zero, [e.prefit_down for e in sources], colour=ORANGE, hollow=True, label="Pre-fit −1σ")
        yield Bars(zero, [e.prefit_up for e in sources], colour=BLUE, hollow=True, label="Pre-fit +1σ")
    up, down = [each.up for each in sources], [each.down for each in sources]
    yield Bars(zero, down, colour=ORANGE, label="Post-fit −1σ" if before else "Source down")
    yield Bars(zero, up, colour=BLUE, label="Post-fit +1σ" if before else "Source up")
    # Where both move the result the same way, the shorter bar must not be hidden.
    hidden = [d if u and d and 0 < d / u < 1 else None for u, d in zip(up, down, strict=True)]
    yield Bars(zero, hidden, colour=ORANGE)
