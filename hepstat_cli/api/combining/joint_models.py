"""From the inputs and options of `combine` to a joint model."""

from typing import Any

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.combining.inputs import (
    CombineOptions,
    LabelledInput,
    correlation_number,
    split_correlation,
)
from hepstat_cli.api.inputs import options as reading
from hepstat_cli.api.inputs.many import read_each
from hepstat_cli.api.inputs.parameters import with_parameters, with_signals
from hepstat_cli.api.inputs.source import is_roofit, read_file
from hepstat_cli.api.options.access import parsed_by_name, refuse, texts, without
from hepstat_cli.document import Document
from hepstat_cli.editing.joining.join import Joining, JoinRules, joined_grid
from hepstat_cli.editing.joining.member import Member, require_independent
from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.fitting.asimov import with_expected_data
from hepstat_cli.inference.fit.compatibility import compatibility, unfitted
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.compile import parameters_of
from hepstat_cli.readers.files import InputFile
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.joint import parts_of
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.regions import awaits_data, channels_of
from hepstat_cli.syntax.assignments import split_assignment
from hepstat_cli.syntax.quantities import parse_number

_OF_ROOFIT = (reading.RooFitOptions, "data", "conditional", "window")
# The groups of reading options that each kind of input takes. Other kinds hold histograms or events.
_GROUPS: dict[str, tuple[type | str, ...]] = {
    "document": (reading.WorkspaceOptions,),
    "workspace": (reading.WorkspaceOptions,),
    "datacard": (reading.CardOptions,),
    "analysis": (reading.AnalysisOptions,),
    "xml": (reading.CardOptions, reading.WorkspaceOptions),
    "hs3": _OF_ROOFIT,
}
_OF_OTHER_KINDS = (*reading.OF_TEMPLATES, reading.EventOptions, reading.ShapeOptions)


def joined(inputs: list[LabelledInput], options: CombineOptions) -> Document:
    """The joint model. Reading options go to the inputs that take them, and the rest to the whole."""
    documents = _read_all({each.label: each.file for each in inputs if each.file}, options)
    grids = [label for label, document in documents.items() if isinstance(document.spec, SignalGrid)]
    if not grids:
        refuse(options, "point", "without a grid of signal points")
    documents |= {label: with_signals(documents[label], options) for label in grids}
    specs = {label: document.spec for label, document in documents.items()}
    blind, plan = options["asimov"] is not None, _plan(options)
    done: list[Joining] = []

    def join(models: dict[str, ModelSpec]) -> ModelSpec:
        members = [Member(key, documents[key].origin, parts_of(m), m.config) for key, m in models.items()]
        if not options["independent"]:
            require_independent(members)
        done[:] = [Joining(_with_data(members, blind), plan)]
        return done[0].spec

    has_points = any(isinstance(spec, SignalGrid) for spec in specs.values())
    model = joined_grid(specs, join) if has_points else join(specs)
    document = replace(Document.made_from(documents.values()), model=model, origin="the joint model")
    document = with_parameters(document, options)
    (joining,), config = done, document.spec.config
    if has_points:
        result = unfitted(list(specs), "there are many signal points")
    elif awaits_data(document.spec):
        parameters_of(document.spec)
        result = unfitted(list(specs), "some data are blinded")
    elif blind or options["no_fit"]:
        document.likelihood()
        result = unfitted(list(specs), "the data are expected ones" if blind else "no fit was asked for")
    else:
        joint = document.likelihood()
        parts = {member.label: _as_in(document.spec, joint, member) for member in joining.members}
        result = compatibility(joint, parts)
    poi = ", ".join(config.pois)
    return document.with_result(replace(result, poi=poi, shared=joining.shared, renamed=joining.renamed))


def _as_in(spec: ModelSpec, joint: Likelihood, member: Member) -> Likelihood:
    """An input's likelihood, with the settings and the masks that the joint model has by now."""
    channels: dict[str, Any] = {each.name: each for each in channels_of(spec)}
    parts = [replace(part, channels=[channels[each.name] for each in part.channels]) for part in member.parts]
    own = Member(member.label, member.origin, parts, member.config).with_config(spec.config).likelihood
    if joint.regions is None:
        return own
    is_loose = [name in joint.regions.undetermined for name in own.parameters.names]
    return own.with_parameters(replace(own.parameters, fixed=own.parameters.fixed | is_loose))


def _read_all(files: dict[str, InputFile], options: reading.ReadingOptions) -> dict[str, Document]:
    groups = {
        label: _OF_ROOFIT if is_roofit(file, options) else _GROUPS.get(file.kind, _OF_OTHER_KINDS)
        for label, file in files.items()
    }
    refuse(options, "signals", "here; apply it to an input first, with hepstat model")
    reading.allow_only(options, tuple(groups.values()), "to any of these inputs")
    if sum(reading.WorkspaceOptions in each for each in groups.values()) > 1:
        reason = "to several workspaces at once; apply it to each first, with hepstat model"
        refuse(options, reading.WorkspaceOptions, reason)
    tasks = {}
    for label, file in files.items():
        file.is_alone = False
        tasks[label] = file, without(options, reading.ReadingOptions, (groups[label], reading.RateOptions))
    # Cards and XML can name thousands of histograms.
    linking = [label for label, file in files.items() if file.kind in ("datacard", "xml")]
    early = dict(zip(linking, read_each(_read, [tasks[label] for label in linking], options), strict=True))
    documents = {}
    for label, task in tasks.items():
        if isinstance(document := early.get(label) or _read(task), InputError):
            raise document
        documents[label] = document
        if document.model is None:
            advice = f"to average results, add {option('measurements')}"
            raise InputError("the document holds no model", advice, document.origin)
        if options["asimov"] is None:
            journal.repeat(document.model_warnings)
    return documents


def _read(task: tuple[InputFile, reading.ReadingOptions]) -> Document:
    return read_file(*task)


def _with_data(members: list[Member], blind: bool) -> list[Member]:
    """All inputs need data or none, unless expected data are to replace them anyway."""
    lacking = [member for member in members if not member.likelihood.has_data]
    if len(lacking) in (0, len(members)):
        return members
    if not blind:
        advice = f"add the data, or {option('asimov', 'MU')} for expected results"
        origins = listed(member.origin for member in lacking)
        raise InputError("there are no data, but other inputs have some", advice, origins)
    return [
        Member(m.label, m.origin, parts_of(with_expected_data(m.spec, {})), m.config) if m in lacking else m
        for m in members
    ]


def _plan(options: CombineOptions) -> JoinRules:
    return JoinRules(
        correlations=list(parsed_by_name(options, "correlation", _correlation).items()),
        renames=list(parsed_by_name(options, "rename", _renaming).items()),
        scales=list(parsed_by_name(options, "scale", _scale).items()),
        decorrelate=texts(options, "decorrelate"),
    )


def _correlation(text: str) -> tuple[str, float]:
    pattern, value = split_correlation(text)
    if (rho := correlation_number("1" if value is None else value)) is None:
        raise UsageError(f"between models it is a number, not {value!r}", place=pattern)
    return pattern or "*", rho


def _renaming(text: str) -> tuple[str, str]:
    pattern, name = split_assignment(text, "[INPUT:]GLOB=NAME")
    if any(mark in name for mark in "`[*?"):
        raise UsageError(f"{name!r} is no plain name")
    return pattern, name


def _scale(text: str) -> tuple[str, float]:
    label, value = split_assignment(text, "INPUT=N")
    if (factor := parse_number(value)) <= 0:
        raise UsageError("the factor must be positive")
    return label, factor
