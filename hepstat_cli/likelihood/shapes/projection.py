"""A channel of shapes seen along one observable: its data in any bins, and its components as curves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import UsageError
from hepstat_cli.likelihood.shapes.gaps import Gaps, integrals_outside, outside
from hepstat_cli.likelihood.shapes.term import Contribution, ShapeTerm
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.spec.parametric import CountData, EventData

# The even steps of a curve, and those between two knots of a shape.
_STEPS, _STEPS_BETWEEN_KNOTS = 500, 4
# Edges stored in single precision agree to this share of a bin.
_SAME_EDGE = 1e-4


class ComponentValues(Struct, frozen=True):
    """The `values` (S, N) of S components at N places, and their `slopes` (S, P, N) in all P parameters."""

    values: Array
    slopes: Array

    def errors(self, chosen: list[bool], covariance: Array) -> Array:
        """Those of the sum of some components."""
        slopes = self.slopes[chosen].sum(axis=0)
        errors: Array = np.sqrt(np.maximum((slopes * (covariance @ slopes)).sum(axis=0), 0))
        return errors


class Projection:
    """The model at the point `x` along the observable `name`, without what is `left_out` of the others.

    It goes on through the gaps of its own observable.
    """

    def __init__(self, term: ShapeTerm, x: Array, name: str, left_out: Gaps) -> None:
        self._term, self._name, self._left_out = term.refined(x), name, left_out
        self._scope = self._term.scope(x[None], np.zeros(len(x), dtype=bool), 1)
        self._plain = self._term.scope(x[None])

    def in_bins(self, edges: Array) -> ComponentValues:
        """The events of each component."""
        cuts = {k: edges if k == self._name else np.array(ends) for k, ends in self._term.windows.items()}

        def integrals(each: Contribution, a: Any) -> Any:
            return integrals_outside(self._left_out, cuts, lambda own: each.node.integrals_in(own, a))

        return self._values(integrals, len(edges) - 1)

    def at(self, places: Array) -> ComponentValues:
        """The value of each component, in a fit of points."""
        return self._values(lambda each, a: each.node.density_at({self._name: places[None]}, a), len(places))

    def fine_edges(self) -> Array:
        """Close enough together for a smooth curve, even through a narrow peak."""
        low, high = self._term.windows[self._name]
        span, parts = high - low, [np.linspace(low, high, _STEPS + 1)]
        if 0 < low < high / 20:
            parts.append(np.geomspace(low, high, _STEPS // 2))
        for each in self._term.components:
            knots = np.unique(each.node.knots_along(self._name, each.arguments(self._plain)))
            knots = np.clip(knots[np.isfinite(knots)], low, high)
            between = max(min(_STEPS_BETWEEN_KNOTS, _STEPS // max(len(knots), 1)), 1)
            parts.append(np.linspace(knots[:-1], knots[1:], between + 1).ravel())
        # Slivers at the ends take the curve up to them. Thinner ones would hold only rounding errors.
        inner = np.unique(np.clip(np.concatenate(parts), low + 1e-6 * span, high - 1e-6 * span))
        return np.concatenate([[low], inner[np.diff(inner, prepend=low) > 5e-7 * span], [high]])

    @np.errstate(all="ignore")
    def _values(self, shape: Callable[[Contribution, Any], Any], size: int) -> ComponentValues:
        components = self._term.components
        values = np.zeros((len(components), size))
        slopes = np.zeros((len(components), self._scope.x.shape[1], size))
        for number, each in enumerate(components):
            a = each.arguments(self._scope)
            found = Dual.of(each.height(self._scope, a) * shape(each, a))
            values[number] = found.value
            for column, slope in found.first.items():
                slopes[number, column] = slope
        return ComponentValues(values, np.nan_to_num(slopes, posinf=0, neginf=0))


def stored_edges(data: CountData | EventData) -> dict[str, Array]:
    """The edges within which the data cannot be told apart: those of bins, or of Asimov events."""
    if isinstance(data, CountData):
        return {each.name: np.array(each.edges) for each in data.observables}
    return {each.name: np.array(each.panels) for each in data.observables if each.panels}


def lie_among(wanted: Array, edges: Array) -> Any:
    """Which of the `wanted` values are among the edges."""
    return np.abs(wanted - snapped(wanted, edges)) <= _SAME_EDGE * np.diff(edges).min()


def snapped(wanted: Array, edges: Array) -> Array:
    """The nearest edge to each value."""
    nearest: Array = edges[np.searchsorted((edges[:-1] + edges[1:]) / 2, wanted)]
    return nearest


def require_among(wanted: Array, edges: Array, place: str) -> Array:
    """The same, where each value must be an edge."""
    if len(odd := wanted[~lie_among(wanted, edges)]):
        nearest = snapped(odd[:1], edges)[0]
        raise UsageError(f"{odd[0]:g} is no edge of the data's bins", f"the nearest is {nearest:.10g}", place)
    return snapped(wanted, edges)


def data_in_bins(
    data: CountData | EventData, name: str, edges: Array, left_out: Gaps
) -> tuple[Array, Array | None]:
    """Σw in bins of one observable, and Σw² if the data are weighted."""
    columns: Mapping[str, Array]
    if isinstance(data, CountData):
        own = stored_edges(data)
        centres = np.meshgrid(*((each[:-1] + each[1:]) / 2 for each in own.values()), indexing="ij")
        columns = {key: each.ravel() for key, each in zip(own, centres, strict=True)}
        weights, squares = np.array(data.counts), None if data.variances is None else np.array(data.variances)
    else:
        columns = {each.name: np.frombuffer(each.values, "<f8") for each in data.observables}
        weights = np.ones(len(columns[name])) if data.weights is None else np.frombuffer(data.weights, "<f8")
        squares = None if data.weights is None or stored_edges(data) else np.square(weights)
    kept = (edges[0] <= columns[name]) & (columns[name] <= edges[-1])
    for key, stretches in left_out.items():
        kept &= outside(stretches, columns[key])
    places = np.searchsorted(edges[1:-1], columns[name][kept], side="right")

    def summed(each: Array) -> Array:
        return np.bincount(places, each[kept], len(edges) - 1).astype(float)

    return summed(weights), None if squares is None else summed(squares)
