"""RooFit's functions, and the unnormalised densities of its simple pdfs, as formulas."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hepstat_cli.errors import located
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.roofit import rates
from hepstat_cli.readers.roofit.graph import RooNode, RooVariable
from hepstat_cli.readers.roofit.histograms import histogram_formula
from hepstat_cli.readers.roofit.tformula import spelt_for_us
from hepstat_cli.readers.roofit.translation import FormulaRule, Translation, number, refusal


def written(template: str) -> FormulaRule:
    """The rule of a class whose formula is a fixed text, with its members in braces."""
    return lambda node, t: t.filled(template, node)


def horner(x: str, coefficients: Sequence[str]) -> str:
    """Σ cₖ·xᵏ."""
    *lower, text = coefficients
    for each in reversed(lower):
        text = f"{each} + {x} * ({text})"
    return text


def reference_range(node: RooNode, variable: RooNode) -> tuple[float, float]:
    """The range that a polynomial's coefficients refer to."""
    if not isinstance(variable, RooVariable) or not math.isfinite(variable.high - variable.low):
        raise refusal(node, f"{variable.name!r} must be a variable with a finite range")
    binning = variable.ranges.get(name_in(node, "_refRangeName"), variable.binning)
    return binning.low, binning.high


def name_in(node: RooNode, member: str) -> str:
    """A name that is kept as a string or a TNamed; "" if there is none."""
    found = node.members.get(member) or ""
    return str(found.get("fName", "") if isinstance(found, dict) else found)


def with_last_fraction(coefficients: list[str], count: int) -> list[str]:
    """A coefficient for each of `count` terms. If one is missing, it is what the others leave of 1."""
    return (
        coefficients
        if len(coefficients) == count
        else [*coefficients, f"({' - '.join(['1', *coefficients])})"]
    )


def _of_user(node: RooNode, t: Translation) -> str:
    servers = list(node.members["_actualVars"])
    named = {each.name: each for each in servers}
    named |= {form.format(k): each for form in ("@{}", "x[{}]") for k, each in enumerate(servers)}
    texts = dict(zip(servers, t.texts(servers), strict=True))
    with located(repr(node)):
        text = spelt_for_us(node.members["_formExpr"], named, texts.__getitem__)
    return text if t.uses(node) else rates.product(node.name, t, [text])


def _product(node: RooNode, t: Translation) -> str:
    return rates.product(
        node.name, t, t.texts([*node.members["_compRSet"], *node.members.get("_compCSet", ())])
    )


def _addition(node: RooNode, t: Translation) -> str:
    # The first version summed the products of two sets.
    first, second = (
        t.texts(node.members["_set" if "_set" in node.members else "_set1"]),
        node.members.get("_set2"),
    )
    terms = [f"{a} * {b}" for a, b in zip(first, t.texts(second), strict=True)] if second else first
    return t.joined(node.name, "+", terms)


def _weighted_sum(node: RooNode, t: Translation) -> str:
    functions = t.texts(node.members["_funcList"])
    coefficients = with_last_fraction(t.texts(node.members["_coefList"]), len(functions))
    text = t.joined(node.name, "+", [f"{c} * {f}" for c, f in zip(coefficients, functions, strict=True)])
    return f"max({text}, 0)" if node.members.get("_doFloor") else text


def _recursive_fraction(node: RooNode, t: Translation) -> str:
    own, *earlier = t.texts(node.members["_list"])
    return t.joined(node.name, "*", [own, *(f"(1 - {each})" for each in earlier)])


def _polynomial(node: RooNode, t: Translation) -> str:
    lowest, coefficients = int(node.members["_lowestOrder"]), t.texts(node.members["_coefList"])
    if lowest > 100:
        raise refusal(node, f"its lowest order is {lowest}")
    leading = ["1" if node.is_pdf and k == 0 else "0" for k in range(lowest)]
    return horner(t.text(node.members["_x"]), leading + coefficients or ["0"])


def _across(node: RooNode, t: Translation) -> str:
    """What runs from 0 to 1 across a polynomial's range."""
    low, high = reference_range(node, node.members["_x"])
    return f"(({t.text(node.members['_x'])} - {number(low)}) / {number(high - low)})"


def _chebyshev(node: RooNode, t: Translation) -> str:
    x, terms = f"(2 * {_across(node, t)} - 1)", ["1"]
    for k, each in enumerate(t.texts(node.members["_coefList"]), 1):
        powers = np.polynomial.chebyshev.cheb2poly([0] * k + [1])
        terms.append(f"{each} * ({horner(x, list(map(number, powers.tolist())))})")
    return " + ".join(terms)


def _bernstein(node: RooNode, t: Translation) -> str:
    x, coefficients = _across(node, t), t.texts(node.members["_coefList"])
    n = len(coefficients) - 1
    return " + ".join(
        f"{c} * {math.comb(n, k)} * {x}**{k} * (1 - {x})**{n - k}" for k, c in enumerate(coefficients)
    )


def _power_sum(node: RooNode, t: Translation) -> str:
    pairs = zip(t.texts(node.members["_coefList"]), t.texts(node.members["_expList"]), strict=True)
    return " + ".join(f"{c} * {t.text(node.members['_x'])}**{power}" for c, power in pairs)


