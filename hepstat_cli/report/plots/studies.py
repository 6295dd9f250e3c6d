"""Neyman belts, coverage, toy distributions and ROC curves."""

import math
from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.belt import BeltCoverage, BeltResult
from hepstat_cli.document.results.compare import CompareResult
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.document.results.toys import CoveragePoint, ToyHistogram, ToysResult
from hepstat_cli.errors import option
from hepstat_cli.report.pieces import pieces
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, PlotFrame, single
from hepstat_cli.report.plots.colours import BLUE, GREY, RED
from hepstat_cli.report.plots.derived import chosen_quantity
from hepstat_cli.report.plots.layers import Band, Curve, Guide, Layer, Markers, doubled, floats, steps
from hepstat_cli.report.plots.subject import PlotRequest, require, three_digits, value_text
from hepstat_cli.report.rounding import interval_ends, percent, rounded_column

_OUTCOMES = {"signed root": r"Signed root of the test statistic, $\pm\sqrt{t_\mu}$"}
_STATISTICS = {"q0": "$q_0$", "q_tilde": r"$\tilde{q}_\mu$"}


def belt(request: PlotRequest) -> Chart:
    """The outcomes accepted at each true value, and the interval that the data give."""
    layers: list[Layer] = []
    for series in request.series:
        result = series.result(BeltResult)
        values = [band.value for band in require(result.bands, "the result has no bands")]
        low, high = floats([band.low for band in result.bands]), floats([band.high for band in result.bands])
        counted = result.outcome == "count"
        # A count is drawn half a unit wide to each side.
        low, high = low - 0.5 * counted, high + 0.5 * counted
        known = np.r_[low, high, floats([result.observed]), 0]
        least, most = np.nanmin(known), np.nanmax(known)
        beyond = (most - least) / 4 or 1
        sides = np.nan_to_num(low, nan=least - beyond), np.nan_to_num(high, nan=most + beyond)
        label = series.label or f"{percent(result.cl)} CL, {result.ordering} ordering"
        layers.append(Band(values, *sides, upright=True, colour=series.fill, opacity=0.35, label=label))
        layers += [Curve(side, values, colour=series.fill, width=1.0) for side in (low, high)]
    notes = []
    if len(request.series) == 1:
        if result.observed is not None:
            layers.append(Guide(x=result.observed, label=series.observed, dash="-", width=1.3))
        elif any(band.observed is not None for band in result.bands):
            layers.append(Curve([band.observed for band in result.bands], values, label=series.observed))
        ends = [end for piece in pieces(result) for end in piece]
        texts = rounded_column([cell for piece in pieces(result) for cell in interval_ends(*piece)])
        for end, text in zip(ends, texts, strict=True):
            if end is not None and not result.empty:
                layers.append(Guide(y=end, colour=RED, text=str(text)))
        notes = ["The interval is empty"] if result.empty else []
    # Towards a bound, the accepted measurements run off to minus infinity.
    furthest = min(result.observed or 0, values[0]) - float(np.median(sides[1] - sides[0]))
    start = furthest if result.outcome == "measurement" and least < furthest else None
    label = _OUTCOMES.get(result.outcome, result.outcome.capitalize())
    across = Axis(label, low=start, tight=counted, whole=counted)
    return single(
        Panel(across, Axis(f"True {request.symbol(result.poi)}", tight=True), layers, notes, "above")
    )


def intervals(request: PlotRequest) -> Chart:
    """A belt's interval at each point of a scan."""
    layers: list[Layer] = []
    quantity = chosen_quantity(request, [each for s in request.series for each in s.along(BeltResult)[1]])
    for series in request.series:
        x, results = series.along(BeltResult)
        first = next(filter(None, results))
        shown = [(each.derived or {})[quantity] if each and quantity else each for each in results]
        lower, upper, sensitivity = (
            [getattr(each, key) if each else None for each in shown]
            for key in ("lower", "upper", "sensitivity")
        )
        if any(upper):
            label = series.named(f"{percent(first.cl)} CL")
            layers.insert(0, Band(x, lower, upper, label=label, colour=series.fill, opacity=0.35))
        if any(sensitivity):
            layers.append(series.curve("Sensitivity", x, sensitivity, "--"))
    require(layers, "no point has an interval")
    return single(Panel(series.scan_axis, Axis(request.symbol(quantity or first.poi)), layers))


def belt_coverage(request: PlotRequest) -> Chart:
    """How often a belt's interval holds the true value."""
    layers: list[Layer] = []
    for series in request.series:
        result = series.result(BeltResult)
        points = require(result.coverage, "the result has no coverage")
        layers.insert(0, _coverage([each.value for each in points], points, series.label, series.colour))
    return _coverage_chart(
        request.symbol(result.poi), {each.result(BeltResult).cl for each in request.series}, layers
    )


def toy_coverage(request: PlotRequest) -> Chart:
    """How often a method's interval held the true value."""
    layers: list[Layer] = []
    levels = set()
    for series in request.series:
        result = series.result(ToysResult)
        found = require(result.coverage, f"the toys were run without {option('coverage')}")
        levels.add(found.cl)
        name = _varied([point.injected for point in found.points], result.poi)
        points = sorted(found.points, key=lambda point: point.injected[name])
        x = [point.injected[name] for point in points]
        layers.insert(0, _coverage(x, points, series.label or found.command, series.colour))
    return _coverage_chart(request.symbol(name), levels, layers)


