"""Formulas of parameters, which a model then uses like parameters."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.bin_means import BinMeans
from hepstat_cli.likelihood.formula_groups import QuantityGroup, grouped
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.spec.workspace import BIN_POSITION
from hepstat_cli.syntax.formula import Formula


class Derived:
    """Quantity number k is entry P + k of the extended parameter vector.

    The plain `formulas` come first. A `positional` one has a quantity for each bin that it acts in.
    """

    def __init__(self, formulas: dict[str, Formula], numbers: Mapping[str, int], size: int) -> None:
        self.size = size
        self.formulas: dict[str, Formula] = {}
        self.positional: dict[str, Formula] = {}
        self._in_bins: list[QuantityGroup] = []
        self.inputs: dict[str, int] = {}
        # The parameters that each quantity depends on.
        self.behind: dict[str, set[str]] = {}
        for name, formula in formulas.items():
            self.behind[name] = set()
            names = [used for used in formula.names if used not in BIN_POSITION.values()]
            is_positional = len(names) < len(formula.names) or self.positional.keys() & names
            (self.positional if is_positional else self.formulas)[name] = formula
            for used in names:
                if used not in formulas and used not in numbers:
                    raise InputError(f"{used!r} is not a single parameter", "", f"derived quantity {name!r}")
                if used not in formulas:
                    self.inputs[used] = numbers[used]
                self.behind[name] |= self.behind.get(used, {used})
        self.by_quantity = [self.behind[name] for name in self.formulas]

    def add_bins(self, name: str, edges: list[float]) -> int:
        """Add the means of a positional formula between `edges`, and return the first one's entry."""
        every, needed = self.formulas | self.positional, {name}
        for each in reversed(every):
            needed.update(every[each].names if each in needed else ())
        formulas = {each: formula for each, formula in every.items() if each in needed}
        inputs = {each: self.inputs[each] for each in sorted(self.behind[name])}
        first = self.size + len(self.by_quantity)
        self._in_bins.append(BinMeans(formulas, inputs, edges, first))
        self.by_quantity += [self.behind[name]] * (len(edges) - 1)
        return first

    @cached_property
    def groups(self) -> list[QuantityGroup]:
        """The quantities, in the groups that are computed together."""
        entries = self.inputs | {name: self.size + k for k, name in enumerate(self.formulas)}
        return grouped(self.formulas, entries) + self._in_bins

    @cached_property
    def pattern(self) -> "_Pattern":
        """Which slopes there are."""
        behind = {number: [number] for number in self.inputs.values()}
        for entry, names in enumerate(self.by_quantity, self.size):
            behind[entry] = [self.inputs[name] for name in names]
        return _Pattern(behind, self.groups, self.size)

    def evaluate(self, x: Array, with_derivatives: bool) -> tuple[Array, "Slopes | None"]:
        """The quantities (n, Q), and their derivatives."""
        values, duals = self._evaluate(x, with_derivatives)
        if not with_derivatives:
            return values, None
        slopes = Slopes(self, duals, len(x))
        if not x.all() and not np.isfinite(slopes.cells).all():
            # A root has no slope at zero, where a bound may hold its parameter. Just beside, it has.
            slopes = Slopes(self, self._evaluate(np.where(x == 0, 1e-12, x), True)[1], len(x))
        return values, slopes

    def _evaluate(self, x: Array, with_derivatives: bool) -> tuple[Array, list[Dual]]:
        z, duals = np.empty((len(x), self.size + len(self.by_quantity))), []
        z[:, : self.size] = x
        for group in self.groups:
            duals.append(group.evaluate(z, with_derivatives))
            z[:, group.entries] = duals[-1].value
        return z[:, self.size :], duals


