"""Scans of the profile likelihood in one or two parameters."""

import math
from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.profile import Contour, ProfileResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.fitting.best_fit import BestFit, best_fit
from hepstat_cli.fitting.minimum import Minimizer, Minimum
from hepstat_cli.fitting.newton import minimise
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.fit.calibration import Calibration
from hepstat_cli.inference.fit.intervals import chi2_threshold, wilks_interval
from hepstat_cli.inference.fit.report import require_data
from hepstat_cli.inference.poi import with_bounds_for
from hepstat_cli.inference.testing.method import ProfileMethod
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.joining import connected
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.likelihood.soundness import require_determined
from hepstat_cli.numerics.arrays import Array, with_value

ONE_AND_TWO_SIGMA = (math.erf(math.sqrt(0.5)), math.erf(math.sqrt(2)))
POINTS = {1: 41, 2: 31}
# A scan that chooses its own range reaches this far beyond its widest interval or contour, in σ; and
# beyond a calibrated interval, in its length.
_MARGIN, _SHOWN_MARGIN = 1.25, 1.1
IMPOSSIBLE = "the data are impossible at the points that are null"

# A list of values, or how many to choose.
ScanAxis = Sequence[float] | int | None


def profile_model(
    likelihood: Likelihood,
    names: Sequence[str] = (),
    grids: Sequence[ScanAxis] = (),
    levels: Sequence[float] = ONE_AND_TWO_SIGMA,
    minimizer: Minimizer = "newton",
    method: ProfileMethod = "auto",
    toys: ToyPlan | None = None,
) -> ProfileResult:
    """Scan the parameters `names`, by default the POIs, with an interval or contour at each level."""
    require_data(likelihood)
    parameters = likelihood.parameters
    indices = [parameters.index(name) for name in names] or [
        i for i in parameters.pois if not parameters.fixed[i]
    ]
    if len(indices) > len(POINTS):
        raise UsageError(
            f"a scan takes one or two parameters, not {len(indices)}", f"choose with {option('poi')}"
        )
    require_determined(likelihood, parameters.names[indices[0]] if indices else None)
    for index in (indices := indices or [parameters.free_poi()]):
        if parameters.fixed[index]:
            raise UsageError(
                f"{parameters.names[index]} is fixed", f"free it with {option('range')} to scan it"
            )
    if likelihood.envelopes and likelihood.envelopes.optional[indices].any():
        likelihood.require_one_shape("the profile of a parameter that only some members have")
    likelihood = connected(likelihood.with_parameters(parameters.with_pois(*indices)), indices)
    likelihood.require_unweighted()
    likelihood = with_bounds_for(likelihood, "opened", *likelihood.parameters.pois)
    search = BestFit(best_fit(likelihood, likelihood.observed, minimizer=minimizer))
    calibration = Calibration(method, toys or ToyPlan())
    return search.settled(lambda: _profile(search, [*grids, None, None], levels, calibration))


def _profile(
    search: BestFit, grids: list[ScanAxis], levels: Sequence[float], calibration: Calibration
) -> ProfileResult:
    """The scan of the likelihood's POIs. The lowest points that it meets are offered to `search`."""
    best, indices = search.best, list(search.likelihood.parameters.pois)
    profilers = [Profiler(best.likelihood, best.data, index, best.minimizer, best) for index in indices]
    reach = _MARGIN**2 * chi2_threshold(max(levels), len(indices))
    is_calibrated, choice = calibration.choose(profilers)
    method, intervals = calibration.intervals(profilers[0], levels) if is_calibrated else ("asymptotic", [])
    shown = [end for each in intervals for end in (each.lower, each.upper) if end is not None]
    axes = [
        scan_axis(each, grid, reach, POINTS[len(indices)], shown)
        for each, grid in zip(profilers, grids, strict=False)
    ]
    contours: list[Contour] = []
    rises: list[float | list[float | None] | None]
    if len(indices) == 1:
        # Outwards from the best fit, so that each fit starts from its neighbour's.
        outwards = sorted(axes[0], key=lambda value: abs(value - profilers[0].estimate))
        found = {value: profilers[0].rise(value)[0] for value in outwards}
        surface = np.array([found[value] for value in axes[0]])
        rises = [rise if math.isfinite(rise) else None for rise in surface.tolist()]
    else:
        surface, contours = _surface(search, profilers, axes, levels)
        rises = [[rise if math.isfinite(rise) else None for rise in row] for row in surface.tolist()]
    result = ProfileResult(
        parameters=[best.likelihood.parameters.names[index] for index in indices],
        best_fit=best.x[indices].tolist(),
        method=method,
        choice=choice,
        intervals=intervals or [wilks_interval(each, cl) for each in profilers for cl in levels],
        contours=contours,
        grid=[*axes[0]] if len(indices) == 1 else [*axes],
        twice_delta_nll=rises,
        reason=None if np.isfinite(surface).all() else IMPOSSIBLE,
        members=_member_curves(best, indices[0], axes[0]) if len(indices) == 1 else None,
    )
    for each in profilers:
        search.offer(each.best.x, each.best.nll)
    return result


