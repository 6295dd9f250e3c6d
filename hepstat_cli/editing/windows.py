"""The masked and the blinded stretches of a fit of functions."""

import math
from itertools import pairwise

from msgspec.structs import replace

from hepstat_cli.errors import UsageError, listed
from hepstat_cli.likelihood.shapes.hidden import is_all_hidden, merged_stretches, without_data
from hepstat_cli.likelihood.shapes.validate import checked_windows
from hepstat_cli.spec.parametric import ChannelData, CountData, ParametricChannel, PointData, conditions_of
from hepstat_cli.syntax.formula import quoted
from hepstat_cli.syntax.ranges import Window, gaps_in, overlap, union
from hepstat_cli.syntax.regions import ChannelPart


def stretches_in(channel: ParametricChannel, region: ChannelPart) -> dict[str, Window]:
    """What a region covers of the channel, by observable. A window takes every bin that it reaches into."""
    windows = checked_windows(channel.data, channel.blinded)
    name = region.observable or next(iter(windows))
    if region.bins is None and region.window is None:
        return {name: [windows[name]]}
    if name not in windows:
        return {}
    if len(windows) > 1 and not region.observable:
        raise UsageError(f"{region.text!r} names no observable", f"write NAME=FROM:TO, for {listed(windows)}")
    cells = _cells(channel.data, name)
    if region.window is None:
        if cells is None:
            advice = f"give a window, as in {channel.name}=FROM:TO"
            raise UsageError(f"channel {channel.name!r} has no bins", advice)
        pieces = cells[region.bins or slice(None)]
    elif cells is None:
        pieces = overlap(region.window, [windows[name]])
    elif isinstance(channel.data, PointData) and channel.data.edges is None:
        pieces = [(at, at) for at, _ in cells if any(low <= at <= high for low, high in region.window)]
    else:
        pieces = [cell for cell in cells if overlap([cell], region.window)]
    return {name: union(pieces)} if pieces else {}


def with_stretches(
    channel: ParametricChannel, stretches: dict[str, Window], marking: str
) -> ParametricChannel:
    """With more of the channel masked or blinded, or with less of it masked."""
    if marking == "unmask":
        windows = checked_windows(channel.data, channel.blinded)
        if any(own == [windows[name]] for name, own in stretches.items()):
            return replace(channel, masked={})
        left = {name: _less(own, stretches.get(name, [])) for name, own in channel.masked.items()}
        return replace(channel, masked={name: own for name, own in left.items() if own})
    before = channel.masked if marking == "mask" else channel.blinded
    both = merged_stretches(before, stretches)
    is_whole = is_all_hidden(channel.data, checked_windows(channel.data, channel.blinded), both)
    if marking == "mask":
        return replace(channel if is_whole else _extended(channel), masked=both)
    if is_whole and conditions_of(channel.data):
        cause = f"no event would be left to give channel {channel.name!r} its conditional columns"
        raise UsageError(cause, "blind a window of it, or mask it")
    return replace(_extended(channel), blinded=both, data=without_data(channel.data, both))


def _extended(channel: ParametricChannel) -> ParametricChannel:
    """With a free number of events in place of the observed one, with which each yield starts."""
    if channel.is_extended:
        return channel
    total = quoted(f"{channel.name}_events")
    shares = ((each, (each.events or "").partition(" * ")[1:]) for each in channel.components)
    components = [replace(each, events="".join([total, *share])) for each, share in shares]
    return replace(channel, components=components, is_extended=True)


def _less(pieces: Window, taken: Window) -> Window:
    """A piece of no length is a point of a graph."""
    points = [(a, b) for a, b in pieces if a == b and not any(low <= a <= high for low, high in taken)]
    return union(overlap(pieces, gaps_in([(-math.inf,) * 2, *taken, (math.inf,) * 2])) + points)


def _cells(data: ChannelData, name: str) -> Window | None:
    """The ends of each bin or panel of Asimov events, or the position of each point twice."""
    if isinstance(data, PointData):
        return list(pairwise(data.edges)) if data.edges else [(at, at) for at in data.positions or ()]
    if isinstance(data, CountData):
        return list(pairwise(next(each.edges for each in data.observables if each.name == name)))
    return list(pairwise(next(each.panels or () for each in data.observables if each.name == name))) or None
