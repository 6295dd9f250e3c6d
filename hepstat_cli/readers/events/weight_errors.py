"""The columns in which a file of sWeights carries their uncertainty, for each of some sources of error."""

from collections.abc import Iterable, Sequence
from itertools import count, takewhile

from hepstat_cli.errors import InputError
from hepstat_cli.readers.events.selection import EventColumns
from hepstat_cli.spec.parametric import WeightError
from hepstat_cli.syntax.formula import Formula, quoted


def shift_column(weight: str, source: int) -> str:
    """The column with the change of a weight for one standard deviation of a source."""
    return f"{weight}_shift{source}"


def influence_column(source: int) -> str:
    """The column that says how far each event moves a source."""
    return f"sweights_influence{source}"


class WeightErrorColumns:
    """What a fit reads beside its `weight`: `count` columns, which is 0 unless that holds an sWeight."""

    def __init__(self, files: Sequence[EventColumns], weight: Formula | None) -> None:
        self._by_file = {each.where: _formulas(each, weight) for each in files}
        self._sources = [name for own in self._by_file.values() for name in own]
        self.count = 2 * len(self._sources)

    def formulas(self, file: EventColumns) -> list[Formula]:
        """Those columns in one of the files. The sources of the other files leave it alone."""
        own = self._by_file[file.where]
        return [Formula(text) for name in self._sources for text in own.get(name, ("0", "0"))]

    def stored(self, columns: Iterable[bytes]) -> dict[str, WeightError] | None:
        """Those columns, or their sums in bins, as a model holds them."""
        each = iter(columns)
        return {name: WeightError(next(each), next(each)) for name in self._sources} or None


def _formulas(events: EventColumns, weight: Formula | None) -> dict[str, tuple[str, str]]:
    """By source: the shift of the `weight`, and its product with the influence."""
    used = [name for name in (weight.names if weight else ()) if events.has(shift_column(name, 1))]
    if weight is None or not used:
        return {}
    found, scale = {}, f" * {events.weight}"
    for source in takewhile(lambda k: events.has(shift_column(used[0], k)), count(1)):
        if not events.has(influence := influence_column(source)):
            cause = f"the errors of {used[0]} need the column {influence}"
            raise InputError(cause, "keep all that 'hepstat sweights' added", events.where)
        moved = {name: f"({quoted(name)} + {quoted(shift_column(name, source))})" for name in used}
        shift = f"(({weight.substituted(moved.get)}) - ({weight.text}))"
        found[f"{events.where}: {source}"] = (shift + scale, f"({weight.text}) * {influence}{scale}")
    return found
