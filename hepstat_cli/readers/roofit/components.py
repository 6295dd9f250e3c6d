"""The pdf of a channel as components, each with its number of events."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.readers.roofit.fit_ranges import stretches_of
from hepstat_cli.readers.roofit.functions import name_in, with_last_fraction
from hepstat_cli.readers.roofit.graph import RooNode
from hepstat_cli.readers.roofit.pdfs import (
    check_coefficients,
    expected_events,
    factors_of,
    is_extended,
    sum_of,
)
from hepstat_cli.readers.roofit.real_sums import terms_of
from hepstat_cli.readers.roofit.translation import (
    MOST_NESTED,
    Observables,
    Translation,
    class_of,
    refusal,
)
from hepstat_cli.spec.parametric import Component
from hepstat_cli.syntax.ranges import Window


def components_of(
    pdf: RooNode, t: Translation, over: Observables, observed: str, window: dict[str, Window]
) -> list[Component]:
    """A pdf that is not extended gets the `observed` number of events, which then tells nothing."""
    found = _expected(pdf, t, over, 0) if is_extended(pdf) else _shared(pdf, t, over, observed)
    main = without_constraints(pdf, t, over)
    if window and class_of(main) == "RooExtendPdf" and not name_in(main, "_rangeName"):
        # Unlike the yields of a sum, this one counts only the fitted events.
        found = [Component(main.name, t.shape(main, over), expected_events(main, t, over), within=window)]
    if not found:
        raise refusal(pdf, "it is zero everywhere")
    if columns := [each for each in found if each.within and t.uses(pdf) - over.keys()]:
        raise refusal(pdf, f"the yield of {columns[0].name} refers to a range, and its pdf is conditional")
    counts = Counter(each.name for each in found)
    return [c if counts[c.name] == 1 else replace(c, name=f"{c.name} ({k + 1})") for k, c in enumerate(found)]


def without_constraints(pdf: RooNode, t: Translation, over: Mapping[str, RooNode]) -> RooNode:
    """The one factor of a product that has observables, if there is just one."""
    factors = [pair for pair in factors_of(pdf, t) if t.uses(pair[0]) & over.keys()]
    main = factors[0][0] if len(factors) == 1 and not factors[0][1] & over.keys() else pdf
    return main.members["_pdf"] if class_of(main) == "RooBinSamplingPdf" else main


def coefficient_range(pdf: RooNode, over: Observables) -> dict[str, Window]:
    """The stretches that the coefficients of a RooAddPdf refer to, where those are not the whole ranges."""
    return stretches_of(name_in(pdf, "_refCoefRangeName"), over)


def as_one(name: str, components: list[Component], t: Translation) -> Component:
    """Their sum, which shows none of their yields."""
    if any(each.within or each.is_density for each in components):
        raise InputError(f"the yields of {name!r} would show a blinded parameter")
    yields = [f"({each.events})" for each in components]
    return Component(name, sum_of([each.shape for each in components], yields), t.joined(name, "+", yields))


def _shared(pdf: RooNode, t: Translation, over: Observables, events: str) -> list[Component]:
    """So many events, divided among the parts of a sum."""
    pdf = without_constraints(pdf, t, over)
    if class_of(pdf) != "RooAddPdf" or is_extended(pdf) or any(map(t.uses, pdf.members["_coefList"])):
        return [Component(pdf.name, t.shape(pdf, over), events)]
    check_coefficients(pdf, t, over, is_outermost=True)
    parts, within = pdf.members["_pdfList"], coefficient_range(pdf, over)
    fractions = with_last_fraction(t.texts(pdf.members["_coefList"]), len(parts))
    return [
        Component(p.name, t.shape(p, over), f"{events} * {f}", within=within)
        for p, f in zip(parts, fractions, strict=True)
    ]


def _expected(whole: RooNode, t: Translation, over: Observables, depth: int) -> list[Component]:
    pdf = without_constraints(whole, t, over)
    members, kind = pdf.members, class_of(pdf) if depth < MOST_NESTED and is_extended(pdf) else ""
    if kind == "RooAddPdf":
        check_coefficients(pdf, t, over, is_outermost=bool(members["_coefList"]))
        if not members["_coefList"]:
            return [each for part in members["_pdfList"] for each in _expected(part, t, over, depth + 1)]
        pairs = zip(members["_pdfList"], t.texts(members["_coefList"]), strict=True)
        return [
            Component(part.name, t.shape(part, over), events, within=coefficient_range(pdf, over))
            for part, events in pairs
        ]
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
        if class_of(inner) == "RooAddPdf":
            check_coefficients(inner, t, over)
        # Inside a sum, it is one process.
        return (
            _shared(inner, t, over, events)
            if not depth
            else [Component(inner.name, t.shape(inner, over), events)]
        )
    return [Component(pdf.name, t.shape(pdf, over), expected_events(whole, t, over))]
