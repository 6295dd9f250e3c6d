"""What the keys of an analysis mean. Expected yields are NumPy's histograms of the same events."""

import awkward as ak
import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose
from support.analysis_inputs import EDGES, at_one_sigma, counted, modifier_of, sample_of, write_trees
from support.command_line import codes

from hepstat_cli.errors import InputError
from hepstat_cli.readers.analysis.entries import PlacedText
from hepstat_cli.readers.analysis.expressions import formula_of
from hepstat_cli.readers.analysis.smoothing import smoothed_variation


def in_sr(events, factor=1.0, variable=None):
    return counted(events, events["n"] >= 2, events["w"] * factor, variable)


def test_yields_errors_data_and_parameters(search):
    search.config["General"]["Fixed"] = [{"Name": "k", "Value": 1.5}]
    search.config["NormFactors"] += [{"Name": "k", "Regions": "CR"}]
    search.config["NormFactors"][0] |= {"Nominal": 2, "Bounds": [-1, 5]}
    search.config["Samples"][1] |= {"Filter": "n == 0", "DisableStaterror": True}
    search.vary(
        "rate", "Normalization", Up={"Normalization": 0.1}, Down={"Normalization": -0.2}, ModifierName="r"
    )
    model, top = search.model(), search.top
    assert_allclose(sample_of(model)["data"], in_sr(top))
    assert_allclose(modifier_of(sample_of(model), "staterror_SR", "staterror"), np.sqrt(in_sr(top, top["w"])))
    assert modifier_of(sample_of(model), "r", "normsys") == {"hi": 1.1, "lo": 0.8}
    # A sample's filter replaces the region's.
    signal = sample_of(model, name="signal")
    assert_allclose(signal["data"], counted(search.signal, search.signal["n"] == 0, search.signal["w"]))
    assert [each["name"] for each in signal["modifiers"]] == ["mu"]
    assert [each["name"] for each in model["channels"][1]["samples"]] == ["top"]
    assert model["observations"][1]["data"] == counted(search.data, search.data["n"] < 2).tolist()
    settings = {each["name"]: each for each in model["measurements"][0]["config"]["parameters"]}
    assert (settings["mu"]["inits"], settings["mu"]["bounds"]) == ([2], [[-1, 5]])
    assert (settings["k"]["inits"], settings["k"]["fixed"]) == ([1.5], True)


def test_each_override_and_the_mirrored_side(search):
    search.vary("a", Up={"Weight": "w * sf"}, Down={"Variable": "x * 0.9"})
    search.vary("b", Up={"Filter": "n > 2"}, Down={"SamplePath": ["top.root", "s*l.root"]})
    search.vary("c", Up={"Tree": "other"}, Down={"Symmetrize": True})
    search.vary("d", Up={"Symmetrize": True}, Down={"Tree": "other"})
    sample, top = sample_of(search.model()), search.top
    nominal, other = in_sr(top), in_sr(search.other)
    assert_allclose(at_one_sigma(sample, "a"), [in_sr(top, top["sf"]), in_sr(top, variable=top["x"] * 0.9)])
    assert_allclose(at_one_sigma(sample, "b"), [in_sr(top, top["n"] > 2), nominal + in_sr(search.signal)])
    assert sum(modifier_of(sample, "a", "histosys")["hi_data"]) == pytest.approx(nominal.sum())
    # The rate and the shape are each mirrored.
    rate = other.sum() / nominal.sum()
    mirrored = (2 - rate) * (2 * nominal - other / rate)
    assert_allclose(at_one_sigma(sample, "c"), [other, mirrored])
    assert_allclose(at_one_sigma(sample, "d"), [mirrored, other])


def test_an_expression_can_build_on_the_one_that_it_replaces(search):
    search.config["Samples"][2] |= {"Filter": "{Filter} & (sf > 1)", "Weight": "w + w"}
    search.vary(Up={"Weight": "{Weight} * sf"}, Down={"Filter": "{Filter} & (n > 2)"})
    top, factor = search.top, 2 * (search.top["sf"] > 1)
    expected = [in_sr(top, factor * top["sf"]), in_sr(top, factor * (top["n"] > 2))]
    assert_allclose(at_one_sigma(sample_of(search.model())), expected)


def test_a_variation_that_cabinetry_divides_by_zero_for(search):
    search.vary(Up={"Weight": "0"}, Down={"Weight": "w"})
    search.vary("large", Up={"Weight": "4 * w"}, Down={"Symmetrize": True})
    sample = sample_of(search.model())
    assert_allclose(at_one_sigma(sample), [np.zeros(4), in_sr(search.top)])
    assert modifier_of(sample, "large", "normsys") == pytest.approx({"hi": 4, "lo": 0.25})


