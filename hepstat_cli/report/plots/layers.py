"""What can be drawn in a panel, as plain data. artists.py and text.py draw it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.colours import BLACK

# A missing number leaves a gap.
Plotted = Sequence[float | None] | NDArray[Any]
Dash = Literal["-", "--", ":", "-."]


def floats(numbers: Plotted) -> Array:
    """An array, with NaN for each missing number."""
    return np.array(numbers, dtype=float)


def steps(edges: Plotted) -> Array:
    """The x of a histogram's outline; `doubled` gives its y."""
    return doubled(edges)[1:-1]


def doubled(values: Plotted) -> Array:
    """Each value twice."""
    return np.repeat(floats(values), 2)


class Layer(Struct, frozen=True, kw_only=True):
    """It is in the legend if it has a `label`. With `ranged`, the axes' ranges grow to hold it."""

    label: str = ""
    colour: str = BLACK
    ranged: bool = True

    def outline(self) -> Array:
        """The x and the y of a path along it, as two rows."""
        raise NotImplementedError


class Curve(Layer, frozen=True):
    """A line through points, which are shown as dots if `marked`."""

    x: Plotted
    y: Plotted
    dash: Dash = "-"
    width: float = 1.6
    marked: bool = False

    def outline(self) -> Array:
        return np.array([floats(self.x), floats(self.y)])

    @classmethod
    def of_lines(cls, lines: Sequence[Sequence[tuple[float, float]]], dash: Dash, **style: Any) -> "Curve":
        """Several lines as one curve, with gaps between them."""
        points = [point for line in lines for point in (*line, (None, None))]
        return cls([x for x, _ in points], [y for _, y in points], dash, **style)


class Band(Layer, frozen=True):
    """The area from `low` to `high` along `at`, which is x, or y if the band is `upright`."""

    at: Plotted
    low: Plotted
    high: Plotted
    opacity: float = 1.0
    hatched: bool = False
    upright: bool = False

    def outline(self) -> Array:
        at, low, high = np.array([floats(self.at), floats(self.low), floats(self.high)])
        path = np.array([np.r_[at, at[::-1]], np.r_[low, high[::-1]]])
        return path[::-1] if self.upright else path


class Markers(Layer, frozen=True):
    """Points, with error bars given as the sizes (minus, plus)."""

    x: Plotted
    y: Plotted
    x_errors: tuple[Plotted, Plotted] | None = None
    y_errors: tuple[Plotted, Plotted] | None = None
    marker: Literal["o", "s", "x", "*", "D"] = "o"
    size: float = 4.5
    hollow: bool = False

    def outline(self) -> Array:
        x, y = np.array([floats(self.x), floats(self.y)])
        (left, right), (down, up) = (
            np.nan_to_num([floats(side) for side in errors or (0 * x, 0 * x)])
            for errors in (self.x_errors, self.y_errors)
        )
        gap = np.full(len(x), np.nan)
        crosses = [[x - left, x + right, x, x, x, gap], [y, y, y, y - down, y + up, gap]]
        return np.array(crosses).transpose(0, 2, 1).reshape(2, -1)


class Bars(Layer, frozen=True):
    """A horizontal bar in each row of an axis of names."""

    start: Plotted
    end: Plotted
    hollow: bool = False

    def outline(self) -> Array:
        start, end = np.array([floats(self.start), floats(self.end)])
        return np.array([np.c_[start, end, start + np.nan].ravel(), np.repeat(np.arange(len(start)), 3)])


class Guide(Layer, frozen=True):
    """A line across the panel at one `x` or `y`. A horizontal one can have `text` in the margin."""

    x: float | None = None
    y: float | None = None
    text: str = ""
    dash: Dash = "--"
    width: float = 0.9

    def outline(self) -> Array:
        return floats([self.x, self.y])[:, None]


class Span(Layer, frozen=True):
    """Stretches of x, shaded over the panel's whole height."""

    stretches: Sequence[tuple[float, float]]

    def outline(self) -> Array:
        ends = floats(np.ravel(self.stretches))
        return np.array([ends, ends + np.nan])


class Area(Layer, frozen=True):
    """What closed `rings` of (x, y) surround. A ring that runs the other way round cuts a hole."""

    rings: Sequence[Array]
    opacity: float = 1.0

    def outline(self) -> Array:
        gap = np.full((1, 2), np.nan)
        return np.concatenate([gap, *(part for ring in self.rings for part in (ring, gap))]).T


class Matrix(Layer, frozen=True):
    """Numbers from −1 to 1, between two axes of names. `label` names the colour scale."""

    values: Array

    def outline(self) -> Array:
        return np.zeros((2, 0))
