"""Impacts: how far the parameter of interest moves in a refit with one parameter held off its best value."""

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import NoResultError, listed, option
from hepstat_cli.fitting.best_fit import BestFit, other_minima, rival_starts
from hepstat_cli.fitting.minima.quick_fits import keep_deepest
from hepstat_cli.fitting.minimum import local_fit
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.fitting.profiler import short_of_bounds
from hepstat_cli.inference.systematics.centre import Centre
from hepstat_cli.numerics.arrays import Array, Index, Mask

# On the predicted fall of −ln L. With the last step taken, a shift is good to about 1e-3 of the POI's error,
# and ten times better in a model for which that costs next to nothing.
TOLERANCE, SMALL_MODEL_TOLERANCE = 1e-5, 1e-7
# Per-bin parameters are refitted up to this many; the others are as good as linear.
REFITTED_BINS = 40
# Refitted parameters times the model's size (`Likelihood.size`). That covers every parameter of a search, and
# the leading ones of a far larger model.
WORK, FEWEST_REFITTED = 10_000_000, 10
# The leading parameters, whose refits get a search of their own for deeper minima.
SEARCHED = 3
# Holding a parameter can make another minimum the deepest, if −2 ln L is at most this much higher there.
_NEARBY = 4.0
_FIRST_STEPS = 4
# A pre-fit step needs no refit if it is at most this share longer than the post-fit one, and the extra length
# moves the POI by less than this share of its error.
_STRETCH, _REACH = 0.05, 1e-3
# Parameter values held at once, which bounds the memory.
_BATCH = 2_000_000


