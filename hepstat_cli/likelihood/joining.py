"""Longer and shorter lists of terms: likelihoods joined by their parameters' names, and parts of one."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.constraints import Constraints
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.numerics.arrays import Array, Index


def joined(parts: Sequence[Likelihood], pois: Sequence[str]) -> Likelihood:
    """The product of several likelihoods. A parameter that they share has one constraint."""
    names = dict.fromkeys(name for part in parts for name in part.parameters.names)
    number = {name: n for n, name in enumerate(sorted(names, key=lambda name: name not in pois))}
    places = [np.array([number[name] for name in part.parameters.names], dtype=np.intp) for part in parts]
    indices = tuple(number[name] for name in pois if name in number)
    parameters = _joined_parameters(parts, places, tuple(number), indices)
    terms = [
        term.moved(at, len(number), np.ones(len(term.structure()), dtype=bool), data)
        for part, at in zip(parts, places, strict=True)
        for term, data in part.shares(part.observed)
    ]
    constraints, aux = _joined_constraints(parts, places)
    return Likelihood(parameters, constraints, terms, aux, all(part.has_data for part in parts))


def connected(likelihood: Likelihood, indices: Sequence[int]) -> Likelihood:
    """Only the channels that can say anything about some parameters, through any chain of free ones.

    The others multiply the likelihood by a factor that cancels from every ratio and posterior. Left out, they
    cannot change a method, a warning or a random number either. The parameters are renumbered.
    """
    parameters = likelihood.parameters
    channels = [channel for term in likelihood.terms for channel in term.structure()]
    reached, kept = np.zeros(len(parameters), dtype=bool), np.zeros(len(channels), dtype=bool)
    reached[list(indices)] = True
    used = reached.copy()
    while new := [k for k in np.flatnonzero(~kept).tolist() if reached[channels[k].parameters].any()]:
        kept[new] = used[np.concatenate([channels[k].parameters for k in new])] = True
        reached |= used & ~parameters.fixed
    # The parameters of masked bins belong to no channel.
    if (kept.all() and not likelihood.regions) or not kept.any():
        return likelihood
    numbers, size = np.where(used, used.cumsum() - 1, -1), int(used.sum())
    by_term = np.split(kept, np.cumsum([len(term.structure()) for term in likelihood.terms])[:-1])
    terms = [
        term.moved(numbers, size, own, data)
        for (term, data), own in zip(likelihood.shares(likelihood.observed), by_term, strict=True)
        if own.any()
    ]
    described = {numbers[i]: each for i, each in constraint_terms(likelihood).items() if used[i]}
    constraints, aux = _constraints_of(described)
    part = Likelihood(parameters.among(used), constraints, terms, aux)
    return part if likelihood.has_data else part.without_data(likelihood.why_no_data)


def constraint_terms(likelihood: Likelihood) -> dict[int, tuple[float, ...]]:
    """By parameter number: (datum, σ above, σ below) if Gaussian, and (datum, τ) if Poisson."""
    constraints = likelihood.constraints
    gaussian = zip(constraints.above.tolist(), constraints.below.tolist(), strict=True)
    shapes, data = [*gaussian, *zip(constraints.tau.tolist())], likelihood.observed.aux[0].tolist()
    rows = zip(constraints.index.tolist(), data, shapes, strict=True)
    return {index: (datum, *shape) for index, datum, shape in rows}


def _constraints_of(terms: dict[int, tuple[float, ...]]) -> tuple[Constraints, Array]:
    """The inverse of `constraint_terms`: the constraints, and their data."""
    gaussian = np.array([index for index, term in terms.items() if len(term) == 3], dtype=np.intp)
    poisson = np.array([index for index, term in terms.items() if len(term) == 2], dtype=np.intp)

    def column(indices: Index, place: int) -> Array:
        return np.array([terms[index][place] for index in indices.tolist()], dtype=float)

    constraints = Constraints(gaussian, column(gaussian, 2), column(gaussian, 1), poisson, column(poisson, 1))
    return constraints, column(constraints.index, 0)[None]


def _joined_constraints(parts: Sequence[Likelihood], places: list[Index]) -> tuple[Constraints, Array]:
    terms: dict[int, tuple[float, ...]] = {}
    for part, at in zip(parts, places, strict=True):
        for index, term in constraint_terms(part).items():
            known = terms.setdefault(int(at[index]), term)
            if known is not term and not np.allclose(known[:2], term[:2]):
                name = part.parameters.names[index]
                raise InputError(f"the joint model's parts constrain {name!r} differently")
    return _constraints_of(terms)


def _joined_parameters(
    parts: Sequence[Likelihood], places: list[Index], names: tuple[str, ...], pois: tuple[int, ...]
) -> Parameters:
    """A shared parameter starts where its first part has it, within the bounds of all."""
    start, (lower, upper) = np.zeros(len(names)), np.full((len(names), 2), (-np.inf, np.inf)).T.copy()
    fixed, per_bin, seen, guessed = np.zeros((4, len(names)), dtype=bool)
    soft = np.ones(len(names), dtype=bool)
    for part, at in zip(parts, places, strict=True):
        own = part.parameters
        if len(twice := at[seen[at] & (own.per_bin | per_bin[at])]):
            raise InputError(f"the per-bin parameter {names[twice[0]]!r} is in two parts of the joint model")
        start[at] = np.where(seen[at], start[at], own.start)
        guessed[at] = np.where(seen[at], guessed[at], own.guessed)
        lower[at], upper[at] = np.maximum(lower[at], own.lower), np.minimum(upper[at], own.upper)
        fixed[at], per_bin[at], seen[at] = fixed[at] | own.fixed, own.per_bin, True
        soft[at] &= own.soft_upper | np.isinf(own.upper)
    start = np.where(fixed, start, np.clip(start, lower, upper))
    return Parameters(names, start, lower, upper, fixed, per_bin, soft, guessed, pois)
