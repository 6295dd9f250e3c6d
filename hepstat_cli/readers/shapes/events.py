"""Events for a fit of functions, kept one by one or filled into bins."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.likelihood.shapes.gaps import outside
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.events.fill import bin_numbers
from hepstat_cli.readers.events.selection import EventColumns, read_events, whole_weight
from hepstat_cli.readers.events.weight_errors import WeightErrorColumns
from hepstat_cli.readers.events.windows import FittedAxis
from hepstat_cli.readers.shapes.spectra import counts_of
from hepstat_cli.spec.conventions import LARGEST_YIELD, SMALLEST_YIELD
from hepstat_cli.spec.parametric import BinnedObservable, CountData, EventData, EventObservable
from hepstat_cli.syntax.formula import Formula, quoted
from hepstat_cli.syntax.ranges import gaps_in

# The document that holds this many numbers is still one that the next command can read.
MOST_NUMBERS = 45_000_000
MOST_CELLS = 1_000_000


def unbinned(
    sources: Sequence[EventColumns],
    axes: Sequence[FittedAxis],
    cut: Formula | None,
    weight: Formula | None,
    conditional: Sequence[str] = (),
) -> EventData:
    """The events in the windows, each piece of which holds its lower end and not its upper one."""
    chunks, count, weight = [], 0, _any_weight(sources, weight)
    errors = WeightErrorColumns(sources, weight)
    # A conditional column is read as an observable that has no limits.
    columns = [FittedAxis(name, Formula(quoted(name)), [(-math.inf, math.inf)], None) for name in conditional]
    for chunk in within(sources, [*axes, *columns], cut, weight, errors.formulas):
        chunks.append(chunk)
        if (count := count + sum(map(len, chunk))) > MOST_NUMBERS:
            cause = f"an unbinned fit takes at most {MOST_NUMBERS // len(chunk):,} such events"
            raise InputError(cause, f"add {option('bins')}", sources[0].where)

    largest = max((np.abs(chunk[-1]).max(initial=0) for chunk in chunks if weight), default=0)
    if largest and not SMALLEST_YIELD <= largest <= LARGEST_YIELD:
        limits = f"the limits of {SMALLEST_YIELD:g} to {LARGEST_YIELD:g}"
        raise InputError(f"the largest weight, {largest:g}, is outside {limits}", place=sources[-1].where)

    def joined(place: int) -> bytes:
        return b"".join(chunk[place].data for chunk in chunks)

    observables = [
        EventObservable(a.name, (a.window[0][0], a.window[-1][1]), joined(k), gaps=gaps_in(a.window))
        for k, a in enumerate(axes)
    ]
    is_weighted = weight and any((chunk[-1] != 1).any() for chunk in chunks)
    of_weights = errors.stored(joined(len(axes) + len(columns) + k) for k in range(errors.count))
    conditions = {name: joined(k) for k, name in enumerate(conditional, len(axes))}
    return EventData(observables, joined(-1) if is_weighted else None, of_weights, conditions)


def binned(
    sources: Sequence[EventColumns], axes: Sequence[FittedAxis], cut: Formula | None, weight: Formula | None
) -> CountData:
    """The events' histogram. Bins end where a piece of the window does, and each gap is one empty bin."""
    observables, weight = [], _any_weight(sources, weight)
    for axis in axes:
        ends = [end for piece in axis.window for end in piece]
        inner = [edge for edge in axis.edges or () if any(low < edge < high for low, high in axis.window)]
        observables.append(BinnedObservable(axis.name, sorted(ends + inner), gaps_in(axis.window)))
    edges = [np.array(each.edges) for each in observables]
    if (cells := math.prod(shape := [len(each) - 1 for each in edges])) > MOST_CELLS:
        raise UsageError(
            f"{cells:,} bins in all are more than the limit of {MOST_CELLS:,}", "", option("bins")
        )
    sums, variances = np.zeros((2, cells))
    errors = WeightErrorColumns(sources, weight)
    error_sums = np.zeros((errors.count, cells), dtype="<f8")
    for chunk in within(sources, axes, cut, weight, errors.formulas):
        numbers = [bin_numbers(values, own) - 1 for values, own in zip(chunk, edges, strict=False)]
        places = np.ravel_multi_index(numbers, shape) if len(axes) > 1 else numbers[0]
        with np.errstate(over="ignore"):
            sums += (found := np.bincount(places, chunk[-1] if weight else None, cells))
            variances += np.bincount(places, np.square(chunk[-1]), cells) if weight else found
        for total, column in zip(error_sums, chunk[len(axes) :], strict=False):
            total += np.bincount(places, column, cells)
    if not np.isfinite(variances).all():
        raise InputError("the weights are too large to sum", place=sources[0].where)
    of_weights = errors.stored(each.tobytes() for each in error_sums)
    return replace(counts_of(observables, sums, variances), weight_errors=of_weights)


def _any_weight(sources: Sequence[EventColumns], weight: Formula | None) -> Formula | None:
    """A tree's own weight makes events weighted too."""
    return weight or (Formula("1") if any(source.weight != 1 for source in sources) else None)


def within(
    sources: Sequence[EventColumns],
    axes: Sequence[FittedAxis],
    cut: Formula | None,
    weight: Formula | None,
    extras: Callable[[EventColumns], list[Formula]],
) -> Iterator[list[Array]]:
    """In chunks, for the events in the windows: each observable, a source's `extras`, and any weights."""
    is_empty, least, most = True, [np.inf] * len(axes), [-np.inf] * len(axes)
    for source in sources:
        weights = [whole_weight(source, weight) or weight] if weight else []
        for chunk in read_events(source, [axis.formula for axis in axes], cut, [*extras(source), *weights]):
            kept = chunk.weights[-1] != 0 if weight else np.ones(len(chunk.values[0]), dtype=bool)
            for axis, values in zip(axes, chunk.values, strict=True):
                kept &= (values >= axis.window[0][0]) & (values < axis.window[-1][1])
                if len(axis.window) > 1:
                    kept &= outside(gaps_in(axis.window), values)
            if is_empty := is_empty and not kept.any():
                least = [each.min(initial=end) for each, end in zip(chunk.values, least, strict=True)]
                most = [each.max(initial=end) for each, end in zip(chunk.values, most, strict=True)]
            yield [each[kept].astype("<f8", copy=False) for each in (*chunk.values, *chunk.weights)]
    if is_empty and least[0] <= most[0]:
        # More often than not, the window is in other units than the events.
        window = " × ".join(",".join(f"{low:g}:{high:g}" for low, high in axis.window) for axis in axes)
        ranges = zip(axes, least, most, strict=True)
        spans = ", ".join(f"{axis.formula.text} runs from {low:g} to {high:g}" for axis, low, high in ranges)
        journal.warn(
            "empty-window", f"{sources[0].where}: the window {window} holds no events; {spans}", of_data=True
        )
