"""Scans, signal grids, the look-elsewhere effect and model comparison."""

import hashlib
import json
import math
from collections.abc import Iterator

import numpy as np
from harness import Bench, Row
from workspaces import made_up

SHAPES = "--background-shape exp --signal-shape 'gauss(sigma=2)'"
TOYS, PEER_TOYS = 20_000, 20

# One background fit and 81 fits with a signal for each toy, with the signal's bin integrals made once.
IMINUIT_LOOP = f"""
import numpy as np
from iminuit import Minuit
from scipy.special import ndtr

low, high, data = np.loadtxt("spectrum60.csv", delimiter=",", skiprows=1).T
edges = np.append(low, high[-1])
signals = [np.diff(ndtr((edges - mass) / 2)) for mass in np.linspace(110, 150, 81)]

def expected(signal, events, total, slope):
    shape = np.diff(np.exp(slope * (edges - 100)))
    return total * shape / shape.sum() + events * signal

def fit(counts, signal, start, with_signal):
    def cost(events, total, slope):
        mean = expected(signal, events, total, slope)
        return 2 * np.sum(mean - counts - counts * np.log(mean / counts))
    minuit = Minuit(cost, 0, *start)
    minuit.errors, minuit.strategy, minuit.fixed["events"] = (100, 300, 3e-4), 0, not with_signal
    return minuit.migrad()

truth = fit(data, signals[0], (data.sum(), -0.03), False).values[1:]
for counts in np.random.default_rng(1).poisson(expected(0, 0, *truth), ({PEER_TOYS}, len(data))):
    null = fit(counts, signals[0], truth, False)
    fits = [fit(counts, signal, null.values[1:], True) for signal in signals]
    print(max((null.fval - each.fval) * (each.values[0] > 0) for each in fits))
"""


def rows(bench: Bench) -> Iterator[Row]:
    yield from _scans(bench)
    yield from _limits_and_profiles(bench)
    yield from _comparisons(bench)
    yield from _grids(bench)


def _spectrum(bench: Bench, bins: int, signal: float = 300, scale: float = 1, column: str = "data") -> str:
    edges = np.linspace(100, 160, bins + 1)
    peak = np.diff([0.5 * math.erf((edge - 125) / math.sqrt(8)) for edge in edges])
    counts = bench.rng().poisson(scale * (-7e4 * np.diff(np.exp(-0.03 * (edges - 100))) + signal * peak))
    lines = (f"{a:g},{b:g},{n}\n" for a, b, n in zip(edges, edges[1:], counts, strict=False))
    return bench.write(
        f"{'spectrum' if column == 'data' else column}{bins}.csv", f"low,high,{column}\n" + "".join(lines)
    )


def _scans(bench: Bench) -> Iterator[Row]:
    small = _spectrum(bench, 60)
    one_fit = bench.time(f"hepstat fit {small} {SHAPES} --fix signal_mean=125")
    scan = f"hepstat significance {small} {SHAPES} --scan signal_mean=110:150:81"
    yield Row(
        "81-point significance scan with lee",
        bench.time(f"{scan} | hepstat lee"),
        "one fit",
        one_fit,
        within=3,
    )
    others = {
        "810-point significance scan with lee": f"{scan}0 | hepstat lee",
        "spurious signal at 81 points": scan.replace("significance", "spurious")
        + f" --template {_spectrum(bench, 60, 0, 400, 'background')}",
        "lee by upcrossings in 200 toys": "hepstat lee scan.json --method upcrossings",
        "BumpHunter, 60 bins, 10,000 toys": "hepstat lee scan.json --method bumphunter",
    }
    bench.run(f"{scan} -o scan.json")
    for job, command in others.items():
        yield Row(job, bench.time(command), "one fit", one_fit)

    toys = bench.time(f"hepstat lee scan.json --method toys --toys {TOYS}")
    python = bench.peer("python") or "python"
    # The loop's imports are paid once, so only its toys are scaled up.
    loop = bench.time(f"{python} {bench.write('loop.py', IMINUIT_LOOP)}")
    imports = bench.time(f"{python} -c 'import iminuit, scipy.special'")
    scaled = loop.scaled(
        (imports.seconds + (loop.seconds - imports.seconds) * TOYS / PEER_TOYS) / loop.seconds
    )
    yield Row(
        f"{TOYS:,} toys of an 81-point scan",
        toys,
        f"a loop of iminuit fits, scaled from {PEER_TOYS} toys",
        scaled,
        faster=30,
    )

    events = 100 + bench.rng().exponential(33, 12_000)
    name = bench.write("events.csv", "m\n" + "".join(f"{each:.4f}\n" for each in events))
    unbinned = f"{name} --observable m --window 100:160 {SHAPES}"
    yield Row(
        "81-point scan with lee, 10,000 unbinned events",
        bench.time(f"hepstat significance {unbinned} --scan signal_mean=110:150:81 | hepstat lee"),
        "one fit",
        bench.time(f"hepstat fit {unbinned} --fix signal_mean=125"),
    )


