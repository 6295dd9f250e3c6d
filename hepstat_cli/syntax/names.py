"""Names, the bins `NAME[i]` of a per-bin parameter, and the patterns that choose among names."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from hepstat_cli.errors import UsageError, listed

# The names of a channel and of a sample in it.
Place = tuple[str, str]
_INDEXED = re.compile(r"(.+)\[(-?\d{1,18})\]", re.DOTALL)


def fold(name: str) -> str:
    """A name in the form in which it is compared: in lower case, and in Unicode's normal form NFKC."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFKC", name).casefold()


def split_index(name: str) -> tuple[str, int | None]:
    """`NAME[i]` as its two parts. Any other name has the index `None`."""
    match = _INDEXED.fullmatch(name) if name.endswith("]") else None
    return (match[1], int(match[2])) if match else (name, None)


def family_of(name: str) -> str:
    """`NAME` for the bin `NAME[i]`, and otherwise the name itself."""
    return split_index(name)[0]


def stem_of(name: str) -> str:
    """The name of a per-bin parameter's bins together: `NAME` for `NAME[i]`, or ROOT's `NAME_bin_i`."""
    return re.sub(r"(?<=.)_bin_\d+$", "", family_of(name))


def renamed(name: str, new_names: Mapping[str, str]) -> str:
    """The new name of `name`, if it has one. The bins `NAME[i]` follow `NAME`."""
    family, index = split_index(name)
    if name in new_names or index is None:
        return new_names.get(name, name)
    return f"{new_names.get(family, family)}[{index}]"


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The names that `pattern` spells out or matches as a glob, in their own order.

    Commas separate alternatives, each of which must match something, or the result is empty.
    Letter case is ignored if nothing matches otherwise. `NAME` also matches the bins `NAME[i]`.
    """
    if pattern in names:
        return [pattern]
    found = [_matching_one(part, names) for part in map(str.strip, pattern.split(",")) if part]
    if not all(found):
        # The comma may be part of a name, or of a glob such as [a,b]*.
        return _matching_one(pattern, names) if "," in pattern else []
    chosen = set().union(*found)
    return [name for name in names if name in chosen]


def require_matching(
    patterns: str | Iterable[str], names: Collection[str], what: str, owner: str = "the model"
) -> list[str]:
    """The names that any of the patterns match, once each and in their own order.

    A pattern that matches none is a usage error: "no WHAT matches 'x'; OWNER has a, b".
    """
    chosen: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := matching(pattern, names)):
            known = listed(dict.fromkeys(names)) or "none"
            raise UsageError(f"no {what} matches {pattern!r}", f"{owner} has {known}")
        chosen.update(found)
    return [name for name in dict.fromkeys(names) if name in chosen]


def require_samples(pattern: str, places: Collection[Place], what: str) -> list[Place]:
    """The pairs of a channel and a sample that [CHANNEL/]SAMPLE matches. No match is a usage error.

    Commas separate whole entries, as in SR/top,CR/wjets, or the names on either side of one slash.
    """
    channels, samples = (dict.fromkeys(place[side] for place in places) for side in (0, 1))
    if named := set(matching(pattern, samples)):
        return [place for place in places if place[1] in named]
    pairs = pattern.split(",")
    # In SR/top,wjets the channel holds for both samples, and in SR,CR/top the sample for both channels.
    is_short = pattern.count("/") == 1 and ("/" in pairs[0] or bool(matching(pairs[0], channels)))
    if len(pairs) > 1 and "/" in pattern and not is_short:
        chosen = {place for each in pairs for place in require_samples(each.strip(), places, what)}
        return [place for place in places if place in chosen]
    # Either name may have a slash of its own, as W/Z+jets does.
    splits = [(pattern[:at], pattern[at + 1 :]) for at, mark in enumerate(pattern) if mark == "/"]
    sound = (each for each in splits if matching(each[0] or "*", channels) and matching(each[1], samples))
    front, back = next(sound, splits[-1] if splits else ("", pattern))
    named = set(require_matching(back, samples, what))
    inside = set(require_matching(front or "*", channels, "channel"))
    if not (found := [place for place in places if place[0] in inside and place[1] in named]):
        raise UsageError(f"no channel that matches {front!r} has a {what} {back!r}")
    return found


def matches(name: str, pattern: str) -> bool:
    """Whether one name or glob fits a column or a histogram, in whose names letter case never counts."""
    return fold(name) == fold(pattern) or fnmatchcase(fold(name), fold(pattern))


def _matching_one(pattern: str, names: Collection[str]) -> list[str]:
    """The matches of the strictest reading of `pattern` that has any."""
    if pattern in names:
        return [pattern]
    readings: tuple[Callable[[str], str], ...] = (str, fold)
    for globbed in (str, family_of):
        for case in readings:
            wanted = case(pattern)
            spelt = {name for name in names if wanted in (case(name), case(family_of(name)))}
            if found := [name for name in names if name in spelt or fnmatchcase(case(globbed(name)), wanted)]:
                return found
    # In NAME[*], the brackets are those of the bins' names, and no set of characters.
    family, bracket, index = pattern.rpartition("[")
    literal = f"{family}[[]{index}"
    return [name for name in names if fnmatchcase(name, literal)] if bracket and index.endswith("]") else []
