"""A HistFactory graph as channels of templates: a RooRealSumPdf of products of histograms and factors."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, located
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.roofit.bins import Bins, is_steps
from hepstat_cli.readers.roofit.graph import RooDataset, RooNode, RooVariable, in_dependency_order
from hepstat_cli.readers.roofit.interpolation import (
    FLEXIBLE,
    LINEAR,
    MULTIPLYING,
    PIECEWISE,
    as_formula,
    codes_of,
    formula_node,
    interpolated,
    variations_of,
)
from hepstat_cli.spec import workspace as spec
from hepstat_cli.spec.config import Config, Settings

# The name of the parameter or the derived quantity that a function of parameters is in the model.
NameOf = Callable[[RooNode], str]

# Sums inside products are multiplied out, which can make far more factors than the graph has nodes.
MOST_FACTORS = 1_000_000
# A normsys divides by its factor, and so loses precision where that is smaller than this.
_SMALLEST_RATE = 1e-6
# What follows the sample's and the channel's names in those of HistFactory's nodes.
_AFTER_NAMES = "overallSyst|shapes|Hist_alpha|nominal"


def is_template_sum(pdf: RooNode, observables: Collection[str]) -> bool:
    """Whether a pdf is an extended sum of histograms, which `template_channel` takes."""
    if not pdf.is_a("RooRealSumPdf") or not pdf.members.get("_extended", True):
        return False
    nodes = in_dependency_order([pdf])
    users = [node for node in nodes if any(each.name in observables for each in node.servers())]
    # With these attributes, RooFit evaluates any other function of the observables at the bins' centres.
    is_binned = bool(pdf.flags & {"BinnedLikelihood", "GenerateBinned"})
    return bool(users) and (any if is_binned else all)(map(is_steps, users))


def channel_name(pdf: RooNode) -> str:
    """What HistFactory called the channel of a sum of templates. Tools that edit it append to its name."""
    return re.sub(r"(?<=.)_model(_.*)?$", "", pdf.name)


def template_channel(
    name: str, pdf: RooNode, observables: Collection[str], data: RooDataset | None, name_of: NameOf
) -> tuple[spec.Channel, spec.Observation | None]:
    """The channel of a sum of templates, and the counts of its own rows of a dataset."""
    # Yields that overflow are refused as the model is compiled.
    with located(repr(pdf)), np.errstate(all="ignore"):
        name_of = cache(name_of)
        bins = Bins(in_dependency_order([pdf]), observables)
        terms = list(_products(pdf, bins))
        names = _distinct([_sample_name(label, [channel_name(pdf), name]) for label, _ in terms])
        samples = [
            _FactorSorter(bins, name_of).built(own, factors)
            for own, (_, factors) in zip(names, terms, strict=True)
        ]
        edges = next(iter(bins.edges.values())).tolist() if len(bins.edges) == 1 else None
        observation = spec.Observation(name, bins.counts(data).tolist()) if data else None
        return spec.Channel(name, samples, edges), observation


def _products(top: RooNode, bins: Bins) -> Iterator[tuple[RooNode, list[RooNode]]]:
    """The terms of a sum, multiplied out: each one's summand, and its factors."""
    # The summand, the factors so far, and those that may yet be sums or products.
    waiting: list[tuple[RooNode, list[RooNode], list[RooNode]]] = [(top, [], [top])]
    count = 0
    while waiting:
        label, factors, rest = waiting.pop()
        while rest:
            if (count := count + 1) > MOST_FACTORS:
                raise InputError(f"multiplied out, it has more than the limit of {MOST_FACTORS} factors")
            node = rest.pop()
            if node.is_a("RooProduct") and not node.members.get("_compCSet"):
                rest += reversed(node.members["_compRSet"])
            elif (node is top or (node in bins.varying and not node.is_pdf)) and (terms := _summands(node)):
                waiting += [(term[-1], list(factors), rest + term) for term in reversed(terms)]
                count += len(terms) * (len(factors) + len(rest))
                break
            else:
                factors.append(node)
        else:
            yield label, factors


