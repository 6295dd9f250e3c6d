"""Giving each column, histogram or tree its part in the model, by the naming rule and the options."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.templates.naming import DEFAULT_ROLES, ROLES, Role, companions, has_companion_ending
from hepstat_cli.syntax.names import fold, matches


class Entry(Struct, frozen=True):
    """Something named in one channel of an input. It is read only if the model needs it.

    `noun` says what it is, and `path` where it lies in its file. `load` is told the name of the sample
    that it fills, or `None` for data. For a sample's yields or errors, `load_yields` comes first if there is
    one. `holds` says if a column has no numbers in this channel, or only the positions of points.
    `below` is the lower side of an asymmetric error. `load_quantities` reads cells such as 1.4 ± 0.2.
    """

    channel: str
    name: str
    noun: str
    path: str
    where: str
    load: Callable[[str | None], Histogram]
    load_yields: Callable[[str | None], Histogram] | None = None
    holds: Literal["numbers", "positions", "remarks", "dashes", "nothing"] = "numbers"
    below: "Entry | None" = None
    load_quantities: Callable[[], list[Histogram] | None] | None = None

    def read(self) -> Histogram:
        """As data."""
        return self.load(None)

    def is_called(self, pattern: str) -> bool:
        """Whether a pattern fits its name, with or without its channel."""
        names = (f"{self.channel}/{self.name}", self.path) if "/" in pattern else ()
        return any(matches(name, pattern) for name in (self.name, *names)) or fold(pattern) == fold(self.path)

    def is_exactly(self, pattern: str) -> bool:
        """Whether a pattern is its very name, in any letter case."""
        return fold(pattern) in map(fold, (self.name, f"{self.channel}/{self.name}", self.path))

    def is_ignored_by(self, pattern: str) -> bool:
        """Whether a pattern to ignore fits it, or its channel."""
        return self.is_called(pattern) or (bool(self.channel) and matches(self.channel, pattern.rstrip("/")))


# A sample's errors and variations, by kind and, for a variation, by systematic.
Companions = dict[tuple[str, str], Entry]


class TemplatePart(Struct):
    """The data or one sample in one channel. Parts of one name and channel are summed."""

    role: Role
    name: str
    channel: str
    nominal: Entry
    companions: Companions = {}


class Choice(Struct, frozen=True):
    """The user's names and globs for each role. `elsewhere` are the roles that other files fill."""

    data: Sequence[str] = ()
    signal: Sequence[str] = ()
    background: Sequence[str] = ()
    ignore: Sequence[str] = ()
    elsewhere: Sequence[Role] = ()

    def patterns(self) -> list[tuple[Role, str]]:
        """Each pattern with its role."""
        return [(role, pattern) for role in ROLES for pattern in getattr(self, role)]

    def names(self, role: Role) -> bool:
        """Whether an option chose something for this role."""
        return bool(getattr(self, role)) or role in self.elsewhere

    def ignores(self, entry: Entry) -> bool:
        """Whether an entry is to be left out. Remarks are, unless they are named."""
        is_remark = entry.holds == "remarks" and not any(
            entry.is_exactly(each) for _, each in self.patterns()
        )
        return is_remark or any(map(entry.is_ignored_by, self.ignore))


def choose(
    entries: Sequence[Entry], choice: Choice, origin: str, only_data: bool = False
) -> list[TemplatePart]:
    """The parts of an input. What has no role is refused, unless both signal and background were chosen."""
    for wanted, pattern in choice.patterns():
        if not any(entry.is_called(pattern) for entry in entries):
            names = listed(dict.fromkeys(entry.name for entry in entries))
            raise UsageError(f"{option(wanted, pattern)} matches nothing", f"there are {names}", origin)
    is_chosen = only_data or (choice.names("signal") and choice.names("background"))
    parts, idle, left = [], list[Entry](), list[Entry]()
    for entry, own in _samples(entries, choice):
        roles = _roles(entry, choice, is_chosen, origin)
        usual = DEFAULT_ROLES.get(fold(entry.name))
        if not roles and usual != "data" and entry.holds != "positions":
            (idle if not is_chosen or (usual == "background" and not only_data) else left).append(entry)
        varied = [each for (kind, _), each in own.items() if kind in ("up", "down")]
        if roles == ["data"] and varied and not is_chosen:
            raise _no_role(varied, origin, "data have no variations")
        # As the user typed it, so that the file's letter case does not count.
        spellings = (*(pattern for _, pattern in choice.patterns()), *DEFAULT_ROLES, entry.name)
        name = next(each for each in spellings if fold(each) == fold(entry.name))
        kept = [role for role in roles if role == "data" or not only_data]
        parts += [TemplatePart(role, name, entry.channel, entry, own) for role in kept]
    if idle:
        has_signal = choice.names("signal") or any(part.role == "signal" for part in parts)
        raise _no_role(idle, origin, has_signal=has_signal)
    _refuse_twins(parts, choice, origin)
    if not only_data:
        _refuse_lost_errors(left, parts, origin)
    return parts


