"""A datacard's columns as samples.

Combine splits a shape into its form and its total. Its autoMCStats gives one parameter to a bin with enough
simulated events, and one to each process otherwise.
"""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import InputError, located
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.datacard.card import Card, CardColumn, Effect, Expression, McStats, Nuisance
from hepstat_cli.readers.datacard.shapes import Shapes
from hepstat_cli.readers.datacard.words import line_fault
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.linked import errors_of
from hepstat_cli.spec import workspace as spec
from hepstat_cli.spec.config import Settings

# As in Combine, a shape's effect on the total is dropped when both its sides are this close to 1.
NEGLIGIBLE_RATE_CHANGE = 1e-3


class Process(Struct, frozen=True):
    """A sample, with its histogram if it has one."""

    sample: spec.Sample
    histogram: Histogram | None
    # What the histogram was multiplied by.
    scale: float


class _Variation(Struct, frozen=True):
    nuisance: Nuisance
    size: float
    down: Array
    up: Array


def read_process(
    card: Card, column: CardColumn, effects: list[tuple[Nuisance, Effect]], factors: list[str], shapes: Shapes
) -> Process | None:
    """The column's sample, multiplied by `factors`; `None` if it has no events.

    A factor that is a formula, as a trG's is, joins the card's definitions.
    """
    rate, what = card.rates[column], f"{column[1]!r} in channel {column[0]!r}"
    sidebands = [(nuisance, effect) for nuisance, effect in effects if nuisance.kind == "gmN"]
    if rate == 0 and not sidebands:
        return None
    histogram = shapes.nominal(column)
    with located(f"line {card.lines['rate']}"):
        rate = _agreed_rate(rate, None if shapes.is_pdf(column) else histogram, what)
    if histogram and not any(histogram.values):
        return None
    stats = card.mc_stats.get(column[0]) if histogram else None
    values = np.array(histogram.values if histogram else [1.0])
    # Under autoMCStats the histogram sets the normalisation; elsewhere the card's rate does.
    scale = 1.0 if stats else rate / float(values.sum())
    if sidebands:
        per_count = _yield_per_count(sidebands, rate, what)
        scale = 1 / max(sidebands[0][0].count, 1) if stats else per_count / float(values.sum())

    logs: dict[str, Array] = {}
    variations = []
    modifiers: list[spec.Modifier] = [spec.NormFactor(name) for name in factors]
    for nuisance, effect in effects:
        if nuisance.kind in ("gmN", "gmM"):
            modifiers.append(spec.NormFactor(nuisance.name))
            continue
        if nuisance.kind in ("trG", "unif"):
            text = f"1{effect.sides[1]:+}*"
            card.definitions[text + nuisance.name] = Expression(nuisance.line, f"{text}@0", [nuisance.name])
            modifiers.append(spec.NormFactor(text + nuisance.name))
            continue
        variation = _variation(nuisance, effect, column, shapes)
        if variation:
            variations.append(variation)
        change = _log_rate_change(variation, values, stats) if variation else np.log(effect.sides)
        logs[nuisance.name] = logs.get(nuisance.name, 0) + change
    for name, (down, up) in logs.items():
        if max(abs(down), abs(up)) > 300:
            raise InputError(f"the effect of {name!r} on {what} is too large for a number")
        if down or up:
            modifiers.append(spec.NormSys(name, spec.NormSysData(math.exp(up), math.exp(down)), "combine"))

    morph, blend = _morph(variations, stats, what), min([1.0, *(each.size for each in variations)])
    for each in variations:
        sides = np.array([each.up, each.down]) * scale
        if not (stats and stats.mode == 2):
            sides *= values.sum() / np.array([[each.up.sum()], [each.down.sum()]])
        templates = spec.HistoSysData(*sides.tolist())
        modifiers.append(spec.HistoSys(each.nuisance.name, templates, each.size, blend))
    if histogram and not variations:
        floored = np.maximum(values, 0)
        values = floored if stats else floored * (values.sum() / floored.sum())
    return Process(spec.Sample(column[1], (scale * values).tolist(), modifiers, morph), histogram, scale)


def _agreed_rate(rate: float, histogram: Histogram | None, what: str) -> float:
    if histogram is None:
        if rate == -1:
            raise InputError(f"the rate of {what} is -1, but no 'shapes' line gives it a histogram")
        return rate
    total = sum(histogram.values)
    if rate == -1 and not any(histogram.values):
        return 0.0
    if total <= 0:
        raise InputError(f"the histogram of {what} sums to {total:g}", "set its rate to 0 to leave it out")
    if rate != -1 and (rate < 0 or abs(total - rate) > 0.01 * max(1, rate)):
        raise InputError(
            f"the rate of {what} is {rate:g}, but its histogram sums to {total:g}", "-1 takes the histogram's"
        )
    return total if rate == -1 else rate


def _yield_per_count(sidebands: list[tuple[Nuisance, Effect]], rate: float, what: str) -> float:
    nuisance, effect = sidebands[-1]
    if len(sidebands) > 1:
        raise line_fault(nuisance.line, f"{what} has a second gmN, {nuisance.name!r}")
    alpha = effect.sides[1]
    if abs(alpha * nuisance.count - rate) > max(0.05 * max(rate, 1), alpha):
        given = f"the gmN {nuisance.name!r} gives {what} {nuisance.count} × {alpha:g} events"
        raise line_fault(nuisance.line, f"{given}, but its rate is {rate:g}")
    return alpha


