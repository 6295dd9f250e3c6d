"""The smoothing "353QH, twice" (Friedman, CERN School of Computing 1974), as in ROOT's TH1::SmoothArray."""

from statistics import median

import numpy as np

from hepstat_cli.numerics.arrays import Array


def smoothed_variation(varied: Array, nominal: Array) -> Array:
    """A variation with its ratio to the nominal smoothed, and its total kept. Empty bins are passed over."""
    filled, result = nominal != 0, varied.copy()
    if filled.sum() < 3:
        return result
    ratio = varied[filled] / nominal[filled]
    smooth = _smoothed_once(ratio)
    smooth += _smoothed_once(ratio - smooth)
    smooth = (smooth if ratio.min() < 0 else np.maximum(smooth, 0)) * nominal[filled]
    if smooth.sum():
        result[filled] = smooth * varied[filled].sum() / smooth.sum()
    return result


def _smoothed_once(values: Array) -> Array:
    """Running medians of 3, 5 and 3, Quadratic interpolation of flat tops, and Hanning's running mean."""
    z = _running_medians(values.tolist(), 1)
    z[0] = median([3 * z[1] - 2 * z[2], z[0], z[1]])
    z[-1] = median([3 * z[-2] - 2 * z[-3], z[-1], z[-2]])
    z = _running_medians(_running_medians(z, 2), 1)
    y = np.array(z)
    for i in range(2, len(z) - 2):
        left, right = z[i - 2] - z[i], z[i + 2] - z[i]
        if z[i - 1] == z[i] == z[i + 1] and left * right > 0:
            step = -1 if abs(right) > abs(left) else 1
            far, near = z[i - 2 * step], z[i + 2 * step]
            y[i], y[i + step] = z[i] / 0.75 - far / 2 + near / 6, z[i] + (near - far) / 2
    y[1:-1] = 0.25 * y[:-2] + 0.5 * y[1:-1] + 0.25 * y[2:]
    return y


def _running_medians(values: list[float], reach: int) -> list[float]:
    """Towards the ends the window shrinks, so that it stays centred."""
    reaches = (min(reach, i, len(values) - 1 - i) for i in range(len(values)))
    return [median(values[i - each : i + each + 1]) for i, each in enumerate(reaches)]
