"""The spurious-signal test: a signal fitted where there is none is the background function's bias."""

from collections.abc import Sequence
from itertools import chain, compress

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document import Point
from hepstat_cli.document.results.spurious import SpuriousChannel, SpuriousPoint, SpuriousResult
from hepstat_cli.errors import InputError, NoResultError, UsageError, located, option
from hepstat_cli.fitting.best_fit import best_fit, deepest
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.fitting.newton import Minima, minimise
from hepstat_cli.inference.poi import with_bounds_for
from hepstat_cli.inference.points import Scan
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.compile import compile_model, wholly_masked
from hepstat_cli.likelihood.shapes.gaps import open_bins
from hepstat_cli.likelihood.shapes.hidden import hidden_in, without_data
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.parallel.map import parallel_map
from hepstat_cli.spec.parametric import (
    BinnedObservable,
    CountData,
    EventData,
    ParametricChannel,
    ParametricModel,
)

NUISANCE = "spurious_signal"
# Edges stored in single precision agree to this fraction of a bin's width.
_SAME_EDGE = 1e-4


def spurious_signal(
    spec: ParametricModel, templates: Sequence[CountData], points: Sequence[Point], threshold: float
) -> tuple[SpuriousResult, ParametricModel]:
    """The test at `points`, with a template for each channel, and the model with a nuisance for the bias."""
    if any(each.name.startswith(NUISANCE) for each in spec.config.parameters):
        raise UsageError("the model has a spurious signal already")
    if scanned := [poi for poi in spec.config.needed_pois if poi in points[0].values]:
        cause = f"{scanned[0]!r} is the parameter of interest, which must float"
        raise UsageError(cause, place=option("scan"))
    channels, fitted, carried = [], [], spec
    for channel, template in zip(spec.channels, templates, strict=True):
        if not any(component.signal for component in channel.components) or channel.name in wholly_masked(
            spec
        ):
            continue
        with located(f"channel {channel.name!r}" if len(spec.channels) > 1 else ""):
            counts, scale = _like_the_data(template, channel)
            alone = ParametricModel(spec.config, [replace(channel, data=counts, blinded={})])
            scan = Scan(alone, _for_bias(initialise(compile_model(alone))), points)
            found = list(
                parallel_map(_fit_point, (scan, channel, _first_fits(scan)), range(len(points)), "points")
            )
        worst, size = max(found, key=lambda each: abs(each.ratio)), max(abs(each.signal) for each in found)
        name = NUISANCE if len(spec.channels) == 1 else f"{NUISANCE}_{channel.name}"
        carried = carried.with_spurious_signal(channel.name, size, name)
        fitted += found
        channels.append(
            SpuriousChannel(
                name=channel.name,
                nuisance=name,
                size=size,
                largest_ratio=abs(worst.ratio),
                at=worst.name,
                template_scale=scale,
            )
        )
    if not channels:
        raise UsageError("the model has no signal", f"give {option('signal_shape')}")
    largest = max(channels, key=lambda each: each.largest_ratio)
    if largest.largest_ratio >= threshold:
        message = (
            f"at {largest.at} the background function fakes a signal of {largest.largest_ratio:.2f} times"
        )
        journal.warn(
            "spurious-signal", f"{message} its error, more than {threshold:g}; try a more flexible one"
        )
    noise = max((each.template_error or 0) / each.error for each in fitted)
    if noise > threshold / 2:
        message = f"the template's own fluctuations fake {noise:.2f} times the error, which blurs the test"
        journal.warn("noisy-template", f"{message}; simulate more events")
    passed = largest.largest_ratio < threshold
    return SpuriousResult(threshold=threshold, passed=passed, channels=channels, points=fitted), carried


