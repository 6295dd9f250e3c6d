"""The result of `significance`."""

import re

from hepstat_cli.document.results import Record
from hepstat_cli.document.results.limit import MethodChoice
from hepstat_cli.document.results.toys import ToyRun

# The usual names of a factor on a predicted signal.
_SIGNAL_STRENGTH = r"(?i)^(?:mu|μ|r(?![a-z])|k_|sf)|_mu$|norm|strength|scale|oversm"


class SignificanceResult(Record, frozen=True, kw_only=True):
    """A one-sided test of no signal. `p_value` is 0 only where it underflows; its logarithm never does."""

    method: str
    z: float | None
    p_value: float | None
    log10_p_value: float | None
    # The median with the POI at `expected_at`, or else at 1.
    expected_z: float | None
    # Why a number is null.
    reason: str | None = None
    poi: str | None = None
    # Whether a POI of 1 adds exactly one event to the counts.
    poi_counts_events: bool = False
    expected_at: float | None = None
    choice: MethodChoice | None = None
    # The best fit of the POI, and the test statistic.
    best_fit: float | None = None
    q0: float | None = None
    # For a conversion: the χ² with `dof` degrees of freedom that has this p-value.
    chi2: float | None = None
    dof: int | None = None
    # For a conversion: the change of χ² that was given, and whether `p_value` is that of both tails.
    delta_chi2: float | None = None
    two_sided: bool = False
    # From Monte Carlo, where toys were used.
    z_error: float | None = None
    p_value_error: float | None = None
    expected_z_error: float | None = None
    # Where no toy lay in the tail: the p-value is below this at 95% confidence, and Z above `z_bound`.
    p_value_bound: float | None = None
    z_bound: float | None = None
    toys: ToyRun | None = None

    @property
    def has_nominal_signal(self) -> bool:
        """Whether someone chose the signal behind `expected_z`. One event or one pb is only the unit."""
        is_strength = not self.poi_counts_events and re.search(_SIGNAL_STRENGTH, self.poi or "") is not None
        return is_strength or self.expected_at is not None

    @property
    def shown_expected_z(self) -> float | None:
        """`expected_z` for tables and plots: with a signal that nobody chose, only if there are no data."""
        return self.expected_z if self.has_nominal_signal or self.q0 is None else None
