"""One bin has μ = (n − b)/s in closed form, so each share of its error is known."""

import math

import numpy as np
import pytest
from pytest import approx
from support.command_line import codes

MODEL = [
    "-n",
    100,
    "-s",
    20,
    "-b",
    "60+-6",
    "--norm-syst",
    "lumi:signal=10%",
    "--norm-syst",
    "xsec:background=5%",
]
SHARES = {"background_err[0]": -6 / 20, "lumi": -2 * math.log(1.1), "xsec": -3 * math.log(1.05)}
STAT, SYST = 10 / 20, math.hypot(*SHARES.values())

# Reference numbers for this model come from an independent Newton fit of the likelihood that pyhf defines.
REGIONS = """\
channel,data,signal,ttbar,ttbar_jesUp,ttbar_jesDown,ttbar_staterr,wjets,wjets_staterr
SR,61,4.2,38.0,40.1,36.3,1.9,14.0,2.2
SR,40,8.9,19.5,21.6,17.9,1.3,6.1,1.4
SR,23,9.7,7.2,8.5,6.2,0.8,2.0,0.7
CR,533,0.3,455.0,466.0,445.0,6.5,31.0,3.1
CR,262,0.4,212.0,224.0,202.0,4.4,12.5,2.0
"""


def column(hepstat, *arguments):
    (found,) = hepstat("syst-table", *arguments)["syst_table"]["columns"]
    return found | {"by_name": {source["name"]: source for source in found["sources"]}}


def ups(found):
    return {name: source["up"] for name, source in found["by_name"].items()}


def test_covariance_shares_add_up(hepstat):
    found = column(hepstat, *MODEL)
    assert ups(found) == approx(SHARES, rel=1e-5)
    assert [found[key]["plus"] for key in ("stat", "syst", "total")] == approx(
        [STAT, SYST, math.hypot(STAT, SYST)], 1e-5
    )


def test_groups_and_external_rows(hepstat):
    external = hepstat.write("e.csv", "Source,Error\nBranching,+0.2 -0.1\nTotal,+0.2 -0.1\n")
    options = [
        "--group",
        "theory=xsec,pdf",
        "--group",
        "rest=*",
        "--external",
        "pdf=5%",
        "--external",
        external,
    ]
    found = column(hepstat, *MODEL, *options)
    rest = math.hypot(SHARES["lumi"], SHARES["background_err[0]"], 0.2)
    assert ups(found) == approx({"rest": rest, "theory": math.hypot(SHARES["xsec"], 0.1)}, rel=1e-5)
    assert found["total"]["minus"] == approx(math.hypot(STAT, SYST, 0.1, 0.1), rel=1e-5)
    assert column(hepstat, *MODEL, "--percent")["stat"]["plus"] == approx(25, rel=1e-5)


def test_freezing_adds_up_where_the_data_constrain_nothing(hepstat):
    found = column(hepstat, *MODEL, "--method", "freeze", "--group", "rates=lumi,xsec")
    assert ups(found) == approx(
        {"background_err": 0.3, "rates": math.hypot(SHARES["lumi"], SHARES["xsec"])}, 1e-5
    )
    assert (found["stat"]["plus"], found["closure"]["plus"]) == approx((STAT, 1), rel=1e-5)


def test_frozen_profile_is_the_poisson_interval(hepstat):
    stat = column(hepstat, *MODEL, "--method", "freeze", "--minos")["stat"]
    for mean in (100 + 20 * stat["plus"], 100 - 20 * stat["minus"]):
        assert 2 * (mean - 100 - 100 * math.log(mean / 100)) == approx(1, abs=1e-3)


def test_impacts_are_refits(hepstat):
    found = column(hepstat, *MODEL, "--method", "impacts")["by_name"]
    assert (found["lumi"]["up"], found["lumi"]["prefit_down"]) == approx((2 / 1.1 - 2, 0.2), abs=1e-4)
    linear = column(hepstat, *MODEL, "--method", "impacts", "--refit", 1)["by_name"]
    assert [name for name, source in linear.items() if source.get("linear")] == ["lumi", "xsec"]
    assert linear["lumi"]["up"] == approx(SHARES["lumi"], rel=1e-5)


def test_two_regions(hepstat):
    model = [
        hepstat.write("t.csv", REGIONS),
        "-b",
        "ttbar",
        "-b",
        "wjets",
        "--float",
        "ttbar",
        "--norm-syst",
        "xsec:wjets=25%",
    ]
    found = column(hepstat, *model)
    assert (ups(found)["jes"], found["stat"]["plus"]) == approx((-0.1241519, 0.4041832), rel=1e-4)
    ranked = column(hepstat, *model, "--method", "impacts")["by_name"]
    assert (ranked["jes"]["up"], ranked["jes"]["down"]) == approx((-0.1366809, 0.1096843), abs=2e-4)
    assert ranked["ttbar_norm"]["free"]
    assert "freeze" in hepstat.refusal("syst-table", *model, "--group", "norm=ttbar_norm", status=2)


@pytest.mark.parametrize("method", ["covariance", "freeze", "impacts"])
def test_a_bound_is_lifted(hepstat, method):
    document = hepstat("syst-table", "-n", 49, "-s", 20, "-b", "60+-6", "--method", method)
    (found,) = document["syst_table"]["columns"]
    assert "bound-lifted" in codes(document)
    assert (found["value"], found["stat"]["plus"], found["syst"]["plus"]) == approx(
        (-11 / 20, 7 / 20, 6 / 20), 1e-4
    )


