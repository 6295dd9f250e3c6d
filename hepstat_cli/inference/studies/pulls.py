"""Fits to toys: the bias, the pulls and the coverage of every parameter, from running sums."""

import math
from functools import partial
from itertools import starmap

import numpy as np

from hepstat_cli.document.results.toys import ParameterStudy, StudyPoint, ToyHistogram
from hepstat_cli.inference.ensemble.distribution import binomial_error
from hepstat_cli.inference.ensemble.loop import Ensemble
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.rivals import deepest_toy_fits, rival_points
from hepstat_cli.inference.studies.sources import TrueModel, Truth
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.formula_constraints import without_formulas
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.covariance import FLAT, Eigendecomposition

# Up to here, whole Hessians are inverted in one batch. Larger ones go one by one, in their sparse form.
_MOST_DENSE = 40
# The fraction of an event that stands in an empty bin, where a signal may be negative.
_TRACE = 1e-3
_STANDARD_EDGES = np.linspace(-5, 5, 41)


def study_fits(source: TrueModel, truth: Truth, count: int, seed: int) -> StudyPoint:
    """Fit `count` toys drawn at one point of true values."""
    parameters = source.fitted.parameters
    shown = [k for k, name in enumerate(parameters.names) if k in parameters.pois or name in truth.injected]
    sums, ensemble = _Sums(truth.values, shown), Ensemble(source.fitted, ToyPlan(seed=seed), shared=source)
    measure = partial(_measure, truth, rival_points(source.fitted, truth.start))
    for block in truth.toys(ensemble, measure, count, "study"):
        sums.add(block.values)
    ensemble.report()
    # A parameter of an envelope's member is fitted in some toys only.
    optional = envelopes.optional if (envelopes := source.fitted.envelopes) else False
    studied = np.flatnonzero(~(parameters.fixed | optional | np.isnan(truth.values))).tolist()
    studied.sort(key=lambda index: index not in parameters.pois)
    studies = {parameters.names[index]: sums.study(index) for index in studied}
    return StudyPoint(injected=truth.injected, count=count, failed=ensemble.failed, parameters=studies)


def _measure(truth: Truth, rivals: Array, source: TrueModel, data: Data) -> Array:
    """(n, 4, P): the fit, its error, whether it is on a bound, and whether its interval holds the truth."""
    measured = _measure_fits(truth, rivals, source.fitted, data)
    failed = np.flatnonzero(np.isnan(measured[:, 0]).all(axis=1))
    if len(failed) and not without_formulas(source.fitted).counts:
        # With next to no events, a fit ends where the density touches zero. In fine bins that edge is smooth.
        binned = source.fitted.binned(data.take(failed))
        measured[failed] = _measure_fits(truth, rivals, binned, binned.observed)
    return measured


