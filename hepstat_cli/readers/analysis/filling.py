"""All the histograms that are wanted of one file, in one pass over it."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.errors import InputError, located
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.readers.analysis.entries import Text, nearest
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


def read_stored(file: InputFile, wanted: Sequence[tuple[Text, Filling]]) -> list[Filled]:
    """The histograms at these paths in a ROOT file."""
    from hepstat_cli.readers.root.objects import RootFile

    with located(wanted[0][0].place):
        root, found = RootFile(file), []
    for path, filling in wanted:
        with located(path.place):
            if root.class_of(path) is None:
                raise InputError(f"no histogram {path[:200]!r}", nearest(path, root.classes), file.name)
            each = root.histogram(str(path))
        values = [0.0 if n in filling.hidden else value for n, value in enumerate(each.values)]
        notes: list[Note] = ["flow-bins"] * (each.has_flow and filling.squares)
        found.append(
            Filled(values, each.variances if filling.squares else None, each.axes, each.labels, notes)
        )
    return found


def fill_all(file: InputFile, tree: Text | None, fillings: Sequence[Filling]) -> list[Filled]:
    """Histograms of a tree's events. Each expression is computed once, and each selection made once."""
    source = _events(file, tree)
    texts = dict.fromkeys(text for each in fillings for text in each.expressions.values())
    formulas = {text: _formula(source, text) for text in texts}
    sums = [np.zeros((1 + each.squares, len(each.edges) + 1)) for each in fillings]
    notes: list[set[Note]] = [{"tree-weight"} if source.weight != 1 else set() for _ in fillings]
    for span, columns in slices(source, list(formulas.values())):
        computed = cache(partial(_computed, formulas, columns, len(span)))
        selections: dict[object, _Selection] = {}
        for filling, own, noted in zip(fillings, sums, notes, strict=True):
            arrays = {name: computed(text) for name, text in filling.expressions.items()}
            key: object = filling.variable, filling.filter, filling.edges, filling.overflow, filling.hidden
            if any(map(jagged.is_jagged, arrays.values())):
                arrays, key = _entries(arrays, filling, formulas, noted), filling
            if (chosen := selections.get(key)) is None:
                picks = formulas[filling.expressions["variable"]].picks_elements
                chosen = selections[key] = _selected(arrays["variable"], arrays.get("filter"), filling, picks)
            if chosen.has_nan:
                noted.add("nan-variable")
            weights = arrays["weight"].take(chosen.rows) if filling.weight is not None else 1.0
            # Added one by one, the sums do not depend on where the chunks end.
            with np.errstate(all="ignore"):
                np.add.at(own[0], chosen.bins, weights)
                if filling.squares:
                    np.add.at(own[1], chosen.bins, weights * weights)
    return [_finished(*each, source.where) for each in zip(fillings, sums, notes, strict=True)]


def _events(file: InputFile, tree: Text | None) -> EventColumns:
    if tree is not None and file.kind == "root":
        from hepstat_cli.readers.root.objects import TREE_CLASSES, RootFile

        if (root := RootFile(file)).class_of(tree) not in TREE_CLASSES:
            raise tree.fault(f"{file.name} has no tree {tree[:200]!r}", nearest(tree, root.trees))
        file.object = str(tree)
    return open_events(file)


def _formula(source: EventColumns, text: Text) -> Formula:
    with located(text.place):
        # As in uproot, the whole text can be a branch's name, whatever signs it holds.
        formula = Formula(quoted(str(text))) if source.has(text) else formula_of(text)
        for name in missing_columns(source, [formula]):
            raise InputError(f"{source.where} has no branch {name!r}", nearest(name, source.names()))
        return spelt_out(source, formula)


def _computed(formulas: dict[Text, Formula], columns: dict[str, Any], count: int, text: Text) -> Any:
    with located(text.place):
        try:
            values = formulas[text](columns)
        except ValueError:
            raise InputError("lists of different lengths, such as jets and muons, are combined") from None
    return values if jagged.is_jagged(values) else np.broadcast_to(values, count)


def _entries(
    arrays: dict[str, Any], filling: Filling, formulas: dict[Text, Formula], noted: set[Note]
) -> dict[str, Any]:
    """An entry for each element of the variable's lists."""
    texts = filling.expressions
    order = sorted(arrays, key=["variable", "weight", "filter"].index)
    deepest = texts[max(order, key=lambda name: arrays[name].ndim)]
    with journal.keeping() as notes, located(deepest.place):
        try:
            parts = [arrays[name] for name in order], [formulas[texts[name]] for name in order]
            flat = flattened(*parts, 1, "filter" in arrays, "")
        except ValueError:
            raise InputError("lists of different lengths, such as jets and muons, are combined") from None
    if notes.caveats:
        noted.add("several-entries")
    return dict(zip(order, flat, strict=True))


class _Selection(Struct, frozen=True):
    """The entries that fall in a bin, and their bins, counted from 1."""

    rows: Index
    bins: Index
    has_nan: bool


def _selected(variable: Array, passes: Array | None, filling: Filling, picks_elements: bool) -> _Selection:
    rows = np.arange(len(variable)) if passes is None else np.flatnonzero(truth(passes))
    values, count = variable.take(rows), len(filling.edges) - 1
    if has_nan := bool((is_nan := np.isnan(values)).any()):
        rows, values = rows[~is_nan], values[~is_nan]
    bins = bin_numbers(values, np.array(filling.edges))
    if filling.overflow:
        bins = bins.clip(1, count)
    is_kept = np.ones(count + 2, bool)
    is_kept[[0, -1, *(each + 1 for each in filling.hidden)]] = False
    kept = is_kept.take(bins)
    return _Selection(rows[kept], bins[kept], has_nan and not picks_elements and not filling.hidden)


def _finished(filling: Filling, sums: Array, notes: set[Note], where: str) -> Filled:
    values, *squares = sums[:, 1:-1].tolist()
    if filling.weight and not all(map(math.isfinite, sums.ravel())):
        cause = f"it is not a finite number in a selected event of {where}"
        raise filling.weight.fault(cause, "leave such events out with a Filter")
    return Filled(values, squares[0] if squares else None, (list(filling.edges),), None, sorted(notes))
