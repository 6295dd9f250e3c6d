"""Plots of an excess: significances, alone or along a scan, and fitted signals along a scan."""

import math

import numpy as np

from hepstat_cli.document.results.compare import CompareResult
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.document.results.lee import LeeResult
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.document.results.spurious import SpuriousResult
from hepstat_cli.numerics.tails import normal_cdf
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, single
from hepstat_cli.report.plots.colours import BLUE, GREEN, GREY, RED, stroke
from hepstat_cli.report.plots.layers import Band, Curve, Guide, Layer, Markers, floats
from hepstat_cli.report.plots.planes import plane_logs
from hepstat_cli.report.plots.subject import PlotRequest, Series, require, three_digits
from hepstat_cli.report.table import Uncertain
from hepstat_cli.report.tables.fit import estimate

_SMALLEST = 1e-300


def local_p(request: PlotRequest) -> Chart:
    """The local p-value along a scan, and after `lee` the global significance."""
    layers: list[Layer] = []
    notes = []
    for series in request.series:
        x, results = series.along(SignificanceResult)
        observed = [_tail(each.z) if each else None for each in results]
        drawn: list[Layer] = []
        if any(observed):
            drawn.append(series.curve("Observed", x, observed, marked=len(x) <= 30))
        if any(each and each.shown_expected_z for each in results):
            expected = [_tail(each.expected_z) if each else None for each in results]
            drawn.insert(0, series.curve("Expected", x, expected, "--"))
        layers = drawn + layers
        if overall := series.get(LeeResult):
            notes.append(series.named(local_and_global(overall)))
    least = min(np.nanmin(layer.outline()[1]) for layer in require(layers, "no point has a significance"))
    levels = overall.levels or [] if overall and len(request.series) == 1 else []
    guides = _sigma_guides(least)
    shown = [level for level in levels if (_tail(level.local_z) or 0) > least / 10]
    label = "Global " + ", ".join(f"{level.global_z:g}σ" for level in shown)
    for number, level in enumerate(shown):
        guides.append(Guide(y=_tail(level.local_z), colour=RED, dash="-.", label=label * (number == 0)))
    up = Axis("Local p₀", log=True, high=1)
    return single(Panel(series.scan_axis, up, [*guides, *layers], notes, "above" if levels else "bottom"))


def local_z_map(request: PlotRequest) -> Chart:
    """The points of a plane, marked by their local significance."""
    series = request.only
    series.require_axes(2)
    results = series.at_points(SignificanceResult)
    z = floats([(each.expected_z if each.z is None else each.z) if each else None for each in results])
    x, y = series.coordinates.T
    size = min(12.0, 190 / math.sqrt(len(z)))
    shades = ("#e3e3e3", "#fdd49e", "#fc8d59", "#d7301f", "#7f0000", "#000000")
    layers = []
    for sigmas, shade in enumerate(shades):
        if (chosen := np.clip(np.floor(z), 0, len(shades) - 1) == sigmas).any():
            label = f"≥ {sigmas}σ" if sigmas else "< 1σ"
            layers.append(Markers(x[chosen], y[chosen], marker="s", size=size, colour=shade, label=label))
    overall = series.get(LeeResult)
    across, up = (
        Axis(request.symbol(axis), log) for axis, log in zip(series.axes, plane_logs(request), strict=True)
    )
    notes = [local_and_global(overall) if overall else "Local significance"]
    return single(Panel(across, up, require(layers, "no point has a significance")[::-1], notes, "above"))


def significance_tail(request: PlotRequest) -> Chart:
    """Where a significance lies on the normal curve."""
    marks: dict[str, float | None] = {}
    for series in request.series:
        result = series.result(SignificanceResult)
        marks |= {series.named("Observed"): result.z, series.named("Expected"): result.shown_expected_z}
    return _normal_tail(marks)


def global_tail(request: PlotRequest) -> Chart:
    """The local and the global significance on the normal curve."""
    result = request.only.result(LeeResult)
    return _normal_tail({"Global": result.global_z, "Local": result.local_z})


def comparison_tail(request: PlotRequest) -> Chart:
    """The significance with which one model is rejected."""
    return _normal_tail({request.only.observed: request.only.result(CompareResult).z})


def local_and_global(result: LeeResult) -> str:
    """Both significances, for a note."""
    if result.global_z is not None:
        return f"Local {result.local_z:.1f}σ, global {result.global_z:z.1f}σ"
    bound = "" if result.global_z_above is None else f", global above {result.global_z_above:.1f}σ"
    return f"Local {result.local_z:.1f}σ{bound}"


