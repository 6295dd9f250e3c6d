"""The average of measurements, with its breakdown by source, pulls, χ² and scale factor."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results import combine as results
from hepstat_cli.errors import InputError, NoResultError, UsageError, listed, option
from hepstat_cli.inference.averages.asymmetric import AsymmetricChi2, ErrorModel
from hepstat_cli.inference.averages.budget import ErrorBudget, Estimate, blue
from hepstat_cli.inference.averages.correlations import require_possible, require_stated
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.tails import log_chi2_sf
from hepstat_cli.spec.measurements import Measurements

MAX_OBSERVABLES = 2000
# Every measurement has a weight in every observable.
MAX_WEIGHTS = 10_000_000
# Inputs that agree less well than this get a warning.
INCOMPATIBLE = 0.01


class Average:
    """The combination of some measurements, by BLUE or with asymmetric errors.

    Relative errors are applied to the combined value, and the average is repeated until that converges
    (iterative BLUE: Lista, NIM A764 (2014) 82). Applied to each measurement's own value, they would give
    low measurements small errors and bias the average down, which is known as Peelle's puzzle.
    """

    def __init__(self, measurements: Measurements, model: ErrorModel) -> None:
        numbers = {name: i for i, name in enumerate(dict.fromkeys(measurements.observables))}
        if len(numbers) > MAX_OBSERVABLES:
            raise InputError(f"{len(numbers)} observables are more than the limit of {MAX_OBSERVABLES}")
        if len(numbers) * len(measurements.names) > MAX_WEIGHTS:
            raise InputError(f"measurements times observables are more than the limit of {MAX_WEIGHTS}")
        self.measurements, self.model, self.observables = measurements, model, list(numbers)
        self.which = np.array([numbers[name] for name in measurements.observables])
        self.is_relative = any(source.relative.any() for source in measurements.sources)
        scale = np.bincount(self.which, np.abs(measurements.values)) / np.bincount(self.which)
        before = None
        for _ in range(200):
            self.budget, self.asymmetric, self.best = self._estimate(scale[self.which])
            change = np.abs(self.best.values) - scale
            settled = np.abs(change) <= 1e-7 * np.sqrt(np.diag(self.best.covariance)) + 1e-14 * scale
            if not self.is_relative or settled.all():
                return
            # Half a step where the last one overshot.
            scale = scale + change * (1.0 if before is None else np.where(change * before < 0, 0.5, 1.0))
            before = change
        raise NoResultError("the iteration of relative errors does not settle", "give absolute errors")

    def _estimate(self, scale: Array) -> tuple[ErrorBudget, AsymmetricChi2 | None, Estimate]:
        budget, values = ErrorBudget(self.measurements, scale), self.measurements.values
        if budget.is_symmetric:
            return budget, None, blue(values, self.which, budget)
        chi2 = AsymmetricChi2(values, self.which, budget, self.model)
        return budget, chi2, chi2.best()

    @property
    def method(self) -> str:
        """The method's name in the result."""
        if self.asymmetric:
            return self.model
        if self.is_relative:
            return "iterated-blue"
        return "weighted-mean" if self.budget.correlation is None else "blue"

    def pieces(self, observable: int) -> list[tuple[float, float]]:
        """The pieces of the 1σ interval, in rising order, as distances from the average."""
        error = math.sqrt(self.best.covariance[observable, observable])
        return self.asymmetric.pieces(observable) if self.asymmetric else [(-error, error)]

    def observable(self, number: int, factor: float = 1.0) -> results.Observable:
        """One combined quantity, with its errors times `factor`. Its breakdown adds in quadrature to them."""
        value = float(self.best.values[number])
        pieces = [(factor * low, factor * high) for low, high in self.pieces(number)]
        plus, minus = pieces[-1][1], -pieces[0][0]
        intervals = [(value + low, value + high) for low, high in pieces] if len(pieces) > 1 else None
        if intervals:
            spans = " and ".join(f"{low:.6g} to {high:.6g}" for low, high in intervals)
            message = f"χ² has several minima in {self.observables[number]}: the errors span {spans}"
            journal.warn("several-minima", message)
        error, weights = 0.5 * (plus + minus), self.best.weights[number]
        sizes = self.budget.breakdown(weights * self.best.sigma / self.budget.sigma)
        # It is `factor` for symmetric errors. Asymmetric ones were linearised, so shares are rescaled.
        stretch = error / math.hypot(*sizes.values())
        return results.Observable(
            name=self.observables[number],
            value=value,
            error=error,
            plus=plus,
            minus=minus,
            weights=weights.tolist(),
            breakdown={name: size * stretch for name, size in sizes.items()},
            intervals=intervals,
        )

    def inputs(self) -> list[results.CombinedInput]:
        """The measurements with their pulls, (measurement − average)/√(its variance − the average's)."""
        left = 1 - np.diag(self.best.covariance)[self.which] / self.best.sigma**2
        pulls = -self.best.z / np.sqrt(np.maximum(left, 1e-10))
        own_weights = self.best.weights[self.which, np.arange(len(self.which))]
        namesakes: dict[str, list[int]] = {}
        for row, name in enumerate(self.measurements.names):
            namesakes.setdefault(name, []).append(row)
        return [
            results.CombinedInput(
                name=name,
                value=float(self.measurements.values[i]),
                plus=float(self.budget.plus[i]),
                minus=float(self.budget.minus[i]),
                pull=float(pulls[i]) if left[i] > 1e-10 else None,
                reason=None if left[i] > 1e-10 else "no pull: this measurement alone decides the result",
                observable=self.measurements.observables[i] if len(self.observables) > 1 else None,
                negative_weight=bool(own_weights[i] < -1e-10),
                correlations=self._correlations(i, namesakes[name]),
                decimals=self.measurements.decimals.get(i),
            )
            for i, name in enumerate(self.measurements.names)
        ]

    def _correlations(self, row: int, namesakes: list[int]) -> dict[str, float] | None:
        matrix, observables = self.budget.correlation, self.measurements.observables
        others = (each for each in namesakes if observables[each] != observables[row])
        return {observables[k]: 0.0 if matrix is None else float(matrix[row, k]) for k in others} or None

    def scale_factor(self) -> float:
        """S = √(χ²/dof), and at least 1: Review of Particle Physics, Introduction, "Unconstrained averaging".

        As there, χ² leaves out those of the N inputs whose error is above 3√N times the average's.
        """
        count = np.bincount(self.which)
        cut = 3 * np.sqrt(count * np.diag(self.best.covariance))
        kept = self.best.sigma <= cut[self.which]
        dof = int(kept.sum()) - len(np.unique(self.which[kept]))
        if not dof:
            return 1.0
        chi2 = (
            self.asymmetric.chi2_among(kept) if self.asymmetric else self.budget.chi2_among(kept, self.best.z)
        )
        return math.sqrt(max(chi2 / dof, 1))


