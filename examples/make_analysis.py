"""Make up the ntuples of data/analysis/search.yml, from a seed. They describe no real experiment."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import uproot

FOLDER = Path(__file__).parent / "data/analysis"
# Expected events, the mean missing energy, and the chance of each of two b-tags.
PROCESSES = {
    "top": (1500, 90, 0.65),
    "wjets": (1100, 70, 0.08),
    "diboson": (90, 80, 0.2),
    "signal": (30, 260, 0.8),
}


def events(rng, process, count, slope=190):
    _, met, tagging = PROCESSES[process]
    mass = rng.normal(650, 55, count) if process == "signal" else 200 + rng.exponential(slope, count)
    return {"mass": mass, "met": rng.gamma(2, met / 2, count), "nb": rng.binomial(2, tagging, count)}


def simulated(rng, process, count, slope=190):
    columns = events(rng, process, count, slope)
    hardness = np.log(columns["mass"] / 350)
    columns["weight"] = np.full(count, PROCESSES[process][0] / count)
    columns["btag_up"], columns["btag_down"] = 1 + 0.03 * columns["nb"], 1 - 0.03 * columns["nb"]
    return columns | {f"scale{n}": 1 + size * hardness for n, size in enumerate((0.08, -0.06, 0.03), 1)}


def write(name, **trees):
    with uproot.recreate(name, compression=uproot.LZMA(9)) as file:
        for path, columns in trees.items():
            # Few digits pack well.
            rounded = {key: np.frexp(values) for key, values in columns.items() if key != "nb"}
            packed = {
                key: np.ldexp(np.round(m * 512) / 512, e).astype("f4") for key, (m, e) in rounded.items()
            }
            file.mktree(path, packed | {"nb": columns["nb"].astype("i1")})


def main():
    rng = np.random.default_rng(16)
    with chdir(FOLDER):
        write("top.root", nominal=simulated(rng, "top", 6000), other=simulated(rng, "top", 4000, 200))
        for process, count in (("wjets", 3000), ("diboson", 500), ("signal", 500)):
            write(f"{process}.root", nominal=simulated(rng, process, count))
        truth = {"top": 1.1, "wjets": 0.9, "diboson": 1, "signal": 0.5}
        parts = [events(rng, name, rng.poisson(PROCESSES[name][0] * k)) for name, k in truth.items()]
        write("data.root", nominal={key: np.concatenate([part[key] for part in parts]) for key in parts[0]})


if __name__ == "__main__":
    main()
