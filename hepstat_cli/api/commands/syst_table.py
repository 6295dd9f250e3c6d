"""hepstat syst-table."""

import glob
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from hepstat_cli.api.inputs.options import EventOptions, ReadingOptions, SampleOptions, ShapeOptions
from hepstat_cli.api.inputs.source import main_input, read_file, read_model
from hepstat_cli.api.jobs import EvaluationOptions, evaluate
from hepstat_cli.api.options.access import given, only_with, parsed_each, refuse, texts
from hepstat_cli.api.options.declare import Option, Texts, not_negative, section
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.document import Document
from hepstat_cli.document.results.syst_table import SystTableResult
from hepstat_cli.errors import InputError, UsageError, in_option, listed, option
from hepstat_cli.readers.files import InputFile, exists, open_input
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.syntax.assignments import split_assignment
from hepstat_cli.syntax.names import matching

if TYPE_CHECKING:
    from hepstat_cli.inference.systematics.totals import Group
    from hepstat_cli.likelihood import Likelihood
    from hepstat_cli.spec.typed_table import TypedCell


@section("From a model")
class ModelTableOptions(TypedDict, total=False):
    method: Annotated[
        Literal["covariance", "freeze", "impacts"] | None,
        Option("covariance (default): shares that add up. freeze: fix each group. impacts: the ranking."),
    ]
    on: Annotated[Literal["poi", "yields"] | None, Option("Effects on the POI (default), or pre-fit yields.")]
    minos: Annotated[bool, Option("With freeze, take profile intervals for the Hessian's errors.")]
    refit: Annotated[int | None, Option("Refit N impacts; the rest are linear.", check=not_negative)]
    derive: Annotated[Texts, Option("Add a column for a formula of parameters.", "NAME=FORMULA")]
    external: Annotated[Texts, Option("Add a row from outside the fit, or a table.", "NAME=ERROR|FILE")]
    percent: Annotated[bool, Option("Give errors in per cent of the value.")]


@section("From a typed table")
class TypedTableOptions(TypedDict, total=False):
    correlated: Annotated[Texts, Option("Add these rows linearly, as one source.", "NAME=GLOB")]
    ratio: Annotated[Texts, Option("Add the ratio of two columns, by name or number.", "A/B")]
    common: Annotated[Texts, Option("The rows that cancel in a ratio, or 'none'.", "GLOB")]
    relative: Annotated[bool, Option("For a ratio: the cells are relative errors, though they have no %.")]
    source: Annotated[Texts, Option("Sum these rows, whatever their labels start with.", "GLOB")]
    symmetrise: Annotated[bool, Option("Take the larger side of each cell for both.", alias="symmetrize")]


@section("Totals")
class SystTableOptions(ModelTableOptions, TypedTableOptions, EvaluationOptions, total=False):
    group: Annotated[
        Texts, Option("Merge sources; the first match wins. NAME alone is a group of the model.", "NAME=GLOB")
    ]
    addition: Annotated[
        Literal["quadrature", "barlow"],
        Option("Add sides in quadrature, or by Barlow's rule, which gives a shift.", default="quadrature"),
    ]


def run(inputs: Inputs, options: SystTableOptions) -> Document:
    """Tabulate and total the systematic errors of a model, or of a typed table.

    From a model, each source's share of the error of each parameter of interest, or its effect on the yields.

    A typed table has a row for each source and a column for each result. A row whose label starts with
    Statistical is the statistical error; one that starts with Total, Sum or Combined is checked, not summed.
    """
    if not inputs and given(options, ReadingOptions, but="ignore"):
        document = read_model(inputs, options)
    elif (file := main_input(inputs, options)) and _is_typed_table(file, options):
        of_models = (ModelTableOptions, EvaluationOptions)
        refuse(options, of_models, "to a typed table", but=("ignore", OutputOptions))
        return Document().with_result(_of_typed_table(file, options))
    else:
        document = read_file(file, options)
    if document.model is None and "syst_table" in document.results.stored:
        # A finished table, to be set in another format.
        refuse(options, SystTableOptions, "to a document without a model", but=OutputOptions)
        return document
    refuse(options, TypedTableOptions, "to a model")
    return evaluate(document, options, "syst_table", _task(document.spec, options))


def _is_typed_table(file: InputFile, options: ReadingOptions) -> bool:
    if file.kind != "table" or given(options, (SampleOptions, EventOptions, ShapeOptions, "response")):
        return False
    from hepstat_cli.readers.measurements.typed_table import holds_templates
    from hepstat_cli.readers.text.table import read_table

    return not holds_templates(read_table(file), texts(options, "ignore"))


