"""Upper limits: the CLs curve, limits side by side, and the band over a mass."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.exclusion import ExclusionResult, PointExclusion
from hepstat_cli.document.results.limit import DerivedLimit, LimitResult
from hepstat_cli.errors import option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.labels import split_unit
from hepstat_cli.report.plots.chart import MOST_NAMES, Axis, Chart, Panel, single, spans_factor
from hepstat_cli.report.plots.colours import BLACK, BLUE, GREEN, RED, THEORY, YELLOW
from hepstat_cli.report.plots.derived import chosen_quantity, converted, quantity_axis
from hepstat_cli.report.plots.layers import Band, Bars, Curve, Guide, Layer, Markers, Plotted
from hepstat_cli.report.plots.p_values import is_sampled, smoothed, tested
from hepstat_cli.report.plots.subject import PlotRequest, Series, require, three_digits
from hepstat_cli.report.rounding import percent

# Each band's label and colour, and its ends among the five expected values.
_BANDS = (("Expected ±2σ", YELLOW, 0, 4), ("Expected ±1σ", GREEN, 1, 3))
_MOST_MARKED = 30
# Stands for an unbounded limit: its band then runs out of the frame.
_FAR = 1e100


def cls_curve(request: PlotRequest) -> Chart:
    """The p-value of each tested value of the POI, or of the quantity that is derived from it."""
    results = [series.result(LimitResult) for series in request.series]
    require(all(len(each.curve or ()) > 1 for each in results), "the limit has no curve")
    first, quantity = _comparable(results), chosen_quantity(request, results)
    layers: list[Layer] = []
    for series, result in zip(request.series, results, strict=True):
        if is_sampled(result):
            at, values, errors = tested(result)
            layers += _toy_points(series, converted(result, quantity, at), values, errors)
        at, values = smoothed(result)
        layers += _curves(series, converted(result, quantity, at), values, marked=False)
    title, notes = request.symbol(quantity or first.poi), []
    limits = [_in_quantity(each, quantity) for each in results]
    numbers = _numbers(limits)
    if len(results) == 1:
        (name, unit), sign = split_unit(title), ">" if _side(limits[0]) == "lower" else "<"
        ends = {series.observed: numbers[0, 0], "Expected": numbers[3, 0]}
        notes = [f"{k}: {name} {sign} {three_digits(e)} {unit}".strip() for k, e in ends.items() if e < _FAR]
    layers.append(_threshold(first.cl))
    across = quantity_axis(title, numbers[numbers < _FAR], layers) if quantity else Axis(title, tight=True)
    return single(Panel(across, Axis(_rule_name(first), low=0), _ordered(layers), notes))


def _toy_points(series: Series, x: Array, values: Array, errors: Array) -> list[Layer]:
    """The observed and the median p-value at each tested value, with their Monte Carlo errors."""
    layers: list[Layer] = []
    for row in (3, 0):
        # An error of 1 stands for a test whose toys said nothing about this row.
        if (shown := np.isfinite(values[row]) & (errors[row] < 1)).any():
            y, error = values[row, shown], errors[row, shown]
            label = "Toys, with their errors" * (series.number == 0 and not layers)
            bars = np.minimum(error, y), np.minimum(error, 1 - y)
            layers.append(
                Markers(x[shown], y, None, bars, size=4, hollow=bool(row), label=label, colour=series.colour)
            )
    return layers


def _in_quantity(result: LimitResult, quantity: str | None) -> LimitResult | DerivedLimit:
    return (result.derived or {})[quantity] if quantity else result


def _side(limit: object) -> str:
    return limit.side if isinstance(limit, DerivedLimit) else "upper"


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
    every = [result for series in request.series for result in series.along(LimitResult)[1]]
    first, exclusions = _comparable(every), [series.get(ExclusionResult) for series in request.series]
    absolute = {bool(each and each.quantity == "cross-section") for each in exclusions}
    require(len(absolute) == 1, "only some of the limits are on a cross-section")
    is_absolute = absolute.pop()
    quantity = None if is_absolute else chosen_quantity(request, every)
    for series, excluded in zip(request.series, exclusions, strict=True):
        x, results = series.along(LimitResult)
        numbers = _numbers([each and _in_quantity(each, quantity) for each in results])
        if excluded and not first.cls and not quantity:
            points = [excluded.points[k] for k in np.argsort(series.coordinates[:, 0])]
            numbers = _numbers(points)
            if series.number == 0:
                layers += _theory(x, points) if is_absolute else [Guide(y=1, colour=RED, dash="-", width=1.3)]
        layers += _curves(series, x, numbers, marked=len(x) <= _MOST_MARKED)
    if first.cls:
        layers.append(_threshold(first.cl))
    heights = np.concatenate([layer.outline()[1] for layer in layers])
    top = _end_before_unbounded(heights)
    floor = None if (heights < 0).any() else 0
    heights = heights[(heights > 0) & (heights < _FAR)]
    log = floor == 0 and spans_factor(heights, 20)
    label = _limit_label(request, every, quantity, "σ" if is_absolute else None)
    up = Axis(
        label, log=log, low=(max(heights.min(), 1e-6) if first.cls else None) if log else floor, high=top
    )
    return single(Panel(series.scan_axis, up, _ordered(layers)))


def _comparable(results: Sequence[LimitResult | None]) -> LimitResult:
    """The first limit, after checking that all are at one confidence level and tested value."""
    found = require([result for result in results if result], "no point has a limit")
    levels = {(each.cl, each.cls and each.cls.at) for each in found}
    require(len(levels) == 1, f"the limits differ in {option('cl')} or {option('at')}")
    return found[0]


def _threshold(cl: float) -> Guide:
    return Guide(y=1 - cl, colour=RED, dash="-", text=f"{percent(cl)} CL")


def _numbers(results: Sequence[LimitResult | DerivedLimit | PointExclusion | None]) -> Array:
    """Six rows: the observed values, and the five expected ones. For one tested value they are p-values."""
    rows = np.full((6, len(results)), np.nan)
    for column, result in enumerate(results):
        if shown := result.cls or result if isinstance(result, LimitResult) else result:
            # The first of a lower limit's expected values belong to the POI's largest.
            missing = [np.nan if _side(shown) == "lower" else _FAR] * 2 + [_FAR] * 3
            expected = [
                m if e is None else e for e, m in zip(shown.expected or [np.nan] * 5, missing, strict=True)
            ]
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
    first, quantity = _comparable(results), chosen_quantity(request, results)
    numbers = _numbers([each and _in_quantity(each, quantity) for each in results])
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
    is_signed = bool((numbers < 0).any())
    log = not is_signed and spans_factor(expected[2][(expected[2] > 0) & (expected[2] < _FAR)], 20)
    end = _end_before_unbounded(numbers)
    across = Axis(
        _limit_label(request, results, quantity), log=log, low=None if log or is_signed else 0, high=end
    )
    return single(Panel(across, Axis(names=names), layers, legend="above", margin=margin))


def _rule_name(result: LimitResult) -> str:
    return r"$\mathrm{CL_{s+b}}$" if result.rule == "clsb" else r"$\mathrm{CL_s}$"


def _limit_label(
    request: PlotRequest,
    results: Sequence[LimitResult | None],
    quantity: str | None,
    symbol: str | None = None,
) -> str:
    result = next(filter(None, results))
    if result.cls:
        return f"{_rule_name(result)} at {request.symbol(result.poi)} = {result.cls.at:g}"
    level = "credible" if result.method == "bayes" else "CL"
    sides = {_side(_in_quantity(each, quantity)) for each in results if each}
    kind = f"{sides.pop()} limit" if len(sides) == 1 else "limit"
    return f"{percent(result.cl)} {level} {kind} on {symbol or request.symbol(quantity or result.poi)}"
