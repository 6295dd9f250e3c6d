"""ROOT files: what they hold, and their histograms and graphs."""

import io
import os
import re
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.root.buffer import Stored
from hepstat_cli.readers.root.container import Container, DamageError, Key, reading
from hepstat_cli.readers.root.decoder import Decoder
from hepstat_cli.readers.root.histograms import HISTOGRAM_CLASS, Histograms

TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_UNCACHED = {"array_cache": None, "object_cache": None, "use_threads": False}
_CYCLE = re.compile(r"(.*);(\d+)")

T = TypeVar("T")


class RootFile:
    """An open ROOT file.

    Paths are those inside it, such as `SR/ttbar`, and mean the latest cycle
    unless they end in one, as in `ttbar;1`. uproot is imported only for trees and for files behind a URL.
    A file that `keeps` its objects decodes each once, however often it is asked for.
    """

    def __init__(self, file: InputFile, keeps: bool = False) -> None:
        if file.kind != "root":
            raise InputError("this is not a ROOT file", place=file.name)
        self.name, self.file = file.name, file
        with reading(self.name):
            self.container = self._open()
            # The keys of each directory, by name and by name and cycle.
            self._directories = {"": _by_name(self.container.keys(None))}
        self.histograms = Histograms(self.name)
        self._kept: dict[str, Any] | None = {} if keeps else None

    def _open(self) -> Container:
        if self.file.address:
            source = self._uproot.file.source
            return Container(lambda *ends: source.chunk(*ends).raw_data.tobytes(), None, self.name)
        if self.file.path is None:
            content = self.file.content
            return Container(lambda start, end: content[start:end], len(content), self.name)
        handle = os.open(self.file.path, os.O_RDONLY)
        weakref.finalize(self, os.close, handle)
        size = os.fstat(handle).st_size
        return Container(lambda start, end: os.pread(handle, end - start, start), size, self.name)

    @cached_property
    def _uproot(self) -> Any:
        import uproot

        if address := self.file.address:
            # uproot's own client for HTTP needs no further package. Other schemes go through fsspec.
            handler = uproot.HTTPSource if address.lower().startswith("http") else None
            with reading(self.name, "no ROOT file is served there"):
                return uproot.open({address: None}, handler=handler, **_UNCACHED)
        # Given a stream, uproot reads neither an address nor an object into the name.
        stream = self.file.path.open("rb") if self.file.path else io.BytesIO(self.file.content)
        weakref.finalize(self, stream.close)
        return uproot.open(stream, **_UNCACHED)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.container)

    @cached_property
    def classes(self) -> dict[str, str]:
        """The class of every object but directories, by path, in the file's order."""
        with reading(self.name):
            return self._walk("", set())

    @property
    def trees(self) -> list[str]:
        """The paths of TTrees and RNTuples, or without any those of RooDataSets."""
        sets = [path for path, kind in self.classes.items() if kind == "RooDataSet"]
        trees = [path for path, kind in self.classes.items() if kind in TREE_CLASSES]
        return [path for path in trees if not (sets and path.startswith("RooTreeDataStore_"))] or sets

    def is_dataset(self, path: str) -> bool:
        """Whether a path is that of a RooDataSet or a RooDataHist, or has the form WORKSPACE:DATASET."""
        if (kind := self.class_of(path)) is not None:
            return kind in ("RooDataSet", "RooDataHist")
        return self.class_of(path.partition(":")[0]) == "RooWorkspace"

    def require_trees(self) -> list[str]:
        """The same, where there must be one at least."""
        if not self.trees:
            cause = f"the file holds no tree of events, which {option('observable')} needs"
            raise InputError(cause, place=self.name)
        return self.trees

    def class_of(self, path: str) -> str | None:
        """The class of an object, or `None` if there is none. It reads only the directories on the way."""
        key = self._key(path)
        return None if key is None else key.kind

    def stored(self, path: str) -> Stored:
        """An object of any class. Call this, and look into the object, inside `reading`."""
        return self._once(f"object {path}", lambda: self._decoder.object(self.required_key(path)))

    def tree(self, path: str) -> Any:
        """A tree as uproot gives it. Use it inside `reading`, while this file is alive."""
        with reading(f"{self.name}:{path}"):
            key, found = self.required_key(path), self._uproot
            for folder in [each for each in path.split("/") if each][:-1]:
                found = found.key(folder).get()
            return found.key(f"{key.name};{key.cycle}").get()

    def histogram(self, path: str, flow: bool = False) -> Histogram:
        """A TH1, TH2 or TH3 in double precision. `histogram.warn_of_flow` reports what it leaves out.

        With `flow`, the contents have a flow bin at both ends of each axis, which the edges do not.
        """
        return self._once(f"histogram {flow} {path}", lambda: self._histogram(path, flow))

    def _once(self, what: str, read: Callable[[], T]) -> T:
        if self._kept is None:
            return read()
        if what not in self._kept:
            self._kept[what] = read()
        return cast("T", self._kept[what])

    def _histogram(self, path: str, flow: bool) -> Histogram:
        where, key = f"{self.name}:{path}", self.required_key(path)
        if not HISTOGRAM_CLASS.fullmatch(key.kind):
            raise _not_a_histogram(f"{where} is a {key.kind}", key.kind)
        with reading(where):
            return self.histograms.read(self._decoder.object(key), where, flow)

    def axis_labels(self, path: str) -> list[list[str]]:
        """The labels along each axis of a histogram; none for an axis without any."""
        with reading(f"{self.name}:{path}"):
            return [axis.labels for axis in self.histograms.axes(self.stored(path))]

    def axis_titles(self, path: str) -> list[str]:
        """The title of each axis of a histogram."""
        with reading(f"{self.name}:{path}"):
            return [axis.title for axis in self.histograms.axes(self.stored(path))]

    def points(self, path: str) -> dict[str, list[float]]:
        """A TGraph with errors, as the columns of a table of points. Errors in x that are 0 are left out."""
        where, kind = f"{self.name}:{path}", self.class_of(path)
        if kind not in ("TGraphErrors", "TGraphAsymmErrors"):
            raise InputError(f"{where} is a {kind}", "points need a TGraphErrors or a TGraphAsymmErrors")
        sides = ("", "") if kind == "TGraphErrors" else ("low", "high")
        with reading(where):
            graph = self.stored(path)
            members = ["fX", "fY", *(f"fE{axis}{side}" for axis in "XY" for side in sides)]
            x, y, left, right, below, above = (np.asarray(_or_empty(graph[each]), float) for each in members)
        if not np.isfinite([x, y, left, right, below, above]).all():
            raise InputError("a point or an error is not a finite number", place=where)
        columns = {"x": x, "y": y}
        for name, low, high in [("err", below, above), *[("xerr", left, right)] * any(left + right)]:
            # A side of zero would allow no value there, so it takes the size of the other.
            low, high = np.where(low > 0, low, high), np.where(high > 0, high, low)
            columns |= {name: high} if (low == high).all() else {f"{name}_up": high, f"{name}_down": low}
        return {name: values.tolist() for name, values in columns.items()}

    def required_key(self, path: str) -> Key:
        if (key := self._key(path)) is None:
            raise InputError(f"no object {path!r}", f"the file holds {listed(self.classes)}", self.name)
        return key

    def _key(self, path: str) -> Key | None:
        folder, _, name = path.rstrip("/").rpartition("/")
        keys = self._directory(folder)
        if name not in keys and (numbered := _CYCLE.fullmatch(name)):
            return keys.get((numbered[1], int(numbered[2][:9])))
        return keys.get(name)

    def _directory(self, path: str) -> dict[str | tuple[str, int], Key]:
        if path not in self._directories:
            if not path.strip("/"):
                return self._directories[""]
            with reading(self.name):
                key = self._key(path)
                self._directories[path] = _by_name(
                    self.container.keys(key) if key and key.is_directory else []
                )
        return self._directories[path]

    def _walk(self, folder: str, seen: set[int]) -> dict[str, str]:
        found = {}
        for name, key in self._directory(folder).items():
            if not isinstance(name, str):
                continue
            path = f"{folder}/{name}" if folder else name
            if "/" in name or not name:
                found[path] = "unknown object"
            elif not key.is_directory:
                found[path] = key.kind
            elif key.position in seen:
                raise DamageError("a directory is listed twice")
            else:
                seen.add(key.position)
                found |= self._walk(path, seen)
        return found


def _by_name(keys: list[Key]) -> dict[str | tuple[str, int], Key]:
    found: dict[str | tuple[str, int], Key] = {}
    for key in keys:
        if (rival := found.get(key.name)) is None or key.cycle > rival.cycle:
            found[key.name] = key
        found[key.name, key.cycle] = key
    return found


def _or_empty(array: Any) -> Any:
    return () if array is None else array


def _not_a_histogram(what: str, kind: str) -> InputError:
    if kind.startswith("TProfile"):
        return InputError(f"{what}, which holds means, not counts", "it cannot be a template")
    if kind in TREE_CLASSES:
        return InputError(
            f"{what}, not a histogram",
            f"fill one from its events with {option('observable')} and {option('bins')}",
        )
    if kind.startswith("TGraph"):
        return InputError(f"{what}, which holds no counts", f"fit it with {option('background_shape')}")
    if kind == "RooWorkspace":
        return InputError(f"{what}, not a histogram", "name a RooDataHist in it, as in FILE:WORKSPACE:NAME")
    return InputError(f"{what}, not a histogram")
