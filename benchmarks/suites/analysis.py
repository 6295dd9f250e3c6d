"""An analysis of 7 regions, 8 samples and 40 systematics, from ntuples to a fit."""

import time
from collections.abc import Iterator

import numpy as np
import uproot
import yaml
from harness import Bench, Row

_BASKET = 50_000
_SAMPLES = ["signal", *(f"background{n}" for n in range(1, 8))]
_WEIGHTS, _SHIFTS, _TREES, _RATES = 26, 6, 2, 6
_SIDES = {"Up": 1, "Down": -1}
_CABINETRY = """
import cabinetry
config = cabinetry.configuration.load("config.yml")
cabinetry.templates.build(config)
cabinetry.templates.postprocess(config)
cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(cabinetry.workspace.build(config)))
"""


def rows(bench: Bench, events: int = 2_000_000) -> Iterator[Row]:
    """The first run, a rerun, and a rerun after one systematic has changed."""
    config = write_analysis(bench, events)
    hepstat = "HEPSTAT_CACHE=cache hepstat"
    first = bench.time(f"rm -rf cache; {hepstat} fit config.yml")
    job = f"from {events / 1e6:g} million events to a fit"
    if python := bench.peer("python"):
        theirs = bench.time(f"{python} {bench.write('peer.py', _CABINETRY)}", timeout=100)
        yield Row(job, first, "cabinetry", theirs, faster=10, megabytes=1000)
    bare = "import uproot; [0 for _ in uproot.iterate('[bs]*.root:nominal', library='np')]"
    yield Row(job, first, "a bare read by uproot", bench.time(f'python -c "{bare}"'), megabytes=1000)
    # The digest of a file that has only just been written is not kept.
    time.sleep(2)
    bench.run(f"{hepstat} model config.yml -o model.json")
    alone = bench.time("hepstat fit model.json")
    yield Row("a rerun", bench.time(f"{hepstat} fit config.yml"), "the fit alone", alone, within=2)
    config["Systematics"][0]["Up"]["Weight"] += " * 1.01"
    bench.write("changed.yml", yaml.safe_dump(config))
    changed = bench.time("rm -rf copy; cp -r cache copy; HEPSTAT_CACHE=copy hepstat fit changed.yml")
    yield Row("a rerun with one systematic changed", changed, "the first run", first)


def write_analysis(bench: Bench, events: int) -> dict:
    """Write config.yml and its ntuples, with so many nominal events over all samples."""
    rng, each = bench.rng(), events // len(_SAMPLES)
    yields = [300, *np.geomspace(20_000, 2000, len(_SAMPLES) - 1)]

    def basket(number: int, count: int, is_nominal: bool) -> dict[str, np.ndarray]:
        mass = rng.exponential(150 + 25 * number, count) if number else rng.normal(500, 60, count)
        met = rng.exponential(110 - 6 * number, count)
        columns = {"mass": mass, "met": met, "weight": rng.normal(1, 0.2, count) * yields[number] / each}
        for side, sign in _SIDES.items() if is_nominal else ():
            for n in range(_WEIGHTS):
                columns[f"sf{n}{side}"] = 1 + sign * 0.03 * np.cos(n + mass / 200 + rng.normal(0, 0.3, count))
            for n in range(_SHIFTS):
                columns[f"mass{n}{side}"] = mass * (1 + sign * 0.004 * (n + 1))
        counts = {"nb": rng.binomial(2, 0.15 + 0.1 * number, count), "nj": rng.poisson(4, count)}
        return {k: v.astype("f4") for k, v in columns.items()} | {
            k: v.astype("i4") for k, v in counts.items()
        }

    for number, name in enumerate(_SAMPLES):
        with uproot.recreate(bench.folder / f"{name}.root", compression=uproot.ZSTD(1)) as file:
            for path in ["nominal", *(f"generator{n}" for n in range(_TREES) if number == n + 1)]:
                sizes = np.diff([*range(0, each, _BASKET), each])
                tree = file.mktree(path, basket(number, sizes[0], path == "nominal"))
                for size in sizes[1:]:
                    tree.extend(basket(number, size, path == "nominal"))
    with uproot.recreate(bench.folder / "data.root") as file:
        parts = [basket(number, rng.poisson(mean), False) for number, mean in enumerate(yields)]
        file.mktree("nominal", {key: np.concatenate([part[key] for part in parts]) for key in parts[0]})
    bench.write("config.yml", yaml.safe_dump(config := _config()))
    return config


def _config() -> dict:
    cuts = [f"(nb == {nb}) & (met {side} 120) & (nj >= 2)" for nb in range(3) for side in ("<", ">=")]
    edges = [0, 60, 120, 180, 250, 330, 420, 520, 640, 800, 1500]
    regions = [
        {"Name": f"region{n}", "Variable": "mass", "Filter": cut, "Binning": list(edges)}
        for n, cut in enumerate([*cuts, "nj < 2"])
    ]
    sides = [{s: {"Weight": f"weight * sf{n}{s}"} for s in _SIDES} for n in range(_WEIGHTS)]
    sides += [{s: {"Variable": f"mass{n}{s}"} for s in _SIDES} for n in range(_SHIFTS)]
    sides += [
        {"Up": {"Tree": f"generator{n}"}, "Down": {"Symmetrize": True}, "Samples": _SAMPLES[n + 1]}
        for n in range(_TREES)
    ]
    systematics = [{"Name": f"shape{n}", "Type": "NormPlusShape", **own} for n, own in enumerate(sides)]
    for name in _SAMPLES[-_RATES:]:
        rates = {side: {"Normalization": sign * 0.1} for side, sign in _SIDES.items()}
        systematics.append({"Name": f"rate_{name}", "Type": "Normalization", "Samples": name, **rates})
    samples = [
        {"Name": n, "Tree": "nominal", "SamplePath": f"{n}.root", "Weight": "weight"} for n in _SAMPLES
    ]
    return {
        "General": {
            "Measurement": "search",
            "POI": "mu",
            "InputPath": "{SamplePath}",
            "HistogramFolder": "h/",
        },
        "Regions": regions,
        "Samples": [{"Name": "data", "Tree": "nominal", "SamplePath": "data.root", "Data": True}, *samples],
        "Systematics": systematics,
        "NormFactors": [{"Name": "mu", "Samples": "signal"}, {"Name": "k", "Samples": "background1"}],
    }
