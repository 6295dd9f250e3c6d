"""A chart drawn with characters, for a terminal. Curves are Braille dots, eight to a character."""

import math
import textwrap
from collections.abc import Iterator

import numpy as np

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.labels import plain
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, Scale, scales_of, traced
from hepstat_cli.report.plots.layers import (
    Area,
    Band,
    Bars,
    Curve,
    Guide,
    Layer,
    Markers,
    Matrix,
    Span,
    floats,
)
from hepstat_cli.report.table import Label

_HEIGHT, _SMALL_HEIGHT = 16, 5
_BRAILLE = 0x2800
# By column and row within a character.
_DOTS = np.array([[1, 2, 4, 64], [8, 16, 32, 128]])
_SHADES, _MARKERS, _STROKES = "░▒▓█▚▞▤▥▦▧▨", "●○◆◇■□▲△", "+x*#o~=%"


def drawing(chart: Chart, width: int) -> str:
    """The panels one under another, `width` characters wide."""
    blocks = [_words(chart.title)] if chart.title else []
    for frame in chart.frames:
        x = scales_of(frame.main)[0]
        lines = _panel(frame.main, x, width, _HEIGHT, with_x_axis=not frame.below)
        if frame.below:
            lines += _panel(frame.below, x, width, _SMALL_HEIGHT)
        if frame.beside:
            lines += ["", *_panel(frame.beside, scales_of(frame.beside)[0], width, _HEIGHT)]
        blocks.append("\n".join(line.rstrip() for line in lines))
    return "\n\n".join(blocks) + "\n"


