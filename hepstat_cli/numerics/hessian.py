"""A batch of Hessians, kept in the form that is cheapest to solve.

    H = diag(d) + Σ_blocks [ Σ_bins w·v·vᵀ + terms of second order ]

v is the gradient of one bin's yield. It touches its block's `columns`, and up to K parameters that
belong to that bin alone (`own`). Those are eliminated bin by bin, so they cost time and memory in
proportion to their number. With far more columns than bins and samples, no matrix of all columns is formed
(low_rank.py). Shapes below use n rows of the batch, B bins, G columns and P parameters.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from hepstat_cli.numerics.arrays import Array, Index, Mask, with_spare_column
from hepstat_cli.numerics.low_rank import FEW_COLUMNS, LowRank, OuterProducts, Subspace, stacked

# LAPACK takes one matrix at a time, which is the slower way for many small ones.
_SMALL, _MANY = 10, 200


class BinTerms(Struct, frozen=True):
    """The bins of a block."""

    weight: Array  # (n, B), never negative
    jacobian: Array  # (n, B, G)
    own: Index  # (K, B) parameter numbers, −1 where a bin has fewer than K
    own_jacobian: Array  # (n, K, B)
    cross: Array | None = None  # (n, K, B, G) second order, between own parameters and columns
    inner: Array | None = None  # (n, K, K, B) second order, among own parameters


class Block(Struct, frozen=True):
    """What some of the data add to the Hessian. A plain dense Hessian is one block with a `corner`."""

    columns: Index  # (G,) distinct parameter numbers
    corner: Array | LowRank | None = None  # (n, G, G) among the columns
    bins: BinTerms | None = None

    def take(self, rows: Index) -> "Block":
        """Some rows of the batch."""

        def some(array: Array | None) -> Array | None:
            return None if array is None else array[rows]

        b = self.bins
        bins = b and BinTerms(
            b.weight[rows], b.jacobian[rows], b.own, b.own_jacobian[rows], some(b.cross), some(b.inner)
        )
        corner = self.corner.take(rows) if isinstance(self.corner, LowRank) else some(self.corner)
        return Block(self.columns, corner, bins)

    def rank(self) -> int:
        """How many vectors span its share of the Hessian among the columns, at most."""
        if self.bins is None or isinstance(self.corner, np.ndarray):
            return len(self.columns)
        second_order = 0 if self.corner is None else 2 * self.corner.left.shape[1]
        return int(self.bins.weight.shape[1] + self.bins.own.size + second_order)

    def among_columns(self) -> Array:
        """Its whole share of the Hessian there, (n, G, G)."""
        corner = self.corner.matrix if isinstance(self.corner, LowRank) else self.corner
        if self.bins is None:
            assert corner is not None
            return corner
        gram = _gram(self.bins.weight, self.bins.jacobian)
        return gram if corner is None else gram + corner


class Eliminated(Struct, frozen=True):
    """A block's own parameters after elimination. With L·Lᵀ their Hessian and X their coupling to columns:"""

    own: Index  # (K, B)
    at: Index  # (G,) where the block's columns are among the shared parameters
    inverse_root: Array  # (n, K, K, B): L⁻¹
    coupling: Array  # (n, K·B, G): L⁻¹·X


