"""A histogram as the cache holds it."""

from typing import Literal

from msgspec import Struct

from hepstat_cli.readers.histogram import Axes, total

# A cached histogram gives the same warnings as a fresh one.
Note = Literal["flow-bins", "nan-variable", "several-entries", "tree-weight"]
WARNINGS: dict[Note, str] = {
    "flow-bins": "entries below the first bin or above the last are left out",
    "nan-variable": "selected events whose Variable is not a number are left out",
    "several-entries": "some events give several entries, which the likelihood counts as independent",
    "tree-weight": "the weight that a tree holds for all its events is not applied; put it in Weight",
}


class Filled(Struct, frozen=True, array_like=True, gc=False):
    """One file's share of a histogram, without flow bins."""

    values: list[float]
    variances: list[float] | None
    axes: Axes
    labels: list[str] | None
    notes: list[Note]

    def plus(self, other: "Filled") -> "Filled":
        """With the share of more events."""
        variances = self.variances and other.variances and total([self.variances, other.variances])
        notes = sorted({*self.notes, *other.notes})
        return Filled(total([self.values, other.values]), variances, self.axes, self.labels, notes)
