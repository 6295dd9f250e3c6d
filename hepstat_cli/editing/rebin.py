"""Merging neighbouring bins. A binning is given by its cuts: the numbers of the old edges that stay.

The search for the best one maximises the sum of the bins' Asimov Z² by dynamic programming, among the
binnings with enough simulated events in each bin. It does not look at the data.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.editing import parts
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.workspace import BinFactors, Channel, Modifier, ShapeFactor, Workspace
from hepstat_cli.syntax.names import family_of

Cuts = list[int]
MAX_BINS = 10_000
# Of equally sensitive binnings the finest wins, since it tells most about the systematics.
_BONUS_PER_BIN = 1e-9


def every_nth(channel: Channel, count: int) -> Cuts:
    """Groups of `count` bins. The last group takes what is left over."""
    return [*range(0, max(channel.bins - count, 0) + 1, count), channel.bins]


def at_edges(channel: Channel, edges: Sequence[float]) -> Cuts:
    """The cuts at these edges. A channel without an axis has the edges 0, 1, 2, …"""
    known = channel.edges or range(channel.bins + 1)
    tolerance = 1e-4 * min(high - low for low, high in pairwise(known))
    cuts = []
    for edge in edges:
        cuts.append(min(range(len(known)), key=lambda number: abs(known[number] - edge)))
        if abs(known[cuts[-1]] - edge) > tolerance:
            present = listed((f"{each:g}" for each in known), 25)
            raise UsageError(f"channel {channel.name!r} has no edge at {edge:g}", f"it has {present}")
    if len(cuts) < 2 or any(low >= high for low, high in pairwise(cuts)):
        raise UsageError("give two or more edges, in rising order")
    return cuts


def rebin(workspace: Workspace, cuts: Mapping[str, Cuts]) -> Workspace:
    """With the bins of some channels merged. Yields add, and per-bin errors add in quadrature."""
    every = {each.name: cuts.get(each.name, list(range(each.bins + 1))) for each in workspace.channels}
    shared: dict[str, tuple[str, Cuts]] = {}
    for channel, _, modifier in parts.modifiers_of(workspace):
        if isinstance(modifier, ShapeFactor):
            other, its_cuts = shared.setdefault(modifier.name, (channel.name, every[channel.name]))
            if its_cuts != every[channel.name]:
                raise UsageError(
                    f"channels {other!r} and {channel.name!r} share the shapefactor {modifier.name!r}, so "
                    "they need the same binning",
                )

    def old_slots(family: str, slot: parts.Slot) -> list[parts.Slot]:
        own = every[slot[0]] if slot[0] else shared[family][1]
        return [(slot[0], number) for number in range(own[slot[1]], own[slot[1] + 1])]

    channels = [_merged(each, cuts[each.name]) if each.name in cuts else each for each in workspace.channels]
    data = workspace.observations
    data = [replace(d, data=_sums(d.data, cuts[d.name])) if d.name in cuts else d for d in data]
    merged = replace(workspace, channels=channels, observations=data)
    groups = {
        name: [old_slots(name, slot) for slot in slots] for name, slots in parts.slots_of(merged).items()
    }
    merged = merged.with_config(replace(merged.config, parameters=_mergeable_settings(workspace, groups)))
    return parts.carried_over(workspace, merged, lambda family, slot: old_slots(family, slot)[0])


def _merged(channel: Channel, cuts: Cuts) -> Channel:
    def errors(values: list[float]) -> list[float]:
        return [math.hypot(*values[low:high]) for low, high in pairwise(cuts)]

    def factors(modifier: Modifier) -> Modifier:
        if not isinstance(modifier, BinFactors):
            return modifier
        for low, high in pairwise(cuts):
            if len(names := set(modifier.data[low:high])) > 1:
                cause = f"bins {low} to {high - 1} of channel {channel.name!r} have factors of their own"
                raise UsageError(f"{cause} ({listed(sorted(names - {''}), 3)}), which do not add")
        return replace(modifier, data=[modifier.data[low] for low in cuts[:-1]])

    samples = [
        parts.map_contents(sample, lambda values: _sums(values, cuts), errors) for sample in channel.samples
    ]
    samples = [replace(sample, modifiers=list(map(factors, sample.modifiers))) for sample in samples]
    labels = channel.labels and [" + ".join(channel.labels[low:high]) for low, high in pairwise(cuts)]
    edges = channel.edges and [channel.edges[cut] for cut in cuts]
    trials = channel.trials and _sums(channel.trials, cuts)
    masked, blinded = (_merged_numbers(channel, own, cuts) for own in (channel.masked, channel.blinded))
    return Channel(channel.name, samples, edges, labels, trials, masked, blinded)


def _merged_numbers(channel: Channel, numbers: list[int] | None, cuts: Cuts) -> list[int] | None:
    """The new numbers of the masked bins, or of the blinded ones."""
    chosen = set(numbers or ())
    shares = [(len(chosen.intersection(range(low, high))), low, high) for low, high in pairwise(cuts)]
    for _, low, high in (each for each in shares if 0 < each[0] < each[2] - each[1]):
        cause = f"only some of bins {low} to {high - 1} of channel {channel.name!r} are masked or blinded"
        raise UsageError(cause, "rebin first")
    return [number for number, (count, _, _) in enumerate(shares) if count] or None


def _sums(values: list[float], cuts: Cuts) -> list[float]:
    return [math.fsum(values[low:high]) for low, high in pairwise(cuts)]


def _mergeable_settings(workspace: Workspace, groups: dict[str, list[list[parts.Slot]]]) -> list[Settings]:
    """The settings, where a merged bin takes those of its first part, and floats if any part does."""
    named = {each.name: each for each in workspace.config.parameters}
    with_settings = {family_of(name) for name in named}
    for family, slots in parts.slots_of(workspace).items():
        position = {slot: number for number, slot in enumerate(slots)}
        for group in groups[family] if family in with_settings else []:
            members = [position[slot] for slot in group]
            own = [named.get(f"{family}[{number}]", Settings("")) for number in members]
            lists = parts.per_bin_lists(named.get(family, Settings("")))
            is_measured = bool(lists.keys() & {"factors", "sigmas", "sigmas_below"})
            is_measured |= set(lists.get("auxdata", ())) - {1} != set()
            differs = any(len({values[number] for number in members}) > 1 for values in lists.values())
            if len(members) > 1 and (is_measured or differs or any(map(parts.per_bin_lists, own))):
                raise UsageError(
                    f"the bins of {family!r} have settings of their own, which do not add",
                )
            if not all(each.fixed for each in own) and own[0].fixed:
                del named[own[0].name]
    return list(named.values())


def best_cuts(workspace: Workspace, channels: Collection[str], least_events: float) -> dict[str, Cuts]:
    """The cuts for these channels. A bin needs a background of `least_events` effective simulated events."""
    likelihood, pois = compile_model(workspace).whole, workspace.config.pois
    without, with_signal = (
        {each.channel: each.yields for each in likelihood.predict(likelihood.parameters.start_at(values))}
        for values in (dict.fromkeys(pois, 0.0), dict.fromkeys(pois, 1.0))
    )
    cuts = {}
    for channel in (each for each in workspace.channels if each.name in channels):
        if channel.bins > MAX_BINS:
            raise UsageError(f"channel {channel.name!r} has more than the {MAX_BINS} bins that 'auto' takes")
        yields = without[channel.name]
        totals = np.array([sum(sample.data) for sample in channel.samples], dtype=float)
        factors = np.divide(yields.sum(axis=1), totals, out=np.zeros_like(totals), where=totals != 0)
        variance = np.square(factors) @ np.array([parts.variance_of(sample) for sample in channel.samples])
        background = yields.sum(axis=0)
        if not variance.any():
            effect = f"{option('rebin', 'auto')} merges only empty bins"
            journal.warn("no-mc-errors", f"channel {channel.name!r} has no per-bin errors; {effect}")
        signal = with_signal[channel.name].sum(axis=0) - background
        found = _search(signal, background, variance, least_events)
        if found is None:
            journal.warn(
                "few-mc-events",
                f"channel {channel.name!r} has fewer than {least_events:g} simulated events even as one bin",
            )
        cuts[channel.name] = found or [0, channel.bins]
    return cuts


def _search(signal: Array, background: Array, variance: Array, least_events: float) -> Cuts | None:
    bins = len(signal)
    best, previous = np.concatenate([[0.0], np.full(bins, -np.inf)]), np.zeros(bins + 1, dtype=int)
    contents, sums = np.array([signal, background, variance]), np.zeros((3, bins))
    for end in range(1, bins + 1):
        # Running sums for each start; differences of one cumulative sum would lose a thin tail to rounding.
        sums[:, :end] += contents[:, end - 1, None]
        s, b, v = sums[:, :end]
        allowed = np.flatnonzero((b > 0) & (s + b > 0) & (b * b >= least_events * v * (1 - 1e-12)))
        if len(allowed):
            score = best[allowed] + asimov_z2(s[allowed], b[allowed], v[allowed]) + _BONUS_PER_BIN
            best[end], previous[end] = score.max(), allowed[score.argmax()]
    if best[bins] == -np.inf:
        return None
    cuts = [bins]
    while cuts[-1]:
        cuts.append(int(previous[cuts[-1]]))
    return cuts[::-1]


def asimov_z2(s: Array, b: Array, variance: Array) -> Array:
    """Z² = 2[n ln(n/b̂) − m ln(b̂/b)], the Asimov significance of a bin whose background has an error σ.

    The error is taken as a sideband of m = b²/σ² events. b̂ is the fit to it and to n = s + b without signal.
    """
    v = np.maximum(variance, 1e-30 * b)
    rise = v * s / (b * (b + v))
    z2: Array = 2 * ((s + b) * (np.log1p(s / b) - np.log1p(rise)) - b * b / v * np.log1p(rise))
    return z2
