"""Other minima of shapes: a peak in another place, or an endpoint between other events.

The search runs on binned data. Where those stand for unbinned events, the caller's own fits decide.
"""

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import option
from hepstat_cli.fitting.minima.peak_scan import BINNING_SLACK, CANDIDATES, better_places
from hepstat_cli.fitting.minima.quick_fits import race
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.shapes.binned import CountTerm
from hepstat_cli.likelihood.shapes.controls import Controls
from hepstat_cli.likelihood.shapes.events import EventTerm
from hepstat_cli.numerics.arrays import Array, Index, Mask

# Two quick fits have reached the same minimum if −ln L agrees to this.
_SAME = 1e-3
_STEPS = 10
# In bins, the centres sample the area of a Gaussian of this width to 1.4%.
_SPIKE = 0.5
_NEAR_EVENTS = 12
# In −ln L: what moves a peak from where a workspace has it, 5σ, and what is worth a warning, 1σ.
_DECISIVE, _NOTABLE = 12.5, 0.5


def fits_from(binned: Likelihood, starts: Array, held: Mask, rise: float = 0.0) -> Minima:
    """Quick fits from each of `starts`, with no derivatives computed for the `held` parameters."""
    binned = binned.with_parameters(replace(binned.parameters, fixed=held, start=starts[0]))
    return race(binned, binned.observed, starts, held, margin=BINNING_SLACK + rise)


def moved_peaks(likelihood: Likelihood, x: Array, data: Data, held: Mask, rise: float = 0.0) -> Array:
    """Minima with a peak elsewhere that may be deeper than the one at `x` (P,), or within `rise` of it."""
    if not _movable(likelihood, held):
        return x[None][:0]
    binned = likelihood.binned(data)
    starts = np.concatenate([x[None], _elsewhere(binned, binned.observed, x, held, rise)])
    if len(starts) == 1:
        return starts[1:]
    found, kept = fits_from(binned, starts, held, rise), [0]
    reach = rise + (_SAME if binned.terms == likelihood.terms else BINNING_SLACK)
    apart = np.zeros((len(starts), len(starts)), dtype=bool)
    for each in Controls.of(binned) if rise else ():
        for place, width in (each.place_and_width(peak, found.x) for peak in each.movable_peaks(held)):
            apart |= np.abs(place - place[:, None]) > 0.5 * width
    for row in np.argsort(found.nll).tolist():
        # Two peaks can fit equally well, so it takes their places to tell that they are one.
        is_new = ((np.abs(found.nll[kept] - found.nll[row]) > _SAME) | apart[row, kept]).all()
        if is_new and found.nll[row] < found.nll.min() + reach:
            kept.append(row)
    # In bins, the fit from `x` itself can leave for another minimum.
    has_left = found.nll[0] < binned.nll(x[None], binned.observed)[0] - BINNING_SLACK
    rivals = found.x[kept if has_left else kept[1:]]
    rivals = rivals[~are_spikes(likelihood, rivals, held)]
    if not len(rivals) or not len(saved := _saved_peaks(likelihood, held)):
        return rivals
    gains = likelihood.nll(x[None], data) - likelihood.nll(rivals, data)
    if data is likelihood.observed and not rise and _NOTABLE < gains.max() <= _DECISIVE:
        names, rival = likelihood.parameters.names, rivals[gains.argmax()]
        where = ", ".join(f"{names[each]} = {rival[each]:.4g}" for each in saved)
        cause = f"the minimum next to the saved values is used, but there is a deeper one near {where}"
        journal.warn("saved-minimum", f"{cause}; to search, give one a {option('range')}", of_data=True)
    return rivals[gains > _DECISIVE]


def keeps_saved_peaks(likelihood: Likelihood, x: Array, other: Array, held: Mask, gain: float) -> bool:
    """Whether the minimum `x` stands against a point with other peaks, where −ln L is lower by `gain`."""
    if not _saved_peaks(likelihood, held):
        return False
    if are_spikes(likelihood, other[None], held)[0]:
        return True
    for each in Controls.of(likelihood) if gain <= _DECISIVE else ():
        for peak in each.movable_peaks(held):
            place, width = each.place_and_width(peak, np.array([x, other]))
            if np.ptp(place) > 0.5 * width.min() or width.max() > 1.5 * width.min():
                return True
    return False


