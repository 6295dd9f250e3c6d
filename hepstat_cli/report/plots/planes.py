"""The excluded region of a plane."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.exclusion import ExclusionResult
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.contours import Surface, interpolated
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, single
from hepstat_cli.report.plots.colours import BLACK, GREY, PALE, RED, YELLOW
from hepstat_cli.report.plots.layers import Area, Curve, Dash, Layer, Markers, floats
from hepstat_cli.report.plots.subject import PlotRequest, Series, require
from hepstat_cli.report.rounding import percent
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.ranges import logarithmic_axes

# Of the plane in which a forbidden region is traced: nodes along each value.
_LATTICE = 301


class _Plane:
    """One document's points and contours. Those are traced as for HEPData, then moved to the axes."""

    def __init__(self, series: Series, result: ExclusionResult, logs: Sequence[bool]) -> None:
        self._series, self.points = series, series.coordinates
        require(len(np.unique(self.points, axis=0)) == len(self.points), "several points lie at one place")
        if (self.points[:, np.array(logs)] <= 0).any():
            raise UsageError("a logarithmic axis needs points at positive values", place=option("log"))
        spread = (self.points - self.points[0]) / np.maximum(np.ptp(self.points, axis=0), 1e-300)
        require(np.linalg.matrix_rank(spread, 1e-9) == 2, "the points lie on a line")
        # If the points vary in more than two values, the document has no contours.
        self._own = result.axes if len(result.axes) == 2 else None
        self._places = np.array([each.coordinates for each in result.points]) if self._own else self.points

    def surface(self, margins: Array) -> Surface | None:
        if np.isnan(margins).all():
            return None
        return interpolated(self._places, margins, logarithmic_axes(self._places.tolist()))

    def drawn(self, places: Array) -> Array:
        """From the plane of the surface to the numbers on the axes."""
        if not self._own:
            return places
        first = self._series.document.points[0].values
        constants = {name: np.array([value]) for name, value in first.items() if not isinstance(value, str)}
        return self._series.placed(constants | dict(zip(self._own, places.T, strict=True)))

    def border(
        self, margins: Sequence[Array], label: str, colour: str, dash: Dash, width: float
    ) -> list[Layer]:
        surfaces = [each for each in map(self.surface, margins) if each]
        lines = [self.drawn(np.array(line)).tolist() for each in surfaces for line in each.lines(0.0)]
        return [Curve.of_lines(lines, dash, width=width, label=label, colour=colour)] * bool(surfaces)

    def band(self, wider: Array, narrower: Array) -> list[Layer]:
        outer, inner = self.surface(wider), self.surface(narrower)
        if not outer or not inner:
            return []
        rings = [*outer.rings(0.0), *(ring[::-1] for ring in inner.rings(0.0))]
        return [Area(list(map(self.drawn, rings)), label="Expected ±1σ", colour=YELLOW)]


def exclusion(request: PlotRequest) -> Chart:
    """Where the limit lies below the prediction, with the expected band and any kinematic edge."""
    layers: list[Layer] = []
    first, alone = request.series[0], len(request.series) == 1
    for series in request.series:
        series.require_axes(2)
        has_exclusion = "exclusion" in series.document.results.stored
        require(has_exclusion, "nothing says what is excluded", f"add {option('cross_sections')}")
        result, cl = series.result(ExclusionResult), first.result(ExclusionResult).cl
        require(
            (list(series.axes), result.cl) == (list(first.axes), cl), "the axes or confidence levels differ"
        )
        logs = plane_logs(request)
        plane = _Plane(series, result, logs)
        pairs = zip(result.points, series.at_points(LimitResult), strict=True)
        observed, *expected = np.array([point.margins(limit) for point, limit in pairs]).T
        red, black = (RED, BLACK) if alone else (series.colour, series.colour)
        drawn: list[Layer] = []
        if alone:
            drawn += plane.band(expected[1], expected[3])
            drawn += _markers(plane.points, expected[2] if np.isnan(observed).all() else observed)
        drawn += plane.border([expected[2]], series.named("Expected"), black, "--", 1.6)
        if result.theory_up and alone:
            varied = observed + np.transpose([point.theory_shifts() for point in result.points])
            drawn += plane.border(list(varied), f"{series.observed} ±1σ theory", red, ":", 1.2)
        layers = drawn + plane.border([observed], series.named("Observed"), red, "-", 2.2) + layers
    edges = [
        layer for k, each in enumerate(request.forbidden) for layer in _forbidden(first, each, logs, k == 0)
    ]
    x, y = (Axis(request.symbol(name), log, tight=True) for name, log in zip(first.axes, logs, strict=True))
    return single(Panel(x, y, [*edges, *layers], [f"Limits at {percent(cl)} CL"]))


def plane_logs(request: PlotRequest) -> list[bool]:
    """Which axes of a plane are logarithmic: as asked, or else those along which the points lie so."""
    if request.log is not None:
        return [name in request.log for name in "xy"]
    return logarithmic_axes(request.series[0].coordinates.tolist())


def _markers(points: Array, margins: Array) -> list[Layer]:
    size = 2.6 if len(points) < 500 else 1.2
    return [
        Markers(points[chosen, 0], points[chosen, 1], colour=GREY, size=size, hollow=not label, label=label)
        for chosen, label in ((~(margins > 0), ""), (margins > 0, "Excluded points"))
        if chosen.any()
    ]


def _forbidden(series: Series, excess: Formula, logs: Sequence[bool], labelled: bool) -> list[Layer]:
    """Where `excess` is positive: traced in the plane of the points' own values, then moved to the axes."""
    values = {
        name: floats([float(p.values[name]) for p in series.document.points])
        for name in series.value_names(excess)
    }
    varying = [name for name, each in values.items() if np.ptp(each) > 0]
    require(len(varying) == 2, f"{option('forbidden')} and the axes must depend on two values of the points")
    grids = []
    for own in (values[name] for name in varying):
        # Far enough to fill the frame, but not through zero, where a ratio would change its sign.
        low, high = own.min() - 2 * np.ptp(own), own.max() + 2 * np.ptp(own)
        least = max(low, 1e-3 * own.min()) if own.min() > 0 else low
        near_zero = np.geomspace(least, high, 50) if least > 0 else np.zeros(0)
        grids.append(np.union1d(np.linspace(least, high, _LATTICE), near_zero))

    def at(first: Array, second: Array) -> dict[str, Array]:
        return {name: own[:1] for name, own in values.items()} | dict(
            zip(varying, (first, second), strict=True)
        )

    def placed(path: Array) -> Array:
        found = series.placed(at(*np.transpose(path)))
        least, most = series.coordinates.min(axis=0), series.coordinates.max(axis=0)
        # Renderers fill a shape wrongly if a corner lies very far beyond the frame.
        far = 100 * (most - least)
        clipped: Array = np.clip(np.nan_to_num(found), np.where(logs, 1e-3 * least, least - far), most + far)
        return clipped

    heights = excess(at(grids[0][:, None], grids[1])) + np.zeros((len(grids[0]), len(grids[1])))
    surface = Surface(grids[0], grids[1], heights)
    lines = [placed(np.array(line)).tolist() for line in surface.lines(0.0)]
    label = "Kinematically forbidden" * labelled
    return [
        Area(list(map(placed, surface.rings(0.0))), label=label, colour=PALE, ranged=False),
        Curve.of_lines(lines, "-.", width=1.0, colour=GREY, ranged=False),
    ]
