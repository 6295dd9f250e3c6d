"""Limits at many points, fitted side by side, against the same points one by one and against brute force."""

from functools import partial

import msgspec
import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats
from support.scan_inputs import PEAK, falling_counts, spectrum
from support.twin import modifier, sample, signal, workspace

from hepstat_cli.document import Document
from hepstat_cli.inference.points import attempt, attempt_together, scan_points, signal_points
from hepstat_cli.inference.testing.limit import upper_limit
from hepstat_cli.inference.testing.scan_limit import ScanLimits
from hepstat_cli.readers.files import InputFile

SHAPES = (*PEAK, "--background-shape", "exp")
MASSES = {"signal_mean": [108.0, 118.0, 120.0, 131.0]}


def scan_of(hepstat, axes, *arguments):
    text = hepstat.run("model", *arguments).stdout
    return signal_points(
        Document.from_fields(InputFile("model", text.encode()).fields, "model"), scan_points(axes)
    )


def together(scan, cl=0.95, rule="cls", method="auto"):
    """What the batch does, once it is known to agree with single points."""
    batch = ScanLimits(cl, rule, method, has_floor=method == "auto" and rule == "cls")
    outcomes, results = attempt_together(batch, scan, range(len(scan.points))), {}
    for number, outcome in outcomes.items():
        task = partial(upper_limit, cl=cl, rule=rule, method=method)
        alone = attempt(task, scan, range(number, number + 1))[number]
        assert (outcome.failure, outcome.caveats) == (alone.failure, alone.caveats)
        ours, theirs = (msgspec.json.decode(each.result) for each in (outcome, alone))
        assert ours.keys() == theirs.keys()
        assert [ours["observed"], *ours["expected"]] == approx(
            [theirs["observed"], *theirs["expected"]], rel=1e-4
        )
        assert ours["choice"]["reason"] == theirs["choice"]["reason"]
        assert ours["choice"]["effective_count"] == approx(theirs["choice"]["effective_count"], rel=1e-3)
        for one, other in zip(ours["curve"], theirs["curve"], strict=True):
            assert [one["observed"], *one["expected"]] == approx(
                [other["observed"], *other["expected"]], abs=1e-3
            )
        results[number] = ours
    return results


@pytest.mark.parametrize(
    "options", [{}, {"cl": 0.99}, {"cl": 0.99, "rule": "clsb"}], ids=["default", "99%", "CLs+b"]
)
def test_a_mass_scan(hepstat, options):
    hepstat.write("data.csv", spectrum(falling_counts(250)))
    assert len(together(scan_of(hepstat, MASSES, "data.csv", *SHAPES), **options)) == 4


def test_few_events_are_left_to_toys_unless_the_formulae_are_asked_for(hepstat):
    hepstat.write("data.csv", spectrum(falling_counts(0) // 600))
    scan = scan_of(hepstat, MASSES, "data.csv", *SHAPES)
    assert not together(scan)
    assert together(scan, method="asymptotic")


def test_a_grid_whose_signals_differ_in_their_yields(hepstat):
    hepstat.write("b.csv", "data,background,background_err\n520,500,20\n180,210,15\n90,80,5\n")
    yields = {1: [30, 12, 0], 2: [9, 8, 7], 3: [0, 0, 0], 4: [0, 40, 0], 5: [-2, 10, 30]}
    rows = (f"{mass},{k},{each}\n" for mass, bins in yields.items() for k, each in enumerate(bins))
    hepstat.write("s.csv", "mass,bin,signal\n" + "".join(rows))
    grid = scan_of(hepstat, MASSES, "b.csv", "--signals", "s.csv")
    assert together(grid).keys() == {0, 1, 4}
    for method in ("auto", "asymptotic"):
        tests = attempt_together(ScanLimits(0.95, "cls", method, method == "auto", 1.0), grid, range(5))
        alone = attempt(partial(upper_limit, at=1.0, method=method), grid, range(5))
        assert tests.keys() == {0, 1, 4}
        for number, outcome in tests.items():
            ours, theirs = (msgspec.json.decode(each.result) for each in (outcome, alone[number]))
            assert (ours["reason"], ours["choice"]["reason"]) == (
                theirs["reason"],
                theirs["choice"]["reason"],
            )
            assert ours["cls"]["expected"] == approx(theirs["cls"]["expected"], rel=1e-5)
            assert ours["cls"]["observed"] == approx(theirs["cls"]["observed"], rel=1e-5)


def test_a_point_without_a_signal_fails_alone(hepstat):
    channel = (
        [520, 470, 300],
        signal([30, 20, 5], modifier("k", "normfactor")),
        sample("b", [500, 480, 310]),
    )
    hepstat.write("w.json", msgspec.json.encode(workspace({"c": channel})).decode())
    found = msgspec.json.decode(hepstat.run("limit", "w.json", "--scan", "k=0,1,2").stdout)["points"]
    assert "changes no yield" in found[0]["failed"]["limit"]
    assert found[1]["limit"]["observed"] == approx(2 * found[2]["limit"]["observed"], rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_same_sided_systematics_against_brute_force(hepstat, seed):
    rng, pulls = np.random.default_rng(seed), np.linspace(-5, 5, 4001)
    up, down = (500 * (1 + rng.uniform(0, 0.15, (2, 3)))).tolist()
    both_up = modifier("both_up", "histosys", {"hi_data": up, "lo_data": down})
    background = sample("b", [500] * 3, modifier("k", "normfactor"), both_up)
    channel = (rng.poisson([530, 540, 550]).tolist(), signal([10, 40, 90]), background)
    hepstat.write("w.json", msgspec.json.encode(workspace({"c": channel})).decode())
    axes = {"k": [0.95, 1.0, 1.05, 1.1]}
    scan = scan_of(hepstat, axes, "w.json")
    points = hepstat("limit", "w.json", "--scan", "k=0.95,1,1.05,1.1", "--method", "asymptotic")["points"]
    for number, point in enumerate(points):
        model = scan.likelihood(number)

        def profile(mu, data, model=model):
            x = np.tile(model.parameters.start, (len(pulls), 1))
            x[:, model.parameters.index("mu")], x[:, model.parameters.index("both_up")] = mu, pulls
            nll = model.nll(x, data)
            return 2 * nll.min(), x[[nll.argmin()]]

        limit, real = point["limit"]["observed"], model.observed
        asimov = model.expected(profile(0, real)[1])
        near = min(np.linspace(0, limit, 30), key=lambda mu, real=real: profile(mu, real)[0])
        bounds = max(near - limit / 29, 0), near + limit / 29
        least = optimize.minimize_scalar(lambda mu, real=real: profile(mu, real)[0], bounds=bounds).fun
        q, q_asimov = profile(limit, real)[0] - least, profile(limit, asimov)[0] - profile(0, asimov)[0]
        z = q**0.5 if q < q_asimov else (q + q_asimov) / (2 * q_asimov**0.5)
        assert stats.norm.sf(z) / stats.norm.sf(z - q_asimov**0.5) == approx(0.05, rel=0.02)
