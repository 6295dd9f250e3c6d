"""A fit in a part of the observables' ranges. The rest is masked, so yields and fractions still count it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.readers.roofit.graph import RooNode, RooVariable
from hepstat_cli.readers.roofit.translation import Observables
from hepstat_cli.syntax.ranges import Window, gaps_in, overlap, union


@dataclass(frozen=True)
class FitRange:
    """The `names` of saved ranges, or `windows` by observable. A lone observable may be called ""."""

    names: Sequence[str] = ()
    windows: Mapping[str, Window] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.names or self.windows)

    def check(self, observables: Mapping[str, RooNode], channels: Sequence[str]) -> None:
        """Refuse a name that none of the model's observables knows."""
        own = [each for each in observables.values() if isinstance(each, RooVariable)]
        known = dict.fromkeys(name for each in own for name in each.ranges if name)
        for name in self.names:
            if not known.keys() & {name, *(f"{name}_{each}" for each in channels)}:
                advice = f"give FROM:TO{f', or one of {listed(known)}' if known else ''}"
                raise UsageError(f"no observable has a range {name!r}", advice, option("window"))
        for name in self.windows:
            if name not in observables and (name or len(own) > 1):
                advice = f"write NAME=FROM:TO, for one of {listed(each.name for each in own)}"
                raise UsageError(
                    f"there is no observable {name!r}" if name else "it names no observable",
                    advice,
                    option("window"),
                )

    def in_channel(self, channel: str, over: Observables) -> dict[str, Window]:
        """The fitted stretches, for those observables in which they are not the whole."""
        # As with RooFit's SplitRange, a channel may have a range of its own.
        has_own = [any(f"{name}_{channel}" in each.ranges for each in over.values()) for name in self.names]
        names = [f"{name}_{channel}" if own else name for name, own in zip(self.names, has_own, strict=True)]
        found = stretches_of(",".join(names), over)
        for name, each in over.items():
            if given := self.windows.get(name) or self.windows.get(""):
                found[name] = overlap(given, found.get(name, [(each.low, each.high)]))
            if found.get(name) == []:
                raise UsageError(
                    f"it lies outside {each.low:g}:{each.high:g}, the range of {name}", place=option("window")
                )
        return found


def stretches_of(names: str, over: Observables) -> dict[str, Window]:
    """Some named ranges, with commas between, for those observables in which they are not the whole."""
    ranges = (
        [each.ranges.get(name, each.binning) if name else each.binning for each in over.values()]
        for name in names.split(",")
    )
    boxes = {tuple((each.low, each.high) for each in box) for box in ranges}
    sides = [set(each) for each in zip(*boxes, strict=True)]
    if math.prod(map(len, sides)) != len(boxes):
        raise InputError(f"the ranges {names} are not a window in each of {listed(over)}")
    wholes = {name: [(each.low, each.high)] for name, each in over.items()}
    found = {name: overlap(union(own), wholes[name]) for name, own in zip(over, sides, strict=True)}
    return {name: own for name, own in found.items() if own != wholes[name]}


def refuse_range(pdf: RooNode, window: Mapping[str, Window]) -> None:
    """For a pdf that can be fitted only in all of its range."""
    if window:
        raise InputError(f"it cannot be fitted in a part of the range of {listed(window)}", place=repr(pdf))


def left_out(window: Window, variable: RooVariable, edges: Sequence[float] | None = None) -> Window:
    """The rest of a variable's range. A bin counts as inside if its centre is."""
    if edges is not None:
        return union((edges[k], edges[k + 1]) for k in bins_outside(window, edges))
    ends = [(variable.low, variable.low), *window, (variable.high, variable.high)]
    return [(low, high) for low, high in gaps_in(ends) if low < high]


def bins_outside(window: Window, edges: Sequence[float]) -> list[int]:
    """Those whose centres are."""
    centres = np.add(edges[:-1], edges[1:]) / 2
    return [k for k, x in enumerate(centres) if not any(low <= x <= high for low, high in window)]
