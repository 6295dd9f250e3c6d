"""Each type of distribution and function, as the RooFit class that computes it.

The types are those of the standard, version 0.2, and those that ROOT writes beyond it.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.readers.roofit.graph import RooList, RooNode, constant
from hepstat_cli.readers.roofit.hs3.entry import Hs3Entry
from hepstat_cli.readers.roofit.hs3.scope import Hs3Scope, histogram_members, product_members
from hepstat_cli.readers.roofit.hs3.templates import (
    histfactory,
    interpolation_code,
    poisson_term,
)
from hepstat_cli.readers.roofit.interpolation import FLEXIBLE, PIECEWISE
from hepstat_cli.syntax.formula import Formula

# A class, and its members.
Built = tuple[str, dict[str, Any]]
TypeRule = Callable[[Hs3Entry, Hs3Scope], Built]

_LITERALS = {"PI": math.pi, "pi": math.pi, "EULER": math.e, "TRUE": 1.0, "FALSE": 0.0}
_NUMBER = re.compile(r"(?<![\w.@])\d+\.?\d*(?:[eE][-+]?\d+)?")


def fill(node: RooNode, entry: Hs3Entry, scope: Hs3Scope) -> None:
    """Give a node its class and members. An unknown type stands as the class, to be refused if it is used."""
    kind = entry.get("type", "an entry without a type").text()
    if kind in _RULES:
        node.kind, node.members = _RULES[kind](entry, scope)
        return
    # Its keys become members, in terms of which the user can give its formula.
    node.kind = kind
    for key, value in entry.value.items():
        parts = value if type(value) is list else [value]
        names = [each.get("name") if type(each) is dict else each for each in parts]
        with suppress(InputError):
            found = RooList(scope.node(Hs3Entry(each)) for each in names if key not in ("name", "type"))
            if found:
                node.members[key] = found if type(value) is list else found[0]


def _plain(kind: str, keys: str, **fixed: Any) -> TypeRule:
    """A class of references. `keys` has MEMBER=KEY, with | between spellings and * after a list."""

    def rule(entry: Hs3Entry, scope: Hs3Scope) -> Built:
        members = dict(fixed)
        for word in keys.split():
            member, _, key = word.removesuffix("*").partition("=")
            found = entry.first(*(key or member).split("|"))
            members[member] = _list(found, scope) if word.endswith("*") else scope.node(found)
        return kind, members

    return rule


def _list(entry: Hs3Entry, scope: Hs3Scope) -> RooList:
    return RooList(map(scope.node, [entry] if isinstance(entry.value, str) else entry.items()))


def _formula(kind: str, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    expression = entry["expression"]
    text = expression.text().replace("===", "==").replace("!==", "!=")
    if not scope.is_by_root:
        # The standard divides whole numbers as reals. ROOT copies a formula of C++, in which 1/2 is 0.
        text = _NUMBER.sub(lambda match: match[0] + "." * match[0].isdigit(), text)
    places: dict[str, int] = {}

    def placeholder(name: str) -> str:
        if name in _LITERALS and name not in scope.nodes:
            return repr(_LITERALS[name])
        return f"@{places.setdefault(name, len(places))}"

    try:
        text = Formula(text).substituted(placeholder)
    except InputError:
        # The translation refuses it with the cause, if the model uses it.
        return kind, {"_formExpr": text, "_actualVars": RooList()}
    servers = RooList(scope.node(Hs3Entry(name, expression.path)) for name in places)
    return kind, {"_formExpr": text, "_actualVars": servers}


def _written_out(text: str, keys: str, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    servers = RooList(scope.node(entry[key]) for key in keys.split())
    return "RooGenericPdf", {"_formExpr": text, "_actualVars": servers}


def _mixture(kind: str, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    pdfs = RooList(map(scope.pdf, entry["summands"].items()))
    given = _list(entry.get("coefficients", []), scope)
    if not pdfs or len(given) not in (0, len(pdfs) - 1, len(pdfs)):
        raise entry.fault(f"{len(given)} coefficients do not fit {len(pdfs)} summands")
    if len(given) == len(pdfs) and not entry.get("extended", True).flag():
        total = scope.add(f"{entry.name}_sum", "RooAddition", _set=given)
        shares = [RooList([each, total]) for each in given[:-1]]
        name = f"{entry.name}_share"
        given = RooList(scope.add(name, "RooFormulaVar", _formExpr="@0/@1", _actualVars=x) for x in shares)
    flags = {"_haveLastCoef": len(given) == len(pdfs), "_allExtendable": not given and len(pdfs) > 1}
    return kind, {"_pdfList": pdfs, "_coefList": given, **flags}


def _weighted_sum(kind: str, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    functions, given = _list(entry["samples"], scope), _list(entry["coefficients"], scope)
    if not functions or len(functions) - len(given) not in (0, 1):
        raise entry.fault(f"{len(given)} coefficients do not fit {len(functions)} samples")
    return kind, {
        "_funcList": functions,
        "_coefList": given,
        "_extended": entry.get("extended", False).flag(),
    }


def _rate_density(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    density = RooList([scope.node(entry["density"])])
    return "RooRealSumPdf", {"_funcList": density, "_coefList": RooList([constant(1.0)]), "_extended": True}


def _product(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    return "RooProdPdf", product_members(list(map(scope.pdf, entry.each("factors"))))


def _polynomial(kind: str, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    given = entry["coefficients"].items()
    # ROOT stands the string "1.0" for a constant term that RooPolynomial implies, and RooPolyVar lacks.
    leading = ["1.0", 1] if kind == "RooPolynomial" else ["1.0"] * scope.is_by_root
    lowest = int(len(given) > 1 and given[0].value in leading)
    coefficients = RooList(map(scope.node, given[lowest:]))
    return kind, {"_x": scope.node(entry["x"]), "_coefList": coefficients, "_lowestOrder": lowest}


def _exponential(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    slope, original = entry["c"], _untransformed(entry["c"], "_exponential_inverted", "-{}", scope)
    members = {"x": scope.node(entry["x"]), "c": original or scope.node(slope)}
    return "RooExponential", members | {"_negateCoefficient": not original}


def _log_normal(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    median, factor = (_untransformed(entry[k], "_lognormal_log", "log({})", scope) for k in ("mu", "sigma"))
    if is_standard := not (median and factor):
        median, factor = scope.node(entry["mu"]), scope.node(entry["sigma"])
    members = {"x": scope.node(entry["x"]), "m0": median, "k": factor}
    return "RooLognormal", members | {"_useStandardParametrization": is_standard}


def _untransformed(reference: Hs3Entry, suffix: str, form: str, scope: Hs3Scope) -> RooNode | None:
    """The original of an argument that ROOT wrapped in a function, to suit the standard's convention."""
    name = str(reference.value).removesuffix(suffix)
    if (wrapper := scope.definitions.get(name + suffix)) and name + suffix == reference.value:
        with suppress(InputError):
            return (
                scope.node(Hs3Entry(name)) if wrapper.value.get("expression") == form.format(name) else None
            )
    return None