def test_smoothing_is_that_of_cabinetry(search):
    nominal, varied = np.array([[40.0, 35, 30, 26, 22, 18, 15, 12, 9], [41, 39, 36, 33, 27, 19, 16, 14, 8]])
    # From cabinetry 0.6.
    theirs = [41.014994, 39.20296, 36.165974, 32.13618, 26.055038, 19.876497, 16.061816, 12.849453, 9.637089]
    assert_allclose(smoothed_variation(varied, nominal), theirs, atol=1e-6)
    with_gap = smoothed_variation(np.insert(varied, 3, 2), np.insert(nominal, 3, 0))
    assert_allclose(with_gap, np.insert(theirs, 3, 2), atol=1e-6)
    search.vary(Up={"Tree": "other"}, Down={}, Smoothing={"Algorithm": "353QH, twice", "Regions": "CR"})
    model, other = search.model(), search.other
    assert_allclose(at_one_sigma(sample_of(model))[0], in_sr(other))
    rough, smooth = counted(other, other["n"] < 2, other["w"]), at_one_sigma(sample_of(model, "CR"))[0]
    assert smooth.sum() == pytest.approx(rough.sum())
    assert not np.allclose(smooth, rough)


def test_stored_histograms(search):
    with uproot.recreate(search.folder / "h.root") as file:
        for name, values in {"data": [7, 3], "top": [6, 2], "top_up": [9, 3], "signal": [1, 1]}.items():
            file[f"one/{name}"] = np.array(values, float), np.array([0.0, 1, 3])
    search.config["General"] |= {"InputPath": "h.root:{RegionPath}/{SamplePath}{VariationPath}"}
    search.config["Regions"] = [{"Name": "SR", "RegionPath": "one"}]
    search.config["Samples"] = [
        {"Name": n, "SamplePath": n, "Data": n == "data"} for n in ("data", "top", "signal")
    ]
    search.vary(Up={"VariationPath": "_up"}, Down={"Symmetrize": True})
    model = search.model()
    assert model["observations"][0]["data"] == [7, 3]
    assert_allclose(at_one_sigma(sample_of(model)), [[9, 3], [3, 1]])
    assert_allclose(modifier_of(sample_of(model), "staterror_SR", "staterror"), np.sqrt([6, 2]))
    search.vary("w", Up={"VariationPath": "_upp"}, Down={})
    assert (
        "VariationPath: analysis/h.root: no histogram 'one/top_upp'; did you mean one/top_up?"
        in search.refusal()
    )


def test_edges_overflow_and_nan(search, hepstat):
    x = np.array([-1, 0, 30, 159, 160, np.inf, np.nan])
    write_trees(search.folder / "top.root", t={"x": x, "n": np.full(7, 2), "w": np.ones(7)})
    assert sample_of(search.model())["data"] == [1, 1, 0, 1]
    for _ in ("filled", "cached"):
        assert "nan-variable" in codes(hepstat("model", search.write()))
    search.config["Regions"][0]["Overflow"] = True
    assert sample_of(search.model())["data"] == [2, 1, 0, 3]
    search.config["Samples"][2]["Weight"] = "1 / x"
    assert "Weight: it is not a finite number in a selected event of analysis/top.root:t" in search.refusal()


def test_lists_in_each_event(search):
    search.config["Regions"][0] |= {"Variable": "jet[:, 1]", "Filter": "any(jet > 40)"}
    search.config["Regions"][1] |= {"Variable": "jet", "Filter": "jet != 5"}
    search.vary(Up={"Weight": "w * jet / 50"}, Down={}, Regions="CR")
    model, jets, weights = search.model(), search.top["jet"], search.top["w"]
    passes = ak.to_numpy((ak.num(jets) > 1) & ak.any(jets > 40, axis=1))
    assert_allclose(
        sample_of(model)["data"], np.histogram(jets[passes, 1].to_numpy(), EDGES, weights=weights[passes])[0]
    )
    every, repeated = ak.flatten(jets).to_numpy(), np.repeat(weights, ak.num(jets).to_numpy())
    expected = [np.histogram(every, EDGES, weights=each)[0] for each in (repeated * every / 50, repeated)]
    assert_allclose(at_one_sigma(sample_of(model, "CR")), expected)


X, N = np.array([0.7, 0.1, -2.5, 3.5, np.nan], "f4"), np.array([0, 1, 5, 6, 7])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x >= 0.7", X >= 0.7),
        ("0.1 < x", X > 0.1),
        ("x != 0.1", X != 0.1),
        ("(n > 0) ^ (x > 0)", (N > 0) ^ (X > 0)),
        ("2 * ((n > 0) + (x > 0))", 2 * ((N > 0) + (X > 0))),
        ("(n & 4) != 0", (N & 4) != 0),
        ("n // 2 + (n << 2) - (n >> 1)", N // 2 + (N << 2) - (N >> 1)),
        ("round(x) + cbrt(x)", np.round(X) + np.cbrt(X)),
        ("fmax(x, n) + fmin(n, x)", np.fmax(X, N) + np.fmin(N, X)),
        ("log1p(n) * expm1(x)", np.log1p(N) * np.expm1(X)),
        ("~isnan(get('x')) & isfinite(n)", ~np.isnan(X)),
        ("factorial(n)", [1, 1, 120, 720, 5040]),
        ("n^2 > 4 && !(n == 6)", [0, 0, 1, 0, 1]),
    ],
)
def test_expressions_mean_what_they_do_in_numpy(text, expected):
    assert_allclose(formula_of(PlacedText(text))({"x": X.astype(float), "n": N * 1.0}), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "x^2",
        "(x > 0) + (n > 0) >= 2",
        "x > 0 & n",
        "x != 1 & n",
        "__import__('os').getpid()",
        "round(" * 40 + "x" + ")" * 40,
    ],
)
def test_an_ambiguous_expression_or_code_is_refused(text):
    with pytest.raises(InputError):
        formula_of(PlacedText(text))


