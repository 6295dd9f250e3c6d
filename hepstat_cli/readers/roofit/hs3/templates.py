"""A `histfactory_dist`, as the graph that ROOT's HistFactory builds.

Where the standard leaves room, this follows ROOT, which writes nearly all such files: a histosys holds whole
templates, and a shapesys's `vals` are relative errors.
"""

import math
from typing import Any

import numpy as np

from hepstat_cli.errors import listed
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.roofit.graph import RooBinning, RooDataset, RooList, RooNode, RooVariable, constant
from hepstat_cli.readers.roofit.hs3.entry import Hs3Entry
from hepstat_cli.readers.roofit.hs3.scope import Hs3Scope, histogram_members, product_members
from hepstat_cli.readers.roofit.interpolation import FLEXIBLE, PIECEWISE

# RooFit's codes, as PiecewiseInterpolation numbers them: by the standard's word, or by type, in and out.
_CODES = {"lin": 0, "log": 1, "parabolic": 2, "poly6": 4, "add poly1": 0, "mult exp": 1, "add poly2 poly1": 2}
_CODES |= {"add poly6 poly1": 4, "mult poly6 exp": 5, "mult poly6 poly1": 6}
_TYPES = ("normfactor", "normsys", "histosys", "shapesys", "shapefactor", "staterror", "custom")
_CONSTRAINT_KEYS = ("constraints", "constraint_name", "constraint_type", "constraint")


def histfactory(entry: Hs3Entry, scope: Hs3Scope) -> tuple[str, dict[str, Any]]:
    """The product of a channel's sum of samples and its constraints."""
    return "RooProdPdf", product_members(_TemplateNodes(entry, scope).factors())


def interpolation_code(entry: Hs3Entry, kind: str) -> int:
    """The code that an interpolation has in the class `kind`."""
    if isinstance(entry.value, int):
        return entry.whole(0, 6)
    if isinstance(entry.value, str):
        words = entry.value
    else:
        words = " ".join(entry[key].text() for key in ("type", "in", "out") if key in entry)
    # A FlexibleInterpVar takes 4 to mean 5, and has no additive sextic.
    if words not in _CODES or (kind == FLEXIBLE and words == "add poly6 poly1"):
        raise entry.fault(f"the interpolation {words!r} is not known")
    return 6 if kind == FLEXIBLE and words == "poly6" else _CODES[words]


def poisson_term(factor: RooNode, count: float, scope: Hs3Scope) -> RooNode:
    """Poisson(count | count × factor)."""
    parts = RooList([factor, constant(count)])
    mean = scope.add(f"{factor.name}_poisMean", "RooProduct", _compRSet=parts, _compCSet=RooList())
    members = {"x": _measured(factor, count, scope), "mean": mean, "_noRounding": True}
    return scope.add(f"{factor.name}_constraint", "RooPoisson", True, **members)


def _gaussian_term(parameter: RooNode, centre: float, width: float, scope: Hs3Scope) -> RooNode:
    members = {"x": _measured(parameter, centre, scope), "mean": parameter, "sigma": constant(width)}
    return scope.add(f"{parameter.name}_constraint", "RooGaussian", True, **members)


def _measured(parameter: RooNode, value: float, scope: Hs3Scope) -> RooNode:
    """A constraint's global observable. One that the file gives a value keeps it."""
    name = f"nom_{parameter.name}"
    if name not in scope.valued:
        name = scope.free_name(name) if name in scope.definitions else name
        scope.nodes.setdefault(name, RooVariable(name))
    found = scope.nodes[name]
    assert isinstance(found, RooVariable)
    found.value, found.is_constant = found.value if name in scope.valued else value, True
    return found


def declare_parameters(entry: Hs3Entry, scope: Hs3Scope) -> None:
    """Define what a channel's modifiers imply, since a distribution that constrains them names it too."""
    for modifier in (each for sample in entry["samples"].items() for each in sample.each("modifiers")):
        if modifier["type"].value in ("normfactor", "normsys", "histosys"):
            parameter = _single_parameter(modifier, scope)
            if modifier["type"].value != "normfactor" and f"nom_{parameter.name}" not in scope.nodes:
                _measured(parameter, 0.0, scope)
        for name in modifier.get("parameters", []).texts():
            _parameter(name, 1.0, 0.0, math.inf, scope)


def _single_parameter(modifier: Hs3Entry, scope: Hs3Scope) -> RooNode:
    is_factor = modifier["type"].value == "normfactor"
    if "parameters" in modifier:
        name = modifier["parameters"].items(1)[0].text()
    elif "parameter" in modifier:
        name = modifier["parameter"].text()
    else:
        name = ("" if is_factor else "alpha_") + modifier.name
    return _parameter(name, *((1.0, 0.0, math.inf) if is_factor else (0.0, -5.0, 5.0)), scope)


