"""RooFit's formulas, which are C++ with TFormula's shorthands, in the spelling of ours."""

import math
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from hepstat_cli.errors import InputError, listed
from hepstat_cli.readers.roofit.graph import RooCategory
from hepstat_cli.syntax.formula import Formula

T = TypeVar("T")
_CONSTANTS = {"pi": math.pi, "e": math.e, "sqrt2": math.sqrt(2), "ln10": math.log(10)}


def spelt_for_us(text: str, named: Mapping[str, T], text_of: Callable[[T], str]) -> str:
    """With each of the `named` things replaced by its text. `CATEGORY::LABEL` is that state's index."""
    things = list(named.values())
    places = {name: k for k, name in enumerate(named)}
    names = "|".join(map(re.escape, sorted(filter(None, named), key=len, reverse=True))) or "(?!)"

    def numbered(match: re.Match[str]) -> str:
        thing = named[match[1]]
        if match[2] and isinstance(thing, RooCategory) and match[2] in thing.states:
            return f"({thing.states[match[2]]})"
        return match[0] if match[2] else f"@{places[match[1]]}"

    marked = re.sub(rf"(?<![\w@.])(?<!::)({names})(?:::(\w+))?(?![\w(])", numbered, text)

    def replacement(name: str) -> str:
        if name in _CONSTANTS:
            return repr(_CONSTANTS[name])
        if not re.fullmatch(r"@\d+", name) or int(name[1:]) >= len(things):
            known = listed(name for name in named if name[:1] not in "@_")
            raise InputError(f"its formula uses {name!r}, which is none of {known}")
        return text_of(things[int(name[1:])])

    return Formula(Formula(marked).as_in_cpp()).substituted(replacement)
