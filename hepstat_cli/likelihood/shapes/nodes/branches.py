"""Shapes made of others: sums and products. A part's roles become ours, as in "parts[0].mean"."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import chain
from typing import Any, Self, TypeVar

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, listed
from hepstat_cli.likelihood.shapes.nodes.base import Guess, Outline, Peak, ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Windows, panels, side_by_side
from hepstat_cli.likelihood.shapes.sampler import Sampler, mixed
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import linear
from hepstat_cli.spec.parametric import Shape

T = TypeVar("T")
MakeNode = Callable[[Shape, Windows], ShapeNode]


def of_part(number: int, by_role: Mapping[str, T]) -> dict[str, T]:
    """Something that a part says by role, under the roles of the branch."""
    return {_prefix(number) + role: value for role, value in by_role.items()}


def part_arguments(number: int, a: ShapeArguments) -> ShapeArguments:
    """A part's share of its branch's arguments."""
    prefix = _prefix(number)
    own = ((role.removeprefix(prefix), value) for role, value in a.items() if role.startswith(prefix))
    return a.once(number, lambda: ShapeArguments(dict(own)))


def outer_product(
    edges: ByObservable, names: Iterable[str], parts: Iterable[tuple[Iterable[str], Any]]
) -> Any:
    """The integrals (rows, bins) in some observables, from those of factors that each have their own."""
    sizes = {name: len(edges[name]) - 1 for name in names}
    bins = dict(zip(sizes, np.indices(list(sizes.values())).reshape(len(sizes), -1), strict=True))

    def in_all_bins(own: Iterable[str], integrals: Any) -> Any:
        places = np.ravel_multi_index([bins[k] for k in own], [sizes[k] for k in own])
        return linear(lambda array: array[:, places], integrals)

    return reduce(operator.mul, (in_all_bins(*each) for each in parts))


def _prefix(number: int) -> str:
    return f"parts[{number}]."


class Branch(ShapeNode):
    """A node with `parts`. Unless a subclass says otherwise, it states whatever they do."""

    least_parts = 2

    def __init__(self, shape: Shape, windows: Windows, parts: list[ShapeNode]) -> None:
        super().__init__(shape, {k: v for k, v in windows.items() if any(k in p.windows for p in parts)})
        if len(parts) < self.least_parts or shape.arguments or (shape.weights and not isinstance(self, Sum)):
            raise InputError(f"a {shape.kind} takes two or more parts, and no arguments of its own")
        self.parts = parts
        self.roles = tuple(self._gathered(lambda part: dict.fromkeys(part.roles)))
        self.non_negative = tuple(self._gathered(lambda part: dict.fromkeys(part.non_negative)))
        self.constants = tuple(self._gathered(lambda part: dict.fromkeys(part.constants)))
        self.frequencies = tuple(self._gathered(lambda part: dict.fromkeys(part.frequencies)))
        self.blurs = tuple(self._gathered(lambda part: dict.fromkeys(part.blurs)))
        self.jumps = tuple(self._gathered(lambda part: dict.fromkeys(part.jumps)))
        self.gridded = tuple(self._gathered(lambda part: dict.fromkeys(part.gridded)))
        self.above = self._gathered(lambda part: part.above)
        self.endpoints = self._gathered(lambda part: part.endpoints)
        self.extends = all(part.extends for part in parts)
        self.extra_nodes = sum(part.extra_nodes for part in parts)

    def with_arguments(self, a: ShapeArguments) -> Iterator[tuple[ShapeNode, ShapeArguments]]:
        """Each part with its own arguments."""
        return ((part, part_arguments(k, a)) for k, part in enumerate(self.parts))

    def formulas(self) -> dict[str, str]:
        return self._gathered(lambda part: part.formulas())

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        parts = self.with_arguments(a)
        return side_by_side(part.knots_along(name, own) for part, own in parts if name in part.windows)

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        return self._gathered(lambda part: part.guesses(outlines, part_arguments(self.parts.index(part), a)))

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return any(part.may_be_negative(own) for part, own in self.with_arguments(a))

    def peaks(self) -> list[Peak]:
        return [self.peak_of(k, peak) for k, part in enumerate(self.parts) for peak in part.peaks()]

    def redundant_scales(self, outlines: Mapping[str, Outline]) -> list[tuple[tuple[str, ...], str]]:
        return [
            (tuple(_prefix(k) + role for role in roles), _prefix(k) + best)
            for k, part in enumerate(self.parts)
            for roles, best in part.redundant_scales(outlines)
        ]

    def coarser(self, panels: int) -> Self:
        other = copy.copy(self)
        other.parts = [part.coarser(panels) for part in self.parts]
        return other

    def refined(self, a: ShapeArguments) -> Self:
        other = copy.copy(self)
        other.parts = [part.refined(own) for part, own in self.with_arguments(a)]
        return self if other.parts == self.parts else other

    @staticmethod
    def peak_of(number: int, peak: Peak) -> Peak:
        """A part's peak, in the roles of the branch."""
        return replace(
            peak,
            location=_prefix(number) + peak.location,
            resolution=lambda a: peak.resolution(part_arguments(number, a)),
            widths=of_part(number, peak.widths),
            tails=[_prefix(number) + role for role in peak.tails],
            variants=[of_part(number, each) for each in peak.variants],
        )

    def _gathered(self, stated: Callable[[ShapeNode], Mapping[str, T]]) -> dict[str, T]:
        return dict(chain.from_iterable(of_part(k, stated(p)).items() for k, p in enumerate(self.parts)))


