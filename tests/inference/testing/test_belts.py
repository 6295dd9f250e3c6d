import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support.command_line import imported_modules

from hepstat_cli.inference.testing.belt.counting import CountingExperiment, binomial_belt, counting_belt
from hepstat_cli.inference.testing.belt.gaussian import gaussian_belt
from hepstat_cli.inference.testing.belt.plan import BeltPlan
from hepstat_cli.numerics.counts import CountDistribution

# Feldman and Cousins, Phys. Rev. D 57 (1998) 3873: count, background, level, lower end, upper end.
PUBLISHED = [
    (1, 0, 0.9, 0.11, 4.36),
    (5, 0, 0.9, 1.84, 9.99),
    (9, 0, 0.9, 4.36, 15.30),
    (0, 0.5, 0.9, 0, 1.94),
    (0, 2.5, 0.9, 0, 1.18),
    (0, 3, 0.9, 0, 1.08),
    (0, 3.5, 0.9, 0, 1.06),
    (0, 15, 0.9, 0, 0.92),
    (1, 5, 0.9, 0, 1.22),
    (2, 5, 0.9, 0, 1.73),
    (4, 7, 0.9, 0, 2.56),
    (5, 9, 0.9, 0, 2.38),
    (10, 6, 0.9, 0.22, 10.50),
    (20, 5, 0.9, 8.55, 23.52),
    (6, 0, 0.95, 2.21, 12.75),
    (0, 3, 0.95, 0, 1.63),
    (0, 3.5, 0.95, 0, 1.63),
    (0, 5, 0.95, 0, 1.54),
    (2, 7, 0.95, 0, 2.11),
    (6, 7, 0.95, 0, 5.82),
]


def poisson(count, background, top=math.inf, **plan):
    experiment = CountingExperiment(
        "mu",
        CountDistribution(),
        (0.0, top),
        lambda mu: mu + background,
        lambda mean: mean - background,
        count,
    )
    return counting_belt(experiment, BeltPlan(**plan))


def accepted(probabilities, best, cl):
    """The paper's recipe, for each row of true values: outcomes in falling order of R, until `cl` is held."""
    order = np.argsort(-probabilities / best, axis=1, kind="stable")
    ordered = np.take_along_axis(probabilities, order, axis=1)
    inside = np.empty(order.shape, dtype=bool)
    np.put_along_axis(inside, order, ordered.cumsum(axis=1) - ordered < cl, axis=1)
    return inside


def poisson_on_grid(values, background, cl, top=math.inf):
    counts = np.arange(100)
    best = stats.poisson.pmf(counts, np.clip(counts, background, background + top))
    return accepted(stats.poisson.pmf(counts, values[:, None] + background), best, cl)


@pytest.mark.parametrize(("count", "background", "cl", "lower", "upper"), PUBLISHED)
def test_published_poisson_intervals(count, background, cl, lower, upper):
    result = poisson(float(count), background, cl=cl, ends_only=True)
    assert (result.lower, result.upper) == pytest.approx((lower, upper), abs=0.0101)


@pytest.mark.parametrize("cl", [0.6827, 0.9, 0.99])
@pytest.mark.parametrize(("background", "top"), [(0, math.inf), (1.3, math.inf), (5, math.inf), (12, 6.0)])
def test_ends_are_the_outermost_accepted_values(background, top, cl):
    values = np.arange(1e-6, min(top, 40), 0.005)
    inside = poisson_on_grid(values, background, cl, top)
    for count in range(21):
        result = poisson(float(count), background, top, cl=cl, monotone=False, ends_only=True)
        assert (result.lower, result.upper) == pytest.approx(values[inside[:, count]][[0, -1]], abs=0.011)


@pytest.mark.parametrize("count", [0.0, 3.0])
def test_upper_end_is_the_highest_that_any_larger_background_gives(count):
    backgrounds = np.arange(4, 8, 0.02).tolist()
    raw = [poisson(count, each, monotone=False, ends_only=True).upper for each in backgrounds]
    assert (np.diff(raw) > 0.05).any()
    for place in range(0, 120, 10):
        assert 0 <= poisson(count, backgrounds[place], ends_only=True).upper - max(raw[place:]) < 0.02


def test_band_and_sensitivity_of_the_papers_example():
    result = poisson(0.0, 3)
    assert next((band.low, band.high) for band in result.bands if band.value == 0.5) == (0, 6)
    assert result.raw_upper == pytest.approx(0.95, abs=0.005)
    assert poisson(None, 1).sensitivity == pytest.approx(3.28, abs=0.01)
    assert poisson(None, 0, cl=0.95).sensitivity == pytest.approx(3.09, abs=0.01)