def test_without_events_the_table_is_for_expected_data(hepstat):
    document = hepstat("syst-table", "-n", 0, "-b", "4+-1")
    (found,) = document["syst_table"]["columns"]
    # The sideband of 16 events and the empty bin together give b = 16/5.
    assert found["stat"]["plus"] == approx(math.sqrt(3.2), rel=1e-4)
    assert "expected" in document["syst_table"]["notes"][0]


def test_without_data_the_errors_are_expected_ones(hepstat):
    assert column(hepstat, "-s", 20, "-b", "61+-6")["stat"]["plus"] == approx(9 / 20, rel=1e-5)


def test_effects_on_yields(hepstat):
    table = hepstat.write(
        "t.csv", "data,signal,bkg,bkg_err,bkg_jesUp,bkg_jesDown\n9,1,10,3,12,9\n20,2,20,4,21,18\n"
    )
    columns = hepstat("syst-table", table, "--on", "yields", "--norm-syst", "lumi=10%")["syst_table"][
        "columns"
    ]
    found = {c["sample"]: {s["name"]: (s["up"], s["down"]) for s in c["sources"]} for c in columns}
    assert found["signal"] == {"lumi": approx((0.3, 3 / 1.1 - 3))}
    assert found["bkg"]["jes"] == approx((3, -3))
    assert found["total"]["lumi"] == approx((3.3, -3))
    assert [shifts for name, shifts in found["total"].items() if "err" in name] == [approx((5, -5))]


@pytest.mark.parametrize("options", [[], ["--method", "freeze"], ["--method", "impacts"], ["--on", "yields"]])
def test_tables_name_the_sources(hepstat, options):
    for format in ("table", "csv", "latex", "markdown"):
        assert "lumi" in hepstat.text("syst-table", *MODEL, *options, "--format", format)


def test_derived_errors_and_their_variations(hepstat):
    # The line through two points has a = y₀ and b = y₁ − y₀.
    root = np.array([[0.2, 0.0], [-0.2, 0.1]])
    formulas = ["--derive", "r=a/b", "--derive", "s=a+b", "--derive", "twice=2*r"]
    points = "x,y,error\n0,6,0.2\n1,9,0.1\n"
    found = hepstat("fit", "--function", "a + b*x", *formulas, stdin=points)["fit"]["derived"]
    jacobian = np.array([[1 / 3, -2 / 3], [1, 1], [2 / 3, -4 / 3]])
    expected = jacobian @ root @ root.T @ jacobian.T
    shifts = np.array([list(variation["shifts"].values()) for variation in found["variations"]])
    ratio = found["quantities"]["r"]
    assert (ratio["value"], ratio["error"]) == approx((2, math.sqrt(expected[0, 0])))
    assert shifts.T @ shifts == approx(expected)
    assert len(shifts) == 2 and shifts[0] @ shifts[1] == approx(0, abs=1e-12)


def test_derive_on_the_command_line(hepstat):
    document = hepstat("fit", "-n", 100, "-b", 64, "--derive", "root=sqrt(mu)", "--derive", "flat=(mu-36)^2")
    assert document["fit"]["derived"]["quantities"]["root"]["error"] == approx(10 / 12, rel=1e-5)
    # The first-order error of a parabola at its minimum is 0, and the true spread is 141.
    assert document["fit"]["derived"]["quantities"]["flat"]["error"] is None
    assert "nonlinear-formula" in codes(document)
    assert "'nu'" in hepstat.refusal("fit", "-n", 100, "-b", 64, "--derive", "r=nu", status=2)


@pytest.mark.parametrize("events", [20, 2000])
def test_prefit_impacts_of_a_constrained_parameter(hepstat, events):
    """With the rate held, the control bin drops out, and μ = (n − b·1.1^θ)/s."""
    bins = f"data,signal,background\n100,20,60\n{events},0,{events}\n"
    options = ["--norm-syst", "xsec:background=10%", "--method", "impacts"]
    xsec = column(hepstat, hepstat.write("t.csv", bins), *options)["by_name"]["xsec"]
    postfit = (1 + events * math.log(1.1) ** 2) ** -0.5
    assert (xsec["up"], xsec["prefit_up"], xsec["prefit_down"]) == approx(
        [3 * (1 - 1.1**theta) for theta in (postfit, 1, -1)], abs=1e-4
    )


@pytest.mark.parametrize("signal", [1e-6, 1, 1e6])
def test_a_table_without_any_event_does_not_depend_on_the_signals_unit(hepstat, signal):
    """With no event, −2Δln L is twice the signal's events, so the 1σ interval ends at half an event."""
    document = hepstat(
        "syst-table", "-n", "0", "-s", f"{signal}", "-b", "0", "--norm-syst", "lumi:signal=0.1%"
    )
    (column,) = document["syst_table"]["columns"]
    assert [signal * column["value"], signal * column["stat"]["plus"]] == approx([0.5, 0.5**0.5], rel=1e-3)


def test_a_fit_just_above_its_bound_names_the_bound(hepstat):
    document = hepstat("syst-table", "-n", "1000000001", "-s", "1", "-b", "1e9+-1e6")
    assert "at its bound of 0;" in document["syst_table"]["notes"][0]
