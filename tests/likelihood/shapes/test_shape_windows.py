"""Windows with gaps, cuts that make them, and several observables from the options."""

import numpy as np
import pytest
from scipy import optimize, stats
from support.shape_models import check_derivatives, diphoton, ready

import hepstat_cli.api as api
from hepstat_cli.errors import HepstatError

SIDEBANDS = {"window": "100:115,135:160", "background_shape": "exp", "poi": "none"}
PLANE = {
    "observable": ["m", "e"],
    "signal_shape": "gauss(125, 2, of=m) * gauss(of=e)",
    "background_shape": "exp(of=m) * flat(of=e)",
}
BOX = {"m": (100, 160), "e": (-1, 1)}
MASSES = diphoton(1, background=2000)
KEPT = MASSES[(MASSES < 115) | (MASSES >= 135)]


def table(path, **columns):
    np.savetxt(
        path, np.column_stack(list(columns.values())), "%.17g", ",", header=",".join(columns), comments=""
    )
    return path


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    side = np.arange(len(MASSES)) % 2
    return table(tmp_path_factory.mktemp("gaps") / "events.csv", m=MASSES, mev=1000 * MASSES, side=side)


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    rng, below = np.random.default_rng(2), diphoton(2, signal=0, background=600)
    m, e = (
        np.append(below, rng.normal(125, 2, 150)),
        np.append(rng.uniform(-1, 1, len(below)), rng.normal(0, 0.1, 150)),
    )
    return table(tmp_path_factory.mktemp("plane") / "plane.csv", m=m, e=e)


def area(slope, low, high):
    return (np.exp(slope * (high - 100.0)) - np.exp(slope * (low - 100.0))) / slope


def least(nll):
    return optimize.minimize_scalar(nll, bounds=(-0.1, -0.001), options={"xatol": 1e-10}).x


def test_sidebands_give_the_truncated_likelihoods_maximum(events):
    slope = least(
        lambda s: len(KEPT) * np.log(area(s, 100, 115) + area(s, 135, 160)) - s * (KEPT - 100).sum()
    )
    fit = api.fit(events, observable="m", **SIDEBANDS)
    assert fit.parameters["background_slope"].value == pytest.approx(slope, abs=1e-5)
    assert fit.parameters["background_yield"].value == pytest.approx(len(KEPT), abs=0.1)
    (shown,) = fit.yields
    gap = shown.edges.index(115)
    assert (shown.gaps, shown.edges[gap + 1], shown.total.postfit.bins[gap]) == ([(115, 135)], 135, 0)
    assert fit.goodness_of_fit.p_value > 0.01

    def ratio(slope):
        return area(slope, 115, 135) / (area(slope, 100, 115) + area(slope, 135, 160))

    # The extended likelihood leaves the yield and the slope uncorrelated.
    by_slope = (
        len(KEPT) * (ratio(slope + 1e-6) - ratio(slope)) / 1e-6 * fit.parameters["background_slope"].error
    )
    assert shown.total.in_gaps.value == pytest.approx(len(KEPT) * ratio(slope), rel=1e-4)
    assert shown.total.in_gaps.error == pytest.approx(
        np.hypot(len(KEPT) ** 0.5 * ratio(slope), by_slope), rel=1e-3
    )


@pytest.mark.parametrize("kind", ["events", "histogram", "errors"])
def test_bins_in_a_gap_do_not_count(events, tmp_path, kind):
    counts, edges = np.histogram(MASSES, 12, (100, 160))
    kept, errors = (edges[:-1] < 115) | (edges[:-1] >= 135), np.sqrt(counts)
    n, sigma = counts[kept], errors[kept]

    def shares(slope):
        return (each := area(slope, edges[:-1], edges[1:])[kept]) / each.sum()

    def chi2(slope):
        return np.linalg.lstsq((shares(slope) / sigma)[:, None], n / sigma)[1][0]

    if kind == "events":
        fit = api.fit(events, observable="m", bins="100:160:12", **SIDEBANDS)
    else:
        columns = {"low": edges[:-1], "high": edges[1:], "data": counts}
        fit = api.fit(
            table(tmp_path / "h.csv", **columns, **{"data_err": errors} if kind == "errors" else {}),
            **SIDEBANDS,
        )
    slope = least(chi2 if kind == "errors" else lambda s: -n @ np.log(shares(s)))
    assert fit.parameters["background_slope"].value == pytest.approx(slope, abs=1e-5)
    assert fit.goodness_of_fit.dof == 8 - 2


@pytest.mark.parametrize(
    ("observable", "cut", "window", "gaps"),
    [
        ("m", "m < 115 || m >= 135", (100, 160), [(115, 135)]),
        ("m", "side == 1 && abs(m - 125) > 10 && m < 150", (100, 150), [(115, 135)]),
        ("m", "(side == 1) & (M > 110) & (m != 120)", (110, 160), []),
        ("m", "abs(m - 120.0005) > 1e-6", (100, 160), [(120.000499, 120.000501)]),
        ("mev / 1000", "!(115000 < mev < 135000)", (100, 160), [(115, 135)]),
        ("m + side", "(m+side) > 105 && side == 1", (105, 160), []),
        ("100 + abs(m - 130)", "m > 130", (100, 160), []),
    ],
)
def test_a_cut_on_the_observable_changes_the_window(events, observable, cut, window, gaps):
    model = api.model(events, observable=observable, cut=cut, window=(100, 160), background_shape="exp")
    (found,) = model.spec.channels[0].data.observables
    assert (found.window, found.gaps) == (window, gaps)


