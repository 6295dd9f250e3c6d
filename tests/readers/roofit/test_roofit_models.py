"""Choosing a model from a workspace, what is refused, and graphs that are deep or widely shared."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import optimize, stats
from support.model_probe import nll_at

from hepstat_cli import journal
from hepstat_cli.errors import InputError, UsageError
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.readers.roofit.choice import Wishes
from hepstat_cli.readers.roofit.fit_ranges import FitRange
from hepstat_cli.readers.roofit.graph import (
    RooBinning,
    RooCategory,
    RooDataset,
    RooFitWorkspace,
    RooList,
    RooModelConfig,
    RooNode,
    RooVariable,
    in_dependency_order,
)
from hepstat_cli.readers.roofit.model import read_model

CLASSES = Path(__file__).parents[2] / "data" / "roofit" / "classes.root"
EVENTS = np.array([3.5, 4.0, 5.5, 6.5, 5.2])


def variable(name, value, low=-math.inf, high=math.inf, bins=100):
    binning = RooBinning(low, high, bins)
    return RooVariable(name, value=value, binning=binning, is_constant=math.isinf(low))


def pdf(kind, name="pdf", **members):
    return RooNode(name, kind, members, ("RooAbsPdf",))


def formula(name, text, *servers):
    return RooNode(name, "RooFormulaVar", {"_formExpr": text, "_actualVars": RooList(servers)})


X, MEAN, ONE = variable("x", 5, -20, 30), variable("mean", 5, 0, 10), variable("one", 1)


def gaussian(mean=MEAN, name="pdf"):
    return pdf("RooGaussian", name, x=X, mean=mean, sigma=ONE)


def dataset(name="data", values=EVENTS, weights=None, of=X):
    return RooDataset(name, {"x": of}, {"x": np.array(values)}, weights and np.array(weights))


def read(*tops, datasets=None, config=None, snapshots=None, **wishes):
    nodes = {each.name: each for each in in_dependency_order(tops)}
    data = {each.name: each for each in datasets or [dataset()]}
    workspace = RooFitWorkspace(
        "w", "f.root:w", nodes, data, {"c": config} if config else {}, snapshots or {}
    )
    return read_model(workspace, Wishes(**wishes))


def assert_is_gaussian(spec):
    expected = 0.5 * (np.square(EVENTS - 4).sum() - np.square(EVENTS - 5).sum())
    assert nll_at(spec, mean=4) - nll_at(spec, mean=5) == pytest.approx(expected)


def test_a_deep_graph_whose_nodes_are_all_shared_stays_small():
    mean = MEAN
    for level in range(600):
        mean = formula(f"f{level}", "(@0 + x[1]) / 2", mean, formula(f"g{level}", "1 * @0", mean))
    spec = read(gaussian(mean))
    assert len(spec.config.derived) == 1200
    assert_is_gaussian(spec)


def test_a_long_sum_is_within_the_limits_of_a_formula():
    parts = RooList(formula(f"part{k}", "mean / 1000", MEAN) for k in range(1000))
    assert_is_gaussian(read(gaussian(RooNode("total", "RooAddition", {"_set": parts}))))


def test_shared_functions_of_an_observable_and_shared_pdfs_meet_a_limit():
    x, both = X, gaussian()
    for level in range(40):
        x = formula(f"f{level}", "(@0 + @0) / 2", x)
        both = pdf("RooAddPdf", f"sum{level}", _pdfList=RooList([both, both]), _coefList=RooList([ONE]))
    for top in (pdf("RooGaussian", x=x, mean=MEAN, sigma=ONE), both):
        with pytest.raises(InputError, match="limit"):
            read(top)


@pytest.mark.parametrize(
    "text",
    ["@0 + 1/2", "TMath::Sqrt(mean^2)", "x[0] * (sign == sign::plus ? 1 : 0)", "mean * pi / TMath::Pi()"],
)
def test_formulas_mean_what_they_do_in_roofit(text):
    sign = RooCategory("sign", states={"minus": -1, "plus": 1}, index=1)
    assert_is_gaussian(read(gaussian(formula("f", text, MEAN, sign))))


def test_an_unknown_class_is_refused_until_its_formula_is_given():
    own = pdf("MyPeak", _x=X, coefficients=RooList([MEAN]), _power=2)
    with pytest.raises(InputError, match=r"MyPeak 'pdf'.*--class-formula.*x, coefficients\[i\]"):
        read(own)
    for key in ("MyPeak", "pdf"):
        assert_is_gaussian(read(own, formulas={key: "exp(-0.5 * (x - coefficients[0])^power)"}))
    with pytest.raises(InputError, match="uses 'width'"):
        read(own, formulas={"MyPeak": "exp(-x / width)"})
    with pytest.raises(UsageError, match="no class or object 'MyPeek'"):
        read(own, formulas={"MyPeek": "x"})


def test_a_class_does_not_inherit_a_rule():
    with pytest.raises(InputError, match="Mine 'pdf'"):
        read(RooNode("pdf", "Mine", gaussian().members, ("RooGaussian", "RooAbsPdf")))


def test_what_text2workspace_wrote_points_to_the_card():
    with pytest.raises(InputError, match=r"text2workspace.*datacard"):
        read(gaussian(RooNode("n_exp", "ProcessNormalization", {"thetaList_": RooList([MEAN])})))


def test_an_object_without_its_members_is_refused():
    with pytest.raises(InputError, match="damaged"):
        read(pdf("RooGaussian", x=X, mean=MEAN))


def test_the_choice_of_pdf_and_dataset():
    other = gaussian(variable("other", 1, 0, 2), "second")
    with pytest.raises(UsageError, match="--pdf: pdf, second"):
        read(gaussian(), other)
    assert_is_gaussian(read(gaussian(), other, pdf="pdf"))
    assert_is_gaussian(read(gaussian(), other, config=RooModelConfig("c", "pdf")))
    assert_is_gaussian(read(gaussian(), datasets=[dataset("asimovData", [1.0]), dataset()]))
    with pytest.raises(UsageError, match="-n asimovData"):
        read(gaussian(), datasets=[dataset("asimovData")])
    with pytest.raises(UsageError, match="-n: toy, data"):
        read(gaussian(), datasets=[dataset("toy", [1.0]), dataset()])
    assert_is_gaussian(read(gaussian(), datasets=[dataset("toy", [1.0]), dataset()], data="data"))


def test_a_snapshot_gives_values_constancy_and_global_observables():
    measured = variable("measured", 5)
    extra = pdf("RooGaussian", "extra", x=measured, mean=MEAN, sigma=ONE)
    top = pdf("RooProdPdf", "top", _pdfList=RooList([gaussian(), extra]))
    saved = {"saved": {"mean": variable("mean", 3), "measured": variable("measured", 4.5)}}
    config = RooModelConfig("c", "top", global_observables=("measured",))
    settings = read(top, config=config, snapshots=saved, snapshot="saved").config.settings("mean")
    assert (settings.inits, settings.fixed, settings.bounds, settings.auxdata) == (
        [3],
        True,
        [(0, 10)],
        [4.5],
    )


def test_events_outside_the_range_are_left_out_with_a_warning():
    with journal.keeping() as kept:
        assert_is_gaussian(read(gaussian(), datasets=[dataset(values=[*EVENTS, 40.0])]))
    assert [each.code for each in kept.caveats] == ["outside-range"]


@pytest.mark.parametrize(
    ("values", "weights", "is_weighted"),
    [([4.1, 5.3], [2.0, 3.0], False), ([4.1, 5.3], [2.5, 3.0], True), ([4.25, 5.25], [2.5, 3.0], False)],
)
def test_whole_weights_and_histograms_stored_as_events_are_counts(values, weights, is_weighted):
    with journal.keeping():
        spec = read(gaussian(), datasets=[dataset(values=values, weights=weights)])
        assert compile_model(spec).is_weighted == is_weighted
        change = np.square(np.subtract(values, 4)) - np.square(np.subtract(values, 5))
        assert nll_at(spec, mean=4) - nll_at(spec, mean=5) == pytest.approx(0.5 * change @ weights)


def test_a_formula_is_integrated_where_it_fits_and_not_only_where_it_starts():
    width = variable("width", 3, 0.01, 5)
    text = "exp(-0.5 * ((x - 5.03) / width)^2)"
    peak = pdf("RooGenericPdf", _formExpr=text, _actualVars=RooList([X, width]))
    values = np.random.default_rng(1).normal(5.03, 0.1, 200)
    likelihood = initialise(compile_model(read(peak, datasets=[dataset(values=values)])))
    assert best_fit(likelihood, likelihood.observed).x == pytest.approx(
        [np.square(values - 5.03).mean() ** 0.5], rel=1e-4
    )


def test_wide_bins_get_a_warning():
    x = variable("x", 5, -20, 30, bins=10)
    with journal.keeping() as kept:
        compile_model(read(gaussian(), datasets=[dataset(values=[2.5, 7.5], weights=[300.0, 300.0], of=x)]))
    assert [each.code for each in kept.caveats] == ["wide-bins"]


def test_a_counting_model_gets_the_exact_limit_beyond_the_range_of_its_poi(hepstat):
    """9 events, where 3·mu + 4 are expected and mu ends at 3."""
    limit = hepstat("limit", f"{CLASSES}:counting")["limit"]
    exact = optimize.brentq(
        lambda mu: stats.poisson.cdf(9, 3 * mu + 4) / stats.poisson.cdf(9, 4) - 0.05, 0, 9
    )
    assert (limit["method"], limit["observed"]) == ("exact", pytest.approx(exact))


def test_a_count_and_its_sideband_get_the_binomial_test(hepstat):
    found = hepstat("significance", f"{CLASSES}:counting_on_off")["significance"]
    assert found["p_value"] == pytest.approx(stats.binom.sf(8, 20, 1 / 3))


def test_a_limit_on_a_yield_may_pass_the_end_of_its_range(hepstat):
    limits = [
        hepstat("limit", f"{CLASSES}:binned", "--method", "asymptotic", *more)["limit"]["observed"]
        for more in ([], ["--range", "ns=0:1000"])
    ]
    assert limits[0] == pytest.approx(limits[1], rel=1e-3)
    assert limits[0] > 40


@pytest.mark.parametrize(
    "name", ["conditional_factor", "binned", "extended_in_range", "counting_with_errors"]
)
def test_a_stored_document_fits_as_the_workspace_does(hepstat, name):
    stored = hepstat.save("model.json", "model", f"{CLASSES}:{name}")
    assert hepstat("fit", stored)["fit"] == hepstat("fit", f"{CLASSES}:{name}")["fit"]


def test_integrated_bins_fit_their_own_asimov_data(hepstat):
    fit = hepstat("fit", f"{CLASSES}:binned", "--integrate-bins", "--asimov", 25)["fit"]
    found = {name: each["value"] for name, each in fit["parameters"].items()}
    assert found == pytest.approx({"ns": 25, "nb": 35, "m": 5, "s": 1, "c": -0.2}, rel=1e-3)
    assert "does not apply" in hepstat.refusal("fit", f"{CLASSES}:yields", "--integrate-bins", status=2)


def test_sweights_of_a_workspace_add_up_to_its_yields(hepstat):
    source = f"{CLASSES}:conditional_factor"
    rows = list(csv.DictReader(hepstat.text("sweights", source).splitlines()))
    fitted = hepstat("fit", source)["fit"]["parameters"]
    assert len(rows) == 60
    assert {"x", "y"} <= rows[0].keys()
    assert sum(float(each["both_weight"]) for each in rows) == pytest.approx(fitted["ns"]["value"], rel=1e-4)
    assert "extended fit" in hepstat.refusal("sweights", f"{CLASSES}:gaussian")


def test_a_file_of_several_workspaces_lists_them(hepstat):
    assert ":WORKSPACE: gaussian, " in hepstat.refusal("fit", CLASSES, status=2)


def test_a_blinded_yield_is_shown_nowhere(hepstat):
    fit = hepstat("fit", f"{CLASSES}:blinded")["fit"]
    assert [each["name"] for each in fit["yields"][0]["samples"]] == ["pdf"]
    assert not fit.get("derived")


def test_a_window_is_a_saved_range_or_numbers(hepstat):
    named, typed = (
        hepstat("fit", f"{CLASSES}:ranged_yields", "--window", each) for each in ("part", "x=2:8")
    )
    assert named["fit"]["parameters"] == typed["fit"]["parameters"]
    assert "one of part" in hepstat.refusal("fit", f"{CLASSES}:ranged_yields", "--window", "core", status=2)
    assert "outside 0:10" in hepstat.refusal("fit", f"{CLASSES}:ranged_yields", "--window", "20:30", status=2)


@pytest.mark.parametrize("in_product", [False, True])
def test_a_constraint_beside_the_pdf_is_named_and_can_be_added(in_product):
    loose = pdf(
        "RooGaussian", "factor" if in_product else "extra", x=MEAN, mean=variable("centre", 4), sigma=ONE
    )
    if in_product:
        loose = pdf("RooProdPdf", "extra", _pdfList=RooList([loose]))
    with pytest.raises(UsageError, match=r"pdf\*extra"):
        read(gaussian(), loose)
    with journal.keeping() as kept:
        read(gaussian(), loose, pdf="pdf")
    assert "pdf*NAME" in str(kept.caveats)
    assert read(gaussian(), loose, constraints=["extra"]).config.settings("mean").auxdata == [4]


def test_combine_takes_the_options_of_workspaces_and_keeps_bin_factors_apart(hepstat):
    stored = CLASSES.with_name("histfactory-modifiers.root")
    alone = hepstat("fit", stored, "-n", "asimovData")["fit"]["parameters"]
    options = "-n", "asimovData", "--pdf", "ModelConfig", "--independent", "--decorrelate", "alpha_*"
    joint = hepstat("fit", stdin=hepstat.text("combine", f"a={stored}", f"b={stored}", *options))
    counts = (sum("gamma_stat" in name for name in each) for each in (alone, joint["fit"]["parameters"]))
    assert 2 * next(counts) == next(counts)


def test_the_yield_of_an_extension_counts_the_events_in_the_window():
    extended = pdf("RooExtendPdf", "whole", _pdf=gaussian(), _n=variable("n", 4, 0, 50))
    spec, inside = read(extended, fit_range=FitRange(windows={"x": [(3.8, 6)]})), EVENTS[[1, 2, 4]]

    def nll(n, mean):
        return n - np.log(n * stats.truncnorm.pdf(inside, 3.8 - mean, 6 - mean, mean)).sum()

    assert nll_at(spec, n=2, mean=4) - nll_at(spec, n=4, mean=5) == pytest.approx(nll(2, 4) - nll(4, 5))


def test_a_conditional_pdf_is_normalised_in_the_window_for_each_event():
    error, errors = variable("error", 1, 0.1, 3), np.array([1.0, 0.5, 2.0, 1.5, 0.7])
    data = RooDataset("data", {"x": X, "error": error}, {"x": EVENTS, "error": errors})
    wishes = {"conditional": ["error"], "fit_range": FitRange(windows={"x": [(3.8, 6)]})}
    spec = read(pdf("RooGaussian", x=X, mean=MEAN, sigma=error), datasets=[data], **wishes)
    x, sigma = EVENTS[[1, 2, 4]], errors[[1, 2, 4]]

    def nll(mean):
        return -stats.truncnorm.logpdf(x, (3.8 - mean) / sigma, (6 - mean) / sigma, mean, sigma).sum()

    assert nll_at(spec, mean=4) - nll_at(spec, mean=5) == pytest.approx(nll(4) - nll(5))


def test_a_peak_does_not_shrink_onto_the_centre_of_a_bin():
    """Taken at the centres, the likelihood has no bound as the width goes to zero."""
    x, centres = variable("x", 5, 0, 10, 20), np.arange(20) / 2 + 0.25
    counts = np.random.default_rng(3).poisson(100 + 60 * stats.norm.pdf(centres, 5, 1))
    peak = pdf("RooGaussian", "peak", x=x, mean=MEAN, sigma=variable("width", 1, 0, 3))
    parts = RooList([peak, pdf("RooUniform", "flat", x=RooList([x]))])
    whole = pdf("RooAddPdf", _pdfList=parts, _coefList=RooList([variable("f", 0.05, 0, 1)]))
    likelihood = initialise(compile_model(read(whole, datasets=[dataset("data", centres, list(counts), x)])))
    with journal.keeping():
        assert best_fit(likelihood, likelihood.observed).x[likelihood.parameters.index("width")] > 0.25


@pytest.mark.parametrize(
    ("height", "is_ranged", "place", "code"),
    [(40, False, 3, "saved-minimum"), (40, True, 7, "deeper-minimum"), (120, False, 7, "deeper-minimum")],
)
def test_a_saved_peak_moves_only_for_a_range_or_a_decisive_gain(height, is_ranged, place, code):
    x, centres = variable("x", 5, 0, 10, 50), np.arange(50) / 5 + 0.1
    counts = np.rint(100 + np.exp(-0.5 * np.square((centres[:, None] - [3, 7]) / 0.2)) @ [25, height])
    peak = pdf("RooGaussian", "peak", x=x, mean=variable("mean", 3, 0, 10), sigma=variable("width", 0.2))
    parts = RooList([peak, pdf("RooUniform", "flat", x=RooList([x]))])
    whole = pdf("RooAddPdf", _pdfList=parts, _coefList=RooList([variable("f", 0.01, 0, 1)]))
    spec = read(whole, datasets=[dataset("data", centres, list(counts), x)])
    settings = [replace(each, firm=is_ranged and each.name == "mean") for each in spec.config.parameters]
    likelihood = initialise(compile_model(replace(spec, config=replace(spec.config, parameters=settings))))
    with journal.keeping() as kept:
        found = best_fit(likelihood, likelihood.observed).x[likelihood.parameters.index("mean")]
    assert (found, [each.code for each in kept.caveats]) == (pytest.approx(place, abs=0.01), [code])


def test_a_saved_width_cannot_collapse_onto_one_event():
    peak = pdf("RooGaussian", x=X, mean=MEAN, sigma=variable("width", 1, 0, 3))
    parameters = compile_model(read(peak)).parameters
    assert 0 < parameters.lower[parameters.index("width")] <= 0.02
