"""Limits and intervals in another quantity, such as a half-life.

Under a monotonic function, x < X and f(x) < f(X), or f(x) > f(X) if it falls, are the same statement. So the
ends are mapped, and the confidence level stays. For any other function that does not hold.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.belt import BeltResult, DerivedInterval
from hepstat_cli.document.results.limit import DerivedLimit, LimitResult
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.syntax.formula import Formula

# Even steps over the range, and as many that crowd towards its start, where 1/x changes fastest.
_STEPS = 2000
# Differences below this share of a value are rounding.
_ROUNDING = 1e-12


class _Conversion:
    """One of the `formulas` as a function of the POI, which is monotonic from `start` to all the `ends`."""

    def __init__(
        self,
        name: str,
        formulas: Mapping[str, Formula],
        poi: str,
        known: Mapping[str, float],
        start: float,
        ends: Sequence[float | None],
    ) -> None:
        self.name, self.formulas, self.poi, self.known = name, formulas, poi, known
        self.text, self.place = formulas[name].text, option("derive", name)
        found = [each for each in ends if each is not None]
        low, high = min([start, *found]), max([start, *found])
        high = high if high > low else low + 1
        shares = np.union1d(np.linspace(0, 1, _STEPS + 1), np.geomspace(1e-9, 1, _STEPS))
        x = np.union1d(low + (high - low) * shares, found)
        y = self.values(x)
        # It may have a pole at an end, as a half-life has at a rate of zero.
        x, y = (x[1:], y[1:]) if np.isinf(y[0]) or (np.isnan(y[0]) and low not in found) else (x, y)
        x, y = (x[:-1], y[:-1]) if np.isinf(y[-1]) and np.isfinite(y[-2]) else (x, y)
        if not np.isfinite(y).all():
            raise UsageError(
                f"{self.text} is not finite at {poi} = {x[~np.isfinite(y)][0]:.4g}", place=self.place
            )
        steps = np.where(np.abs(np.diff(y)) > _ROUNDING * np.abs(y[1:]), np.sign(np.diff(y)), 0)
        if not steps.any():
            raise UsageError(f"{self.text} does not change with {poi}", place=self.place)
        first = steps[np.flatnonzero(steps)[0]]
        faults = [f"turns near {each:.3g}" for each in x[:-1][steps == -first][:1]]
        # Where it is flat at an end, allowed and excluded values share one image.
        faults += [f"is flat at {each:.4g}" for each in found if each > low and not self.slope(each)]
        if faults:
            cause = f"{self.text} is not monotonic for {poi} from {low:.4g} to {high:.4g}: it {faults[0]}"
            raise UsageError(cause, place=self.place)
        self.rises = bool(first > 0)

    def values(self, x: Array) -> Array:
        known: dict[str, Array | float] = {**self.known, self.poi: x}
        for name, formula in self.formulas.items():
            require_known(name, formula, known)
            known[name] = formula(known)
            if name == self.name:
                break
        return np.broadcast_to(np.asarray(known[self.name], dtype=float), x.shape)

    def slope(self, x: float) -> float:
        """Its size, from below."""
        step = 1e-5 * abs(x)
        below, at = self.values(np.array([x - step, x]))
        return float(abs(at - below) / step) if step else math.inf

    def __call__(self, x: float | None) -> float | None:
        """`None` stands for no bound, on both sides."""
        return None if x is None or not np.isfinite(y := self.values(np.array([x]))[0]) else float(y)

    def error(self, x: float | None, error: float | None) -> float | None:
        """A Monte Carlo error, to first order."""
        return None if not x or error is None or self(x) is None else self.slope(x) * error


def require_known(name: str, formula: Formula, known: Mapping[str, object]) -> None:
    """Refuse a formula of anything but the `known` names, or one that is called like them."""
    if unknown := [each for each in formula.names if each not in known]:
        raise UsageError(
            f"{unknown[0]!r} has no value", f"use {listed(known)} and numbers", option("derive", name)
        )
    if name in known:
        raise UsageError("this name is taken", "choose another", option("derive", name))


def converted_limit(
    limit: LimitResult, formulas: Mapping[str, Formula], known: Mapping[str, float]
) -> LimitResult:
    """With the limit on each formula of the POI and the `known` values."""
    derived, ends = {}, [limit.observed, *(limit.expected or ())]
    for each in _conversions(formulas, limit.poi, known, 0.0, ends):
        way = 1 if each.rises else -1
        errors = zip_longest(limit.expected or (), limit.expected_errors or ())
        derived[each.name] = DerivedLimit(
            formula=each.text,
            side="upper" if each.rises else "lower",
            observed=each(limit.observed),
            expected=None if limit.expected is None else list(map(each, limit.expected))[::way],
            observed_error=each.error(limit.observed, limit.observed_error),
            expected_errors=[each.error(*pair) for pair in errors][::way] if limit.expected_errors else None,
        )
    return replace(limit, derived=derived)


def converted_belt(
    belt: BeltResult, formulas: Mapping[str, Formula], known: Mapping[str, float]
) -> BeltResult:
    """With the interval of each formula of the POI and the `known` values."""
    derived, ends = {}, [belt.lower, belt.upper, belt.sensitivity]
    start = min((each for each in ends if each is not None), default=0.0)
    for each in _conversions(formulas, belt.poi, known, start, ends):
        way = 1 if each.rises else -1
        sides = [(belt.lower, belt.lower_error), (belt.upper, belt.upper_error)][::way]
        gaps = [each.values(np.array(gap))[::way].tolist() for gap in belt.gaps or ()][::way]
        derived[each.name] = DerivedInterval(
            formula=each.text,
            lower=each(sides[0][0]),
            upper=each(sides[1][0]),
            sensitivity=each(belt.sensitivity),
            gaps=[(low, high) for low, high in gaps] or None,
            lower_error=each.error(*sides[0]),
            upper_error=each.error(*sides[1]),
            sensitivity_error=each.error(belt.sensitivity, belt.sensitivity_error),
        )
    return replace(belt, derived=derived)


def _conversions(
    formulas: Mapping[str, Formula],
    poi: str,
    known: Mapping[str, float],
    start: float,
    ends: Sequence[float | None],
) -> Iterator[_Conversion]:
    return (_Conversion(name, formulas, poi, known, start, ends) for name in formulas)
