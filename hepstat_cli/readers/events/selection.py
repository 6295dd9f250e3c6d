"""Events in a CSV, a TTree or an RNTuple, and those that pass a cut: in chunks, so that memory stays flat."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.errors import InputError, UsageError, listed, located, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.files import InputFile
from hepstat_cli.syntax import jagged
from hepstat_cli.syntax.formula import Formula, quoted
from hepstat_cli.syntax.functions import truth
from hepstat_cli.syntax.names import fold, split_index

if TYPE_CHECKING:
    from hepstat_cli.readers.roofit.plain_data import DatasetEvents
    from hepstat_cli.readers.root.trees import EventTree


class EventColumns(Protocol):
    """One set of events. `where` names it in messages.

    A TTree has a `weight` that multiplies every event's, and can have `aliases` for formulas of its branches.
    A RooDataSet's `weight` is the name of a column.
    """

    where: str
    aliases: dict[str, str]

    @property
    def weight(self) -> float | str: ...

    def has(self, name: str) -> bool:
        """Whether there is such a column."""

    def names(self) -> list[str]:
        """Every column, for a message."""

    def chunks(self, numbers: Collection[str], texts: Collection[str]) -> Iterator[tuple[int, Any]]:
        """How many events each chunk has, and these columns of it. Numbers are doubles, or lists of them."""


def open_events(file: InputFile) -> EventColumns:
    """The events of a CSV, of arrays, of the tree that `file.object` names, or of a ROOT file's only tree."""
    if file.kind == "json":
        from hepstat_cli.readers.events.arrays import ArrayEvents

        return ArrayEvents(file)
    return root_events(file) if file.kind == "root" else _Table(file)


def root_events(file: InputFile) -> "EventTree | DatasetEvents":
    """The tree or the RooDataSet that `file.object` names, or a file's only one."""
    from hepstat_cli.readers.root.objects import RootFile
    from hepstat_cli.readers.root.trees import EventTree

    root = RootFile(file)
    path, *others = [file.object] if file.object else root.require_trees()
    if others:
        cause = f"name one of its trees, as in {file.name}:{path}"
        raise UsageError(cause, f"they are {listed([path, *others])}", file.name)
    if root.is_dataset(path):
        from hepstat_cli.readers.roofit.plain_data import DatasetEvents

        return DatasetEvents(root, path)
    return EventTree(root, path)


class _Table:
    def __init__(self, file: InputFile) -> None:
        from hepstat_cli.readers.text.stream import TableStream

        self.where, self.weight = file.name, 1.0
        self.aliases: dict[str, str] = {}
        self._stream = TableStream(file)

    def _column(self, name: str) -> int | None:
        head = self._stream.head
        # Columns such as "m" and "M" can stand side by side.
        return head.header.index(name) if head.header.count(name) == 1 else head.find(name)

    def has(self, name: str) -> bool:
        return self._column(name) is not None

    def names(self) -> list[str]:
        return self._stream.head.header

    def chunks(self, numbers: Collection[str], texts: Collection[str]) -> Iterator[tuple[int, Any]]:
        places = {name: self._column(name) or 0 for name in (*numbers, *texts)}
        kinds = {place: str if name in texts else float for name, place in places.items()}
        for piece in self._stream.pieces(kinds or {0: str}):
            yield len(next(iter(piece.values()))), {name: piece[place] for name, place in places.items()}


# Events computed at once: few enough for every intermediate array to stay in the processor's cache.
_SLICE = 2**16


class SelectedEvents(Struct, frozen=True):
    """Selected entries: an array for each observable and for each weight, all of one length."""

    values: list[Array]
    weights: list[Array]


def read_events(
    source: EventColumns,
    observables: Sequence[Formula],
    cut: Formula | None = None,
    weights: Sequence[Formula] = (),
) -> Iterator[SelectedEvents]:
    """The entries that pass. Values can be infinite, but are never NaN; weights are finite.

    An observable with a list per event gives an entry for each element. An event that lacks the element
    which an observable picks, as in `Jet_pt[1]`, gives none.
    """
    formulas = [spelt_out(source, each) for each in (*observables, *weights, *([cut] if cut else []))]
    if lacking := missing_columns(source, formulas):
        close = get_close_matches(lacking[0], source.names(), 3)
        hint = f"did you mean {' or '.join(close)}?" if close else f"it has {listed(source.names())}"
        raise InputError(f"no branch or column {lacking[0]!r}", hint, source.where)
    for span, values in slices(source, formulas):
        with located(source.where):
            entries = _entries(span, values, formulas, len(observables), bool(cut), source.where)
        yield entries


