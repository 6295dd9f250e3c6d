"""Two quantities together: the ellipses of an average and of its inputs, or of the POIs of fits."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from hepstat_cli.document.results.combine import CombinedInput, CombineResult
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, PlotFrame
from hepstat_cli.report.plots.colours import BLACK, BLUE, ORANGE, RED
from hepstat_cli.report.plots.forests import tension_note
from hepstat_cli.report.plots.layers import Area, Band, Curve, Guide, Layer, Markers
from hepstat_cli.report.plots.subject import PlotRequest, agreement_note, require
from hepstat_cli.report.tables.fit import by_interest

_ONE_SIGMA, _WIDER = math.erf(math.sqrt(0.5)), 0.95
_INPUT_COLOURS = (BLUE, "#2e7d32", "#832db6", ORANGE, BLACK, "#a96b59", "#00a3a3", "#717581")
# Of so many quantities, each pair gets a frame.
_MOST_PAIRED = 4
# A value, and its errors below and above.
ValueWithErrors = tuple[float, float, float]


def ellipse(first: ValueWithErrors, second: ValueWithErrors, correlation: float, cl: float) -> Array:
    """The points (N, 2) at which χ² has risen by −2 ln(1 − cl), for two degrees of freedom.

    Each side of a quantity has its own error.
    """
    angles, radius = np.linspace(0, 2 * math.pi, 241), math.sqrt(-2 * math.log1p(-cl))
    pulls = radius * np.cos([angles, angles - math.acos(min(max(correlation, -1), 1))])
    pairs = zip((first, second), pulls, strict=True)
    return np.transpose([value + z * np.where(z < 0, below, above) for (value, below, above), z in pairs])


def of_average(request: PlotRequest) -> Chart:
    """An ellipse for each input that measures both quantities, and a band for one that measures only one."""
    result = request.only.result(CombineResult)
    matrix = require(result.correlation, "there is only one observable")
    totals = {each.name: (each.value, each.minus, each.plus) for each in result.observables}
    inputs: dict[str, dict[str | None, CombinedInput]] = {}
    for each in result.inputs:
        inputs.setdefault(each.name, {})[each.observable] = each
    frames = []
    for x, y in _pairs(request, list(totals)):
        both = [own for own in inputs.values() if x in own and y in own]
        rho = matrix[list(totals).index(x)][list(totals).index(y)]
        drawn = _filled(totals[x], totals[y], rho, "Combination", RED)
        layers: list[Layer] = []
        for number, (name, own) in reversed(list(enumerate(inputs.items()))):
            style: dict[str, Any] = {"label": name, "colour": _INPUT_COLOURS[number % len(_INPUT_COLOURS)]}
            if own in both:
                first, second = _measured(own[x]), _measured(own[y])
                # A document from before this was recorded cannot say how the two are correlated.
                if (known := own[x].correlations) is not None:
                    layers.append(Curve(*ellipse(first, second, known[y], _ONE_SIGMA).T, **style))
                across, up = (None if known else ([each[1]], [each[2]]) for each in (first, second))
                style["label"] = "" if known else name
                layers.append(Markers([first[0]], [second[0]], across, up, size=3, **style))
            elif x in own or y in own:
                value, below, above = _measured(own[x] if x in own else own[y])
                centre, least, most = totals[y] if x in own else totals[x]
                ends = [centre - 300 * least, centre + 300 * most]
                sides = [value - below] * 2, [value + above] * 2
                layers.insert(0, Band(ends, *sides, 0.22, upright=x in own, ranged=False, **style))
                reach = [value - below, value + above], [centre] * 2
                # Unseen: it makes the axes hold the band's width, and not its length.
                layers.append(Curve(*(reach if x in own else reach[::-1]), width=0))
        notes = ["Inputs at 68% CL", *agreement_note(result.chi2, result.dof, result.p_value)]
        notes += tension_note(result)
        drawn += _prediction(result, x, y)
        frames.append(
            PlotFrame(Panel(Axis(request.symbol(x)), Axis(request.symbol(y)), [*layers, *drawn], notes))
        )
    return Chart(frames, (5.2, 4.6))


def _prediction(result: CombineResult, x: str, y: str) -> list[Layer]:
    """A point with its errors, or a line if only one of the two is predicted."""
    found = {each.observable: each for each in (result.tension.predictions if result.tension else ())}
    style: dict[str, Any] = {"label": "Prediction", "colour": BLACK}
    if x in found and y in found:
        across, up = (([found[name].minus], [found[name].plus]) for name in (x, y))
        return [Markers([found[x].value], [found[y].value], across, up, marker="D", size=5, **style)]
    first, second = (found[name].value if name in found else None for name in (x, y))
    return [Guide(first, second, width=1.4, **style)] if found.keys() & {x, y} else []


def of_fits(request: PlotRequest) -> Chart:
    """From the Hessian of each fit: pairs of its POIs, or of the parameters asked for."""
    fits = [series.result(FitResult) for series in request.series]
    names = [name for name in by_interest(fits[0]) if name in fits[0].correlation.names]
    if not request.parameters:
        names = [name for name in (fits[0].pois.names if fits[0].pois else ()) if name in names]
    frames = []
    for pair in _pairs(request, names):
        layers: list[Layer] = []
        for series, fit in zip(request.series, fits, strict=True):
            require(
                set(pair) <= set(fit.correlation.names), f"not every fit has errors for {' and '.join(pair)}"
            )
            i, j = map(fit.correlation.names.index, pair)
            first, second = (
                (p.value, p.error or 0, p.error or 0) for p in map(fit.parameters.__getitem__, pair)
            )
            colour = series.colour if len(fits) > 1 else BLUE
            layers[:0] = _filled(first, second, fit.correlation.matrix[i][j], series.label, colour)
        across, up = (Axis(request.symbol(name)) for name in pair)
        frames.append(PlotFrame(Panel(across, up, layers, ["From the Hessian"])))
    return Chart(frames, (5.2, 4.6))


def _pairs(request: PlotRequest, names: list[str]) -> Sequence[tuple[str, str]]:
    chosen = request.leading(names, _MOST_PAIRED)[0] if names else []
    require(len(chosen) <= 2 * _MOST_PAIRED, f"more than {2 * _MOST_PAIRED} quantities make too many pairs")
    return require(list(combinations(chosen, 2)), "it needs two quantities with errors")


def _measured(each: CombinedInput) -> ValueWithErrors:
    return each.value or 0.0, each.minus or 0.0, each.plus or 0.0


def _filled(
    first: ValueWithErrors, second: ValueWithErrors, correlation: float, label: str, colour: str
) -> list[Layer]:
    inner, outer = (ellipse(first, second, correlation, cl) for cl in (_ONE_SIGMA, _WIDER))
    named = f"{label}, " if label else ""
    return [
        Curve(outer[:, 0], outer[:, 1], "--", 1.2, label=f"{named}95% CL", colour=colour),
        Area([inner], 0.45, label=f"{named}68% CL", colour=colour),
        Markers([first[0]], [second[0]], marker="x", size=6, colour=colour),
    ]
