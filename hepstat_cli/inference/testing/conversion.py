"""Conversions between p, Z and χ²."""

import math

from msgspec.structs import replace

from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.inference.testing.significance import from_log_p
from hepstat_cli.numerics.roots import rising_root
from hepstat_cli.numerics.tails import log_chi2_sf, log_normal_cdf

_LOG_TWO = math.log(2)


def convert(
    p_value: float | None, z: float | None, chi2: float | None, dof: int | None, two_sided: bool = False
) -> SignificanceResult:
    """From one of p, Z and χ² to the others. χ² is given only with `dof`."""
    if chi2 is not None and dof is not None:
        log_p = log_chi2_sf(chi2, dof)
    elif p_value is not None:
        log_p = math.log(p_value)
    else:
        log_p = _LOG_TWO + log_normal_cdf(-abs(z or 0.0)) if two_sided else log_normal_cdf(-(z or 0.0))
    if chi2 is None and dof is not None:
        chi2 = rising_root(lambda value: log_p - log_chi2_sf(value, dof), 0, dof - 2 * log_p)
    result = from_log_p("conversion", log_p - _LOG_TWO * two_sided, None, chi2=chi2, dof=dof)
    return replace(
        result, p_value=p_value or math.exp(log_p), log10_p_value=log_p / math.log(10), two_sided=two_sided
    )


def from_delta_chi2(change: float, dof: int, two_sided: bool) -> SignificanceResult:
    """By Wilks' theorem, with Z = √Δχ² for one parameter. Only a single parameter has one side to test."""
    if two_sided or dof > 1:
        return replace(convert(None, None, change, dof, two_sided=True), chi2=None, delta_chi2=change)
    return from_log_p("conversion", log_normal_cdf(-math.sqrt(change)), None, delta_chi2=change, dof=1)
