"""The shape behind discrete profiling: one of several, chosen by a whole number."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.shapes.nodes.base import Guess, Outline, ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.nodes.branches import Branch, MakeNode, Sum
from hepstat_cli.likelihood.shapes.quadrature import Windows
from hepstat_cli.numerics.dual import select, value_of
from hepstat_cli.spec.parametric import Shape

MEMBER = "weights[0]"


class EnvelopeShape(Sum):
    """The part whose number, from 0, is the shape's one weight. Each is normalised over the window."""

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        Branch.__init__(self, shape, windows, [make(part, windows) for part in shape.parts])
        if len(shape.weights) != 1 or any(part.windows != self.windows for part in self.parts):
            raise InputError("an envelope needs members of the same observables, and the number of one")
        self._weights, self._has_fractions = (MEMBER,), True
        self.roles += self._weights

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        return Branch.guesses(self, outlines, a)

    def may_be_negative(self, a: ShapeArguments) -> bool:
        parts = zip(self._shares(a), self.with_arguments(a), strict=True)
        return any(share.any() and part.may_be_negative(own) for share, (part, own) in parts)

    def negative_minima(self, a: ShapeArguments) -> list[Any]:
        return [
            dip if share.all() else select(share > 0, dip, 0.0)
            for share, (part, own) in zip(self._shares(a), self.with_arguments(a), strict=True)
            for dip in (part.negative_minima(own) if share.any() else ())
        ]

    def _shares(self, a: ShapeArguments) -> list[Any]:
        member = np.rint(value_of(a[MEMBER]))
        return a.once("shares", lambda: [(member == k).astype(float) for k in range(len(self.parts))])

    def _weighted(self, a: ShapeArguments, measure: Callable[[ShapeNode, ShapeArguments], Any]) -> Any:
        # Members that no row has chosen cost nothing.
        parts = zip(self._shares(a), self.with_arguments(a), strict=True)
        chosen = [(share, part, own) for share, (part, own) in parts if share.any()]
        factors = a.once("factors", lambda: [share / part.area(own) for share, part, own in chosen])
        return reduce(operator.add, (f * measure(*each[1:]) for f, each in zip(factors, chosen, strict=True)))
