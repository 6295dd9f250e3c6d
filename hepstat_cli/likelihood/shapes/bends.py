"""The second derivatives of a binned shape's means, kept for steps along curved valleys."""

from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.shapes.term import Mixture
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.numerics.hessian import Block


class MixtureBend(Struct, frozen=True):
    """A `Bend` of means with a `jacobian` (rows, columns, cells) and a `weight` (rows, cells)."""

    mixture: Mixture
    columns: Index
    jacobian: Array
    weight: Array

    def force(self, step: Array) -> Array:
        moves = dict(zip(self.columns.tolist(), step[:, self.columns].T[..., None], strict=True))
        bending = np.zeros(self.mixture.size)
        for factor, shape in self.mixture.parts:
            (f1, f2), (s1, s2) = _along(factor, moves), _along(shape, moves)
            bending += f2 * shape.value + 2 * f1 * s1 + factor.value * s2
        force = np.zeros(step.shape)
        force[:, self.columns] = np.vecdot(self.jacobian, (self.weight * bending)[:, None])
        return force

    def curvature(self, step: Array) -> Block:
        change = (step[:, None, self.columns] @ self.jacobian)[:, 0]
        return Block(self.columns, self.mixture.curvature(self.columns, self.weight * change))


def _along(number: Dual, moves: dict[int, Array]) -> tuple[Any, Any]:
    """The first and second derivative along a step."""
    first = sum(term * moves[i] for i, term in number.first.items())
    return first, sum(term * ((2 - (i == j)) * moves[i] * moves[j]) for (i, j), term in number.second.items())