def _saved_peaks(likelihood: Likelihood, held: Mask) -> list[int]:
    """The free places and widths of peaks, if a file has put them all there and the user has ranged none.

    Noise offers a weak peak many deeper minima, mostly narrow ones on a few events. A fit that holds a
    further parameter is searched all the same, or else its profile would jump.
    """
    if (held != likelihood.parameters.fixed).any():
        return []
    found: list[int] = []
    for each in Controls.of(likelihood):
        space = each.term.namespace
        for peak in each.movable_peaks(held):
            roles = [role for role in (peak.location, *peak.widths) if each.is_free(role, held)]
            bounded = space.bounded & {each.component.drivers[role] for role in roles}
            if not bounded or bounded - space.fenced:
                return []
            found += [each.drivers[role] for role in roles]
    return list(dict.fromkeys(found))


def are_spikes(likelihood: Likelihood, x: Array, held: Mask) -> Mask:
    """The points (n, P) with a peak so narrow that it sits on one event, or on the centre of one bin.

    The likelihood has no bound there. Our own bounds keep a width away from that, but a file's need not.
    """
    found = np.zeros(len(x), dtype=bool)
    for each in Controls.of(likelihood) if len(x) else ():
        for peak in each.movable_peaks(held):
            term, (place, width) = each.term, each.place_and_width(peak, x)
            if not any(each.is_free(role, held) for role in peak.widths):
                continue
            if isinstance(term, EventTerm):
                found |= width < _SPIKE * term.finest[peak.observable]
            elif isinstance(term, CountTerm) and term.at_centres:
                edges = term.edges[peak.observable]
                found |= width < _SPIKE * np.diff(edges)[np.searchsorted(edges[1:-1], place)]
    return found


def moved_peaks_in_toys(likelihood: Likelihood, x: Array, data: Data, held: Mask) -> tuple[Index, Array]:
    """Like `moved_peaks`, with a data set and a fit in each row: the row of each rival, and the rivals."""
    if not _movable(likelihood, held):
        return np.empty(0, dtype=np.intp), x[:0]
    binned = likelihood.binned(data)
    data = binned.observed
    moved = [_elsewhere(binned, data.take(slice(k, k + 1)), x[k], held) for k in range(len(x))]
    rows, starts = np.repeat(np.arange(len(x)), [len(each) for each in moved]), np.concatenate(moved)
    are_saved = bool(_saved_peaks(likelihood, held))
    if (binned.terms == likelihood.terms and not are_saved) or not len(rows):
        return rows, starts
    # Fits to events are dear, so only those that do well in bins go on.
    found, least = minimise(binned, data.take(rows), starts, held, False, steps=_STEPS), binned.nll(x, data)
    kept = found.nll < least[rows] - _DECISIVE if are_saved else np.ones(len(rows), dtype=bool)
    np.minimum.at(least, rows, found.nll)
    kept &= (found.nll < least[rows] + BINNING_SLACK) & ~are_spikes(likelihood, found.x, held)
    return rows[kept], found.x[kept]


def moved_endpoints(likelihood: Likelihood, x: Array, data: Data, held: Mask) -> Array:
    """An unbinned likelihood has a cusp wherever an endpoint passes an event, and a minimum in each gap."""
    starts = [x[None][:0]]
    for controls in Controls.of(likelihood):
        for role, name in controls.component.node.endpoints.items():
            term, own = list(likelihood.shares(data))[controls.place]
            if not isinstance(term, EventTerm) or not controls.is_free(role, held):
                continue
            values = np.sort(own[list(term.windows).index(name)][own[-1] != 0])
            place = int(np.searchsorted(values, controls.arguments(x[None])[role].item()))
            if len(near := values[max(place - _NEAR_EVENTS, 0) : place + _NEAR_EVENTS]) > 1:
                gaps = 0.5 * (near[:-1] + near[1:])
                rows = controls.setting(likelihood.parameters, np.tile(x, (len(gaps), 1)), held, role, gaps)
                nll = likelihood.nll(rows, data)
                starts.append(rows[np.argsort(nll)[: min(CANDIDATES, np.isfinite(nll).sum())]])
    return np.concatenate(starts)


def _movable(likelihood: Likelihood, held: Mask) -> bool:
    return any(each.movable_peaks(held) for each in Controls.of(likelihood))


def _elsewhere(binned: Likelihood, data: Data, x: Array, held: Mask, rise: float = 0.0) -> Array:
    """Points like the fit `x`, each with one of the peaks elsewhere."""
    peaks = [(each, peak) for each in Controls.of(binned) for peak in each.movable_peaks(held)]
    return np.concatenate(
        [better_places(binned, data, x, held, c, p, c.is_present(x), rise) for c, p in peaks]
    )
