"""HistFactory workspaces for the benchmarks: made up from a seed, or published with a signal added."""

import json
from typing import Any

import jsonpatch
import numpy as np
from harness import Bench


def published(bench: Bench, name: str) -> str:
    """An ATLAS likelihood with its signal, as one file that every program can read."""
    assert bench.data
    background, patch = (
        json.loads((bench.data / f"atlas/{name}.{part}.json").read_text()) for part in ("bkgonly", "patch")
    )
    return bench.write(f"{name}.json", jsonpatch.apply_patch(background, patch))


def made_up(bench: Bench, channels: int, bins: int, systematics: int, most: int = 40) -> str:
    """Eight samples a channel, with simulation statistics and up to `most` shape and rate systematics."""
    rng = bench.rng()
    x = np.linspace(0, 1, bins)
    spec: dict[str, Any] = {"channels": [], "observations": [], "version": "1.0.0"}
    spec["measurements"] = [{"name": "main", "config": {"poi": "mu", "parameters": []}}]
    for channel in (f"region{number}" for number in range(channels)):
        samples, total = [], np.zeros(bins)
        for number in range(8):
            signal = rng.uniform(2, 6) * np.exp(-0.5 * ((x - 0.6) / 0.15) ** 2)
            nominal = rng.uniform(20, 900) * np.exp(-rng.uniform(1, 4) * x) + 1 if number else signal + 0.01
            modifiers = [_modifier("mu", "normfactor", None)]
            if number:
                modifiers = [_modifier(f"stat_{channel}", "staterror", _rounded(0.4 * np.sqrt(nominal)))]
                total += nominal
            for source in rng.choice(systematics, min(most, systematics // 2), replace=False):
                tilt, rate = rng.normal(0, 0.02) * (2 * x - 1), rng.uniform(0.002, 0.04)
                shape = {
                    "hi_data": _rounded(nominal * (1 + tilt)),
                    "lo_data": _rounded(nominal * (1 - 0.8 * tilt)),
                }
                modifiers.append(_modifier(f"source{source}", "histosys", shape))
                modifiers.append(_modifier(f"source{source}", "normsys", {"hi": 1 + rate, "lo": 1 - rate}))
            samples.append({"name": f"sample{number}", "data": _rounded(nominal), "modifiers": modifiers})
        spec["channels"].append({"name": channel, "samples": samples})
        spec["observations"].append({"name": channel, "data": rng.poisson(total).tolist()})
    return bench.write(f"made-up-{channels * bins}-{systematics}-{most}.json", spec)


def _modifier(name: str, kind: str, data: object) -> dict[str, object]:
    return {"name": name, "type": kind, "data": data}


def _rounded(values: np.ndarray) -> list[float]:
    return values.round(4).tolist()
