"""The inversion of a test, on p-values whose crossing is known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hepstat_cli.errors import NoResultError
from hepstat_cli.inference.ensemble.loop import GROUPS
from hepstat_cli.inference.testing.inversion import GAPPED, Target, invert_test

ALPHA, TOYS = 0.1, (600, 200_000)
# Each is last above α at 1.
CURVES = {
    "gaussian": lambda d: 2 * stats.norm.sf(stats.norm.isf(ALPHA / 2) * d),
    "shallow": lambda d: ALPHA ** (d**0.6),
    "steep": lambda d: ALPHA ** min(d**5, 300),
    "step": lambda d: ALPHA ** (d * (0.8 if d < 1 else 1.3)),
    "cliff": lambda d: ALPHA ** (0.6 * d) if d < 1 else 0.0,
}


def exact(curve):
    return lambda distance, *_: np.array([[curve(distance)]])


def noisy(curve, seed):
    rng = np.random.default_rng(seed)

    def test(distance, toys, _):
        size = math.ceil(toys / GROUPS)
        shares = rng.binomial(size, curve(distance), GROUPS) / size
        return np.append(shares.mean(), (shares.sum() - shares) / (GROUPS - 1))[:, None]

    return test


@given(st.floats(-6, 6), st.floats(-1.5, 1.5), st.floats(0.8, 2))
def test_a_crossing_is_found_from_afar(exponent, miss, power):
    crossing = 10**exponent

    def curve(distance):
        return ALPHA ** ((distance / crossing) ** power)

    targets = [Target(crossing * 10**miss, 0.005)]
    assert invert_test(exact(curve), ALPHA, targets, TOYS)[0].distance == pytest.approx(crossing, rel=1e-3)
    assert invert_test(noisy(curve, 1), ALPHA, targets, TOYS)[0].distance == pytest.approx(crossing, rel=0.03)


@pytest.mark.parametrize("name", CURVES)
def test_exact_tests_find_the_crossing(name):
    (found,) = invert_test(exact(CURVES[name]), ALPHA, [Target(0.7, 0.01)], TOYS, prior=GAPPED)
    assert (found.distance, found.error) == (pytest.approx(1, abs=2e-3), 0)


@pytest.mark.parametrize(("goal", "toys"), [(0.01, TOYS), (0, (5000, 5000))])
@pytest.mark.parametrize("name", CURVES)
def test_stated_errors_match_the_distance_from_the_truth(name, goal, toys):
    guesses = np.random.default_rng(0).lognormal(0, 0.1, 30)
    found = [
        invert_test(noisy(CURVES[name], seed), ALPHA, [Target(guess, goal)], toys, prior=GAPPED)[0]
        for seed, guess in enumerate(guesses)
    ]
    misses, errors = np.array([(each.distance - 1, each.error) for each in found]).T
    assert all(each.precise for each in found)
    assert 0.5 < math.sqrt(np.mean((misses / errors) ** 2)) < 1.4


@pytest.mark.parametrize("make", [exact, lambda curve: noisy(curve, 2)])
def test_the_far_side_of_a_gap_is_found(make):
    def curve(distance):
        return ALPHA ** (distance if distance < 1.05 else 0.85 if distance < 1.2 else 1.5)

    (found,) = invert_test(make(curve), ALPHA, [Target(1, 0.01)], TOYS, prior=GAPPED)
    assert found.distance == pytest.approx(1.2, abs=0.03)


@pytest.mark.parametrize("make", [exact, lambda curve: noisy(curve, 3)])
def test_crossings_beyond_the_range(make):
    def ends(p_value, target):
        return invert_test(make(lambda _: p_value), ALPHA, [target], TOYS, nearest=0.02)[0].distance

    assert ends(0.2, Target(1, 0.01, farthest=50)) == math.inf
    assert ends(0.05, Target(1, 0.01)) == 0
    with pytest.raises(NoResultError, match="never crosses"):
        ends(0.2, Target(1, 0.01))