class Hessian(Struct, dict=True, eq=False):
    """See the module's description."""

    diagonal: Array
    blocks: list[Block]

    def take(self, rows: Index) -> "Hessian":
        """Some rows of the batch."""
        return Hessian(self.diagonal[rows], [block.take(rows) for block in self.blocks])

    def merged(self) -> "Hessian":
        """With its dense blocks added up, which pays if it is solved several times."""
        dense = [block for block in self.blocks if block.bins is None]
        if len(dense) < 2:
            return self
        part = Hessian(np.zeros(self.diagonal.shape), dense)
        others = [block for block in self.blocks if block.bins is not None]
        return Hessian(self.diagonal, [Block(part.shared, part.eliminate(part.diagonal)[0]), *others])

    @cached_property
    def shared(self) -> Index:
        """The parameters that are a column of some block."""
        if len(self.blocks) == 1:
            return self.blocks[0].columns
        used = np.zeros(self.diagonal.shape[1], dtype=bool)
        for block in self.blocks:
            used[block.columns] = True
        return np.flatnonzero(used)

    @cached_property
    def is_low_rank(self) -> bool:
        """Whether `subspace` is quicker than `eliminate`."""
        size = len(self.shared)
        return size > FEW_COLUMNS and 3 * sum(block.rank() for block in self.blocks) < size

    def scale(self) -> Array:
        """The size of each diagonal element, without cancellation between its terms."""
        scale = with_spare_column(np.abs(self.diagonal))
        for block in self.blocks:
            if isinstance(block.corner, LowRank):
                scale[:, block.columns] += np.abs(block.corner.elements_on_diagonal())
            elif block.corner is not None:
                scale[:, block.columns] += np.abs(np.diagonal(block.corner, axis1=1, axis2=2))
            if bins := block.bins:
                scale[:, block.columns] += (bins.weight[:, None] @ np.square(bins.jacobian))[:, 0]
                scale[:, bins.own] += bins.weight[:, None] * np.square(bins.own_jacobian)
        return scale[:, :-1]

    def matrix(self) -> Array:
        """The (n, P, P) matrices in full. Only for small models."""
        count, size = self.diagonal.shape
        full = np.zeros((count, size + 1, size + 1))
        full[:, range(size), range(size)] = self.diagonal
        for block in self.blocks:
            columns = block.columns
            full[:, columns[:, None], columns] += block.among_columns()
            if bins := block.bins:
                inner, cross = _own_terms(bins)
                full[:, bins.own[:, None], bins.own] += inner
                full[:, bins.own[..., None], columns] += cross
                full[:, columns, bins.own[..., None]] += cross
        return full[:, :size, :size]

    def solve(self, right: Array, shift: Array) -> tuple[Array, Mask]:
        """x with (H + diag(shift))·x = right, and whether each row's matrix is positive definite."""
        diagonal = self.diagonal + shift
        solution = with_spare_column(right / diagonal)
        if all(block.corner is None for block in self.blocks):
            positive = self._solve_first_order(right, diagonal, solution)
        else:
            positive = self._solve_second_order(right, diagonal, solution)
        return solution[:, :-1], positive & np.isfinite(solution[:, :-1].sum(axis=1))

    def eliminate(self, diagonal: Array) -> tuple[Array, list[Eliminated]]:
        """The Schur complement on the shared parameters, with `diagonal` in place of our own."""
        schur = _diagonal_matrices(diagonal[:, self.shared])
        parts = []
        for block in self.blocks:
            at, corner = self._place(block), block.among_columns()
            if part := self._without_own(block, diagonal):
                corner = corner - part.coupling.mT @ part.coupling
                parts.append(part)
            self._add(schur, at, corner)
        return schur, parts

    def subspace(self, diagonal: Array) -> tuple[Subspace, list[Eliminated]]:
        """Like `eliminate`, with the Schur complement in the few directions that the data constrain."""
        shared, parts = diagonal[:, self.shared], []
        squares: list[tuple[Array, Index]] = []
        signs: list[float] = []
        others: list[tuple[OuterProducts, Index]] = []
        for block in self.blocks:
            at = self._place(block)
            if block.bins:
                root = np.sqrt(block.bins.weight)[..., None] * block.bins.jacobian
                squares.append((root, at))
                signs += [1.0] * root.shape[1]
            if part := self._without_own(block, diagonal):
                squares.append((part.coupling, at))
                signs += [-1.0] * part.coupling.shape[1]
                parts.append(part)
            if isinstance(block.corner, LowRank):
                shared[:, at] += block.corner.diagonal
                others.append(((block.corner.left, block.corner.right), at))
            elif block.corner is not None:
                others.append(((np.eye(len(at))[None], 0.5 * block.corner), at))
        sides = [(product[side], at) for side in (0, 1) for product, at in others]
        vectors = stacked(shared.shape, squares + sides)
        return Subspace(shared, vectors, np.array(signs), self.scale()[:, self.shared]), parts

    def _without_own(self, block: Block, diagonal: Array) -> Eliminated | None:
        if not block.bins or not len(own := block.bins.own):
            return None
        inner, cross = _own_terms(block.bins)
        inner[:, range(len(own)), range(len(own))] += np.where(own < 0, 1.0, diagonal[:, own])
        inverse_root = _forward_substitute(inner, cross)
        coupling = cross.reshape(len(diagonal), own.size, len(block.columns))
        return Eliminated(own, self._place(block), inverse_root, coupling)

    def _place(self, block: Block) -> Index:
        if len(self.blocks) == 1:
            return np.arange(len(block.columns))
        return np.searchsorted(self.shared, block.columns)

    def _add(self, matrix: Array, at: Index, part: Array) -> None:
        if len(self.blocks) == 1:
            matrix += part
        elif len(matrix) > len(at):
            matrix[:, at[:, None], at] += part
        else:
            flat = (at[:, None] * matrix.shape[1] + at).ravel()
            for row, addition in zip(matrix, part, strict=True):
                np.add.at(row.ravel(), flat, addition.ravel())

    def _solve_second_order(self, right: Array, diagonal: Array, solution: Array) -> Mask:
        schur, parts = self.subspace(diagonal) if self.is_low_rank else self.eliminate(diagonal)
        reduced = right[:, self.shared]
        whitened = []
        for part in parts:
            own_right = np.where(part.own < 0, 0.0, right[:, part.own])
            whitened.append((part.inverse_root * own_right[:, None]).sum(axis=2))
            reduced[:, part.at] -= (whitened[-1].reshape(len(right), 1, -1) @ part.coupling)[:, 0]
        if isinstance(schur, Subspace):
            reduced, shared = schur.split(reduced)
            inside, positive = _solve_symmetric(schur.matrix, reduced, check=True)
            shared += schur.expanded(inside[..., None])[..., 0]
        else:
            shared, positive = _solve_symmetric(schur, reduced, check=True)
        solution[:, self.shared] = shared
        for part, white in zip(parts, whitened, strict=True):
            rest = white - (part.coupling @ shared[:, part.at, None]).reshape(white.shape)
            solution[:, part.own] = (part.inverse_root * rest[:, :, None]).sum(axis=1)
        return positive

    def _solve_first_order(self, right: Array, diagonal: Array, solution: Array) -> Mask:
        """Without second-order terms, a bin's own parameters only lower its weight (Sherman–Morrison)."""
        reduced = right[:, self.shared]
        parts = []
        for block in self.blocks:
            assert block.bins is not None
            bins, at = block.bins, self._place(block)
            give = bins.own_jacobian / diagonal.take(bins.own, axis=1)
            weight = bins.weight / (1 + bins.weight * _over_slots(give * bins.own_jacobian))
            offset = _over_slots(give * right.take(bins.own, axis=1))
            reduced[:, at] -= ((weight * offset)[:, None] @ bins.jacobian)[:, 0]
            parts.append((bins, at, give, weight, offset))
        shared_diagonal = diagonal[:, self.shared]
        if len(parts) == 1 and 1.5 * weight.shape[1] < len(self.shared):
            shared, positive = _solve_in_bin_space(shared_diagonal, weight, bins.jacobian, reduced)
        elif len(self.shared) > max(FEW_COLUMNS, 2 * sum(part[3].shape[1] for part in parts)):
            jacobian = stacked(shared_diagonal.shape, [(bins.jacobian, at) for bins, at, *_ in parts])
            weight = np.concatenate([part[3] for part in parts], axis=1)
            shared, positive = _solve_in_bin_space(shared_diagonal, weight, jacobian, reduced)
        else:
            normal = _diagonal_matrices(shared_diagonal)
            for bins, at, _, weight, _ in parts:
                self._add(normal, at, _gram(weight, bins.jacobian))
            shared, positive = _solve_symmetric(normal, reduced, check=False)
        solution[:, self.shared] = shared
        for bins, at, give, weight, offset in parts:
            force = weight * ((bins.jacobian @ shared[:, at, None])[..., 0] + offset)
            solution[:, bins.own] -= give * force[:, None]
        return positive