class _Canvas:
    def __init__(self, x: Scale, y: Scale, width: int, height: int) -> None:
        self.x, self.y, self.width, self.height = x, y, width, height
        self.cells = np.full((height, width), " ")
        self.colours: dict[str, dict[str, int]] = {}

    def draw(self, layer: Layer, leading: str) -> str:
        """Draw it over what is there, and return its symbol. Only curves of the `leading` colour are dots."""
        match layer:
            case Curve() if layer.width < 0.8:
                return ""
            case Curve() if layer.colour != leading:
                symbol = self.symbol(_STROKES, layer.colour + layer.dash)
                return self.stamp(self.trace(layer.outline()), symbol)
            case Curve():
                return self.dot(self.trace(layer.outline()), layer.dash != "-")
            case Markers():
                self.stamp(self.trace(layer.outline()), "─" if layer.x_errors else "│")
                centres = np.array([self.x.fractions(layer.x), self.y.fractions(layer.y)])
                return self.stamp(centres, self.symbol(_MARKERS, f"{layer.colour}{layer.hollow}"))
            case Band(hatched=False):
                return self.stamp(self.area(layer), self.symbol(_SHADES, layer.colour))
            case Span():
                ends = self.x.fractions(np.ravel(layer.stretches))
                across, up = self.middles()
                return self.stamp(np.array([across, up])[:, np.searchsorted(ends, across) % 2 == 1], "·")
            case Area():
                return self.stamp(self.within(layer), self.symbol(_SHADES, layer.colour))
            case Bars(hollow=False):
                return self.stamp(self.trace(layer.outline()), self.symbol(_SHADES, layer.colour))
            case Guide():
                along = np.linspace(0, 1, 2 * self.width)
                if layer.y is None:
                    return self.stamp(np.array([0 * along + self.x.fractions([layer.x]), along]), "┊")
                level = np.array([along, 0 * along + self.y.fractions([layer.y])])
                return self.stamp(level, "╌" if layer.dash == "-." else "┈")
        return ""

    def symbol(self, symbols: str, colour: str) -> str:
        """The character that stands for a colour: one of `symbols`, handed out in turn."""
        seen = self.colours.setdefault(symbols, {})
        return symbols[seen.setdefault(colour, len(seen)) % len(symbols)]

    def trace(self, path: Array) -> Array:
        return traced(path, self.x, self.y, min(2 * self.width, max(200_000 // max(path.shape[1], 1), 2)))

    def area(self, band: Band) -> Array:
        """The middles of the characters that a band covers."""
        along, over = (self.y, self.x) if band.upright else (self.x, self.y)
        sizes = (self.height, self.width) if band.upright else (self.width, self.height)
        at, heights = ((np.arange(size) + 0.5) / size for size in sizes)
        places = along.fractions(band.at)
        order = np.argsort(places, kind="stable")
        low, high = (
            np.interp(at, places[order], over.fractions(side)[order], np.nan, np.nan)
            for side in (band.low, band.high)
        )
        first, second = np.nonzero((low[:, None] <= heights) & (heights < high[:, None]))
        return np.array([heights[second], at[first]] if band.upright else [at[first], heights[second]])

    def middles(self) -> Array:
        """The middle of every character."""
        sides = ((np.arange(size) + 0.5) / size for size in (self.width, self.height))
        return np.reshape(np.meshgrid(*sides), (2, -1))

    def within(self, area: Area) -> Array:
        """The middles of the characters that have an odd number of its borders to their right."""
        (path_x, path_y), middles = area.outline(), self.middles()
        (x, y), (across, up) = (self.x.fractions(path_x), self.y.fractions(path_y)), middles[:, :, None]
        with np.errstate(all="ignore"):
            crossing = x[:-1] + (up - y[:-1]) * np.diff(x) / np.diff(y)
        is_crossed = ((y[:-1] > up) != (y[1:] > up)) & (crossing > across)
        return middles[:, is_crossed.sum(axis=1) % 2 == 1]

    def pixels(self, points: Array) -> tuple[np.ndarray, np.ndarray]:
        across, up = points[:, ((points > -1e-9) & (points < 1 + 1e-9)).all(axis=0)]
        columns = np.clip(across * 2 * self.width, 0, 2 * self.width - 1).astype(int)
        return columns, np.clip((1 - up) * 4 * self.height, 0, 4 * self.height - 1).astype(int)

    def stamp(self, points: Array, symbol: str) -> str:
        columns, rows = self.pixels(points)
        self.cells[rows // 4, columns // 2] = symbol
        return symbol

    def dot(self, points: Array, dashed: bool) -> str:
        columns, rows = self.pixels(points)
        if dashed:
            columns, rows = columns[columns // 2 % 2 == 0], rows[columns // 2 % 2 == 0]
        bits = np.zeros(self.cells.shape, dtype=int)
        np.bitwise_or.at(bits, (rows // 4, columns // 2), _DOTS[columns % 2, rows % 4])
        for row, column in np.argwhere(bits):
            under = ord(self.cells[row, column]) - _BRAILLE
            self.cells[row, column] = chr(_BRAILLE + (bits[row, column] | (under if 0 <= under < 256 else 0)))
        return "⠒ ⠒" if dashed else "⠒⠒⠒"


def _panel(panel: Panel, x: Scale, width: int, height: int, with_x_axis: bool = True) -> list[str]:
    if isinstance(panel.layers[0], Matrix):
        return _matrix(panel, panel.layers[0], width)
    y = scales_of(panel)[1]
    if panel.y.names is None:
        ticks = {_row(y, tick, height): f"{tick:g}" for tick in _ticks(y, height // 3 + 1)}
        left = dict.fromkeys(range(height), "") | ticks
    else:
        left = {row: _shortened(name, width // 3) for row, name in enumerate(panel.y.names)}
    right = dict(enumerate(map(_words, panel.margin)))
    for guide in panel.layers:
        if isinstance(guide, Guide) and guide.text and 0 <= y.fractions([guide.y])[0] <= 1:
            right[_row(y, guide.y, height)] = _words(guide.text)
    indent = max(8, *map(len, left.values()))
    columns = max(width - indent - 3 - max(map(len, right.values()), default=0), 10)
    canvas = _Canvas(x, y, columns, len(left))
    leading = next((layer.colour for layer in panel.layers[::-1] if isinstance(layer, Curve)), "")
    # Between rows of names there is no room for a line.
    drawn = [each for each in panel.layers if not (panel.y.names and isinstance(each, Guide) and each.y)]
    entries = [(canvas.draw(layer, leading), layer.label) for layer in drawn]
    legend = "   ".join(
        f"{symbol} {_words(label)}".replace(" ", "\0") for symbol, label in entries[::-1] if symbol and label
    )
    lines = [line for note in (*map(_words, panel.notes), legend) for line in textwrap.wrap(note, width)]
    lines = [line.replace("\0", " ") for line in lines] + textwrap.wrap(_words(panel.y.label), width)
    for row, cells in enumerate(canvas.cells):
        edge = "┤" if left[row] else "│"
        lines.append(f"{left[row]:>{indent}} {edge}{''.join(cells)} {right.get(row, '')}")
    return lines + [" " * (indent + 1) + line for line in _x_axis(panel.x, x, columns) if with_x_axis]


def _x_axis(axis: Axis, scale: Scale, width: int) -> Iterator[str]:
    ticks = {tick: f"{tick:g}" for tick in _ticks(scale, width // 10) if tick.is_integer() or not axis.whole}
    if axis.names is not None:
        room = max(width // len(axis.names) - 1, 10)
        ticks = {row: _shortened(name, room) for row, name in enumerate(axis.names)}
    line, numbers = ["─"] * width, ""
    for tick, text in ticks.items():
        column = min(int(scale.fractions([tick])[0] * width), width - 1)
        start = min(max(column + 1 - len(text) // 2, 0), width + 1 - len(text))
        if not numbers or start > len(numbers):
            line[column], numbers = "┬", numbers.ljust(start) + text
    yield from ("└" + "".join(line), numbers)
    yield from (each.rjust(width + 1) for each in textwrap.wrap(_words(axis.label), width))


def _matrix(panel: Panel, matrix: Matrix, width: int) -> list[str]:
    names = [f"{_shortened(name, 20)} {number:>2}" for number, name in enumerate(panel.y.names or (), 1)]
    indent = max(map(len, names))
    fitting = max((width - indent) // 5, 1)
    lines = [f"{matrix.label}, in per cent", *map(_words, panel.notes)]
    for first in range(0, len(names), fitting):
        block = matrix.values[:, first : first + fitting]
        lines += ["", " " * indent + "".join(f"{first + each + 1:>5}" for each in range(block.shape[1]))]
        for name, row in zip(names, block, strict=True):
            lines.append(name.rjust(indent) + "".join(f"{100 * value:z5.0f}" for value in row))
    return lines


def _ticks(scale: Scale, most: int) -> list[float]:
    """Round numbers on the scale."""
    if scale.log and scale.end - scale.start > 2:
        stride = math.ceil((scale.end - scale.start) / most)
        return [10.0**power for power in range(math.ceil(scale.start), math.floor(scale.end) + 1, stride)]
    low, high = scale.limits
    if scale.log and scale.end - scale.start > 0.7:
        powers = range(math.floor(scale.start), math.ceil(scale.end))
        ticks = [factor * 10.0**power for power in powers for factor in (1, 2, 5)]
        return [tick for tick in ticks if low <= tick <= high]
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if (high - low) / (factor * power) <= most + 1)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [step * each for each in range(first, last + 1)]


def _row(scale: Scale, value: float | None, height: int) -> int:
    return int(np.clip((1 - scale.fractions(floats([value]))[0]) * height, 0, height - 1))


def _words(label: str) -> str:
    return plain(Label(label))


def _shortened(label: str, most: int) -> str:
    text = _words(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
