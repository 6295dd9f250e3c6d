"""The outcome of a batch of fits."""

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from hepstat_cli.numerics.arrays import Array, Index, Mask

# A fit that loses to another needs only this share of their difference as its tolerance.
_OF_LEAD = 1e-3
# It has lost too if so many rounds like its last would not close a difference of less than `_STUCK`.
_PATIENCE, _STUCK = 10, 20.0


class Goal(Struct, frozen=True):
    """When fits are done. One that stays above its `ceiling` (n,) in −ln L is of no further use."""

    tolerance: float
    ceiling: Array | None = None

    def at(self, rows: Index, nll: Array) -> Array | float:
        """The predicted fall within which some rows have converged, where −ln L is `nll`."""
        if self.ceiling is None:
            return self.tolerance
        return np.fmax(self.tolerance, _OF_LEAD * (nll - self.ceiling[rows]))

    def is_lost(self, rows: Index, before: Array, after: Array) -> Mask:
        """Which rows are hopeless, after a round of exact steps. One that is far behind may just be stuck."""
        if self.ceiling is None:
            return np.zeros(len(rows), dtype=bool)
        behind = after - self.ceiling[rows]
        lost: Mask = (_PATIENCE * (before - after) < behind) & (behind < _STUCK) & (after < before)
        return lost


class Minima(Struct, frozen=True):
    """Where each row stopped. Unless `converged`, its numbers mean nothing."""

    x: Array
    nll: Array
    # Along a held parameter, this is the slope of its profile.
    gradient: Array
    converged: Mask

    @classmethod
    def joined(cls, parts: list["Minima"]) -> "Minima":
        """The rows of all `parts`."""
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))

    def take(self, rows: Index) -> "Minima":
        """Some rows."""
        return Minima(self.x[rows], self.nll[rows], self.gradient[rows], self.converged[rows])

    def replace(self, rows: Index, other: "Minima") -> None:
        """Overwrite some rows with those of `other`, in place."""
        self.x[rows], self.nll[rows] = other.x, other.nll
        self.gradient[rows], self.converged[rows] = other.gradient, other.converged