def _limits_and_profiles(bench: Bench) -> Iterator[Row]:
    shapes = f"{_spectrum(bench, 60)} {SHAPES}"
    one_limit = bench.time(f"hepstat limit {shapes} --fix signal_mean=125")
    for count, within in ((100, 4), (1000, 25)):
        scan = bench.time(f"hepstat limit {shapes} --scan signal_mean=110:150:{count}")
        yield Row(f"{count:,}-point limit scan", scan, "one limit", one_limit, within=within)
    plane = bench.time(f"hepstat profile {shapes} --poi signal_yield --poi signal_mean")
    yield Row("2D profile of a peak's yield and mass", plane, "one limit", one_limit, within=4)
    if bench.data:
        model = bench.data / "cms/long-exercise-3.json"
        plane = bench.time(f"hepstat profile {model} --poi r --poi rate_ttbar")
        one_limit = bench.time(f"hepstat limit {model} --method asymptotic")
        yield Row("2D profile, long-exercise-3", plane, "one asymptotic limit", one_limit, within=4)


def _comparisons(bench: Bench) -> Iterator[Row]:
    for bins in (60, 600):
        data = _spectrum(bench, bins)
        for order in (2, 3):
            bench.run(f"hepstat model {data} --background-shape 'bernstein({order})' -o {order}-{bins}.json")
    bench.run("hepstat model spectrum60.csv --background-shape exp -o exp.json")
    jobs = {
        "nested functions, 60 bins": "2-60.json 3-60.json",
        "nested functions, 600 bins": "2-600.json 3-600.json",
        "functions by 2 × 1,000 toys, 60 bins": "exp.json 3-60.json --toys 1000",
    }
    one_fit = bench.time("hepstat fit 3-60.json")
    for job, arguments in jobs.items():
        yield Row(f"compare {job}", bench.time(f"hepstat compare {arguments}"), "one fit of 60 bins", one_fit)


def _grids(bench: Bench) -> Iterator[Row]:
    workspace = json.loads((bench.folder / made_up(bench, 2, 10, 30)).read_text())
    signals = [channel["samples"].pop(0) for channel in workspace["channels"]]
    background = bench.write("background.json", workspace)
    digest = hashlib.sha256(json.dumps(workspace, sort_keys=True).encode()).hexdigest()
    patches, lines = [], ["mass,channel,signal\n"]
    for mass in range(100):
        tilt = 20 * np.exp((mass / 100 - 0.5) * np.linspace(-1, 1, 10))
        operations = []
        for number, signal in enumerate(signals):
            rates = [each for each in signal["modifiers"] if each["type"] != "histosys"]
            value = signal | {"data": (signal["data"] * tilt).tolist(), "modifiers": rates}
            operations.append({"op": "add", "path": f"/channels/{number}/samples/0", "value": value})
            lines += [f"{mass},region{number},{each:.5g}\n" for each in value["data"]]
        patches.append({"metadata": {"name": f"m{mass}", "values": [mass]}, "patch": operations})
    patchset = {"metadata": {"digests": {"sha256": digest}, "labels": ["mass"]}, "patches": patches[::10]}
    table = bench.write("signals.csv", "".join(lines))
    jobs = [
        ("10 patches", f"{background} --patch {bench.write('set.json', patchset)}", "m0", None),
        ("100 signals from a CSV", f"{background} --signals {table}", "mass=0", 5),
    ]
    if bench.data:
        atlas = bench.data / "atlas/3l-onshell"
        arguments = f"{atlas}.bkgonly.json --patch {atlas}.patchset.json"
        jobs.append(("50 points of 3l-onshell", arguments, "signal_200_0", 15))
    for job, arguments, point, within in jobs:
        command = f"hepstat limit {arguments} --method asymptotic"
        one_point = bench.time(f"hepstat limit {arguments} --method asymptotic --point {point}")
        yield Row(
            f"limits at {job}, -j 2", bench.time(f"{command} -j 2"), "one point", one_point, within=within
        )
