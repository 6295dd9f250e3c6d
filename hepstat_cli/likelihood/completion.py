"""The last step of compiling any model, or any point of a grid."""

from msgspec.structs import replace

from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.likelihood.regions import Regions
from hepstat_cli.spec.model import ModelSpec


def completed(measured: Likelihood, spec: ModelSpec) -> Likelihood:
    """The likelihood of a model's measurements, with what only its configuration says."""
    model = _constrained(measured, spec) if spec.config.constraints else measured
    if not spec.config.tests_first:
        return model
    return model.with_parameters(replace(model.parameters, tests_first=True))


def _constrained(measured: Likelihood, spec: ModelSpec) -> Likelihood:
    from hepstat_cli.likelihood.formula_constraints import constrained

    model = constrained(measured, spec.config)
    if measured.regions is None:
        return model
    whole = constrained(measured.whole, spec.config)
    return model.with_regions(Regions(spec, list(whole.shares(whole.observed))[:-1]))
