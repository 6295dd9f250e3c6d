"""What makes a parametric model unusable: faulty data, arguments out of range, negative densities."""

import math

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import InputError, located, option
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.shapes.binned import BinnedShapeTerm, CountTerm, PointTerm
from hepstat_cli.likelihood.shapes.controls import Controls
from hepstat_cli.likelihood.shapes.gaps import Gaps, Stretches, open_bins, open_cells, outside
from hepstat_cli.likelihood.shapes.hidden import remaining
from hepstat_cli.likelihood.shapes.positivity import OVERSTEP
from hepstat_cli.likelihood.shapes.quadrature import Windows, crossed, inside
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.spec.parametric import (
    MOST_GAPS,
    MOST_OBSERVABLES,
    ChannelData,
    CountData,
    EventData,
    EventObservable,
    PointData,
    gaps_of,
)

MOST_CORRELATED = 5000
# Each error in x is a parameter, and all meet in a dense matrix.
MOST_SHIFTED = 2000
# With less of its area than this outside the gaps, a signal's yield would count only its far tails.
_LEAST_SEEN = 1e-3
# In standard deviations.
_NOTABLE_BIAS = 0.3


def checked_windows(data: ChannelData, blinded: Gaps | None = None) -> Windows:
    """The range of each observable, once the data are known to be sound."""
    if isinstance(data, PointData):
        places = data.positions if data.edges is None else data.edges
        if places is None or len(places) != len(data.values) + (data.edges is not None):
            raise InputError("the data need a position for each point, or an edge more than bins")
        window = _rising(places, data.values, strictly=data.edges is not None)
        _check_gaps(data.gaps, window)
        is_open = open_bins(data.gaps, np.array(places)) if data.edges else np.ones(len(places), dtype=bool)
        _check_errors(data, is_open & remaining(data, blinded) if blinded else is_open)
        _check_sides(data)
        return {data.observable: window}
    names = [each.name for each in data.observables]
    if not 0 < len(set(names)) == len(names) <= MOST_OBSERVABLES:
        raise InputError(f"the data need from 1 to {MOST_OBSERVABLES} observables, each of its own name")
    return _count_windows(data) if isinstance(data, CountData) else _event_windows(data)


def check_arguments(model: Likelihood) -> None:
    """Refuse a shape's argument that is given outside its range, or floats although it cannot."""
    parameters = model.parameters
    for controls in Controls.of(model):
        node, place = controls.component.node, _place(model, controls)
        for role, value in controls.arguments(parameters.start[None]).items():
            if role in node.constants and not parameters.fixed[controls.behind(role)].all():
                raise InputError(f"{role} cannot float in this shape", "fix it", place)
            too_low = value <= node.above.get(role, -np.inf) or (value < 0 and role in node.non_negative)
            if (too_low or not np.isfinite(value)) and not parameters.guessed[controls.behind(role)].any():
                need = f"above {node.above[role]:g}" if role in node.above else "finite and not negative"
                text = controls.component.formulas[role].text
                name = text if "." in role and text.isidentifier() else role
                raise InputError(f"{name} must be {need}, not {value.item():g}", place=place)


def check_densities(binned: Likelihood, skipping: Mask) -> None:
    """Refuse a shape that is undefined, empty or negative at the start, unless it has a skipped parameter."""
    for controls in Controls.of(binned):
        if not skipping[used := controls.behind(*controls.component.shape_formulas)].any():
            with located(_place(binned, controls)):
                _check_density(controls, binned.parameters.start, bool(binned.parameters.fixed[used].all()))


def check_centres(model: Likelihood) -> None:
    """Warn if taking shapes at the centres of bins can move a result by a notable share of its error."""
    x = model.parameters.start[None]
    for term in model.terms:
        if isinstance(term, CountTerm) and term.at_centres:
            integrated = CountTerm((term.name, term.components, term.namespace), term.edges, term.observed[0])
            rough, exact = (each.expected(x)[0] for each in (term, integrated))
            # The saved yields may be far from the data.
            scale = min(term.observed[0].sum() / (exact.sum() or 1.0), 1.0)
            if scale * (np.square(rough - exact) / np.maximum(exact, 1.0)).sum() > _NOTABLE_BIAS**2:
                message = "the bins are too wide to take shapes at their centres, as RooFit does"
                journal.warn("wide-bins", f"{message}; {option('integrate_bins')} avoids the bias", term.name)


