"""The goodness of a fit: a χ², and its distribution if the model is true.

Binned terms give their deviance, twice −ln L above that of a perfect fit (Baker and Cousins, Nucl. Instrum.
Meth. 221 (1984) 437). Events and sums of weights give Pearson's residuals in bins. The fit has not minimised
those, so their plain sum is not χ² distributed (Chernoff and Lehmann, Ann. Math. Statist. 25 (1954) 579).
It is once the part that a refit would remove is projected out (Dzhaparidze and Nikulin, Theory Probab.
Appl. 19 (1974) 851).

The deviance of a bin with few events is not that of a χ²: an empty tail adds nothing, and bins of two events
add too much. So its first three cumulants are summed over the bins, given the fitted parameters (after
McCullagh, J. Am. Stat. Assoc. 81 (1986) 104), and p is the tail of the shifted gamma distribution with those.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from hepstat_cli.document.results.fit import GoodnessOfFit
from hepstat_cli.errors import option
from hepstat_cli.fitting.best_fit import with_best_peaks
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.likelihood import Data, Derivatives, Likelihood
from hepstat_cli.likelihood.term import Deviance, Residuals, Term, TermData
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.covariance import Eigendecomposition
from hepstat_cli.numerics.deviance import deviance_cumulants
from hepstat_cli.numerics.tails import log_chi2_sf

if TYPE_CHECKING:
    from hepstat_cli.inference.ensemble.plan import ToyPlan

# With more events than this in every bin, fitting changes the cumulants as it does those of a χ².
_PLENTY = 10.0
# Sums of weights are merged until they hold this many effective events, and so are nearly Gaussian.
_LEAST_EFFECTIVE = 20.0
# A χ² of less variance than this is all but fixed by the fit, and tests nothing.
_LEAST_VARIANCE = 0.5


class Chi2Test(Struct, frozen=True):
    """A fit's `chi2`, and its `mean`, `variance` and `third` cumulant if the model is true."""

    chi2: float
    dof: int
    mean: float
    variance: float
    third: float

    @property
    def is_testable(self) -> bool:
        """Whether the χ² could have come out much differently."""
        return self.dof > 0 and self.mean > 0 and self.variance > _LEAST_VARIANCE

    def p_value(self) -> float:
        """The tail of a + b·χ²(k) with the same cumulants."""
        # With next to no events the third cumulant is poorly known, and must not make the tail Gaussian.
        scale = max(self.third / (4 * self.variance), self.variance / (2 * self.mean) / 4)
        k = self.variance / (2 * scale**2)
        return math.exp(log_chi2_sf(max(k + (self.chi2 - self.mean) / scale, 0), k))


def goodness_of_fit(fit: Minimum, toys: "ToyPlan | None" = None) -> GoodnessOfFit:
    """From the cumulants, or else from refitted `toys`."""
    test = chi2_test(fit)
    known = partial(GoodnessOfFit, chi2=test.chi2, dof=max(test.dof, 0))
    if test.dof <= 0:
        return known(p_value=None, reason="there are no degrees of freedom left")
    if toys:
        return _by_toys(fit, toys, known)
    if not test.is_testable:
        return known(
            p_value=None, reason=f"there are too few events to test the fit, but by {option('toys')}"
        )
    return known(p_value=test.p_value(), expected_chi2=test.mean)


@np.errstate(all="ignore")
def chi2_test(fit: Minimum) -> Chi2Test:
    """For a free fit."""
    chi2, dof = _chi2_and_dof(fit.likelihood, fit.x, fit.data)
    dof += fit.inverse_hessian.flat_directions
    means = _poisson_means(fit.likelihood, fit.x[None])[0]
    # A bin that can hold nothing is not among the degrees of freedom.
    possible = (means > 0) | (_poisson_counts(fit.likelihood, fit.data)[0] > 0)
    k = deviance_cumulants(means)
    mean, variance, third = k.d - 1, k.dd - 2, k.ddd - 8
    absorbed = 0.0
    if (means[possible] < _PLENTY).any() and dof > 0:
        leverage, a, absorbed = _effect_of_fitting(fit, means, k.dn)
        # Fitting takes one degree of freedom per unit of leverage from a χ², but less from a sparse bin.
        share = np.clip(1 + k.bend, 0, None)
        mean += leverage * (1 - share)
        variance += 2 * leverage * (1 - share**2)
        third += 8 * leverage * (1 - share**3) - 3 * a * k.ddn + 3 * a * a * k.dnn - a**3 * means
    sums = [float(each[possible].sum()) for each in (mean, variance, third)]
    sums = (sums + _lost_to_penalties(fit)).tolist()
    return Chi2Test(chi2, dof, dof + sums[0], 2 * dof + sums[1] - absorbed, 8 * dof + sums[2])


