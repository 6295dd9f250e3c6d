"""Unfolding, with a POI for each of 8 and of 80 true bins."""

from collections.abc import Iterator

import numpy as np
from harness import Bench, Row

_JOBS = {
    "fit": "fit",
    "regularised fit": "fit --regularise 0.1",
    "profile intervals of all": "fit --minos mu",
    "tables of systematics": "syst-table",
    "rankings": "syst-table --method impacts",
    "bias from 200 toys": "toys --regularise 0.1 --toys 200",
}


def rows(bench: Bench) -> Iterator[Row]:
    """No peer reads a response matrix."""
    for count in (8, 80):
        model = _model(bench, count)
        for job, command in _JOBS.items():
            yield bench.versus_startup(f"{job}, {count} true bins", f"hepstat {command} {model}")


def _model(bench: Bench, count: int) -> str:
    """Twice as many reconstructed bins, a resolution of 0.6 true bins, and five systematics."""
    true, seen = np.arange(count)[:, None] + 0.5, np.arange(2 * count) / 2 + 0.25
    response = np.round(700 * np.exp(-3 * true / count - 0.5 * ((seen - true) / 0.6) ** 2), 3)
    matrices = {"response": response}
    for number in range(5):
        tilt = 0.02 * np.sin(2 * (number + 1) * seen / count + number)
        matrices |= {
            f"response_s{number}Up": response * (1 + tilt),
            f"response_s{number}Down": response * (1 - tilt),
        }
    table = "".join(f"{events},20\n" for events in bench.rng().poisson(response.sum(axis=0) + 20))
    words = [bench.write(f"spectrum-{count}.csv", f"data,background\n{table}")]
    for name, matrix in matrices.items():
        words.append(f"--response {name}={bench.write(f'{name}-{count}.json', matrix.tolist())}")
    return " ".join(words)
