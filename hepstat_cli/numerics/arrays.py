"""Array types, and points that differ in one parameter."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]


def with_value(x: Array, index: int, value: float | Array) -> Array:
    """A copy of the points `x`, (P,) or (n, P), with one parameter set. A column (n, 1) gives n points."""
    return np.where(np.arange(x.shape[-1]) == index, value, x)


def with_spare_column(array: Array) -> Array:
    """With a last column of zeros, for the index −1 of padding to read and write."""
    return np.concatenate([array, np.zeros((len(array), 1))], axis=1)
