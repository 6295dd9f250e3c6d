"""HEPData's tables of several parameters of interest: cross-sections in their bins, and their covariance."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from hepstat_cli.document import Document
from hepstat_cli.document.results.fit import FitResult, UnfoldedSpectrum
from hepstat_cli.document.results.syst_table import ErrorColumn, SystTableResult
from hepstat_cli.report.hepdata.results import (
    HepdataTable,
    HepdataValue,
    HepdataVariable,
    axis_variable,
    error,
    in_unit,
    keys,
    label,
    value,
    variable,
)
from hepstat_cli.report.table import Cell, Label, Uncertain
from hepstat_cli.report.tables.pois import SPECTRUM_TITLE, bin_estimates, quantity_of
from hepstat_cli.spec.spectrum import TrueSpectrum

Spectrum = TrueSpectrum | UnfoldedSpectrum


def measurement_tables(document: Document, shown: str) -> Iterator[HepdataTable]:
    """For a fit, and for a table of systematics, whose sources become the errors of the spectrum."""
    if shown not in ("fit", "syst_table"):
        return
    fit = document.results.get(FitResult)
    if shown == "syst_table":
        table = document.results.get(SystTableResult)
        columns = (
            {each.name: each for each in table.columns}
            if table and table.method in ("covariance", "freeze")
            else {}
        )
        described = document.spec.config.spectrum if columns and document.model is not None else None
        if not described or not set(described.pois) <= columns.keys():
            return
        yield _spectrum(described, [_with_sources(columns[name]) for name in described.pois])
    elif fit and fit.spectrum:
        scales = fit.spectrum.prediction or [1.0] * len(fit.spectrum.pois)
        yield _spectrum(fit.spectrum, list(map(_with_total, bin_estimates(fit.spectrum), scales)))
    if fit and fit.spectrum:
        unit = f", in {fit.spectrum.unit} squared" if fit.spectrum.unit else ""
        description = f"Total covariance of the values that are integrated over each true bin{unit}."
        yield _covariance(_bins(fit.spectrum), fit.spectrum.covariance, description)
    elif fit and fit.pois:
        description = "Total covariance of the parameters of interest."
        yield _covariance(keys("Parameter", fit.pois.names), fit.pois.covariance, description)


# The value of a POI, and its signed errors with their labels.
_Measured = tuple[float, list[tuple[float, float, str]]]


def _with_total(estimate: Uncertain | float, scale: float) -> _Measured:
    if not isinstance(estimate, Uncertain):
        return estimate / scale, []
    return estimate.value / scale, [(estimate.plus / scale, -estimate.below / scale, "total")]


def _with_sources(column: ErrorColumn) -> _Measured:
    """Signs are kept, so that a source's shifts in all bins give its covariance."""
    best = column.value or 0.0
    unit = abs(best) / 100 if column.percent else 1.0
    if column.stat is None:
        return best, [(unit * column.total.plus, -unit * column.total.minus, "total")]
    shifts = [(each.up or 0, each.down or 0, f"sys,{each.name}") for each in column.sources]
    shifts = [(column.stat.plus, -column.stat.minus, "stat"), *sorted(shifts, key=lambda each: each[2])]
    return best, [(unit * up, unit * down, label(name)) for up, down, name in shifts]


def _bins(spectrum: Spectrum) -> HepdataVariable:
    name = Label(spectrum.title) if spectrum.title else "True bin"
    if spectrum.edges:
        return axis_variable(
            spectrum.title or "True bin",
            [{"low": low, "high": high} for low, high in pairwise(spectrum.edges)],
        )
    names: Sequence[Cell] = spectrum.labels or range(len(spectrum.pois))
    return keys(name, names)


def _spectrum(spectrum: Spectrum, measured: list[_Measured]) -> HepdataTable:
    def column(name: str, scales: Sequence[float], unit: str | None, **qualifiers: str) -> HepdataVariable:
        values = [
            value(best * scale, *(error(up * scale, down * scale, source) for up, down, source in errors))
            for (best, errors), scale in zip(measured, scales, strict=True)
        ]
        return in_unit(variable(name, values, **qualifiers), unit)

    columns = [column(quantity_of(None), [1.0] * len(measured), None)]
    if prediction := spectrum.prediction:
        name, unit = quantity_of(spectrum.unit), spectrum.unit
        columns.insert(0, column(name, prediction, unit, Bins="integrated"))
        if spectrum.edges:
            densities = [
                each / (high - low)
                for each, (low, high) in zip(prediction, pairwise(spectrum.edges), strict=True)
            ]
            columns.insert(
                1,
                column(f"{name} per unit of the observable", densities, unit, Bins="divided by their width"),
            )
        predicted: list[HepdataValue] = [value(each) for each in prediction]
        columns.append(in_unit(variable("Prediction", predicted, Bins="integrated"), unit))
    description = f"{quantity_of(spectrum.unit)} in each true bin, from a likelihood fit."
    return HepdataTable(SPECTRUM_TITLE, description, [_bins(spectrum)], columns)


def _covariance(bins: HepdataVariable, matrix: list[list[float | None]], description: str) -> HepdataTable:
    pairs, name = list(product(bins["values"], repeat=2)), bins["header"]["name"]
    axes = [
        {"header": {"name": f"{name} ({side + 1})"}, "values": [pair[side] for pair in pairs]}
        for side in (0, 1)
    ]
    return HepdataTable(
        "Covariance",
        description,
        axes,
        [variable("Covariance", [value(each) for row in matrix for each in row])],
    )
