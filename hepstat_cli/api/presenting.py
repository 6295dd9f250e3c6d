"""The options that say how samples, channels and parameters are shown, and the names that they can mean."""

from functools import partial
from typing import Annotated, TypedDict

from hepstat_cli.api.options.access import parsed_each, texts
from hepstat_cli.api.options.declare import Option, Texts, section
from hepstat_cli.document import Document
from hepstat_cli.errors import in_option
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.syntax.assignments import split_assignment, split_list
from hepstat_cli.syntax.names import require_matching


@section("Names and colours in figures")
class PresentationOptions(TypedDict, total=False):
    name: Annotated[Texts, Option("Show a sample, channel or parameter as TEXT.", "GLOB=TEXT")]
    colour: Annotated[Texts, Option("A sample's colour: a name, or #rrggbb.", "GLOB=COLOUR", alias="color")]
    order: Annotated[Texts, Option("Samples, from the bottom of the stack.", "GLOB,…")]
    axis_title: Annotated[Texts, Option("The title of a channel's or an observable's axis.", "GLOB=TEXT")]


def presentation_of(document: Document) -> Presentation | None:
    """What its model says."""
    if document.model is None:
        return None
    spec = document.spec
    below = [spec.background.config.presentation] if isinstance(spec, SignalGrid) else []
    return Presentation.merged([spec.config.presentation, *below])


def asked_presentation(options: PresentationOptions, documents: list[Document]) -> Presentation:
    """What the options say. Each glob must match something in the documents."""
    from hepstat_cli.report.plots.colours import checked_colour

    names: dict[str, dict[str, None]] = {"samples": {}, "channels": {}, "parameters": {}, "axes": {}}
    for document in documents:
        for kind, found in _names_in(document).items():
            names[kind] |= dict.fromkeys(found)

    def assigned(keyword: str, known: dict[str, None], what: str, form: str = "GLOB=TEXT") -> dict[str, str]:
        pairs = parsed_each(options, keyword, partial(split_assignment, form=form))
        with in_option(keyword):
            return {name: text for glob, text in pairs for name in require_matching(glob, known, what)}

    kinds = ("samples", "channels", "parameters")
    labels = assigned("name", {name: None for kind in kinds for name in names[kind]}, "name")
    samples, channels, parameters = ({k: v for k, v in labels.items() if k in names[kind]} for kind in kinds)
    colours = assigned("colour", names["samples"], "sample", "GLOB=COLOUR")
    with in_option("colour"):
        colours = {name: checked_colour(text) for name, text in colours.items()}
    with in_option("order"):
        globs = (glob for text in texts(options, "order") for glob in split_list(text))
        order = [name for glob in globs for name in require_matching(glob, names["samples"], "sample")]
    axes = assigned("axis_title", names["channels"] | names["axes"], "channel or observable")
    return Presentation(samples, channels, parameters, axes, colours, list(dict.fromkeys(order)))


def _names_in(document: Document) -> dict[str, list[str]]:
    """In its results, and in its model."""
    from hepstat_cli.document.results.belt import BeltResult
    from hepstat_cli.document.results.combine import CombineResult
    from hepstat_cli.document.results.fit import FitResult
    from hepstat_cli.document.results.limit import LimitResult
    from hepstat_cli.editing.parts import parameter_names, sample_names
    from hepstat_cli.spec.joint import parts_of
    from hepstat_cli.spec.parametric import ParametricModel, PointData

    samples, channels, axes = list[str](), list[str](), list[str]()
    parameters = [name for point in document.points for name in point.values]
    if fit := document.results.get(FitResult):
        samples += [sample.name for channel in fit.yields for sample in channel.samples]
        channels += [channel.name for channel in fit.yields]
        axes += [each.name for channel in fit.yields for each in channel.projections or ()]
        parameters += fit.parameters
    if average := document.results.get(CombineResult):
        parameters += [each.name for each in average.observables]
    for results in (document.results, *(point.results for point in document.points[:1])):
        for tested in (results.get(LimitResult), results.get(BeltResult)):
            parameters += [tested.poi, *(tested.derived or ())] if tested else []
    spec = None if document.model is None else document.spec
    if isinstance(spec, SignalGrid):
        parameters += [name for point in spec.points for name in point.values]
        spec = next(spec.workspace(point) for point in spec.points if point.fault is None)
    for part in parts_of(spec):
        samples += sample_names(part)
        channels += [channel.name for channel in part.channels]
        parameters += [*part.config.pois, *parameter_names(part)]
        for data in [each.data for each in part.channels] if isinstance(part, ParametricModel) else ():
            axes += (
                []
                if isinstance(data, PointData) or len(data.observables) < 2
                else [e.name for e in data.observables]
            )
    return {"samples": samples, "channels": channels, "parameters": parameters, "axes": axes}
