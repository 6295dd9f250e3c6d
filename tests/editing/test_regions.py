"""Masks and blinding against references that know nothing of them, and edits by region."""

import math

import msgspec
import numpy as np
import pytest
from scipy import optimize, stats
from support import twin
from support.shape_models import as_counts, as_events, diphoton, ready, spec_of
from support.twin import modifier, sample, signal

from hepstat_cli.api import run
from hepstat_cli.editing.edits import ModelEdits
from hepstat_cli.editing.regions import blinded, blinded_above, with_masks, without_masks
from hepstat_cli.editing.select import Selection
from hepstat_cli.errors import HepstatError
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.workspace import Workspace
from hepstat_cli.syntax.names import require_samples


def rate(name, size):
    return modifier(name, "normsys", {"hi": 1 + size, "lo": 1 / (1 + size)})


def search(in_sr=(31.0, 9.0), **config):
    """The control region measures k = 1.2 ± √120/100. Only the others have the 10% error."""
    k = modifier("k", "normfactor")
    channels = {
        "CR": ([120.0], sample("top", [100.0], k)),
        "VR": ([70.0], sample("top", [50.0], k, rate("extrapolation", 0.1))),
        "SR": (in_sr, signal([1.0, 6.0]), sample("top", [20.0, 5.0], k, rate("extrapolation", 0.1))),
    }
    return twin.workspace(channels, **config)


def spec(workspace):
    return msgspec.convert(workspace, Workspace)


def result(document, name):
    return msgspec.json.decode(document.to_json())[name]


def yields(document, channel):
    return next(each for each in result(document, "fit")["yields"] if each["name"] == channel)


@pytest.mark.parametrize("seed", range(6))
def test_a_mask_takes_just_its_bins_out_of_the_likelihood(seed):
    workspace, rng = twin.random_workspace(seed, extended=seed > 1), np.random.default_rng(seed)
    masked = {"SR": [int(rng.integers(3))], "CR": [0, 2], "VR": [0]}
    patterns = [f"{name}[{number}]" for name, bins in masked.items() for number in bins]
    model = compile_model(with_masks(spec(workspace), patterns))
    x = model.parameters.start + rng.uniform(0, 0.2, len(model.parameters))
    values = twin.named(model, x)
    wanted = twin.twice_nll(workspace, values)
    for channel, seen in zip(workspace["channels"], workspace["observations"], strict=True):
        means = np.atleast_2d(twin.yields(channel, values)).sum(axis=0)
        wanted += 2 * sum(twin.log_poisson(seen["data"][k], means[k]) for k in masked[channel["name"]])
    at = model.derivatives(x[None], model.observed)
    assert model.twice_nll(at.nll[0], model.observed) == pytest.approx(wanted, rel=1e-7)
    slopes = optimize.approx_fprime(x, lambda each: model.nll(each[None], model.observed)[0], 1e-7)
    np.testing.assert_allclose(at.gradient[0], slopes, atol=2e-3)


def test_a_masked_region_has_the_errors_of_the_fit_and_of_its_own_constraints():
    found = yields(run("fit", search(), mask="SR,VR", fix="mu=0"), "VR")
    assert (found["data"], found["unfitted"]) == ([70.0], [0])
    assert found["total"]["postfit"]["value"] == pytest.approx(60, rel=1e-5)
    # HistFactory's polynomial has nearly the slope of the exponential.
    wanted = 60 * math.hypot(120**-0.5, math.log(1.1))
    assert found["total"]["postfit"]["error"] == pytest.approx(wanted, rel=1e-4)


def test_what_only_masked_data_could_determine_has_no_prediction():
    document = run("fit", search(), mask="SR", derive="twice=2*mu")
    found, fit = yields(document, "SR"), result(document, "fit")
    assert [each["postfit"] is None for each in (*found["samples"], found["total"])] == [True, False, True]
    assert fit["parameters"]["mu"]["undetermined"] and fit["derived"]["quantities"]["twice"]["error"] is None
    assert "undetermined" in {each.code for each in document.warnings}
    with pytest.raises(HepstatError, match="mu acts only in masked bins"):
        run("limit", search(), mask="SR")


