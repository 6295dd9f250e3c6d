"""Peaks: Gaussian, Breit–Wigner, Voigt, Crystal Ball, bifurcated Gaussian, Johnson and Landau."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from hepstat_cli.likelihood.shapes.nodes.base import Guess, Leaf, Outline, Peak, ShapeArguments
from hepstat_cli.likelihood.shapes.quadrature import differences, exprel, side_by_side
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual, linear, select, value_of
from hepstat_cli.numerics.special import erfcx, landau

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
_ROOT_HALF = math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
# From this many values on, a series over whole arrays is faster than a call for each.
_MANY = 2000
# Beyond this many standard deviations a Gaussian tail underflows.
_GAUSSIAN_REACH = 38.5
# Knots in units of a peak's resolution: even in the core, geometric in the tails.
_OUTWARD = np.concatenate([[0.6, 1.3, 2.1, 3.0, 4.0, 5.2], 7 * 1.8 ** np.arange(24)])
_KNOTS = np.concatenate([-_OUTWARD, [0.0], _OUTWARD])


class PeakLeaf(Leaf):
    """A shape with a `mean` and a width."""

    # What each width is for a peak whose resolution is 1.
    widths: ClassVar[dict[str, float]] = {"sigma": 1.0}
    above: Mapping[str, float] = {"sigma": 0.0}
    variants: tuple[dict[str, float], ...] = ()

    def resolution(self, a: ShapeArguments) -> Any:
        """The σ of a Gaussian that is about as wide."""
        return a["sigma"]

    def knots(self, a: ShapeArguments) -> Array:
        knots: Array = a["mean"] + np.abs(self.resolution(a)) * _KNOTS
        return knots

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        below, middle, above = outline.quantiles(0.16, 0.5, 0.84)
        spread, span = max(0.5 * (above - below), outline.finest), self.high - self.low
        widths = {role: Guess(k * spread, k * outline.finest, k * span) for role, k in self.widths.items()}
        return {"mean": Guess(middle, self.low, self.high), **widths}

    def peaks(self) -> list[Peak]:
        tails = [role for role in self.roles if role != "mean" and role not in self.widths]
        return [Peak(self.observable, "mean", self.resolution, self.widths, tails, self.variants)]


class Gauss(PeakLeaf):
    """exp(−z²/2), with z = (x − mean)/sigma."""

    roles = ("mean", "sigma")

    def density(self, x: Array, a: ShapeArguments) -> Any:
        return _gaussian((x - a["mean"]) / a["sigma"])

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        return _gaussian_integrals((edges - a["mean"]) / a["sigma"]) * a["sigma"]


class BreitWigner(PeakLeaf):
    """1/(1 + z²), with z = 2·(x − mean)/width (Breit and Wigner, Phys. Rev. 49 (1936) 519)."""

    roles = ("mean", "width")
    widths: ClassVar[dict[str, float]] = {"width": FWHM_PER_SIGMA}
    above = dict.fromkeys(widths, 0.0)

    def resolution(self, a: ShapeArguments) -> Any:
        return a["width"] / FWHM_PER_SIGMA

    def density(self, x: Array, a: ShapeArguments) -> Any:
        z = (x - a["mean"]) * (2 / a["width"])
        return np.reciprocal(1 + z * z)

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        half = 0.5 * a["width"]
        return linear(differences, np.arctan((edges - a["mean"]) / half)) * half


class Voigt(PeakLeaf):
    """A Breit–Wigner of full `width`, convolved with a Gaussian: Re w((x − mean + i·width/2)/(√2·sigma)).

    w is the Faddeeva function (NIST Digital Library of Mathematical Functions, §7.19).
    """

    roles = ("mean", "sigma", "width")
    widths: ClassVar[dict[str, float]] = {"sigma": 0.7, "width": 1.1}
    non_negative = ("width",)
    extra_nodes = 600

    def resolution(self, a: ShapeArguments) -> Any:
        # The approximate full width at half maximum of a Voigt profile.
        gaussian = FWHM_PER_SIGMA * a["sigma"]
        return (0.5 * a["width"] + np.hypot(0.5 * a["width"], gaussian)) / FWHM_PER_SIGMA

    def density(self, x: Array, a: ShapeArguments) -> Any:
        unit = _ROOT_HALF / a["sigma"]
        return linear(np.real, _faddeeva((x + (0.5j * a["width"] - a["mean"])) * unit) * unit)

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        guesses = super().guess(outline, a)
        # Either width can vanish while the other keeps the peak resolved.
        sigma = replace(guesses["sigma"], lower=0.1 * guesses["sigma"].lower)
        return guesses | {"sigma": sigma, "width": replace(guesses["width"], lower=0.0)}


class CrystalBall(PeakLeaf):
    """A Gaussian that becomes exp(−α²/2)·(1 − α·(z + α)/n)⁻ⁿ for z < −α; mirrored, if `alpha` is negative.

    Oreglia, thesis, SLAC-R-236 (1980); Gaiser, thesis, SLAC-R-255 (1982).
    """

    roles = ("mean", "sigma", "alpha", "n")
    above = dict.fromkeys(("sigma", "n"), 0.0)
    jumps = ("alpha",)
    variants = ({"alpha": 0.7}, {"alpha": -0.7}, {"alpha": -1.5})

    def density(self, x: Array, a: ShapeArguments) -> Any:
        side = np.where(value_of(a["alpha"]) < 0, 1.0, -1.0)
        z, alpha = (x - a["mean"]) * (side / a["sigma"]), -side * a["alpha"]
        return np.exp(select(z > alpha, _log_tail(z, alpha, a["n"]), -0.5 * z * z))

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        side = np.where(value_of(a["alpha"]) < 0, 1.0, -1.0)
        z, alpha = (edges - a["mean"]) * (side / a["sigma"]), -side * a["alpha"]
        core = _gaussian_integrals(select(z > alpha, alpha, z))
        return (core + _tail_integrals(z, alpha, a["n"])) * (side * a["sigma"])

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        return super().guess(outline, a) | {"alpha": Guess(1.5, -10.0, 10.0, least_size=1e-3), "n": _POWER}


class DoubleCrystalBall(PeakLeaf):
    """A Gaussian with a Crystal Ball tail on each side."""

    roles = ("mean", "sigma", "alpha_low", "n_low", "alpha_high", "n_high")
    above = dict.fromkeys(roles[1:], 0.0)
    variants = ({"alpha_low": 0.7, "alpha_high": 0.7},)

    def density(self, x: Array, a: ShapeArguments) -> Any:
        z = (x - a["mean"]) / a["sigma"]
        if isinstance(z, Dual) and self._has_fixed_tails(a):
            return z.chain(*self._with_slopes(z.value, a))
        high = z > 0
        distance = select(high, z, -z)
        alpha, n = (select(high, a[f"{role}_high"], a[f"{role}_low"]) for role in ("alpha", "n"))
        return np.exp(select(distance > alpha, _log_tail(distance, alpha, n), -0.5 * z * z))

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        z = (edges - a["mean"]) / a["sigma"]
        if isinstance(z, Dual) and self._has_fixed_tails(a):
            # Only the ends of each integral move.
            density, slope, _ = self._with_slopes(z.value, a)
            moving = z.chain(np.zeros(density.shape), density, slope)
            return (linear(differences, moving) + self._between(z.value, a)) * a["sigma"]
        return self._between(z, a) * a["sigma"]

    def _has_fixed_tails(self, a: ShapeArguments) -> bool:
        """As they mostly are. The shape is then a function of z alone, with short derivatives."""
        return not any(isinstance(a[role], Dual) for role in self.roles[2:])

    @staticmethod
    def _between(z: Any, a: ShapeArguments) -> Any:
        low, high = a["alpha_low"], a["alpha_high"]
        core = _gaussian_integrals(select(z > high, high, select(-z > low, -low, z)))
        return core + _tail_integrals(z, high, a["n_high"]) - _tail_integrals(-z, low, a["n_low"])

    @staticmethod
    def _with_slopes(z: Array, a: ShapeArguments) -> tuple[Array, Array, Array]:
        """The density and its two derivatives in z."""
        core = np.minimum(np.maximum(z, -a["alpha_low"]), a["alpha_high"])
        n = np.where(z > 0, a["n_high"], a["n_low"])
        stretch = core * (z - core) / n
        density, fall = np.exp(-0.5 * core * core - n * np.log1p(stretch)), core / (1 + stretch)
        return density, -fall * density, (fall * fall + np.where(z == core, -1.0, fall * fall / n)) * density

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        return super().guess(outline, a) | _TWO_TAILS


class BifurcatedCrystalBall(PeakLeaf):
    """A double Crystal Ball with one width below its peak and another above."""

    roles = ("mean", "sigma_low", "sigma_high", "alpha_low", "n_low", "alpha_high", "n_high")
    widths: ClassVar[dict[str, float]] = dict.fromkeys(roles[1:3], 1.0)
    above = dict.fromkeys(roles[1:], 0.0)
    variants = DoubleCrystalBall.variants

    def resolution(self, a: ShapeArguments) -> Any:
        return 0.5 * (a["sigma_low"] + a["sigma_high"])

    def density(self, x: Array, a: ShapeArguments) -> Any:
        high = x > value_of(a["mean"])
        sigma, alpha, n = (
            select(high, a[f"{role}_high"], a[f"{role}_low"]) for role in ("sigma", "alpha", "n")
        )
        z = (x - a["mean"]) * np.where(high, 1.0, -1.0) / sigma
        return np.exp(select(z > alpha, _log_tail(z, alpha, n), -0.5 * z * z))

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        def half(side: str, sign: float) -> Any:
            offset, sigma, alpha = sign * (edges - a["mean"]), a[f"sigma_{side}"], a[f"alpha_{side}"]
            z = select(offset > 0, offset, 0.0) / sigma
            core = _gaussian_integrals(select(z > alpha, alpha, z))
            return (core + _tail_integrals(z, alpha, a[f"n_{side}"])) * (sign * sigma)

        return half("low", -1.0) + half("high", 1.0)

    def knots(self, a: ShapeArguments) -> Array:
        return _bifurcated_knots(a)

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        return super().guess(outline, a) | _TWO_TAILS


class BifurcatedGauss(PeakLeaf):
    """A Gaussian with one width below its peak and another above."""

    roles = ("mean", "sigma_low", "sigma_high")
    widths: ClassVar[dict[str, float]] = dict.fromkeys(roles[1:], 1.0)
    above = dict.fromkeys(widths, 0.0)

    def resolution(self, a: ShapeArguments) -> Any:
        return 0.5 * (a["sigma_low"] + a["sigma_high"])

    def density(self, x: Array, a: ShapeArguments) -> Any:
        offset = x - a["mean"]
        return _gaussian(offset / select(offset > 0, a["sigma_high"], a["sigma_low"]))

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        offset, low, high = edges - a["mean"], a["sigma_low"], a["sigma_high"]
        below = _gaussian_integrals(select(offset > 0, 0.0, offset) / low) * low
        return below + _gaussian_integrals(select(offset > 0, offset, 0.0) / high) * high

    def knots(self, a: ShapeArguments) -> Array:
        return _bifurcated_knots(a)


class Johnson(PeakLeaf):
    """Johnson's SU, in which gamma + delta·asinh((x − mean)/sigma) is normal (Biometrika 36 (1949) 149)."""

    roles = ("mean", "sigma", "gamma", "delta")
    widths: ClassVar[dict[str, float]] = {"sigma": 1.5}
    above = dict.fromkeys(("sigma", "delta"), 0.0)

    def resolution(self, a: ShapeArguments) -> Any:
        return a["sigma"] / a["delta"]

    def density(self, x: Array, a: ShapeArguments) -> Any:
        z = (x - a["mean"]) / a["sigma"]
        return _gaussian(a["gamma"] + a["delta"] * np.arcsinh(z)) / np.sqrt(1 + z * z)

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        normal = a["gamma"] + a["delta"] * np.arcsinh((edges - a["mean"]) / a["sigma"])
        return _gaussian_integrals(normal) * self.resolution(a)

    def knots(self, a: ShapeArguments) -> Array:
        knots: Array = a["mean"] + a["sigma"] * np.sinh((np.linspace(-7, 7, 29) - a["gamma"]) / a["delta"])
        return knots

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        # At the upper bound of delta it is as good as a Gaussian.
        return super().guess(outline, a) | {"gamma": Guess(0.0, -10.0, 10.0), "delta": Guess(1.5, 0.1, 20.0)}