class Ranking:
    """`shifts` (parameters, 4, T) are for ±post-fit and then ±pre-fit; NaN where a refit failed.

    `linear` marks the parameters whose shifts come from the covariance. Each refit is offered to `search`.
    """

    def __init__(self, centre: Centre, refitted: int | None, search: BestFit) -> None:
        self.centre, self._search = centre, search
        parameters, x, errors = centre.parameters, centre.fit.x, centre.covariance.errors
        usable = (errors > 0) & ~centre.covariance.degenerate
        # One POI is a source for another only if it has a constraint.
        usable[centre.pois] &= (centre.width[centre.pois] > 0) & (len(centre.names) > 1)
        self.indices = at = np.flatnonzero(usable & ~parameters.fixed)
        steps = np.stack([errors[at], -errors[at], centre.width[at], -centre.width[at]], axis=1)
        room = (parameters.lower - x)[at, None], (parameters.upper - x)[at, None]
        self.steps: Array = _short_of_empty(centre, at, np.clip(steps, *room))
        self.shifts: Array = self.steps[..., None] * (centre.covariances[:, at] / errors[at] ** 2).T[:, None]
        self.linear = self._left_linear(refitted)
        numbers = np.flatnonzero(~self.linear)
        work = len(numbers) * centre.likelihood.size
        self._tolerance = TOLERANCE if work > WORK / 20 else SMALL_MODEL_TOLERANCE
        self._others = other_minima(centre.fit, _NEARBY)
        if work > WORK:
            advice = f"{option('refit', 'N')} sets how many"
            journal.remark(f"refitting {len(numbers)} parameters of a large model; {advice}")
        for part in np.array_split(numbers, 1 + 2 * len(numbers) * len(x) // _BATCH):
            self._refit_both(part.repeat(2), np.tile([0, 1], len(part)))

    def _refit_both(self, number: Index, side: Index) -> None:
        """The post-fit steps, and from where those end, the pre-fit ones."""
        centre, near, far = self.centre, self.steps[number, side], self.steps[number, side + 2]
        ends = np.tile(centre.fit.x, (len(number), 1))
        moves = near != 0
        ends[moves] = self._refit(number[moves], side[moves], ends[moves])
        # Most parameters are hardly constrained by the data, so one refit serves both errors.
        ratio, shifts = far / np.where(moves, near, np.inf), self.shifts[number, side]
        alike = (abs(ratio - 1) < _STRETCH) & (self._sizes(shifts) * abs(ratio - 1) < _REACH)
        self.shifts[number[alike], side[alike] + 2] = (shifts * ratio[:, None])[alike]
        rest = ~alike & (far != 0)
        self._refit(number[rest], side[rest] + 2, ends[rest])

    def _sizes(self, shifts: Array) -> Array:
        """The largest shift of any quantity, in units of its error."""
        sizes: Array = np.abs(shifts / self.centre.errors).max(axis=1)
        return sizes

    def _left_linear(self, refitted: int | None) -> Mask:
        order = np.argsort(-self._sizes(self.shifts[:, 0]), kind="stable")
        if refitted is None:
            per_bin = self.centre.parameters.per_bin[self.indices[order]]
            order = order[~per_bin | (per_bin.cumsum() <= REFITTED_BINS)]
            refitted = max(WORK // self.centre.likelihood.size, FEWEST_REFITTED)
        linear = np.ones(len(self.indices), dtype=bool)
        linear[order[:refitted]] = False
        return linear

    def _refit(self, number: Index, side: Index, origins: Array) -> Array:
        """Fill in these shifts. Gives where each fit ended, or its origin if it failed."""
        if not len(number):
            return origins
        centre, moved = self.centre, self.indices[number]
        targets = centre.fit.x[moved] + self.steps[number, side]
        held = np.tile(centre.fit.held, (len(moved), 1))
        held[np.arange(len(moved)), moved] = True
        found = self._minimise(self._starts(origins, moved, targets), held)
        for row in np.flatnonzero(~found.converged & np.isfinite(found.nll)):
            try:
                retried = local_fit(centre.likelihood, centre.data, found.x[row], held[row])
                found.x[row], found.nll[row], found.converged[row] = retried.x, retried.nll, True
            except NoResultError:
                continue
        found.nll[~found.converged] = np.inf

        for other, floor in zip(self._others.x, self._others.nll, strict=True):
            # Half the rise that the centre's curvature predicts, as this minimum may be wider.
            rise = 0.25 * np.square((targets - other[moved]) / centre.covariance.errors[moved])
            rows = np.flatnonzero(floor + rise < found.nll)
            self._improve(found, rows, self._starts(other, moved[rows], targets[rows]), held)
        size = np.where(found.converged, self._sizes(centre.shifts(found.x)), 0)
        leading = list(dict.fromkeys(number[np.argsort(-size, kind="stable")].tolist()))[:SEARCHED]
        rows = np.flatnonzero(np.isin(number, leading) & found.converged)
        rivals = [rival_starts(centre.likelihood, found.x[row], centre.data, held[row]) for row in rows]
        if rivals:
            self._improve(found, rows.repeat([len(each) for each in rivals]), np.concatenate(rivals), held)

        self.shifts[number, side] = np.where(found.converged[:, None], centre.shifts(found.x), np.nan)
        self._search.offer(found.x[found.nll.argmin()], float(found.nll.min()))
        return np.where(found.converged[:, None], found.x, origins)

    def _starts(self, origin: Array, moved: Index, targets: Array) -> Array:
        """Along the lines that the covariance predicts."""
        parameters, covariance = self.centre.parameters, self.centre.covariance
        distinct, place = np.unique(moved, return_inverse=True)
        lines = covariance.between(distinct, np.arange(len(parameters)))[place]
        own, origin = (np.arange(len(moved)), moved), np.broadcast_to(origin, lines.shape)
        lines *= ((targets - origin[own]) / covariance.errors[moved] ** 2)[:, None]
        starts = short_of_bounds(parameters, origin, origin + lines)
        starts[own] = targets
        if (self.centre.fit.x[self.centre.pois] < 0).any():
            self._make_possible(starts)
        return starts

    def _make_possible(self, starts: Array) -> None:
        """A negative signal can leave a bin with less than nothing; such starts get more signal, in place."""
        centre = self.centre
        for batch in centre.likelihood.batches(len(starts)):
            rows = np.arange(len(starts))[batch]
            for share in (0.03, 0.1, 0.3, 1.0):
                if not len(rows := rows[np.isinf(centre.likelihood.nll(starts[rows], centre.data))]):
                    break
                starts[rows[:, None], centre.pois] += share * centre.errors[: len(centre.pois)]

    def _minimise(self, starts: Array, held: Mask) -> Minima:
        """Most rows are done in a few steps, so the others are gathered early."""
        likelihood, data, held = self.centre.likelihood, self.centre.data, np.broadcast_to(held, starts.shape)
        found = minimise(likelihood, data, starts, held, False, self._tolerance, _FIRST_STEPS)
        rows = np.flatnonzero(~found.converged)
        found.replace(rows, minimise(likelihood, data, found.x[rows], held[rows], False, self._tolerance))
        return found

    def _improve(self, found: Minima, rows: Index, starts: Array, held: Mask) -> None:
        keep_deepest(found, rows, self._minimise(starts, held[rows]))


def _short_of_empty(centre: Centre, indices: Index, steps: Array) -> Array:
    """`steps` (parameters, 4), each stopped where it would make the yield of an empty bin negative."""
    likelihood, x = centre.likelihood.binned(centre.data), centre.fit.x
    if not (counts := likelihood.counts) or counts.observed.all():
        return steps
    before, flat = counts.means(x[None]), steps.ravel().copy()

    def means(rows: Index, share: float) -> Array:
        points = np.tile(x, (len(rows), 1))
        points[np.arange(len(rows)), indices[rows // 4]] += share * flat[rows]
        return counts.means(points)

    for batch in likelihood.batches(len(flat), len(x)):
        rows = np.arange(len(flat))[batch]
        emptied = (means(rows, 1.0) <= 0) & (before > 0) & (counts.observed == 0)
        if len(rows := rows[emptied.any(axis=1)]):
            fall = (before - means(rows, 1e-4)) / 1e-4
            limited = emptied[emptied.any(axis=1)] & (fall > before)
            flat[rows] *= np.divide(before, fall, out=np.ones(fall.shape), where=limited).min(axis=1)
    return flat.reshape(steps.shape)


def rank(centre: Centre, refitted: int | None) -> Ranking:
    """The ranking, with refits for so many leading parameters. One that beats the free fit starts it anew."""
    search = BestFit(centre.fit)
    ranking = search.settled(lambda: Ranking(centre.around(search.best), refitted, search))
    if search.best is not centre.fit:
        journal.warn("deeper-minimum", "a refit led to a deeper minimum, which the table is built on")
    if len(failed := ranking.indices[np.isnan(ranking.shifts).any(axis=(1, 2))]):
        names = listed(centre.parameters.names[i] for i in failed)
        journal.warn("refit-failed", f"some refits found no minimum, and their shifts are null: {names}")
    centre.notes.append("Impacts overlap and do not add up; the totals come from the covariance.")
    if ranking.linear.any():
        centre.notes.append(
            f"{(~ranking.linear).sum()} of {len(ranking.linear)} parameters were refitted; "
            f"the others' impacts come from the covariance (see {option('refit')})."
        )
    return ranking
