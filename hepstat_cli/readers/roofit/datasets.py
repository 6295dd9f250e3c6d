"""A RooFit dataset as the data of a channel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import InputError
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.readers.roofit.graph import RooDataset, RooVariable
from hepstat_cli.readers.roofit.translation import Observables
from hepstat_cli.readers.root.titles import label_of_title
from hepstat_cli.spec.parametric import BinnedObservable, CountData, EventData, EventObservable

# Whole weights count how often an event occurs, unless that makes more events than this.
_MOST_REPEATED = 5_000_000
_MOST_BINS = 1_000_000


def rows_of(data: RooDataset, kept: Mask) -> RooDataset:
    """Some rows of a dataset."""
    weights, sumw2 = (None if each is None else each[kept] for each in (data.weights, data.sumw2))
    return replace(data, columns={k: v[kept] for k, v in data.columns.items()}, weights=weights, sumw2=sumw2)


def channel_data(
    data: RooDataset, over: Observables, conditions: Sequence[str] = ()
) -> CountData | EventData:
    """Counts if the rows are bins, which RooFit evaluates at their centres; and else events."""
    for name, each in over.items():
        if each.binning.ends or not 0 < each.high - each.low < math.inf:
            fault = "a range that depends on other variables" if each.binning.ends else "no finite range"
            raise InputError(f"the observable {name!r} has {fault}")
    data = in_ranges(data, over)
    if not conditions and (edges := _bins_of(data, over)):
        return _counts(data, edges)
    columns, weights = data.columns, data.weights
    if weights is not None and _are_counts(weights) and weights.sum() <= max(_MOST_REPEATED, len(weights)):
        columns, weights = {k: each.repeat(weights.astype(np.intp)) for k, each in columns.items()}, None
    stored = {name: np.asarray(columns[name], "<f8").tobytes() for name in (*over, *conditions)}
    observables = [EventObservable(name, (each.low, each.high), stored[name]) for name, each in over.items()]
    own = None if weights is None else weights.astype("<f8").tobytes()
    return EventData(observables, own, conditions={name: stored[name] for name in conditions})


def in_ranges(data: RooDataset, over: Observables) -> RooDataset:
    """The rows within the observables' ranges."""
    if not all(np.isfinite(data.columns[name]).all() for name in over):
        raise InputError(f"{data!r} holds a value that is not finite")
    kept = np.all([(data.columns[k] >= v.low) & (data.columns[k] <= v.high) for k, v in over.items()], axis=0)
    if kept.all():
        return data
    if lost := rows_of(data, ~kept).total:
        message = f"{lost:g} events of {data.name!r} are outside the observables' ranges, and are left out"
        journal.warn("outside-range", message, of_data=True)
    return rows_of(data, kept)


def _are_counts(weights: Array) -> bool:
    return bool(((weights >= 0) & (weights == np.rint(weights))).all())


def _bins_of(data: RooDataset, over: Observables) -> dict[str, Array] | None:
    """The edges, if each row is at the centre of a bin. Combine and RooStats store histograms as events."""
    if data.weights is None:
        return None
    for variables in (data.variables, over):
        edges = {}
        for name, variable in over.items():
            own = variables[name]
            if (
                isinstance(own, RooVariable)
                and (found := _centred(own, variable, data.columns[name])) is not None
            ):
                edges[name] = found
        if len(edges) == len(over) and math.prod(len(each) for each in edges.values()) <= _MOST_BINS:
            return edges
    if data.is_binned:
        raise InputError(f"the ranges of the observables cut through bins of {data.name!r}")
    return None


def _centred(own: RooVariable, variable: RooVariable, values: Array) -> Array | None:
    """The bins of `own` across the range of `variable`, if all values are at their centres."""
    if not math.isfinite(own.high - own.low) or not 0 < own.binning.count <= _MOST_BINS:
        return None
    margin, edges = 1e-7 * (variable.high - variable.low), own.binning.edges()
    inside = edges[(edges > variable.low + margin) & (edges < variable.high - margin)]
    edges = np.concatenate([[variable.low], inside, [variable.high]])
    bins = np.searchsorted(inside, values, side="right")
    return edges if (np.abs(0.5 * (edges[bins] + edges[bins + 1]) - values) <= margin).all() else None


def _counts(data: RooDataset, edges: dict[str, Array]) -> CountData:
    assert data.weights is not None
    rows = np.column_stack([data.columns[name] for name in edges])
    squares = data.weights if data.sumw2 is None else data.sumw2
    sums, variances = (
        np.histogramdd(rows, list(edges.values()), weights=w)[0].ravel() for w in (data.weights, squares)
    )
    # A bin that was filled once, with its whole content, has the square of that as its variance.
    is_plain = _are_counts(data.weights) or any(np.allclose(squares, data.weights**k) for k in (1, 2))
    observables = [BinnedObservable(name, each.tolist()) for name, each in edges.items()]
    return CountData(observables, sums.tolist(), None if is_plain else variances.tolist(), at_centres=True)


def titles_of(channel: str, over: Mapping[str, RooVariable]) -> dict[str, str]:
    """The titles of a channel's axes, as `Presentation.axes` has them."""
    titles = {}
    for name, variable in over.items():
        unit = f" [{label_of_title(variable.unit)}]" if variable.unit else ""
        titles[name if len(over) > 1 else channel] = (label_of_title(variable.title) or name) + unit
    return titles
