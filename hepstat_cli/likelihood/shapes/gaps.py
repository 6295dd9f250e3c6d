"""Gaps in a window: stretches of an observable that hold no events, and in which no shape counts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hepstat_cli.likelihood.shapes.quadrature import ByObservable, volumes
from hepstat_cli.likelihood.shapes.sampler import Sampler, thinned
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.dual import linear

Stretches = Sequence[tuple[float, float]]
# The rising gaps of those observables that have any.
Gaps = Mapping[str, Stretches]


def outside(gaps: Stretches, values: Array) -> Mask:
    """Which values are in no gap. A gap holds its lower end and not its upper one."""
    is_outside: Mask = np.searchsorted(np.ravel(gaps), values, side="right") % 2 == 0
    return is_outside


def open_bins(gaps: Stretches, edges: Array) -> Mask:
    """Which bins are not wholly within a gap."""
    starts, ends = np.reshape(gaps, (-1, 2)).T
    is_open: Mask = ~((edges[:-1, None] >= starts) & (edges[1:, None] <= ends)).any(axis=1)
    return is_open


def open_cells(gaps: Gaps, edges: ByObservable) -> Mask:
    """The same for the bins of several observables, with the last running fastest."""
    factors = {name: open_bins(gaps.get(name, ()), own)[None].astype(float) for name, own in edges.items()}
    return volumes(factors).ravel() > 0


def without_gaps(gaps: Gaps, x: ByObservable, density: Array) -> Array:
    """A density at the points `x`, made zero in the gaps."""
    for name, own in gaps.items():
        density = np.where(outside(own, x[name]), density, 0.0)
    return density


def outside_gaps(sampler: Sampler, gaps: Gaps) -> Sampler:
    """Draws no event in a gap."""
    if not gaps:
        return sampler
    return thinned(sampler, lambda events, _: without_gaps(gaps, events, np.ones(1)) > 0)


def integrals_outside(gaps: Gaps, edges: ByObservable, integrate: Callable[[ByObservable], Any]) -> Any:
    """What `integrate` gives for each bin, (rows, bins), less its parts in the gaps."""
    if not gaps:
        return integrate(edges)
    cuts = {name: np.union1d(own, np.ravel(gaps.get(name, ()))) for name, own in edges.items()}
    is_open = open_cells(gaps, cuts)

    def add_up(array: Array) -> Array:
        array = np.where(is_open, array, 0.0).reshape(-1, *(len(own) - 1 for own in cuts.values()))
        for axis, (name, own) in enumerate(edges.items(), 1):
            array = np.add.reduceat(array, np.searchsorted(cuts[name], own[:-1]), axis)
        return array.reshape(len(array), -1)

    return linear(add_up, integrate(cuts))


def between(pieces: Stretches, window: tuple[float, float]) -> Stretches:
    """The gaps that some pieces leave in a window."""
    gaps, reached = [], window[0]
    for low, high in (*sorted(pieces), (window[1], window[1])):
        gaps += [(reached, min(low, window[1]))] if min(low, window[1]) > reached else []
        reached = max(reached, high)
    return gaps


def pieces_of(window: tuple[float, float], gaps: Stretches) -> list[tuple[float, float]]:
    """The stretches between the gaps."""
    ends = [window[0], *(end for gap in gaps for end in gap), window[1]]
    return [(low, high) for low, high in zip(ends[::2], ends[1::2], strict=True) if low < high]


def even_edges(pieces: Stretches, count: int) -> list[Array]:
    """The edges in each piece, for about `count` bins in all. Each piece has a whole number of tenths."""
    total = sum(high - low for low, high in pieces)
    tenths = [max(round(10 * (high - low) / total), 1) for low, high in pieces]
    return [np.linspace(*ends, share * count // 10 + 1) for ends, share in zip(pieces, tenths, strict=True)]