def average(
    measurements: Measurements,
    model: ErrorModel = "linear-variance",
    scans: dict[str, list[float]] | None = None,
    scaled: bool = False,
) -> results.CombineResult:
    """The combination. `scans` gives sources, and the correlations to try for each.

    If `scaled`, its errors are multiplied by the scale factor.
    """
    require_stated(measurements)
    found = Average(measurements, model)
    if scaled and len(found.observables) > 1:
        cause = (
            f"{option('scale_factor')} is defined for one observable, and there are {len(found.observables)}"
        )
        raise UsageError(cause, "average each on its own")
    factor = found.scale_factor()
    observables = [
        found.observable(number, factor if scaled else 1.0) for number in range(len(found.observables))
    ]
    inputs = found.inputs()
    if negative := listed(each.name for each in inputs if each.negative_weight):
        message = f"negative weight for {negative}: the result leans on the correlations"
        journal.warn("negative-weight", f"{message}, so try others with {option('scan_correlation')}")
    dof = len(inputs) - len(observables)
    one = observables[0] if len(observables) == 1 else None
    reasons = [] if one else ["there are several observables; see 'observables'"]
    reasons += [] if dof else ["no observable is measured twice, so there is no p-value or scale factor"]
    errors = np.sqrt(np.diag(found.best.covariance))
    return results.CombineResult(
        method=found.method,
        **headline(one),
        chi2=found.best.chi2,
        dof=dof,
        p_value=agreement(found.best.chi2, dof, factor if scaled else 1.0) if dof else None,
        scale_factor=factor if dof else None,
        scaled=scaled,
        reason="; ".join(reasons) or None,
        observables=observables,
        inputs=inputs,
        correlation=None if one else (found.best.covariance / errors / errors[:, None]).tolist(),
        scans=[_scan(measurements, model, name, grid, scaled) for name, grid in (scans or {}).items()]
        or None,
    )


def headline(one: results.Observable | None) -> dict[str, Any]:
    """The fields that a result repeats from its only observable."""
    return {key: one and getattr(one, key) for key in results.Observable.__struct_fields__ if key != "name"}


def agreement(chi2: float, dof: int, factor: float = 1.0) -> float:
    """The p-value of the inputs' χ², with a warning if it is small. The error has been scaled by `factor`."""
    p_value = math.exp(log_chi2_sf(chi2, dof))
    if p_value < INCOMPATIBLE:
        message = f"the inputs disagree (χ² = {chi2:.3g} for {dof} degrees of freedom, p = {p_value:.2g})"
        cure = f"is scaled by {factor:.3g}" if factor > 1 else "does not allow for that"
        journal.warn("incompatible", f"{message}, and the combined error {cure}")
    return p_value


def _scan(
    measurements: Measurements, model: ErrorModel, name: str, grid: list[float], scaled: bool
) -> results.CorrelationScan:
    points = []
    for rho in grid:
        try:
            found = Average(_with_correlation(measurements, name, rho), model)
            factor = found.scale_factor() if scaled else 1.0
            errors = [
                factor * float(np.ptp(found.pieces(number))) / 2 for number in range(len(found.observables))
            ]
            values, chi2 = found.best.values.tolist(), found.best.chi2
            points.append(results.ScanPoint(correlation=rho, values=values, errors=errors, chi2=chi2))
        except (InputError, NoResultError) as error:
            points.append(
                results.ScanPoint(correlation=rho, values=None, errors=None, chi2=None, reason=str(error))
            )
    return results.CorrelationScan(source=name, points=points)


def _with_correlation(measurements: Measurements, name: str, rho: float) -> Measurements:
    """With correlation `rho` for one source; or, if it has a matrix, its off-diagonal entries times `rho`."""
    sources = list(measurements.sources)
    at = [source.name for source in sources].index(name)
    stated = sources[at].correlation
    varied = rho * stated + (1 - rho) * np.eye(len(stated)) if isinstance(stated, np.ndarray) else rho
    sources[at] = require_possible(replace(sources[at], correlation=varied))
    return replace(measurements, sources=sources)
