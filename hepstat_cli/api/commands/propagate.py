"""hepstat propagate."""

from typing import Annotated

from hepstat_cli.api.combining.inputs import MatrixOptions, open_inputs, split_correlation
from hepstat_cli.api.options.access import parsed_by_name
from hepstat_cli.api.options.declare import Option, Texts
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, option
from hepstat_cli.syntax.assignments import split_list


class PropagateOptions(MatrixOptions, OutputOptions, total=False):
    derive: Annotated[Texts, Option("A formula of the inputs, or of earlier formulas.", "NAME=FORMULA")]
    correlation: Annotated[
        Texts,
        Option(
            "Correlate a source or glob, or inputs as in a,b=0.5.", "[SOURCE=]RHO|FILE", alias="correlate"
        ),
    ]
    ignore: Annotated[Texts, Option("Leave out columns of a table; takes globs.", "NAME")]


def run(inputs: Inputs, options: PropagateOptions) -> Document:
    """Propagate the errors of measurements to formulas of them.

    Gives each formula's value, its first-order error, its profile interval, and the share of each input
    and each source; and the correlation of the results. Where a formula is far from linear, the error
    comes from the interval. Inputs and correlations are written as for combine.
    """
    from hepstat_cli.api.combining import averages
    from hepstat_cli.inference.propagation.propagate import propagate
    from hepstat_cli.syntax.formula import parse_named_formula

    if not (formulas := parsed_by_name(options, "derive", parse_named_formula)):
        raise UsageError("there is no formula", f"give one, as in {option('derive', 'r=a/b')}")
    labelled = open_inputs(inputs, options)
    for each in labelled:
        if each.file and not each.table and each.file.kind != "document":
            raise UsageError(f"{each.argument} holds no measurements", "give a column 'value', or a fit")
        if not each.file and "=" not in each.argument:
            raise UsageError(f"{each.argument} has no name", f"write it as in a={each.argument}")
    measurements, history = averages.read_inputs(labelled, options, may_be_bare=True)
    stated = list(parsed_by_name(options, "correlation", split_correlation).items())
    names = set(measurements.names)
    of_inputs = [each for each in stated if len(names.intersection(split_list(each[0]))) > 1]
    measurements = averages.with_correlations(
        measurements, [each for each in stated if each not in of_inputs]
    )
    measurements = averages.with_matrices(measurements, options)
    measurements = averages.with_correlated_inputs(measurements, of_inputs)
    return history.with_result(propagate(measurements, formulas))
