"""Factors that are named bin by bin, sorted into the slots of a channel's bins."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.spec.workspace import BinFactors, Channel

# For each name and bin, the rows of the samples that it multiplies there.
Uses = dict[tuple[str, int], list[int]]


def uses_in(channel: Channel) -> Uses:
    """Where a channel's bin factors act."""
    uses: Uses = {}
    for row, sample in enumerate(channel.samples):
        for modifier in sample.modifiers:
            for number, name in enumerate(modifier.data) if isinstance(modifier, BinFactors) else ():
                if name:
                    rows = uses.setdefault((name, number), [])
                    if row in rows:
                        place = f"channel {channel.name!r}: sample {sample.name!r}: bin {number}"
                        raise InputError(
                            f"{name!r} multiplies it twice", "write its square as a formula", place
                        )
                    rows.append(row)
    return uses


def in_slots(channel: Channel, uses: Uses, entries: Mapping[str, int]) -> list[tuple[Index, Mask, Array]]:
    """The names in `entries`, one to a bin at a time: their entries, their bins and their samples."""
    taken: Counter[int] = Counter()
    slots: list[tuple[Index, Mask, Array]] = []
    for (name, number), rows in uses.items():
        if name not in entries:
            continue
        if taken[number] == len(slots):
            # A bin without a factor repeats another's entry, and is not active.
            empty = np.zeros((len(channel.samples), channel.bins))
            slots.append((np.full(channel.bins, entries[name]), np.zeros(channel.bins, dtype=bool), empty))
        sources, active, carried = slots[taken[number]]
        sources[number], active[number], carried[rows, number] = entries[name], True, 1
        taken[number] += 1
    return slots
