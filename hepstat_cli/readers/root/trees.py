"""The branches of a TTree or an RNTuple."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.readers.root.container import reading
from hepstat_cli.readers.root.objects import TREE_CLASSES, RootFile
from hepstat_cli.syntax.jagged import as_type

# Events and unpacked bytes read at once, unless the file's own baskets are larger.
CHUNK = 500_000
_CHUNK_BYTES = 2**25
_EXACT = 2**53


class EventTree:
    """A tree of a file. Its methods are those of `EventColumns`."""

    def __init__(self, file: RootFile, path: str) -> None:
        self._file, self.where = file, f"{file.name}:{path}"
        kind = self._file.class_of(path)
        if kind is not None and kind not in TREE_CLASSES:
            raise InputError(f"{self.where} is a {kind}, but {option('observable')} needs a tree of events")
        self._tree = self._file.tree(path)
        self._is_ntuple = kind == "ROOT::RNTuple"
        with reading(self.where):
            self._names: list[str] = self._tree.keys()
            # The events that `chunks` gives. A caller can narrow them, to share the work.
            self.events = range(int(self._tree.num_entries))
            self.weight = 1.0 if self._is_ntuple else float(self._tree.member("fWeight"))
            self.aliases: dict[str, str] = {} if self._is_ntuple else dict(self._tree.aliases)
        # A member of a split object goes by its full name, or by its own if no other has that.
        self._paths: dict[str, list[str]] = {}
        for each in self._names:
            self._paths.setdefault(each.rpartition("/")[2], []).append(each)
        self._paths |= {alias: [each] for each in self._names for alias in (_dotted(each), each)}

    def _branch(self, name: str) -> tuple[Any, str | None] | None:
        """The branch, and the leaf within it if the name is `branch.leaf`."""
        front, _, leaf = name.rpartition(".")
        paths = self._paths.get(name) or self._paths.get(front)
        if not paths:
            return None
        if len(paths) > 1:
            raise InputError(f"{name!r} could be any of {listed(map(_dotted, paths))}", place=self.where)
        with reading(self.where):
            branch = self._tree[paths[0]]
            if name in self._paths:
                return branch, None
            leaves = getattr(self._numpy_type(branch), "names", None)
        return (branch, leaf) if leaf in (leaves or ()) else None

    def _numpy_type(self, branch: Any) -> Any:
        """The type of a branch with a fixed size in each event, or `None`."""
        return None if self._is_ntuple else getattr(branch.interpretation, "from_dtype", None)

    def has(self, name: str) -> bool:
        return self._branch(name) is not None

    def names(self) -> list[str]:
        return [*map(_dotted, self._names), *self.aliases]

    def chunks(self, numbers: Collection[str], texts: Collection[str]) -> Iterator[tuple[int, Any]]:
        branches = {name: found for name in (*numbers, *texts) if (found := self._branch(name))}
        with reading(self.where):
            ends = self._chunk_ends([branch for branch, _ in branches.values()])
        for start, stop in pairwise(ends):
            chunk = {}
            for name, (branch, leaf) in branches.items():
                with reading(f"{self.where}: branch {name!r}"):
                    # Where NumPy can hold the branch, awkward need not be imported.
                    library = "np" if getattr(self._numpy_type(branch), "shape", None) == () else "ak"
                    values = branch.array(entry_start=start, entry_stop=stop, library=library)
                    values = values if leaf is None else values[leaf]
                    chunk[name] = self._checked_values(name, values, name in texts)
                if len(chunk[name]) != stop - start:
                    raise InputError(f"branch {name!r} lacks some of the tree's events", place=self.where)
            yield stop - start, chunk

    def whole_branches(self, rows: Index, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
        """Some `rows` of the wanted branches in their own types: NumPy's arrays, or awkward's for lists."""
        import awkward as ak

        found, parents = {}, {path.rpartition("/")[0] for path in self._names}
        if self._is_ntuple:
            parents |= {path.rpartition(".")[0] for path in self._names}
        for path in (each for each in self._names if each not in parents and is_wanted(_dotted(each))):
            with reading(f"{self.where}: branch {path!r}"):
                whole = self._tree[path].array(library="ak")[rows]
            parts = {f"{_dotted(path)}.{leaf}": whole[leaf] for leaf in whole.fields}
            for name, values in (parts or {_dotted(path): whole}).items():
                kind = str(values.type.content)
                if kind == "string":
                    found[name] = np.array(values.tolist(), dtype=object)
                elif re.fullmatch(r"(var \* |(\d+ \* )*)(bool|u?int\d+|float\d+)", kind):
                    found[name] = ak.to_packed(values) if kind.startswith("var") else values.to_numpy()
                else:
                    cause = f"branch {name!r} holds {kind[:60]}, which cannot be copied"
                    raise InputError(cause, f"leave it out with {option('ignore')}", self.where)
        return found

    def _chunk_ends(self, branches: list[Any]) -> list[int]:
        """Chunks end where the largest baskets do, so that those are unpacked once."""
        count = int(self._tree.num_entries)
        if self._is_ntuple:
            size = 8 * count * len(branches)
            offsets = [int(cluster.num_first_entry) for cluster in self._tree.cluster_summaries]
        else:
            size = sum(int(branch.uncompressed_bytes) for branch in branches)
            baskets = [branch.entry_offsets for branch in branches if branch.num_baskets]
            offsets = list(min(baskets, key=len, default=range(0, count, CHUNK)))
        ends, least = [self.events.start], max(min(CHUNK, _CHUNK_BYTES * count // max(size, 1)), 1)
        for offset in offsets:
            if ends[-1] + least <= offset < self.events.stop:
                ends.append(int(offset))
        return [*ends, self.events.stop] if self.events else []

    def _checked_values(self, name: str, values: Any, is_text: bool) -> Any:
        if isinstance(values, np.ndarray):
            kind = values.dtype.name
        else:
            import awkward as ak

            kind = str(values.type).rpartition("* ")[2]
            # A list of fixed length must pair with events as any other list does.
            values = ak.from_regular(values, axis=None)
            if kind.startswith("?"):
                values, kind = ak.fill_none(values, np.nan), "float64"
        if is_text != (kind == "string") or not kind.startswith(("string", "bool", "int", "uint", "float")):
            wanted = "text to compare" if is_text else "numbers"
            raise InputError(f"branch {name!r} holds {kind[:60]}, not {wanted}", place=self.where)
        if is_text:
            return values
        numbers = as_type(values, float)
        if kind.endswith("int64") and np.any(np.absolute(numbers) > _EXACT):
            raise InputError(f"branch {name!r} has whole numbers above the limit of 2^53", place=self.where)
        return numbers


def _dotted(path: str) -> str:
    """`mu/p/p.x` as ROOT's formulas write it, `mu.p.x`: a member's name can repeat that of its parent."""
    parts = [part.rstrip(".") for part in path.split("/")]
    return ".".join(part for part, inner in pairwise([*parts, ""]) if not inner.startswith(f"{part}."))
