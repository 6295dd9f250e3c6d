"""A RooFit workspace in memory: the graph that a ROOT file or HS3 JSON describes, before any translation.

Nodes compare and hash by identity. Nothing here reads a file or evaluates anything.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.numerics.arrays import Array

_MOST_BINS = 10_000_000
_CONTAINERS = (list, tuple, dict)


@dataclass(eq=False, repr=False)
class RooNode:
    """A RooAbsArg: a pdf, a function, a variable or a category.

    `members` go by the names in RooFit's headers, those of base classes included. A RooGaussian has `x`,
    `mean` and `sigma`; a RooAddPdf has `_pdfList` and `_coefList`. A member is one of:

    - a node or `None`, for a single proxy or a pointer;
    - a `RooList` of nodes, for a list or set proxy, a RooArgList or a RooArgSet;
    - a number, a bool or a string; a NumPy array, for a vector, an array or a matrix of numbers;
    - a list or a dict of any of these, for other containers. RooSimultaneous's `_pdfProxyList` is a dict
      from the label of a state to its pdf;
    - a `RooDataset`, as in RooHistFunc's `_dataHist`; a `RooBinning`; a `Histogram`, for a TH1;
    - a dict of members with the class under `"@class"`, for any other object.

    A member that an old version of a class lacks is absent, so read such members with `members.get`.
    """

    name: str
    # The class, with its namespace: `RooGaussian`, `RooStats::HistFactory::FlexibleInterpVar`.
    kind: str
    members: dict[str, Any] = field(default_factory=dict)
    # Every class that it derives from, nearest first. A pdf has `RooAbsPdf` among them.
    bases: tuple[str, ...] = ()
    title: str = ""
    # RooFit's boolean attributes that are set, such as `BinnedLikelihood`, and its string attributes.
    flags: frozenset[str] = frozenset()
    attributes: dict[str, str] = field(default_factory=dict)
    # The members that name nodes without depending on them, such as RooProdPdf's `_pdfNSetList`.
    non_servers: frozenset[str] = frozenset()
    _servers: tuple[dict[str, Any] | None, int, tuple["RooNode", ...]] = (None, 0, ())

    def __repr__(self) -> str:
        return f"{self.kind} {self.name!r}"

    def is_a(self, *kinds: str) -> bool:
        """Whether it is of one of these classes, or derives from one."""
        return self.kind in kinds or not set(kinds).isdisjoint(self.bases)

    @property
    def is_pdf(self) -> bool:
        return "RooAbsPdf" in self.bases

    def servers(self) -> tuple["RooNode", ...]:
        """The nodes that it depends on directly, each once, in the order of its members."""
        # Every walk asks, so the answer is kept for as long as no reader adds or replaces members.
        members, count, found = self._servers
        if members is not self.members or count != len(members):
            values = [value for name, value in self.members.items() if name not in self.non_servers]
            found = tuple(_nodes_in(values, {}))
            self._servers = self.members, len(self.members), found
        return found


class RooList(list[RooNode]):
    """A collection of nodes. Its name matters in `_pdfNSetList`, where `cset` lists conditioning ones."""

    def __init__(self, nodes: Iterable[RooNode] = (), name: str = "") -> None:
        super().__init__(nodes)
        self.name = name


@dataclass(frozen=True)
class RooBinning:
    """A range, infinite where it is open, and its bins."""

    low: float = -math.inf
    high: float = math.inf
    count: int = 100
    # All `count + 1` edges, unless the bins are uniform.
    boundaries: tuple[float, ...] | None = None
    # The functions that give the ends of a RooParamBinning; `low` and `high` are then infinite.
    ends: tuple[RooNode, RooNode] | None = None

    def edges(self) -> Array:
        if self.boundaries is not None:
            return np.array(self.boundaries)
        if not 0 < self.count <= _MOST_BINS:
            raise InputError(f"a variable has {self.count} bins, and the limit is {_MOST_BINS:,}")
        return np.linspace(self.low, self.high, self.count + 1)


@lru_cache(maxsize=8)
def bin_centres(axes: tuple[RooBinning | tuple[int, ...], ...]) -> tuple[Array, ...]:
    """The columns of a RooDataHist, from binnings and the indices of categories. Templates share them."""
    edges = [each.edges() if isinstance(each, RooBinning) else None for each in axes]
    centres = (
        np.array(a, float) if e is None else (e[:-1] + e[1:]) / 2 for a, e in zip(axes, edges, strict=True)
    )
    return tuple(each.ravel() for each in np.meshgrid(*centres, indexing="ij"))


@dataclass(eq=False, repr=False)
class RooVariable(RooNode):
    """A RooRealVar, or a RooConstVar, which is constant and has no limits."""

    kind: str = "RooRealVar"
    value: float = 0.0
    error: float | None = None
    is_constant: bool = False
    binning: RooBinning = RooBinning()
    # Named ranges and named binnings, such as `cache`: RooFit keeps both as binnings.
    ranges: dict[str, RooBinning] = field(default_factory=dict)
    unit: str = ""

    @property
    def low(self) -> float:
        return self.binning.low

    @property
    def high(self) -> float:
        return self.binning.high


@dataclass(eq=False, repr=False)
class RooCategory(RooNode):
    """A discrete variable. A category that is a function of others is a plain node."""

    kind: str = "RooCategory"
    # The index of each label, in the order in which they were defined.
    states: dict[str, int] = field(default_factory=dict)
    index: int = 0
    is_constant: bool = False
    # The indices in each named range.
    ranges: dict[str, tuple[int, ...]] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class RooDataset:
    """A RooDataSet, with a row for each event, or a RooDataHist, with a row for each bin.

    A RooDataHist's rows hold the centres of the bins of its own `variables`, the last of them running
    fastest, so `weights.reshape(shape)` is the histogram.
    """

    name: str
    # Its own clones, with their own ranges and bins: match them to a workspace's by name. The weight is
    # not among them.
    variables: dict[str, RooVariable | RooCategory]
    # One for each variable. A category's holds its indices.
    columns: dict[str, Array]
    # `None` if every row counts once.
    weights: Array | None = None
    # Each row's sum of squared weights, if it is stored.
    sumw2: Array | None = None
    is_binned: bool = False
    title: str = ""
    # The values of the global observables, if the dataset carries its own.
    global_observables: dict[str, float] = field(default_factory=dict)
    # HS3 has a dataset for each state of the category. This one's other columns then hold NaN.
    by_state: dict[str, "RooDataset"] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @property
    def kind(self) -> str:
        return "RooDataHist" if self.is_binned else "RooDataSet"

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), () if self.weights is None else self.weights))

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.rows if self.weights is None else self.weights.sum())

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins or states of each variable."""
        return tuple(
            len(each.states) if isinstance(each, RooCategory) else each.binning.count
            for each in self.variables.values()
        )


