"""A channel of shapes, compiled: components whose yields and arguments are formulas of the parameters."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import InputError, listed
from hepstat_cli.likelihood.envelopes import Envelope
from hepstat_cli.likelihood.shapes.envelopes import envelopes_in
from hepstat_cli.likelihood.shapes.gaps import Gaps, between, integrals_outside
from hepstat_cli.likelihood.shapes.nodes import make_node
from hepstat_cli.likelihood.shapes.nodes.base import ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Windows
from hepstat_cli.likelihood.shapes.rates import RateProduct, RateProducts
from hepstat_cli.likelihood.structure import (
    CONSTANT,
    ChannelStructure,
    FormulaPowers,
    Powers,
    SampleStructure,
)
from hepstat_cli.likelihood.term import Derivatives, Term, TermData
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.dual import Dual, value_of
from hepstat_cli.spec.parametric import ChannelData, Component
from hepstat_cli.syntax.formula import Formula, unknown_before

# The role that stands for a component's yield.
YIELD = "yield"
_PLAIN_KINDS = ("sum", "gauss", "crystal_ball", "double_crystal_ball", "bifurcated_gauss", "johnson", "voigt")


class Namespace(Struct, frozen=True):
    """What the names in formulas mean: parameters, by their `numbers`, and derived quantities."""

    numbers: Mapping[str, int]
    derived: Mapping[str, Formula]
    # The parameters whose bounds the spec gives.
    bounded: frozenset[str]
    remembered: dict[Formula, tuple[float, Array]] = {}
    # Those among them whose bounds come from a file. They only fence a fitter in, and are not searched.
    fenced: frozenset[str] = frozenset()

    def names_behind(self, formulas: Iterable[Formula]) -> set[str]:
        """The parameters that some formulas depend on."""
        # The formulas of a conditional shape name observables too.
        return {
            name for each in formulas for name in parameters_in(each, self.derived) if name in self.numbers
        }

    def behind(self, formulas: Iterable[Formula]) -> Index:
        """Their numbers, rising."""
        return np.array(sorted(self.numbers[name] for name in self.names_behind(formulas)), dtype=np.intp)


class Scope(dict[str, Any]):
    """Parameters and derived quantities at a batch of points `x`, by name, each (rows, 1) or (1, 1).

    With an `order` of 1 or 2, those that are not `fixed` are duals with derivatives up to that order.
    """

    def __init__(self, namespace: Namespace, x: Array, fixed: Mask | None = None, order: int = 0) -> None:
        self.namespace, self.x, self.order = namespace, x, order
        self.fixed = np.zeros(x.shape[1], dtype=bool) if fixed is None else fixed
        self.arguments: dict[Contribution, ShapeArguments] = {}
        self._evaluated: dict[Formula, Any] = {}

    def __missing__(self, name: str) -> Any:
        if name in (derived := self.namespace.derived):
            is_ready = derived.keys().isdisjoint(derived[name].names)
            for each in [name] if is_ready else unknown_before(name, derived, self):
                value = self[each] = self._derived(each)
        else:
            number = self.namespace.numbers[name]
            value = self.x[:, number, None]
            if self.order and not self.fixed[number]:
                value = Dual.variable(value, number, self.order == 2)
            elif len(value) > 1 and (value == value[0]).all():
                value = value[:1]
        self[name] = value
        return value

    def _derived(self, name: str) -> Any:
        """A function of one fixed parameter, as a spline in a mass is, keeps its last value."""
        formula, remembered = self.namespace.derived[name], self.namespace.remembered
        if len(formula.names) != 1 or isinstance(value := self[formula.names[0]], Dual) or value.size > 1:
            return self.evaluate(formula)
        if (known := remembered.get(formula)) is None or known[0] != value.item():
            known = remembered[formula] = value.item(), self.evaluate(formula).copy()
        return known[1]

    def evaluate(self, formula: Formula) -> Any:
        """A formula's value, with a batch axis even if it is a plain number."""
        if formula.names == (formula.text,):
            return self[formula.text]
        if (value := self._evaluated.get(formula)) is None:
            if not isinstance(value := formula(self), Dual):
                value = np.atleast_2d(value).astype(float, copy=False)
            self._evaluated[formula] = value
        return value