def _like_the_data(template: CountData, channel: ParametricChannel) -> tuple[CountData, float]:
    """The template in the data's bins, or their window, and scaled to the number of those that are fitted."""
    data = without_data(channel.data, hidden := hidden_in(channel))
    if isinstance(data, CountData):
        wanted, total = np.array(data.observables[0].edges), sum(data.counts)
    elif isinstance(data, EventData):
        wanted = np.union1d(
            data.observables[0].window, np.ravel([*data.observables[0].gaps, *chain(*hidden.values())])
        )
        total = (
            len(data.observables[0].values) // 8
            if data.weights is None
            else float(np.frombuffer(data.weights, "<f8").sum())
        )
    else:
        raise UsageError("the spurious-signal test needs counts or events, not points with errors")
    if len(data.observables) > 1:
        raise UsageError("the spurious-signal test takes one observable")
    edges = np.array(template.observables[0].edges)
    tolerance = _SAME_EDGE * np.diff(edges).min()
    places = np.searchsorted(edges, wanted - tolerance).clip(max=len(edges) - 1)
    if (missed := np.abs(edges[places] - wanted) > tolerance).any():
        raise InputError(f"the template has no bin edge at {wanted[missed][0]:g}, where the data have one")
    if isinstance(data, EventData):
        places = np.arange(places[0], places[-1] + 1)
        wanted, ends = edges[places], wanted
        wanted[np.searchsorted(wanted, ends - tolerance)] = ends
    gaps = data.observables[0].gaps

    def merged(values: list[float], factor: float) -> list[float]:
        sums = np.add.reduceat(values[: places[-1]], places[:-1])
        scaled: list[float] = (sums * open_bins(gaps, wanted) * factor).tolist()
        return scaled

    is_seen = open_bins(hidden.get(data.observables[0].name, ()), wanted)
    if not (size := sum(compress(merged(template.counts, 1), is_seen))) > 0:
        raise InputError("the template is empty within the window of the data")
    scale = total / size
    variances = template.variances and merged(template.variances, scale**2)
    observable = BinnedObservable(data.observables[0].name, wanted.tolist(), gaps)
    return CountData([observable], merged(template.counts, scale), variances), scale


def _for_bias(model: Likelihood) -> Likelihood:
    """The signal may go negative, and systematics stay out of its error."""
    parameters = with_bounds_for(model, "unbounded", model.parameters.free_poi()).parameters
    held = parameters.holding(*model.constraints.index.tolist())
    return model.with_parameters(replace(parameters, fixed=held))


def _first_fits(scan: Scan) -> Minima:
    """Of all points in one batch, from no signal."""
    parameters = scan.model.parameters
    held = parameters.holding(*scan.scanned.values())
    starts = scan.at(parameters.start_with(parameters.free_poi(), 0.0), range(len(scan.points)))
    model = scan.model.with_parameters(replace(parameters, fixed=held))
    with located(scan.points[0].name):
        first = scan.likelihood(0)
    _require_no_idle(first, starts[0])
    return minimise(model, model.observed, starts, held)


def _require_no_idle(model: Likelihood, start: Array) -> None:
    curvature = model.derivatives(start[None], model.observed, exact=False).hessian.scale()[0]
    if (idle := ~model.parameters.fixed & ~model.idle(start) & (curvature == 0)).any():
        name = model.parameters.names[int(idle.argmax())]
        advice = f"{option('scan')} or {option('fix')} it"
        raise UsageError(f"{name!r} floats, but means nothing without a signal", advice)


def _fit_point(job: tuple[Scan, ParametricChannel, Minima], number: int) -> SpuriousPoint:
    scan, channel, first = job
    point = scan.points[number]
    with located(point.name):
        model = scan.likelihood(number)
    parameters, poi = model.parameters, model.parameters.free_poi()
    if first.converged[number]:
        fit = deepest(Minimum(model, model.observed, parameters.fixed, first, "newton", number))
    else:
        fit = best_fit(model, model.observed, parameters.start_with(poi, 0.0))
    if fit.inverse_hessian.degenerate[poi]:
        raise NoResultError(f"{point.name}: the signal cannot be told from the background")
    is_signal = [component.signal for component in channel.components]
    events = float(model.predict(parameters.start_with(poi, 1.0))[0].yields[is_signal].sum())
    signal, error = events * float(fit.x[poi]), events * float(fit.inverse_hessian.errors[poi])
    has_errors = fit.covariance is not fit.inverse_hessian
    return SpuriousPoint(
        channel=channel.name,
        name=point.name,
        values=point.values,
        signal=signal,
        error=error,
        ratio=signal / error,
        template_error=events * float(fit.covariance.errors[poi]) if has_errors else None,
    )
