"""The profile likelihood ratio of a batch of toys."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.minimum import SEE_CHECK
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.inference.ensemble.distribution import Distribution
from hepstat_cli.inference.ensemble.fits import fit_toys, toy_tolerance
from hepstat_cli.inference.ensemble.rivals import try_rivals
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.templates.linearised import poisson_templates
from hepstat_cli.numerics.arrays import Array, Index, Mask, with_value

Side = Literal["below", "above", "both"]

_ROUNDINGS = 50
# A profile whose slope in ln μ is below this is at its minimum, or on a plateau.
_FLAT = 0.1
# In −ln L, well above what the fits' tolerance can give.
_ABOVE_TANGENT = 0.1


class ProfileRatio(Struct, frozen=True):
    """t = −2 ln[L(μ, θ̂(μ)) / L(μ̂, θ̂)], with μ̂ kept within the likelihood's bounds. NaN if a fit fails.

    `point` (P,) holds the tested μ at the place `poi`, and the nuisance values that fits start from. `side`
    is where μ̂ must lie for t to count: "below" gives q̃μ, "above" q0, and "both" the t̃μ of unified intervals.
    No fit looks for a deeper minimum, but that the free one for "both" also starts from `rivals` (m, P). So
    the observed data must be measured by this class too. With a `point` (n, P), each data set has its own.
    """

    point: Array
    side: Side
    poi: int
    rivals: Array = np.zeros((0, 0))
    # Batches of counts, each as one table, with their ratios.
    known: tuple[tuple[Array, Array], ...] = ()

    def knowing(self, likelihood: Likelihood, batches: Sequence[Data]) -> "ProfileRatio":
        """With these batches of counts fitted together, since a few rows take as long as many."""
        ratios = np.split(self(likelihood, Data.stacked(batches)), np.cumsum([len(each) for each in batches]))
        return replace(self, known=tuple(zip((each.flat() for each in batches), ratios, strict=False)))

    def __call__(self, likelihood: Likelihood, data: Data) -> Array:
        for table, ratios in self.known:
            if len(table) == len(data) and np.array_equal(table, data.flat()):
                return ratios
        parameters, poi = likelihood.parameters, self.poi
        tolerance = toy_tolerance(likelihood)
        likelihood, data = likelihood.prepared(np.atleast_2d(self.point), data)
        tested = fit_toys(likelihood, data, self.point, parameters.holding(poi), tolerance, cold=True)
        ratio = np.where(tested.converged, 0.0, np.where(np.isinf(tested.nll), np.inf, np.nan))
        # The slope says on which side μ̂ lies, which often spares the second fit.
        slope = tested.gradient[:, poi]
        counts = {"below": slope > 0, "above": slope < 0, "both": slope != 0}[self.side]
        rows = np.flatnonzero(tested.converged & counts)
        if len(rows):
            free = fit_toys(likelihood, data.take(rows), tested.x[rows], parameters.fixed, tolerance)
            least = self._rechecked(likelihood, data.take(rows), tested.take(rows), free)
            ratio[rows] = np.where(free.converged, np.maximum(2 * (least - free.nll), 0), np.nan)
        if self.side != "above":
            flat = np.flatnonzero(tested.converged & (np.abs(slope * self.point[..., poi]) < _FLAT))
            self._leave_plateau(likelihood, data, tested, flat, ratio)
        if self.side == "both" and len(self.rivals):
            free = tested.take(np.arange(len(ratio)))
            try_rivals(likelihood, data, free, self.rivals, parameters.fixed)
            rows = np.flatnonzero(tested.converged)
            ratio[rows] = np.maximum(ratio[rows], 2 * (tested.nll[rows] - free.nll[rows]))
        return ratio

    def _rechecked(self, likelihood: Likelihood, data: Data, tested: Minima, free: Minima) -> Array:
        """The conditional minima. One that is higher than its slope allows is sought again, from `free`.

        A convex profile falls by less than its tangent does. Where it falls by more, the first fit may have
        stopped on a shoulder, and such a toy would swell a far tail.
        """
        poi, least = self.poi, tested.nll.copy()
        tangent = tested.gradient[:, poi] * (tested.x[:, poi] - free.x[:, poi])
        rows = np.flatnonzero(free.converged & (tested.nll - free.nll > tangent + _ABOVE_TANGENT))
        if len(rows) and poisson_templates(likelihood.terms):
            start, held = (
                with_value(free.x[rows], poi, tested.x[rows, poi, None]),
                likelihood.parameters.holding(poi),
            )
            again = minimise(likelihood, data.take(rows), start, held, False, toy_tolerance(likelihood))
            least[rows] = np.fmin(least[rows], again.nll)
        return least

    def _leave_plateau(
        self, likelihood: Likelihood, data: Data, tested: Minima, rows: Index, ratio: Array
    ) -> None:
        """Correct `ratio` where a nuisance has switched the signal off, so that no slope leads to μ̂."""
        parameters, constraints = likelihood.parameters, likelihood.constraints
        if not len(rows) or not len(constraints):
            return
        poi, start = self.poi, tested.x[rows]
        points = np.broadcast_to(self.point, tested.x.shape)[rows]
        units = np.concatenate([np.ones(len(constraints.gaussian)), constraints.tau])
        start[:, constraints.index] = data.take(rows).aux / units
        start[:, poi] = 0.01 * points[:, poi]
        start = np.where(parameters.fixed, points, np.clip(start, parameters.lower, parameters.upper))
        better = likelihood.nll(start, data.take(rows)) < tested.nll[rows]
        if len(rows := rows[better]):
            free = fit_toys(likelihood, data.take(rows), start[better], parameters.fixed)
            counts = free.converged & ((free.x[:, poi] < points[better, poi]) | (self.side == "both"))
            ratio[rows] = np.fmax(ratio[rows], np.where(counts, 2 * (tested.nll[rows] - free.nll), np.nan))

    def observed(self, likelihood: Likelihood) -> float:
        """The statistic of the observed data."""
        return float(self._of_data(likelihood, likelihood.observed)[0])

    def rounded(self, likelihood: Likelihood, varied: Mask) -> Array | None:
        """The statistics of the `roundings`, if there are any."""
        data = self.roundings(likelihood, varied)
        return None if data is None else self._of_data(likelihood, data)

    @staticmethod
    def roundings(likelihood: Likelihood, varied: Mask) -> Data | None:
        """If some counts that toys vary are not whole, whole counts that average to them.

        Toys are whole, so against them 2.9 events would count as 2 in a limit, and 5.1 as 6 in a
        significance. The mean tail of these roundings runs smoothly from one whole count to the next.
        `varied` marks those counts among the bins, and the auxiliary data that may follow them.
        """
        counts, seen = likelihood.counts, likelihood.observed.flat()[0, : len(varied)]
        # A count such as 1/0.2² is whole but for rounding.
        fractions = np.where(varied & (np.abs(seen - np.rint(seen)) > 1e-9), seen % 1, 0)
        if counts is None or not fractions.any():
            return None
        # Rounding the running sum keeps each bin's mean, and the total to within one event.
        offsets = (np.arange(_ROUNDINGS)[:, None] + 0.5) / _ROUNDINGS
        rows = likelihood.observed.flat().repeat(_ROUNDINGS, axis=0)
        rows[:, : len(varied)] += np.diff(np.floor(np.cumsum(fractions) + offsets), prepend=0) - fractions
        bins, aux = (part.copy() for part in np.hsplit(rows, [counts.observed.size]))
        return counts.data(bins, aux)

    def tail(
        self, likelihood: Likelihood, distribution: Distribution, observed: float, varied: Mask
    ) -> Array:
        """Replicas (R, K) of the chance to reach the `observed` statistic."""
        rounded = self.rounded(likelihood, varied)
        return distribution.tail(observed) if rounded is None else distribution.mean_tail(rounded)

    def _of_data(self, likelihood: Likelihood, data: Data) -> Array:
        values = self(likelihood, data)
        if np.isnan(values).any():
            raise NoResultError("the fit to the observed data did not converge", SEE_CHECK)
        return values


def signed_roots(poi: int, start: Array, points: Array, likelihood: Likelihood, data: Data) -> Array:
    """±√t of each data set (rows) at each of `points` (columns). A row is NaN if a fit failed."""
    parameters = likelihood.parameters
    likelihood, data = likelihood.prepared(points, data)
    free = fit_toys(likelihood, data, start, parameters.fixed)
    roots = np.empty((len(data), len(points)))
    for column, point in enumerate(points):
        tested = fit_toys(likelihood, data, point, parameters.holding(poi))
        root = np.sqrt(np.clip(2 * (tested.nll - free.nll), 0, 1e4)) * np.sign(free.x[:, poi] - point[poi])
        roots[:, column] = np.where(free.converged & (tested.converged | np.isinf(tested.nll)), root, np.nan)
    return np.where(np.isnan(roots).any(axis=1, keepdims=True), np.nan, roots)