def slices(source: EventColumns, formulas: Sequence[Formula]) -> Iterator[tuple[range, dict[str, Any]]]:
    """Some events at a time: their numbers, and a value for each name in these formulas without aliases."""
    tests = {name: sides for formula in formulas for name, sides in formula.text_tests.items()}
    origins = {name: _origin(source, name) for each in formulas for name in each.names if name not in tests}
    numbers, texts = [column for column, _ in origins.values()], [column for column, _ in tests.values()]
    if both := set(numbers) & set(texts):
        raise InputError(f"{min(both)!r} is used both as a number and as text", place=source.where)
    first = 0
    for count, chunk in source.chunks(dict.fromkeys(numbers), dict.fromkeys(texts)):
        # Each call of awkward is slow, so lists go whole, unless many formulas would each keep an array.
        step = count if len(formulas) < 16 and any(map(jagged.is_jagged, chunk.values())) else _SLICE
        for start in range(0, count, max(step, 1)):
            part = {name: column[start : start + step] for name, column in chunk.items()}
            with located(source.where):
                values = {name: jagged.as_type(part[at] == text, bool) for name, (at, text) in tests.items()}
                for name, (column, index) in origins.items():
                    with located(column):
                        values[name] = part[column] if index is None else jagged.element(part[column], index)
            yield range(first + start, first + min(start + step, count)), values
        first += count


def missing_columns(source: EventColumns, formulas: Sequence[Formula]) -> list[str]:
    """The columns that these formulas need and the events lack."""
    needed = [
        formula.text_tests[name][0] if name in formula.text_tests else _origin(source, name)[0]
        for formula in (spelt_out(source, each) for each in formulas)
        for name in formula.names
    ]
    return [name for name in dict.fromkeys(needed) if not source.has(name)]


def whole_weight(source: EventColumns, weight: Formula | None) -> Formula | None:
    """An event's weight times that of its tree."""
    if source.weight == 1:
        return weight
    return Formula(f"{source.weight} * ({weight.text if weight else 1})")


def in_columns(source: EventColumns, formula: Formula) -> Formula:
    """The formula without aliases, and with each column spelt as the source spells it."""
    names = source.names()
    spellings = {fold(name): quoted(name) for name in names}
    text = spelt_out(source, formula).substituted(
        lambda name: spellings.get(fold(name)) if name not in names and source.has(name) else None
    )
    return Formula(text)


def spelt_out(source: EventColumns, formula: Formula) -> Formula:
    """The formula without aliases. As in ROOT, a branch comes before an alias of its name."""
    texts = {name: f"({text})" for name, text in source.aliases.items() if not source.has(name)}
    for _ in range(len(texts) + 1):
        if (text := formula.substituted(texts.get)) == formula.text:
            return formula
        with located(source.where):
            formula = Formula(text)
    raise InputError(f"the aliases {listed(texts)} define one another", place=source.where)


def _origin(source: EventColumns, name: str) -> tuple[str, int | None]:
    """The column behind a name, and the element to pick from it."""
    return (name, None) if source.has(name) else split_index(name)


def _entries(
    span: range, values: Mapping[str, Any], formulas: list[Formula], leading: int, has_cut: bool, where: str
) -> SelectedEvents:
    """`formulas` are `leading` observables, then the weights, then any cut."""
    try:
        arrays = [formula(values) for formula in formulas]
        arrays = [each if jagged.is_jagged(each) else np.broadcast_to(each, len(span)) for each in arrays]
        if has_lists := any(map(jagged.is_jagged, arrays)):
            arrays = flattened(arrays, formulas, leading, has_cut, where)
    except ValueError:
        raise InputError("lists of different lengths, such as jets and muons, are combined") from None
    keep = truth(arrays.pop()) if has_cut else None
    for formula, array in zip(formulas[:leading], arrays, strict=False):
        if formula.picks_elements:
            keep = ~np.isnan(array) if keep is None else keep & ~np.isnan(array)
    kept = None if keep is None else np.flatnonzero(keep)
    arrays = arrays if kept is None else [array.take(kept) for array in arrays]
    for number, (formula, array) in enumerate(zip(formulas, arrays, strict=False)):
        is_weight = number >= leading
        if (faulty := ~np.isfinite(array) if is_weight else np.isnan(array)).any():
            place = int(faulty.argmax() if kept is None else kept[faulty.argmax()])
            event = "a selected event" if has_lists else f"event {span[place]}, counting from 0"
            what = f"the {'weight' if is_weight else 'observable'} {formula.text!r}"
            advice = f"leave such events out with {option('cut')}"
            raise InputError(f"{what} is empty or not a finite number in {event}", advice)
    return SelectedEvents(arrays[:leading], arrays[leading:])


def flattened(
    arrays: list[Any], formulas: list[Formula], leading: int, has_cut: bool, where: str
) -> list[Any]:
    """An entry for each element of the observables' lists."""
    import awkward as ak

    depth = max(array.ndim for array in arrays[:leading])
    if deeper := [each for each, array in zip(formulas, arrays, strict=True) if array.ndim > depth]:
        raise InputError(
            f"{deeper[0].text!r} has a list of values where the observable has one",
            "use any(…), all(…), sum(…), or an element such as [0]",
        )
    arrays = ak.broadcast_arrays(*arrays)
    passed = truth(arrays[-1]) if has_cut else ak.ones_like(arrays[0], dtype=bool)
    for _ in range(depth - 1):
        passed = ak.sum(passed, axis=-1)
    if np.any(passed > 1):
        cause = "some events give several entries, which the likelihood counts as independent"
        journal.warn("several-entries", f"{where}: {cause}")
    return [ak.to_numpy(ak.flatten(array, axis=None)) for array in arrays]
