"""Factors that differ between bins, by their position or by name, laid out as per-bin modifiers."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.derived import Derived
from hepstat_cli.likelihood.templates.bin_factors import in_slots
from hepstat_cli.likelihood.templates.declare import CompiledChannel, CompiledPerBin
from hepstat_cli.spec.workspace import AdditiveError

# Each such bin is a column of the Jacobian, whose size so grows with the square of this.
MOST_BINS = 1000


def with_bin_factors(channel: CompiledChannel, derived: Derived) -> CompiledChannel:
    """With the factors that are positional made per-bin ones. Their bins are added to `derived`."""
    bins, per_bin = channel.spec.bins, list(channel.per_bin)
    for name in derived.positional:
        carried = np.array([[float(name in sample.factors)] * bins for sample in channel.samples])
        if carried.any():
            entries = derived.add_bins(name, _edges_for(name, channel)) + np.arange(bins)
            per_bin.append(CompiledPerBin(False, entries, np.ones(bins, dtype=bool), carried))
    samples = [
        replace(sample, factors=[name for name in sample.factors if name not in derived.positional])
        for sample in channel.samples
    ]
    return replace(channel, samples=samples, per_bin=per_bin)


def with_shared_factors(channel: CompiledChannel, entries: Mapping[str, int]) -> CompiledChannel:
    """With the bin factors that are formulas, or that other bins have too, among its per-bin modifiers."""
    for name, _ in channel.named:
        if name not in entries:
            cause = f"the bin factor {name!r} cannot depend on the bin's position"
            raise InputError(cause, place=f"channel {channel.spec.name!r}")
    slots = [CompiledPerBin(False, *slot) for slot in in_slots(channel.spec, channel.named, entries)]
    return replace(channel, per_bin=channel.per_bin + slots)


def _edges_for(name: str, channel: CompiledChannel) -> list[float]:
    """The channel's edges, if the factor `name` can be averaged between them."""
    edges, place = channel.spec.edges, f"channel {channel.spec.name!r}"
    if edges is None or not np.isfinite(edges).all():
        cause = "a yield depends on the bins' position, so they need finite edges"
        raise InputError(cause, "give a table the columns low and high", place)
    if channel.spec.bins > MOST_BINS:
        raise InputError(f"a yield can depend on the position of at most {MOST_BINS} bins", place=place)
    for sample in (each for each in channel.samples if name in each.factors):
        if any(isinstance(each, AdditiveError) for each in sample.per_bin):
            cause = f"the additive errors of {sample.spec.name!r} cannot follow a formula of the position"
            raise InputError(cause, place=place)
    return edges
