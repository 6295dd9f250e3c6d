"""The pdf of a channel as components, each with its number of events."""

from collections import Counter

from msgspec.structs import replace

from hepstat_cli.readers.roofit.functions import name_in, with_last_fraction
from hepstat_cli.readers.roofit.graph import RooNode
from hepstat_cli.readers.roofit.pdfs import (
    check_coefficients,
    expected_events,
    factors_of,
    is_extended,
    stretches_of,
)
from hepstat_cli.readers.roofit.real_sums import terms_of
from hepstat_cli.readers.roofit.translation import (
    MOST_NESTED,
    Observables,
    Translation,
    class_of,
    number,
    refusal,
)
from hepstat_cli.spec.parametric import Component


def components_of(pdf: RooNode, t: Translation, over: Observables, observed: float) -> list[Component]:
    """A pdf that is not extended gets the `observed` number of events, which then tells nothing."""
    found = _expected(pdf, t, over, 0) if is_extended(pdf) else _shared(pdf, t, over, number(observed))
    if not found:
        raise refusal(pdf, "it is zero everywhere")
    if columns := [each for each in found if each.within and t.uses(pdf) - over.keys()]:
        raise refusal(pdf, f"the yield of {columns[0].name} refers to a range, and its pdf is conditional")
    counts = Counter(each.name for each in found)
    return [c if counts[c.name] == 1 else replace(c, name=f"{c.name} ({k + 1})") for k, c in enumerate(found)]


def without_constraints(pdf: RooNode, t: Translation, over: Observables) -> RooNode:
    """The one factor of a product that has observables, if there is just one."""
    factors = [pair for pair in factors_of(pdf, t) if t.uses(pair[0]) & over.keys()]
    return factors[0][0] if len(factors) == 1 and not factors[0][1] & over.keys() else pdf


def _shared(pdf: RooNode, t: Translation, over: Observables, events: str) -> list[Component]:
    """So many events, divided among the parts of a sum."""
    pdf = without_constraints(pdf, t, over)
    if class_of(pdf) != "RooAddPdf" or is_extended(pdf) or any(map(t.uses, pdf.members["_coefList"])):
        return [Component(pdf.name, t.shape(pdf, over), events)]
    check_coefficients(pdf, t, over)
    parts = pdf.members["_pdfList"]
    fractions = with_last_fraction(t.texts(pdf.members["_coefList"]), len(parts))
    return [
        Component(p.name, t.shape(p, over), f"{events} * {f}") for p, f in zip(parts, fractions, strict=True)
    ]


def _expected(whole: RooNode, t: Translation, over: Observables, depth: int) -> list[Component]:
    pdf = without_constraints(whole, t, over)
    members, kind = pdf.members, class_of(pdf) if depth < MOST_NESTED and is_extended(pdf) else ""
    if kind == "RooAddPdf":
        check_coefficients(pdf, t, over)
        if not members["_coefList"]:
            return [each for part in members["_pdfList"] for each in _expected(part, t, over, depth + 1)]
        pairs = zip(members["_pdfList"], t.texts(members["_coefList"]), strict=True)
        return [Component(part.name, t.shape(part, over), events) for part, events in pairs]
    if kind == "RooRealSumPdf" and over.keys() <= t.uses(pdf) and not members.get("_doFloor"):
        terms = terms_of(pdf, t, over)
        return [Component(e.name, e.shape, e.scale, is_density=not e.is_normalised) for e in terms]
    if kind == "RooExtendPdf":
        inner, events = members["_pdf"], t.text(members["_n"])
        if within := stretches_of(name_in(pdf, "_rangeName"), over):
            total = f"{events} * {expected_events(inner, t, over)}" if is_extended(inner) else events
            return [Component(inner.name, t.shape(inner, over), total, within=within)]
        if is_extended(inner):
            return [
                replace(c, events=f"{events} * ({c.events})") for c in _expected(inner, t, over, depth + 1)
            ]
        # Inside a sum, it is one process.
        return (
            _shared(inner, t, over, events)
            if not depth
            else [Component(inner.name, t.shape(inner, over), events)]
        )
    return [Component(pdf.name, t.shape(pdf, over), expected_events(whole, t, over))]
