"""Products of lnN and normsys factors in the yields of shapes.

As a dual number, a yield under 100 of them carries 5,000 second derivatives through every operation. So a
term takes each product as one parameter, and the chain rule to the nuisances is a product of matrices.
"""

import copy
import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Protocol, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.likelihood.templates.interpolation import BlendedRates, PolynomialRates
from hepstat_cli.likelihood.term import Bend, Derivatives, TermData
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.dual import Dual, value_of
from hepstat_cli.numerics.hessian import Block
from hepstat_cli.syntax.formula import Formula

_SIZE = r"(\d+\.?\d*(?:e[-+]?\d+)?)"
_FACTOR = re.compile(rf"(lnN|normsys)\((?:`[^`]+`|[^\W\d]\w*), {_SIZE}(?:, {_SIZE})?\)")

_Term = TypeVar("_Term", bound="_Rated")
_AddDerivatives = Callable[[_Term, Derivatives, Array, TermData, Mask, bool], None]


class _Factors:
    """Factors (…, nuisances) that are `down` and `up` at ∓1, by lnN or, where `is_sextic`, by normsys."""

    def __init__(self, down: Array, up: Array, is_sextic: Mask) -> None:
        self.sizes = np.array([down, up, is_sextic])
        self._blended = BlendedRates(*np.where(is_sextic, 1.0, [up, down]))
        self._sextic = PolynomialRates(*np.where(is_sextic, [up, down], 1.0)) if is_sextic.any() else None

    def __call__(self, theta: Array) -> tuple[Array, Array, Array]:
        """ln f, (ln f)′ and f″/f."""
        _, exponent, slope, bend = self._blended(theta)
        if self._sextic is None:
            return exponent, slope, bend
        front, *others = self._sextic(np.broadcast_to(theta, slope.shape))
        assert front is not None
        return exponent + others[0] + np.log(front), slope + others[1], bend + others[2]


class RateProduct(Formula):
    """lnN(a, …) * normsys(b, …) * …, of distinct parameters and plain numbers, computed all at once."""

    def __init__(self, formula: Formula) -> None:
        vars(self).update(vars(formula))
        kinds, ones, others = zip(*_FACTOR.findall(formula.text), strict=True)
        sizes = [
            (float(a), float(b)) if b else (1 / float(a), float(a)) for a, b in zip(ones, others, strict=True)
        ]
        down, up = np.array(sizes).T
        self.each = _Factors(down, up, np.array(kinds) == "normsys")

    def __reduce__(self) -> tuple[Any, Any]:
        return RateProduct, (Formula(self.text),)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        thetas = [values[name] for name in self.names]
        plain = list(map(value_of, thetas))
        if not all(isinstance(each, np.ndarray | float) for each in plain):
            return super().__call__(values)
        exponent, slope, bend = self.each(np.stack(np.broadcast_arrays(*plain), axis=-1))
        total: Any = exponent.sum(axis=-1)
        for k, theta in enumerate(thetas):
            if isinstance(theta, Dual):
                total = total + theta.chain(0.0, slope[..., k], bend[..., k] - slope[..., k] ** 2)
        return np.exp(total)


def with_rate_products(derived: Mapping[str, Formula]) -> dict[str, Formula]:
    """The derived quantities, with each that is such a product as a `RateProduct`."""

    def is_product(formula: Formula) -> bool:
        if not formula.names or any(name in derived for name in formula.names):
            return False
        sizes = (float(each) for _, *pair in _FACTOR.findall(formula.text) for each in pair if each)
        return _FACTOR.sub("f", formula.text) == " * ".join("f" * len(formula.names)) and all(sizes)

    return {name: RateProduct(each) if is_product(each) else each for name, each in derived.items()}


class RateProducts:
    """Those that a term uses, by name. `others` are the parameters that it uses apart from them.

    `derived` has all other quantities.
    """

    def __init__(
        self, products: dict[str, RateProduct], others: list[str], derived: dict[str, Formula]
    ) -> None:
        self.products, self.others, self.derived = products, others, derived
        self.names = list(dict.fromkeys(name for each in products.values() for name in each.names))
        place = {name: column for column, name in enumerate(self.names)}
        # As matrices (products, nuisances), in which a factor of 1 stands for no effect.
        sizes = np.ones((3, len(products), len(self.names)))
        for row, each in enumerate(products.values()):
            sizes[:, row, [place[name] for name in each.names]] = each.each.sizes
        down, up, is_sextic = sizes
        self.each = _Factors(down, up, (is_sextic > 0) & ((down != 1) | (up != 1)))


