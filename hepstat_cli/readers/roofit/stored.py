"""The RooWorkspace of a ROOT file as a graph. A node or a dataset is decoded when it is first asked for."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from hepstat_cli.errors import InputError, located
from hepstat_cli.readers.roofit.graph import (
    RooBinning,
    RooCategory,
    RooDataset,
    RooFitWorkspace,
    RooList,
    RooModelConfig,
    RooNode,
    RooVariable,
)
from hepstat_cli.readers.roofit.stored_data import Variables, collected, dataset_from
from hepstat_cli.readers.root.buffer import Stored
from hepstat_cli.readers.root.container import DamageError, reading
from hepstat_cli.readers.root.histograms import HISTOGRAM_CLASS
from hepstat_cli.readers.root.objects import RootFile

DATASET_CLASSES = ("RooDataSet", "RooDataHist")

# What old releases wrote for an open end of a range.
_OLD_INFINITY = 1e30
# The members of RooAbsArg, RooAbsReal and RooAbsPdf that are bookkeeping, or fields of a node.
_BOOKKEEPING = frozenset(
    """@id @name @title _serverList _clientList _clientListShape _clientListValue _proxyList _cacheList
    _boolAttrib _stringAttrib _valueDirty _shapeDirty _operMode _fast _eocache _plotMin _plotMax _plotBins
    _label _specIntegratorConfig _rawValue _normMgr _errorCount _traceCount _negCount _selectComp
    _minDimNormValueCache _valueCacheIntOrder""".split()  # noqa: SIM905
)
# How many objects deep a member is followed, if they are neither nodes nor data.
_DEPTH = 4

T = TypeVar("T")


def workspace_paths(root: RootFile) -> list[str]:
    return [path for path, kind in root.classes.items() if kind == "RooWorkspace"]


def read_workspace(root: RootFile, path: str) -> RooFitWorkspace:
    place = f"{root.name}:{path}"
    if (kind := root.class_of(path)) not in (None, "RooWorkspace"):
        raise InputError(f"{place} is a {kind}, not a RooWorkspace")
    with reading(place):
        stored, graph = root.stored(path), _Graph(root, place)
        sets = {
            name: tuple(each.name for each in collected(held))
            for name, held in (stored["_namedSets"].items if stored.get("_namedSets") else {}).items()
        }
        datasets, snapshots, wrapped = (
            _listed(stored, name) for name in ("_dataList", "_snapshots", "_genObjects")
        )
        others = [
            one for each in wrapped for one in (collected(each) if each.kind == "RooTObjWrap" else [each])
        ]
        configs = [each for each in others if each.is_a("RooStats::ModelConfig")]
        return RooFitWorkspace(
            stored.name,
            place,
            nodes=_Decoded(
                {each.name: each for each in collected(stored["_allOwnedNodes"])}, graph.node, graph
            ),
            datasets=_Decoded({each.name: each for each in datasets}, graph.dataset, graph),
            configs={each.name: _config(each, sets) for each in configs},
            snapshots=_Decoded({each["_name"]: each for each in snapshots}, graph.snapshot, graph),
            sets=sets,
            others={_name_of(w): _unwrapped(w).kind for w in wrapped if _unwrapped(w) not in configs},
            title=stored["@title"],
        )


def read_dataset(root: RootFile, path: str) -> RooDataset:
    """A RooDataSet or a RooDataHist that has a key of its own."""
    place = f"{root.name}:{path}"
    if (kind := root.class_of(path)) not in (None, *DATASET_CLASSES):
        raise InputError(f"{place} is a {kind}, not a RooDataSet or a RooDataHist")
    with reading(place):
        stored, graph = root.stored(path), _Graph(root, place)
    return graph.completed(graph.dataset, stored)


def _listed(stored: Stored, member: str) -> list[Stored]:
    return list(stored[member].items) if stored.get(member) else []


def _unwrapped(stored: Stored) -> Stored:
    return next(iter(collected(stored)), stored) if stored.kind == "RooTObjWrap" else stored


def _name_of(stored: Stored) -> str:
    return str(stored.get("@name", ""))


def _config(stored: Stored, sets: dict[str, tuple[str, ...]]) -> RooModelConfig:
    def named(member: str) -> tuple[str, ...]:
        return sets.get(stored.get(member, ""), ())

    return RooModelConfig(
        stored.name,
        pdf=stored["fPdfName"] or None,
        pois=named("fPOIName"),
        observables=named("fObservablesName"),
        nuisance_parameters=named("fNuisParamsName"),
        global_observables=named("fGlobalObsName"),
        conditional_observables=named("fConditionalObsName"),
        external_constraints=named("fExtConstraintsName"),
        prior=stored.get("fPriorPdfName") or None,
        snapshot=stored.get("fSnapshotName") or None,
    )


class _Graph:
    """Makes each node once. New nodes queue for their members, so no call nests as the graph does."""

    def __init__(self, root: RootFile, place: str) -> None:
        self._root, self._place = root, place
        self._made: dict[Stored, Any] = {}
        self._waiting: list[tuple[RooNode, Stored]] = []
        self._met_proxy = False

    def completed(self, make: Callable[[Stored], T], stored: Stored) -> T:
        """What `make` gives, with all the nodes that it leads to."""
        whole = len(self._made)
        try:
            with located(self._place), reading(self._place):
                found = make(stored)
                while self._waiting:
                    self._fill(*self._waiting.pop())
                return found
        except InputError:
            # What is half made must not be found by a later call.
            self._made, self._waiting = dict(islice(self._made.items(), whole)), []
            raise

    def node(self, stored: Stored) -> RooNode:
        if stored in self._made:
            found = self._made[stored]
            if not isinstance(found, RooNode):
                raise DamageError(f"a {stored.kind[:50]} stands where a node must")
            return found
        is_variable = stored.is_a("RooRealVar") or stored.is_a("RooConstVar")
        make = RooVariable if is_variable else RooCategory if stored.is_a("RooCategory") else RooNode
        self._made[stored] = node = make(
            stored.name,
            stored.kind,
            bases=stored.bases,
            title=stored["@title"],
            flags=frozenset(stored["_boolAttrib"].items),
            attributes=dict(stored["_stringAttrib"].items),
        )
        if isinstance(node, RooVariable):
            self._fill_variable(node, stored)
        elif isinstance(node, RooCategory):
            _fill_category(node, stored)
        else:
            self._waiting.append((node, stored))
        return node

    def dataset(self, stored: Stored) -> RooDataset:
        if stored not in self._made:
            self._made[stored] = dataset_from(stored, self._root, self.node)
        found = self._made[stored]
        if not isinstance(found, RooDataset):
            raise DamageError(f"a {stored.kind[:50]} stands where a dataset must")
        return found

    def snapshot(self, stored: Stored) -> Variables:
        clones = map(self.node, collected(stored))
        return {each.name: each for each in clones if isinstance(each, RooVariable | RooCategory)}

    def _fill_variable(self, variable: RooVariable, stored: Stored) -> None:
        variable.value, variable.unit = float(stored["_value"]), str(stored["_unit"])
        variable.is_constant = "Constant" in variable.flags or not stored.is_a("RooRealVar")
        if not stored.is_a("RooRealVar"):
            return
        variable.error = stored["_error"] if stored["_error"] > 0 else None
        variable.binning = self._binning(stored["_binning"])
        named = stored["@shared"]["_altBinning"].items if stored.get("@shared") else {}
        pairs = named.items() if isinstance(named, dict) else ((each.name, each) for each in named)
        variable.ranges = {name: self._binning(each) for name, each in pairs if each is not None}

    def _binning(self, stored: Stored) -> RooBinning:
        if stored.kind == "RooParamBinning":
            low, high = collected(stored.get("_lp")) or (stored["_xlo"], stored["_xhi"])
            return RooBinning(count=stored["_nbins"], ends=(self.node(low), self.node(high)))
        ends = stored["_range"] if stored.kind == "RooRangeBinning" else (stored["_xlo"], stored["_xhi"])
        low, high = (math.copysign(math.inf, e) if abs(e) >= _OLD_INFINITY else float(e) for e in ends)
        if math.isnan(low) or math.isnan(high):
            raise DamageError("the end of a range is not a number")
        if stored.kind != "RooBinning":
            return RooBinning(low, high, int(stored.get("_nbins", 1)))
        # Boundaries outside the range are kept, but bound no bin.
        inside = sorted({float(each) for each in stored["_boundaries"].items if low < each < high})
        return RooBinning(low, high, len(inside) + 1, (low, *inside, high))

    def _fill(self, node: RooNode, stored: Stored) -> None:
        non_servers = []
        for name, value in stored.members.items():
            if name in _BOOKKEEPING:
                continue
            self._met_proxy = False
            if name == "_pdfProxyList":
                node.members[name] = {each.name: self._value(each, _DEPTH) for each in value.items}
            else:
                node.members[name] = self._value(value, _DEPTH)
            # A resolution model's basis is the one server that is held without a proxy.
            if isinstance(value, Stored | list) and not self._met_proxy and name != "_basis":
                non_servers.append(name)
        node.non_servers = frozenset(non_servers)

    def _value(self, value: Any, depth: int) -> Any:
        if isinstance(value, np.ndarray):
            return value.astype(float if value.dtype.kind == "f" else value.dtype.newbyteorder("="))
        if isinstance(value, list):
            return [self._value(each, depth) for each in value]
        if isinstance(value, dict):
            return {key: self._value(each, depth) for key, each in value.items()}
        if not isinstance(value, Stored):
            return value
        if value.is_a("RooAbsArg"):
            return self.node(value)
        if value.is_a("RooAbsData"):
            return self.dataset(value)
        self._met_proxy |= value.is_a("RooAbsProxy")
        if value.is_a("RooArgProxy"):
            return value["_arg"] and self.node(value["_arg"])
        if value not in self._made:
            # An object that leads back to itself finds this.
            self._made[value] = {"@class": value.kind}
            self._made[value] = self._object(value, depth)
        return self._made[value]

    def _object(self, stored: Stored, depth: int) -> Any:
        kind = stored.kind
        if stored.is_a("RooAbsCollection"):
            return RooList(map(self.node, collected(stored)), stored["_name"])
        if kind in ("RooUniformBinning", "RooBinning", "RooRangeBinning", "RooParamBinning"):
            return self._binning(stored)
        if HISTOGRAM_CLASS.fullmatch(kind):
            return self._root.histograms.read(stored, f"{self._place}: {stored.name}")
        if not depth or kind == "RooWorkspace" or stored.is_a("RooAbsCache"):
            return {"@class": kind}
        try:
            members = stored.members
        except DamageError:
            if kind.startswith(("vector<", "TMatrixT", "TVectorT", "TList")):
                raise
            # Its class has a streamer of its own. What needs its members is refused by its own class.
            return {"@class": kind}
        if kind.startswith(("TMatrixT<", "TMatrixTSym<", "TVectorT<")):
            values = np.array(() if members["fElements"] is None else members["fElements"], float)
            return values if "fNcols" not in members else values.reshape(members["fNrows"], members["fNcols"])
        if "@items" in members:
            return self._value(members["@items"], depth - 1)
        if kind in ("TNamed", "TObjString"):
            return stored.name
        return {"@class": kind} | self._value(members, depth - 1)


def _fill_category(category: RooCategory, stored: Stored) -> None:
    category.is_constant = "Constant" in category.flags
    if "_types" in stored.members:
        category.states = {
            _label(each): each["_value"] for each in stored["_types"].items if each is not None
        }
        category.index = stored["_value"]["_value"]
    else:
        indices, order = stored["_stateNames"].items, stored["_insertionOrder"].items
        labels = order if len(order) == len(indices) else indices
        category.states, category.index = (
            {each: int(indices[each]) for each in labels},
            stored["_currentIndex"],
        )
    if ranges := stored.get("_rangesPointerForIO"):
        category.ranges = {name: tuple(map(int, each)) for name, each in dict(ranges.items).items()}
    elif shared := stored.get("@shared"):
        lists = shared["_altRanges"].items
        category.ranges = {each.name: tuple(one["_value"] for one in each.items) for each in lists}


def _label(state: Stored) -> str:
    return str(state["_label"].tobytes().partition(b"\0")[0].decode(errors="replace"))


class _Decoded(Mapping[str, T], Generic[T]):
    """Stored objects by name, each made into its part of the graph when it is asked for."""

    def __init__(self, stored: dict[str, Stored], make: Callable[[Stored], T], graph: _Graph) -> None:
        self._stored, self._make, self._graph = stored, make, graph
        self._made: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._made:
            self._made[name] = self._graph.completed(self._make, self._stored[name])
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)
