"""The result of `toys`, and what toys add to other results."""

from hepstat_cli.document.results import Record


class ToyHistogram(Record, frozen=True, kw_only=True):
    """The fraction of toys in each bin. The first and last bins hold what lies beyond them too."""

    edges: list[float]
    fractions: list[float]


class StatisticHistograms(Record, frozen=True, kw_only=True):
    """The test statistic without signal, and with the POI at `at`, in the same bins."""

    statistic: str
    at: float
    observed: float | None
    background: ToyHistogram
    signal: ToyHistogram


class ToyRun(Record, frozen=True, kw_only=True):
    """How the toys behind a limit or a significance were made."""

    nuisances: str
    # Every outcome was summed over, so there is no Monte Carlo error and `count` is of outcomes.
    exact: bool
    # For all hypotheses and tested values together.
    count: int
    failed: int
    beta: float | None = None
    # Under auto: whether ties mattered, so that hybrid toys were drawn beside the plug-in ones.
    kept_ties: bool | None = None
    distributions: StatisticHistograms | None = None


class ParameterStudy(Record, frozen=True, kw_only=True):
    """One parameter's fits to toys. A pull is (fit − truth)/error, and each `_error` is from Monte Carlo."""

    truth: float
    mean: float
    spread: float
    mean_error: float | None
    bias: float
    bias_error: float
    pull_mean: float | None
    pull_mean_error: float | None
    pull_width: float | None
    pull_width_error: float | None
    # Of the 68.3% interval: the profile one for each POI, and fit ± error for the rest.
    coverage: float | None
    coverage_error: float | None
    # The fraction of fits that end on a bound, where there is no error and so no pull.
    at_bound: float = 0.0
    reason: str | None = None
    # For the POI and the injected parameters.
    pulls: ToyHistogram | None = None
    values: ToyHistogram | None = None


class StudyPoint(Record, frozen=True, kw_only=True):
    """The toys at one point of a grid of true values."""

    injected: dict[str, float]
    count: int
    failed: int
    parameters: dict[str, ParameterStudy]


class Linearity(Record, frozen=True, kw_only=True):
    """The straight line through the mean fitted value against the injected one."""

    parameter: str
    slope: float
    slope_error: float
    intercept: float
    intercept_error: float
    chi2: float
    dof: int


class CoveragePoint(Record, frozen=True, kw_only=True):
    """How often a method's interval held the true POI. Toys on which it `failed` are left out."""

    injected: dict[str, float]
    coverage: float
    error: float
    count: int
    failed: int


class CoverageStudy(Record, frozen=True, kw_only=True):
    """A limit or interval method, run on toys over true values."""

    command: str
    cl: float
    # Every outcome was summed over, so there is no Monte Carlo error and counts are of outcomes.
    exact: bool
    # No point lies significantly below `cl`.
    covers: bool
    worst: CoveragePoint
    points: list[CoveragePoint]


class ToysResult(Record, frozen=True, kw_only=True):
    """A study with toys. `source` is "model", "truth" or "bootstrap". `count` and `failed` are totals."""

    poi: str | None
    source: str
    count: int
    failed: int
    # The only point of true values, or the worst of a grid: that of the largest bias over the spread, or
    # with --coverage of the lowest coverage. There, the POI's `coverage` is that of the method.
    injected: dict[str, float]
    parameters: dict[str, ParameterStudy]
    grid: list[StudyPoint] | None = None
    linearity: list[Linearity] | None = None
    coverage: CoverageStudy | None = None
    # Where several float; `poi` is then the first of the model.
    pois: list[str] | None = None
