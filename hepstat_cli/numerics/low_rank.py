"""Symmetric matrices that are a diagonal plus a few products of vectors.

The Hessian of a model with many more parameters than bins and samples is one. With each parameter in units of
its diagonal element, it is the identity outside the span of those vectors. So solving it, testing it for
positivity and inverting it take one small dense matrix, and time in proportion to the number of parameters.
Shapes below use n rows of the batch, R products and G parameters.
"""

from collections.abc import Iterable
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
    def of(cls, diagonal: Array, products: Iterable[tuple[OuterProducts, Index | None]]) -> "LowRank":
        """From products, each with the places of its columns, or `None` if those are the first ones."""
        products = list(products)
        count, size = diagonal.shape
        both, first = np.zeros((2, count, sum(left.shape[1] for (left, _), _ in products), size)), 0
        for product, places in products:
            rows = slice(first, first := first + product[0].shape[1])
            for side, vectors in zip(both, product, strict=True):
                side[:, rows, slice(vectors.shape[2]) if places is None else places] = vectors
        return cls(diagonal, *both)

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

    def times(self, vectors: Array) -> Array:
        """Without the diagonal: the product with a vector (n, G) for each row."""
        on_left, on_right = ((side @ vectors[..., None]).mT for side in (self.left, self.right))
        product: Array = (on_right @ self.left + on_left @ self.right)[:, 0]
        return product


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
    """The directions along which a `LowRank` is not the identity, and its `matrix` among them.

    The `basis` (n, G, ·) is `units` times the `orthonormal` directions, and then one for each parameter that
    has no unit. `scale` is the size of each diagonal element, without what was added to hold a parameter.
    In the first `squares` products, the right vector is a multiple of the left one.
    """

    def __init__(self, whole: LowRank, scale: Array, squares: int) -> None:
        self._whole, diagonal = whole, whole.diagonal
        is_slight = (diagonal <= _SLIGHT * scale).any(axis=0)
        self._is_still = (diagonal > _OVERWHELMING * scale) & ~is_slight
        self.units = np.where(is_slight | self._is_still, np.inf, diagonal) ** -0.5
        vectors = np.concatenate([whole.left, whole.right[:, squares:]], axis=1)
        self.orthonormal: Array = np.linalg.qr((vectors * self.units[:, None]).mT)[0]
        self.alone, spanned = np.flatnonzero(is_slight), self.orthonormal.shape[2]
        self.basis = np.zeros((*diagonal.shape, spanned + len(self.alone)))
        self.basis[..., :spanned] = self.units[..., None] * self.orthonormal
        self.basis[:, self.alone, spanned + np.arange(len(self.alone))] = 1
        own = np.concatenate([np.ones((len(diagonal), spanned)), diagonal[:, self.alone]], axis=1)
        self.matrix = dense(own, [(whole.left @ self.basis, whole.right @ self.basis)])

    def split(self, right: Array) -> tuple[Array, Array]:
        """For a right-hand side (n, G): the one for `matrix`, and the solution outside the subspace."""
        still = np.where(self._is_still, right / self._whole.diagonal, 0)
        right = right - self._whole.times(still)
        pulls = (self.units * right)[:, None]
        outside = (pulls - pulls @ self.orthonormal @ self.orthonormal.mT)[:, 0]
        return (right[:, None] @ self.basis)[:, 0], still + self.units * outside
