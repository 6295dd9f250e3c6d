"""Symmetric matrices that are a diagonal plus a few products of vectors.

The Hessian of a model with many more parameters than bins and samples is one. With each parameter in units of
its diagonal element, it is the identity outside the span of those vectors. So solving it, testing it for
positivity and inverting it take one small dense matrix, and time in proportion to the number of parameters.
Shapes below use n rows of the batch, R products and G parameters.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from hepstat_cli.numerics.arrays import Array, Index

# Vectors (n, R, G) that stand for leftᵀ·right. Either may leave out zeros at its end.
OuterProducts = tuple[Array, Array]
# Up to so many parameters, a dense matrix is always the quicker form.
FEW_COLUMNS = 100
# A diagonal element below this share of the whole element is no unit for its parameter, as for a free one.
_SLIGHT = 1e-6
# One that is this many times the rest holds its parameter still, whatever the others do.
_OVERWHELMING = 1e20


class LowRank(Struct, dict=True, eq=False):
    """diag(`diagonal`) + leftᵀ·right + rightᵀ·left."""

    diagonal: Array
    left: Array
    right: Array

    @classmethod
    def of(cls, diagonal: Array, products: list[OuterProducts]) -> "LowRank":
        """The same as `dense`, in factors."""
        sides = ([(each[k], slice(each[k].shape[2])) for each in products] for k in (0, 1))
        return cls(diagonal, *(stacked(diagonal.shape, side) for side in sides))

    def take(self, rows: Index) -> "LowRank":
        """Some rows of the batch."""
        return LowRank(self.diagonal[rows], self.left[rows], self.right[rows])

    @cached_property
    def matrix(self) -> Array:
        """(n, G, G) in full."""
        return dense(self.diagonal, [(self.left, self.right)])

    def elements_on_diagonal(self) -> Array:
        """(n, G)."""
        elements: Array = self.diagonal + 2 * np.einsum("nrg,nrg->ng", self.left, self.right)
        return elements


def stacked(shape: tuple[int, ...], parts: Sequence[tuple[Array, Index | slice]]) -> Array:
    """Vectors (n, R, G), for the `shape` (n, G), from `parts` that each have some of the columns."""
    whole, first = np.zeros((shape[0], sum(part.shape[1] for part, _ in parts), shape[1])), 0
    for part, columns in parts:
        whole[:, first : (first := first + part.shape[1]), columns] = part
    return whole


def dense(diagonal: Array, products: Iterable[OuterProducts]) -> Array:
    """diag(`diagonal`) plus each product and its transpose, (n, G, G)."""
    count, size = diagonal.shape
    half = np.zeros((count, size, size))
    for left, right in products:
        half[:, : left.shape[2], : right.shape[2]] += left.mT @ right
    matrix = half + half.mT
    matrix.reshape(count, -1)[:, :: size + 1] += diagonal
    return matrix


class Subspace:
    """The directions along which diag(`diagonal`) plus products is not the identity, and its `matrix` there.

    The first of the `vectors` are squared, each with its one of the `signs`. The rest are the `left` and then
    the `right` of a `LowRank`. `scale` is the size of each diagonal element, without what holds a parameter.
    The coordinates of `matrix` are the `orthonormal` directions, and then the parameters that are `alone`,
    as they have no `units`.
    """

    def __init__(self, diagonal: Array, vectors: Array, signs: Array, scale: Array) -> None:
        self._diagonal, self._vectors = diagonal, vectors
        pairs = np.arange(len(signs), vectors.shape[1]).reshape(2, -1)
        self._partners = np.concatenate([np.arange(len(signs)), *pairs[::-1]])
        self._signs = np.append(signs, np.ones(pairs.size))[:, None]
        is_slight = (diagonal <= _SLIGHT * scale).any(axis=0)
        self._is_still = (diagonal > _OVERWHELMING * scale) & ~is_slight
        self.units = np.where(is_slight | self._is_still, np.inf, diagonal) ** -0.5
        self.alone = np.flatnonzero(is_slight)
        orthonormal, triangle = np.linalg.qr((vectors * self.units[:, None]).mT)
        self.orthonormal: Array = orthonormal
        inside = np.concatenate([triangle.mT, vectors[..., self.alone]], axis=2)
        self.matrix = inside.mT @ (self._signs * inside[:, self._partners])
        own = np.concatenate([np.ones(triangle.shape[:2]), diagonal[:, self.alone]], axis=1)
        self.matrix.reshape(len(own), -1)[:, :: own.shape[1] + 1] += own

    def split(self, right: Array) -> tuple[Array, Array]:
        """For a right-hand side (n, G): the one for `matrix`, and the solution outside the subspace."""
        still = np.where(self._is_still, right / self._diagonal, 0)
        forces = self._signs * (self._vectors @ still[..., None])[:, self._partners]
        right = right - (forces.mT @ self._vectors)[:, 0]
        pulls = (self.units * right)[:, None]
        inside = pulls @ self.orthonormal
        outside = (pulls - inside @ self.orthonormal.mT)[:, 0]
        return np.concatenate([inside[:, 0], right[:, self.alone]], axis=1), still + self.units * outside

    def expanded(self, inside: Array) -> Array:
        """Vectors (n, ·, m) in the coordinates of `matrix`, as changes (n, G, m) of the parameters."""
        spanned = self.orthonormal.shape[2]
        changes = self.units[..., None] * (self.orthonormal @ inside[:, :spanned])
        changes[:, self.alone] = inside[:, spanned:]
        return changes
