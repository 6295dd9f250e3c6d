"""Profile-likelihood scans, their contours, and posteriors."""

import numpy as np

from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.document.results.profile import ProfileResult
from hepstat_cli.numerics.tails import normal_quantile
from hepstat_cli.report.pieces import pieces, pieces_in_words
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, single
from hepstat_cli.report.plots.colours import BLUE, GREY, stroke
from hepstat_cli.report.plots.derived import chosen_quantity, converted, quantity_axis
from hepstat_cli.report.plots.layers import Band, Curve, Dash, Guide, Layer, Markers, floats
from hepstat_cli.report.plots.subject import PlotRequest, require, three_digits, value_text
from hepstat_cli.report.rounding import percent
from hepstat_cli.report.tables.profile import scanned
from hepstat_cli.syntax.ranges import is_logarithmic

_DASHES: tuple[Dash, ...] = ("-", "--", ":", "-.")


def scan(request: PlotRequest) -> Chart:
    """−2 Δln L along one parameter."""
    curves: list[Layer] = []
    ends: list[Layer] = []
    levels: dict[float, float] = {}
    for series in request.series:
        result = series.result(ProfileResult)
        require(len(result.parameters) == 1, "the profile is of two parameters")
        (best,), name = result.best_fit, request.symbol(result.parameters[0])
        if result.method in ("exact", "toys"):
            # Calibrated intervals end at no common height.
            ends += [
                Guide(x=end, text=percent(each.cl), colour=GREY)
                for each in result.intervals
                for piece in pieces(each)
                for end in piece
                if end not in (None, result.grid[0], result.grid[-1])
            ]
        else:
            levels |= {each.cl: normal_quantile((1 + each.cl) / 2) ** 2 for each in result.intervals}
        points = scanned(result)
        x, y = floats(points).T  # type: ignore[arg-type]
        for k, (member, heights) in enumerate((result.members or {}).items()):
            dash, own = _DASHES[1 + k % 3], np.array(heights, dtype=float)
            curves.append(Curve(x, own, dash=dash, label=series.named(member), colour=GREY))
        log = is_logarithmic(x.tolist())
        # The grid need not hold the best fit, and would then miss the bottom of the curve.
        if x.min() < best < x.max():
            at = int(np.searchsorted(x, best))
            x, y = np.insert(x, at, best), np.insert(y, at, 0)
        label = ": ".join(filter(None, [series.label, _interval_text(result, name)]))
        curves.insert(0, Curve(x, y, label=label, colour=series.colour, width=1.8))
    guides = [Guide(y=level, text=percent(cl), colour=GREY) for cl, level in levels.items()]
    highest = max(np.nanmax(curve.outline()[1], initial=0) for curve in curves)
    top = max(levels.values(), default=4)
    up = Axis("−2 Δln L", low=0, high=max(min(highest, 2.5 * top), 1.5 * top))
    return single(Panel(Axis(name, log, tight=True), up, [*guides, *ends, *curves], legend="middle"))


def contour(request: PlotRequest) -> Chart:
    """Confidence regions of two parameters."""
    layers: list[Layer] = []
    first = request.series[0].result(ProfileResult)
    for series in request.series:
        result = series.result(ProfileResult)
        require(len(result.parameters) == 2, "the profile is of one parameter")
        require(result.parameters == first.parameters, "the profiles are of different parameters")
        colour = series.colour if len(request.series) > 1 else BLUE
        x, y, label = result.best_fit[:1], result.best_fit[1:], series.named("Best fit")
        drawn: list[Layer] = [Markers(x, y, marker="*", size=9, colour=series.colour, label=label)]
        for number, each in enumerate(result.contours):
            label = f"{percent(each.cl)} CL" if series.number == 0 else ""
            dash = _DASHES[number % len(_DASHES)]
            drawn.append(Curve.of_lines(each.lines, dash, width=1.8, label=label, colour=colour))
        layers = drawn[::-1] + layers
    logs = (isinstance(axis, list) and is_logarithmic(axis) for axis in first.grid)
    across, up = (Axis(request.symbol(name), log) for name, log in zip(first.parameters, logs, strict=True))
    return single(Panel(across, up, layers))


def posterior(request: PlotRequest) -> Chart:
    """The posterior density under each prior, with its limit."""
    results = [series.result(LimitResult) for series in request.series]
    quantity = chosen_quantity(request, results)
    layers: list[Layer] = []
    marks: list[float] = []
    for series, result in zip(request.series, results, strict=True):
        for each in require(result.bayes, "the limit is not Bayesian").posteriors:
            colour, is_first, end = stroke(len(layers) // 2), not layers, each.upper_limit
            values = np.union1d(each.values, [end])
            values = values[values <= end + 0.8 * (end - values[0])]
            x, density = converted(result, quantity, values), np.interp(values, each.values, each.density)
            if quantity:
                step = 1e-6 * end
                density *= step / np.abs(converted(result, quantity, values + step) - x)
            limit, edge, inside = x[values == end][0], density[values == end][0], values <= end
            marks += [limit, converted(result, quantity, floats([each.median]))[0]]
            label = series.named(f"Prior {each.prior}: limit {three_digits(limit)}")
            layers[:0] = [
                Curve([limit] * 2, [0, edge], colour=colour, dash="--", width=1.1),
                Curve(x, density, colour=colour, label=label),
            ]
            if is_first:
                label = f"{percent(result.cl)} credible"
                shade = Band(x[inside], 0 * x[inside], density[inside], colour=BLUE, opacity=0.3, label=label)
    name = request.symbol(quantity or result.poi)
    across = quantity_axis(name, floats(marks), layers) if quantity else Axis(name, tight=True)
    return single(Panel(across, Axis("Posterior density", low=0), [shade, *layers]))


def _interval_text(result: ProfileResult, name: str) -> str:
    (best,), first = result.best_fit, next(iter(result.intervals), None)
    if first is None or first.lower is None or first.upper is None:
        return f"{name} = {three_digits(best)}"
    level = "" if abs(first.cl - 0.6827) < 0.003 else f" ({percent(first.cl)} CL)"
    if first.gaps:
        return f"{name} from {pieces_in_words(first)}{level}"
    return f"{name} = {value_text(best, first.upper - best, best - first.lower)}{level}"
