"""Constraints: the factors of a product that have no observable.

Most are a Gaussian or a Poisson term on a parameter or a formula. Any other is a channel of one event,
which is its global observable.
"""

import math
from collections.abc import Callable, Collection, Iterable

import numpy as np

from hepstat_cli import journal
from hepstat_cli.readers.roofit.functions import log_normal_parts, whitened
from hepstat_cli.readers.roofit.graph import RooNode, RooVariable, in_dependency_order
from hepstat_cli.readers.roofit.pdfs import factors_of
from hepstat_cli.readers.roofit.translation import Translation, class_of, number, refusal
from hepstat_cli.spec.config import FormulaConstraint
from hepstat_cli.spec.parametric import Component, EventData, EventObservable, ParametricChannel
from hepstat_cli.spec.workspace import Channel, NormFactor, Observation, Sample
from hepstat_cli.syntax.formula import Formula, quoted

# RooFit normalises a constraint over the range of its global observable. An end that is this many widths away
# moves the parameter by 1e-4 of its error, and is taken to be infinitely far.
FAR = 4.0 - 1e-6


def constraints_in(top: RooNode, t: Translation) -> list[RooNode]:
    """Wherever they are in the graph, each once."""
    products = [
        each for each in in_dependency_order([top]) if class_of(each) == "RooProdPdf" and t.uses(each)
    ]
    factors = (each for product in products for each in product.members["_pdfList"])
    return [each for each in dict.fromkeys(factors) if not t.uses(each)]


class Auxiliaries:
    """Adds constraints to a translation. Those that are measurements of their own end in the lists."""

    def __init__(self, t: Translation, in_templates: Collection[str] = ()) -> None:
        self.t, self._in_templates = t, set(in_templates)
        self.counts: list[tuple[Channel, Observation]] = []
        self.channels: list[ParametricChannel] = []

    def add_connected(self, pdfs: Iterable[RooNode], used: set[str]) -> None:
        """As RooFit does, only those that bear on the `used` parameters, directly or through others."""
        factors = dict.fromkeys(each for pdf in pdfs for each, _ in factors_of(pdf, self.t))
        waiting = {pdf: self.variables(pdf) for pdf in factors}
        while found := [pdf for pdf, variables in waiting.items() if variables.keys() & used]:
            for pdf in found:
                used = used | {name for name, each in waiting.pop(pdf).items() if not each.is_constant}
                self.add(pdf)

    def add(self, pdf: RooNode) -> None:
        rule = None if self.t.is_supplied(pdf) else _RULES.get(class_of(pdf))
        if not (rule and rule(self, pdf)):
            self.add_event(pdf)

    def normal(self, text: str, centre: float, above: float, below: float | None = None) -> bool:
        """A Gaussian term on a parameter or a formula."""
        t, below = self.t, None if below == above else below
        if (name := self._unconstrained(text)) is not None:
            sides = None if below is None else [below]
            t.update(name, constraint="gaussian", auxdata=[centre], sigmas=[above], sigmas_below=sides)
        elif Formula(text).names:
            t.constraints.append(FormulaConstraint(text, centre, above, below))
        return True

    def poisson(self, pdf: RooNode, count: float, mean: str) -> bool:
        """Poisson(count | mean)."""
        t = self.t
        names = t.parameters(mean)
        floating = [name for name in names if not t.settings[name].fixed] or list(names)
        if len(floating) == 1 and self._unconstrained(quoted(name := floating[0])):
            zero, tau, double = (t.evaluated(mean, {name: x}) for x in (0.0, 1.0, math.e))
            if zero == 0 < tau and math.isclose(double, math.e * tau, rel_tol=1e-12):
                ((low, high),) = t.settings[name].bounds or [(0.0, None)]
                bounds = [(max(low or 0.0, 0.0), high)]
                t.update(name, constraint="poisson", auxdata=[count], factors=[tau], bounds=bounds)
                return True
        sample = Sample(pdf.name, [1.0], [NormFactor(t.name_of(f"{pdf.name}_mean", mean))])
        self.counts.append((Channel(pdf.name, [sample]), Observation(pdf.name, [count])))
        return True

    def sides(self, x: RooNode, mean: RooNode) -> tuple[RooNode, RooNode] | None:
        """What is constrained and what was measured, if one of the two is a number."""
        t = self.t
        numbers = [each for each in (mean, x) if not t.parameters(t.text(each))]
        measured = next(iter(numbers or filter(t.is_constant, (mean, x))), None)
        return None if measured is None else (mean if measured is x else x, measured)

    def is_cut_off(self, pdf: RooNode, measured: RooNode, low: float, high: float) -> bool:
        """Whether a global observable's range ends between `low` and `high`, outside HistFactory."""
        if not isinstance(measured, RooVariable) or measured.name not in self.t.constants:
            return False
        is_finite = math.isfinite(measured.high - measured.low)
        is_cut = is_finite and (measured.low > low or measured.high < high)
        return is_cut and not self.variables(pdf).keys() & self._in_templates

    def _unconstrained(self, text: str) -> str | None:
        """The parameter that a text is, unless it has a constraint already."""
        settings = self.t.settings.get(name := text.strip("`"))
        return name if settings and not settings.constraint else None

    def variables(self, pdf: RooNode) -> dict[str, RooVariable]:
        """All that a pdf depends on."""
        nodes = in_dependency_order([pdf])
        return {
            each.name: each for each in nodes if isinstance(each, RooVariable) and each.kind != "RooConstVar"
        }

    def add_event(self, pdf: RooNode) -> None:
        """As a channel of one event."""
        t = self.t
        over = {name: each for name, each in self.variables(pdf).items() if name in t.constants}
        if not over or not all(math.isfinite(each.high - each.low) for each in over.values()):
            cause = "this constraint needs a global observable with a finite range"
            raise refusal(pdf, cause, "name one in the ModelConfig")
        # It shares the parameters, but the global observables are its columns.
        own = t.with_data(over.keys(), t.constants)
        values = {name: np.array([t.constants[name]], "<f8").tobytes() for name in over}
        data = EventData([EventObservable(k, (each.low, each.high), values[k]) for k, each in over.items()])
        component = Component(pdf.name, own.shape(pdf, over), number(1))
        self.channels.append(ParametricChannel(pdf.name, [component], data, is_extended=False))


