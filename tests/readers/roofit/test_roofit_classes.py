"""Each RooFit class against ROOT's values, which scripts/roofit_workspaces.py stored."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from hepstat_cli import journal
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.fitting.newton import minimise
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.readers.files import open_input
from hepstat_cli.readers.roofit.choice import Wishes
from hepstat_cli.readers.roofit.fit_ranges import FitRange
from hepstat_cli.readers.roofit.model import read_model
from hepstat_cli.readers.roofit.stored import read_workspace
from hepstat_cli.readers.root.objects import RootFile

FOLDER = Path(__file__).parents[2] / "data" / "roofit"
OF_ROOT = json.loads((FOLDER / "classes.json").read_text())
# RooFit integrates a step numerically, leaves a spline unnormalised, and samples a convolution.
TOLERANCES = {"generic": 1e-4, "generic_step": 1e-4, "histogram_quadratic": 3e-3, "convolution": 3e-2}
# A tail's rate is kept a millionth apart from the decay's.
TOLERANCES |= {"decay_with_tail": 1e-4, "decay_with_late_tail": 1e-4}
# One of each kind of term and shape that only workspaces make.
SPECIAL = [
    "binned",
    "binned_two",
    "crystal_ball_two_widths",
    "conditional_factor",
    "conditional_formula",
    "constraint_landau",
    "constraint_lognormal",
    "constraint_multivariate",
    "constraint_poisson_of_sum",
    "counting_correlated",
    "decay_with_error",
    "extended_in_range",
    "histogram_conditional",
    "histogram_linear",
    "histogram_two",
    "multivariate",
    "rates",
    "real_sum_extended",
    "tagged_with_background",
    "decay_with_tail",
    "accepted",
]


@cache
def classes():
    return RootFile(open_input(str(FOLDER / "classes.root")))


@cache
def likelihood_of(name):
    with journal.keeping():
        wishes = Wishes(fit_range=FitRange(["part"] * name.startswith("ranged")))
        return initialise(compile_model(read_model(read_workspace(classes(), name), wishes)))


def points_of(name):
    parameters = likelihood_of(name).parameters
    return np.array([parameters.start_at(row["at"]) for row in OF_ROOT[name]])


@pytest.mark.parametrize("name", OF_ROOT)
def test_the_likelihood_is_that_of_roofit(name):
    likelihood = likelihood_of(name)
    ours = likelihood.nll(points_of(name), likelihood.observed)
    if (is_total := np.array(likelihood.parameters.names) == "main_events").any():
        ours = minimise(likelihood, likelihood.observed, points_of(name), ~is_total).nll
    theirs = np.array([row["nll"] for row in OF_ROOT[name]])
    assert ours - ours[0] == pytest.approx(theirs - theirs[0], abs=TOLERANCES.get(name, 1e-6))


@pytest.mark.parametrize("name", SPECIAL)
def test_derivatives_are_those_of_the_likelihood(name):
    likelihood, x = likelihood_of(name), points_of(name)[1:2]
    free, step = np.flatnonzero(~likelihood.parameters.fixed), 1e-5
    moves = step * np.eye(x.shape[1])[free]
    at, above, below = (likelihood.derivatives(x + each, likelihood.observed) for each in (0, moves, -moves))
    assert at.nll == pytest.approx(likelihood.nll(x, likelihood.observed))
    assert at.gradient[0, free] == pytest.approx((above.nll - below.nll) / (2 * step), rel=1e-5, abs=1e-5)
    bends = (above.gradient - below.gradient)[:, free] / (2 * step)
    assert at.hessian.matrix()[0][np.ix_(free, free)] == pytest.approx(bends, rel=1e-4, abs=1e-4)


def pulls(likelihood, x, data):
    """The gradient of each data set, in units of its spread."""
    free = ~likelihood.parameters.fixed
    information = np.diagonal(likelihood.derivatives(x, likelihood.expected(x)).hessian.matrix()[0])
    return likelihood.derivatives(x.repeat(len(data), 0), data).gradient[:, free] / np.sqrt(information[free])


@pytest.mark.parametrize("name", [each for each in SPECIAL if not each.startswith("binned")])
def test_asimov_data_and_toys_come_from_the_parameters(name):
    """The score has a mean of 0, and the information as its variance, only if global observables move too."""
    likelihood, x = likelihood_of(name), points_of(name)[1:2]
    assert pulls(likelihood, x, likelihood.expected(x)) == pytest.approx(0, abs=5e-3)
    found = pulls(likelihood, x, likelihood.sample(x.repeat(200, 0), np.random.default_rng(1)))
    assert found.mean(axis=0) == pytest.approx(0, abs=4 / 200**0.5)
    assert found.std(axis=0) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("name", ["conditional_factor", "histogram_two", "histogram_conditional"])
def test_a_conditional_shape_has_the_integrals_of_its_density(name):
    (term,), x = likelihood_of(name).terms, points_of(name)[1:3]
    edges = {"x": np.array([0, 2.5, 5, 10]), "y": np.array([1.0, 2, 3])}
    # Midpoints of cells that end wherever a histogram's bins do.
    grid = np.meshgrid((np.arange(400) + 0.5) / 40, 1 + (np.arange(200) + 0.5) / 100, indexing="ij")
    for component in term.components:
        a = component.arguments(term.scope(x))
        density = component.node.density_at({k: v.reshape(1, -1) for k, v in zip("xy", grid, strict=True)}, a)
        cells = density.reshape(-1, 400, 200) / 4000
        sums = np.add.reduceat(np.add.reduceat(cells, [0, 100, 200], 1), [0, 100], 2).reshape(len(cells), -1)
        assert component.node.integrals_in(edges, a) == pytest.approx(sums, rel=2e-3, abs=1e-5)


def test_toys_of_a_pdf_that_is_not_extended_keep_the_number_of_events():
    likelihood = likelihood_of("gaussian")
    toys = likelihood.sample(points_of("gaussian"), np.random.default_rng(1))
    assert toys.main[-1].sum(axis=1).tolist() == [60] * 4
