"""A whole study: its grid of true values, the worst point, and the linearity over the grid."""

import math
from collections.abc import Collection, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.toys import CoveragePoint, Linearity, StudyPoint, ToysResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.inference.poi import focused, with_bounds_for
from hepstat_cli.inference.studies.coverage import DEFAULT_COUNT, IntervalMethod, signal_grid, study_coverage
from hepstat_cli.inference.studies.pulls import study_fits
from hepstat_cli.inference.studies.sources import Bootstrap, TrueModel
from hepstat_cli.inference.testing.floating import floating_with_signal
from hepstat_cli.likelihood import Likelihood

_MOST_POINTS = 10_000


def run_study(
    likelihood: Likelihood,
    inject: dict[str, list[float]],
    *,
    count: int | None,
    seed: int,
    other: Likelihood | None = None,
    bootstrap: bool = False,
    postfit: bool = False,
    method: IntervalMethod | None = None,
    firm: Collection[str] = (),
    poi: str | None = None,
) -> ToysResult:
    """Fit toys at every combination of the `inject` values; or measure the coverage of a `method` for `poi`.

    In the fits, a parameter of interest may go negative, unless it is among those whose range is `firm`.
    All names are spelled as in the model.
    """
    if likelihood.parameters.fixed.all():
        raise UsageError("every parameter is fixed, so there is nothing to fit to the toys")
    fitted = _for_method(likelihood, poi, inject, other) if method else _for_fits(likelihood, firm)
    source = Bootstrap(fitted) if bootstrap else TrueModel(fitted, other, postfit)
    pois = [fitted.parameters.names[index] for index in fitted.parameters.pois]
    if method and not bootstrap and pois[0] not in inject and pois[0] in source.model.parameters.names:
        inject = {pois[0]: signal_grid(source, pois[0])} | inject
    if math.prod(map(len, inject.values())) > _MOST_POINTS:
        raise UsageError(f"the grid has more than {_MOST_POINTS:,} points", place=option("inject"))
    truths = [source.truth(dict(zip(inject, values, strict=True))) for values in product(*inject.values())]
    result = partial(ToysResult, poi=pois[0] if pois else None, source=source.name)
    if method:
        coverage = study_coverage(source, fitted.parameters.pois[0], truths, method, count, seed)
        least, counted = coverage.worst, coverage.points[:1] if coverage.exact else coverage.points
        fits = study_fits(source, truths[coverage.points.index(least)], count or DEFAULT_COUNT, seed)
        own = replace(fits.parameters[pois[0]], coverage=least.coverage, coverage_error=least.error)
        return result(
            **_totals(counted), injected=least.injected, parameters={pois[0]: own}, coverage=coverage
        )
    grid = [study_fits(source, truth, count or DEFAULT_COUNT, seed) for truth in truths]
    worst = max(grid, key=lambda point: _relative_bias(point, pois))
    for name in pois:
        if name in worst.parameters and (share := max(p.parameters[name].at_bound for p in grid)) > 0.01:
            text = f"up to {share:.0%} of the fits end with {name} at a bound, and have no pull"
            journal.warn("toys-at-bound", text)
    lines = [line for name, values in inject.items() if len(values) > 1 and (line := _linearity(name, grid))]
    whole = result(**_totals(grid), injected=worst.injected, parameters=worst.parameters)
    floating = [name for name in pois if name in worst.parameters]
    whole = replace(whole, pois=floating if len(floating) > 1 else None)
    return replace(whole, grid=grid if len(grid) > 1 else None, linearity=lines or None)


def _totals(points: Sequence[StudyPoint | CoveragePoint]) -> dict[str, Any]:
    return {"count": sum(point.count for point in points), "failed": sum(point.failed for point in points)}


def _for_fits(likelihood: Likelihood, firm: Collection[str]) -> Likelihood:
    for poi in likelihood.parameters.pois:
        # A peak that is free to move would settle on deficits, which the real fit cannot.
        is_bounded = likelihood.parameters.names[poi] in firm or floating_with_signal(likelihood, poi)
        likelihood = with_bounds_for(likelihood, "opened" if is_bounded else "signed", poi)
    return likelihood


def _for_method(
    likelihood: Likelihood, poi: str | None, injected: Collection[str], other: Likelihood | None
) -> Likelihood:
    """With one POI, and without unrelated channels unless another true model or an injection needs them."""
    part, _ = focused(likelihood, poi, "opened")
    if other is None and set(injected) <= set(part.parameters.names):
        return part
    parameters = likelihood.parameters.with_pois(likelihood.parameters.free_poi(poi))
    return with_bounds_for(likelihood.with_parameters(parameters), "opened", *parameters.pois)


def _relative_bias(point: StudyPoint, pois: list[str]) -> float:
    """The largest bias over the spread among the POIs; without any, that of the first parameter."""
    names = [name for name in pois if name in point.parameters] or list(point.parameters)[:1]
    studies = [point.parameters[name] for name in names]
    return max((abs(study.bias) / study.spread for study in studies if study.spread), default=0.0)


def _linearity(name: str, grid: list[StudyPoint]) -> Linearity | None:
    """The line through the mean fitted values against the true ones, by weighted least squares."""
    studies = [point.parameters[name] for point in grid if name in point.parameters]
    studies = [study for study in studies if study.bias_error > 0]
    if len({study.truth for study in studies}) < 2:
        return None
    truth, mean, errors = np.array([(study.truth, study.mean, study.bias_error) for study in studies]).T
    # About the centre, slope and height are uncorrelated, and no digits are lost.
    weights = errors**-2
    centre, height = np.average([truth, mean], axis=1, weights=weights).tolist()
    leverage = float(weights @ np.square(truth - centre))
    slope = float(weights @ ((truth - centre) * mean)) / leverage
    return Linearity(
        parameter=name,
        slope=slope,
        slope_error=leverage**-0.5,
        intercept=height - slope * centre,
        intercept_error=math.sqrt(1 / weights.sum() + centre**2 / leverage),
        chi2=float(weights @ np.square(mean - height - slope * (truth - centre))),
        dof=len(studies) - 2,
    )
