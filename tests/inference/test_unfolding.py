"""Unfolding and several POIs, against closed forms and iminuit."""

import math
import zipfile

import numpy as np
import pytest
import uproot
import yaml
from iminuit import Minuit
from pytest import approx
from scipy.stats import chi2, poisson
from support.command_line import codes
from uproot.writing.identify import to_TAxis, to_TH2x

# By reconstructed bin, and then by true bin.
RESPONSE = np.array([[80.0, 10, 0], [20, 60, 10], [0, 20, 30], [0, 5, 40]])
EDGES, TRUE_EDGES = np.arange(5.0), np.array([0.0, 1, 2, 4])
COUNTS, TRUTH = np.array([110.0, 105, 52, 61]), np.array([200.0, 190, 160])
UNFOLD = ["u.root", "--response", "response"]
POIS = ["mu[0]", "mu[1]", "mu[2]"]


def matrix(values, axes=(EDGES, TRUE_EDGES), squares=None, titles=("", "")):
    """A TH2D, from contents with or without their flow bins."""
    padding = int(len(values) < len(axes[0]))
    sums, squares = (
        v if v is None else np.pad(v, padding).ravel("F").astype(">f8") for v in (values, squares)
    )
    axes = [
        to_TAxis("axis", t, len(e) - 1, e[0], e[-1], e.astype(">f8"))
        for t, e in zip(titles, axes, strict=True)
    ]
    return to_TH2x(None, "", sums, *[0.0] * 8, squares, *axes)


def write(counts=COUNTS, background=10.0, **objects):
    edges = np.arange(len(counts) + 1.0)
    with uproot.recreate("u.root") as file:
        file["data"], file["background"] = (counts, edges), (np.full(len(counts), background), edges)
        for name, each in ({"response": matrix(RESPONSE)} | objects).items():
            file[name] = each


def values(fit, field="value"):
    return [fit["parameters"][name][field] for name in fit["pois"]["names"]]


def deviance(counts, means):
    return 2 * float((means - counts + counts * np.log(counts / means)).sum()) if means.min() > 0 else 1e9


def minuit(cost, start):
    found = Minuit(lambda x: cost(x), start)
    found.strategy, found.tol = 2, 1e-4
    return found.migrad().hesse()


@pytest.mark.parametrize("seed", range(4))
def test_random_problems_agree_with_minuit(hepstat, seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(3, 7))
    distance = np.linspace(0, size - 1, 2 * size)[:, None] - np.arange(size)
    response = rng.uniform(100, 400, size) * np.exp(-2 * distance**2)
    counts = rng.poisson(response @ rng.uniform(0.7, 1.4, size) + 10).astype(float)
    write(counts, response=matrix(response, (np.arange(2 * size + 1.0), np.arange(size + 1.0))))
    width = [math.inf, 0.2][seed % 2]

    def cost(x, width=width):
        means = response @ x[1:] * 1.05 ** x[0] + 10
        return deviance(counts, means) + x[0] ** 2 + np.square(np.diff(x[1:], 2) / width).sum()

    options = ["--norm-syst", "scale:response=5%", *(["--regularise", str(width)] if seed % 2 else [])]
    fit, best = hepstat("fit", *UNFOLD, *options)["fit"], minuit(cost, [0] + [1] * size)
    assert values(fit) == approx(best.values[1:], abs=1e-3)
    assert np.array(fit["pois"]["covariance"]) == approx(
        np.array(best.covariance)[1:, 1:], rel=0.01, abs=1e-5
    )
    # The test of the prediction leaves regularisation out.
    free = minuit(lambda x: cost(x, math.inf), [0] + [1] * size).fval
    rise = minuit(lambda x: cost(np.append(x, [1] * size)), [0]).fval - free
    test = fit["compatibility"]
    assert (test["chi2"], test["dof"], test["p_value"]) == approx((rise, size, chi2.sf(rise, size)), rel=0.02)


def test_a_square_response_is_inverted_with_its_simulation_statistics(hepstat):
    response, squares = RESPONSE[:3], 0.5 * RESPONSE[:3]
    write(COUNTS[:3], response=matrix(response, (EDGES[:4], TRUE_EDGES), squares))
    inverse = np.linalg.inv(response)
    best = inverse @ (COUNTS[:3] - 10)
    fit = hepstat("fit", *UNFOLD)["fit"]
    assert values(fit) == approx(best, rel=1e-4)
    covariance = inverse @ np.diag(COUNTS[:3] + squares @ best**2) @ inverse.T
    assert np.array(fit["pois"]["covariance"]) == approx(covariance, rel=1e-3)


