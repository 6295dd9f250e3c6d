"""Fits at the edge of positivity, without events, and over ranges with many minima, against brute force."""

import math

import numpy as np
import pytest
import uproot
from numpy.polynomial import chebyshev
from scipy import optimize, stats

from hepstat_cli.fitting.best_fit import best_fit, with_best_peaks
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.fitting.newton import minimise
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec import parametric
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.parametric import Component, Shape

EDGES, ACROSS = np.linspace(0, 10, 21), np.linspace(-1, 1, 801)
PEAK = Component("signal", Shape("gauss", {"mean": "4", "sigma": "0.5"}), "s", True)
TERMS = ["1", "c1*(x/5-1)", "c2*(2*(x/5-1)^2-1)", "c3*(4*(x/5-1)^3-3*(x/5-1))"]
SHAPES = ("--signal-shape", "gauss(30, 2)", "--background-shape", "exp")
WINDOW = ("--observable", "m", "--window", "10:50")


def model_of(components, values, edges=None, settings=()):
    if edges is None:
        data = parametric.EventData([parametric.EventObservable("x", (0, 10), values.tobytes())])
    else:
        counts = np.histogram(values, edges)[0].astype(float).tolist()
        data = parametric.CountData([parametric.BinnedObservable("x", edges.tolist())], counts)
    channel = parametric.ParametricChannel("only", components, data)
    return initialise(compile_model(parametric.ParametricModel(Config("", list(settings)), [channel])))


def polynomial(order, is_formula=False):
    arguments = {f"c{k}": f"c{k}" for k in range(1, order + 1)}
    if is_formula:
        return Component("b", Shape("formula", arguments, formula="+".join(TERMS[: order + 1])), "b")
    return Component("b", Shape("chebyshev", arguments, order), "b")


def above_constrained_minimum(x, values, is_binned):
    """In the signal and the coefficients times the yield, the problem is convex, with linear constraints."""
    order = len(x) - 2
    primitives = np.array(
        [5 * chebyshev.chebval(EDGES / 5 - 1, chebyshev.chebint(c)) for c in np.eye(order + 1)]
    )
    if is_binned:
        design = np.column_stack([np.diff(stats.norm.cdf(EDGES, 4, 0.5)), np.diff(primitives).T])
        counts = np.histogram(values, EDGES)[0]
    else:
        design = np.column_stack(
            [stats.norm.pdf(values, 4, 0.5), chebyshev.chebvander(values / 5 - 1, order)]
        )
        counts = np.ones(len(values))
    totals = np.append(1, primitives[:, -1] - primitives[:, 0])
    heights = np.column_stack([0 * ACROSS, chebyshev.chebvander(ACROSS, order)])

    def nll(p):
        means = np.maximum(design @ p, 1e-12)
        return totals @ p - counts @ np.log(means), totals - (counts / means) @ design

    least = optimize.minimize(
        nll,
        [1, len(values) / 10, *np.zeros(order)],
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] + [(None, None)] * (order + 1),
        constraints={"type": "ineq", "fun": lambda p: heights @ p, "jac": lambda p: heights},
        options={"ftol": 1e-12, "maxiter": 300},
    ).fun
    coefficients = np.append(1, x[2:])
    assert chebyshev.chebval(ACROSS, coefficients).min() > -1e-4
    return nll(np.append(x[0], coefficients * x[1] / (totals[1:] @ coefficients)))[0] - least


@pytest.mark.parametrize("seed", range(12))
def test_polynomials_and_their_toys_reach_the_constrained_maximum(seed):
    rng, is_binned = np.random.default_rng(seed), seed // 3 % 2
    values = np.append(10 * rng.beta(1, 3, rng.integers(5, 60)), rng.normal(4, 0.5, 3))
    model = model_of([PEAK, polynomial(1 + seed % 3, seed >= 6)], values, EDGES if is_binned else None)
    best = best_fit(model, model.observed)
    assert abs(above_constrained_minimum(best.x, values, is_binned)) < 2e-3
    toys = model.sample(starts := np.tile(best.x, (10, 1)), rng)
    fits = minimise(model, toys, starts, model.parameters.fixed, precise=False)
    assert fits.converged.all()
    first = [part[0] for part in toys.main]
    drawn = np.repeat(EDGES[:-1] + 0.25, first[0].astype(int)) if is_binned else first[0][first[1] > 0]
    assert abs(above_constrained_minimum(fits.x[0], drawn, is_binned)) < 1e-2