class Contribution:
    """`formulas` has the yield, if there is one, and each argument of the shape, by role."""

    def __init__(self, spec: Component, windows: Windows, gaps: Gaps) -> None:
        self.gaps = gaps
        # The gaps that its yield leaves out. The others are masked or blinded, and their events count.
        self.uncounted = gaps
        self.name, self.signal, self.node = spec.name, spec.signal, make_node(spec.shape, windows)
        if missing := [name for name in windows if name not in self.node.windows]:
            raise InputError(f"it has no shape in {listed(missing)}", "multiply it by one, such as flat")
        self.shape_formulas = {role: Formula(text) for role, text in self.node.formulas().items()}
        for role, formula in self.shape_formulas.items():
            if used := [name for name in formula.names if name in windows]:
                raise InputError(f"{role} cannot depend on {used[0]}", "write the whole shape as a formula")
        self.events = None if spec.events is None else Formula(spec.events)
        if spec.within.keys() - windows.keys():
            raise InputError(f"its yield can refer only to stretches of {listed(windows)}")
        if spec.within:
            self.uncounted = {name: between(each, windows[name]) for name, each in spec.within.items()}
        # Equal for shapes that differ in their arguments alone, if those are all that they depend on.
        is_plain = all(each.kind in _PLAIN_KINDS for each in spec.shape.walk())
        self.form = repr(spec.shape.with_formulas(lambda _: "")) if is_plain else None
        self._is_density = spec.is_density
        self.formulas = ({YIELD: self.events} if self.events else {}) | self.shape_formulas
        # The parameter by which guesses and searches set each role. It is chosen as the model is compiled.
        self.drivers: Mapping[str, str] = {}
        self._remembered: dict[Hashable, tuple[bytes, Any]] = {}

    def arguments(self, scope: Scope) -> ShapeArguments:
        """The arguments of the shape."""
        if self not in scope.arguments:
            values = {role: scope.evaluate(each) for role, each in self.shape_formulas.items()}
            scope.arguments[self] = ShapeArguments(values)
        return scope.arguments[self]

    def cached(self, a: ShapeArguments, purpose: Hashable, compute: Callable[[ShapeArguments], Any]) -> Any:
        """`compute(a)`: once for each distinct row, and not again while the arguments stay the same."""
        if any(isinstance(value, Dual) for value in a.values()):
            return compute(a)
        table = np.concatenate(np.broadcast_arrays(np.zeros((1, 1)), *a.values()), axis=1)
        # Scans hold a mass at a few values over many rows, which come in runs or in cycles.
        differing = np.flatnonzero((table != table[0]).any(axis=0))
        rows = None
        if len(differing):
            _, first, rows = np.unique(table[:, differing[0]], return_index=True, return_inverse=True)
            if 2 * len(first) > len(table) or not np.array_equal(table[first][rows], table):
                return compute(a)
            table = table[first]
        else:
            table = table[:1]
        key, known = table.tobytes(), self._remembered.get(purpose)
        if known is None or known[0] != key:
            known = key, compute(ShapeArguments({role: table[:, 1 + k, None] for k, role in enumerate(a)}))
            self._remembered[purpose] = known
        return known[1] if rows is None or len(known[1]) == 1 else known[1][rows]

    def height(self, scope: Scope, a: ShapeArguments) -> Any:
        """The factor that turns the shape into a density of events."""
        if self.events is None:
            return np.ones((1, 1))
        if self._is_density:
            return scope.evaluate(self.events)
        return scope.evaluate(self.events) / self.cached(a, "counted area", self.counted_area)

    @property
    def has_plain_yield(self) -> bool:
        """Whether `events` is its number of fitted events."""
        return self.gaps is self.uncounted and not self._is_density

    def fitted_events(self, scope: Scope) -> Any:
        """Its yield, less what is masked or blinded."""
        assert self.events is not None
        if self.has_plain_yield:
            return scope.evaluate(self.events)
        return self.height(scope, a := self.arguments(scope)) * self.cached(a, "area", self.area)

    def counted_area(self, a: ShapeArguments) -> Any:
        """The integral (rows, 1) that its yield stands for."""
        if self.gaps is self.uncounted:
            return self.area(a)
        ends = {name: np.array(ends) for name, ends in self.node.windows.items()}
        return integrals_outside(self.uncounted, ends, lambda cuts: self.node.integrals_in(cuts, a))

    def with_gaps(self, gaps: Gaps) -> "Contribution":
        """With more gaps, and the same meaning of its yield."""
        other = copy.copy(self)
        other.gaps, other._remembered = gaps, {}
        return other

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        """The shape's integrals (rows, bins), without their parts in any gaps."""
        return integrals_outside(self.gaps, edges, lambda cuts: self.node.integrals_in(cuts, a))

    def area(self, a: ShapeArguments) -> Any:
        """The shape's integral (rows, 1) over the windows, without their gaps."""
        if not self.gaps:
            return self.node.area(a)
        return self.integrals_in({name: np.array(ends) for name, ends in self.node.windows.items()}, a)

    def with_node(self, node: ShapeNode) -> "Contribution":
        """With the same shape on other grids; itself if they are the same."""
        other = copy.copy(self)
        other.node, other._remembered = node, {}
        return self if node is self.node else other


