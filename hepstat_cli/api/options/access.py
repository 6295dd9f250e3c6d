"""Checked options: made from what the caller gave, then parsed, or refused where they do not apply.

Values from Python and from a shell pass the same checks.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeVar, cast

from hepstat_cli.api.options.declare import Declaration, declarations
from hepstat_cli.errors import UsageError, in_option, listed, option
from hepstat_cli.syntax.quantities import parse_number, parse_whole_number

T = TypeVar("T")
Options = TypeVar("Options", bound=Mapping[str, Any])
# A keyword, a group of options, or several of either.
Keywords = str | type | tuple["Keywords", ...]


class Checked(dict[str, Any]):
    """The options that differ from their defaults. Indexing by another keyword gives its default."""

    def __init__(self, declared: dict[str, Declaration], values: Mapping[str, object]) -> None:
        super().__init__({key: value for key, value in values.items() if value != declared[key].default})
        self.declared = declared
        # The keywords that were given, and that `without` has left for another step of the command.
        self.withheld: tuple[str, ...] = ()

    def __missing__(self, keyword: str) -> object:
        return self.declared[keyword].default


def texts(options: Mapping[str, Any], keyword: str) -> list[str]:
    """The values of a repeatable option."""
    return options[keyword] or []


def parsed(options: Mapping[str, Any], keyword: str, parse: Callable[[str], T]) -> T | None:
    """The option's text after `parse`, whose failures name the option; `None` if it was not given."""
    with in_option(keyword):
        return None if options[keyword] is None else parse(options[keyword])


def parsed_each(options: Mapping[str, Any], keyword: str, parse: Callable[[str], T]) -> list[T]:
    """The same for each value of a repeatable option."""
    with in_option(keyword):
        return [parse(text) for text in texts(options, keyword)]


def parsed_by_name(
    options: Mapping[str, Any], keyword: str, parse: Callable[[str], tuple[str, T]]
) -> dict[str, T]:
    """The same where `parse` gives a name and a value. No name may have two values."""
    values: dict[str, T] = {}
    for name, value in parsed_each(options, keyword, parse):
        if values.setdefault(name, value) != value:
            how = f"names {name!r:.80}" if name not in ("", "*") else "is given"
            raise UsageError(f"{option(keyword)} {how} twice", "give it one value")
    return values


def given(options: Mapping[str, Any], among: Keywords, but: Keywords = ()) -> list[str]:
    """The keywords `among` these that differ from their defaults, leaving out those in `but`."""
    return [keyword for keyword in _spread(among) if keyword in options and keyword not in _spread(but)]


def refuse(options: Mapping[str, Any], among: Keywords, reason: str, but: Keywords = ()) -> None:
    """Raise the usage error "OPTION does not apply `reason`" if `given` finds any."""
    if keywords := given(options, among, but):
        raise UsageError(f"{option(keywords[0])} does not apply {reason}")


def only_with(options: Mapping[str, Any], among: Keywords, keyword: str, value: str | None = None) -> None:
    """Refuse the options `among` these unless the option `keyword` is given, or has that `value`."""
    if keyword not in options if value is None else options[keyword] != value:
        refuse(options, among, f"without {option(keyword, value)}")


def require_one(options: Mapping[str, Any], *keywords: str) -> None:
    """Refuse anything but exactly one of these options."""
    if len(given(options, keywords)) != 1:
        raise UsageError(f"give one of {listed(map(option, keywords[:-1]))} and {option(keywords[-1])}")


def without(options: Options, among: Keywords, but: Keywords = ()) -> Options:
    """The options as if those that `given` finds had not been given."""
    dropped = given(options, among, but)
    kept = {keyword: value for keyword, value in options.items() if keyword not in dropped}
    whole = cast(Checked, options)
    rest = Checked(whole.declared, kept)
    rest.withheld = (*whole.withheld, *dropped)
    return cast(Options, rest)


def withheld(options: Mapping[str, Any], among: Keywords) -> list[str]:
    """The keywords `among` these that were given, and taken out by `without`."""
    return [keyword for keyword in _spread(among) if keyword in cast(Checked, options).withheld]


def _spread(keywords: Keywords) -> list[str]:
    if isinstance(keywords, tuple):
        return [keyword for each in keywords for keyword in _spread(each)]
    return [keywords] if isinstance(keywords, str) else list(declarations(keywords))


def from_texts(group: type, texts: Mapping[str, Sequence[str]]) -> Any:
    """The options of `group`, from the texts given for each keyword. A switch that is set has none."""
    declared = declarations(group)
    values = {keyword: _converted(declared[keyword], given) for keyword, given in texts.items()}
    return Checked(declared, values)