def test_the_edge_acts_as_a_bound_on_errors_and_intervals():
    values = 10 * np.random.default_rng(1).beta(1, 3, 40)
    model = model_of([polynomial(1)], values)
    best = best_fit(model, model.observed)
    assert best.at_bound.tolist() == [False, True]
    assert best.covariance.errors[0] == pytest.approx(math.sqrt(40), rel=1e-4)

    def rise(slope):
        return 2 * np.log((2 - values / 5) / (1 + slope * (values / 5 - 1))).sum()

    upper = optimize.brentq(lambda slope: rise(slope) - 1, -1, 0)
    assert Profiler(model, model.observed, 1, best=best).interval(1) == pytest.approx((-1, upper), abs=1e-4)


def test_an_interval_stops_at_an_edge_that_the_fit_does_not_reach():
    model = model_of([polynomial(1)], np.array([1.0, 2.0, 3.0, 8.0]))
    profiler = Profiler(model, model.observed, 1)
    assert not profiler.best.at_bound.any()
    assert profiler.crossing(1, -1) == pytest.approx(-1, abs=2e-5)


def oscillating(rng, count):
    frequency, phase, tried = rng.uniform(2, 28), rng.uniform(0, 2 * np.pi), rng.uniform(0, 10, 2 * count)
    return tried[rng.uniform(0, 2, len(tried)) < 1 + 0.5 * np.cos(frequency * tried + phase)]


def least_on_grid(values, frequencies, phases):
    w, p = frequencies[:, None], phases[None]
    area = 10 + 0.5 * (np.sin(10 * w + p) - np.sin(p)) / w
    logs = [np.log1p(0.5 * np.cos(w * values + each)).sum(axis=1) for each in phases]
    return (len(values) * np.log(area) - np.transpose(logs)).min()


def wave(values, has_phase):
    shape = Shape("formula", {"w": "w", "p": "p" if has_phase else "0"}, formula="1 + 0.5*cos(w*x + p)")
    settings = [Settings("w", [1.0], [(0.5, 30)], firm=True), Settings("p", bounds=[(-1, 7)], firm=True)]
    return model_of([Component("b", shape, "b")], values, settings=settings)


@pytest.mark.parametrize(
    ("seed", "count", "has_phase"), [(0, 30, 0), (1, 300, 0), (2, 3000, 0), (3, 60, 1), (4, 1500, 1)]
)
def test_a_frequency_and_a_phase_are_searched_over_their_ranges(seed, count, has_phase):
    values = oscillating(np.random.default_rng(seed), count)
    model = wave(values, has_phase)
    x = np.append(best_fit(model, model.observed).x, 0)
    phases = np.linspace(0, 2 * np.pi, 24) if has_phase else np.zeros(1)
    assert (
        least_on_grid(values, x[1:2], x[2:3])
        < least_on_grid(values, np.linspace(0.5, 30, 1500), phases) + 1e-3
    )


def test_toys_are_searched_over_the_range_too():
    rng = np.random.default_rng(5)
    model = wave(oscillating(rng, 20), has_phase=False)
    toys, held = model.sample(starts := np.tile([20.0, 5.0], (6, 1)), rng), model.parameters.fixed
    fits = with_best_peaks(model, toys, minimise(model, toys, starts, held, precise=False), held)
    for x, places, weights in zip(fits.x, *toys.main, strict=True):
        grids = x[1:], np.linspace(0.5, 30, 3000)
        found, least = (least_on_grid(places[weights > 0], each, np.zeros(1)) for each in grids)
        assert found < least + 0.01