@dataclass
class RooModelConfig:
    """A RooStats::ModelConfig, with its named sets looked up. It holds names, not nodes."""

    name: str
    pdf: str | None = None
    pois: tuple[str, ...] = ()
    observables: tuple[str, ...] = ()
    nuisance_parameters: tuple[str, ...] = ()
    global_observables: tuple[str, ...] = ()
    conditional_observables: tuple[str, ...] = ()
    # Pdfs that multiply the likelihood without being factors of `pdf`.
    external_constraints: tuple[str, ...] = ()
    prior: str | None = None
    # The key of its hypothesis in the workspace's `snapshots`.
    snapshot: str | None = None
    # The dataset that an HS3 analysis names.
    data: str | None = None


@dataclass(eq=False, repr=False)
class RooFitWorkspace:
    """A RooWorkspace. The mappings of one from a file decode an entry when it is first asked for."""

    name: str
    # Where it is, for messages: `model.root:w`.
    place: str = ""
    nodes: Mapping[str, RooNode] = field(default_factory=dict)
    datasets: Mapping[str, RooDataset] = field(default_factory=dict)
    configs: Mapping[str, RooModelConfig] = field(default_factory=dict)
    # Each holds clones by name, with their saved values and constancy.
    snapshots: Mapping[str, Mapping[str, RooVariable | RooCategory]] = field(default_factory=dict)
    sets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The class of each other object that was imported, such as a RooFitResult or a TH1.
    others: Mapping[str, str] = field(default_factory=dict)
    title: str = ""

    def top_pdfs(self) -> list[RooNode]:
        """The pdfs that no other pdf uses."""
        pdfs = [node for node in self.nodes.values() if node.is_pdf]
        used = set(in_dependency_order((each for pdf in pdfs for each in pdf.servers()), self.place))
        return [pdf for pdf in pdfs if pdf not in used]


def constant(value: float) -> RooVariable:
    """A number as a node."""
    return RooVariable(
        repr(value), "RooConstVar", {}, ("RooAbsReal", "RooAbsArg"), value=value, is_constant=True
    )


def in_dependency_order(tops: Iterable[RooNode], place: str = "") -> list[RooNode]:
    """`tops` and all that they depend on, each once and after its servers. A cycle is refused."""
    done: dict[RooNode, None] = {}
    # The nodes being visited, outermost first, each with the servers that its client has yet to visit.
    path: dict[RooNode, Iterator[RooNode]] = {}
    waiting = iter(tops)
    while True:
        for node in waiting:
            if node in done:
                continue
            if node in path:
                through = "" if (client := next(reversed(path))) is node else f", through {client!r}"
                raise InputError(f"{node!r} depends on itself{through}", "the workspace is damaged", place)
            if servers := node.servers():
                path[node], waiting = waiting, iter(servers)
                break
            done[node] = None
        else:
            if not path:
                return list(done)
            node, waiting = path.popitem()
            done[node] = None


def _nodes_in(members: Iterable[Any], found: dict[RooNode, None]) -> dict[RooNode, None]:
    for value in members:
        if isinstance(value, RooNode):
            found[value] = None
        elif isinstance(value, _CONTAINERS):
            _nodes_in(value.values() if isinstance(value, dict) else value, found)
    return found
