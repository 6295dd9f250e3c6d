"""What a fit says of several parameters of interest: their covariance, and an unfolded spectrum."""

import math
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from hepstat_cli.document.results.fit import FitResult, SeveralPois, UnfoldedSpectrum
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.inference.fit.prediction import compatibility_with, nominal_prediction
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.spec.spectrum import TrueSpectrum

if TYPE_CHECKING:
    from hepstat_cli.inference.ensemble.plan import ToyPlan


def with_several_pois(
    result: FitResult,
    best: Minimum,
    prediction: dict[str, float] | None,
    spectrum: TrueSpectrum | None,
    toys: "ToyPlan | None",
) -> FitResult:
    """The `result` of the fit `best`, with the fields that concern its POIs together."""
    parameters = best.likelihood.parameters
    names = [parameters.names[index] for index in parameters.pois if not parameters.fixed[index]]
    if len(names) > 1:
        covariance = _covariance(result, best, names)
        errors = np.sqrt(np.diag(covariance))
        correlation = np.clip(covariance / errors / errors[:, None], -1, 1).round(12)
        several = SeveralPois(names=names, covariance=_rows(covariance), correlation=_rows(correlation))
        result = replace(result, pois=several)
    if at := prediction or nominal_prediction(parameters):
        result = replace(result, compatibility=compatibility_with(best, at, toys))
    # An edit may have replaced the parameters of the true bins.
    if spectrum and all(name in result.parameters for name in spectrum.pois):
        result = replace(result, spectrum=_unfolded(result, best, spectrum))
    return result


def _covariance(result: FitResult, best: Minimum, names: list[str]) -> Array:
    """NaN in the row and the column of a parameter that has no error."""
    at = np.array([best.likelihood.parameters.index(name) for name in names])
    known = np.array([np.nan if result.parameters[name].error is None else 1.0 for name in names])
    matrix: Array = best.covariance.between(at, at) * known * known[:, None]
    return matrix


def _rows(matrix: Array) -> list[list[float | None]]:
    return [[None if math.isnan(each) else each for each in row] for row in matrix.tolist()]


def _unfolded(result: FitResult, best: Minimum, spectrum: TrueSpectrum) -> UnfoldedSpectrum:
    scales = spectrum.prediction or [1.0] * len(spectrum.pois)
    bins = list(zip((result.parameters[name] for name in spectrum.pois), scales, strict=True))

    def scaled(field: str) -> list[float | None]:
        return [None if (number := getattr(each, field)) is None else number * scale for each, scale in bins]

    return UnfoldedSpectrum(
        pois=spectrum.pois,
        values=[each.value * scale for each, scale in bins],
        errors=scaled("error"),
        lower=scaled("lower"),
        upper=scaled("upper"),
        covariance=_rows(_covariance(result, best, spectrum.pois) * np.outer(scales, scales)),
        edges=spectrum.edges,
        labels=spectrum.labels,
        prediction=spectrum.prediction,
        unit=spectrum.unit,
        title=spectrum.title,
        regularised=best.likelihood.is_penalised,
    )
