"""Models made of hundreds of formulas, as RooFit's are, and default tests of shapes on few events."""

from collections.abc import Iterator

import numpy as np
from harness import Bench, Row

_SHAPES = {
    "a measured peak on an exponential": ("gauss(125+-0.5, 1.5+-0.2)", "exp"),
    "a peak on a parabola": ("gauss(125, 1.5)", "chebyshev(2)"),
    "a peak on an envelope": ("gauss(125, 1.5)", "envelope(exp, power, chebyshev(2))"),
}


def rows(bench: Bench) -> Iterator[Row]:
    """No peer has these defaults, so the baselines are our own."""
    small, large = (bench.time(f"hepstat fit {_interpolated(bench, bins)}") for bins in (30, 300))
    yield Row("fit, 900 formulas", large, "90 formulas", small, within=10)
    rng = bench.rng()
    background = 100 + rng.exponential(40, 100)
    masses = np.append(background[background < 160][:25], rng.normal(125, 1.5, 9))
    events = bench.write("masses.csv", "m\n" + "\n".join(map(str, masses)))
    for job, (peak, rest) in _SHAPES.items():
        model = (
            f"{events} --observable m --window 100:160 --signal-shape '{peak}' --background-shape '{rest}'"
        )
        for command in ("limit", "significance"):
            ours, formulae = (
                bench.time(f"hepstat {command} {model} --method {m}") for m in ("auto", "asymptotic")
            )
            yield Row(f"default {command}, 34 events, {job}", ours, "the asymptotic one", formulae)


def _interpolated(bench: Bench, bins: int) -> str:
    """A channel for each bin, whose background has a formula for each of three constrained parameters."""
    rng, derived, channels, observations = bench.rng(), {}, [], []
    for k in range(bins):
        factors = []
        for name, (slope, bend) in zip("abc", rng.normal(0, [0.05, 0.005], (3, 2)).round(5), strict=True):
            derived[f"{name}{k}"] = f"max(0, 1 + {slope}*{name} + {bend}*min({name}^2, abs({name})))"
            factors.append({"name": f"{name}{k}", "type": "normfactor", "data": None})
        samples = [
            {
                "name": "signal",
                "data": [1.0],
                "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
            },
            {"name": "background", "data": [50.0], "modifiers": factors},
        ]
        channels.append({"name": f"bin{k}", "samples": samples})
        observations.append({"name": f"bin{k}", "data": [int(rng.poisson(52))]})
    unit = {"constraint": "gaussian", "auxdata": [0], "sigmas": [1], "inits": [0], "bounds": [[-5, 5]]}
    config = {"poi": "mu", "parameters": [{"name": name} | unit for name in "abc"], "derived": derived}
    spec = {"channels": channels, "observations": observations, "version": "1.0.0"}
    return bench.write(f"formulas-{bins}.json", spec | {"measurements": [{"name": "main", "config": config}]})