def _measure_fits(truth: Truth, rivals: Array, likelihood: Likelihood, data: Data) -> Array:
    parameters = likelihood.parameters
    pois = [index for index in parameters.pois if not parameters.fixed[index]]
    signed = [index for index in pois if parameters.lower[index] < 0]
    if counts := without_formulas(likelihood).counts if signed else None:
        # A negative signal stops where it empties a bin. A trace of an event there makes that edge smooth.
        trace = _TRACE * np.minimum(counts.means(truth.start[None]), 1)
        binned = data.main if likelihood.counts else data.main[:-1]
        traces = np.split(trace, np.cumsum([each.shape[1] for each in binned[:-1]], dtype=np.intp), axis=1)
        data = Data((*map(np.maximum, binned, traces), *data.main[len(binned) :]), data.aux)
    fits = deepest_toy_fits(likelihood, data, truth.start, parameters.fixed, rivals)
    rows = np.flatnonzero(fits.converged)
    measured = np.full((len(data), 4, len(parameters)), np.nan)
    if not len(rows):
        return measured
    data, x = data.take(rows), fits.x[rows]
    at_bound = (x <= parameters.lower) | (x >= parameters.upper)
    held = at_bound | parameters.fixed | likelihood.idle(x)
    errors, with_pois, at_edge = _hesse_errors(likelihood, data, x, held, pois if len(pois) > 1 else [])
    at_bound |= at_edge & ~parameters.fixed
    if counts:
        # The trace holds a factor just above zero, where it would else have ended.
        vanished = x < 0.01 * np.maximum(truth.start, 0)
        at_bound |= vanished & (parameters.lower >= 0)
        at_bound[:, signed] |= vanished[:, signed] & (counts.means(x) < 20 * trace).any(axis=1, keepdims=True)
        errors[at_bound] = np.nan
    covered = np.where(np.isnan(errors), np.nan, np.abs(x - truth.values) <= errors)
    measured[rows] = np.stack([x, errors, at_bound, covered], axis=1)
    has_one_minimum = not len(rivals) and all(term.family == "templates" for term in likelihood.terms)
    for number, poi in enumerate(pois):
        unsure = np.arange(len(rows))
        if len(pois) > 1 and has_one_minimum:
            pulls = (truth.values[poi] - x[:, poi]) / errors[:, poi]
            moved = x + with_pois[:, number] * (pulls / errors[:, poi])[:, None]
            moved[:, poi] = truth.values[poi]
            unsure = unsure[~_is_decided(likelihood, data, moved, fits.nll[rows], pulls)]
        if len(unsure):
            start, own = np.where(np.arange(len(parameters)) == poi, truth.values, truth.start), rows[unsure]
            tested = deepest_toy_fits(likelihood, data.take(unsure), start, parameters.holding(poi), rivals)
            measured[own, 3, poi] = tested.nll - fits.nll[own] <= 0.5
            measured[own[~tested.converged & np.isfinite(tested.nll)], 0] = np.nan
    return measured


def _is_decided(likelihood: Likelihood, data: Data, moved: Array, least: Array, pulls: Array) -> Mask:
    """Where the pull says whether the profile interval holds the truth, which spares a fit for each POI.

    `moved` is where the covariance puts the fit with the POI at its true value. The profile is no higher than
    −ln L there, and is close to it if that agrees with the parabola.
    """
    parameters = likelihood.parameters
    moved = np.clip(moved, parameters.lower, parameters.upper)
    nll = [likelihood.nll(moved[rows], data.take(rows)) for rows in likelihood.batches(len(moved))]
    rise, parabola = 2 * (np.concatenate(nll) - least), np.square(pulls)
    decided: Mask = np.where(
        parabola <= 1, rise <= 1, (parabola > 1.3) & (np.abs(rise - parabola) < 0.1 * parabola)
    )
    return decided


def _hesse_errors(
    likelihood: Likelihood, data: Data, x: Array, held: Mask, shown: list[int]
) -> tuple[Array, Array, Mask]:
    """Each fit's Hessian errors, the rows `shown` of its covariance, and who presses a density against zero.

    Those have the error NaN, as has a parameter that is held or lies along a flat direction.
    """
    errors, at_edge, size = np.empty(x.shape), np.zeros(x.shape, dtype=bool), x.shape[1]
    covariances = np.empty((len(x), len(shown), size))
    for rows in likelihood.batches(len(x), size * size):
        at = likelihood.derivatives(x[rows], data.take(rows))
        hessian, at_edge[rows] = at.hessian, np.any([edge.pressing for edge in at.edges], axis=0)
        with np.errstate(all="ignore"):
            if size <= _MOST_DENSE:
                errors[rows], covariances[rows] = _dense_errors(hessian.matrix(), held[rows], shown)
                continue
            for row, still in enumerate(held[rows]):
                covariance = Eigendecomposition(hessian.take(np.array([row])), still).covariance()
                errors[rows.start + row] = np.where(covariance.degenerate, np.nan, covariance.errors)
                covariances[rows.start + row] = covariance.between(np.array(shown, np.intp), np.arange(size))
    return np.where(held | at_edge | (errors == 0), np.nan, errors), covariances, at_edge


