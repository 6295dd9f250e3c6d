"""Discrete profiling (Dauncey, Kenzie, Wardle and Davies, JINST 10 (2015) P04015).

An envelope has a parameter whose whole value chooses one of its members. Newton steps leave that fixed, and
`minimise` tries each value within its bounds. −2 ln L gains 1 for each free parameter of the chosen member,
unless the envelope has penalties of its own.
"""

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.numerics.arrays import Array, Index, Mask

# In −ln L: the paper's "approximate p-value" correction, which CMS uses.
_PER_PARAMETER = 0.5


class Envelope(Struct, frozen=True):
    """`index` is the number of its parameter. `own` has, for each member, those that its shape depends on."""

    index: int
    labels: list[str]
    own: list[Index]
    penalties: list[float] = []

    def members(self, parameters: Parameters) -> range:
        """Those that a fit may choose."""
        return range(int(parameters.lower[self.index]), int(parameters.upper[self.index]) + 1)

    def chosen(self, x: Array) -> Index:
        """The member at each of the points `x`."""
        return np.asarray(np.rint(x[..., self.index]), dtype=np.intp)


class Envelopes:
    """Those of a likelihood. `elsewhere` marks the parameters that are in use whatever is chosen."""

    def __init__(self, each: list[Envelope], elsewhere: Mask) -> None:
        self.each, self._uses = each, []
        for envelope in each:
            self._uses.append(np.array([np.isin(np.arange(len(elsewhere)), own) for own in envelope.own]))
        self.optional: Mask = np.concatenate(self._uses).any(axis=0) & ~elsewhere
        counted = [uses.any(axis=0) for e, uses in zip(each, self._uses, strict=True) if not e.penalties]
        self._counted = self.optional & np.any(counted, axis=0)

    def idle(self, x: Array) -> Mask:
        """The parameters that do nothing at the points `x`, since their members are not chosen."""
        return self.optional & ~self._in_use(x)

    def penalty(self, x: Array, fixed: Mask) -> Array:
        """What −ln L gains at the points `x`."""
        own = sum(np.take(each.penalties, each.chosen(x)) for each in self.each if each.penalties)
        return np.asarray(own + _PER_PARAMETER * (self._counted & ~fixed & self._in_use(x)).sum(axis=-1))

    def _in_use(self, x: Array) -> Mask:
        pairs = zip(self.each, self._uses, strict=True)
        return np.asarray(np.any([uses[envelope.chosen(x)] for envelope, uses in pairs], axis=0))