def _check_density(controls: Controls, start: Array, is_fixed: bool) -> None:
    term, node, a = controls.term, controls.component.node, controls.arguments(start[None])
    assert isinstance(term, BinnedShapeTerm)
    count = 1 + 512 // len(node.windows) ** 3
    x = term.positions or crossed({name: inside(*ends, count)[None] for name, ends in node.windows.items()})
    density = node.density_at(x, a)[0]

    def at(index: np.intp) -> str:
        return ", ".join(f"{name} = {values[0, index]:.6g}" for name, values in x.items())

    if not np.isfinite(density).all():
        where = at(np.isfinite(density).argmin())
        raise InputError(f"the shape is not finite at {where}", "change the window, or its parameters")
    area = 1.0 if controls.component.events is None else node.area(a).item()
    # Free coefficients can all change sign together, which the normalisation undoes.
    signed = density if is_fixed or area >= 0 else -density
    # A fit that ends on the edge of positivity oversteps it a little, and its values may be typed in again.
    if signed.min() < -10 * OVERSTEP * np.abs(signed).max() and not isinstance(term, PointTerm):
        raise InputError(
            f"the density goes negative at {at(signed.argmin())}",
            "change the window or its parameters, or take a shape that cannot: "
            "bernstein, exp, power, dijet, argus or flat",
        )
    if not np.isfinite(area) or area == 0:
        raise InputError(f"the shape has no area in {_window(node.windows)}", "move the window or the shape")
    if is_fixed:
        _check_share(controls, start)


def check_shares(model: Likelihood) -> None:
    """Refuse a shape that is fixed within a gap, as at a point of a scan."""
    for controls in Controls.of(model):
        if (
            controls.term.gaps
            and model.parameters.fixed[controls.behind(*controls.component.shape_formulas)].all()
        ):
            with located(_place(model, controls)):
                _check_share(controls, model.parameters.start)


@np.errstate(all="ignore")
def _check_share(controls: Controls, x: Array) -> None:
    component = controls.component
    if component.uncounted and component.events is not None:
        a = controls.arguments(x[None])
        share = float(np.mean(component.counted_area(a) / component.node.area(a)))
        if share <= _LEAST_SEEN * component.signal:
            cause = f"the shape lies in a gap of the window, which leaves {share:.2g} of it"
            raise InputError(cause, "move it, or leave it out to fit the sidebands alone")


def _check_gaps(gaps: Stretches, window: tuple[float, float]) -> None:
    if len(gaps) > MOST_GAPS:
        raise InputError(f"{len(gaps)} gaps in a window are more than the limit of {MOST_GAPS}")
    steps = np.diff([window[0], *np.ravel(gaps), window[1]])
    if not ((steps >= 0).all() and steps[1::2].all() and steps[::2].any()):
        raise InputError("the gaps of a window must rise, lie within it, and not overlap")


def _place(model: Likelihood, controls: Controls) -> str:
    front = f"channel {controls.term.name!r}, " if len(model.terms) > 1 else ""
    return f"{front}{controls.component.name} shape {controls.component.node.shape.kind}"


def _window(windows: Windows) -> str:
    return "the window " + " × ".join(f"{low:g}:{high:g}" for low, high in windows.values())


def _rising(places: list[float], values: list[float], strictly: bool) -> tuple[float, float]:
    if not (np.isfinite(places).all() and np.isfinite(values).all()):
        raise InputError("the data hold a number that is not finite")
    if np.abs(places).max(initial=0) > 1e100:
        raise InputError("a position or a bin edge is beyond the limit of 1e100")
    steps = np.diff(places)
    if (steps < 0).any() or not steps.any() or (strictly and not steps.all()):
        raise InputError("there must be at least two bin edges or positions, and they must rise")
    return places[0], places[-1]


def _count_windows(data: CountData) -> Windows:
    windows = {each.name: _rising(each.edges, data.counts, strictly=True) for each in data.observables}
    counts = np.array(data.counts)
    if len(counts) != (bins := math.prod(len(each.edges) - 1 for each in data.observables)):
        raise InputError(f"the edges make {bins} bins, but there are {len(counts)} counts")
    for each in data.observables:
        _check_gaps(each.gaps, windows[each.name])
    if (gaps := gaps_of(data)) and counts[
        ~open_cells(gaps, {o.name: np.array(o.edges) for o in data.observables})
    ].any():
        raise InputError("a bin within a gap must hold 0")
    if data.variances is not None and (len(data.variances) != bins or min(data.variances) < 0):
        raise InputError("the variances must be one for each bin, and not negative")
    if data.variances is None and counts.min() < 0:
        raise InputError(f"bin {counts.argmin()} has a negative count", "give the data's errors for a χ² fit")
    if counts.any() and not counts.sum() > 0:
        raise InputError(f"the weights of the events sum to {counts.sum():g}, which is not a positive number")
    return windows


