"""The choice of reader: from any kind of input to a document with a model."""

import hashlib
import re
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from hepstat_cli import journal
from hepstat_cli.api.inputs import options as reading
from hepstat_cli.api.inputs.options import ReadingOptions, allow_only, sample_texts
from hepstat_cli.api.inputs.parameters import finished
from hepstat_cli.api.options.access import Keywords, given, parsed_by_name, parsed_each, refuse, texts
from hepstat_cli.api.registry import Inputs
from hepstat_cli.document import Document
from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.readers.files import InputFile, open_input
from hepstat_cli.spec.model import ModelSpec, kind_of
from hepstat_cli.spec.workspace import Workspace
from hepstat_cli.syntax.assignments import split_assignment, split_optional_name
from hepstat_cli.syntax.quantities import starts_as_number

_WITH_ARRAYS = msgspec.json.Encoder(enc_hook=lambda array: array.tolist())


def read_model(inputs: Inputs, options: ReadingOptions) -> Document:
    """The model in a file, on stdin, or in the options themselves."""
    if (is_typed := has_typed_trials(options)) and inputs:
        raise UsageError(f"an input file does not apply with a number for {option('trials')}")
    if is_typed or (not inputs and not given(options, reading.ShapeOptions) and _is_counting(options)):
        from hepstat_cli.api.inputs.counting import read_counts

        return finished(Document(model=read_counts(options)), options)
    return read_file(main_input(inputs, options), options)


def main_input(inputs: Inputs, options: ReadingOptions) -> InputFile | None:
    """The one input, opened. There is none if the data and the samples name their own files."""
    if len(inputs) > 1:
        raise UsageError(f"there are {len(inputs)} inputs, but this command takes one", "combine joins them")
    if not inputs and (samples := list(chain(*sample_texts(options)))):
        from hepstat_cli.readers.templates.references import names_file

        if all(map(names_file, samples)):
            return None
    return opened(inputs[0] if inputs else None)


def read_file(file: InputFile | None, options: ReadingOptions) -> Document:
    """The model in what `main_input` gave. Each reader is loaded only when it is needed."""
    kind, origin = (file.kind, file.name) if file else (None, "")
    if kind == "patch":
        raise InputError("this is a patchset", f"give it with {option('patch')}, after its workspace", origin)
    if file and kind == "document":
        document = document_in(file)
        allow_only(options, ("patch", "ignore_digest"), "to a hepstat document, whose model is already built")
        return finished(patched(document, options) if options["patch"] else document, options)
    if file and kind in ("workspace", "xml", "datacard", "analysis"):
        spec = read_described_model(file, options)
    elif file and kind == "hs3":
        from hepstat_cli.api.inputs.roofit import read_workspace_model
        from hepstat_cli.readers.roofit.hs3.workspace import read_hs3

        spec = read_workspace_model(read_hs3(file, options["pdf"]), options)
    elif given(options, reading.ResponseOptions):
        from hepstat_cli.api.inputs.response import read_response

        spec = read_response(file, options)
    elif file and is_roofit(file, options):
        from hepstat_cli.api.inputs.roofit import read_stored_model

        spec = read_stored_model(file, options)
    elif "trials" in options or _is_table_of_trials(file, options):
        from hepstat_cli.api.inputs.trials import read_binned_trials

        allow_only(options, reading.TrialOptions, "to efficiencies")
        spec = read_binned_trials(file, options)
    elif given(options, reading.ShapeOptions):
        from hepstat_cli.api.inputs.shapes import read_shapes

        spec = read_shapes(file, options)
    elif given(options, reading.EventOptions):
        from hepstat_cli.api.inputs.events import read_events

        spec = read_events(file, options)
    else:
        from hepstat_cli.api.inputs.templates import read_histograms

        spec = read_histograms(file, options)
    return finished(Document(model=spec, origin=origin), options)


def refuse_model(inputs: Inputs, options: ReadingOptions, reason: str, but: Keywords = ()) -> None:
    """Refuse an input and the options that read one, for work that needs no model."""
    if inputs:
        raise UsageError(f"an input file does not apply {reason}")
    refuse(options, ReadingOptions, reason, but)


def has_typed_trials(options: reading.TrialOptions) -> bool:
    """Whether the number of trials is in the options, and not in a file."""
    return "trials" in options and starts_as_number(str(options["trials"]))


def is_roofit(file: InputFile, options: ReadingOptions) -> bool:
    """Whether a ROOT file's model is a workspace, and not one that options build from its other objects."""
    building = (
        "signal",
        "background",
        "trials",
        "observable",
        "signal_shape",
        "background_shape",
        "function",
    )
    if file.kind != "root" or given(options, building):
        return False
    from hepstat_cli.readers.root.objects import RootFile

    root = RootFile(file)
    return "RooWorkspace" in ([root.class_of(file.object)] if file.object else root.classes.values())


def _is_table_of_trials(file: InputFile | None, options: ReadingOptions) -> bool:
    has_roles = given(options, (reading.SampleOptions, reading.ShapeOptions, reading.EventOptions))
    # A look at the start spares other tables a second reading.
    if (
        has_roles
        or not file
        or file.kind == "root"
        or not re.search(rb"(?i)pass|success", file.content[:9999])
    ):
        return False
    from hepstat_cli.readers.templates.efficiencies import holds_trials

    return holds_trials(file)


