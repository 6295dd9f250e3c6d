"""From the inputs and options of `combine` to an average of measurements."""

from collections.abc import Collection, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.combining.inputs import (
    CombineOptions,
    LabelledInput,
    MatrixOptions,
    correlation_number,
    named_file,
    split_correlation,
)
from hepstat_cli.api.inputs.source import document_in
from hepstat_cli.api.options.access import parsed, parsed_by_name, parsed_each, texts
from hepstat_cli.document import Document
from hepstat_cli.document.results.combine import CombineResult
from hepstat_cli.errors import InputError, UsageError, in_option, listed, option
from hepstat_cli.inference.averages.average import average
from hepstat_cli.inference.averages.correlations import with_correlation, with_covariance, with_replicas
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.files import InputFile, open_input
from hepstat_cli.readers.measurements.values import ignorable, read_measurements, read_typed
from hepstat_cli.readers.text.matrix import read_matrix, read_replicas
from hepstat_cli.spec.measurements import Measurements
from hepstat_cli.syntax.assignments import split_list, split_optional_name, split_optional_value
from hepstat_cli.syntax.names import matching, require_matching
from hepstat_cli.syntax.ranges import parse_grid

MOST_SCAN_POINTS = 1001


def averaged(inputs: list[LabelledInput], options: CombineOptions) -> Document:
    """The document of an average."""
    measurements, history = read_inputs(inputs, options, may_be_bare=bool(options["covariance"]))
    stated = list(parsed_by_name(options, "correlation", split_correlation).items())
    measurements = with_matrices(with_correlations(measurements, stated), options)
    names, error_model = [source.name for source in measurements.sources], options["error_model"]
    scans = parsed_by_name(options, "scan_correlation", lambda text: (text.split("=")[0], _scan(text, names)))
    result = average(
        measurements, error_model or "linear-variance", dict(chain(*scans.values())), options["scale_factor"]
    )
    if error_model and result.method != error_model:
        raise UsageError(f"{option('error_model')} does not apply to symmetric errors")
    if predictions := parsed_each(options, "prediction", partial(_prediction, result)):
        from hepstat_cli.inference.averages.tension import tension

        if len(dict(predictions)) < len(predictions):
            raise UsageError(f"{option('prediction')} is given twice for one observable", "give it one value")
        result = replace(result, tension=tension(result, dict(predictions)))
    return history.with_result(result)


def _prediction(result: CombineResult, text: str) -> tuple[str, Measurements]:
    """An observable's name, and its prediction. With only one observable, any name is a label."""
    name, names = split_optional_name(text)[0], [each.name for each in result.observables]
    if len(names) > 1 and name not in names:
        raise UsageError(f"{text!r} names no observable", f"write NAME=VALUE, for any of {listed(names)}")
    return name if len(names) > 1 else names[0], read_typed(text, 1, may_be_bare=True)


def read_inputs(
    inputs: list[LabelledInput], options: Mapping[str, Any], may_be_bare: bool
) -> tuple[Measurements, Document]:
    """The measurements, and an empty document with their history. Typed ones `may_be_bare` of errors."""
    _refuse_repeated_files(inputs)
    for pattern in (ignored := texts(options, "ignore")):
        if not any(each.table and matching(pattern, ignorable(each.table)) for each in inputs):
            raise UsageError(f"{pattern!r} matches no column or row", place=option("ignore"))
    parts, results, documents, units = [], [], list[Document](), dict[str, str]()
    for number, each in enumerate(inputs, 1):
        if each.table:
            parts.append(read_measurements(each.table, ignored, "no_totals" in options, units))
        elif each.file:
            from hepstat_cli.readers.measurements.results import read_results

            document = document_in(each.file)
            results.append(read_results(document, each.label))
            parts.append(results[-1])
            documents.append(document)
            journal.repeat(document.warnings, f"{each.file.name}: ")
        else:
            parts.append(read_typed(each.argument, number, may_be_bare))
    measurements = Measurements.joined(parts)
    _refuse_copies(measurements, results)
    return measurements, Document.made_from(documents)


def _refuse_repeated_files(inputs: list[LabelledInput]) -> None:
    seen: dict[tuple[str, str | None], InputFile] = {}
    for file in (each.file for each in inputs if each.file):
        digest = journal.current().inputs[file.name]()
        if (first := seen.setdefault((digest, file.object), file)) is not file:
            raise InputError(f"{first.name} and {file.name} hold the same data, which would count twice")


