"""Parts of channels: CHANNEL, CHANNEL[BIN], CHANNEL[FROM:TO] in bins, or a window of an observable."""

import re
from collections.abc import Collection, Iterable

from msgspec import Struct

from hepstat_cli.syntax.names import matching
from hepstat_cli.syntax.ranges import Window, parse_window

_BINS = re.compile(r"(.*)\[\s*(-?\d{1,18})?\s*(:)?\s*(-?\d{1,18})?\s*\]", re.DOTALL)
_END = r"\s*(?:[-+−]?(?:[\d.][\d.eE+-]*|inf))?\s*"
_WINDOW = re.compile(rf"(?:(.+?)[=:])??({_END}:{_END}(?:,{_END}:{_END})*)", re.DOTALL)
# A comma outside brackets that does not stand between the pieces of a window.
_COMMA = re.compile(rf",(?![^\[]*\])(?!{_END}:{_END}(?:,|$))")


class ChannelPart(Struct, frozen=True):
    """The channels that match a glob: whole, or some `bins` of each, or a `window` of an `observable`."""

    text: str
    channels: str
    bins: slice | None = None
    window: Window | None = None
    observable: str = ""


def parse_regions(
    text: str, channels: Collection[str], observables: Collection[str] = ()
) -> list[ChannelPart]:
    """The regions in a list with commas. A name that a channel has is never read as anything else."""
    parts = [text] if text in channels else [each.strip() for each in _COMMA.split(text)]
    return [_region(each, channels, observables) for each in parts]


def whole_channels(patterns: Iterable[str], channels: Collection[str]) -> set[str]:
    """The channels that some lists of regions name whole."""
    regions = (each for text in patterns for each in parse_regions(text, channels))
    whole = (each.channels for each in regions if each.bins is None and each.window is None)
    return {name for pattern in whole for name in matching(pattern, channels)}


def _region(text: str, channels: Collection[str], observables: Collection[str]) -> ChannelPart:
    if text in channels:
        return ChannelPart(text, text)
    # Without a channel before them, brackets are a glob's, as in SR[12] for SR1 and SR2.
    if (match := _BINS.fullmatch(text)) and (match[2] or match[3]) and matching(match[1] or "*", channels):
        first, last = (None if end is None else int(end) for end in (match[2], match[4]))
        bins = slice(first, last) if match[3] or first is None else slice(first, first + 1 or None)
        return ChannelPart(text, match[1] or "*", bins)
    if match := _WINDOW.fullmatch(text):
        front = (match[1] or "").strip()
        channel, _, observable = ("", "", front) if front in observables else front.rpartition(":")
        if observable not in observables:
            channel, observable = front, ""
        return ChannelPart(text, channel or "*", window=parse_window(match[2]), observable=observable)
    return ChannelPart(text, text)
