"""Packing channels into blocks: one block for a small model, and one for each channel of a wide one.

A block is one set of padded arrays (lanes, samples, bins). A lane holds one channel, or several end to end if
their samples have the same modifiers. Its columns are the parameters that any of its bins share.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.templates.block import Slots, YieldBlock
from hepstat_cli.likelihood.templates.declare import CompiledChannel
from hepstat_cli.likelihood.templates.factors import UNIT, Factors, Rates
from hepstat_cli.likelihood.templates.morph import FLOOR_ROUNDING, Morph, Nonlinearity
from hepstat_cli.numerics.arrays import Index, Mask

if TYPE_CHECKING:
    from hepstat_cli.likelihood.derived import Derived

# A block costs some fixed time. Padding is cheaper than another block while it adds fewer numbers than this.
_PADDING_ALLOWANCE = 60_000
# Each formula is a column, and a block's curvature takes time with the cube of its columns.
_MOST_FORMULAS = 150

# For each name, its entry of the extended parameter vector, or its column in a block.
Entries = Mapping[str, int]


class Placement(Struct, frozen=True):
    """Where a channel's bins are: from `first_bin` on in the data, and at `bins` of a `lane` in a block."""

    channel: CompiledChannel
    first_bin: int
    lane: int
    bins: slice


def pack(channels: list[CompiledChannel], formulas: Mapping[str, object]) -> list[list[Placement]]:
    """Group channels into blocks. Like sizes go together, which keeps the padding small."""
    lanes: dict[object, list[CompiledChannel]] = {}
    first_bins, total = {}, 0
    for channel in channels:
        lanes.setdefault(_likeness(channel), []).append(channel)
        first_bins[channel.spec.name], total = total, total + channel.spec.bins
    blocks: list[list[Placement]] = []
    names: set[str] = set()
    count = samples = padded = 0
    for lane in sorted(lanes.values(), key=_width):
        own_names = {name for sample in lane[0].samples for name, _ in sample.kinds}
        own_samples, bins = len(lane[0].samples), _width(lane)
        alone = own_samples * bins * (1 + len(own_names))
        together = (count + 1) * max(samples, own_samples) * bins * (1 + len(names | own_names))
        derived, own_derived = ({k for k in each if k in formulas} for each in (names, own_names))
        is_full = len(derived | own_derived) > _MOST_FORMULAS + max(len(own_derived), len(names - derived))
        if not blocks or is_full or together > padded + alone + _PADDING_ALLOWANCE:
            blocks.append([])
            names, count, samples, together = set(), 0, 0, alone
        start = 0
        for channel in lane:
            span = slice(start, start := start + channel.spec.bins)
            blocks[-1].append(Placement(channel, first_bins[channel.spec.name], count, span))
        names |= own_names
        count, samples, padded = count + 1, max(samples, own_samples), together
    return blocks


def build_block(
    placements: list[Placement], entries: Entries, is_shared: Mask, derived: "Derived | None"
) -> YieldBlock:
    """The arrays of one block. `is_shared` marks the per-bin parameters that are not one bin's alone."""
    shape = (
        placements[-1].lane + 1,
        max(len(each.channel.samples) for each in placements),
        max(each.bins.stop for each in placements),
    )
    samples = [sample for each in placements for sample in each.channel.samples]
    morphs = dict.fromkeys(morph for sample in samples for morph in sample.morphs)
    rates = dict.fromkeys(rate.name for sample in samples for rate in sample.rates)
    factors = dict.fromkeys(name for sample in samples for name in sample.factors)
    used = dict.fromkeys(entries[name] for name in (*morphs, *rates, *factors))
    for modifier in (modifier for each in placements for modifier in each.channel.per_bin):
        used |= dict.fromkeys(modifier.parameters[modifier.active & is_shared[modifier.parameters]].tolist())
    place = {entry: column for column, entry in enumerate(used)}
    named = {name: place[entries[name]] for name in {*morphs, *rates, *factors}}
    columns = np.array(list(used), dtype=np.intp)

    bins = np.full((shape[0], shape[2]), -1)
    for each in placements:
        bins[each.lane, each.bins] = each.first_bin + np.arange(each.channel.spec.bins)
    chain = None
    if derived and (columns >= derived.size).any():
        from hepstat_cli.likelihood.derived import Chain

        chain = Chain(columns, derived)
    scaling, slots = _factors(placements, shape, named, columns), _slots(placements, shape, place, is_shared)
    morph = _morph(placements, shape, named, columns[: len(morphs)])
    return YieldBlock(columns, scaling, morph, slots, bins.ravel(), chain)