class Landau(PeakLeaf):
    """Landau's density of (x − mean)/sigma, as in ROOT. It peaks at mean − 0.22278·sigma."""

    roles = ("mean", "sigma")
    # Its full width at half maximum is 4.02·sigma.
    widths: ClassVar[dict[str, float]] = {"sigma": FWHM_PER_SIGMA / 4.02}
    extra_nodes = 600

    def resolution(self, a: ShapeArguments) -> Any:
        return a["sigma"] / self.widths["sigma"]

    def density(self, x: Array, a: ShapeArguments) -> Any:
        return landau((x - a["mean"]) / a["sigma"])

    def knots(self, a: ShapeArguments) -> Array:
        return side_by_side([super().knots(a), a["mean"] - a["sigma"] * np.arange(1.5, 5.5, 0.25)])


# At the upper bound a power-law tail is an exponential one.
_POWER = Guess(4.0, 0.1, 200.0)
_ONSET = Guess(1.5, 0.05, 10.0)
_TWO_TAILS = {"alpha_low": _ONSET, "n_low": _POWER, "alpha_high": _ONSET, "n_high": _POWER}


def _bifurcated_knots(a: ShapeArguments) -> Array:
    knots: Array = a["mean"] + np.where(_KNOTS > 0, a["sigma_high"], a["sigma_low"]) * _KNOTS
    return knots


