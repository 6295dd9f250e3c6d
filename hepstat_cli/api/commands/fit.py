"""hepstat fit."""

from functools import partial
from typing import Annotated

from msgspec.structs import replace

from hepstat_cli.api.inputs.source import read_model
from hepstat_cli.api.jobs import EvaluationOptions, MinimizerOptions, evaluate
from hepstat_cli.api.options.access import refuse, texts
from hepstat_cli.api.options.declare import NumberLists, Option, Texts
from hepstat_cli.api.options.sampling import ToyCountOptions, seed_of
from hepstat_cli.api.registry import Inputs
from hepstat_cli.document import Document
from hepstat_cli.errors import option
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.spec.regions import awaits_data


class FitOptions(MinimizerOptions, ToyCountOptions, EvaluationOptions, total=False):
    minos: Annotated[Texts, Option("Find the 1σ profile interval of a parameter or a glob.", "NAME")]
    derive: Annotated[Texts, Option("A formula of parameters, with its error.", "NAME=FORMULA")]
    prediction: Annotated[
        NumberLists,
        Option("Test the POIs together against these values. Default: the nominal ones.", "NAME=VALUE"),
    ]
    full_correlation: Annotated[bool, Option("Give the whole matrix, even beyond 250 parameters.")]


def run(inputs: Inputs, options: FitOptions) -> Document:
    """Fit a model by maximum likelihood.

    Gives each parameter's value and error, pulls and constraints, correlations, the goodness of fit, and
    the yields before and after the fit. A parameter that ends on a bound gets its profile interval in
    place of an error. Toys, if asked for, give the p-value of the goodness of fit. Several
    parameters of interest also get their covariance, and their compatibility with a prediction.
    """
    from hepstat_cli.inference.fit.report import fit_model

    if not options["toys"]:
        refuse(options, "seed", f"without {option('toys')}")
    document, formulas, prediction = read_model(inputs, options), None, None
    if "derive" in options:
        from hepstat_cli.api.inputs.formulas import derived_formulas

        formulas = derived_formulas(options, document.spec.config)
    if "prediction" in options:
        from hepstat_cli.api.inputs.injection import named_point

        prediction = named_point(options, "prediction", document.spec.config.pois, "parameter of interest")
    task = partial(
        fit_model,
        minos=texts(options, "minos"),
        minimizer=options["minimizer"],
        formulas=formulas,
        full_correlation=options["full_correlation"],
        toys=ToyPlan(count=options["toys"], seed=seed_of(options)) if options["toys"] else None,
        prediction=prediction,
        spectrum=document.spec.config.spectrum,
    )
    if not awaits_data(document.spec):
        return evaluate(document, options, "fit", task)
    from hepstat_cli.editing.regions import with_blinded_masked

    visible = replace(document, model=with_blinded_masked(document.spec))
    return replace(evaluate(visible, options, "fit", partial(task, is_blind=True)), model=document.model)
