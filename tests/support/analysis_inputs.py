"""A small analysis: its events, its configuration, and histograms by NumPy to compare with."""

import json

import awkward as ak
import numpy as np
import uproot
import yaml

EDGES = [0, 30, 60, 100, 160]


def make_events(seed, count=2000):
    rng = np.random.default_rng(seed)
    jets = rng.integers(0, 4, count)
    return {
        "x": rng.exponential(60, count),
        "n": rng.integers(0, 4, count).astype("i4"),
        "w": rng.normal(0.1, 0.03, count),
        "sf": rng.normal(1.1, 0.1, count),
        "pdf": ak.from_regular(ak.Array(rng.normal(1, 0.3, (count, 4)))),
        "jet": ak.unflatten(rng.exponential(50, jets.sum()), jets),
    }


def write_trees(path, basket=10**6, **trees):
    with uproot.recreate(path) as file:
        for name, events in trees.items():
            pieces = [
                {k: v[n : n + basket] for k, v in events.items()} for n in range(0, len(events["x"]), basket)
            ]
            tree = file.mktree(name, pieces[0])
            for piece in pieces[1:]:
                tree.extend(piece)


def counted(events, passes, weights=None, variable=None):
    values = np.asarray(events["x"] if variable is None else variable)[passes]
    return np.histogram(values, EDGES, weights=None if weights is None else np.asarray(weights)[passes])[0]


class Search:
    """Regions SR and CR, with a signal, a top background and data. `config` can be changed before a run."""

    def __init__(self, hepstat):
        self.hepstat, self.folder = hepstat, hepstat.folder / "analysis"
        self.folder.mkdir()
        self.signal, self.top, self.other, self.data = map(make_events, range(4), (300, 2000, 2000, 220))
        write_trees(self.folder / "signal.root", t=self.signal)
        write_trees(self.folder / "top.root", t=self.top, other=self.other)
        write_trees(self.folder / "data.root", t=self.data)
        self.config = {
            "General": {
                "Measurement": "m",
                "POI": "mu",
                "InputPath": "{SamplePath}",
                "HistogramFolder": "h/",
            },
            "Regions": [
                {"Name": "SR", "Variable": "x", "Filter": "n >= 2", "Binning": list(EDGES)},
                {"Name": "CR", "Variable": "x", "Filter": "n < 2", "Binning": list(EDGES)},
            ],
            "Samples": [
                {"Name": "data", "Tree": "t", "SamplePath": "data.root", "Data": True},
                {"Name": "signal", "Tree": "t", "SamplePath": "signal.root", "Weight": "w", "Regions": "SR"},
                {"Name": "top", "Tree": "t", "SamplePath": "top.root", "Weight": "w"},
            ],
            "Systematics": [],
            "NormFactors": [{"Name": "mu", "Samples": "signal"}],
        }

    def vary(self, name="v", kind="NormPlusShape", **keys):
        self.config["Systematics"].append({"Name": name, "Type": kind, "Samples": "top", **keys})

    def write(self):
        return self.hepstat.write("analysis/config.yml", yaml.safe_dump(self.config, sort_keys=False))

    def model(self, *options):
        return json.loads(self.hepstat.text("model", self.write(), *options, "--to", "pyhf"))

    def refusal(self):
        return self.hepstat.refusal("model", self.write())


def sample_of(workspace, channel="SR", name="top"):
    own = next(each for each in workspace["channels"] if each["name"] == channel)
    return next(each for each in own["samples"] if each["name"] == name)


def modifier_of(sample, name, kind):
    return next((m["data"] for m in sample["modifiers"] if (m["name"], m["type"]) == (name, kind)), None)


def at_one_sigma(sample, name="v"):
    """The yields with a systematic at +1 and at −1."""
    rate = modifier_of(sample, name, "normsys") or {"hi": 1, "lo": 1}
    shape = modifier_of(sample, name, "histosys") or {"hi_data": sample["data"], "lo_data": sample["data"]}
    return np.array([np.multiply(shape[f"{side}_data"], rate[side]) for side in ("hi", "lo")])
