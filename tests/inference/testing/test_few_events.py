"""Toys of unbinned events: their fits, their drawing, and their stand-ins where they are many."""

import numpy as np
import pytest
from scipy import optimize, stats

from hepstat_cli import api
from hepstat_cli.inference.testing.condensed import condensed
from hepstat_cli.inference.testing.statistic import ProfileRatio
from hepstat_cli.numerics.hessian import Block, Hessian


def model(tmp_path, masses, signal="gauss(125, 2)", background="exp", widths=None):
    path, columns = tmp_path / "events.csv", {"m": masses} | ({} if widths is None else {"s": widths})
    np.savetxt(
        path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments=""
    )
    extra = ({} if widths is None else {"conditional": "s"}) | (
        {"background_shape": background} if background else {}
    )
    return api.model(path, observable="m", window="100:160", signal_shape=signal, **extra).likelihood()


def point(likelihood, **values):
    x = likelihood.parameters.start.copy()
    for name, value in values.items():
        x[likelihood.parameters.index(name)] = value
    return x


@pytest.mark.parametrize("rows", [5, 300])
def test_small_systems_are_solved_and_indefinite_ones_found(rows):
    rng = np.random.default_rng(1)
    matrices = rng.normal(size=(rows, 4, 4))
    matrices = 0.4 * (matrices + matrices.mT) * (1 - np.eye(4)) + np.eye(4)
    right = rng.normal(size=(rows, 4))
    hessian = Hessian(np.zeros((rows, 4)), [Block(np.arange(4), matrices.copy())])
    found, positive = hessian.solve(right, np.full((rows, 4), 1e-30))
    assert positive.tolist() == (np.linalg.eigvalsh(matrices).min(axis=1) > 0).tolist()
    assert 0 < positive.sum() < rows
    assert found[positive] == pytest.approx(np.linalg.solve(matrices, right[..., None])[positive, :, 0])


def test_the_ratio_of_few_events_is_that_of_a_plain_minimiser(tmp_path):
    likelihood = model(tmp_path, np.linspace(101, 159, 13))
    truth = point(likelihood, signal_yield=4, background_yield=13, background_slope=-0.02)
    toys = likelihood.sample(np.tile(truth, (25, 1)), np.random.default_rng(2))
    found = ProfileRatio(truth, "both", likelihood.parameters.index("signal_yield"))(likelihood, toys)
    for masses, weights, ratio in zip(*toys.main, found, strict=True):
        events = masses[weights > 0]

        def nll(values, events=events, peak=stats.norm.pdf(events, 125, 2)):  # noqa: B008
            signal, background, slope = values
            smooth = 0.01 * slope * np.exp(0.01 * slope * (events - 100)) / np.expm1(0.6 * slope)
            return signal + background - np.log(signal * peak + background * smooth).sum()

        tested, free = (
            optimize.minimize(nll, [4, 13, -2], bounds=[signal, (0.1, None), (-50, 50)], tol=1e-12).fun
            for signal in ((4, 4), (0, None))
        )
        assert ratio == pytest.approx(2 * (tested - free), abs=1e-3)


def test_toys_that_each_have_their_own_shape_follow_it(tmp_path):
    likelihood = model(tmp_path, np.linspace(101, 159, 13), "gauss(125, sigma=2+-0.5)", "flat")
    rng, parameters = np.random.default_rng(3), likelihood.parameters
    x = np.tile(point(likelihood, signal_yield=6, background_yield=0), (1500, 1))
    x[:, parameters.index("signal_sigma")] = widths = rng.uniform(0.5, 4, len(x))
    x[::2, parameters.index("background_yield")] = 3
    masses, weights = likelihood.main_sample(x, rng)
    assert weights[1::2].sum(axis=1).mean() == pytest.approx(6, abs=0.35)
    assert weights[::2].sum(axis=1).var() == pytest.approx(9, abs=1.8)
    shares = stats.norm.cdf(masses, 125, widths[:, None])
    shares[::2] = (6 * shares[::2] + 3 * (masses[::2] - 100) / 60) / 9
    assert stats.kstest(shares[weights > 0], "uniform").pvalue > 0.01


def test_condensed_events_give_the_error_that_the_events_do(tmp_path):
    rng = np.random.default_rng(4)
    widths = rng.uniform(1, 3, 1200)
    likelihood = model(tmp_path, rng.uniform(100, 160, 1200), "gauss(125, sigma=s)", "flat", widths)
    background = point(likelihood, signal_yield=0, background_yield=1200)
    poi = likelihood.parameters.index("signal_yield")
    few = condensed(likelihood, poi, background)
    assert few.data_points <= 256
    # The information on a peak over a flat background of unknown height.
    information = (np.mean(1 / (2 * np.sqrt(np.pi) * widths)) * 60 - 1) / 1200
    free = ~likelihood.parameters.fixed
    hessian = few.derivatives(background[None], few.expected(background[None])).hessian.matrix()[0]
    assert np.linalg.inv(hessian[np.ix_(free, free)])[0, 0] == pytest.approx(1 / information, rel=0.008)


@pytest.mark.parametrize(("signal", "background"), [("gauss(sigma=2)", "flat"), ("gauss(125, 2)", None)])
def test_a_moving_peak_or_a_lone_one_keeps_its_events(tmp_path, signal, background):
    likelihood = model(tmp_path, np.random.default_rng(5).normal(125, 2, 400), signal, background)
    poi = likelihood.parameters.index("signal_yield")
    assert condensed(likelihood, poi, point(likelihood, signal_yield=0)) is likelihood