def test_a_direction_that_the_fitted_data_leave_flat_has_no_prediction():
    k, j = modifier("k", "normfactor"), modifier("j", "normfactor")
    channels = {"CR": ([90.0], sample("b", [100.0], k, j)), "VR": ([9.0], sample("b", [10.0], k))}
    assert yields(run("fit", twin.workspace(channels, poi=""), mask="VR"), "VR")["total"]["postfit"] is None


@pytest.mark.parametrize(
    ("command", "options"),
    [("limit", {"toys": 100, "at": 2}), ("significance", {"toys": 100}), ("toys", {"toys": 20})],
)
def test_masking_a_channel_is_dropping_it(command, options):
    dropped = run("model", search(), drop_channel="VR")
    one, other = (
        run(command, *model, **options, **more)
        for model, more in (([dropped], {}), ([search()], {"mask": "VR"}))
    )
    assert result(one, command) == result(other, command)


def test_masked_inputs_are_compared_as_if_dropped():
    other = twin.workspace({"other": ([55.0], signal([20.0]), sample("b", [40.0]))})
    masked = result(run("combine", search(), other, mask="VR"), "combine")
    dropped = result(run("combine", run("model", search(), drop_channel="VR"), other), "combine")
    assert [masked[key] for key in ("value", "chi2")] == pytest.approx(
        [dropped["value"], dropped["chi2"]], 1e-4
    )


def test_a_mask_survives_edits_and_joins_and_can_be_lifted():
    masked = run("model", search(), mask=["VR", "SR[-2]"])
    edited = run("model", masked, rename_channel="SR=A", rebin="VR=1", drop_channel="CR")
    other = twin.workspace({"other": ([5.0], signal([2.0]), sample("b", [4.0]))})
    joint = run("combine", edited, other).spec
    assert {each.name: each.masked for each in joint.channels} == {"VR": [0], "A": [0], "other": None}
    assert without_masks(masked.spec, ["*"]) == run("model", search()).spec
    with pytest.raises(HepstatError, match="only some of bins 0 to 1"):
        run("model", masked, rebin="SR=2")
    with pytest.raises(HepstatError, match="cannot express the mask"):
        run("model", masked, to="pyhf")


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("SR1", [[0, 1, 2], None]),
        ("SR[12]", [[0, 1, 2], [0, 1, 2]]),
        ("SR*[1:]", [[1, 2], [1, 2]]),
        ("SR1[-1],SR2[0]", [[2], [0]]),
        ("SR2=5:15", [None, [0, 1]]),
        ("-5:10,20:", [[0, 2], [0, 2]]),
        ("high", [[2], [2]]),
    ],
)
def test_the_spellings_of_a_region(pattern, wanted):
    workspace = twin.workspace({name: ([1, 2, 3], signal([1, 1, 1])) for name in ("SR1", "SR2")})
    for channel in workspace["channels"]:
        channel.update(edges=[0, 10, 20, 30], labels=["low", "mid", "high"])
    assert [each.masked for each in with_masks(spec(workspace), [pattern]).channels] == wanted


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("XR", "no channel matches"), ("SR[2]", "holds no bin"), ("SR=1:2", "has no axis")],
)
def test_a_region_that_is_not_there(pattern, message):
    with pytest.raises(HepstatError, match=message):
        blinded(spec(search()), [pattern])


def test_expected_results_use_the_fit_to_the_open_data():
    """With VR masked, the fit without signal has k = 1.2 and leaves the systematic alone."""
    by_hand = search(in_sr=(24.0, 6.0))
    options = {"mask": "VR", "method": "asymptotic"}
    found = result(run("limit", search(), blind="SR", **options), "limit")
    assert found["observed"] is None
    assert found["expected"] == pytest.approx(
        result(run("limit", by_hand, **options), "limit")["expected"], 1e-4
    )
    with_signal = result(run("significance", search(in_sr=(25.0, 12.0)), **options), "significance")["z"]
    found = result(run("significance", search(), blind="SR", **options), "significance")
    assert (found["z"], found["expected_z"]) == (None, pytest.approx(with_signal, 1e-4))


