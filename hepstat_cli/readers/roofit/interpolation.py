"""HistFactory's interpolation codes as formulas, for where no template modifier is equal to one.

| Code | Between −1 and +1 | Beyond | Effects |
|---|---|---|---|
| 0 | two lines | the same | add |
| 1 | two exponentials | the same | multiply |
| 2, 3 | a parabola | its tangents | add |
| 4 | a sextic | lines | add |
| 5 | a sextic | exponentials | multiply |
| 6 | as 4 | as 4 | multiply |

A FlexibleInterpVar takes 4 to mean 5. The definitions are those of RooFit's `flexibleInterpSingle`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.templates.interpolation import PolynomialRates
from hepstat_cli.readers.roofit.graph import RooList, RooNode
from hepstat_cli.spec.workspace import CORNER

FLEXIBLE, PIECEWISE = "RooStats::HistFactory::FlexibleInterpVar", "PiecewiseInterpolation"
LINEAR = "RooStats::HistFactory::LinInterpVar"
MULTIPLYING = (1, 5, 6)


class Variation(NamedTuple):
    """What one parameter makes of a value at −1 and +1. A sextic ends at ±`boundary`."""

    parameter: RooNode
    low: float
    high: float
    code: int
    boundary: float = 1.0


def variations_of(node: RooNode) -> list[Variation]:
    """Those of a FlexibleInterpVar or a LinInterpVar."""
    members = node.members
    parameters, lows, highs = members["_paramList"], members["_low"], members["_high"]
    if min(len(lows), len(highs)) < len(parameters):
        raise InputError("it has fewer variations than parameters", place=repr(node))
    boundary = float(members.get("_interpBoundary", 1.0))
    codes = [5 if code == 4 else code for code in codes_of(node, len(parameters))]
    rows = zip(parameters, map(float, lows), map(float, highs), codes, strict=False)
    return [Variation(*row, boundary) for row in rows]


def codes_of(node: RooNode, count: int) -> list[int]:
    """The interpolation code of each of a node's parameters. The oldest versions are linear."""
    codes = [int(code) for code in node.members.get("_interpCode", ())][:count] or [0] * count
    if len(codes) < count or not set(codes) <= set(range(7)):
        raise InputError("it needs an interpolation code from 0 to 6 for each parameter", place=repr(node))
    return codes


def as_formula(node: RooNode) -> RooNode:
    """A FlexibleInterpVar or a LinInterpVar as a RooFormulaVar of the same name."""
    return interpolated(node.name, float(node.members["_nominal"]), variations_of(node), is_floored=True)


def interpolated(name: str, nominal: float, variations: Sequence[Variation], is_floored: bool) -> RooNode:
    """A formula for `nominal` under its variations, which act in their order."""
    text, servers = repr(nominal), RooList()
    for number, each in enumerate(variations):
        if each.low == each.high == nominal:
            continue
        # Each step is a formula of its own, as hundreds of them would be too long for one.
        if servers:
            text, servers = "@0", RooList([formula_node(f"{name}_step{number}", text, servers)])
        try:
            effect = _effect(each, nominal).replace("α", f"@{len(servers)}")
        except InputError as error:
            raise error.within(f"interpolation {name!r}: parameter {each.parameter.name!r}") from None
        text = f"{text} {'*' if each.code in MULTIPLYING else '+'} ({effect})"
        servers.append(each.parameter)
    return formula_node(name, f"max({text}, 0.0)" if is_floored else text, servers)


def formula_node(name: str, text: str, servers: Sequence[RooNode]) -> RooNode:
    """A RooFormulaVar of `@0`, `@1`, …"""
    members = {"_formExpr": text, "_actualVars": RooList(servers)}
    return RooNode(name, "RooFormulaVar", members, ("RooAbsReal", "RooAbsArg"))


def _effect(variation: Variation, nominal: float) -> str:
    """The shift or the factor, as a formula of α."""
    _, low, high, code, end = variation
    if code in MULTIPLYING:
        if not nominal or (code != 6 and min(low / nominal, high / nominal) < 0):
            cause = f"code {code} cannot interpolate from {nominal:g} to {low:g} and {high:g}"
            raise InputError(cause, "it needs the logarithm of their ratios" * (code != 6))
        low, high, nominal = low / nominal, high / nominal, 1.0
    if not end > 0:
        raise InputError("its boundary is not positive")
    odd, even = (high - low) / 2, (high + low) / 2 - nominal
    if code in (1, 5):
        # A variation to zero has no logarithm, but this is as good.
        low, high = max(low, 1e-100), max(high, 1e-100)
        up, down = math.log(high), math.log(low)
        if code == 1:
            return f"exp({(up - down) / 2!r} * α + {(up + down) / 2!r} * {_rounded_size(CORNER)})"
        outside = f"exp(α >= 0 ? α * {up!r} : α * {-down!r})"
        powers = PolynomialRates(np.array([high**end]), np.array([low**end])).coefficients[:, 0]
        sextic = " + α * (".join(map(repr, (powers / end ** np.arange(7)).tolist())) + ")" * 6
        return f"abs(α) < {end!r} ? {sextic} : {outside}"
    if code in (2, 3):
        size = "(abs(α) < 1 ? α * α : 2 * abs(α) - 1)"
    else:
        size = _rounded_size(end if code else CORNER)
    return f"{float(code == 6)} + {odd!r} * α + {even!r} * {size}"


def _rounded_size(end: float) -> str:
    """|α|, but for a sextic within ±`end`. A fit cannot converge in a sharp corner."""
    return f"(α * smoothstep(α / {end!r}))"