@pytest.mark.parametrize("seed", [0, 2])
@pytest.mark.parametrize(
    "bump", ["exp(-0.5*((x-m)/k)^2)", "where(x > m, (x-m)*exp(-(x-m)/k)/k, 0)", "exp(-abs(x-m)/k)"]
)
def test_a_mass_or_threshold_and_a_width_in_a_formula_are_searched(seed, bump):
    rng = np.random.default_rng(seed)
    values = np.append(rng.uniform(0, 10, 300), rng.normal(rng.uniform(1, 9), 0.1, 15))
    shape = Shape("formula", {"m": "m", "k": "k"}, formula=f"1 + 1.5*{bump}")
    settings = [Settings("m", [5.0], [(0.5, 9.5)], firm=True), Settings("k", [1.0], [(0.05, 2)], firm=True)]
    model = model_of([Component("b", shape, "b")], values, np.linspace(0, 10, 101), settings)
    grid = [(len(values), m, k) for m in np.linspace(0.5, 9.5, 200) for k in np.geomspace(0.05, 2, 10)]
    least = min(model.nll(part, model.observed).min() for part in np.array_split(np.array(grid), 200))
    assert best_fit(model, model.observed).nll < least + 0.02


def test_a_mass_that_fits_either_of_two_peaks_has_both_pieces(hepstat):
    edges = np.linspace(0, 10, 51)
    counts = np.rint(20 + 60 * sum(np.diff(stats.norm.cdf(edges, mean, 0.2)) for mean in (3, 7)))
    rows = (f"{low},{high},{count}\n" for low, high, count in zip(edges, edges[1:], counts, strict=False))
    model = hepstat.write("a.csv", "low,high,data\n" + "".join(rows)), "--signal-shape", "gauss(sigma=0.2)"
    model += ("--background-shape", "flat")
    fitted = hepstat("fit", *model, "--minos", "signal_mean")["fit"]["parameters"]["signal_mean"]
    for interval in fitted, hepstat("profile", *model, "--poi", "signal_mean")["profile"]["intervals"][0]:
        # The data are symmetric about 5, and each peak measures its place to about 0.2/√12.
        ((left, right),) = interval["gaps"]
        ends = [interval["lower"], left, 10 - right, 10 - interval["upper"]]
        assert ends == pytest.approx([2.943, 3.057, 3.057, 2.943], abs=0.01)


@pytest.mark.parametrize("source", ["header.csv", "comment.csv", "outside.csv", "tree.root", "zeros.root"])
def test_no_event_is_a_result(hepstat, source):
    for name, text in {"header": "m,eta\n", "comment": "# m eta\n", "outside": "m\n100\n200\n"}.items():
        hepstat.write(f"{name}.csv", text)
    with uproot.recreate(hepstat.folder / "tree.root") as file:
        file.mktree("events", {"m": "f8"})
    with uproot.recreate(hepstat.folder / "zeros.root") as file:
        file["data"] = np.zeros(20), np.linspace(10, 50, 21)
    model = (source, *SHAPES, *(() if source == "zeros.root" else WINDOW))
    done = hepstat.run("fit", *model)
    assert ("m runs from 100 to 200" in done.stderr) == (source == "outside.csv")
    parameters = hepstat("fit", *model)["fit"]["parameters"]
    # −2 ln L is twice the sum of the yields, and the posterior of the signal is exp(−s).
    assert (parameters["signal_yield"]["value"], parameters["signal_yield"]["upper"]) == pytest.approx(
        (0, 0.5)
    )
    assert parameters["background_slope"]["reason"] == "degenerate"
    limit = hepstat("limit", *model, "--method", "bayes")["limit"]["observed"]
    assert limit == pytest.approx(-math.log(0.05), rel=0.01)


@pytest.mark.parametrize("command", ["profile", "significance", "syst-table", "check", "toys --toys 50"])
def test_every_command_takes_no_events(hepstat, command):
    shapes = "--signal-shape", "gauss(30, 2)", "--background-shape", "flat(yield=0.4)"
    assert command.split()[0].replace("-", "_") in hepstat(*command.split(), *WINDOW, *shapes, stdin="m\n")


