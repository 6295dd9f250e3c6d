"""With far more systematics than bins, the Hessian stays in factors. Dense algebra is the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.twin import compiled, modifier, sample, signal, workspace

from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.likelihood.templates import layout
from hepstat_cli.numerics.covariance import STIFF, Covariance, Eigendecomposition


def many_systematics(seed, *factors):
    rng, channels = np.random.default_rng(seed), {}
    for name in "ab":
        samples = [signal([5, 20, 9])]
        for number in range(2):
            nominal = rng.uniform(50, 900, 3)
            modifiers = [modifier(f"stat_{name}", "staterror", (0.02 * nominal).tolist())]
            modifiers += [modifier(each, "normfactor", None) for each in factors if number]
            for k in rng.choice(260, 200, replace=False):
                up, down = nominal * (1 + rng.normal(0, 0.004, (2, 3)) * [[1], [0.2]])
                shape = {"hi_data": up.tolist(), "lo_data": (nominal + down - up).tolist()}
                rate = rng.normal(0, 0.01)
                modifiers += [modifier(f"s{k}", "histosys", shape)]
                modifiers += [modifier(f"s{k}", "normsys", {"hi": 1 + rate, "lo": 1 - 0.9 * rate})]
            samples.append(sample(f"b{number}", nominal.tolist(), *modifiers))
        channels[name] = (rng.poisson(np.sum([each["data"] for each in samples], axis=0)).tolist(), *samples)
    return compiled(workspace(channels))


@pytest.fixture(params=["one block", "a block per channel"])
def fit(request, monkeypatch):
    if request.param != "one block":
        monkeypatch.setattr(layout, "_PADDING_ALLOWANCE", -(10**9))
    likelihood = many_systematics(1, "k")
    return best_fit(likelihood, likelihood.observed)


def hessian_at(likelihood, x, exact=True):
    hessian = likelihood.derivatives(x, likelihood.observed, exact).hessian
    assert hessian.is_low_rank
    return hessian


def test_the_factors_are_the_second_derivatives(fit):
    likelihood, moves = fit.likelihood, 1e-6 * np.eye(len(fit.x))
    up, down = (likelihood.derivatives(fit.x + each, fit.data, False).gradient for each in (moves, -moves))
    assert_allclose(hessian_at(likelihood, fit.x[None]).matrix()[0], (up - down) / 2e-6, atol=2e-5, rtol=1e-6)


@pytest.mark.parametrize("exact", [True, False])
def test_solutions_and_positivity_are_those_of_the_dense_matrix(fit, exact):
    rng = np.random.default_rng(2)
    x = fit.x + np.array([[0], [0.001], [0.2], [0.3]]) * rng.normal(size=(4, len(fit.x)))
    hessian = hessian_at(fit.likelihood, np.maximum(x, fit.likelihood.parameters.lower), exact)
    # A parameter that is pinned moves by its target, and pulls the others along.
    pinned, target, right = rng.random(x.shape) < 0.05, *rng.normal(size=(2, *x.shape))
    shift = np.where(pinned, STIFF, 1e-9 if exact else 1e-5) * hessian.scale()
    with np.errstate(invalid="ignore"):
        solution, positive = hessian.solve(np.where(pinned, shift * target, right), shift)
    for row, (matrix, free) in enumerate(zip(hessian.matrix(), ~pinned, strict=True)):
        among = matrix[np.ix_(free, free)] + np.diag(shift[row, free])
        assert positive[row] == (np.linalg.eigvalsh(among)[0] > 0)
        if positive[row]:
            rest = right[row, free] - matrix[np.ix_(free, ~free)] @ target[row, ~free]
            assert_allclose(solution[row, free], np.linalg.solve(among, rest), rtol=1e-6, atol=1e-8)
    assert positive[0]
    assert not (exact and positive.all())


def test_the_covariance_is_the_inverse(fit):
    likelihood, every = fit.likelihood, np.arange(len(fit.x))
    held = likelihood.parameters.holding(*map(likelihood.parameters.index, ["s0", "stat_a[1]"]))
    hessian, inverse = hessian_at(likelihood, fit.x[None]), np.zeros((len(held), len(held)))
    inverse[np.ix_(~held, ~held)] = np.linalg.inv(hessian.matrix()[0][np.ix_(~held, ~held)])
    covariance = Eigendecomposition(hessian, held).covariance()
    assert_allclose(covariance.between(every, every), inverse, atol=1e-9)
    assert_allclose(covariance.times(np.eye(len(held))), inverse, atol=1e-9)
    assert_allclose(covariance.errors**2, np.diag(inverse), atol=1e-9)
    assert_allclose(covariance.without_signs().between(every, every), inverse, atol=1e-9)
    assert not covariance.without_signs().private[~likelihood.parameters.per_bin].any()
    drawn = covariance.draw(3000, np.random.default_rng(3))
    stiffest = np.linalg.eigh(hessian.matrix()[0])[1][:, -12:]
    assert_allclose((drawn @ stiffest).var(axis=0), np.diag(stiffest.T @ inverse @ stiffest), rtol=0.12)
    assert_allclose(drawn.var(axis=0), np.diag(inverse), rtol=0.12)
    variances, axes = np.linalg.eigh(inverse)
    plain = Covariance.from_root(axes * np.sqrt(np.abs(variances)), covariance.degenerate)
    for ours, theirs in zip(*(likelihood.predict(fit.x, each) for each in (covariance, plain)), strict=True):
        assert_allclose(ours.errors, theirs.errors, rtol=1e-6)


def test_two_factors_of_one_sample_are_degenerate():
    likelihood = many_systematics(4, "k", "l")
    fit = best_fit(likelihood, likelihood.observed)
    hessian_at(likelihood, fit.x[None])
    assert {likelihood.parameters.names[k] for k in np.flatnonzero(fit.covariance.degenerate)} == {"k", "l"}
