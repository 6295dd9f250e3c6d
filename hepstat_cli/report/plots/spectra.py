"""Data against a model, with their ratio beneath."""

from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results.check import CheckResult
from hepstat_cli.document.results.fit import ChannelYields, FitResult
from hepstat_cli.document.results.lee import LeeResult
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.binomial import binomial_interval
from hepstat_cli.numerics.tails import normal_cdf
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, PlotFrame, spans_factor
from hepstat_cli.report.plots.colours import FILLS, GREY, RED
from hepstat_cli.report.plots.excess import local_and_global
from hepstat_cli.report.plots.layers import Band, Curve, Guide, Layer, Markers, doubled, floats, steps
from hepstat_cli.report.plots.subject import PlotRequest, require
from hepstat_cli.report.table import data_label

FitStage = Literal["prefit", "postfit"]
_STAGES = {"prefit": "Pre-fit", "postfit": "Post-fit"}
# With more channels than this, each becomes one bin of a summary.
_MOST_FRAMES = 6
_SIZE = (5.4, 4.8)
# More signals than there are colours are drawn as one.
_SIGNAL_FILLS = (RED, "#f08a8a", "#6d1200")
_ALL_SIGNALS = "Signal"


class StackedHistogram(Struct, frozen=True):
    """Bins have `edges`, or `names`, or else only numbers. Without `data_errors`, the data are counts."""

    data: Array
    samples: dict[str, Array]
    errors: Array
    notes: list[str]
    edges: list[float] | None = None
    data_errors: list[float] | None = None
    names: list[str] | None = None
    observable: str = "Observable"
    # For binomial counts; infinite for a Poisson one among them.
    trials: list[float] | None = None
    # Stretches that were not fitted.
    gaps: list[tuple[float, float]] | None = None


def fitted(request: PlotRequest, stage: FitStage) -> Chart:
    """The model before or after the fit: a frame for each channel and observable, or a bin for each."""
    yields = require(request.only.result(FitResult).yields, "the fit has no yields")
    chosen = request.chosen_channels([channel.name for channel in yields])
    channels = [channel for channel in yields if channel.name in chosen]
    for total in (channel.total for channel in channels):
        advice = "give one in the shape, as in yield~100" if stage == "prefit" else "fix it, and fit again"
        require(getattr(total, stage), total.reason or "", advice)
    signals = _signal_names(channels)
    is_named = len(channels) > 1 or bool(request.channels)
    spectra = [_of_channel(channel, stage, signals, is_named) for channel in channels]
    counting = all(len(channel.data) == 1 and not channel.edges for channel in channels)
    if counting or len(channels) > (2 if request.channels else 1) * _MOST_FRAMES:
        spectra = [_summary(channels, spectra, stage)]
    else:
        spectra = [
            replace(_of_channel(each, stage, signals, False), notes=whole.notes, observable=each.name)
            if channel.projections
            else whole
            for channel, whole in zip(channels, spectra, strict=True)
            for each in channel.projections or [channel]
        ]
    colours = _colours(channels, signals)
    size = (max(_SIZE[0], min(0.2 * len(spectra[0].names or ()), 16)), _SIZE[1])
    return Chart([_frame(spectrum, colours, request) for spectrum in spectra], size)


def bump(request: PlotRequest) -> Chart:
    """BumpHunter's most significant window."""
    result = request.only.result(LeeResult)
    found = require(result.bump, "the result is not of a bump hunt")
    data, samples = floats(found.data), {"Background": floats(found.background)}
    spectrum = StackedHistogram(data, samples, 0 * data, [local_and_global(result)], found.edges)
    ends = _edges(spectrum)[[found.first_bin, found.last_bin + 1]]
    window = [Guide(x=ends[0], colour=RED, label="Largest excess"), Guide(x=ends[1], colour=RED)]
    return Chart([_frame(spectrum, {"Background": "#92c5ee"}, request, window)], _SIZE)


def slices(request: PlotRequest) -> Chart:
    """Data against simulation, in slices of another variable."""
    comparisons = require(request.only.result(CheckResult).comparisons, "the check compared no slices")
    several = len({comparison.channel for comparison in comparisons}) > 1
    spectra = [
        StackedHistogram(
            data=floats(each.data),
            samples={"Simulation": floats(each.simulation)},
            errors=floats(each.simulation_errors),
            notes=[*[comparison.channel] * several, _between(each.low, comparison.variable, each.high)],
            edges=None if None in comparison.edges else floats(comparison.edges).tolist(),
            observable=comparison.observable,
        )
        for comparison in comparisons
        for each in comparison.slices
    ]
    return Chart([_frame(each, {"Simulation": FILLS[0]}, request) for each in spectra], _SIZE)