def test_a_blind_fit_is_without_signal_but_a_background_of_interest_floats():
    document = run("fit", search(), blind="SR[1]", poi=["mu", "k"], mask=["VR", "SR[0]"])
    parameters = result(document, "fit")["parameters"]
    assert (parameters["mu"]["value"], parameters["k"]["value"]) == (0, pytest.approx(1.2, 1e-5))
    assert yields(document, "SR")["data"] == [31.0, None]
    assert document.spec.channels[2].masked == [0]


def test_blinding_by_signal_over_background():
    assert [each.blinded for each in blinded_above(spec(search()), 0.051).channels] == [None, None, [1]]
    assert blinded_above(spec(search()), 0.049).channels[2].blinded == [0, 1]


def test_values_that_were_fitted_to_data_bar_their_blinding():
    with pytest.raises(HepstatError, match="k may have come from these data"):
        run("limit", run("fit", search()), fix="k", blind="SR")
    frozen = run("model", run("fit", search(), mask="SR,VR", fix="mu=0"), fix="k", blind="SR")
    assert frozen.spec.config.settings("k").inits == [pytest.approx(1.2, 1e-5)]


def test_fixing_at_the_fit_leaves_the_statistical_error():
    fit = run("fit", search(groups={"theory": ["extrapolation"]}))
    free = result(fit, "fit")["parameters"]
    for names in ("theory,k", ["systematics", "k"], "[ek]*"):
        frozen = result(run("fit", fit, fix=names), "fit")["parameters"]
        assert {n: p["value"] for n, p in frozen.items()} == pytest.approx(
            {n: p["value"] for n, p in free.items()}, 1e-4
        )
    means = np.array(yields(fit, "SR")["total"]["postfit"]["bins"])
    assert frozen["mu"]["error"] == pytest.approx(
        (np.array([31, 9]) @ np.square([1, 6] / means)) ** -0.5, 1e-3
    )
    with pytest.raises(HepstatError, match="has no lumi"):
        run("fit", fit, norm_syst="lumi=2%", fix="lumi")


@pytest.mark.parametrize("seed", range(2))
def test_postfit_asimov_data_are_fitted_perfectly_at_the_fitted_nuisances(seed):
    workspace = twin.random_workspace(seed, shared_factor=False)
    before = result(run("fit", workspace), "fit")["parameters"]
    after = result(run("fit", workspace, asimov=2, postfit=True), "fit")
    wanted = {name: each["value"] for name, each in before.items()} | {"mu": 2}
    assert {name: each["value"] for name, each in after["parameters"].items()} == pytest.approx(
        wanted, abs=1e-4
    )
    assert after["goodness_of_fit"]["chi2"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("stored", [as_events, as_counts])
@pytest.mark.parametrize("window", [(118.0, 124.0), (142.0, 160.0)])
def test_a_masked_window_keeps_the_meaning_of_the_yields(stored, window):
    values = diphoton(1, 60, 600)
    shapes = ["gauss(mean=125, sigma=2)"], ["exp"]
    model = compile_model(with_masks(spec_of(stored(values), *shapes), ["{}:{}".format(*window)]))
    kept, slope = values[(values < window[0]) | (values >= window[1])], "background_slope"

    def wanted(s, b, k):
        def below(x):
            return s * stats.norm.cdf(x, 125, 2) + b * math.exp(100 * k) * np.expm1(k * (x - 100)) / (
                math.exp(160 * k) - math.exp(100 * k)
            )

        if stored is as_counts:
            edges = np.array(stored(values).observables[0].edges)
            is_open = (edges[1:] <= window[0]) | (edges[:-1] >= window[1])
            return -stats.poisson.logpmf(np.histogram(values, edges)[0], np.diff(below(edges)))[is_open].sum()
        density = (below(kept + 1e-4) - below(kept - 1e-4)) / 2e-4
        return s + b - below(window[1]) + below(window[0]) - np.log(density).sum()

    points = (40.0, 500.0, -0.02), (70.0, 650.0, -0.04)
    rows = [
        model.parameters.start_at({"signal_yield": s, "background_yield": b, slope: k}) for s, b, k in points
    ]
    assert np.diff(model.nll(np.array(rows), model.observed)) == pytest.approx(
        wanted(*points[1]) - wanted(*points[0]), 1e-5
    )


def test_a_blinded_window_expects_what_its_sidebands_fit():
    shapes = ["gauss(mean=125, sigma=2)"], ["flat"]
    values = np.concatenate([np.linspace(100, 119.9, 200), np.full(77, 125.0), np.linspace(130, 160, 300)])
    model = ready(blinded(spec_of(as_events(values), *shapes), ["120:130"]))
    assert not model.has_data
    assert model.observed.main[-1].sum() == pytest.approx(600, 1e-4)


def test_masked_points_leave_the_line_through_the_others():
    table = {"x": [1, 2, 3, 4, 5], "y": [1.1, 1.9, 30, 4.2, 4.9], "err": [0.1, 0.2, 0.1, 0.1, 0.3]}
    document = run("fit", table, function="a + b*x", mask="2.5:3.5")
    x, y, errors = (np.delete(each, 2) for each in table.values())
    (b, a), covariance = np.polyfit(x, y, 1, w=1 / errors, cov="unscaled")
    (found,) = result(document, "fit")["yields"]
    assert found["total"]["postfit"]["bins"][2] == pytest.approx(a + 3 * b, 1e-5)
    assert found["total"]["postfit"]["bin_errors"][2] == pytest.approx(
        math.sqrt([3, 1] @ covariance @ [3, 1]), 1e-4
    )
    assert (found["unfitted"], result(document, "fit")["goodness_of_fit"]["dof"]) == ([2], 2)


PLACES = [(channel, name) for channel in ("SR", "CR") for name in ("top", "W/Z")]


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("W/Z", [1, 3]),
        ("SR/W/Z", [1]),
        ("SR,CR/top", [0, 2]),
        ("SR/top,CR/W/Z", [0, 3]),
        ("C*/*", [2, 3]),
        ("top,SR/W*", [0, 1, 2]),
    ],
)
def test_the_spellings_of_samples_in_channels(pattern, wanted):
    assert require_samples(pattern, PLACES, "sample") == [PLACES[k] for k in wanted]