@pytest.mark.parametrize("peak", [1, 2, 8])
def test_an_empty_category_takes_none_of_a_signal_whose_shares_float(hepstat, peak):
    values = [*np.linspace(10.5, 49.5, 20), *[30] * peak]
    hepstat.write("a.csv", "m,eta\n" + "".join(f"{each},0\n" for each in values))
    model = "a.csv", *WINDOW, *SHAPES
    alone = hepstat("fit", *model)["fit"]["parameters"]["signal_yield"]["value"]
    split = hepstat("fit", *model, "--category", "a=eta>1", "--category", "b=eta<=1")["fit"]["parameters"]
    assert split["signal_yield"]["value"] == pytest.approx(alone, rel=1e-3)


def test_a_square_root_threshold_is_fitted_to_events():
    rng = np.random.default_rng(3)
    values = np.append(rng.uniform(0, 10, 100), 7 + 3 * rng.beta(1.5, 1, 60))
    shape = Shape("formula", {"t": "t"}, formula="1 + 2*sqrt(max(x - t, 0))")
    model = model_of(
        [Component("b", shape, "b")], values, settings=[Settings("t", [2.0], [(1, 9)], firm=True)]
    )

    def nll(t):
        logs = np.log1p(2 * np.sqrt(np.maximum(values - t, 0))).sum()
        return len(values) * np.log(10 + 4 / 3 * (10 - t) ** 1.5) - logs

    assert nll(best_fit(model, model.observed).x[1]) < min(map(nll, np.linspace(1, 9, 4000))) + 0.01


def far_from_the_peak(shape, settings=()):
    """Four events where the peak has next to no density, and a systematic on both yields."""
    components = [
        Component("signal", shape, "0.5 * s * lnN(lumi, 1.1)", True),
        Component("b", Shape("flat"), "3 * lnN(lumi, 1.1)"),
    ]
    settings = [
        Settings("lumi", constraint="gaussian", auxdata=[0.0], sigmas=[1.0]),
        Settings("s", inits=[10.0], bounds=[(0.0, 20.0)]),
        *settings,
    ]
    return model_of(components, np.array([7.0, 8.0, 9.0, 9.5]), settings=settings)


@pytest.mark.parametrize("sigma", ["0.3", "0.5", "0.6"])
def test_a_yield_along_which_the_likelihood_is_straight_ends_on_its_bound(sigma):
    likelihood = far_from_the_peak(Shape("gauss", {"mean": "2", "sigma": sigma}))
    fit, names = best_fit(likelihood, likelihood.observed), list(likelihood.parameters.names)
    lumi = optimize.brentq(lambda t: (3 * 1.1**t - 4) * math.log(1.1) + t, -1, 1)
    assert fit.x[[names.index("s"), names.index("lumi")]] == pytest.approx([0, lumi], abs=1e-6)
    assert fit.at_bound[names.index("s")]
    assert not fit.covariance.degenerate.any()


def test_a_fit_settles_where_the_tail_of_a_crystal_ball_would_change_sides():
    shape = Shape("crystal_ball", {"mean": "5", "sigma": "0.3", "alpha": "alpha", "n": "2"})
    alpha = Settings("alpha", [1.0], [(-1.0, 3.0)], constraint="gaussian", auxdata=[-0.5], sigmas=[0.1])
    events = np.array([0.5, 1.5, 2.5, 3.5, 4.5, 5.0])
    likelihood = model_of([Component("signal", shape, "s", True)], events, settings=[alpha])
    start = np.where(np.array(likelihood.parameters.names) == "alpha", 1.0, 3.0)
    found = minimise(likelihood, likelihood.observed, start[None], likelihood.parameters.fixed)
    assert found.converged[0]
    assert dict(zip(likelihood.parameters.names, found.x[0], strict=True)) == pytest.approx(
        {"s": 6, "alpha": 0}, abs=1e-3
    )
