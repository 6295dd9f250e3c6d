"""The functions and pdfs that CMS Combine adds to RooFit (cms-analysis/HiggsAnalysis-CombinedLimit)."""

import math

import numpy as np

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.roofit.functions import FORMULAS as OF_ROOT
from hepstat_cli.readers.roofit.functions import reference_range, written
from hepstat_cli.readers.roofit.graph import RooList, RooNode, RooVariable
from hepstat_cli.readers.roofit.histograms import piecewise, spline
from hepstat_cli.readers.roofit.pdfs import SHAPES as ROOT_SHAPES
from hepstat_cli.readers.roofit.pdfs import binned_shape, leaf, leaf_of, sum_of
from hepstat_cli.readers.roofit.translation import (
    FormulaRule,
    Observables,
    ShapeRule,
    Translation,
    number,
    refusal,
)
from hepstat_cli.spec.parametric import Shape

_Z_MASS, _Z_WIDTH = 91.2, 2.5


def _optional(node: RooNode, t: Translation, **defaults: float) -> list[str]:
    """The texts of members that may be unset."""
    return [t.text(each) if (each := node.members.get(k)) else number(v) for k, v in defaults.items()]


def _spline(node: RooNode, t: Translation) -> str:
    return piecewise(t, node.name, t.text(node.members["xvar_"]), *_pieces(node, t))


