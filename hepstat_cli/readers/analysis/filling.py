"""All the histograms that are wanted of one file, in one pass over it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.readers.analysis.entries import PlacedText, nearest
from hepstat_cli.readers.analysis.expressions import formula_of
from hepstat_cli.readers.analysis.records import Filled, Note
from hepstat_cli.readers.analysis.requests import Filling
from hepstat_cli.readers.events.fill import bin_numbers
from hepstat_cli.readers.events.selection import (
    EventColumns,
    flattened,
    missing_columns,
    open_events,
    slices,
    spelt_out,
)
from hepstat_cli.readers.files import InputFile
from hepstat_cli.syntax import jagged
from hepstat_cli.syntax.formula import Formula, quoted
from hepstat_cli.syntax.functions import truth

# The most events of one task. It is fixed, so that no sum depends on the number of workers.
PART = 2_000_000
_STORED = "a stored histogram is named as FILE:OBJECT"


def read_stored(file: InputFile, wanted: Sequence[tuple[PlacedText, Filling]]) -> list[Filled]:
    """The histograms at these paths in a ROOT file."""
    from hepstat_cli.readers.root.objects import TREE_CLASSES, RootFile

    with located(wanted[0][0].place):
        root, found = RootFile(file), []
    for path, filling in wanted:
        with located(path.place):
            if root.class_of(path) is None:
                raise InputError(f"no histogram {path[:200]!r}", nearest(path, root.classes), file.name)
            if root.class_of(path) in TREE_CLASSES:
                raise InputError(
                    f"{file.name}:{path} is a tree", "take it out of the path, and give it as Tree"
                )
            each = root.histogram(str(path))
        values = [0.0 if n in filling.hidden else value for n, value in enumerate(each.values)]
        notes: list[Note] = ["flow-bins"] * (each.has_flow and filling.squares)
        found.append(
            Filled(values, each.variances if filling.squares else None, each.axes, each.labels, notes)
        )
    return found


def fill_all(
    file: InputFile, place: str, tree: PlacedText | None, fillings: Sequence[Filling], part: int
) -> tuple[list[Filled], int]:
    """Histograms of one part of a tree, and its number of parts. `place` is where the file was named.

    Each expression is computed once, and each selection made once.
    """
    with located(tree.place if tree else place):
        source, parts = _events(file, tree, part)
    texts = dict.fromkeys(text for each in fillings for text in each.expressions.values())
    formulas = {text: _formula(source, text) for text in texts}
    sums = {each: np.zeros((1 + each.squares, len(each.edges) + 1)) for each in fillings}
    notes: dict[Filling, set[Note]] = {each: set() for each in fillings}
    by_weight: dict[PlacedText | None, list[tuple[Filling, Filling]]] = {}
    for each in sums:
        by_weight.setdefault(each.weight, []).append((each, replace(each, weight=None, squares=False)))
    for span, columns in slices(source, list(formulas.values())):
        events = _Slice(formulas, columns, len(span))
        for weight, own in by_weight.items():
            weights = None if weight is None else events.computed(weight)
            for filling, unweighted in own:
                selection, chosen = events.entries(unweighted, weight, weights)
                notes[filling] |= selection.notes
                # Added one by one, the sums do not depend on where the chunks end.
                with np.errstate(all="ignore"):
                    np.add.at(sums[filling][0], selection.bins, chosen)
                    if filling.squares:
                        np.add.at(sums[filling][1], selection.bins, chosen * chosen)
    return [_finished(each, sums[each], notes[each], source) for each in fillings], parts


def _events(file: InputFile, tree: PlacedText | None, part: int) -> tuple[EventColumns, int]:
    if file.kind != "root":
        return open_events(file), 1
    from hepstat_cli.readers.root.objects import TREE_CLASSES, RootFile
    from hepstat_cli.readers.root.trees import EventTree

    root = RootFile(file)
    if tree is None and len(root.trees) != 1:
        advice = f"give the sample a Tree: {listed(root.trees)}" if root.trees else _STORED
        raise InputError(f"{file.name} has {len(root.trees)} trees", advice)
    if tree is not None and root.class_of(tree) not in TREE_CLASSES:
        raise InputError(f"{file.name} has no tree {tree[:200]!r}", nearest(tree, root.trees) or _STORED)
    source = EventTree(root, root.trees[0] if tree is None else str(tree))
    count = len(source.events)
    parts = max(-(-count // PART), 1)
    source.events = range(count * part // parts, count * (part + 1) // parts)
    return source, parts


def _formula(source: EventColumns, text: PlacedText) -> Formula:
    with located(text.place):
        # As in uproot, the whole text can be a branch's name, whatever signs it holds.
        formula = Formula(quoted(str(text))) if source.has(text) else formula_of(text)
        for name in missing_columns(source, [formula]):
            raise InputError(f"{source.where} has no branch {name!r}", nearest(name, source.names()))
        return spelt_out(source, formula)


class _Selection(Struct, frozen=True):
    """The entries that fall in a bin: their rows, and their bins, counted from 1."""

    rows: Index
    bins: Index
    notes: set[Note]


class _Slice:
    """Some events, and the selections that have been made among them."""

    def __init__(self, formulas: dict[PlacedText, Formula], columns: dict[str, Any], count: int) -> None:
        self._formulas, self._columns, self._count = formulas, columns, count
        self._kept: dict[PlacedText, Any] = {}
        self._selections: dict[Filling, _Selection] = {}

    def computed(self, text: PlacedText) -> Any:
        """An expression's value in each event."""
        with _evaluating(text):
            values = self._formulas[text](self._columns)
        return values if jagged.is_jagged(values) else np.broadcast_to(values, self._count)

    def entries(self, unweighted: Filling, weight: PlacedText | None, weights: Any) -> tuple[_Selection, Any]:
        """The selected entries, and their weights."""
        if weight is not None and jagged.is_jagged(weights):
            return self._selected(unweighted, weight, weights)
        if (selection := self._selections.get(unweighted)) is None:
            among, rows = self._selected(
                unweighted, unweighted.expressions["variable"], np.arange(self._count)
            )
            selection = self._selections[unweighted] = replace(among, rows=rows)
        return selection, 1.0 if weight is None else weights.take(selection.rows)

    def _selected(self, filling: Filling, carried: PlacedText, values: Any) -> tuple[_Selection, Any]:
        """A selection, and `values` at its entries. A list for a variable gives an entry for each element."""
        texts = list(filling.expressions.values())
        self._kept |= {text: self.computed(text) for text in texts if text not in self._kept}
        arrays, notes = [self._kept[text] for text in texts], set[Note]()
        texts.insert(1, carried)
        arrays.insert(1, values)
        if any(map(jagged.is_jagged, arrays)):
            deepest = texts[int(np.argmax([each.ndim for each in arrays]))]
            with journal.keeping() as noted, _evaluating(deepest):
                arrays = flattened(arrays, [self._formulas[text] for text in texts], 1, len(texts) > 2, "")
            if noted.caveats and not filling.hidden:
                notes.add("several-entries")
        variable, values, *passes = arrays
        rows = np.flatnonzero(truth(passes[0])) if passes else np.arange(len(variable))
        if (is_nan := np.isnan(variable := variable.take(rows))).any():
            rows, variable = rows[~is_nan], variable[~is_nan]
            if not (self._formulas[texts[0]].picks_elements or filling.hidden):
                notes.add("nan-variable")
        bins, count = bin_numbers(variable, np.array(filling.edges)), len(filling.edges) - 1
        if filling.overflow:
            bins = bins.clip(1, count)
        is_filled = np.ones(count + 2, bool)
        is_filled[[0, -1, *(each + 1 for each in filling.hidden)]] = False
        kept = is_filled.take(bins)
        return _Selection(rows[kept], bins[kept], notes), values.take(rows[kept])


@contextmanager
def _evaluating(text: PlacedText) -> Iterator[None]:
    with located(text.place):
        try:
            yield
        except ValueError:
            raise InputError("lists of different lengths, such as jets and muons, are combined") from None


def _finished(filling: Filling, sums: Array, notes: set[Note], source: EventColumns) -> Filled:
    if filling.weight and not np.isfinite(sums).all():
        cause = f"it is not a finite number in a selected event of {source.where}"
        raise filling.weight.fault(cause, "leave such events out with a Filter")
    if source.weight != 1:
        notes.add("tree-weight")
    values, *squares = sums[:, 1:-1].tolist()
    return Filled(values, squares[0] if squares else None, (list(filling.edges),), None, sorted(notes))
