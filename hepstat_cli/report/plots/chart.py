"""A picture as plain data: frames of panels, their axes with their scales, and the user's changes to them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import UsageError, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.labels import split_unit
from hepstat_cli.report.plots.layers import Layer, Plotted, floats

# The most rows whose names stay legible.
MOST_NAMES = 160
_MARGIN = 0.05


class Axis(Struct, frozen=True):
    """An end that is `None` follows the data. `names` label the positions 0, 1, …; on y, from the top."""

    label: str = ""
    log: bool = False
    low: float | None = None
    high: float | None = None
    # No margin beyond the data.
    tight: bool = False
    # Ticks at whole numbers only.
    whole: bool = False
    names: Sequence[str] | None = None


class Panel(Struct, frozen=True):
    """Layers are drawn in order. `notes` go opposite the legend; `margin` has a text right of each row."""

    x: Axis
    y: Axis
    layers: Sequence[Layer]
    notes: Sequence[str] = ()
    legend: Literal["top", "middle", "bottom", "above"] = "top"
    margin: Sequence[str] = ()


class PlotFrame(Struct, frozen=True):
    """A panel, and perhaps a small one that shares an axis with it: below it, or to its right."""

    main: Panel
    below: Panel | None = None
    beside: Panel | None = None


class Stamp(Struct, frozen=True):
    """An experiment's `style`, and its label. Without `experiment`, the style names it."""

    style: str | None = None
    experiment: str | None = None
    status: str = ""
    # In inverse femtobarns, and in TeV.
    luminosity: float | None = None
    energy: float | None = None


class Chart(Struct, frozen=True):
    """`size` is that of each frame, in inches. All text is as in a `Label`: $…$ is mathematics."""

    frames: Sequence[PlotFrame]
    size: tuple[float, float] = (5.4, 4.0)
    title: str = ""
    stamp: Stamp | None = None


def single(panel: Panel) -> Chart:
    """A chart of one panel, as tall as its rows need."""
    if panel.y.names is None:
        return Chart([PlotFrame(panel)])
    return Chart([PlotFrame(panel)], (4.4, rows_height(len(panel.y.names))))


def rows_height(rows: int) -> float:
    """The height in inches of a panel with so many named rows."""
    return min(max(0.25 * rows + 0.3, 1.2), 40.0)


class AxisLook(Struct, frozen=True):
    """Changes to the axis `name`, "x" or "y". `None` keeps what the kind of plot chose."""

    name: str
    label: str | None = None
    unit: str | None = None
    log: bool | None = None
    ends: tuple[float | None, float | None] | None = None

    def apply(self, axis: Axis) -> Axis:
        """The axis, changed."""
        if axis.names is not None and (self.log or self.ends or self.unit):
            raise UsageError(f"this plot's {self.name} axis holds names: it takes no scale, range or unit")
        label = axis.label if self.label is None else self.label
        log = axis.log if self.log is None else self.log
        low, high = self.ends or (None, None)
        if log and any(end is not None and end <= 0 for end in (low, high)):
            advice = f"change them, or add {option('log', 'none')}"
            raise UsageError("a logarithmic axis needs positive ends", advice, option(f"{self.name}lim"))
        if low is None and (axis.low is None or high is None or axis.low < high):
            low = 0 if axis.log and not log and self.name == "y" else axis.low
        if high is None and (axis.high is None or low is None or low < axis.high):
            high = axis.high
        if self.unit:
            label = f"{split_unit(label)[0] if self.label is None else label} [{self.unit}]"
        return replace(axis, label=label, log=log, low=low, high=high)


def restyled(chart: Chart, x: AxisLook, y: AxisLook, notes: Sequence[str], marks: Sequence[Layer]) -> Chart:
    """The chart with the user's changes. Those to y apply to each frame's main panel only."""
    frames = []
    for frame in chart.frames:
        across = x.apply(frame.main.x)
        main = replace(frame.main, x=across, y=y.apply(frame.main.y), notes=[*notes, *frame.main.notes])
        main = replace(main, layers=[*main.layers, *marks])
        frames.append(PlotFrame(main, frame.below and replace(frame.below, x=across), frame.beside))
    return replace(chart, frames=frames)


class Scale(Struct, frozen=True):
    """`start` and `end` are logarithms to base ten on a `log` scale."""

    start: float
    end: float
    log: bool

    @property
    def limits(self) -> tuple[float, float]:
        """The numbers at the two ends."""
        if not self.log:
            return self.start, self.end
        return 10 ** max(self.start, -305), 10 ** min(self.end, 305)

    def fractions(self, numbers: Plotted) -> Array:
        """0 at the start and 1 at the end. What a log scale cannot show lies far before its start."""
        values = floats(numbers)
        positions = np.log10(np.maximum(values, 1e-308)) if self.log else values
        return (positions - self.start) / (self.end - self.start)


def scales_of(panel: Panel) -> tuple[Scale, Scale]:
    """The scales of x and y."""
    gap = np.full((2, 1), np.nan)
    outlines = (part for layer in panel.layers if layer.ranged for part in (layer.outline(), gap))
    x, y = np.concatenate([gap, *outlines], axis=1)
    across = _scale(panel.x, x)
    # What a chosen range of x leaves out does not count for y, but the ends of lines that leave it do.
    if (is_inside := np.abs(across.fractions(x) - 0.5) <= 0.5 + 1e-9).any():
        y = y[is_inside | np.roll(is_inside, 1) | np.roll(is_inside, -1) | np.isnan(x)]
    up = _scale(panel.y, y)
    return across, up if panel.y.names is None else Scale(up.end, up.start, False)


def spans_factor(positive: Array, factor: float) -> bool:
    """Whether the largest value is over `factor` times the smallest, which calls for a logarithmic axis."""
    return len(positive) > 0 and bool(positive.max() > factor * positive.min())


def traced(path: Array, x: Scale, y: Scale, between: int) -> Array:
    """A path as fractions of the panel, with so many points along each of its segments."""
    corners = np.array([x.fractions(path[0]), y.fractions(path[1])])
    shares = np.linspace(0, 1, between, endpoint=False)
    inner = corners[:, :-1, None] + np.diff(corners)[:, :, None] * shares
    points: Array = np.concatenate([inner.reshape(2, -1), corners], axis=1)
    return points[:, np.isfinite(points).all(axis=0)]


def _scale(axis: Axis, values: Array) -> Scale:
    if axis.names is not None:
        return Scale(-0.5, max(len(axis.names), 1) - 0.5, False)
    low, high = (None if end is None or (axis.log and end <= 0) else end for end in (axis.low, axis.high))
    values = values[np.isfinite(values)]
    if axis.log:
        values = np.log10(values[values > 0])
        low, high = (None if end is None else float(np.log10(end)) for end in (low, high))
    least, most = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    start, end = least if low is None else low, most if high is None else high
    margin = (0 if axis.tight else _MARGIN) * (end - start)
    if end - start <= 1e-12 * abs(end):
        start, end = (start, start) if high is None else (end, end)
        margin = 0.5 if axis.log else abs(end) / 2 or 1.0
    end += margin * (high is None or start == end == low)
    return Scale(start - margin * (low is None), end, axis.log)
