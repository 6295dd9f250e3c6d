"""A search: one background, and the signals that were looked for on top of it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from hepstat_cli.errors import InputError, UsageError, listed
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.inference.ensemble.matching import Matching, same_data
from hepstat_cli.inference.poi import focused, with_bounds_for
from hepstat_cli.inference.testing.statistic import ProfileRatio
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.product import CountedBins
from hepstat_cli.numerics.arrays import Array, Index, Mask


class SignalSearch(ABC):
    """A search at `count` points.

    `model` is one point's likelihood, and `null` (P,) its background-only fit, with the parameters `held`.
    """

    count: int

    def __init__(self, model: Likelihood, poi: int, held: Mask) -> None:
        if not model.has_data:
            raise UsageError(f"there is no excess to judge: {model.why_no_data}")
        self.model, self.poi, self.held = model, poi, held
        self.null = best_fit(model, model.observed, model.parameters.start_with(poi, 0.0), held).x

    def binned(self) -> "SignalSearch":
        """The same search with any unbinned events in fine bins, where fits and scores are far cheaper."""
        binned = self.model.binned(self.model.observed)
        if binned.terms == self.model.terms:
            return self
        other = copy.copy(self)
        other.model = binned
        return other

    @abstractmethod
    def signals(self) -> Array:
        """For counts only: what a POI of 1 adds to each bin at each point, (points, bins)."""

    @abstractmethod
    def q0(
        self, data: Data, nulls: Array, toys: Index, points: Index, rng: np.random.Generator | None
    ) -> Array:
        """q0 for pairs of a row of `data` and a point, from the background fits `nulls`. NaN on failure."""

    def observed_q0(self) -> Array:
        """The discovery statistic of the observed data at every point, measured as that of the toys is."""
        points = np.arange(self.count)
        return self.q0(self.model.observed, self.null[None], np.zeros_like(points), points, None)


class ScanSearch(SignalSearch):
    """One likelihood, with some parameters fixed at each point's `values`. The points are rows of a batch."""

    def __init__(
        self, likelihood: Likelihood, values: Sequence[Mapping[str, float | str]], poi: str | None = None
    ) -> None:
        self.count = len(values)
        names = [likelihood.parameters.names[likelihood.parameters.index(name)] for name in values[0]]
        model, index = focused(likelihood, poi, "test")
        if not set(names) <= set(model.parameters.names):
            raise _changes_background(names)
        self._columns = [model.parameters.index(name) for name in names]
        self._values = np.array([[point[name] for name in values[0]] for point in values], dtype=float)
        super().__init__(model, index, model.parameters.holding(index) | self._moving_with_scan(model, index))

    def at(self, x: Array, points: Index) -> Array:
        """`x`, (P,) or a row for each, with the scanned parameters at these points."""
        moved = np.array(np.broadcast_to(x, (len(points), x.shape[-1])))
        moved[:, self._columns] = self._values[points]
        return moved

    def signals(self) -> Array:
        x, counts = self.at(self.null, np.arange(self.count)), counts_of(self.model)
        x[:, self.poi] = 1
        return counts.means(x) - counts.means(self.null[None])

    def q0(
        self, data: Data, nulls: Array, toys: Index, points: Index, rng: np.random.Generator | None
    ) -> Array:
        ratios = np.empty(len(points))
        for pairs in self.model.batches(len(points)):
            statistic = ProfileRatio(self.at(nulls[toys[pairs]], points[pairs]), "above", self.poi)
            ratios[pairs] = statistic(self.model, data.take(toys[pairs]))
        return ratios

    def _moving_with_scan(self, model: Likelihood, poi: int) -> Mask:
        """Nuisances that move with the signal even where there is none, such as a spurious signal.

        They are no part of the one background, and stay at their nominal values in it.
        """
        parameters = model.parameters
        some = np.linspace(0, self.count - 1, min(self.count, 4)).astype(np.intp)
        x = self.at(parameters.start_with(poi, 0.0), some)
        main = model.main_derivatives(x, model.observed, exact=False)
        rounding = 1e-6 * np.sqrt(main.hessian.scale().max(axis=0)) + 1e-300
        local: Mask = (np.ptp(main.gradient, axis=0) > rounding) & ~parameters.holding(poi)
        if np.ptp(main.nll) > 1e-6 or np.delete(local, model.constraints.index).any():
            raise _changes_background([parameters.names[index] for index in self._columns])
        return local


class GridSearch(SignalSearch):
    """A likelihood for each point, by the point's name. All must have the same data and background."""

    def __init__(self, likelihoods: Mapping[str, Likelihood], poi: str | None = None) -> None:
        self.count = len(likelihoods)
        # Channels without signal differ from point to point, so none is left out.
        self._pois = [each.parameters.free_poi(poi) for each in likelihoods.values()]
        models = [
            with_bounds_for(each.with_parameters(each.parameters.with_pois(index)), "test", index)
            for each, index in zip(likelihoods.values(), self._pois, strict=True)
        ]
        first, names = models[0], list(likelihoods)
        super().__init__(first, self._pois[0], first.parameters.holding(self._pois[0]))
        self._points = [Matching(first, self.null, model) for model in models]
        background = counts_of(first).means(self.null[None])
        for name, each in zip(names, self._points, strict=True):
            agree, means = same_data(first, each.target), counts_of(each.target).means
            if not agree or not np.allclose(means(each.point(self.null[None])), background):
                what = "background" if agree else "bins or data"
                cause = f"points {names[0]} and {name} differ in their {what}"
                raise InputError(cause, "all points of a search must share them")

    def signals(self) -> Array:
        rows = []
        for each, poi in zip(self._points, self._pois, strict=True):
            x = each.point(np.stack([self.null, self.null]))
            x[1, poi] = 1
            rows.append(np.diff(counts_of(each.target).means(x), axis=0))
        return np.concatenate(rows)

    def q0(
        self, data: Data, nulls: Array, toys: Index, points: Index, rng: np.random.Generator | None
    ) -> Array:
        ratios = np.empty(len(points))
        for point in sorted(set(points.tolist())):
            rows, each = toys[points == point], self._points[point]
            statistic = ProfileRatio(each.point(nulls[rows]), "above", self._pois[point])
            # Without a generator these are the observed data, of which each model has its own.
            own = each.data(data.take(rows), rng) if rng else each.target.observed
            ratios[points == point] = statistic(each.target, own)
        return ratios


def counts_of(model: Likelihood) -> CountedBins:
    """The model's counts. Only a scan can search other data."""
    if model.counts is None:
        raise UsageError("a search over a grid of models needs binned counts")
    return model.counts


def _changes_background(scanned: list[str]) -> UsageError:
    names = listed(scanned)
    return UsageError(f"the scan of {names} changes the background, so it is no search for a signal")