def _gaussian(z: Any) -> Any:
    t = value_of(z)
    square = t * t
    bell = np.exp(-0.5 * square)
    if not isinstance(z, Dual):
        return bell
    return z.chain(bell, -t * bell, (square - 1) * bell if z.curved else None)


def normal_tail(z: Any) -> Any:
    """Φ(z), less 1 above zero: the smaller tail, which keeps its digits."""
    t = value_of(z)
    distance = np.abs(t)
    near = ~(distance > _GAUSSIAN_REACH)
    tail, scaled = np.zeros(t.shape), _ROOT_HALF * distance[near]
    if len(scaled) < _MANY:
        tail[near] = np.fromiter(map(math.erfc, scaled.tolist()), dtype=float)
    else:
        tail[near] = erfcx(scaled) * np.exp(-scaled * scaled)
    tail *= np.where(t > 0, -0.5, 0.5)
    if not isinstance(z, Dual):
        return tail
    bell = _gaussian(t) / _ROOT_TWO_PI
    return z.chain(tail, bell, -t * bell if z.curved else None)


def _gaussian_integrals(z: Any) -> Any:
    """∫ exp(−z²/2) dz between neighbours."""
    return (linear(differences, normal_tail(z)) + differences(1.0 * (value_of(z) > 0))) * _ROOT_TWO_PI