def _between(low: float | None, variable: str, high: float | None) -> str:
    return ("" if low is None else f"{low:g} ≤ ") + variable + ("" if high is None else f" < {high:g}")


def _of_channel(
    channel: ChannelYields, stage: FitStage, signals: dict[str, str], named: bool
) -> StackedHistogram:
    samples: dict[str, Array] = {}
    for sample in channel.samples:
        name = signals.get(sample.name, sample.name)
        samples[name] = samples.get(name, 0) + floats(getattr(sample, stage).bins)
    errors = floats(getattr(channel.total, stage).bin_errors)
    notes = [channel.name] * named + [_STAGES[stage]]
    if channel.unfitted:
        state = "blinded" if None in channel.data else "not fitted"
        notes.append(state.capitalize() if len(channel.unfitted) == len(channel.data) else f"Partly {state}")
    return StackedHistogram(
        floats(channel.data),
        samples,
        errors,
        notes,
        channel.edges,
        channel.data_errors,
        trials=channel.trials,
        gaps=channel.gaps,
    )


def _summary(
    channels: list[ChannelYields], spectra: list[StackedHistogram], stage: FitStage
) -> StackedHistogram:
    """One bin for each channel."""
    names = dict.fromkeys(name for each in spectra for name in each.samples)
    samples = {name: floats([np.sum(each.samples.get(name, 0.0)) for each in spectra]) for name in names}
    errors = floats([getattr(channel.total, stage).error for channel in channels])
    data, data_errors = floats([channel.total_data for channel in channels]), None
    if any(channel.data_errors is not None for channel in channels):
        data_errors = [
            float(np.hypot.reduce(each.data_errors or np.sqrt(floats(each.data)))) for each in channels
        ]
    bins, trials = [channel.name for channel in channels], [sum(each.trials or [np.inf]) for each in channels]
    return StackedHistogram(
        data, samples, errors, [_STAGES[stage]], data_errors=data_errors, names=bins, trials=trials
    )


def _signal_names(channels: list[ChannelYields]) -> dict[str, str]:
    """Each signal's name in the legend. If the POI changes every sample, none is treated as signal."""
    samples = [sample for channel in channels for sample in channel.samples]
    names = {sample.name: sample.name for sample in samples if sample.signal}
    if all(sample.name in names for sample in samples):
        return {}
    return names if len(names) <= len(_SIGNAL_FILLS) else dict.fromkeys(names, _ALL_SIGNALS)


def _colours(channels: list[ChannelYields], signals: dict[str, str]) -> dict[str, str]:
    """The samples to show, from the bottom of the stack: the same before and after the fit."""
    sizes: dict[str, float] = {}
    for sample in (sample for channel in channels for sample in channel.samples):
        known = sample.prefit or sample.postfit
        sizes[sample.name] = sizes.get(sample.name, 0) + (abs(known.value) if known else 0)
    largest = sorted((name for name in sizes if name not in signals), key=lambda name: -sizes[name])
    shown = largest if len(largest) <= len(FILLS) else largest[: len(FILLS) - 1]
    on_top = zip(dict.fromkeys(signals.values()), _SIGNAL_FILLS, strict=False)
    return dict(reversed(list(zip(shown, FILLS, strict=False)))) | dict(on_top)


def _edges(spectrum: StackedHistogram) -> Array:
    first = 0.5 if spectrum.names is None else -0.5
    return floats(spectrum.edges or np.arange(len(spectrum.data) + 1) + first)


