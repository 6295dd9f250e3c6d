"""Shapes that the user supplies: a histogram or a formula."""

import copy
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.shapes.nodes.base import Leaf, ShapeArguments, ShapeNode, only_observable
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Windows, panels
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual, linear
from hepstat_cli.spec.parametric import Shape
from hepstat_cli.syntax.formula import Formula

# The first and the greatest number of panels along each observable, for a formula of so many.
_PANELS = {1: (32, 4096), 2: (8, 64), 3: (2, 16)}
_MOST_PROBES = 1024


class Template(Leaf):
    """A histogram: flat within each of its bins, and 0 outside them."""

    def __init__(self, shape: Shape, windows: Windows) -> None:
        super().__init__(shape, windows)
        if shape.template is None:
            raise InputError("a template shape needs its histogram, as in 'template(mc.root:signal)'")
        self._edges, contents = np.array(shape.template.edges), np.array(shape.template.contents)
        if not len(contents) or len(self._edges) != len(contents) + 1 or not (np.diff(self._edges) > 0).all():
            raise InputError("a template needs rising edges, one more than it has bins")
        self._heights = np.pad(contents / np.diff(self._edges), 1)

    def density(self, x: Array, a: ShapeArguments) -> Any:
        # The upper edge belongs to the last bin, and so does the end of the window.
        top = min(self._edges[-1], self.high)
        inside = np.where(x == top, np.nextafter(top, -np.inf), x)
        return self._heights[np.searchsorted(self._edges, inside, side="right")]

    def knots(self, a: ShapeArguments) -> Array:
        return self._edges[None]


class FormulaShape(ShapeNode):
    """A formula of up to three observables. Its other names are its arguments."""

    def __init__(self, shape: Shape, windows: Windows) -> None:
        if shape.formula is None:
            raise InputError("a formula shape needs its formula, as in 'formula(exp(a*x + b*x^2))'")
        self._formula = Formula(shape.formula)
        used = [name for name in windows if name in self._formula.names] or [only_observable(shape, windows)]
        if len(used) not in _PANELS:
            raise InputError("a formula takes at most three observables", "write it as a product")
        super().__init__(shape, {name: windows[name] for name in used})
        self.roles = tuple(name for name in self._formula.names if name not in windows)
        self.extra_nodes = 600 if len(used) == 1 else 20_000
        # Nothing is known of where the formula changes quickly, so `refined` doubles this until it suffices.
        self._panels = _PANELS[len(used)][0]

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        density = self._formula({**x, **a}) * np.ones(x[next(iter(self.windows))].shape)
        if isinstance(density, Dual) and np.isnan(sum(np.sum(each) for each in density.first.values())):
            # Below the threshold of sqrt(max(x − t, 0)), the chain rule gives ∞·0 where the slope is 0.
            return linear(
                lambda each: np.where(np.isnan(each) & np.isfinite(density.value), 0.0, each), density
            )
        return density

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        own, bins = self, min(len(edges[name]) - 1 for name in self.windows)
        if len(self.windows) > 2 and bins >= 2 * self._panels:
            # The nodes of three axes multiply. Bins that are finer than the panels need fewer.
            own = copy.copy(self)
            own.nodes_per_piece = 2 if bins >= 4 * self._panels else 3
        return ShapeNode.integrals_in(own, edges, a)

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return True

    @property
    def probe_count(self) -> int:
        if len(self.windows) > 2:
            return super().probe_count
        return max(super().probe_count, min(4 * self._panels, _MOST_PROBES) + 1)

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        low, high = self.windows[name]
        if len(self.windows) > 2:
            return panels(low, high, self._panels)
        # Thresholds and square roots sit at the ends of a window.
        steps = (high - low) / self._panels * 0.25 ** np.arange(1, 9)[None]
        return np.concatenate([panels(low, high, self._panels), low + steps, high - steps], axis=1)

    def coarser(self, panels: int) -> ShapeNode:
        other = copy.copy(self)
        other._panels = min(self._panels, max(panels, _PANELS[len(self.windows)][0]))
        other.extra_nodes = self.extra_nodes * other._panels // self._panels
        return other

    def refined(self, a: ShapeArguments) -> ShapeNode:
        versions = [self]
        while versions[-1]._panels < _PANELS[len(self.windows)][1]:
            versions.append(copy.copy(versions[-1]))
            versions[-1]._panels *= 2
            versions[-1].extra_nodes *= 2
            # In three observables, the finest rule is too dear to try without need.
            if len(self.windows) > 2 and abs(versions[-2].area(a) / versions[-1].area(a) - 1) < 1e-7:
                return versions[-2]
        areas = np.array([each.area(a).item() for each in versions])
        # A step in a formula converges slowly; the finest rule is then as good as any.
        wrong = np.flatnonzero(np.abs(areas - areas[-1]) > 1e-9 * abs(areas[-1]))
        return versions[int(wrong.max(initial=-1)) + 1]
