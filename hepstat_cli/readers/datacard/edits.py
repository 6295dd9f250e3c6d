"""`nuisance edit` lines. Each acts on the lines above it; its patterns name a process, then a channel."""

import math
import re
import warnings
from collections.abc import Callable, Iterable

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import InputError, listed
from hepstat_cli.readers.datacard.card import (
    Card,
    CardColumn,
    Effect,
    Expression,
    GaussianParam,
    Nuisance,
    Size,
)
from hepstat_cli.readers.datacard.words import SHAPE_KIND, CardLine, entry, require_supported

# Matching time grows as a power of the repeats in a pattern, and exponentially with a repeated group.
MAX_REPEATS = 4
MAX_GROUPS = 8
_OPTIONS = {"ifexists", "addq", "overwrite", "p2n", "n2p"}


class _Edit(Struct):
    """One line's arguments and options."""

    card: Card
    line: int
    arguments: list[str]
    options: list[str]

    def columns(self) -> list[CardColumn]:
        """The columns that the first two arguments select."""
        processes = _matches(self.arguments[0], (process for _, process in self.card.rates))
        channels = _matches(self.arguments[1].replace("+", r"\+"), self.card.channels)
        return [column for column in self.card.rates if column[0] in channels and column[1] in processes]

    def nuisances(self, pattern: str) -> list[Nuisance]:
        """The lines whose names match."""
        names = _matches(pattern, (each.name for each in self.card.nuisances))
        return [each for each in self.card.nuisances if each.name in names]

    def effects(self, pattern: str) -> list[tuple[Nuisance, CardColumn, Effect]]:
        """The entries that the columns and a name select."""
        columns, nuisances = self.columns(), self.nuisances(pattern)
        if not columns or not nuisances:
            self.found_nothing()
        return [(n, each, n.effects[each]) for n in nuisances for each in columns if each in n.effects]

    def target(self, name: str, kind: str) -> Nuisance:
        """The line of that name and kind; a new one if there is none."""
        for each in reversed(self.card.nuisances):
            if (each.name, each.kind) == (name, kind):
                return each
        if kind in ("gmN", "unif") or "`" in name:
            raise InputError(f"an edit cannot make the {kind} nuisance {name!r}")
        self.card.nuisances.append(Nuisance(self.line, name, kind, {}))
        return self.card.nuisances[-1]

    def found_nothing(self) -> None:
        """Refuse an edit without effect, unless it allows that."""
        if "ifexists" not in self.options:
            cause = f"nothing matches {' '.join(self.arguments)[:200]!r}"
            raise InputError(cause, "a process comes before a channel, and 'ifexists' allows no match")


def apply_edit(card: Card, line: CardLine) -> None:
    """Change the card as the words after "nuisance edit" say."""
    command, *words = line.words or [""]
    if command not in _COMMANDS:
        raise InputError(f"unknown nuisance edit {command[:80]!r}", f"the edits are {listed(_COMMANDS)}")
    action, form = _COMMANDS[command]
    if command == "rename" and len(words) < 4:
        action, form = _rename_everywhere, "OLD NEW"
    count = len(form.split())
    if len(words) < count or not _OPTIONS.issuperset(words[count:]):
        raise InputError(f"the form is: nuisance edit {command} {form}, then any options such as ifexists")
    action(_Edit(card, line.number, words[:count], words[count:]))


