"""Shapes that depend on conditional columns c, and so are normalised event by event: f(x, c)/∫ f(x, c) dx.

Nodes take a row of arguments for each point of a batch. Here each event of each point gets a row of its own.
"""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import reduce
from operator import mul
from typing import Any, Self

import numpy as np

from hepstat_cli.errors import InputError, listed
from hepstat_cli.likelihood.shapes.conditions import Conditions, distinct
from hepstat_cli.likelihood.shapes.gaps import Gaps, integrals_outside, outside_gaps
from hepstat_cli.likelihood.shapes.nodes.base import Guess, Outline, Peak, ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.nodes.branches import Product, of_part, outer_product
from hepstat_cli.likelihood.shapes.quadrature import (
    ByObservable,
    between_nodes,
    in_grid,
    in_rows,
    nodes_between,
    side_by_side,
)
from hepstat_cli.likelihood.shapes.row_sampler import one_from_rows
from hepstat_cli.likelihood.shapes.term import Contribution, Scope
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual, joined, linear, value_of
from hepstat_cli.syntax.formula import Formula

# Events whose quadratures are done together.
_BLOCK = 64
# Areas that need a quadrature are interpolated along a lone column, with so many panels,
# if at the starting values that is right to this share.
_PANELS, _ACCURATE = 8, 1e-7


class _ConditionalArguments(ShapeArguments):
    """The values at typical columns, and the means to compute them at any others."""

    def __init__(self, formulas: Mapping[str, Formula], scope: Scope) -> None:
        super().__init__({role: scope.evaluate(each) for role, each in formulas.items()})
        self.formulas, self.scope = formulas, scope
        self.rows = max(len(value_of(each)) for each in self.values())

    def plain(self) -> ShapeArguments:
        return self.once(
            "plain", lambda: _ConditionalArguments(self.formulas, Scope(self.scope.namespace, self.scope.x))
        )

    def given(self, columns: ByObservable, roles: Mapping[str, str], size: tuple[int, ...]) -> ShapeArguments:
        """With a row for each of (rows, events). `roles` has our role for each of those that are wanted."""
        scope = Scope(self.scope.namespace, self.scope.x, self.scope.fixed, self.scope.order)
        scope.update(columns)
        return ShapeArguments(
            {own: in_rows(scope.evaluate(self.formulas[r]), size) for own, r in roles.items()}
        )


class _Factor:
    """One factor of a shape, with observables that no other has. `columns` are those that it depends on."""

    def __init__(self, node: ShapeNode, roles: Mapping[str, str], columns: list[str], gaps: Gaps) -> None:
        self.node, self.roles, self.columns = node, roles, columns
        self.gaps = {name: each for name, each in gaps.items() if name in node.windows}
        # Between these values of its column, its area is interpolated.
        self.panels: Array | None = None

    def area(self, a: ShapeArguments) -> Any:
        """The integral (rows, 1) over the windows, without their gaps."""
        if not self.gaps:
            return self.node.area(a)
        ends = {name: np.array(each) for name, each in self.node.windows.items()}
        return integrals_outside(self.gaps, ends, lambda cuts: self.node.integrals_in(cuts, a))

    def typical(self, a: ShapeArguments) -> ShapeArguments:
        """Its share of the arguments."""
        return a.once(self, lambda: ShapeArguments({own: a[role] for own, role in self.roles.items()}))

    def density(self, x: ByObservable, a: _ConditionalArguments, has_few_values: bool) -> Any:
        """Normalised, and at typical columns if `x` has none."""
        if not self.columns or self.columns[0] not in x:
            own = self.typical(a)
            return self.node.density_at(x, own) / own.once("area", lambda: self.area(own))
        size = np.broadcast_shapes((a.rows, 1), *(each.shape for each in x.values()))
        columns = {name: x[name] for name in self.columns}
        own = a.given(columns, self.roles, size)
        density = self.node.density_at({name: in_rows(x[name], size) for name in self.node.windows}, own)
        is_constant = all(each.size == 1 for each in columns.values())
        if not (has_few_values or is_constant or self.node.extra_nodes):
            return in_grid(density / self.area(own), size)
        return in_grid(density, size) * self._inverse_areas(columns, a)

    def drawn(
        self, columns: ByObservable, a: _ConditionalArguments, rng: "np.random.Generator"
    ) -> ByObservable:
        """One event for each value (events,) of the columns."""
        (name,) = self.node.windows
        kinds, codes = distinct({each: columns[each] for each in self.columns or columns})
        order, values = np.argsort(codes, kind="stable"), np.empty(len(codes))
        bounds = np.searchsorted(codes[order], np.arange(0, codes.max() + 1 + _BLOCK, _BLOCK))
        for k, block in enumerate(_blocks(kinds)):
            size, events = next(iter(block.values())).shape, order[bounds[k] : bounds[k + 1]]
            own = a.given(block, self.roles, size)
            values[events] = one_from_rows(self.node, own, size[1], codes[events] % _BLOCK, self.gaps, rng)[
                name
            ]
        return {name: values}

    def interpolating(self, conditions: Conditions, a: _ConditionalArguments) -> Self:
        """With interpolated areas, where that pays and is accurate; or else itself."""
        if (
            self.panels is not None
            or len(self.columns) != 1
            or conditions.is_exact
            or not self.node.extra_nodes
        ):
            return self
        values, other = np.sort(conditions.columns[self.columns[0]]), copy.copy(self)
        if values[0] == values[-1]:
            return self
        other.panels = (np.geomspace if values[0] > 0 else np.linspace)(values[0], values[-1], _PANELS + 1)
        probes = {self.columns[0]: values[None, np.linspace(0, len(values) - 1, 4 * _BLOCK).astype(np.intp)]}
        ratios = other._inverse_areas(probes, a) / self._inverse_areas(probes, a)
        return other if (np.abs(ratios - 1) < _ACCURATE).all() else self

    def _inverse_areas(self, columns: ByObservable, a: _ConditionalArguments) -> Any:
        """(rows, events), from as few integrals as possible."""

        def computed(wanted: ByObservable) -> Any:
            def in_block(block: ByObservable) -> Any:
                size = np.broadcast_shapes((a.rows, 1), *(each.shape for each in block.values()))
                return in_grid(1 / self.area(a.given(block, self.roles, size)), size)

            return joined(list(map(in_block, _blocks(wanted))))

        if self.panels is None:
            kinds, codes = distinct(columns)
            if codes.max() >= codes.shape[1]:
                return computed(columns)
            return linear(lambda each: np.take_along_axis(each, codes, axis=1), computed(kinds))
        ((name, values),), cuts = columns.items(), self.panels
        return between_nodes(
            cuts, a.once((self, "areas"), lambda: computed({name: nodes_between(cuts)})), values
        )


