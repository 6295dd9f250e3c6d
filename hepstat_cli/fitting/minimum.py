"""One careful local fit: Newton steps, and Minuit if they fail."""

import copy
from functools import cached_property
from typing import Literal

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import NoResultError, UsageError, option
from hepstat_cli.fitting.corners import in_corners, profiled_covariance
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.likelihood import Data, Derivatives, Likelihood
from hepstat_cli.likelihood.term import Overstep
from hepstat_cli.numerics.arrays import Array, Index, Mask, with_value
from hepstat_cli.numerics.covariance import Covariance, Eigendecomposition

Minimizer = Literal["newton", "minuit"]
# MIGRAD's point stands as its own if Newton steps from it gain less than this.
_MINUIT_AGREES = 1e-4
SEE_CHECK = "'hepstat check' may show why"


class ImpossibleDataError(NoResultError):
    """The likelihood is zero wherever the fit looked."""


class Minimum:
    """A converged fit. `gradient` along a held parameter is the slope of that parameter's profile."""

    def __init__(
        self,
        likelihood: Likelihood,
        data: Data,
        held: Mask,
        found: Minima,
        minimizer: Minimizer,
        row: int = 0,
    ) -> None:
        self.likelihood, self.data, self.held, self.minimizer = likelihood, data, held, minimizer
        self.x: Array = found.x[row]
        self.nll = float(found.nll[row])
        self.gradient: Array = found.gradient[row]

    @cached_property
    def at_bound(self) -> Mask:
        """The free parameters that ended on a bound, or that press a density against zero."""
        return (self._on_own_bound | self.at_edge) & ~self.held & ~self.idle

    @cached_property
    def idle(self) -> Mask:
        """The parameters of the envelopes' members that were not chosen."""
        return self.likelihood.idle(self.x)

    @cached_property
    def at_edge(self) -> Mask:
        """The free parameters that press a density against zero: the edge of positivity."""
        pressing = np.zeros(len(self.x), dtype=bool)
        for edge in self.edges:
            pressing |= edge.pressing[0]
        return pressing & ~self.held

    @property
    def edges(self) -> tuple[Overstep, ...]:
        """The densities that the fit holds at zero."""
        has_shapes = any(term.family == "shapes" for term in self.likelihood.terms)
        return self._derivatives.edges if has_shapes else ()

    @cached_property
    def inverse_hessian(self) -> Covariance:
        """With the held parameters, those on a bound, and a density that is at zero kept where they are."""
        still = self.held | self.idle | self._on_own_bound
        return Eigendecomposition(self._derivatives.hessian, still).covariance()

    @cached_property
    def in_corners(self) -> Index:
        """The parameters that ended in a corner of an interpolation. Their errors come from the profile."""
        if self.likelihood.is_weighted or all(term.family == "shapes" for term in self.likelihood.terms):
            return np.empty(0, dtype=np.intp)
        return in_corners(self.likelihood, self.data, self.x, self.inverse_hessian)

    @property
    def _on_own_bound(self) -> Mask:
        return (self.x <= self.likelihood.parameters.lower) | (self.x >= self.likelihood.parameters.upper)

    @cached_property
    def _derivatives(self) -> Derivatives:
        return self.likelihood.derivatives(self.x[None], self.data)

    @cached_property
    @np.errstate(all="ignore")
    def covariance(self) -> Covariance:
        """The covariance of the estimates: the inverse Hessian V, but for corners and weighted events.

        Each weighted term then adds V·(C − H)·V, where C is the variance of its gradient and H its Hessian.
        For one term that is the sandwich estimator (Langenbruch, Eur. Phys. J. C 82 (2022) 393).
        If the weights were fitted, each source of their error adds b·bᵀ + b·cᵀ + c·bᵀ to C, where b is how it
        moves the gradient and c is its covariance with the gradient.
        """
        inverse, fixed = self.inverse_hessian, self.likelihood.parameters.fixed
        if len(self.in_corners):
            still = self.held | self.idle
            return profiled_covariance(self.likelihood, self.data, self.x, still, inverse, self.in_corners)
        if not self.likelihood.is_weighted:
            return inverse
        excess = np.zeros((len(self.x), len(self.x)))
        by_source: dict[str, Array] = {}
        for term, data in self.likelihood.shares(self.data):
            if term.is_weighted:
                own = Derivatives.zero(self.x[None])
                term.add_derivatives(own, self.x[None], data, fixed, exact=True)
                excess += term.score_variance(self.x, data, fixed) - own.hessian.matrix()[0]
                for name, changes in term.weight_errors.items():
                    # The gradient is linear in the weights.
                    moved = Derivatives.zero(twice := self.x[None].repeat(2, axis=0))
                    term.add_derivatives(moved, twice, (*data[:-1], data[-1] + changes), fixed, exact=True)
                    by_source[name] = by_source.get(name, 0) + moved.gradient - own.gradient
        for b, c in by_source.values():
            excess += np.outer(b, b + c) + np.outer(c, b)
        matrix = inverse.between(np.arange(len(self.x)), np.arange(len(self.x)))
        unit = np.where(inverse.errors > 0, inverse.errors, 1.0)
        variances, axes = np.linalg.eigh((matrix + matrix @ excess @ matrix) / unit / unit[:, None])
        root = inverse.errors[:, None] * axes * np.sqrt(np.maximum(variances, 0))
        return Covariance.from_root(root, inverse.degenerate)

    def with_emptied_bins(self) -> "Minimum":
        """With the POIs `at_edge` that have pulled the yield of a bin without events to zero.

        The curvature there is only that of the wall which keeps the yield from falling further.
        """
        pois = [poi for poi in self.likelihood.parameters.pois if not (self.held[poi] or self.at_bound[poi])]
        if not pois or not self._derivatives.at_wall[0]:
            return self

        def totals(x: Array) -> Array:
            counted = [p.yields.sum(axis=0) for p in self.likelihood.predict(x) if p.data_errors is None]
            return np.concatenate(counted)

        before, errors = totals(self.x), self.inverse_hessian.errors
        moved = [totals(with_value(self.x, poi, self.x[poi] + errors[poi])) for poi in pois]
        changes = np.abs(moved - before)[:, before < 0]
        other = copy.copy(self)
        other.at_edge = self.at_edge.copy()
        # A POI that only leaks into such a bin keeps its error.
        other.at_edge[pois] |= (changes > 0.1 * changes.max(axis=0)).any(axis=1)
        other.at_bound = self.at_bound | other.at_edge
        return other

    def moved_most(self, other: Array) -> int:
        """The parameter in which another point (P,) lies the most errors away."""
        errors = self.inverse_hessian.errors
        return int((np.abs(other - self.x) / np.where(errors > 0, errors, np.inf)).argmax())


