"""The result of `limit`."""

from collections.abc import Sequence
from typing import Literal

from hepstat_cli.document.results import Record
from hepstat_cli.document.results.bayes import BayesSummary
from hepstat_cli.document.results.toys import ToyRun

# The order of every list of five expected values.
SIGMAS = (-2.0, -1.0, 0.0, 1.0, 2.0)


class MethodChoice(Record, frozen=True, kw_only=True):
    """Why a limit or a significance has its `method`."""

    # "asked", or for auto: "exact-test", "negligible-errors", "few-events", "few-control-events", "ties",
    # "enough-events" or "beyond-toys".
    reason: str
    # The number of events that decide the test, if computed and finite.
    effective_count: float | None = None


class Cls(Record, frozen=True, kw_only=True):
    """The test of one value of the POI. `observed` and `expected` are CLs, or CLs+b under that rule."""

    at: float
    observed: float | None
    expected: list[float]
    clsb: float | None = None
    clb: float | None = None
    # From Monte Carlo, where toys were used.
    observed_error: float | None = None
    expected_errors: list[float] | None = None


class DerivedLimit(Record, frozen=True, kw_only=True):
    """The limit on a monotonic formula of the POI. It is a lower one if the formula falls."""

    formula: str
    side: Literal["upper", "lower"]
    observed: float | None
    # In rising order, so a lower limit has the POI's +2σ first. One is null where the POI's is unbounded.
    expected: list[float | None] | None
    # From Monte Carlo, where toys were used.
    observed_error: float | None = None
    expected_errors: list[float | None] | None = None


class LimitResult(Record, frozen=True, kw_only=True):
    """An upper limit, or with `at` the test of one value."""

    poi: str
    cl: float
    method: str
    rule: str
    observed: float | None
    # From −2σ to +2σ, without signal. One above the median is null if no value of the POI reaches it.
    expected: Sequence[float | None] | None
    # Why `observed` or `expected` is null.
    reason: str | None = None
    # From Monte Carlo, where toys were used.
    observed_error: float | None = None
    expected_errors: Sequence[float | None] | None = None
    # The relative errors that toys aimed at for `expected`. They are wider for a large model.
    expected_precisions: list[float] | None = None
    choice: MethodChoice | None = None
    cls: Cls | None = None
    toys: ToyRun | None = None
    bayes: BayesSummary | None = None
    # The values tested on the way, in rising order.
    curve: list[Cls] | None = None
    derived: dict[str, DerivedLimit] | None = None