def _over_slots(array: Array) -> Array:
    return array[:, 0] if array.shape[1] == 1 else array.sum(axis=1)


def _diagonal_matrices(diagonal: Array) -> Array:
    count, size = diagonal.shape
    matrices = np.zeros((count, size * size))
    matrices[:, :: size + 1] = diagonal
    return matrices.reshape(count, size, size)


def _gram(weight: Array, jacobian: Array) -> Array:
    root = np.sqrt(weight)[..., None] * jacobian
    return root.mT @ root


def _own_terms(bins: BinTerms) -> tuple[Array, Array]:
    weighted = bins.weight[:, None] * bins.own_jacobian
    inner = weighted[:, :, None] * bins.own_jacobian[:, None]
    cross = np.multiply(weighted[..., None], bins.jacobian[:, None], order="C")
    if bins.inner is not None:
        inner += bins.inner
    if bins.cross is not None:
        cross += bins.cross
    return inner, cross


def _forward_substitute(inner: Array, cross: Array) -> Array:
    """Cholesky's method in all bins at once. Returns L⁻¹, or NaN, and turns `cross` into L⁻¹·cross."""
    slots = inner.shape[1]
    inverse = np.zeros_like(inner)
    inverse[:, range(slots), range(slots)] = 1
    for k in range(slots):
        pivot = 1 / np.sqrt(inner[:, k, k])
        column = inner[:, k + 1 :, k] * pivot[:, None]
        inverse[:, k] *= pivot[:, None]
        cross[:, k] *= pivot[..., None]
        inverse[:, k + 1 :] -= column[:, :, None] * inverse[:, k, None]
        cross[:, k + 1 :] -= column[..., None] * cross[:, k, None]
        inner[:, k + 1 :, k + 1 :] -= column[:, :, None] * column[:, None]
    return inverse


