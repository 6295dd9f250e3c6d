"""YAML read into typed entries that know their lines.

A value's type is that of its key, and is never guessed from its spelling: `no` can be a name, and `1e3` and
`050` are the numbers that they look like.
"""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin

from msgspec import Struct
from msgspec.structs import FieldInfo, fields

from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.text.yaml_values import yaml_documents
from hepstat_cli.syntax.quantities import parse_number, parse_whole_number

MAX_VALUES = 1_000_000
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class PlacedText(str):
    """A text, with the file, the line and the key where it was written."""

    place = ""

    @classmethod
    def at(cls, text: str, place: str) -> Self:
        """`text`, written at `place`."""
        made = cls(text)
        made.place = place
        return made

    def filled(self, values: Mapping[str, str]) -> "PlacedText":
        """With each `{NAME}` among `values` replaced."""
        if "{" not in self:
            return self
        if self.count("{") * max(map(len, values.values()), default=0) > MAX_VALUES:
            raise self.fault(
                f"with its placeholders filled, it could pass the limit of {MAX_VALUES} characters"
            )
        return PlacedText.at(_PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), self), self.place)

    def fault(self, cause: str, advice: str = "") -> InputError:
        """An error about this text."""
        return InputError(cause, advice, self.place)


class YamlEntry(Struct, frozen=True, kw_only=True, rename="pascal"):
    """A mapping. `places` has the place of each key that was written, and its own under ""."""

    places: dict[str, str] = {}

    def fault(self, key: str, cause: str, advice: str = "") -> InputError:
        """An error about a key, or about the whole entry if it lacks that key."""
        return InputError(cause, advice, self.places.get(key) or self.places.get("", ""))


AnyEntry = TypeVar("AnyEntry", bound=YamlEntry)


class _Node(Struct, frozen=True):
    line: int
    # A mapping's values come with the lines of their keys.
    value: "str | list[_Node] | dict[str, tuple[int, _Node]] | None"


def nearest(word: str, known: Iterable[str]) -> str:
    """Advice on a word that is none of the known ones."""
    spellings = {each.lower(): each for each in known}
    if close := get_close_matches(word[:100].lower(), spellings, 1):
        return f"did you mean {spellings[close[0]]}?"
    return f"choose among {listed(spellings.values(), 20)}" if spellings else ""


def truth_of(text: str) -> bool | None:
    """What one of YAML's words for true and false means."""
    return _TRUTHS.get(text.lower())


def read_entry(file: InputFile, kind: type[AnyEntry]) -> AnyEntry:
    """The one document in a file."""
    reader = _EntryReader(file.name)
    documents = yaml_documents(file, reader.scalar, reader.sequence, reader.mapping, MAX_VALUES)
    first, *others = [each for each in documents if each.value is not None] or [_Node(1, {})]
    if others:
        raise InputError("a second document starts here", "remove the ---", reader.place(others[0].line))
    entry: AnyEntry = reader.converted(first, kind, "")
    return entry


@cache
def _keys_of(kind: type[YamlEntry]) -> dict[str, FieldInfo]:
    return {each.encode_name: each for each in fields(kind) if each.name != "places"}


class _EntryReader:
    def __init__(self, name: str) -> None:
        self._name = name

    def place(self, line: int, key: str = "") -> str:
        return f"{self._name}: line {line}" + (f": {key[:80]}" if key else "")

    def _node(self, event: Any, value: Any) -> _Node:
        line = event.start_mark.line + 1
        # YAML would take the ! of "! (a > 1)" for a tag, and drop it.
        if event.tag is not None and not event.tag.endswith(":str"):
            raise InputError("YAML takes a leading ! for a tag", "put the value in quotes", self.place(line))
        return _Node(line, value)

    def scalar(self, event: Any) -> _Node:
        if event.style == '"' and "$" in event.value and not event.value.isprintable():
            cause = "between double quotes, YAML turns \\t of \\tau, and the like, into control characters"
            raise InputError(cause, "use single quotes", self.place(event.start_mark.line + 1))
        is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
        return self._node(event, None if is_null else event.value)

    def sequence(self, event: Any, items: list[_Node]) -> _Node:
        return self._node(event, items)

    def mapping(self, event: Any, items: list[_Node]) -> _Node:
        own: dict[str, tuple[int, _Node]] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                advice = "put a value that starts with { in quotes"
                raise InputError("a key must be a word", advice, self.place(key.line))
            if key.value in own:
                cause = f"this key is also on line {own[key.value][0]}"
                raise InputError(
                    cause, "keep one, or start a new entry with -", self.place(key.line, key.value)
                )
            own[key.value] = key.line, value
        if "<<" in own:
            line, merged = own.pop("<<")
            for each in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(each.value, dict):
                    raise InputError("only mappings can be merged", place=self.place(line, "<<"))
                own = each.value | own
        return self._node(event, own)

    def converted(self, node: _Node, kind: Any, key: str) -> Any:
        """The node as the type `kind`. Where a list is wanted, a single item will do."""
        place, value, origin = self.place(node.line, key), node.value, get_origin(kind)
        if origin in (Union, UnionType):
            return self.converted(node, next(each for each in get_args(kind) if each is not NoneType), key)
        if value is None:
            raise InputError("it has no value", "put one that starts with # or & in quotes", place)
        if origin is list:
            items = value if isinstance(value, list) else [node]
            if not items and get_args(kind)[0] is PlacedText:
                raise InputError("the list is empty", "leave the key out", place)
            return [self.converted(each, get_args(kind)[0], key) for each in items]
        if origin is dict or (origin is None and issubclass(kind, YamlEntry)):
            if not isinstance(value, dict):
                raise InputError("it must hold keys with values, as in {Name: x}", place=place)
            if origin is None:
                return self._entry(value, kind, place)
            return {name: self.converted(each, get_args(kind)[1], name) for name, (_, each) in value.items()}
        if not isinstance(value, str):
            raise InputError("it must be a single value", "put one that starts with { or [ in quotes", place)
        return _scalar(value, kind, place)

    def _entry(self, written: dict[str, tuple[int, _Node]], kind: type[YamlEntry], place: str) -> YamlEntry:
        known, values, places = _keys_of(kind), {}, {"": place}
        for key, (line, node) in written.items():
            places[key] = self.place(line, key)
            if key not in known:
                is_cut_short = node.value is None and not key.isidentifier()
                advice = "between braces, put a value with a comma in quotes" if is_cut_short else ""
                raise InputError("there is no such key here", advice or nearest(key, known), places[key])
            # A section whose entries are all commented out.
            if node.value is not None or key != "Systematics":
                values[known[key].name] = self.converted(node, known[key].type, key)
        for key in (key for key, each in known.items() if each.required and key not in written):
            raise InputError(f"the key {key} is missing", place=place)
        return kind(places=places, **values)


def _scalar(text: str, kind: Any, place: str) -> Any:
    if kind is PlacedText:
        return PlacedText.at(text, place)
    with located(place):
        if kind is float:
            return parse_number(re.sub(r"(?i)\.inf$", "inf", text), infinite=True)
        if kind is int:
            return parse_whole_number(text)
        if kind is bool and (truth := truth_of(text)) is not None:
            return truth
        choices = get_args(kind) if get_origin(kind) is Literal else ("true", "false")
        if text not in choices:
            raise InputError(f"it cannot be {text[:80]!r}", nearest(text, choices))
        return text
