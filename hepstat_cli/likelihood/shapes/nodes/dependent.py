"""f(x | y)·g(y): a shape whose arguments depend on other observables, times a shape of those.

Nodes take a row of arguments for each point of a batch. Here each value of y gets a row of its own.
"""

import copy
from functools import partial
from typing import Any, Self

import numpy as np

from hepstat_cli.errors import InputError, listed
from hepstat_cli.likelihood.shapes.nodes.base import ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.nodes.branches import Branch, MakeNode, outer_product, part_arguments
from hepstat_cli.likelihood.shapes.quadrature import (
    ByObservable,
    Pieces,
    Windows,
    between_nodes,
    crossed,
    in_grid,
    in_rows,
    inside,
    nodes_between,
    panels,
    side_by_side,
)
from hepstat_cli.likelihood.shapes.sampler import Sampler, one_from_each
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual, linear, select, value_of
from hepstat_cli.spec.parametric import Shape
from hepstat_cli.syntax.formula import Formula, quoted

# Events that are drawn together.
_BLOCK = 256
# An area without a closed form is interpolated along y. The panels double until it is this accurate.
_PANELS, _MOST_PANELS, _ACCURATE = 4, 128, 1e-7
_NODES_PER_PIECE = 4


class Dependent(ShapeNode):
    """f(x | y), of unit area for each y. Its roles are the other names in the formulas of its arguments."""

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        own = {each.of for each in shape.walk() if each.of}
        if len(own) != 1 or not own <= windows.keys():
            raise InputError("the first part of a conditional shape needs 'of', with one observable")
        self.name = own.pop()
        self.shape, self.windows = shape, {self.name: windows[self.name]}
        self.inner = make(shape, self.windows)
        self._formulas = {role: Formula(text) for role, text in self.inner.formulas().items()}
        names = dict.fromkeys(name for each in self._formulas.values() for name in each.names)
        self.given = {name: ends for name, ends in windows.items() if name in names}
        self.roles = tuple(name for name in names if name not in windows)
        self.constants = tuple(k for k in self._names_in(self.inner.constants) if k not in windows)
        if self.name in names or self._names_in(self.inner.gridded) & self.given.keys():
            raise InputError(f"the arguments of this shape cannot depend on {listed(self.given)}")
        if self.inner.extra_nodes and len(self.given) > 1:
            raise InputError("a shape that is integrated numerically can depend on one other observable only")
        if any(each.kind == "envelope" for each in shape.walk()):
            raise InputError("an envelope cannot depend on another observable")
        self._panels, self.extra_nodes = _PANELS, 100 * self.inner.extra_nodes

    def formulas(self) -> dict[str, str]:
        return {role: quoted(role) for role in self.roles}

    def given_at(self, y: ByObservable, a: ShapeArguments) -> tuple[ShapeArguments, tuple[int, ...]]:
        """The inner arguments with a row for each of (rows, values of y), and those two numbers."""
        size = np.broadcast_shapes((1, 1), *(np.shape(value_of(each)) for each in (*y.values(), *a.values())))
        values = {role: each({**a, **y}) for role, each in self._formulas.items()}
        arrays = {
            role: each if isinstance(each, Dual) else np.atleast_2d(each) for role, each in values.items()
        }
        return ShapeArguments({role: in_rows(each, size) for role, each in arrays.items()}), size

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        own, size = self.given_at(x, a)
        density = self.inner.density_at({self.name: in_rows(x[self.name], size)}, own)
        if not (self.inner.extra_nodes and self.given):
            return in_grid(density * self.inverse_area(own), size)
        return in_grid(density, size) * self._interpolated(x, a)

    def inverse_area(self, own: ShapeArguments) -> Any:
        """A row of a histogram may be empty."""
        area = self.inner.area(own)
        return 1 / select(value_of(area) == 0, 1.0, area)

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        """Along x, those at a few values of y. Along y, even ones and the edges of any rows."""
        if name != self.name:
            tables = ((each, each.template.rows) for each in self.shape.walk() if each.template)
            rows = [
                e for s, own in tables for k, e in enumerate(own) if s.arguments[f"row{k}"] == quoted(name)
            ]
            return side_by_side([panels(*self.given[name], self._panels), *(np.array([e]) for e in rows)])
        own, size = self.given_at(self._probes(np.array([0.05, 0.3, 0.8])), a)
        knots = self.inner.knots_along(name, own)
        return knots if len(knots) == 1 else np.reshape(knots, (size[0], -1))

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return self.inner.may_be_negative(self.given_at(self._probes(inside(0, 1, 9)), a)[0])

    def refined(self, a: ShapeArguments) -> Self:
        other = copy.copy(self)
        for share in (0.05, 0.5, 0.95):
            other.inner = other.inner.refined(self.given_at(self._probes(np.array([share])), a)[0])
        if self.inner.extra_nodes and self.given:
            own, size = self.given_at(y := self._probes(np.arange(0.5, 200) / 200), a)
            exact = in_grid(other.inverse_area(own), size)
            while not np.abs(other._interpolated(y, ShapeArguments(a)) / exact - 1).max() < _ACCURATE:
                if other._panels == _MOST_PANELS:
                    raise InputError(f"the shape's area changes too abruptly with {listed(self.given)}")
                other._panels *= 2
        return self if (other.inner, other._panels) == (self.inner, self._panels) else other

    def drawn(self, y: ByObservable, a: ShapeArguments, rng: "np.random.Generator") -> Array:
        """One x for each value (events,) of y, for one row of arguments."""
        count, found = len(next(iter(y.values()))), [np.empty(0)]
        edges = {self.name: np.linspace(*self.windows[self.name], 33)}

        def density(own: ShapeArguments, places: Array) -> Any:
            return self.inner.density_at({self.name: places}, own) * np.ones(places.shape)

        for start in range(0, count, _BLOCK):
            own, size = self.given_at({k: each[None, start : start + _BLOCK] for k, each in y.items()}, a)
            cuts = Pieces(edges, {self.name: self.inner.knots_along(self.name, own)}).cuts[self.name]
            cuts = np.broadcast_to(cuts, (size[1], cuts.shape[1]))
            found.append(one_from_each(cuts, partial(density, own), np.arange(size[1]), rng))
        return np.concatenate(found)

    def _names_in(self, roles: tuple[str, ...]) -> set[str]:
        return {name for role in roles for name in self._formulas[role].names}

    def _probes(self, shares: Array) -> ByObservable:
        places = {name: (low + (high - low) * shares)[None] for name, (low, high) in self.given.items()}
        return crossed(places) if places else {}

    def _interpolated(self, y: ByObservable, a: ShapeArguments) -> Any:
        """The inverse areas."""
        ((name, ends),) = self.given.items()
        cuts = np.unique(np.clip(self.knots_along(name, a), *ends))

        def at_nodes() -> Any:
            own, size = self.given_at({name: nodes_between(cuts)}, a)
            return in_grid(self.inverse_area(own), size)

        return between_nodes(cuts, a.once("areas", at_nodes), y[name])


