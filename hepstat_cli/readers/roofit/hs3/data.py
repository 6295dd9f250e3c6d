"""The data of an HS3 file, as RooFit's datasets."""

from dataclasses import replace

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed
from hepstat_cli.readers.roofit.graph import (
    RooCategory,
    RooDataset,
    RooNode,
    RooVariable,
    in_dependency_order,
)
from hepstat_cli.readers.roofit.hs3.entry import Hs3Entry
from hepstat_cli.readers.roofit.hs3.scope import Hs3Scope, binning_of


def dataset(entry: Hs3Entry, scope: Hs3Scope) -> RooDataset:
    """Binned or unbinned data, or a point with an axis."""
    kind, axes = entry["type"].text(), entry["axes"].items()
    for key in ("uncertainty", "entries_uncertainties"):
        if key in entry and kind != "point":
            journal.warn("hs3-ignored", f"{entry[key].path}: the data are taken as exact, as in ROOT")
    if kind == "binned":
        return scope.histogram(entry.name, axes, entry["contents"])
    if kind not in ("unbinned", "point"):
        raise entry["type"].fault(f"{kind!r} is unknown", "use binned, unbinned or point")
    rows = entry["entries"].rows(len(axes)) if kind == "unbinned" else np.array([[entry["value"].number()]])
    weights = entry["weights"].numbers(len(rows)) if "weights" in entry else None
    clones = [replace(each := scope.variable(a), binning=binning_of(a, each.binning)) for a in axes]
    columns = {each.name: column for each, column in zip(clones, rows.T, strict=False)}
    return RooDataset(entry.name, {each.name: each for each in clones}, columns, weights)


def combined(name: str, category: RooCategory, parts: dict[str, RooDataset]) -> RooDataset:
    """The channels' datasets as one."""
    variables = {key: each for part in parts.values() for key, each in part.variables.items()}
    sizes = [each.rows for each in parts.values()]
    columns = dict.fromkeys(variables, np.full(sum(sizes), np.nan))
    columns[category.name] = np.repeat([float(category.states[label]) for label in parts], sizes)
    weights = [np.ones(each.rows) if each.weights is None else each.weights for each in parts.values()]
    is_weighted = any(each.weights is not None for each in parts.values())
    variables[category.name] = category
    return RooDataset(
        name, variables, columns, np.concatenate(weights) if is_weighted else None, by_state=parts
    )


def check_observables(channels: list[tuple[RooNode, RooDataset]]) -> None:
    """Refuse data whose axes are not the observables of their distribution."""
    every = {name for _, data in channels for name in data.variables}
    for pdf, data in channels:
        used = [each for each in in_dependency_order([pdf]) if each.name in every]
        if not used or any(each.name not in data.variables for each in used):
            cause = f"the data {data.name!r}, of {listed(data.variables)}, lack an observable of {pdf.name!r}"
            raise InputError(cause, "the names of their axes must be the distribution's")
        for variable in used:
            own = data.variables[variable.name]
            assert isinstance(own, RooVariable)
            assert isinstance(variable, RooVariable)
            if not np.allclose([own.low, own.high], [variable.low, variable.high], rtol=1e-6, atol=0):
                cause = f"{variable.name!r} has another range in the data {data.name!r} than elsewhere"
                raise InputError(cause, "give each range an observable of its own")
