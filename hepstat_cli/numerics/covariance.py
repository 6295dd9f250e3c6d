"""The inverse of a Hessian, in factors that stay small when there are thousands of per-bin parameters."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.hessian import Hessian
from hepstat_cli.numerics.low_rank import Subspace

if TYPE_CHECKING:
    from numpy.random import Generator

# Added to the diagonal, in units of itself, this holds a parameter still.
STIFF = 1e30
# An eigenvalue of the Hessian, scaled to a unit diagonal, that counts as zero.
FLAT = 1e-9


class Covariance(Struct, dict=True, eq=False):
    """V[i, j] = Σ signs·common[i]·common[j], plus private[i]·private[j] if i and j are in the same cell.

    A cell is the parameters of one bin, or a parameter on its own. Held parameters have zero rows.
    `degenerate` marks those that move along a flat direction: their entries mean nothing. Negative `signs`
    take the directions that the data constrain out of the private variances of a low-rank Hessian.
    """

    common: Array
    private: Array
    cell: Index
    degenerate: Mask
    flat_directions: int = 0
    signs: Array | float = 1.0

    @classmethod
    def independent(cls, errors: Array) -> "Covariance":
        """Of uncorrelated parameters."""
        size = len(errors)
        return cls(np.zeros((size, 0)), errors[:, None], np.arange(size), np.zeros(size, dtype=bool))

    @classmethod
    def from_root(cls, root: Array, degenerate: Mask) -> "Covariance":
        """V = root·rootᵀ."""
        return cls(root, np.zeros((len(root), 1)), np.arange(len(root)), degenerate)

    @cached_property
    def errors(self) -> Array:
        """√V[i, i]."""
        common: Array = (np.square(self.common) * self.signs).sum(axis=1)
        variances: Array = common + np.square(self.private).sum(axis=1)
        return np.sqrt(variances)

    def between(self, rows: Index, columns: Index) -> Array:
        """Some rows and columns of V."""
        same_cell: Mask = self.cell[rows, None] == self.cell[columns]
        private: Array = self.private[rows] @ self.private[columns].T
        return self.common[rows] @ (self.common[columns] * self.signs).T + same_cell * private

    def times_among(self, shared: Index, vectors: Array) -> Array:
        """`vectors` @ V among some parameters, of which no two are in one cell."""
        count, rank = vectors.size // max(len(shared), 1), self.common.shape[1]
        if 2 * count * rank > len(shared) * (count + rank):
            return vectors @ self.between(shared, shared)
        common, private = self.common[shared], np.square(self.private[shared]).sum(axis=1)
        product: Array = (vectors @ common * self.signs) @ common.T + vectors * private
        return product

    def without_signs(self) -> "Covariance":
        """The same, with private variances for per-bin parameters only. It may be far larger."""
        if not np.any(is_removed := self.signs < 0):
            return self
        removed, private = self.common[:, is_removed], self.private.copy()
        shared = np.flatnonzero(removed.any(axis=1))
        root = -removed @ self._projection()[shared].T
        root[shared, np.arange(len(shared))] += private[shared, 0]
        private[shared] = 0
        return replace(
            self, common=np.hstack([self.common[:, self.signs > 0], root]), private=private, signs=1.0
        )

    def _projection(self) -> Array:
        """W, such that diag(private) − removed·Wᵀ is a root of the private less the removed variances."""
        units = np.where(self.private[:, :1] > 0, self.private[:, :1], np.inf)
        directions = self.common[:, np.asarray(self.signs) < 0] / units
        # They are short of orthonormal where they reach into parameters that are held.
        lengths, axes = np.linalg.eigh(directions.T @ directions)
        weights: Array = directions @ (axes / (1 + np.sqrt(np.maximum(1 - lengths, 0)))) @ axes.T
        return weights

    def column(self, index: int) -> Array:
        """V[:, index]."""
        return self.between(np.arange(len(self.cell)), np.array([index]))[:, 0]

    def times(self, vectors: Array) -> Array:
        """V·v for each row v of `vectors`."""
        in_cell = np.zeros((len(self.cell), self.private.shape[1], len(vectors)))
        np.add.at(in_cell, self.cell, self.private[:, :, None] * vectors.T[:, None])
        private: Array = (self.private[:, :, None] * in_cell[self.cell]).sum(axis=1).T
        return (vectors @ self.common * self.signs) @ self.common.T + private

    def draw(self, count: int, rng: "Generator") -> Array:
        """`count` normal vectors with mean zero and this covariance."""
        weights = rng.standard_normal((count, self.common.shape[1]))
        per_cell = rng.standard_normal((count, *self.private.shape))
        private: Array = (per_cell[:, self.cell] * self.private).sum(axis=2)
        if np.any(removed := self.signs < 0):
            weights[:, removed] = -per_cell[:, self.cell, 0] @ self._projection()
        common: Array = weights @ self.common.T
        return common + private


class Eigendecomposition:
    """The curvature of one Hessian along its principal directions, with some parameters held."""

    def __init__(self, hessian: Hessian, held: Mask) -> None:
        self.held = held
        self.shared = hessian.shared
        self.scale = hessian.scale()[0]
        self.prior = np.abs(hessian.diagonal[0])
        # Nothing depends on a parameter of zero scale; a unit curvature keeps it apart from the rest.
        self.idle = self.scale == 0
        self.diagonal = hessian.diagonal[0] + self.idle + self.scale * np.where(held, STIFF, 1e-15)
        reduce = hessian.subspace if hessian.is_low_rank else hessian.eliminate
        with np.errstate(all="ignore"):
            schur, self.parts = reduce(self.diagonal[None])
        self.subspace = schur if isinstance(schur, Subspace) else None
        if isinstance(schur, Subspace):
            matrix, alone = schur.matrix[0], self.scale[self.shared[schur.alone]]
            spanned = np.diagonal(matrix)[: len(matrix) - len(alone)]
            self.unit = np.concatenate([1 + np.abs(spanned - 1), alone]) ** -0.5
        else:
            self.free = ~(held | self.idle)[self.shared]
            matrix, self.unit = (
                schur[0][np.ix_(self.free, self.free)],
                self.scale[self.shared[self.free]] ** -0.5,
            )
        scaled = matrix * self.unit * self.unit[:, None]
        self.curvatures, self.directions = np.linalg.eigh(np.nan_to_num(scaled))

    def _among_shared(self, vectors: Array) -> Array:
        """Scaled directions, as changes of the shared parameters."""
        if self.subspace:
            changes: Array = self.subspace.expanded((vectors * self.unit[:, None])[None])[0]
            return changes
        shared = np.zeros((len(self.shared), vectors.shape[1]))
        shared[self.free] = vectors * self.unit[:, None]
        return shared

    def _spread(self, vectors: Array) -> Array:
        """Scaled directions among the shared parameters, with the per-bin ones following at their best."""
        shared = self._among_shared(vectors)
        full = np.zeros((len(self.held) + 1, vectors.shape[1]))
        full[self.shared] = shared
        for part in self.parts:
            moved = (part.coupling[0] @ shared[part.at]).reshape(*part.own.shape, vectors.shape[1])
            full[part.own] = -np.einsum("jkb,jbv->kbv", part.inverse_root[0], moved)
        full[:-1][self.held] = 0
        return full[:-1]

    def downhill(self) -> Array | None:
        """The direction of most negative curvature, about one error long, if there is one."""
        if not len(self.curvatures) or self.curvatures[0] > -1e3 * FLAT:
            return None
        return self._spread(self.directions[:, :1] / np.sqrt(max(-self.curvatures[0], 0.25)))[:, 0]

    def covariance(self) -> Covariance:
        """The inverse, over the directions that have a curvature."""
        # A constraint can be tiny beside the data's weight, yet no direction that feels one is flat.
        prior = self.prior[self.shared] @ np.square(self._among_shared(self.directions))
        flat = (self.curvatures < FLAT) & ((prior < 1e-14) | (self.curvatures < 1e-14))
        common = self._spread(self.directions[:, ~flat] / np.sqrt(self.curvatures[~flat]))
        drift = np.abs(self._spread(self.directions[:, flat])).sum(axis=1) * np.sqrt(self.scale)

        size = len(self.held)
        private = np.zeros((size + 1, max([1, *(len(part.own) for part in self.parts)])))
        cell = np.arange(size + 1)
        private[:-1, 0] = np.abs(self.diagonal + (self.diagonal == 0)) ** -0.5
        private[self.shared, 0] = self.subspace.units[0] if self.subspace else 0
        for part in self.parts:
            private[part.own] = 0
            root = part.inverse_root[0].transpose(1, 2, 0)
            private[part.own, : len(part.own)] = np.nan_to_num(root, nan=1e150)
            cell[part.own] = part.own.max(axis=0)
        private, cell = private[:-1], cell[:-1]
        loose = np.square(private).sum(axis=1) * self.scale * FLAT > 1
        private[self.held | self.idle | loose] = 0
        directions = int(flat.sum() + (self.idle & ~self.held).sum()) + len(set(cell[loose].tolist()))
        degenerate = (self.idle | loose | (drift > 1e-4)) & ~self.held
        if not self.subspace:
            return Covariance(common, private, cell, degenerate, directions)
        removed = np.zeros((size, self.subspace.orthonormal.shape[2]))
        removed[self.shared] = self.subspace.units[0, :, None] * self.subspace.orthonormal[0]
        signs = np.repeat([1.0, -1.0], [common.shape[1], removed.shape[1]])
        return Covariance(np.hstack([common, removed]), private, cell, degenerate, directions, signs)