def _dense_errors(matrices: Array, held: Mask, shown: list[int]) -> tuple[Array, Array]:
    diagonal = np.diagonal(matrices, axis1=1, axis2=2)
    unit = np.where(held | ~(diagonal > 0), 0, diagonal**-0.5)
    scaled = np.nan_to_num(matrices * unit[:, None] * unit[:, :, None])
    scaled += np.eye(held.shape[1]) * (unit == 0)[:, None]
    curvatures, directions = np.linalg.eigh(scaled)
    flat = curvatures < FLAT
    shares = np.square(directions)
    spreads = np.where(flat, 0, 1 / curvatures)[:, None]
    variances = (shares * spreads).sum(axis=2)
    errors: Array = np.where((shares * flat[:, None]).sum(axis=2) > 1e-8, np.nan, unit * np.sqrt(variances))
    vectors = unit[..., None] * directions
    return errors, (vectors[:, shown] * spreads) @ vectors.transpose(0, 2, 1)


class _Sums:
    """Running sums over the fits. `shown` are the parameters that get histograms."""

    def __init__(self, truth: Array, shown: list[int]) -> None:
        self._truth = truth
        # For fit − truth, error, pull, on a bound and covered: the count, the sum and the sum of squares.
        self._sums = np.zeros((3, 5, len(truth)))
        self._widths: dict[int, float] = {}
        self._histograms = {index: np.zeros((2, len(_STANDARD_EDGES) - 1)) for index in shown}

    def add(self, block: Array) -> None:
        if not len(block):
            return
        values, errors, at_bound, covered = block.swapaxes(0, 1)
        offsets = values - self._truth
        every = np.stack([offsets, errors, offsets / errors, at_bound, covered])
        known = np.nan_to_num(every, nan=0)
        self._sums += [(~np.isnan(every)).sum(axis=1), known.sum(axis=1), np.square(known).sum(axis=1)]
        for index, histograms in self._histograms.items():
            # The first block sets the scale.
            typical = np.fmax(np.sqrt(np.mean(np.square(offsets[:, index]))), errors[0, index])
            width = self._widths.setdefault(index, float(typical) or 1.0)
            for row, scale in enumerate((width, errors[:, index])):
                histograms[row] += np.histogram(np.clip(offsets[:, index] / scale, -5, 5), _STANDARD_EDGES)[0]

    def study(self, index: int) -> ParameterStudy:
        truth = float(self._truth[index])
        offsets, errors, pulls, bound, covered = starmap(_moments, self._sums[:, :, index].T.tolist())
        count, bias, spread = offsets or (1, 0, 0)
        value_histogram = pull_histogram = None
        if index in self._histograms:
            values, standardised = self._histograms[index]
            value_histogram = _histogram(truth + self._widths[index] * _STANDARD_EDGES, values)
            pull_histogram = pulls and _histogram(_STANDARD_EDGES, standardised)
        return ParameterStudy(
            truth=truth,
            mean=truth + bias,
            spread=spread,
            mean_error=errors and errors[1],
            bias=bias,
            bias_error=spread / math.sqrt(count),
            pull_mean=pulls and pulls[1],
            pull_mean_error=pulls and pulls[2] / math.sqrt(pulls[0]),
            pull_width=pulls and pulls[2],
            pull_width_error=pulls and pulls[2] / math.sqrt(2 * (pulls[0] - 1)),
            coverage=covered and covered[1],
            coverage_error=covered and binomial_error(covered[1], covered[0]),
            at_bound=bound[1] if bound else 0.0,
            reason=None if pulls else "it has no error in the toys: it is on a bound, or not determined",
            pulls=pull_histogram,
            values=value_histogram,
        )


def _moments(count: float, total: float, squares: float) -> tuple[float, float, float] | None:
    """The count, the mean and the standard deviation; `None` for fewer than two numbers."""
    if count < 2:
        return None
    return count, total / count, math.sqrt(max(squares - total * total / count, 0) / (count - 1))


def _histogram(edges: Array, counts: Array) -> ToyHistogram:
    return ToyHistogram(edges=edges.tolist(), fractions=(counts / max(counts.sum(), 1)).tolist())
