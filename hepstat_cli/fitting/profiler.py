"""The profile likelihood of one parameter, fitted point by point where it is needed."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.best_fit import BestFit, best_fit, deepest, members_minima, other_minima
from hepstat_cli.fitting.minimum import ImpossibleDataError, Minimizer, Minimum, local_fit
from hepstat_cli.fitting.newton import QUICK, Round, minimise
from hepstat_cli.likelihood import Data, Likelihood, Parameters
from hepstat_cli.numerics.arrays import Array, with_value
from hepstat_cli.numerics.roots import bracketed_root

# Of the distance from the best fit. The last Newton step is still taken, so the error is about its square.
ROOT_TOLERANCE = 1.5e-3
# A step is also short on a steep wall, far from the root, so the function itself must be small too.
HEIGHT_TOLERANCE = 0.02
_ROOT_STEPS = 100
# At a crossing, a penalty of this much in −ln L shows that the edge of positivity came first.
_PRESSED = 0.02
# A profile that is still below its threshold at this multiple of the first guess has levelled off.
_FAR = 50
_SAME_SEARCH = 2e-3
_FINISH = (Round(15, exact=True),)
# −2Δln L at the +2σ band of a 95% limit.
USUAL_REACH = 16.5
# A function of the parameter, with its slope. The flag asks for a search for deeper minima at that value.
Excess = Callable[[float, bool], tuple[float, float]]


def short_of_bounds(parameters: Parameters, origin: Array, starts: Array) -> Array:
    """Starts on lines from `origin`, stopped before any parameter is at a bound, where a yield may vanish."""
    return np.clip(
        starts, *(origin + 0.8 * (bound - origin) for bound in (parameters.lower, parameters.upper))
    )


class Profiler(BestFit):
    """Conditional fits of one data set, each started from its neighbours. `best` is the free fit.

    A conditional fit that beats the free one replaces it, so read `best` after the fits that you need.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        data: Data,
        index: int,
        minimizer: Minimizer = "newton",
        best: Minimum | None = None,
    ) -> None:
        self.data, self.index, self.minimizer = data, index, minimizer
        self.held = likelihood.parameters.holding(index)
        super().__init__(best or best_fit(likelihood, data, minimizer=minimizer), likelihood)
        self.fits: dict[float, Minimum] = {}
        self._searched: set[float] = set()
        # The crossings that are no such thing, but the edge of positivity.
        self.edge_ends: set[float] = set()
        # The best fit whose other minima are known, how far up they were sought, and their fits.
        self._others: tuple[Minimum, float, list[Minimum]] | None = None
        self._members: tuple[Minimum, list[Minimum]] | None = None

    @property
    def estimate(self) -> float:
        """The parameter's best-fit value."""
        return float(self.best.x[self.index])

    def at(self, value: float, search: bool = True) -> Minimum:
        """The fit with the parameter held at `value`; with `search`, the deepest that can be found."""
        if value == self.estimate:
            return self.best
        if value not in self.fits:
            self.fits[value] = local_fit(
                self.likelihood, self.data, self._start(value), self.held, self.minimizer
            )
        # Deeper minima barely move between values as close as the last steps to a root.
        near = _SAME_SEARCH * abs(value - self.estimate)
        if search and not any(abs(value - other) <= near for other in self._searched):
            self._searched.add(value)
            local, self.fits[value] = self.fits[value], deepest(self.fits[value])
            if self.fits[value] is not local:
                # Neighbours that were never searched are likely to be in the shallower minimum too.
                self.fits = {key: fit for key, fit in self.fits.items() if key in self._searched}
        self.offer(self.fits[value].x, self.fits[value].nll)
        return self.fits[value]

    def point(self, value: float) -> Array:
        """The parameters (P,) of `at`; or where the data are impossible, the best fit moved to `value`."""
        try:
            return self.at(value).x
        except ImpossibleDataError:
            return with_value(self.best.x, self.index, value)

    def rise(self, value: float, search: bool = True) -> tuple[float, float]:
        """−2Δln L at `value`, and its slope. Both are infinite where the data are impossible."""
        try:
            fit = self.at(value, search)
        except ImpossibleDataError:
            return math.inf, math.copysign(math.inf, value - self.estimate)
        return max(2 * (fit.nll - self.best.nll), 0.0), 2 * float(fit.gradient[self.index])

    def rises(self, values: Sequence[float]) -> Array:
        """−2Δln L at many values, as one quick batch from the fits made so far; NaN where a fit fails."""
        starts = np.array([self._start(value) for value in values])
        if self.likelihood.envelopes:
            # Gauss–Newton steps crawl along the valleys of some members.
            found = minimise(self.likelihood, self.data, starts, self.held, tolerance=QUICK)
        else:
            found = minimise(self.likelihood, self.data, starts, self.held, precise=False, steps=15)
            if 2 * len(rows := np.flatnonzero(~found.converged & np.isfinite(found.nll))) > len(values):
                # Too few would be left for a curve.
                found.replace(
                    rows,
                    minimise(self.likelihood, self.data, found.x[rows], self.held, False, rounds=_FINISH),
                )
        return np.where(found.converged, np.maximum(2 * (found.nll - self.best.nll), 0), np.nan)

    def width(self) -> float:
        """A first guess at how far the parameter moves to raise −2 ln L by 1."""
        if not self.best.at_bound[self.index]:
            covariance = self.best.inverse_hessian
            if not covariance.degenerate[self.index] and covariance.errors[self.index] > 0:
                return float(covariance.errors[self.index])
        at = self.likelihood.derivatives(self.best.x[None], self.data, exact=False)
        with np.errstate(all="ignore"):
            curvature, slope = (
                float(at.hessian.scale()[0, self.index]),
                abs(float(at.gradient[0, self.index])),
            )
        steepness = slope + math.sqrt(slope * slope + curvature)
        return 1 / steepness if 0 < steepness < math.inf else 1 + abs(self.estimate)

    def crossing(self, threshold: float, side: int, guess: float | None = None) -> float | None:
        """Where −2Δln L reaches `threshold`, above (`side` 1) or below (−1) the best fit.

        With several minima it is the outermost crossing. It is the bound, if that comes first, and `None` if
        the profile levels off below the threshold.
        """
        target = math.sqrt(threshold)

        def excess(value: float, search: bool) -> tuple[float, float]:
            # The root of the rise is nearly a straight line.
            rise, slope = self.rise(value, search)
            return math.sqrt(rise) - target, slope / (2 * math.sqrt(rise)) if 0 < rise < math.inf else 0.0

        first_best = self.best

        def solve() -> float | None:
            first = guess if self.best is first_best else None
            first = self.estimate + side * target * self.width() if first is None else first
            return self.outermost(excess, self.solve(excess, self.estimate, first, side), side, threshold)

        return self._short_of_edge(self.settled(solve))

    def _short_of_edge(self, end: float | None) -> float | None:
        """The edge of positivity, if `end` is a crossing only by the penalty beyond that."""
        if end is None or not self.fits:
            return end
        fit = self.fits[min(self.fits, key=lambda value: abs(value - end))]
        penalty, usual = (sum(float(edge.penalty[0]) for edge in each.edges) for each in (fit, self.best))
        if penalty < 2 * usual + _PRESSED:
            return end
        # The penalty is a parabola that starts at the edge.
        edge = float(fit.x[self.index] - 2 * penalty / fit.gradient[self.index])
        self.edge_ends.add(edge := sorted([self.estimate, edge, end])[1])
        return edge

    def interval(self, threshold: float) -> tuple[float | None, float | None]:
        """Both crossings."""
        return self.settled(lambda: (self.crossing(threshold, -1), self.crossing(threshold, 1)))

    def gaps(self, threshold: float, lower: float, upper: float) -> list[tuple[float, float]]:
        """The stretches between the ends of an interval where the profile is above the threshold."""
        minima = sorted([self.estimate, *(float(fit.x[self.index]) for fit in self.minima_within(threshold))])
        walls = [
            left + share * (right - left) for left, right in pairwise(minima) for share in (0.25, 0.5, 0.75)
        ]
        # The search for an end may have stopped a little short of it, or beyond.
        margin = 10 * ROOT_TOLERANCE * self.width()
        values = sorted(
            each for each in {*minima, *walls, *self.fits} if lower + margin < each < upper - margin
        )

        def excess(value: float) -> float:
            rise = self.rise(value, False)[0]
            return min(rise if rise < threshold else self.rise(value)[0], 100 * threshold) - threshold

        points = [(value, excess(value)) for value in values]
        edges = [
            (bracketed_root(excess, left, right, 1e-3 * margin), left[1] < 0)
            for left, right in pairwise(points)
            if (left[1] < 0) != (right[1] < 0)
        ]
        return [(left, right) for (left, is_leaving), (right, _) in pairwise(edges) if is_leaving]

    def outermost(self, excess: Excess, end: float | None, side: int, within: float) -> float | None:
        """The root of `excess` beyond `end`, if it is negative at a further minimum up to `within` higher."""
        fits = [*self.minima_within(within), *self.fits.values()]
        for fit in sorted(fits, key=lambda fit: side * fit.x[self.index]):
            value = float(fit.x[self.index])
            is_beyond = end is not None and side * (value - end) > 0.01 * abs(end - self.estimate)
            if is_beyond and 2 * (fit.nll - self.best.nll) < within:
                if value not in self.fits:
                    self.fits[value] = local_fit(self.likelihood, self.data, fit.x, self.held, self.minimizer)
                if excess(value, True)[0] < 0:
                    end = self.solve(excess, value, value + side * self.width(), side)
        return end

    def minima_within(self, within: float, every: bool = False) -> list[Minimum]:
        """The other minima at which −2 ln L is less than `within` above the best fit.

        Unless `every` one is wanted, those in the best fit's own dip of this profile may be left out.
        """
        best, self._others = self.best, None if every else self._others
        if self._others is None or self._others[0] is not best or self._others[1] < within:
            # One search serves all the usual levels; but the higher it goes, the more places a peak has.
            has_shapes = any(term.family == "shapes" for term in self.likelihood.terms)
            reach = within if has_shapes else max(within, USUAL_REACH)
            along = None if every or has_shapes else (self.index, self.width())
            found = other_minima(best, reach, along=along)
            rows = range(len(found.x))
            fits = [Minimum(self.likelihood, self.data, best.held, found, "newton", row) for row in rows]
            if self._members is None or self._members[0] is not best:
                self._members = best, members_minima(best)
            self._others = best, reach, fits + self._members[1]
        return [fit for fit in self._others[2] if 2 * (fit.nll - best.nll) < within]

    def solve(self, excess: Excess, origin: float, guess: float, side: int) -> float | None:
        """The root of `excess(value, search)`, a value and its slope, which is negative at `origin`.

        Newton steps within a bracket. Deeper minima are searched for at the root, and if one moves it, at
        every step from then on. If the best fit changes, the answer is void: call this within `settled`.
        """
        parameters = self.likelihood.parameters
        bound = float((parameters.upper if side > 0 else parameters.lower)[self.index])
        room = side * (bound - origin)
        if room <= 0:
            return bound
        first = distance = min(side * (guess - origin) if side * (guess - origin) > 0 else self.width(), room)
        inside, outside, search, best = 0.0, math.inf, False, self.best
        ends_at_wall = refitted = False
        for _ in range(_ROOT_STEPS):
            value = bound if distance == room else origin + side * distance
            try:
                height, slope = excess(value, search)
            except NoResultError:
                # Fits grow ever narrower where a nuisance parameter cancels an enormous signal.
                if outside == math.inf and inside > _FAR * first:
                    return None
                raise
            if self.best is not best:
                return value
            step = -height / (side * slope) if 0 < side * slope < math.inf else math.nan
            is_close = abs(step) <= ROOT_TOLERANCE * distance and abs(height) < HEIGHT_TOLERANCE
            at_root = is_close or outside - inside <= 1e-9 * distance
            if at_root or (height < 0 and distance == room):
                if not search and excess(value, True)[0] != height:
                    inside, outside, search = 0.0, math.inf, True
                    continue
                if (
                    is_close
                    or abs(height) < HEIGHT_TOLERANCE
                    or not at_root
                    or ends_at_wall
                    or not abs(height) < math.inf
                ):
                    return origin + side * min(distance + step, room) if is_close else value
                # A profile has no jump short of impossible data, so a fit beyond this value fell short.
                if refitted:
                    break
                self.fits = {at: fit for at, fit in self.fits.items() if side * (at - origin) <= inside}
                distance, outside, refitted = min(1.001 * inside, room), math.inf, True
                continue
            ends_at_wall = ends_at_wall if height < 0 else height == math.inf
            inside, outside = (distance, outside) if height < 0 else (inside, distance)
            distance += step
            if outside == math.inf:
                distance = min(distance if distance < 10 * inside else 10 * inside, room)
                if distance > 1e9 * first:
                    return None
            elif not inside < distance < outside:
                distance = 0.5 * (inside + outside) if inside else 0.25 * outside
        raise NoResultError(
            f"the profile of {parameters.names[self.index]} is too rough to find its crossing"
        )

    def _start(self, value: float) -> Array:
        """Along the line through the nearest two fits, or the one that the covariance predicts."""
        known = sorted([self.best, *self.fits.values()], key=lambda fit: abs(fit.x[self.index] - value))
        near = known[0].x
        direction = np.zeros_like(near)
        if len(known) > 1:
            direction = known[1].x - near
        elif not self.best.at_bound[self.index] and not self.best.inverse_hessian.degenerate[self.index]:
            direction = self.best.inverse_hessian.column(self.index)
        if self.likelihood.envelopes:
            # The members' parameters lie in curved valleys, which a line leaves.
            direction = np.where(self.likelihood.envelopes.optional & ~self.held, 0.0, direction)
        start = near.copy()
        if direction[self.index] != 0:
            # Python's floats overflow in silence, and no line is worth following that far.
            share = (float(value) - float(near[self.index])) / float(direction[self.index])
            start += (share if len(known) == 1 else max(share, -2)) * direction if abs(share) < 1e100 else 0
        start = np.where(self.held, near, short_of_bounds(self.likelihood.parameters, near, start))
        start[self.index] = value
        return start