def _event_windows(data: EventData) -> Windows:
    windows, size = {each.name: each.window for each in data.observables}, len(data.observables[0].values)
    arrays = [*(each.values for each in data.observables), *([] if data.weights is None else [data.weights])]
    if size % 8 or any(len(each) != size for each in (*arrays, *data.conditions.values())):
        raise InputError("the events must be whole doubles, as many in each observable and in any weights")
    for each in data.observables:
        _check_values(each, is_asimov=data.observables[0].panels is not None)
    for name, values in data.conditions.items():
        if name in windows or not np.isfinite(np.frombuffer(values, "<f8")).all():
            fault = "is an observable too" if name in windows else "has a value that is not finite"
            raise InputError(f"the conditional column {name!r} {fault}")
    if data.weights and not 0 < (total := np.frombuffer(data.weights, "<f8").sum()) < np.inf:
        raise InputError(f"the weights of the events sum to {total:g}, which is not a positive number")
    return windows


def _check_values(observable: EventObservable, is_asimov: bool) -> None:
    (low, high), values = observable.window, np.frombuffer(observable.values, dtype="<f8")
    if not (np.isfinite(observable.window).all() and low < high):
        raise InputError(f"the window {low:g}:{high:g} must have finite ends, the lower one first")
    if not (low <= values.min(initial=low) and values.max(initial=high) <= high):
        raise InputError(f"some events are outside the window {low:g}:{high:g}")
    _check_gaps(observable.gaps, observable.window)
    if observable.gaps and not outside(observable.gaps, values).all():
        raise InputError("some events are within a gap of the window")
    panels = observable.panels or observable.window
    spans = (panels[0], panels[-1]) == (low, high) and (np.diff(panels) > 0).all()
    if not spans or bool(observable.panels) != is_asimov:
        raise InputError("the panels of Asimov events must rise across the window of each observable")


def _check_sides(data: PointData) -> None:
    """The errors in x, and those downwards."""
    for axis, above, below in (
        ("y", data.errors, data.errors_below),
        ("x", data.position_errors, data.position_errors_below),
    ):
        if below is None and (above is None or axis == "y"):
            continue
        if above is None or {len(above), len(below or above)} != {len(data.values)}:
            raise InputError(f"each point needs both sides of its error in {axis}")
        sides = np.array([above, below or above])
        if len(bad := np.flatnonzero(~(((sides > 0) & (sides < 1e150)).all(axis=0) | ~sides.any(axis=0)))):
            cause = f"point {bad[0]} has the error +{sides[0, bad[0]]:g} -{sides[1, bad[0]]:g} in {axis}"
            raise InputError(cause, "both sides must be positive")
    if data.errors_below and data.covariance:
        raise InputError("asymmetric errors cannot have a covariance matrix")
    if data.position_errors and data.positions is None:
        raise InputError("bins have no error in x")
    if data.position_errors and (count := len(data.values)) > MOST_SHIFTED:
        raise InputError(f"{count} points with errors in x are more than the limit of {MOST_SHIFTED}")


def _check_errors(data: PointData, is_open: Mask) -> None:
    count = len(data.values)
    if data.covariance is None:
        if data.errors is None or len(data.errors) != count:
            raise InputError("points need an error each, or a covariance matrix")
        if len(bad := np.flatnonzero(~(np.array(data.errors) > 0) & is_open)):
            cause = f"point {bad[0]} has the error {data.errors[bad[0]]:g}"
            raise InputError(cause, "a χ² fit needs positive ones")
        return
    if count > MOST_CORRELATED:
        raise InputError(f"{count} points with a covariance are more than the limit of {MOST_CORRELATED}")
    if len(data.covariance) != count or any(len(row) != count for row in data.covariance):
        raise InputError(f"the covariance matrix must be {count} × {count}", "give a row for each point")
    matrix = np.array(data.covariance)
    scale = np.sqrt(np.abs(np.diagonal(matrix)))
    if not (np.abs(matrix - matrix.T) <= 1e-6 * scale * scale[:, None]).all():
        raise InputError("the covariance matrix is not symmetric")
