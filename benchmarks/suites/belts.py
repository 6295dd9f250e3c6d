"""Neyman belts, Bayesian limits and checks of a model."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from harness import Bench, Row
from workspaces import made_up, published

_BARE = "hepstat limit -n 7 -b 4"
_EXACT = {
    "Poisson": "-n 7 -b 4",
    "Poisson, 100 events": "-n 100 -b 90",
    "Poisson, a million events": "-n 1001000 -b 1e6",
    "Poisson, central": "-n 7 -b 4 --ordering central",
    "binomial": "-n 48 --trials 50",
    "binomial, a million trials": "-n 900000 --trials 1000000",
    "Gaussian": "--gaussian -0.4 --sigma 0.3",
}
_SIDEBAND = "-n 9 --off 12 --tau 4"
_PEAK = "--signal-shape 'gauss(125, 2)' --background-shape exp"
_CONDITIONAL = "--conditional width --signal-shape 'gauss(125, sigma=width)' --background-shape exp"


def rows(bench: Bench) -> Iterator[Row]:
    """Each beside the simplest of our own commands on the same input."""
    for name, arguments in _EXACT.items():
        yield _beside(bench, f"exact belt, {name}", f"belt {arguments}", "a bare limit", _BARE, within=3)
    yield _beside(bench, "profile belt, a sideband", f"belt {_SIDEBAND}", "a bare limit", _BARE, within=6)
    yield _beside(
        bench, "profile belt by toys, one bin", "belt -n 9 -b 3+-1 -s 1+-20%", "a bare limit", _BARE, within=8
    )
    yield from _unbinned(bench)
    yield from _coverage(bench)
    for name, arguments in (("one bin", "-n 7 -b 4"), ("a sideband", _SIDEBAND)):
        yield _beside(
            bench, f"Bayesian limit, {name}", f"limit {arguments} --method bayes", "a bare limit", _BARE
        )
    models = {"20 bins": made_up(bench, 2, 10, 20), "200 bins": made_up(bench, 10, 20, 60)}
    if bench.data:
        models |= {name: published(bench, name) for name in ("sbottom-a", "3l-onshell")}
    for name, file in models.items():
        asymptotic = f"hepstat limit {file} --method asymptotic"
        yield _beside(
            bench,
            f"Bayesian limit, {name}",
            f"limit {file} --method bayes",
            "our asymptotic limit",
            asymptotic,
        )
        yield _beside(bench, f"check, {name}", f"check {file}", "our fit", f"hepstat fit {file}")
    for count in (20_000, 200_000):
        events = _events(bench, count)
        job = f"check in slices, {2 * count:,} events"
        yield _beside(
            bench, job, f"check {events} --slices pt=0:90:6", "our templates", f"hepstat model {events}"
        )


def _unbinned(bench: Bench) -> Iterator[Row]:
    """Beside a fit of the same events."""
    for name, count, shapes, targets in (
        ("13 events, flat", 13, "--signal-shape 'gauss(125, 0.4)' --background-shape flat", (5, 10)),
        ("13 events, exponential", 13, _PEAK, (5, 10)),
        ("13 events, constrained width", 13, _PEAK.replace("2)", "sigma=2+-0.3)"), (None, None)),
        ("13 events, a resolution for each", 13, _CONDITIONAL, (5, 10)),
        ("1,200 events, a resolution for each", 1200, _CONDITIONAL, (5, 20)),
    ):
        model = f"{_masses(bench, count)} {shapes}"
        commands = {"limit": targets[0], "belt": targets[1]} | (
            {"limit --method bayes": 10} if count > 13 else {}
        )
        for command, within in commands.items():
            yield _beside(
                bench, f"{command}, {name}", f"{command} {model}", "our fit", f"hepstat fit {model}", within
            )


def _coverage(bench: Bench) -> Iterator[Row]:
    """Over the default grid of about 17 true values."""
    models = {"a background error": "-b 3+-1", "13 events": f"{_masses(bench, 13)} {_PEAK}"}
    for (name, model), command in product(models.items(), ("limit", "belt")):
        job = f"coverage of a {command}, {name}"
        yield _beside(bench, job, f"toys {model} --coverage {command}", "a bare limit", _BARE, within=150)


def _masses(bench: Bench, count: int) -> str:
    rng, file = bench.rng(), f"masses-{count}.csv"
    table = np.column_stack([100 + 60 * rng.beta(1, 1.5, count), rng.uniform(1, 3, count)])
    np.savetxt(bench.folder / file, table, fmt="%.4f", delimiter=",", header="m,width", comments="")
    return f"{file} --observable m --window 100:160"


def _beside(
    bench: Bench, job: str, arguments: str, against: str, other: str, within: float | None = None
) -> Row:
    return Row(job, bench.time(f"hepstat {arguments}"), against, bench.time(other), within=within)


def _events(bench: Bench, count: int) -> str:
    rng, files = bench.rng(), []
    for name in ("data", "simulation"):
        files.append(f"{name}-{count}.csv")
        table = np.column_stack([rng.uniform(0, 90, count), rng.beta(2, 3, count)])
        np.savetxt(bench.folder / files[-1], table, fmt="%.5f", delimiter=",", header="pt,score", comments="")
    return f"-n {files[0]} -b {files[1]} --observable score --bins 0:1:10"