@pytest.mark.parametrize("ordering", ["unified", "central", "upper", "lower"])
@pytest.mark.parametrize("background", [2.5, 700])
def test_bands_hold_the_counts_whose_intervals_cover(ordering, background):
    result = poisson(None, background, ordering=ordering)
    for band, coverage in list(zip(result.bands, result.coverage, strict=True))[3::17]:
        high = math.inf if band.high is None else band.high
        for count in {band.low - 1, band.low, high, high + 1} - {-1, math.inf}:
            one = poisson(count, background, ordering=ordering, ends_only=True)
            covers = not one.empty and one.lower <= band.value <= (one.upper or math.inf)
            assert covers == (band.low <= count <= high)
        counts = stats.poisson(band.value + background)
        assert coverage.coverage == pytest.approx(counts.cdf(high) - counts.cdf(band.low - 1), abs=1e-6)
    assert min(each.coverage for each in result.coverage) >= 0.9 - 1e-6


@given(st.floats(-2, 5), st.floats(-6, 6), st.floats(0.01, 0.99))
def test_tails_agree_with_scipy(exponent, sigmas, chance):
    mean = np.array([10**exponent])
    count = np.maximum(np.round(mean + sigmas * np.sqrt(mean + 1)), 0)
    assert CountDistribution().cdf(count, mean) == pytest.approx(stats.poisson.cdf(count, mean), abs=1e-7)
    trials = math.ceil(mean[0] / chance)
    assert CountDistribution(trials).cdf(count, mean) == pytest.approx(
        stats.binom.cdf(count, trials, mean / trials), abs=1e-7
    )


@given(st.integers(1, 10**6), st.floats(0.3, 0.9999))
def test_central_interval_is_garwoods(count, cl):
    result = poisson(float(count), 0, cl=cl, ordering="central", ends_only=True)
    expected = stats.gamma.ppf((1 - cl) / 2, count), stats.gamma.isf((1 - cl) / 2, count + 1)
    assert (result.lower, result.upper) == pytest.approx(expected, rel=1e-5)


@given(st.integers(2, 10**5), st.floats(0, 1))
def test_central_binomial_interval_is_clopper_pearsons(trials, share):
    passed = round(share * trials)
    result = binomial_belt(float(passed), trials, BeltPlan(ordering="central", ends_only=True))
    expected = stats.binomtest(passed, trials).proportion_ci(0.9)
    assert (result.lower, result.upper) == pytest.approx(tuple(expected), rel=1e-5)


@pytest.mark.parametrize("trials", [1, 5, 23])
def test_unified_binomial_interval_against_a_grid(trials):
    counts, values = np.arange(trials + 1), np.linspace(1e-7, 1 - 1e-7, 4000)
    best = stats.binom.pmf(counts, trials, counts / trials)
    inside = accepted(stats.binom.pmf(counts, trials, values[:, None]), best, 0.9)
    for passed in range(trials + 1):
        result = binomial_belt(float(passed), trials, BeltPlan(ends_only=True))
        assert (result.lower, result.upper) == pytest.approx(values[inside[:, passed]][[0, -1]], abs=1e-3)


@pytest.mark.parametrize(
    ("measured", "cl", "lower", "upper"),
    [
        (-2.3, 0.99, 0, 0.99),
        (0.5, 0.99, 0, 3.08),
        (2.4, 0.99, 0.07, 4.98),
        (-1, 0.9, 0, 0.81),
        (2, 0.9, 0.58, 3.64),
    ],
)
def test_published_gaussian_intervals(measured, cl, lower, upper):
    result = gaussian_belt(3 * measured, 3, BeltPlan(cl=cl))
    assert (result.lower / 3, result.upper / 3) == pytest.approx((lower, upper), abs=0.0101)
    assert [each.coverage for each in result.coverage] == pytest.approx([cl] * len(result.coverage))


@pytest.mark.parametrize("sigmas", [-2, 0.5, 2])
def test_many_counts_give_the_gaussian_interval(sigmas):
    counted, measured = poisson(1e10 + sigmas * 1e5, 1e10), gaussian_belt(sigmas * 1e5, 1e5, BeltPlan())
    for field in ("lower", "upper", "sensitivity"):
        assert getattr(counted, field) == pytest.approx(getattr(measured, field), rel=1e-3)


def test_empty_interval_is_reported_as_empty(hepstat):
    for arguments in (
        ("-n", 0, "-b", 3),
        ("--gaussian", -2, "--sigma", 1),
        ("-n", 0, "--off", 16, "--tau", 3),
    ):
        document = hepstat("belt", *arguments, "--ordering", "upper")
        assert [document["belt"][key] for key in ("empty", "lower", "upper")] == [True, None, None]
        assert "empty-interval" in [each["code"] for each in document["warnings"]]


def test_one_bin_is_exact_in_units_of_its_poi(hepstat):
    belt = hepstat("belt", stdin="data,signal,background\n10,4,6\n")["belt"]
    assert belt["method"] == "poisson"
    assert (4 * belt["lower"], 4 * belt["upper"]) == pytest.approx((0.22, 10.50), abs=0.01)


