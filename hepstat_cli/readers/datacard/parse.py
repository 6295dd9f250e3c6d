"""From a datacard's text to a `Card`: the lines below `rate`, each named by its second word."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from itertools import dropwhile, product

from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.readers.datacard.card import (
    Card,
    Effect,
    Expression,
    GaussianParam,
    Import,
    McStats,
    Nuisance,
)
from hepstat_cli.readers.datacard.edits import apply_edit
from hepstat_cli.readers.datacard.header import read_header
from hepstat_cli.readers.datacard.words import (
    CardLine,
    entry,
    line_fault,
    number,
    require_supported,
    whole_number,
)
from hepstat_cli.spec.config import Settings
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.quantities import Quantity, to_number

_ENTRY = re.compile(r"-+|[-+]?[\d.]+([eE][-+]?\d+)?(/[\d.]+)?")
_CONSTANT = re.compile(r"(.+)\[([^,]+)\]")
_RANGE = re.compile(r"\[([^,]+),([^,]+)\]")


def parse_card(text: str) -> Card:
    """The card in a text, with its `nuisance edit` lines applied."""
    lines = _lines(text)
    card, declared = read_header(lines)
    for line in lines:
        with located(f"line {line.number}"):
            if not line.words:
                raise InputError(f"nothing follows {line.name[:80]!r}", "is the card truncated?")
            kind, *rest = line.words
            directive = _DIRECTIVES.get(kind) or partial(_nuisance, kind=kind)
            directive(card, CardLine(line.number, line.name, rest))
        declared = None if kind == "edit" else declared
    if declared not in (None, found := len(card.nuisances) + len(card.priors) + len(card.penalties)):
        raise line_fault(card.lines["kmax"], f"kmax is {declared}, but there are {found} nuisances")
    return card


def _lines(text: str) -> Iterator[CardLine]:
    for index, line in enumerate(re.split(r"\r+\n|\r|\n", text), 1):
        words = line.partition("#")[0].split()
        if words and not words[0].startswith(("--", "==")):
            yield CardLine(index, words[0], words[1:])


def _parameter_name(word: str) -> str:
    # [nofloat] marks a nuisance for Combine's options; it does not change the likelihood.
    name = word.removesuffix("[nofloat]")
    if not name or "`" in name:
        raise InputError(f"{word!r} cannot be the name of a parameter")
    return f"theta{name}" if name[0] in "0123456789" else name


def _nuisance(card: Card, line: CardLine, kind: str) -> None:
    require_supported(kind)
    name, words = line.name, line.words
    nuisance = Nuisance(line.number, _parameter_name(name), kind, {})
    if kind == "gmN" and words:
        nuisance.count, words = whole_number(words[0], f"the count of {name!r}"), words[1:]
        if nuisance.count < 0:
            raise InputError(f"the count of {name!r} is negative")
    if kind == "unif" and len(words) > 1:
        low, high = (number(word, f"the range of {name!r}") for word in words[:2])
        nuisance.ends, words = (low, high), words[2:]
    comment = words[len(card.rates) :]
    if len(words) < len(card.rates) or (comment and _ENTRY.fullmatch(comment[0])):
        count = len(words) - len(list(dropwhile(_ENTRY.fullmatch, comment)))
        cause = f"{name!r} has {count} entries, but the card has {len(card.rates)} columns"
        raise InputError(cause, "put # before a comment" if comment else "")
    for column, word in zip(card.rates, words, strict=False):
        if word != "-" and (size := entry(word, kind, f"{name!r} on {column[1]!r} in {column[0]!r}")):
            nuisance.effects[column] = Effect(size, nuisance.name)
    card.nuisances.append(nuisance)


def _range(words: list[str], what: str) -> tuple[float | None, float | None]:
    match = _RANGE.fullmatch("".join(words))
    if not match:
        raise InputError(f"{' '.join(words)[:80]!r} is not a range of the form [LOW,HIGH]", place=what)
    lower = None if match[1].lower() == "-inf" else number(match[1], what)
    upper = None if match[2].lower() in ("inf", "+inf") else number(match[2], what)
    if lower is not None and upper is not None and lower > upper:
        raise InputError(f"the range {match[0]} runs backwards", place=what)
    return lower, upper


def _prior(card: Card, line: CardLine) -> None:
    if len(line.words) < 2:
        raise InputError("the form is: NAME param MEAN SIGMA [LOW,HIGH], with -DOWN/+UP for two sigmas")
    name = _parameter_name(line.name)
    mean, what = number(line.words[0], f"the mean of {name!r}"), f"the error of {name!r}"
    down, slash, up = line.words[1].partition("/")
    above = number(up if slash else down, what)
    below = -number(down, what) if slash else above
    if min(below, above) < 1e-150:
        raise InputError(f"{what} must be positive, or of the form -DOWN/+UP")
    has_range = "".join(line.words[2:]).startswith("[")
    bounds = _range(line.words[2:], name) if has_range else (mean - 4 * below, mean + 4 * above)
    card.priors.append(GaussianParam(line.number, name, Quantity(mean, above, below), bounds))


def _variable(name: str, words: list[str]) -> Settings:
    start = number(words[0], f"the value of {name!r}")
    lower, upper = _range(words[1:], name) if words[1:] else (None, None)
    if (lower is not None and start < lower) or (upper is not None and start > upper):
        raise InputError(f"{name!r} starts at {start:g}, outside its range {''.join(words[1:])}")
    return Settings(name, [start], [(lower, upper)])


def _import(line: CardLine, words: list[str]) -> Import | None:
    """FILE:WORKSPACE. Combine's option to reuse objects of one name changes nothing here."""
    if len(words) != 1 or ":" not in words[0]:
        return None
    file, _, workspace = words[0].removesuffix(":RecycleConflictNodes").rpartition(":")
    return Import(line.number, file, workspace)


