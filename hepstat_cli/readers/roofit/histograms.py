"""Histograms and other tables of numbers, as shapes and as formulas."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.roofit.graph import RooDataset, RooNode, RooVariable
from hepstat_cli.readers.roofit.translation import Observables, Translation, number, refusal
from hepstat_cli.spec.parametric import Shape, ShapeTemplate
from hepstat_cli.syntax.formula import quoted

_MOST_ORDER = 9
# So many numbers fit well within the length of a formula.
_MOST_NUMBERS = 400


def histogram_of(node: RooNode) -> tuple[list[RooNode], list[Array], Array]:
    """What a RooHistPdf or a RooHistFunc takes along each axis, the edges, and its values."""
    data: RooDataset = node.members["_dataHist"]
    taken = node.members["_pdfObsList" if node.is_pdf else "_depList"]
    own = node.members.get("_histObsList") or taken
    by_axis = {axis.name: each for axis, each in zip(own, taken, strict=True)}
    axes = [each for each in data.variables.values() if isinstance(each, RooVariable)]
    if by_axis.keys() != {each.name for each in axes} or len(axes) < len(data.variables):
        raise refusal(node, "its histogram has an axis that is a category, or that it does not use")
    edges = [each.binning.edges() for each in axes]
    values = np.reshape(np.zeros(data.shape) if data.weights is None else data.weights, data.shape)
    if node.is_pdf:
        values = np.maximum(values if node.members.get("_unitNorm") else values / bin_volumes(edges), 0)
    return [by_axis[each.name] for each in axes], edges, values


def bin_volumes(edges: Sequence[Array]) -> Array:
    volumes: Array = np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij"), axis=0)
    return volumes


def histogram_shape(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    """Of a RooHistPdf or a RooHistFunc."""
    taken, edges, values = histogram_of(node)
    if order := int(node.members.get("_intOrder", 0)):
        if len(edges) > 1:
            raise refusal(node, "interpolation is read for histograms of one variable only")
        return spline(taken[0], over, *_interpolated(node, edges[0], values, order))
    return stepped(t, taken, over, edges, values)


def stepped(
    t: Translation, taken: Sequence[RooNode], over: Observables, edges: Sequence[Array], values: Array
) -> Shape | None:
    """The shape with these `values` in bins. Axes that are not observables choose among its rows."""
    own = [k for k, each in enumerate(taken) if each.name in over]
    others = [k for k in range(len(taken)) if k not in own]
    if len(own) != len(over) or any(t.uses(taken[k]) & over.keys() for k in others):
        return None
    if others and len(own) > 1:
        return None
    axes = [*others, *own]
    cut = [within(edges[k], over[taken[k].name]) if k in own else edges[k] for k in axes]
    heights = heights_in([edges[k] for k in axes], values.transpose(axes), cut)
    places = [*t.texts(taken[k] for k in others), *(quoted(taken[k].name) for k in own)]
    shapes: list[Shape] = []
    # f(x, y) is f(y | x) times the sum of f over y.
    for k in reversed(range(len(others), len(axes))):
        contents, name = heights * np.diff(cut[k]), taken[axes[k]].name
        if rows := {f"row{j}": text for j, text in enumerate(places[:k])}:
            table = ShapeTemplate(cut[k].tolist(), heights.ravel().tolist(), [e.tolist() for e in cut[:k]])
            shapes.append(Shape("spline", rows, 0, template=table, of=name))
        else:
            shapes.append(
                Shape("template", template=ShapeTemplate(cut[k].tolist(), contents.tolist()), of=name)
            )
        heights = contents.sum(axis=-1)
    shape = shapes.pop()
    while shapes:
        shape = Shape("conditional", parts=[shapes.pop(), shape])
    return shape


def within(edges: Array, variable: RooVariable) -> Array:
    """The edges inside a variable's range, and its ends."""
    margin = 1e-9 * (variable.high - variable.low)
    inside = edges[(edges > variable.low + margin) & (edges < variable.high - margin)]
    return np.concatenate([[variable.low], inside, [variable.high]])


