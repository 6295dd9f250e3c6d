"""Unbinned events with conditional columns. The likelihood is that of the observables, given the columns.

The columns are taken to be distributed alike in all components. Toys and Asimov data reuse the observed ones.
"""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from hepstat_cli.errors import InputError, listed, located, option
from hepstat_cli.likelihood import Parameters
from hepstat_cli.likelihood.shapes.conditional import ConditionalContribution, ConditionalShape
from hepstat_cli.likelihood.shapes.conditions import Conditions
from hepstat_cli.likelihood.shapes.events import EventTerm
from hepstat_cli.likelihood.shapes.gaps import outside_gaps, without_gaps
from hepstat_cli.likelihood.shapes.quadrature import ByObservable
from hepstat_cli.likelihood.shapes.sampler import Sampler, mixed, thinned
from hepstat_cli.likelihood.shapes.term import (
    YIELD,
    Contribution,
    Namespace,
    Scope,
    ShapeChannel,
    parameters_in,
)
from hepstat_cli.likelihood.term import TermData
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.spec.parametric import EventData
from hepstat_cli.syntax.formula import Formula


class ConditionalEventTerm(EventTerm):
    """Its data have the columns between the observables and the weights."""

    def __init__(
        self, channel: ShapeChannel, spec: EventData, narrowest: Mapping[str, float], conditions: Conditions
    ) -> None:
        self.conditions = conditions
        super().__init__(channel, spec, narrowest, {k: float(v[0, 0]) for k, v in conditions.means.items()})

    def cost(self) -> int:
        # Each event needs its own area too.
        return 3 * super().cost()

    def _quadrature(self, x: Array, edges: ByObservable) -> TermData:
        scope, (nodes, lengths) = self.scope(x), self._rule(x, edges)
        shares, means = self.conditions.shares, self.conditions.means
        weights = np.empty((len(x), len(shares), lengths.shape[1]))
        for k, share in enumerate(shares):
            places = {**nodes, **{name: each[:, k, None] for name, each in means.items()}}
            intensity = without_gaps(self.gaps, nodes, reduce(np.add, self._intensities(scope, places)))
            weights[:, k] = np.maximum(intensity, 0) * (share * lengths)
        values = (*(each[:, None] for each in nodes.values()), *(each[..., None] for each in means.values()))
        return tuple(np.broadcast_to(each, weights.shape).reshape(len(x), -1) for each in (*values, weights))

    def _component_sampler(self, component: Contribution, scope: Scope) -> Sampler:
        node, a = component.node, component.arguments(scope)

        def draw(count: int, rng: "np.random.Generator") -> ByObservable:
            if not count:
                return dict.fromkeys(self.padding, np.empty(0))
            columns = self.conditions.drawn(count, rng)
            if isinstance(node, ConditionalShape):
                return {**node.drawn(columns, a, rng), **columns}
            return {**outside_gaps(node.sampler(a), self.gaps)(count, rng), **columns}

        # A conditional shape knows its gaps, but not what is masked.
        return draw if component.has_plain_yield else outside_gaps(draw, self.gaps)

    def _sampler(self, x: Array) -> tuple[float, Sampler]:
        scope = self.scope(x[None])
        yields = np.array([each.fitted_events(scope).item() for each in self.components])

        positive = mixed(np.maximum(yields, 0), [self._component_sampler(c, scope) for c in self.components])
        if yields.min() >= 0:
            return yields.sum(), positive

        def is_kept(events: ByObservable, rng: "np.random.Generator") -> Mask:
            """A negative yield takes its share of the events away."""
            parts = np.concatenate(self._intensities(scope, {k: each[None] for k, each in events.items()}))
            kept: Mask = rng.random(parts.shape[1]) * parts[yields > 0].sum(axis=0) < parts.sum(axis=0)
            return kept

        return max(yields.sum(), 0.0), thinned(positive, is_kept)

    def _intensities(self, scope: Scope, x: ByObservable) -> list[Array]:
        pairs = ((each, each.arguments(scope)) for each in self.components)
        return [each.height(scope, a) * each.node.density_at(x, a) for each, a in pairs]


def conditioned(
    component: Contribution,
    derived: Mapping[str, Formula],
    names: Mapping[str, float],
    own: Conditions | None,
) -> Contribution:
    """Normalised event by event, if it uses any of the model's columns. `own` are its channel's."""
    uses = {
        role: [name for name in parameters_in(formula, derived) if name in names]
        for role, formula in component.formulas.items()
    }
    if not (used := {name for each in uses.values() for name in each}):
        return component
    with located(f"{component.name} shape"):
        if own is None or used - own.columns.keys():
            raise InputError(f"it uses {listed(sorted(used))}, which only other channels have as columns")
        if not component.has_plain_yield:
            raise InputError(f"it uses {listed(sorted(used))}, so its yield cannot follow from an integral")
        if uses.get(YIELD):
            raise InputError(
                f"a yield cannot depend on {uses[YIELD][0]}, which is not fitted", "make channels of it"
            )
        return ConditionalContribution(component, uses, own)


def check_columns(component: Contribution, namespace: Namespace, parameters: Parameters) -> None:
    """Refuse an event in which an argument, such as a resolution, is out of range whatever the fit finds."""
    if not isinstance(node := component.node, ConditionalShape):
        return
    for role, names in node.uses.items():
        if not names:
            continue
        formula, least = component.formulas[role], node.above.get(role, -np.inf)
        scope, at_zero = (Scope(namespace, parameters.start[None]) for _ in range(2))
        scope.update({name: node.conditions.columns[name][None] for name in names})
        at_zero.update({name: np.zeros((1, 1)) for name in names})
        # The sign of a multiple of a column does not hang on a guess.
        if parameters.guessed[namespace.behind([formula])].any() and at_zero.evaluate(formula).any():
            continue
        if len(bad := np.flatnonzero(~(scope.evaluate(formula) > least))):
            found = " and ".join(f"{name} = {node.conditions.columns[name][bad[0]]:g}" for name in names)
            need = f"above {least:g}" if role in node.above else "a number"
            cause = f"{role.rpartition('.')[2]} must be {need}, but is not in {len(bad):,} of the events"
            advice = f"the first has {found}; leave them out with {option('cut')}"
            raise InputError(cause, advice, f"{component.name} shape")
