"""hepstat significance."""

from functools import partial
from typing import Annotated, TypedDict

from hepstat_cli.api.inputs.options import ReadingOptions
from hepstat_cli.api.inputs.source import read_model, refuse_model
from hepstat_cli.api.jobs import EvaluationOptions, MinimizerOptions, evaluate
from hepstat_cli.api.options.access import given, refuse, require_one
from hepstat_cli.api.options.declare import Option, between, not_negative, positive, section
from hepstat_cli.api.options.sampling import ToyOptions, chosen_method, toy_plan
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.document import Document
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.errors import UsageError, option
from hepstat_cli.inference.testing.method import PValueMethod
from hepstat_cli.syntax.quantities import parse_probability, parse_sigmas

_change_complaint = between(-(10**12), 10**12)


def _p_value_complaint(p: float) -> str:
    return "" if 0 < p <= 1 else "must be above 0 and at most 1"


@section("Conversions")
class ConversionOptions(TypedDict, total=False):
    p_value: Annotated[
        float | None, Option("A p-value.", "P", check=_p_value_complaint, parse=parse_probability)
    ]
    z: Annotated[
        float | None, Option("A significance.", "Z", check=between(-(10**6), 10**6), parse=parse_sigmas)
    ]
    chi2: Annotated[float | None, Option("A χ², with `dof`.", check=not_negative)]
    delta_chi2: Annotated[
        float | None, Option("A change of χ², or of −2 ln L, between nested fits.", check=_change_complaint)
    ]
    delta_nll: Annotated[
        float | None, Option("A change of ln L: half as much.", check=_change_complaint, alias="delta_lnl")
    ]
    delta_lnl: float | None
    dof: Annotated[
        int | None,
        Option("Degrees of freedom. Default, for a change: 1.", check=between(1, 10**9), alias="ndf"),
    ]
    ndf: int | None
    two_sided: Annotated[bool, Option("The p-value is that of both tails: 5% is 1.96σ.")]


class SignificanceOptions(ConversionOptions, MinimizerOptions, ToyOptions, EvaluationOptions, total=False):
    method: Annotated[PValueMethod, Option("How the p-value is computed.", default="auto")]
    at: Annotated[
        float | None,
        Option("The POI's value for the expected significance. Default: 1.", "VALUE", check=positive),
    ]


def run(inputs: Inputs, options: SignificanceOptions) -> Document:
    """Give the significance of an excess, or convert between p, Z and χ².

    The test is one-sided. The expected significance is the median with the nominal signal. The
    default method is exact for one bin with at most a sideband, toys where few events
    decide it, and else asymptotic.
    """
    from hepstat_cli.inference.testing.significance import significance

    if given(options, ConversionOptions):
        return Document().with_result(_conversion(inputs, options))
    method, minimizer = chosen_method(options, options["method"]), options["minimizer"]
    task = partial(significance, method=method, minimizer=minimizer, toys=toy_plan(options), at=options["at"])
    document, batch = read_model(inputs, options), None
    if options["scan"] or document.points:
        from hepstat_cli.inference.testing.scan_significance import significance_batch

        batch = significance_batch(method, minimizer, at=options["at"])
    return evaluate(document, options, "significance", task, batch)


def _conversion(inputs: Inputs, options: SignificanceOptions) -> SignificanceResult:
    from hepstat_cli.inference.testing.conversion import convert, from_delta_chi2

    dof, two_sided = options["dof"], options["two_sided"]
    if given(options, ConversionOptions) == ["two_sided"] and (inputs or given(options, ReadingOptions)):
        advice = f"'hepstat fit' with {option('prediction', 'POI=0')} tests both sides"
        raise UsageError(
            f"{option('two_sided')} is for conversions, as a model is tested for an excess", advice
        )
    require_one(options, "p_value", "z", "chi2", "delta_chi2", "delta_nll")
    refuse_model(inputs, options, "to a conversion")
    refuse(options, SignificanceOptions, "to a conversion", but=(ConversionOptions, OutputOptions))
    if given(options, ("delta_chi2", "delta_nll")):
        # People subtract in either order.
        return from_delta_chi2(
            abs(options["delta_chi2"] or 2 * (options["delta_nll"] or 0.0)), dof or 1, two_sided
        )
    if options["chi2"] is not None and dof is None:
        advice = f"the difference of two fits is {option('delta_chi2')}"
        raise UsageError(f"{option('chi2')} needs {option('dof')}", advice)
    return convert(options["p_value"], options["z"], options["chi2"], dof, two_sided)
