"""Surfaces over a plane, and their contours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli.numerics.arrays import Array

# Nodes along each axis of the lattice that scattered points are interpolated to.
_LATTICE = 200
# Beyond so many points, straight interpolation looks smooth, and a spline would be slow.
_MOST_SPLINED = 600


class Surface(Struct, frozen=True):
    """`values[i, j]` lies at (first[i], second[j]). Points that are not finite are left out."""

    first: Array
    second: Array
    values: Array

    def lines(self, level: float) -> list[list[tuple[float, float]]]:
        """Where it crosses `level`. A closed line ends where it starts."""
        return [[(x, y) for x, y in np.asarray(line).tolist()] for line in self._generator().lines(level)]

    def rings(self, level: float) -> list[Array]:
        """The borders (N, 2) of the region above `level`: outer ones anticlockwise, and holes clockwise."""
        polygons = zip(*self._generator().filled(level, np.inf), strict=True)
        return [ring for points, starts in polygons for ring in np.split(points, starts[1:-1])]

    def _generator(self) -> Any:
        from contourpy import contour_generator

        heights = np.ma.masked_invalid(self.values.T)
        return contour_generator(
            self.first, self.second, heights, line_type="Separate", fill_type="OuterOffset"
        )


def contour_lines(
    first: Sequence[float], second: Sequence[float], values: Array, level: float
) -> list[list[tuple[float, float]]]:
    """The `lines` of a surface."""
    return Surface(np.array(first), np.array(second), values).lines(level)


def interpolated(points: Array, values: Array, smooth: bool = False) -> Surface | None:
    """Through values at points (N, 2); `None` if those lie on a line.

    It has no value next to a NaN, or outside the hull of the points. If `smooth`, it is a thin-plate spline
    (Duchon, 1977), held within the range of the three nearest points so that it makes no islands.
    """
    x, y = (np.array(sorted(set(column))) for column in points.T.tolist())
    smooth = smooth and 3 < np.isfinite(values).sum() <= _MOST_SPLINED
    if len(x) * len(y) == len(values) and not smooth:
        return Surface(x, y, values[np.lexsort(points.T[::-1])].reshape(len(x), len(y)))
    from scipy.interpolate import LinearNDInterpolator, RBFInterpolator
    from scipy.spatial import Delaunay, QhullError

    x, y = np.linspace(x[0], x[-1], _LATTICE), np.linspace(y[0], y[-1], _LATTICE)
    try:
        if not smooth:
            return Surface(x, y, LinearNDInterpolator(points, values, rescale=True)(x[:, None], y))
        scaled = (points - points.min(axis=0)) / np.ptp(points, axis=0)
        triangles, known = Delaunay(scaled), np.isfinite(values)
        spline = RBFInterpolator(scaled[known], values[known])
    except (QhullError, np.linalg.LinAlgError):
        return None
    nodes = np.reshape(np.meshgrid(*[np.linspace(0, 1, _LATTICE)] * 2, indexing="ij"), (2, -1)).T
    within = triangles.find_simplex(nodes, tol=1e-9)
    corners = values[triangles.simplices[within[within >= 0]]]
    heights = np.full(len(nodes), np.nan)
    heights[within >= 0] = np.clip(spline(nodes[within >= 0]), corners.min(axis=1), corners.max(axis=1))
    return Surface(x, y, heights.reshape(_LATTICE, _LATTICE))