class _PulledBend(Struct, frozen=True):
    """A `Bend` in the `inner` parameters, whose slopes in the term's `columns` are `pull`.

    The rate products count as straight, since constraints keep their nuisances out of narrow valleys.
    """

    bend: Bend
    inner: Index
    columns: Index
    pull: Array

    def force(self, step: Array) -> Array:
        force = np.zeros(step.shape)
        force[:, self.columns] = (self.bend.force(self._pulled(step))[:, None, self.inner] @ self.pull)[:, 0]
        return force

    def curvature(self, step: Array) -> Block:
        inner = self.bend.curvature(self._pulled(step)).among_columns()
        return Block(self.columns, self.pull.mT @ inner @ self.pull)

    def _pulled(self, step: Array) -> Array:
        inner = np.zeros((len(step), self.inner[-1] + 1))
        inner[:, self.inner] = np.vecdot(self.pull, step[:, None, self.columns])
        return inner


class _Rated(Protocol):
    rate_products: RateProducts | None
    namespace: Any
    _columns: Index

    def columns(self, fixed: Mask) -> Index: ...


def through_rate_products(add_derivatives: _AddDerivatives[_Term]) -> _AddDerivatives[_Term]:
    """A term's `add_derivatives`, with each of its rate products as one further parameter."""

    @wraps(add_derivatives)
    def chained(term: _Term, total: Derivatives, x: Array, data: TermData, fixed: Mask, exact: bool) -> None:
        if (rates := term.rate_products) is None:
            return add_derivatives(term, total, x, data, fixed, exact)
        numbers, (rows, size) = term.namespace.numbers, x.shape
        thetas = np.array([numbers[name] for name in rates.names])
        exponent, slope, bend = rates.each(x[:, None, thetas])
        factors = np.exp(exponent.sum(axis=2))

        inner, extra = copy.copy(term), {name: size + k for k, name in enumerate(rates.products)}
        own = {name: numbers[name] for name in rates.others} | extra
        inner.namespace = replace(term.namespace, numbers=own, derived=rates.derived)
        inner._columns = np.sort(list(own.values()))
        found = Derivatives.zero(z := np.concatenate([x, factors], axis=1), total.bends is not None)
        add_derivatives(inner, found, z, data, np.append(fixed, np.zeros(len(extra), dtype=bool)), exact)

        # ∂(inner parameter)/∂(the term's), among the free ones.
        columns, is_free = term.columns(fixed), ~fixed[thetas]
        (block,), at = found.hessian.blocks, np.searchsorted(columns, thetas[is_free])
        plain, slope, bend = block.columns[: -len(extra)], slope[..., is_free], bend[..., is_free]
        pull = np.zeros((rows, len(block.columns), len(columns)))
        pull[:, np.arange(len(plain)), np.searchsorted(columns, plain)] = 1
        pull[:, len(plain) :, at] = factors[..., None] * slope
        hessian = pull.mT @ (block.among_columns() @ pull)
        if exact:
            weighted = (found.gradient[:, size:] * factors)[..., None]
            hessian[:, at[:, None], at] += (weighted * slope).mT @ slope
            hessian[:, at, at] += (weighted * (bend - slope * slope)).sum(axis=1)
        total.nll += found.nll
        total.gradient[:, columns] += (found.gradient[:, None, block.columns] @ pull)[:, 0]
        total.hessian.blocks.append(Block(columns, hessian))
        total.at_wall |= found.at_wall
        if total.bends is not None:
            total.bends += [_PulledBend(each, block.columns, columns, pull) for each in found.bends or ()]
        for edge in found.edges:
            slopes = np.zeros((rows, size, edge.slopes.shape[2]))
            slopes[:, columns] = pull.mT @ edge.slopes[:, block.columns]
            total.edges += (replace(edge, slopes=slopes),)
        return None

    return chained
