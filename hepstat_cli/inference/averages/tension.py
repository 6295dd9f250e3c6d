"""The tension between an average and a prediction whose error is independent of it.

For one quantity, Z = (average − prediction)/√(σ² + σ_prediction²). For several, χ² = dᵀ(V + V_prediction)⁻¹d.
Of an asymmetric error, the side that faces the other value counts.
"""

import math
from collections.abc import Mapping

import numpy as np

from hepstat_cli.document.results.combine import CombineResult, PredictedValue, Tension
from hepstat_cli.numerics.tails import log_chi2_sf, z_from_log_p
from hepstat_cli.spec.measurements import Measurements
from hepstat_cli.syntax.quantities import Quantity


def tension(result: CombineResult, predicted: Mapping[str, Measurements]) -> Tension:
    """With the one value that is `predicted` for each of some observables. Its errors add in quadrature."""
    rows = [number for number, each in enumerate(result.observables) if each.name in predicted]
    predictions, own = [], []
    for measured in (result.observables[row] for row in rows):
        typed = predicted[measured.name]
        sides = np.reshape([source.sizes(typed.values) for source in typed.sources], (-1, 2))
        theory = Quantity(typed.values.item(), *np.sqrt(np.square(sides).sum(axis=0)).tolist())
        difference = measured.value - theory.value
        facing = (measured.minus, theory.plus) if difference > 0 else (measured.plus, theory.minus)
        own.append(facing[0] / (error := math.hypot(*facing)))
        predictions.append(
            PredictedValue(
                observable=measured.name,
                value=theory.value,
                plus=theory.plus,
                minus=theory.minus,
                difference=difference,
                error=error,
                pull=difference / error,
                decimals=typed.decimals.get(0),
            )
        )
    correlation = np.array(result.correlation or [[1.0]])[np.ix_(rows, rows)] * np.outer(own, own)
    np.fill_diagonal(correlation, 1.0)
    pulls = np.array([each.pull for each in predictions])
    chi2 = float(pulls @ np.linalg.solve(correlation, pulls))
    log_p = log_chi2_sf(chi2, len(rows))
    z = abs(float(pulls[0])) if len(rows) == 1 else max(z_from_log_p(log_p - math.log(2)), 0.0)
    return Tension(z=z, p_value=math.exp(log_p), chi2=chi2, dof=len(rows), predictions=predictions)
