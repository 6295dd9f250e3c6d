"""Measurements to be averaged, with their errors by source."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct

from hepstat_cli.numerics.arrays import Array, Mask

# The observable of measurements that name none.
ONLY_OBSERVABLE = "value"


class Error(Struct, frozen=True, gc=False):
    """One measurement's error from one source. `sign` is −1 if it falls as the source rises."""

    plus: float
    minus: float
    sign: float = 1.0
    # The sizes are fractions of the true value.
    relative: bool = False


class ErrorSource(Struct, frozen=True):
    """One source's errors, as arrays over the measurements.

    `correlation` is one number for every pair, a matrix, or `None` while it has not been stated.
    `origin` is the file that a matrix came from.
    """

    name: str
    plus: Array
    minus: Array
    sign: Array
    relative: Mask
    correlation: float | Array | None = None
    origin: str = ""

    @classmethod
    def of(cls, name: str, errors: list[Error]) -> "ErrorSource":
        """From an error for each measurement."""
        plus, minus, sign, relative = np.array([(e.plus, e.minus, e.sign, e.relative) for e in errors]).T
        return cls(name, plus, minus, sign, relative.astype(bool))

    @classmethod
    def symmetric(cls, name: str, shifts: Array) -> "ErrorSource":
        """From signed, absolute shifts."""
        size = np.abs(shifts)
        return cls(name, size, size, np.where(shifts < 0, -1.0, 1.0), np.zeros(len(size), dtype=bool))

    @property
    def present(self) -> Mask:
        """The measurements that have this source."""
        return np.logical_or(self.plus, self.minus)

    def correlation_matrix(self) -> Array:
        """Between the measurements. One that has not been stated counts as zero."""
        if isinstance(self.correlation, np.ndarray):
            return self.correlation
        return np.where(np.eye(len(self.sign), dtype=bool), 1.0, self.correlation or 0.0)

    def sizes(self, scale: Array) -> tuple[Array, Array]:
        """`plus` and `minus` in absolute terms, with relative ones taken of `scale`."""
        factor = np.where(self.relative, np.abs(scale), 1.0)
        return self.plus * factor, self.minus * factor

    def mean_size(self, scale: Array) -> Array:
        """The mean of the two sides, in absolute terms."""
        plus, minus = self.sizes(scale)
        return 0.5 * (plus + minus)


class Measurements(Struct, frozen=True):
    """`names`, `observables` and `values` have an entry for each measurement."""

    names: list[str]
    observables: list[str]
    values: Array
    sources: list[ErrorSource]
    # By the measurement's number, if it was typed: the decimals of its value, and the most of its errors.
    decimals: dict[int, tuple[int, int]] = {}

    def only(self, names: Collection[str]) -> "Measurements":
        """The measurements of these names."""
        return self.of_rows([number for number, name in enumerate(self.names) if name in names])

    def of_rows(self, rows: list[int]) -> "Measurements":
        """The measurements of these numbers."""
        sources = []
        for each in self.sources:
            rho = each.correlation
            rho = rho[np.ix_(rows, rows)] if isinstance(rho, np.ndarray) else rho
            columns = each.plus[rows], each.minus[rows], each.sign[rows], each.relative[rows]
            sources.append(ErrorSource(each.name, *columns, rho, each.origin))
        kept, observables = ([labels[row] for row in rows] for labels in (self.names, self.observables))
        decimals = {new: self.decimals[old] for new, old in enumerate(rows) if old in self.decimals}
        return Measurements(kept, observables, self.values[rows], sources, decimals)

    @classmethod
    def joined(cls, parts: list["Measurements"]) -> "Measurements":
        """One after another. Sources of one name, in any letter case, become one."""
        if len(parts) == 1:
            return parts[0]
        total, start = sum(len(part.names) for part in parts), 0
        sources: dict[str, ErrorSource] = {}
        decimals: dict[int, tuple[int, int]] = {}
        for part in parts:
            decimals |= {start + row: each for row, each in part.decimals.items()}
            rows = slice(start, start := start + len(part.names))
            for source in part.sources:
                if (key := source.name.casefold()) not in sources:
                    blank = np.zeros(total), np.zeros(total), np.ones(total), np.zeros(total, dtype=bool)
                    sources[key] = ErrorSource(source.name, *blank, source.correlation)
                whole = sources[key]
                whole.plus[rows], whole.minus[rows] = source.plus, source.minus
                whole.sign[rows], whole.relative[rows] = source.sign, source.relative
        names = [name for part in parts for name in part.names]
        observables = [name for part in parts for name in part.observables]
        values = np.concatenate([part.values for part in parts])
        return cls(names, observables, values, list(sources.values()), decimals)