def _refuse_copies(measurements: Measurements, results: list[Measurements]) -> None:
    """Refuse a row that is there twice, or two fits that agree in every digit."""
    seen = set()
    for row in zip(measurements.names, measurements.observables, measurements.values.tolist(), strict=True):
        if row in seen and not row[0].isdecimal():
            raise InputError(f"the measurement {row[0]!r} is given twice, and would count twice")
        seen.add(row)
    fits: dict[tuple[str, str], str] = {}
    for part in (part for part in results if len(part.names) == 1):
        error = sum(source.plus[0] ** 2 for source in part.sources)
        first = fits.setdefault((f"{part.values[0]:.8g}", f"{error:.8g}"), part.names[0])
        if first != part.names[0]:
            raise InputError(f"{first} and {part.names[0]} hold the same result, which would count twice")


def with_correlations(measurements: Measurements, pairs: list[tuple[str, str | None]]) -> Measurements:
    """A source's own name wins over a glob, and a later glob over an earlier one.

    A glob passes over the sources that are uncorrelated by their names, unless it matches nothing else.
    So does a number without a source, which everything else wins over.
    """
    sources = {source.name: source for source in measurements.sources}
    independent = {name for name, source in sources.items() if source.correlation is not None}
    for pattern, value in sorted(pairs, key=lambda pair: (bool(pair[0]), not _is_glob(pair[0]))):
        with in_option("correlation"):
            if value == "":
                raise UsageError(f"{pattern}= is not of the form SOURCE=RHO or SOURCE=FILE")
            names = (
                require_matching(pattern, sources, "source", "the input")
                if pattern
                else _shared(measurements)
            )
            if _is_glob(pattern):
                names = [name for name in names if name not in independent] or names * (pattern != "*")
            if not names:
                raise UsageError(f"'*' leaves out {listed(sources)}", "name it to correlate it")
        rho = correlation_number(value := value or "1")
        matrix = read_matrix(open_input(value), measurements.names) if rho is None else rho
        for name in names:
            sources[name] = with_correlation(sources[name], matrix, value if rho is None else "")
    return replace(measurements, sources=list(sources.values()))


def _shared(measurements: Measurements) -> list[str]:
    """The sources that a correlation is meant for, if it names none."""
    shared = [each for each in measurements.sources if each.present.sum() > 1]
    if not shared:
        raise UsageError("no two inputs have an error of the same name", "name them alike, as in 10+-1(lumi)")
    names = [each.name for each in shared if each.correlation is None]
    if not names and len(shared) > 1:
        raise UsageError(f"name one of {listed(each.name for each in shared)}, as in SOURCE=RHO")
    names = names or [shared[0].name]
    if others := [each.name for each in measurements.sources if each.name not in names]:
        journal.remark(f"the correlation without a name is that of {listed(names)}, not of {listed(others)}")
    return names


def with_correlated_inputs(measurements: Measurements, pairs: list[tuple[str, str | None]]) -> Measurements:
    """With correlations given as A,B=RHO. They hold for the one source of error that those inputs share."""
    matrices: dict[str, Array] = {}
    for listing, value in pairs:
        with in_option("correlation"):
            if unknown := set(names := split_list(listing)).difference(measurements.names):
                raise UsageError(f"there is no input {min(unknown)!r}")
            if (rho := correlation_number("1" if value is None else value)) is None:
                raise UsageError(f"the correlation of {listed(names)} must be a number")
            rows = [measurements.names.index(name) for name in names]
            sources = [each for each in measurements.sources if each.present[rows].any()]
            if len(sources) != 1 or not sources[0].present[rows].all():
                advice = "correlate each source by its name"
                raise UsageError(f"{listed(names)} must have one error each, of the same name", advice)
        matrix = matrices.setdefault(sources[0].name, sources[0].correlation_matrix().copy())
        matrix[np.ix_(rows, rows)] = rho
        np.fill_diagonal(matrix, 1.0)
    sources = [
        with_correlation(s, matrices[s.name]) if s.name in matrices else s for s in measurements.sources
    ]
    return replace(measurements, sources=sources)


def _is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def with_matrices(measurements: Measurements, options: MatrixOptions) -> Measurements:
    """With the covariance matrices and replicas that the options name."""
    for name, path in parsed_by_name(options, "covariance", named_file).items():
        matrix = read_matrix(open_input(path), measurements.names)
        measurements = with_covariance(measurements, name or None, matrix, path)
    if replicas := parsed(options, "replicas", named_file):
        name, path = replicas
        columns = read_replicas(open_input(path), measurements.names)
        measurements = with_replicas(measurements, name or None, columns, path)
    return measurements


def _scan(text: str, sources: Collection[str]) -> list[tuple[str, list[float]]]:
    pattern, values = split_optional_value(text)
    if max(map(abs, grid := parse_grid(values or "0:1:11", MOST_SCAN_POINTS))) > 1:
        raise UsageError(f"{values} does not lie between -1 and 1")
    return [(name, grid) for name in require_matching(pattern, sources, "source", "the average")]
