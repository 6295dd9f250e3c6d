"""The options of `combine`, and its inputs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from msgspec import Struct

from hepstat_cli.api.inputs.options import ParameterOptions, RateOptions, ReadingOptions
from hepstat_cli.api.inputs.source import opened
from hepstat_cli.api.options.access import given, texts
from hepstat_cli.api.options.cores import CoreOptions
from hepstat_cli.api.options.declare import NumberLists, Option, Text, Texts, section
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.errors import UsageError, option
from hepstat_cli.readers.files import InputFile, exists, split_object
from hepstat_cli.syntax.assignments import split_optional_name, split_optional_value
from hepstat_cli.syntax.quantities import starts_as_number, to_fraction

if TYPE_CHECKING:
    from hepstat_cli.readers.text.table import TextTable


@section("Matrices")
class MatrixOptions(TypedDict, total=False):
    covariance: Annotated[Texts, Option("The full covariance matrix, or one source's.", "[SOURCE=]FILE")]
    replicas: Annotated[
        Text, Option("Bootstrap replicas, a column per measurement, for their correlation.", "[SOURCE=]FILE")
    ]


@section("Averages")
class AverageOptions(MatrixOptions, total=False):
    measurements: Annotated[bool, Option("Average documents' fit or syst_table results, not their models.")]
    scan_correlation: Annotated[
        NumberLists, Option("Average at each correlation of a source; by default 0:1:11.", "SOURCE[=VALUES]")
    ]
    error_model: Annotated[
        Literal["linear-variance", "linear-sigma"] | None,
        Option("Barlow's likelihood for asymmetric errors; by default linear-variance."),
    ]
    scale_factor: Annotated[bool, Option("Multiply the average's error by the PDG's scale factor.")]
    prediction: Annotated[Texts, Option("Give the tension with this value.", "[OBSERVABLE=]VALUE±ERROR")]


@section("Joint models")
class JointOptions(TypedDict, total=False):
    rename: Annotated[Texts, Option("Rename parameters first; equal names are shared.", "[INPUT:]GLOB=NAME")]
    decorrelate: Annotated[Texts, Option("Give each input its own copy of these parameters.", "GLOB")]
    scale: Annotated[Texts, Option("This input's POI is N times the joint one, as for a yield.", "INPUT=N")]
    independent: Annotated[bool, Option("The inputs share no events, although their data look alike.")]
    no_fit: Annotated[bool, Option("Only join the models; do not fit or compare them.")]


class CombineOptions(AverageOptions, JointOptions, CoreOptions, OutputOptions, ReadingOptions, total=False):
    correlation: Annotated[
        Texts,
        Option("Correlate a source or glob; SOURCE alone is 1.", "[SOURCE=]RHO|FILE", alias="correlate"),
    ]


class LabelledInput(Struct, frozen=True):
    """An argument: a typed measurement if there is no `file`. `label` is distinct, and can start a name."""

    argument: str
    label: str
    file: InputFile | None
    # The file's table, if that holds measurements.
    table: "TextTable | None" = None


def open_inputs(inputs: Inputs, options: Mapping[str, Any]) -> list[LabelledInput]:
    """Open every input that is no measurement. Its label is the file's stem, unless LABEL= gives one."""
    arguments = [each if isinstance(each, str) else each.name for each in inputs]
    if arguments.count("-") > 1:
        raise UsageError("stdin can be read only once")
    found: list[LabelledInput] = []
    for number, (source, argument) in enumerate(zip(inputs or ["-"], arguments or ["-"], strict=True), 1):
        if starts_as_number(split_optional_name(argument)[1], sources=True) and not _is_file(argument):
            found.append(LabelledInput(argument, str(number), None))
            continue
        label, name = named_file(argument)
        file = opened(name if isinstance(source, str) else source)
        label = re.sub(r"\W+", "_", label or _stem(file.name, arguments) or f"input{number}").strip("_")
        while not label or label in [each.label for each in found]:
            label += f"_{number}" if label else "input"
        found.append(LabelledInput(argument, label, file, _table(file, options)))
    return found


def named_file(text: str) -> tuple[str, str]:
    """[NAME=]FILE as its two parts. A file's own name may hold an equals sign."""
    name, file = split_optional_value(text)
    return (name, file) if name and file is not None and not _is_file(text) else ("", text)


def split_correlation(text: str) -> tuple[str, str | None]:
    """SOURCE[=VALUE], or a number alone, whose source is then empty."""
    pattern, value = split_optional_value(text)
    if not pattern:
        raise UsageError(f"{text!r} is not of the form RHO, SOURCE=RHO or SOURCE=FILE")
    return ("", pattern) if value is None and to_fraction(pattern) is not None else (pattern, value)


def correlation_number(text: str) -> float | None:
    """The correlation that `text` is, if it is a number or a percentage."""
    if (number := to_fraction(text)) is not None and abs(number) > 1:
        raise UsageError(f"{text} does not lie between -1 and 1", place=option("correlation"))
    return number


def _table(file: InputFile, options: Mapping[str, Any]) -> "TextTable | None":
    """The input's table, unless it is of another kind or holds a model."""
    reads_model = given(options, ReadingOptions, but=("ignore", "no_totals", ParameterOptions, RateOptions))
    if file.kind not in ("table", "json", "hepdata") or reads_model:
        return None
    if file.kind == "hepdata":
        from hepstat_cli.readers.text.hepdata_tables import measurement_table

        return measurement_table(file)
    from hepstat_cli.readers.measurements.typed_table import holds_templates
    from hepstat_cli.readers.measurements.values import holds_measurements, measurements_in_json
    from hepstat_cli.readers.text.table import read_table

    if file.kind == "json":
        return measurements_in_json(file)
    table = read_table(file)
    is_model = not holds_measurements(table) and holds_templates(table, texts(options, "ignore"))
    return None if is_model else table


def _is_file(argument: str) -> bool:
    return exists(split_object(argument)[0])


def _stem(name: str, arguments: list[str]) -> str:
    """The file's name up to its first suffix, or its folder's where other inputs have the same name."""
    path = Path(name)
    if name.startswith(("/dev/", "/proc/")):
        return ""
    if path.parent.name and sum(Path(each).name == path.name for each in set(arguments)) > 1:
        return path.parent.name
    return Path(path.name.removesuffix(".gz")).stem
