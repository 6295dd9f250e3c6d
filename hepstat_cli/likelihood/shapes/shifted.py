"""Points with errors on both axes: each has a nuisance parameter for its true position.

−2 ln L = Σ (y − f(x + σₓ·u))²/σ_y² + Σ u². Its minimum over the u is the orthogonal distance, and for a
straight line that of York, Can. J. Phys. 44 (1966) 1079. As the u are ordinary constrained parameters, toys
vary them and posteriors integrate over them.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec.structs import replace

from hepstat_cli.likelihood.parameter_table import Parameter, unit_gaussian
from hepstat_cli.likelihood.shapes.binned import PointTerm
from hepstat_cli.likelihood.shapes.term import Mixture, Scope, ShapeChannel
from hepstat_cli.likelihood.structure import ChannelStructure
from hepstat_cli.likelihood.term import TermData
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.spec.parametric import PointData

# Shapes have derivatives in their arguments and not in x, so those in u are central differences of this step.
# A slope is then right to 2e-7, or better, wherever the function is smooth over the error in x.
_STEP = 1e-3


def shift_parameters(channel: str, data: PointData) -> dict[int, Parameter]:
    """The u of each point that has an error in x, in units of its error upwards."""
    assert data.position_errors
    family, found = data.shift_family(channel), {}
    sides = zip(data.position_errors, data.position_errors_below or data.position_errors, strict=True)
    for cell, (above, below) in enumerate(sides):
        if above:
            parameter = unit_gaussian(f"{family}[{cell}]", np.inf)
            found[cell] = replace(parameter, family=family, sigma_below=below / above)
    return found


class ShiftedPointTerm(PointTerm):
    """The parameter `shifts[k]` moves the point `shifted[k]`."""

    def __init__(self, channel: ShapeChannel, spec: PointData, kept: Mask | bool = True) -> None:
        super().__init__(channel, spec, kept)
        own = shift_parameters(self.name, spec)
        self.shifted = np.array(list(own), dtype=np.intp)
        self.shifts = np.array([self.namespace.numbers[each.name] for each in own.values()], dtype=np.intp)
        self._widths = np.array(spec.position_errors)
        self._columns = np.union1d(self._columns, self.shifts)

    def mixture(self, scope: Scope) -> Mixture:
        u = np.zeros((len(scope.x), self.cells))
        u[:, self.shifted] = scope.x[:, self.shifts]
        centre = self._at(scope, u)
        if not scope.order or not (is_free := ~scope.fixed[self.shifts]).any():
            return centre
        # The mixed derivatives need the neighbours' slopes, but nothing needs their curvature.
        lower = self.scope(scope.x, scope.fixed, scope.order - 1)
        neighbours = self._at(lower, u - _STEP), self._at(lower, u + _STEP)
        return _ShiftedMixture(centre, *neighbours, self.shifted[is_free], self.shifts[is_free])

    def structure(self) -> list[ChannelStructure]:
        (channel,) = super().structure()
        samples = [
            replace(each, parameters=np.append(each.parameters, self.shifts)) for each in channel.samples
        ]
        return [replace(channel, samples=samples)]

    def moved(self, numbers: Index, size: int, channels: Mask, data: TermData) -> tuple[Self, TermData]:
        other, data = super().moved(numbers, size, channels, data)
        other.shifts = numbers[self.shifts]
        return other, data

    def cost(self) -> int:
        return 3 * super().cost() + 4 * self.cells * len(self.shifts)

    def _at(self, scope: Scope, u: Array) -> Mixture:
        positions = {name: x + u * self._widths for name, x in (self.positions or {}).items()}
        arguments = [(each, each.arguments(scope)) for each in self.components]
        shapes = [each.node.density_at(positions, a) for each, a in arguments]
        return Mixture([each.height(scope, a) for each, a in arguments], shapes, len(scope.x))


class _ShiftedMixture(Mixture):
    """With derivatives in the parameters `shifts`, each of which moves one of the `cells`."""

    def __init__(self, centre: Mixture, left: Mixture, right: Mixture, cells: Index, shifts: Index) -> None:
        self.parts, self.size = centre.parts, centre.size
        self._centre, self._left, self._right, self._cells, self._shifts = centre, left, right, cells, shifts

    def jacobian(self, columns: Index, only: Sequence[int] | None = None) -> Array:
        places, others = self._places(columns)
        jacobian = np.zeros((self.size[0], len(columns), self.size[1]))
        jacobian[:, others] = self._centre.jacobian(columns[others], only)
        steps = np.subtract(self._right.each(), self._left.each())[
            slice(None) if only is None else list(only)
        ]
        jacobian[:, places, self._cells] = steps.sum(axis=0)[:, self._cells] / (2 * _STEP)
        return jacobian

    def curvature(self, columns: Index, weights: Array) -> Array:
        places, others = self._places(columns)
        matrix = np.zeros((self.size[0], len(columns), len(columns)))
        matrix[:, others[:, None], others] = self._centre.curvature(columns[others], weights)
        bend = (self._right.value() - 2 * self._centre.value() + self._left.value()) / _STEP**2
        matrix[:, places, places] = (weights * bend)[:, self._cells]
        change = (self._right.jacobian(columns[others]) - self._left.jacobian(columns[others])) / (2 * _STEP)
        mixed = (weights[:, None] * change)[..., self._cells]
        matrix[:, others[:, None], places] = matrix[:, places, others[:, None]] = mixed
        return matrix

    def _places(self, columns: Index) -> tuple[Index, Index]:
        """Where the shifts are among the rising `columns`, and where the other parameters are."""
        return np.searchsorted(columns, self._shifts), np.flatnonzero(~np.isin(columns, self._shifts))
