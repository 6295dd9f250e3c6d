"""What makes any model unfit for inference, whatever its kind."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.numerics.arrays import Array


def require_sound(likelihood: Likelihood, pois: Sequence[str]) -> Likelihood:
    """Refuse data that the model cannot give, and a POI that is missing or changes nothing."""
    for poi in set(pois).difference(likelihood.parameters.names):
        require_effect(likelihood, poi)
    if any(term.family == "shapes" for term in likelihood.terms):
        from hepstat_cli.likelihood.shapes.validate import check_shares

        check_shares(likelihood)
    _require_possible(likelihood)
    for poi in pois:
        require_effect(likelihood, poi)
    return likelihood


def require_effect(likelihood: Likelihood, poi: str) -> None:
    """Refuse a POI that is missing, or floats and changes nothing."""
    parameters = likelihood.parameters
    if poi not in parameters.names:
        cause = f"no sample depends on the parameter of interest {poi!r}"
    elif not parameters.fixed[index := parameters.index(poi)] and _is_idle(likelihood, index):
        cause = f"the parameter of interest {poi!r} changes no yield"
    else:
        return
    raise InputError(cause, f"{_other_pois(likelihood, poi)} ({option('poi', 'none')} fits without)")


def require_determined(likelihood: Likelihood, poi: str | None) -> None:
    """Refuse to work on a parameter, by default the POI, that acts only in masked bins."""
    parameters = likelihood.parameters
    chosen = {
        parameters.names[index] for index in (parameters.pois if poi is None else [parameters.index(poi)])
    }
    if likelihood.regions and chosen and chosen <= likelihood.regions.undetermined:
        advice = f"use {option('unmask')}, or for expected results {option('blind')} in place of the mask"
        raise UsageError(f"{min(chosen)} acts only in masked bins", advice)


def require_signal(likelihood: Likelihood, index: int) -> None:
    """Refuse to test a parameter that is a constrained nuisance, as lumi is in a workspace without signal."""
    if index in likelihood.constraints.index and not likelihood.parameters.soft_upper[index]:
        poi = likelihood.parameters.names[index]
        cause = f"the parameter of interest {poi!r} is a constrained nuisance, and scales no signal"
        raise InputError(cause, _other_pois(likelihood, poi))


def _other_pois(likelihood: Likelihood, poi: str) -> str:
    """Advice that names the free normalisations, with those first that are called like a signal's."""
    parameters = likelihood.parameters
    is_free = parameters.soft_upper & ~parameters.fixed & ~parameters.per_bin
    is_free[likelihood.constraints.index] = False
    names = [name for name in compress(parameters.names, is_free) if name != poi]
    names.sort(key=lambda name: not re.search(r"(?i)sig|^(mu|r)$", name))
    choices = " or ".join(option("poi", name) for name in names[:3]) or option("poi")
    signals = ", ".join(map(option, ("patch", "signals", "signal")))
    return f"add a signal ({signals}), or choose another with {choices}"


def _require_possible(likelihood: Likelihood) -> None:
    parameters = likelihood.parameters
    # A factor that starts at its bound of zero could still fill a bin, and a signal can be negative.
    points = np.tile(parameters.start, (3, 1))
    points[1:] += np.where(~parameters.fixed & (parameters.start == parameters.lower), 1e-3, 0)
    free = [poi for poi in parameters.pois if not parameters.fixed[poi]]
    points[2, free] = np.maximum(1e-6, parameters.lower[free])
    if likelihood.counts and not (likelihood.counts.means(points[1:]) > 0).any(axis=0).all():
        _require_no_negative_total(likelihood, points[1:])
    if np.isinf(likelihood.nll(points, likelihood.observed)).all():
        where = likelihood.impossible_bin(points[1])
        if where is None:
            raise InputError("the likelihood is zero or undefined at the parameters' starting values")
        advice = "merge bins, or add a background"
        raise InputError("there are data where nothing is predicted", advice, where)


def _require_no_negative_total(likelihood: Likelihood, points: Array) -> None:
    """A sample may be negative, but not a bin's total at both of two points."""
    for one, other in zip(likelihood.predict(points[0]), likelihood.predict(points[1]), strict=True):
        for number in np.flatnonzero(np.maximum(one.yields.sum(axis=0), other.yields.sum(axis=0)) < -1e-9):
            lowest, sample = min(zip(one.yields[:, number].tolist(), one.samples, strict=True))
            cause = f"the total prediction is negative, as sample {sample!r} is {lowest:g}"
            raise InputError(cause, "merge bins", f"channel {one.channel!r}, bin {number}")


def _is_idle(likelihood: Likelihood, index: int) -> bool:
    parameters = likelihood.parameters
    # Away from the nominal point too, where another factor may be zero.
    nearby = np.clip(parameters.start + 0.1 * ~parameters.fixed, parameters.lower, parameters.upper)
    points = np.repeat([parameters.start, np.where(parameters.fixed, parameters.start, nearby)], 2, axis=0)
    step = 0.5 * min(1 + abs(parameters.start[index]), parameters.upper[index] - parameters.lower[index])
    points[1::2, index] += np.where(points[1::2, index] + step <= parameters.upper[index], step, -step)
    return all(np.array_equal(part[::2], part[1::2]) for part in likelihood.main_expected(points))
