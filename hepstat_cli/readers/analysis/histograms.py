"""The histograms of an analysis: from the cache, or else from their files, in parallel."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.parallel.map import parallel_map
from hepstat_cli.readers.analysis.cache import Cache, secret_of, signature
from hepstat_cli.readers.analysis.entries import PlacedText, nearest
from hepstat_cli.readers.analysis.records import WARNINGS, Filled, Note
from hepstat_cli.readers.analysis.requests import Filling, Request
from hepstat_cli.readers.files import InputFile, exists, open_input, split_object, without_secrets
from hepstat_cli.readers.histogram import Histogram, total
from hepstat_cli.readers.linked import folder_of, in_order_of_bins

MAX_FILES = 100_000
# Of one tree's histograms, the cache keeps those in use and so many older ones.
_KEPT_UNUSED = 5000
_ALTERNATIVES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class _Source(Struct, frozen=True):
    """What one pass reads: a tree of a file, or its stored histograms."""

    name: str
    tree: PlacedText | None
    is_stored: bool


# A stored histogram's path in its file or else the path of the events, and the filling.
_Wish = tuple[PlacedText, Filling]
_Wishes = dict[_Source, dict[str, _Wish]]
_Found = dict[_Source, dict[str, Filled]]


class HistogramStore:
    """The histograms that the analysis in the file `owner` requests. Paths start from its folder."""

    def __init__(self, owner: InputFile, cache: Cache) -> None:
        self._owner, self._cache = owner, cache
        self._files: dict[str, tuple[list[str], str | None]] = {}
        self._states: dict[str, tuple[int, ...]] = {}
        self._names: dict[tuple[int, ...], str] = {}
        self._digests: dict[str, str] = {}
        self._loaded: dict[Request, Histogram] = {}

    def __getitem__(self, request: Request) -> Histogram:
        return self._loaded[request]

    def load(self, requests: Iterable[Request], of_data: bool = False) -> None:
        """Make these histograms ready."""
        wishes: _Wishes = {}
        shares: dict[Request, dict[tuple[_Source, str], None]] = {}
        for request in dict.fromkeys(requests):
            shares[request] = {}
            for source, wish in self._sources(request):
                wishes.setdefault(source, {}).setdefault(key := _key(wish, source.is_stored), wish)
                if (source, key) in shares[request]:
                    raise wish[0].fault(
                        f"{without_secrets(source.name)} is named twice", "it would count twice"
                    )
                shares[request][source, key] = None
        self._note_digests([source.name for source in wishes])
        found = self._cached_or_made(wishes)
        shown = {source: without_secrets(source.name) for source in wishes}
        noted: dict[Note, dict[str, None]] = {}
        for request, own in shares.items():
            parts = []
            for source, key in own:
                inside = wishes[source][key][0] if source.is_stored else source.tree
                name, each = shown[source], found[source][key]
                where = f"{name}:{inside}" if inside else name
                parts.append(Histogram(where, each.values, each.variances, each.axes, each.labels, file=name))
                for note in each.notes:
                    noted.setdefault(note, {})[where] = None
            self._loaded[request] = parts[0] if len(parts) == 1 else _sum(parts, request.paths[0].place)
        for note, places in noted.items():
            journal.warn(note, WARNINGS[note], listed(places, 6), of_data)

    def _sources(self, request: Request) -> Iterator[tuple[_Source, _Wish]]:
        for path in request.paths:
            if path not in self._files:
                self._files[path] = self._named_by(path)
            names, inside = self._files[path]
            if inside is None and not (request.filling.variable and request.filling.edges):
                cause = f"{without_secrets(path)} names events, which need the region's Variable and Binning"
                raise path.fault(cause, "a stored histogram is named as FILE:OBJECT")
            if inside is not None:
                _warn_of_idle_keys(request.filling, path)
            for name in names:
                if inside is None:
                    yield _Source(name, request.tree, False), (path, request.filling)
                else:
                    yield _Source(name, None, True), (PlacedText.at(inside, path.place), request.filling)

    def _named_by(self, path: PlacedText) -> tuple[list[str], str | None]:
        """The files that a path names, with any globs and {a,b} in it, and the object after its colon."""
        if "://" in path:
            address, inside = split_object(str(path))
            return [address], inside
        folder = folder_of(self._owner)
        # Unlike pathlib, os.path does not raise for an unknown user.
        written = os.path.expanduser(path)  # noqa: PTH111
        front, inside = (written, None) if exists(str(folder / written)) else _split(written)
        if exists(str(folder / front)):
            matches = [front]
        else:
            globs = (glob.glob(each, root_dir=folder) for each in _alternatives(front, path))  # noqa: PTH207
            matches = sorted({match for each in globs for match in each})
        if not matches:
            wanted = folder / front
            beside = [each.name for each in wanted.parent.glob("*")] if exists(str(wanted.parent)) else []
            raise path.fault(f"there is no file {str(wanted)[:300]}", nearest(wanted.name, sorted(beside)))
        return [self._one_name(folder / each, path) for each in matches], inside

    def _one_name(self, file: Path, path: PlacedText) -> str:
        """The first name under which a file was met."""
        if not file.is_file():
            raise path.fault(f"{file} is not a file", f"for those in a folder, write {file.name}/*.root")
        name = self._names.setdefault(state := signature(file), "./-" if str(file) == "-" else str(file))
        self._states[name] = state
        return name

    def _note_digests(self, names: list[str]) -> None:
        new = [name for name in dict.fromkeys(names) if name in self._states and name not in self._digests]
        with ThreadPoolExecutor(4) as pool:
            digests = pool.map(lambda name: self._cache.digest(Path(name), self._states[name]), new)
            self._digests |= zip(new, digests, strict=True)
        journal.current().inputs |= {name: self._digests[name].__str__ for name in new}

    def _cached_or_made(self, wishes: _Wishes) -> _Found:
        """Each source has a record, which any analysis of the same file can use and add to.

        A remote file has no digest, and so no record.
        """
        records = {
            source: ((digest, str(source.is_stored), source.tree or ""), secret_of(Path(source.name)))
            for source in wishes
            if (digest := self._digests.get(source.name))
        }
        found = {
            source: self._cache.read(key, dict[str, Filled], secret) or {}
            for source, (key, secret) in records.items()
        }
        for source, new in self._missing(wishes, found):
            every = found.get(source, {}) | new
            older = [key for key in every if key not in wishes[source]][-_KEPT_UNUSED:]
            found[source] = {key: every[key] for key in (*older, *wishes[source])}
            if source in records:
                self._cache.write(records[source][0], found[source], records[source][1])
        return found

    def _missing(self, wishes: _Wishes, found: _Found) -> Iterator[tuple[_Source, dict[str, Filled]]]:
        """Make the histograms that were not `found`."""
        missing = {
            source: lacking
            for source, own in wishes.items()
            if (lacking := {key: wish for key, wish in own.items() if key not in found.get(source, ())})
        }
        if any(source.name.endswith(".root") and not source.is_stored for source in missing):
            # Once here, and not again in each worker that is forked.
            import_module("uproot")
        # The first part of each tree tells how many there are. The others follow.
        tasks = [(source, list(own.values()), 0) for source, own in missing.items()]
        begun: dict[_Source, list[Filled]] = {}
        while tasks:
            started, tasks = tasks, []
            results = parallel_map(_read, None, started, "files")
            for (made, parts), (source, own, part) in zip(results, started, strict=True):
                begun[source] = list(map(Filled.plus, begun[source], made)) if part else made
                tasks += [(source, own, later) for later in range(1, parts) if not part]
                if part == parts - 1:
                    if (state := self._states.get(source.name)) and signature(Path(source.name)) != state:
                        raise InputError("the file changed while it was being read", place=source.name)
                    yield source, dict(zip(missing[source], begun.pop(source), strict=True))


def _warn_of_idle_keys(filling: Filling, path: PlacedText) -> None:
    if filling.overflow:
        raise path.fault("Overflow applies to events, and this is a stored histogram")
    for text in filter(None, (filling.weight, filling.filter)):
        journal.warn("idle-key", "a key has no effect on a stored histogram", text.place)


def _split(path: str) -> tuple[str, str | None]:
    front, colon, inside = path.rpartition(":")
    return (front, inside) if colon and front else (path, None)


def _alternatives(pattern: str, path: PlacedText) -> list[str]:
    """The pattern with each choice among {a,b}, as a shell makes them."""
    found = [""]
    for number, piece in enumerate(_ALTERNATIVES.split(pattern)):
        found = [front + each for front in found for each in (piece.split(",") if number % 2 else [piece])]
        if len(found) > MAX_FILES:
            raise path.fault(f"it names more than the limit of {MAX_FILES} files")
    return found


def _key(wish: _Wish, is_stored: bool) -> str:
    """All that a histogram depends on, besides its file and tree."""
    path, filling = wish
    return repr((path, filling.squares, filling.hidden) if is_stored else filling)


def _read(_: None, task: tuple[_Source, list[_Wish], int]) -> tuple[list[Filled], int]:
    from hepstat_cli.readers.analysis.filling import fill_all, read_stored

    source, wishes, part = task
    with located(wishes[0][0].place):
        file = open_input(source.name, noted=False)
    if source.is_stored:
        return read_stored(file, wishes), 1
    return fill_all(file, wishes[0][0].place, source.tree, [filling for _, filling in wishes], part)


def _sum(parts: list[Histogram], place: str) -> Histogram:
    with located(place):
        for each in parts[1:]:
            in_order_of_bins(each, parts[0])
    has_squares = any(each.variances is not None for each in parts)
    squares = total(each.variances or list(map(abs, each.values)) for each in parts) if has_squares else None
    return replace(parts[0], values=total(each.values for each in parts), variances=squares)