def test_true_flow_is_a_background_and_reconstructed_flow_is_missed(hepstat):
    whole = np.pad(RESPONSE, 1)
    whole[1:-1, 0], whole[1:-1, -1], whole[0, 1:-1] = 3, 4, TRUTH - RESPONSE.sum(axis=0)
    write(background=3.0, response=matrix(whole))
    fit = hepstat("fit", *UNFOLD, "--true-spectrum", "response", "--luminosity", "2/fb")["fit"]
    write()
    plain = hepstat("fit", *UNFOLD)["fit"]
    assert fit["spectrum"]["values"] == approx(values(plain) * TRUTH / 2, rel=1e-5)
    assert (fit["spectrum"]["edges"], fit["spectrum"]["unit"]) == (TRUE_EDGES.tolist(), "fb")
    scales = np.outer(TRUTH, TRUTH) / 4
    assert fit["spectrum"]["covariance"] == approx(plain["pois"]["covariance"] * scales, rel=1e-4)


def test_a_variation_of_the_true_spectrum_is_no_error_of_a_cross_section(hepstat):
    changes = np.array([1.1, 1.0, 0.8])
    write(
        truth=(TRUTH, TRUE_EDGES),
        truth_theoryUp=(TRUTH * changes, TRUE_EDGES),
        response_theoryUp=matrix(RESPONSE * changes * 1.01),
    )
    for column in hepstat("syst-table", *UNFOLD, "--true-spectrum", "truth")["syst_table"]["columns"]:
        assert column["sources"][0]["up"] == approx(-math.log(1.01) * column["value"], rel=1e-3)


@pytest.mark.parametrize(
    ("table", "response"),
    [
        ("80,20,0,0\n10,60,20,5\n0,10,30,40\n", "m.csv"),
        ("80 10 0\n20 60 10\n0 20 30\n0 5 40\n", "m.csv"),
        (",0,1,2,3\n0,80,20,0,0\n1,10,60,20,5\n2,0,10,30,40\n", "m.csv"),
        ("0,1,2,3\n80,20,0,0\n10,60,20,5\n0,10,30,40\n", "m.csv"),
        (",a,b,c,d\n0,80,20,0,0\n1,10,60,20,5\n2,0,10,30,40\n", "m.csv"),
        ("low,high,a,b,c,d\n0,1,80,20,0,0\n1,2,10,60,20,5\n2,4,0,10,30,40\n", "m.csv"),
        ("[[80,20,0,0],[10,60,20,5],[0,10,30,40]]", "m.json"),
        ("t2,t10,t1\n10,0,80\n60,10,20\n20,30,0\n5,40,0\n", "m.csv:t*"),
    ],
)
def test_a_matrix_in_text_is_the_same_response(hepstat, table, response):
    write()
    hepstat.write(response.partition(":")[0], table)
    fit = hepstat("fit", "u.root", "--ignore", "response", "--response", response)["fit"]
    best = minuit(lambda x: deviance(COUNTS, RESPONSE @ x + 10), [1, 1, 1])
    assert values(fit) == approx(best.values, abs=1e-3)


def test_a_transposed_response_is_not_misread(hepstat):
    write()
    expected = values(hepstat("fit", *UNFOLD)["fit"])
    write(response=matrix(RESPONSE.T, (TRUE_EDGES, EDGES)))
    assert "transposed" in hepstat.refusal("fit", *UNFOLD)
    assert values(hepstat("fit", *UNFOLD, "--true-axis", "x")["fit"]) == approx(expected)
    square = (EDGES[:4], EDGES[:4])
    write(COUNTS[:3], response=matrix(RESPONSE[:3].T, square, titles=("true p", "reco p")))
    assert "transposed" in hepstat.refusal("fit", *UNFOLD)
    write(COUNTS[:3], response=matrix(RESPONSE[:3], square))
    assert "square-response" in codes(hepstat("fit", *UNFOLD))