def _width(lane: list[CompiledChannel]) -> int:
    return sum(channel.spec.bins for channel in lane)


def _likeness(channel: CompiledChannel) -> object:
    if any(sample.morphs or sample.spec.morph != "linear" for sample in channel.samples):
        return channel.spec.name
    return tuple((tuple(sample.factors), tuple(sample.rates)) for sample in channel.samples)


def _factors(placements: list[Placement], shape: tuple[int, ...], place: Entries, columns: Index) -> Factors:
    lanes = [each for each in placements if each.bins.start == 0]
    layers = max(len(sample.factors) for each in lanes for sample in each.channel.samples)
    sources, places = np.full((2, layers, shape[0] * shape[1]), UNIT)
    rates: dict[str, list[tuple[int, int, float, float]]] = {}
    for each in lanes:
        for row, sample in enumerate(each.channel.samples, each.lane * shape[1]):
            for layer, name in enumerate(sample.factors):
                sources[layer, row], places[layer, row] = columns[place[name]], place[name]
            for rate in sample.rates:
                entry = (row, place[rate.name], rate.data.hi, rate.data.lo)
                rates.setdefault(rate.interpolation, []).append(entry)
    by_kind = [Rates(kind, found, columns, shape[1]) for kind, found in rates.items()]
    return Factors(by_kind, sources, places, len(columns), shape[1])


def _morph(placements: list[Placement], shape: tuple[int, ...], place: Entries, sources: Index) -> Morph:
    nominal, shifts = np.zeros(shape), np.zeros((*shape, 2 * len(sources)))
    kinds = np.full((*shape[:2], 1), "linear", dtype=object)
    for each in placements:
        for row, sample in enumerate(each.channel.samples):
            nominal[each.lane, row, each.bins] = sample.nominal
            kinds[each.lane, row] = sample.spec.morph
            if sample.morphs:
                at = np.array([place[morph] for morph in sample.morphs])
                shifts[each.lane, row, each.bins][:, at] = sample.odd
                shifts[each.lane, row, each.bins][:, at + len(sources)] = sample.even
    nonlinear = kinds != "linear"
    if not nonlinear.any() or not len(sources):
        return Morph(np.where(nonlinear, np.maximum(nominal, 0), nominal), sources, shifts, None)
    rounding = np.minimum(FLOOR_ROUNDING * np.abs(shifts).max(axis=3), np.where(nominal > 0, nominal, np.inf))
    logarithmic = kinds == "log"
    phi = Nonlinearity(
        nonlinear & ~logarithmic, logarithmic, nonlinear & (kinds != "floored"), np.maximum(rounding, 1e-100)
    )
    return Morph(nominal, sources, shifts, phi)


def _slots(
    placements: list[Placement], shape: tuple[int, ...], place: dict[int, int], is_shared: Mask
) -> Slots:
    lanes, _, width = shape
    all_sources, effects = [], []
    for additive in (False, True):
        filled = np.zeros((lanes, width), dtype=np.intp)
        found = []
        for each in placements:
            for modifier in each.channel.per_bin:
                if modifier.additive == additive:
                    at = each.bins.start + np.flatnonzero(modifier.active)
                    found.append((modifier, filled[each.lane, at], each.lane, at))
                    filled[each.lane, at] += 1
        sources, effect = np.full((filled.max(), lanes, 1, width), UNIT), np.zeros((filled.max(), *shape))
        for modifier, slot, lane, at in found:
            sources[slot, lane, 0, at] = modifier.parameters[modifier.active]
            effect[slot, lane, : len(modifier.effect), at] = modifier.effect.T[modifier.active]
        all_sources.append(sources)
        effects.append(effect)
    sources = np.concatenate(all_sources)
    flat = sources.reshape(len(sources), lanes * width)
    shared = (flat != UNIT) & is_shared[flat]
    slot, at = np.nonzero(shared)
    column = np.array([place[entry] for entry in flat[shared].tolist()], dtype=np.intp)
    return Slots(sources, effects[0], effects[1], np.where(shared, -1, flat), (slot, at, column))