class _Pattern:
    """A cell for the slope of each entry in each parameter behind it. Cell 0 is a parameter's own, 1."""

    def __init__(self, behind: dict[int, list[int]], groups: list[QuantityGroup], size: int) -> None:
        self.cells: dict[int, dict[int, int]] = {}
        self.count = 1
        for entry, numbers in behind.items():
            first = self.count if entry >= size else 0
            self.cells[entry] = {number: cell for cell, number in enumerate(numbers, first)}
            self.count += len(numbers) if entry >= size else 0
        # For each group, the chain rule's terms: cell = Σ slope by argument × the argument's cell.
        self.terms: list[tuple[Index, Index, Index, Index]] = []
        for group in groups:
            owners = np.broadcast_to(group.entries, group.arguments.shape).ravel().tolist()
            rows = sorted(
                (self.cells[owner][number], place, cell)
                for place, (owner, used) in enumerate(
                    zip(owners, group.arguments.ravel().tolist(), strict=True)
                )
                for number, cell in self.cells[used].items()
            )
            targets, places, sources = np.array(rows, dtype=np.intp).reshape(-1, 3).T
            starts = np.flatnonzero(np.diff(targets, prepend=-1))
            self.terms.append((targets[starts], starts, places, sources))

    def spread(self, entries: list[int], place: Mapping[int, int]) -> tuple[Index, Index]:
        """Where the cells of some entries go in a flat matrix (entries, the parameters in `place`)."""
        pairs = [
            (row * len(place) + place[number], cell)
            for row, entry in enumerate(entries)
            for number, cell in self.cells[entry].items()
        ]
        places, cells = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return places, cells


class Slopes:
    """The derivatives of all quantities at n points: `cells`, and each group's by its arguments."""

    def __init__(self, derived: Derived, duals: list[Dual], count: int) -> None:
        self._derived, self._duals, self._by_argument = derived, duals, []
        self.cells = np.ones((count, derived.pattern.count))
        for group, dual, terms in zip(derived.groups, duals, derived.pattern.terms, strict=True):
            own = np.zeros((count, *group.arguments.shape))
            for slot, slope in dual.first.items():
                own[:, slot] = slope
            self._by_argument.append(own)
            targets, starts, places, sources = terms
            if len(targets):
                outer = own.reshape(count, -1).take(places, axis=1)
                # An argument that a choice passes over may have no slope.
                products = np.where(outer == 0, 0.0, outer * self.cells.take(sources, axis=1))
                self.cells[:, targets] = np.add.reduceat(products, starts, axis=1)

    @cached_property
    def second(self) -> tuple[Index, Index, Index, Array]:
        """Each quantity's second derivatives by two of its arguments: the three entries, and values (n, M).

        A pair is listed once, so that by one argument twice is halved.
        """
        entries, values = [np.empty((3, 0), dtype=np.intp)], [np.empty((len(self.cells), 0))]
        for group, dual in zip(self._derived.groups, self._duals, strict=True):
            for (i, j), term in dual.second.items():
                entries.append(np.array([group.entries, group.arguments[i], group.arguments[j]]))
                values.append(np.full((len(self.cells), len(group.entries)), 0.5 if i == j else 1.0) * term)
        owners, one, other = np.concatenate(entries, axis=1)
        return owners, one, other, _finite(np.concatenate(values, axis=1))

    def weights(self, entries: Index, gradient: Array) -> Array:
        """The derivative of Σ gradient·quantity by every entry, through all that use it (reverse mode)."""
        weights = np.zeros((len(gradient), self._derived.size + len(self._derived.by_quantity)))
        np.add.at(weights.T, entries, gradient.T)
        for group, own in zip(self._derived.groups[::-1], self._by_argument[::-1], strict=True):
            if (group.arguments >= self._derived.size).any():
                np.add.at(weights.T, group.arguments.T, (_finite(own) * weights[:, None, group.entries]).T)
        return weights


