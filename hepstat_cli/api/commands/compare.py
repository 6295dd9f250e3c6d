"""hepstat compare."""

from typing import Annotated, Literal

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.inputs.source import read_model
from hepstat_cli.api.jobs import JobOptions, ParallelOptions, workers
from hepstat_cli.api.options.access import refuse
from hepstat_cli.api.options.declare import Option, positive, probability, section
from hepstat_cli.api.options.sampling import ToyCountOptions, seed_of
from hepstat_cli.api.registry import Inputs
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, option
from hepstat_cli.syntax.quantities import parse_probability


@section("Method")
class CompareOptions(ToyCountOptions, JobOptions, total=False):
    method: Annotated[
        Literal["auto", "wilks", "toys"],
        Option("auto: Wilks' theorem where it holds, else an exact sum or toys.", default="auto"),
    ]
    prior_odds: Annotated[float, Option("Of the first model to the second.", "RATIO", 1.0, positive)]
    size: Annotated[
        float | None,
        Option(
            "Give the power at this test size. Default: 0.05.",
            "ALPHA",
            check=probability,
            parse=parse_probability,
        ),
    ]


def run(inputs: Inputs, options: CompareOptions) -> Document:
    """Compare two models of the same data.

    It gives their likelihood ratio with a p-value, the F-test and AIC, the size, power and ROC curve of the
    test, and the posterior probabilities. Reading options apply to both inputs. The second model passes on.
    """
    from hepstat_cli.inference.compare.comparison import ComparisonSettings, compare_models

    if len(inputs) != 2 or inputs == ["-", "-"]:
        raise UsageError("give two models, of which one may be '-' for stdin", "hepstat model writes them")
    if options["method"] == "wilks":
        refuse(options, ("size", "toys", ParallelOptions), f"to {option('method', 'wilks')}")
    first, second = (read_model([each], options) for each in inputs)
    method, odds, size, toys = options["method"], options["prior_odds"], options["size"], options["toys"]
    request = ComparisonSettings(method=method, prior_odds=odds, size=size, toys=toys, seed=seed_of(options))
    with workers(options):
        likelihoods = [each.likelihood(needs_pois=False) for each in (first, second)]
        result = compare_models(likelihoods, [first.origin, second.origin], request)
    # The first model is not passed on, so its warnings last as long as this result.
    journal.repeat(first.warnings)
    both = Document.made_from([first, second])
    return replace(second, provenance=both.provenance, asimov=both.asimov).with_result(result)
