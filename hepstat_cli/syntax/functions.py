"""The functions that a formula can call. Each takes numbers, arrays, awkward arrays and dual numbers."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.numerics.dual import Dual, select, value_of
from hepstat_cli.numerics.sextic import joining_sextic
from hepstat_cli.numerics.special import landau
from hepstat_cli.syntax import jagged


def truth(values: Any) -> Any:
    """Where values count as true: neither zero nor NaN, which stands for an element that is missing."""
    return values if getattr(values, "dtype", None) == np.bool_ else np.greater(np.absolute(values * 1.0), 0)


def chosen(*parts: Any) -> Any:
    """The second part where the first holds, and else the third."""
    return jagged.chosen(*parts) if any(map(jagged.is_jagged, parts)) else select(*parts)


def function_name(written: str) -> str:
    """A function's name as `FUNCTIONS` and the reductions of lists have it."""
    name = re.sub(r"^(?:np|numpy|math|ak)\.", "", written.lower())
    return re.sub(r"^arc(?=sin|cos|tan)", "a", _SYNONYMS.get(name, name))


def _erfc(x: Any) -> Any:
    from scipy.special import erfc

    if not isinstance(x, Dual):
        return erfc(x)
    slope = -2 / math.sqrt(math.pi) * np.exp(-np.square(x.value))
    return x.chain(erfc(x.value), slope, -2 * x.value * slope)


def _log_gamma(x: Any) -> Any:
    from scipy.special import gammaln, polygamma

    value = gammaln(value_of(x))
    return x.chain(value, polygamma(0, x.value), polygamma(1, x.value)) if isinstance(x, Dual) else value


def _gaus(x: Any, mean: Any = 0.0, sigma: Any = 1.0, is_normalised: Any = 0.0) -> Any:
    """TMath::Gaus, whose peak is 1 unless it is normalised."""
    pull, area = np.true_divide(x - mean, sigma), math.sqrt(2 * math.pi) * sigma
    return np.exp(-0.5 * pull * pull) / chosen(truth(is_normalised), area, 1.0)


def _smooth_step(x: Any) -> Any:
    """S(x) = (15x − 10x³ + 3x⁵)/8 within ±1, and the sign of x beyond."""
    inside = np.minimum(np.maximum(x, -1.0), 1.0)
    square = inside * inside
    return inside * (1.875 + square * (0.375 * square - 1.25))


def _log_normal(theta: Any, *sizes: Any) -> Any:
    """A datacard's lnN: κ^θ, or a factor that is `down` at θ = −1 and `up` at +1."""
    down, up = np.log(sizes[0]), np.log(sizes[-1])
    if len(sizes) == 1:
        return np.exp(theta * up)
    return np.exp(0.5 * theta * (up - down + _smooth_step(2 * theta) * (up + down)))


def _pieces(x: Any, count: Any, *numbers: Any) -> Any:
    """Polynomials between `count` + 1 edges, each in what runs from 0 to 1 across it; NaN beyond."""
    if not all(isinstance(each, float) for each in (count, *numbers)):
        raise InputError("pieces takes plain numbers after its first argument")
    if not (count.is_integer() and 1 <= count <= (len(numbers) - 1) / 2 and (len(numbers) - 1) % count == 0):
        raise InputError(
            "pieces takes x, a count, one edge more than that, and as many coefficients for each"
        )
    edges, table = (
        np.array(numbers[: int(count) + 1]),
        np.reshape(numbers[int(count) + 1 :], (int(count), -1)),
    )
    place = np.searchsorted(edges[1:-1], value_of(x), side="right")
    u = (x - np.take(edges, place)) / np.take(np.diff(edges), place)
    total = np.take(table[:, -1], place)
    for column in table.T[-2::-1]:
        total = np.take(column, place) + u * total
    return chosen(np.logical_or(x < edges[0], x > edges[-1]), math.nan, total)


def _norm_sys(alpha: Any, down: Any, up: Any) -> Any:
    """HistFactory's factor that is `down` at α = −1 and `up` at +1. Those two are plain numbers."""
    if not isinstance(down, float) or not isinstance(up, float):
        raise InputError("the last two arguments of normsys must be numbers")
    inside: Any = 0.0
    for coefficient in joining_sextic(np.array(up), np.array(down))[::-1].tolist():
        inside = inside * alpha + coefficient
    outside = np.exp(chosen(alpha > 0, alpha * np.log(up), -alpha * np.log(down)))
    return chosen(np.absolute(alpha) < 1, inside, outside)


_SYNONYMS = {"fabs": "abs", "absolute": "abs", "power": "pow", "minimum": "min", "maximum": "max"}
_SYNONYMS |= {"num": "len", "lngamma": "lgamma"}
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
# Name, in lower case and without "TMath::", to the function and the numbers of arguments that it takes.
FUNCTIONS: dict[str, tuple[Callable[..., Any], Sequence[int]]] = {
    **{name: (getattr(np, name), [1]) for name in ("sqrt", "exp", "log", "log10", "floor", "ceil", "trunc")},
    **{name: (getattr(np, name), [1]) for name in _TRIGONOMETRIC},
    **{f"a{name}": (getattr(np, f"arc{name}"), [1]) for name in _TRIGONOMETRIC},
    "abs": (np.absolute, [1]),
    "sq": (lambda x: x * x, [1]),
    "log2": (lambda x: np.log(x) / math.log(2), [1]),
    "erf": (lambda x: 1 - _erfc(x), [1]),
    "erfc": (_erfc, [1]),
    "freq": (lambda x: _erfc(-x / math.sqrt(2)) / 2, [1]),
    "lgamma": (_log_gamma, [1]),
    "gaus": (_gaus, [1, 2, 3, 4]),
    "lnn": (_log_normal, [2, 3]),
    "normsys": (_norm_sys, [3]),
    "smoothstep": (_smooth_step, [1]),
    "landau": (lambda x, mean=0.0, sigma=1.0: landau(np.true_divide(x - mean, sigma)), [1, 2, 3]),
    "pieces": (_pieces, range(5, 10_000)),
    "sign": (lambda size, sign: chosen(sign < 0, -np.absolute(size), np.absolute(size)), [2]),
    "atan2": (np.arctan2, [2]),
    "hypot": (np.hypot, [2]),
    "pow": (np.float_power, [2]),
    "min": (np.minimum, [2]),
    "max": (np.maximum, [2]),
    "where": (lambda test, yes, no: chosen(truth(test), yes, no), [3]),
    "pi": (lambda: math.pi, [0]),
    "twopi": (lambda: math.tau, [0]),
    "e": (lambda: math.e, [0]),
    "sqrt2": (lambda: math.sqrt(2), [0]),
}
