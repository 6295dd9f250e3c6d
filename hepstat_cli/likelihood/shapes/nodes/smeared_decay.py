"""A decay convolved with a Gaussian, or with a sum of Gaussians, in closed form.

With z = (x − mean)/σ and g = Γ·σ, the exponential exp(−Γ·t) becomes K = exp(g²/2 − g·z)·Φ(z − g), and its
integral over x is (Φ(z) − K)/Γ. Both hold for the complex rates of mixing too.
"""

import math
from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from hepstat_cli.likelihood.shapes.nodes.base import ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.nodes.branches import MakeNode, Sum, part_arguments
from hepstat_cli.likelihood.shapes.nodes.convolution import Convolution
from hepstat_cli.likelihood.shapes.nodes.decay import DECAYS, Decay
from hepstat_cli.likelihood.shapes.nodes.peaks import normal_tail
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Windows, differences, side_by_side
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual, linear, of_two, value_of
from hepstat_cli.numerics.special import erfcx
from hepstat_cli.spec.parametric import Shape

# Beyond this many standard deviations, Φ is 1 in double precision.
_REACH = 8.5
# Partial fractions have a pole where two rates are equal, as starting values often are.
_APART = 1 + 1e-6
_KNOTS = np.array([-7, -5.5, -4, -2.6, -1.3, 0, 1.3, 2.6, 4, 5.5])


class SmearedDecay(Convolution):
    """Its parts are those of a numerical convolution, but it needs no grid."""

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        super().__init__(shape, windows, make)
        assert isinstance(self.parts[0], Decay)
        self._decay, self.extra_nodes, self.gridded = self.parts[0], 0, ()

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        terms = (_scaled(t.factor, _smeared(t.pull(x[self._name]), t.g)) for t in self._terms(a))
        return reduce(add, terms)

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        def integrals(term: _SmearedTerm) -> Any:
            small, step = term.primitive(edges[self._name])
            return _scaled(term.span, linear(differences, small) + differences(step))

        return reduce(add, map(integrals, self._terms(a)))

    def area(self, a: ShapeArguments) -> Any:
        # Each end by itself: with a row for each event, that is much faster than arrays of two columns.
        def area(term: _SmearedTerm) -> Any:
            (low, below), (high, above) = map(term.primitive, self.windows[self._name])
            return _scaled(term.span, high - low + (above - below))

        return reduce(add, map(area, self._terms(a)))

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        gaussians = list(_gaussians(self.parts[1], part_arguments(1, a)))
        cores = [each.mean + each.sigma * _KNOTS for each in gaussians]
        tails = [tail.knots(own) for each in gaussians for tail, own in each.tails]
        centre = cores[0].mean(1, keepdims=True)
        return side_by_side(
            [*(each + centre for each in (self._decay.knots(part_arguments(0, a)), *tails)), *cores]
        )

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return any(part.may_be_negative(own) for part, own in self.with_arguments(a))

    def refined(self, a: ShapeArguments) -> Self:
        return self

    def _terms(self, a: ShapeArguments) -> list["_SmearedTerm"]:
        def terms() -> Iterator[_SmearedTerm]:
            for each in _gaussians(self.parts[1], part_arguments(1, a)):
                found = self._decay.exponentials(part_arguments(0, a))
                for tail, own in each.tails:
                    found = [
                        term for one in found for term in _with_tail(*one, tail.sides[0], 1 / own["tau"])
                    ]
                yield from (_SmearedTerm(each.share, each.mean, each.sigma, *one) for one in found)

        return a.once("terms", lambda: list(terms()))


class _SmearedTerm:
    """One of the decay's exponentials, convolved with one Gaussian."""

    def __init__(self, share: Any, mean: Any, sigma: Any, side: int, c: Any, rate: Any) -> None:
        self.factor, self.g, self._mean, self._unit = share * c, rate * sigma, mean, side / sigma
        # What turns a difference of `primitive` into an integral.
        self.span = side * self.factor / rate

    def pull(self, x: Array | float) -> Any:
        """z, mirrored for a decay towards negative x."""
        return (x - self._mean) * self._unit

    def primitive(self, x: Array | float) -> tuple[Any, Array]:
        """Φ(z) − K, as a small part and a step from 0 to 1, so that far bins keep their digits."""
        z = self.pull(x)
        return normal_tail(z) - _smeared(z, self.g), (value_of(z) > 0) * 1.0


def has_closed_form(shape: Shape) -> bool:
    """Whether a convolution is that of a decay with Gaussians alone, which may have an exponential tail."""

    def is_gaussian(part: Shape) -> bool:
        if part.kind == "convolution":
            return [each.kind for each in part.parts] in (["decay", "gauss"], ["flipped_decay", "gauss"])
        return part.kind == "gauss" or (part.kind == "sum" and all(map(is_gaussian, part.parts)))

    return len(shape.parts) == 2 and shape.parts[0].kind in DECAYS and is_gaussian(shape.parts[1])


class _GaussianPart(NamedTuple):
    share: Any
    mean: Any
    sigma: Any
    # The decay that it is convolved with, if any, and that one's arguments.
    tails: tuple[tuple[Decay, ShapeArguments], ...] = ()


def _gaussians(resolution: ShapeNode, a: ShapeArguments, share: Any = 1.0) -> Iterator[_GaussianPart]:
    if isinstance(resolution, Sum):
        for own_share, (part, own) in zip(resolution.shares(a), resolution.with_arguments(a), strict=True):
            yield from _gaussians(part, own, share * own_share)
    elif isinstance(resolution, SmearedDecay):
        core, tail = part_arguments(1, a), (resolution._decay, part_arguments(0, a))
        yield _GaussianPart(share, core["mean"], core["sigma"], (tail,))
    else:
        yield _GaussianPart(share, a["mean"], a["sigma"])


def _with_tail(side: int, c: Any, rate: Any, tail_side: int, tail_rate: Any) -> list[tuple[int, Any, Any]]:
    """An exponential convolved with a normalised one, in partial fractions."""
    sign, tail_rate = side * tail_side, tail_rate * _APART
    share = c * tail_rate / (tail_rate - sign * rate)
    return [(side, share, rate), (tail_side, -sign * share, tail_rate)]


def _scaled(factor: Any, number: Any) -> Any:
    """The real part of their product."""
    product = number if isinstance(factor, float) and factor == 1 else factor * number
    return linear(np.real, product) if np.iscomplexobj(value_of(product)) else product


def _smeared(pull: Any, rate: Any) -> Any:
    """K, as a function of z and g."""
    z, g = value_of(pull), value_of(rate)
    lag, bell = g - z, np.exp(-0.5 * z * z)
    # Φ is written with its smaller tail, so that no huge factor meets a tiny one.
    is_late = lag.real < 0
    value = np.exp(np.where(is_late, g * (0.5 * g - z), -np.inf))
    if not (lag.real < -_REACH - np.abs(g.imag)).all():
        sign = np.where(is_late, -1.0, 1.0)
        value += 0.5 * sign * bell * erfcx(math.sqrt(0.5) * sign * lag)
    if not isinstance(pull, Dual) and not isinstance(rate, Dual):
        return value
    bell /= math.sqrt(2 * math.pi)
    by_z, by_g = bell - g * value, lag * value - bell
    return of_two(
        pull, rate, value, (by_z, by_g), lambda: (-g * by_z - z * bell, -value - g * by_g, value + lag * by_g)
    )