def _summands(node: RooNode) -> list[list[RooNode]]:
    """The factors of each term, with the function last; none if the node is no sum."""
    if node.is_a("RooAddition"):
        return [[each] for each in node.members["_set"]]
    if not node.is_a("RooRealSumPdf", "RooRealSumFunc"):
        return []
    functions, weights = node.members["_funcList"], list(node.members["_coefList"])
    if len(weights) == len(functions) - 1:
        rest = " - ".join(["1.0", *(f"@{number}" for number in range(len(weights)))])
        weights.append(formula_node(f"{node.name}_remainder", rest, weights))
    if len(weights) != len(functions) or not functions:
        raise InputError(
            f"{len(weights)} coefficients do not fit {len(functions)} functions", place=repr(node)
        )
    return [list(pair) for pair in zip(weights, functions, strict=True)]


def _sample_name(node: RooNode, channels: list[str]) -> str:
    """The sample's own name, if its node has HistFactory's: L_x_SAMPLE_CHANNEL_overallSyst…, or the like."""
    if "sample" in node.attributes:
        return node.attributes["sample"]
    name = node.name.removeprefix("L_x_")
    # A tool that combines workspaces renames the channel, and appends to the names of all nodes.
    for channel in (*channels, ""):
        ending = f"_{re.escape(channel)}" * bool(channel) + f"_({_AFTER_NAMES})"
        if match := re.match(f"(.+?){ending}", name):
            return match[1]
    return name


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number + 1})" for number, name in enumerate(names)]


class _FactorSorter:
    """Sorts the factors of one product into a template and its modifiers."""

    def __init__(self, bins: Bins, name_of: NameOf) -> None:
        self.bins, self.name_of = bins, name_of
        self.scale = bins.volumes
        self.modifiers: list[spec.Modifier] = []
        self._used: Counter[tuple[object, str]] = Counter()

    def built(self, name: str, factors: list[RooNode]) -> spec.Sample:
        """The sample that is the product of `factors`."""
        nominal, morphed = np.ones(len(self.scale)), []
        for node in factors:
            if (values := self.bins.numbers(node)) is not None:
                if node.is_a("RooHistFunc"):
                    nominal = nominal * values
                else:
                    self.scale = self.scale * values
            elif node.is_a(PIECEWISE) and node in self.bins.varying:
                morphed.append(node)
            else:
                self._add_factor(node)
        # A bin's volume and its inverse cancel, but for rounding.
        scale = nominal * np.where(np.abs(self.scale - 1) < 1e-9, 1.0, self.scale)
        first = next((each for each in morphed if _is_histosys(each)), None) if scale.min() >= 0 else None
        if first:
            morphed.remove(first)
        for node in morphed:
            self._add_factor(node)
        return (
            self._morphed(name, first, scale) if first else spec.Sample(name, scale.tolist(), self.modifiers)
        )

    def _add_factor(self, node: RooNode) -> None:
        if node in self.bins.varying:
            in_bins = enumerate(self.bins.functions(node))
            label = node.name + "'" * self._copies(spec.BinFactors, node.name)
            self.modifiers.append(
                spec.BinFactors(label, [self._name(number, each) for number, each in in_bins])
            )
        elif node.is_a(FLEXIBLE, LINEAR):
            self._add_rates(node)
        else:
            self.modifiers.append(spec.NormFactor(self._name(spec.NormFactor, node)))

    def _add_rates(self, node: RooNode) -> None:
        nominal, variations = float(node.members["_nominal"]), variations_of(node)
        if nominal <= 0 or any(each.code not in MULTIPLYING for each in variations):
            self._add_factor(as_formula(node))
            return
        self.scale, others = self.scale * nominal, []
        for each in variations:
            ends = spec.NormSysData(each.high / nominal, each.low / nominal)
            if each.code != 6 and each.boundary == 1 and min(ends.hi, ends.lo) > _SMALLEST_RATE:
                name = self._name(spec.NormSys, each.parameter)
                self.modifiers.append(spec.NormSys(name, ends, "code1" if each.code == 1 else "code4"))
            else:
                others.append(each._replace(low=ends.lo, high=ends.hi))
        if others:
            self._add_factor(interpolated(node.name, 1.0, others, is_floored=True))

    def _morphed(self, name: str, node: RooNode, scale: Array) -> spec.Sample:
        nominal, lows, highs = self.bins.templates(node)
        parameters, lowest = node.members["_paramSet"], nominal.copy()
        for parameter, low, high, code in zip(
            parameters, lows, highs, codes_of(node, len(lows)), strict=True
        ):
            ends = spec.HistoSysData((scale * high).tolist(), (scale * low).tolist())
            own = self._name(spec.HistoSys, parameter)
            self.modifiers.append(spec.HistoSys(own, ends, blend=1.0 if code == 4 else spec.CORNER))
            reach = max(1, -parameter.low, parameter.high) if isinstance(parameter, RooVariable) else math.inf
            lowest += min(reach, 1e6) * np.minimum(np.minimum(low, high) - nominal, 0)
        # A floor costs time, and most samples cannot reach it.
        is_floored = node.members.get("_positiveDefinite") and lowest.min() < 0
        return spec.Sample(
            name, (scale * nominal).tolist(), self.modifiers, "floored" if is_floored else "linear"
        )

    def _name(self, use: object, node: RooNode) -> str:
        """A sample has a name once in each use, so a second time needs an alias."""
        name = self.name_of(node)
        if copies := self._copies(use, name):
            return self.name_of(formula_node(f"{name}_copy{copies}", "1.0 * @0", [node]))
        return name

    def _copies(self, use: object, name: str) -> int:
        self._used[use, name] += 1
        return self._used[use, name] - 1


