"""Every method works on every kind of term, and joining an unrelated model changes no result or warning."""

import numpy as np
import pytest
from support.command_line import Hepstat

PEAK = "gauss(mean=5, sigma=0.6)"
MODELS = {
    "count": ["-n", "4", "-b", "1.5"],
    "binomial": ["-n", "9", "--trials", "50", "-b", "3"],
    "templates": ["templates.csv", "--norm-syst", "lumi=5%"],
    "constrained": ["plenty.csv", "--norm-syst", "lumi=5%", "--constrain", "lumi+0.1*mu^2=0.3+-1"],
    "position": ["spectrum.csv", "--yield", "signal=mu*sin(6/x)^2", "--norm-syst", "lumi=5%"],
    "binned shape": ["histogram.csv", "--signal-shape", PEAK, "--background-shape", "exp"],
    "events": [
        *("events.csv", "--observable", "x", "--window", "0:10"),
        *("--signal-shape", PEAK, "--background-shape", "exp"),
    ],
    "gapped plane": [
        *("plane.csv", "--observable", "x", "--observable", "y", "--window", "x=0:2,3:10"),
        *("--bins", "x=0:10:20", "--bins", "y=0:1:2", "--signal-shape", "gauss(5, 0.6, of=x) * flat(of=y)"),
        *("--background-shape", "exp(of=x) * flat(of=y)"),
    ],
    "shifted points": ["shifted.csv", "--signal-shape", PEAK, "--function", "formula(c + 0*x, c=3)"],
    "conditional events": [
        *("events.csv", "--observable", "x", "--window", "0:10", "--conditional", "width"),
        *("--signal-shape", "gauss(mean=5, sigma=width)", "--background-shape", "exp"),
    ],
    "points": ["points.csv", "--signal-shape", PEAK, "--background-shape", "flat"],
}
POIS = {"count": "mu", "templates": "mu", "constrained": "mu", "position": "mu", "binomial": "efficiency"}
UNRELATED = {
    # Its channel and per-bin parameters get their own names, as joining changes those that two models have.
    "calibration": [
        *("calibration.csv", "-b", "noise", "--poi", "none", "--norm-syst", "gain=10%"),
        *("--rename-channel", "main=calibration", "--rename-syst", "staterror_main=noise_stat"),
    ],
    "lifetime": ["lifetimes.csv", "--observable", "t", "--window", "0:5", "--background-shape", "decay=exp"],
}
# What of each result must stay: all of it, or only what concerns the POI where every parameter is listed.
METHODS = {
    "fit --minos POI": lambda fit, poi: fit["parameters"][poi],
    "profile": None,
    "limit": None,
    "limit --method asymptotic": None,
    "limit --method toys --toys 200": None,
    "limit --method bayes --precision 0.05": None,
    "significance": None,
    "significance --method toys --toys 200": None,
    "belt --toys 200": None,
    "toys --coverage fit --inject POI=3 --toys 30": lambda toys, _: toys["coverage"],
    "syst-table": lambda table, _: _shares(table),
    "syst-table --method freeze": lambda table, _: _shares(table),
    "syst-table --method impacts": lambda table, _: _shares(table),
    "check": lambda check, _: [each for each in check["findings"] if each["severity"] != "note"],
}


