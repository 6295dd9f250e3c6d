"""Smoothing noisy shape variations.

The ratio of a variation to its nominal is fitted by local linear regression with a Gaussian kernel: at each
bin i, a straight line with the weights n_j·exp(−(j − i)²/2w²), for n_j effective events in bin j.
The width w is chosen by leave-one-out cross-validation, so a ratio without noise stays as it is.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.editing.parts import map_samples, variance_of
from hepstat_cli.editing.variations import named_systematics
from hepstat_cli.errors import UsageError
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.spec.workspace import Channel, HistoSys, Sample, Workspace

MAX_BINS = 2000
FEWEST_BINS = 4
# In bins. Where the narrowest kernel predicts best, there is structure and not noise.
_NARROWEST = 0.5


def smooth(workspace: Workspace, patterns: Sequence[str]) -> Workspace:
    """With the shape variations of some systematics smoothed. Each keeps its total."""
    names = named_systematics(workspace, patterns)
    return map_samples(workspace, lambda channel, s: _smoothed(channel, s, names), ("smooth", names))


def _smoothed(channel: Channel, sample: Sample, names: Collection[str]) -> Sample:
    shapes = [each for each in sample.modifiers if isinstance(each, HistoSys) and each.name in names]
    nominal = np.array(sample.data)
    filled = np.flatnonzero(nominal > 0)
    if not shapes or len(filled) < FEWEST_BINS:
        return sample
    if channel.labels and not channel.edges:
        journal.warn("not-smoothed", f"channel {channel.name!r} is not smoothed: its bins lie on no one axis")
        return sample
    if channel.bins > MAX_BINS:
        raise UsageError(f"channel {channel.name!r} has more than the {MAX_BINS} bins that can be smoothed")
    templates = np.array([side for each in shapes for side in each.templates], float)
    ratios = templates[:, filled] / nominal[filled]
    fitted = _best_fits(filled.astype(float), _precision(sample)[filled], ratios)
    # Moving the whole ratio restores the total, and cannot change its form.
    fitted += ((ratios - fitted) @ nominal[filled] / nominal[filled].sum())[:, None]
    fitted = np.maximum(fitted, np.minimum(ratios, 0)) * nominal[filled]
    totals, wanted = fitted.sum(axis=1), templates[:, filled].sum(axis=1)
    fitted *= np.divide(wanted, totals, out=np.ones_like(totals), where=totals * wanted > 0)[:, None]
    is_changed = ~np.isclose(fitted, templates[:, filled], rtol=1e-12, atol=0).all(axis=1, keepdims=True)
    templates[:, filled] = np.where(is_changed, fitted, templates[:, filled])
    pairs = templates.reshape(len(shapes), 2, -1).tolist()
    new = {id(each): each.treated(*pair) for each, pair in zip(shapes, pairs, strict=True)}
    return replace(sample, modifiers=[new.get(id(each), each) for each in sample.modifiers])


def _precision(sample: Sample) -> Array:
    """Each bin's effective number of events, or its yield, if the sample lacks errors."""
    nominal = np.array(sample.data)
    variance = np.array(variance_of(sample))
    is_known = (variance > 0) | (nominal <= 0)
    return np.square(nominal) / np.where(variance > 0, variance, 1) if is_known.all() else nominal


def _best_fits(positions: Array, weights: Array, ratios: Array) -> Array:
    best, least = ratios.copy(), np.full(len(ratios), np.inf)
    # The width doubles until the kernel is flat over all the bins.
    for number in range(math.ceil(math.log2(4 * (positions[-1] - positions[0]) / _NARROWEST))):
        smoother, predictor = _local_lines(positions, weights / weights.max(), _NARROWEST * 2**number)
        error = np.square(ratios - ratios @ predictor.T) @ weights
        better = error < least
        least[better] = error[better]
        if number:
            best[better] = ratios[better] @ smoother.T
    return best


def _local_lines(positions: Array, weights: Array, width: float) -> tuple[Array, Array]:
    """The matrices that give each bin's fitted value from all bins, and from all the others."""
    offset = positions - positions[:, None]
    # The floor lets a bin with no close neighbour be predicted by far ones.
    kernel = np.maximum(np.exp(-0.5 * np.square(offset / width)), 1e-12) * weights
    matrices = []
    for share in (kernel, np.where(offset == 0, 0, kernel)):
        share = share / share.sum(axis=1, keepdims=True)
        mean = (share * offset).sum(axis=1, keepdims=True)
        spread = (share * np.square(offset - mean)).sum(axis=1, keepdims=True)
        matrices.append(share * (1 - mean * (offset - mean) / np.maximum(spread, 1e-30)))
    return matrices[0], matrices[1]
