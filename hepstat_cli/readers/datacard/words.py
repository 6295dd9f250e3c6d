"""The lines of a datacard, and the numbers and kinds of nuisance that their words stand for."""

import re

from msgspec import Struct

from hepstat_cli.errors import InputError
from hepstat_cli.readers.datacard.card import Size
from hepstat_cli.syntax.quantities import to_number

# "1" and "2" name other implementations of the same morph.
SHAPE_KIND = re.compile(r"shapeN?(1|2a?)?U?\??")
RATE_KINDS = ("lnN", "lnU", "gmN", "gmM", "trG", "unif")


class CardLine(Struct, frozen=True):
    """A line without its comment: its first word, and the rest."""

    number: int
    name: str
    words: list[str]


def line_fault(line: int, cause: str, advice: str = "") -> InputError:
    """An error about one line of the card."""
    return InputError(cause, advice, f"line {line}")


def number(word: str, what: str) -> float:
    """A finite number, of a size whose square is finite too."""
    if (value := to_number(word)) is None or abs(value) >= 1e150:
        raise InputError(f"{word[:80]!r} is not a finite number", place=what)
    return value


def whole_number(word: str, what: str) -> int:
    """An integer."""
    value = number(word, what)
    if not value.is_integer():
        raise InputError(f"{word!r} is not a whole number", place=what)
    return int(value)


def entry(word: str, kind: str, what: str) -> Size:
    """An entry of a nuisance line; 0 for no effect."""
    if not word.strip("-"):
        return 0.0
    down, slash, up = word.partition("/")
    if not slash:
        size = number(word, what)
        if (size < 0 and kind != "trG") or 0 < size < 1e-150:
            raise InputError(f"{word!r} is not positive", "write '-' for no effect", what)
        return size
    if kind not in ("lnN", "lnU") and not kind.endswith("?"):
        raise InputError(f"{word!r} has two sides, which only lnN, lnU and shape? can have", place=what)
    sides = number(down, what), number(up, what)
    if min(sides) < 1e-150:
        raise InputError(f"both sides of {word!r} must be positive", place=what)
    return sides


def require_supported(kind: str) -> None:
    """Refuse, by name, a kind of nuisance that is not read."""
    if kind in ("dFD", "dFD2") or kind.startswith("shapeL"):
        raise InputError(f"Combine's {kind!r} is not supported")
    if kind not in RATE_KINDS and not SHAPE_KIND.fullmatch(kind):
        raise InputError(
            f"unknown directive {kind[:80]!r}",
            "a line's second word is one of lnN, lnU, gmN, gmM, trG, unif, shape, shapeN, shape?, param, "
            "constr, rateParam, extArg, flatParam, discrete, autoMCStats, group or edit",
        )
