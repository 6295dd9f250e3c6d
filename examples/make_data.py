"""Make up the inputs of the example analyses, from a seed. They describe no real experiment."""

import contextlib
import csv
import hashlib
import json
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x, to_TH2x

DATA = Path(__file__).parent / "data"
EDGES = np.linspace(200, 1000, 17)
CENTRES = 0.5 * (EDGES[1:] + EDGES[:-1])
MASSES = range(300, 1000, 100)


def histogram(values, weight=None):
    """A TH1D; with a `weight` per simulated event, it stores Sumw2."""
    padded = np.concatenate([[0], values, [0]]).astype(">f8")
    sumw2 = None if weight is None else (padded * weight).astype(">f8")
    axis = to_TAxis("xaxis", "mass [GeV]", len(values), EDGES[0], EDGES[-1])
    total = float(values.sum())
    return to_TH1x(None, "", padded, total, total, total, 0.0, 0.0, sumw2, axis)


def falling(events, scale):
    shape = np.exp(-CENTRES / scale)
    return events * shape / shape.sum()


def resonance(mass, events):
    shape = np.exp(-0.5 * ((CENTRES - mass) / (0.08 * mass)) ** 2)
    return np.round(events * shape / shape.sum(), 6)


def search(path, signals, injected, rng):
    """A signal region, and a control region that measures the top background."""
    tilt = 0.08 * (CENTRES - 400) / 400
    regions = {"SR": (falling(2600, 170), falling(900, 240)), "CR": (falling(9000, 170), falling(300, 240))}
    with uproot.recreate(path) as file:
        for region, (top, wjets) in regions.items():
            file[f"{region}/top"] = histogram(top, 0.05)
            file[f"{region}/top_jesUp"] = histogram(top * (1.02 + tilt))
            file[f"{region}/top_jesDown"] = histogram(top * (0.98 - tilt))
            file[f"{region}/background"] = histogram(wjets, 0.1)
            file[f"{region}/background_scaleUp"] = histogram(wjets * (1.12 + tilt / 2))
            file[f"{region}/background_scaleDown"] = histogram(wjets * (0.9 - tilt / 2))
            mean = 1.06 * top + wjets + (region == "SR") * injected
            file[f"{region}/data"] = histogram(rng.poisson(mean).astype(float))
        for name, values in signals.items():
            file[f"SR/{name}"] = histogram(values)


