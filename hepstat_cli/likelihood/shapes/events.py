"""Unbinned events, with the extended likelihood (Barlow, Nucl. Instrum. Meth. A 297 (1990) 496):

−ln L = Σ yields − Σ weight·ln intensity, where the intensity is the sum of each yield times its density.

Data are the values of each observable, and then the weights. Toys are padded with zero weights, and Asimov
data are the nodes and weights of a quadrature.
"""

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from hepstat_cli.likelihood.shapes.binned import CountTerm
from hepstat_cli.likelihood.shapes.gaps import (
    Gaps,
    even_edges,
    open_bins,
    outside_gaps,
    pieces_of,
    without_gaps,
)
from hepstat_cli.likelihood.shapes.nodes.base import ShapeArguments
from hepstat_cli.likelihood.shapes.positivity import EdgePenalty, negative_minima
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Pieces, inside, side_by_side
from hepstat_cli.likelihood.shapes.rates import through_rate_products
from hepstat_cli.likelihood.shapes.row_sampler import one_from_rows
from hepstat_cli.likelihood.shapes.sampler import DrawnEvents, GridSampler, Sampler, equal_rows, mixed, padded
from hepstat_cli.likelihood.shapes.term import (
    Contribution,
    Mixture,
    Scope,
    ShapeChannel,
    ShapeTerm,
    add_summed,
)
from hepstat_cli.likelihood.term import Derivatives, Prediction, Residuals, TermData
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import Covariance
from hepstat_cli.numerics.dual import Dual, value_of
from hepstat_cli.numerics.hessian import Block
from hepstat_cli.spec.parametric import EventData, EventObservable

# Numbers in one array of a chunk, so that all of a chunk's arrays stay in the cache.
_CHUNK = 12_000
# By the number of observables: the even bins of each window, the most that one is cut into for the sake of a
# peak, and the nodes to a piece in Asimov data. More observables get fewer, to keep their product small.
_BASE_BINS, _MOST_CUTS, _ASIMOV_ORDER = {1: 100, 2: 20, 3: 10}, {1: 20, 2: 3, 3: 1}, {1: 4, 2: 3, 3: 2}
# A floating width stops at this share of the window: the likelihood of a spike on one event has no bound.
FINEST = 1 / 500
# Toys at more points than this, as with drawn nuisances, share the work of drawing, so many shapes at a time.
_FEW_POINTS, _SHAPES_AT_ONCE = 8, 128
# With fewer events, exact Newton steps are quicker than Gauss–Newton ones, which then take dozens.
_FEW_EVENTS = 400
# The least number of effective events that a bin of the goodness-of-fit test expects, if they are weighted.
LEAST_EXPECTED = {False: 5, True: 50}


