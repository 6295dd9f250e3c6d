"""The one search for the deepest minimum.

Each family of terms knows where its other minima tend to be (fitting/minima/). Fits from there are raced
against the minimum at hand. A method that meets a deeper point later on starts again through `BestFit`.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.minima.quick_fits import DEEPER, keep_deepest, race
from hepstat_cli.fitting.minimum import SEE_CHECK, Minimizer, Minimum, local_fit
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index, Mask

T = TypeVar("T")
_MOST_RESTARTS = 20
_FEW_STARTS, _STEPS_BACK, _ROUNDS_BACK = 16, 8, 4
# In −ln L: about as high as a parabola is at half an error.
_BOTTOM = 0.1


class BestFit:
    """The deepest minimum met so far, `best`, for work that may come upon a deeper one."""

    def __init__(self, best: Minimum, likelihood: Likelihood | None = None) -> None:
        # The work may allow wider bounds than the first fit did.
        self.best, self.likelihood = best, likelihood or best.likelihood

    def offer(self, x: Array, nll: float) -> None:
        """Refit from the point `x` (P,) if it is deeper than `best`, and within the bounds."""
        best, parameters = self.best, self.likelihood.parameters
        if nll < best.nll - DEEPER and (best.held | (parameters.lower <= x) & (x <= parameters.upper)).all():
            if _is_saved(best, x, best.nll - nll):
                return
            found = best_fit(self.likelihood, best.data, x, best.held, best.minimizer)
            self.best = found if found.nll < best.nll - DEEPER else best

    def settled(self, work: Callable[[], T]) -> T:
        """The result of `work`, which is repeated for as long as it changes `best`."""
        for _ in range(_MOST_RESTARTS):
            best, result = self.best, work()
            if self.best is best:
                return result
        raise NoResultError("the fits keep finding deeper minima", SEE_CHECK)


def best_fit(
    likelihood: Likelihood,
    data: Data,
    start: Array | None = None,
    held: Mask | None = None,
    minimizer: Minimizer = "newton",
) -> Minimum:
    """The deepest minimum that can be found from `start` (P,), by default the nominal values."""
    return deepest(local_fit(likelihood, data, start, held, minimizer))


def deepest(first: Minimum) -> Minimum:
    """Refit from rival starting points for as long as one of them leads deeper; `first` if none does."""
    search = BestFit(first)
    likelihood, data, held = first.likelihood, first.data, first.held

    def challenge() -> None:
        best = search.best
        if not len(starts := rival_starts(likelihood, best.x, data, held)):
            return
        rivals = race(likelihood, data, starts, held, best.nll - DEEPER, is_known=partial(_is_at, best))
        if rivals.nll.min() < best.nll - DEEPER:
            refined = minimise(likelihood, data, rivals.x[[rivals.nll.argmin()]], held)
            if _is_spike(likelihood, refined.x, held) and not _is_spike(likelihood, best.x[None], held):
                return
            if not refined.converged[0]:
                raise NoResultError(
                    "the likelihood falls below its minimum elsewhere, and no fit converges there"
                )
            if refined.nll[0] < best.nll - DEEPER:
                search.best = Minimum(likelihood, data, held, refined, best.minimizer)

    search.settled(challenge)
    if first.nll - search.best.nll > 10 * DEEPER:
        name = likelihood.parameters.names[first.moved_most(search.best.x)]
        journal.warn(
            "deeper-minimum", f"the likelihood has several minima along {name}; the deepest found is used"
        )
    return search.best


def _is_saved(best: Minimum, x: Array, gain: float) -> bool:
    if all(term.family != "shapes" for term in best.likelihood.terms):
        return False
    from hepstat_cli.fitting.minima.peaks import keeps_saved_peaks

    return keeps_saved_peaks(best.likelihood, best.x, x, best.held, gain)


def _is_spike(likelihood: Likelihood, x: Array, held: Mask) -> bool:
    if all(term.family != "shapes" for term in likelihood.terms):
        return False
    from hepstat_cli.fitting.minima.peaks import are_spikes

    return bool(are_spikes(likelihood, x, held)[0])


def other_minima(
    minimum: Minimum, within: float, peaks: bool = True, along: tuple[int, float] | None = None
) -> Minima:
    """The distinct minima at which −2 ln L is less than `within` above this one, lowest first.

    Without `peaks`, those stay where they are: a weak one has many minima, which take long to fit.
    `along` is a parameter and its error, if the minima are wanted only for the dips in its profile.
    """
    likelihood, data, held = minimum.likelihood, minimum.data, minimum.held
    starts = rival_starts(likelihood, minimum.x, data, held, within / 2, peaks)
    if along:
        starts = starts[~_return_to_dip(minimum, starts, *along)]
    elif len(starts) > _FEW_STARTS:
        # Most lead straight back, which a few cheap steps show.
        quick = minimise(likelihood, data, starts, held, False, 0.1 * DEEPER, _STEPS_BACK)
        is_back = quick.converged & (np.abs(quick.nll - minimum.nll) < DEEPER)
        starts = starts[~is_back | _is_apart(minimum, quick.x, minimum.x)]
    found = minimise(likelihood, data, starts, held)
    rows = np.flatnonzero(found.converged & (2 * (found.nll - minimum.nll) < within))
    kept: list[int] = []
    for row in rows[np.argsort(found.nll[rows])].tolist():
        if _is_apart(minimum, np.vstack([minimum.x, found.x[kept]]), found.x[row]).all():
            kept.append(row)
    return found.take(np.array(kept, dtype=np.intp))


def _return_to_dip(minimum: Minimum, starts: Array, index: int, error: float) -> Mask:
    """Which starts lead, in cheap steps, to the bottom of this minimum's dip in the profile of a parameter.

    From there a fit can only go down, so it cannot cross a wall into another dip.
    """
    x, has_returned, rows = starts.copy(), np.zeros(len(starts), dtype=bool), np.arange(len(starts))
    for _ in range(_ROUNDS_BACK):
        if not len(rows):
            break
        quick = minimise(minimum.likelihood, minimum.data, x[rows], minimum.held, False, steps=_STEPS_BACK)
        is_low = (minimum.nll - DEEPER < quick.nll) & (quick.nll < minimum.nll + _BOTTOM)
        x[rows], is_near = quick.x, np.abs(quick.x[:, index] - minimum.x[index]) < 0.5 * error
        has_returned[rows] = is_low & is_near
        rows = rows[~has_returned[rows] & ~quick.converged]
    return has_returned


def _is_at(minimum: Minimum, fits: Minima) -> Mask:
    """Which unfinished fits have come back to a minimum, so that further steps would only polish them."""
    is_low = np.abs(fits.nll - minimum.nll) < 0.1 * _BOTTOM
    if not is_low.any() or minimum.inverse_hessian.degenerate.any():
        return np.zeros(len(is_low), dtype=bool)
    has_left_bound = (minimum.at_bound & (fits.x != minimum.x)).any(axis=1)
    return np.asarray(is_low & ~has_left_bound & ~_is_apart(minimum, fits.x, minimum.x))


def _is_apart(minimum: Minimum, points: Array, x: Array) -> Mask:
    """Two fits that reached one minimum agree to a small part of an error in every parameter."""
    spread = minimum.inverse_hessian
    reach = np.where(spread.degenerate | (spread.errors == 0), np.inf, 0.1 * spread.errors)
    return np.asarray((np.abs(points - x) > reach).any(axis=1))


def are_alone(likelihood: Likelihood, data: Data, fits: Minima, held: Mask, within: float = 0.0) -> Mask:
    """Which fits have no density at zero, no deeper minimum, and no other `within` in −2 ln L."""
    alone = fits.converged.copy()
    if any(term.family == "shapes" for term in likelihood.terms):
        for edge in likelihood.derivatives(fits.x, data, exact=False).edges:
            alone &= ~edge.heights.any(axis=1)
    doubtful = alone & may_have_rivals(likelihood, fits.x, data, held, within / 2)
    with journal.keeping():
        for row in np.flatnonzero(doubtful).tolist():
            fit = Minimum(likelihood, data.take(slice(row, row + 1)), held, fits, "newton", row)
            try:
                alone[row] = not len(other_minima(fit, within).x) if within else deepest(fit) is fit
            except NoResultError:
                alone[row] = False
    return alone


def members_minima(minimum: Minimum) -> list[Minimum]:
    """The minimum of each member that an envelope did not choose. A profile may dip again there."""
    likelihood, data, held, minima = minimum.likelihood, minimum.data, minimum.held, []
    # The envelopes of several channels can share one choice.
    for envelope in {e.index: e for e in likelihood.envelopes.each}.values() if likelihood.envelopes else ():
        for member in set(envelope.members(likelihood.parameters)) - {int(envelope.chosen(minimum.x))}:
            alone = likelihood.with_parameters(likelihood.parameters.bounded(envelope.index, member, member))
            if (found := minimise(alone, data, minimum.x[None], held)).converged[0]:
                minima.append(Minimum(likelihood, data, held, found, "newton"))
    return minima


@np.errstate(all="ignore")
def rival_starts(
    likelihood: Likelihood, x: Array, data: Data, held: Mask, rise: float = 0.0, peaks: bool = True
) -> Array:
    """Points (m, P) from which a fit might reach another minimum, up to `rise` in −ln L above that at `x`."""
    starts, families = [x[None][:0]], {term.family for term in likelihood.terms}
    if "templates" in families:
        from hepstat_cli.fitting.minima.systematics import moved_systematics

        starts.append(moved_systematics(likelihood, x, data, held, rise))
    if "shapes" in families:
        from hepstat_cli.fitting.minima.peaks import moved_endpoints, moved_peaks
        from hepstat_cli.fitting.minima.ranges import RangeScan, moved_shares

        if peaks:
            starts.append(moved_peaks(likelihood, x, data, held, rise))
            starts.append(moved_endpoints(likelihood, x, data, held))
        starts.append(RangeScan(likelihood, x, held).minima(x, data, rise))
        starts += [] if rise else [moved_shares(likelihood, x, held)]
    if len(indices := _curved(likelihood, held, rise)):
        from hepstat_cli.fitting.minima.formulas import moved_along_formulas

        starts.append(moved_along_formulas(likelihood, x, data, indices))
    return np.where(held, x, np.concatenate(starts))


@np.errstate(all="ignore")
def may_have_rivals(likelihood: Likelihood, x: Array, data: Data, held: Mask, rise: float = 0.0) -> Mask:
    """For many fits `x` (n, P) at once: false where `rival_starts` would find none."""
    families, everywhere = (
        {term.family for term in likelihood.terms},
        bool(len(_curved(likelihood, held, rise))),
    )
    if "shapes" in families:
        from hepstat_cli.fitting.minima.ranges import has_places_to_search

        everywhere |= has_places_to_search(likelihood, held)
    if everywhere or "templates" not in families:
        return np.full(len(x), everywhere)
    from hepstat_cli.fitting.minima.systematics import has_suspects

    return has_suspects(likelihood, x, data, held, rise)


def _curved(likelihood: Likelihood, held: Mask, rise: float) -> Index:
    """The free parameters along which a formula may have a second solution."""
    curved = likelihood.in_curved_formulas.copy()
    if rise:
        # Whatever they act through, so that their intervals and posteriors miss no second solution.
        pois = list(likelihood.parameters.pois)
        curved[pois] = likelihood.not_linear[pois]
    return np.flatnonzero(curved & ~held)


@np.errstate(all="ignore")
def with_best_peaks(likelihood: Likelihood, data: Data, fits: Minima, held: Mask) -> Minima:
    """The `fits` to a batch of toys, changed in place wherever a shape has a deeper minimum elsewhere."""
    if any(term.family == "shapes" for term in likelihood.terms):
        from hepstat_cli.fitting.minima.peaks import moved_peaks_in_toys
        from hepstat_cli.fitting.minima.ranges import ranged_minima_in_toys

        for search in (moved_peaks_in_toys, ranged_minima_in_toys):
            rows, starts = search(likelihood, fits.x, data, held)
            if len(rows):
                keep_deepest(fits, rows, minimise(likelihood, data.take(rows), starts, held, precise=False))
    return fits
