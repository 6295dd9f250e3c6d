"""One state's share of a pdf that is normalised over a category too, such as the flavour tag of a decay."""

from collections.abc import Callable
from typing import Any

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.shapes.nodes.base import Peak, ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.nodes.branches import MakeNode, Sum, part_arguments
from hepstat_cli.likelihood.shapes.quadrature import Windows
from hepstat_cli.likelihood.shapes.sampler import Sampler
from hepstat_cli.spec.parametric import Shape


class StateShare(Sum):
    """w₀·f₀ / Σ wₖ·∫fₖ, with a part for each state. With one part, it is that part normalised."""

    least_parts = 1

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        super().__init__(shape, windows, make)
        if self._has_fractions:
            raise InputError("a share needs a weight for each part")

    def area(self, a: ShapeArguments) -> Any:
        return self._weighted(a, lambda part, own: part.area(own))

    def sampler(self, a: ShapeArguments) -> Sampler:
        return self.parts[0].sampler(part_arguments(0, a))

    def peaks(self) -> list[Peak]:
        return [self.peak_of(0, each) for each in self.parts[0].peaks()]

    def _weighted(self, a: ShapeArguments, measure: Callable[[ShapeNode, ShapeArguments], Any]) -> Any:
        weights, parts = self.shares(a), self.with_arguments(a)
        areas = (weight * part.area(own) for weight, (part, own) in zip(weights, parts, strict=True))
        return a.once("factor", lambda: weights[0] / sum(areas)) * measure(
            self.parts[0], part_arguments(0, a)
        )
