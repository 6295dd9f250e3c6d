"""Integrals over bins: Gauss–Legendre quadrature on pieces of them, and parts of closed forms."""

import math
from collections.abc import Iterable, Mapping
from functools import cache, reduce
from typing import Any

import numpy as np

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual, linear, value_of

# An array for each observable, by its name.
ByObservable = Mapping[str, Array]
# The range of each observable, in the order of the data.
Windows = Mapping[str, tuple[float, float]]
# Below this size of its argument, the closed forms of exprel's derivatives cancel and a series takes over.
_SERIES_BELOW = 0.02
# Nodes to a panel of an interpolation.
_ORDER = 8


@cache
def gauss_rule(order: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1] (Golub and Welsch, Math. Comp. 23 (1969) 221)."""
    k = np.arange(1, order)
    nodes, vectors = np.linalg.eigh(np.diag(k / np.sqrt(4.0 * k * k - 1), -1))
    return 0.5 * (nodes + 1), np.square(vectors[0])


def crossed(arrays: ByObservable) -> ByObservable:
    """Every combination of the values (rows, n) of some observables, with the last running fastest."""
    if len(arrays) == 1:
        return arrays
    axes = range(1, len(arrays) + 1)
    apart = (np.expand_dims(a, [j for j in axes if j != k]) for k, a in enumerate(arrays.values(), 1))
    return {name: a.reshape(len(a), -1) for name, a in zip(arrays, np.broadcast_arrays(*apart), strict=True)}


def volumes(lengths: ByObservable) -> Array:
    """The product of the lengths (rows, n) in each of their combinations."""
    return reduce(np.multiply, crossed(lengths).values())


def side_by_side(arrays: Iterable[Array]) -> Array:
    """Arrays (rows, n) joined along their second axis. One with a single row serves all."""
    arrays = list(arrays)
    rows = max(map(len, arrays))
    return np.concatenate([np.broadcast_to(each, (rows, each.shape[1])) for each in arrays], axis=1)


class Pieces:
    """Each observable's bins, cut at its `knots` (rows, K). All rows have as many pieces, some empty."""

    def __init__(self, edges: ByObservable, knots: ByObservable) -> None:
        self.cuts: dict[str, Array] = {}
        self._first_of_bin = {}
        for name, inner in knots.items():
            low, high = edges[name][0], edges[name][-1]
            inner = np.clip(np.nan_to_num(inner[:, ((inner > low) & (inner < high)).any(axis=0)]), low, high)
            cuts = side_by_side([edges[name][None], inner])
            order = np.argsort(cuts, axis=1, kind="stable")
            self.cuts[name] = np.take_along_axis(cuts, order, axis=1)
            self._first_of_bin[name] = np.nonzero(order < len(edges[name]) - 1)[1].reshape(len(cuts), 1, -1)

    def rule(self, order: int) -> tuple[ByObservable, Array]:
        """Nodes and weights, each (rows, nodes), with `order` nodes to a piece in each observable."""
        places, shares = gauss_rule(order)
        nodes, weights = {}, {}
        for name, cuts in self.cuts.items():
            lengths = np.diff(cuts)[..., None]
            nodes[name] = (cuts[:, :-1, None] + lengths * places).reshape(len(cuts), -1)
            weights[name] = (lengths * shares).reshape(len(cuts), -1)
        return crossed(nodes), volumes(weights)

    def in_bins(self, terms: Any, order: int) -> Any:
        """The sums (rows, bins) of terms at the nodes of `rule`."""

        def add_up(array: Array) -> Array:
            rows = max(len(array), *map(len, self.cuts.values()))
            array = np.broadcast_to(array, (rows, array.shape[1]))
            # Each pass sums along the last axis and then moves it to the front.
            for name, cuts in reversed(self.cuts.items()):
                offsets = np.arange(0, array.size, order * (cuts.shape[1] - 1)).reshape(rows, -1, 1)
                starts = order * self._first_of_bin[name] + offsets
                array = np.add.reduceat(array.ravel(), starts.ravel()).reshape(starts.shape).mT
            return array.reshape(rows, -1)

        return linear(add_up, terms)


def panels(low: float, high: float, count: int) -> Array:
    """Even knots (1, K), and where the window spans a large ratio geometric ones as well."""
    spacings = (np.linspace, np.geomspace) if 0 < 3 * low < high else (np.linspace,)
    return side_by_side(spacing(low, high, count + 1)[None] for spacing in spacings)


def in_rows(number: Any, size: tuple[int, ...]) -> Any:
    """From (rows, events) to (rows·events, 1). A single value stays one."""
    if value_of(number).size == 1:
        return number
    return linear(lambda each: np.broadcast_to(each, size).reshape(-1, 1), number)


def in_grid(number: Any, size: tuple[int, ...]) -> Any:
    """And back."""
    return linear(lambda each: np.broadcast_to(each, (size[0] * size[1], 1)).reshape(size), number)


def nodes_between(cuts: Array) -> Array:
    """The places (1, nodes) at which `between_nodes` needs a function."""
    return (cuts[:-1, None] + np.diff(cuts)[:, None] * gauss_rule(_ORDER)[0]).reshape(1, -1)


def between_nodes(cuts: Array, known: Any, places: Array) -> Any:
    """A function at some places (rows, N), by a polynomial through its `known` values in each panel."""
    panel = np.searchsorted(cuts[1:-1], places)
    t = (places - cuts[panel]) / np.diff(cuts)[panel] - 0.5
    to_powers = np.linalg.inv(np.vander(gauss_rule(_ORDER)[0] - 0.5))

    def interpolated(table: Array) -> Array:
        total = np.zeros(1)
        for coefficients in np.moveaxis(table.reshape(len(table), -1, _ORDER) @ to_powers.T, 2, 0):
            total = total * t + np.take_along_axis(coefficients, panel, axis=1)
        return total

    return linear(interpolated, known)


def differences(array: Array) -> Array:
    """From values at the edges to the change across each bin."""
    return array[:, 1:] - array[:, :-1]


def exprel(number: Any) -> Any:
    """(eᵘ − 1)/u, which is 1 at 0."""
    u = value_of(number)
    small = np.abs(u) < _SERIES_BELOW
    safe = np.where(small, 1.0, u)
    is_dual = isinstance(number, Dual)
    # The k-th derivative is ∫ tᵏ·exp(u·t) dt over [0, 1].
    derivatives = [np.expm1(safe) / safe]
    for k in range(1, 1 + is_dual + (is_dual and number.curved)):
        derivatives.append((np.exp(safe) - k * derivatives[-1]) / safe)
    if small.any():
        for k, closed in enumerate(derivatives):
            series = [1 / (math.factorial(power) * (power + k + 1)) for power in range(6, -1, -1)]
            derivatives[k] = np.where(small, np.polyval(series, u), closed)
    return number.chain(*derivatives) if is_dual else derivatives[0]


def inside(low: float, high: float, count: int) -> Array:
    """Even places from just inside one end to just inside the other, where an integrable pole is finite."""
    return low + (high - low) * np.linspace(1e-9, 1 - 1e-9, count)
