"""RooFit's pdfs as shapes. One whose variables are in unusual places is left to its formula."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import listed, option
from hepstat_cli.readers.roofit.fit_ranges import stretches_of
from hepstat_cli.readers.roofit.functions import covariance_root, name_in, reference_range
from hepstat_cli.readers.roofit.graph import RooCategory, RooNode, RooVariable
from hepstat_cli.readers.roofit.histfactory import is_template_sum
from hepstat_cli.readers.roofit.histograms import histogram_shape, kernel_shape
from hepstat_cli.readers.roofit.real_sums import function_shape, real_sum_shape
from hepstat_cli.readers.roofit.translation import (
    Observables,
    ShapeRule,
    Translation,
    class_of,
    number,
    product_of,
    refusal,
)
from hepstat_cli.spec.parametric import Shape, ShapeTemplate

# Arguments whose sign RooFit ignores.
_SIZES = ("sigma", "width", "sigma_low", "sigma_high", "alpha_low", "alpha_high")
_MOST_DEGREE = 20
# Beyond this many widths, a Gaussian has 3e-7 of its events.
_UNCUT = 5


def leaf_of(t: Translation, over: Observables, kind: str, x: RooNode, **servers: RooNode) -> Shape | None:
    """One of our shapes, if `x` is the one observable and no argument depends on it."""
    if list(over) != [x.name] or any(x.name in t.uses(each) for each in servers.values()):
        return None
    arguments = {role: t.text(each) for role, each in servers.items()}
    for role, each in servers.items():
        if role in _SIZES and not t.uses(each) and t.value(each) < 0:
            arguments[role] = f"abs({arguments[role]})"
    return Shape(kind, arguments, of=x.name)


def leaf(kind: str, x: str, **members: str) -> ShapeRule:
    """The rule of a class that is one of our shapes, with the member that holds each of its arguments."""

    def rule(node: RooNode, t: Translation, over: Observables) -> Shape | None:
        return leaf_of(t, over, kind, node.members[x], **{k: node.members[v] for k, v in members.items()})

    return rule


def with_arguments(shape: Shape | None, change: Callable[[dict[str, str]], dict[str, str]]) -> Shape | None:
    return shape and replace(shape, arguments=shape.arguments | change(shape.arguments))


def _gaussian(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    usual, swapped = (leaf("gauss", a, mean=b, sigma="sigma") for a, b in (("x", "mean"), ("mean", "x")))
    return usual(node, t, over) or swapped(node, t, over)


def _exponential(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    shape = leaf("exp", "x", slope="c")(node, t, over) or leaf("exp", "c", slope="x")(node, t, over)
    is_negated = node.members.get("_negateCoefficient")
    return with_arguments(shape, lambda a: {"slope": f"-{a['slope']}"} if is_negated else {})


def _crystal_ball(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    tails = {"alpha_low": "alphaL_", "n_low": "nL_", "alpha_high": "alphaR_", "n_high": "nR_"}
    if node.members.get("alphaR_") is None:
        rule = leaf("crystal_ball", "x_", mean="x0_", sigma="sigmaL_", alpha="alphaL_", n="nL_")
    elif node.members["sigmaL_"] is node.members["sigmaR_"]:
        rule = leaf("double_crystal_ball", "x_", mean="x0_", sigma="sigmaL_", **tails)
    else:
        rule = leaf(
            "bifurcated_crystal_ball", "x_", mean="x0_", sigma_low="sigmaL_", sigma_high="sigmaR_", **tails
        )
    return rule(node, t, over)


def _multivariate_gauss(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    """Each variable is Gaussian given those before it, if no range cuts the peak."""
    xs, means = node.members["_x"], node.members["_mu"]
    xs, means = (xs, means) if xs[0].name in over else (means, xs)
    if {each.name for each in xs} != over.keys() or any(map(t.uses, means)):
        return None
    root = covariance_root(node)
    for x, mean, width in zip(xs, means, np.linalg.norm(root, axis=1), strict=True):
        if min(t.value(mean) - x.low, x.high - t.value(mean)) < _UNCUT * width:
            journal.warn(
                "unlike-roofit", f"RooFit leaves the range of {x.name} out of its integral", repr(node)
            )
            return None
    inverse, shape = np.linalg.inv(root), None
    offsets = [f"({t.text(x)} - {t.text(mean)})" for x, mean in zip(xs, means, strict=True)]
    for k, x in enumerate(xs):
        shifts = [f"{number(-inverse[k, j] * root[k, k])} * {offsets[j]}" for j in range(k)]
        own = Shape(
            "gauss", {"mean": " + ".join([t.text(means[k]), *shifts]), "sigma": number(root[k, k])}, of=x.name
        )
        shape = Shape("conditional", parts=[own, shape]) if shape else own
    return shape


def _johnson(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    if any(node.members.get("_massThreshold", -np.inf) > each.low for each in over.values()):
        message = "RooFit leaves the threshold out of its integral"
        journal.warn("unlike-roofit", message, repr(node))
        return None
    return leaf("johnson", "_mass", mean="_mu", sigma="_lambda", gamma="_gamma", delta="_delta")(
        node, t, over
    )


def _polynomial(kind: str, first: int) -> ShapeRule:
    def rule(node: RooNode, t: Translation, over: Observables) -> Shape | None:
        x, coefficients = (
            node.members["_x"],
            {f"c{k}": c for k, c in enumerate(node.members["_coefList"], first)},
        )
        shape, degree = leaf_of(t, over, kind, x, **coefficients), first + len(coefficients) - 1
        if not shape or degree > _MOST_DEGREE or reference_range(node, x) != (x.low, x.high):
            return None
        return replace(shape, order=degree)

    return rule


def _power_series(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    """Σ aₖ·xᵏ, in Chebyshev polynomials, whose integrals are exact."""
    x, lowest, own = node.members["_x"], int(node.members["_lowestOrder"]), node.members["_coefList"]
    degree = lowest + len(own) - 1
    if degree > _MOST_DEGREE or not leaf_of(t, over, "", x, **{f"c{k}": c for k, c in enumerate(own)}):
        return None
    terms: list[list[str]] = [[] for _ in range(max(degree, 0) + 1)]
    for power, text in [*([(0, "1")] if lowest else []), *enumerate(t.texts(own), lowest)]:
        series = np.polynomial.Polynomial.basis(power).convert([x.low, x.high], np.polynomial.Chebyshev)
        for k, c in enumerate(np.asarray(series.coef, dtype=float)):
            terms[k] += [f"{number(c)} * {text}"] if c else []
    arguments = {f"c{k}": " + ".join(each) or "0" for k, each in enumerate(terms)}
    return Shape("chebyshev", arguments, order=len(terms) - 1, of=x.name)


def _steps(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    x, heights = node.members["_x"], node.members["_coefList"]
    if not leaf_of(t, over, "", x, **{f"c{k}": c for k, c in enumerate(heights)}):
        return None
    return binned_shape(x, np.asarray(node.members["_limits"]), step_shares(node, t))


def step_shares(node: RooNode, t: Translation) -> list[str]:
    """Of a RooParametricStepFunction, which has heights for all bins but the last. That gets the rest."""
    widths, heights = np.diff(node.members["_limits"]), t.texts(node.members["_coefList"])
    shares = [f"{number(w)} * {h}" for w, h in zip(widths[:-1], heights, strict=False)]
    return [*shares, t.define(f"{node.name}_last", f"1 - ({t.joined(node.name, '+', shares)})")]


def binned_shape(x: RooVariable, edges: np.ndarray, contents: list[str]) -> Shape:
    """A histogram whose bins hold these formulas."""
    cut, parts, weights = np.clip(edges, x.low, x.high), [], []
    for k in np.flatnonzero(np.diff(cut)):
        parts.append(Shape("template", template=ShapeTemplate(cut[k : k + 2].tolist(), [1.0]), of=x.name))
        share = (cut[k + 1] - cut[k]) / (edges[k + 1] - edges[k])
        weights.append(contents[k] if share == 1 else f"{number(share)} * {contents[k]}")
    if not parts:
        raise refusal(x, "its range holds none of the bins of a step function")
    return sum_of(parts, weights)


def sum_of(parts: list[Shape], weights: list[str]) -> Shape:
    return parts[0] if len(parts) == 1 else Shape("sum", parts=parts, weights=weights)


def check_coefficients(node: RooNode, t: Translation, over: Observables, is_outermost: bool = False) -> None:
    """Refuse a RooAddPdf whose coefficients are no shares of its parts. The outermost may name a range."""
    if any(t.uses(each) & over.keys() for each in node.members["_coefList"]):
        advice = f"if it is conditional on that, name it with {option('conditional')}"
        raise refusal(node, "a coefficient depends on an observable", advice)
    if stretches_of(name := name_in(node, "_refCoefRangeName"), over) and not is_outermost:
        raise refusal(node, f"its coefficients refer to the range {name!r}")
    reference = {each.name for each in node.members.get("_refCoefNorm") or ()} & t.uses(node)
    if reference and reference != over.keys() & t.uses(node):
        raise refusal(node, f"its coefficients refer to {listed(sorted(reference))}, not to {listed(over)}")


def _sum(node: RooNode, t: Translation, over: Observables) -> Shape:
    check_coefficients(node, t, over)
    pdfs, weights = node.members["_pdfList"], t.texts(node.members["_coefList"])
    if not weights and len(pdfs) > 1:
        weights = [f"({expected_events(each, t, over)})" for each in pdfs]
    return sum_of([t.shape(each, over) for each in pdfs], weights)


def is_extended(node: RooNode) -> bool:
    """Whether a pdf predicts the number of events."""
    waiting, seen = [node], set()
    while waiting:
        if (pdf := waiting.pop()) in seen:
            continue
        seen.add(pdf)
        members, kind = pdf.members, class_of(pdf)
        if kind == "RooExtendPdf":
            return True
        if kind == "RooRealSumPdf" and members.get("_extended"):
            if len(members["_coefList"]) == len(members["_funcList"]):
                return True
        elif kind == "RooAddPdf" and not members.get("_recursive"):
            if len(members["_coefList"]) == len(members["_pdfList"]):
                return True
            waiting += [] if members["_coefList"] else members["_pdfList"]
        elif kind == "RooBinSamplingPdf":
            waiting.append(members["_pdf"])
        elif kind == "RooProdPdf":
            waiting += members["_pdfList"]
    return False


def expected_events(node: RooNode, t: Translation, over: Observables, depth: int = 0) -> str:
    """Of an extended pdf, if that needs no integral."""
    members, kind = node.members, class_of(node) if depth < 20 else ""
    if kind == "RooAddPdf" and is_extended(node):
        own = t.texts(members["_coefList"]) or [
            expected_events(p, t, over, depth + 1) for p in members["_pdfList"]
        ]
        return t.define(f"{node.name}_events", t.joined(node.name, "+", own))
    if kind == "RooProdPdf" and is_extended(node):
        return expected_events(next(filter(is_extended, members["_pdfList"])), t, over, depth + 1)
    if kind == "RooExtendPdf" and not stretches_of(name_in(node, "_rangeName"), over):
        inner = [expected_events(members["_pdf"], t, over, depth + 1)] if is_extended(members["_pdf"]) else []
        return t.define(f"{node.name}_events", " * ".join([t.text(members["_n"]), *inner]))
    raise refusal(node, "its number of events cannot be used inside another pdf")


def factors_of(node: RooNode, t: Translation) -> Iterator[tuple[RooNode, frozenset[str]]]:
    """The factors of nested RooProdPdfs, each with the columns that it is conditional on."""
    waiting = [(node, frozenset[str]())]
    seen = set()
    while waiting:
        pdf, given = waiting.pop()
        if class_of(pdf) != "RooProdPdf":
            yield pdf, given & t.uses(pdf)
            continue
        if pdf in seen and t.uses(pdf):
            raise refusal(pdf, "it is a factor twice")
        factors = [] if pdf in seen else pdf.members["_pdfList"]
        seen.add(pdf)
        sets = list(pdf.members.get("_pdfNSetList") or ())
        for k, each in reversed(list(enumerate(factors))):
            names = frozenset(v.name for v in sets[k]) if k < len(sets) and sets[k] else None
            if names and names.isdisjoint(t.columns) and is_template_sum(each, t.columns):
                # Renaming an observable, as combining workspaces does, leaves its old name in this set.
                names = None
            own = frozenset() if names is None else names if sets[k].name == "cset" else t.uses(each) - names
            waiting.append((each, given | own))


def _product(node: RooNode, t: Translation, over: Observables) -> Shape:
    """Factors without an observable are constraints. A conditional one joins those that it is given."""
    groups: list[tuple[set[str], Shape]] = []
    waiting: list[tuple[RooNode, set[str], set[str], Shape]] = []
    for pdf, given in factors_of(node, t):
        if own := {name: each for name, each in over.items() if name in t.uses(pdf) - given}:
            if given & over.keys():
                waiting.append((pdf, set(own), over.keys() & given, t.shape(pdf, own)))
            else:
                groups.append((set(own), t.shape(pdf, own)))
    while waiting:
        covered = set[str]().union(*(names for names, _ in groups))
        ready = next((each for each in waiting if each[2] <= covered), None)
        if ready is None:
            pdf, _, needed, _ = waiting[0]
            cause = (
                f"it is conditional on {listed(sorted(needed - covered))}, which no other factor describes"
            )
            raise refusal(pdf, cause, f"name that with {option('conditional')}")
        waiting.remove(ready)
        pdf, names, needed, shape = ready
        if len(names) > 1 or names & covered:
            raise refusal(pdf, "a conditional factor must be the only one of a single observable")
        linked: list[tuple[set[str], Shape]] = []
        while found := [each for each in groups if each[0] & needed]:
            groups, linked = [each for each in groups if each not in found], linked + found
            needed = needed.union(*(each[0] for each in found))
        marginal = product_of([each[1] for each in linked])
        groups.append((names | needed, Shape("conditional", parts=[shape, marginal])))
    if missing := sorted(over.keys() - set[str]().union(*(names for names, _ in groups))):
        raise refusal(
            node, f"no factor describes {listed(missing)}", f"name that with {option('conditional')}"
        )
    return product_of([shape for _, shape in groups])


def _with_efficiency(node: RooNode, t: Translation, over: Observables) -> Shape:
    pdf, efficiency = node.members["_pdf"], node.members["_eff"]
    own = {name: each for name, each in over.items() if name in t.uses(efficiency)}
    return product_of([t.shape(pdf, over), *([function_shape(efficiency, t, own)] if own else [])])


def _convolution(x: str, first: str, second: str) -> ShapeRule:
    def rule(node: RooNode, t: Translation, over: Observables) -> Shape | None:
        variable, parts = node.members[x], [node.members[first], node.members[second]]
        if list(over) != [variable.name] or node.members.get("_xprime") is not None:
            return None
        centre = 0.5 * (variable.low + variable.high)
        if node.members.get("_shift1") or not np.isclose(node.members.get("_shift2", centre), centre):
            raise refusal(node, "its pdfs are shifted", "put the shift into the resolution's mean")
        shapes = [t.shape(each, over) for each in parts]
        if any(each.kind in ("chebyshev", "bernstein") for each in shapes[1].walk()):
            raise refusal(node, "its resolution is a polynomial")
        return Shape("convolution", parts=shapes, of=variable.name)

    return rule


def _envelope(node: RooNode, t: Translation, over: Observables) -> Shape:
    index, pdfs = node.members["x"], node.members["c"]
    if any(map(is_extended, pdfs)) or not isinstance(index, RooCategory) or t.uses(index):
        raise refusal(node, "its members must not be extended, and its index must be a parameter")
    saved = t.snapshot.get(index.name, index)
    if len(pdfs) == 1:
        return t.shape(pdfs[0], over)
    text = t.text(index)
    t.update(index.name, fixed=saved.is_constant)
    # It counted its members' floating variables when it was made.
    penalties = [node.members.get("cFactor", 0.5) * t.value(each) for each in node.members["corr"]]
    return Shape(
        "envelope", parts=[t.shape(each, over) for each in pdfs], weights=[text], penalties=penalties
    )


def _inner(member: str) -> ShapeRule:
    return lambda node, t, over: t.shape(node.members[member], over)


def _flat(node: RooNode, t: Translation, over: Observables) -> Shape:
    return product_of([Shape("flat", of=name) for name in over])


def _argus(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    x: RooVariable = node.members["m"]
    shape = leaf("argus", "m", endpoint="m0", slope="c", power="p")(node, t, over)
    return shape if shape and x.low >= 0 else None


SHAPES: dict[str, ShapeRule] = {
    "RooGaussian": _gaussian,
    "RooBifurGauss": leaf("bifurcated_gauss", "x", mean="mean", sigma_low="sigmaL", sigma_high="sigmaR"),
    "RooMultiVarGaussian": _multivariate_gauss,
    "RooBreitWigner": leaf("breit_wigner", "x", mean="mean", width="width"),
    "RooVoigtian": leaf("voigt", "x", mean="mean", sigma="sigma", width="width"),
    "RooCBShape": leaf("crystal_ball", "m", mean="m0", sigma="sigma", alpha="alpha", n="n"),
    "RooCrystalBall": _crystal_ball,
    "RooJohnson": _johnson,
    "RooLandau": leaf("landau", "x", mean="mean", sigma="sigma"),
    "RooUniform": _flat,
    "RooExponential": _exponential,
    "RooArgusBG": _argus,
    "RooChebychev": _polynomial("chebyshev", 1),
    "RooBernstein": _polynomial("bernstein", 0),
    "RooPolynomial": _power_series,
    "RooParametricStepFunction": _steps,
    "RooHistPdf": histogram_shape,
    "RooKeysPdf": kernel_shape,
    "RooAddPdf": _sum,
    "RooProdPdf": _product,
    "RooRealSumPdf": real_sum_shape,
    "RooExtendPdf": _inner("_pdf"),
    "RooEffProd": _with_efficiency,
    "RooWrapperPdf": lambda node, t, over: function_shape(node.members["_func"], t, over),
    "RooFFTConvPdf": _convolution("_x", "_pdf1", "_pdf2"),
    "RooNumConvPdf": _convolution("_origVar", "_origPdf", "_origModel"),
    "RooBinSamplingPdf": _inner("_pdf"),
    "RooMultiPdf": _envelope,
}
