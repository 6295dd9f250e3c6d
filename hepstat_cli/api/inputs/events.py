"""Events in trees and CSV files: the observable, the cuts and the weight, and templates filled with them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from hepstat_cli.api.inputs.options import OF_TEMPLATES, EventOptions, ReadingOptions, allow_only
from hepstat_cli.api.inputs.parameters import split_systematic
from hepstat_cli.api.inputs.templates import template_model
from hepstat_cli.api.options.access import given, parsed_by_name, parsed_each
from hepstat_cli.errors import UsageError, in_option, option
from hepstat_cli.readers.events.fill import MAX_SMOOTHED_BINS, Binning
from hepstat_cli.readers.events.templates import EventSource, WeightVariation
from hepstat_cli.readers.files import InputFile
from hepstat_cli.spec.model import ModelSpec, presented
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.syntax.assignments import split_list, split_optional_value
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.quantities import parse_number
from hepstat_cli.syntax.ranges import parse_edges

T = TypeVar("T")


def read_events(file: InputFile | None, options: ReadingOptions) -> ModelSpec:
    """Templates filled from the events in `file`, and in the files that the data and the samples name."""
    allow_only(options, (OF_TEMPLATES, EventOptions), "to templates from events")
    edges = edges_of(options)
    binning = binning_of(options, edges)
    if not edges or options["window"] is not None:
        advice = f"for an unbinned fit, give {option('signal_shape')} or {option('background_shape')}"
        raise UsageError(f"templates from events take {option('bins')}, not {option('window')}", advice)
    span = edges[-1] - edges[0]
    if options["kde"] and (len(edges) > MAX_SMOOTHED_BINS + 1 or math.isinf(span)):
        raise UsageError(f"{option('kde')} needs finite edges, and at most {MAX_SMOOTHED_BINS} bins")
    variations = parsed_each(options, "weight_syst", _weight_variation)
    kernels = parsed_by_name(options, "kde", partial(_kernel, span))
    if "scan" in options:
        from hepstat_cli.api.inputs.cuts import cut_grid, cut_points
        from hepstat_cli.readers.events.cuts import CutSource

        if points := cut_points(binning.cut, options):
            source = CutSource(binning, weight_of(options), variations, kernels, [*points.values()])
            return cut_grid(file, options, source, points)
    model = template_model(file, options, EventSource(binning, weight_of(options), variations, kernels))
    title = binning.observable.text.strip("`")
    return presented(model, Presentation(axes={channel.name: title for channel in model.channels}))


def _weight_variation(text: str) -> WeightVariation:
    form = "NAME[:SAMPLE]=UP,DOWN"
    name, samples, value = split_systematic(text, form)
    if len(sides := split_list(value)) > 2:
        raise UsageError(f"{text!r} is not of the form {form}")
    return WeightVariation(name, samples, list(map(Formula, sides)))


def _kernel(span: float, text: str) -> tuple[str, float | None]:
    pattern, value = split_optional_value(text)
    width = None if value is None else parse_number(value)
    if width is not None and not 1e-9 * span < width <= span:
        raise UsageError(f"in {text!r}, WIDTH must be above zero and within the range of {option('bins')}")
    return pattern, width


def binning_of(options: EventOptions, edges: Sequence[float], *more_cuts: str) -> Binning:
    """The observable in these bins, for the events that pass the options' cuts and `more_cuts`."""
    if (observable := _single(options, "observable", Formula)) is None:
        first = option(given(options, EventOptions)[0])
        raise UsageError(f"{first} applies to events", f"name what to fit with {option('observable')}")
    return Binning(observable, list(edges), cut_of(options, *more_cuts))


def edges_of(options: EventOptions) -> list[float]:
    """The edges of templates, or none."""
    return _single(options, "bins", parse_edges) or []


def _single(options: EventOptions, keyword: str, parse: Callable[[str], T]) -> T | None:
    if len(values := parsed_each(options, keyword, parse)) > 1:
        advice = f"for several, fit functions with {option('signal_shape')} or {option('background_shape')}"
        raise UsageError(f"templates from events take one {option(keyword)}", advice)
    return values[0] if values else None


def cut_of(options: EventOptions, *more_cuts: str) -> Formula | None:
    """The options' cuts and `more_cuts`, as one."""
    return _joined(options, "cut", "&&", *more_cuts)


def weight_of(options: EventOptions) -> Formula | None:
    """The weight of simulated events: the product of those given."""
    return _joined(options, "weight", "*")


def _joined(options: EventOptions, keyword: str, operator: str, *more: str) -> Formula | None:
    """The formulas of an option, and `more`, with the operator between them."""
    parts = [*more, *(each.text for each in parsed_each(options, keyword, Formula))]
    whole = f" {operator} ".join(f"({part})" for part in parts) if len(parts) > 1 else "".join(parts)
    with in_option(keyword):
        return Formula(whole) if parts else None
