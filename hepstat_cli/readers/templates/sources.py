"""Where templates come from: the entries of the input, and of the files named for data and samples."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.templates.choice import Choice, Entry, TemplatePart, choose, choose_named
from hepstat_cli.readers.templates.naming import DEFAULT_ROLES, ROLES, Role
from hepstat_cli.readers.templates.references import Reference, names_file
from hepstat_cli.syntax.assignments import split_list
from hepstat_cli.syntax.names import fold

if TYPE_CHECKING:
    from hepstat_cli.readers.root.objects import RootFile
    from hepstat_cli.readers.templates.build import Templates

# Objects that hold no yields, and so need no role.
_NOTES = ("TNamed", "TObjString", "TString", "TParameter", "TList", "TCanvas", "TProcessID", "TMacro", "TF1")


class BinnedSource:
    """Columns and histograms. `correlated` are the labels of HEPData's errors that act on all bins."""

    def __init__(self, correlated: Sequence[str] = ()) -> None:
        self._correlated = correlated

    def entries(self, file: InputFile) -> list[Entry]:
        """What a file holds, or the part of it that `file.object` names: a directory, or one object."""
        if file.kind != "root":
            from hepstat_cli.readers.templates.columns import column_entries

            return column_entries(file, self._correlated)
        from hepstat_cli.readers.root.objects import RootFile

        root = RootFile(file)
        paths = [path for path, kind in root.classes.items() if not kind.startswith(_NOTES)]
        inside = (file.object or "").strip("/")
        if inside and not any(path.startswith(f"{inside}/") for path in paths):
            if not root.is_dataset(inside):
                root.required_key(inside)
            return [self.entry(root, file, inside, "", inside.rpartition("/")[2].rpartition(":")[2])]
        wanted = [path for path in self.offered(root, paths) if not inside or path.startswith(f"{inside}/")]
        return [self.entry(root, file, path, *place) for path, place in _places(wanted).items()]

    def at_cycles(self, file: InputFile, patterns: Sequence[str]) -> list[Entry]:
        """A file's entries, with any that only a pattern asks for: the cycle `top;1`, the dataset `w:top`."""
        if file.kind != "root" or not any(";" in each or ":" in each for each in patterns):
            return self.entries(file)
        from hepstat_cli.readers.root.objects import RootFile

        root, wanted = RootFile(file), {p.partition(";")[0]: p for p in patterns if ";" in p}
        held = [each for each in dict.fromkeys(patterns) if not root.class_of(each) and root.is_dataset(each)]
        listing = [] if set(held) == set(patterns) else self.entries(file)
        entries = [self.entry(root, file, wanted.get(e.path, e.path), e.channel, e.name) for e in listing]
        return entries + [self.entry(root, file, each, "", each.rpartition(":")[2]) for each in held]

    def offered(self, root: "RootFile", paths: list[str]) -> list[str]:
        """The objects that need a role."""
        trees = set(root.trees)
        if trees and trees >= set(paths):
            advice = f"give {option('observable')} and {option('bins')}"
            raise UsageError(f"the file holds events ({listed(paths)}), not histograms", advice, root.name)
        if not paths:
            raise InputError("the file holds no histograms", place=root.name)
        return paths

    def entry(self, root: "RootFile", file: InputFile, path: str, channel: str, name: str) -> Entry:
        """One object of a ROOT file."""
        if root.is_dataset(path):
            from hepstat_cli.readers.roofit.plain_data import histogram_at

            return Entry(
                channel, name, "dataset", path, f"{root.name}:{path}", lambda _: histogram_at(root, path)
            )
        kind = root.class_of(path) or ""
        noun = "histogram" if kind.startswith("TH") else kind
        return Entry(channel, name, noun, path, f"{root.name}:{path}", lambda sample: root.histogram(path))

    def is_data(self, file: InputFile, entries: Sequence[Entry]) -> bool:
        """Whether the input is the data alone, whatever it is called."""
        return len(entries) == 1 and entries[0].path == (file.object or "").strip("/")

    def finish(self, samples: list["Templates"]) -> list["Templates"]:
        """The summed samples, as they enter the model."""
        return samples


def gather(file: InputFile | None, choice: Choice, source: BinnedSource) -> list[TemplatePart]:
    """The parts of the model. Values of `choice` that name files are read from those."""
    outside = [(role, text) for role, text in choice.patterns() if names_file(text)]
    data, signal, background = (
        [name for text in getattr(choice, role) if not names_file(text) for name in split_list(text)]
        for role in ROLES
    )
    seen: list[Entry] = []
    parts = _from_references([(role, Reference.parse(text)) for role, text in outside], choice, source, seen)
    if file is not None:
        entries = source.at_cycles(file, [*data, *signal, *background])
        seen += entries
        own = Choice(data, signal, background, choice.ignore, [role for role, _ in outside])
        if source.is_data(file, entries) and not own.patterns():
            if choice.data:
                raise UsageError(f"{entries[0].where} is the data, so {option('data')} does not apply")
            parts.append(TemplatePart("data", "data", entries[0].channel, entries[0]))
        else:
            parts += choose(entries, own, file.name)
    for pattern in choice.ignore:
        if not any(entry.is_ignored_by(pattern) for entry in seen):
            names = listed(dict.fromkeys(entry.name for entry in seen))
            raise UsageError(f"{option('ignore', pattern)} matches nothing", f"there are {names}")
    if outside:
        _match_channels(parts)
    return _without_absent(parts)


