"""`shape` lines on processes that are not plain templates: pdfs, and histograms among pdfs."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import InputError
from hepstat_cli.readers.datacard.card import Nuisance
from hepstat_cli.readers.datacard.processes import NEGLIGIBLE_RATE_CHANGE
from hepstat_cli.readers.datacard.stored import StoredShape
from hepstat_cli.readers.roofit.graph import RooNode
from hepstat_cli.readers.roofit.translation import Observables, Translation, class_of, number
from hepstat_cli.spec.parametric import Shape
from hepstat_cli.spec.workspace import NormSys, NormSysData
from hepstat_cli.syntax.formula import quoted


class StoredVariation(Struct, frozen=True):
    """One entry of a `shape` line, with its objects."""

    nuisance: Nuisance
    size: float
    up: StoredShape
    down: StoredShape


def smooth_weights(name: str, size: float, blend: float) -> list[str]:
    """What Up and Down, less the nominal shape, are multiplied by. This is the rule for histograms."""
    half, step = (
        f"{number(size / 2)} * {quoted(name)}",
        f"smoothstep({number(size / blend)} * {quoted(name)})",
    )
    return [f"{half} * ({step} + 1)", f"{half} * ({step} - 1)"]


def _quadratic_weights(name: str, size: float, blend: float) -> list[str]:
    """The same for pdfs: parabolas within the blending width, and straight lines beyond."""
    x, width = f"({number(size)} * {quoted(name)})", number(blend)
    return [
        f"where(abs({x}) < {width}, {x} * ({x} {sign} {width}) / {number(2 * blend)}, max({sign}{x}, 0))"
        for sign in "+-"
    ]


def morphed(nominal: Shape, varied: Sequence[Shape], weights: Sequence[str], is_logarithmic: bool) -> Shape:
    """Vertical interpolation between normalised shapes."""
    return Shape("log_morph" if is_logarithmic else "morph", parts=[*varied, nominal], weights=list(weights))


def morphed_pdf(
    t: Translation, nominal: RooNode, variations: Sequence[StoredVariation], over: Observables
) -> Shape:
    """Combine interpolates pdfs as RooFit computes them, before they are normalised.

    Sums, products and convolutions have no such value, so their normalised shapes are interpolated.
    """
    pdfs = []
    for side in (side for each in variations for side in (each.up, each.down)):
        if side.pdf is None:
            raise InputError(f"{side.where} is a {side.content.kind}, but the nominal shape is a pdf")
        pdfs.append(side.pdf)
    blend = min(1.0, *(each.size for each in variations))
    is_logarithmic = variations[0].nuisance.kind.startswith("shapeN")
    rule = smooth_weights if nominal.kind == "RooHistPdf" else _quadratic_weights
    weights = []
    for each in variations:
        x = f"{number(each.size)} * {quoted(each.nuisance.name)}"
        is_straight = is_logarithmic and rule is _quadratic_weights
        weights += (
            [f"max({x}, 0)", f"max(-{x}, 0)"] if is_straight else rule(each.nuisance.name, each.size, blend)
        )
    if is_logarithmic or any(class_of(each) not in t.rules.formulas for each in (nominal, *pdfs)):
        return morphed(
            t.shape(nominal, over), [t.shape(each, over) for each in pdfs], weights, is_logarithmic
        )
    shares = [t.define(f"{pdf.name}_weight", text) for pdf, text in zip(pdfs, weights, strict=True)]
    shares.append(t.define(f"{nominal.name}_weight", " - ".join(["1", *shares])))
    terms = (f"{share} * ({t.formula(pdf)})" for share, pdf in zip(shares, [*pdfs, nominal], strict=True))
    return t.formula_shape(f"max({' + '.join(terms)}, 0)", over)


def morphed_bins(
    t: Translation, label: str, bins: list[str], variations: Sequence[StoredVariation]
) -> tuple[list[str], list[NormSys]]:
    """The bins of a RooParametricHist, each variation adding its shift from their starting values.

    The ratios of the totals come apart, as an lnN each.
    """
    starts = np.array([t.evaluated(each) for each in bins])
    blend, factors, rates = min(1.0, *(each.size for each in variations)), [[each] for each in bins], []
    for each in variations:
        sides = []
        for side in (each.up, each.down):
            if not (side.dataset and side.is_histogram) or side.dataset.shape != (len(bins),):
                raise InputError(f"{side.where} must be a RooDataHist of {len(bins)} bins")
            sides.append(np.array(side.histogram([]).values))
            if not min(sides[-1].sum(), starts.sum()) > 0:
                raise InputError(f"{side.where} or its nominal shape has no positive sum")
        name = each.nuisance.name
        up, down = (t.define(f"{label}_{name}", text) for text in smooth_weights(name, each.size, blend))
        for own, (high, low) in zip(factors, (np.array(sides) - starts).T.tolist(), strict=True):
            if high or low:
                own.append(f"(1 + ({number(high)} * {up} + {number(low)} * {down}) / {own[0]})")
        ratios = [float(side.sum() / starts.sum()) for side in sides]
        if max(abs(ratio - 1) for ratio in ratios) >= NEGLIGIBLE_RATE_CHANGE:
            rates.append(NormSys(name, NormSysData(*(math.pow(r, each.size) for r in ratios)), "combine"))
    names = [f"{label}_bin{k}" for k in range(len(bins))]
    return [t.define(name, t.joined(name, "*", own)) for name, own in zip(names, factors, strict=True)], rates