def _lost_to_penalties(fit: Minimum) -> Array:
    """The change of the three cumulants. A penalty's datum does not fluctuate, so it adds less than one.

    Each adds λ·χ²(1), with λ an eigenvalue of the penalties' block of the hat matrix.
    """
    if not fit.likelihood.is_penalised:
        return np.zeros(3)
    from hepstat_cli.likelihood.formula_constraints import formula_term

    term = formula_term(fit.likelihood)
    assert term
    slopes = term.whitened(fit.x)[term.is_penalty]
    slopes = slopes[slopes[:, ~fit.held[term.columns]].any(axis=1)]
    shares = np.linalg.eigvalsh(slopes @ fit.inverse_hessian.between(term.columns, term.columns) @ slopes.T)
    return np.array([factor * (shares**power - 1).sum() for power, factor in enumerate((1, 2, 8), 1)])


def _effect_of_fitting(fit: Minimum, means: Array, covariances: Array) -> tuple[Array, Array, float]:
    """Each count's leverage; the part a·(n − ν) of its deviance that the fit fixes; and that part's variance.

    `covariances` are those of each deviance with its count. The fixed part is the regression of the total
    deviance on the score.
    """
    likelihood, x, fixed = fit.likelihood, fit.x, fit.likelihood.parameters.fixed
    constraints, asimov = likelihood.constraints, likelihood.expected(x[None])
    spread = Eigendecomposition(
        likelihood.derivatives(x[None], asimov).hessian, fit.held | fit.idle | fit.at_bound
    )
    covariance, score, errors, first = spread.covariance(), Derivatives.zero(x[None]), [], 0
    for term, (own, *_) in likelihood.shares(asimov):
        if term.is_counted:
            # The gradient Σ (1 − n/ν)·∂ν of these counts is the covariance of the score with the deviance.
            term.add_derivatives(score, x[None], (own - covariances[first : first + own.size],), fixed, False)
            errors += [
                p.errors[-1, :-1] for p in term.predict(x, (own,), fixed, covariance) if p.errors is not None
            ]
            first += own.size
    measured = constraints.poisson[~fixed[constraints.poisson]]
    score.gradient[0, measured] += covariances[first:] / np.maximum(x[measured], 1e-300)
    errors.append(covariance.errors[measured] * constraints.tau[~fixed[constraints.poisson]])
    direction = covariance.times(np.nan_to_num(score.gradient))
    change = (_poisson_means(likelihood, x + 1e-6 * direction)[0] - means) / 1e-6
    inverse = np.where(means > 0, 1 / means, 0)
    leverage = np.minimum(np.square(np.concatenate(errors)) * inverse, 1)
    return leverage, change * inverse, float(direction[0] @ np.nan_to_num(score.gradient[0]))


def _poisson_means(likelihood: Likelihood, x: Array) -> Array:
    """Of each Poisson count in the χ², (n, counts): the bins, then the constraints of free parameters."""
    main = [term.expected(x)[0] for term in likelihood.terms if term.is_counted]
    return np.hstack([*main, likelihood.constraints.expected(x)[:, _is_free_count(likelihood)]])


def _poisson_counts(likelihood: Likelihood, data: Data) -> Array:
    main = [own[0] for term, own in likelihood.shares(data) if term.is_counted]
    return np.hstack([*main, data.aux[:, _is_free_count(likelihood)]])


def _is_free_count(likelihood: Likelihood) -> Mask:
    constraints = likelihood.constraints
    free: Mask = constraints.is_poisson() & ~likelihood.parameters.fixed[constraints.index]
    return free


def _by_toys(fit: Minimum, plan: "ToyPlan", known: Callable[..., GoodnessOfFit]) -> GoodnessOfFit:
    from hepstat_cli.inference.ensemble.loop import Ensemble, gathered
    from hepstat_cli.inference.ensemble.sources import ModelToys

    ensemble = Ensemble(fit.likelihood, plan)
    toys = gathered(
        ensemble.run(ModelToys(fit.x[None]), partial(_refitted, fit.x), plan.count or 0, "goodness")
    )
    ensemble.report()
    return known(**toy_p_value(toys.values, _excess(fit.likelihood, fit.x, fit.data)))