def _exponential(node: RooNode, t: Translation) -> str:
    return written(f"exp({'-' if node.members.get('_negateCoefficient') else ''}{{c}} * {{x}})")(node, t)


def _poisson(node: RooNode, t: Translation) -> str:
    n = "{x}" if node.members.get("_noRounding") else "floor({x})"
    return written(f"where({n} > 0, exp({n} * log({{mean}}) - {{mean}} - lgamma({n} + 1)), exp(-{{mean}}))")(
        node, t
    )


def log_normal_parts(node: RooNode, t: Translation) -> tuple[str, str]:
    """The mean and the width of the logarithm."""
    median, k = t.member(node, "m0", "k")
    return (median, k) if node.members.get("_useStandardParametrization") else (f"log({median})", f"log({k})")


def _log_normal(node: RooNode, t: Translation) -> str:
    x, (mean, width) = t.text(node.members["x"]), log_normal_parts(node, t)
    return f"where({x} > 0, gaus(log({x}), {mean}, abs({width}), 1) / {x}, 0)"


def _tailed(z: str, alpha: str, n: str, core: str) -> str:
    """A Crystal Ball's tail where z is above alpha, and else `core`."""
    return (
        f"where({z} > {alpha}, exp(-{alpha}**2 / 2 - {n} * log(1 + {alpha} * ({z} - {alpha}) / {n})), {core})"
    )


def _crystal_ball(node: RooNode, t: Translation) -> str:
    x, mean, sigma, alpha, n = t.member(node, "m", "m0", "sigma", "alpha", "n")
    z = f"(({mean} - {x}) / {sigma} * sign(1, {alpha}))"
    return _tailed(z, f"abs({alpha})", n, f"gaus({z})")


def _general_crystal_ball(node: RooNode, t: Translation) -> str:
    x, mean, left, right, alpha, n = t.member(node, "x_", "x0_", "sigmaL_", "sigmaR_", "alphaL_", "nL_")
    z = f"(({x} - {mean}) / where({x} < {mean}, abs({left}), abs({right})))"
    if node.members.get("alphaR_") is None:
        return _tailed(f"(-{z} * sign(1, {alpha}))", f"abs({alpha})", n, f"gaus({z})")
    high, n_high = t.member(node, "alphaR_", "nR_")
    return _tailed(f"(-{z})", f"abs({alpha})", n, _tailed(z, f"abs({high})", n_high, f"gaus({z})"))


def _johnson(node: RooNode, t: Translation) -> str:
    z, threshold = "(({_mass} - {_mu}) / {_lambda})", max(node.members.get("_massThreshold", -1e300), -1e300)
    density = (
        f"gaus({{_gamma}} + {{_delta}} * asinh({z}), 0, 1, 1) * {{_delta}} / {{_lambda}} / sqrt(1 + {z}**2)"
    )
    return written(f"where({{_mass}} < {number(threshold)}, 0, {density})")(node, t)


def _novosibirsk(node: RooNode, t: Translation) -> str:
    """Ikeda et al., Nucl. Instrum. Meth. A 441 (2000) 401."""
    half, u = math.sqrt(math.log(4)), "(1 - ({x} - {peak}) * {tail} / {width})"
    width = f"(asinh({{tail}} * {half}) / {half})"
    skewed = f"where({u} < 1e-7, 0, exp(-0.5 * (log({u}) / {width})**2 - 0.5 * {width}**2))"
    return written(f"where(abs({{tail}}) < 1e-7, gaus({{x}}, {{peak}}, {{width}}), {skewed})")(node, t)


def _bukin(node: RooNode, t: Translation) -> str:
    """Bukin, arXiv:0711.4449. The core ends at half the height, and beyond it the logarithm is a parabola."""
    x, peak, sigma, xi, left, right = t.member(node, "x", "Xp", "sigp", "xi", "rho1", "rho2")
    root, is_skewed = t.define(f"{node.name}_root", f"sqrt(1 + {xi}**2)"), f"abs({xi}) > exp(-6)"
    # In units of the full width at half maximum.
    z = f"(({x} - {peak}) / ({sigma} * {math.sqrt(8 * math.log(2))}))"
    slope = f"4 * log(2) * {root} * where({is_skewed}, {xi} / log({root} + {xi}), 1)"
    low, high = (f"(({xi} / {root} {sign} 1) / 2)" for sign in "-+")
    below, above = (
        f"{bend} * (1 - {z} / {end})**2 - log(2) {turn} {slope} * ({z} - {end}) / ({root} {sign} {xi})**2"
        for bend, end, turn, sign in ((left, low, "+", "-"), (right, high, "-", "+"))
    )
    skewed = f"log(1 + 4 * {xi} * {root} * {z}) / log(1 + 2 * {xi} * ({xi} - {root}))"
    core = f"-log(2) * where({is_skewed}, {skewed}, 2 * {z})**2"
    return f"exp(where({z} < {low}, {below}, where({z} < {high}, {core}, {above})))"


