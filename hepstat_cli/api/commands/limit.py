"""hepstat limit."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from hepstat_cli.api.converting import DeriveOptions, conversion
from hepstat_cli.api.inputs.source import read_model
from hepstat_cli.api.jobs import EvaluationOptions, MinimizerOptions, evaluate
from hepstat_cli.api.options.access import only_with, parsed_each, refuse
from hepstat_cli.api.options.declare import (
    NumberRanges,
    Option,
    confidence_level,
    positive,
    section,
)
from hepstat_cli.api.options.sampling import ToyOptions, chosen_method, toy_plan
from hepstat_cli.api.registry import Inputs
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, option
from hepstat_cli.spec.conventions import LARGEST_YIELD, SMALLEST_YIELD
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.prior import Prior, PriorKind
from hepstat_cli.syntax.quantities import parse_number
from hepstat_cli.syntax.ranges import parse_range

if TYPE_CHECKING:
    from hepstat_cli.document.results.limit import LimitResult
    from hepstat_cli.inference.points import Batch
    from hepstat_cli.likelihood import Likelihood

_KINDS: dict[str, PriorKind] = {
    "flat": "flat",
    "uniform": "flat",
    "jeffreys": "jeffreys",
    "1/mu": "1/mu",
    "1/μ": "1/mu",
    "log-uniform": "1/mu",
    "1/sqrt": "1/sqrt",
    "lognormal": "lognormal",
    "log-normal": "lognormal",
}
_FORMS = "flat, jeffreys, 1/mu, 1/sqrt or lognormal(MEDIAN,FACTOR), each with =FROM:TO to bound it"
_MOST_PRIORS = 20


@section("Bayesian limits")
class PriorOptions(TypedDict, total=False):
    prior: Annotated[
        NumberRanges,
        Option(f"Of the POI: {_FORMS}. Default: flat. Repeat it to compare; the first gives the limit."),
    ]


def chosen_priors(options: PriorOptions) -> tuple[Prior, ...]:
    """The priors to compare."""
    priors = parsed_each(options, "prior", parse_prior) or [parse_prior("flat")]
    if len(priors) > _MOST_PRIORS:
        raise UsageError(f"at most {_MOST_PRIORS} priors can be compared", place=option("prior"))
    return tuple(priors)


def parse_prior(text: str) -> Prior:
    """NAME, NAME(MEDIAN,FACTOR), and either with =FROM:TO."""
    label = "".join(text.split()).lower()
    parts = re.fullmatch(r"([^(=]+)(?:\(([^,()]*),([^,()]*)\))?(?:=(.+))?", label)
    kind = _KINDS.get(parts[1]) if parts else None
    if parts is None or kind is None or (kind == "lognormal") != (parts[2] is not None):
        raise UsageError(f"{text!r} is not one of {_FORMS}")
    lower, upper = parse_range(parts[4] or ":")
    if lower > LARGEST_YIELD or any(0 < abs(end) < SMALLEST_YIELD for end in (lower, upper)):
        raise UsageError(f"{text!r} is outside the limits of {SMALLEST_YIELD:g} to {LARGEST_YIELD:g}")
    if kind not in ("flat", "jeffreys") and (lower := max(lower, 0.0)) >= upper:
        raise UsageError(f"{text!r} leaves no range", "this prior is for values above zero")
    if kind != "lognormal":
        return Prior(label, kind, lower, upper)
    median = parse_number(parts[2].removeprefix("median="))
    factor = parse_number(parts[3].removeprefix("factor="))
    if median <= 0 or factor <= 1 or math.log(factor) < 1e-6:
        raise UsageError(f"in {text!r}, MEDIAN must be above 0 and FACTOR above 1")
    return Prior(label, kind, lower, upper, median, factor)


@section("The limit")
class LimitMethodOptions(MinimizerOptions, ToyOptions, PriorOptions, total=False):
    cl: Annotated[float, confidence_level(0.95)]
    method: Annotated[
        Literal["auto", "asymptotic", "exact", "toys", "bayes"],
        Option("How the limit is computed.", default="auto"),
    ]
    rule: Annotated[Literal["cls", "clsb"] | None, Option("What must fall below 1 − CL. Default: cls.")]
    at: Annotated[float | None, Option("Test only this value, and find no limit.", "MU", check=positive)]


class LimitOptions(LimitMethodOptions, DeriveOptions, EvaluationOptions):
    """The options of `limit`."""


def run(inputs: Inputs, options: LimitOptions) -> Document:
    """Set an upper limit on the parameter of interest.

    Gives the observed limit and the five expected ones, from −2σ to +2σ. No range is needed. The default
    method is the exact sum for one bin without nuisances, toys where few events decide the
    limit, and else the asymptotic formulae.
    """
    task = limit_task(options)
    refuse(options, () if options["at"] is None else "derive", f"with {option('at')}, which finds no limit")
    document = read_model(inputs, options)
    has_points = options["scan"] or document.points or isinstance(document.spec, SignalGrid)
    batch = _batch(options) if has_points else None
    return conversion(options, "limit", document)(evaluate(document, options, "limit", task, batch))


def _batch(options: LimitMethodOptions) -> "Batch | None":
    """What finds the limits at many points together, if these options allow that."""
    if options["method"] == "bayes" or options["minimizer"] != "newton":
        return None
    from hepstat_cli.inference.testing.scan_limit import ScanLimits

    method, rule = chosen_method(options, options["method"]), options["rule"] or "cls"
    has_floor = method == "auto" and toy_plan(options).nuisances == "auto" and rule == "cls"
    batch = ScanLimits(options["cl"], rule, method, has_floor, options["at"])
    return batch if method in ("auto", "asymptotic") else None


def limit_task(options: LimitMethodOptions, bands: bool = True) -> "Callable[[Likelihood], LimitResult]":
    """The limit as a function of the model, which can be sent to a worker."""
    cl, method, plan = options["cl"], options["method"], toy_plan(options)
    if method == "bayes":
        from hepstat_cli.inference.bayes.limit import bayesian_limit

        allowed = ("cl", "method", "prior", "seed", "precision")
        refuse(options, LimitMethodOptions, f"to {option('method', 'bayes')}", but=allowed)
        priors, seed, precision = chosen_priors(options), plan.seed, plan.precision
        return partial(bayesian_limit, priors=priors, cl=cl, seed=seed, precision=precision, expected=bands)
    from hepstat_cli.inference.testing.limit import upper_limit

    only_with(options, PriorOptions, "method", "bayes")
    rule, at, minimizer = options["rule"] or "cls", options["at"], options["minimizer"]
    test = partial(upper_limit, cl=cl, rule=rule, at=at, bands=bands)
    return partial(test, method=chosen_method(options, method), minimizer=minimizer, toys=plan)
