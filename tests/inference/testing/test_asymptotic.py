import copy
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support.twin import compiled, modifier, random_workspace, sample, signal, workspace

from hepstat_cli.errors import InputError, NoResultError
from hepstat_cli.inference.fit.report import fit_model
from hepstat_cli.inference.testing.limit import upper_limit
from hepstat_cli.inference.testing.significance import significance

approx = pytest.approx


def counting(count, s, b, error=None, settings=()):
    errors = [modifier("side", "shapesys", [error])] if error else []
    return compiled(workspace({"SR": ([count], signal([s]), sample("b", [b], *errors))}, settings))


def limits(likelihood, **options):
    result = upper_limit(likelihood, method="asymptotic", **options)
    return np.array([result.observed, *result.expected])


def log_p_by_hand(count, b, s, rule):
    """Equations 65 and 66 of Cowan, Cranmer, Gross and Vitells, for one bin."""

    def twice_nll(n, mean):
        return 2 * (mean - n * math.log(mean))

    q = twice_nll(count, s + b) - twice_nll(count, max(count, b)) if s > count - b else 0
    q_asimov = twice_nll(b, s + b) - twice_nll(b, b)
    z = math.sqrt(q) if q <= q_asimov else (q + q_asimov) / (2 * math.sqrt(q_asimov))
    return stats.norm.logsf(z) - (rule == "cls") * stats.norm.logsf(z - math.sqrt(q_asimov))


@given(st.floats(-0.5, 6), st.floats(-6, 8), st.floats(-6, 4), st.sampled_from([0.68, 0.9, 0.95, 0.999]))
def test_one_bin_limits_follow_the_formulae_at_any_scale(log_b, sigmas, log_s, cl):
    b, s = 10**log_b, 10**log_s
    count = max(round(b + sigmas * math.sqrt(b)), 0)
    events = s * limits(counting(count, s, b), cl=cl)
    assert log_p_by_hand(count, b, events[0], "cls") == approx(math.log(1 - cl), rel=2e-5)
    assert log_p_by_hand(b, b, events[3], "cls") == approx(math.log(1 - cl), rel=2e-5)
    assert list(events[1:]) == sorted(events[1:])


def test_clsb_and_its_empty_limit():
    assert log_p_by_hand(45, 50, limits(counting(45, 1, 50), rule="clsb")[0], "clsb") == approx(
        math.log(0.05)
    )
    assert limits(counting(25, 1, 50), rule="clsb")[0] == 0


def test_the_first_example_of_pyhf():
    background = sample("b", [50, 52], modifier("side", "shapesys", [3, 7]))
    result = upper_limit(compiled(workspace({"c": ([51, 48], signal([12, 11]), background)})), at=1)
    assert result.cls.observed == approx(0.05251497, rel=1e-4)
    assert result.cls.expected == approx(
        [0.00260626, 0.01382005, 0.06445321, 0.23525644, 0.57303621], rel=1e-4
    )


def test_the_curve_crosses_where_the_limit_is():
    result = upper_limit(compiled(random_workspace(2)), method="asymptotic")
    at, observed = np.array([(point.at, point.observed) for point in result.curve]).T
    assert np.interp(result.observed, at, np.log(observed)) == approx(math.log(0.05), abs=0.03)


def shuffled(spec, seed):
    rng, spec = np.random.default_rng(seed), copy.deepcopy(spec)
    for channel, observation in zip(spec["channels"], spec["observations"], strict=True):
        # The channels that share a shapefactor keep their bins aligned.
        order = np.random.default_rng(seed).permutation(len(observation["data"]))
        lists = [observation["data"]]
        for one in channel["samples"]:
            lists.append(one["data"])
            for data in (m["data"] for m in one["modifiers"]):
                lists += (
                    [data]
                    if isinstance(data, list)
                    else [v for v in (data or {}).values() if isinstance(v, list)]
                )
            rng.shuffle(one["modifiers"])
        for values in {id(each): each for each in lists}.values():
            values[:] = [values[i] for i in order]
        rng.shuffle(channel["samples"])
    rng.shuffle(spec["channels"])
    rng.shuffle(spec["observations"])
    return spec


@pytest.mark.parametrize("seed", range(4))
def test_results_do_not_depend_on_the_order_of_bins_samples_or_channels(seed):
    spec = random_workspace(seed, extended=seed % 2 == 1)
    one, other = compiled(spec), compiled(shuffled(spec, seed))
    assert limits(other) == approx(limits(one), rel=1e-5)
    assert fit_model(other).twice_nll == approx(fit_model(one).twice_nll, abs=1e-7)
    assert significance(other, method="asymptotic").z == approx(
        significance(one, method="asymptotic").z, abs=1e-5
    )


