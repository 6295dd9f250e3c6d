"""Other minima along a shape's parameter that has a finite range, such as a frequency, phase or threshold.

The range is scanned in steps over which the shape changes little. At each, the other parameters take a few
Newton steps, since an amplitude that suits one frequency may have the wrong sign for another.
"""

import math

import numpy as np
from msgspec.structs import replace

from hepstat_cli.fitting.minima.formulas import scattered
from hepstat_cli.fitting.minima.peak_scan import BINNING_SLACK
from hepstat_cli.fitting.newton import minimise
from hepstat_cli.likelihood import Data, Likelihood, Parameters
from hepstat_cli.likelihood.shapes.conditional_events import ConditionalEventTerm
from hepstat_cli.likelihood.shapes.controls import Controls
from hepstat_cli.likelihood.shapes.events import EventTerm
from hepstat_cli.likelihood.shapes.quadrature import crossed, inside
from hepstat_cli.likelihood.shapes.term import YIELD, ShapeTerm
from hepstat_cli.numerics.arrays import Array, Index, Mask

# The constants here decide only where fits are started.
# The numbers of steps that a range may be cut into. None is whole, so that no step is a period of a phase.
_STEPS = 4.7 * math.sqrt(2) ** np.arange(21)
# Steps are short enough if the shape's second difference is below this times its first: 8 to a period.
_SMOOTH = 0.75
# That is tested at so many points, each with about so many values of the observables.
_PLACES, _VALUES = 8, 1000
# Several parameters are scanned on a grid of up to so many points, and beyond that at as many scattered ones.
_MOST_POINTS = 20_000
# A large model gets fewer: points × data points × parameters stays below this. Too few find nothing.
_MOST_WORK, _FEWEST_SCATTERED = 200_000_000, 1000
# So many dips of a scan are fitted, and as many again for each unit of −ln L above the best that counts.
_DIPS = 8
# Up to so many events are scanned as they are, and more in bins.
_FEW_EVENTS = 1000
_MOST_PANELS = 256


