"""Limits and intervals in the quantity that was derived from the POI."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.belt import BeltResult
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.plots.chart import Axis
from hepstat_cli.report.plots.layers import Layer
from hepstat_cli.report.plots.subject import PlotRequest
from hepstat_cli.syntax.formula import Formula


def chosen_quantity(request: PlotRequest, results: Sequence[LimitResult | BeltResult | None]) -> str | None:
    """The name asked for, or else the last that all the results derive. `None` is the POI itself."""
    found = [each for each in results if each]
    shared = [name for name in found[0].derived or () if all(name in (each.derived or ()) for each in found)]
    chosen = request.leading([*reversed(shared), found[0].poi], 1)[0][0]
    return chosen if chosen in shared else None


def converted(result: LimitResult, quantity: str | None, values: Array) -> Array:
    """Values of the POI, as the quantity."""
    if quantity is None:
        return values
    known: dict[str, Array] = {result.poi: values}
    for name, each in (result.derived or {}).items():
        known[name] = np.asarray(Formula(each.formula)(known), dtype=float)
    return np.where(np.isfinite(known[quantity]), known[quantity], np.nan)


def quantity_axis(title: str, marks: Array, layers: Sequence[Layer]) -> Axis:
    """An axis that holds the `marks`, and ends near them if the quantity has a pole, as a half-life has."""
    drawn = np.concatenate([each.outline()[0] for each in layers])
    if not len(marks) or not (reach := 1.5 * float(np.ptp(marks))):
        return Axis(title, tight=True)
    low, high = max(marks.min() - reach, np.nanmin(drawn)), min(marks.max() + reach, np.nanmax(drawn))
    return Axis(title, low=float(low), high=float(high))
