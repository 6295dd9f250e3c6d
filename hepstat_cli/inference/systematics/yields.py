"""The effect of each systematic on the yields before the fit."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.document.results.syst_table import ErrorColumn, SourceShifts, SystTableResult
from hepstat_cli.inference.systematics import totals
from hepstat_cli.inference.systematics.breakdown import in_percent, source_name
from hepstat_cli.inference.systematics.totals import Addition, Group, added, grouped, magnitude
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.arrays import Array

ALL_SAMPLES = "total"


def yield_table(
    likelihood: Likelihood, groups: Sequence[Group], addition: Addition, percent: bool
) -> SystTableResult:
    """Yields with each constrained parameter moved by its pre-fit error. Bins of one add in quadrature."""
    parameters = likelihood.parameters
    steps = _steps(likelihood)
    families: dict[str, list[int]] = {}
    for index in np.flatnonzero(steps.any(axis=0) & ~parameters.fixed).tolist():
        if index not in parameters.pois:
            families.setdefault(source_name(parameters, index), []).append(index)
    chosen = totals.assign(groups, list(families))

    nominal = likelihood.predict(parameters.start)
    places = [(p.channel, sample) for p in nominal for sample in (*p.samples, ALL_SAMPLES)]
    starts = np.cumsum([0, *(len(p.data) for p in nominal for _ in range(len(p.samples) + 1))])[:-1]
    before = _yields(likelihood, parameters.start)
    values = np.add.reduceat(before, starts)
    sources: list[list[SourceShifts]] = [[] for _ in places]
    for name, indices in families.items():
        shifts = np.zeros((2, len(places)))
        for side, step in enumerate(steps):
            x = parameters.start.copy()
            x[indices] += step[indices]
            change = _yields(likelihood, x) - before
            shifts[side] = np.add.reduceat(change, starts)
            if parameters.per_bin[indices[0]]:
                shifts[side] = np.copysign(np.sqrt(np.add.reduceat(change * change, starts)), shifts[side])
        for place in np.flatnonzero(np.abs(shifts).max(axis=0) > 1e-12 * np.abs(values)):
            up, down = (shifts[:, place] + 0.0).tolist()
            sources[place].append(SourceShifts(name=name, up=up, down=down))

    columns = []
    for (channel, sample), value, found in zip(places, values.tolist(), sources, strict=True):
        total = added(found, addition)
        column = ErrorColumn(
            name=f"{channel}/{sample}",
            sources=sorted(grouped(found, chosen), key=magnitude, reverse=True),
            syst=total,
            stat=None,
            total=total,
            reason="a prediction has no statistical error of the data",
            value=value,
            channel=channel,
            sample=sample,
        )
        columns.append(in_percent(column) if percent and value else column)
    return SystTableResult(method="yields", addition=addition, columns=columns)


def _steps(likelihood: Likelihood) -> Array:
    """(2, P): the steps up and down, within the bounds."""
    parameters, constraints = likelihood.parameters, likelihood.constraints
    width = constraints.priors(likelihood.observed.aux, len(parameters))[1]
    steps = np.stack([width, -width])
    steps[:, constraints.gaussian] = constraints.above, -constraints.below
    return np.clip(steps, parameters.lower - parameters.start, parameters.upper - parameters.start)


def _yields(likelihood: Likelihood, x: Array) -> Array:
    """The bins of every sample, and of each channel's sum, end to end."""
    rows = [part for p in likelihood.predict(x) for part in (p.yields.ravel(), p.yields.sum(axis=0))]
    return np.concatenate(rows)