def parameters_in(formula: Formula, derived: Mapping[str, Formula]) -> Iterator[str]:
    """The parameters behind a formula, in the order in which it uses them."""
    pending, seen = list(formula.names[::-1]), set()
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            if name in derived:
                pending += derived[name].names[::-1]
            else:
                yield name


def _rate_products(components: Sequence[Contribution], derived: Mapping[str, Formula]) -> RateProducts | None:
    others = {name: each for name, each in derived.items() if not isinstance(each, RateProduct)}
    formulas = (each for component in components for each in component.formulas.values())
    names = dict.fromkeys(name for each in formulas for name in parameters_in(each, others))
    products = {name: each for name in names if isinstance(each := derived.get(name), RateProduct)}
    if not products:
        return None
    return RateProducts(products, [name for name in names if name not in products], others)


# A channel without its data: its name, its components, and what the names in their formulas mean.
ShapeChannel = tuple[str, Sequence[Contribution], Namespace]


class ShapeTerm(Term):
    """`cells` is the number of its bins, points or events."""

    family = "shapes"
    is_weighted = is_counted = False
    is_extended = True
    observed: TermData
    cells: int

    def __init__(self, channel: ShapeChannel) -> None:
        self.name, self.components, self.namespace = channel
        self.windows, self.gaps = self.components[0].node.windows, self.components[0].gaps
        self._columns = self.namespace.behind(each for c in self.components for each in c.formulas.values())
        self.rate_products = _rate_products(self.components, self.namespace.derived)
        self._acting: dict[tuple[Formula, ...], tuple[set[str], dict[str, Powers]]] = {}

    @abstractmethod
    def expected_spec(self, x: Array) -> ChannelData:
        """Asimov data at one point (P,), as a document stores them."""

    def scope(self, x: Array, fixed: Mask | None = None, order: int = 0) -> Scope:
        """The model's names at the points `x`."""
        return Scope(self.namespace, x, fixed, order)

    def columns(self, fixed: Mask) -> Index:
        """The free parameters among those that it depends on."""
        return self._columns[~fixed[self._columns]]

    def negative_minima(self, scope: Scope) -> list[Any]:
        """Those of all its shapes."""
        return [dip for each in self.components for dip in each.node.negative_minima(each.arguments(scope))]

    def structure(self) -> list[ChannelStructure]:
        samples, filled = [], np.ones(self.cells if self.is_counted else 1, bool)
        numbers = self.namespace.numbers
        for each in self.components:
            used, powers = self._acting_on(each)
            parameters = np.array(sorted(numbers[name] for name in used), dtype=np.intp)
            by_number = {numbers[name]: own for name, own in powers.items()}
            samples.append(SampleStructure(each.name, filled, parameters, by_number))
        return [ChannelStructure(samples, self._columns)]

    def _acting_on(self, each: Contribution) -> tuple[set[str], dict[str, Powers]]:
        """A component's parameters, and the powers of those that only scale it, by name."""
        if (key := tuple(each.formulas.values())) not in self._acting:
            namespace, in_rates = self.namespace, set(self.rate_products.names if self.rate_products else ())
            used, shaping = (namespace.names_behind(f.values()) for f in (each.formulas, each.shape_formulas))
            scaling = sorted(used - shaping - in_rates, key=namespace.numbers.__getitem__)
            ignored = in_rates | shaping
            powers = FormulaPowers(namespace.derived, ignored).of(each.events) if each.events else {}
            self._acting[key] = used, {name: powers.get(name, CONSTANT) for name in scaling}
        return self._acting[key]

    def moved(self, numbers: Index, size: int, channels: Mask, data: TermData) -> tuple[Self, TermData]:
        other = copy.copy(self)
        kept = {name: int(numbers[k]) for name, k in self.namespace.numbers.items() if numbers[k] >= 0}
        other.namespace = replace(self.namespace, numbers=kept)
        other._columns = np.sort(numbers[self._columns])
        return other, data

    def refined(self, x: Array) -> Self:
        """With integrals that are accurate at the point `x` (P,); itself if they are already."""
        scope = self.scope(x[None])
        return self.with_nodes(each.node.refined(each.arguments(scope)) for each in self.components)

    def with_nodes(self, nodes: Iterable[ShapeNode]) -> Self:
        """With the components' shapes on other grids; itself if they are the same."""
        other = copy.copy(self)
        other.components = list(map(Contribution.with_node, self.components, nodes))
        return self if other.components == list(self.components) else other

    def kinked(self) -> Index:
        shaped = (c for c in self.components if any(each.formula for each in c.node.shape.walk()))
        return self.namespace.behind(each for c in shaped for each in c.shape_formulas.values())

    def envelopes(self) -> tuple[list[Envelope], Index] | None:
        return envelopes_in([(c.node.shape, c.events) for c in self.components], self.namespace.behind)

    def cost(self) -> int:
        return sum((self.cells + c.node.extra_nodes) * (2 + len(c.formulas)) for c in self.components)