def best_fit(request: PlotRequest) -> Chart:
    """The fitted POI along a scan."""
    layers: list[Layer] = []
    for series in request.series:
        x, results = series.along(FitResult)
        poi = require(next(filter(None, results)).poi, "the fits have no parameter of interest")
        found = [estimate(each.parameters[poi]) if each else None for each in results]
        layers = _fitted_band(series, x, found) + layers
    layers.sort(key=lambda layer: isinstance(layer, Curve))
    layers.append(Guide(y=0, colour=GREY))
    return single(Panel(series.scan_axis, Axis(f"Best fit of {request.symbol(poi)}"), layers))


def spurious(request: PlotRequest) -> Chart:
    """The signal found where there is none, in units of its error."""
    layers: list[Layer] = []
    for series in request.series:
        result = series.result(SpuriousResult)
        for channel in result.channels:
            points = [point for point in result.points if point.channel == channel.name]
            numeric = [name for name, value in points[0].values.items() if not isinstance(value, str)]
            axis = next((n for n in numeric if len({p.values[n] for p in points}) == len(points) > 1), None)
            x = [float(point.values[axis]) for point in points] if axis else list(range(len(points)))
            errors = [point.template_error and point.template_error / point.error for point in points]
            label = series.named(channel.name) if len(result.channels) > 1 else series.label
            ratios, colour = [point.signal / point.error for point in points], stroke(len(layers))
            layers.insert(0, Markers(x, ratios, y_errors=(errors, errors), label=label, colour=colour))
    require(layers, "the test has no channel")
    most = result.threshold
    guides = [Guide(y=most, colour=RED, label="Threshold"), Guide(y=-most, colour=RED)]
    across = Axis(request.symbol(axis)) if axis else Axis(names=[point.name for point in points])
    layers = [*guides, Guide(y=0, colour=GREY, dash="-"), *layers]
    return single(Panel(across, Axis("Spurious signal / error"), layers, legend="above"))


def _tail(z: float | None) -> float | None:
    return None if z is None else max(normal_cdf(-z), _SMALLEST)


def _sigma_guides(least: float) -> list[Guide]:
    """Lines at whole numbers of σ, down to a little below the p-value `least`."""
    deepest = math.sqrt(-2 * math.log(least))
    stride = max(math.ceil(deepest / 8), 1)
    return [
        Guide(y=_tail(z), text=f"{z}σ", colour=GREY, dash=":", ranged=z <= 2)
        for z in range(stride, int(deepest) + 3 * stride, stride)
        if z <= 2 or (_tail(z) or 0) > least / 30
    ]


def _fitted_band(series: Series, x: list[float], found: list[Uncertain | float | None]) -> list[Layer]:
    values = [each.value if isinstance(each, Uncertain) else each for each in found]
    low = [each.value - each.below if isinstance(each, Uncertain) else None for each in found]
    high = [each.value + each.plus if isinstance(each, Uncertain) else None for each in found]
    colour, opacity, label = (series.colour, 0.2, "") if series.number else (GREEN, 0.8, "±1σ")
    band = Band(x, low, high, colour=colour, opacity=opacity, label=label)
    return [band, series.curve("Best fit", x, values)]


def _normal_tail(marks: dict[str, float | None]) -> Chart:
    known = require({name: z for name, z in marks.items() if z is not None}, "the result has no significance")
    x = np.linspace(min(-3, min(known.values()) - 1), max(4, 1.15 * max(known.values()) + 0.5), 400)
    density = np.maximum(np.exp(-x * x / 2) / math.sqrt(2 * math.pi), _SMALLEST)
    beyond = x >= next(iter(known.values()))
    layers: list[Layer] = [Band(x[beyond], 0 * x[beyond], density[beyond], colour=BLUE, opacity=0.35)]
    for number, (name, z) in reversed(list(enumerate(known.items()))):
        chance = f", p = {three_digits(normal_cdf(-z))}" if z < 37 else ""
        height = math.exp(-min(z * z / 2, 690)) / math.sqrt(2 * math.pi)
        label = f"{name}: Z = {z:.2f}{chance}"
        top = max(height, 0.1)
        layers.append(Curve([z, z], [0, top], colour=stroke(number + 1), label=label, ranged=False))
    log = max(known.values()) > 3
    up = Axis("Probability density", log=log, low=None if log else 0)
    return single(Panel(Axis("Z", tight=True), up, [*layers, Curve(x, density)]))
