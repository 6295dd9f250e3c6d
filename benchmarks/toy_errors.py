"""Compares the Monte Carlo errors that limits and belts state with their scatter over seeds.

`python benchmarks/toy_errors.py [SEEDS [WORD]]` runs the cases that contain WORD, or the default limit of the
model in the file WORD. For each number it prints the mean, and the scatter over the root mean square of the
stated errors, which should be near 1.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from hepstat_cli import api

_THREE_BINS = {"data": [3, 1, 0], "signal": [1, 1.5, 1], "background": [2, 1, 0.3]}
MODELS = {
    "9 over 3±1": lambda: api.model(data=9, background="3+-1", signal="1+-20%"),
    "2 over 1.5±0.6": lambda: api.model(data=2, background="1.5+-0.6", constraint="lognormal"),
    "0 over 3±0.3": lambda: api.model(data=0, background="3+-0.3", constraint="gaussian"),
    "4 over 0.5, steps": lambda: api.model(data=4, background=0.5, signal="1+-3%", constraint="gaussian"),
    "6 over 2±0.3, steps": lambda: api.model(data=6, background="2+-0.3", constraint="lognormal"),
    "130 over 100±10": lambda: api.model(data=130, background="100+-10", constraint="gaussian"),
    "three bins": lambda: api.model(_THREE_BINS, norm_syst="rate:background=25%"),
}


def limit(model, seed, nuisances="plug-in"):
    """The values, their errors, and the toys that they took."""
    found = api.limit(model, method="toys", nuisances=nuisances, seed=seed)
    return [found.observed, *found.expected], [found.observed_error, *found.expected_errors], found.toys.count


def belt(model, seed):
    """The same for the ends and the sensitivity."""
    found = api.belt(model, seed=seed)
    errors = [found.lower_error or 0, found.upper_error or 0, found.sensitivity_error]
    return [found.lower, found.upper, found.sensitivity], errors, found.toys


def main(seeds=30, word=""):
    """One line for each case."""
    warnings.simplefilter("ignore")
    cases = [
        (f"{job.__name__}, {name}", job, build) for job in (limit, belt) for name, build in MODELS.items()
    ]
    if Path(word).is_file():
        cases = [(word, partial(limit, nuisances="auto"), partial(api.model, word))]
    for title, job, build in (case for case in cases if word in case[0]):
        model, start = build(), time.perf_counter()
        runs = [job(model, seed) for seed in range(int(seeds))]
        values, errors, toys = (np.array(each, dtype=float) for each in zip(*runs, strict=True))
        stated = np.sqrt(np.mean(errors**2, axis=0))
        ratios = values.std(axis=0, ddof=1) / np.where(stated > 0, stated, np.nan)
        cells = (f"{mean:.4g} ({ratio:.2f})" for mean, ratio in zip(values.mean(axis=0), ratios, strict=True))
        seconds = (time.perf_counter() - start) / len(runs)
        print(f"{title:27}{toys.mean():7.0f} toys {seconds:.2f} s ", *cells, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