def _member_curves(best: Minimum, index: int, axis: list[float]) -> dict[str, list[float | None]] | None:
    """The profile with each member of each envelope in turn, measured from the best fit of all."""
    likelihood, parameters, curves = best.likelihood, best.likelihood.parameters, {}
    envelopes = likelihood.envelopes.each if likelihood.envelopes else []
    for envelope in envelopes:
        front = f"{parameters.names[envelope.index]}: " if len(envelopes) > 1 else ""
        for member in envelope.members(parameters):
            alone = likelihood.with_parameters(parameters.bounded(envelope.index, member, member))
            starts = with_value(best.x, index, np.array(axis)[:, None])
            found = minimise(alone, best.data, starts, parameters.holding(index))
            rises = zip((2 * (found.nll - best.nll)).tolist(), found.converged, strict=True)
            curves[front + envelope.labels[member]] = [max(rise, 0) if good else None for rise, good in rises]
    return curves or None


def checked_axis(parameters: Parameters, index: int, grid: Sequence[float]) -> list[float]:
    """The values of a `grid` in order, if they lie within the parameter's range."""
    if min(grid) < parameters.lower[index] or max(grid) > parameters.upper[index]:
        raise UsageError(
            f"{option('grid')} leaves the range of {parameters.names[index]}, "
            f"{parameters.lower[index]:g} to {parameters.upper[index]:g}",
            f"widen that with {option('range')}",
        )
    return sorted(set(grid))


def scan_axis(
    profiler: Profiler, grid: ScanAxis, reach: float, points: int, shown: list[float]
) -> list[float]:
    """The values of a `grid`; or else out to a rise of `reach`, and a little beyond the values `shown`."""
    parameters, index = profiler.likelihood.parameters, profiler.index
    if isinstance(grid, Sequence):
        return checked_axis(parameters, index, grid)
    lower, upper = profiler.interval(reach)
    span = math.sqrt(reach) * 3 * profiler.width()
    if lower is None:
        lower = profiler.estimate - span
    if upper is None:
        upper = profiler.estimate + span
    beyond = (profiler.estimate + _SHOWN_MARGIN * (value - profiler.estimate) for value in shown)
    ends = [lower, upper, *np.clip([*beyond], parameters.lower[index], parameters.upper[index])]
    axis: list[float] = np.linspace(min(ends), max(ends), grid or points).tolist()
    return axis


def _surface(
    search: BestFit, profilers: list[Profiler], axes: list[list[float]], levels: Sequence[float]
) -> tuple[Array, list[Contour]]:
    """−2Δln L on the grid, and its contours."""
    from hepstat_cli.fitting.plane import Plane
    from hepstat_cli.numerics.refinement import refined_contours

    if min(map(len, axes)) < 2:
        raise UsageError("contours need at least two values of each parameter", place=option("grid"))
    best, thresholds = profilers[0].best, [chi2_threshold(cl, 2) for cl in levels]
    grid = [np.array(axis) for axis in axes]
    others = profilers[0].minima_within(_MARGIN**2 * max(thresholds), every=True)
    plane = Plane((best, [each.index for each in profilers]), grid, thresholds, bool(others))
    lines = refined_contours(grid, rises := plane.rises(), plane.rises_at, thresholds)
    search.offer(plane.lowest, float(best.likelihood.nll(plane.lowest[None], best.data)[0]))
    return rises[..., 0], [
        Contour(cl=cl, twice_delta_nll=threshold, lines=own)
        for cl, threshold, own in zip(levels, thresholds, lines, strict=True)
    ]
