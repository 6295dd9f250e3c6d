"""The bins of a channel of templates, and what each function of its observables is in them."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.templates.validate import MAX_BINS
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.readers.roofit.graph import (
    RooBinning,
    RooDataset,
    RooList,
    RooNode,
    RooVariable,
    constant,
    in_dependency_order,
)
from hepstat_cli.readers.roofit.interpolation import PIECEWISE, Variation, codes_of, interpolated
from hepstat_cli.syntax.formula import Formula

# Each bin of a function without a modifier of its own is a formula, and a column of the Jacobian.
MOST_FORMULA_BINS = 1000
# Edges that differ by less than this share of a bin, as those of single precision do, are one.
_SAME_EDGE = 1e-4
# The observables of a histogram, each with the bins that it has there.
_Axes = tuple[tuple[str, RooBinning], ...]


def is_steps(node: RooNode) -> bool:
    """Whether a node is a histogram of numbers or of parameters."""
    return node.is_a("ParamHistFunc") or (node.is_a("RooHistFunc") and not node.members.get("_intOrder"))


class Bins:
    """The cells in which all histograms among `nodes` are constant, with the last observable fastest.

    `nodes` come after their servers. Without observables there is one cell, of volume 1.
    """

    def __init__(self, nodes: list[RooNode], observables: Collection[str]) -> None:
        found = [each for each in nodes if isinstance(each, RooVariable) and each.name in observables]
        self.variables = {each.name: each for each in reversed(found)}
        # The nodes that depend on an observable.
        self.varying: set[RooNode] = set(found)
        for node in nodes:
            if is_steps(node) or not self.varying.isdisjoint(node.servers()):
                self.varying.add(node)
        self._axes = {node: self._axes_of(node) for node in nodes if is_steps(node)}
        distinct = dict.fromkeys(axis for axes in self._axes.values() for axis in axes)
        names = dict.fromkeys([*(name for name, _ in distinct), *self.variables])
        self.edges = {name: self._edges(name, [b for own, b in distinct if own == name]) for name in names}
        self.shape = tuple(len(edges) - 1 for edges in self.edges.values())
        if (count := math.prod(self.shape)) > MAX_BINS:
            raise InputError(f"{count} bins are more than the limit of {MAX_BINS}")
        self.volumes: Array = reduce(np.multiply.outer, map(np.diff, self.edges.values()), np.ones(1)).ravel()
        centres = np.meshgrid(*((each[:-1] + each[1:]) / 2 for each in self.edges.values()), indexing="ij")
        self.centres = {name: each.ravel() for name, each in zip(self.edges, centres, strict=True)}
        self._places: dict[_Axes, list[Index]] = {}

    def counts(self, data: RooDataset) -> Array:
        """The sum of the weights in each bin. Rows outside the observables' ranges do not count."""
        if missing := [name for name in self.edges if name not in data.columns]:
            raise InputError(f"{data!r} lacks the observable {missing[0]!r}")
        for name, edges in self.edges.items() if data.is_binned else ():
            own = (
                variable.binning.edges()
                if isinstance(variable := data.variables[name], RooVariable)
                else edges
            )
            nearest = own[np.searchsorted((own[:-1] + own[1:]) / 2, edges)]
            if (np.abs(nearest - edges) > _SAME_EDGE * np.diff(edges).min()).any():
                raise InputError(f"the bins of {data!r} in {name!r} are not those of the templates")
        columns = np.array([data.columns[name] for name in self.edges]).T
        return np.histogramdd(columns, list(self.edges.values()), weights=data.weights)[0].ravel()

    def numbers(self, node: RooNode) -> Array | None:
        """A node's value in each bin, if it is a histogram, a bin width or a constant."""
        if isinstance(node, RooVariable):
            is_width = node.is_constant and node.name.startswith("binWidth")
            is_number = is_width or node.kind == "RooConstVar"
            return np.full(len(self.volumes), node.value) if is_number else None
        if node.is_a("RooHistFunc") and node in self._axes:
            data = node.members["_dataHist"]
            values: Array = data.weights.reshape(data.shape)[tuple(self._places_in(node))]
            return values
        if node.is_a("RooBinWidthFunction") and (template := node.members["_histFunc"]) in self._axes:
            axes = zip(self._axes[template], self._places_in(template), strict=True)
            volumes: Array = np.prod([np.diff(binning.edges())[at] for (_, binning), at in axes], axis=0)
            return 1 / volumes if node.members["_divideByBinWidth"] else volumes
        return None

    def functions(self, node: RooNode) -> list[RooNode]:
        """A node in each bin, as a function of parameters alone."""
        done: dict[RooNode, list[RooNode]] = {}
        for each in [node] if node.is_a("ParamHistFunc") else in_dependency_order([node]):
            if each in self.varying:
                done[each] = self._functions(each, done)
        return done[node]

    def templates(self, node: RooNode) -> tuple[Array, list[Array], list[Array]]:
        """The nominal, low and high histograms of a PiecewiseInterpolation."""
        members = node.members
        count = len(members["_paramSet"])
        if min(len(members["_lowSet"]), len(members["_highSet"])) < count:
            raise InputError("it has fewer variations than parameters", place=repr(node))
        found = []
        for each in (members["_nominal"], *members["_lowSet"][:count], *members["_highSet"][:count]):
            parts = each.members["_compRSet"] if each.is_a("RooProduct") else [each]
            factors = [values for values in map(self.numbers, parts) if values is not None]
            if not parts or len(factors) < len(parts):
                raise InputError(f"its template {each!r} is not a fixed histogram", place=repr(node))
            found.append(reduce(np.multiply, factors))
        return found[0], found[1 : count + 1], found[count + 1 :]

    def _functions(self, node: RooNode, done: dict[RooNode, list[RooNode]]) -> list[RooNode]:
        if node.is_a("ParamHistFunc"):
            # Its parameters have the first observable fastest.
            shape, parameters = [each.count for _, each in self._axes[node]], node.members["_paramSet"]
            if len(parameters) != math.prod(shape) or not self.varying.isdisjoint(parameters):
                raise InputError(
                    f"it needs one parameter for each of {math.prod(shape)} bins", place=repr(node)
                )
            return [parameters[k] for k in np.ravel_multi_index(self._places_in(node), shape, order="F")]
        if (count := len(self.volumes)) > MOST_FORMULA_BINS:
            cause = f"it needs a formula for each of {count} bins, and the limit is {MOST_FORMULA_BINS}"
            raise InputError(cause, place=repr(node))
        values = self.centres.get(node.name) if isinstance(node, RooVariable) else self.numbers(node)
        if values is not None:
            return list(map(constant, values.tolist()))
        names = [f"{node.name}_bin_{number}" for number in range(count)]
        if node.is_a(PIECEWISE):
            return self._interpolated(node, names)
        if node.is_pdf or node.is_a("RooHistFunc", "RooRealIntegral"):
            raise InputError(
                "it is not constant within the bins of the channel's templates", place=repr(node)
            )

        def in_bin(member: Any, number: int) -> Any:
            if isinstance(member, RooList):
                return RooList((in_bin(each, number) for each in member), member.name)
            return done[member][number] if isinstance(member, RooNode) and member in done else member

        members = node.members | _with_numbered_servers(node)
        return [
            replace(node, name=name, members={key: in_bin(each, number) for key, each in members.items()})
            for number, name in enumerate(names)
        ]

    def _interpolated(self, node: RooNode, names: list[str]) -> list[RooNode]:
        nominal, lows, highs = self.templates(node)
        parameters, is_floored = node.members["_paramSet"], bool(node.members.get("_positiveDefinite"))
        rows = list(zip(parameters, lows, highs, codes_of(node, len(parameters)), strict=True))
        found = []
        for k, name in enumerate(names):
            variations = [
                Variation(each, float(low[k]), float(high[k]), code) for each, low, high, code in rows
            ]
            found.append(interpolated(name, float(nominal[k]), variations, is_floored))
        return found

    def _places_in(self, node: RooNode) -> list[Index]:
        """Along each of a histogram's axes, which of its bins holds each of ours."""
        axes = self._axes[node]
        if axes not in self._places:
            self._places[axes] = [np.searchsorted(b.edges(), self.centres[name]) - 1 for name, b in axes]
            for at, (name, binning) in zip(self._places[axes], axes, strict=True):
                if at.min() < 0 or at.max() >= binning.count:
                    raise InputError(f"it does not cover the range of {name!r}", place=repr(node))
        return self._places[axes]

    def _axes_of(self, node: RooNode) -> _Axes:
        is_numbers = node.is_a("RooHistFunc")
        given = node.members.get("_depList" if is_numbers else "_dataVars") or [node.members.get("_dataVar")]
        for each in given:
            if not isinstance(each, RooVariable) or each.name not in self.variables:
                raise InputError(f"it is a histogram of {each!r}, which is no observable", place=repr(node))
        data = node.members.get("_dataHist" if is_numbers else "_dataSet")
        clones = data.variables if isinstance(data, RooDataset) else {}
        own = {name: each.binning for name, each in clones.items() if isinstance(each, RooVariable)}
        if not is_numbers:
            return tuple((each.name, own.get(each.name, each.binning)) for each in given)
        # The histogram keeps the names that the observables had when it was made.
        former = [each.name for each in node.members.get("_histObsList") or given]
        present = dict(zip(former, given, strict=False))
        if not isinstance(data, RooDataset) or data.weights is None or own.keys() != present.keys():
            raise InputError("its histogram is missing, or has other observables", place=repr(node))
        return tuple((present[name].name, binning) for name, binning in own.items())

    def _edges(self, name: str, binnings: list[RooBinning]) -> Array:
        variable = self.variables[name]
        every = np.unique(np.concatenate([each.edges() for each in binnings or [variable.binning]]))
        low, high = variable.low, variable.high
        if not (np.isfinite(every).all() and 0 < high - low < math.inf):
            raise InputError(f"the observable {name!r} needs a finite range")
        tolerance = _SAME_EDGE * min(np.diff(each.edges()).min() for each in binnings or [variable.binning])
        every = every[np.diff(every, prepend=-np.inf) > tolerance]
        ends = [next(iter(every[np.abs(every - end) <= tolerance]), end) for end in (low, high)]
        return np.concatenate([ends[:1], every[(every > ends[0]) & (every < ends[1])], ends[1:]])


def _with_numbered_servers(node: RooNode) -> dict[str, str]:
    """A formula with `@0` for the name of its first server, and so on, as those change from bin to bin."""
    if "_formExpr" not in node.members:
        return {}
    numbers = {each.name: f"@{number}" for number, each in enumerate(node.members["_actualVars"])}
    text = re.sub(r"\bx\[(\d+)\]", r"@\1", node.members["_formExpr"])
    return {"_formExpr": Formula(text).substituted(numbers.get)}
