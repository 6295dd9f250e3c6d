"""hepstat toys."""

from typing import Annotated

from hepstat_cli.api.commands.coverage import CoveredCommand, coverage_text, covered_method
from hepstat_cli.api.inputs.injection import named_values
from hepstat_cli.api.inputs.options import ReadingOptions
from hepstat_cli.api.inputs.source import read_model
from hepstat_cli.api.jobs import JobOptions, workers
from hepstat_cli.api.options.access import parsed, refuse, without
from hepstat_cli.api.options.declare import Arity, Option, Text, section
from hepstat_cli.api.options.sampling import ToyCountOptions, seed_of
from hepstat_cli.api.registry import Inputs
from hepstat_cli.document import Document
from hepstat_cli.errors import option
from hepstat_cli.spec.regions import awaits_data


@section("The study")
class ToysOptions(ToyCountOptions, JobOptions, total=False):
    truth: Annotated[Text, Option("Draw the data from this model, and fit the input.", "MODEL")]
    bootstrap: Annotated[bool, Option("Resample the observed data instead.")]
    coverage: Annotated[
        str | CoveredCommand | None,
        Arity(),
        Option("Test limit, belt, profile or fit, quoted with its options.", "COMMAND", spell=coverage_text),
    ]


def run(inputs: Inputs, options: ToysOptions) -> Document:
    """Test a fit, a limit or an interval on toys.

    Fits 1000 toys at each point of true values, unless `toys` says otherwise, and gives every parameter's
    bias, pulls and coverage. The POI may go negative in these fits. With `coverage`, runs a whole method on
    each toy, or on every outcome where those are few, and names the point where it covers worst.
    """
    from hepstat_cli.inference.studies.study import run_study

    if options["bootstrap"]:
        reason = f"with {option('bootstrap')}, whose toys come from the data"
        refuse(options, ("inject", "postfit", "truth"), reason)
    method, truth = parsed(options, "coverage", covered_method), parsed(options, "truth", str)
    document = read_model(
        inputs, without(options, "inject" if "asimov" in options else ("inject", "postfit"))
    )
    likelihood, config = document.likelihood(), document.spec.config
    # The options that read a model are for the input alone.
    other = None if truth is None else read_model([truth], without(options, ReadingOptions)).likelihood()
    inject = named_values(options, "inject", (other or likelihood).parameters.names)
    with workers(options):
        result = run_study(
            likelihood,
            {name: list(dict.fromkeys(values)) for name, values in inject.items()},
            count=options["toys"],
            seed=seed_of(options),
            other=other,
            bootstrap=options["bootstrap"],
            # A blinded model's nominal values are those of its fit.
            postfit=options["postfit"] and not awaits_data(document.spec),
            method=method,
            firm=[name for name in config.pois if config.settings(name).firm],
        )
    return document.with_result(result)
