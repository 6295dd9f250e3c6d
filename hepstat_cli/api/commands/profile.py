"""hepstat profile."""

from typing import Annotated

from hepstat_cli import journal
from hepstat_cli.api.inputs.parameters import chosen_pois, with_asimov_data
from hepstat_cli.api.inputs.source import read_model
from hepstat_cli.api.jobs import JobOptions, MinimizerOptions, workers
from hepstat_cli.api.options.access import parsed_each, texts, without
from hepstat_cli.api.options.declare import NumberLists, Option, Texts, probability
from hepstat_cli.api.options.grids import in_order, named_grid
from hepstat_cli.api.options.sampling import ToyOptions, chosen_method, toy_plan
from hepstat_cli.api.registry import Inputs
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.inference.testing.method import ProfileMethod
from hepstat_cli.likelihood.compile import parameters_of
from hepstat_cli.spec.regions import awaits_data
from hepstat_cli.syntax.names import matching
from hepstat_cli.syntax.quantities import parse_level


class ProfileMethodOptions(ToyOptions, total=False):
    method: Annotated[
        ProfileMethod,
        Option("χ² thresholds, or a belt's intervals; auto goes by the counts.", default="auto"),
    ]


class ProfileOptions(MinimizerOptions, JobOptions, ProfileMethodOptions, total=False):
    grid: Annotated[
        NumberLists,
        Option("For each `poi` in turn; or a list, or COUNT alone. Default: near the fit.", "FROM:TO:COUNT"),
    ]
    cl: Annotated[Texts, Option("A level, as in 0.9, 90% or 2sigma. Default: 1σ and 2σ.", "LEVEL")]


def run(inputs: Inputs, options: ProfileOptions) -> Document:
    """Scan the profile likelihood of one or two parameters.

    Give `poi` once or twice to choose them; the model keeps its own POI for later commands. Intervals do not
    depend on the grid, and where few events decide they are calibrated as in belt. For contours, the
    grid is refined where they cross it.
    """
    from hepstat_cli.inference.fit.profile import ONE_AND_TWO_SIGMA, profile_model

    patterns, grids = texts(options, "poi"), parsed_each(options, "grid", named_grid)
    levels = parsed_each(options, "cl", parse_level) or ONE_AND_TWO_SIGMA
    for complaint in filter(None, map(probability, levels)):
        raise UsageError(f"{option('cl')} {complaint}")
    method, toys = profile_method(options), toy_plan(options)
    document = read_model(inputs, without(options, "poi"))
    if awaits_data(document.spec):
        document = _expected(document)
    config = document.spec.config
    # The model's own POI may be one that no sample has, as in a background-only workspace.
    kept = [name for name in config.pois if not patterns or any(matching(each, [name]) for each in patterns)]
    likelihood = document.with_spec(document.spec.with_config(config.with_pois(kept))).likelihood()
    parameters = likelihood.parameters
    names = chosen_pois(patterns, parameters.names)
    if config.tests_first and not patterns:
        names = [parameters.names[parameters.free_poi()]]
    if len(names) > 2 or len(names) < len(patterns):
        raise UsageError("a profile scans one parameter, or two different ones", place=option("poi"))
    axes = in_order(grids, names or [name for name in kept if not parameters.fixed[parameters.index(name)]])
    with workers(options):
        result = profile_model(likelihood, names, axes, levels, options["minimizer"], method, toys)
    return document.with_result(result)


def _expected(document: Document) -> Document:
    """A blinded model has only the profile that its nominal signal expects, or that no signal does."""
    parameters = parameters_of(document.spec)
    values = {
        parameters.names[k]: float(parameters.start[k]) for k in parameters.pois if not parameters.guessed[k]
    }
    document = with_asimov_data(document, values)
    at = listed(f"{name} = {value:g}" for name, value in values.items()) or "no signal"
    journal.warn("expected-profile", f"data are blinded, so this is the profile of Asimov data for {at}")
    return document


def profile_method(options: ProfileMethodOptions) -> ProfileMethod:
    """The method to run."""
    return "toys" if chosen_method(options, options["method"]) == "toys" else options["method"]
