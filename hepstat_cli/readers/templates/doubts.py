"""Templates that may not be what they seem. Each is refused, with the option that settles it."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from hepstat_cli.errors import InputError, option
from hepstat_cli.readers.histogram import Histogram, Sides, total
from hepstat_cli.readers.templates.naming import DEFAULT_ROLES
from hepstat_cli.readers.totals import is_hidden_sum, is_near, mentions_total
from hepstat_cli.syntax.names import fold


class TemplateRules(Struct, frozen=True):
    """What the user has said about the templates, each under the keyword of its option, but for `mc_stat`."""

    mc_stat: bool = True
    variations: Literal["yields", "factors"] | None = None
    weighted_data: bool = False
    no_totals: bool = False
    blind: Sequence[str] = ()


def refuse_weighted(data: Histogram) -> None:
    """Refuse data whose errors are not those of Poisson counts."""
    for index, (count, square) in enumerate(zip(data.values, data.error_squares or (), strict=False)):
        # Between these lie √n and both sides of Garwood's interval, however they are rounded.
        if square and not 0.9 * math.sqrt(count) - 0.5 <= math.sqrt(square) <= 1.1 * math.sqrt(count) + 2:
            raise data.fault(index, "the error of the data is not that of a count", _weighted_advice())
    for index, (count, variance) in enumerate(zip(data.values, data.variances or (), strict=False)):
        # Whole weights, such as prescales, give whole sums. Other errors of whole contents were set by hand.
        is_prescaled = 0 < count < variance and variance % 1 == 0
        if (count % 1 or is_prescaled) and variance > 0 and not math.isclose(count, variance, rel_tol=1e-3):
            raise data.fault(index, "the data were filled with weights", _weighted_advice())


def _weighted_advice() -> str:
    return f"add {option('weighted_data')} to take them as Poisson counts all the same"


def refuse_unlike_yields(nominal: Histogram, systematic: str, sides: Sides) -> None:
    """Refuse a variation that seems to be factors or differences: the nominal yield is not between its sides.

    Then either the sides lie around 1, or, in a table, they are all more than a factor of two away.
    """
    given, whole = [side for side in sides if side], sum(nominal.values)
    sums = list(map(sum, given))
    if whole <= 0 or min(sums) <= whole <= max(sums):
        return
    centres = [
        (each / len(given), value) for each, value in zip(total(given), nominal.values, strict=True) if value
    ]
    # Yields that are themselves close to 1 have their sides there too, but not centred on it.
    is_far = any(not 2 / 3 < value < 1.5 for _, value in centres)
    are_factors = all(
        abs(centre - 1) < (0.2 if is_far else 0.01 * (len(given) == 2)) for centre, _ in centres
    )
    if are_factors or (nominal.places and (max(sums) < whole / 2 or min(sums) > 2 * whole)):
        shown = " and ".join(f"{each:.4g}" for each in sums)
        cause = (
            f"{systematic!r} turns a total of {whole:.4g} events into {shown}, which is unlike varied yields"
        )
        advice = (
            f"add {option('variations', 'factors')} if they multiply it, or {option('variations', 'yields')}"
        )
        raise InputError(cause, advice, nominal.where)


def refuse_summed_sample(backgrounds: dict[str, Histogram], signals: list[Histogram]) -> None:
    """Refuse a background that is the sum of the others, with or without the signals."""
    if not backgrounds:
        return
    name = max(backgrounds, key=lambda each: (sum(backgrounds[each].values), mentions_total(each)))
    whole, others = backgrounds[name], [each for key, each in backgrounds.items() if key != name]
    fewest = 1 if mentions_total(name) else 2 if fold(name) in DEFAULT_ROLES else math.inf
    for group in (others, others + signals) if others else ():
        parts = [each.values for each in group]
        is_called_so = (
            len(others) >= fewest and any(whole.values) and all(map(is_near, whole.values, total(parts)))
        )
        if is_called_so or is_hidden_sum(whole.values, parts):
            cause = f"{whole.where} is the sum of the other samples, which would count twice"
            raise InputError(cause, f"add {option('ignore', name)}, or {option('no_totals')} if it is none")


def refuse_summed_bins(channels: dict[str, dict[str, Histogram]]) -> None:
    """Refuse a channel that is the sum of the others, or such a bin among those that have no edges."""
    names = list(dict.fromkeys(name for members in channels.values() for name in members))
    firsts = {channel: next(iter(members.values())) for channel, members in channels.items()}

    def columns(channel: str) -> list[list[float]]:
        zeros = [0.0] * len(firsts[channel].values)
        return [each.values if (each := channels[channel].get(name)) else zeros for name in names]

    keep = f"{option('no_totals')} if it is none"
    if len(channels) > 2 and len({len(each.values) for each in firsts.values()}) == 1:
        found = _sum_among([[value for column in columns(each) for value in column] for each in channels])
        if found is not None:
            name = list(channels)[found]
            advice = f"add {option('ignore', name)}, or {keep}"
            raise InputError(f"channel {name!r} is the sum of the others, which would count twice", advice)
    rows = {
        channel: list(zip(*columns(channel), strict=True)) for channel in channels if not firsts[channel].axes
    }
    for group in [[channel] for channel in rows] + [list(rows)] * (len(rows) > 1):
        if (found := _sum_among([row for channel in group for row in rows[channel]])) is not None:
            channel, index = [(each, index) for each in group for index in range(len(rows[each]))][found]
            label = repr(labels[index] if (labels := firsts[channel].labels) else index)
            cause = f"bin {label} is the sum of the others, which would count twice"
            raise InputError(cause, f"delete it, or add {keep}", f"channel {channel!r}")


def _sum_among(rows: Sequence[Sequence[float]]) -> int | None:
    """The row that is the sum of the others, if there is one. It can only be the largest."""
    if len(rows) < 3:
        return None
    sizes = list(map(sum, rows))
    largest = sizes.index(max(sizes))
    return largest if is_hidden_sum(rows[largest], [*rows[:largest], *rows[largest + 1 :]]) else None
