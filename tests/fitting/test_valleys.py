"""Steps along curved valleys, and the second derivatives that bend them."""

import numpy as np
import pytest

from hepstat_cli import api
from hepstat_cli.fitting.newton import Round, minimise
from hepstat_cli.likelihood import Data

EDGES = np.linspace(100, 160, 61)
pytestmark = pytest.mark.filterwarnings("ignore::hepstat_cli.journal.HepstatWarning")


def two_slopes(first, second, fraction):
    parts = [np.diff(np.exp(slope * EDGES)) for slope in (first, second)]
    return 1e6 * (fraction * parts[0] / parts[0].sum() + (1 - fraction) * parts[1] / parts[1].sum())


@pytest.fixture(scope="module")
def model():
    table = {"low": EDGES[:-1], "high": EDGES[1:], "data": two_slopes(-0.03, -0.1, 0.7)}
    return api.model(table, background_shape="(exp + exp)", poi="none").likelihood()


def test_a_bend_is_the_change_that_moved_counts_make(model):
    """The gradient is linear in the counts, and so is the Hessian."""
    x, (counts,), aux = model.parameters.start[None], model.observed.main, model.observed.aux
    step = 0.05 * x * np.random.default_rng(0).normal(size=x.shape)
    at = model.derivatives(x, model.observed, bends=True)
    below, here, above = (model.counts.means(x + k * 1e-3 * step) for k in (-1, 0, 1))
    moved = model.derivatives(x, Data((counts - counts / here * (below + above - 2 * here) / 1e-6,), aux))
    assert at.bends[0].force(step) == pytest.approx(moved.gradient - at.gradient, rel=1e-3, abs=1e-8)

    shift = counts / here * (above - below) / 2e-3
    change = model.derivatives(x, Data((counts - shift,), aux)).hessian.matrix() - at.hessian.matrix()
    slopes = np.array([model.counts.means(x * (1 + 1e-6 * e))[0] - here[0] for e in np.eye(x.size)])
    slopes /= 1e-6 * x.T
    expected = change[0] + (slopes * shift / here**2) @ slopes.T
    unit = np.sqrt(at.hessian.scale() * at.hessian.scale().T)
    found = at.bends[0].curvature(step).among_columns()[0]
    assert found / unit == pytest.approx(expected / unit, abs=1e-6)


def test_a_few_bent_steps_reach_the_floor_of_a_valley(model):
    """The counts are the model's own means, so the least −ln L is zero."""
    parameters = model.parameters
    starts = parameters.start * (1 + 0.02 * np.random.default_rng(1).normal(size=(6, len(parameters))))
    rounds = Round(2, exact=False), Round(12, exact=True, bent=True)
    found = minimise(model, model.observed, starts, parameters.fixed, rounds=rounds)
    assert found.converged.all()
    assert model.nll(found.x, model.observed) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("start", [1e-12, 0.3])
def test_a_factor_that_is_a_square_is_fitted_to_zero(start):
    """The data fall short of the fixed background, so the square can only vanish."""
    samples = [
        {"name": "fixed", "data": [100.0], "modifiers": []},
        {
            "name": "free",
            "data": [10.0],
            "modifiers": [{"name": "square", "type": "normfactor", "data": None}],
        },
    ]
    workspace = {
        "channels": [{"name": "c", "samples": samples}],
        "observations": [{"name": "c", "data": [90.0]}],
        "measurements": [{"name": "m", "config": {"poi": "square", "parameters": []}}],
        "version": "1.0.0",
    }
    model = api.model(workspace, define="square=root*root", poi="root").likelihood()
    model = model.with_parameters(model.parameters.bounded(0, -50, 50))
    found = minimise(model, model.observed, np.array([[start]]), model.parameters.fixed, False, steps=3)
    assert found.converged[0]
    assert found.x[0, 0] == pytest.approx(0, abs=1e-3)
