"""What multiplies whole samples: F = (product of normfactors) × (product of normsys factors).

Here the N samples of a block are one axis, and G are the block's columns.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.templates.interpolation import RATES
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.numerics.low_rank import OuterProducts

# The last entry of the extended parameter vector is 1.
UNIT = -1


class Segments:
    """Sums and products over the entries that share a key, such as their sample."""

    def __init__(self, keys: Index) -> None:
        self.order = None if (np.diff(keys) >= 0).all() else np.argsort(keys, kind="stable")
        ordered = keys if self.order is None else keys[self.order]
        self.starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        self.keys = ordered[self.starts]

    def reduce(self, operation: np.ufunc, entries: Array) -> Array:
        """(n, entries) to (n, keys)."""
        ordered = entries if self.order is None else entries.take(self.order, axis=1)
        reduced: Array = operation.reduceat(ordered, self.starts, axis=1)
        return reduced


class ShortSegments:
    """Sums over the few entries that share a key. It is faster than `reduceat` for many keys."""

    def __init__(self, keys: Index) -> None:
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        lengths = np.diff(starts, append=len(keys))
        starts = starts[np.argsort(-lengths, kind="stable")]
        self.keys = keys[order[starts]]
        # The first entry of each key, then the second of those that have one, and so on.
        self._ranks = [order[starts[: (lengths > k).sum()] + k] for k in range(lengths.max(initial=1))]

    def sums(self, entries: Array) -> Array:
        """(n, entries) to (n, keys)."""
        sums = entries.take(self._ranks[0], axis=1)
        for rank in self._ranks[1:]:
            sums[:, : len(rank)] += entries.take(rank, axis=1)
        return sums


class Rates:
    """The normsys modifiers of one interpolation, as (sample, column, hi, lo), in lanes of `samples`."""

    def __init__(
        self, interpolation: str, entries: list[tuple[int, int, float, float]], columns: Index, samples: int
    ) -> None:
        sample, column, hi, lo = np.array(entries).T
        self.sample, self.column = sample.astype(np.intp), column.astype(np.intp)
        self.source = columns[self.column]
        self.cell = self.sample * len(columns) + self.column
        self.by_sample, self.by_column = Segments(self.sample), Segments(self.column)
        self._lane_cell = self.sample // samples * len(columns) + self.column
        self.interpolate = RATES[interpolation](hi, lo)
        self._tables: dict[bytes, Array] = {}

    def tabulated(self, values: Array) -> Array:
        """The factors (values, entries) with every α at each of some values, which are remembered."""
        if (key := values.tobytes()) not in self._tables:
            self._tables[key] = self.factors(values[:, None].repeat(len(self.source), axis=1))
        return self._tables[key]

    @cached_property
    def by_lane_and_column(self) -> ShortSegments:
        """The entries of each systematic in each lane."""
        return ShortSegments(self._lane_cell)

    def factors(self, alpha: Array) -> Array:
        """Each entry's factor."""
        front, exponent, _, _ = self.interpolate(alpha)
        return np.exp(exponent) * (1 if front is None else front)


class Factors(Struct, frozen=True, dict=True):
    """The factors of a block's samples."""

    rates: list[Rates]
    # (M, N): each sample's normfactors, as entries of the extended vector and as columns, padded with UNIT.
    sources: Index
    places: Index
    columns: int
    # In each lane.
    samples: int

    @cached_property
    def by_lane_and_place(self) -> list[tuple[Index, Segments]]:
        """For each of the M layers: the samples with a normfactor there, and those by lane and column."""
        used = [np.flatnonzero(places != UNIT) for places in self.places]
        cells = (
            has // self.samples * self.columns + places[has]
            for has, places in zip(used, self.places, strict=True)
        )
        return list(zip(used, map(Segments, cells), strict=True))

    def at(self, z: Array, rough: bool = False) -> "FactorsAt":
        """At the extended parameters `z`. If `rough`, rates are in single precision, at half the cost."""
        return FactorsAt(self, z, rough)