class ConditionalShape(ShapeNode):
    """A shape of unit area in each event. Its integrals over bins are means over the observed columns."""

    def __init__(
        self, inner: ShapeNode, uses: Mapping[str, list[str]], conditions: Conditions, gaps: Gaps
    ) -> None:
        """`uses` has the columns behind each role."""
        self.shape, self.windows, self.roles = inner.shape, inner.windows, inner.roles
        self.above, self.non_negative, self.constants = inner.above, inner.non_negative, inner.constants
        self.endpoints, self.frequencies, self.blurs = inner.endpoints, inner.frequencies, inner.blurs
        self.inner, self.uses, self.conditions, self._gaps = inner, uses, conditions, gaps
        self.extra_nodes = (inner.extra_nodes + 100) * len(conditions.shares)
        self._factors = list(self._factors_of(inner, {role: role for role in inner.roles}))
        for factor in self._factors:
            if factor.columns and len(factor.node.windows) > 1:
                cause = f"a shape that uses {listed(factor.columns)} must be of one observable"
                raise InputError(cause, "multiply it by a shape of the others")
        if gridded := [name for role in inner.gridded for name in uses[role]]:
            advice = (
                "only a decay that is smeared with Gaussians can; multiply by an acceptance outside smear(…)"
            )
            raise InputError(f"a numerical convolution cannot depend on {gridded[0]}", advice)

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        assert isinstance(a, _ConditionalArguments)
        return reduce(mul, (each.density(x, a, self.conditions.is_exact) for each in self._factors))

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        grouped, size = self._in_groups(a)

        def normalised(factor: _Factor) -> tuple[Iterable[str], Any]:
            own = factor.typical(grouped if factor.columns else a)
            return factor.node.windows, factor.node.integrals_in(edges, own) / factor.area(own)

        def mean(array: Array) -> Any:
            rows = np.broadcast_to(array, (size[0] * size[1], array.shape[1]))
            return self.conditions.shares @ rows.reshape(*size, -1)

        # Only the factors that use columns are worked out for each group.
        varying = [normalised(each) for each in self._factors if each.columns]
        names = [name for own, _ in varying for name in own]
        means = linear(mean, outer_product(edges, names, varying) if len(varying) > 1 else varying[0][1])
        others = [normalised(each) for each in self._factors if not each.columns]
        return outer_product(edges, self.windows, [(names, means), *others])

    def area(self, a: ShapeArguments) -> Any:
        return np.ones((1, 1))

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        own, size = self._in_groups(a)
        knots = self.inner.knots_along(name, own)
        knots = np.broadcast_to(knots, (size[0] * size[1], knots.shape[1])).reshape(*size, -1)
        # Those of the narrowest and the widest shape.
        ends = {int(pick(each)) for each in self.conditions.means.values() for pick in (np.argmin, np.argmax)}
        return side_by_side(knots[:, k] for k in sorted(ends))

    def drawn(self, columns: ByObservable, a: ShapeArguments, rng: "np.random.Generator") -> ByObservable:
        """One event for each value (events,) of the columns, for one row of arguments."""
        assert isinstance(a, _ConditionalArguments)
        count, events = len(next(iter(columns.values()))), dict[str, Array]()
        for each in self._factors:
            if each.columns:
                events |= each.drawn(columns, a, rng)
            else:
                events |= outside_gaps(each.node.sampler(each.typical(a)), each.gaps)(count, rng)
        return events

    def require_independent_in(self, hidden: Gaps, name: str) -> None:
        """Refuse to leave out stretches whose share of the events depends on a column."""
        for each in (each for each in self._factors if each.columns and each.node.windows.keys() & hidden):
            cause = f"the {name} shape uses {each.columns[0]}, of which the open events are no fair sample"
            raise InputError(cause, "hide a window of another observable, or make it a gap in the window")

    def negative_minima(self, a: ShapeArguments) -> list[Any]:
        if not self.inner.may_be_negative(self._in_groups(a.plain())[0]):
            return []
        own, size = self._in_groups(a)

        def by_point(array: Array) -> Array:
            return np.broadcast_to(array, (size[0] * size[1], array.shape[1])).reshape(size[0], -1)

        return [linear(by_point, each) for each in self.inner.negative_minima(own)]

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        return self.inner.guesses(outlines, a)

    def peaks(self) -> list[Peak]:
        return self.inner.peaks()

    def redundant_scales(self, outlines: Mapping[str, Outline]) -> list[tuple[tuple[str, ...], str]]:
        return self.inner.redundant_scales(outlines)

    def refined(self, a: ShapeArguments) -> ShapeNode:
        assert isinstance(a, _ConditionalArguments)
        if (inner := self.inner.refined(a)) is not self.inner:
            return ConditionalShape(inner, self.uses, self.conditions, self._gaps)
        other = copy.copy(self)
        other._factors = [each.interpolating(self.conditions, a) for each in self._factors]
        return self if other._factors == self._factors else other

    def _in_groups(self, a: ShapeArguments) -> tuple[ShapeArguments, tuple[int, int]]:
        """A row of arguments for each point and each group of events, and the numbers of those."""
        assert isinstance(a, _ConditionalArguments)
        size, roles = (a.rows, len(self.conditions.shares)), {role: role for role in self.roles}
        return a.once("groups", lambda: a.given(self.conditions.means, roles, size)), size

    def _factors_of(self, node: ShapeNode, roles: Mapping[str, str]) -> Iterator[_Factor]:
        if isinstance(node, Product) and node.factorises:
            for k, part in enumerate(node.parts):
                ours = of_part(k, {role: role for role in part.roles})
                yield from self._factors_of(part, {own: roles[role] for role, own in ours.items()})
        else:
            columns = dict.fromkeys(name for role in roles.values() for name in self.uses[role])
            yield _Factor(node, roles, list(columns), self._gaps)