def toy_p_value(statistics: Array, observed: float) -> dict[str, float]:
    """The share of the toys' statistics that reach the observed one, as the fields of a result."""
    from hepstat_cli.inference.ensemble.distribution import TIE

    count, reached = len(statistics), int((statistics >= observed - TIE).sum())
    # Counting the data among the toys makes p valid for any number of them, and never zero.
    p_value = (reached + 1) / (count + 1)
    return {"p_value": p_value, "p_value_error": math.sqrt(p_value * (1 - p_value) / count), "toys": count}


def _refitted(start: Array, likelihood: Likelihood, data: Data) -> Array:
    from hepstat_cli.inference.ensemble.fits import fit_toys

    fixed = likelihood.parameters.fixed
    fits = with_best_peaks(likelihood, data, fit_toys(likelihood, data, start, fixed), fixed)
    excess = np.full(len(data), np.nan)
    for row in np.flatnonzero(fits.converged).tolist():
        excess[row] = _excess(likelihood, fits.x[row], data.take(slice(row, row + 1)))
    return excess


def _excess(likelihood: Likelihood, x: Array, data: Data) -> float:
    """The χ² less what its own fitted means expect of it, which hardly depends on the true parameters."""
    chi2, dof = _chi2_and_dof(likelihood, x, data)
    means, counts = _poisson_means(likelihood, x[None]), _poisson_counts(likelihood, data)
    return chi2 - dof - float((deviance_cumulants(means[(means > 0) | (counts > 0)]).d - 1).sum())


@np.errstate(all="ignore")
def _chi2_and_dof(likelihood: Likelihood, x: Array, data: Data) -> tuple[float, int]:
    """At the best fit `x` (P,), if no direction is flat."""
    size = len(x)
    parameters, constraints = likelihood.parameters, likelihood.constraints
    chi2, dof, residuals, slopes = 0.0, 0, [], []
    in_deviances, in_residuals = np.zeros((2, size), dtype=bool)
    for term, own in likelihood.shares(data):
        misfit = _misfit(term, x, own, parameters.fixed)
        named = np.concatenate([channel.parameters for channel in term.structure()])
        if isinstance(misfit, Deviance):
            chi2, dof, in_deviances[named] = chi2 + misfit.chi2, dof + misfit.measurements, True
        else:
            residuals.append(misfit.values)
            slopes.append(misfit.slopes)
            in_residuals[named] = True
    free = ~parameters.fixed & ~likelihood.idle(x)
    refitted = in_residuals & ~in_deviances & free
    minimised = ~refitted & free
    measured = minimised[constraints.index]
    chi2 += 2 * float(constraints.terms(x[None], data.aux)[0, measured].sum())
    dof += int(measured.sum()) - int(minimised.sum())
    if residuals:
        centres, widths = constraints.priors(data.aux, size)
        pulled = np.flatnonzero(refitted & (widths > 0))
        residual = np.concatenate([(centres - x)[pulled] / widths[pulled], *residuals])
        design = np.hstack([(np.arange(size)[:, None] == pulled) / widths[pulled], *slopes])
        design = design[refitted & (x > parameters.lower) & (x < parameters.upper)]
        design /= np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-300)
        step = np.linalg.lstsq(design.T, residual, rcond=1e-7)[0]
        chi2 += float(np.square(residual - step @ design).sum())
        dof += len(residual) - len(design)
    return max(chi2, 0.0), dof


def _misfit(term: Term, x: Array, data: TermData, fixed: Mask) -> Deviance | Residuals:
    """The term's own, except that sparse bins with sums of weights are merged with their neighbours."""
    if not term.is_weighted:
        return term.misfit(x, data, fixed)
    from hepstat_cli.likelihood.shapes.binned import CountTerm

    if not isinstance(term, CountTerm) or term.variances is None:
        return term.misfit(x, data, fixed)
    mixture, sums, squares = term.mixture(term.scope(x[None], fixed, 1)), data[0][0], term.variances
    effective = np.fmax(mixture.value()[0] * sums.sum() / squares.sum(), sums**2 / squares)
    ends, held = [], 0.0
    for end, count in enumerate(effective.tolist(), 1):
        if (held := held + count) >= _LEAST_EFFECTIVE:
            ends.append(end)
            held = 0.0
    cells = (sums, squares, mixture.value()[0], mixture.jacobian(np.arange(len(x)))[0])
    found, variances, means, slopes = (np.add.reduceat(each, [0, *ends[:-1]], axis=-1) for each in cells)
    # Σw² falls with the sum, and would make each deficit too significant. Weights of one sign allow for that.
    if (np.sqrt(squares) <= sums * (1 + 1e-6)).all():
        variances *= means / found
    errors = np.sqrt(np.where(variances > 0, variances, np.abs(means) * squares.sum() / np.abs(sums).sum()))
    return Residuals((found - means) / errors, slopes / errors)