class RangeScan:
    """The `axes` of a scan, by parameter: none, unless a shape changes by much within a parameter's range."""

    def __init__(self, likelihood: Likelihood, x: Array, held: Mask) -> None:
        self._held, parameters, steps = held, likelihood.parameters, dict[int, float]()
        self._likelihood = likelihood.with_parameters(replace(parameters, fixed=held))
        for controls in Controls.of(likelihood):
            indices = controls.ranged(parameters, held | likelihood.idle(x))
            for index in indices.tolist():
                steps[index] = max(steps.get(index, 0), _steps(controls, parameters, x, indices, index))
        self.axes = {k: _axis(parameters, k, count) for k, count in steps.items() if count > _STEPS[0]}

    def minima(self, x: Array, data: Data, rise: float = 0.0) -> Array:
        """Points near the minima that may lie within `rise` of the deepest, for a fit `x` (P,) to `data`."""
        if not self.axes:
            return x[None][:0]
        model, indices = self._model(data), list(self.axes)
        shape = [len(each) for each in self.axes.values()]
        most = min(_MOST_POINTS, _MOST_WORK // model.size)
        if is_grid := math.prod(shape) <= most:
            places = np.indices(shape).reshape(len(shape), -1).T
        elif most < _FEWEST_SCATTERED:
            return x[None][:0]
        else:
            places = (scattered(most, len(shape)) * shape).astype(np.intp)
        starts, held = np.tile(x, (len(places), 1)), self._held.copy()
        for column, (index, values) in enumerate(self.axes.items()):
            starts[:, index], held[index] = values[places[:, column]], True
        scanned = model.with_parameters(replace(model.parameters, fixed=held))
        found = minimise(scanned, model.observed, starts, held, False, tolerance=0.05, steps=3)
        nll = np.where(_is_dip(found.nll.reshape(shape)).ravel(), found.nll, np.inf) if is_grid else found.nll
        count = int(_DIPS * (1 + rise) * len(indices) * (1 if is_grid else 4))
        rows = np.argsort(nll)[: min(count, int(np.isfinite(nll).sum()))]
        fits = minimise(model, model.observed, found.x[rows], self._held, False, steps=12)
        least = min(fits.nll.min(initial=np.inf), model.nll(x[None], model.observed)[0])
        return fits.x[np.flatnonzero(fits.nll < least + rise + BINNING_SLACK)]

    def _model(self, data: Data) -> Likelihood:
        """Having observed `data`, with many events in bins that are as fine as the scan."""
        model, bins = self._likelihood, max(map(len, self.axes.values()))
        terms = []
        for term, own in model.shares(data):
            # Bins would sum over conditional columns, and an oscillation cancels between tags.
            is_many = own[0].shape[1] > _FEW_EVENTS and not isinstance(term, ConditionalEventTerm)
            rough, seen = (
                term.with_bins(bins).binned(own) if isinstance(term, EventTerm) and is_many else (term, own)
            )
            if isinstance(rough, ShapeTerm):
                rough = rough.with_nodes(
                    each.node.coarser(min(bins // 4, _MOST_PANELS)) for each in rough.components
                )
            terms.append((rough, seen))
        return Likelihood(model.parameters, model.constraints, terms, data.aux)


def ranged_minima_in_toys(likelihood: Likelihood, x: Array, data: Data, held: Mask) -> tuple[Index, Array]:
    """With a data set and a fit in each row: the row of each rival minimum, and the rivals."""
    if not (scan := RangeScan(likelihood, likelihood.parameters.start, held)).axes:
        return np.empty(0, dtype=np.intp), x[:0]
    found = [scan.minima(x[k], data.take(slice(k, k + 1))) for k in range(len(x))]
    return np.repeat(np.arange(len(x)), [len(each) for each in found]), np.concatenate(found)


def moved_shares(likelihood: Likelihood, x: Array, held: Mask) -> Array:
    """A yield at zero hides its shares among channels: copies of `x` with all of it in each channel."""
    parameters, indices = likelihood.parameters, set[int]()
    for controls in Controls.of(likelihood):
        if controls.component.events is not None and not controls.is_present(x):
            indices.update(controls.behind(YIELD).tolist())
    is_share = ~held & (parameters.lower == 0) & (parameters.upper == 1)
    shares = [index for index in sorted(indices) if is_share[index]]
    # Each takes its part of what those before it leave, so these put all of the yield in one channel.
    starts = np.tile(x, (len(shares) + bool(shares), 1))
    starts[:, shares] = np.eye(len(starts), len(shares))
    return starts


def has_places_to_search(likelihood: Likelihood, held: Mask) -> bool:
    """Whether any shape has a free peak, endpoint, range or share. If not, there is no rival start."""
    parameters = likelihood.parameters
    return bool((~held & (parameters.lower == 0) & (parameters.upper == 1)).any()) or any(
        each.movable_peaks(held)
        or len(each.ranged(parameters, held))
        or any(each.is_free(role, held) for role in each.component.node.endpoints)
        for each in Controls.of(likelihood)
    )


def _steps(controls: Controls, parameters: Parameters, x: Array, ranged: Index, index: int) -> float:
    """How many steps one of the `ranged` parameters needs, at `x` and elsewhere in their ranges."""
    node, (lower, upper) = controls.component.node, (parameters.lower[index], parameters.upper[index])
    count = int(_VALUES ** (1 / len(node.windows)))
    values = crossed({name: inside(*ends, count)[None] for name, ends in node.windows.items()})
    points, spans = np.tile(x, (_PLACES, 1)), parameters.upper[ranged] - parameters.lower[ranged]
    points[1:, ranged] = parameters.lower[ranged] + spans * scattered(_PLACES - 1, len(ranged))
    # A free amplitude at zero would hide what the parameter does.
    points[2::2] += 0.1 * ((points[2::2] == 0) & ~parameters.fixed)

    def is_smooth(steps: float) -> bool:
        step, triples = (upper - lower) / steps, points.repeat(3, axis=0)
        triples[:, index] = np.add.outer(
            np.clip(points[:, index], lower + step, upper - step), [-step, 0, step]
        ).ravel()
        shapes = np.broadcast_to(
            node.density_at(values, controls.arguments(triples)), (len(triples), count ** len(values))
        )
        shapes = (shapes / np.abs(shapes).mean(axis=1, keepdims=True)).reshape(_PLACES, 3, -1)
        first, second = (np.square(np.diff(shapes, k, axis=1)).sum(axis=2).max(axis=1) for k in (1, 2))
        # One point may be where the shape turns round, whatever the step.
        return bool((second > _SMOOTH**2 * first + 1e-12).sum() <= 1)

    return float(next((each for each in _STEPS if is_smooth(each)), _STEPS[-1]))


def _axis(parameters: Parameters, index: int, steps: float) -> Array:
    """Even values; and across a large ratio, as of a width, geometric ones too."""
    lower, upper = parameters.lower[index], parameters.upper[index]
    even = np.linspace(lower, upper, math.ceil(steps) + 1)
    ratio = even[2] / lower if lower > 0 else 1.0
    return np.union1d(even, np.geomspace(lower, even[2], int(2 * math.log(ratio)) + 1)) if ratio > 3 else even


def _is_dip(nll: Array) -> Mask:
    """The points of a grid that are below their neighbours along every axis. Of equal ones, the first is."""
    is_dip = np.ones(nll.shape, dtype=bool)
    for axis in range(nll.ndim):
        is_dip &= ~(np.diff(nll, axis=axis, prepend=np.inf) >= 0) & ~(
            np.diff(nll, axis=axis, append=np.inf) < 0
        )
    return is_dip
