"""Upper limits: the CLs curve, limits side by side, and the band over a mass."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.exclusion import ExclusionResult, PointExclusion
from hepstat_cli.document.results.limit import Cls, LimitResult
from hepstat_cli.errors import option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.chart import MOST_NAMES, Axis, Chart, Panel, single, spans_factor
from hepstat_cli.report.plots.colours import BLACK, BLUE, GREEN, RED, THEORY, YELLOW
from hepstat_cli.report.plots.layers import Band, Bars, Curve, Guide, Layer, Markers, Plotted
from hepstat_cli.report.plots.subject import PlotRequest, Series, require, three_digits
from hepstat_cli.report.rounding import percent

# Each band's label and colour, and its ends among the five expected values.
_BANDS = (("Expected ±2σ", YELLOW, 0, 4), ("Expected ±1σ", GREEN, 1, 3))
_MOST_MARKED = 30
# Stands for an unbounded limit: its band then runs out of the frame.
_FAR = 1e30


def cls_curve(request: PlotRequest) -> Chart:
    """The p-value of each tested value of the POI."""
    layers: list[Layer] = []
    for series in request.series:
        result = series.result(LimitResult)
        curve = require(result.curve if len(result.curve or ()) > 1 else None, "the limit has no curve")
        layers += _curves(series, [point.at for point in curve], _numbers(curve), marked=False)
    _comparable([series.result(LimitResult) for series in request.series])
    notes = []
    if len(request.series) == 1:
        limits = {series.observed: result.observed, "Expected": (result.expected or [None] * 5)[2]}
        poi = request.symbol(result.poi)
        notes = [f"{name}: {poi} < {three_digits(end)}" for name, end in limits.items() if end is not None]
    layers.append(_threshold(result.cl))
    # With toys, outcomes above the tested value tie at q̃ = 0, so a p-value leaps from about a half to 1.
    leaps = any(s.result(LimitResult).toys for s in request.series) and result.cl > 0.6
    up = Axis(_rule_name(result), low=0, high=0.5 if leaps else None)
    across = Axis(request.symbol(result.poi), tight=True)
    return single(Panel(across, up, _ordered(layers), notes, "above" if leaps else "top"))


def side_by_side(request: PlotRequest) -> Chart:
    """A row for each document's limit."""
    names = [series.label or "Limit" for series in request.series]
    kinds = [series.observed for series in request.series]
    return _rows(request, names, [series.result(LimitResult) for series in request.series], kinds)


def point_by_point(request: PlotRequest) -> Chart:
    """A row for each signal point's limit."""
    names = [point.name for point in request.only.document.points]
    require(len(names) <= MOST_NAMES, f"there are more than {MOST_NAMES} points")
    return _rows(request, names, request.only.at_points(LimitResult), [request.only.observed] * len(names))


def brazil(request: PlotRequest) -> Chart:
    """Limits along one scanned number, with the prediction if there is one."""
    layers: list[Layer] = []
    every: list[LimitResult | None] = []
    quantities = set()
    for series in request.series:
        x, results = series.along(LimitResult)
        every += results
        numbers = _numbers(results)
        excluded = series.get(ExclusionResult)
        quantities.add(excluded.quantity if excluded else "signal strength")
        if excluded and not _comparable(results).cls:
            points = [excluded.points[k] for k in np.argsort(series.coordinates[:, 0])]
            numbers = _numbers(points)
            if series.number == 0:
                is_absolute = excluded.quantity == "cross-section"
                layers += _theory(x, points) if is_absolute else [Guide(y=1, colour=RED, dash="-", width=1.3)]
        layers += _curves(series, x, numbers, marked=len(x) <= _MOST_MARKED)
    require(len(quantities) == 1, "only some of the limits are on a cross-section")
    first = _comparable(every)
    if first.cls:
        layers.append(_threshold(first.cl))
    heights = np.concatenate([layer.outline()[1] for layer in layers])
    top = _end_before_unbounded(heights)
    heights = heights[(heights > 0) & (heights < _FAR)]
    log = spans_factor(heights, 20)
    label = _limit_label(request, first, "σ" if "cross-section" in quantities else None)
    up = Axis(label, log=log, low=(max(heights.min(), 1e-6) if first.cls else None) if log else 0, high=top)
    return single(Panel(series.scan_axis, up, _ordered(layers)))


def _comparable(results: Sequence[LimitResult | None]) -> LimitResult:
    """The first limit, after checking that all are at one confidence level and tested value."""
    found = require([result for result in results if result], "no point has a limit")
    levels = {(each.cl, each.cls and each.cls.at) for each in found}
    require(len(levels) == 1, f"the limits differ in {option('cl')} or {option('at')}")
    return found[0]