def members(search):
    return np.array([in_sr(search.top, search.top["pdf"][:, n].to_numpy()) for n in range(4)])


MEMBERS = {"Weight": "w * pdf[:, {i}]", "From": 0, "To": 3}


def test_an_envelope_and_hessian_sets(search):
    search.vary("v", "Envelope", Members=MEMBERS)
    search.vary("pairs", "HessianPairs", Members=MEMBERS, Scale=0.5)
    search.vary("eigen", "Hessian", Members=MEMBERS)
    sample, every, nominal = sample_of(search.model()), members(search), in_sr(search.top)
    assert_allclose(
        at_one_sigma(sample), [np.maximum(every.max(0), nominal), np.minimum(every.min(0), nominal)]
    )
    assert_allclose(at_one_sigma(sample, "pairs_2"), (every[2:] + nominal) / 2)
    assert_allclose([at_one_sigma(sample, f"eigen_{n}")[0] for n in range(1, 5)], every)


def test_replicas_give_their_covariance(search):
    search.vary("v", "Replicas", Members=MEMBERS)
    sample = sample_of(search.model())
    shifts = np.array([at_one_sigma(sample, f"v_{n}")[0] for n in range(1, 5)]) - sample["data"]
    assert_allclose(shifts.T @ shifts, np.cov(members(search).T))


def test_decorrelation_groups_pruning_and_labels(search, hepstat):
    sides = {"Up": {"Weight": "w * sf"}, "Down": {"Symmetrize": True}}
    search.vary(Decorrelate="Regions", Group="detector", Label="JES", Only="Normalization", **sides)
    search.vary("tiny", Up={"Weight": "w * 1.001"}, Down={})
    search.config["General"] |= {"Prune": "0.5%", "POI": ["mu", "v_CR"]}
    search.config["Samples"][2] |= {"Label": "$t$", "Color": "#ff0000"}
    spec = hepstat("model", search.write())["model"]["spec"]
    for region in ("SR", "CR"):
        assert [m["name"] for m in sample_of(spec, region)["modifiers"]] == [
            f"staterror_{region}",
            f"v_{region}",
        ]
    config = spec["measurements"][0]["config"]
    assert (config["groups"], config["poi"]) == ({"detector": ["v_SR", "v_CR"]}, ["mu", "v_CR"])
    assert config["presentation"]["parameters"]["v_SR"] == "JES SR"
    assert config["presentation"]["colours"] == {"top": "#ff0000"}


def test_merged_samples(search):
    search.config["Samples"].append(
        search.config["Samples"][2] | {"Name": "w", "Tree": "other", "MergeInto": "top"}
    )
    search.vary("v", "Normalization", Up={"Normalization": 0.2}, Down={"Normalization": -0.1})
    sample, top, other = sample_of(search.model()), search.top, search.other
    assert_allclose(at_one_sigma(sample), [1.2 * in_sr(top) + in_sr(other), 0.9 * in_sr(top) + in_sr(other)])
    errors = np.sqrt(in_sr(top, top["w"]) + in_sr(other, other["w"]))
    assert_allclose(modifier_of(sample, "staterror_SR", "staterror"), errors)
    search.config["NormFactors"].append({"Name": "k", "Samples": "top"})
    assert "MergeInto: in SR, only some of the samples in 'top' are scaled by k" in search.refusal()


def test_a_grid_of_signals(search, hepstat):
    search.config["Samples"][1]["Weight"] = "w * {size}"
    search.config["Points"] = [{"mass": 300, "size": 1}, {"mass": 400, "size": 4}]
    search.config["General"]["Axes"] = "mass"
    assert_allclose(
        sample_of(search.model("--point", "mass=400"), name="signal")["data"], in_sr(search.signal, 4)
    )
    first, second = hepstat("limit", search.write(), "--method", "asymptotic")["points"]
    assert (first["values"], second["values"]) == ({"mass": 300}, {"mass": 400})
    assert first["limit"]["observed"] / second["limit"]["observed"] == pytest.approx(4, rel=0.1)
    search.config["Samples"][1]["Weight"] = "w"
    assert "Points: all are the same" in search.refusal()
