"""The result of `combine`."""

from hepstat_cli.document.results import Record


class CombinedInput(Record, frozen=True, kw_only=True):
    """A measurement, or one model's own fit of the parameter of interest."""

    name: str
    value: float | None
    plus: float | None
    minus: float | None
    # The distance from the combination, in units of that distance's error.
    pull: float | None
    reason: str | None = None
    observable: str | None = None
    negative_weight: bool = False
    # With the measurements of other observables that have its name, by observable.
    correlations: dict[str, float] | None = None
    # With which the value and its errors were typed. 1.2e3 has −2.
    decimals: tuple[int, int] | None = None


class Observable(Record, frozen=True, kw_only=True):
    """One combined quantity. `weights` has an entry for every input, those of other observables too."""

    name: str
    value: float
    error: float
    plus: float
    minus: float
    weights: list[float]
    breakdown: dict[str, float]
    # The pieces of the 1σ interval, if it has gaps. `plus` and `minus` reach its outer ends.
    intervals: list[tuple[float, float]] | None = None


class ScanPoint(Record, frozen=True, kw_only=True):
    """The combination at one correlation. Lists have an entry per observable."""

    correlation: float
    values: list[float] | None
    errors: list[float] | None
    chi2: float | None
    reason: str | None = None


class CorrelationScan(Record, frozen=True, kw_only=True):
    """The combination as one source's correlation varies."""

    source: str
    points: list[ScanPoint]


class PredictedValue(Record, frozen=True, kw_only=True):
    """`difference` is the average less the prediction, and `pull` that over its `error`."""

    observable: str
    value: float
    plus: float
    minus: float
    difference: float
    error: float
    pull: float
    # With which the value and its errors were typed.
    decimals: tuple[int, int] | None = None


class Tension(Record, frozen=True, kw_only=True):
    """Of the average with all `predictions` together. `z` and `p_value` are two-sided."""

    z: float
    p_value: float
    chi2: float
    dof: int
    predictions: list[PredictedValue]


class SharedParameter(Record, frozen=True, kw_only=True):
    """A parameter that several models have in common, in full or in part."""

    name: str
    inputs: list[str]
    correlation: float


class Renaming(Record, frozen=True, kw_only=True):
    """A channel or a parameter of one input that has another name in the joint model."""

    input: str
    kind: str
    old: str
    new: str


class CombineResult(Record, frozen=True, kw_only=True):
    """An average of measurements, or the fit of a joint model.

    With several observables the numbers from `value` to `breakdown` are null; see `observables`.
    """

    # weighted-mean, blue, iterated-blue, linear-variance, linear-sigma or joint-likelihood.
    method: str
    value: float | None
    error: float | None
    plus: float | None
    minus: float | None
    weights: list[float] | None
    breakdown: dict[str, float] | None
    intervals: list[tuple[float, float]] | None = None
    # How compatible the inputs are.
    chi2: float | None
    dof: int | None
    p_value: float | None
    # The Particle Data Group's. The average's errors include it only if they are `scaled`.
    scale_factor: float | None
    scaled: bool = False
    tension: Tension | None = None
    # Why a number is null.
    reason: str | None = None
    observables: list[Observable]
    inputs: list[CombinedInput]
    # Between the observables, if there are several.
    correlation: list[list[float]] | None = None
    scans: list[CorrelationScan] | None = None
    # For a joint model.
    poi: str | None = None
    shared: list[SharedParameter] | None = None
    renamed: list[Renaming] | None = None
