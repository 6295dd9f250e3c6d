"""From a spec of any kind to its likelihood. Compiling checks the spec, and fits nothing."""

from typing import TYPE_CHECKING, Any, cast

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.likelihood.completion import completed
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.likelihood.regions import Regions
from hepstat_cli.spec.model import ModelSpec, kind_of
from hepstat_cli.spec.regions import channels_of

if TYPE_CHECKING:
    from hepstat_cli.spec.grid import SignalGrid
    from hepstat_cli.spec.joint import JointModel
    from hepstat_cli.spec.parametric import ParametricModel
    from hepstat_cli.spec.workspace import Workspace


def compile_model(spec: ModelSpec) -> Likelihood:
    """The likelihood of a model. A POI that the model lacks is left out of its list."""
    return completed(_measurements(spec), spec)


def _measurements(spec: ModelSpec) -> Likelihood:
    """Each kind is imported only when it is met, which keeps start-up short."""
    match kind_of(spec):
        case "histfactory":
            from hepstat_cli.likelihood.templates import build as templates

            return templates.build(cast("Workspace", spec))
        case "parametric":
            from hepstat_cli.likelihood.shapes import build as shapes

            return shapes.build(cast("ParametricModel", spec))
        case "joint":
            from hepstat_cli.likelihood.joining import joined

            if not (parts := cast("JointModel", spec).parts()):
                raise InputError("the joint model has no parts")
            compiled = [_measurements(part) for part in parts]
            model = joined(compiled, spec.config.pois)
            if not any(each.regions for each in compiled):
                return model
            whole = joined([each.whole for each in compiled], spec.config.pois)
            return model.with_regions(Regions(spec, list(whole.shares(whole.observed))))
    names = [point.name for point in cast("SignalGrid", spec).points]
    advice = f"choose one with {option('point')}: {listed(names, 4)}"
    raise UsageError(f"the model is a grid of {len(names)} signal points", advice)


def parameters_of(spec: ModelSpec) -> Parameters:
    """The parameters that options can name: a model's own, or those of all points of a grid."""
    if kind_of(spec) != "grid":
        return compile_model(spec).parameters
    from hepstat_cli.likelihood.grid import grid_parameters

    return grid_parameters(cast("SignalGrid", spec))


def wholly_masked(spec: ModelSpec) -> set[str]:
    """The names of the channels of which nothing is fitted."""

    def is_whole(channel: Any) -> bool:
        if isinstance(channel.masked, list):
            return len(set(channel.masked)) == int(channel.bins)
        from hepstat_cli.likelihood.shapes.hidden import is_all_hidden
        from hepstat_cli.likelihood.shapes.validate import checked_windows

        return is_all_hidden(channel.data, checked_windows(channel.data, channel.blinded), channel.masked)

    return {each.name for each in channels_of(spec) if each.masked and is_whole(each)}
