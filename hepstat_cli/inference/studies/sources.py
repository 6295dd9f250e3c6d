"""Where the toys of a study come from: the model itself, another model, or the observed data."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.inference.ensemble.loop import Ensemble, Measure, Measured
from hepstat_cli.inference.ensemble.sources import OwnToys
from hepstat_cli.inference.poi import with_bounds_for
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.formula_constraints import formula_term, without_formulas
from hepstat_cli.numerics.arrays import Array


class Truth(Struct, frozen=True):
    """One point of true values.

    `values` (P,) are those of the fitted model's parameters, NaN where there is none. Fits start from
    `start` (P,), and auxiliary data are drawn there. Main data are drawn at `point` of the true model.
    """

    injected: dict[str, float]
    values: Array
    start: Array
    point: Array

    def toys(self, ensemble: Ensemble, measure: Measure, count: int, stream: str) -> Iterator[Measured]:
        """`measure` of toys at this point. The ensemble must share a `TrueModel`."""
        return ensemble.sampled(OwnToys(self._draw), measure, count, stream, *self.injected.values())

    def _draw(self, source: "TrueModel", count: int, rng: "np.random.Generator") -> Data:
        return source.draw(self, count, rng)


class TrueModel:
    """Toys from the `fitted` model itself, or from `other`, which describes the same data.

    Constrained nuisances are at their nominal values, or with `postfit` at the best fit. The nominal
    value of an unconstrained one is only where fits start, so it is fitted to the data in any case.
    """

    def __init__(self, fitted: Likelihood, other: Likelihood | None = None, postfit: bool = False) -> None:
        self.fitted, self.model = fitted, other or fitted
        # Like all auxiliary data, those of constraints on formulas are the fitted model's own.
        self._measured, self._formulas = without_formulas(self.model), formula_term(fitted)
        self.name = "truth" if other else "model"
        if other:
            _require_same_data(without_formulas(fitted), self._measured)
        self._base = _base_point(self.model, postfit)
        self._start = _base_point(fitted, postfit) if other else self._base

    def truth(self, injected: dict[str, float]) -> Truth:
        """The true values, with some parameters of the true model moved."""
        theirs, ours, point = self.model.parameters, self.fitted.parameters, self._base.copy()
        for name, value in injected.items():
            index = theirs.index(name)
            highest = with_bounds_for(self.model, "opened", index).parameters.upper[index]
            if not theirs.lower[index] <= value <= highest:
                advice = f"widen that with {option('range')}"
                raise UsageError(f"{name}={value:g} is outside its range", advice, option("inject"))
            point[index] = value
        if injected and _lowest_yield(self.model, point) < min(_lowest_yield(self.model, self._base), 0):
            where = listed(f"{name}={value:g}" for name, value in injected.items())
            raise UsageError(f"the model predicts a negative yield at {where}", place=option("inject"))
        by_name = dict(zip(theirs.names, point.tolist(), strict=True))
        for poi in (ours.names[index] for index in ours.pois):
            if poi not in by_name and theirs.pois:
                raise UsageError(
                    f"{option('truth')} has no parameter {poi!r}, so its true value is unknown",
                    "give the POI one name in both models, or use a truth without signal",
                )
            by_name.setdefault(poi, 0.0)
        values = np.array([by_name.get(name, np.nan) for name in ours.names])
        start = np.where(np.isnan(values), self._start, np.clip(values, ours.lower, ours.upper))
        constrained = self.fitted.constraints.index
        values[constrained] = start[constrained]
        return Truth(injected, values, np.where(ours.fixed, ours.start, start), point)

    def draw(self, truth: Truth, count: int, rng: "np.random.Generator") -> Data:
        """`count` toys: main data from the true model, and auxiliary data for the fitted one."""
        start = np.tile(truth.start, (count, 1))
        main = self._measured.main_sample(np.tile(truth.point, (count, 1)), rng)
        if self._formulas:
            shares = self._measured.shares(Data(main, start[:, :0]))
            main = (*(array for _, own in shares for array in own), *self._formulas.sample(start, rng))
        return Data(main, self.fitted.constraints.sample(start, rng))


class Bootstrap(TrueModel):
    """Toys that resample the observed data, the auxiliary ones too. Their truth is the best fit."""

    def __init__(self, fitted: Likelihood) -> None:
        if not fitted.has_data:
            raise UsageError(f"{option('bootstrap')} needs observed data")
        super().__init__(fitted, postfit=True)
        self.name = "bootstrap"

    def truth(self, injected: dict[str, float]) -> Truth:
        return Truth(injected, self._base, self._base, self._base)

    def draw(self, truth: Truth, count: int, rng: "np.random.Generator") -> Data:
        constraints = self.fitted.constraints
        measured, _ = constraints.priors(self.fitted.observed.aux, len(truth.point))
        main = self.fitted.main_resample(count, rng)
        return Data(main, constraints.sample(np.tile(measured, (count, 1)), rng))


def _base_point(likelihood: Likelihood, postfit: bool) -> Array:
    """The true values before any injection."""
    parameters = likelihood.parameters
    if postfit and not likelihood.has_data:
        raise UsageError(f"{option('postfit')} needs observed data")
    if postfit:
        return best_fit(likelihood, likelihood.observed).x
    held = parameters.holding(*likelihood.constraints.index.tolist())
    fitted = ~held & ~parameters.holding(*parameters.pois)
    if not likelihood.has_data or not fitted.any():
        return parameters.start
    return np.where(fitted, best_fit(likelihood, likelihood.observed, held=held).x, parameters.start)


def _require_same_data(fitted: Likelihood, other: Likelihood) -> None:
    ours, theirs = (each.predict(each.parameters.start) for each in (fitted, other))
    truth, counted = option("truth"), fitted.counts is not None
    own, given = ([p.channel for p in each] for each in (ours, theirs))
    if own != given and len(own) + len(given) > 2:
        raise InputError(f"{truth} has the channels {listed(given)}, but the model has {listed(own)}")
    if counted != (other.counts is not None) or len(fitted.observed.main) != len(other.observed.main):
        raise InputError(f"{truth} and the model must both be binned, or both unbinned")
    for one, two in zip(ours, theirs, strict=True):
        if counted and len(one.data) != len(two.data):
            bins = len(one.data), len(two.data)
            raise InputError(f"{truth} has {bins[1]} bins in {two.channel!r}, and the model {bins[0]}")
        # An unbinned channel chooses its bins for display; only their ends are its own.
        compared = slice(None) if counted else [0, -1]
        edges = [np.array(each.edges)[compared] for each in (one, two) if each.edges]
        if len(edges) == 2 and not np.allclose(edges[0], edges[1]):
            raise InputError(
                f"{truth} and the model differ in the bin edges or the window of {one.channel!r}"
            )


def _lowest_yield(likelihood: Likelihood, point: Array) -> float:
    """The lowest yield of any counted bin; minus infinity if one is undefined."""
    with np.errstate(all="ignore"):
        counted = [p.yields.sum(axis=0) for p in likelihood.predict(point) if p.data_errors is None]
    return float(np.nan_to_num(np.concatenate([[0], *counted]), nan=-np.inf).min())