def _is_counting(options: ReadingOptions) -> bool:
    """Whether the options themselves are the input."""
    values = [split_optional_name(text)[1] for text in chain(*sample_texts(options))]
    has_sideband = bool(given(options, reading.CountingOptions, but="constraint"))
    return has_sideband or any(starts_as_number(text) or text.lower() in ("nan", "inf") for text in values)


class MemoryInput(InputFile):
    """A document, or a dict of lists or arrays. Its JSON gives the digest; a document is used as it is."""

    def __init__(self, name: str, value: Document | Mapping[str, Any]) -> None:
        self.document = None
        if isinstance(value, Document):
            self.document, self.kind = msgspec.structs.replace(value, origin=name), "document"
        try:
            content = value.to_json() if isinstance(value, Document) else _WITH_ARRAYS.encode(dict(value))
        except (AttributeError, TypeError):
            cause = "a dict can hold only texts, numbers, lists, arrays and dicts"
            raise InputError(cause, place=name) from None
        super().__init__(name, content)
        self.mapping = None if isinstance(value, Document) else dict(value)


def opened(source: str | InputFile | None) -> InputFile:
    """The open input, with its digest noted. `None` is stdin."""
    if not isinstance(source, InputFile):
        return open_input(source)
    # A ROOT file was noted when it was opened, and its `content` can be a part of it.
    if source.kind != "root":
        journal.current().inputs[source.name] = hashlib.sha256(source.content).hexdigest
    return source


def document_in(file: InputFile) -> Document:
    """The document that an input of that kind holds."""
    held = file.document if isinstance(file, MemoryInput) else None
    document = held or Document.from_fields(file.fields, file.name)
    journal.current().earlier_inputs += [(i.name, i.sha256) for s in document.provenance for i in s.inputs]
    return document


def read_described_model(file: InputFile, options: ReadingOptions) -> ModelSpec:
    """The model in a workspace, a top-level XML file, a datacard or an analysis."""
    if file.kind == "analysis":
        from hepstat_cli.api.inputs.analysis import read_analysis_model

        return read_analysis_model(file, options)
    if file.kind == "datacard":
        return _read_card(file, options)
    if not options["patch"]:
        refuse(options, "ignore_digest", f"without {option('patch')}")
    if file.kind == "xml":
        from hepstat_cli.readers.histfactory.xml_model import read_xml

        allow_only(options, "measurement", "to HistFactory XML")
        return read_xml(file, options["measurement"])
    from hepstat_cli.readers.histfactory.workspace import read_workspace

    allow_only(options, reading.WorkspaceOptions, "to a HistFactory workspace")
    if options["patch"]:
        return _with_patches(file.json(), file.name, options)
    return read_workspace(file, options["measurement"])


def patched(document: Document, options: ReadingOptions) -> Document:
    """The document with the patches applied to its workspace."""
    if not isinstance(document.spec, Workspace):
        raise UsageError(f"{option('patch')} does not apply to a {kind_of(document.spec)} model")
    values = msgspec.json.decode(msgspec.json.encode(document.spec))
    return document.with_spec(_with_patches(values, document.origin, options))


def _read_card(file: InputFile, options: ReadingOptions) -> ModelSpec:
    from hepstat_cli.api.inputs.masses import at_masses
    from hepstat_cli.readers.datacard.build import read_datacard
    from hepstat_cli.readers.datacard.parameters import Strengths

    allow_only(options, (reading.CardOptions, "class_formula"), "to a datacard")
    keywords = parsed_by_name(options, "keyword", partial(split_assignment, form="WORD=VALUE"))
    if taken := keywords.keys() & {"MASS", "CHANNEL", "PROCESS", "SYSTEMATIC"}:
        advice = f"only $MASS can be, with {option('mass')}"
        raise UsageError(f"${min(taken)} is not free to set", advice, option("keyword"))
    rules = parsed_each(options, "poi_map", partial(split_assignment, form="NAME=[CHANNEL/]PROCESS"))
    strengths = Strengths(rules, options["poi_per_signal"])
    formulas = parsed_by_name(options, "class_formula", partial(split_assignment, form="CLASS=FORMULA"))
    needs_data, blinded = options["asimov"] is None, texts(options, "blind")
    read = partial(read_datacard, file, keywords=keywords, strengths=strengths, needs_data=needs_data)
    return at_masses(partial(read, blinded=blinded, formulas=formulas), options)


def _with_patches(values: Any, origin: str, options: ReadingOptions) -> ModelSpec:
    """The patches in their order. A patchset among them makes a grid."""
    from hepstat_cli.readers.histfactory import patches
    from hepstat_cli.readers.histfactory.workspace import workspace_from_json

    names, measurement, point = texts(options, "patch"), options["measurement"], options["point"]
    read = [(name, patches.read_patch(open_input(name))) for name in names]
    if sum(isinstance(patch, patches.Patchset) for _, patch in read) > 1:
        raise UsageError(f"{option('patch')} takes only one patchset")
    for number, (name, patch) in enumerate(read):
        if isinstance(patch, patches.Patchset):
            if not options["ignore_digest"]:
                patches.require_digests(patch, values, name)
            chosen = patch if point is None else patches.only_point(patch, point, name)
            later = [(each, steps) for each, steps in read[number:] if isinstance(steps, list)]
            return patches.read_grid(values, chosen, f"{origin} with {name}", later, measurement)
        values = patches.apply_patch(values, patch, name, measurement)
    return workspace_from_json(values, f"{origin} with {', '.join(names)}", measurement)