def _spline_shape(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    """A RooGenericPdf that only turns a spline into a pdf."""
    function, *others = node.members["_actualVars"]
    if (
        others
        or function.kind != "RooSpline1D"
        or node.members["_formExpr"] not in ("@0", "x[0]", function.name)
    ):
        return None
    variable, (edges, coefficients) = function.members["xvar_"], _pieces(function, t)
    own = over.get(variable.name)
    return (
        spline(variable, over, edges, coefficients)
        if own and edges[0] <= own.low < own.high <= edges[-1]
        else None
    )


def _pieces(node: RooNode, t: Translation) -> tuple[Array, Array]:
    """The edges and coefficients of a RooSpline1D, as GSL makes them. It has no value beyond its points."""
    x, y = (np.asarray(node.members[key], dtype=float) for key in ("x_", "y_"))
    kind, variable = node.members["type_"], node.members["xvar_"]
    if kind not in _SLOPES and kind != "LINEAR":
        raise refusal(node, f"its interpolation is {kind[:40]}", "only CSPLINE, AKIMA and LINEAR are read")
    if not 2 <= len(x) == len(y) or not (np.diff(x) > 0).all():
        raise refusal(node, "it needs two or more points, in rising order")
    if not t.uses(variable) and not x[0] <= (value := t.value(variable)) <= x[-1]:
        raise refusal(node, f"{variable.name} is {value:g}, but the points run from {x[0]:g} to {x[-1]:g}")
    widths, rises = np.diff(x), np.diff(y)
    coefficients = [y[:-1], rises]
    if kind != "LINEAR" and len(x) > 2:
        slopes = _SLOPES[kind](widths, rises / widths)
        left, right = slopes[0] * widths, slopes[1] * widths
        coefficients = [y[:-1], left, 3 * rises - 2 * left - right, left + right - 2 * rises]
    return x, np.column_stack(coefficients)


def _natural_slopes(widths: Array, secants: Array) -> tuple[Array, Array]:
    """At the two ends of each piece of the cubic spline that is straight at its ends (Thomas's algorithm)."""
    inverse, weighted = np.pad(1 / widths, 1), np.pad(3 * secants / widths, 1)
    diagonal, slopes = 2 * (inverse[:-1] + inverse[1:]), weighted[:-1] + weighted[1:]
    for k in range(1, len(slopes)):
        slopes[k] -= inverse[k] / diagonal[k - 1] * slopes[k - 1]
        diagonal[k] -= inverse[k] ** 2 / diagonal[k - 1]
    slopes[-1] /= diagonal[-1]
    for k in reversed(range(len(slopes) - 1)):
        slopes[k] = (slopes[k] - inverse[k + 1] * slopes[k + 1]) / diagonal[k]
    return slopes[:-1], slopes[1:]


def _akima_slopes(widths: Array, secants: Array) -> tuple[Array, Array]:
    """Akima, J. ACM 17 (1970) 589. A piece that starts at a corner between two lines is straight."""
    before, after = secants[0] - secants[1], secants[-1] - secants[-2]
    m = np.concatenate(
        [secants[0] + before * np.array([2, 1]), secants, secants[-1] + after * np.array([1, 2])]
    )
    bends = np.abs(np.diff(m))
    total = bends[2:] + bends[:-2]
    slopes = (bends[2:] * m[1:-2] + bends[:-2] * m[2:-1]) / np.where(total > 0, total, 1)
    is_curved = total[:-1] > 0
    return np.where(is_curved, slopes[:-1], secants), np.where(
        is_curved & (total[1:] > 0), slopes[1:], secants
    )


_SLOPES = {"CSPLINE": _natural_slopes, "AKIMA": _akima_slopes}


def _normalisation(node: RooNode, t: Translation) -> str:
    """A ProcessNormalization: a number, lnN factors and other factors."""
    m = node.members
    logs = [(-each, each) for each in m["logKappa_"]] + [tuple(each) for each in m["logAsymmKappa_"]]
    factors = [
        f"lnN({theta}, {number(math.exp(down))}, {number(math.exp(up))})"
        for theta, (down, up) in zip(t.texts([*m["thetaList_"], *m["asymmThetaList_"]]), logs, strict=True)
    ]
    return t.joined(node.name, "*", [number(m["nominalValue_"]), *factors, *t.texts(m["otherFactorList_"])])


def _tail(z: str, alpha: str, n: str) -> str:
    return f"exp(-{alpha}**2 / 2) * (1 + abs({alpha}) * ({z} - abs({alpha})) / {n})**(-{n})"


def _double_crystal_ball(node: RooNode, t: Translation) -> str:
    x, mean, width, low, n_low, high, n_high = t.member(
        node, "x", "mean", "width", "alpha1", "n1", "alpha2", "n2"
    )
    z = f"(({x} - {_optional(node, t, xp=0)[0]} - {mean}) / {width})"
    above = f"where({z} > {high}, {_tail(z, high, n_high)}, gaus({z}))"
    return f"where({z} < -{low}, {_tail(f'-{z}', low, n_low)}, {above})"


def _double_crystal_ball_shape(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    signed = (node.members[key] for key in ("width", "alpha1", "alpha2"))
    if node.members.get("xp") or any(t.uses(each) or t.value(each) <= 0 for each in signed):
        return None
    tails = {"alpha_low": "alpha1", "n_low": "n1", "alpha_high": "alpha2", "n_high": "n2"}
    return leaf("double_crystal_ball", "x", mean="mean", sigma="width", **tails)(node, t, over)


def _rotated(node: RooNode, t: Translation, first: str, second: str) -> tuple[str, str]:
    """Two members, turned by the angle `theta`."""
    one, other, angle = t.member(node, first, second, "theta")
    return (
        t.define(f"{node.name}_{first}", f"cos({angle}) * {one} - sin({angle}) * {other}"),
        t.define(f"{node.name}_{second}", f"sin({angle}) * {one} + cos({angle}) * {other}"),
    )


def _rotated_crystal_ball(node: RooNode, t: Translation) -> str:
    (alpha, width), (x, mean, n) = _rotated(node, t, "alpha", "width"), t.member(node, "x", "mean", "n")
    z = f"(({mean} - {x}) / {width} * sign(1, {alpha}))"
    return f"where({z} > abs({alpha}), {_tail(z, alpha, n)}, gaus({z}))"


def _levelled_exponential(node: RooNode, t: Translation) -> str:
    sigma, alpha = _rotated(node, t, "sigma", "alpha")
    return written(f"exp(-abs({{x}} - {{m}}) / ({sigma} + {alpha} * abs({{x}} - {{m}})))")(node, t)


def _modified_breit_wigner(node: RooNode, t: Translation) -> str:
    """RooModZPdf, with its optional polynomial."""
    (x, a), own = t.member(node, "x", "a"), t.texts(node.members.get("bernCoef") or ())
    b, c, mass, width = _optional(node, t, b=0, c=2, m=_Z_MASS, w=_Z_WIDTH)
    text = f"exp({x} * ({a} + {b} * {x})) / (({x}**2 - {mass}**2)**{c} + ({width} * {mass})**{c})"
    if not (n := len(own)):
        return text
    low, high = reference_range(node, node.members["x"])
    u = f"(({x} - {number(low)}) / {number(high - low)})"
    terms = [
        f"{each} * ({(n + 1) * math.comb(n, k)} * {u}**{n - k} * (1 - {u})**{k} - (1 - {u})**{n})"
        for k, each in enumerate(own)
    ]
    return f"{text} * (1 + {' + '.join(terms)})"


def _two_exponentials(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    parts = [leaf("exp", "x", slope=key)(node, t, over) for key in ("a1", "a2")]
    if not parts[0] or not parts[1] or t.uses(node.members["f"]) & over.keys():
        return None
    return sum_of([parts[0], parts[1]], t.member(node, "f"))


def _shifted_power(node: RooNode, t: Translation) -> str:
    x, power = t.member(node, "x", "a1")
    return f"({x} - {_optional(node, t, m=_Z_MASS)[0] if node.members.get('offset') else 0})**{power}"


def _two_powers(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    if t.uses(node.members["f"]) & over.keys():
        return None
    texts = _shifted_power(node, t), written("{x}**{a2}")(node, t)
    return sum_of([t.formula_shape(each, over) for each in texts], t.member(node, "f"))


def _power(node: RooNode, t: Translation) -> str:
    # ROOT 6.28 and 6.30 have a class of this name too, which is now RooPowerSum.
    return (OF_ROOT["RooPowerSum"] if "_expList" in node.members else written("{x}**{c}"))(node, t)


def _as_bernstein(node: RooNode) -> RooNode:
    """A RooBernsteinFast is a RooBernstein whose first coefficient is 1."""
    coefficients = RooList([RooVariable("1", "RooConstVar", value=1.0), *node.members["_coefList"]])
    return RooNode(
        node.name, "RooBernstein", {"_x": node.members["_x"], "_coefList": coefficients}, node.bases
    )


def _thresholds(*groups: tuple[int, ...]) -> FormulaRule:
    """The ZZ continuum: a sum of turn-ons, each times falling steps. The numbers are those of a0, a1, …."""
    terms = []
    for at, width, *steps in groups:
        pairs = zip(steps[::2], steps[1::2], strict=True)
        falls = " + ".join(f"{{a{size}}} / (1 + exp(({{m4l}} - {{a{at}}}) / {{a{k}}}))" for k, size in pairs)
        terms.append(f"(1 + erf(({{m4l}} - {{a{at}}}) / {{a{width}}})) / 2 * ({falls})")
    return written(" + ".join(terms))


def edges_of(node: RooNode) -> Array:
    """Those of a RooParametricHist."""
    edges = np.asarray(node.members["bins"], dtype=float)
    if len(edges) != len(node.members["pars"]) + 1 or not (np.diff(edges) > 0).all():
        raise refusal(node, "it needs rising edges, and a parameter for each bin")
    if node.members.get("_hasMorphs"):
        raise refusal(node, "text2workspace has added variations to it", "give the datacard instead")
    return edges


def _parametric_histogram(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    x, bins = node.members["x"], node.members["pars"]
    if not leaf_of(t, over, "", x, **{f"c{k}": each for k, each in enumerate(bins)}):
        return None
    return binned_shape(x, edges_of(node), t.texts(bins))


def _bernstein_shape(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    return ROOT_SHAPES["RooBernstein"](_as_bernstein(node), t, over)


_TURN_ONS = (0, 1, 2, 3), (4, 5, 6, 7, 8, 9), (10, 11, 12, 13)
_Z = "(({x} - {p0}) / {p1})"
FORMULAS: dict[str, FormulaRule] = {
    "RooSpline1D": _spline,
    "AsymPow": written("lnN({theta_}, {kappaLow_}, {kappaHigh_})"),
    "ProcessNormalization": _normalisation,
    # Pdfs.
    "RooDoubleCB": _double_crystal_ball,
    "RooDoubleCBFast": _double_crystal_ball,
    "RooCB": _rotated_crystal_ball,
    "GaussExp": written(f"exp(where({_Z} < {{p2}}, -{_Z}**2 / 2, {{p2}} * ({{p2}} / 2 - {_Z})))"),
    "RooFermi": written("1 / (exp(({cutOff} - {x}) / {beta}) + 1)"),
    "RooRelBW": written(
        "({x}**2)**{n} / (({x}**2 - {mean}**2)**2 + ({x}**2 / {mean}**2)**(2 * {n}) * ({mean} * {width})**2)"
    ),
    "RooLevelledExp": _levelled_exponential,
    "RooModZPdf": _modified_breit_wigner,
    "RooPower": _power,
    "RooBernsteinFast": lambda node, t: OF_ROOT["RooBernstein"](_as_bernstein(node), t),
    "RooggZZPdf_v2": _thresholds(*_TURN_ONS[:2]),
    "RooqqZZPdf_v2": _thresholds(*_TURN_ONS),
}
SHAPES: dict[str, ShapeRule] = {
    "RooDoubleCB": _double_crystal_ball_shape,
    "RooDoubleCBFast": _double_crystal_ball_shape,
    "RooGenericPdf": _spline_shape,
    "RooBernsteinFast": _bernstein_shape,
    "RooExpPdf": leaf("exp", "x", slope="a1"),
    "RooSumTwoExpPdf": _two_exponentials,
    "RooPowerLawPdf": lambda node, t, over: t.formula_shape(_shifted_power(node, t), over),
    "RooSumTwoPowerLawPdf": _two_powers,
    "RooParametricHist": _parametric_histogram,
}