@pytest.mark.parametrize(
    ("objects", "options", "cause"),
    [
        ({"response": matrix(RESPONSE * [1, 0, 1])}, [], "true bin 1 has no reconstructed"),
        ({"truth": (TRUTH, TRUE_EDGES)}, [], "add --true-spectrum truth"),
        ({"response": (COUNTS, EDGES)}, [], "this is no response"),
        ({"response": matrix(RESPONSE, (2 * EDGES, TRUE_EDGES))}, [], "different bin edges"),
        ({"response_aUp": matrix(RESPONSE.T, (TRUE_EDGES, EDGES))}, [], "different bins"),
        ({"truth": (TRUTH / 140, TRUE_EDGES)}, ["--true-spectrum", "truth"], "expected events"),
        ({"truth": (TRUTH, EDGES[:4])}, ["--true-spectrum", "truth"], "different bin edges"),
        (
            {"truth": (TRUTH, TRUE_EDGES), "response": matrix(RESPONSE / TRUTH)},
            ["--true-spectrum", "truth"],
            "probab",
        ),
    ],
)
def test_a_doubtful_response_is_refused(hepstat, objects, options, cause):
    write(**objects)
    assert cause in hepstat.refusal("fit", *UNFOLD, *options)


def test_the_bias_of_regularisation_is_that_of_the_linear_estimator(hepstat):
    write(response=matrix(100 * RESPONSE))
    truth, bend = np.array([1.0, 1.1, 1.0]), np.array([1, -2, 1]) / 0.05
    information = 100 * RESPONSE.T @ np.diag(1 / (100 * RESPONSE @ truth + 10)) @ (100 * RESPONSE)
    covariance = np.linalg.inv(information + np.outer(bend, bend))
    expected = covariance @ information @ truth
    spreads = np.sqrt(np.diag(covariance @ information @ covariance))
    model = [*UNFOLD, "--regularise", "0.05", "--inject", "mu=1,1.1,1"]
    assert values(hepstat("fit", *model, "--asimov", "1")["fit"]) == approx(expected, abs=1e-3)
    studies = hepstat("toys", *model, "--toys", "2000")["toys"]["parameters"]
    assert [studies[name]["mean"] for name in POIS] == approx(expected, abs=2e-3)
    assert [studies[name]["spread"] for name in POIS] == approx(spreads, rel=0.06)
    ends = (np.sqrt(np.diag(covariance)) * [[1], [-1]] - (expected - truth)) / spreads / 2**0.5
    coverage = [(math.erf(high) - math.erf(low)) / 2 for high, low in ends.T]
    assert [studies[name]["coverage"] for name in POIS] == approx(coverage, abs=0.04)
    # The statistical error is that spread, and a penalty adds its leverage to the χ², not one.
    columns = hepstat("syst-table", *model, "--asimov", "1")["syst_table"]["columns"]
    assert [column["stat"]["plus"] for column in columns] == approx(spreads, rel=0.02)
    goodness = hepstat("fit", *model, "--asimov", "1")["fit"]["goodness_of_fit"]
    assert goodness["expected_chi2"] == approx(1 + bend @ covariance @ bend, abs=0.02)


SEPARATE = "data,background,a,b\n{},{},{},0\n{},{},0,{}\n"


@pytest.mark.parametrize("method", ["covariance", "freeze", "impacts"])
def test_a_column_for_each_poi_and_formula(hepstat, method):
    options = [
        "--response",
        "a,b",
        "--norm-syst",
        "lumi:a,b=2%",
        "--derive",
        "r=mu[0]/mu[1]",
        "--derive",
        "s=mu[0]+mu[1]",
    ]
    table = SEPARATE.format(2100, 100, 1000, 3100, 100, 1000)
    columns = hepstat("syst-table", *options, "--method", method, stdin=table)["syst_table"]["columns"]
    assert [(each["name"], each["value"]) for each in columns] == [
        (name, approx(value)) for name, value in {"mu[0]": 2, "mu[1]": 3, "r": 2 / 3, "s": 5}.items()
    ]
    stat = [
        2100**0.5 / 1000,
        3100**0.5 / 1000,
        2 / 3 * math.hypot(2100**0.5 / 2000, 3100**0.5 / 3000),
        5200**0.5 / 1000,
    ]
    assert [each["stat"]["plus"] for each in columns] == approx(stat, rel=1e-3)
    shifts = [(lumi["up"] - lumi["down"]) / 2 for (lumi,) in (each["sources"] for each in columns)]
    assert shifts == approx(-math.log(1.02) * np.array([2, 3, 0, 5]), abs=2e-4)


