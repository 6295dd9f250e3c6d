"""Unbinned events as counts at the nodes of a quadrature, so that a toy's cost does not grow with its events.

A sum over such counts has the same distribution as the sum over the events, as far as the quadrature is
accurate. So unlike bins, they lose nothing of a narrow peak.
"""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np

from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.shapes.binned import CountTerm
from hepstat_cli.likelihood.shapes.conditional import ConditionalShape
from hepstat_cli.likelihood.shapes.events import EventTerm
from hepstat_cli.likelihood.shapes.nodes.base import ShapeNode
from hepstat_cli.likelihood.shapes.term import Mixture, Scope
from hepstat_cli.numerics.arrays import Array, Index, Mask


class NodeCounts(CountTerm):
    """The nodes are those of the Asimov data at `x` (P,), which it observes."""

    def __init__(self, events: EventTerm, x: Array) -> None:
        *values, weights = events.expected(x[None])
        filled = weights[0] > 0
        super().__init__((events.name, events.components, events.namespace), events.edges, weights[:, filled])
        self._nodes = {name: own[:, filled] for name, own in zip(events.padding, values, strict=True)}
        # What the components remember their densities at these nodes by.
        self._purpose = self._nodes_key()
        self._lengths = np.ones((1, 1))
        self._lengths = self.observed[0] / self.expected(x[None])[0]

    def mixture(self, scope: Scope) -> Mixture:
        pairs = [(each, each.arguments(scope)) for each in self.components]
        shapes = [
            each.cached(a, self._purpose, partial(each.node.density_at, self._nodes)) * self._lengths
            for each, a in pairs
        ]
        return Mixture([each.height(scope, a) for each, a in pairs], shapes, len(scope.x))

    def cost(self) -> int:
        def numbers(node: ShapeNode) -> int:
            # A conditional shape is normalised at each node, and never integrated for its groups of events.
            return (
                self.cells * (3 + node.inner.extra_nodes)
                if isinstance(node, ConditionalShape)
                else self.cells + node.extra_nodes
            )

        return sum(numbers(each.node) * (2 + len(each.formulas)) for each in self.components)

    def merged(self, points: Array, errors: Array, fixed: Mask, count: int) -> "NodeCounts":
        """With `count` nodes. Each stands for those at which an event would pull the parameters alike.

        The pulls are ∂ ln(intensity)/∂x at the `points` (K, P), in units of `errors` (P,).
        """
        mixture, columns = self.mixture(self.scope(points, fixed, 1)), self.columns(fixed)
        means = np.maximum(mixture.value(), 1e-300)
        pulls = (
            mixture.jacobian(columns) * errors[columns, None] * np.sqrt(means / means.sum(axis=0))[:, None]
        )
        pulls, weights = (pulls / means[:, None]).reshape(-1, self.cells), means.sum(axis=0)
        groups = _alike(pulls, weights, count)
        kept = np.array([own[_squares(pulls[:, own], weights[own]).sum(axis=0).argmin()] for own in groups])
        factors = np.array([weights[own].sum() for own in groups]) / weights[kept]
        other = copy.copy(self)
        other._nodes = {name: own[:, kept] for name, own in self._nodes.items()}
        other._purpose = other._nodes_key()
        other._lengths, other.cells = self._lengths[:, kept] * factors, len(kept)
        other.observed = (self.observed[0][:, kept] * factors,)
        return other

    def _nodes_key(self) -> bytes:
        return b"".join(each.tobytes() for each in self._nodes.values())


def at_nodes(likelihood: Likelihood, x: Array) -> Likelihood:
    """With any events as counts. No yield may be zero at the point `x` (P,), or its nodes would be lost."""
    return with_events_as(likelihood, lambda term: NodeCounts(term, x))


def with_events_as(likelihood: Likelihood, counted: Callable[[EventTerm], NodeCounts]) -> Likelihood:
    """With each term of events replaced."""
    terms = [
        (counts := counted(term), counts.observed) if isinstance(term, EventTerm) else (term, own)
        for term, own in likelihood.shares(likelihood.observed)
    ]
    return Likelihood(likelihood.parameters, likelihood.constraints, terms, likelihood.observed.aux)


def _alike(table: Array, weights: Array, most: int) -> list[Index]:
    """Groups of columns. The group with the most weighted scatter is cut at its mean, again and again."""

    def assessed(own: Index) -> tuple[float, Index, Mask]:
        part, mean = table[:, own], table[:, own] @ weights[own] / weights[own].sum()
        scatter = _squares(part, weights[own]) @ weights[own]
        is_low = part[scatter.argmax()] <= mean[scatter.argmax()]
        return float(scatter.sum()) * (0 < is_low.sum() < len(own)), own, is_low

    groups = [assessed(np.arange(len(weights)))]
    while len(groups) < most and groups[-1][0]:
        _, own, is_low = groups.pop()
        groups = sorted([*groups, assessed(own[is_low]), assessed(own[~is_low])], key=lambda group: group[0])
    return [own for _, own, _ in groups]


def _squares(table: Array, weights: Array) -> Array:
    squares: Array = np.square(table - (table @ weights / weights.sum())[:, None])
    return squares