def test_each_channel_has_its_window(events):
    options = {
        "observable": "m",
        "background_shape": "exp",
        "category": {"a": "side == 0", "b": "side == 1 && m > 110"},
    }
    for own in ("a=100:115,135:150", "a:100:115,135:150"):
        channels = api.model(events, window=["100:160", own], **options).spec.channels
        found = [(each.data.observables[0].window, each.data.observables[0].gaps) for each in channels]
        assert found == [((100, 150), [(115, 135)]), ((110, 160), [])]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": "100:130,120:160"}, "100:130 and 120:160 overlap"),
        ({"window": [(100, 130), (120, 160)]}, "overlap"),
        ({"window": "barrel=100:160"}, "no observable or channel 'barrel'"),
        ({"cut": "m > 110 || side == 1"}, "mixes the observable m"),
        ({"cut": "m > 200"}, "leaves nothing"),
        ({"signal_shape": "gauss(125, 2)"}, "lies in a gap"),
        ({"signal_shape": "gauss(sigma=2)", "fix": "signal_mean=125"}, "lies in a gap"),
        ({"observable": ["m", "mev", "side", "2*m"]}, "limit of 3"),
        ({"observable": ["m", "side"]}, "names no observable"),
        ({"observable": ["m", "side"], "window": {"m": (100, 160), "t": (0, 1)}}, "no observable 't'"),
        ({"observable": ["m", "side"], "window": {"m": (100, 160)}}, "side=FROM:TO"),
    ],
)
def test_refusals(events, options, words):
    with pytest.raises(HepstatError, match=words):
        api.fit(events, **{"observable": "m", **SIDEBANDS, **options})


@pytest.mark.parametrize(
    ("shape", "words"), [("exp(of=m)", "no shape in e"), ("exp(of=m) * flat(of=t)", "'t'")]
)
def test_shapes_must_match_the_observables(plane, shape, words):
    with pytest.raises(HepstatError, match=words):
        api.model(plane, observable=["m", "e"], window=BOX, background_shape=shape)


@pytest.mark.parametrize("bins", [None, {"m": "100:160:12", "e": "-1:1:20"}])
def test_toys_asimov_data_and_derivatives_respect_gaps(plane, bins):
    window = {"m": "100:124,127:160", "e": "-1:0.3,0.5:1"}
    model = ready(api.model(plane, window=window, bins=bins, **PLANE).spec)
    x, names = model.parameters.start, model.parameters.names
    check_derivatives(model, x, np.flatnonzero(~model.parameters.fixed))
    (term,), total = model.terms, x[names.index("signal_yield")] + x[names.index("background_yield")]
    asimov, toys = term.expected(x[None]), term.sample(np.tile(x, (20, 1)), np.random.default_rng(3))
    assert asimov[-1].sum() == pytest.approx(total, rel=1e-4)
    assert toys[-1].sum() / 20 == pytest.approx(total, abs=4 * (total / 20) ** 0.5)
    for m, e, weights in () if bins else (asimov, toys):
        assert not weights[((m > 124) & (m < 127)) | ((e > 0.3) & (e < 0.5))].any()


def test_a_peak_is_found_beside_a_gap(events):
    fit = api.fit(
        events, observable="m", window="100:110,118:129,140:160", signal_shape="gauss", background_shape="exp"
    )
    mean = fit.parameters["signal_mean"]
    assert abs(mean.value - 125) < 3 * mean.error < 3


@pytest.mark.parametrize("bins", [None, {"m": "100:160:30", "e": "-1:1:20"}])
def test_each_observable_has_a_projection(plane, bins):
    fit, columns = (
        api.fit(plane, window=BOX, bins=bins, **PLANE),
        np.loadtxt(plane, delimiter=",", skiprows=1).T,
    )
    assert [each.name for each in fit.yields[0].projections] == ["m", "e"]
    for each, values in zip(fit.yields[0].projections, columns, strict=True):
        assert each.data == np.histogram(values, each.edges)[0].tolist()
        assert each.goodness_of_fit.p_value > 0.005
    along = fit.yields[0].projections[0]
    expected = fit.parameters["signal_yield"].value * np.diff(stats.norm.cdf(along.edges, 125, 2))
    np.testing.assert_allclose(along.samples[0].postfit.bins, expected, atol=1e-8)


def test_a_projection_shows_which_shape_is_wrong(plane):
    fit = api.fit(plane, window=BOX, **PLANE | {"signal_shape": "gauss(125, 2, of=m) * flat(of=e)"})
    in_m, in_e = (each.goodness_of_fit.p_value for each in fit.yields[0].projections)
    assert in_e < 1e-6 < 0.005 < in_m


@pytest.mark.parametrize("window", ["100:160", "100:124,126:160"])
def test_pulls_in_two_observables(plane, window):
    options = PLANE | {
        "signal_shape": "gauss(125, 2, of=m) * gauss(0, 0.1, of=e)",
        "window": BOX | {"m": window},
    }
    toys = api.toys(plane, inject={"signal_yield": 150}, toys=300, **options)
    for each in (toys.parameters[name] for name in ("signal_yield", "background_yield", "background_slope")):
        assert each.pull_mean == pytest.approx(0, abs=3.5 / 300**0.5)
        assert each.pull_width == pytest.approx(1, abs=3.5 / 600**0.5)