def test_with_few_events_the_compatibility_is_that_of_the_poisson_sum(hepstat):
    options = ["--response", "a,b", "--range", "mu=0:", "--toys", "8000"]
    test = hepstat("fit", *options, stdin=SEPARATE.format(0, 0.2, 2, 4, 0.2, 1))["fit"]["compatibility"]

    def rise(count, mean):
        return 2 * (poisson.logpmf(count, np.maximum(count, 0.2)) - poisson.logpmf(count, mean))

    counts = np.arange(30)
    q, chances = (
        rise(counts, 2.2)[:, None] + rise(counts, 1.2),
        np.outer(*poisson.pmf(counts, [[2.2], [1.2]])),
    )
    assert test["chi2"] == approx(q[0, 4], rel=1e-4)
    assert test["p_value"] == approx(chances[q >= q[0, 4] - 1e-9].sum(), abs=3.5 * test["p_value_error"])
    unasked = hepstat("fit", *options[:4], stdin=SEPARATE.format(0, 0.2, 2, 4, 0.2, 1))["fit"][
        "compatibility"
    ]
    assert (unasked["toys"], unasked["reason"]) == (1000, "there are few events")


def test_pois_that_the_data_cannot_tell_apart_are_one_degree_of_freedom(hepstat):
    table = "data,background,a,b\n1500,100,500,700\n800,100,250,350\n"
    fit = hepstat("fit", "--response", "a,b", "--prediction", "mu=1,1.1", stdin=table)["fit"]
    assert fit["compatibility"]["dof"] == 1 and fit["pois"]["covariance"] == [[None, None]] * 2
    counts, shape = np.array([1500, 800]), np.array([2, 1])
    rise = (
        deviance(counts, 635 * shape + 100)
        - minuit(lambda x: deviance(counts, x[0] * shape + 100), [700]).fval
    )
    assert fit["compatibility"]["chi2"] == approx(rise, rel=1e-3)


def test_toys_of_a_quadratic_model_reach_both_solutions(hepstat):
    # At c = 1 and c = −1 the yields differ by one error in the second bin, so Φ(−1/2) of the toys prefer −1.
    options = [
        "--response",
        "a,b",
        "--define",
        "mu[0]=1+c^2",
        "--define",
        "mu[1]=1+0.005*c",
        "--inject",
        "c=1",
    ]
    study = hepstat("toys", *options, stdin=SEPARATE.format(2e4, 0, 1e4, 1e4, 0, 1e4))["toys"]["parameters"][
        "c"
    ]
    assert study["mean"] == approx(math.erf(0.5 / 2**0.5), abs=0.1)


def test_asimov_data_with_injected_values(hepstat):
    write()
    options = ["--norm-syst", "lumi=10%", "--asimov", "2", "--inject", "mu[1]=0.5", "--inject", "lumi=1"]
    fit = hepstat("fit", *UNFOLD, *options)["fit"]
    assert fit["yields"][0]["data"] == approx(1.1 * (RESPONSE @ [2, 0.5, 2] + 10))
    assert [*values(fit), fit["parameters"]["lumi"]["value"]] == approx([2, 0.5, 2, 1], abs=1e-3)
    assert "without --asimov" in hepstat.refusal("fit", *UNFOLD, "--inject", "mu=1", status=2)
    assert "others are profiled" in hepstat.refusal("limit", *UNFOLD, status=2)