def _matches(pattern: str, names: Iterable[str]) -> set[str]:
    if pattern == "*":
        return set(names)
    repeats = sum(map(pattern.count, "*{")) + pattern.replace(r"\+", "").count("+")
    if repeats > MAX_REPEATS or sum(map(pattern.count, "(?")) > MAX_GROUPS or re.search(r"\)[*+{]", pattern):
        raise InputError(
            f"the pattern {pattern[:80]!r} is too involved: the limits are {MAX_REPEATS} repeats, "
            f"{MAX_GROUPS} groups or optional parts, and no repeated group"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise InputError(f"{pattern[:80]!r} is not a regular expression ({error})") from None
    return set(filter(compiled.fullmatch, set(names)))


def _in_quadrature(first: Effect, second: Effect) -> Size:
    def added(one: float, other: float) -> float:
        one, other = math.log(one), math.log(other)
        if one * other < 0:
            raise InputError("effects in opposite directions cannot be added in quadrature")
        return math.exp(math.copysign(math.hypot(one, other), one + other))

    down, up = map(added, first.sides, second.sides)
    return (down, up) if isinstance(first.size, tuple) or isinstance(second.size, tuple) else up


def _put(nuisance: Nuisance, column: CardColumn, size: Size, options: Iterable[str]) -> None:
    present = nuisance.effects.get(column)
    if size in (0, 1):
        if size and SHAPE_KIND.fullmatch(nuisance.kind):
            raise InputError(
                "Combine passes over a shape of size 1 here", f"give {nuisance.name!r} its own line"
            )
        return
    if present and present.size != 1 and "addq" in options:
        if nuisance.kind not in ("lnN", "lnU"):
            raise InputError(f"only lnN and lnU add in quadrature, and {nuisance.name!r} is {nuisance.kind}")
        size = _in_quadrature(present, Effect(size, nuisance.name))
    elif present and present.size != 1 and "overwrite" not in options:
        raise InputError(
            f"{nuisance.name!r} acts on {column[1]!r} in {column[0]!r} already", "add 'addq' or 'overwrite'"
        )
    nuisance.effects[column] = Effect(size, nuisance.name)


def _add(edit: _Edit) -> None:
    name, kind, value = edit.arguments[2:]
    require_supported(kind)
    if other := next((each for each in edit.card.nuisances if each.name == name and each.kind != kind), None):
        raise InputError(f"{name!r} cannot be added as {kind}", f"it is {other.kind} on line {other.line}")
    nuisance, size, columns = edit.target(name, kind), entry(value, kind, repr(name)), edit.columns()
    if not columns:
        edit.found_nothing()
    for column in columns:
        _put(nuisance, column, size, edit.options)


def _drop(edit: _Edit) -> None:
    for nuisance, column, _ in edit.effects(edit.arguments[2]):
        del nuisance.effects[column]


def _rename_everywhere(edit: _Edit) -> None:
    card, (old, new) = edit.card, edit.arguments
    priors = [each for each in card.priors if each.name == old]
    lines: list[Nuisance | GaussianParam] = [*priors, *(each for each in card.nuisances if each.name == old)]
    if not lines:
        edit.found_nothing()
    if "`" in new:
        raise InputError(f"{new!r} cannot be the name of a parameter")
    for each in lines:
        each.name = new
    if old in card.frozen:
        card.frozen = card.frozen - {old} | {new}
    if priors:
        card.renamed = {k: new if v == old else v for k, v in card.renamed.items()} | {old: new}
    if priors and old in card.definitions:
        card.definitions.setdefault(new, card.definitions.pop(old))
    users = [each.arguments for each in card.definitions.values() if isinstance(each, Expression)]
    for names in [*users, *card.factors.values()] if priors else []:
        names[:] = [new if name == old else name for name in names]


def _rename(edit: _Edit) -> None:
    old, new = edit.arguments[2:]
    columns, sources = edit.columns(), [each for each in edit.card.nuisances if each.name == old]
    if not columns or not sources:
        edit.found_nothing()
    for source in sources if old != new else []:
        target = edit.target(new, source.kind)
        for column in columns:
            if target.effects.pop(column, None) and "overwrite" not in edit.options:
                cause = f"renaming {old!r} discards the effect of {new!r} on {column[1]!r} in {column[0]!r}"
                raise InputError(cause, "add 'overwrite' if that is meant")
            if column in source.effects:
                target.effects[column] = source.effects.pop(column)


def _change_kind(edit: _Edit) -> None:
    pattern, kind = edit.arguments
    require_supported(kind)
    if not (nuisances := edit.nuisances(pattern)):
        edit.found_nothing()
    for nuisance in nuisances:
        kinds = {kind, nuisance.kind}
        if kinds in ({"trG", "lnN"}, {"trG", "lnU"}):
            # 1 + fθ replaces κ^θ, with f = ln κ.
            if any(isinstance(effect.size, tuple) for effect in nuisance.effects.values()):
                raise InputError(f"{nuisance.name!r} has two sides, which a trG cannot have")
            change = np.log if kind == "trG" else np.exp
            sizes = {column: float(change(each.size)) for column, each in nuisance.effects.items()}
            nuisance.effects = {column: Effect(size, nuisance.name) for column, size in sizes.items() if size}
        elif len(kinds) > 1 and kinds != {"lnN", "lnU"} and not all(map(SHAPE_KIND.fullmatch, kinds)):
            raise InputError(f"{nuisance.name!r} cannot change from {nuisance.kind} to {kind}")
        nuisance.kind = kind


def _merge(edit: _Edit) -> None:
    kept, absorbed = edit.arguments[2:]
    for nuisance, column, effect in edit.effects(absorbed):
        if nuisance.name != kept:
            _put(edit.target(kept, nuisance.kind), column, effect.size, ["addq"])
            del nuisance.effects[column]


def _split(edit: _Edit) -> None:
    old, first, second, first_size, second_size = edit.arguments[2:]
    for nuisance, column, effect in edit.effects(old):
        del nuisance.effects[column]
        if effect.size == 1 and nuisance.kind in ("lnN", "lnU"):
            continue
        for name, word in ((first, first_size), (second, second_size)):
            _put(edit.target(name, nuisance.kind), column, entry(word, nuisance.kind, name), ["overwrite"])


def _freeze(edit: _Edit) -> None:
    card, pattern = edit.card, edit.arguments[0]
    constrained = [each.name for each in card.nuisances] + [each.name for each in card.priors]
    free = [*card.definitions, *card.imports, *card.flat, *card.discrete]
    # Combine looks among the constrained parameters only if no free one matches.
    found = _matches(pattern, free) or _matches(pattern, constrained)
    if not found:
        edit.found_nothing()
    card.frozen |= found


def _flip(edit: _Edit) -> None:
    if not {"p2n", "n2p"} & set(edit.options):
        raise InputError("nuisance edit flip needs p2n (rises become falls), n2p, or both")
    for nuisance, column, effect in edit.effects(edit.arguments[2]):
        if nuisance.kind != "lnN":
            raise InputError(f"only an lnN can be flipped, and {nuisance.name!r} is {nuisance.kind}")
        down, up = effect.sides
        if down != 1 and ("p2n" if down < 1 else "n2p") in edit.options:
            size = (1 / down, 1 / up) if isinstance(effect.size, tuple) else down
            nuisance.effects[column] = Effect(size, effect.histogram)


_COMMANDS: dict[str, tuple[Callable[[_Edit], None], str]] = {
    "add": (_add, "PROCESS CHANNEL NAME KIND SIZE"),
    "drop": (_drop, "PROCESS CHANNEL NAME"),
    "rename": (_rename, "PROCESS CHANNEL OLD NEW"),
    "changepdf": (_change_kind, "NAME KIND"),
    "merge": (_merge, "PROCESS CHANNEL KEPT ABSORBED"),
    "split": (_split, "PROCESS CHANNEL OLD NEW1 NEW2 SIZE1 SIZE2"),
    "freeze": (_freeze, "NAME"),
    "flip": (_flip, "PROCESS CHANNEL NAME"),
}
