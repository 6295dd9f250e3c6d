"""Surfaces over a plane, and their contours."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli.numerics.arrays import Array

# Nodes along each axis of the lattice that scattered points are interpolated to.
_LATTICE = 150
# Beyond so many points, straight interpolation looks smooth, and a spline would be slow.
_MOST_SPLINED = 600


class Surface(Struct, frozen=True):
    """`values[i, j]` lies at (first[i], second[j]). Points that are not finite are left out."""

    first: Array
    second: Array
    values: Array
    # For each axis, whether its nodes are the logarithms of the coordinates.
    logs: Sequence[bool] = (False, False)

    def lines(self, level: float) -> list[list[tuple[float, float]]]:
        """Where it crosses `level`. A closed line ends where it starts."""
        return [[(x, y) for x, y in self._placed(line).tolist()] for line in self._generator().lines(level)]

    def rings(self, level: float) -> list[Array]:
        """The borders (N, 2) of the region above `level`: outer ones anticlockwise, and holes clockwise."""
        polygons = zip(*self._generator().filled(level, np.inf), strict=True)
        return [self._placed(ring) for points, starts in polygons for ring in np.split(points, starts[1:-1])]

    def _placed(self, path: Array) -> Array:
        placed: Array = np.exp(path, where=self.logs, out=np.array(path))
        return placed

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


def interpolated(points: Array, values: Array, logs: Sequence[bool] = (False, False)) -> Surface | None:
    """Through values at points (N, 2), or at the `logs` of some axes; `None` if they lie on a line.

    It is a thin-plate spline (Duchon, 1977), held within the range of the three points around each place so
    that it makes no islands. It has no value next to a NaN, or outside the hull of the points.
    """
    places, known = np.log(points, where=logs, out=np.array(points, dtype=float)), np.isfinite(values)
    x, y = (np.array(sorted(set(column))) for column in places.T.tolist())
    if min(len(x), len(y)) < 2:
        return None
    is_splined = 3 < known.sum() <= _MOST_SPLINED
    if len(x) * len(y) == len(values) and not is_splined:
        return Surface(x, y, values[np.lexsort(places.T[::-1])].reshape(len(x), len(y)), logs)
    from scipy.interpolate import LinearNDInterpolator, RBFInterpolator
    from scipy.spatial import Delaunay, QhullError

    scaled = (places - places.min(axis=0)) / np.ptp(places, axis=0)
    nodes = np.reshape(np.meshgrid(*[np.linspace(0, 1, _LATTICE)] * 2, indexing="ij"), (2, -1)).T
    try:
        triangles = Delaunay(scaled)
    except QhullError:
        return None
    heights = LinearNDInterpolator(triangles, values)(nodes)
    # The points that are known may lie on a line, though the others do not.
    with suppress(np.linalg.LinAlgError):
        if is_splined:
            inside = np.isfinite(heights)
            corners = values[triangles.simplices[triangles.find_simplex(nodes[inside], tol=1e-9)]]
            spline = RBFInterpolator(scaled[known], values[known])(nodes[inside])
            heights[inside] = np.clip(spline, corners.min(axis=1), corners.max(axis=1))
    x, y = np.linspace(x[0], x[-1], _LATTICE), np.linspace(y[0], y[-1], _LATTICE)
    return Surface(x, y, heights.reshape(_LATTICE, _LATTICE), logs)
