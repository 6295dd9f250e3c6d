import numpy as np
import pytest
from scipy import optimize
from support.twin import compiled, modifier, random_workspace, sample, signal, workspace

from hepstat_cli.fitting.newton import minimise
from hepstat_cli.fitting.primal_dual import fit_templates
from hepstat_cli.likelihood import Data

approx = pytest.approx


def fits(likelihood, data, held, tolerance=2e-4):
    start = np.tile(likelihood.parameters.start, (len(data), 1))
    return fit_templates(likelihood, data, start, held, tolerance, warm=False)


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_toys_end_in_a_minimum_that_newton_steps_confirm(seed, extended):
    likelihood = compiled(random_workspace(seed, extended))
    parameters = likelihood.parameters
    data = likelihood.sample(np.tile(parameters.start, (40, 1)), np.random.default_rng(seed))
    for held in (parameters.fixed, parameters.holding(*parameters.pois)):
        found = fits(likelihood, data, held)
        polished = minimise(likelihood, data, found.x, held)
        both = found.converged & polished.converged
        assert both.mean() > 0.8
        assert np.quantile(np.abs(found.nll - polished.nll)[both], 0.9) < 1e-3


@pytest.mark.parametrize("scale", [1, 1e3, 1e9])
def test_a_bin_and_its_sideband_in_closed_form(scale):
    """Free, both counts are fitted exactly. At the bound μ = 0 they share one mean, as in Li and Ma."""
    background = sample("b", [4 * scale], modifier("side", "shapesys", [(2 * scale) ** 0.5]))
    likelihood = compiled(workspace({"c": ([5], signal([scale**0.5]), background)}))
    on, off = np.round(scale * np.array([[4], [8]]) + np.sqrt(scale) * np.array([[5, -3, -4], [0, 2, -8]]))
    found = fits(likelihood, Data((on[:, None],), off[:, None]), likelihood.parameters.fixed)
    shares = np.array([on, off]), (on + off) * np.array([[1], [2]]) / 3
    with np.errstate(all="ignore"):
        at_zero = np.nansum(shares[0] * np.log(shares[0] / shares[1]), axis=0)
    assert found.converged.all()
    assert found.nll == approx(np.where(on > off / 2, 0, at_zero), abs=3e-4)
    assert found.x[0, 0] == approx((on[0] - off[0] / 2) / np.sqrt(scale), rel=1e-3)
    assert found.x[1, 0] == 0


def test_empty_bins_stop_a_gaussian_background_at_zero():
    shifts = {"hi_data": [3.0, 1.5, 14.0], "lo_data": [-1.0, -0.5, 6.0]}
    background = sample("b", [1, 0.5, 10], modifier("shift", "histosys", shifts))
    likelihood = compiled(workspace({"c": ([0, 0, 3], signal([0.2, 0.4, 0]), background)}))
    found = fits(likelihood, likelihood.observed, likelihood.parameters.holding(0))

    def nll(shift):
        means = np.array([1.2, 0.9, 10]) + shift * np.array([2, 1, 4])
        return means.sum() - 3 - 3 * np.log(means[2] / 3) + shift**2 / 2

    best = optimize.minimize_scalar(nll, bounds=(-0.6, 1), method="bounded", options={"xatol": 1e-9})
    assert found.converged.all()
    assert (found.x[0, 1], found.nll[0]) == approx((-0.6, best.fun), abs=6e-3)
