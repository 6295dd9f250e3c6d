"""From a spec of any kind to its likelihood. Compiling checks the spec, and fits nothing."""

from typing import TYPE_CHECKING, cast

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.spec.model import ModelSpec, kind_of

if TYPE_CHECKING:
    from hepstat_cli.spec.grid import SignalGrid
    from hepstat_cli.spec.joint import JointModel
    from hepstat_cli.spec.parametric import ParametricModel
    from hepstat_cli.spec.workspace import Workspace


def compile_model(spec: ModelSpec) -> Likelihood:
    """The likelihood of a model. A POI that the model lacks is left out of its list."""
    if not spec.config.constraints:
        return _measurements(spec)
    from hepstat_cli.likelihood.formula_constraints import constrained

    return constrained(_measurements(spec), spec.config)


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
            return joined([_measurements(part) for part in parts], spec.config.pois)
    names = [point.name for point in cast("SignalGrid", spec).points]
    advice = f"choose one with {option('point')}: {listed(names, 4)}"
    raise UsageError(f"the model is a grid of {len(names)} signal points", advice)


def parameters_of(spec: ModelSpec) -> Parameters:
    """The parameters that options can name: a model's own, or those of all points of a grid."""
    if kind_of(spec) != "grid":
        return compile_model(spec).parameters
    from hepstat_cli.likelihood.grid import grid_parameters

    return grid_parameters(cast("SignalGrid", spec))
