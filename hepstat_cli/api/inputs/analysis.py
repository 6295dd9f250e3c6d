"""An analysis in one file, as a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from msgspec.structs import replace

from hepstat_cli.api.inputs import options as reading
from hepstat_cli.api.options.access import given, withheld, without
from hepstat_cli.errors import InputError, UsageError, located, option
from hepstat_cli.parallel.local import local_workers
from hepstat_cli.readers.analysis.cache import Cache, cache_folder
from hepstat_cli.readers.analysis.checks import read_analysis
from hepstat_cli.readers.analysis.entries import PlacedText, nearest, truth_of
from hepstat_cli.readers.analysis.histograms import HistogramStore
from hepstat_cli.readers.analysis.keys import Analysis
from hepstat_cli.readers.analysis.model import AnalysisModel
from hepstat_cli.readers.analysis.points import AnalysisPoint, points_of
from hepstat_cli.readers.files import InputFile
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.workspace import Observation, Workspace
from hepstat_cli.syntax.quantities import parse_fraction

_HIDING = ("blind", "blind_above", "asimov")


def read_analysis_model(file: InputFile, options: reading.ReadingOptions) -> ModelSpec:
    """The workspace or the grid of signal points that an analysis describes.

    The simulation comes first, since it decides which bins are blinded. Their data are then never filled.
    """
    allowed = reading.AnalysisOptions, "no_mc_stat"
    reading.allow_only(options, allowed, "to an analysis, whose file says how it is built")
    analysis = _unblinded(read_analysis(file)) if options["unblind"] else read_analysis(file)
    if options["no_mc_stat"]:
        analysis = replace(analysis, samples=[replace(s, disable_staterror=True) for s in analysis.samples])
    # A threshold blinds the same bins at every point, and so needs all of them.
    needs_all = analysis.general.blind_above is not None
    points = _wanted(points_of(analysis), None if needs_all else options["point"])
    histograms = HistogramStore(file, Cache(None if options["no_cache"] else cache_folder()))
    model = AnalysisModel(analysis, points, histograms)
    # Never on a cluster, whose workers may not see the files.
    with local_workers(cast("int | None", options.get("jobs"))):
        models = _marked(model.predictions(), points, analysis, options)
        hidden = {each.name: each.blinded for each in models[0].channels if each.blinded}
        if _needs_no_data(options) and not hidden:
            data: list[list[Observation]] = [[] for _ in models]
        else:
            data = model.observations(hidden)
    models = [replace(each, observations=own) for each, own in zip(models, data, strict=True)]
    return _edited(_spec(models, points), analysis, model)


def _unblinded(analysis: Analysis) -> Analysis:
    regions = [replace(each, blind=None) for each in analysis.regions]
    return replace(analysis, general=replace(analysis.general, blind_above=None), regions=regions)


def _wanted(points: list[AnalysisPoint], name: str | None) -> list[AnalysisPoint]:
    """If one point is asked for, the histograms of the others are not made."""
    if name is None or not points:
        return points
    if not (found := [point for point in points if point.name == name]):
        advice = nearest(name, [point.name for point in points])
        raise UsageError(f"there is no point {name!r}", advice, option("point"))
    return found


def _spec(models: list[Workspace], points: list[AnalysisPoint]) -> Workspace | SignalGrid:
    if not points:
        return models[0]
    return SignalGrid.of(
        models[0], [(p.name, p.values, each) for p, each in zip(points, models, strict=True)]
    )


def _marked(
    models: list[Workspace], points: list[AnalysisPoint], analysis: Analysis, options: reading.ReadingOptions
) -> list[Workspace]:
    """With the masks of the file, and the blinded bins of the file and of the options."""
    above = analysis.general.blind_above
    marks = [
        (each.name, key, text)
        for each in analysis.regions
        for key in ("mask", "blind")
        if (text := getattr(each, key))
    ]
    if not (marks or above or given(options, ("blind", "blind_above"))):
        return models
    from hepstat_cli.api.inputs.regions import parse_ratio, with_regions
    from hepstat_cli.document import Document
    from hepstat_cli.editing import regions

    zeros = [Observation(each.name, [0.0] * each.bins) for each in models[0].channels]
    has_data = any(each.data for each in analysis.samples)
    spec: ModelSpec = _spec([replace(each, observations=zeros * has_data) for each in models], points)
    for name, key, text in marks:
        with _blaming(text):
            spec = (regions.blinded if key == "blind" else regions.with_masks)(spec, _regions(name, text))
    if above is not None:
        with _blaming(above):
            spec = regions.blinded_above(spec, parse_ratio(above))
    early = ("blind", () if _hides_later(options) else "blind_above")
    spec = with_regions(Document(model=spec), without(options, reading.MaskOptions, but=early)).spec
    if isinstance(spec, SignalGrid):
        return [spec.workspace(each) for each in spec.points]
    return [cast(Workspace, spec)]


def _regions(name: str, text: PlacedText) -> list[str]:
    """What `Mask` or `Blind` stands for: the whole region, nothing, some bins or a window."""
    if (is_whole := truth_of(text)) is not None:
        return [str(name)] * is_whole
    if not (text.startswith("[") or ":" in text):
        raise InputError(
            f"it cannot be {text[:80]!r}", "write true, bins as '[2:4]' or a window as '120:130'"
        )
    return [f"{name}{'' if text.startswith('[') else '='}{text}"]


@contextmanager
def _blaming(text: PlacedText) -> Iterator[None]:
    """An edit's complaint about its argument is one about the file."""
    try:
        yield
    except (UsageError, InputError) as error:
        raise InputError(error.cause, error.advice, error.place).within(text.place) from None


def _needs_no_data(options: reading.ReadingOptions) -> bool:
    return "asimov" in options and not options["postfit"]


def _hides_later(options: reading.ReadingOptions) -> bool:
    """Whether the command hides data in a way that is known only once the model has been edited."""
    changes = given(options, (reading.ParameterOptions, "signals"), but=reading.MaskOptions)
    return bool(withheld(options, _HIDING) or "asimov" in options or ("blind_above" in options and changes))


def _edited(spec: ModelSpec, analysis: Analysis, model: AnalysisModel) -> ModelSpec:
    symmetrised = [name for s in analysis.systematics if s.symmetrize for name in model.parameters[s.name]]
    if (prune := analysis.general.prune) is None and not symmetrised:
        return spec
    from hepstat_cli.editing.edits import ModelEdits

    with located(prune.place if prune else ""):
        threshold = None if prune is None else parse_fraction(prune)
    return ModelEdits(symmetrised=symmetrised, threshold=threshold).apply(spec)
