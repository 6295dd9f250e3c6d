"""RooStats' counting models: a product of Poisson and Gaussian terms, with one row of data."""

import math

from hepstat_cli.readers.roofit.graph import RooDataset, RooNode, RooVariable
from hepstat_cli.readers.roofit.translation import Translation, class_of, refusal
from hepstat_cli.spec.workspace import Channel, Modifier, NormFactor, Observation, Sample
from hepstat_cli.syntax.formula import Formula

# A sum inside a product is multiplied out only up to so many samples.
_MOST_SAMPLES = 50


def counted_in(pdf: RooNode, t: Translation) -> RooVariable | None:
    """The column that a RooPoisson counts, if only that depends on the data."""
    if class_of(pdf) != "RooPoisson" or t.uses(pdf.members["mean"]) or t.is_supplied(pdf):
        return None
    return x if isinstance(x := pdf.members["x"], RooVariable) else None


def counting_channel(
    name: str, pdf: RooNode, t: Translation, data: RooDataset
) -> tuple[Channel, Observation]:
    """Several rows are repeated measurements, of which only the sum matters."""
    counts = data.columns[pdf.members["x"].name]
    counts = counts if pdf.members.get("_noRounding") else counts // 1
    count = float(counts.sum() if data.weights is None else counts @ data.weights)
    if not 0 <= count < math.inf or not data.total > 0:
        raise refusal(pdf, f"{data!r} has no valid count for it")
    return Channel(name, samples_of(t.text(pdf.members["mean"]), t, data.total)), Observation(name, [count])


def samples_of(mean: str, t: Translation, scale: float = 1.0) -> list[Sample]:
    """A sample for each term of a mean, so that the methods can tell signal from background."""
    samples: list[Sample] = []
    # The factors so far, and those that may yet be sums or products.
    waiting: list[tuple[list[Formula], list[Formula]]] = [([], [Formula(mean)])]
    while waiting:
        factors, rest = waiting.pop()
        while rest:
            last = rest.pop()
            opened = Formula(t.derived.get(last.text.strip("`"), last.text))
            if len(parts := opened.factors()) > 1 and len(factors) + len(rest) < _MOST_SAMPLES:
                rest += reversed(parts)
            elif 1 < len(parts := opened.terms()) <= _MOST_SAMPLES - len(samples) - len(waiting):
                waiting += [(list(factors), [*rest, each]) for each in reversed(parts)]
                break
            else:
                factors.append(last)
        else:
            samples.append(_sample(factors, t, scale, {each.name for each in samples}))
    return samples


def _sample(factors: list[Formula], t: Translation, nominal: float, taken: set[str]) -> Sample:
    name = "*".join(dict.fromkeys(name for each in factors for name in each.names)) or "constant"
    while name in taken:
        name += "'"
    modifiers: list[Modifier] = []
    for each in factors:
        if not each.names and (value := float(each({}))) > 0:
            nominal *= value
            continue
        own = NormFactor(t.name_of(f"factor_of_{name}", each.text))
        while own in modifiers:
            own = NormFactor(t.name_of(f"{own.name}_again", f"1 * `{own.name}`"))
        modifiers.append(own)
    return Sample(name, [nominal], modifiers)
