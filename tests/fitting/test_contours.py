"""Profiles of two parameters, against closed forms and brute force."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special
from support.twin import compiled, modifier, sample, signal, workspace

from hepstat_cli import journal
from hepstat_cli.errors import UsageError
from hepstat_cli.inference.fit.profile import profile_model
from hepstat_cli.numerics.refinement import refined_contours

LEVEL = 6.18
AXES = [np.linspace(-3, 3, 31), np.linspace(-3, 3, 31)]


def contour(rise):
    """The lines of a function of two numbers, and how many points it took beyond the grid."""
    asked = []

    def sloped(points):
        asked.append(len(points))
        x, y = points.T
        slopes = rise(x + 1e-20j, y).imag * 1e20, rise(x, y + 1e-20j).imag * 1e20
        return np.column_stack([rise(x, y), *slopes])

    grid = sloped(np.reshape(np.meshgrid(*AXES, indexing="ij"), (2, -1)).T).reshape(31, 31, 3)
    (lines,) = refined_contours(AXES, grid, sloped, [LEVEL])
    return [np.array(line).T for line in lines], sum(asked[1:])


def area(line):
    return abs(line[0, :-1] @ line[1, 1:] - line[0, 1:] @ line[1, :-1]) / 2


@pytest.mark.parametrize("correlation", [0, -0.9, 0.99])
def test_an_ellipse_has_its_area(correlation):
    def rise(x, y):
        return ((x - 0.03) ** 2 - 2 * correlation * (x - 0.03) * y + y * y) / (1 - correlation**2)

    (line,), further = contour(rise)
    assert np.sqrt(rise(*line)) == approx(LEVEL**0.5, abs=0.012)
    assert area(line) == approx(np.pi * LEVEL * np.sqrt(1 - correlation**2), rel=0.01)
    assert (further > 0) == (correlation != 0)


def test_a_curved_valley_narrower_than_a_cell_holds_together():
    lines, further = contour(lambda x, y: x * x + ((y + 2 - 0.6 * x * x) / 0.05) ** 2)
    assert max(map(area, lines)) == approx(np.pi * LEVEL * 0.05, rel=0.01)
    assert further < 0.05 * 481**2


def test_an_island_between_the_points_is_found():
    def rise(x, y):
        main, island = 4 * ((x + 1) ** 2 + y * y), 3 + ((x - 2.1) ** 2 + (y - 1.1) ** 2) / 0.04**2
        return np.where(main.real < island.real, main, island)

    assert sorted(map(area, contour(rise)[0])) == approx(
        [np.pi * (LEVEL - 3) * 0.04**2, np.pi * LEVEL / 4], rel=0.03
    )


@pytest.mark.parametrize("counts", [[9, 9], [131, 9]])
def test_a_coupling_that_enters_squared_has_two_islands(counts):
    squared = sample("signal", [400], modifier("squared", "normfactor"))
    channels = {"a": ([1400], squared, sample("b", [1000])), "b": ([360], signal([400]))}
    free = {"name": "c", "bounds": [[-5, 5]], "inits": [1]}
    likelihood = compiled(workspace(channels, [free], derived={"squared": "c * c"}))
    for each in profile_model(likelihood, ["c", "mu"], counts).contours:
        assert sorted(np.sign(line[0][0]) for line in each.lines) == [-1, 1]
        c, mu = np.concatenate(each.lines).T
        rises = 2 * (special.kl_div(1400, 1000 + 400 * c * c) + special.kl_div(360, 400 * mu))
        assert np.sqrt(rises) == approx(each.twice_delta_nll**0.5, abs=0.015)


def test_a_contour_next_to_impossible_data():
    likelihood = compiled(
        workspace({"a": ([1], signal([2])), "b": ([9], sample("b", [9], modifier("k", "normfactor")))})
    )
    with journal.keeping():
        found = profile_model(
            likelihood, ["mu", "k"], [np.linspace(0, 4, 21).tolist(), 21], method="asymptotic"
        )
    assert found.twice_delta_nll[0] == [None] * 21
    for each in found.contours:
        mu, k = np.concatenate(each.lines).T
        rises = 2 * (special.kl_div(1, 2 * mu) + special.kl_div(9, 9 * k))
        assert np.sqrt(rises) == approx(each.twice_delta_nll**0.5, abs=0.03)


def test_a_grid_of_one_value_has_no_contours():
    likelihood = compiled(
        workspace({"a": ([90], signal([90])), "b": ([90], sample("b", [90], modifier("k", "normfactor")))})
    )
    with pytest.raises(UsageError, match="two values"):
        profile_model(likelihood, ["mu", "k"], [[1.0], 5])


@pytest.mark.parametrize("seed", range(3))
def test_every_point_is_in_its_deepest_minimum(seed):
    rng = np.random.default_rng(seed)
    up, down = (500 * (1 + rng.uniform(0, 0.15, (2, 3)))).tolist()
    both_up = modifier("both_up", "histosys", {"hi_data": up, "lo_data": down})
    background = sample("b", [500] * 3, modifier("k", "normfactor"), both_up)
    data = rng.poisson([560, 590, 640]).tolist()
    likelihood = compiled(workspace({"c": (data, signal([10, 40, 90]), background)}))
    with journal.keeping():
        found = profile_model(likelihood, ["mu", "k"], [22, 22], method="asymptotic")
    order = np.argsort([likelihood.parameters.index(name) for name in ("mu", "k", "both_up")])
    points = np.stack(np.meshgrid(*found.grid, np.linspace(-5, 5, 801), indexing="ij"), axis=3)
    nll = likelihood.nll(points.reshape(-1, 3)[:, order], likelihood.observed).reshape(22, 22, -1)
    starts = [np.array([*found.best_fit, pull])[order] for pull in (-1, 0, 1)]
    bounds = optimize.Bounds(likelihood.parameters.lower, likelihood.parameters.upper)
    least = min(
        optimize.minimize(lambda x: likelihood.nll(x[None], likelihood.observed)[0], x, bounds=bounds).fun
        for x in starts
    )
    assert np.array(found.twice_delta_nll) == approx(2 * (nll.min(axis=2) - least), abs=5e-3)
