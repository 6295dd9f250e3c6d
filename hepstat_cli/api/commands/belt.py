"""hepstat belt."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypedDict

from hepstat_cli.api.converting import DeriveOptions, conversion
from hepstat_cli.api.inputs.source import has_typed_trials, read_model, refuse_model
from hepstat_cli.api.inputs.trials import typed_trials
from hepstat_cli.api.jobs import EvaluationOptions, evaluate, workers
from hepstat_cli.api.options.access import given, parsed, parsed_each, refuse
from hepstat_cli.api.options.declare import (
    NumberLists,
    Option,
    Text,
    between,
    confidence_level,
    section,
)
from hepstat_cli.api.options.grids import in_order, named_grid
from hepstat_cli.api.options.sampling import PrecisionOptions, ToyOptions, toy_plan
from hepstat_cli.api.points.options import PointOptions
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, option
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.testing.belt.plan import BeltPlan, Ordering
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.syntax.quantities import parse_quantity

if TYPE_CHECKING:
    from hepstat_cli.document.results.belt import BeltResult
    from hepstat_cli.likelihood import Likelihood

# Tails are resolved to about 1e-15, so the ends at this level still have six digits.
_HIGHEST_CL = 1 - 1e-9
_OF_ONE_COUNT = ("data", "trials", "cl", "ordering", "derive", OutputOptions)


@section("The construction")
class BeltMethodOptions(ToyOptions, total=False):
    cl: Annotated[float, confidence_level(0.9)]
    ordering: Annotated[Ordering, Option("Feldman-Cousins, equal tails, or one-sided.", default="unified")]
    raw_upper: Annotated[bool, Option("Let a Poisson upper end rise with background, unlike published ones.")]


@section("Instead of a model")
class MeasurementOptions(TypedDict, total=False):
    gaussian: Annotated[Text, Option("A measurement of a mean that cannot be negative.", "X[+-S]")]
    sigma: Annotated[float | None, Option("That measurement's error.", "S", check=between(1e-150, 1e150))]


@section("The construction")
class RegionOptions(TypedDict, total=False):
    grid: Annotated[
        NumberLists, Option("For each of two `poi` in turn. Default: near the fit.", "FROM:TO:COUNT[:log]")
    ]


class BeltOptions(BeltMethodOptions, RegionOptions, MeasurementOptions, DeriveOptions, EvaluationOptions):
    """The options of `belt`."""


def run(inputs: Inputs, options: BeltOptions) -> Document:
    """Build a Neyman belt, and read a confidence interval from it.

    The belt is exact for one bin without nuisances, for `trials` and for `gaussian`. Any other model gets
    the profile construction, by toys or by summing its outcomes. The result also holds the acceptance
    bands, the sensitivity and the coverage. Two parameters of interest get a region on a `grid`.
    """
    if has_typed_trials(options) and not inputs and not given(options, BeltOptions, but=_OF_ONE_COUNT):
        return conversion(options, "belt", None)(_binomial(options))
    if not given(options, MeasurementOptions):
        task, document = belt_task(options), read_model(inputs, options)
        if len(pois := _free_pois(document)) == 2 and not options["scan"]:
            return _region(document, pois, options)
        refuse(options, "grid", f"unless {option('poi')} names two free parameters, and none is scanned")
        return conversion(options, "belt", document)(evaluate(document, options, "belt", task))
    reason, own = "to a Gaussian measurement", ("gaussian", "sigma")
    refuse_model(inputs, options, reason, but=own)
    refuse(options, BeltOptions, reason, but=(own, "cl", "ordering", "derive", OutputOptions))
    return conversion(options, "belt", None)(Document().with_result(_gaussian(options)))


def belt_task(options: BeltMethodOptions, ends_only: bool = False) -> "Callable[[Likelihood], BeltResult]":
    """The belt as a function of the model, which can be sent to a worker."""
    for_toys = given(options, PrecisionOptions, but="seed")
    return partial(_construct, _plan(options, ends_only), toy_plan(options), for_toys)


def belt_test(options: BeltMethodOptions) -> "Callable[[Likelihood, float, ToyPlan], bool | None]":
    """Whether the interval holds a value, with these toys; `None` where it takes `belt_task` to tell."""
    return partial(_holds, _plan(options, ends_only=True))


def _holds(plan: BeltPlan, likelihood: "Likelihood", value: float, toys: ToyPlan) -> bool | None:
    from hepstat_cli.inference.testing.belt.model import belt_holds

    return belt_holds(likelihood, plan, toys, value) if plan.monotone else None


def _plan(options: BeltMethodOptions, ends_only: bool = False) -> BeltPlan:
    cl, ordering = options["cl"], options["ordering"]
    if cl > _HIGHEST_CL:
        raise UsageError(f"{option('cl')} can be at most {_HIGHEST_CL:.9f} in a belt")
    if ordering != "unified":
        refuse(options, "raw_upper", f"to {option('ordering', ordering)}")
    return BeltPlan(cl=cl, ordering=ordering, monotone=not options["raw_upper"], ends_only=ends_only)


def _construct(plan: BeltPlan, toys: ToyPlan, for_toys: list[str], likelihood: "Likelihood") -> "BeltResult":
    from hepstat_cli.inference.testing.belt.model import counting_experiment, model_belt

    is_exact = counting_experiment(likelihood)
    if for_toys and is_exact:
        reason = "to one bin without nuisances, whose belt is exact"
        raise UsageError(f"{option(for_toys[0])} does not apply {reason}")
    if not plan.monotone and not is_exact:
        raise UsageError(f"{option('raw_upper')} does not apply to a model with nuisances or several bins")
    return model_belt(likelihood, plan, toys)


def _binomial(options: BeltOptions) -> Document:
    """The belt of the model, without the time that compiling it takes."""
    from hepstat_cli.inference.testing.belt.counting import binomial_belt
    from hepstat_cli.readers.counting.trials import binomial_model

    passed, trials = typed_trials(options)
    result = binomial_belt(passed, int(trials), _plan(options))
    return Document(model=binomial_model(passed, trials, {})).with_result(result)


def _free_pois(document: Document) -> list[str]:
    """The parameters of interest that float, if the document has one model with several."""
    config = document.spec.config
    if isinstance(document.spec, SignalGrid) or len(config.pois) < 2 or config.tests_first:
        return []
    parameters = document.likelihood().parameters
    return [parameters.names[poi] for poi in parameters.pois if not parameters.fixed[poi]]


def _region(document: Document, pois: list[str], options: BeltOptions) -> Document:
    from hepstat_cli.inference.region.construction import region_belt

    refuse(options, ("ordering", "raw_upper", "derive", PointOptions), "to a region of two parameters")
    grids = in_order(parsed_each(options, "grid", named_grid), pois)
    with workers(options):
        return document.with_result(
            region_belt(document.likelihood(), grids, options["cl"], toy_plan(options))
        )


def _gaussian(options: BeltOptions) -> "BeltResult":
    from hepstat_cli.inference.testing.belt.gaussian import gaussian_belt

    typed = parsed(options, "gaussian", parse_quantity)
    measured, sigma = typed.value if typed else None, options["sigma"]
    if typed and typed.has_error:
        refuse(options, "sigma", "to a measurement that has its error")
        if not typed.is_symmetric or not 1e-150 <= (sigma := typed.plus) <= 1e150:
            raise UsageError("it takes one error, from 1e-150 to 1e150", place=option("gaussian"))
    if sigma is None:
        raise UsageError(f"{option('gaussian')} needs {option('sigma')}, the error of the measurement")
    if abs(measured or 0) > 1e12 * sigma:
        raise UsageError(f"{option('gaussian')} must lie within 1e12 times {option('sigma')} of zero")
    return gaussian_belt(measured, sigma, _plan(options))
