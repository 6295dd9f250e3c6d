"""hepstat model."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

import msgspec
from msgspec.structs import replace

from hepstat_cli.api.inputs.counting import CONTROL_KEYWORDS, ControlOptions, control_model
from hepstat_cli.api.inputs.options import ParameterOptions
from hepstat_cli.api.inputs.parameters import finished, with_parameters
from hepstat_cli.api.inputs.source import document_in, opened, read_model
from hepstat_cli.api.options.access import (
    given,
    only_with,
    parsed,
    parsed_by_name,
    parsed_each,
    refuse,
    texts,
    without,
)
from hepstat_cli.api.options.cores import CoreOptions
from hepstat_cli.api.options.declare import NumberLists, Option, Text, Texts, between, positive, section
from hepstat_cli.api.presenting import PresentationOptions, asked_presentation
from hepstat_cli.api.registry import CommandOutput, Inputs
from hepstat_cli.api.writing import OutputOptions, chosen_format, on_terminal
from hepstat_cli.document import Document
from hepstat_cli.errors import InputError, UsageError, located, option
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec, kind_of, presented
from hepstat_cli.spec.workspace import Workspace
from hepstat_cli.syntax.assignments import split_assignment, split_optional_name
from hepstat_cli.syntax.quantities import parse_fraction, parse_quantity
from hepstat_cli.syntax.ranges import parse_numbers

if TYPE_CHECKING:
    from hepstat_cli.editing.edits import Rebinning
    from hepstat_cli.report.table import Table


@section("Selecting and renaming")
class SelectOptions(TypedDict, total=False):
    keep_channel: Annotated[Texts, Option("Keep only these channels.", "GLOB")]
    drop_channel: Annotated[Texts, Option("Drop these channels.", "GLOB")]
    keep_sample: Annotated[Texts, Option("Keep only these samples.", "[CHANNEL/]GLOB")]
    drop_sample: Annotated[Texts, Option("Drop these samples.", "[CHANNEL/]GLOB")]
    keep_syst: Annotated[Texts, Option("Keep only these systematics, or this group.", "GLOB")]
    drop_syst: Annotated[
        Texts,
        Option("Drop these systematics or this group, on all samples or some.", "GLOB[:[CHANNEL/]SAMPLE]"),
    ]
    rename_channel: Annotated[Texts, Option("Rename a channel.", "OLD=NEW")]
    rename_sample: Annotated[Texts, Option("Rename a sample.", "OLD=NEW")]
    rename_syst: Annotated[
        Texts,
        Option(
            "Rename any parameter, or decorrelate it. Two of one name are one.", "OLD[:[CHANNEL/]SAMPLE]=NEW"
        ),
    ]


@section("Editing templates")
class EditOptions(SelectOptions, total=False):
    yield_: Annotated[
        Texts, Option("Multiply a sample by a formula, in place of the POI.", "[CHANNEL/]SAMPLE=FORMULA")
    ]
    parameter: Annotated[
        Texts, Option("A new parameter for a formula; an error on VALUE constrains it.", "NAME=VALUE")
    ]
    scale_lumi: Annotated[float | None, Option("Scale all yields; drop the data.", "FACTOR", check=positive)]
    scale_stat: Annotated[bool, Option("With `scale_lumi`, let simulated samples and sidebands grow too.")]
    rebin: Annotated[
        NumberLists,
        Option("Merge every N bins, keep these edges, or find the best ones.", "[CHANNEL=]N|EDGES|auto"),
    ]
    min_mc_events: Annotated[
        float, Option("Effective background events per bin, for `rebin` auto.", "N", 25.0, between(0, 1e15))
    ]
    smooth: Annotated[Texts, Option("Smooth the noise out of these shape variations.", "GLOB")]
    symmetrise: Annotated[Texts, Option("Make these systematics symmetric.", "GLOB", alias="symmetrize")]
    prune: Annotated[Text, Option("Drop variations that move no bin of their sample this much.", "0.5%")]


def edited(spec: ModelSpec, options: EditOptions) -> ModelSpec:
    """The model after the edits."""
    from hepstat_cli.editing.edits import ModelEdits
    from hepstat_cli.editing.select import Selection

    if not isinstance(spec, Workspace | SignalGrid):
        reason = (
            "which has no templates" if kind_of(spec) == "parametric" else "not all of which is templates"
        )
        refuse(options, EditOptions, f"to a {kind_of(spec)} model, {reason}", but=SelectOptions)
    only_with(options, "scale_stat", "scale_lumi")
    binnings = list(parsed_by_name(options, "rebin", _binning).items())
    if all(way != "auto" for _, way in binnings):
        refuse(options, "min_mc_events", f"without {option('rebin', 'auto')}")
    return ModelEdits(
        channels=Selection(texts(options, "keep_channel"), texts(options, "drop_channel")),
        samples=Selection(texts(options, "keep_sample"), texts(options, "drop_sample")),
        systematics=Selection(texts(options, "keep_syst"), texts(options, "drop_syst")),
        formulas=parsed_each(options, "yield_", partial(split_assignment, form="SAMPLE=FORMULA")),
        definitions=parsed_each(options, "define", partial(split_assignment, form="NAME=FORMULA")),
        declared=list(parsed_by_name(options, "parameter", _declared).values()),
        luminosity=options["scale_lumi"],
        shrink_errors=options["scale_stat"],
        binnings=binnings,
        least_events=options["min_mc_events"],
        smoothed=texts(options, "smooth"),
        symmetrised=texts(options, "symmetrise"),
        threshold=parsed(options, "prune", parse_fraction),
        new_channels=_new_names(options, "rename_channel"),
        new_samples=_new_names(options, "rename_sample"),
        new_parameters=_new_names(options, "rename_syst"),
    ).apply(spec)


def _new_names(options: SelectOptions, keyword: str) -> dict[str, str]:
    names = parsed_by_name(options, keyword, partial(split_assignment, form="OLD=NEW"))
    for old in (old for old, new in names.items() if "`" in new):
        raise UsageError(f"{old!r} needs one new name, without backquotes", place=option(keyword))
    return names


def _binning(text: str) -> tuple[str, "Rebinning"]:
    channels, way = split_optional_name(text)
    if way.lower() == "auto":
        return channels or "*", "auto"
    numbers = parse_numbers(way)
    if len(numbers) == 1 and (numbers[0] < 1 or not numbers[0].is_integer()):
        raise UsageError(f"{way!r} is not a whole number of bins, a list of edges, or 'auto'")
    return channels or "*", numbers if len(numbers) > 1 else int(numbers[0])


def _declared(text: str) -> tuple[str, Settings]:
    from hepstat_cli.spec.conventions import measured_parameter

    name, value = split_assignment(text)
    return name, measured_parameter(name, parse_quantity(value), (None, None))


class ModelOptions(ControlOptions, EditOptions, PresentationOptions, CoreOptions, OutputOptions, total=False):
    to: Annotated[Literal["pyhf"] | None, Option("Write a bare workspace in place of the document.")]
    approximate: Annotated[bool, Option("With `to`, replace what pyhf cannot express, and say so.")]


def run(inputs: Inputs, options: ModelOptions) -> CommandOutput:
    """Build, edit or convert a model.

    Edits apply in this order, whatever the order of the options: select, `yield_`, `scale_lumi`, `rebin`,
    `smooth`, `symmetrise`, `prune`, rename. Then come `poi`, `fix`, `range`, `mask`, `blind` and
    `asimov`, with the new names.
    The table of a RooFit workspace also lists all that it holds.
    """
    wants_results = "table" in options or chosen_format(options) == "html"
    if wants_results and len(inputs) < 2 and not given(options, ModelOptions, but=OutputOptions):
        inputs = [file := opened(inputs[0] if inputs else "-")]
        # An average, for one, has tables and no model.
        if file.kind == "document" and (document := document_in(file)).model is None:
            return CommandOutput(document)
    is_printed = chosen_format(options) in ("table", "markdown", "latex") and not given(
        options, ("to", "table")
    )
    if len(inputs) == 1 and is_printed:
        inputs = [file := opened(inputs[0])]
        if file.kind in ("root", "hs3") and not given(options, ("signal", "background")):
            from hepstat_cli.api.workspace_contents import contents_of, shortened

            if contents := contents_of(file):
                is_brief = chosen_format(options) == "table"
                return _with_contents(
                    list(map(shortened, contents)) if is_brief else contents, inputs, options
                )
    return _built(inputs, options)


def _with_contents(contents: list["Table"], inputs: Inputs, options: ModelOptions) -> CommandOutput:
    """What a file's RooFit workspaces hold, followed by the model or by why there is none."""
    from hepstat_cli.report.catalogue import shown_tables
    from hepstat_cli.report.render import render_tables

    try:
        tables = [*contents, *shown_tables(_built(inputs, options).document or Document(), "model")]
    except (InputError, UsageError) as error:
        # Whoever gave options for the model wants the model.
        if given(options, ModelOptions, but=(CoreOptions, OutputOptions)):
            raise
        tables = [
            *contents[:-1],
            replace(contents[-1], notes=[*contents[-1].notes, f"No model was built: {error}"]),
        ]
    terminal = options["output"] is None and on_terminal()
    return CommandOutput(None, render_tables(tables, chosen_format(options), terminal))


