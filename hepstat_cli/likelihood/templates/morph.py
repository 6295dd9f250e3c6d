"""Templates under their shape systematics: h = φ(m), with m = nominal + odd·α + even·g(α).

φ is the identity in HistFactory. Datacards floor it or exponentiate it, and may then restore each
sample's total. Arrays are (n, C, S, B) over batch, channel, sample and bin; H are the morphing columns.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.templates.interpolation import smooth_abs
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.low_rank import OuterProducts

# The corner of a floor is rounded over this share of the bin's largest variation, so that a minimum
# there has a gradient of zero.
FLOOR_ROUNDING = 0.01


class Nonlinearity(Struct, frozen=True):
    """Which samples (C, S, 1) have a φ, and the width (C, S, B) of each floor's corner."""

    floored: Mask
    logarithmic: Mask
    renormalised: Mask
    rounding: Array


class Morph(Struct, frozen=True):
    """The templates of a block."""

    nominal: Array  # (C, S, B)
    sources: Index  # (H,) entries of the extended parameter vector
    shifts: Array  # (C, S, B, 2H): odd, then even
    phi: Nonlinearity | None

    def at(self, z: Array) -> "MorphAt":
        """At the extended parameters `z`."""
        return MorphAt(self, z) if self.phi is None else NonlinearMorphAt(self, z, self.phi)


class MorphAt:
    """h and its derivatives at one batch of points, where φ is the identity."""

    def __init__(self, morph: Morph, z: Array) -> None:
        self.shifts, self.size = morph.shifts, len(morph.sources)
        self.rows = morph.shifts.reshape(morph.nominal.size, 2 * self.size)
        self.value = morph.nominal[None]
        if self.size:
            self.alpha = z.take(morph.sources, axis=1)
            self.even, self.even_slope, self.even_bend = smooth_abs(self.alpha)
            basis = np.concatenate([self.alpha, self.even], axis=1)
            self.shift = (basis @ self.rows.T).reshape(len(z), *morph.nominal.shape)
            self.value = morph.nominal + self.shift

    def over_samples(self, weight: Array) -> Array:
        """Σ_samples weight·∂h, (n, C, B, H)."""
        by_bin = np.ascontiguousarray(weight.transpose(1, 3, 0, 2)) @ self.shifts.transpose(0, 2, 1, 3)
        return self._slopes(by_bin.transpose(2, 0, 1, 3))

    def over_bins(self, weight: Array) -> Array:
        """Σ_bins weight·∂h, (n, C, S, H)."""
        by_sample = np.ascontiguousarray(self.on_shift(weight).transpose(1, 2, 0, 3)) @ self.shifts
        return self._slopes(by_sample.transpose(2, 0, 1, 3))

    def each(self) -> Array:
        """∂h, (n, C, S, B, H)."""
        odd, even = self.shifts[..., : self.size], self.shifts[..., self.size :]
        return odd + even * self.even_slope[:, None, None, None]

    def on_shift(self, weight: Array) -> Array:
        """∂(Σ weight·h)/∂m."""
        return weight

    def diagonal(self, weight: Array) -> Array:
        """The part of Σ weight·∂²h that comes from the curvature of m, (n, H)."""
        return (self.on_shift(weight).reshape(len(weight), -1) @ self.rows[:, self.size :]) * self.even_bend

    def half_curvature(self, weight: Array) -> list[OuterProducts]:
        """Products that sum to M (n, H, H), such that the rest of Σ weight·∂²h is M + Mᵀ."""
        return []

    def changes(self, weight: Array, values: Array) -> Array:
        """The change in Σ weight·h as each column alone moves to `values`, (n, values, H)."""
        odd, even = np.split(self.on_shift(weight).reshape(len(weight), 1, -1) @ self.rows, 2, axis=2)
        even_change = smooth_abs(values)[0][:, None] - self.even[:, None]
        changes: Array = odd * (values[:, None] - self.alpha[:, None]) + even * even_change
        return changes

    def _slopes(self, halves: Array) -> Array:
        slopes = halves[..., self.size :] * self.even_slope[:, None, None]
        slopes += halves[..., : self.size]
        return slopes


class NonlinearMorphAt(MorphAt):
    """With any other φ: h = rescale·φ(m), where rescale = Σnominal/Σφ for a renormalised sample."""

    def __init__(self, morph: Morph, z: Array, phi: Nonlinearity) -> None:
        super().__init__(morph, z)
        linear = self.value
        # From 0 at m = 0, a cubic joins the line φ = m at the end of the rounding.
        u = np.clip(linear / phi.rounding, 0, 1)
        rounded = phi.floored & (u < 1)
        value = np.where(rounded, phi.rounding * u * u * (2 - u), linear)
        self.first = np.where(rounded, u * (4 - 3 * u), 1.0)
        self.in_corner = rounded & (u > 0)
        self.second = np.where(self.in_corner, (4 - 6 * u) / phi.rounding, 0.0)
        if phi.logarithmic.any():
            grown = np.maximum(morph.nominal, 0) * np.exp(np.where(phi.logarithmic, self.shift, 0))
            value, self.first, self.second = (
                np.where(phi.logarithmic, grown, other) for other in (value, self.first, self.second)
            )
        total = value.sum(axis=3, keepdims=True)
        self.inverse_total = 1 / np.where(phi.renormalised & (total > 0), total, np.inf)
        nominal_total = morph.nominal.sum(axis=2, keepdims=True)
        self.rescale: Array = np.where(phi.renormalised, nominal_total * self.inverse_total, 1)
        self.share = value * self.inverse_total
        self.value = self.rescale * value

    @cached_property
    def growth(self) -> Array:
        """∂ ln Σφ of each renormalised sample, (n, C, S, H)."""
        weight = np.ascontiguousarray((self.first * self.inverse_total).transpose(1, 2, 0, 3))
        return self._slopes((weight @ self.shifts).transpose(2, 0, 1, 3))

    def over_samples(self, weight: Array) -> Array:
        direct = super().over_samples(weight * self.rescale * self.first)
        return direct - (weight * self.value).mT @ self.growth

    def each(self) -> Array:
        direct = (self.rescale * self.first)[..., None] * super().each()
        return direct - self.value[..., None] * self.growth[:, :, :, None]

    def on_shift(self, weight: Array) -> Array:
        return self._on_phi(weight) * self.first

    def half_curvature(self, weight: Array) -> list[OuterProducts]:
        count = len(weight)
        bent = (0.5 * self._on_phi(weight) * self.second).reshape(count, -1)
        rows = np.flatnonzero(bent.any(axis=0))
        slopes = self.rows[rows, : self.size] + self.rows[rows, self.size :] * self.even_slope[:, None]
        flat = count, -1, self.size
        rescaling = -self.over_bins(weight).reshape(flat), self.growth.reshape(flat)
        return [(bent[:, rows, None] * slopes, slopes), rescaling]

    def _on_phi(self, weight: Array) -> Array:
        centred: Array = weight - (weight * self.share).sum(axis=3, keepdims=True)
        return centred * self.rescale