def _of_typed_table(file: InputFile, options: SystTableOptions) -> SystTableResult:
    from hepstat_cli.inference.systematics.typed import Recipe, total_table
    from hepstat_cli.readers.measurements.typed_table import read_typed_table

    if len(given(options, ("ratio", "common"))) == 1:
        common = f"{option('common', 'GLOB')}, the rows that cancel ('*' for all, or none)"
        raise UsageError(f"{option('ratio', 'A/B')} goes with {common}")
    if not options["ratio"]:
        refuse(options, "relative", f"without {option('ratio')}")
    table = read_typed_table(file, texts(options, "ignore"), texts(options, "source"))
    recipe = Recipe(
        addition=options["addition"],
        groups=[*_groups(options, "correlated", {}), *_groups(options, "group", {})],
        ratios=parsed_each(options, "ratio", partial(_ratio, table.columns)),
        common=[pattern for pattern in texts(options, "common") if pattern != "none"],
        symmetrise=options["symmetrise"],
        relative=options["relative"],
    )
    return total_table(table, recipe)


def _task(spec: ModelSpec, options: SystTableOptions) -> Callable[["Likelihood"], SystTableResult]:
    groups = _groups(options, "group", spec.config.groups or {})
    if options["on"] == "yields":
        from hepstat_cli.inference.systematics.yields import yield_table

        refuse(options, ModelTableOptions, f"with {option('on', 'yields')}", but=("on", "percent"))
        return partial(yield_table, groups=groups, addition=options["addition"], percent=options["percent"])
    from hepstat_cli.inference.systematics.breakdown import BreakdownRequest, break_down
    from hepstat_cli.spec.ownership import PrivateNames

    refuse(options, "addition", "to the error of a fit")
    only_with(options, "minos", "method", "freeze")
    only_with(options, "refit", "method", "impacts")
    formulas = None
    if "derive" in options:
        from hepstat_cli.api.inputs.formulas import derived_formulas

        refuse(options, "minos", f"with {option('derive')}, since a formula has no profile")
        formulas = derived_formulas(options, spec.config)
    request = BreakdownRequest(
        method=options["method"] or "covariance",
        groups=groups,
        external=[row for text in texts(options, "external") for row in _external(text)],
        private=PrivateNames(spec),
        minos=options["minos"],
        refitted=options["refit"],
        percent=options["percent"],
        formulas=formulas,
    )
    return partial(break_down, request=request)


def _groups(options: SystTableOptions, keyword: str, own: dict[str, list[str]]) -> list["Group"]:
    """The groups of an option. A name alone can be one of the model's `own`."""
    from hepstat_cli.inference.systematics.totals import Group

    linear = keyword == "correlated"
    form = f"NAME=GLOB, nor one of the groups {listed(own)}" if own else "NAME=GLOB"

    def parse(text: str) -> list[Group]:
        if "=" not in text and (names := matching(text, own)):
            return [Group(name, glob.escape(member), optional=True) for name in names for member in own[name]]
        name, pattern = (text, text) if "=" not in text and linear else split_assignment(text, form)
        return [Group(name, pattern, linear)]

    return [group for groups in parsed_each(options, keyword, parse) for group in groups]


def _ratio(columns: list[str], text: str) -> tuple[int, int]:
    places = {str(number + 1): number for number in range(len(columns))}
    places |= {name: number for number, name in enumerate(columns)}
    # A name may hold a slash of its own.
    for cut in (place for place, character in enumerate(text) if character == "/"):
        top, bottom = places.get(text[:cut].strip()), places.get(text[cut + 1 :].strip())
        if top is not None and bottom is not None and top != bottom:
            return top, bottom
    raise UsageError(f"{text!r} is not two of the columns {listed(columns)}, or their numbers, as A/B")


def _external(text: str) -> list[tuple[str, "TypedCell"]]:
    from hepstat_cli.inference.systematics.typed import Recipe, total_table
    from hepstat_cli.readers.measurements.error_cells import parse_cell
    from hepstat_cli.readers.measurements.typed_table import read_typed_table

    if "=" in text and not exists(text):
        with in_option("external"):
            name, size = split_assignment(text, "NAME=ERROR")
            return [(name, cell)] if (cell := parse_cell(size)) else []
    table = read_typed_table(open_input(text))
    # This refuses a row that is called a total, and is none.
    total_table(table, Recipe())
    if len(table.columns) > 1:
        cause = f"external rows have one column of errors, not {listed(table.columns)}"
        raise InputError(cause, place=table.origin)
    if statistical := table.cells(0, "statistical"):
        place = f"{table.origin}: line {statistical[0][0].line}"
        raise InputError("the statistical error comes from the fit", place=place)
    return [(row.name, cell) for row, cell in table.cells(0, "source")]
