"""A value in an HS3 file, which knows its path and checks its own type."""

import json
import math
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.numerics.arrays import Array


class Hs3Entry:
    """A JSON value, at a path such as `distributions[2].samples[0]`. A key that is null is absent."""

    def __init__(self, value: Any, path: str = "") -> None:
        self.value, self.path = value, path

    def fault(self, cause: str, advice: str = "") -> InputError:
        """An error at this place."""
        return InputError(cause, advice, self.path)

    def __contains__(self, key: str) -> bool:
        return (self.value if type(self.value) is dict else self._of(dict, "an object")).get(key) is not None

    def __getitem__(self, key: str) -> "Hs3Entry":
        if (
            value := (self.value if type(self.value) is dict else self._of(dict, "an object")).get(key)
        ) is None:
            raise self.fault(f"{key!r} is missing")
        return Hs3Entry(value, f"{self.path}.{key}" if self.path else key)

    def get(self, key: str, default: Any = None) -> "Hs3Entry":
        """A key's value, or else the default."""
        if key in self:
            return Hs3Entry(self.value[key], self._path_of(key))
        return default if isinstance(default, Hs3Entry) else Hs3Entry(default, self._path_of(key))

    def first(self, *keys: str) -> "Hs3Entry":
        """The value under the first of a key's spellings that is there."""
        return self[next((key for key in keys if key in self), keys[0])]

    def names(self) -> list[str]:
        """The keys of an object."""
        return list(self._of(dict, "an object"))

    def items(self, count: int | None = None) -> list["Hs3Entry"]:
        """The items of a list."""
        return [Hs3Entry(each, f"{self.path}[{number}]") for number, each in enumerate(self._list(count))]

    def each(self, key: str) -> list["Hs3Entry"]:
        """The items of a list that may be absent."""
        return self.get(key, []).items()

    def by_name(self, key: str) -> dict[str, "Hs3Entry"]:
        """The objects in a list, by their names."""
        found: dict[str, Hs3Entry] = {}
        for each in self.each(key):
            if (other := found.setdefault(each.name, each)).value != each.value:
                raise each.fault(f"{other.path} has the name {each.name!r} too")
        return found

    @property
    def name(self) -> str:
        """The name of an object."""
        return self["name"].text()

    def text(self) -> str:
        """A string, which is not empty."""
        if not (text := str(self._of(str, "a string"))):
            raise self.fault("it is empty")
        return text

    def texts(self) -> list[str]:
        """A list of strings, or one alone."""
        return [self.text()] if isinstance(self.value, str) else [each.text() for each in self.items()]

    def flag(self) -> bool:
        """A boolean, which old versions of ROOT write as 0 or 1."""
        if self.value not in (True, False):
            raise self._mistyped("true or false")
        return bool(self.value)

    def number(self) -> float:
        """A finite number."""
        if type(self.value) not in (int, float) or not abs(self.value) < 1.7e308:
            raise self._mistyped("a finite number")
        return float(self.value)

    def whole(self, least: int, most: float = math.inf) -> int:
        """A whole number within limits."""
        if self.number() % 1 or not least <= self.value <= most:
            raise self._mistyped(f"a whole number from {least}" + (f" to {most}" if most < math.inf else ""))
        return int(self.value)

    def numbers(self, count: int | None = None) -> Array:
        """A list of finite numbers."""
        values = self._list(count)
        if not set(map(type, values)) <= {int, float} or not sum(map(abs, values)) < 1e308:
            values = [each.number() for each in self.items()]
        return np.array(values, dtype=float)

    def rows(self, width: int) -> Array:
        """A list of lists of `width` finite numbers."""
        values = self._list(None)
        if all(type(row) is list and len(row) == width for row in values):
            try:
                return (
                    Hs3Entry([each for row in values for each in row]).numbers().reshape(len(values), width)
                )
            except InputError:
                pass  # Row by row, the fault gets its place.
        return np.array([each.numbers(width) for each in self.items()])

    def _path_of(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def _list(self, count: int | None) -> list[Any]:
        values: list[Any] = self._of(list, "a list")
        if count is not None and len(values) != count:
            raise self.fault(f"it has {len(values)} entries, but needs {count}")
        return values

    def _of(self, kind: type, wanted: str) -> Any:
        if not isinstance(self.value, kind):
            raise self._mistyped(wanted)
        return self.value

    def _mistyped(self, wanted: str) -> InputError:
        kinds: dict[type, str] = {dict: "an object", list: "a list"}
        found = kinds.get(type(self.value)) or json.dumps(self.value)[:40]
        return self.fault(f"it must be {wanted}, not {found}")