def check_count_range(pdf: RooNode, count: float) -> None:
    """Warn if the range of a RooPoisson's count cuts its distribution off."""
    x, reach = pdf.members["x"], FAR * math.sqrt(count + 1)
    if isinstance(x, RooVariable) and (x.high < count + reach or x.low > max(count - reach, 0)):
        message = f"RooFit cuts the distribution of {x.name} off at its range, but here it is whole"
        journal.warn("unlike-roofit", message, repr(pdf))


def _gaussian(into: Auxiliaries, pdf: RooNode) -> bool:
    t, members = into.t, pdf.members
    widths = [members[key] for key in ("sigma", "sigmaL", "sigmaR") if key in members]
    if not all(map(t.is_constant, widths)):
        # Without a global observable, RooFit normalises over the parameters, which leaves only the exponent.
        is_plain = len(widths) == 1 and not into.variables(pdf).keys() & t.constants.keys()
        return is_plain and into.normal(t.filled("({x} - {mean}) / {sigma}", pdf), 0.0, 1.0)
    below, above = abs(t.value(widths[0])), abs(t.value(widths[-1]))
    if not (sides := into.sides(members["x"], members["mean"])):
        return into.normal(" - ".join(t.member(pdf, "x", "mean")), 0.0, above, below)
    (constrained, measured), centre = sides, t.value(sides[1])
    if constrained is members["mean"]:
        below, above = above, below
    if into.is_cut_off(pdf, measured, centre - FAR * above, centre + FAR * below):
        return False
    return into.normal(t.text(constrained), centre, above, below)


def _log_normal(into: Auxiliaries, pdf: RooNode) -> bool:
    """A Gaussian in the logarithm. If x is the parameter, the density's 1/x moves its centre."""
    t, members = into.t, pdf.members
    if not t.is_constant(members["k"]) or not (sides := into.sides(members["x"], members["m0"])):
        return False
    x, (mean, width) = f"log({t.text(members['x'])})", log_normal_parts(pdf, t)
    sigma, is_of_x = abs(t.evaluated(width)), sides[0] is members["x"]
    centre = t.evaluated(mean) - sigma**2 if is_of_x else t.evaluated(x)
    is_plain = is_of_x and members.get("_useStandardParametrization")
    ends = centre + np.array([-FAR, FAR]) * sigma
    if into.is_cut_off(pdf, sides[1], *(ends if is_plain else np.exp(ends))):
        return False
    return into.normal(x if is_of_x else mean, centre, sigma)


def _poisson(into: Auxiliaries, pdf: RooNode) -> bool:
    t, members = into.t, pdf.members
    if not t.is_constant(members["x"]):
        return False
    count = t.value(members["x"])
    if members["x"].name in t.constants:
        check_count_range(pdf, count)
    # HistFactory's γ·τ is written out, or it would stay behind as a derived quantity that nothing uses.
    mean = (t.formula if members["mean"].kind == "RooProduct" else t.text)(members["mean"])
    return into.poisson(pdf, count if members.get("_noRounding") else math.floor(count), mean)


def _gamma(into: Auxiliaries, pdf: RooNode) -> bool:
    """As a function of x, it is Poisson(gamma − 1 | (x − mu)/beta)."""
    t, members = into.t, pdf.members
    if (
        not all(t.is_constant(members[key]) for key in ("gamma", "beta", "mu"))
        or t.value(members["gamma"]) < 1
    ):
        return False
    gamma, beta, mu = (t.value(members[key]) for key in ("gamma", "beta", "mu"))
    return into.poisson(pdf, gamma - 1, f"({t.text(members['x'])} - {number(mu)}) / {number(beta)}")


def _multivariate_gauss(into: Auxiliaries, pdf: RooNode) -> bool:
    t, text_of = into.t, dict[RooNode, str]()
    for x, mean in zip(pdf.members["_x"], pdf.members["_mu"], strict=True):
        text_of |= {x: t.text(x), mean: t.text(mean)}
        if sides := into.sides(x, mean):
            text_of[sides[1]] = number(t.value(sides[1]))
    return all(into.normal(each, 0.0, 1.0) for each in whitened(pdf, t, text_of.__getitem__))


_RULES: dict[str, Callable[[Auxiliaries, RooNode], bool]] = {
    "RooGaussian": _gaussian,
    "RooBifurGauss": _gaussian,
    "RooLognormal": _log_normal,
    "RooPoisson": _poisson,
    "RooGamma": _gamma,
    "RooMultiVarGaussian": _multivariate_gauss,
    "RooUniform": lambda into, pdf: True,
}