def is_shape(nuisance: Nuisance, effect: Effect, column: CardColumn, shapes: Shapes) -> bool:
    """Whether an entry has variations. A `shape?` without any acts as an lnN."""
    is_optional = nuisance.kind.endswith("?")
    if "shape" not in nuisance.kind or (is_optional and not shapes.has(column, f"{effect.histogram}Up")):
        return False
    if isinstance(effect.size, tuple):
        raise line_fault(
            nuisance.line, f"{nuisance.name!r} has histograms for {column[1]!r}, so takes one number"
        )
    return True


def _variation(nuisance: Nuisance, effect: Effect, column: CardColumn, shapes: Shapes) -> _Variation | None:
    if not is_shape(nuisance, effect, column, shapes):
        return None
    down, up = (shapes.variation(column, effect, side) for side in ("Down", "Up"))
    return _Variation(nuisance, effect.sides[1], down, up)


def _log_rate_change(variation: _Variation, nominal: Array, stats: McStats | None) -> Array:
    if stats and stats.mode == 2:
        return np.zeros(2)
    ratios = np.array([variation.down.sum(), variation.up.sum()]) / nominal.sum()
    if ratios.min() <= 0:
        name = variation.nuisance.name + ("Down", "Up")[ratios.argmin()]
        raise line_fault(variation.nuisance.line, f"a histogram of {name} has no positive sum")
    is_negligible = abs(ratios - 1).max() < NEGLIGIBLE_RATE_CHANGE
    return np.zeros(2) if is_negligible else variation.size * np.log(ratios)


def check_one_algorithm(nuisances: list[Nuisance], what: str) -> None:
    """Refuse shape and shapeN on one process."""
    by_algorithm = {each.kind.startswith("shapeN"): each for each in nuisances}
    if len(by_algorithm) > 1:
        log, linear = by_algorithm[True], by_algorithm[False]
        cause = f"{what} has the shapeN {log.name!r} and the shape {linear.name!r}"
        raise line_fault(log.line, cause, "one process can have only one kind")


def _morph(variations: list[_Variation], stats: McStats | None, what: str) -> spec.MorphKind:
    check_one_algorithm([each.nuisance for each in variations], what)
    if not variations:
        return "linear"
    return (
        "log" if variations[0].nuisance.kind.startswith("shapeN") else "floored" if stats else "renormalised"
    )


def with_mc_stats(
    card: Card, channel: str, processes: list[Process], starts: dict[str, float]
) -> list[spec.Sample]:
    """The samples with their per-bin modifiers. Events are counted with the factors at `starts`."""
    stats, samples = card.mc_stats[channel], [process.sample for process in processes]
    errors = np.array([np.multiply(p.scale, errors_of(p.histogram)) for p in processes if p.histogram])
    weights = np.zeros((len(samples), 1))
    for row, sample in enumerate(samples):
        if stats.counts_signal or sample.name not in card.signals:
            factors = [each.name for each in sample.modifiers if isinstance(each, spec.NormFactor)]
            weights[row] = math.prod(starts.get(name, 1.0) for name in factors)
    # CMSHistFunc floors its template before setupBinPars sees it, so that function's rule to skip a negative
    # bin never applies: the bin is an empty one that keeps its error.
    yields = np.maximum([sample.data for sample in samples], 0)
    variance = np.square(weights * errors).sum(axis=0)
    has_error = (variance > 0) & (stats.threshold >= 0)
    pooled = has_error & (_events((weights * yields).sum(axis=0), variance) > stats.threshold)
    own = has_error & ~pooled & (errors > 0)
    events = _events(yields, np.square(errors))
    poisson = own & (yields >= 0.999 * errors) & (events <= stats.threshold)
    poisson_errors = yields / np.sqrt(np.maximum(events, 1))

    def modifiers(row: int, name: str) -> list[spec.Modifier]:
        candidates: list[spec.AdditiveError | spec.ShapeSys] = [
            spec.AdditiveError(f"prop_bin{channel}", (errors[row] * pooled).tolist()),
            spec.AdditiveError(f"prop_bin{channel}_{name}", (errors[row] * (own & ~poisson)[row]).tolist()),
            spec.ShapeSys(f"prop_bin{channel}_{name}_poisson", (poisson_errors[row] * poisson[row]).tolist()),
        ]
        return [each for each in candidates if any(each.data)]

    return [replace(s, modifiers=s.modifiers + modifiers(row, s.name)) for row, s in enumerate(samples)]


def lifting_starts(channel: spec.Channel, data: list[float], signals: list[str]) -> list[Settings]:
    """Where a bin has data but no background, its autoMCStats parameters start at +1 to make it possible."""
    backgrounds = [sample for sample in channel.samples if sample.name not in signals]
    errors = [m for sample in backgrounds for m in sample.modifiers if isinstance(m, spec.AdditiveError)]
    if not errors or len(data) != channel.bins:
        return []
    largest = np.max([sample.data for sample in backgrounds], axis=0)
    empty = np.flatnonzero((largest <= 0) & (np.array(data) > 0))
    lifted = ((each.name, at) for at in empty for each in errors if each.data[at])
    return [Settings(f"{name}[{at}]", [1.0], from_data=(f"{channel.name}[{at}]",)) for name, at in lifted]


def _events(total: Array, variance: Array) -> Array:
    """The effective number of unweighted events, rounded."""
    ratio = np.divide(np.square(total), variance, out=np.zeros_like(total), where=variance > 0)
    return np.asarray(np.floor(0.5 + ratio))
