"""Users' labels, parsed into text and TeX mathematics.

Output is generated from the parsed form, and the user's own TeX is never copied into it. So it always
compiles, and a command that `symbols` does not list is printed as its name instead of being run.
"""

import re
from collections import deque
from collections.abc import Callable
from itertools import groupby

from msgspec import Struct

from hepstat_cli.report import symbols
from hepstat_cli.report.table import Label

_MOST_NESTING = 12
_MATHEMATICS = re.compile(r"(?<!\\)\$((?:[^$\\]|\\.)+)\$")
_TOKEN = re.compile(r"\\[A-Za-z]+ *|\\.|.")
# Mathematics typed without dollars: π^0, τ_{B^0}, Δm_d, B_s, \pi. Names such as jes_up stay text.
_BARE = re.compile(r".*(\^.|_\{|\\[A-Za-z]).*|\W*[Α-ω]?[^\W\d_]_[^\W_]\W*")
# A title that ends in a unit: "Mass [GeV]" or "Mass (GeV)".
_WITH_UNIT = re.compile(r"(.*\S) *\[([^][]*[^][\d][^][]*)\]|(.*\S) +\(([^()]+)\)")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class MathCommand(Struct, frozen=True):
    """A command with its arguments. "^" and "_" are scripts, and "" is a bare group."""

    name: str
    arguments: tuple["MathList", ...] = ()


MathList = list[str | MathCommand]


class _MalformedError(Exception):
    pass


def printable(text: str) -> str:
    """On one line, and without characters that steer a terminal."""
    return _CONTROL.sub(" ", text)


def _pieces(label: str | Label) -> list[str | MathList]:
    """Stretches of text and of mathematics, in order."""
    if isinstance(label, str):
        return [printable(label)]
    found: list[str | MathList] = []
    for number, stretch in enumerate(_MATHEMATICS.split(printable(label.text))):
        if number % 2:
            found.append(_parsed(stretch) or f"${stretch}$")
            continue
        for word in re.split("( )", re.sub(r"\\([$%&#_])", r"\1", stretch)):
            formula = _parsed(word, strict=True) if len(word) < 100 and _BARE.fullmatch(word) else None
            found.append(formula or word)
    joined: list[str | MathList] = []
    for is_text, run in groupby(filter(None, found), key=lambda piece: isinstance(piece, str)):
        items = [item for piece in run for item in piece]
        joined.append("".join(map(str, items)) if is_text else items)
    return joined


def written(label: str | Label, text: Callable[[str], str], mathematics: Callable[[MathList], str]) -> str:
    """A label in some output format, given how that format writes text and mathematics."""
    return "".join(text(each) if isinstance(each, str) else mathematics(each) for each in _pieces(label))


def plain(label: str | Label) -> str:
    """For a terminal, in Unicode: B⁰→K⁺π⁻."""
    return written(label, str, in_unicode)


def in_unicode(formula: MathList) -> str:
    """A formula as plain text."""
    return "".join(item if isinstance(item, str) else _command_in_unicode(item) for item in formula)


def _command_in_unicode(item: MathCommand) -> str:
    arguments = [in_unicode(argument) for argument in item.arguments]
    inner = "".join(arguments)
    if item.name in ("^", "_"):
        small = symbols.SUPERSCRIPTS if item.name == "^" else symbols.SUBSCRIPTS
        if re.fullmatch(r"[+-]\d+\.\d+", inner):
            return f" {inner}"
        if all(character in small for character in inner):
            return "".join(small[character] for character in inner)
        return item.name + (inner if inner.isalnum() or len(inner) == 1 else f"{{{inner}}}")
    if item.name in symbols.ACCENTS:
        return inner[:1] + symbols.ACCENTS[item.name] + inner[1:]
    grouped = [each if len(each) == 1 else f"({each})" for each in arguments]
    if item.name in ("frac", "sqrt"):
        return "/".join(grouped) if item.name == "frac" else f"√{grouped[0]}"
    return f"{item.name} " if item.name in symbols.FUNCTIONS else inner


