"""Decay times, with and without mixing. Each is a sum of exponentials, whose rates may be complex."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from hepstat_cli.likelihood.shapes.nodes.base import Guess, Leaf, Outline, ShapeArguments
from hepstat_cli.likelihood.shapes.quadrature import exprel, side_by_side
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual, linear, select

# A frequency is searched up to this many radians in a lifetime. B⁰ mesons have 0.8, and Bs mesons 27.
_FASTEST = 40
# A quadrature takes a piece for so many radians, and at most so many pieces.
_RADIANS, _MOST_PIECES = 2.0, 2000


class Decay(Leaf):
    """exp(−x/tau) from zero on."""

    roles: tuple[str, ...] = ("tau",)
    above: Mapping[str, float] = {"tau": 0.0}
    # The signs of x on which it lives.
    sides: tuple[int, ...] = (1,)

    def exponentials(self, a: ShapeArguments) -> list[tuple[int, Any, Any]]:
        """Terms (side, c, Γ). The density is the real part of Σ c·exp(−Γ·|x|), each on its side."""
        return [(side, 1.0, 1 / a["tau"]) for side in self.sides]

    def density(self, x: Array, a: ShapeArguments) -> Any:
        terms = (
            select((x >= 0) == (side > 0), c * self._falling(np.abs(x), rate, a), 0.0)
            for side, c, rate in self.exponentials(a)
        )
        return linear(np.real, sum(terms))

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        total = 0.0
        for side, c, rate in self.exponentials(a):
            t = np.maximum(side * edges, 0)
            lengths = np.abs(np.diff(t))
            first = self._falling(np.where(lengths > 0, np.minimum(t[:-1], t[1:]), abs(self.low)), rate, a)
            total = total + c * first * exprel(-lengths * rate) * lengths
        return linear(np.real, total)

    def knots(self, a: ShapeArguments) -> Array:
        times = max(self.low, 0) + a["tau"] * np.append(0.0, np.cumsum(1.15 ** np.arange(14)))
        return side_by_side(side * times for side in self.sides)

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        # One lifetime lies between these two quantiles of an exponential.
        start = float(np.ptp(outline.quantiles(0.5, 1 - 0.5 / np.e)))
        return {"tau": Guess(max(start, outline.finest), 0.01 * outline.finest)}

    def _falling(self, t: Array, rate: Any, a: ShapeArguments) -> Any:
        """exp(−Γ·t), scaled so that it does not underflow in a window far from zero."""
        return np.exp(self.low / a["tau"] - t * rate if self.low > 0 else -t * rate)


class DoubleDecay(Decay):
    """exp(−|x|/tau), as for the difference of two decay times."""

    sides = (1, -1)


class FlippedDecay(Decay):
    """exp(x/tau) up to zero, as for a tail of the resolution."""

    sides = (-1,)


class Mixing(Decay):
    """A decay times cosh(dgamma·x/2) + sinh·sinh(dgamma·x/2) + cos·cos(dm·x) + sin·sin(dm·x)."""

    roles = ("tau", "dm", "cos", "sin", "dgamma", "sinh")
    defaults: ClassVar[dict[str, float]] = {"sin": 0.0, "dgamma": 0.0, "sinh": 0.0}
    frequencies = ("dm",)

    def exponentials(self, a: ShapeArguments) -> list[tuple[int, Any, Any]]:
        rate, half, terms = 1 / a["tau"], 0.5 * a["dgamma"], []
        for side in self.sides:
            if isinstance(half, Dual) or half.any():
                terms += [(side, 0.5 + 0.5 * k * side * a["sinh"], rate - k * half) for k in (1, -1)]
            else:
                terms.append((side, 1.0, rate))
            terms.append((side, a["cos"] - 1j * side * a["sin"], rate - 1j * a["dm"]))
        return terms

    def knots(self, a: ShapeArguments) -> Array:
        radians = np.nan_to_num(np.abs(a["dm"]).max()) * (self.high - self.low)
        even = np.linspace(self.low, self.high, 2 + int(min(radians / _RADIANS, _MOST_PIECES)))
        return side_by_side([super().knots(a), even[None]])

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return bool((a["cos"] ** 2 + a["sin"] ** 2 + a["sinh"] ** 2 > 1).any())

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        guesses = super().guess(outline, a)
        rate = 1 / guesses["tau"].start
        small = {"cos": Guess(0.1), "sin": Guess(0.1), "sinh": Guess(0.1), "dgamma": Guess(0.1 * rate)}
        return guesses | small | {"dm": Guess(rate, 0.0, _FASTEST * rate)}


class DoubleMixing(Mixing):
    """The same on both sides of zero."""

    sides = (1, -1)


DECAYS = {
    "decay": Decay,
    "double_decay": DoubleDecay,
    "flipped_decay": FlippedDecay,
    "mixing": Mixing,
    "double_mixing": DoubleMixing,
}
