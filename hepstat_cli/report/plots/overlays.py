"""Signals that are drawn over a fit of templates without being part of it."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.colours import NAVY, RED, THEORY, checked_colour
from hepstat_cli.report.plots.samples import LegendEntry
from hepstat_cli.report.plots.subject import PlotRequest, Series
from hepstat_cli.spec.workspace import Workspace

_COLOURS = (RED, NAVY, THEORY, "#2e7d32", "#00a3a3")


class Overlay(Struct, frozen=True):
    """A signal's yields, by channel."""

    label: str
    colour: str
    bins: dict[str, Array]


def overlaid_signals(request: PlotRequest, entries: Sequence[LegendEntry]) -> list[Overlay]:
    """Those of every document, at the nominal values of all parameters but the POIs.

    A fit whose POI was held at zero gets its signal at 1, unless the request says otherwise.
    """
    first = request.series[0]
    fit = first.result(FitResult)
    is_without_signal = fit.poi in fit.parameters and (poi := fit.parameters[fit.poi]).fixed and not poi.value
    if request.overlay is None and is_without_signal and first.parts:
        request = replace(request, overlay=1.0)
    if not request.overlay:
        return []
    found, colours = [], cycle(_COLOURS)
    for series in request.series:
        if not series.parts:
            raise UsageError(f"{option('overlay')} needs the document's model", place=series.document.origin)
        signals = _signals(series, request.overlay)
        own = [each for each in entries if each.signal] if series is first else []
        if series is not first and (
            names := list(dict.fromkeys(n for each in signals.values() for n in each))
        ):
            chosen = next((series.look.colours[name] for name in names if name in series.look.colours), None)
            own = [LegendEntry(series.label, checked_colour(chosen) if chosen else "", names)]
        for entry in own:
            bins = {
                name: total for name, each in signals.items() if (total := entry.sum_of(each)) is not None
            }
            default = next(colours)
            found += [
                Overlay(request.overlay_label(entry.label, series), entry.colour or default, bins)
            ] * bool(bins)
    return found


def _signals(series: Series, strength: float) -> dict[str, dict[str, Array]]:
    """By channel and sample: the yields of those that the POIs change."""
    from hepstat_cli.likelihood.compile import compile_model

    found = {}
    for part in (each for each in series.parts if isinstance(each, Workspace)):
        likelihood = compile_model(part).whole
        points = (
            likelihood.parameters.start_at(dict.fromkeys(part.config.pois, at)) for at in (0.0, strength)
        )
        for without, each in zip(*map(likelihood.whole.predict, points), strict=True):
            is_changed = (without.yields != each.yields).any(axis=1)
            found[each.channel] = {each.samples[k]: each.yields[k] for k in np.flatnonzero(is_changed)}
    return found
