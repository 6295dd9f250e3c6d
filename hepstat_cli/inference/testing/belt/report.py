"""What all constructions share in their results."""

import math

import numpy as np

from hepstat_cli import journal
from hepstat_cli.document.results.belt import AcceptanceBand, BeltCoverage, BeltResult
from hepstat_cli.inference.testing.belt.plan import BeltPlan
from hepstat_cli.numerics.arrays import Array

Ends = tuple[float, float]


def interval_result(poi: str, method: str, outcome: str, plan: BeltPlan, ends: Ends | None) -> BeltResult:
    """The result without its belt. `ends` is `None` without data, and out of order if it is empty."""
    empty = ends is not None and ends[0] > ends[1]
    lower, upper = (None, None) if ends is None or empty else map(finite, ends)
    reason = None
    if ends is None:
        reason = "the data are blinded, or there are none"
    elif empty:
        reason = f"the interval is empty: no allowed value of {poi} accepts the data"
        journal.warn("empty-interval", f"{reason}; the unified ordering never leaves it empty")
    elif lower is None or upper is None:
        reason = f"the interval has no {'upper' if upper is None else 'lower'} end"
    return BeltResult(
        poi=poi,
        cl=plan.cl,
        ordering=plan.ordering,
        method=method,
        lower=lower,
        upper=upper,
        empty=empty,
        sensitivity=None,
        outcome=outcome,
        observed=None,
        bands=[],
        coverage=[],
        reason=reason,
    )


def true_values(allowed: Ends, of_interest: Ends, most: int) -> Array:
    """At most about `most` round values around those of interest, from the bound if that is near."""
    width = of_interest[1] - of_interest[0]
    start = allowed[0] if of_interest[0] - 3 * width < allowed[0] else of_interest[0] - width
    stop = min(of_interest[1] + width, allowed[1])
    if not stop > start:
        return np.array([start])
    exponent = math.floor(math.log10((stop - start) / most))
    digit = next(each for each in (1, 2, 5, 10) if each * 10.0**exponent * most >= (stop - start) * 0.999)
    step = digit * 10.0**exponent
    multiples = range(math.floor(start / step), math.ceil(stop / step) + 1)
    values = [min(max(float(f"{each * digit}e{exponent}"), allowed[0]), allowed[1]) for each in multiples]
    return np.array(list(dict.fromkeys(values)))


def exact_belt(
    values: Array, low: Array, high: Array, covered: Array
) -> tuple[list[AcceptanceBand], list[BeltCoverage]]:
    """The bands and the coverage at each true value."""
    rows = list(zip(values.tolist(), low.tolist(), high.tolist(), covered.tolist(), strict=True))
    return (
        [AcceptanceBand(value=value, low=finite(first), high=finite(last)) for value, first, last, _ in rows],
        [BeltCoverage(value=value, coverage=share) for value, _, _, share in rows],
    )


def finite(number: float) -> float | None:
    """`None` for a number that is unbounded."""
    return float(number) if math.isfinite(number) else None