def _rate_parameter(card: Card, line: CardLine) -> None:
    if len(line.words) < 3:
        raise InputError("the form is: NAME rateParam CHANNEL PROCESS VALUE [LOW,HIGH], or FORMULA ARGUMENTS")
    name, value = _parameter_name(line.name), line.words[2:]
    channels = _globbed(line.words[0], card.channels, "channel")
    processes = _globbed(line.words[1], list(dict.fromkeys(p for _, p in card.rates)), "process")
    if source := _import(line, value):
        if name not in card.definitions:
            card.imports.setdefault(name, source)
    elif name in card.imports:
        pass
    elif len(value) == 1 or value[1].startswith("["):
        card.definitions.setdefault(name, _variable(name, value))
    else:
        card.definitions.setdefault(name, Expression(line.number, " ".join(value[:-1]), value[-1].split(",")))
    for column in product(channels, processes):
        if column in card.rates:
            card.factors.setdefault(column, []).append(name)


def _external(card: Card, line: CardLine) -> None:
    if not line.words:
        raise InputError(
            "the form is: NAME extArg VALUE [LOW,HIGH], [const] for a constant, or FILE:WORKSPACE"
        )
    name, is_constant = _parameter_name(line.name), line.words[1:] == ["[const]"]
    if source := _import(line, line.words):
        card.imports[name] = source
        card.definitions.pop(name, None)
        return
    card.imports.pop(name, None)
    card.definitions[name] = _variable(name, line.words[:1] if is_constant else line.words)
    if is_constant:
        card.frozen.add(name)


def _penalty(card: Card, line: CardLine) -> None:
    """NAME constr FORMULA [ARGUMENTS] WIDTH. A word of the form NAME[VALUE] defines a constant."""
    if len(line.words) not in (2, 3):
        raise InputError("the form is: NAME constr FORMULA [ARGUMENTS] WIDTH")
    if line.name in card.penalties:
        raise InputError(f"the constr {line.name!r} is defined already")
    text, *middle, width = line.words
    words = middle[0].strip("{}").split(",") if middle else list(Formula(text).names)
    arguments = []
    for word in [*words, width if to_number(width) is None else f"{line.name}_S[{width}]"]:
        constant = _CONSTANT.fullmatch(word)
        arguments.append(name := constant[1] if constant else word)
        if constant and name not in card.definitions:
            card.definitions[name] = _variable(name, [constant[2]])
            card.frozen.add(name)
    card.penalties[line.name] = Expression(line.number, f"({text})/@{len(words)}", arguments)


def _group(card: Card, line: CardLine) -> None:
    if line.words[:1] not in (["="], ["+="]):
        raise InputError("the form is: NAME group = NUISANCES, or += to add to it")
    if (name := line.name) in card.groups and line.words[0] == "=":
        raise InputError(f"group {name!r} is defined already", "add to it with +=")
    if name not in card.groups and line.words[0] == "+=":
        raise InputError(f"group {name!r} is not defined yet")
    card.groups.setdefault(name, []).extend(map(_parameter_name, line.words[1:]))
    card.lines.setdefault(f"group {name}", line.number)


def _mc_stats(card: Card, line: CardLine) -> None:
    if not 1 <= len(line.words) <= 3:
        raise InputError("the form is: CHANNEL autoMCStats THRESHOLD [INCLUDE-SIGNAL] [HIST-MODE]")
    threshold, signal, mode = [*line.words, *["0", "0", "1"][len(line.words) :]]
    if mode not in ("1", "2"):
        raise InputError(f"autoMCStats hist-mode {mode!r} is not supported", "it is 1 or 2")
    counts_signal = whole_number(signal, "include-signal") != 0
    stats = McStats(line.number, number(threshold, "the threshold"), counts_signal, 1 if mode == "1" else 2)
    card.mc_stats |= dict.fromkeys(_globbed(line.name, card.channels, "channel"), stats)


def _globbed(pattern: str, names: list[str], what: str) -> list[str]:
    """As Combine matches them, and so without our own rules on commas and letter case."""
    found = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
    if not found:
        raise InputError(f"no {what} matches {pattern[:80]!r}", f"the card has {listed(names)}")
    return found


_DIRECTIVES: dict[str, Callable[[Card, CardLine], None]] = {
    "param": _prior,
    "constr": _penalty,
    "rateParam": _rate_parameter,
    "extArg": _external,
    "flatParam": lambda card, line: card.flat.append(_parameter_name(line.name)),
    "discrete": lambda card, line: card.discrete.append(line.name),
    "group": _group,
    "autoMCStats": _mc_stats,
    "edit": apply_edit,
}
