"""How samples are shown: under which label, in which colour, and where in a stack."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np
from msgspec import Struct

from hepstat_cli.document.results.fit import ChannelYields
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.colours import FILLS, SIGNAL_FILLS, TINTS, checked_colour
from hepstat_cli.spec.presentation import Presentation

_OTHER, _SIGNAL = "Other", "Signal"
_MOST_SIGNALS = 3


class LegendEntry(Struct, frozen=True):
    """One sample, or several that share a label."""

    label: str
    colour: str
    samples: Sequence[str]
    signal: bool = False

    def sum_of(self, yields: Mapping[str, Array]) -> Array | None:
        """Its share of some yields by sample; `None` if it has none."""
        found = [yields[name] for name in self.samples if name in yields]
        return np.sum(found, axis=0) if np.any(found) else None


def legend_entries(channels: Sequence[ChannelYields], look: Presentation) -> list[LegendEntry]:
    """From the bottom of the stack: the smallest background first, and signals last.

    Give it all channels of a fit, whichever are drawn. Colours follow the model's order of samples, and not
    their sizes, so that a sample has the same one in every figure.
    """
    every = [sample for channel in channels for sample in channel.samples]
    # If the POI changes every sample, none stands out as signal.
    marked = {each.name for each in every if each.signal}
    is_signal = marked if any(each.name not in marked for each in every) else set()
    sizes: dict[str, float] = {}
    for each in every:
        known = each.prefit or each.postfit
        sizes[each.name] = sizes.get(each.name, 0) + (abs(known.value) if known else 0)
    backgrounds = _grouped({k: v for k, v in sizes.items() if k not in is_signal}, look, False)
    signals = _grouped({k: v for k, v in sizes.items() if k in is_signal}, look, True)
    backgrounds.sort(key=lambda e: (e.label != _OTHER, sum(sizes[name] for name in e.samples)))
    places = {name: place for place, name in enumerate(look.order)}

    def place(entry: LegendEntry) -> int:
        return min(places.get(name, len(places)) for name in entry.samples)

    return sorted(backgrounds + signals, key=place)


def _grouped(sizes: Mapping[str, float], look: Presentation, signal: bool) -> list[LegendEntry]:
    """What the user has not labelled, coloured or placed is summed where the colours run out."""
    groups: dict[str, list[str]] = {}
    for name in sizes:
        groups.setdefault(look.samples.get(name, name), []).append(name)
    chosen = {*look.samples, *look.colours, *look.order}
    spare = [label for label, names in groups.items() if chosen.isdisjoint(names)]
    spare.sort(key=lambda label: sum(sizes[name] for name in groups[label]))
    if signal:
        merged = spare if len(spare) > _MOST_SIGNALS else []
    else:
        merged = spare[: len(groups) - len(FILLS) + 1] if len(groups) > len(FILLS) else []
    if len(merged) > 1:
        rest = [name for label in merged for name in groups.pop(label)]
        groups.setdefault(_SIGNAL if signal else _OTHER, []).extend(rest)
    own = {name: checked_colour(look.colours[name]) for name in sizes if name in look.colours}
    palette = SIGNAL_FILLS if signal else FILLS + TINTS
    # In a combination, two samples can have noted the same colour. The first keeps it.
    noted = {look.shades.get(names[0]): label for label, names in reversed(groups.items())}
    shades = {label: shade for shade, label in noted.items() if shade is not None and shade < len(palette)}
    unused = (shade for shade in count() if shade not in shades.values())
    entries = []
    for label, names in groups.items():
        # One colour is used up for each entry, so that choosing a sample's leaves the others' as they were.
        default = palette[(shades[label] if label in shades else next(unused)) % len(palette)]
        entries.append(LegendEntry(label, next((own[n] for n in names if n in own), default), names, signal))
    return entries
