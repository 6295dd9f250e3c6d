"""What the limits at many signal points exclude."""

import math

from hepstat_cli.document.results import Record
from hepstat_cli.document.results.limit import SIGMAS, LimitResult
from hepstat_cli.numerics.tails import normal_quantile

# A smaller CLs, or a limit of zero, excludes no more; this keeps interpolation finite.
_TINY = 1e-12


class ExcludedRange(Record, frozen=True, kw_only=True):
    """An end that is `open` is only the last point with a limit: the exclusion may go on beyond it."""

    lower: float
    upper: float
    lower_open: bool
    upper_open: bool


class Region(Record, frozen=True, kw_only=True):
    """The excluded points by name, with `ranges` along one axis or the bounding `lines` in a plane."""

    points: list[str]
    ranges: list[ExcludedRange] | None = None
    lines: list[list[tuple[float, float]]] | None = None


class PointExclusion(Record, frozen=True, kw_only=True):
    """A point's limits in the units of `theory`: a cross-section, or a signal strength with `theory` 1.

    The limits are null where the point failed, was tested only at one value, or has no bound.
    """

    name: str
    # Along `axes`.
    coordinates: list[float]
    theory: float
    observed: float | None
    expected: list[float | None] | None
    theory_plus: float | None = None
    theory_minus: float | None = None

    def margins(self, limit: LimitResult | None) -> list[float]:
        """Observed, then the five expected: positive where the point is excluded, NaN where nothing is known.

        They are ln(prediction/limit), or for one tested value how far CLs is below its threshold, in σ.
        """
        tested = limit.cls if limit else None

        def margin(value: float | None) -> float:
            if value is None:
                return math.log(_TINY)
            if limit and tested:
                return normal_quantile(1 - limit.cl) - normal_quantile(min(max(value, _TINY), 1 - _TINY))
            return -math.log(max(value / self.theory, _TINY))

        numbers = tested or self
        # A single expected limit that is null is unbounded, and excludes nothing.
        expected = [margin(each) for each in numbers.expected or ()] or [math.nan] * len(SIGMAS)
        return [math.nan if numbers.observed is None else margin(numbers.observed), *expected]

    def theory_shifts(self) -> tuple[float, float]:
        """What lowering and raising the prediction by its error add to a margin."""
        lowered = max(1 - (self.theory_minus or 0) / self.theory, _TINY)
        return math.log(lowered), math.log1p((self.theory_plus or 0) / self.theory)


class ExclusionResult(Record, frozen=True, kw_only=True):
    """Where the limit lies below the prediction."""

    poi: str
    cl: float
    # "cross-section" or "signal strength".
    quantity: str
    # The values that vary from point to point. Ranges need one, and lines two.
    axes: list[str]
    observed: Region | None
    # From the limit at −2σ, which excludes most, to the one at +2σ.
    expected: list[Region] | None
    points: list[PointExclusion]
    # Why `observed` or `expected` is null.
    reason: str | None = None
    # Observed, with the prediction lowered and raised by its error.
    theory_down: Region | None = None
    theory_up: Region | None = None
