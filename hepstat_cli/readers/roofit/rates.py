"""Products of many rate systematics, written in the form that the likelihood computes all at once."""

import math
import re
from collections.abc import Sequence

from hepstat_cli.readers.roofit.graph import RooNode
from hepstat_cli.readers.roofit.interpolation import as_formula, variations_of
from hepstat_cli.readers.roofit.translation import Translation, number, parsed

_NAME, _NUMBER = r"(?P<name>`[^`]+`|[^\W\d]\w*)", r"\d+\.?\d*(?:e[-+]?\d+)?"
_SIZE, _SLOPE = f"(?P<size>{_NUMBER})", rf"\(?(?P<slope>-?{_NUMBER})\)?"
_FORMS = [
    re.compile(each)
    for each in (
        rf"(?:lnN|normsys)\({_NAME}, [\d.e+, -]+\)",
        rf"pow\({_SIZE}, ?{_NAME}\)",
        rf"{_SIZE} ?(?:\*\*|\^) ?{_NAME}",
        rf"exp\({_SLOPE} ?\* ?{_NAME}\)",
        rf"exp\({_NAME} ?\* ?{_SLOPE}\)",
    )
]
# Factors in one product, which keeps within the depth of a formula. Fewer than the least gain nothing.
_LEAST, _MOST = 3, 90
# A sextic through smaller or larger factors than these may dip below zero, where RooFit cuts it off.
_SMALLEST, _LARGEST = 0.1, 10.0


def product(name: str, t: Translation, texts: Sequence[str]) -> str:
    """The product of some formulas, with the rate systematics among them gathered."""
    rates, others = dict[str, str](), []
    for text in texts:
        factors = parsed(t.derived.get(text.strip("`"), text)).factors()
        found = [_rate(each.text, t) for each in factors]
        if not any(found):
            others.append(text)
            continue
        for factor, rate in zip(factors, found, strict=True):
            if rate and rate[0] not in rates:
                rates[rate[0]] = rate[1]
            else:
                others.append(f"({factor.text})")
    if len(rates) < _LEAST:
        return t.joined(name, "*", texts)
    own = list(rates.values())
    groups = [t.define(f"{name}_rates", " * ".join(own[k : k + _MOST])) for k in range(0, len(own), _MOST)]
    return t.joined(name, "*", [*others, *groups])


def interpolation(node: RooNode, t: Translation) -> str:
    """A FlexibleInterpVar or a LinInterpVar."""
    nominal, variations = float(node.members["_nominal"]), variations_of(node)
    if nominal <= 0 or not all(
        (each.code, each.boundary) == (5, 1)
        and all(_SMALLEST < end / nominal < _LARGEST for end in each[1:3])
        for each in variations
    ):
        return t.text(as_formula(node))
    factors = [
        f"normsys({t.text(each.parameter)}, {number(each.low / nominal)}, {number(each.high / nominal)})"
        for each in variations
    ]
    return product(node.name, t, [number(nominal), *factors])


def _rate(text: str, t: Translation) -> tuple[str, str] | None:
    """The parameter and the factor, if a text is κ^θ, exp(c·θ) or such a factor already."""
    if not (match := next(filter(None, (each.fullmatch(text) for each in _FORMS)), None)):
        return None
    factor, parts = text, match.groupdict()
    if "size" in parts or "slope" in parts:
        size = float(parts["size"]) if "size" in parts else math.exp(min(float(parts["slope"]), 700))
        if not 1e-100 < size < 1e100:
            return None
        factor = f"lnN({match['name']}, {size!r})"
    return (name, factor) if (name := match["name"].strip("`")) in t.settings else None