class FactorsAt:
    """F (n, N) and its derivatives at one batch of points."""

    def __init__(self, factors: Factors, z: Array, rough: bool) -> None:
        self.factors, self.z = factors, z
        self.rate = np.ones((len(z), factors.sources.shape[1]))
        self.slopes, alphas = [], z.astype(np.float32) if rough else z
        for rates in factors.rates:
            front, exponent, slope, bend = rates.interpolate(alphas.take(rates.source, axis=1))
            product = np.exp(rates.by_sample.reduce(np.add, exponent), dtype=float)
            if front is not None:
                product *= rates.by_sample.reduce(np.multiply, front)
            self.rate[:, rates.by_sample.keys] *= product
            self.slopes.append((rates, slope, bend))
        self.linear = [z.take(sources, axis=1) for sources in factors.sources]
        self.value = product_without(self.rate, self.linear)

    def gradient(self) -> Array:
        """∂F, (n, N, G)."""
        count, samples = self.value.shape
        gradient = np.zeros((count, samples * self.factors.columns))
        for rates, slope, _ in self.slopes:
            gradient[:, rates.cell] = self.value.take(rates.sample, axis=1) * slope
        # A normfactor may be zero, so its derivative is the product of the others, not a quotient.
        for layer, places in enumerate(self.factors.places):
            has = np.flatnonzero(places != UNIT)
            others = product_without(self.rate, self.linear, layer)
            gradient[:, has * self.factors.columns + places[has]] += others[:, has]
        return gradient.reshape(count, samples, self.factors.columns)

    def lane_gradient(self, weight: Array) -> Array:
        """Σ_samples weight·∂F in each lane, from (n, C, S) to (n, C, G), without the dense ∂F."""
        (count, lanes, _), columns = weight.shape, self.factors.columns
        weight, gradient = weight.reshape(count, -1), np.zeros((count, lanes * columns))
        weighted = weight * self.value
        for number, (rates, slope, _) in enumerate(self.slopes):
            cells = rates.by_lane_and_column
            sums = cells.sums(weighted.astype(slope.dtype, copy=False).take(rates.sample, axis=1) * slope)
            gradient[:, cells.keys] = gradient[:, cells.keys] + sums if number else sums
        for layer, (has, places) in enumerate(self.factors.by_lane_and_place):
            others = product_without(weight * self.rate, self.linear, layer)
            gradient[:, places.keys] += places.reduce(np.add, others.take(has, axis=1))
        return gradient.reshape(count, lanes, columns)

    def add_diagonal(self, diagonal: Array, weight: Array, exact: bool) -> None:
        """Add the diagonal of Σ weight·∂²F; if `exact`, only what `half_curvature` leaves out."""
        weighted = weight * self.value
        for rates, slope, bend in self.slopes:
            weights = weighted.astype(bend.dtype, copy=False).take(rates.sample, axis=1)
            terms = weights * (bend - slope * slope if exact else bend)
            diagonal[:, rates.by_column.keys] += rates.by_column.reduce(np.add, terms)

    def half_curvature(self, weight: Array) -> tuple[Array, OuterProducts]:
        """Σ weight·∂²F is M + Mᵀ plus the diagonal above, where M is Lᵀ·∂F plus a product: L, and that."""
        (count, samples), places, size = weight.shape, self.factors.places, self.factors.columns
        logarithmic = np.zeros((count, samples, size))
        for rates, slope, _ in self.slopes:
            logarithmic[:, rates.sample, rates.column] = 0.5 * weight[:, rates.sample] * slope
        # What is left has a normfactor on one side, so it takes one row for each of those.
        distinct = np.flatnonzero(np.bincount(places[places != UNIT], minlength=size))
        rest = np.zeros((count, len(distinct), size))
        for layer, own in enumerate(places):
            is_there = own == distinct[:, None]
            if self.slopes:
                rest += (is_there * product_without(self.rate, self.linear, layer)[:, None]) @ logarithmic
            for other in range(layer):
                has = np.flatnonzero(own != UNIT)
                terms = weight * product_without(self.rate, self.linear, other, layer)
                cells = np.arange(count)[:, None], np.searchsorted(distinct, own[has]), places[other, has]
                np.add.at(rest, cells, terms[:, has])
        return logarithmic, (np.broadcast_to(1.0 * (distinct[:, None] == np.arange(size)), rest.shape), rest)

    def changes(self, weight: Array, values: Array) -> Iterator[tuple[Index, Array]]:
        """Columns, and the change (n, values, ·) in Σ weight·F as each alone moves to `values`."""
        for rates in self.factors.rates:
            ratio = rates.tabulated(values) / rates.factors(self.z[:, rates.source])[:, None] - 1
            ratio *= (weight * self.value)[:, None, rates.sample]
            change = rates.by_column.reduce(np.add, ratio.reshape(-1, len(rates.source)))
            yield rates.by_column.keys, change.reshape(len(weight), len(values), -1)


def product_without(first: Array, factors: Sequence[Array], *skipped: int) -> Array:
    """`first` times all of `factors` but some."""
    for number, factor in enumerate(factors):
        if number not in skipped:
            first = first * factor
    return first