class Sum(Branch):
    """Σ wₖ·fₖ, where each fₖ is normalised over the window. With a weight short, the last is 1 − Σ wₖ."""

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        super().__init__(shape, windows, [make(part, windows) for part in shape.parts])
        if len(self.parts) - len(shape.weights) not in (0, 1):
            raise InputError("a sum needs a weight for each part, or a fraction for each but the last")
        if any(part.windows != self.windows for part in self.parts):
            raise InputError(f"each part of this sum must be a shape of all of {listed(self.windows)}")
        self._weights = tuple(f"weights[{k}]" for k in range(len(shape.weights)))
        self._has_fractions = len(self._weights) < len(self.parts)
        self.roles += self._weights

    def formulas(self) -> dict[str, str]:
        return super().formulas() | dict(zip(self._weights, self.shape.weights, strict=True))

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        return self._weighted(a, lambda part, own: part.density_at(x, own))

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        return self._weighted(a, lambda part, own: part.integrals_in(edges, own))

    def area(self, a: ShapeArguments) -> Any:
        return np.ones((1, 1)) if self._has_fractions else sum(self.shares(a))

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return any((share < 0).any() for share in self.shares(a)) or super().may_be_negative(a)

    def sampler(self, a: ShapeArguments) -> Sampler:
        if (shares := np.ravel(self.shares(a))).min() < 0:
            return super().sampler(a)
        return mixed(shares, [part.sampler(own) for part, own in self.with_arguments(a)])

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        guesses = super().guesses(outlines, a)
        # A fit could not part two peaks that start alike.
        for k, peak in enumerate(self.peaks()):
            for role in peak.widths:
                guesses[role] = replace(guesses[role], start=guesses[role].start / (1 + k))
        share = Guess(1 / len(self.parts), 0.0, 1.0) if self._has_fractions else Guess(1.0, 0.0)
        return guesses | dict.fromkeys(self._weights, share)

    def peaks(self) -> list[Peak]:
        # A sum of peaks alone is most often one peak with tails, for which the first part can stand.
        whole = len(self.parts[0].peaks()) if all(part.peaks() for part in self.parts) else 0
        return [p if k < whole else replace(p, is_whole=False) for k, p in enumerate(super().peaks())]

    def redundant_scales(self, outlines: Mapping[str, Outline]) -> list[tuple[tuple[str, ...], str]]:
        own = [] if self._has_fractions else [(self._weights, self._weights[0])]
        return super().redundant_scales(outlines) + own

    def shares(self, a: ShapeArguments) -> list[Any]:
        """The weight of each part."""
        shares = [a[role] for role in self._weights]
        return [*shares, 1 - sum(shares)] if self._has_fractions else shares

    def _weighted(self, a: ShapeArguments, measure: Callable[[ShapeNode, ShapeArguments], Any]) -> Any:
        parts = list(self.with_arguments(a))
        normalised = (w / part.area(own) for w, (part, own) in zip(self.shares(a), parts, strict=True))
        factors = a.once("factors", lambda: list(normalised))
        return reduce(operator.add, (f * measure(*each) for f, each in zip(factors, parts, strict=True)))


class Product(Branch):
    """Π fₖ. It factorises if no two parts share an observable, and is otherwise integrated by quadrature."""

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        super().__init__(shape, windows, [make(part, windows) for part in shape.parts])
        self.factorises = sum(len(part.windows) for part in self.parts) == len(self.windows)
        if not self.factorises:
            if len(self.windows) > 2:
                advice = "make those parts a product of their own"
                raise InputError("a product whose parts share an observable can span at most two", advice)
            # A quadrature with fixed nodes cannot follow a moving endpoint.
            self.constants += tuple(self.endpoints)
            self.extra_nodes += 300 ** len(self.windows)

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        return reduce(operator.mul, (part.density_at(x, own) for part, own in self.with_arguments(a)))

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        knots = super().knots_along(name, a)
        # A product of low polynomials is a high one.
        return knots if self.factorises else side_by_side([knots, panels(*self.windows[name], 16)])

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        if not self.factorises:
            return super().integrals_in(edges, a)
        parts = [(part.windows, part.integrals_in(edges, own)) for part, own in self.with_arguments(a)]
        return outer_product(edges, self.windows, parts)

    def negative_minima(self, a: ShapeArguments) -> list[Any]:
        if not self.factorises:
            return super().negative_minima(a)
        return [each for part, own in self.with_arguments(a) for each in part.negative_minima(own)]

    def sampler(self, a: ShapeArguments) -> Sampler:
        if not self.factorises:
            return super().sampler(a)
        samplers = [part.sampler(own) for part, own in self.with_arguments(a)]
        return lambda count, rng: dict(chain.from_iterable(each(count, rng).items() for each in samplers))
