"""Setting a component's yield or a shape's argument, by way of the parameter that drives it."""

from functools import cached_property

import numpy as np

from hepstat_cli.likelihood import Likelihood, Parameters
from hepstat_cli.likelihood.shapes.binned import CountTerm
from hepstat_cli.likelihood.shapes.events import EventTerm
from hepstat_cli.likelihood.shapes.nodes.base import Peak, ShapeArguments
from hepstat_cli.likelihood.shapes.term import Contribution, ShapeTerm
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.spec.parametric import Shape


class Controls:
    """One component of a likelihood's term number `place`. `drivers` has the parameter behind each role."""

    def __init__(self, place: int, term: ShapeTerm, component: Contribution) -> None:
        self.place, self.term, self.component = place, term, component
        self.drivers = {role: term.namespace.numbers[name] for role, name in component.drivers.items()}

    @cached_property
    def columns(self) -> Index:
        """The parameters that the component depends on."""
        return self.behind(*self.component.formulas)

    @classmethod
    def of(cls, likelihood: Likelihood) -> list["Controls"]:
        """Those of every component that has a shape."""
        terms = ((k, term) for k, term in enumerate(likelihood.terms) if isinstance(term, ShapeTerm))
        return [cls(k, term, component) for k, term in terms for component in term.components]

    def behind(self, *roles: str) -> Index:
        """The parameters that some roles depend on."""
        return self.term.namespace.behind(self.component.formulas[role] for role in roles)

    def arguments(self, x: Array) -> ShapeArguments:
        """Those of the shape at the points `x`."""
        return self.component.arguments(self.term.scope(x))

    def is_free(self, role: str, held: Mask) -> bool:
        """Whether a free parameter sets the role."""
        return role in self.drivers and not held[self.drivers[role]]

    def is_present(self, x: Array) -> bool:
        """Whether the component has any events at the point `x` (P,)."""
        events = self.component.events
        return events is not None and bool(self.term.scope(x[None]).evaluate(events).item() != 0)

    def movable_peaks(self, held: Mask) -> list[Peak]:
        """The shape's peaks whose place or width is free."""
        peaks = self.component.node.peaks()
        return [p for p in peaks if any(self.is_free(role, held) for role in (p.location, *p.widths))]

    def ranged(self, bounds: Parameters, held: Mask) -> Index:
        """The free parameters of finite range in a formula or an endpoint, which may have several minima."""
        node, formulas = self.component.node, self.component.shape_formulas
        plain = (
            role for role, each in formulas.items() if each.text.strip("`") in self.term.namespace.numbers
        )
        beside = _beside_formulas(node.shape)
        roles = formulas.keys() - (
            {role for role in plain if not role.startswith(beside)} - node.endpoints.keys()
        )
        # Peaks have a search of their own.
        roles -= {role for peak in node.peaks() for role in (peak.location, *peak.widths, *peak.tails)}
        numbers = self.term.namespace.numbers
        fenced = [numbers[name] for name in self.term.namespace.fenced if name in numbers]
        searched = np.setdiff1d(self.behind(*roles - set(node.blurs)), fenced)
        found: Index = np.union1d(searched, self.behind(*node.frequencies))
        return found[~held[found] & np.isfinite(bounds.upper - bounds.lower)[found]]

    def place_and_width(self, peak: Peak, x: Array) -> tuple[Array, Array]:
        """Those of a peak at the points `x`, each (rows,)."""
        a = self.arguments(x)
        place, width = (np.broadcast_to(v, (len(x), 1))[:, 0] for v in (a[peak.location], peak.resolution(a)))
        return place, width

    def setting(self, bounds: Parameters, x: Array, held: Mask, role: str, target: Array | float) -> Array:
        """The points `x`, changed so that a role has the `target` value, if a free parameter sets it."""
        if not self.is_free(role, held):
            return x
        x, number, formula = x.copy(), self.drivers[role], self.component.formulas[role]
        if formula.text.strip("`") == self.component.drivers[role]:
            x[:, number] = target
        else:
            # Newton steps on the formula.
            for _ in range(4):
                now = Dual.of(self.term.scope(x, np.arange(x.shape[1]) != number, 1).evaluate(formula))
                step = ((np.reshape(target, (-1, 1)) - now.value) / now.first.get(number, 0.0))[:, 0]
                x[:, number] += np.where(np.isfinite(step), step, 0.0)
        x[:, number] = np.clip(x[:, number], bounds.lower[number], bounds.upper[number])
        return x


def _beside_formulas(shape: Shape) -> tuple[str, ...]:
    """How the roles of a shape with a formula begin. The members of an envelope each count apart."""
    members = (
        {f"parts[{k}].": each for k, each in enumerate(shape.parts)}
        if shape.kind == "envelope"
        else {"": shape}
    )
    return tuple(start for start, member in members.items() if any(each.formula for each in member.walk()))


def unmeasured(likelihood: Likelihood) -> Mask:
    """The parameters that only shape channels without events. The observed data say nothing of them."""
    idle, used = np.zeros((2, len(likelihood.parameters)), dtype=bool)
    used[likelihood.constraints.index] = True
    for term, data in likelihood.shares(likelihood.observed):
        if isinstance(term, CountTerm | EventTerm) and not data[-1].any():
            idle[term.columns(likelihood.parameters.fixed)] = True
            used[term.namespace.behind(each.events for each in term.components if each.events)] = True
        else:
            used[np.concatenate([channel.parameters for channel in term.structure()])] = True
    return idle & ~used