@pytest.fixture(scope="module")
def models(tmp_path_factory, fork_server):
    """A folder with each model alone, and joined with one unrelated model or both."""
    hepstat, rng = Hepstat(tmp_path_factory.mktemp("models"), fork_server), np.random.default_rng(4)
    events = np.append(rng.exponential(6, 150), rng.normal(5, 0.6, 20))
    counts, edges = np.histogram(events, 20, (0, 10))
    centres = edges[:-1] + 0.25
    heights = 3 + 2 * np.exp(-0.5 * ((centres - 5) / 0.6) ** 2) + rng.normal(0, 0.5, 20)
    for name, header, rows in (
        ("templates", "data,signal,background,background_staterr", [(9, 2, 6, 1), (4, 2, 2, 0.5)]),
        ("plenty", "data,signal,background", [(930, 20, 900), (450, 40, 400)]),
        ("spectrum", "low,high,data,signal,background", [(1, 2, 9, 4, 6), (2, 4, 4, 3, 2)]),
        ("histogram", "low,high,data", zip(edges, edges[1:], counts, strict=False)),
        ("events", "x,width", zip(events, 0.5 + 0.2 * (np.arange(len(events)) % 2), strict=True)),
        ("plane", "x,y", zip(events, np.arange(len(events)) * 0.618 % 1, strict=True)),
        ("points", "x,y,error", zip(centres, heights, [0.5] * 20, strict=True)),
        ("shifted", "channel,x,y,dx,eyh,eyl", [("A", 4.5, 4, 0.1, 0.5, 0.4), ("A", 6, 3.4, 0, 0.5, 0.4)]),
        ("calibration", "data,noise,noise_staterr", [(52, 50, 2), (77, 80, 3), (31, 30, 1)]),
        ("lifetimes", "t", zip(rng.exponential(1.5, 200))),
    ):
        hepstat.write(f"{name}.csv", "\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    for name, options in (MODELS | UNRELATED).items():
        hepstat.save(name, "model", *options)
    for name in MODELS:
        hepstat.save(f"{name} and one", "combine", name, "calibration", "--no-fit")
        hepstat.save(f"{name} and both", "combine", name, "lifetime", "calibration", "--no-fit")
    return hepstat


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("method", METHODS)
def test_an_unrelated_model_changes_nothing(models, method, kind):
    poi = POIS.get(kind, "signal_yield")
    words = method.replace("POI=3", "POI=0.3") if kind == "binomial" else method
    command, *options = words.replace("POI", poi).split()
    options = [] if command == "belt" and kind in ("count", "binomial") else options

    def outcome(model):
        document = models(command, model, *options)
        result = document[command.replace("-", "_")]
        kept = METHODS[method](result, poi) if METHODS[method] else result
        return dict(_leaves(kept)), document["warnings"]

    alone, warnings = outcome(kind)
    assert alone or command == "check"
    nearly = {
        k: pytest.approx(v, rel=1e-4, abs=1e-5) if isinstance(v, float) else v for k, v in alone.items()
    }
    for joint in (f"{kind} and one", f"{kind} and both"):
        assert outcome(joint) == (nearly, warnings)


@pytest.mark.parametrize("kind", ["binned shape", "events", "points"])
def test_an_unrelated_model_changes_no_global_significance(models, kind):
    def global_z(model):
        scan = models("significance", model, "--method", "asymptotic", "--scan", "signal_mean=2:8:13")
        return models("lee", stdin=scan)["lee"]["global_z"]

    assert global_z(f"{kind} and both") == pytest.approx(global_z(kind), abs=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_an_unrelated_model_changes_no_comparison(models, kind):
    poi = POIS.get(kind, "signal_yield")

    def ratio(model):
        models.save("null", "model", model, "--fix", f"{poi}=0")
        return models("compare", "null", model, "--toys", "100")["compare"]["twice_delta_nll"]

    assert ratio(f"{kind} and both") == pytest.approx(ratio(kind), abs=1e-4)


def test_an_unrelated_model_keeps_both_solutions_in_an_interval(models):
    """3·c + c² = 10 at c = 2 and c = −5, so the interval is symmetric about −1.5."""
    quadratic = "--yield", "signal=3*c+c^2", "--parameter", "c=1", "--poi", "c"
    models.save("quadratic", "model", "-n", "30", "-b", "20", *quadratic)
    joint = models("combine", "quadratic", "lifetime", "--no-fit")
    interval = models("profile", stdin=joint)["profile"]["intervals"][0]
    assert interval["lower"] + interval["upper"] == pytest.approx(-3, abs=1e-3)
    assert "second-minimum" in {each["code"] for each in models("fit", stdin=joint)["warnings"]}


def _shares(table):
    (column,) = table["columns"]
    shifts = {each["name"]: each["up"] for each in column["sources"] if abs(each["up"]) > 1e-4}
    return [column["value"], column["total"], column["stat"], shifts]


def _leaves(value, place=""):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, f"{place}/{key}")
    else:
        yield place, value