def _threshold(cl: float) -> Guide:
    return Guide(y=1 - cl, colour=RED, dash="-", text=f"{percent(cl)} CL")


def _numbers(results: Sequence[LimitResult | Cls | PointExclusion | None]) -> Array:
    """Six rows: the observed values, and the five expected ones. For one tested value they are p-values."""
    rows = np.full((6, len(results)), np.nan)
    for column, result in enumerate(results):
        if shown := result.cls or result if isinstance(result, LimitResult) else result:
            expected = [_FAR if each is None else each for each in shown.expected or [np.nan] * 5]
            rows[:, column] = [np.nan if shown.observed is None else shown.observed, *expected]
    return rows


def _end_before_unbounded(limits: Array) -> float | None:
    """Where the axis ends if some limit is unbounded."""
    return 2 * float(limits[limits < _FAR].max(initial=0)) or 1.0 if (limits == _FAR).any() else None


def _curves(series: Series, x: Plotted, numbers: Array, marked: bool) -> list[Layer]:
    """The observed and the median expected curve; for the first document, the bands too."""
    observed, *expected = numbers
    layers: list[Layer] = []
    if np.isfinite(expected[2]).any():
        for label, colour, low, high in _BANDS if series.number == 0 else ():
            layers.append(Band(x, expected[low], expected[high], label=label, colour=colour))
        layers.append(series.curve("Expected", x, expected[2], "--"))
    if np.isfinite(observed).any():
        layers.append(series.curve("Observed", x, observed, marked=marked))
    return layers


def _ordered(layers: list[Layer]) -> list[Layer]:
    """Bands beneath, then the prediction, and the first document's curves on top."""
    curves = [layer for layer in layers if isinstance(layer, Curve) and layer.colour != THEORY]
    bands = sorted((layer for layer in layers if isinstance(layer, Band)), key=lambda band: not band.label)
    rest = [layer for layer in layers if not any(layer is each for each in (*curves, *bands))]
    colours = list(dict.fromkeys(curve.colour for curve in curves))
    return [*bands, *rest, *sorted(curves, key=lambda curve: -colours.index(curve.colour))]


def _theory(x: list[float], points: list[PointExclusion]) -> list[Layer]:
    low = [point.theory - (point.theory_minus or 0) for point in points]
    high = [point.theory + (point.theory_plus or 0) for point in points]
    curve = Curve(x, [point.theory for point in points], colour=THEORY, label="Theory")
    return [Band(x, low, high, colour=THEORY, opacity=0.25), curve]


def _rows(
    request: PlotRequest, names: list[str], results: Sequence[LimitResult | None], kinds: list[str]
) -> Chart:
    """`kinds` says for each row whether its limit is "Observed" or "Asimov"."""
    first = _comparable(results)
    numbers = _numbers(results)
    observed, *expected = numbers
    rows = np.arange(len(names))
    layers: list[Layer] = []
    if np.isfinite(expected[2]).any():
        for label, colour, low, high in _BANDS:
            layers.append(Bars(expected[low], expected[high], label=label, colour=colour))
        layers.append(Markers(expected[2], rows, hollow=True, size=6, label="Expected"))
    for kind, colour in zip(sorted(set(kinds), reverse=True), (BLACK, BLUE), strict=False):
        if np.isfinite(own := np.where(np.array(kinds) == kind, observed, np.nan)).any():
            layers.append(Markers(own, rows, size=6, label=kind, colour=colour))
    if first.cls:
        layers.append(Guide(x=1 - first.cl, colour=RED, dash="-"))
    require(layers, "there is no limit")
    seen = [three_digits(each) if np.isfinite(each) else "" for each in observed]
    medians = [f"({three_digits(each)})" if each < _FAR else "" for each in expected[2]]
    margin = [" ".join(pair).strip() for pair in zip(seen, medians, strict=True)]
    log = spans_factor(expected[2][(expected[2] > 0) & (expected[2] < _FAR)], 20)
    end = _end_before_unbounded(numbers)
    across = Axis(_limit_label(request, first, None), log=log, low=None if log else 0, high=end)
    return single(Panel(across, Axis(names=names), layers, legend="above", margin=margin))


def _rule_name(result: LimitResult) -> str:
    return r"$\mathrm{CL_{s+b}}$" if result.rule == "clsb" else r"$\mathrm{CL_s}$"


def _limit_label(request: PlotRequest, result: LimitResult, quantity: str | None) -> str:
    if result.cls:
        return f"{_rule_name(result)} at {request.symbol(result.poi)} = {result.cls.at:g}"
    level = "credible" if result.method == "bayes" else "CL"
    return f"{percent(result.cl)} {level} upper limit on {quantity or request.symbol(result.poi)}"
