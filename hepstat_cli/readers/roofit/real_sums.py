"""Functions as shapes. A RooRealSumPdf adds them as they are, so their integrals weigh its terms."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from hepstat_cli.readers.roofit.functions import with_last_fraction
from hepstat_cli.readers.roofit.graph import RooNode
from hepstat_cli.readers.roofit.histograms import (
    bin_volumes,
    heights_in,
    histogram_of,
    histogram_shape,
    stepped,
    within,
)
from hepstat_cli.readers.roofit.translation import (
    MOST_SHAPES,
    Observables,
    Translation,
    class_of,
    number,
    product_of,
    refusal,
)
from hepstat_cli.spec.parametric import Shape

_HISTOGRAMS = ("RooHistFunc", "RooBinWidthFunction")


@dataclass(frozen=True)
class SumTerm:
    """`scale` times a function. If `is_normalised`, the scale includes the function's integral."""

    name: str
    scale: str
    shape: Shape
    is_normalised: bool


def terms_of(node: RooNode, t: Translation, over: Observables) -> list[SumTerm]:
    """Those of a RooRealSumPdf."""
    functions, coefficients = node.members["_funcList"], node.members["_coefList"]
    if any(t.uses(each) & over.keys() for each in coefficients):
        raise refusal(node, "a coefficient depends on an observable")
    pairs = zip(functions, with_last_fraction(t.texts(coefficients), len(functions)), strict=True)
    return [term for function, c in pairs if (term := _term(function, c, t, over))]


def real_sum_shape(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    terms = terms_of(node, t, over)
    if len(terms) == 1:
        return terms[0].shape
    if not terms or not all(each.is_normalised for each in terms):
        return None
    return Shape("sum", parts=[each.shape for each in terms], weights=[each.scale for each in terms])


def function_shape(node: RooNode, t: Translation, over: Observables) -> Shape:
    """A function as a shape, whatever its integral is."""
    if (term := _term(node, number(1), t, over)) is None:
        raise refusal(node, "it is zero everywhere")
    return term.shape


def _term(function: RooNode, coefficient: str, t: Translation, over: Observables) -> SumTerm | None:
    """Nothing for an empty histogram."""
    scales, histograms, splines, others, waiting = [coefficient], [], [], [], [function]
    for each in waiting:
        if not t.uses(each) & over.keys():
            scales.append(t.text(each))
        elif class_of(each) == "RooProduct" and len(waiting) < MOST_SHAPES:
            waiting += [*each.members["_compRSet"], *each.members.get("_compCSet", ())]
        elif class_of(each) == "RooHistFunc" and each.members.get("_intOrder"):
            splines.append(histogram_shape(each, t, over) or t.formula_shape(t.text(each), over))
        elif (
            class_of(each) in _HISTOGRAMS and {v.name for v in histogram_of(_source(each))[0]} <= over.keys()
        ):
            histograms.append(each)
        else:
            others.append(each)
    parts = [*splines, *([t.formula_shape(" * ".join(t.texts(others)), over)] if others else [])]
    covered = (
        {name for each in waiting if each not in histograms for name in t.uses(each)} if parts else set()
    )
    if histograms or not parts or over.keys() - covered:
        steps, area = _multiplied(histograms, t, over)
        if not area:
            return None
        if len(over) > 1 and parts and histograms:
            raise refusal(function, "a histogram times a formula is read for one observable only")
        scales += [] if parts else [number(area)]
        parts += (
            [steps] if histograms or not parts else [Shape("flat", of=k) for k in over if k not in covered]
        )
    scale = t.define(f"{function.name}_scale", t.joined(function.name, "*", scales))
    return SumTerm(function.name, scale, product_of(parts), not (splines or others))


def _source(node: RooNode) -> RooNode:
    source: RooNode = node.members["_histFunc"] if class_of(node) == "RooBinWidthFunction" else node
    return source


def _multiplied(histograms: list[RooNode], t: Translation, over: Observables) -> tuple[Shape, float]:
    """The product of some histograms of the observables, and its integral."""
    found = [histogram_of(_source(each)) for each in histograms]
    edges = {}
    for name, variable in over.items():
        own = [
            e for taken, axes, _ in found for each, e in zip(taken, axes, strict=True) if each.name == name
        ]
        edges[name] = within(reduce(np.union1d, own, np.empty(0)), variable)
    heights = np.ones([len(each) - 1 for each in edges.values()])
    for node, (taken, axes, values) in zip(histograms, found, strict=True):
        if class_of(node) == "RooBinWidthFunction":
            values = bin_volumes(axes) ** (-1.0 if node.members["_divideByBinWidth"] else 1.0)
        names = [each.name for each in taken]
        fine = heights_in(axes, values, [edges[name] for name in names])
        in_order = fine.transpose([names.index(name) for name in over if name in names])
        heights = heights * in_order.reshape(
            [len(e) - 1 if name in names else 1 for name, e in edges.items()]
        )
    shape = stepped(t, list(over.values()), over, list(edges.values()), heights)
    assert shape is not None
    return shape, float((heights * bin_volumes(list(edges.values()))).sum())
