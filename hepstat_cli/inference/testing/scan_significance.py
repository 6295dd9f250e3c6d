"""Asymptotic significances of many points of a scan, fitted as one batch.

A point that is out of the ordinary in any way is left for `significance` to take on its own.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hepstat_cli.document.results import Record
from hepstat_cli.fitting.best_fit import may_have_rivals, rival_starts
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.inference.counting import as_counting, as_on_off
from hepstat_cli.inference.points import Batch, Scan, SignalPoints
from hepstat_cli.inference.testing.method import PValueMethod
from hepstat_cli.inference.testing.regime import choose_method, discovery_regimes
from hepstat_cli.inference.testing.significance import HIGHEST_TOY_Z, from_log_p, poi_details
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Mask, with_value
from hepstat_cli.numerics.tails import log_normal_cdf


def significance_batch(
    method: PValueMethod, minimizer: str, poi: str | None = None, at: float | None = None
) -> Batch | None:
    """The batch that gives what `significance` would with these options, if there is one."""
    applies = method in ("auto", "asymptotic") and minimizer == "newton"
    return partial(_scan_significances, method, poi, at) if applies else None


def _scan_significances(
    method: PValueMethod, name: str | None, at: float | None, scan: SignalPoints, numbers: Sequence[int]
) -> dict[int, Callable[[], Record]]:
    """By point number. Only where the counts are high enough."""
    if not isinstance(scan, Scan) or not (shared := scan.shared(numbers, name)):
        return {}
    numbers, model, poi, starts = shared.numbers, shared.model, shared.poi, shared.starts
    scan.likelihood(numbers[0])
    if not model.has_data or as_counting(model, poi, True) or as_on_off(model, poi):
        return {}
    parameters, observed = model.parameters, model.observed
    held = parameters.holding(poi)
    null, ordinary = _fit(model, observed, with_value(starts, poi, 0.0), held)
    best, best_ordinary = _fit(model, observed, null.x, parameters.fixed)
    nominal, nominal_ordinary = _fit(model, observed, with_value(null.x, poi, at or 1.0), held)
    asimov = model.expected(nominal.x)
    expected, expected_ordinary = _fit(model, asimov, with_value(nominal.x, poi, 0.0), held)
    # A parameter without effect is a missing signal, or one more direction in which the search looks.
    scale = model.derivatives(null.x, observed, exact=False).hessian.scale()
    ordinary &= best_ordinary & nominal_ordinary & expected_ordinary
    ordinary &= (scale[:, ~parameters.fixed] > 1e-30).all(axis=1)
    with np.errstate(invalid="ignore"):
        q0 = np.where(best.x[:, poi] > 0, np.maximum(2 * (null.nll - best.nll), 0), 0)
        expected_q0 = np.maximum(2 * (expected.nll - model.nll(nominal.x, asimov)), 0)
    rows = np.flatnonzero(ordinary)
    if not len(rows):
        return {}
    regimes = discovery_regimes(model, poi, null.x[rows], best.x[rows], q0[rows])
    results: dict[int, Callable[[], Record]] = {}
    of_poi = poi_details(model, poi, at)
    for row, regime in zip(rows.tolist(), regimes, strict=True):
        if regime.shortfall(model.size):
            continue
        details = of_poi | {"q0": float(q0[row]), "best_fit": float(best.x[row, poi])}
        details["choice"] = choose_method(method, regime if q0[row] < HIGHEST_TOY_Z**2 else None, model.size)[
            1
        ]
        log_p = log_normal_cdf(-math.sqrt(q0[row]))
        results[numbers[row]] = partial(
            from_log_p, "asymptotic", log_p, math.sqrt(expected_q0[row]), **details
        )
    return results


def _fit(model: Likelihood, data: Data, start: Array, held: Mask) -> tuple[Minima, Mask]:
    """The fits, and which of them converged with no other minimum in sight."""
    fits = minimise(model, data, start, held)
    alone = fits.converged.copy()
    for row in np.flatnonzero(alone & may_have_rivals(model, fits.x, data, held)).tolist():
        alone[row] = not len(rival_starts(model, fits.x[row], data.take(slice(row, row + 1)), held))
    return fits, alone
