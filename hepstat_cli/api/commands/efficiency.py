"""hepstat efficiency."""

from typing import Annotated

from hepstat_cli.api.inputs.options import TrialOptions
from hepstat_cli.api.inputs.source import has_typed_trials, opened
from hepstat_cli.api.inputs.trials import read_binned_trials, typed_trials
from hepstat_cli.api.options.declare import Option, confidence_level
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, option
from hepstat_cli.inference.efficiency import efficiencies
from hepstat_cli.numerics.binomial import BinomialMethod
from hepstat_cli.numerics.tails import normal_cdf
from hepstat_cli.readers.counting.trials import binomial_model
from hepstat_cli.readers.templates.references import names_file


class EfficiencyOptions(TrialOptions, OutputOptions, total=False):
    method: Annotated[
        BinomialMethod, Option("The interval; flat and jeffreys are priors.", default="clopper-pearson")
    ]
    cl: Annotated[float | None, confidence_level()]


def run(inputs: Inputs, options: EfficiencyOptions) -> Document:
    """Tabulate efficiencies bin by bin, each with its interval.

    Reads a table with the columns passed and total, or two histograms, or one count with `trials`. The
    document also holds the binomial model, for the other commands.
    """
    is_typed = has_typed_trials(options)
    if len(inputs) > (not is_typed):
        raise UsageError(f"give one input, or else counts with {option('data')} and {option('trials')}")
    if is_typed:
        spec = binomial_model(*typed_trials(options), {})
    else:
        is_outside = not inputs and names_file(str(options["trials"]))
        spec = read_binned_trials(None if is_outside else opened(inputs[0] if inputs else None), options)
    result = efficiencies(spec, options["cl"] or 2 * normal_cdf(1) - 1, options["method"])
    return Document(model=spec).with_result(result)