class Mixture:
    """Σ factor × shape over components, in cells that are bins, points or events.

    Factors are (rows, 1) and shapes (rows, cells). They are kept apart because second derivatives are only
    ever wanted summed over the cells, and the product rule is then applied to the sums.
    """

    def __init__(self, factors: Sequence[Any], shapes: Sequence[Any], rows: int) -> None:
        self.parts = [
            (Dual.of(factor), Dual.of(shape)) for factor, shape in zip(factors, shapes, strict=True)
        ]
        self.size = rows, max(np.shape(value_of(shape))[-1] for shape in shapes)

    def each(self) -> list[Array]:
        """The components, each (rows, cells)."""
        return [np.broadcast_to(factor.value * shape.value, self.size) for factor, shape in self.parts]

    def value(self) -> Array:
        """The sum, (rows, cells)."""
        total = np.empty(self.size)
        np.multiply(self.parts[0][0].value, self.parts[0][1].value, out=total)
        for factor, shape in self.parts[1:]:
            total += factor.value * shape.value
        return total

    def jacobian(self, columns: Index, only: Sequence[int] | None = None) -> Array:
        """The derivatives (rows, columns, cells) of the sum, or of `only` some of its components."""
        jacobian = np.empty((self.size[0], len(columns), self.size[1]))
        parts = self.parts if only is None else [self.parts[number] for number in only]
        for place, column in enumerate(columns.tolist()):
            products = [(f.first[column], s.value) for f, s in parts if column in f.first]
            products += [(f.value, s.first[column]) for f, s in parts if column in s.first]
            left, right = products[0] if products else (0.0, 0.0)
            np.multiply(left, right, out=jacobian[:, place])
            for left, right in products[1:]:
                jacobian[:, place] += left * right
        return jacobian

    def curvature(self, columns: Index, weights: Array) -> Array:
        """Σ weight × the second derivatives of the sum, over the cells: (rows, columns, columns)."""

        def summed(term: Any) -> Array:
            if np.shape(term)[-1:] != weights.shape[1:]:
                term = np.broadcast_to(term, weights.shape)
            total: Array = np.vecdot(term, weights)[:, None]
            return total

        total, matrix = Dual.of(0.0), np.zeros((self.size[0], len(columns), len(columns)))
        for factor, shape in self.parts:
            first = {key: summed(term) for key, term in shape.first.items()}
            second = {key: summed(term) for key, term in shape.second.items()}
            total = total + Dual(0.0, {}, (factor * Dual(summed(shape.value), first, second)).second)
        add_second(matrix, columns, total)
        return matrix


def add_summed(total: Derivatives, columns: Index, number: Dual) -> Array:
    """Add the gradient of a (rows, 1) dual to `total`, and return its Hessian (rows, columns, columns)."""
    for column, slope in number.first.items():
        total.gradient[:, column, None] += slope
    add_second(hessian := np.zeros((len(total.nll), len(columns), len(columns))), columns, number)
    return hessian


def add_second(matrix: Array, columns: Index, number: Dual) -> None:
    """Add the second derivatives of a (rows, 1) dual to (rows, columns, columns) matrices."""
    if not number.second:
        return
    terms = np.empty((len(number.second), len(matrix), 1))
    for k, term in enumerate(number.second.values()):
        terms[k] = term
    i, j = np.searchsorted(columns, list(number.second)).T
    matrix[:, i, j] += terms[..., 0].T
    matrix[:, j, i] += (i != j) * terms[..., 0].T
