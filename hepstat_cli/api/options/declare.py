"""Declaring options. One declaration gives the Python keyword, the flag, the check and the help.

A group of options is a `TypedDict`, and a command's options inherit from its groups. A key is annotated
with the values that Python may pass, and with an `Option`. Inside a command, a number, a switch or a choice
has its declared type. Values of the types below are text, as on a command line: see `access.parsed`.
"""

import os
from collections.abc import Callable, Collection, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, SupportsFloat, TypeVar, Union, get_args, get_origin

from msgspec import Struct

from hepstat_cli.syntax.quantities import parse_level

G = TypeVar("G", bound=type)
# Says what is wrong with a number, as in "must be positive", or gives "".
Complaint = Callable[[float], str]
# Of a probability to 0 or 1: beyond 7σ, and 1 − p still has three digits.
_NEAREST_END = 1e-13


class Option(Struct, frozen=True):
    """What the help says of an option, and how its value is checked. In `help`, `keyword` names another."""

    help: str
    metavar: str = ""
    default: object = None
    check: Complaint | None = None
    # Other names, with spaces between. One letter makes a short flag.
    alias: str = ""
    # A number here is an observed count, which Asimov data must hide from the provenance.
    holds_counts: bool = False
    # Writes a Python value for the provenance, where the command takes that value itself and not its text.
    spell: Callable[[Any], str] | None = None
    # Reads a number that has other spellings too, such as 90%.
    parse: Callable[[str], float] | None = None


class Arity(Struct, frozen=True):
    """Whether an option can be repeated, and the `separator` between several numbers in one value."""

    repeatable: bool = False
    separator: str = ""
    # Whether a list of plain numbers is one value, although the option can be repeated.
    is_row: bool = False


Scalar = str | SupportsFloat | os.PathLike[str]
NumberRow = Scalar | Collection[SupportsFloat | None]

Text = Annotated[Scalar | None, Arity()]
# Repeatable: a list repeats the option, and a dict gives NAME=VALUE pairs.
Texts = Annotated[Scalar | Collection[Scalar] | Mapping[str, Scalar | None] | None, Arity(True)]
# FROM:TO, or a pair of numbers in which `None` is an open end.
NumberRange = Annotated[NumberRow | None, Arity(False, ":")]
# One such range, a list of them, or a dict of them.
NumberWindows = Annotated[
    NumberRow | Collection[NumberRow] | Mapping[str, NumberRow] | None, Arity(True, ":", True)
]
NumberRanges = Annotated[str | Collection[str] | Mapping[str, NumberRow] | None, Arity(True, ":")]
# Numbers with commas between them, or a sequence of them.
NumberList = Annotated[NumberRow | None, Arity(False, ",")]
NumberAxes = Annotated[NumberRow | Collection[str] | Mapping[str, NumberRow] | None, Arity(True, ",", True)]
NumberLists = Annotated[NumberRow | Collection[NumberRow] | Mapping[str, NumberRow] | None, Arity(True, ",")]


class Declaration(Struct, frozen=True):
    """An option with what its annotation says. `kind` is bool, int, float or str."""

    keyword: str
    option: Option
    kind: type
    choices: tuple[str, ...]
    arity: Arity

    @property
    def flags(self) -> list[str]:
        """The long flag, and those of its aliases."""
        names = (self.keyword.rstrip("_"), *self.option.alias.split())
        return [
            "-" * (2 if len(name) > 1 or not place else 1) + name.replace("_", "-")
            for place, name in enumerate(names)
        ]

    @property
    def default(self) -> object:
        """The value of the option when it is not given."""
        return False if self.kind is bool else self.option.default

    @property
    def heading(self) -> str:
        """The section of the help that lists the option."""
        return _HEADINGS.get(_identity(self), "Options")


# A TypedDict forgets which group each key came from, so `section` notes that here.
_HEADINGS: dict[object, str] = {}


def section(heading: str) -> Callable[[G], G]:
    """List a group's options under `heading` in the help, except those that it inherits with one."""

    def note(group: G) -> G:
        for each in declarations(group).values():
            _HEADINGS.setdefault(_identity(each), heading)
        return group

    return note


@cache
def declarations(group: type) -> dict[str, Declaration]:
    """The options of a group by keyword. A key without an `Option` only tells a type checker of an alias."""
    hints = group.__annotations__.items()
    return {keyword: _declaration(keyword, hint) for keyword, hint in hints if hasattr(hint, "__metadata__")}


def _identity(declared: Declaration) -> object:
    # Python 3.14 evaluates an annotation anew for each group that inherits it, so `is` would not do.
    return declared.keyword, declared.option.help, declared.option.default


def _declaration(keyword: str, hint: Any) -> Declaration:
    kind, *arity, option = get_args(hint)
    if arity:
        return Declaration(keyword, option, str, (), arity[0])
    if get_origin(kind) in (Union, UnionType):
        kind = next(each for each in get_args(kind) if each is not NoneType)
    choices = get_args(kind)  # Of the types left, only a Literal has arguments.
    return Declaration(keyword, option, str if choices else kind, choices, Arity())


def confidence_level(default: float | None = None) -> Option:
    """The option `cl`. Without a default, the command takes 1σ."""
    text = "The confidence level, as in 0.9, 90% or 2sigma." + " Default: 1σ." * (default is None)
    return Option(text, "LEVEL", default, probability, parse=parse_level)


def between(low: float, high: float) -> Complaint:
    """A check that includes both ends."""
    return lambda value: "" if low <= value <= high else f"must lie between {low:,.10g} and {high:,.10g}"


def not_negative(value: float) -> str:
    """A check that allows zero."""
    return "" if value >= 0 else "cannot be negative"


def positive(value: float) -> str:
    """A check for a number above zero."""
    return "" if value > 0 else "must be positive"


def probability(value: float) -> str:
    """A check that excludes 0 and 1."""
    advice = f"; write {value / 100:g} for {value:g}%, or add the %" if 1 < value < 100 else ""
    if 0 < min(value, 1 - value) < _NEAREST_END:
        return f"cannot be nearer than {_NEAREST_END:g} to 0 or 1"
    return "" if 0 < value < 1 else f"must lie between 0 and 1{advice}"
