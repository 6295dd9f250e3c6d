"""Dual numbers: forward-mode automatic differentiation, to second order, through NumPy arithmetic."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# f′ and f″, from the argument x and the value f.
_RULES: dict[Any, Callable[[Any, Any], tuple[Any, Any]]] = {
    np.negative: lambda x, f: (-1.0, None),
    np.positive: lambda x, f: (1.0, None),
    np.absolute: lambda x, f: (np.sign(x), None),
    np.reciprocal: lambda x, f: (-f * f, 2 * f * f * f),
    np.sqrt: lambda x, f: (0.5 / f, -0.25 / (f * x)),
    np.exp: lambda x, f: (f, f),
    np.log: lambda x, f: (1 / x, -1 / (x * x)),
    np.log1p: lambda x, f: (1 / (1 + x), -1 / (1 + x) ** 2),
    np.log10: lambda x, f: (1 / (x * math.log(10)), -1 / (x * x * math.log(10))),
    np.sin: lambda x, f: (np.cos(x), -f),
    np.cos: lambda x, f: (-np.sin(x), -f),
    np.tan: lambda x, f: (1 + f * f, 2 * f * (1 + f * f)),
    np.sinh: lambda x, f: (np.cosh(x), f),
    np.cosh: lambda x, f: (np.sinh(x), f),
    np.tanh: lambda x, f: (1 - f * f, -2 * f * (1 - f * f)),
    np.arcsin: lambda x, f: ((1 - x * x) ** -0.5, x * (1 - x * x) ** -1.5),
    np.arccos: lambda x, f: (-((1 - x * x) ** -0.5), -x * (1 - x * x) ** -1.5),
    np.arcsinh: lambda x, f: ((x * x + 1) ** -0.5, -x * (x * x + 1) ** -1.5),
    np.arccosh: lambda x, f: ((x * x - 1) ** -0.5, -x * (x * x - 1) ** -1.5),
    np.arctanh: lambda x, f: (1 / (1 - x * x), 2 * x / (1 - x * x) ** 2),
    np.arctan: lambda x, f: (1 / (1 + x * x), -2 * x / (1 + x * x) ** 2),
}


class Dual(NDArrayOperatorsMixin):
    """A value with its derivatives: `first[i]`, and `second[i, j]` for i ≤ j. Absent entries are zero.

    One that is not `curved` leaves its second derivatives out, as does whatever is computed from it.
    """

    __slots__ = ("curved", "first", "second", "value")

    def __init__(
        self, value: Any, first: dict[int, Any], second: dict[tuple[int, int], Any], curved: bool = True
    ) -> None:
        self.value = value
        self.first = first
        self.second = second if curved else {}
        self.curved = curved

    @classmethod
    def variable(cls, value: Any, index: int, curved: bool = True) -> "Dual":
        """The independent variable number `index`."""
        return cls(value, {index: 1.0}, {}, curved)

    @classmethod
    def of(cls, value: Any) -> "Dual":
        """`value` itself if it is a dual number, else a constant."""
        return value if isinstance(value, Dual) else cls(value, {}, {})

    def chain(self, value: Any, slope: Any, curvature: Any = None) -> "Dual":
        """f(self), given f, f′ and f″ at its value."""
        second = {key: slope * term for key, term in self.second.items()}
        if curvature is not None and self.curved:
            for i, along_i in self.first.items():
                bent = _times(curvature, along_i)
                for j, along_j in self.first.items():
                    if i <= j:
                        _accumulate(second, (i, j), _times(bent, along_j))
        return Dual(value, {i: _times(slope, term) for i, term in self.first.items()}, second, self.curved)

    # The commonest operators, without the detour through NumPy's dispatch.
    def __add__(self, other: Any) -> Any:
        if isinstance(other, Dual):
            return _sum(self.value + other.value, self, other)
        return Dual(self.value + other, self.first, self.second, self.curved)

    def __mul__(self, other: Any) -> Any:
        return _product(self, other) if isinstance(other, Dual) else self.chain(self.value * other, other)

    __radd__, __rmul__ = __add__, __mul__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _RULES:
            x = np.asarray(self.value, dtype=np.result_type(self.value, 1.0))[()]
            value = ufunc(x)
            return self.chain(value, *_RULES[ufunc](x, value))
        if ufunc in _WITH_CONSTANT and not (isinstance(inputs[0], Dual) and isinstance(inputs[1], Dual)):
            return _WITH_CONSTANT[ufunc](self, inputs[inputs[0] is self])
        if ufunc is np.subtract and not isinstance(inputs[1], Dual):
            return Dual(self.value - inputs[1], self.first, self.second, self.curved)
        if ufunc is np.true_divide and not isinstance(inputs[1], Dual):
            return self * np.true_divide(1.0, inputs[1])
        duals = [Dual.of(each) for each in inputs]
        if ufunc in _BINARY:
            return _BINARY[ufunc](*duals)
        # Comparisons and rounding are flat wherever they have a derivative.
        return ufunc(*(dual.value for dual in duals))


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where`, also for dual numbers."""
    if isinstance(condition, Dual):
        condition = condition.value
    if not isinstance(if_true, Dual) and not isinstance(if_false, Dual):
        return np.where(condition, if_true, if_false)
    a, b = Dual.of(if_true), Dual.of(if_false)

    def merged(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
        return {key: np.where(condition, left.get(key, 0.0), right.get(key, 0.0)) for key in left | right}

    value = np.where(condition, a.value, b.value)
    return Dual(value, merged(a.first, b.first), merged(a.second, b.second), a.curved and b.curved)


def of_two(
    u: Any, v: Any, value: Any, slopes: tuple[Any, Any], curvatures: Callable[[], tuple[Any, Any, Any]]
) -> Dual:
    """f(u, v), given f, its two slopes, and what computes ∂²f/∂u², ∂²f/∂u∂v and ∂²f/∂v²."""
    u, v = Dual.of(u), Dual.of(v)
    uu, uv, vv = curvatures() if u.curved and v.curved else (None, None, None)
    result = _sum(value, u.chain(None, slopes[0], uu), v.chain(None, slopes[1], vv))
    if result.curved:
        _add_crossed(result, {i: _times(uv, term) for i, term in u.first.items()}, v.first)
    return result


def value_of(number: Any) -> Any:
    """A dual number's value, or a plain number as it is."""
    return number.value if isinstance(number, Dual) else number


def linear(function: Callable[[Any], Any], number: Any) -> Any:
    """A linear function of an array, such as a sum over an axis, also for dual numbers."""
    if not isinstance(number, Dual):
        return function(number)
    shape = np.shape(number.value)

    def mapped(terms: dict[Any, Any]) -> dict[Any, Any]:
        return {
            key: function(term if np.shape(term) == shape else term * np.ones(shape))
            for key, term in terms.items()
        }

    return Dual(function(number.value), mapped(number.first), mapped(number.second), number.curved)


def joined(numbers: list[Any]) -> Any:
    """Arrays (rows, n) end to end, also for dual numbers."""
    if not any(isinstance(each, Dual) for each in numbers):
        return np.concatenate(numbers, axis=1)
    duals = list(map(Dual.of, numbers))

    def merged(terms: list[dict[Any, Any]]) -> dict[Any, Any]:
        pairs = list(zip(terms, duals, strict=True))
        return {
            key: joined([np.broadcast_to(own.get(key, 0.0), each.value.shape) for own, each in pairs])
            for key in set().union(*terms)
        }

    first, second = merged([each.first for each in duals]), merged([each.second for each in duals])
    return Dual(joined([each.value for each in duals]), first, second, all(each.curved for each in duals))


def _times(factor: Any, term: Any) -> Any:
    # A variable's own slope is 1, and multiplying would copy a long array for nothing.
    return factor if type(term) is float and term == 1.0 else factor * term


def _accumulate(terms: dict[Any, Any], key: Any, term: Any) -> None:
    terms[key] = terms[key] + term if key in terms else term


def _sum(value: Any, a: Dual, b: Dual) -> Dual:
    first, second = dict(a.first), dict(a.second)
    for i, term in b.first.items():
        _accumulate(first, i, term)
    for pair, term in b.second.items():
        _accumulate(second, pair, term)
    return Dual(value, first, second, a.curved and b.curved)


def _product(a: Dual, b: Dual) -> Dual:
    if not b.first and b.curved:
        return a.chain(a.value * b.value, b.value)
    result = _sum(a.value * b.value, a.chain(None, b.value), b.chain(None, a.value))
    if result.curved:
        _add_crossed(result, a.first, b.first)
    return result


def _add_crossed(result: Dual, one: dict[int, Any], other: dict[int, Any]) -> None:
    """Add the second derivatives that come from a product of two first ones."""
    for i, left in one.items():
        for j, right in other.items():
            term = _times(left, right)
            _accumulate(result.second, (i, j) if i < j else (j, i), 2 * term if i == j else term)


def _power(base: Dual, exponent: Dual) -> Dual:
    if exponent.first:
        return Dual.of(np.exp(exponent * np.log(base)))
    x, p = base.value * 1.0, exponent.value
    # The exponents stop at zero where their coefficient vanishes, which keeps x = 0 finite.
    slope = p * np.power(x, np.where(p == 0, 0.0, p - 1))
    curvature = p * (p - 1) * np.power(x, np.where(p * (p - 1) == 0, 0.0, p - 2))
    return base.chain(np.power(x, p), slope, curvature)


def _angle(y: Dual, x: Dual) -> Dual:
    steep = np.abs(y.value) > np.abs(x.value)
    angle = Dual.of(np.arctan(select(steep, -x, y) / select(steep, y, x)))
    return Dual(np.arctan2(y.value, x.value), angle.first, angle.second)


# Shortcuts for the commonest operations.
_WITH_CONSTANT: dict[Any, Callable[[Dual, Any], Dual]] = {
    np.add: lambda a, c: Dual(a.value + c, a.first, a.second, a.curved),
    np.multiply: lambda a, c: a.chain(a.value * c, c),
}
_BINARY: dict[Any, Callable[[Dual, Dual], Any]] = {
    np.add: lambda a, b: _sum(a.value + b.value, a, b),
    np.subtract: lambda a, b: _sum(a.value - b.value, a, b.chain(None, -1.0)),
    np.multiply: _product,
    np.true_divide: lambda a, b: _product(a, Dual.of(np.reciprocal(b))),
    np.power: _power,
    np.float_power: _power,
    np.remainder: lambda a, b: a - b * np.floor(a.value / b.value),
    np.maximum: lambda a, b: select(a.value >= b.value, a, b),
    np.minimum: lambda a, b: select(a.value <= b.value, a, b),
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.arctan2: _angle,
}