def heights_in(edges: Sequence[Array], values: Array, finer: Sequence[Array]) -> Array:
    """A histogram's values in finer bins, which are 0 beyond its ends."""
    places = (
        np.searchsorted(e, 0.5 * (f[:-1] + f[1:]), side="right") for e, f in zip(edges, finer, strict=True)
    )
    heights: Array = np.pad(values, 1)[np.ix_(*places)]
    return heights


def spline(variable: RooNode, over: Observables, edges: Array, coefficients: Array) -> Shape | None:
    """The shape that is Σ cₖ·uᵏ in each piece, across which u runs from 0 to 1."""
    if list(over) != [variable.name]:
        return None
    template = ShapeTemplate(edges.tolist(), coefficients.ravel().tolist())
    return Shape("spline", order=coefficients.shape[1] - 1, template=template, of=variable.name)


def kernel_shape(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    """A RooKeysPdf stores its estimate at even points, and joins those by straight lines."""
    table = np.maximum(node.members["_lookupTable"], 0)
    edges = node.members["_lo"] + node.members["_binWidth"] * np.arange(len(table))
    variable = node.members["_x"]
    if variable.name in over and (variable.low < edges[0] or variable.high > node.members["_hi"]):
        raise refusal(node, f"it was made for a narrower range of {variable.name}")
    return spline(variable, over, edges, np.column_stack([table[:-1], np.diff(table)]))


def histogram_formula(node: RooNode, t: Translation) -> str:
    """A RooHistFunc of one variable, such as a yield that is tabulated by mass."""
    taken, edges, values = histogram_of(node)
    if len(taken) > 1:
        raise refusal(node, "a histogram of several variables cannot be part of a formula")
    order = int(node.members.get("_intOrder", 0))
    pieces = _interpolated(node, edges[0], values, order) if order else (edges[0], values[:, None])
    x, low, high = t.text(taken[0]), number(edges[0][0]), number(edges[0][-1])
    return f"where({x} < {low} || {x} > {high}, 0, {piecewise(t, node.name, x, *pieces)})"


def piecewise(t: Translation, name: str, x: str, edges: Array, coefficients: Array) -> str:
    """The formula of a `spline`, which has no value beyond its ends."""

    def between(first: int, last: int, x: str) -> str:
        if (last - first) * (1 + coefficients.shape[1]) <= _MOST_NUMBERS:
            numbers = [*edges[first : last + 1], *coefficients[first:last].ravel()]
            return f"pieces({x}, {last - first}, {', '.join(map(number, numbers))})"
        middle = (first + last) // 2
        cut = number(edges[middle])
        below = t.define(f"{name}_{first}_{middle}", between(first, middle, f"min({x}, {cut})"))
        above = t.define(f"{name}_{middle}_{last}", between(middle, last, f"max({x}, {cut})"))
        return f"where({x} < {cut}, {below}, {above})"

    return between(0, len(coefficients), x)


def _interpolated(node: RooNode, edges: Array, values: Array, order: int) -> tuple[Array, Array]:
    """Between two centres, the polynomial through the nearest ones. The histogram is mirrored at its ends."""
    if node.members.get("_cdfBoundaries") or not 0 < order <= min(_MOST_ORDER, len(values)):
        raise refusal(node, f"its interpolation of order {order} cannot be read")
    centres = 0.5 * (edges[:-1] + edges[1:])
    places = np.concatenate([2 * edges[0] - centres[::-1], centres, 2 * edges[-1] - centres[::-1]])
    heights = np.concatenate([values[::-1], values, values[::-1]])
    cuts = np.concatenate([edges[:1], centres, edges[-1:]])
    nearest = len(values) - 1 - order // 2 + np.arange(len(cuts) - 1)[:, None] + np.arange(order + 1)
    u = (places[nearest] - cuts[:-1, None]) / np.diff(cuts)[:, None]
    return cuts, np.linalg.solve(u[..., None] ** np.arange(order + 1), heights[nearest][..., None])[..., 0]
