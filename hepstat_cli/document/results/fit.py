"""The result of `fit`."""

from hepstat_cli.document.results import Record
from hepstat_cli.document.results.derived import DerivedQuantities


class FittedParameter(Record, frozen=True, kw_only=True):
    """`error` is from the Hessian; `lower` and `upper` end the 1σ profile interval, where one was found."""

    value: float
    error: float | None
    lower: float | None
    upper: float | None
    at_bound: bool
    fixed: bool = False
    # Why a number is null, other than that no interval was asked for.
    reason: str | None = None
    # The shift from the auxiliary measurement, and the error, both in units of that measurement's error.
    pull: float | None = None
    constraint: float | None = None
    # No fitted datum depends on it, so `value` is only where it started.
    undetermined: bool = False
    # Stretches between `lower` and `upper` that the interval leaves out.
    gaps: list[tuple[float, float]] | None = None


class Correlation(Record, frozen=True, kw_only=True):
    """Among the parameters that have an error."""

    names: list[str]
    matrix: list[list[float]]
    # Why some of them are left out.
    reason: str | None = None


class GoodnessOfFit(Record, frozen=True, kw_only=True):
    """Against the saturated model. `expected_chi2` is its mean, which is not `dof` at few events."""

    chi2: float
    dof: int
    p_value: float | None
    reason: str | None = None
    expected_chi2: float | None = None
    # Where p comes from toys.
    toys: int | None = None
    p_value_error: float | None = None


class Yield(Record, frozen=True, kw_only=True):
    """Events in all bins together, and in each."""

    value: float
    error: float
    bins: list[float]
    bin_errors: list[float]


class GapYield(Record, frozen=True, kw_only=True):
    """Events in all gaps together."""

    value: float
    error: float


class SampleYield(Record, frozen=True, kw_only=True):
    """Before the fit, errors come from the constraints alone."""

    name: str
    # Null if it depends on a parameter that has no nominal value.
    prefit: Yield | None
    # Null if it is masked or blinded, and depends on a parameter that the fit did not determine.
    postfit: Yield | None
    # Whether the parameter of interest changes it.
    signal: bool = False
    reason: str | None = None
    # What the fitted shape predicts in the gaps of the window, which `postfit` does not count, and in its
    # masked and blinded stretches, which it does.
    in_gaps: GapYield | None = None


class BackgroundCovariance(Record, frozen=True, kw_only=True):
    """Of the yields of a channel's backgrounds. The sum of a matrix is the variance of their total."""

    samples: list[str]
    # Null where one of the yields is.
    prefit: list[list[float]] | None
    postfit: list[list[float]] | None


class ChannelYields(Record, frozen=True, kw_only=True):
    """One channel's data and model."""

    name: str
    # Null where they are blinded.
    data: list[float | None]
    samples: list[SampleYield]
    total: SampleYield
    edges: list[float] | None = None
    # In place of `edges`, where the data are points. The yields' `bins` are then the function's values.
    positions: list[float] | None = None
    # Where the data are not counts.
    data_errors: list[float] | None = None
    # Where they are the binomial counts of so many trials.
    trials: list[float] | None = None
    # Stretches between the edges that are not fitted. Bins within them hold nothing.
    gaps: list[tuple[float, float]] | None = None
    # With several observables: the same along each one, under its name.
    projections: "list[ChannelYields] | None" = None
    # Only of a projection.
    goodness_of_fit: GoodnessOfFit | None = None
    # The numbers of the bins that were masked or blinded: predicted, and not fitted.
    unfitted: list[int] = []  # noqa: RUF012  (msgspec copies it)
    # Where it has several backgrounds.
    background_covariance: BackgroundCovariance | None = None


class Compatibility(Record, frozen=True, kw_only=True):
    """The rise `chi2` of −2 ln L from the best fit to the POIs' values `at` a prediction, and its p-value."""

    at: dict[str, float]
    chi2: float | None
    dof: int
    p_value: float | None
    reason: str | None = None
    # Where p comes from toys.
    toys: int | None = None
    p_value_error: float | None = None


class SeveralPois(Record, frozen=True, kw_only=True):
    """The POIs that float. A matrix holds null in the row and column of one that has no error."""

    names: list[str]
    covariance: list[list[float | None]]
    correlation: list[list[float | None]]


class UnfoldedSpectrum(Record, frozen=True, kw_only=True):
    """Each true bin's POI times its `prediction`, integrated over the bin, in `unit`.

    Without a prediction, the values are the POIs themselves. Errors and intervals are as the POIs' are.
    """

    pois: list[str]
    values: list[float]
    errors: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    covariance: list[list[float | None]]
    edges: list[float] | None = None
    labels: list[str] | None = None
    prediction: list[float] | None = None
    unit: str | None = None
    title: str | None = None
    regularised: bool = False


class FitResult(Record, frozen=True, kw_only=True):
    """A maximum-likelihood fit."""

    poi: str | None
    converged: bool
    minimizer: str
    twice_nll: float
    parameters: dict[str, FittedParameter]
    goodness_of_fit: GoodnessOfFit
    correlation: Correlation
    yields: list[ChannelYields]
    derived: DerivedQuantities | None = None
    # Where there are several; `poi` is then the first.
    pois: SeveralPois | None = None
    compatibility: Compatibility | None = None
    spectrum: UnfoldedSpectrum | None = None
    # The member that each envelope chose, by the name of the envelope's parameter.
    members: dict[str, str] | None = None