def test_a_yield_that_is_a_formula_of_the_poi_is_exact_too(hepstat):
    model = hepstat("model", "-n", 10, "-b", 6)
    spec = model["model"]["spec"]
    signal = next(each for each in spec["channels"][0]["samples"] if each["name"] == "signal")
    signal["modifiers"] = [{"name": "rate", "type": "normfactor", "data": None}]
    spec["measurements"][0]["config"] = {"poi": "g", "parameters": [], "derived": {"rate": "g**2"}}
    belt = hepstat("belt", "--range", "g=0:", stdin=model)["belt"]
    assert belt["method"] == "poisson"
    assert (belt["lower"] ** 2, belt["upper"] ** 2) == pytest.approx((0.22, 10.50), abs=0.01)


def sideband_p_value(mu, count, off, tau):
    """The profile construction by a sum over both counts, with the background's fit in closed form."""

    def fitted(n, m, mu):
        half = (n + m - (1 + tau) * mu) / (2 * (1 + tau))
        return half + np.sqrt(half**2 + m * mu / (1 + tau))

    def log_likelihood(n, m, mu):
        background = fitted(n, m, mu)
        return stats.poisson.logpmf(n, mu + background) + stats.poisson.logpmf(m, tau * background)

    n, m = np.mgrid[:60, :50]
    ratio = log_likelihood(n, m, np.maximum(n - m / tau, 0)) - log_likelihood(n, m, mu)
    background = fitted(count, off, mu)
    chances = stats.poisson.pmf(n, mu + background) * stats.poisson.pmf(m, tau * background)
    return chances[ratio >= ratio[count, off] - 1e-9].sum()


@pytest.mark.parametrize(("options", "tolerance"), [((), 0.005), (("--toys", 10_000), 0.03)])
def test_profile_construction_with_a_sideband(hepstat, options, tolerance):
    belt = hepstat("belt", "-n", 9, "--off", 12, "--tau", 4, "--nuisances", "plug-in", *options)["belt"]
    ends = [
        optimize.brentq(lambda mu: sideband_p_value(mu, 9, 12, 4) - 0.1, *span)
        for span in ((0.1, 6), (6, 20))
    ]
    assert [belt["lower"], belt["upper"]] == pytest.approx(ends, rel=tolerance)
    assert (belt["toys"] > 0) == bool(options)
    for band in belt["bands"][1:]:
        assert band["p_value"] == pytest.approx(sideband_p_value(band["value"], 9, 12, 4), abs=4 * tolerance)


@pytest.mark.parametrize("ordering", ["unified", "central", "lower"])
def test_profile_construction_in_the_gaussian_limit(hepstat, ordering):
    options = ("-n", 1_003_000, "-b", "1e6+-1000", "--constraint", "gaussian", "--ordering", ordering)
    belt = hepstat("belt", *options)["belt"]
    sigma = math.sqrt(2e6)
    exact = gaussian_belt(3000, sigma, BeltPlan(ordering=ordering))
    for field in ("lower", "upper", "sensitivity"):
        expected = getattr(exact, field)
        assert belt[field] == (expected and pytest.approx(expected, abs=0.12 * sigma))


def test_workers_change_no_number(hepstat):
    options = (
        "belt",
        "-n",
        4,
        "-b",
        "2+-0.5",
        "--constraint",
        "gaussian",
        "--toys",
        9000,
        "--ordering",
        "lower",
    )
    assert hepstat(*options, "-j", 2)["belt"] == hepstat(*options)["belt"]


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("-n 6 --trials 5", "--trials"),
        ("-n 1.5 --trials 5", "whole"),
        ("-n 1 -s 1 --trials 5", "-s"),
        ("--trials 0", "--trials"),
        ("--gaussian 1", "--sigma"),
        ("--gaussian 1 --sigma 0", "--sigma"),
        ("--gaussian 1 --sigma 1 -n 3", "-n"),
        ("--gaussian 1 --sigma 1 --toys 500", "--toys"),
        ("-n 3 -b 1 --toys 500", "exact"),
        ("-n 3 -b 1+-0.5 --toys 20", "at least 100"),
        ("-n 3 -b 1+-0.5 --raw-upper", "--raw-upper"),
        ("-n 3 -b 1 --cl 90", "--cl 90%"),
    ],
)
def test_options_that_do_not_apply(hepstat, arguments, word):
    assert word in hepstat.refusal("belt", *arguments.split(), status=2)


def test_exact_belts_leave_scipy_alone(hepstat):
    imports = imported_modules(hepstat, "belt -n 7 -b 4")
    assert "numpy" in imports
    assert "scipy" not in imports and "numpy.random" not in imports
