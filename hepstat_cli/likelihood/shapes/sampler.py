"""Random events from a density of any shape, and from a mixture."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, crossed, gauss_rule, volumes
from hepstat_cli.numerics.arrays import Array, Index, Mask

# Draws a number of events.
Sampler = Callable[[int, "np.random.Generator"], ByObservable]
# Some rows of a batch, the number of events in each, and those events row by row.
DrawnEvents = tuple[Index, Index, ByObservable]
_MOST_TRIED = 1_000_000


class GridSampler:
    """Takes the density as linear in each observable within many small cells. `total` is its integral."""

    def __init__(self, cuts: ByObservable, density: Callable[[ByObservable], Array]) -> None:
        # More observables get fewer cells to a piece, which keeps the grid to about a million points.
        split = (4, 3, 1)[len(cuts) - 1]
        self._lengths = {name: np.repeat(np.diff(each) / split, split) for name, each in cuts.items()}
        self._starts = {name: cuts[name][0] + np.cumsum(each) - each for name, each in self._lengths.items()}
        nodes = {
            name: (self._starts[name][:, None] + each[:, None] * gauss_rule(2)[0]).reshape(1, -1)
            for name, each in self._lengths.items()
        }
        self._shape = [len(each) for each in self._lengths.values()]
        heights = np.maximum(density(crossed(nodes)), 0).reshape([n for k in self._shape for n in (k, 2)])
        pairs = tuple(range(1, heights.ndim, 2))
        mean = heights.mean(axis=pairs).ravel()
        # The density across a cell goes as 1 + tilt·(2u − 1), and the two nodes are 1/√3 of the cell apart.
        rises = (np.diff(heights, axis=axis).mean(axis=pairs).ravel() * np.sqrt(3) for axis in pairs)
        self._tilts = [np.clip(rise / np.maximum(2 * mean, 1e-300), -1, 1) for rise in rises]
        self._masses = mean * volumes({name: each[None] for name, each in self._lengths.items()})[0]
        self.total = float(self._masses.sum())

    def __call__(self, count: int, rng: "np.random.Generator") -> ByObservable:
        # Shuffling is several times faster than a search for each event.
        in_cells = rng.multinomial(count, self._masses / (self.total or 1.0))
        cell = rng.permutation(np.repeat(np.arange(len(in_cells)), in_cells))
        places = np.unravel_index(cell, self._shape) if len(self._shape) > 1 else (cell,)
        values = {}
        for name, tilts, place in zip(self._lengths, self._tilts, places, strict=True):
            across = _across(tilts[cell], rng)
            values[name] = self._starts[name][place] + self._lengths[name][place] * across
        return values


def equal_rows(table: Array) -> list[Index]:
    """The numbers of the rows, in groups that are equal."""
    if not len(table):
        return []
    order = np.lexsort(table.T[::-1]) if table.shape[1] else np.arange(len(table))
    return np.split(order, 1 + np.flatnonzero((table[order[1:]] != table[order[:-1]]).any(axis=1)))


def padded(parts: Sequence[DrawnEvents], size: int, padding: Mapping[str, float]) -> tuple[Array, ...]:
    """`size` toys of these events: an array for each name, and then weights, which are zero on `padding`."""
    totals = np.zeros(size, dtype=np.intp)
    for rows, counts, _ in parts:
        totals[rows] += counts
    width = max(totals.max(), 1)
    values = {name: np.full(size * width, each) for name, each in padding.items()}
    free = np.arange(size) * width
    for rows, counts, events in parts:
        places = np.arange(counts.sum()) + (free[rows] - np.cumsum(counts) + counts).repeat(counts)
        free[rows] += counts
        for name, each in events.items():
            values[name][places] = each
    weights = (np.arange(width) < totals[:, None]).astype(float)
    return *(each.reshape(size, width) for each in values.values()), weights


def mixed(weights: Array, samplers: Sequence[Sampler]) -> Sampler:
    """Draws each event from one of the samplers, chosen by weights that are not negative."""

    def draw(count: int, rng: "np.random.Generator") -> ByObservable:
        counts = rng.multinomial(count, weights / (weights.sum() or 1.0)).tolist()
        drawn = [sampler(each, rng) for sampler, each in zip(samplers, counts, strict=True)]
        order = rng.permutation(count)
        return {name: np.concatenate([each[name] for each in drawn])[order] for name in drawn[0]}

    return draw


def thinned(sampler: Sampler, is_kept: Callable[[ByObservable, "np.random.Generator"], Mask]) -> Sampler:
    """Draws only events that pass a test."""

    def draw(count: int, rng: "np.random.Generator") -> ByObservable:
        parts, tried, found = [sampler(0, rng)], 0, 0
        while found < count:
            size = min((count - found) * (tried + 1) // (found + 1) + 10, _MOST_TRIED)
            kept = is_kept(events := sampler(size, rng), rng)
            parts.append({name: each[kept] for name, each in events.items()})
            tried, found = tried + size, found + int(kept.sum())
            if tried > _MOST_TRIED and found < 1e-4 * tried:
                raise InputError("toys cannot be drawn: next to none of a shape's events fall in the window")
        return {name: np.concatenate([each[name] for each in parts])[:count] for name in parts[0]}

    return draw


def one_from_each(
    cuts: Array, density: Callable[[Array], Array], rows: Index, rng: "np.random.Generator"
) -> Array:
    """An event from the density in each of `rows`, which is nearly a low polynomial between its `cuts`."""
    lengths = np.repeat(np.diff(cuts) / 4, 4, axis=1)
    starts = cuts[:, :1] + np.cumsum(lengths, axis=1) - lengths
    left, right = (np.maximum(density(starts + lengths * node), 0) for node in gauss_rule(2)[0])
    below = np.cumsum((left + right) * lengths, axis=1)
    # Each row's distribution function rises from its number to the next, so that one search serves all.
    rising = (below / below[:, -1:] + np.arange(len(below))[:, None]).ravel()
    cell = np.searchsorted(rising, rows + rng.random(len(rows)), side="right").clip(max=rising.size - 1)
    left, right = left.take(cell), right.take(cell)
    tilts = np.clip(np.sqrt(3) * (right - left) / np.maximum(left + right, 1e-300), -1, 1)
    events: Array = starts.take(cell) + lengths.take(cell) * _across(tilts, rng)
    return events


def _across(tilts: Array, rng: "np.random.Generator") -> Array:
    """A value u between 0 and 1 from each density 1 + tilt·(2u − 1)."""
    share = 1 - rng.random(len(tilts))
    values: Array = 2 * share / (1 - tilts + np.sqrt(np.square(1 - tilts) + 4 * tilts * share))
    return values
