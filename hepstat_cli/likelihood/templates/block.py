"""The yields of some channels, and their derivatives.

    ν[bin] = Σ_samples F·h·Γ + Σ_additive x·√Σ_samples (F·error)²

F multiplies a sample (factors.py), h is its morphed template (morph.py), and Γ is the product of its
per-bin factors. Arrays are padded to C lanes of channels (layout.py), S samples and B bins. Each bin has K
slots for its own per-bin parameters, the factors first. The G parameters that bins share are the columns.
"""

from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.templates.factors import Factors, product_without
from hepstat_cli.likelihood.templates.morph import Morph
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.numerics.hessian import BinTerms, Block
from hepstat_cli.numerics.low_rank import FEW_COLUMNS, LowRank, dense

if TYPE_CHECKING:
    from hepstat_cli.likelihood.derived import Chain, Slopes

# An additive width |F|·error has no slope at F = 0, so F stays this far from it.
_NEARLY_ZERO = 1e-10
# With one bin in a lane, a dense ∂F of more numbers than this costs more than summing its entries.
_DENSE = 2000


class Slots(Struct, frozen=True):
    """The per-bin parameters of a block."""

    sources: Index  # (K, C, 1, B) entries of the extended parameter vector
    carried: Array  # (factor slots, C, S, B): 1 where the factor applies
    errors: Array  # (additive slots, C, S, B)
    own: Index  # (K, C·B): the parameter, if no other bin has it, else −1
    # The slot, bin and column of those that other bins have too.
    shared: tuple[Index, Index, Index]


class YieldBlock(Struct, frozen=True):
    """Channels that are computed together."""

    columns: Index  # (G,) entries of the extended parameter vector, the morphing ones first
    factors: Factors
    morph: Morph
    slots: Slots
    # Where each of the C·B bins is in the data; −1 for padding.
    bins: Index
    chain: "Chain | None"

    @property
    def parameters(self) -> Index:
        """The parameters behind the columns."""
        return self.columns if self.chain is None else self.chain.parameters

    def take(self, counts: Array) -> Array:
        """From the counts of all channels, those in the block's bins, and zero in its padding."""
        taken = counts.take(self.bins, axis=1)
        taken[:, self.bins < 0] = 0
        return taken


