"""The values in a workspace that may have come from its data, and so must go when those are blinded."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli.spec.config import SAVED_FIT, Config, Settings
from hepstat_cli.spec.parametric import ChannelData, CountData, EventData, ParametricChannel
from hepstat_cli.spec.workspace import BinFactors, Channel
from hepstat_cli.syntax.formula import parse_formulas

# People type fewer digits than this, and a fit leaves more.
_TYPED_DIGITS = 7


def with_data_sources(
    config: Config, saved: Collection[str], shapes: Sequence[ParametricChannel], templates: Sequence[Channel]
) -> Config:
    """With `from_data` on the free ones among the `saved`, if they hold a fit's result or a yield.

    A background's yield usually starts at the data's total, and a bin's at its count.
    """
    yields: dict[str, dict[str, None]] = {}
    starts = {each.name: each.inits[0] for each in config.parameters if each.inits}
    for channel in shapes:
        total = _total(channel.data)
        # No parameter can have these names.
        own = {f"`{k}`": each.events or "1" for k, each in enumerate(channel.components)}
        for formula in parse_formulas((config.derived or {}) | own, list(own)).values():
            for name in (name for name in formula.names if not _is_guess(starts.get(name, 1.0), total)):
                yields.setdefault(name, {})[channel.name] = None
    for binned in templates:
        for modifier in (
            m for sample in binned.samples for m in sample.modifiers if isinstance(m, BinFactors)
        ):
            for number, name in enumerate(modifier.data):
                yields.setdefault(name, {})[f"{binned.name}[{number}]"] = None

    def marked(each: Settings) -> Settings:
        if each.name not in saved or each.fixed or not each.inits or each.inits == each.auxdata:
            return each
        is_fitted = not all(_has_digits(value, _TYPED_DIGITS) for value in each.inits)
        is_count = not each.auxdata and each.inits != [1.0] and (is_fitted or each.name not in config.pois)
        sources = (*[SAVED_FIT] * is_fitted, *(yields.get(each.name, ()) if is_count else ()))
        return replace(each, from_data=sources or None)

    return replace(config, parameters=list(map(marked, config.parameters)))


def _is_guess(value: float, total: float) -> bool:
    """Whether a yield's start is a round number, and neither the data's total nor half of it."""
    return _has_digits(value, 2) and total not in (value, 2 * value)


def _has_digits(value: float, most: int) -> bool:
    return float(f"{value:.{most}g}") == value


def _total(data: ChannelData) -> float:
    if isinstance(data, EventData):
        return float(
            np.frombuffer(data.weights, "<f8").sum() if data.weights else len(data.observables[0].values) // 8
        )
    return sum(data.counts) if isinstance(data, CountData) else 0.0
