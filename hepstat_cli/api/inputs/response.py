"""Unfolding: templates whose signal is a response matrix."""

import re

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.inputs.options import (
    OF_TEMPLATES,
    ReadingOptions,
    ResponseOptions,
    allow_only,
    ignored,
    sample_texts,
)
from hepstat_cli.api.inputs.templates import finished_templates, template_rules, workspace_of
from hepstat_cli.api.options.access import only_with, parsed, refuse, texts
from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.response.matrices import TRUE_WORD, ResponseSource
from hepstat_cli.readers.response.true_bins import TrueBins
from hepstat_cli.readers.templates.build import load
from hepstat_cli.readers.templates.choice import Choice, Entry, TemplatePart, choose_named
from hepstat_cli.readers.templates.references import Reference, names_file
from hepstat_cli.readers.templates.sources import BinnedSource, gather
from hepstat_cli.spec.workspace import Workspace
from hepstat_cli.syntax.assignments import split_list
from hepstat_cli.syntax.quantities import parse_number

_LUMINOSITY = re.compile(r"(.+?)\s*(?:(?:/|i)\s*([afpnuµμm]?b)|([afpnuµμm]?b)\s*\^?(?:-1|⁻¹|\{-1\}))")


def read_response(file: InputFile | None, options: ReadingOptions) -> Workspace:
    """The model with a parameter of interest for each true bin."""
    only_with(options, ResponseOptions, "response")
    refuse(options, ("signal", "signals"), f"with {option('response')}, which is the signal")
    allow_only(options, (OF_TEMPLATES, ResponseOptions), "to a response")
    truth = parsed(options, "true_spectrum", str)
    if "luminosity" in options and not truth:
        advice = "name the response itself if its flow bins hold every event that it misses"
        raise UsageError(f"a cross-section needs {option('true_spectrum')}, for the efficiency", advice)
    luminosity, unit = parsed(options, "luminosity", _luminosity) or (1.0, "events")
    if is_projection := truth in texts(options, "response"):
        truth = None
    references = [Reference.parse(text) for text in texts(options, "response") if names_file(text)]
    source = ResponseSource(
        texts(options, "correlated_error"), [r.pattern for r in references if not r.object]
    )
    for text in texts(options, "response"):
        _named(text, "response", file, source)
    true_parts = _named(truth, "true_spectrum", file, BinnedSource()) if truth else []
    unused = [*ignored(options), *([truth] if truth and not names_file(truth) else ())]
    choice = Choice(*sample_texts(options), unused)
    if file and not truth and not choice.background:
        _refuse_idle_truth(source.entries(file), choice, file.name)
    parts = gather(file, choice, source)
    found = finished_templates(parts, options, source)
    _require_one_layout(parts, source)
    bins = TrueBins(found, source.layouts, options["true_axis"])
    prediction = None
    if truth or is_projection:
        spectrum = _true_spectrum(true_parts, options) if truth else bins.generated()
        prediction = [events / luminosity for events in bins.set_spectrum(spectrum)]
    return bins.unfolding(workspace_of(bins.templates, file, options), prediction, unit)


def _refuse_idle_truth(entries: list[Entry], choice: Choice, origin: str) -> None:
    """It has no role, and the usual advice to make it a background would be wrong."""
    for entry in (each for each in entries if TRUE_WORD.fullmatch(each.name)):
        if not choice.ignores(entry) and not any(
            entry.is_called(pattern) for _, pattern in choice.patterns()
        ):
            advice = f"add {option('true_spectrum', entry.name)}, or {option('ignore', entry.name)}"
            raise InputError(f"{entry.noun} {entry.path!r} has no role", advice, origin)


def _luminosity(text: str) -> tuple[float, str]:
    """The number, and the unit of the cross-sections."""
    if not (match := _LUMINOSITY.fullmatch(text.strip())) or (value := parse_number(match[1])) <= 0:
        raise UsageError(f"{text!r} is not a luminosity with its unit, such as 139/fb")
    return value, match[2] or match[3]


def _named(text: str, keyword: str, file: InputFile | None, source: BinnedSource) -> list[TemplatePart]:
    """What an option's NAME or FILE:OBJECT stands for, which must be something."""
    reference = Reference.parse(text) if names_file(text) else None
    if not reference and not file:
        raise UsageError(f"{option(keyword, text)} needs FILE:OBJECT, as there is no input")
    parts = []
    for each in reference.files() if reference else filter(None, [file]):
        if reference and each.kind != "hepdata":
            each.object = None
        entries = source.entries(each)
        for pattern in [(reference.object or "*").strip("/")] if reference else split_list(text):
            if not any(entry.is_called(pattern.partition(";")[0]) for entry in entries):
                names = listed(dict.fromkeys(entry.name for entry in entries))
                raise UsageError(f"{option(keyword, text)} matches nothing", f"there are {names}", each.name)
            parts += choose_named(entries, "signal", pattern, (), each.name)
    return parts


def _true_spectrum(parts: list[TemplatePart], options: ReadingOptions) -> Histogram:
    """Each channel may have a copy of it."""
    # No warning of its flow bins is due, since nothing is measured there.
    with journal.keeping():
        found = [each.nominal for each in load(parts, template_rules(options))]
    if not found or any(each.values != found[0].values for each in found):
        advice = f"name one of {listed(each.where for each in found)}" if found else "name it as FILE:OBJECT"
        raise UsageError(f"{option('true_spectrum')} must be one histogram", advice)
    return found[0]


def _require_one_layout(parts: list[TemplatePart], source: ResponseSource) -> None:
    """The responses of a channel, and their variations, must have the same bins."""
    firsts: dict[str, tuple[str, object]] = {}
    for part in (part for part in parts if part.role == "signal"):
        for where in (each.where for each in (part.nominal, *part.companions.values())):
            layout = source.layouts.get(where)
            bins = layout and [replace(axis, title="") for axis in (layout.x, layout.y)]
            if (first := firsts.setdefault(part.channel, (where, bins)))[1] != bins:
                raise InputError(f"{where} and {first[0]} have different bins")