def local_fit(
    likelihood: Likelihood,
    data: Data,
    start: Array | None = None,
    held: Mask | None = None,
    minimizer: Minimizer = "newton",
) -> Minimum:
    """The minimum next to `start` (P,), by default the nominal values; or a `NoResultError`."""
    start = likelihood.parameters.start if start is None else start
    held = likelihood.parameters.fixed if held is None else held
    if minimizer == "minuit":
        likelihood.require_one_shape(option("minimizer", "minuit"))
        return _minuit_fit(likelihood, data, start, held, asked=True)
    found = minimise(likelihood, data, start[None], held)
    if np.isinf(found.nll[0]):
        where = likelihood.with_observed(data).impossible_bin(found.x[0])
        cause = "there are data where nothing is predicted" if where else "the likelihood is zero"
        raise ImpossibleDataError(cause, place=where or "")
    if not found.converged[0] and (pois := [each for each in likelihood.parameters.pois if not held[each]]):
        # A nominal signal that is far too large drags the nuisances into a long, curved valley.
        without = np.where(np.isin(np.arange(len(start)), pois), 0.0, start)
        again = minimise(likelihood, data, without[None], held)
        found = again if again.converged[0] and again.nll[0] <= found.nll[0] else found
    if found.converged[0]:
        return Minimum(likelihood, data, held, found, "newton")
    minimum = _minuit_fit(likelihood, data, found.x[0], held, asked=False)
    journal.warn("minuit-fallback", "Newton steps did not converge in a fit, so Minuit finished it")
    return minimum


def _minuit_fit(likelihood: Likelihood, data: Data, start: Array, held: Mask, asked: bool) -> Minimum:
    from hepstat_cli.fitting.minuit import MAX_PARAMETERS, migrad

    if (~held).sum() > MAX_PARAMETERS:
        if asked:
            raise UsageError(
                f"{option('minimizer', 'minuit')} takes at most {MAX_PARAMETERS} free parameters"
            )
        raise NoResultError("the fit did not converge", SEE_CHECK)
    x = migrad(likelihood, data, start, held | likelihood.idle(start))
    found = minimise(likelihood, data, x[None], held)
    if np.isinf(found.nll[0]) and asked:
        return local_fit(likelihood, data, start, held)
    if not found.converged[0]:
        gradient = np.abs(likelihood.derivatives(found.x, data).gradient[0]) * (1 + np.abs(found.x[0]))
        name = likelihood.parameters.names[int(np.where(held, 0, np.nan_to_num(gradient)).argmax())]
        raise NoResultError(
            "the fit did not converge, even with Minuit", f"look at {name}, or run 'hepstat check'"
        )
    gain = float(likelihood.nll(x[None], data)[0] - found.nll[0])
    if asked and gain > _MINUIT_AGREES:
        journal.warn(
            "minuit-short", "Minuit stopped short of a minimum in a fit, so Newton steps finished it"
        )
    return Minimum(likelihood, data, held, found, "minuit")
