"""HistFactory workspaces and HS3 exports against RooFit, from scripts/histfactory_workspaces.py."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import twin

from hepstat_cli import api
from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.readers.roofit.graph import RooVariable
from hepstat_cli.readers.roofit.interpolation import Variation, interpolated
from hepstat_cli.syntax.formula import Formula

DATA = Path(__file__).parents[2] / "data" / "roofit"
REFERENCES = json.loads((DATA / "histfactory-references.json").read_text())
MODIFIERS = str(DATA / "histfactory-modifiers.root")


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("histfactory-modifiers.root", 1e-9),
        ("histfactory-several-observables.root", 1e-9),
        ("histfactory-codes.root", 1e-9),
        ("histfactory-edited.root", 1e-9),
        ("histfactory-with-function.root", 1e-9),
        # RooFit normalises the Uniform constraint, a Gaussian of width 100, between ±10.
        ("histfactory-constraints.root", 3e-4),
        # ROOT exports statistical errors with seven digits.
        ("histfactory-modifiers.hs3.json", 1e-5),
        ("histfactory-several-observables.hs3.json", 1e-5),
        # RooFit integrates some of these numerically.
        ("functions.hs3.json", 1e-4),
    ],
)
def test_the_likelihood_is_that_of_roofit(name, tolerance):
    reference = REFERENCES[name.partition(".")[0]]
    likelihood = compile_model(api.model(str(DATA / name)).spec)
    parameters, points = likelihood.parameters, reference["points"]
    assert set(np.array(parameters.names)[~parameters.fixed]) == set(reference["names"])
    x = np.array(
        [parameters.start_at(dict(zip(reference["names"], p["values"], strict=True))) for p in points]
    )
    assert np.ptp(likelihood.nll(x, likelihood.observed) - [each["nll"] for each in points]) < tolerance


@pytest.mark.parametrize("name", ["histfactory-modifiers.root", "histfactory-modifiers.hs3.json"])
def test_names_and_bins_are_kept_and_default_bounds_are_not(name):
    spec = api.model(str(DATA / name)).spec
    samples = {each.name: {sample.name for sample in each.samples} for each in spec.channels}
    assert samples == {"SR": {"signal", "top", "fakes", "z"}, "top_CR": {"top", "fakes", "other"}}
    assert (spec.config.pois, spec.channels[0].edges) == (("mu",), [0, 1, 3, 3.5])
    parameters = compile_model(spec).parameters
    own = parameters.index("gamma_stat_SR_bin_0")
    assert (parameters.per_bin[own], parameters.upper[own]) == (True, np.inf)
    assert parameters.upper[parameters.index("k_top")] == 5


@pytest.mark.parametrize("name", ["histfactory-modifiers.root", "histfactory-modifiers.hs3.json"])
def test_asimov_data_give_back_the_start(name):
    assert_allclose(api.fit(str(DATA / name), data="asimovData").parameters["mu"].value, 1, atol=1e-3)


def test_tables_and_edits_take_the_bins_of_a_factor_together(hepstat):
    table = hepstat.text("syst-table", MODIFIERS, "--format", "table")
    assert "gamma_stat_SR" in table
    assert "_bin_" not in table
    merged = hepstat("model", MODIFIERS, "--rebin", "3")["model"]["spec"]
    assert [len(each["data"]) for each in merged["observations"]] == [1, 1]


@pytest.mark.parametrize("alpha", [-3.0, -1.2, -0.4, 0.0, 0.9, 2.5])
def test_a_boundary_stretches_the_sextics(alpha):
    def value(code):
        node = interpolated("f", 2.0, [Variation(RooVariable("a"), 1.6, 2.6, code, 2.0)], is_floored=False)
        return Formula(node.members["_formExpr"])({"@0": alpha})

    shift = alpha / 2 * (1.0 + twin.smooth_sign(alpha / 2) * 0.2)
    assert_allclose([value(4), value(6)], 2 + shift)
    assert_allclose(value(5), 2 * twin.rate(alpha / 2, 1.3**2, 0.8**2))


def test_a_negative_variation_has_no_logarithm():
    with pytest.raises(InputError, match=r"parameter 'a': code 5 cannot interpolate from 1 to -0.1"):
        interpolated("f", 1.0, [Variation(RooVariable("a"), -0.1, 2.0, 5)], is_floored=False)


@pytest.mark.parametrize("code", [0, 1])
def test_a_fit_in_a_corner_has_the_errors_of_its_profile(hepstat, code):
    """Both variations raise a yield that is too high already, so −ln L rises as k·|α| from α = 0."""
    axes = [{"name": "x", "min": 0, "max": 1, "nbins": 1}]
    rate = {"type": "normsys", "name": "a", "interpolation": code, "data": {"hi": 1.1, "lo": 1.1}}
    sample = {"name": "b", "data": {"contents": [100]}, "modifiers": [rate]}
    model = {
        "metadata": {"hs3_version": "0.2"},
        "distributions": [{"name": "SR", "type": "histfactory_dist", "axes": axes, "samples": [sample]}],
        "data": [{"name": "seen", "type": "binned", "axes": axes, "contents": [80]}],
        "likelihoods": [{"name": "joint", "distributions": ["SR"], "data": ["seen"]}],
        "parameter_points": [{"name": "default_values", "parameters": [{"name": "alpha_a", "value": 0.3}]}],
    }
    error = hepstat("fit", hepstat.write("model.json", model))["fit"]["parameters"]["alpha_a"]["error"]
    factor = 1.1**error if code else 1 + 0.1 * error
    assert_allclose(100 * (factor - 1) - 80 * np.log(factor) + error**2 / 2, 0.5, rtol=0.01)
