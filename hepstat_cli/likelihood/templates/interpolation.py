"""How a systematic acts between and beyond its variations at ±1.

HistFactory's codes are in Cranmer et al., CERN-OPEN-2012-016, and Combine's in CMS Collaboration, Comput.
Softw. Big Sci. 8 (2024) 19.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.sextic import joining_sextic
from hepstat_cli.spec.workspace import CORNER


def smooth_abs(x: Array) -> tuple[Array, Array, Array]:
    """g(x) = x·S(x), with S(x) = (15x − 10x³ + 3x⁵)/8 inside |x| < 1 and sign(x) outside; then g′, g″."""
    inside = clipped(x)
    square = inside * inside
    value = x * inside * (1.875 + square * (0.375 * square - 1.25))
    return value, inside * (3.75 + square * (2.25 * square - 5)), 3.75 + square * (11.25 * square - 15)


def clipped(x: Array) -> Array:
    """x, held within ±1."""
    return x.clip(-1.0, 1.0)


class PolynomialRates:
    """HistFactory's code4: hi^α above 1, lo^−α below −1, and between them the sextic that joins smoothly.

    Like `BlendedRates`, it gives each factor f as front·exp(exponent), with (ln f)′ and f″/f.
    """

    def __init__(self, hi: Array, lo: Array) -> None:
        self.coefficients = joining_sextic(hi, lo)

    def __call__(self, alpha: Array) -> tuple[Array | None, Array, Array, Array]:
        inside, coefficients = clipped(alpha), self.coefficients.astype(alpha.dtype, copy=False)
        # Horner's rule for the polynomial, its slope and half its curvature.
        half = np.broadcast_to(coefficients[6], inside.shape).copy()
        value = half * inside + coefficients[5]
        slope = half * inside + value
        value *= inside
        value += coefficients[4]
        for coefficient in coefficients[3::-1]:
            half *= inside
            half += slope
            slope *= inside
            slope += value
            value *= inside
            value += coefficient
        slope /= value
        half /= value
        # At ±1 the sextic has the exponential's logarithmic derivatives, so no branch is needed beyond.
        return value, (alpha - inside) * slope, slope, 2 * half


class BlendedRates:
    """Combine's lnN: ln f = α·[(a + b)/2 + S(α/w)·(a − b)/2], with a = ln hi, b = −ln lo and w = 1/2."""

    def __init__(self, hi: Array, lo: Array, width: float = 0.5) -> None:
        self.width = width
        self.odd = 0.5 * np.log(hi / lo)
        self.even = 0.5 * np.log(hi * lo)

    def __call__(self, alpha: Array) -> tuple[Array | None, Array, Array, Array]:
        value, first, second = smooth_abs(alpha / self.width)
        slope = self.odd + self.even * first
        exponent = self.odd * alpha + self.width * self.even * value
        return None, exponent, slope, slope * slope + self.even * second / self.width


# By the name that a normsys gives its interpolation.
RATES: dict[str, Callable[[Array, Array], PolynomialRates | BlendedRates]] = {
    "code4": PolynomialRates,
    "combine": BlendedRates,
    "code1": partial(BlendedRates, width=CORNER),
}