def _stretch(z: Any, alpha: Any, n: Any) -> Any:
    """u = ln(1 + α·(z − α)/n) in the tail, and 0 before it. The tail is exp(−α²/2 − n·u)."""
    return np.log1p(select(z > alpha, z - alpha, 0.0) * (alpha / n))


def _log_tail(z: Any, alpha: Any, n: Any) -> Any:
    return -0.5 * alpha * alpha - n * _stretch(z, alpha, n)


def _tail_integrals(z: Any, alpha: Any, n: Any) -> Any:
    u = _stretch(z, alpha, n)
    left, right = linear(lambda t: t[:, :-1], u), linear(lambda t: t[:, 1:], u)
    # From the end nearer the peak, so that no exponential overflows.
    inner = select(left < right, left, right)
    step = right - left
    return np.exp((1 - n) * inner - 0.5 * alpha * alpha) * (n / alpha) * step * exprel((1 - n) * np.abs(step))


def _faddeeva(z: Any) -> Any:
    from scipy.special import wofz

    t = value_of(z)
    w = wofz(t)
    if not isinstance(z, Dual):
        return w
    unit = 1j / math.sqrt(math.pi)
    slope = 2 * (unit - t * w)
    curvature = -2 * (w + t * slope)
    # Far from the origin those recurrences cancel; w ≈ i/(√π·z)·Σ (2k − 1)!!/(2z²)ᵏ does not.
    far = np.abs(t) > 20
    if far.any():
        inverse = 1 / t[far]
        square = inverse * inverse
        k = np.arange(6, -1, -1)
        series = np.array([math.prod(range(1, 2 * each, 2)) for each in k]) / 2.0**k * (2 * k + 1)
        slope[far] = -unit * square * np.polyval(series, square)
        curvature[far] = unit * square * inverse * np.polyval(series * (2 * k + 2), square)
    return z.chain(w, slope, curvature)
