"""A systematic's up and down templates beside the nominal one, before and after smoothing."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import in_option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.chart import Axis, Chart, Panel, PlotFrame, spans_factor
from hepstat_cli.report.plots.colours import GREY, NAVY, RED
from hepstat_cli.report.plots.comparison import SPECTRUM_SIZE, bin_divisors
from hepstat_cli.report.plots.layers import Band, Curve, Dash, Guide, Layer, doubled, floats, steps
from hepstat_cli.report.plots.subject import PlotRequest, require
from hepstat_cli.spec.workspace import BinErrors, Channel, HistoSys, HistoSysData, NormSys, Sample, Workspace
from hepstat_cli.syntax.names import require_matching

_MOST_SHOWN = 6
# Each side's label and colour.
_SIDES = (("Up", RED), ("Down", NAVY))


class VariedSample(Struct, frozen=True):
    """One systematic's effect on one sample in one channel."""

    channel: Channel
    sample: Sample
    name: str
    modifiers: list[HistoSys | NormSys]

    def templates(self, original: bool = False) -> Array:
        """The yields (2, bins) up and down, with the change of the rate."""
        nominal = floats(self.sample.data)
        found, rates, scale = np.array([nominal, nominal]), np.ones((2, 1)), 1.0
        for each in self.modifiers:
            if isinstance(each, NormSys):
                rates *= [[each.data.hi], [each.data.lo]]
            else:
                data: HistoSysData = (each.original if original else None) or each.data
                found, scale = np.array([data.hi_data, data.lo_data]), each.scale
        # A datacard's templates may stand for several standard deviations.
        templates: Array = found * rates ** (1 / scale)
        return templates

    @property
    def size(self) -> float:
        """Its largest effect on the channel, as a χ² with Poisson errors."""
        total = np.abs([each.data for each in self.channel.samples]).sum(axis=0)
        return float((np.square(self.templates() - self.sample.data) / (total + 1)).sum(axis=1).max())


def variations(request: PlotRequest) -> Chart:
    """A frame for each systematic, sample and channel: of those asked for, the largest."""
    channels = [c for part in request.only.parts if isinstance(part, Workspace) for c in part.channels]
    require(channels, "it needs the model of a fit of templates")
    chosen = set(request.chosen_channels([each.name for each in channels]))
    found = [each for channel in channels if channel.name in chosen for each in _variations(channel)]
    for keyword, what, patterns in (
        ("sample", "sample", request.samples),
        ("only", "systematic", request.parameters),
    ):
        if patterns:
            names = [each.sample.name if what == "sample" else each.name for each in found]
            with in_option(keyword):
                kept = set(require_matching(patterns, dict.fromkeys(names), what))
            found = [each for each, name in zip(found, names, strict=True) if name in kept]
    shapes = [each for each in found if any(isinstance(m, HistoSys) for m in each.modifiers)]
    found = require(shapes or found * bool(request.parameters), "no systematic changes a shape")
    shown = sorted(found, key=lambda each: -each.size)[: request.top or _MOST_SHOWN]
    title = f"Leading {len(shown)} of {len(found)} variations" if len(shown) < len(found) else ""
    return Chart([_frame(each, request) for each in shown], SPECTRUM_SIZE, title)


def _variations(channel: Channel) -> Iterator[VariedSample]:
    for sample in channel.samples:
        by_name: dict[str, list[HistoSys | NormSys]] = {}
        for each in sample.modifiers:
            if isinstance(each, HistoSys | NormSys):
                by_name.setdefault(each.name, []).append(each)
        yield from (VariedSample(channel, sample, name, own) for name, own in by_name.items())


def _frame(variation: VariedSample, request: PlotRequest) -> PlotFrame:
    series, channel, sample = request.only, variation.channel, variation.sample
    nominal, edges = floats(sample.data), floats(channel.edges or np.arange(channel.bins + 1) + 0.5)
    title, unit = request.title_and_unit(channel.name)
    x, (per, _, events) = (
        steps(edges),
        bin_divisors(edges, np.ones(channel.bins, dtype=bool), unit, request.per),
    )
    percent = 100 / np.where(nominal != 0, nominal, np.nan)
    main: list[Layer] = []
    lower: list[Layer] = [Guide(y=0, colour=GREY, dash="-")]
    stated = [each.data for each in sample.modifiers if isinstance(each, BinErrors)]
    errors = np.linalg.norm(np.reshape(stated, (-1, channel.bins)), axis=0)
    if errors.any():
        sides = doubled((nominal - errors) / per), doubled((nominal + errors) / per)
        main.append(Band(x, *sides, colour=GREY, opacity=0.3, label="Statistical error"))
        lower.append(Band(x, doubled(-errors * percent), doubled(errors * percent), colour=GREY, opacity=0.3))
    final, original = variation.templates(), variation.templates(original=True)
    for is_original, templates in [(True, original)] * bool((original != final).any()) + [(False, final)]:
        for (side, colour), values in reversed(list(zip(_SIDES, templates, strict=True))):
            change = f" ({100 * (values.sum() / nominal.sum() - 1):+z.1f}%)" if nominal.sum() else ""
            label = f"{side}, original" if is_original else side + change.replace("-", "−")
            dash: Dash = ":" if is_original else "-"
            main.append(Curve(x, doubled(values / per), dash, label=label, colour=colour))
            lower.append(Curve(x, doubled((values - nominal) * percent), dash, colour=colour))
    main.append(Curve(x, doubled(nominal / per), label="Nominal"))
    across = Axis(title or "Observable" if channel.edges else "Bin", tight=True, whole=not channel.edges)
    log = spans_factor((nominal / per)[nominal > 0], 200)
    up = Axis(events if channel.edges else "Events", log, None if log or final.min() < 0 else 0)
    where = f"{series.look.samples.get(sample.name, sample.name)}, {series.channel_label(channel.name)}"
    return PlotFrame(
        Panel(across, up, main, [series.symbol(variation.name), where]),
        Panel(across, Axis("Change [%]"), lower),
    )