@pytest.mark.parametrize("factor", [1e-6, 0.03, 1e4])
def test_results_scale_with_the_signal(factor):
    spec = random_workspace(6, shared_factor=False)
    scaled = copy.deepcopy(spec)
    for one in (channel["samples"][0] for channel in scaled["channels"]):
        shapes = [m["data"] for m in one["modifiers"] if m["type"] == "histosys"]
        for values in [one["data"], *(shape[side] for shape in shapes for side in shape)]:
            values[:] = [factor * value for value in values]
    one, other = compiled(spec), compiled(scaled)
    assert factor * limits(other) == approx(limits(one), rel=1e-5)
    assert fit_model(other).twice_nll == approx(fit_model(one).twice_nll, abs=1e-7)


def test_a_files_bound_cuts_neither_limit_nor_significance():
    bounded, free = (
        counting(150, 2, 100, settings=[{"name": "mu", "bounds": [[0, 5]]}]),
        counting(150, 2, 100),
    )
    assert limits(bounded) == approx(limits(free))
    assert significance(bounded, method="asymptotic").z == approx(math.sqrt(2 * (150 * math.log(1.5) - 50)))


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_limit_needs_no_range_whatever_the_size_of_the_signal(scale):
    scaled = [scale * each for each in limits(counting(150, 2 * scale, 100))]
    assert scaled == approx(limits(counting(150, 2, 100)), rel=1e-4)


def test_a_signal_that_a_free_background_absorbs_has_no_limit():
    twin_of_signal = sample("b", [10, 20], modifier("k", "normfactor"))
    spec = workspace(
        {"c": ([30, 60], signal([1, 2]), twin_of_signal)}, [{"name": "k", "bounds": [[None, None]]}]
    )
    with pytest.raises(NoResultError):
        limits(compiled(spec))


def test_a_limit_where_only_the_signal_can_give_the_data():
    # With no background, q̃ is the deviance and the Asimov data are empty, so q_A = 2s.
    def excess(s):
        root = math.sqrt(2 * (s - 3 - 3 * math.log(s / 3)))
        return stats.norm.sf(root) / stats.norm.sf(root - math.sqrt(2 * s)) - 0.05

    assert limits(counting(3, 1, 0))[0] == approx(optimize.brentq(excess, 3.1, 20), rel=1e-5)
    with pytest.raises(InputError, match=r"'SR', bin 0.*infinite"):
        significance(counting(3, 1, 0))


@given(st.integers(0, 300), st.floats(0, 200), st.sampled_from(["cls", "clsb"]))
def test_exact_limits_solve_the_poisson_sums(count, b, rule):
    result = upper_limit(counting(count, 2, b), rule=rule)
    log_p = stats.poisson.logcdf(count, 2 * result.observed + b) - (rule == "cls") * stats.poisson.logcdf(
        count, b
    )
    assert result.method == "exact"
    assert log_p == approx(math.log(0.05), rel=1e-7) if result.observed else log_p < math.log(0.05)


def test_the_exact_median_limit_is_that_of_the_median_count():
    result = upper_limit(counting(float(stats.poisson.median(4.3)), 1, 4.3))
    assert result.expected[2] == approx(result.observed)


@pytest.mark.parametrize(
    ("on", "off", "tau", "binomial", "profile"),
    [(4, 5, 5, 1.66, 1.95), (17, 40.11, 10.56, 4.46, 4.57), (200, 10, 0.1, 2.20, 2.38)],
)
def test_on_off_as_in_cousins_linnemann_and_tucker(on, off, tau, binomial, profile):
    constrained = counting(on, 1, off / tau, math.sqrt(off) / tau)
    on_bin, off_bin = (sample("b", [size], modifier("k", "normfactor")) for size in (1, tau))
    two_bins = compiled(workspace({"on": ([on], signal([1]), on_bin), "off": ([off], off_bin)}))
    for likelihood in (constrained, two_bins):
        assert significance(likelihood).z == approx(binomial, abs=0.006)
        assert significance(likelihood, method="asymptotic").z == approx(profile, abs=0.006)


def test_a_significance_far_beyond_underflow():
    result = significance(counting(10_000, 100, 1000), method="asymptotic")
    z = math.sqrt(2 * (10_000 * math.log(10) - 9000))
    assert (result.z, result.log10_p_value) == approx((z, stats.norm.logsf(z) / math.log(10)))
    assert result.expected_z == approx(math.sqrt(2 * (1100 * math.log(1.1) - 100)))


@pytest.mark.parametrize("count", [0, 5])
def test_a_background_that_is_negative_on_its_own_has_no_limit(count):
    spec = workspace({"SR": ([6, count], signal([2, 4]), sample("b", [5, -1]))})
    with pytest.raises(InputError, match="bin 1: without the signal the prediction is negative"):
        limits(compiled(spec))
