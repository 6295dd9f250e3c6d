"""Vertical interpolation between shapes, as a datacard's `shape` and `shapeN` lines ask for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.shapes.nodes.base import Guess, Outline, ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.nodes.branches import Branch, MakeNode, Sum
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Windows
from hepstat_cli.likelihood.shapes.sampler import Sampler
from hepstat_cli.numerics.dual import select, value_of
from hepstat_cli.spec.parametric import Shape


class MorphedSum(Sum):
    """f + Σ wₖ·(fₖ − f), cut off at zero, where f is the last part. Each part is normalised first.

    A "log_morph" is f·Π (fₖ/f)^wₖ, in which a ratio counts as 1 unless both its sides are positive.
    """

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        super().__init__(shape, windows, make)
        if not self._has_fractions:
            raise InputError("a morph needs a weight for each part but the last")

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        if self.shape.kind == "morph":
            density = super().density_at(x, a)
        else:
            *varied, density = (
                part.density_at(x, own) / part.area(own) for part, own in self.with_arguments(a)
            )
            exponent: Any = 0.0
            for weight, each in zip(self.shares(a), varied, strict=False):
                is_valid = (value_of(each) > 0) & (value_of(density) > 0)
                exponent = exponent + weight * np.log(select(is_valid, each / density, 1.0))
            density = density * np.exp(exponent)
        return select(value_of(density) > 0, density, 0.0)

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        return ShapeNode.integrals_in(self, edges, a)

    def area(self, a: ShapeArguments) -> Any:
        return ShapeNode.area(self, a)

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return False

    def sampler(self, a: ShapeArguments) -> Sampler:
        return ShapeNode.sampler(self, a)

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        return Branch.guesses(self, outlines, a)
