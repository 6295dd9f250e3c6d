"""Compiled channels without their masked and blinded bins. The parameters keep their numbers."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from hepstat_cli.likelihood.templates.declare import CompiledChannel
from hepstat_cli.numerics.arrays import Array, Mask

# The name of a derived quantity that is 0.
NOTHING = "masked × 0"


def fitted_parts(channel: CompiledChannel, counts: Array) -> Iterator[tuple[CompiledChannel, Array]]:
    """Each run of fitted bins as a channel NAME[FROM:TO], with its counts."""
    kept = np.ones(channel.spec.bins, dtype=bool)
    kept[[*(channel.spec.masked or ()), *(channel.spec.blinded or ())]] = False
    if kept.all():
        yield channel, counts
    elif kept.any() and any(s.morphs and s.spec.morph in ("renormalised", "log") for s in channel.samples):
        # Such a sample is scaled back to its total over all bins, so all must be computed.
        yield _emptied(channel, kept), counts * kept
    else:
        ends = np.flatnonzero(np.diff(kept, prepend=False, append=False)).tolist()
        for bins in map(slice, ends[::2], ends[1::2]):
            yield _sliced(channel, bins), counts[bins]


def _sliced(channel: CompiledChannel, bins: slice) -> CompiledChannel:
    spec = channel.spec
    samples = [
        replace(
            each,
            nominal=each.nominal[bins],
            odd=each.odd[bins],
            even=each.even[bins],
            filled=each.filled[bins],
        )
        for each in channel.samples
    ]
    per_bin = [
        replace(
            each,
            parameters=each.parameters[bins],
            active=each.active[bins],
            effect=each.effect[:, bins],
            tied=None if each.tied is None else each.tied[bins],
        )
        for each in channel.per_bin
    ]
    spec = replace(
        spec,
        name=f"{spec.name}[{bins.start}:{bins.stop}]",
        samples=[replace(each, data=each.data[bins]) for each in spec.samples],
        edges=spec.edges and spec.edges[bins.start : bins.stop + 1],
        trials=spec.trials and spec.trials[bins],
    )
    named = {
        (name, k - bins.start): rows
        for (name, k), rows in channel.named.items()
        if bins.start <= k < bins.stop
    }
    return CompiledChannel(spec, samples, per_bin, named)


def _emptied(channel: CompiledChannel, kept: Mask) -> CompiledChannel:
    """With the other bins multiplied by zero. A bin that can hold nothing, and does, counts nowhere."""
    rows = list(range(len(channel.samples)))
    named = {(name, k): own for (name, k), own in channel.named.items() if kept[k]}
    return CompiledChannel(
        replace(channel.spec, trials=channel.spec.trials and (channel.spec.trials * kept).tolist()),
        [replace(each, filled=each.filled & kept) for each in channel.samples],
        [replace(each, active=each.active & kept) for each in channel.per_bin],
        named | {(NOTHING, k): rows for k in np.flatnonzero(~kept).tolist()},
    )