def modifiers(model):
    return {c.name: [m.name for m in c.samples[-1].modifiers] for c in model.channels}


def test_edits_by_region():
    edited = run("model", search(), norm_syst="x:VR,SR/top=5%", float=["CR/top", "j:?R/top"])
    assert modifiers(edited.spec) == {
        "CR": ["k", "top_norm", "j"],
        "VR": ["k", "extrapolation", "x", "j"],
        "SR": ["k", "extrapolation", "x", "j"],
    }
    settings = [{"name": "extrapolation", "bounds": [[-2, 2]]}]
    model = spec(search(parameters=settings, groups={"theory": ["extrapolation"]}))
    dropped = ModelEdits(
        systematics=Selection(drop=["theory:VR/*"]), samples=Selection(drop=["SR/signal"])
    ).apply(model)
    assert modifiers(dropped) == {"CR": ["k"], "VR": ["k"], "SR": ["k", "extrapolation"]}
    assert (dropped.config, len(dropped.channels[2].samples)) == (model.config, 1)
    split = ModelEdits(new_parameters={"extrapolation:SR/top": "own"}).apply(model)
    assert modifiers(split)["VR"] + modifiers(split)["SR"] == ["k", "extrapolation", "k", "own"]
    assert (split.config.settings("own").bounds, split.config.groups) == (
        [(-2, 2)],
        {"theory": ["extrapolation", "own"]},
    )
    assert modifiers(ModelEdits(new_parameters={"own:SR/*": "extrapolation"}).apply(split)) == modifiers(
        model
    )
    with pytest.raises(HepstatError, match="does not act on 'CR/top'"):
        ModelEdits(systematics=Selection(drop=["extrapolation:CR/top"])).apply(model)


def test_edits_by_region_in_a_fit_of_functions():
    table = {"channel": ["a", "a", "b", "b"], "low": [0, 1] * 2, "high": [1, 2] * 2, "data": [9, 11, 20, 22]}
    model = run("model", table, background_shape="flat(yield=20)", norm_syst=["x=10%", "y:b/*=5%"])
    fit = run("fit", run("model", model, drop_syst="x:b/*"))
    errors = [each["total"]["prefit"]["error"] for each in result(fit, "fit")["yields"]]
    assert errors == pytest.approx([20 * math.log(1.1), 20 * math.log(1.05)])
