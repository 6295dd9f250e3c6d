"""Data against a model: in each channel, or in a summary that has a bin for each."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.check import CheckResult
from hepstat_cli.document.results.fit import ChannelYields, FitResult
from hepstat_cli.document.results.lee import LeeResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, PlotFrame
from hepstat_cli.report.plots.colours import FILLS, NAVY, RED
from hepstat_cli.report.plots.comparison import SPECTRUM_SIZE, DataPoints, ModelValues, lower_panel
from hepstat_cli.report.plots.excess import local_and_global
from hepstat_cli.report.plots.layers import Curve, Guide, floats
from hepstat_cli.report.plots.overlays import Overlay, overlaid_signals
from hepstat_cli.report.plots.samples import LegendEntry, legend_entries
from hepstat_cli.report.plots.stacks import StackedHistogram, stacked
from hepstat_cli.report.plots.subject import PlotRequest, require
from hepstat_cli.report.table import data_label
from hepstat_cli.spec.parametric import ParametricModel
from hepstat_cli.spec.workspace import Workspace

FitStage = Literal["prefit", "postfit"]
_STAGES = {"prefit": "Pre-fit", "postfit": "Post-fit"}
# With more channels than this, each becomes one bin of a summary.
MOST_FRAMES = 6


def fitted(request: PlotRequest, stage: FitStage) -> Chart:
    """The model before or after the fit, with a frame for each channel and observable if they are few."""
    channels, entries = _chosen(request, stage)
    is_counting = all(len(each.data) == 1 and not each.edges for each in channels)
    if is_counting or len(channels) > (2 if request.channels else 1) * MOST_FRAMES:
        return _summary(request, stage, channels, entries)
    series, frames = request.series[0], dict[str, list[PlotFrame]]()
    is_named = len(channels) > 1 or bool(request.channels)
    notes = {
        c.name: [series.channel_label(c.name)] * (is_named or c.name in series.look.channels)
        for c in channels
    }
    for model in (part for part in series.parts if isinstance(part, ParametricModel)):
        if own := [each for each in channels if any(each.name == c.name for c in model.channels)]:
            from hepstat_cli.report.plots.functions import FittedFunctions

            functions = FittedFunctions(request, model, stage == "prefit", entries)
            before = [_STAGES[stage]] * (stage == "prefit")
            frames |= {each.name: functions.frames(each, notes[each.name] + before) for each in own}
    if not frames:
        _refuse_bins(request)
    overlays = overlaid_signals(request, entries)
    for channel in (each for each in channels if each.name not in frames):
        frames[channel.name] = []
        for view in channel.projections or [channel]:
            title, unit = request.title_and_unit(channel.name, view.name if channel.projections else "")
            spectrum = replace(_of_channel(request, view, stage, overlays), title=title, unit=unit)
            spectrum = replace(spectrum, notes=[*notes[channel.name], _STAGES[stage]])
            draw = _points(request, view, spectrum) if view.positions else stacked(spectrum, entries, request)
            frames[channel.name].append(draw)
    return Chart([frame for each in channels for frame in frames[each.name]], SPECTRUM_SIZE)


def summary(request: PlotRequest, stage: FitStage) -> Chart:
    """One bin for each channel."""
    channels, entries = _chosen(request, stage)
    require(len(channels) > 1, "there is only one channel")
    return _summary(request, stage, channels, entries)


def bump(request: PlotRequest) -> Chart:
    """BumpHunter's most significant window."""
    result = request.only.result(LeeResult)
    found = require(result.bump, "the result is not of a bump hunt")
    data, samples = floats(found.data), {"": floats(found.background)}
    title, unit = request.title_and_unit(next(iter(request.only.look.axes), ""))
    spectrum = StackedHistogram(data, samples, 0 * data, [local_and_global(result)], found.edges)
    ends = spectrum.bin_edges()[[found.first_bin, found.last_bin + 1]]
    window = [Guide(x=ends[0], colour=RED, label="Largest excess"), Guide(x=ends[1], colour=RED)]
    entries = [LegendEntry("Background", "#92c5ee", [""])]
    return Chart(
        [stacked(replace(spectrum, title=title, unit=unit), entries, request, window)], SPECTRUM_SIZE
    )


def slices(request: PlotRequest) -> Chart:
    """Data against simulation, in slices of another variable."""
    comparisons = require(request.only.result(CheckResult).comparisons, "the check compared no slices")
    several = len({comparison.channel for comparison in comparisons}) > 1
    spectra = [
        StackedHistogram(
            data=floats(each.data),
            samples={"": floats(each.simulation)},
            errors=floats(each.simulation_errors),
            notes=[*[comparison.channel] * several, _between(each.low, comparison.variable, each.high)],
            edges=None if None in comparison.edges else floats(comparison.edges).tolist(),
            title=comparison.observable,
            unit=request.unit,
            prefit=True,
        )
        for comparison in comparisons
        for each in comparison.slices
    ]
    entries = [LegendEntry("Simulation", FILLS[0], [""])]
    return Chart([stacked(each, entries, request) for each in spectra], SPECTRUM_SIZE)


