"""A pdf that is normalised over categories too, such as a flavour tag. Each state is a channel."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from hepstat_cli.errors import listed, option
from hepstat_cli.readers.roofit.datasets import channel_data
from hepstat_cli.readers.roofit.decays import MIXING, coefficient
from hepstat_cli.readers.roofit.functions import with_last_fraction
from hepstat_cli.readers.roofit.graph import RooBinning, RooCategory, RooDataset, RooNode, RooVariable
from hepstat_cli.readers.roofit.pdfs import check_coefficients, expected_events, factors_of, is_extended
from hepstat_cli.readers.roofit.real_sums import function_shape
from hepstat_cli.readers.roofit.translation import (
    MOST_NESTED,
    Observables,
    Translation,
    class_of,
    number,
    product_of,
    refusal,
)
from hepstat_cli.spec.parametric import Component, ParametricChannel, Shape

Categories = Mapping[str, RooCategory]
# The index of each category.
State = dict[str, float]

# Each state's shape holds those of all the others.
MOST_STATES = 32
_MOST_TERMS = 1000


class _Summand(NamedTuple):
    """`scale` times a product of normalised shapes and of "share" shapes."""

    name: str
    scale: str
    factors: list[Shape]


def states_of(categories: Categories) -> Iterator[tuple[str, State]]:
    """Each combination of their states, with a label."""
    for pairs in product(*(each.states.items() for each in categories.values())):
        indices = (float(index) for _, index in pairs)
        yield "_".join(label for label, _ in pairs), dict(zip(categories, indices, strict=True))


class CategoryPdf:
    """A pdf of the continuous observables `over`, and of `categories`."""

    def __init__(self, pdf: RooNode, t: Translation, over: Observables, categories: Categories) -> None:
        self._pdf, self._t, self._over, self._categories = pdf, t, over, categories
        self._in_states: dict[tuple[float, ...], Translation] = {}
        if math.prod(len(each.states) for each in categories.values()) > MOST_STATES:
            raise self._refusal(pdf, f"its categories have more than the limit of {MOST_STATES} states")

    def components(self, state: State, total: str) -> list[Component]:
        """Those of one state. A pdf that is not extended shares a `total` among all."""
        pdf, t = self._pdf, self._t
        events = expected_events(pdf, t, self._over) if is_extended(pdf) else total
        found: list[Component] = []
        for number_, each in enumerate(
            self._summands(pdf, set(self._over), set(self._categories), state, events, 0)
        ):
            is_density = any(factor.kind == "share" for factor in each.factors)
            if is_density and t.uses(pdf) - self._over.keys() - self._categories.keys():
                raise self._refusal(pdf, "it is both conditional and normalised over a category")
            factors = [
                f if f.kind == "share" or not is_density else _share([(number(1), f)]) for f in each.factors
            ]
            name = f"{each.name} ({number_ + 1})" if each.name in [c.name for c in found] else each.name
            found.append(Component(name, product_of(factors), each.scale, is_density=is_density))
        return found

    def _summands(
        self, pdf: RooNode, names: set[str], summed: set[str], state: State, scale: str, depth: int
    ) -> list[_Summand]:
        """`scale` times a pdf that is normalised over the observables `names` and the categories `summed`."""
        t, members, kind = self._t, pdf.members, class_of(pdf) if depth < MOST_NESTED else ""
        over = {name: each for name, each in self._over.items() if name in names}
        for name in sorted(summed - t.uses(pdf)):
            scale = f"{scale} / {number(len(self._categories[name].states))}"
        if not (summed := summed & t.uses(pdf)) and not (kind == "RooAddPdf" and not depth):
            return [_Summand(pdf.name, scale, [self._at(state).shape(pdf, over)] if over else [])]
        if kind == "RooExtendPdf":
            return self._summands(members["_pdf"], names, summed, state, scale, depth + 1)
        if kind == "RooAddPdf":
            pairs = zip(members["_pdfList"], self._fractions(pdf, over, summed, state), strict=True)
            return [
                each
                for part, share in pairs
                for each in self._summands(part, names, summed, state, _times(scale, share), depth + 1)
            ]
        factors = (
            [(f, t.uses(f) - given, given) for f, given in factors_of(pdf, t)] if kind == "RooProdPdf" else []
        )
        factors = [(f, own & (names | summed), given) for f, own, given in factors if own & (names | summed)]
        is_apart = sorted(k for _, own, _ in factors for k in own) == sorted(names | summed)
        if is_apart and not any(given & names for _, _, given in factors):
            found = [_Summand(pdf.name, scale, [])]
            for factor, own, _ in factors:
                terms = self._summands(factor, names & own, summed & own, state, number(1), depth + 1)
                found = [
                    _Summand(
                        b.name if len(terms) > 1 else a.name, _times(a.scale, b.scale), a.factors + b.factors
                    )
                    for a, b in product(found, terms)
                ]
                if len(found) > _MOST_TERMS:
                    raise self._refusal(pdf, f"multiplied out, it has more than {_MOST_TERMS} terms")
            return found
        others = [state | each for _, each in states_of({k: self._categories[k] for k in sorted(summed)})]
        raw = [self._raw(pdf, over, each, depth) for each in sorted(others, key=lambda each: each != state)]
        flat = [Shape("flat", of=name) for name in over if name not in t.uses(pdf)]
        if raw[0][1]:
            return [_Summand(pdf.name, scale, [_share([(w, product_of(parts)) for w, parts in raw]), *flat])]
        return [_Summand(pdf.name, _times(scale, f"{raw[0][0]} / ({' + '.join(w for w, _ in raw)})"), flat)]

    def _fractions(self, pdf: RooNode, over: Observables, summed: set[str], state: State) -> list[str]:
        t, parts, given = self._at(state), pdf.members["_pdfList"], pdf.members["_coefList"]
        check_coefficients(pdf, t, over)
        if any(self._t.uses(each) & summed for each in given):
            raise self._refusal(pdf, "a coefficient depends on a category")
        texts = t.texts(given) or [expected_events(each, t, over) for each in parts]
        if len(texts) < len(parts):
            return with_last_fraction(texts, len(parts))
        total = t.define(f"{pdf.name}_events", t.joined(pdf.name, "+", texts))
        return [f"{each} / {total}" for each in texts]

    def _raw(self, pdf: RooNode, over: Observables, state: State, depth: int) -> tuple[str, list[Shape]]:
        """A pdf in one state, as a weight and some factors whose scale is the same in all states."""
        t, members, kind = self._at(state), pdf.members, class_of(pdf) if depth < MOST_NESTED else ""
        own = {name: each for name, each in over.items() if name in t.uses(pdf)}
        if not self._t.uses(pdf) & self._categories.keys():
            return number(1), [t.shape(pdf, own)] if own else []
        if kind in MIXING and not self._t.uses(members["_tau"]):
            return coefficient(pdf, t, "cosh"), [t.shape(pdf, own)]
        if kind == "RooEffProd" and not self._t.uses(members["_eff"]) & self._categories.keys():
            weight, parts = self._raw(members["_pdf"], over, state, depth + 1)
            used = {name: each for name, each in own.items() if name in t.uses(members["_eff"])}
            return weight, [*parts, function_shape(members["_eff"], t, used)]
        if kind not in t.rules.formulas and not t.is_supplied(pdf):
            raise self._refusal(pdf, "it cannot be normalised over a category")
        text = t.formula(pdf)
        return (number(1), [t.formula_shape(text, own)]) if own else (f"({text})", [])

    def _at(self, state: State) -> Translation:
        if (key := tuple(state[name] for name in self._categories)) not in self._in_states:
            columns = [name for name in self._t.columns if name not in state]
            self._in_states[key] = self._t.with_data(columns, {**self._t.constants, **state})
        return self._in_states[key]

    def _refusal(self, pdf: RooNode, cause: str) -> Exception:
        return refusal(
            pdf, cause, f"make {listed(self._categories)} conditional with {option('conditional')}"
        )


def efficiency_channel(name: str, pdf: RooNode, t: Translation, data: RooDataset) -> ParametricChannel:
    """A RooEfficiency. Its observable has a bin for rejected and for accepted events, and is conditional."""
    category, efficiency = pdf.members["_cat"], pdf.members["_effFunc"]
    if not isinstance(category, RooCategory) or category.name not in data.columns or not data.total:
        raise refusal(pdf, f"it needs events with the category {category.name!r}")
    accepted = data.columns[category.name] == category.states[pdf.members["_sigCatName"]]
    over = {category.name: RooVariable(category.name, binning=RooBinning(-0.5, 1.5, 2))}
    rows = RooDataset(
        data.name, data.variables | over, data.columns | {category.name: 1.0 * accepted}, data.weights
    )
    chance = f"min(max({t.text(efficiency)}, 0), 1)"
    shape = Shape(
        "formula", {"chance": chance}, formula=f"where({t.text(category)} > 0.5, chance, 1 - chance)"
    )
    events = channel_data(rows, over, sorted(t.uses(efficiency)))
    return ParametricChannel(
        name, [Component(pdf.name, shape, number(data.total))], events, is_extended=False
    )


def _times(one: str, other: str) -> str:
    """Their product. A share of a total times that total is written as it began, which holds at zero too."""
    if number(1) in (one, other):
        return other if one == number(1) else one
    return other.removesuffix(f" / {one}") if other.endswith(f" / {one}") else f"{one} * ({other})"


def _share(states: list[tuple[str, Shape]]) -> Shape:
    return Shape("share", parts=[shape for _, shape in states], weights=[weight for weight, _ in states])