class YieldsAt:
    """A block at one batch of points. `mean` is ν, (n, C·B)."""

    def __init__(self, block: YieldBlock, z: Array, derived: "Slopes | None", rough: bool) -> None:
        self.block, self.derived, self.count = block, derived, len(z)
        self.factors, self.morph = block.factors.at(z, rough), block.morph.at(z)
        self.factor = self.factors.value.reshape(len(z), *block.morph.nominal.shape[:2], 1)
        slots = block.slots
        values = [z.take(sources, axis=1) for sources in slots.sources]
        self.gammas = [mask * value + (1 - mask) for mask, value in zip(slots.carried, values, strict=False)]
        # ∂ν/∂F. As ν is of first degree in the F, it is also each sample's yield over its F.
        self.per_factor = product_without(self.morph.value, self.gammas)
        self.additive = []
        for errors, value in zip(slots.errors, values[len(slots.carried) :], strict=True):
            scaled = np.where(np.abs(self.factor) < _NEARLY_ZERO, _NEARLY_ZERO, self.factor) * errors
            width = np.sqrt(np.square(scaled).sum(axis=2, keepdims=True))
            width[width == 0] = np.inf
            width_slope = errors * scaled / width
            self.additive.append((value / width, errors, width_slope))
            self.per_factor = self.per_factor + value * width_slope
        self.mean = self._over_samples(self.per_factor)

    def hessian_block(self, slope: Array, weight: Array, exact: bool) -> tuple[Block, Array]:
        """From the first and second derivatives of −ln L in ν: the Hessian's block, and its diagonal."""
        size = self.morph.size
        jacobian = self._jacobian(self.per_factor, self.gammas)
        own_jacobian = np.empty((self.count, *self.block.slots.own.shape))
        for slot, per_factor in enumerate(self._slot_slopes):
            own_jacobian[:, slot] = self._over_samples(per_factor)
        diagonal = np.zeros((self.count, len(self.block.columns)))
        if self.block.factors.rates or size or exact:
            on_factor, on_template = self.weights(slope)
            self.factors.add_diagonal(diagonal, on_factor, exact)
            if size:
                diagonal[:, :size] += self.morph.diagonal(self.factor * on_template)
        corner = cross = inner = None
        if exact:
            corner = self._corner(slope, on_factor, on_template, diagonal)
            cross, inner = self._slot_curvature(slope)
            diagonal = np.zeros_like(diagonal)
        bins = BinTerms(weight, jacobian, self.block.slots.own, own_jacobian, cross, inner)
        if isinstance(corner, LowRank):
            return Block(self.block.columns, corner, bins), diagonal
        return self._by_parameter(bins, corner, diagonal, slope)

    def weights(self, slope: Array) -> tuple[Array, Array]:
        """The derivatives of Σ slope·ν: in F (n, N), and in h, over F (n, C, S, B)."""
        slope = slope.reshape(self.count, len(self.factor[0]), 1, -1)
        on_factor = (slope * self.per_factor).sum(axis=3).reshape(self.count, -1)
        return on_factor, np.broadcast_to(product_without(slope, self.gammas), self._shape)

    def even_parts(self) -> Array:
        """About (ν(+1) + ν(−1))/2 − ν(0) along each systematic among the columns, (n, C·B, G)."""
        even = np.zeros((*self._shape[1:3], len(self.block.columns)))
        for rates in self.block.factors.rates:
            ends = rates.tabulated(np.array([1.0, -1.0]))
            even.reshape(-1)[rates.cell] += ends.mean(axis=0) - 1
        by_bin: Array = (self.factor * self.per_factor).mT @ even
        if size := self.morph.size:
            by_sample = self.factor[..., 0].swapaxes(0, 1)[:, None] @ self.morph.shifts[..., size:].swapaxes(
                1, 2
            )
            by_bin[..., :size] += by_sample.transpose(2, 0, 1, 3)
        return by_bin.reshape(self.count, len(self.block.bins), -1)

    def sample_jacobians(self) -> BinTerms:
        """For one point: the derivatives of each sample's yields, with the S samples as the batch."""
        jacobian = self.per_factor[..., None] * self._factor_gradient[:, :, :, None]
        if self.morph.size:
            weight = product_without(self.factor, self.gammas)
            jacobian[..., : self.morph.size] += weight[..., None] * self.morph.each()
        _, channels, samples, bins = self._shape
        own = np.empty((samples, len(self._slot_slopes), channels, bins))
        for slot, per_factor in enumerate(self._slot_slopes):
            own[:, slot] = (self.factor * per_factor)[0].swapaxes(0, 1)
        by_sample = jacobian[0].swapaxes(0, 1).reshape(samples, channels * bins, len(self.block.columns))
        terms = BinTerms(
            self.mean, by_sample, self.block.slots.own, own.reshape(samples, *self.block.slots.own.shape)
        )
        folded = self._by_parameter(terms, None, np.zeros((1, len(self.block.columns))), self.mean)[0].bins
        assert folded is not None
        return folded

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.count, *self.block.morph.nominal.shape

    @cached_property
    def _factor_gradient(self) -> Array:
        return self.factors.gradient().reshape(*self._shape[:3], len(self.block.columns))

    @cached_property
    def _slot_slopes(self) -> list[Array]:
        """∂²ν/∂F∂x for the parameter x in each slot."""
        carried = self.block.slots.carried
        factors = [product_without(self.morph.value * mask, self.gammas, k) for k, mask in enumerate(carried)]
        return factors + [width_slope for _, _, width_slope in self.additive]

    def _over_samples(self, per_factor: Array) -> Array:
        """Σ_samples F·per_factor, (n, C·B)."""
        return (self.factor.mT @ per_factor).reshape(self.count, -1)

    def _jacobian(self, per_factor: Array, gammas: list[Array] | None) -> Array:
        """∂(Σ_samples F·per_factor), (n, C·B, G), where per_factor is h·Πgammas, or free of h for `None`."""
        if self._shape[3] == 1 and self.factor[0].size * len(self.block.columns) > _DENSE:
            by_sample = np.broadcast_to(per_factor, self._shape)[..., 0]
            jacobian = self.factors.lane_gradient(by_sample)[:, :, None]
        else:
            jacobian = per_factor.mT @ self._factor_gradient
        if self.morph.size and gammas is not None:
            weight = np.broadcast_to(product_without(self.factor, gammas), self._shape)
            jacobian[..., : self.morph.size] += self.morph.over_samples(weight)
        return jacobian.reshape(self.count, len(self.block.bins), len(self.block.columns))

    def _corner(self, slope: Array, on_factor: Array, on_template: Array, diagonal: Array) -> Array | LowRank:
        """Σ slope·∂²ν among the columns."""
        size, columns = self.morph.size, len(self.block.columns)
        gradient = self._factor_gradient.reshape(*on_factor.shape, columns)
        on_gradient, with_normfactors = self.factors.half_curvature(on_factor)
        products = [(on_gradient, gradient), with_normfactors]
        if size:
            on_gradient[..., :size] += self.morph.over_bins(on_template).reshape(self.count, -1, size)
            products += self.morph.half_curvature(self.factor * on_template)
        for value_per_width, errors, width_slope in self.additive:
            weight = 0.5 * slope.reshape(value_per_width.shape) * value_per_width
            among_samples = -(weight * width_slope) @ width_slope.mT
            samples = np.arange(errors.shape[1])
            among_samples[..., samples, samples] += (weight * errors * errors).sum(axis=3)
            on_gradient += (among_samples @ self._factor_gradient).reshape(gradient.shape)
        is_plain = self.block.chain is None and not len(self.block.slots.shared[0])
        if is_plain and columns > max(FEW_COLUMNS, 4 * sum(left.shape[1] for left, _ in products)):
            return LowRank.of(diagonal, products)
        return dense(diagonal, products)

    def _slot_curvature(self, slope: Array) -> tuple[Array, Array]:
        """Σ slope·∂²ν between slots and columns, and among the slots of a bin."""
        carried, (slots, bins) = self.block.slots.carried, self.block.slots.own.shape
        cross = np.empty((self.count, slots, bins, len(self.block.columns)))
        for k, per_factor in enumerate(self._slot_slopes):
            gammas = [carried[k], *self.gammas[:k], *self.gammas[k + 1 :]] if k < len(carried) else None
            np.multiply(slope[..., None], self._jacobian(per_factor, gammas), out=cross[:, k])
        inner = np.zeros((self.count, slots, slots, bins))
        for j, k in combinations(range(len(carried)), 2):
            if (both := carried[j] * carried[k]).any():
                per_factor = product_without(self.morph.value * both, self.gammas, j, k)
                inner[:, j, k] = inner[:, k, j] = slope * self._over_samples(per_factor)
        return cross, inner

    def _by_parameter(
        self, bins: BinTerms, corner: Array | None, diagonal: Array, slope: Array
    ) -> tuple[Block, Array]:
        """Move shared slots into their columns, then go from derived quantities to their parameters."""
        if len(self.block.slots.shared[0]):
            _fold_shared_slots(self.block.slots.shared, bins, corner)
        chain = self.block.chain
        if chain is None:
            return Block(self.block.columns, corner, bins), diagonal
        assert self.derived is not None
        slopes = chain.slopes(self.derived)
        cross = None
        if corner is not None and bins.cross is not None:
            corner = chain.pull(chain.pull(corner, slopes).mT, slopes)
            chain.add_curvature(corner, (slope[:, None] @ bins.jacobian)[:, 0], self.derived)
            cross = chain.pull(bins.cross, slopes)
        diagonal = chain.pull(diagonal, slopes * slopes)
        if corner is None:
            diagonal = diagonal + chain.rising_curvature((slope[:, None] @ bins.jacobian)[:, 0], self.derived)
        bins = BinTerms(
            bins.weight, chain.pull(bins.jacobian, slopes), bins.own, bins.own_jacobian, cross, bins.inner
        )
        return Block(chain.parameters, corner, bins), diagonal


def _fold_shared_slots(shared: tuple[Index, Index, Index], bins: BinTerms, corner: Array | None) -> None:
    slot, at, column = shared
    bins.jacobian[:, at, column] += bins.own_jacobian[:, slot, at]
    bins.own_jacobian[:, slot, at] = 0
    if corner is None or bins.cross is None or bins.inner is None:
        return
    rows = np.arange(len(corner))[:, None]
    before = bins.cross[:, slot, at]
    for other in range(len(bins.own)):
        bins.cross[:, other, at, column] += bins.inner[:, other, slot, at]
    np.add.at(corner, (rows, column), bins.cross[:, slot, at])
    np.add.at(corner.mT, (rows, column), before)
    bins.cross[:, slot, at] = 0
    for other in range(len(bins.own)):
        bins.inner[:, other, slot, at] = bins.inner[:, slot, other, at] = 0
