"""hepstat check."""

from typing import TYPE_CHECKING, Annotated

from hepstat_cli import journal
from hepstat_cli.api.inputs.options import MaskOptions, ReadingOptions, ignored, sample_texts
from hepstat_cli.api.inputs.source import main_input, read_file, read_model
from hepstat_cli.api.options.access import parsed_each, refuse
from hepstat_cli.api.options.cores import CoreOptions
from hepstat_cli.api.options.declare import NumberLists, Option, section
from hepstat_cli.api.registry import CommandOutput, Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.document import Document
from hepstat_cli.errors import CHECK_FOUND_ERRORS, UsageError, located, option
from hepstat_cli.syntax.assignments import split_optional_name
from hepstat_cli.syntax.ranges import parse_edges

if TYPE_CHECKING:
    from hepstat_cli.spec.slices import SlicedCounts

_MOST_CELLS = 100_000


@section("Checks")
class CheckOptions(CoreOptions, OutputOptions, ReadingOptions, total=False):
    slices: Annotated[
        NumberLists,
        Option("Compare data and simulation in slices of a variable, cut as by `bins`.", "FORMULA=EDGES"),
    ]
    no_fit: Annotated[bool, Option("Do not fit the observed data.")]
    all: Annotated[bool, Option("List every finding, not only the ten worst of each kind.")]
    strict: Annotated[bool, Option("Exit with status 5 on warnings too.")]


def run(inputs: Inputs, options: CheckOptions) -> CommandOutput:
    """Find what would bias a result, before it is computed.

    Each finding is an error, a warning or a note, and names its channel, sample, bins or parameter.
    The document is written in any case. If there are errors, the exit status is then 5.
    """
    from hepstat_cli.inference.check.run import check_model

    document, sliced = _read(inputs, options)
    caveats = [*document.warnings, *journal.current().caveats]
    with located(document.origin):
        result = check_model(document.spec, caveats, sliced, not options["no_fit"], options["all"])
    if not (count := result.errors + options["strict"] * result.warnings):
        return CommandOutput(document.with_result(result))
    first, others = result.findings[0], f" (and {count - 1} more)" if count > 1 else ""
    fault = f"{first.severity}: {first.where}: {first.message} [{first.code}]{others}"
    return CommandOutput(document.with_result(result), status=CHECK_FOUND_ERRORS, fault=fault)


def _read(inputs: Inputs, options: CheckOptions) -> "tuple[Document, list[SlicedCounts]]":
    if not options["slices"]:
        return read_model(inputs, options), []
    from hepstat_cli.api.inputs.events import binning_of, edges_of, weight_of
    from hepstat_cli.readers.events.fill import Binning
    from hepstat_cli.readers.events.templates import read_slices
    from hepstat_cli.readers.templates.choice import Choice
    from hepstat_cli.syntax.formula import Formula

    def slicing(text: str) -> Binning:
        formula, ends = split_optional_name(text)
        if not formula:
            raise UsageError(f"{text!r} is not of the form FORMULA=FROM:TO:COUNT or FORMULA=EDGE,EDGE,…")
        if (len(slices := parse_edges(ends)) - 1) * (len(edges) - 1) > _MOST_CELLS:
            raise UsageError(f"slices times bins can be at most {_MOST_CELLS}")
        return Binning(Formula(formula), slices)

    edges = edges_of(options)
    if options["observable"] is None or not edges:
        advice = f"give them with {option('observable')} and {option('bins')}"
        raise UsageError(f"{option('slices')} applies to events", advice)
    refuse(options, ("asimov", MaskOptions), f"with {option('slices')}, which shows the observed data")
    slicings, file = parsed_each(options, "slices", slicing), main_input(inputs, options)
    document = read_file(file, options)
    choice, binning = Choice(*sample_texts(options), ignored(options)), binning_of(options, edges)
    found = (read_slices(file, choice, binning, weight_of(options), each) for each in slicings)
    return document, [counts for each in found for counts in each]