def _parsed(source: str, strict: bool = False) -> MathList | None:
    """`None` if it is malformed, or if `strict` and it has an unknown command."""
    parser = _MathParser(source)
    try:
        formula = parser.sequence(0, False)
    except _MalformedError:
        return None
    # An empty group goes first: after a formula that ends in a script, TeX would see a double script.
    if formula and isinstance(formula[0], MathCommand) and formula[0].name in ("^", "_"):
        formula.insert(0, MathCommand("", ([],)))
    return None if parser.tokens or (strict and parser.met_unknown) else formula


class _MathParser:
    """Recursive descent over TeX tokens. `text` is true inside \\text{…}, where spaces count."""

    def __init__(self, source: str) -> None:
        self.tokens = deque(_TOKEN.findall(source))
        self.met_unknown = False

    def sequence(self, depth: int, text: bool) -> MathList:
        """Up to the end, or to the brace that closes this group."""
        formula: MathList = []
        scripts: set[str] = set()
        while self.tokens and (token := self.tokens[0]) != "}":
            if token in ("^", "_") and not text:
                self.tokens.popleft()
                if token in scripts:
                    formula.append(MathCommand("", ([],)))
                    scripts.clear()
                formula.append(MathCommand(token, (self.argument(depth + 1, text),)))
                scripts.add(token)
            elif atom := self.atom(depth, text):
                formula += atom
                scripts.clear()
        return formula

    def argument(self, depth: int, text: bool) -> MathList:
        while self.tokens and self.tokens[0] == " ":
            self.tokens.popleft()
        if not self.tokens or self.tokens[0] in ("}", "^", "_"):
            raise _MalformedError
        match atom := self.atom(depth, text):
            case [MathCommand("", (inner,))]:
                return inner
        return atom

    def atom(self, depth: int, text: bool) -> MathList:
        if depth > _MOST_NESTING:
            raise _MalformedError
        token = self.tokens.popleft()
        if token == "{":
            inner = self.sequence(depth + 1, text)
            if not self.tokens:
                raise _MalformedError
            self.tokens.popleft()
            return [MathCommand("", (inner,))]
        if token[0] == "\\" and len(token) > 1:
            return self.command(token[1:].rstrip() or " ", depth + 1, text)
        return [] if token == " " and not text else [" " if token == "~" else token]

    def command(self, name: str, depth: int, text: bool) -> MathList:
        if name in symbols.SYMBOLS:
            return [symbols.SYMBOLS[name]]
        if name in symbols.SPACES or name in symbols.IGNORED:
            return [" "] if name in symbols.SPACES else []
        if name in symbols.FUNCTIONS:
            return [MathCommand(name)]
        if name in symbols.SWITCHES:
            return [MathCommand(symbols.SWITCHES[name], (self.sequence(depth, text),))]
        if name in symbols.TEXT_FONTS:
            return [MathCommand(symbols.TEXT_FONTS[name], (self.argument(depth, True),))]
        if name in ("frac", "tfrac", "dfrac"):
            return [MathCommand("frac", (self.argument(depth, text), self.argument(depth, text)))]
        if name in symbols.FONTS or name in symbols.ACCENTS or name == "sqrt":
            if name == "sqrt" and self.tokens and self.tokens[0] == "[":
                raise _MalformedError
            return [MathCommand(symbols.FONTS.get(name, name), (self.argument(depth, text),))]
        if not name.isalpha():
            return [name]
        self.met_unknown = True
        return [MathCommand("mathrm", (["\\", *name],))]


def split_unit(title: str) -> tuple[str, str]:
    """A title without the unit in brackets at its end, and that unit."""
    found = _WITH_UNIT.fullmatch(title[:500])
    return (found[1] or found[3], found[2] or found[4]) if found else (title, "")
