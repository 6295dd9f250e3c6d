"""The result of `belt`."""

from hepstat_cli.document.results import Record


class AcceptanceBand(Record, frozen=True, kw_only=True):
    """The outcomes accepted at one true `value`, both ends included. A null end is unbounded."""

    value: float
    low: float | None
    high: float | None
    # In a profile construction, the observed statistic at this value, and its p-value.
    observed: float | None = None
    p_value: float | None = None


class BeltCoverage(Record, frozen=True, kw_only=True):
    """How often the interval holds the true `value`. `error` is from the number of toys."""

    value: float
    coverage: float
    error: float | None = None


class BeltRegion(Record, frozen=True, kw_only=True):
    """A region of two parameters. Each entry `[i][j]` belongs to `grid[0][i]` and `grid[1][j]`."""

    parameters: list[str]
    # The best point of the grid.
    best_fit: list[float]
    grid: list[list[float]]
    # A point is accepted if this is at least 1 − cl. Where `critical` is null, it is an upper bound.
    p_value: list[list[float]]
    # Null where the data are impossible.
    twice_delta_nll: list[list[float | None]]
    # The largest `twice_delta_nll` that would be accepted. Null far outside, where no toys are needed.
    critical: list[list[float | None]]
    # Zero where the outcomes were summed.
    toys: list[list[int]]
    # The contour, as lines of (first, second) points.
    lines: list[list[tuple[float, float]]]


class DerivedInterval(Record, frozen=True, kw_only=True):
    """The interval of a monotonic formula of the POI. An end is null if it is infinite, or the POI's is."""

    formula: str
    lower: float | None
    upper: float | None
    # The formula at the POI's sensitivity.
    sensitivity: float | None
    gaps: list[tuple[float, float]] | None = None
    # From the number of toys.
    lower_error: float | None = None
    upper_error: float | None = None
    sensitivity_error: float | None = None


class BeltResult(Record, frozen=True, kw_only=True):
    """A Neyman construction, and the interval that it gives for the data."""

    poi: str
    cl: float
    ordering: str
    # "poisson", "binomial" and "gaussian" are exact; "profile" is by toys.
    method: str
    lower: float | None
    upper: float | None
    # No true value accepts the data.
    empty: bool
    # The mean upper end without signal.
    sensitivity: float | None
    # What the bands are ranges of: "count", "measurement" or "signed root" of the likelihood ratio.
    outcome: str
    # The outcome seen. Null without data, and in a profile construction, where each band has its own.
    observed: float | None
    bands: list[AcceptanceBand]
    coverage: list[BeltCoverage]
    # Why an end or the sensitivity is null.
    reason: str | None = None
    # Stretches between the ends that are rejected, where the likelihood has several minima.
    gaps: list[tuple[float, float]] | None = None
    # How toys treated the nuisances, or "negligible" if they were too small to need any.
    nuisances: str | None = None
    # For "auto": whether ties mattered, so that a second ensemble kept them.
    kept_ties: bool | None = None
    # The upper end before it was kept from rising with the background, where that moved it.
    raw_upper: float | None = None
    # From the number of toys.
    lower_error: float | None = None
    upper_error: float | None = None
    sensitivity_error: float | None = None
    toys: int | None = None
    failed_toys: int | None = None
    # For two parameters, in place of the ends and the bands.
    region: BeltRegion | None = None
    derived: dict[str, DerivedInterval] | None = None