class Chain:
    """The chain rule, from some entries of the extended vector to the parameters behind them."""

    def __init__(self, entries: Index, derived: Derived) -> None:
        self.plain = np.flatnonzero(entries < derived.size)
        self.computed = np.flatnonzero(entries >= derived.size)
        self._derived, self._entries = derived, entries[self.computed]
        quantities = (self._entries - derived.size).tolist()
        behind = sorted({derived.inputs[name] for k in quantities for name in derived.by_quantity[k]})
        self.parameters = np.array(list(dict.fromkeys(entries[self.plain].tolist() + behind)), dtype=np.intp)
        self._place = {number: at for at, number in enumerate(self.parameters.tolist())}
        self._spreads: dict[bytes, tuple[Index, Index]] = {}

    def slopes(self, at: Slopes) -> Array:
        """∂quantity/∂parameter, (n, quantities, parameters)."""
        return self._slopes_of(self._entries, at)

    def pull(self, array: Array, slopes: Array) -> Array:
        """Derivatives along the last axis, by entry, as derivatives by parameter."""
        flat = array.reshape(len(array), -1, array.shape[-1])
        pulled = flat[..., self.computed] @ slopes
        pulled[..., : len(self.plain)] += flat[..., self.plain]
        return pulled.reshape(*array.shape[:-1], len(self.parameters))

    def add_curvature(self, corner: Array, gradient: Array, at: Slopes) -> None:
        """Add Σ gradient·∂²quantity, where `gradient` is by entry and `corner` by parameter."""
        owners, one, other, values = at.second
        if not len(own := np.flatnonzero(self._reached[owners])):
            return
        values = values[:, own] * at.weights(self._entries, gradient[:, self.computed])[:, owners[own]]
        is_used = np.zeros(len(self._reached), dtype=bool)
        is_used[one[own]] = is_used[other[own]] = True
        used, place = np.flatnonzero(is_used), is_used.cumsum() - 1
        among = np.zeros((len(corner), len(used), len(used)))
        np.add.at(among.T, (place[one[own]], place[other[own]]), values.T)
        slopes = _finite(self._slopes_of(used, at))
        half = slopes.mT @ (among @ slopes)
        corner += half + half.mT

    def rising_curvature(self, gradient: Array, at: Slopes) -> Array:
        """What the Gauss–Newton diagonal (n, parameters) keeps of `add_curvature`.

        It is the part from formulas that take a parameter itself, where that is positive. A coefficient that
        is written as a square, to keep it positive, has no other curvature as it nears zero.
        """
        owners, one, other, values = at.second
        diagonal = np.zeros((len(gradient), self._derived.size))
        if len(own := np.flatnonzero((one == other) & (one < self._derived.size) & self._reached[owners])):
            weights = at.weights(self._entries, gradient[:, self.computed])[:, owners[own]]
            np.add.at(diagonal.T, one[own], (2 * values[:, own] * weights).T)
        rising: Array = np.fmax(diagonal[:, self.parameters], 0)
        return rising

    @cached_property
    def _reached(self) -> Mask:
        """The entries that its quantities depend on, themselves included."""
        reached = np.zeros(self._derived.size + len(self._derived.by_quantity), dtype=bool)
        reached[self._entries] = True
        for group in reversed(self._derived.groups):
            reached[group.arguments[:, reached[group.entries]]] = True
        return reached

    def _slopes_of(self, entries: Index, at: Slopes) -> Array:
        if (key := entries.tobytes()) not in self._spreads:
            self._spreads[key] = self._derived.pattern.spread(entries.tolist(), self._place)
        places, cells = self._spreads[key]
        slopes = np.zeros((len(at.cells), len(entries) * len(self.parameters)))
        slopes[:, places] = at.cells.take(cells, axis=1)
        return slopes.reshape(len(slopes), len(entries), len(self.parameters))


def _finite(array: Array) -> Array:
    """With 0 for a derivative that does not exist, which would spoil the others in a product of matrices."""
    return np.where(np.isfinite(array), array, 0.0)
