"""An analysis in one file, as a model."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from msgspec.structs import replace

from hepstat_cli.api.inputs.options import AnalysisOptions, ReadingOptions, allow_only
from hepstat_cli.errors import UsageError, located, option
from hepstat_cli.parallel.map import cores, using
from hepstat_cli.readers.analysis.cache import Cache, cache_folder
from hepstat_cli.readers.analysis.checks import read_analysis
from hepstat_cli.readers.analysis.entries import nearest
from hepstat_cli.readers.analysis.histograms import Histograms
from hepstat_cli.readers.analysis.keys import Analysis
from hepstat_cli.readers.analysis.model import AnalysisModel
from hepstat_cli.readers.analysis.points import Point, points_of
from hepstat_cli.readers.files import InputFile
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.syntax.quantities import parse_fraction


def read_analysis_model(file: InputFile, options: ReadingOptions) -> ModelSpec:
    """The workspace or the grid of signal points that an analysis describes."""
    allow_only(options, AnalysisOptions, "to an analysis, whose file says how its model is built")
    analysis = read_analysis(file)
    points = _wanted(points_of(analysis), options["point"])
    model = AnalysisModel(
        analysis, points, Histograms(file, Cache(None if options["no_cache"] else cache_folder()))
    )
    with _local_workers(options):
        predictions, observations = model.predictions(), model.observations({})
    models = [replace(each, observations=data) for each, data in zip(predictions, observations, strict=True)]
    if not points:
        return _edited(models[0], analysis, model)
    named = [(point.name, point.values, each) for point, each in zip(points, models, strict=True)]
    return _edited(SignalGrid.of(models[0], named), analysis, model)


def _wanted(points: list[Point], name: str | None) -> list[Point]:
    """If one point is asked for, the histograms of the others are not made."""
    if name is None or not points:
        return points
    if not (found := [point for point in points if point.name == name]):
        raise UsageError(
            f"there is no point {name!r}", nearest(name, [p.name for p in points]), option("point")
        )
    return found


@contextmanager
def _local_workers(options: Mapping[str, Any]) -> Iterator[None]:
    """Files are read on this machine, since a cluster's workers may not see them."""
    if (count := options.get("jobs") or cores()) == 1:
        yield
        return
    from hepstat_cli.parallel.processes import Processes

    with closing(Processes(count)) as workers, using(workers):
        yield


def _edited(spec: ModelSpec, analysis: Analysis, model: AnalysisModel) -> ModelSpec:
    symmetrised = [
        name for each in analysis.systematics if each.symmetrize for name in model.parameters[each.name]
    ]
    if (prune := analysis.general.prune) is None and not symmetrised:
        return spec
    from hepstat_cli.editing.edits import ModelEdits

    with located(prune.place if prune else ""):
        threshold = None if prune is None else parse_fraction(prune)
    return ModelEdits(symmetrised=symmetrised, threshold=threshold).apply(spec)
