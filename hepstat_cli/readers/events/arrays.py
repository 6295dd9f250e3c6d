"""Events as a list or an array for each column: a dict in Python, or a JSON object."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError, listed
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.text.json_table import strict_json


class ArrayEvents:
    """Such columns as `EventColumns`. `None` is an empty cell."""

    def __init__(self, file: InputFile) -> None:
        self.where, self.weight = file.name, 1.0
        self.aliases: dict[str, str] = {}
        columns = strict_json(file) if file.mapping is None else file.mapping
        if not isinstance(columns, dict) or not columns:
            raise InputError('events look like {"mass": [91.2, 88.4], "charge": [1, -1]}', place=file.name)
        self._columns = {str(name): self._array(name, values) for name, values in columns.items()}
        if len({len(each) for each in self._columns.values()}) > 1:
            lengths = listed(f"{name} has {len(each)}" for name, each in self._columns.items())
            raise InputError(f"the columns differ in length: {lengths}", place=file.name)

    def _array(self, name: str, values: Any) -> Any:
        try:
            # Masked entries become None.
            array = np.asarray(values.tolist() if hasattr(values, "filled") else values)
        except ValueError:
            array = None
        if array is None or array.ndim != 1:
            raise InputError(f"{name!r} is not a list with one value for each event", place=self.where)
        if array.dtype.kind in "biuf":
            return array
        cells = array.tolist()
        if any(isinstance(each, str) for each in cells):
            return np.array(["" if each is None else str(each) for each in cells], dtype=object)
        try:
            return np.array(cells, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name!r} holds neither numbers nor text", place=self.where) from None

    def has(self, name: str) -> bool:
        return name in self._columns

    def names(self) -> list[str]:
        return list(self._columns)

    def chunks(self, numbers: Collection[str], texts: Collection[str]) -> Iterator[tuple[int, Any]]:
        columns = {name: self._numbers(name) for name in numbers}
        for name in texts:
            if self._columns[name].dtype != object:
                raise InputError(f"{name!r} holds numbers, not text to compare", place=self.where)
            columns[name] = self._columns[name]
        yield len(next(iter(self._columns.values()))), columns

    def _numbers(self, name: str) -> Any:
        try:
            return self._columns[name].astype(float)
        except ValueError:
            raise InputError(f"{name!r} holds something other than numbers", place=self.where) from None

    def whole_branches(self, rows: Index, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
        return {name: column[rows] for name, column in self._columns.items() if is_wanted(name)}