def _poisson(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    kind, members = _plain("RooPoisson", "x mean")(entry, scope)
    return kind, members | {"_noRounding": not entry.get("integer", False).flag()}


def _crystal_ball(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    # With one tail's keys, ROOT means a single tail, and the standard two equal ones.
    if scope.is_by_root and entry["type"].value == "crystalball_dist" and "alpha" in entry:
        return _plain("RooCBShape", "m m0 sigma alpha n")(entry, scope)
    sides = (f"{word}{side}_={word}_{side}|{word}" for word in ("sigma", "alpha", "n") for side in "LR")
    return _plain("RooCrystalBall", "x_=m x0_=m0 " + " ".join(sides))(entry, scope)


def _multivariate(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    x = _list(entry["x"], scope)
    mean = RooList(map(scope.node, entry["mean"].items(len(x))))
    rows = entry.first("covariances", "correlations").items(len(x))
    matrix = np.array([row.numbers(len(x)) for row in rows])
    if "covariances" not in entry:
        matrix *= np.outer(widths := entry["standard_deviations"].numbers(len(x)), widths)
    return "RooMultiVarGaussian", {"_x": x, "_mu": mean, "_cov": matrix}


def _counts(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    factors = _list(entry["x"], scope)
    pairs = zip(factors, entry["expected"].numbers(len(factors)).tolist(), strict=True)
    return "RooProdPdf", product_members([poisson_term(factor, count, scope) for factor, count in pairs])


def _decay(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    kind, members = _plain("RooDecay", "_t=t _tau=tau _model=resolutionModel")(entry, scope)
    return kind, members | {"_type": entry["decayType"].whole(0, 2)}


def _convolution(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    kind, members = _plain("RooFFTConvPdf", "_x=conv_var _pdf1=pdf1 _pdf2=pdf2")(entry, scope)
    return kind, members | {"_xprime": scope.node(entry["conv_func"]) if "conv_func" in entry else None}


def _extended(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    kind, members = _plain("RooExtendPdf", "_pdf=pdf|dist|distribution _n=norm|rate")(entry, scope)
    return kind, members | {"_rangeName": entry["range"].text() if "range" in entry else None}


def _bin_counts(rule: TypeRule, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    """The counts of an extended distribution, which is integrated over each bin."""
    kind, members = rule(entry, scope)
    return "RooBinSamplingPdf", {"_pdf": scope.add(f"{entry.name}_events", kind, True, **members)}


def _histogram(kind: str, member: str, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    data = scope.histogram(entry.name, entry["data"]["axes"].items(), entry["data"]["contents"])
    return kind, histogram_members(data, RooList(scope.nodes[name] for name in data.variables), member)


def _bin_width(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    members = {"_histFunc": scope.node(entry["histogram"])}
    return "RooBinWidthFunction", members | {"_divideByBinWidth": entry["divideByBinWidth"].flag()}


def _steps(entry: Hs3Entry, scope: Hs3Scope) -> Built:
    return _plain("ParamHistFunc", "_dataVars=variables* _paramSet=parameters*")(entry, scope)


def _interpolation(kind: str, entry: Hs3Entry, scope: Hs3Scope) -> Built:
    parameters = _list(entry["vars"], scope)
    count = len(parameters)
    codes = (
        entry.first("interpolations", "interpolationCodes") if _has_codes(entry) else Hs3Entry([0] * count)
    )
    given = codes.items() * count if len(codes.items()) == 1 else codes.items(count)
    members: dict[str, Any] = {"_interpCode": np.array([interpolation_code(each, kind) for each in given])}
    if kind == FLEXIBLE:
        members |= {"_low": entry["low"].numbers(count), "_high": entry["high"].numbers(count)}
        return kind, members | {"_paramList": parameters, "_nominal": entry["nom"].number()}
    members |= {f"_{end}Set": RooList(map(scope.node, entry[end].items(count))) for end in ("low", "high")}
    members["_positiveDefinite"] = entry.get("positiveDefinite", False).flag()
    return kind, members | {"_paramSet": parameters, "_nominal": scope.node(entry["nom"])}


def _has_codes(entry: Hs3Entry) -> bool:
    return "interpolations" in entry or "interpolationCodes" in entry


_ONE = constant(1.0)
_SAME: dict[str, TypeRule] = {
    "argus_dist ARGUS_dist": _plain("RooArgusBG", "m=mass m0=resonance c=slope p=power"),
    "barlow_beeston_lite_poisson_constraint_dist": _counts,
    "bernstein_poly_dist": _plain("RooBernstein", "_x=x _coefList=coefficients*"),
    "bifurkated_gaussian_dist": _plain("RooBifurGauss", "x mean sigmaL sigmaR"),
    "bincounts_density_dist": partial(_bin_counts, _rate_density),
    "bincounts_extended_dist": partial(_bin_counts, _extended),
    "binsampling binsampling_dist": _plain("RooBinSamplingPdf", "_pdf=pdf _observable=observable"),
    "binwidth": _bin_width,
    "chebychev_dist": _plain("RooChebychev", "_x=x _coefList=coefficients*"),
    "crystalball_dist crystalball_doublesided_dist": _crystal_ball,
    "decay_dist": _decay,
    "density_function_dist": partial(_written_out, "@0", "function"),
    "efficiency_product_pdf_dist": _plain("RooEffProd", "_pdf=pdf _eff=eff"),
    "exponential_dist": _exponential,
    "extend_pdf rate_extended_dist": _extended,
    "fft_conv_pdf fft_convolution_dist": _convolution,
    "gamma_dist": _plain("RooGamma", "x gamma beta mu"),
    "gauss_model_function": _plain("RooGaussModel", "x mean sigma", msf=_ONE, ssf=_ONE),
    "gaussian_dist normal_dist": _plain("RooGaussian", "x mean sigma"),
    "generalized_normal_dist": partial(_written_out, "exp(-pow(abs(@0-@1)/@2,@3))", "x mean alpha beta"),
    "generic_dist": partial(_formula, "RooGenericPdf"),
    "generic_function generic": partial(_formula, "RooFormulaVar"),
    "histfactory_dist": histfactory,
    "histogram": partial(_histogram, "RooHistFunc", "_depList"),
    "histogram_dist": partial(_histogram, "RooHistPdf", "_pdfObsList"),
    "interpolation": partial(_interpolation, PIECEWISE),
    "interpolation0d": partial(_interpolation, FLEXIBLE),
    "landau_dist": _plain("RooLandau", "x mean sigma"),
    "log_density_function_dist": partial(_written_out, "exp(@0)", "function"),
    "lognormal_dist": _log_normal,
    "mixture_dist": partial(_mixture, "RooAddPdf"),
    "mixture_model": partial(_mixture, "RooAddModel"),
    "multivariate_normal_dist": _multivariate,
    "poisson_dist": _poisson,
    "polynomial": partial(_polynomial, "RooPolyVar"),
    "polynomial_dist": partial(_polynomial, "RooPolynomial"),
    "power_sum_dist": _plain("RooPowerSum", "_x=x _coefList=coefficients* _expList=exponents*"),
    "product": _plain("RooProduct", "_compRSet=factors*", _compCSet=RooList()),
    "product_dist": _product,
    "rate_density_dist": _rate_density,
    "step": _steps,
    "sum": _plain("RooAddition", "_set=summands*"),
    "truth_model_function": _plain("RooTruthModel", "x"),
    "uniform_dist": _plain("RooUniform", "x*"),
    "weighted_sum": partial(_weighted_sum, "RooRealSumFunc"),
    "weighted_sum_dist": partial(_weighted_sum, "RooRealSumPdf"),
}
_RULES = {spelling: rule for spellings, rule in _SAME.items() for spelling in spellings.split()}