@pytest.mark.parametrize("command", ["fit", "syst-table"])
def test_hepdata_has_edges_cross_sections_and_covariance(hepstat, command):
    write(truth=(TRUTH, TRUE_EDGES))
    hepstat.save(
        "fit.json", "fit", *UNFOLD, "--true-spectrum", "truth", "--luminosity", "2pb-1", "--norm-syst", "a=5%"
    )
    hepstat.text(command, "fit.json", "-o", "out.zip")
    with zipfile.ZipFile("out.zip") as archive:
        spectrum, covariance = (yaml.safe_load(archive.read(f"table{n}.yaml")) for n in (1, 2))
    assert spectrum["independent_variables"][0]["values"][2] == {"low": 2, "high": 4}
    best = minuit(
        lambda x: deviance(COUNTS, (RESPONSE @ x[1:] + 10) * 1.05 ** x[0]) + x[0] ** 2, [0, 1, 1, 1]
    )
    whole, density = spectrum["dependent_variables"][:2]
    assert whole["header"]["units"] == "pb"
    assert [each["value"] for each in density["values"]] == approx(
        best.values[1:] * TRUTH / [2, 2, 4], rel=1e-3
    )
    expected = np.array(best.covariance)[1:, 1:] * np.outer(TRUTH, TRUTH) / 4
    sizes = [
        [e.get("symerror") or e["asymerror"]["plus"] for e in each["errors"]] for each in whole["values"]
    ]
    assert np.square(sizes).sum(axis=1) == approx(np.diag(expected), rel=0.01)
    assert [each["value"] for each in covariance["dependent_variables"][0]["values"]] == approx(
        expected.ravel(), rel=0.01
    )


def test_a_poi_that_empties_a_bin_has_an_interval_and_no_hesse_error(hepstat):
    document = hepstat("fit", "--response", "a,b", stdin=SEPARATE.format(100, 10, 50, 0, 1, 2))
    first, second = (document["fit"]["parameters"][name] for name in POIS[:2])
    # −2 ln L = 2·(1 + 2·μ), from where that is zero.
    assert (second["value"], second["upper"]) == approx((-0.5, -0.25), abs=2e-3)
    assert second["error"] is None and "at-bound" in codes(document)
    assert document["fit"]["pois"]["covariance"] == [[approx(first["error"] ** 2), None], [None, None]]
    assert first["error"] == approx(0.2, rel=1e-3)


def test_a_regularised_model_is_not_tested(hepstat):
    write()
    options = [*UNFOLD, "--regularise", "0.1", "--poi", "mu[1]"]
    assert "no measurement" in hepstat.refusal("significance", *options, status=2)


def test_inputs_with_several_pois_are_compared_in_all(hepstat):
    counts = np.array([[120.0, 80], [90, 100]])
    for name, (a, b) in zip("xy", counts, strict=True):
        hepstat.save(name, "model", "--response", "a,b", stdin=SEPARATE.format(a, 10, 100, b, 10, 100))
    found = hepstat("combine", "x", "y")["combine"]
    assert (found["chi2"], found["dof"]) == (approx(deviance(counts, counts.mean(axis=0)), rel=1e-4), 2)


def test_a_table_is_matched_to_the_data_by_its_labels_and_has_no_total(hepstat):
    hepstat.write("d.csv", "bin,data,background\nee,50,0\nmm,30,0\nem,40,0\n")
    hepstat.write("m.csv", "name,em,ee,mm\nsoft,0,25,15\nhard,10,0,0\n")
    spectrum = hepstat("fit", "d.csv", "--response", "m.csv")["fit"]["spectrum"]
    assert (spectrum["labels"], spectrum["values"]) == (["soft", "hard"], approx([2, 4], rel=1e-4))
    hepstat.write("m.csv", "0,25,15\n10,0,0\n10,25,15\n")
    assert "total of the others" in hepstat.refusal("fit", "d.csv", "--response", "m.csv")


def test_channels_share_the_true_bins(hepstat):
    halves = {"A": slice(2), "B": slice(2, 4)}
    with uproot.recreate("two.root") as file:
        for name, bins in halves.items():
            file[f"{name}/data"], file[f"{name}/background"] = (
                (each[bins], EDGES[:3]) for each in (COUNTS, 0 * COUNTS + 10)
            )
            file[f"{name}/response"] = matrix(RESPONSE[bins], (EDGES[:3], TRUE_EDGES))
    best = minuit(lambda x: deviance(COUNTS, RESPONSE @ x + 10), [1, 1, 1])
    assert values(hepstat("fit", "two.root", "--response", "response")["fit"]) == approx(
        best.values, abs=1e-3
    )


@pytest.mark.parametrize("command", ["fit", "syst-table"])
def test_results_of_several_pois_are_not_averaged_as_one(hepstat, command):
    for name, count in {"x": 100, "y": 120}.items():
        hepstat.save(
            name,
            command,
            "--response",
            "a,b",
            "--no-model",
            stdin=SEPARATE.format(count, 10, 100, 90, 10, 100),
        )
    assert "several quantities" in hepstat.refusal("combine", "x", "y", "--measurements")