class ConditionalContribution(Contribution):
    """A component whose shape uses conditional columns."""

    def __init__(self, plain: Contribution, uses: Mapping[str, list[str]], conditions: Conditions) -> None:
        vars(self).update(vars(plain))
        self.node = ConditionalShape(plain.node, uses, conditions, plain.gaps)

    def arguments(self, scope: Scope) -> ShapeArguments:
        if self not in scope.arguments:
            scope.arguments[self] = _ConditionalArguments(self.shape_formulas, scope)
        return scope.arguments[self]

    def cached(self, a: ShapeArguments, purpose: Hashable, compute: Callable[[ShapeArguments], Any]) -> Any:
        # The typical arguments do not tell the shape, but the parameters behind them do.
        assert isinstance(a, _ConditionalArguments)
        if a.rows > 1 or any(isinstance(value, Dual) for value in a.values()):
            return compute(a)
        key = a.scope.x[0, a.scope.namespace.behind(a.formulas.values())].tobytes()
        if (known := self._remembered.get(purpose)) is None or known[0] != key:
            known = self._remembered[purpose] = key, compute(a)
        return known[1]

    def area(self, a: ShapeArguments) -> Any:
        return self.node.area(a) if self.gaps is self.uncounted else super().area(a)

    def counted_area(self, a: ShapeArguments) -> Any:
        return self.node.area(a)


def _blocks(columns: ByObservable) -> Iterator[ByObservable]:
    for start in range(0, max(each.shape[1] for each in columns.values()), _BLOCK):
        yield {name: each[:, start : start + _BLOCK] for name, each in columns.items()}