def _hypatia(node: RooNode, t: Translation) -> str:
    """Martínez Santos and Dupertuis, Nucl. Instrum. Meth. A 764 (2014) 150, in its usual limit of ζ = 0."""
    if not t.is_constant(zeta := node.members["_zeta"]) or t.value(zeta):
        raise refusal(node, "it is read only with zeta fixed at 0")
    z = "(({_x} - {_mu}) / {_sigma})"
    end, n = f"min(max({z}, -{{_a}}), {{_a2}})", f"where({z} < 0, {{_n}}, {{_n2}})"
    core = f"{{_beta}} * {{_sigma}} * {end} + ({{_lambda}} - 0.5) * log(1 + {end}**2)"
    slope = f"({{_beta}} * {{_sigma}} + (2 * {{_lambda}} - 1) * {end} / (1 + {end}**2))"
    return t.filled(f"exp({core} - {n} * log(1 - {slope} * ({z} - {end}) / {n}))", node)


def _multivariate_gauss(node: RooNode, t: Translation) -> str:
    return f"exp(-0.5 * ({' + '.join(f'({each})**2' for each in whitened(node, t, t.text))}))"


def covariance_root(node: RooNode) -> Array:
    """L, where L·Lᵀ is the covariance of a RooMultiVarGaussian."""
    try:
        return np.linalg.cholesky(np.reshape(node.members["_cov"], (len(node.members["_x"]), -1)))
    except np.linalg.LinAlgError:
        raise refusal(node, "its covariance matrix is not positive definite") from None


def whitened(node: RooNode, t: Translation, text_of: Callable[[RooNode], str]) -> list[str]:
    """The independent unit Gaussians of a RooMultiVarGaussian: L⁻¹(x − μ)."""
    pairs = zip(node.members["_x"], node.members["_mu"], strict=True)
    offsets = [f"({text_of(x)} - {text_of(mean)})" for x, mean in pairs]
    return [
        t.joined(
            f"{node.name}_{k}",
            "+",
            [f"{number(c)} * {x}" for c, x in zip(row, offsets[: k + 1], strict=False) if c],
        )
        for k, row in enumerate(np.linalg.inv(covariance_root(node)))
    ]


_DEPTH = "(1 - ({m} / {m0})**2)"
FORMULAS: dict[str, FormulaRule] = {
    "RooFormulaVar": _of_user,
    "RooProduct": _product,
    "RooAddition": _addition,
    "RooRealSumFunc": _weighted_sum,
    "RooRecursiveFraction": _recursive_fraction,
    "RooPolyVar": _polynomial,
    "RooLinearVar": written("{_slope} * {_var} + {_offset}"),
    "RooRatio": written("{_numerator} / {_denominator}"),
    "RooHistFunc": histogram_formula,
    "FlexibleInterpVar": rates.interpolation,
    "LinInterpVar": rates.interpolation,
    # Pdfs.
    "RooGenericPdf": _of_user,
    "RooRealSumPdf": _weighted_sum,
    "RooWrapperPdf": written("{_func}"),
    "RooUniform": written("1"),
    "RooGaussian": written("gaus({x}, {mean}, {sigma})"),
    "RooBifurGauss": written("gaus({x}, {mean}, where({x} < {mean}, {sigmaL}, {sigmaR}))"),
    "RooMultiVarGaussian": _multivariate_gauss,
    "RooBreitWigner": written("1 / (({x} - {mean})**2 + {width}**2 / 4)"),
    "RooCBShape": _crystal_ball,
    "RooCrystalBall": _general_crystal_ball,
    "RooJohnson": _johnson,
    "RooLandau": written("landau({x}, {mean}, {sigma})"),
    "RooNovosibirsk": _novosibirsk,
    "RooHypatia2": _hypatia,
    "RooBukinPdf": _bukin,
    "RooLognormal": _log_normal,
    "RooPoisson": _poisson,
    "RooGamma": written(
        "where({x} > {mu}, exp(({gamma} - 1) * log(({x} - {mu}) / {beta}) - ({x} - {mu}) / {beta}"
        " - lgamma({gamma})) / {beta}, 0)"
    ),
    "RooChiSquarePdf": written(
        "where({_x} > 0, exp(({_ndof} / 2 - 1) * log({_x} / 2) - {_x} / 2 - lgamma({_ndof} / 2)) / 2, 0)"
    ),
    "RooExponential": _exponential,
    "RooPolynomial": _polynomial,
    "RooLegacyExpPoly": lambda node, t: f"exp({_polynomial(node, t)})",
    "RooChebychev": _chebyshev,
    "RooBernstein": _bernstein,
    "RooPowerSum": _power_sum,
    "RooArgusBG": written(f"where({{m}} < {{m0}}, {{m}} * {_DEPTH}**{{p}} * exp({{c}} * {_DEPTH}), 0)"),
    "RooDstD0BG": written(
        "where({dm} > {dm0}, max((1 - exp(({dm0} - {dm}) / {C})) * ({dm} / {dm0})**{A}"
        " + {B} * ({dm} / {dm0} - 1), 0), 0)"
    ),
}
