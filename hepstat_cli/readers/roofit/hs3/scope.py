"""What the names in an HS3 file stand for, with the variables that its domains, points and axes describe."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.roofit.graph import (
    RooBinning,
    RooCategory,
    RooDataset,
    RooList,
    RooNode,
    RooVariable,
    bin_centres,
    constant,
)
from hepstat_cli.readers.roofit.hs3.entry import Hs3Entry
from hepstat_cli.syntax.quantities import to_number

# Above any histogram that a JSON file holds.
MOST_BINS = 10_000_000
# From here on, RooFit takes a bound to be absent.
_UNBOUNDED = 1e30


class Hs3Scope:
    """The nodes of a file, by name. `definitions` are its distributions and functions."""

    def __init__(self, definitions: dict[str, Hs3Entry], is_by_root: bool, is_old: bool) -> None:
        self.definitions = definitions
        # ROOT departs from the standard here and there, and version 0.3 changed what a missing key means.
        self.is_by_root, self.is_old = is_by_root, is_old
        self.nodes: dict[str, RooNode] = {}
        # The variables that a parameter point gives a value, and those that it says are not constant.
        self.valued: set[str] = set()
        self.floated: set[str] = set()
        # The parameters of modifiers that have their default start.
        self.started: set[str] = set()
        # What the likelihoods' other distributions depend on, and the constraints that modifiers imply.
        self.in_auxiliary: set[str] = set()
        self.implied: dict[RooNode, RooNode] = {}

    def variable(self, entry: Hs3Entry) -> RooVariable:
        """The variable that an axis or a parameter names, which is new if it must be."""
        if entry.name in self.definitions:
            raise entry.fault(f"{self.definitions[entry.name].path} has the name {entry.name!r} too")
        found = self.nodes.setdefault(entry.name, RooVariable(entry.name))
        assert isinstance(found, RooVariable)
        return found

    def set_range(self, axis: Hs3Entry) -> RooVariable:
        """Give a variable what an axis says of its range and its bins."""
        variable = self.variable(axis)
        variable.binning = binning_of(axis, variable.binning)
        if variable.name not in self.valued:
            ends = variable.low, variable.high
            variable.value = sum(ends) / 2 if math.isfinite(sum(ends)) else min(max(0.0, ends[0]), ends[1])
        return variable

    def set_value(self, parameter: Hs3Entry) -> None:
        """Give a variable its value in a parameter point."""
        variable = self.variable(parameter)
        if "value" in parameter:
            variable.value = parameter["value"].number()
            self.valued.add(variable.name)
        variable.is_constant = parameter.get("const", False).flag()
        if "const" in parameter and not variable.is_constant:
            self.floated.add(variable.name)

    def node(self, reference: Hs3Entry) -> RooNode:
        """What a name or a number stands for."""
        if not isinstance(reference.value, str):
            return constant(reference.number())
        if reference.value in self.nodes:
            return self.nodes[reference.value]
        # ROOT writes some numbers as strings.
        if (number := to_number(reference.value)) is not None and math.isfinite(number):
            return constant(number)
        advice = "a parameter needs a value in parameter_points, or a range in domains"
        raise reference.fault(f"nothing is called {reference.value!r}", advice)

    def pdf(self, reference: Hs3Entry) -> RooNode:
        """The distribution of a name."""
        if not (found := self.nodes.get(reference.text())) or not found.is_pdf:
            raise reference.fault(f"no distribution is called {reference.value!r}")
        return found

    def add(self, name: str, kind: str, is_pdf: bool = False, /, **members: Any) -> RooNode:
        """A node that the file only implies, under a name that is still free."""
        node = RooNode(self.free_name(name), kind, members, bases_of(is_pdf))
        return self.nodes.setdefault(node.name, node)

    def free_name(self, name: str) -> str:
        """The name, lengthened until nothing has it."""
        while name in self.nodes:
            name += "_"
        return name

    def histogram(self, name: str, axes: list[Hs3Entry], contents: Hs3Entry) -> RooDataset:
        """Binned contents, whose last axis runs fastest."""
        for axis in axes:
            if "nbins" not in axis and "edges" not in axis:
                raise axis.fault("a binned axis needs 'nbins' or 'edges'")
        clones = [replace(self.variable(axis), binning=binning_of(axis, RooBinning())) for axis in axes]
        if not clones or len({each.name for each in clones}) < len(clones):
            raise contents.fault("a histogram needs axes, with a name of its own for each")
        weights = contents.numbers(math.prod(each.binning.count for each in clones))
        return binned(name, clones, weights)


def binned(name: str, variables: list[RooVariable], weights: Array) -> RooDataset:
    """A RooDataHist."""
    by_name: dict[str, RooVariable | RooCategory] = {each.name: each for each in variables}
    columns = bin_centres(tuple(each.binning for each in variables))
    return RooDataset(name, by_name, dict(zip(by_name, columns, strict=True)), weights, is_binned=True)


def histogram_members(data: RooDataset, observables: RooList, member: str) -> dict[str, Any]:
    """The members of a RooHistFunc or a RooHistPdf, which differ in the `member` for their observables."""
    return {"_dataHist": data, member: observables, "_intOrder": 0}


def product_members(factors: list[RooNode]) -> dict[str, Any]:
    """The members of a RooProdPdf without conditions."""
    return {"_pdfList": RooList(factors), "_pdfNSetList": [RooList(name="nset") for _ in factors]}


def binning_of(axis: Hs3Entry, before: RooBinning) -> RooBinning:
    """The range and the bins of an axis. What it leaves out stays as it was."""
    if "edges" in axis:
        edges = axis["edges"].numbers()
        if len(edges) < 2 or (np.diff(edges) <= 0).any():
            raise axis["edges"].fault("there must be two or more edges, in rising order")
        return RooBinning(float(edges[0]), float(edges[-1]), len(edges) - 1, tuple(edges.tolist()))
    low, high = _end(axis, "min", before.low), _end(axis, "max", before.high)
    if low > high:
        raise axis.fault(f"its min, {low:g}, is above its max, {high:g}")
    if "nbins" not in axis:
        return before if (low, high) == (before.low, before.high) else RooBinning(low, high, before.count)
    if not 0 < high - low < math.inf:
        raise axis.fault("'nbins' needs a finite 'min', and a 'max' above it")
    return RooBinning(low, high, axis["nbins"].whole(1, MOST_BINS))


def _end(axis: Hs3Entry, key: str, default: float) -> float:
    value = axis[key].number() if key in axis else default
    return value if abs(value) < _UNBOUNDED else math.copysign(math.inf, value)


def bases_of(is_pdf: bool) -> tuple[str, ...]:
    """The base classes of a pdf or a function."""
    return ("RooAbsPdf",) * is_pdf + ("RooAbsReal", "RooAbsArg")
