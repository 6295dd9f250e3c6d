"""--define and --constrain, against closed forms."""

import numpy as np
import pytest

COUNT = ["-n", "130", "-s", "10", "-b", "100"]
POINTS = "x,y,yerr\n0,1,0.5\n1,3,0.5\n2,4,0.5\n"
LINE = ["--function", "a + b*x"]


def test_a_definition_replaces_the_poi(hepstat):
    found = hepstat("fit", *COUNT, "--define", "mu=k2", "--define", "k2=kappa^2")["fit"]["parameters"]
    assert list(found) == ["kappa"]
    assert found["kappa"]["value"] == pytest.approx(3**0.5, rel=1e-4)
    assert found["kappa"]["error"] == pytest.approx(130**0.5 / 10 / (2 * 3**0.5), rel=1e-3)


def test_a_wilson_coefficient_starts_at_zero_and_may_be_negative(hepstat):
    model = hepstat("model", "-n", "105", *COUNT[2:], "--define", "mu=1+0.5*c")["model"]["spec"]
    assert {"name": "c", "inits": [0], "bounds": [[None, None]]} in model["measurements"][0]["config"][
        "parameters"
    ]
    fit = hepstat("fit", "-n", "105", *COUNT[2:], "--define", "mu=1+0.5*c")["fit"]
    assert fit["parameters"]["c"]["value"] == pytest.approx(-1, abs=1e-3)


def test_a_linear_constraint_is_one_more_row_of_least_squares(hepstat):
    design, values = np.array([[2, 0], [2, 2], [2, 4], [10, -20]]), np.array([2, 6, 8, 3])
    best, (chi2,) = np.linalg.lstsq(design, values)[:2]
    fit = hepstat("fit", *LINE, "--constrain", "a-2*b=0.3+-0.1", stdin=POINTS)["fit"]
    assert [fit["parameters"][name]["value"] for name in "ab"] == pytest.approx(best, rel=1e-4)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert [fit["parameters"][name]["error"] for name in "ab"] == pytest.approx(errors, rel=1e-4)
    assert (fit["goodness_of_fit"]["chi2"], fit["goodness_of_fit"]["dof"]) == (
        pytest.approx(chi2, rel=1e-4),
        2,
    )


def test_a_curved_constraint_has_its_curvature(hepstat):
    found = hepstat("fit", *COUNT, "--constrain", "mu^2=4+-2")["fit"]["parameters"]["mu"]
    mu = found["value"]
    assert 10 - 1300 / (100 + 10 * mu) + (mu**2 - 4) * mu / 2 == pytest.approx(0, abs=1e-3)
    assert found["error"] ** -2 == pytest.approx(13000 / (100 + 10 * mu) ** 2 + (3 * mu**2 - 4) / 2, rel=1e-3)


def test_the_datum_moves_in_asimov_data_and_toys(hepstat):
    model = [*COUNT, "--constrain", "2*mu=9+-0.2"]
    assert hepstat("fit", *model, "--asimov", "2")["fit"]["parameters"]["mu"]["value"] == pytest.approx(2)
    pulls = hepstat("toys", *model, "--inject", "mu=2", "--toys", "400")["toys"]["parameters"]["mu"]
    assert (pulls["pull_mean"], pulls["pull_width"]) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--define", "nu=1+c", "replaces no parameter"),
        ("--define", "mu=2*mu", "define one another"),
        ("--constrain", "nu=1+-1", "no parameter 'nu'"),
        ("--constrain", "mu=1", "FORMULA=VALUE"),
        ("--constrain", "log(mu-1)=0+-1", "at the starting values"),
    ],
)
def test_mistakes_are_refused(hepstat, option, text, cause):
    assert cause in hepstat.refusal("fit", *COUNT, option, text, status=3 if "log" in text else 2)


def test_a_nuisance_alone_gets_an_ordinary_constraint(hepstat):
    fit = hepstat("fit", *COUNT, "--float", "background", "--constrain", "background_norm=1.1+-0.2")["fit"]
    assert fit["parameters"]["background_norm"]["constraint"] == pytest.approx(1)
    assert fit["parameters"]["mu"]["value"] == pytest.approx(2, rel=1e-4)
    assert fit["parameters"]["mu"]["error"] == pytest.approx((130 + 20**2) ** 0.5 / 10, rel=1e-4)


def test_a_yield_may_use_definitions(hepstat):
    options = ["--define", "width=k^2+half", "--define", "half=x", "--parameter", "k=1", "--poi", "k"]
    table = "low,high,data,signal,background\n0,1,145,10,100\n"
    model = hepstat("model", "--yield", "signal=width", *options, stdin=table)
    assert hepstat("fit", stdin=model)["fit"]["parameters"]["k"]["value"] == pytest.approx(2, rel=1e-4)


def test_a_declared_parameter_keeps_its_start_and_its_constraint(hepstat):
    model = hepstat("model", *COUNT, "--define", "mu=k*e", "--parameter", "e=0.5+-0.01", "--poi", "k")
    found = hepstat("fit", "--derive", "mu", stdin=model)["fit"]
    assert (found["parameters"]["k"]["value"], found["parameters"]["e"]["constraint"]) == pytest.approx(
        (6, 1), rel=1e-3
    )
    assert found["derived"]["quantities"]["mu"]["value"] == pytest.approx(3, rel=1e-4)