def _frame(
    spectrum: StackedHistogram,
    colours: dict[str, str],
    request: PlotRequest,
    marks: list[Guide] | None = None,
) -> PlotFrame:
    edges, unit, data_name = _edges(spectrum), request.unit, data_label("Data", request.only.document.asimov)
    x, centres, widths = steps(edges), (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    shown = np.ones(len(centres), dtype=bool)
    for start, end in spectrum.gaps or ():
        shown &= (edges[:-1] < start) | (edges[1:] > end)
    even = np.allclose(widths[shown], widths[shown][0], rtol=1e-4, atol=0)
    # Bins of unequal width would distort the shape.
    per = np.ones_like(widths) if even else widths
    rest = [bins for name, bins in spectrum.samples.items() if name not in colours]
    stack = [("Other", FILLS[-1], np.sum(rest, axis=0))] if rest else []
    stack += [(name, colours[name], spectrum.samples[name]) for name in colours if name in spectrum.samples]
    # A negative sample lowers the bottom of the stack, so that its top is still the total.
    height = np.sum([np.minimum(bins, 0) for _, _, bins in stack], axis=0)
    layers: list[Layer] = []
    for name, colour, bins in stack:
        low, height = height, height + np.maximum(bins, 0)
        sides = doubled(low / per), doubled(height / per)
        layers.append(Band(x, *sides, label=name, colour=colour, ranged=False))
    below, above = _data_errors(spectrum)
    size = 4.5 if len(centres) <= 50 else 3.0 if len(centres) <= 150 else 1.5

    def compared(scale: Array, labelled: bool) -> list[Layer]:
        low, high = (doubled((height + sign * spectrum.errors) / scale) for sign in (-1, 1))
        band = Band(x, low, high, hatched=True, colour="#1a1a1a", label="Uncertainty" * labelled)
        seen = shown & np.isfinite(spectrum.data)
        errors, values = ((below / scale)[seen], (above / scale)[seen]), (spectrum.data / scale)[seen]
        data = Markers(centres[seen], values, y_errors=errors, size=size, label=data_name * labelled)
        return [*[band] * bool(spectrum.errors.any()), *[data] * bool(seen.any())]

    positive = (height / per)[height > 0]
    log = spans_factor(positive, 50) and bool(height.max() > 300)
    floor = float(np.nanmin((spectrum.data - below) / per, initial=0.0))
    if log:
        least = np.min((spectrum.data / per)[spectrum.data > 0], initial=positive.min())
        floor = max(least / 4, 0.02 / per.max())
    label = spectrum.observable if spectrum.edges else "" if spectrum.names else "Bin"
    across = Axis(label, tight=True, whole=not spectrum.edges, names=spectrum.names)
    width = (f"{widths[0]:.3g} {unit}" if unit else "bin") if even else unit or "unit"
    up = Axis(f"Events / {width}" if spectrum.edges else "Events", log=log, low=floor)
    total = Curve(x, doubled(np.where(shown, height / per, np.nan)), width=0.7)
    marks = [*(marks or ()), *(Guide(x=end, colour=GREY) for gap in spectrum.gaps or () for end in gap)]
    main = Panel(across, up, [*layers, total, *marks, *compared(per, True)], spectrum.notes)
    model = np.where(height > 0, height, np.nan)
    guides = [Guide(y=1, colour=GREY, dash="-"), *(Guide(x=mark.x, colour=mark.colour) for mark in marks)]
    ratio = [*guides, *compared(model, False)]
    return PlotFrame(main, below=Panel(across, _ratio_axis(data_name, spectrum, model, above), ratio))


def _ratio_axis(name: str, spectrum: StackedHistogram, model: Array, errors: Array) -> Axis:
    """Wide enough for every point, and for most of their errors."""
    known = np.isfinite(model)
    # Where the data are blinded, the band alone is shown.
    ratio = np.nan_to_num(spectrum.data / model, nan=1.0)[known]
    sizes = (np.fmax(errors, spectrum.errors) / model)[known]
    reaches = np.abs(ratio - 1) + np.minimum(sizes, np.median(sizes)) if known.any() else None
    reach = 1 if reaches is None else max(1.15 * float(reaches.max()), 1e-6)
    low = max(1 - reach, min(ratio.min(initial=0), -0.05 * reach))
    return Axis(f"{name} / model", low=low, high=1 + reach)


def _data_errors(spectrum: StackedHistogram) -> tuple[Array, Array]:
    """The sizes of the error bars below and above the data."""
    if spectrum.data_errors is not None:
        return floats(spectrum.data_errors), floats(spectrum.data_errors)
    counts = np.fmax(spectrum.data, 0)
    lower, upper = garwood(counts)
    if (binomial := np.isfinite(trials := floats(spectrum.trials or [np.inf]))).any():
        ends = binomial_interval(counts[binomial], trials[binomial], 2 * normal_cdf(1) - 1, "clopper-pearson")
        lower[binomial], upper[binomial] = trials[binomial] * ends
    return counts - lower, upper - counts


def garwood(counts: Array) -> tuple[Array, Array]:
    """The central 68.27% interval for a Poisson mean: Garwood, Biometrika 28 (1936) 437.

    For a count n, the lower end solves P(N ≥ n) = 15.87%, and the upper end P(N ≤ n) = 15.87%.
    """
    from scipy.special import gammaincinv

    lower = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), normal_cdf(-1)), 0)
    return floats(lower), floats(gammaincinv(counts + 1, normal_cdf(1)))