def _built(inputs: Inputs, options: ModelOptions) -> CommandOutput:
    from hepstat_cli.likelihood.compile import parameters_of

    only_with(options, "approximate", "to", "pyhf")
    if options["to"]:
        unused = ("no_model", "table", () if options["format"] == "json" else "format")
        refuse(options, unused, f"to {option('to', 'pyhf')}")
    has_edits = bool(given(options, EditOptions))
    reading = without(options, ParameterOptions) if has_edits else options
    if given(options, CONTROL_KEYWORDS):
        document = finished(Document(model=control_model(inputs, reading)), reading)
    else:
        document = read_model(inputs, reading)
    with located(document.origin):
        if has_edits:
            piped = document
            document = document.with_spec(edited(document.spec, options))
            # A change of luminosity drops the data.
            document = replace(document, asimov=document.asimov and options["scale_lumi"] is None)
            document = with_parameters(document, options, piped)
        parameters_of(document.spec)
        if given(options, PresentationOptions):
            # No result depends on them, so all are kept.
            document = replace(
                document, model=presented(document.spec, asked_presentation(options, [document]))
            )
        if options["to"] is None:
            return CommandOutput(document)
        from hepstat_cli.editing.pyhf.export import to_pyhf

        workspace = to_pyhf(document.spec, options["approximate"])
    return CommandOutput(None, msgspec.json.encode(workspace) + b"\n")
