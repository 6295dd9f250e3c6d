"""The window of a fit of functions to events, and what the cuts leave of it.

A cut on the observable empties a stretch of its window. A shape that was still normalised over that stretch
would be pulled towards zero there, so the stretch becomes a gap.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.events.selection import EventColumns, in_columns, read_events
from hepstat_cli.spec.parametric import MOST_GAPS
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.functions import truth
from hepstat_cli.syntax.ranges import Window, overlap

# A cut is tried at this many even places, as many geometric ones of each sign, and each number in its text.
_PROBES = 20_000
_NUMBER = re.compile(r"\d*\.?\d+(?:[eE][-+]?\d+)?")
# The ends of a gap are kept to this many digits, which hides the difference between < and <=.
_DIGITS = 12


class FittedAxis(Struct, frozen=True):
    """An observable with the pieces of its window, and the edges of its bins if it has any."""

    name: str
    formula: Formula
    window: Window
    edges: list[float] | None = None


def passes_twice(source: EventColumns, selections: Sequence[tuple[Formula, Sequence[FittedAxis]]]) -> bool:
    """Whether any event passes two of the cuts, and is in the windows that go with both."""

    def inside(axis: FittedAxis) -> str:
        return " || ".join(f"{low!r} <= ({axis.formula.text}) < {high!r}" for low, high in axis.window)

    tests = (") && (".join([cut.text, *map(inside, axes)]) for cut, axes in selections)
    twice = Formula(" + ".join(f"where(({each}), 1, 0)" for each in tests) + " > 1")
    observables = [axis.formula for axis in selections[0][1]]
    return any(len(chunk.values[0]) for chunk in read_events(source, observables, twice))


def after_cut(source: EventColumns, axes: Sequence[FittedAxis], cut: Formula | None) -> list[FittedAxis]:
    """With the stretches that the cut empties taken out of the windows."""
    if cut is None:
        return list(axes)
    found, conditions = [], in_columns(source, cut).conditions()
    for axis in axes:
        for condition in conditions:
            passing = _passing(axis, in_columns(source, axis.formula), condition)
            if not (window := overlap(axis.window, passing)):
                raise UsageError(
                    f"the cut {condition.text!r} leaves nothing of the window of {axis.formula.text}"
                )
            axis = replace(axis, window=window)
        found.append(axis)
    return found


def _passing(axis: FittedAxis, observable: Formula, condition: Formula) -> Window:
    """Where events can pass one of the conditions that a cut joins with "and"."""
    stand_in = "the observable"
    direct = condition.with_part_named(observable, stand_in)
    if direct.names == (stand_in,):
        condition, observable = direct, Formula(f"`{stand_in}`")
    # A cut on the column behind m/1000 empties a stretch too. One on a term of a sum does not.
    is_of_one_column = len(observable.names) == 1 and _is_pointwise(observable)
    if is_of_one_column and condition.names == observable.names:
        return stretches_passing(axis, observable, condition) if _is_pointwise(condition) else axis.window
    if stand_in in direct.names or (is_of_one_column and observable.names[0] in condition.names):
        raise UsageError(
            f"the cut {condition.text!r} mixes the observable {axis.formula.text} with other columns, "
            "so it cannot be a gap in the window",
            f"give each {option('category')} its own {option('window')}, or if the shapes allow for "
            "this cut, store its outcome as a column",
        )
    return axis.window


def _is_pointwise(formula: Formula) -> bool:
    """Whether it works on single numbers, unlike a sum or a maximum over an event's list."""
    try:
        formula(dict.fromkeys(formula.names, np.array([0.5, 1.5])))
    except InputError:
        return False
    return True


def stretches_passing(axis: FittedAxis, observable: Formula, condition: Formula) -> Window:
    """The values of an observable at which a condition can hold, where both depend on one column alone."""
    (column,), low, high = observable.names, axis.window[0][0], axis.window[-1][1]

    def passes(values: Array) -> Array:
        outcome: Array = truth(condition({column: values}))
        return outcome

    written = [float(each) for each in _NUMBER.findall(condition.text)]
    sizes = np.concatenate([np.geomspace(1e-12, 1e12, _PROBES), written])
    probes = np.unique(np.concatenate([np.linspace(low, high, _PROBES), sizes, -sizes]))
    probes = np.union1d(probes, probes[:-1] + 0.5 * np.diff(probes))
    changes = np.flatnonzero(np.diff(passed := passes(probes)))
    below, above = probes[changes], probes[changes + 1]
    for _ in range(64):
        middle = below + 0.5 * (above - below)
        is_same = passes(middle) == passed[changes]
        below, above = np.where(is_same, middle, below), np.where(is_same, above, middle)
    digits = _DIGITS - math.ceil(math.log10(max(abs(low), abs(high))))
    ends = {round(end, digits) for end in observable({column: above}).tolist()}
    rounding = 10.0**-digits
    cuts = np.array([low, *sorted(end for end in ends if low + rounding < end < high - rounding), high])
    if len(cuts) > 2 * MOST_GAPS + 2:
        raise UsageError(f"the cut {condition.text!r} makes more gaps than the limit of {MOST_GAPS}")
    # A stretch is empty if values of the column lead into it, and all of those fail.
    values, inner = observable({column: probes}), np.ravel([cuts[:-1] + rounding, cuts[1:] - rounding], "F")
    places = np.searchsorted(np.maximum.accumulate(inner), values)
    tried, kept = (np.bincount(each, minlength=len(inner) + 1)[1::2] for each in (places, places[passed]))
    is_open = np.concatenate([[False], (kept > 0) | (tried == 0), [False]])
    bounds = cuts[np.flatnonzero(np.diff(is_open))].tolist()
    return list(zip(bounds[::2], bounds[1::2], strict=True))