def choose_named(
    entries: list[Entry], role: Role, pattern: str, ignore: Sequence[str], origin: str
) -> list[TemplatePart]:
    """The parts that FILE:OBJECT names, each with its errors and variations."""
    parts, left = [], []
    for entry, own in _samples(entries, Choice(background=[pattern], ignore=ignore)):
        if entry.is_exactly(pattern) or (entry.is_called(pattern) and _is_free_for(entry, role)):
            parts.append(TemplatePart(role, entry.name, entry.channel, entry, own))
        else:
            left.append(entry)
    _refuse_lost_errors(left, parts, origin)
    return parts


def _refuse_lost_errors(left: list[Entry], parts: list[TemplatePart], origin: str) -> None:
    """Samples that were not chosen are left out, but not a column that may be a chosen sample's error."""
    chosen = {fold(part.nominal.name) for part in parts if part.role != "data"}
    names = {fold(each.name) for each in (*left, *(part.nominal for part in parts))}
    for entry in left if chosen else ():
        if entry.noun == "column" and has_companion_ending(entry.name):
            owners = [name for name in names - {fold(entry.name)} if fold(entry.name).startswith(name)]
            if not owners or max(owners, key=len) in chosen:
                raise _no_role([entry], origin)


def _samples(entries: Sequence[Entry], choice: Choice) -> Iterator[tuple[Entry, Companions]]:
    """The samples and data that are not ignored, channel by channel, each with its errors and variations."""
    channels: dict[str, list[Entry]] = {}
    for entry in entries:
        channels.setdefault(entry.channel, []).append(entry)
    patterns = [pattern for _, pattern in choice.patterns()]
    for members in channels.values():
        alone = {each.name for each in members if any(map(each.is_exactly, patterns))}
        belonging = companions((each.name for each in members), alone)
        owned: dict[str, Companions] = {}
        kept = [each for each in members if not choice.ignores(each)]
        for entry in kept:
            if companion := belonging.get(fold(entry.name)):
                own = owned.setdefault(fold(companion.owner), {})
                twin = own.setdefault((companion.kind, companion.systematic), entry)
                if twin is not entry:
                    raise InputError(f"{twin.where} and {entry.where} mean the same", "keep one")
        yield from ((e, owned.get(fold(e.name), {})) for e in kept if fold(e.name) not in belonging)


def _is_free_for(entry: Entry, role: Role) -> bool:
    """Whether a glob for this role may take an entry: not if its name marks another role or a variation."""
    is_sample = entry.holds != "positions" and not has_companion_ending(entry.name)
    return is_sample and DEFAULT_ROLES.get(fold(entry.name), role) == role


def _roles(entry: Entry, choice: Choice, is_chosen: bool, origin: str) -> list[Role]:
    """One role or none; a sample may also be named as the data, as in a closure test."""
    named = {role for role, pattern in choice.patterns() if entry.is_exactly(pattern)}
    rivals = named - {"data"}
    if not named:
        # '*' stands for whatever is left; other globs must not overlap.
        called = [(role, each) for role, each in choice.patterns() if entry.is_called(each)]
        fitting = [(role, each) for role, each in called if _is_free_for(entry, role)]
        rivals = named = {role for role, each in fitting if each != "*"} or {role for role, _ in fitting}
    if len(rivals) > 1:
        flags = " and ".join(option(role) for role in ROLES if role in rivals)
        raise UsageError(f"{flags} both name {entry.name!r}", place=origin)
    default = DEFAULT_ROLES.get(fold(entry.name))
    if named or default is None:
        return [role for role in ROLES if role in named]
    # Beside a signal that the user names, "signal" may be a second one or an alternative.
    is_replaced = default != "background" and choice.names(default)
    return [] if is_replaced or (is_chosen and default != "data") else [default]


def _no_role(entries: Sequence[Entry], origin: str, reason: str = "", has_signal: bool = True) -> InputError:
    """The error for entries without a role. It is about the first, and lists the others."""
    entry = entries[0]
    if not reason and has_companion_ending(entry.name):
        reason = "an error or a variation needs its sample X, and the name X_err, X_staterr or X_NAMEUp"
    roles = [DEFAULT_ROLES.get(fold(entry.name), "background"), *([] if has_signal else ["signal"])]
    choices = " or ".join(option(role, entry.name) for role in dict.fromkeys(roles))
    advice = (f"{reason}; add " if reason else f"add {choices}, or ") + option("ignore", entry.name)
    if others := dict.fromkeys(each.name for each in entries if each.name != entry.name):
        advice += f"; likewise {listed(others)}"
    return InputError(f"{entry.noun} {entry.path!r} has no role", advice, origin)


def _refuse_twins(parts: Sequence[TemplatePart], choice: Choice, origin: str) -> None:
    seen: dict[tuple[str, bool, str], TemplatePart] = {}
    for part in parts:
        is_default_data = part.role == "data" and not choice.data
        key = (part.channel, part.role == "data", "" if is_default_data else fold(part.name))
        twin = seen.setdefault(key, part)
        if twin is not part:
            both = f"{part.nominal.noun}s {twin.nominal.path!r} and {part.nominal.path!r}"
            if is_default_data:
                raise InputError(f"{both} are both data", f"choose one with {option('data')}", origin)
            raise InputError(f"{both} have the same name", place=origin)