class ConditionalProduct(Branch):
    """Its area is that of g, since f has unit area for each y."""

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        if len(shape.parts) != 2:
            raise InputError("a conditional shape takes two parts: f(x | y) and g(y)")
        super().__init__(
            shape, windows, [Dependent(shape.parts[0], windows, make), make(shape.parts[1], windows)]
        )
        if (
            self._first.name in self.parts[1].windows
            or self._first.given.keys() - self.parts[1].windows.keys()
        ):
            raise InputError("the second part of a conditional shape must describe what the first depends on")
        self.extends = False

    @property
    def _first(self) -> Dependent:
        assert isinstance(self.parts[0], Dependent)
        return self.parts[0]

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        first, second = (part.density_at(x, own) for part, own in self.with_arguments(a))
        return first * second

    def area(self, a: ShapeArguments) -> Any:
        return self.parts[1].area(part_arguments(1, a))

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        own = [self._first.knots_along(name, part_arguments(0, a))] if name in self._first.given else []
        return side_by_side([super().knots_along(name, a), *own])

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        first, second, bins = self._first, self.parts[1], len(edges[self._first.name]) - 1
        knots = {name: self.knots_along(name, a.plain()) for name in second.windows}
        y, weights = Pieces(edges, knots).rule(_NODES_PER_PIECE)
        weights = second.density_at(y, part_arguments(1, a)) * weights
        rows = max(len(value_of(each)) for each in (weights, *a.values()))
        y = {name: np.broadcast_to(each, (rows, each.shape[1])) for name, each in y.items()}
        own, size = first.given_at(y, part_arguments(0, a))
        terms = first.inner.integrals_in(edges, own) * (first.inverse_area(own) * in_rows(weights, size))

        def by_bin(array: Array) -> Array:
            """With a row for each of (rows, bins of x)."""
            return np.broadcast_to(array, (rows * size[1], bins)).reshape(*size, bins).mT.reshape(-1, size[1])

        repeated = {name: k if len(k) == 1 else k.repeat(bins, axis=0) for name, k in knots.items()}
        sums = Pieces(edges, repeated).in_bins(linear(by_bin, terms), _NODES_PER_PIECE)
        flat = linear(lambda each: each.reshape(rows, -1), sums)
        return outer_product(edges, self.windows, [([first.name, *second.windows], flat)])

    def sampler(self, a: ShapeArguments) -> Sampler:
        second = self.parts[1].sampler(part_arguments(1, a))

        def draw(count: int, rng: "np.random.Generator") -> ByObservable:
            y = second(count, rng)
            return {**y, self._first.name: self._first.drawn(y, part_arguments(0, a), rng)}

        return draw