class EventTerm(ShapeTerm):
    """`narrowest` is the least width that a peak may have in a fit, for each observable that has one."""

    # No panel of its Asimov data reaches across an end of these stretches.
    masked: Gaps = {}  # noqa: RUF012  (never changed in place)
    # Once `prepared`: the components whose shapes the data hold, just before the weights.
    known: tuple[int, ...] | None = None

    def __init__(
        self,
        channel: ShapeChannel,
        spec: EventData,
        narrowest: Mapping[str, float],
        columns: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(channel)
        # The values of an event without weight: of each observable, and then of any conditional `columns`.
        self.padding = {name: 0.5 * sum(ends) for name, ends in self.windows.items()} | dict(columns or {})
        stored = (*(each.values for each in spec.observables), *spec.conditions.values())
        values = [np.frombuffer(each, dtype="<f8")[None] for each in stored]
        self._unit_weights = np.broadcast_to(1.0, values[0].shape)
        weights = self._unit_weights if spec.weights is None else np.frombuffer(spec.weights, "<f8")[None]
        if not weights.size:
            # No event at all is one of no weight, as in a toy.
            values, weights = (
                [np.full((1, 1), each) for each in self.padding.values()],
                np.zeros((1, 1)),
            )
        self.observed, self.cells, self._narrowest = (*values, weights), weights.shape[1], narrowest
        self._panels = {each.name: np.array(each.panels) for each in spec.observables if each.panels}
        self.is_weighted = spec.weights is not None and not self._panels
        self._total, self._base_bins = float(weights.sum()), _BASE_BINS[len(self.windows)]
        self._pieces = {k: pieces_of(ends, self.gaps.get(k, ())) for k, ends in self.windows.items()}
        self._base_edges = {
            k: np.concatenate(even_edges(p, self._base_bins)) for k, p in self._pieces.items()
        }
        spans = {name: high - low for name, (low, high) in self.windows.items()}
        self.finest = {name: FINEST * span for name, span in spans.items()}
        # Intensities are taken relative to the mean one, which keeps digits in a long sum of logarithms.
        self._level = (abs(self._total) or 1.0) / float(np.prod(list(spans.values())))

    @cached_property
    def edges(self) -> ByObservable:
        """Bins in which no shape changes much: finer where the events are, and than any known peak."""
        *values, weights = (part[0, :: 1 + self.cells // 100_000] for part in self.observed)
        return self._panels or {
            name: self._subdivided(name, np.histogram(own, edges, weights=np.abs(weights))[0])
            for (name, edges), own in zip(self._base_edges.items(), values, strict=False)
        }

    def nll(self, x: Array, data: TermData, fixed: Mask) -> Array:
        at = _Intensity(self, self.scope(x, fixed))
        edge = at.edge(data)
        nll: Array = at.excess(data).value[:, 0] + (np.zeros(len(x)) if edge is None else edge.value)
        for mixture, weights in at.chunks(data):
            intensity = _at_events(mixture, weights)
            if edge is not None:
                nll += edge.rescue(intensity, weights)[0]
            nll -= _weighted_sum(np.log(intensity), weights)
        return nll

    @through_rate_products
    def add_derivatives(self, total: Derivatives, x: Array, data: TermData, fixed: Mask, exact: bool) -> None:
        # A constraint stored as one event has no score at its mode, so Gauss–Newton would not feel it.
        is_constraint = not exact and self.cells == 1 and not self.is_extended
        exact |= is_constraint
        at, columns = _Intensity(self, self.scope(x, fixed, 1 + exact)), self.columns(fixed)
        excess, edge = at.excess(data), at.edge(data)
        nll = excess.value[:, 0] + np.zeros(len(x))
        gradient, hessian = np.zeros((len(x), len(columns))), add_summed(total, columns, excess)
        for mixture, weights in at.chunks(data):
            intensity = _at_events(mixture, weights)
            if edge is not None:
                extra, push, stiffness = edge.rescue(intensity, weights)
                nll += extra
            nll -= _weighted_sum(np.log(intensity), weights)
            inverse = 1 / intensity
            ratio = inverse if weights is None else weights * inverse
            bend = (ratio if exact or not self.is_weighted else np.abs(ratio)) * inverse
            if edge is not None:
                ratio, bend = np.where(push, -push, ratio), np.where(push, stiffness, bend)
            scores = mixture.jacobian(columns)
            gradient -= np.vecdot(scores, ratio[:, None])
            hessian += _gram(scores, bend)
            if exact:
                hessian -= mixture.curvature(columns, ratio)
        if is_constraint:
            values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
            hessian = (vectors * np.abs(values)[:, None]) @ vectors.mT
        if edge is not None:
            hessian += edge.add_to(total, columns)
        total.nll += nll
        total.gradient[:, columns] += gradient
        total.hessian.blocks.append(Block(columns, hessian))

    def offset(self, data: TermData) -> float:
        return float(data[-1].sum() * (1 - np.log(self._level)))

    def expected(self, x: Array) -> TermData:
        return self._quadrature(x, self.edges)

    def expected_spec(self, x: Array) -> EventData:
        # The panels follow the expectation: those of the observed events would give them away.
        coarse = self._in_bins(self._base_edges)
        outlines = coarse.outlines(coarse.expected(x[None])[0][0])
        edges = {name: self._subdivided(name, each.contents) for name, each in outlines.items()}
        edges |= {name: np.union1d(edges[name], np.ravel(own)) for name, own in self.masked.items()}
        *values, weights = (part[0].astype("<f8") for part in self._quadrature(x[None], edges))
        observables = [
            EventObservable(
                k, self.windows[k], own[weights > 0].tobytes(), edges[k].tolist(), list(self.gaps.get(k, ()))
            )
            for k, own in zip(edges, values, strict=False)
        ]
        columns = {
            k: own[weights > 0].tobytes()
            for k, own in zip(self.padding, values, strict=True)
            if k not in edges
        }
        return EventData(observables, weights[weights > 0].tobytes(), conditions=columns)

    def sample(self, x: Array, rng: "np.random.Generator") -> TermData:
        groups = equal_rows(x[:, self._columns])
        if len(groups) > _FEW_POINTS and (yields := self._separate_yields(x)) is not None:
            counts = rng.poisson(yields)
            parts = (self._component_events(c, x, counts[:, k], rng) for k, c in enumerate(self.components))
            return padded([each for part in parts for each in part], len(x), self.padding)
        drawn = [(rows, *self._sampler(x[rows[0]])) for rows in groups]
        sizes = [
            rng.poisson(total, len(rows)) if self.is_extended else np.full(len(rows), round(total))
            for rows, total, _ in drawn
        ]
        events = [
            (rows, n, sampler(int(n.sum()), rng)) for (rows, _, sampler), n in zip(drawn, sizes, strict=True)
        ]
        return padded(events, len(x), self.padding)

    def resample(self, data: TermData, count: int, rng: "np.random.Generator") -> TermData:
        weights = data[-1] * rng.poisson(1.0, (count, data[-1].shape[1]))
        return *(np.broadcast_to(each, weights.shape) for each in data[:-1]), weights

    def score_variance(self, x: Array, data: TermData, fixed: Mask) -> Array:
        columns, variance = self.columns(fixed), np.zeros((len(x), len(x)))
        for mixture, weights in _Intensity(self, self.scope(x[None], fixed, 1)).chunks(data):
            scores = mixture.jacobian(columns)[0] / _at_events(mixture, weights)
            spread = 1.0 if weights is None else np.square(weights) if self.is_weighted else weights
            variance[np.ix_(columns, columns)] += (scores * spread) @ scores.T
        return variance

    def mixtures(self, x: Array, fixed: Mask) -> Iterator[Mixture]:
        """The intensity at one point, with its first derivatives, for each chunk of the observed events."""
        return (each for each, _ in _Intensity(self, self.scope(x[None], fixed, 1)).chunks(self.observed))

    def binned(self, data: TermData) -> tuple[CountTerm, TermData]:
        # Below zero, a bin would draw its mean to zero without end.
        return self._in_bins(self.edges), (np.maximum(self._contents(data), 0),)

    def prepared(self, x: Array, data: TermData, fixed: Mask) -> tuple["EventTerm", TermData]:
        if self.known is not None or data[0] is self.observed[0]:
            return self, data
        other, at = copy.copy(self), _Intensity(self, self.scope(x[:1], fixed))
        is_constant = fixed & (x == x[:1]).all(axis=0)
        used = (self.namespace.behind(each.shape_formulas.values()) for each in self.components)
        other.known = tuple(k for k, own in enumerate(used) if is_constant[own].all())
        shapes = (np.broadcast_to(at.shape_at_all(*at.pairs[k], data), data[0].shape) for k in other.known)
        return other, (*data[:-1], *shapes, data[-1])

    def cost(self) -> int:
        varying = (each for k, each in enumerate(self.components) if k not in (self.known or ()))
        return self.cells * len(self.known or ()) + sum(
            (self.cells + each.node.extra_nodes) * (2 + len(each.formulas)) for each in varying
        )

    def has_few_events(self, data: TermData) -> bool:
        return data[-1].shape[1] < _FEW_EVENTS and not self.is_weighted

    def with_bins(self, count: int) -> "EventTerm":
        """With about `count` bins or more in each observable, as far as their limit allows."""
        other = copy.copy(self)
        other.edges = {
            name: self._subdivided(name, np.histogram(own[1:], self._base_edges[name])[0], count)
            for name, own in self.edges.items()
        }
        vars(other).pop("_observed_contents", None)
        return other

    def misfit(self, x: Array, data: TermData, fixed: Mask) -> Residuals:
        """In about 2·N^0.4 bins that expect equally many events (after Mann and Wald, 1942)."""
        effective = self._total**2 / np.square(data[-1]).sum() if self.is_weighted else self._total
        count = min(2 * effective**0.4, effective / LEAST_EXPECTED[self.is_weighted])
        count, fine, kept = max(1, int(count ** (1 / len(self.windows)))), self._in_bins(self.edges), {}
        for name, outline in fine.outlines(fine.expected(x[None])[0][0]).items():
            below = np.cumsum(outline.contents)
            cuts = np.abs(below[:, None] - below[-1] * np.arange(1, count) / count).argmin(axis=0) + 1
            kept[name] = np.unique(np.concatenate([[0], cuts, [len(below)]]))
        merged = self._merged(data, kept)
        merged.is_extended = self.is_extended
        return merged.residuals(x, merged.observed, fixed)

    def predict(
        self, x: Array, data: TermData, fixed: Mask, covariance: Covariance | None
    ) -> list[Prediction]:
        step = self._base_bins // self._shown_bins() if len(self.windows) == 1 else 2
        shown = {name: self._even_edges(name, self._base_bins, step) for name in self.windows}
        merged = self._merged(
            data, {k: np.unique(np.searchsorted(self.edges[k], e)) for k, e in shown.items()}
        )
        return merged.predict(x, merged.observed, fixed, covariance)

    def projected(self, name: str, data: TermData) -> CountTerm:
        """One data set in bins of one observable, with a single bin in each of the others."""
        edges = {key: np.array(ends) for key, ends in self.windows.items()}
        edges[name] = self._even_edges(name, _BASE_BINS[1], _BASE_BINS[1] // self._shown_bins())
        values, weights = data[list(edges).index(name)][0], data[-1][0]
        if data[-1] is self._unit_weights:
            term = self._in_bins(edges, np.histogram(values, edges[name])[0][None].astype(float))
        else:
            places = np.searchsorted(edges[name][1:-1], values, side="right")
            sums, squares = (
                np.bincount(places, w, len(edges[name]) - 1).astype(float) for w in (weights, weights**2)
            )
            term = self._in_bins(edges, sums[None], squares if self.is_weighted else None)
        term.axis = name
        return term

    def _shown_bins(self) -> int:
        return next((count for count in (100, 50, 25, 20) if self._total >= count * count / 4), 10)

    def _even_edges(self, name: str, count: int, step: int) -> Array:
        """About every `step`-th edge of `count` even bins, and the ends of each piece of the window."""
        pieces = even_edges(self._pieces[name], count)
        places = (np.linspace(0, len(e) - 1, 1 + max((len(e) - 1) // step, 1)).round() for e in pieces)
        return np.concatenate([e[own.astype(int)] for e, own in zip(pieces, places, strict=True)])

    @cached_property
    def _observed_contents(self) -> Array:
        return self._histogram(self.observed)

    def _contents(self, data: TermData) -> Array:
        return self._observed_contents if data[-1] is self.observed[-1] else self._histogram(data)

    def _histogram(self, data: TermData) -> Array:
        """The sums of weights (rows, bins) between our edges."""
        values, weights = data[: len(self.windows)], data[-1]
        if weights is self._unit_weights and len(values) == 1:
            return np.histogram(values[0], next(iter(self.edges.values())))[0][None].astype(float)
        place, size = np.arange(len(weights))[:, None], len(weights)
        for own, edges in zip(values, self.edges.values(), strict=True):
            place = place * (len(edges) - 1) + np.searchsorted(edges[1:-1], own, side="right")
            size *= len(edges) - 1
        sums = np.bincount(place.ravel(), weights.ravel(), size)
        return sums.reshape(len(weights), -1).astype(float, copy=False)

    def _in_bins(
        self, edges: ByObservable, sums: Array | None = None, variances: Array | None = None
    ) -> CountTerm:
        sums = np.zeros((1, np.prod([len(each) - 1 for each in edges.values()]))) if sums is None else sums
        term = CountTerm((self.name, self.components, self.namespace), edges, sums, variances)
        term.finest = self.finest
        return term

    def _merged(self, data: TermData, kept: Mapping[str, Index]) -> CountTerm:
        """One data set in bins between some of our edges."""

        def merged(sums: Array) -> Array:
            sums = sums.reshape([len(each) - 1 for each in self.edges.values()])
            for axis, each in enumerate(kept.values()):
                sums = np.add.reduceat(sums, each[:-1], axis)
            return sums.ravel()

        variances = merged(self._histogram((*data[:-1], np.square(data[-1])))) if self.is_weighted else None
        edges = {name: self.edges[name][each] for name, each in kept.items()}
        return self._in_bins(edges, merged(self._contents(data))[None], variances)

    def _subdivided(self, name: str, contents: Array, count: int = 0) -> Array:
        base, bins = self._base_edges[name], self._base_bins
        is_open = open_bins(self.gaps.get(name, ()), base)
        # The first bin stands for all, unless gaps make them differ.
        width = np.diff(base) if name in self.gaps else base[1] - base[0]
        for_peaks = np.ceil(1.5 * width / self._narrowest.get(name, np.inf))
        least = np.clip(np.maximum(for_peaks, count // bins), 1, _MOST_CUTS[len(self.windows)])
        parts = np.maximum(1 + np.rint(bins * contents / max(contents.sum(), 1e-300) + 1e-9), least)
        parts[~is_open] = 1
        inner = (np.linspace(base[k], base[k + 1], int(n), endpoint=False) for k, n in enumerate(parts))
        return np.concatenate([*inner, base[-1:]])

    def _rule(self, x: Array, edges: ByObservable) -> tuple[ByObservable, Array]:
        return _Intensity(self, self.scope(x)).pieces(edges).rule(_ASIMOV_ORDER[len(edges)])

    def _quadrature(self, x: Array, edges: ByObservable) -> TermData:
        at, (nodes, lengths) = _Intensity(self, self.scope(x)), self._rule(x, edges)
        weights = np.maximum(at.in_window(nodes), 0) * (self._level * lengths)
        # In a far tail, the square of the inverse intensity would overflow.
        weights[weights < 1e-100] = 0
        return *(np.broadcast_to(each, weights.shape) for each in nodes.values()), weights

    def _separate_yields(self, x: Array) -> Array | None:
        """The yields (n, components), if each component can be drawn by itself."""
        if not self.is_extended or not all(each.events for each in self.components):
            return None
        scope = self.scope(x)
        yields = np.hstack([np.broadcast_to(c.fitted_events(scope), (len(x), 1)) for c in self.components])
        return yields if yields.min() >= 0 and not self.negative_minima(scope) else None

    def _component_events(
        self, component: Contribution, x: Array, counts: Index, rng: "np.random.Generator"
    ) -> Iterator[DrawnEvents]:
        """So many events of one component, at each row of `x`."""
        rows = np.flatnonzero(counts)
        groups = equal_rows(x[np.ix_(rows, self.namespace.behind(component.shape_formulas.values()))])
        if len(groups) <= _FEW_POINTS or len(self.padding) > 1:
            for own in (rows[each] for each in groups):
                sampler = self._component_sampler(component, self.scope(x[own[:1]]))
                yield own, counts[own], sampler(int(counts[own].sum()), rng)
            return
        for own in np.array_split(rows, 1 + len(rows) // _SHAPES_AT_ONCE):
            a, kinds = component.arguments(self.scope(x[own])), np.arange(len(own)).repeat(counts[own])
            yield own, counts[own], one_from_rows(component.node, a, len(own), kinds, self.gaps, rng)

    def _component_sampler(self, component: Contribution, scope: Scope) -> Sampler:
        return outside_gaps(component.node.sampler(component.arguments(scope)), self.gaps)

    def _sampler(self, x: Array) -> tuple[float, Sampler]:
        """The expected number of events at one point, and what draws them."""
        at = _Intensity(self, self.scope(x[None]))
        # Drawing each component by itself spares a grid in several observables, but cannot subtract one,
        # nor leave out a gap.
        if len(self.windows) > 1 and not self.gaps and (yields := np.ravel(at.yields())).min() >= 0:
            return yields.sum(), mixed(yields, [each.node.sampler(a) for each, a in at.pairs])
        cuts = {name: each[0] for name, each in at.pieces(self.edges).cuts.items()}
        sampler = GridSampler(cuts, lambda places: at.in_window(places) * self._level)
        return sampler.total, sampler


class _Intensity:
    """A term's intensity at a batch of parameter values, relative to the mean one."""

    def __init__(self, term: EventTerm, scope: Scope) -> None:
        self.term, self.scope = term, scope
        self.pairs = [(each, each.arguments(scope)) for each in term.components]
        self.factors = [each.height(scope, a) / term._level for each, a in self.pairs]

    def yields(self) -> list[Any]:
        """Those of the components."""
        return [each.fitted_events(self.scope) for each, _ in self.pairs if each.events]

    def excess(self, data: TermData) -> Dual:
        """Expected less observed events."""
        seen = self.term._total if data[-1] is self.term.observed[-1] else data[-1].sum(axis=1, keepdims=True)
        return Dual.of(sum(self.yields()) - seen)

    def mixture(self, x: ByObservable) -> Mixture:
        """The intensity at `x`."""
        shapes = [each.node.density_at(x, a) for each, a in self.pairs]
        return Mixture(self.factors, shapes, len(self.scope.x))

    def in_window(self, x: ByObservable) -> Array:
        """The value of the intensity at `x`, which is zero in any gaps."""
        return without_gaps(self.term.gaps, x, self.mixture(x).value())

    def pieces(self, edges: ByObservable) -> Pieces:
        """Bins, cut at the knots of every component."""
        knots = {name: side_by_side(c.node.knots_along(name, a) for c, a in self.pairs) for name in edges}
        return Pieces(edges, knots)

    def chunks(self, data: TermData) -> Iterator[tuple[Mixture, Array | None]]:
        """The intensity at some of the events, and their weights unless those are all 1."""
        rows, is_observed = len(self.scope.x), data[0] is self.term.observed[0]
        whole = [self._at_all_events(each, a) if is_observed else None for each, a in self.pairs]
        for number, shape in zip(self.term.known or (), data[len(self.term.padding) :], strict=False):
            whole[number] = shape
        for part, x in self._cut_up(data, max(_CHUNK // rows, 256)):
            shapes = [
                each.node.density_at(x, a) if known is None else known[:, part]
                for (each, a), known in zip(self.pairs, whole, strict=True)
            ]
            weights = None if data[-1] is self.term._unit_weights else data[-1][:, part]
            yield Mixture(self.factors, shapes, rows), weights

    def edge(self, data: TermData) -> EdgePenalty | None:
        """The penalty, if a shape is below zero anywhere, or a negative yield takes the intensity there."""
        term, scope = self.term, self.scope
        minima = term.negative_minima(scope)
        if any((value_of(each) < 0).any() for each in self.yields()):
            plain = _Intensity(term, term.scope(scope.x)) if scope.order else self
            parts = 4 if len(term.windows) == 1 else 1
            probes = {
                name: np.interp(inside(0, len(e) - 1, parts * (len(e) - 1) + 1), np.arange(len(e)), e)
                for name, e in term.edges.items()
            }
            minima += negative_minima(plain._total_at, self._total_at, probes, len(self.pairs))
        return EdgePenalty(minima, data[-1].sum(axis=1), len(scope.x)) if minima else None

    def shape_at_all(self, component: Contribution, a: ShapeArguments, data: TermData) -> Array:
        """A shape without derivatives at every event."""
        chunks = self._cut_up(data, max(_CHUNK // len(data[0]), 256))
        return np.concatenate([component.node.density_at(x, a) for _, x in chunks], axis=1)

    def _total_at(self, x: ByObservable) -> Any:
        parts = zip(self.factors, self.pairs, strict=True)
        return sum(factor * each.node.density_at(x, a) for factor, (each, a) in parts)

    def _cut_up(self, data: TermData, size: int) -> Iterator[tuple[slice, ByObservable]]:
        for start in range(0, data[0].shape[1], size):
            part = slice(start, start + size)
            yield part, {name: values[:, part] for name, values in zip(self.term.padding, data, strict=False)}

    def _at_all_events(self, component: Contribution, a: ShapeArguments) -> Any:
        """A shape at all the observed events, if it is fixed and so worth keeping."""
        used = self.term.namespace.behind(component.shape_formulas.values())
        if not self.scope.fixed[used].all() or any(len(value_of(each)) > 1 for each in a.values()):
            return None
        return component.cached(
            a, "events", lambda own: self.shape_at_all(component, own, self.term.observed)
        )


def _at_events(mixture: Mixture, weights: Array | None) -> Array:
    intensity = mixture.value()
    if weights is not None:
        np.copyto(intensity, 1.0, where=weights == 0)
    return intensity


def _gram(scores: Array, weights: Array) -> Array:
    weighted = scores * weights[:, None]
    # A matrix product is slow for a few long rows.
    few = scores.shape[1] <= 6
    gram: Array = np.vecdot(weighted[:, :, None], scores[:, None]) if few else weighted @ scores.mT
    return gram


def _weighted_sum(terms: Array, weights: Array | None) -> Array:
    total: Array = terms.sum(axis=1) if weights is None else np.vecdot(terms, weights)
    return total
