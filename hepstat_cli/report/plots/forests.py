"""Measured values with their errors: a row for each, or a spectrum against its prediction."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.combine import CombineResult
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, PlotFrame, rows_height, single, spans_factor
from hepstat_cli.report.plots.colours import BLACK, BLUE, GREY, RED, THEORY
from hepstat_cli.report.plots.comparison import SPECTRUM_SIZE
from hepstat_cli.report.plots.layers import Band, Curve, Guide, Layer, Markers, doubled, floats, steps
from hepstat_cli.report.plots.subject import PlotRequest, agreement_note, require, value_text
from hepstat_cli.report.table import Uncertain
from hepstat_cli.report.tables.fit import estimate

_MOST_POIS = 60


def of_average(request: PlotRequest) -> Chart:
    """The measurements, and their combination."""
    result = request.only.result(CombineResult)
    totals = {each.name: Uncertain(each.value, each.plus, each.minus) for each in result.observables}
    if not totals and result.value is not None:
        totals = {result.poi or "": Uncertain(result.value, result.plus or 0, result.minus)}
    notes = agreement_note(result.chi2, result.dof, result.p_value)
    notes += tension_note(result)
    frames: list[PlotFrame] = []
    for name in request.leading(require(list(totals), "the combination has no value"), len(totals))[0]:
        inputs = [each for each in result.inputs if len(totals) == 1 or each.observable == name]
        values = [
            None if e.value is None else Uncertain(e.value, e.plus or 0, e.minus, e.decimals) for e in inputs
        ]
        label = request.symbol(name or result.poi) or "Value"
        panel = _forest(label, [e.name for e in inputs], values, totals[name])
        for each in result.tension.predictions if result.tension else ():
            if len(totals) == 1 or each.observable == name:
                panel = _with_prediction(panel, Uncertain(each.value, each.plus, each.minus, each.decimals))
        frames.append(PlotFrame(panel if frames else replace(panel, notes=notes)))
    return Chart(frames, (4.4, 1.2 * rows_height(max(len(frame.main.margin) for frame in frames))))


def tension_note(result: CombineResult) -> list[str]:
    """A line with the distance from the prediction, if there is one."""
    return [f"{result.tension.z:.1f}σ from the prediction"] if result.tension else []


def _with_prediction(panel: Panel, predicted: Uncertain) -> Panel:
    """With a last row for it, and its band behind all rows."""
    names = [*(panel.y.names or ()), "Prediction"]
    ends = predicted.value - predicted.below, predicted.value + predicted.plus
    layers = [
        vertical_band(*ends, (0, len(names)), BLUE, 0.15),
        *panel.layers,
        row_markers([predicted], [len(names) - 1], BLUE),
    ]
    return replace(
        panel, y=Axis(names=names), layers=layers, margin=[*panel.margin, *value_texts([predicted])]
    )


def of_fits(request: PlotRequest) -> Chart:
    """A row for each POI, with a point for each fit; or if there is one POI, a row for each fit."""
    fits = [series.result(FitResult) for series in request.series]
    if not request.parameters and not any(fit.pois for fit in fits):
        pois = [require(fit.poi, "the fit has no parameter of interest") for fit in fits]
        values = [fitted_value(fit, poi) for fit, poi in zip(fits, pois, strict=True)]
        require(any(values), "the parameter of interest is fixed, or no data measure it")
        return single(
            _forest(request.symbol(pois[-1]), [each.label or "Fit" for each in request.series], values, None)
        )
    offered = (
        fit.parameters if request.parameters else fit.pois.names if fit.pois else [fit.poi] for fit in fits
    )
    names, notes = request.leading(
        list(dict.fromkeys(filter(None, (n for each in offered for n in each)))), _MOST_POIS
    )
    require(
        any(fitted_value(fit, name) for fit in fits for name in names), "no fit measures these parameters"
    )
    layers: list[Layer] = []
    for series, fit in zip(request.series, fits, strict=True):
        rows = np.arange(len(names)) + 0.7 * ((series.number + 0.5) / len(fits) - 0.5)
        values = [fitted_value(fit, name) for name in names]
        layers.insert(0, replace(row_markers(values, rows.tolist(), series.colour), label=series.label))
    if (tested := fits[0].compatibility) and (at := [tested.at.get(name) for name in names]) != [None] * len(
        names
    ):
        ends = steps(np.arange(len(names) + 1) - 0.5)
        layers.insert(0, Curve(doubled(at), ends, width=1.3, colour=THEORY, label="Prediction"))
        notes += agreement_note(tested.chi2, tested.dof, tested.p_value) if len(fits) == 1 else []
    margin = value_texts(values) if len(fits) == 1 else []
    rows_axis = Axis(names=list(map(request.symbol, names)))
    chart = single(Panel(Axis("Fitted value"), rows_axis, layers, notes, "above", margin))
    return replace(chart, size=(chart.size[0], min(chart.size[1] * max(1.3, 0.6 * len(fits)), 40)))


def spectrum(request: PlotRequest) -> Chart:
    """An unfolded spectrum, per unit of the true observable, with its ratio to the prediction beneath."""
    layers: list[Layer] = []
    ratios: list[Layer] = []
    first = require(request.series[0].result(FitResult).spectrum, "the fit is no unfolding")
    edges = floats(first.edges or np.arange(len(first.values) + 1) - 0.5)
    widths, theory = np.diff(edges), floats(first.prediction or [1.0] * len(first.values))
    per = widths if first.prediction else np.ones(len(widths))
    for series in request.series:
        found = require(series.result(FitResult).spectrum, "the fit is no unfolding")
        is_alike = (found.edges, len(found.values), not found.prediction) == (
            first.edges,
            len(widths),
            not first.prediction,
        )
        require(is_alike, "the spectra have different bins")
        y, errors = floats(found.values), floats(found.errors)
        below, above = (
            np.where(np.isnan(e), errors, e) for e in (y - floats(found.lower), floats(found.upper) - y)
        )
        left = widths * (0.5 + 0.6 * ((series.number + 0.5) / len(request.series) - 0.5))
        for target, over in ((layers, per), (ratios, np.where(theory != 0, theory, np.nan))):
            bars, label = (below / over, above / over), series.named("Data") * (target is layers)
            target.insert(
                0,
                Markers(
                    edges[:-1] + left,
                    y / over,
                    (left, widths - left),
                    bars,
                    label=label,
                    colour=series.colour,
                ),
            )
    line = Curve(steps(edges), doubled(theory / per), colour=THEORY, label="Prediction")
    described = (part.config.spectrum for part in request.series[0].parts)
    title = next((each.title for each in described if each and each.title), "")
    unit = request.unit_of(title)
    names = None if first.edges else first.labels or list(map(request.symbol, first.pois))
    across = Axis(title or "True observable" if first.edges else "", tight=True, names=names)
    tested = request.series[0].result(FitResult).compatibility if len(request.series) == 1 else None
    notes = ["Regularised"] * first.regularised + (
        agreement_note(tested.chi2, tested.dof, tested.p_value) if tested else []
    )
    if not first.prediction:
        return single(Panel(across, Axis("Ratio to the prediction"), [line, *layers], notes))
    quantity = "Events" if first.unit == "events" else "Cross-section"
    own = "" if first.unit == "events" else first.unit or ""
    if first.edges and own:
        heading = f"Differential cross-section [{own}/{unit or 'unit'}]"
    else:
        heading = f"{quantity} / {unit or 'unit'}" if first.edges else quantity + f" [{own}]" * bool(own)
    lowest = np.concatenate([each.outline()[1] for each in (line, *layers)])
    log = spans_factor((theory / per)[theory > 0], 30) and np.nanmin(lowest) > 0
    main = Panel(
        across, Axis(heading, log, None if log or np.nanmin(lowest) < 0 else 0), [line, *layers], notes
    )
    lower = Panel(across, Axis("Ratio"), [Guide(y=1, colour=THEORY, dash="-", width=1.4), *ratios])
    return Chart([PlotFrame(main, lower)], SPECTRUM_SIZE)


def vertical_band(low: float, high: float, rows: tuple[int, int], colour: str, opacity: float) -> Band:
    """A band from `low` to `high` behind a range of rows."""
    ends = [rows[0] - 0.5, rows[1] - 0.5]
    return Band(ends, [low] * 2, [high] * 2, upright=True, colour=colour, opacity=opacity)


def fitted_value(fit: FitResult, name: str) -> Uncertain | None:
    """A parameter with its errors, if the fit has measured it."""
    if (parameter := fit.parameters.get(name)) is None or parameter.fixed or parameter.undetermined:
        return None
    found = estimate(parameter)
    return found if isinstance(found, Uncertain) else Uncertain(found, 0)


def row_markers(shown: Sequence[Uncertain | None], rows: Sequence[float], colour: str) -> Markers:
    """Values with their error bars, in rows."""
    sides = [e.below if e else None for e in shown], [e.plus if e else None for e in shown]
    return Markers([e.value if e else None for e in shown], rows, sides, colour=colour)


def value_texts(values: Sequence[Uncertain | None]) -> list[str]:
    """Values for the margin."""
    return [
        value_text(each.value, each.plus or None, each.minus, each.decimals) if each else ""
        for each in values
    ]


def _forest(
    label: str, names: list[str], values: Sequence[Uncertain | None], total: Uncertain | None
) -> Panel:
    layers: list[Layer] = [row_markers(values, range(len(names)), BLACK)]
    if total:
        band = vertical_band(
            total.value - total.below, total.value + total.plus, (0, len(names) + 1), RED, 0.15
        )
        centre, divider = Guide(x=total.value, colour=RED), Guide(y=len(names) - 0.5, dash="-", colour=GREY)
        layers = [band, centre, divider, *layers, row_markers([total], [len(names)], RED)]
        names, values = [*names, "Combination"], [*values, total]
    return Panel(Axis(label), Axis(names=names), layers, legend="above", margin=value_texts(values))