def _is_histosys(node: RooNode) -> bool:
    return set(codes_of(node, len(node.members["_paramSet"]))) <= {0, 4}


def with_template_settings(channels: list[spec.Channel], config: Config) -> tuple[list[spec.Channel], Config]:
    """Reconcile a workspace's parameters with what templates assume of them. `config` has all constraints."""
    modifiers = [each for channel in channels for sample in channel.samples for each in sample.modifiers]
    shifts = {each.name for each in modifiers if isinstance(each, spec.NormSys | spec.HistoSys)}
    in_bins = {name for each in modifiers if isinstance(each, spec.BinFactors) for name in each.data}
    parameters = []
    for each in config.parameters:
        if each.name in shifts and not each.constraint:
            each = replace(each, constraint="none")
        parameters.append(_without_default_bounds(each) if each.name in in_bins else each)
    # One name cannot be both a systematic and a factor.
    both = shifts & {each.name for each in modifiers if isinstance(each, spec.NormFactor)}
    aliases = {name: f"{name}_factor" for name in sorted(both)}

    new: dict[spec.Modifier, spec.Modifier] = {
        spec.NormFactor(k): spec.NormFactor(v) for k, v in aliases.items()
    }
    if (lumi := config.settings("Lumi")).constraint == "gaussian" and lumi.auxdata and lumi.sigmas:
        new.setdefault(spec.NormFactor("Lumi"), spec.Lumi("Lumi"))

    def apart(sample: spec.Sample) -> spec.Sample:
        own = [new.get(m, m) if isinstance(m, spec.NormFactor) else m for m in sample.modifiers]
        return replace(sample, modifiers=own)

    derived = (config.derived or {}) | {alias: f"`{name}`" for name, alias in aliases.items()}
    channels = [replace(c, samples=list(map(apart, c.samples))) for c in channels]
    return channels, replace(config, parameters=parameters, derived=derived or None)


def _without_default_bounds(settings: Settings) -> Settings:
    """HistFactory stops a per-bin factor at 1 ± 5σ, 10 or 1000. That would cut results short, so it goes."""
    if not settings.name.startswith("gamma_") or not settings.bounds:
        return settings
    ((lower, upper),) = settings.bounds
    sigma = settings.sigmas[0] if settings.sigmas else settings.factors[0] ** -0.5 if settings.factors else 0
    if upper and any(math.isclose(upper, each, rel_tol=1e-4) for each in (1 + 5 * sigma, 10, 1000)):
        upper = None
    if lower and sigma and math.isclose(lower, 1 - 5 * sigma, rel_tol=1e-4):
        lower = 0.0
    return replace(settings, bounds=[(lower, upper)])