def _without_absent(parts: list[TemplatePart]) -> list[TemplatePart]:
    """Dashes throughout a channel say that something is absent from it, as do a signal's empty cells."""
    kept = []
    for part in parts:
        own = {key: entry for key, entry in part.companions.items() if entry.holds != "dashes"}
        absent = {"data": ("nothing",), "signal": ("dashes", "nothing"), "background": ("dashes",)}[part.role]
        if part.nominal.holds not in absent or any(entry.holds != "nothing" for entry in own.values()):
            kept.append(replace(part, companions=own))
    return kept


def _from_references(
    references: Sequence[tuple[Role, Reference]], choice: Choice, source: BinnedSource, seen: list[Entry]
) -> list[TemplatePart]:
    groups = []
    used: dict[tuple[str, str, str], list[tuple[Role, bool]]] = {}
    for role, reference in references:
        parts = []
        for file in reference.files():
            # Variations lie beside their sample, so the whole file is looked at. HEPData's have none.
            pattern, file.object = (None, file.object) if file.kind == "hepdata" else (file.object, None)
            entries = source.at_cycles(file, [pattern or ""])
            seen += entries
            for part in _referenced(entries, role, pattern, choice.ignore, file.name):
                key = (os.path.realpath(file.name), part.channel, part.nominal.path)
                # One object can have two roles, as in a closure test, but not through a glob.
                for earlier, was_glob in used.setdefault(key, []):
                    if earlier == role or was_glob or reference.is_glob:
                        both = f"by {option(earlier)} and by {option(role)}"
                        raise UsageError(f"{part.nominal.where} is named twice, {both}")
                used[key].append((role, reference.is_glob))
                parts.append(part)
        groups.append(parts)
    _name_samples([reference for _, reference in references], groups)
    return [part for parts in groups for part in parts]


def _referenced(
    entries: list[Entry], role: Role, pattern: str | None, ignore: Sequence[str], origin: str
) -> list[TemplatePart]:
    parts = choose_named(entries, role, (pattern or "*").strip("/"), ignore, origin)
    names = list(dict.fromkeys(part.name for part in parts))
    if pattern is None and len(entries) == 1:
        return [TemplatePart(role, entries[0].name, entries[0].channel, entries[0])]
    if pattern is None and len(names) > 1:
        parts = [part for part in parts if DEFAULT_ROLES.get(fold(part.name)) == role]
        if not parts or role == "background":
            raise UsageError(f"{option(role)} needs FILE:OBJECT here", f"there are {listed(names)}", origin)
    if not parts:
        advice = f"there are {listed(dict.fromkeys(entry.path for entry in entries))}"
        raise InputError(f"nothing for {option(role)} is called {pattern or role!r}", advice, origin)
    return parts


def _name_samples(references: Sequence[Reference], groups: Sequence[list[TemplatePart]]) -> None:
    """Name each sample: NAME if given, else its object's name, or its file's if other files use that."""
    uses = {(fold(p.name), r.pattern) for r, parts in zip(references, groups, strict=True) for p in parts}
    users = Counter(name for name, _ in uses)
    signals = {part.nominal.where for parts in groups for part in parts if part.role == "signal"}
    shared = {p.nominal.where for parts in groups for p in parts if p.role == "background"} & signals
    for reference, parts in zip(references, groups, strict=True):
        is_single = len({fold(part.name) for part in parts}) == 1
        for part in parts:
            if reference.name:
                part.name = reference.name
            elif part.nominal.where in shared:
                part.name = part.role
            elif not part.name or users[fold(part.name)] > 1:
                stem = reference.stem or part.role
                part.name = stem if is_single else f"{stem}_{part.name}"
            elif fold(part.name) in DEFAULT_ROLES:
                part.name = fold(part.name)


def _match_channels(parts: Sequence[TemplatePart]) -> None:
    """Where no role spans two directories, the files hold one channel, whatever each calls it."""
    names = {part.channel for part in parts if part.channel}
    files = {part.nominal.where.removesuffix(part.nominal.path) for part in parts if part.channel}
    has_one_each = all(len({part.channel for part in parts if part.role == role}) <= 1 for role in ROLES)
    # Different directories of one file are different regions.
    if has_one_each and (len(names) <= 1 or len(files) > 1):
        for part in parts:
            part.channel = min(names) if len(names) == 1 else ""


def _places(paths: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Each object's channel and name. Directories are channels, but for those around a "nominal":

    SR/ttbar/Nominal and SR/ttbar/jes_Up, or SR/nominal/ttbar and SR/jes_Up/ttbar, are in SR,
    and are called ttbar and ttbar_jes_Up.
    """
    split = [path.split("/") for path in paths]
    samples = {tuple(each[:-1]) for each in split if fold(each[-1]) == "nominal" and len(each) > 1}
    varied = {tuple(each[:-2]) for each in split if len(each) > 1 and fold(each[-2]) == "nominal"}
    places = {}
    for path, (*folders, name) in zip(paths, split, strict=True):
        if tuple(folders) in samples:
            name, variation = folders.pop(), name
        elif folders and tuple(folders[:-1]) in varied:
            variation = folders.pop()
        else:
            variation = "nominal"
        places[path] = "_".join(folders), name if fold(variation) == "nominal" else f"{name}_{variation}"
    return places
