"""A shape that is stored as a table: polynomial pieces, in rows among which its arguments choose."""

import math
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.shapes.nodes.base import Leaf, ShapeArguments
from hepstat_cli.likelihood.shapes.quadrature import Pieces, Windows
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.numerics.dual import value_of
from hepstat_cli.spec.parametric import Shape


class Spline(Leaf):
    """Σ cₖ·uᵏ in each piece, across which u runs from 0 to 1. It is 0 beyond the table, on any axis."""

    orders = range(10)

    def __init__(self, shape: Shape, windows: Windows) -> None:
        super().__init__(shape, windows)
        if shape.template is None:
            raise InputError("a spline needs its table")
        *self._row_edges, self._edges = axes = list(
            map(np.array, [*shape.template.rows, shape.template.edges])
        )
        size = [*(len(each) - 1 for each in axes), 1 + (shape.order or 0)]
        is_rising = all(len(each) > 1 and (np.diff(each) > 0).all() for each in axes)
        if not is_rising or len(shape.template.contents) != math.prod(size):
            raise InputError("a spline needs rising edges, and the coefficients of each piece")
        table = np.pad(np.reshape(shape.template.contents, size), [(1, 1)] * len(axes) + [(0, 0)])
        self._table = table.reshape(-1, *table.shape[-2:])
        self.roles = self.constants = tuple(f"row{k}" for k in range(len(self._row_edges)))
        self._integrated: dict[bytes, Array] = {}

    def density(self, x: Array, a: ShapeArguments) -> Any:
        return self._in_rows(self._rows(a), x)

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        if (key := edges.tobytes()) not in self._integrated:
            pieces, order = Pieces({"x": edges}, {"x": self._edges[None]}), self._table.shape[2] // 2 + 1
            nodes, weights = pieces.rule(order)
            every = self._in_rows(np.arange(len(self._table))[:, None], nodes["x"])
            self._integrated[key] = pieces.in_bins(every * weights, order)
        return self._integrated[key][self._rows(a)[:, 0]]

    def knots(self, a: ShapeArguments) -> Array:
        knots: Array = self._edges[None]
        return knots

    def _rows(self, a: ShapeArguments) -> Index:
        rows = np.zeros((1, 1), dtype=np.intp)
        for role, edges in zip(self.roles, self._row_edges, strict=True):
            rows = rows * (len(edges) + 1) + _padded_bin(edges, value_of(a[role]))
        return rows

    def _in_rows(self, rows: Index, x: Array) -> Array:
        piece = _padded_bin(self._edges, x)
        inner = np.clip(piece - 1, 0, len(self._edges) - 2)
        u, total = (x - self._edges[inner]) / np.diff(self._edges)[inner], np.zeros(1)
        for coefficients in np.moveaxis(self._table, 2, 0)[::-1]:
            total = total * u + coefficients[rows, piece]
        return total


def _padded_bin(edges: Array, x: Array) -> Index:
    """0 below the edges, and 1 in the first bin. The upper edge belongs to the last bin."""
    bins: Index = np.searchsorted(edges, x, side="right") - (x == edges[-1])
    return bins
