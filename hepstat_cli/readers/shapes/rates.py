"""Rate errors added to the yields of a parametric model."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import UsageError, in_option, option
from hepstat_cli.likelihood.templates.interpolation import PolynomialRates
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.conventions import WIDE
from hepstat_cli.spec.parametric import Component, ParametricModel
from hepstat_cli.spec.workspace import NormSysData
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.names import require_samples


def with_yield_error(
    spec: ParametricModel, name: str, patterns: Sequence[str], factors: NormSysData
) -> ParametricModel:
    """With a log-normal factor on the yields that match, as a normsys is on a sample."""
    components = [each for channel in spec.channels for each in channel.components]
    place = option("norm_syst")
    places = [
        (channel.name, each.name) for channel in spec.channels for each in channel.components if each.events
    ]
    with in_option("norm_syst"):
        chosen = {at for pattern in patterns for at in require_samples(pattern, places, "yield")}
    if "`" in name:
        raise UsageError(f"{name!r} cannot be a name in a formula", place=place)
    texts = [text for each in components for text in (each.events, *each.shape.formulas()) if text]
    known = spec.config.settings(name)
    is_unit = (known.constraint, known.auxdata, known.sigmas) == ("gaussian", [0.0], [1.0])
    if not is_unit and any(name in Formula(text).names for text in texts):
        raise UsageError(f"{name!r} is already a parameter of another kind", "choose another name", place)

    def extended(channel: str, component: Component) -> Component:
        if (channel, component.name) not in chosen or component.events is None:
            return component
        if name in Formula(component.events).names:
            raise UsageError(f"shape {component.name!r} has {name!r} already", place=place)
        return replace(component, events=f"({component.events}) * {_factor(f'`{name}`', factors)}")

    channels = [
        replace(each, components=[extended(each.name, c) for c in each.components]) for each in spec.channels
    ]
    nuisance = Settings(name, [0.0], [WIDE], auxdata=[0.0], sigmas=[1.0], constraint="gaussian")
    return ParametricModel(spec.config if is_unit else spec.config.updated(nuisance), channels)


def _factor(alpha: str, factors: NormSysData) -> str:
    """The formula of a factor that is `hi` at +1 and `lo` at −1: HistFactory's interpolation code 4."""
    up, down = math.log(factors.hi), -math.log(factors.lo)
    if math.isclose(up, down):
        return f"exp({up!r} * {alpha})"
    rates = PolynomialRates(np.array([factors.hi]), np.array([factors.lo]))
    *lower, highest = rates.coefficients[:, 0].tolist()
    sextic = repr(highest)
    for coefficient in reversed(lower):
        sextic = f"{coefficient!r} + {alpha} * ({sextic})"
    return f"where(abs({alpha}) < 1, {sextic}, exp({alpha} * where({alpha} > 0, {up!r}, {down!r})))"
