"""The data of a channel of shapes, without what lies in its masked or blinded stretches."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli.likelihood.shapes.gaps import Gaps, open_bins, open_cells, outside, pieces_of
from hepstat_cli.likelihood.shapes.quadrature import Windows
from hepstat_cli.numerics.arrays import Mask
from hepstat_cli.spec.parametric import (
    ChannelData,
    CountData,
    EventData,
    ParametricChannel,
    PointData,
    WeightError,
    gaps_of,
)
from hepstat_cli.syntax.ranges import Window, union


def remaining(data: ChannelData, hidden: Gaps) -> Mask:
    """Which bins, points or events are in none of the stretches."""
    if isinstance(data, CountData):
        return open_cells(hidden, {each.name: np.array(each.edges) for each in data.observables})
    if isinstance(data, PointData):
        own, at = hidden.get(data.observable, ()), np.array(data.positions or data.edges)
        if data.edges is not None:
            return open_bins(own, np.array(data.edges))
        is_within = np.zeros(len(at), dtype=bool)
        for low, high in own:
            is_within |= (low <= at) & (at <= high)
        return ~is_within
    kept = np.ones(len(data.observables[0].values) // 8, dtype=bool)
    for each in data.observables:
        # An event on the window's upper end belongs to the stretch that ends there.
        values = np.minimum(np.frombuffer(each.values, "<f8"), np.nextafter(each.window[1], -np.inf))
        kept &= outside(hidden.get(each.name, ()), values)
    return kept


def without_data(data: ChannelData, hidden: Gaps) -> ChannelData:
    """Events in the stretches go. Bins and points there hold 0, as do their errors, which tell of them."""
    kept = remaining(data, hidden)

    def zeroed(values: list[float] | None) -> Any:
        return values and np.where(kept, values, 0.0).tolist()

    def cut(doubles: bytes) -> bytes:
        if not doubles:
            return doubles
        values = np.frombuffer(doubles, "<f8")
        return (values[kept] if isinstance(data, EventData) else np.where(kept, values, 0.0)).tobytes()

    if isinstance(data, PointData):
        matrix = data.covariance and np.where(np.outer(kept, kept), data.covariance, 0.0).tolist()
        lists = {key: zeroed(getattr(data, key)) for key in ("values", "errors", "errors_below")}
        return replace(data, covariance=matrix, **lists)
    errors = {
        k: WeightError(cut(e.shifts), cut(e.covariances)) for k, e in (data.weight_errors or {}).items()
    }
    if isinstance(data, CountData):
        counts, variances = zeroed(data.counts), zeroed(data.variances)
        # Whether the data are weighted must not depend on those that went.
        is_plain = variances is None or (not errors and np.allclose(counts, variances, rtol=1e-6, atol=0))
        return replace(
            data, counts=counts, variances=None if is_plain else variances, weight_errors=errors or None
        )
    return EventData(
        [replace(each, values=cut(each.values)) for each in data.observables],
        data.weights and cut(data.weights),
        errors or None,
        {name: cut(values) for name, values in data.conditions.items()},
    )


def hidden_in(channel: ParametricChannel) -> dict[str, Window]:
    """The stretches that are masked or blinded."""
    return merged_stretches(channel.masked, channel.blinded)


def merged_stretches(one: Gaps, other: Gaps) -> dict[str, Window]:
    """What either has, by observable."""
    return {name: union([*one.get(name, ()), *other.get(name, ())]) for name in {**one, **other}}


def is_all_hidden(data: ChannelData, windows: Windows, hidden: Gaps) -> bool:
    """Whether the stretches leave nothing to fit."""
    closed = merged_stretches(gaps_of(data), hidden)
    if isinstance(data, PointData) and data.edges is None:
        return not remaining(data, hidden).any()
    return any(not pieces_of(windows[name], own) for name, own in closed.items())


def bridged(data: PointData, kept: Mask) -> PointData:
    """With the other values on lines between their neighbours. They have no weight, but guide guesses."""
    cells = np.arange(len(kept))
    return replace(data, values=np.interp(cells, cells[kept], np.array(data.values)[kept]).tolist())