def _between(low: float | None, variable: str, high: float | None) -> str:
    return ("" if low is None else f"{low:g} ≤ ") + variable + ("" if high is None else f" < {high:g}")


def _chosen(request: PlotRequest, stage: FitStage) -> tuple[list[ChannelYields], list[LegendEntry]]:
    """The channels to draw, and how their samples are shown. Further documents only lend their signals."""
    series = request.series[0] if request.overlay else request.only
    yields = require(series.result(FitResult).yields, "the fit has no yields")
    by_name = {channel.name: channel for channel in yields}
    channels = [by_name[name] for name in request.chosen_channels(list(by_name))]
    unknown = {each.name: each.total.reason or "" for each in channels if not getattr(each.total, stage)}
    for name, reason in unknown.items():
        advice = "give one in the shape, as in yield~100" if stage == "prefit" else "fix it, and fit again"
        require(len(unknown) < len(channels), reason, advice)
        journal.warn("not-drawn", f"channel {name!r} is not drawn: {reason}")
    channels = [each for each in channels if each.name not in unknown]
    return channels, legend_entries(yields, series.look)


def _refuse_bins(request: PlotRequest) -> None:
    if request.bins:
        advice = f"to merge the bins of templates, fit them after hepstat model {option('rebin')}"
        raise UsageError(f"{option('bins')} needs a fit of functions, with its model", advice)


def _of_channel(
    request: PlotRequest, channel: ChannelYields, stage: FitStage, overlays: Sequence[Overlay]
) -> StackedHistogram:
    binned = (
        each for part in request.series[0].parts if isinstance(part, Workspace) for each in part.channels
    )
    labels = next((each.labels for each in binned if each.name == channel.name), None)
    return StackedHistogram(
        data=floats(channel.data),
        samples={sample.name: floats(getattr(sample, stage).bins) for sample in channel.samples},
        errors=floats(getattr(channel.total, stage).bin_errors),
        notes=[],
        edges=channel.edges,
        data_errors=channel.data_errors,
        names=labels if labels and not channel.edges and len(labels) <= 40 else None,
        trials=channel.trials,
        gaps=channel.gaps,
        masked=np.isin(np.arange(len(channel.data)), channel.unfitted),
        prefit=stage == "prefit",
        overlays=[
            (each.label, each.colour, each.bins[channel.name])
            for each in overlays
            if channel.name in each.bins
        ],
    )


def _summary(
    request: PlotRequest, stage: FitStage, channels: list[ChannelYields], entries: list[LegendEntry]
) -> Chart:
    require(
        not any(each.positions for each in channels),
        "points have no sum",
        f"choose some with {option('channel')}",
    )
    _refuse_bins(request)
    spectra = [_of_channel(request, each, stage, ()) for each in channels]
    names = dict.fromkeys(name for each in spectra for name in each.samples)
    data_errors = None
    if any(each.data_errors is not None for each in spectra):
        data_errors = [float(np.hypot.reduce(each.data_errors or np.sqrt(each.data))) for each in spectra]
    whole = StackedHistogram(
        data=floats([each.data.sum() for each in spectra]),
        samples={name: floats([np.sum(each.samples.get(name, 0.0)) for each in spectra]) for name in names},
        errors=floats([getattr(channel.total, stage).error for channel in channels]),
        notes=[_STAGES[stage]],
        data_errors=data_errors,
        names=[request.series[0].channel_label(channel.name) for channel in channels],
        trials=[sum(each.trials or [np.inf]) for each in channels],
        masked=np.array([len(each.unfitted) == len(each.data) for each in channels]),
        prefit=stage == "prefit",
        overlays=[
            (each.label, each.colour, floats([np.sum(each.bins.get(c.name, 0.0)) for c in channels]))
            for each in overlaid_signals(request, entries)
        ],
    )
    width = max(SPECTRUM_SIZE[0], min(0.2 * len(channels) + 3, 16))
    return Chart([stacked(whole, entries, request)], (width, SPECTRUM_SIZE[1]))


def _points(request: PlotRequest, channel: ChannelYields, spectrum: StackedHistogram) -> PlotFrame:
    """Without the model, only the function's values at the points are known."""
    x, errors, total = (
        floats(channel.positions or ()),
        floats(channel.data_errors or ()),
        sum(spectrum.samples.values(), 0 * spectrum.data),
    )
    data = DataPoints(data_label("Data", request.series[0].document.asimov), x, spectrum.data, errors, errors)
    background = sum((spectrum.samples[each.name] for each in channel.samples if not each.signal), 0 * x)
    model, across = ModelValues(x, total, background, 0 * x), Axis(spectrum.title or "x")
    layers = [Curve(x, total, label="Fit", colour=NAVY), *data.legend_markers()]
    lower = lower_panel(request.panel or "pulls", across, data, model, model)
    return PlotFrame(Panel(across, Axis("y"), layers, spectrum.notes), lower)
