"""The polynomial of HistFactory's code4 (Cranmer et al., CERN-OPEN-2012-016)."""

import numpy as np

from hepstat_cli.numerics.arrays import Array

_POWERS = np.arange(1, 7)
# Value, slope and curvature of α…α⁶ at +1, then at −1.
_AT_ENDS = np.array([_POWERS**0, _POWERS, _POWERS * (_POWERS - 1)], dtype=float)
_FROM_ENDS = np.linalg.inv(np.vstack([_AT_ENDS, _AT_ENDS * (-1.0) ** (_POWERS - np.arange(3)[:, None])]))


def joining_sextic(hi: Array, lo: Array) -> Array:
    """The coefficients (7, …) of the one that is 1 at 0, and meets hi^α and lo^−α smoothly at ±1."""
    up, down = np.log(hi), np.log(lo)
    ends = np.array([hi - 1, hi * up, hi * up**2, lo - 1, -lo * down, lo * down**2])
    return np.concatenate([np.ones_like(ends[:1]), np.tensordot(_FROM_ENDS, ends, 1)])
