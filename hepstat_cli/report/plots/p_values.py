"""The p-value of a limit along the POI, as it was computed, or smoothed through the points of toys."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.layers import floats

# The powers that are tried. One bin without background has 1, and the formulae's median about 1.5.
_POWERS = np.geomspace(0.5, 6, 100)
_STEPS = 200
_TINY = 1e-30


def tested(result: LimitResult) -> tuple[Array, Array, Array]:
    """The tested values, and six rows each of p-values and of their errors: observed, then expected."""
    curve = result.curve or []
    values = np.array([_six(each.observed, each.expected) for each in curve])
    errors = np.array([_six(each.observed_error, each.expected_errors) for each in curve])
    return floats([each.at for each in curve]), values.T, np.nan_to_num(errors.T)


def is_sampled(result: LimitResult) -> bool:
    """Whether its points scatter."""
    return result.toys is not None and not result.toys.exact


def smoothed(result: LimitResult) -> tuple[Array, Array]:
    """Many values of the POI, and six rows of p-values. CLs starts from 1 without signal.

    Computed points are joined in ln p. Those of toys get CLs = α^((μ/limit)^k), with k fitted to each row.
    """
    at, values, errors = tested(result)
    limits, is_cls, alpha = _six(result.observed, result.expected), result.rule == "cls", 1 - result.cl
    is_fitted = is_cls and is_sampled(result)
    end = 1.1 * np.nanmax([at[-1], *limits]) if is_fitted else at[-1]
    x = np.union1d(np.linspace(0 if is_cls else at[0], end, _STEPS), limits[limits > 0] if is_fitted else at)
    rows = np.full((len(values), len(x)), np.nan)
    for row, limit, found, error in zip(rows, limits, values, errors, strict=True):
        if not (known := np.isfinite(found)).any():
            continue
        if is_fitted and limit > 0:
            trials = alpha ** ((at[known] / limit) ** _POWERS[:, None])
            # The form is good to about a tenth, and a point at 0 or 1 may have no error.
            widths = np.hypot(error[known], 0.1 * np.maximum(found[known], alpha))
            power = _POWERS[np.square((trials - found[known]) / widths).sum(axis=1).argmin()]
            row[:] = alpha ** ((x / limit) ** power)
        else:
            start = int(is_cls and at[known][0] > 0)
            logs = [0.0] * start + [*np.log(np.maximum(found[known], _TINY))]
            row[:] = np.exp(np.interp(x, [0.0] * start + [*at[known]], logs, np.nan, np.nan))
    if is_fitted:
        # The bands keep their order about the median.
        rows[3:] = np.maximum.accumulate(rows[3:])
        rows[3:0:-1] = np.minimum.accumulate(rows[3:0:-1])
    return x, rows


def _six(observed: float | None, expected: Sequence[float | None] | None) -> Array:
    return floats([observed, *(expected or [None] * 5)])
