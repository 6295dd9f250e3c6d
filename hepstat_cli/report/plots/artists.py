"""Layers and labels, drawn with matplotlib, which reads anything between two dollars as mathematics."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.mathtext import MathTextParser
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.labels import MathList, plain, written
from hepstat_cli.report.plots.layers import (
    Area,
    Band,
    Bars,
    Curve,
    Guide,
    Layer,
    Markers,
    Matrix,
    Plotted,
    Span,
    floats,
)
from hepstat_cli.report.table import Label
from hepstat_cli.report.tex import formula_tex

# Beyond this size a matrix has no room for its numbers.
_MOST_NUMBERED = 16


def draw_layer(axes: Axes, layer: Layer, order: float) -> Any:
    """Draw it, and return its handle for the legend. The axes already have their limits."""
    style: dict[str, Any] = {"color": layer.colour, "zorder": order}
    match layer:
        case Curve():
            style |= {"linestyle": layer.dash, "linewidth": layer.width, "markersize": 3.5}
            return axes.plot(floats(layer.x), floats(layer.y), marker="o" if layer.marked else "", **style)[0]
        case Band():
            return _band(axes, layer, order)
        case Markers():
            return _markers(axes, layer, style)
        case Bars():
            return _bars(axes, layer, order)
        case Guide():
            return _guide(axes, layer, style)
        case Span():
            for low, high in layer.stretches:
                # The stretch of a single point has no width.
                axes.axvspan(low, high, linewidth=6 * (low == high), **style)
            return _swatch(layer.colour)
        case Area():
            return _area(axes, layer, order)
        case Matrix():
            return _matrix(axes, layer)
    raise TypeError(layer)


def _clipped(numbers: Plotted, ends: tuple[float, float]) -> Array:
    """Renderers fill a shape wrongly if a corner lies very far beyond the frame."""
    return np.minimum(floats(numbers), max(ends) + 100 * abs(ends[1] - ends[0]))


def _paint(colour: str, hollow: bool) -> dict[str, Any]:
    return {"facecolor": "none" if hollow else colour, "edgecolor": colour if hollow else "none"}


def _band(axes: Axes, layer: Band, order: float) -> PolyCollection:
    fill = axes.fill_betweenx if layer.upright else axes.fill_between
    ends = axes.get_xlim() if layer.upright else axes.get_ylim()
    low, high = _clipped(layer.low, ends), _clipped(layer.high, ends)
    paint = _paint(layer.colour, layer.hatched)
    paint.update(hatch="/////" if layer.hatched else None, linewidth=0)
    return fill(floats(layer.at), low, high, alpha=layer.opacity, zorder=order, **paint)


def _area(axes: Axes, layer: Area, order: float) -> Patch | None:
    if not layer.rings:
        return None
    path = Path.make_compound_path(*(Path(ring, closed=True) for ring in layer.rings))
    axes.add_patch(PathPatch(path, alpha=layer.opacity, zorder=order, **_paint(layer.colour, False)))
    return _swatch(layer.colour, layer.opacity)


def _swatch(colour: str, opacity: float | None = None) -> Patch:
    """With a border, since the legend may itself lie on that colour."""
    return Patch(facecolor=colour, alpha=opacity, edgecolor="grey", linewidth=0.5)


def _markers(axes: Axes, layer: Markers, style: dict[str, Any]) -> Any:
    across, up = (
        errors and np.abs(np.nan_to_num([floats(side) for side in errors]))
        for errors in (layer.x_errors, layer.y_errors)
    )
    face = "white" if layer.hollow else layer.colour
    style |= {"fmt": layer.marker, "markersize": layer.size, "markerfacecolor": face, "markeredgewidth": 0.9}
    bar = min(1.2, layer.size / 3)
    return axes.errorbar(floats(layer.x), floats(layer.y), up, across, elinewidth=bar, **style)


def _bars(axes: Axes, layer: Bars, order: float) -> Patch:
    starts, ends = (_clipped(side, axes.get_xlim()) for side in (layer.start, layer.end))
    boxes = [
        [(start, row - 0.36), (end, row - 0.36), (end, row + 0.36), (start, row + 0.36)]
        for row, (start, end) in enumerate(zip(starts, ends, strict=True))
        if np.isfinite(start + end)
    ]
    paint = _paint(layer.colour, layer.hollow)
    axes.add_collection(PolyCollection(boxes, zorder=order, **paint), autolim=False)
    return Patch(**paint)


def _guide(axes: Axes, layer: Guide, style: dict[str, Any]) -> Any:
    line: dict[str, Any] = style | {"linestyle": layer.dash, "linewidth": layer.width}
    if layer.y is None:
        return axes.axvline(layer.x or 0, **line)
    if layer.text and min(axes.get_ylim()) <= layer.y <= max(axes.get_ylim()):
        place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center", "fontsize": "small"}
        axes.text(1.012, layer.y, mathtext(layer.text), color=layer.colour, **place)
    return axes.axhline(layer.y, **line)


def _matrix(axes: Axes, layer: Matrix) -> None:
    edges = np.arange(len(layer.values) + 1) - 0.5
    mesh = axes.pcolormesh(edges, edges, layer.values, cmap="RdBu_r", vmin=-1, vmax=1)
    mesh.set_edgecolor("face")
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=layer.label)
    axes.tick_params(length=0)
    if len(layer.values) <= _MOST_NUMBERED:
        size = 10 if len(layer.values) < 9 else 7
        for (row, column), value in np.ndenumerate(layer.values):
            text = f"{value:z.2f}".replace("-", "−")
            ink = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize=size, color=ink)


@cache
def mathtext(label: str) -> str:
    """A label as matplotlib's mathtext, or as Unicode text if matplotlib cannot set its mathematics."""
    try:
        return written(Label(label), _text, _mathematics)
    except (ValueError, RecursionError):
        return _text(plain(Label(label)))


def _mathematics(formula: MathList) -> str:
    tex = f"${formula_tex(formula, unicode=True)}$"
    MathTextParser("path").parse(tex)
    return tex


def _text(text: str) -> str:
    # A backslash cannot be escaped, and would itself escape a dollar after it.
    return text.replace("\\", "∖").replace("$", r"\$")
