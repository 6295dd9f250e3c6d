"""RooFit's datasets apart from any model: a RooDataSet as events, and a RooDataHist as a histogram."""

from collections.abc import Callable, Collection, Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.readers.histogram import Histogram, span
from hepstat_cli.readers.roofit.graph import RooCategory, RooDataset
from hepstat_cli.readers.roofit.stored import read_dataset, read_workspace
from hepstat_cli.readers.root.objects import RootFile

# The column of a dataset's own weights, which always apply.
_OWN_WEIGHT = "weight_in_RooDataSet"


def dataset_at(root: RootFile, path: str) -> RooDataset:
    """The one under a key of its own, or at WORKSPACE:DATASET."""
    if root.class_of(path) is not None:
        return read_dataset(root, path)
    holder, _, name = path.partition(":")
    if name not in (datasets := read_workspace(root, holder).datasets):
        raise InputError(
            f"no dataset {name!r}", f"there are {listed(datasets) or 'none'}", f"{root.name}:{holder}"
        )
    return datasets[name]


def histogram_at(root: RootFile, path: str) -> Histogram:
    """A RooDataHist. The states of a category label its bins."""
    data, where = dataset_at(root, path), f"{root.name}:{path}"
    if not data.is_binned or data.weights is None:
        advice = f"fill one from its events with {option('observable')} and {option('bins')}"
        raise InputError(f"{where} is a RooDataSet, not a histogram", advice)
    if not np.isfinite(data.weights).all():
        raise InputError(f"{where}, bin {np.argmin(np.isfinite(data.weights))}: not a finite number")
    axes: list[Any] = [
        list(each.states) if isinstance(each, RooCategory) else each.binning.edges().tolist()
        for each in data.variables.values()
    ]
    values, squares = data.weights.tolist(), None if data.sumw2 is None else np.abs(data.sumw2).tolist()
    if not any(isinstance(each, RooCategory) for each in data.variables.values()):
        return Histogram(where, values, squares, tuple(axes), lacks_sumw2=squares is None, file=root.name)
    names = [
        axis if isinstance(each, RooCategory) else [span(*ends) for ends in pairwise(axis)]
        for each, axis in zip(data.variables.values(), axes, strict=True)
    ]
    labels = list(map(" × ".join, product(*names)))
    return Histogram(where, values, squares, (), labels, lacks_sumw2=squares is None, file=root.name)


class DatasetEvents:
    """A RooDataSet as `EventColumns`. A category is its index as a number, and its label as text."""

    def __init__(self, root: RootFile, path: str) -> None:
        self.where, self._data = f"{root.name}:{path}", dataset_at(root, path)
        if self._data.is_binned:
            raise InputError(f"{self.where} is a RooDataHist, but {option('observable')} needs events")
        weights = self._data.weights
        self._columns = self._data.columns | ({} if weights is None else {_OWN_WEIGHT: weights})
        self.weight: float | str = 1.0 if weights is None else _OWN_WEIGHT
        self.aliases: dict[str, str] = {}

    def has(self, name: str) -> bool:
        return name in self._columns

    def names(self) -> list[str]:
        return list(self._data.columns)

    def chunks(self, numbers: Collection[str], texts: Collection[str]) -> Iterator[tuple[int, Any]]:
        columns: dict[str, Any] = {name: self._columns[name] for name in numbers}
        for name in texts:
            if not isinstance(category := self._data.variables.get(name), RooCategory):
                raise InputError(f"{name!r} holds numbers, not text to compare", place=self.where)
            labels = {index: label for label, index in category.states.items()}
            columns[name] = np.array([labels.get(each, "") for each in self._columns[name].tolist()], str)
        yield self._data.rows, columns

    def whole_branches(self, rows: Index, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
        return {name: column[rows] for name, column in self._columns.items() if is_wanted(name)}