def linearity(request: PlotRequest) -> Chart:
    """The mean fitted value against the injected one, with the bias beneath."""
    result = request.only.result(ToysResult)
    grid = require(result.grid, "the toys were made at one true value")
    name = _varied([point.injected for point in grid], result.poi)
    require(all(name in point.parameters for point in grid), f"{name} was not fitted")
    studies = [point.parameters[name] for point in grid]
    x, errors = [each.truth for each in studies], [each.bias_error for each in studies]
    ends = [min(x), max(x)]
    means = Markers(x, [each.mean for each in studies], y_errors=(errors, errors), label="Mean of the toys")
    layers = [Curve(ends, ends, "--", colour=GREY, label="No bias"), means]
    fitted = [line for line in result.linearity or () if line.parameter == name]
    notes = [f"Slope {value_text(line.slope, line.slope_error)}" for line in fitted]
    bias = [Guide(y=0, colour=GREY), Markers(x, [each.bias for each in studies], y_errors=(errors, errors))]
    across = Axis(f"Injected {request.symbol(name)}")
    main = Panel(across, Axis(f"Fitted {request.symbol(name)}"), layers, notes)
    return Chart([PlotFrame(main, below=Panel(across, Axis("Bias"), bias))], (5.4, 4.8))


def roc(request: PlotRequest) -> Chart:
    """The power of the test between two models against its size."""
    layers: list[Layer] = []
    for series in request.series:
        result = series.result(CompareResult)
        curve = require(result.roc, "the comparison has no ROC curve")
        if test := result.test:
            label = "Chosen test" * (not series.number)
            layers.insert(0, Markers([test.size], [test.power], colour=series.colour, label=label))
        layers.insert(1, series.curve(f"Area {curve.area:.3f}", curve.size, curve.power))
    layers.insert(0, Curve([0, 1], [0, 1], ":", 1.0, colour=GREY, label="No separation"))
    across, up = Axis("Size α", low=0, high=1), Axis("Power 1 − β", low=0, high=1.02)
    return Chart([PlotFrame(Panel(across, up, layers, legend="bottom"))], (4.4, 4.4))


def toy_fits(request: PlotRequest, pulls: bool) -> Chart:
    """The distribution of the values fitted to toys, or of their pulls beside a standard normal."""
    panels: dict[str, list[Layer]] = {}
    for series in request.series:
        studies = require(series.result(ToysResult).parameters, "the toys fitted no parameter")
        for name, study in studies.items():
            histogram = study.pulls if pulls else study.values
            if histogram is None:
                continue
            label = f"Mean {value_text(study.mean, study.bias_error)}"
            reference: Layer = Guide(x=study.truth, colour=GREY, label="True value")
            if pulls and study.pull_mean is not None and study.pull_width is not None:
                mean = value_text(study.pull_mean, study.pull_mean_error)
                label = f"Mean {mean}, width {value_text(study.pull_width, study.pull_width_error)}"
                x = np.linspace(histogram.edges[0], histogram.edges[-1], 200)
                density = np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
                reference = Curve(x, density, "--", colour=GREY, label="Standard normal")
            outline = _histogram(histogram, series.named(label), series.colour, density=True)
            panels.setdefault(name, [reference]).insert(1, outline)
    require(panels, f"the toys have no {'pulls' if pulls else 'fitted values'}")
    what, up = "Pull of" if pulls else "Fitted", Axis("Probability density", low=0)
    axes = {name: Axis(f"{what} {request.symbol(name)}", tight=True) for name in panels}
    return Chart([PlotFrame(Panel(axes[name], up, layers)) for name, layers in panels.items()])


def statistic(request: PlotRequest, kind: type[LimitResult] | type[SignificanceResult]) -> Chart:
    """The test statistic of a limit or a significance, in toys with and without signal."""
    result = request.only.result(kind)
    found = require(result.toys.distributions if result.toys else None, "the result is not from toys")
    layers: list[Layer] = []
    at = f"{request.symbol(result.poi)} = {three_digits(found.at)}"
    for histogram, label, colour in ((found.signal, at, RED), (found.background, "Background only", BLUE)):
        x, heights = steps(histogram.edges), doubled(histogram.fractions)
        layers.append(Band(x, 0 * heights, heights, colour=colour, opacity=0.15))
        layers.append(_histogram(histogram, label, colour, density=False))
    if found.observed is not None:
        layers.append(Guide(x=found.observed, dash="-", width=1.5, label=request.only.observed))
    across = Axis(_STATISTICS.get(found.statistic, found.statistic))
    # Weighted toys reach fractions far too small to matter.
    least = min(each for each in (*found.signal.fractions, *found.background.fractions) if each > 0)
    up = Axis("Fraction of toys", log=True, low=max(least / 2, 1e-9))
    return single(Panel(across, up, layers, legend="above"))


def _varied(injected: list[dict[str, float]], poi: str | None) -> str:
    """The parameter whose true value differs between the points, preferring the POI."""
    names = require(list(injected[0]), "no true value was injected")
    return max(names, key=lambda name: (len({each[name] for each in injected}) > 1, name == poi))


def _coverage(
    x: list[float], points: Sequence[BeltCoverage | CoveragePoint], label: str, colour: str
) -> Layer:
    y, errors = [point.coverage for point in points], [point.error for point in points]
    if any(errors) or len(x) < 30:
        return Markers(x, y, y_errors=(errors, errors), label=label, colour=colour)
    return Curve(x, y, width=1.2, label=label, colour=colour)


def _coverage_chart(name: str, levels: set[float], layers: list[Layer]) -> Chart:
    guides = [Guide(y=level, colour=RED, text=percent(level)) for level in sorted(levels)]
    return single(Panel(Axis(f"True {name}"), Axis("Coverage"), [*guides, *layers], legend="above"))


def _histogram(histogram: ToyHistogram, label: str, colour: str, density: bool) -> Curve:
    heights = floats(histogram.fractions) / (np.diff(histogram.edges) if density else 1)
    return Curve(doubled(histogram.edges), np.r_[0, doubled(heights), 0], label=label, colour=colour)