def _parameter(name: str, start: float, low: float, high: float, scope: Hs3Scope) -> RooNode:
    """A modifier's parameter, with defaults for what the file does not say of it."""
    found = scope.nodes.setdefault(name, RooVariable(name, binning=RooBinning(low, high)))
    if isinstance(found, RooVariable) and name not in scope.valued and name not in scope.started:
        found.value = min(max(start, found.low), found.high)
        scope.started.add(name)
    return found


class _TemplateNodes:
    def __init__(self, entry: Hs3Entry, scope: Hs3Scope) -> None:
        self.entry, self.scope, self.name = entry, scope, entry.name.removeprefix("model_")
        self.samples = entry["samples"].items()
        if not self.samples:
            raise entry["samples"].fault("there are none")
        contents = self.samples[0]["data"]["contents"]
        self.layout = scope.histogram(self.name, entry["axes"].items(), contents)
        # Its own clones, as channels may give one name to axes of different ranges.
        self.observables = RooList(self.layout.variables.values())
        self.constraints: dict[RooNode, None] = {}
        self._stat_error: RooNode | None = None

    def factors(self) -> list[RooNode]:
        shapes = RooList(self._sample(number, each) for number, each in enumerate(self.samples))
        members = {
            "_funcList": shapes,
            "_coefList": RooList([constant(1.0)] * len(shapes)),
            "_extended": True,
        }
        return [self.scope.add(f"{self.name}_model", "RooRealSumPdf", True, **members), *self.constraints]

    def _sample(self, number: int, sample: Hs3Entry) -> RooNode:
        name, scope = sample.get("name", f"sample{number}").text(), self.scope
        stem = f"{name}_{self.name}"
        nominal = self._template(f"{stem}_nominal", sample["data"])
        parts = [
            scope.add(f"{stem}_binWidth", "RooBinWidthFunction", _histFunc=nominal, _divideByBinWidth=True)
        ]
        by_type: dict[str, list[Hs3Entry]] = {kind: [] for kind in _TYPES}
        for modifier in sample.each("modifiers"):
            if modifier["type"].text() not in by_type:
                raise modifier["type"].fault(
                    f"{modifier['type'].value!r} is unknown", f"use {listed(_TYPES)}"
                )
            by_type[modifier["type"].value].append(modifier)
        parts += map(self._constrained, by_type["normfactor"])
        parts += (scope.node(each["name"]) for each in by_type["custom"])
        parts += (self._own_errors(each, stem) for each in by_type["shapesys"] + by_type["shapefactor"])
        parts += (self._pooled_errors(each) for each in by_type["staterror"][:1])
        if rates := by_type["normsys"]:
            ends = {f"_{end}": [m["data"][end[:2]].number() for m in rates] for end in ("low", "high")}
            members = {"_paramList": RooList(map(self._constrained, rates)), "_nominal": 1.0, **ends}
            parts.append(
                scope.add(f"{stem}_epsilon", FLEXIBLE, _interpCode=self._codes(rates, FLEXIBLE), **members)
            )
        if shapes := by_type["histosys"]:
            members = {"_paramSet": RooList(map(self._constrained, shapes)), "_nominal": nominal}
            for end in ("low", "high"):
                varied = (
                    self._template(f"{stem}_{k}{end}", m["data"][end[:2]]) for k, m in enumerate(shapes)
                )
                members[f"_{end}Set"] = RooList(varied)
            codes = self._codes(shapes, PIECEWISE)
            nominal = scope.add(
                f"{stem}_Hist_alpha", PIECEWISE, _interpCode=codes, _positiveDefinite=True, **members
            )
        product = scope.add(
            f"{stem}_shapes", "RooProduct", _compRSet=RooList([nominal, *parts]), _compCSet=RooList()
        )
        product.attributes["sample"] = name
        return product

    def _template(self, name: str, data: Hs3Entry) -> RooNode:
        layout, weights = self.layout, data["contents"].numbers(self.layout.rows)
        histogram = RooDataset(name, layout.variables, layout.columns, weights, is_binned=True)
        return self.scope.add(
            name, "RooHistFunc", **histogram_members(histogram, self.observables, "_depList")
        )

    def _codes(self, modifiers: list[Hs3Entry], kind: str) -> list[int]:
        default = self.entry.get("default_interpolation", 4)
        given = (each.get("interpolation", default) for each in modifiers)
        return [interpolation_code(each, kind) for each in given]

    def _constrained(self, modifier: Hs3Entry) -> RooNode:
        """The one parameter of a modifier. Its constraint joins the channel's."""
        parameter, is_factor = _single_parameter(modifier, self.scope), modifier["type"].value == "normfactor"
        # Before version 0.3, ROOT gives a unit Gaussian to a systematic that names no constraint.
        is_implied = self.scope.is_old and not is_factor and parameter.name not in self.scope.in_auxiliary
        (how,) = self._stated(modifier, 1) or [Hs3Entry("Gauss" if is_implied else None)]
        self._constrain(parameter, how, float(is_factor), 1.0)
        return parameter

    def _stated(self, modifier: Hs3Entry, count: int) -> list[Hs3Entry]:
        """For each parameter, its constraint's name or type, or null. Empty if none is stated."""
        if not any(key in modifier for key in _CONSTRAINT_KEYS):
            return []
        stated = modifier.first(*_CONSTRAINT_KEYS)
        return stated.items(count) if isinstance(stated.value, list) else [stated] * count

    def _constrain(self, parameter: RooNode, how: Hs3Entry, centre: float, width: float) -> None:
        scope = self.scope
        if how.value is None:
            return
        if how.text() in scope.definitions or how.value not in ("Gauss", "Gaussian", "Poisson", "Const"):
            if how.value in ("LogNormal", "Lognormal") and how.value not in scope.nodes:
                raise how.fault("a LogNormal constraint needs its own distribution", "name a lognormal_dist")
            self.constraints[scope.pdf(how)] = None
        elif how.value == "Const" or not width > 0:
            # ROOT writes a free factor in this way too, so its parameter point has the last word.
            if isinstance(parameter, RooVariable) and not (
                scope.is_by_root and parameter.name in scope.valued
            ):
                parameter.is_constant = True
        elif how.value == "Poisson" and not centre:
            raise how.fault("a Poisson constraint cannot hold a parameter that is centred on 0")
        else:
            if parameter not in scope.implied:
                own = scope.nodes.get(f"{parameter.name}Constraint")
                scope.implied[parameter] = (own if own and own.is_pdf else None) or (
                    poisson_term(parameter, float(np.float64(width) ** -2), scope)
                    if how.value == "Poisson"
                    else _gaussian_term(parameter, centre, width, scope)
                )
            self.constraints[scope.implied[parameter]] = None

    def _own_errors(self, modifier: Hs3Entry, stem: str) -> RooNode:
        has_errors = "data" in modifier and "vals" in modifier["data"] and modifier["data"]["vals"].value
        errors = modifier["data"]["vals"].numbers(self.layout.rows) if has_errors else None
        label = modifier.first("name", "parameter").text() if "parameters" not in modifier else stem
        default = "Gauss" if has_errors and self.scope.is_old else None
        return self._steps(f"{stem}_ShapeSys", modifier, label, errors, Hs3Entry(default))

    def _pooled_errors(self, modifier: Hs3Entry) -> RooNode:
        if self._stat_error is None:
            total, variance = np.zeros((2, self.layout.rows))
            for sample in self.samples:
                if any(each["type"].value == "staterror" for each in sample.each("modifiers")):
                    data = sample["data"]
                    total += (contents := data["contents"].numbers(len(total)))
                    # Without errors, the contents were counts until version 0.3.
                    counted = np.abs(contents) * self.scope.is_old
                    variance += data["errors"].numbers(len(total)) ** 2 if "errors" in data else counted
            errors = np.divide(np.sqrt(variance), total, out=np.zeros_like(total), where=total > 0)
            config = self.entry.get("staterror", {})
            (default,) = self._stated(config, 1) or [Hs3Entry("Poisson" if self.scope.is_old else None)]
            # A bin without an error is always fixed.
            least = max(config.get("relThreshold", 0).number(), math.ulp(0))
            self._stat_error = self._steps(
                f"mc_stat_{self.name}", modifier, f"stat_{self.name}", errors, default, least
            )
        return self._stat_error

    def _steps(
        self,
        name: str,
        modifier: Hs3Entry,
        label: str,
        errors: Array | None,
        default: Hs3Entry,
        least: float = 0.0,
    ) -> RooNode:
        """A ParamHistFunc, with the constraints of its parameters."""
        scope, bins = self.scope, self.layout.rows
        names = [f"gamma_{label}_bin_{number}" for number in range(bins)]
        if modifier.get("parameters", []).value:
            names = [each.text() for each in modifier["parameters"].items(bins)]
        factors = [_parameter(each, 1.0, 0.0, math.inf, scope) for each in names]
        widths = [math.nan] * bins if errors is None else errors.tolist()
        for factor, how, width in zip(
            factors, self._stated(modifier, bins) or [default] * bins, widths, strict=True
        ):
            if errors is None and how.value in ("Gauss", "Poisson"):
                raise modifier.fault(f"a {how.value} constraint needs 'vals' in its data")
            self._constrain(factor, how, 1.0, width)
            if isinstance(factor, RooVariable) and width < least and how.value in ("Gauss", "Poisson"):
                factor.is_constant = True
        # A ParamHistFunc has its first axis fastest, and so has what ROOT writes before version 0.3.
        if not (scope.is_by_root and scope.is_old):
            factors = [factors[k] for k in np.arange(bins).reshape(self.layout.shape).T.ravel()]
        return scope.add(name, "ParamHistFunc", _dataVars=self.observables, _paramSet=RooList(factors))
