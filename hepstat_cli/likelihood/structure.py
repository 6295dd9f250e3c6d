"""Which parameters act on which samples, and how. Terms state this, so that no method has to guess it."""

from collections.abc import Container, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from hepstat_cli.numerics.arrays import Array, Index, Mask

if TYPE_CHECKING:
    from hepstat_cli.syntax.formula import Formula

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
        if index in self.powers:
            return self.powers[index]
        return None if index in self.parameters else CONSTANT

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


class FormulaPowers(dict[str, "_Symbol"]):
    """The powers of all parameters in formulas that may use the `derived` ones, each of which is read once.

    The `ignored` names count as constants.
    """

    def __init__(self, derived: Mapping[str, "Formula"], ignored: Container[str] = ()) -> None:
        self._derived, self._ignored = derived, ignored

    def of(self, formula: "Formula") -> dict[str, Powers]:
        """By parameter. In one that is absent, the formula is constant."""
        if not (varied := [key for name in formula.names for key in self[name].powers]):
            return {}
        value = formula(self)
        return value.powers if isinstance(value, _Symbol) else dict.fromkeys(varied)

    def __missing__(self, name: str) -> "_Symbol":
        if name not in self._derived:
            return _Symbol({} if name in self._ignored else {name: PROPORTIONAL})
        from hepstat_cli.syntax.formula import unknown_before

        for each in unknown_before(name, self._derived, self):
            self[each] = _Symbol(self.of(self._derived[each]))
        return self[name]


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a number in a formula, and follows its powers of each parameter through the arithmetic."""

    def __init__(self, powers: dict[str, Powers]) -> None:
        self.powers = powers

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "_Symbol":
        first, second, *_ = (*(each.powers if isinstance(each, _Symbol) else {} for each in inputs), {})
        exponent = 0.5 if ufunc is np.sqrt else inputs[1] if ufunc is np.float_power else None
        exponent = exponent if isinstance(exponent, float) else None
        powers = {
            name: _combined(ufunc, first.get(name, CONSTANT), second.get(name, CONSTANT), exponent)
            for name in first | second
        }
        return _Symbol({name: each for name, each in powers.items() if each != CONSTANT})

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "_Symbol":
        return _Symbol({name: None for each in inputs if isinstance(each, _Symbol) for name in each.powers})


@lru_cache(1024)
def _combined(ufunc: np.ufunc, first: Powers, second: Powers, exponent: float | None) -> Powers:
    """The powers of one parameter in the result of an operation, from those in its operands."""
    if first is None or second is None:
        return None
    if ufunc in (np.negative, np.positive):
        return first
    if ufunc in (np.add, np.subtract):
        return first | second
    if ufunc is np.multiply:
        return product(first, second)
    if ufunc is np.true_divide and len(second) == 1:
        return product(first, frozenset([-min(second)]))
    return frozenset([exponent * min(first)]) if exponent is not None and len(first) == 1 else None
