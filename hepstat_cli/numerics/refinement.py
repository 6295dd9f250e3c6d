"""Contours of −2Δln L, on a grid that is refined only where they need it.

Contours are drawn straight through a cell, by linear interpolation of the root of −2Δln L. The slopes at the
cell's corners tell how far that is off, and whether a valley or an island may lie between the corners. Such
cells are cut in four, again and again. Elsewhere the finer grid is filled in by interpolation.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.contours import Surface

# In σ: by how much the interpolation may be off in a cell that a contour crosses.
_TOLERANCE = 0.01
# No cell is cut once both axes have this many, nor if the grid would have more points than this.
_ENOUGH_CELLS, _MOST_POINTS = 400, 2_000_000
# Impossible data count as this many times the highest level.
_CEILING = 10
Line = list[tuple[float, float]]


@np.errstate(invalid="ignore")
def refined_contours(
    axes: list[Array], rises: Array, rises_at: Callable[[Array], Array], thresholds: Sequence[float]
) -> list[list[Line]]:
    """The lines at each of the `thresholds`, from −2Δln L and its two slopes (·, ·, 3) on the `axes`.

    `rises_at` gives those (m, 3) at any points (m, 2).
    """
    levels = np.sqrt(thresholds)
    ceiling = _CEILING * levels.max()
    roots = np.minimum(np.sqrt(rises[..., 0]), ceiling)
    # For each of the finest cells, how many of them across the uncut cell is that it lies in.
    widths = np.ones(np.subtract(roots.shape, 1), dtype=np.intp)
    while 1 < min(roots.shape) <= _ENOUGH_CELLS and 4 * roots.size <= _MOST_POINTS:
        if not (cut := _unresolved(axes, rises, levels)).any():
            break
        axes, straight = [_halved(axis) for axis in axes], _halved(_halved(roots).T).T
        coarse, rises, roots = rises, np.full((*straight.shape, 3), np.nan), straight.copy()
        rises[::2, ::2], widths = coarse, 2 * widths
        while (wanted := _points_of(cut) & np.isnan(rises[..., 0])).any():
            widths[cut] = 1
            i, j = np.nonzero(wanted)
            rises[wanted] = rises_at(np.column_stack([axes[0][i], axes[1][j]]))
            roots[wanted] = np.minimum(np.sqrt(rises[wanted, 0]), ceiling)
            # A valley goes on into the next cell, whose own corners gave no sign of it.
            cells, errors = _in_cells(roots), _in_cells(np.abs(roots - straight))
            cut = _spans(cells.min(axis=0), cells.max(axis=0), levels) & (errors.max(axis=0) > _TOLERANCE)
        widths = widths.repeat(2, axis=0).repeat(2, axis=1)
    surface = Surface(axes[0], axes[1], roots)
    return [[_thinned(line, axes, widths) for line in surface.lines(level)] for level in levels.tolist()]


def _thinned(line: Line, axes: list[Array], widths: Index) -> Line:
    """Without its points inside uncut cells, which add nothing."""
    pairs = zip(np.transpose(line), axes, strict=True)
    places = np.array([np.interp(values, axis, np.arange(len(axis))) for values, axis in pairs])
    i, j = np.minimum(places.astype(np.intp), np.subtract(widths.shape, 1)[:, None])
    steps = places / widths[i, j]
    is_kept = (np.abs(steps - steps.round()) < 1e-6).any(axis=0)
    is_kept[[0, -1]] = True
    return list(compress(line, is_kept))


def _unresolved(axes: list[Array], rises: Array, levels: Array) -> Mask:
    """The cells to cut. Points that were only interpolated are NaN, and speak for nothing."""
    first, second = _edges(axes[0], rises[..., [0, 1]]), _edges(axes[1], rises.swapaxes(0, 1)[..., [0, 2]])
    low, high, error = np.stack(
        [first[..., :-1], first[..., 1:], second.mT[:, :-1], second.mT[:, 1:]], axis=1
    )
    is_off: Mask = np.fmax.reduce(error) > _TOLERANCE
    return is_off & _spans(np.fmin.reduce(low), np.fmax.reduce(high), levels)


def _edges(axis: Array, rises: Array) -> Array:
    """Along the first axis: the least and the most that the root may be on each edge, and its error there."""
    (start, end), step = (rises[:-1, :, 0], rises[1:, :, 0]), np.diff(axis)[:, None]
    leaving, arriving = step * rises[:-1, :, 1], step * rises[1:, :, 1]
    # Hermite's cubic gives the middle. Where the slopes differ in sign, the tangents meet beyond the extreme.
    middle = np.sqrt(np.maximum(0.5 * (start + end) + (leaving - arriving) / 8, 0))
    turns = leaving * arriving < 0
    meeting = start + leaving * (end - start - arriving) / np.where(turns, leaving - arriving, np.nan)
    low, high = np.fmin(np.minimum(start, end), meeting), np.fmax(np.maximum(start, end), meeting)
    error = np.abs(middle - 0.5 * (np.sqrt(start) + np.sqrt(end)))
    return np.stack([np.sqrt(np.maximum(low, 0)), np.sqrt(high), np.where(np.isinf(high), np.inf, error)])


def _spans(low: Array, high: Array, levels: Array) -> Mask:
    spans: Mask = np.any([(low <= level) & (level <= high) for level in levels], axis=0)
    return spans


def _halved(values: Array) -> Array:
    """With the mean of each two rows between them."""
    finer = values.repeat(2, axis=0)[:-1]
    finer[1::2] = 0.5 * (values[:-1] + values[1:])
    return finer


def _nine(shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """Where the nine points of every cell are, in a grid of this shape that was halved."""
    return [
        (slice(i, shape[0] - 2 + i, 2), slice(j, shape[1] - 2 + j, 2)) for i in range(3) for j in range(3)
    ]


def _in_cells(values: Array) -> Array:
    return np.stack([values[places] for places in _nine(values.shape)])


def _points_of(cells: Mask) -> Mask:
    points = np.zeros((2 * len(cells) + 1, 2 * cells.shape[1] + 1), dtype=bool)
    for places in _nine(points.shape):
        points[places] |= cells
    return points
