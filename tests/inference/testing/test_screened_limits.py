"""Limits and significances of models with many systematics, whose toys pass a screen."""

import numpy as np
import pytest
from scipy import optimize, stats
from support.twin import compiled, modifier, sample, signal, workspace

from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.testing import statistic
from hepstat_cli.inference.testing.limit import upper_limit
from hepstat_cli.inference.testing.significance import significance

approx = pytest.approx


def with_shifts(counts, signals, background, shifts):
    modifiers = [
        modifier(
            f"s{k}",
            "histosys",
            {"hi_data": (background + each).tolist(), "lo_data": (background - each).tolist()},
        )
        for k, each in enumerate(shifts)
    ]
    return compiled(workspace({"c": (counts, signal(signals), sample("b", background.tolist(), *modifiers))}))


@pytest.mark.parametrize("excess", [-2.5, 1.0])
def test_gaussian_counts_give_the_gaussian_limits_within_the_stated_errors(excess):
    background, signals = np.array([4e6, 1e6, 2e6]), np.array([1e3, 3e3, 2e3])
    shifts = np.random.default_rng(0).normal(0, 500, (12, 3))
    covariance = np.diag(background) + shifts.T @ shifts
    sigma = (signals @ np.linalg.solve(covariance, signals)) ** -0.5
    counts = np.round(background + excess * sigma * signals)
    likelihood = with_shifts(counts.tolist(), signals.tolist(), background, shifts)

    def limit(z):
        return sigma * (z + stats.norm.isf(0.05 * stats.norm.cdf(z)))

    truth, pulls = np.array([limit(z) for z in (excess, -2, -1, 0, 1, 2)]), []
    for seed in range(4):
        found = upper_limit(likelihood, method="toys", toys=ToyPlan(seed=seed))
        errors = np.array([found.observed_error, *found.expected_errors])
        pulls.append(([found.observed, *found.expected] - truth) / errors)
        assert (errors <= truth * [0.011, 0.033, 0.022, 0.011, 0.022, 0.033]).all()
        # Plain toys would take over 10,000 fits for these errors.
        assert found.toys.count < 6000
    assert np.sqrt(np.mean(np.square(pulls))) < 1.4
    assert abs(np.mean(pulls)) < 0.6


def test_one_count_with_many_slight_systematics_keeps_its_ties():
    likelihood = with_shifts([2], [1], np.array([3.0]), np.full((12, 1), 0.003))
    exact = optimize.brentq(lambda s: stats.poisson.cdf(2, 3 + s) / stats.poisson.cdf(2, 3) - 0.05, 0, 20)
    assert upper_limit(likelihood, method="toys").observed == approx(exact, rel=0.02)


def test_a_bin_without_background_makes_no_ties_among_many_events():
    """Its one event would be a large step, but it hardly ever has one."""
    background = np.array([9, 7, 5, 4, 3, 2.5, 2, 0])
    signals = [0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1, 0.03]
    likelihood = with_shifts([8, 7, 6, 3, 3, 2, 2, 0], signals, background, [0.2 * background])
    assert upper_limit(likelihood, method="toys", bands=False).toys.kept_ties is False


def test_gaussian_counts_give_the_gaussian_significance_within_the_stated_errors():
    background, signals = np.array([4e6, 1e6, 2e6]), np.array([1e3, 3e3, 2e3])
    shifts = np.random.default_rng(0).normal(0, 500, (12, 3))
    sigma = (signals @ np.linalg.solve(np.diag(background) + shifts.T @ shifts, signals)) ** -0.5
    counts = np.round(background + 2.5 * sigma * signals)
    likelihood, pulls = with_shifts(counts.tolist(), signals.tolist(), background, shifts), []
    for seed in range(16):
        found = significance(likelihood, "toys", toys=ToyPlan(seed=seed))
        pulls.append((found.z - 2.5) / found.z_error)
        assert found.expected_z == approx(1 / sigma, abs=0.06)
        assert found.z_error <= 0.01
        # Plain toys would take over 15,000 fits for these errors.
        assert found.toys.count < 6000
    assert np.sqrt(np.mean(np.square(pulls))) < 1.6
    assert abs(np.mean(pulls)) < 0.7


def test_a_conditional_fit_that_stopped_early_is_taken_up_again(monkeypatch):
    background, shifts = np.array([1e6]), np.full((12, 1), 300.0)
    likelihood = with_shifts([1e6], [1e3], background, shifts)
    fit = statistic.fit_toys

    def stopping_early(likelihood, data, start, held, *more, **named):
        found = fit(likelihood, data, start, held, *more, **named)
        found.nll[:] += 5 * held[0]
        return found

    monkeypatch.setattr(statistic, "fit_toys", stopping_early)
    ratio = statistic.ProfileRatio(np.append(2.0, np.zeros(12)), "below", 0)
    assert ratio.observed(likelihood) == approx(2e3**2 / (1e6 + 12 * 300**2), rel=0.01)