def _solve_in_bin_space(diagonal: Array, weight: Array, jacobian: Array, right: Array) -> tuple[Array, Mask]:
    """Solve (D + JᵀWJ)·x = r through a system with one equation per bin (Woodbury)."""
    errors, root = 1 / np.sqrt(diagonal), np.sqrt(weight)
    # A matrix times its own transpose takes half the work.
    scaled, pulls = jacobian * errors[:, None], right * errors
    small = scaled @ scaled.mT
    small *= root[:, None] * root[..., None]
    small.reshape(len(small), -1)[:, :: root.shape[1] + 1] += 1
    force, positive = _solve_each(small, root * (scaled @ pulls[..., None])[..., 0], check=False)
    return errors * (pulls - ((root * force)[:, None] @ scaled)[:, 0]), positive


def _solve_symmetric(matrix: Array, right: Array, check: bool) -> tuple[Array, Mask]:
    unit = 1 / np.sqrt(np.diagonal(matrix, axis1=1, axis2=2))
    if matrix.shape[1] <= 1:
        return right * unit * unit, np.ones(len(matrix), dtype=bool)
    matrix *= unit[:, None]
    matrix *= unit[:, :, None]
    solution, positive = _solve_each(matrix, right * unit, check)
    return solution * unit, positive


def _solve_each(matrix: Array, right: Array, check: bool) -> tuple[Array, Mask]:
    """One bad matrix fails a whole stacked call, so a failed stack is halved until it is found."""
    is_small = matrix.shape[1] <= _SMALL
    if is_small and len(matrix) >= _MANY:
        return _solve_across_rows(matrix, right)
    try:
        if check:
            np.linalg.cholesky(matrix)
        solution = np.linalg.solve(matrix, right[..., None])[..., 0]
        return solution.astype(float, copy=False), np.ones(len(matrix), dtype=bool)
    except np.linalg.LinAlgError:
        if len(matrix) == 1:
            return np.zeros_like(right), np.zeros(1, dtype=bool)
    if is_small:
        return _solve_across_rows(matrix, right)
    halves = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    front, back = (_solve_each(matrix[half], right[half], check) for half in halves)
    return np.concatenate([front[0], back[0]]), np.concatenate([front[1], back[1]])


@np.errstate(all="ignore")
def _solve_across_rows(matrix: Array, right: Array) -> tuple[Array, Mask]:
    """Gaussian elimination in all matrices at once. One is positive definite if its pivots are positive."""
    size = matrix.shape[1]
    table = np.empty((size, size + 1, len(matrix)))
    table[:, :size], table[:, size] = matrix.transpose(1, 2, 0), right.T
    for k in range(size):
        table[k, k + 1 :] /= table[k, k]
        table[k + 1 :, k + 1 :] -= table[k + 1 :, k, None] * table[k, k + 1 :]
    for k in range(size - 1, 0, -1):
        table[:k, size] -= table[:k, k] * table[k, size]
    positive = np.diagonal(table).min(axis=1, initial=1) > 0
    return np.where(positive, table[:, size], 0).T, positive
