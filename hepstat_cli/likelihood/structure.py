"""Which parameters act on which samples, and how. Terms state this, so that no method has to guess it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.syntax.formula import Formula, unknown_before

# The powers of a parameter in a sum: {1} for 3·μ, {0, 2} for 1 + μ². `None` if it is no such sum, as exp(μ).
Powers = frozenset[float] | None
CONSTANT, PROPORTIONAL = frozenset([0.0]), frozenset([1.0])
# A sum of more powers than this is as good as any function.
_MOST_POWERS = 20


class SampleStructure(Struct, frozen=True):
    """One sample of one channel. It has events only in its `filled` bins, whatever its `parameters` are."""

    name: str
    filled: Mask
    parameters: Index
    # For those of the parameters that only scale it, directly or through formulas.
    powers: dict[int, Powers]

    def powers_of(self, index: int) -> Powers:
        """How its yields depend on one parameter."""
        return self.powers.get(index, None if index in self.parameters else CONSTANT)

    def vanishes_with(self, index: int) -> bool:
        """Whether the sample has no events when that parameter is zero."""
        return min(self.powers.get(index) or CONSTANT) > 0

    def is_linear_in(self, index: int) -> bool:
        """Whether its yields are a + b·x in that parameter."""
        return (powers := self.powers_of(index)) is not None and powers <= CONSTANT | PROPORTIONAL


class ChannelStructure(Struct, frozen=True):
    """A channel's samples, and every parameter that it names, even those without an effect."""

    samples: list[SampleStructure]
    parameters: Index
    # For each bin, if its counts are binomial.
    trials: Array | None = None


def product(one: Powers, other: Powers) -> Powers:
    """The powers in a product of two sums."""
    if one is None or other is None or len(one) * len(other) > _MOST_POWERS**2:
        return None
    return frozenset(a + b for a in one for b in other)


def powers_in(formula: "Formula", name: str, derived: Mapping[str, "Formula"]) -> Powers:
    """The powers of one parameter in a formula, which may use the `derived` ones."""
    return _Symbols(name, derived).evaluate(formula).powers


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a number in a formula, and follows its powers of one parameter through the arithmetic."""

    def __init__(self, powers: Powers) -> None:
        self.powers = powers

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "_Symbol":
        first, *others = (each.powers if isinstance(each, _Symbol) else CONSTANT for each in inputs)
        if first is None or None in others:
            return _Symbol(None)
        second = (others[0] if others else None) or CONSTANT
        if first == second == CONSTANT or ufunc in (np.negative, np.positive):
            return _Symbol(first)
        if ufunc in (np.add, np.subtract):
            return _Symbol(first | second)
        if ufunc is np.multiply:
            return _Symbol(product(first, second))
        if ufunc is np.true_divide and len(second) == 1:
            return _Symbol(product(first, frozenset([-min(second)])))
        exponent = 0.5 if ufunc is np.sqrt else inputs[1] if ufunc is np.float_power else None
        return _Symbol(
            frozenset([exponent * min(first)]) if isinstance(exponent, float) and len(first) == 1 else None
        )

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "_Symbol":
        varies = any(isinstance(each, _Symbol) and each.powers != CONSTANT for each in inputs)
        return _Symbol(None if varies else CONSTANT)


class _Symbols(dict[str, _Symbol]):
    def __init__(self, name: str, derived: Mapping[str, "Formula"]) -> None:
        super().__init__({name: _Symbol(PROPORTIONAL)})
        self._derived = derived

    def __missing__(self, name: str) -> _Symbol:
        if name not in self._derived:
            return _Symbol(CONSTANT)
        for each in unknown_before(name, self._derived, self):
            self[each] = self.evaluate(self._derived[each])
        return self[name]

    def evaluate(self, formula: "Formula") -> _Symbol:
        if all(self[name].powers == CONSTANT for name in formula.names):
            return _Symbol(CONSTANT)
        value = formula(self)
        return value if isinstance(value, _Symbol) else _Symbol(None)