def from_keywords(group: type, keywords: Mapping[str, object]) -> tuple[Any, list[str]]:
    """The options of `group` from Python values, and the words that would give the same in a shell."""
    declared, words = declarations(group), list[str]()
    values: dict[str, object] = {}
    for name, value in keywords.items():
        each = _named(declared, name)
        if value is None or (_is_bool(value) and not value):
            continue
        if each.keyword in values:
            raise UsageError(f"{option(each.keyword)} is given twice, under two names")
        with in_option(each.keyword):
            texts = [each.option.spell(value)] if each.option.spell else _texts(each, value)
        if texts or each.kind is bool:
            values[each.keyword] = value if each.option.spell else _converted(each, texts)
        words += each.flags[:1] if each.kind is bool else [w for text in texts for w in (each.flags[0], text)]
    return Checked(declared, values), words


def find_values(group: type, words: Sequence[str]) -> Iterator[tuple[str, int, str]]:
    """The option values in a command line, each with its keyword and the index of the word that it ends.

    A value follows its flag as the next word, or after an equals sign, or directly after a short flag.
    Switches, inputs and unknown flags come with an empty keyword.
    """
    keywords = {f: k for k, each in declarations(group).items() if each.kind is not bool for f in each.flags}
    numbered = enumerate(words)
    for place, word in numbered:
        flag, equals, value = word.partition("=")
        if word == "--":
            keywords = {}
        if word in keywords and place + 1 < len(words):
            yield keywords[word], *next(numbered)
        elif word[:2] in keywords and word[2:]:
            yield keywords[word[:2]], place, word[2:]
        elif flag in keywords and equals:
            yield keywords[flag], place, value
        else:
            yield "", place, word


def values_by_keyword(group: type, words: Sequence[str]) -> dict[str, list[str]]:
    """What `find_values` finds, collected."""
    texts: dict[str, list[str]] = {}
    for keyword, _, value in find_values(group, words):
        texts.setdefault(keyword, []).append(value)
    return texts


def as_text(value: Any, separator: str = "") -> str:
    """A string, a path or a number as text, which loses no digit. A `separator` joins several numbers."""
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if getattr(value, "ndim", None) == 0:
        value = value[()]
    if isinstance(value, Real) and not _is_bool(value):
        return str(value)
    if separator and _is_sequence(value):
        return separator.join("" if each is None else as_text(each) for each in value)
    raise UsageError(f"{value!r:.80} is not one text, path or number")


def _converted(declared: Declaration, texts: Sequence[str]) -> object:
    if declared.kind is bool:
        return True
    if declared.arity.repeatable:
        return list(texts)
    (text, *others), check = dict.fromkeys(texts), declared.option.check
    if others:
        cause = f"{option(declared.keyword)} is given twice, as {text!r:.80} and {others[0]!r:.80}"
        raise UsageError(cause, "it takes one value")
    with in_option(declared.keyword):
        if declared.choices and text.lower() not in declared.choices:
            raise UsageError(f"{text!r} is not one of {listed(declared.choices, 40)}")
        if declared.kind is str:
            return text.lower() if declared.choices else text
        number = (declared.option.parse or (parse_whole_number if declared.kind is int else parse_number))(
            text
        )
    if complaint := check and check(number):
        raise UsageError(f"{option(declared.keyword)} {complaint}")
    return number


def _named(declared: dict[str, Declaration], name: str) -> Declaration:
    # A trailing underscore lets a Python keyword through, as in yield_.
    for each in declared.values():
        if name.rstrip("_") in (each.keyword.rstrip("_"), *each.option.alias.split()):
            return each
    from difflib import get_close_matches

    near = get_close_matches(name.lower(), declared, 1)
    raise UsageError(f"there is no keyword {name!r}", f"did you mean {near[0]!r}?" if near else "")


def _texts(declared: Declaration, value: Any) -> list[str]:
    """A text for each time that a command line would give the option."""
    separator = declared.arity.separator
    if declared.kind is bool:
        if not _is_bool(value):
            raise UsageError(f"{value!r:.80} is neither True nor False")
        return []
    if isinstance(value, Mapping) and (declared.arity.repeatable or len(value) == 1):
        pairs = ((as_text(name), each) for name, each in value.items())
        return [name if each is None else f"{name}={as_text(each, separator)}" for name, each in pairs]
    # Where one value holds several numbers, an array is one value, and a list still repeats the option.
    is_one_row = separator and getattr(value, "ndim", None) == 1 and value.dtype.kind in "iuf"
    if declared.arity.is_row and _is_sequence(value):
        is_one_row = not any(_is_sequence(each) or set(str(each)) & set(":,") for each in value)
    repeats = declared.arity.repeatable and _is_sequence(value) and not is_one_row
    return [as_text(each, separator) for each in (value if repeats else [value])]


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _is_bool(value: Any) -> bool:
    """Python's or NumPy's."""
    return isinstance(value, bool) or (getattr(value, "ndim", None) == 0 and value.dtype.kind == "b")
