"""The numerical convolution of a shape f with a resolution g: ∫ f(x − u)·g(u) du.

Both are integrated over the cells of an even grid, convolved by FFT, and joined by a cubic B-spline. These
steps smooth the result by a variance of h²/2, for cells of length h. Subtracting a quarter of the second
difference undoes that, and leaves an error of order h⁴ for smooth shapes. Every step is linear in f and in g,
so the derivatives are those of the numbers that are computed.
"""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.shapes.nodes.base import Guess, Outline, Peak, ShapeArguments, only_observable
from hepstat_cli.likelihood.shapes.nodes.branches import Branch, MakeNode, of_part, part_arguments
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Pieces, Windows
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import linear, select, value_of
from hepstat_cli.spec.parametric import Shape

# Cells in the window. They are doubled until that moves less than `_ACCURATE` of the events between cells.
# If the finest grid still moves more than `_USABLE`, the shape is refused.
_FEWEST_CELLS, MOST_CELLS = 1024, 65536
_ACCURATE, _USABLE = 1e-6, 1e-3
# Relative to the maximum: a floor just above the rounding of the FFT, and where the resolution is cut off.
_FLOOR, _NEGLIGIBLE = 1e-14, 1e-20
_KNOTS = 48


class Convolution(Branch):
    """The first part is taken beyond the window too. The second reaches a window's length to either side."""

    def __init__(self, shape: Shape, windows: Windows, make: MakeNode) -> None:
        self._name = only_observable(shape, windows)
        self._low, high = windows[self._name]
        self._span = high - self._low
        if len(shape.parts) != 2:
            raise InputError("a convolution takes two parts: a shape and its resolution")
        parts = [make(shape.parts[0], windows), make(shape.parts[1], {self._name: (-self._span, self._span)})]
        super().__init__(shape, windows, parts)
        if not parts[0].extends:
            raise InputError("a convolution cannot be smeared again", "convolve the two resolutions instead")
        self.extends, self.endpoints, self._cells = False, {}, _FEWEST_CELLS
        self.gridded = self.roles
        if parts[1].peaks():
            self.blurs += tuple(of_part(1, dict.fromkeys(parts[1].roles)))
        self.extra_nodes += 6 * _FEWEST_CELLS

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        place = (x[self._name] - self._low) * (self._cells / self._span)
        cell = np.clip(place.astype(np.intp), 0, self._cells - 1)
        t = place - cell
        s = 1 - t
        basis = s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6
        return linear(
            lambda c: sum(b * np.take_along_axis(c, cell + k, axis=1) for k, b in enumerate(basis)),
            self._spline(a),
        )

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        # Two nodes in each cell are exact for a cubic.
        pieces = Pieces(edges, {self._name: self._grid(0, self._cells)[None]})
        nodes, weights = pieces.rule(2)
        return pieces.in_bins(self.density_at(nodes, a) * weights, 2)

    def area(self, a: ShapeArguments) -> Any:
        # Over one cell, the four basis functions integrate to these shares of its length.
        weights = np.convolve(np.ones(self._cells), [1, 11, 11, 1]) * (self._span / self._cells / 24)
        return linear(lambda c: (c @ weights)[:, None], self._spline(a))

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        # Closest where the spline bends most.
        bending = np.cumsum(np.cbrt(np.abs(np.diff(self._spline(a), 2))), axis=1)
        cells = [np.searchsorted(row, row[-1] * np.arange(1, _KNOTS) / _KNOTS) for row in bending]
        return self._grid(0, self._cells).take(cells)

    def may_be_negative(self, a: ShapeArguments) -> bool:
        return False

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        (shape, own), (resolution, other), seen = *self.with_arguments(a), outlines[self._name]
        # Either width may be well below what the data resolve, while the other keeps the peak wide.
        finest, half = 0.1 * seen.finest, 0.25 * np.ptp(seen.quantiles(0.16, 0.84)) + seen.finest
        bump = Outline(np.array([-self._span, -half, half, self._span]), np.array([0.0, 1.0, 0.0]), finest)
        guesses = of_part(0, shape.guesses({self._name: replace(seen, finest=finest)}, own))
        return guesses | of_part(1, resolution.guesses({self._name: bump}, other))

    def peaks(self) -> list[Peak]:
        peaks, blurs = ([self.peak_of(k, each) for each in self.parts[k].peaks()] for k in (0, 1))
        return [_blurred(peak, blurs[0]) for peak in peaks] if blurs else peaks

    def refined(self, a: ShapeArguments) -> Self:
        coarse = super().refined(a)
        while True:
            fine, edges = copy.copy(coarse), {self._name: coarse._grid(0, coarse._cells)}
            fine._cells *= 2
            one, other = (each.integrals_in(edges, ShapeArguments(a)) for each in (coarse, fine))
            moved = np.abs(one / one.sum() - other / other.sum()).sum()
            if moved > _USABLE and coarse._cells == MOST_CELLS:
                cause = f"the convolution is too sharp for its grid of {MOST_CELLS} cells"
                raise InputError(cause, "narrow the window")
            if not moved > _ACCURATE or coarse._cells == MOST_CELLS:
                return coarse
            coarse = fine

    def _grid(self, first: float, last: float) -> Array:
        """The places from cell number `first` to `last`."""
        return self._low + np.arange(first, last + 0.5) * (self._span / self._cells)

    def _spline(self, a: ShapeArguments) -> Any:
        """The B-spline's coefficients (rows, cells + 3), from one cell below the window on."""
        return a.once("spline", lambda: self._convolved(part_arguments(0, a), part_arguments(1, a)))

    def _convolved(self, own: ShapeArguments, other: ShapeArguments) -> Any:
        (shape, resolution), cells, stride = self.parts, self._cells, self._cells // 32
        offsets = self._grid(-cells - 0.5, cells + 0.5) - self._low
        # Beyond the resolution's reach, the shape may be undefined, or so large that it drowns the rest.
        sizes = np.abs(resolution.integrals_in({self._name: offsets[::stride]}, other.plain()))
        matter = np.flatnonzero((sizes > _NEGLIGIBLE * sizes.max(axis=1, keepdims=True)).any(axis=0))
        first, last = (stride * matter).min(initial=cells), (stride * (matter + 1)).max(initial=cells)
        blur = resolution.integrals_in({self._name: offsets[first : last + 2]}, other)
        edges = self._grid(cells - last - 2.5, 2 * cells - first + 2.5)
        size = 1 << (len(edges) - 2).bit_length()
        spectrum = linear(lambda f: np.fft.rfft(f, size), shape.integrals_in({self._name: edges}, own))
        spectrum = spectrum * linear(lambda g: np.fft.rfft(g, size), blur)
        whole = linear(lambda each: np.fft.irfft(each, size), spectrum)
        inside = linear(lambda c: c[:, last - first : last - first + cells + 5], whole)
        sharpened = linear(lambda c: c[:, 1:-1] - 0.25 * np.diff(c, 2), inside)
        floor = _FLOOR * np.abs(value_of(whole)).max(axis=1, keepdims=True)
        return select(value_of(sharpened) < floor, floor, sharpened)


def _blurred(peak: Peak, blur: Peak) -> Peak:
    """Widths add in quadrature."""
    return replace(
        peak,
        resolution=lambda a: np.hypot(peak.resolution(a), blur.resolution(a)),
        widths={role: 0.5**0.5 * factor for role, factor in (*peak.widths.items(), *blur.widths.items())},
        tails=[*peak.tails, *blur.tails],
        variants=[*peak.variants, *blur.variants],
    )