def table(name, header, rows):
    with (DATA / name).open("w", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([header.split(","), *rows])


def trees(rng):
    """Events with a list of jets each, and in simulation their weights."""

    def events(mass, weight=None):
        jets = 1 + rng.poisson(1, len(mass))
        momenta = ak.unflatten(np.round(30 + rng.exponential(60, jets.sum())).astype("f4"), jets)
        branches = {"mass": mass.round().astype("f4"), "Jet_pt": ak.sort(momenta, ascending=False)}
        if weight is not None:
            branches |= {"w": np.full(len(mass), weight, "f4"), "btag": rng.choice([0.02, 0.1], len(mass))}
        return branches

    with uproot.recreate(DATA / "ntuples.root") as file:
        file.mktree("data", events(200 + rng.exponential(170, 300)))
        file.mktree("top", events(200 + rng.exponential(170, 1500), 0.2))
        file.mktree("signal", events(rng.normal(450, 30, 300), 0.05))


def patchset():
    """A background-only workspace, and three signals for it."""

    def sample(name, yields, modifier, kind, data=None):
        return {"name": name, "data": yields, "modifiers": [{"name": modifier, "type": kind, "data": data}]}

    workspace = {
        "channels": [{"name": "SR", "samples": [sample("top", [90, 41], "top_stat", "shapesys", [6, 4])]}],
        "observations": [{"name": "SR", "data": [86, 44]}],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    patches = [
        {
            "metadata": {"name": f"stop_{mass}", "values": [mass]},
            "patch": [
                {
                    "op": "add",
                    "path": "/channels/0/samples/1",
                    "value": sample("stop", yields, "mu", "normfactor"),
                }
            ],
        }
        for mass, yields in {400: [45, 20], 500: [16, 14], 600: [4, 7]}.items()
    ]
    digest = hashlib.sha256(json.dumps(workspace, sort_keys=True).encode()).hexdigest()
    metadata = {
        "description": "made-up signals",
        "digests": {"sha256": digest},
        "labels": ["mass"],
        "references": {},
    }
    (DATA / "BkgOnly.json").write_text(json.dumps(workspace) + "\n")
    (DATA / "patchset.json").write_text(
        json.dumps({"metadata": metadata, "patches": patches, "version": "1.0.0"}) + "\n"
    )


def b_decays(rng):
    """A peak whose low tail stands for radiation, with a lifetime of 1.52 ps, on a short-lived background."""

    def masses(count):
        return rng.normal(5.28, 0.02, count) - (rng.random(count) < 0.25) * rng.exponential(0.05, count)

    table("b-simulated.csv", "mass", [[f"{mass:.4f}"] for mass in masses(3000)])
    mass = np.append(masses(800), 5 + rng.exponential(0.5, 2500))
    time = np.append(rng.exponential(1.52, 800), rng.exponential(0.5, 2500))
    rows = [(f"{mass[k]:.4f}", f"{time[k]:.3f}") for k in rng.permutation(len(mass)) if mass[k] < 5.6]
    table("b-decays.csv", "mass,time", rows)


def oscillation():
    """Feldman and Cousins' toy experiment, at one distance. `signal` is the yield if all neutrinos change."""
    edges, rng = np.arange(10, 61, 10), np.random.default_rng(1998)
    energies = edges[:-1, None] + np.linspace(0.05, 9.95, 100)
    chance = 0.006 * np.sin(1.27 * 40 * 0.8 / energies) ** 2
    counts = rng.poisson(100 + 10_000 * chance.mean(axis=1))
    rows = [(low, low + 10, count, 10_000, 100) for low, count in zip(edges, counts, strict=False)]
    table("oscillation.csv", "low,high,data,signal,background", rows)


def unfolding(rng):
    """A falling spectrum, seen with an efficiency of 60% and a resolution of 12%. The data's is harder."""
    true_edges, edges = np.array([40.0, 60, 80, 110, 150, 220, 300]), np.arange(40.0, 301, 20)

    def stored(axes, values, squares=None):
        """The contents include the flow bins."""
        axes = [to_TAxis("axis", title, len(e) - 1, e[0], e[-1], e.astype(">f8")) for title, e in axes]
        sums, squares = (None if v is None else v.ravel("F").astype(">f8") for v in (values, squares))
        write, moments = (to_TH1x, 5) if len(axes) == 1 else (to_TH2x, 8)
        return write(None, "", sums, *[0.0] * moments, squares, *axes)

    def counted(*pairs):
        bins = [np.concatenate([[-np.inf], each, [np.inf]]) for _, each in pairs]
        return np.histogramdd([values for values, _ in pairs], bins)[0]

    def events(count, slope):
        true = 30 + rng.exponential(slope, count)
        return true, true * rng.normal(1, 0.12, count), rng.random(count) < 0.6

    seen_axis, true_axis = ("Reconstructed p_{T} [GeV]", edges), ("True p_{T} [GeV]", true_edges)
    (true, seen, kept), weight = events(400_000, 55), 0.02
    background = np.pad(300 * np.exp(-edges[:-1] / 70), 1)
    _, measured, recorded = events(8200, 59)
    data = np.pad(counted((measured[recorded], edges))[1:-1], 1) + rng.poisson(background)
    with contextlib.chdir(DATA), uproot.recreate("spectrum.root") as file:
        file["data"], file["background"] = (
            stored([seen_axis], data),
            stored([seen_axis], background, background * 0.1),
        )
        file["truth"] = stored([true_axis], weight * counted((true, true_edges)))
        for name, scale in {"response": 1, "response_scaleUp": 1.01, "response_scaleDown": 0.99}.items():
            matrix = weight * counted((scale * seen[kept], edges), (true[kept], true_edges))
            file[name] = stored([seen_axis, true_axis], matrix, weight * matrix)


def main():
    rng = np.random.default_rng(11)
    # Each signal is scaled to 100 fb.
    signals = {f"zprime{mass}": resonance(mass, 60 + 0.1 * mass) for mass in MASSES}
    search(DATA / "search.root", signals, 0, rng)
    theory = [(mass, f"{700 * (mass / 300) ** -4:.3g}", "10%") for mass in MASSES]
    table("search-theory.csv", "mass,cross_section,error", theory)
    search(DATA / "measurement.root", {"signal": resonance(550, 220)}, resonance(550, 240), rng)

    with uproot.recreate(DATA / "hists.root") as file:
        background, signal = falling(3000, 200), resonance(600, 60)
        file["signal"], file["background"] = histogram(signal), histogram(background, 0.05)
        file["background_jesUp"] = histogram(background * (1 + CENTRES / 8000))
        file["background_jesDown"] = histogram(background * (1 - CENTRES / 8000))
        file["data"] = histogram(rng.poisson(background + signal).astype(float))

    backgrounds = {"low": (210, 18), "middle": (64, 8), "high": (23, 4)}
    rows = [(name, rng.poisson(events), events, error) for name, (events, error) in backgrounds.items()]
    table("regions.csv", "channel,data,background,background_err", rows)
    rows = []
    for parent in range(300, 1001, 100):
        for daughter in range(0, parent - 49, 75):
            gap = parent - daughter
            for name, peak in zip(backgrounds, (120, 350, 700), strict=True):
                share = np.exp(-0.5 * (np.log(gap / peak) / 0.55) ** 2) * gap / (gap + 500)
                rows.append((parent, daughter, name, f"{2400 * (parent / 300) ** -4.2 * share:.4g}"))
    table("grid-signals.csv", "parent,daughter,channel,signal", rows)
    trees(rng)
    patchset()
    b_decays(np.random.default_rng(5))
    oscillation()
    unfolding(np.random.default_rng(8))


if __name__ == "__main__":
    main()
