"""RooStats' counting models: a product of Poisson and Gaussian terms, with one row of data."""

import math
from collections.abc import Collection

import numpy as np

from hepstat_cli.readers.roofit.constraints import FAR, Auxiliaries, check_count_range
from hepstat_cli.readers.roofit.functions import covariance_root
from hepstat_cli.readers.roofit.graph import RooDataset, RooNode, RooVariable
from hepstat_cli.readers.roofit.pdfs import factors_of, is_extended
from hepstat_cli.readers.roofit.translation import Observables, Translation, class_of, parsed, refusal
from hepstat_cli.spec.parametric import Component, ParametricChannel, PointData, Shape, ShapeTemplate
from hepstat_cli.spec.workspace import Channel, Modifier, NormFactor, Observation, Sample
from hepstat_cli.syntax.formula import Formula

# Sums are multiplied out up to so many samples: with a parameter of interest in them, and without.
_MOST_SAMPLES, _FEW_SAMPLES = 50, 4


def single_measurements(
    pdf: RooNode, t: Translation, over: Observables, data: RooDataset, prefix: str, pois: Collection[str]
) -> Auxiliaries | None:
    """The channels of a pdf whose factors are Poisson counts, and in one row of data any others too."""
    factors = [each for each, _ in factors_of(pdf, t) if t.uses(each) & over.keys()]
    counts = [each for each in factors if _counted_in(each, t)]
    others, is_one_row = [each for each in factors if each not in counts], data.rows == data.total == 1
    if (
        is_extended(pdf)
        or (others and not is_one_row)
        or sum(len(t.uses(each)) for each in factors) != len(over)
    ):
        return None
    # What one row has measured is to the other factors what a global observable is to a constraint.
    values = {name: float(data.columns[name][0]) for name in over} if is_one_row else {}
    found = Auxiliaries(t.with_data((), {**t.constants, **values}))
    found.counts += [
        _counting_channel(prefix + each.members["x"].name, each, t, data, pois) for each in counts
    ]
    for each in others:
        is_auxiliary = counts and not found.variables(each).keys() & pois
        if is_auxiliary:
            found.add(each)
        elif points := _points(prefix + each.name, each, found, pois):
            found.channels.append(points)
        else:
            found.add_event(each)
    return found


def _points(name: str, pdf: RooNode, found: Auxiliaries, pois: Collection[str]) -> ParametricChannel | None:
    """Gaussian measurements of known covariance, each in a bin of its own."""
    t, members = found.t, pdf.members
    if class_of(pdf) == "RooMultiVarGaussian":
        pairs, root = list(zip(members["_x"], members["_mu"], strict=True)), covariance_root(pdf)
    elif class_of(pdf) == "RooGaussian" and t.is_constant(members["sigma"]):
        pairs, root = [(members["x"], members["mean"])], np.array([[abs(t.value(members["sigma"]))]])
    else:
        return None
    components, values = [], []
    for k, pair in enumerate(pairs):
        if not (sides := found.sides(*pair)):
            return None
        values.append(value := t.value(sides[1]))
        if len(pairs) == 1 and found.is_cut_off(
            pdf, sides[1], value - FAR * root[0, 0], value + FAR * root[0, 0]
        ):
            return None
        shape = Shape("template", template=ShapeTemplate([float(k), k + 1.0], [1.0]))
        terms = _multiplied_out(t.text(sides[0]), t, pois)
        for number, factors in enumerate(terms, 1):
            label = f"{sides[1].name} ({number})" if len(terms) > 1 else sides[1].name
            components.append(Component(label, shape, " * ".join(f"({each.text})" for each in factors)))
    edges = np.arange(len(pairs) + 1.0).tolist()
    data = PointData(
        values, edges=edges, covariance=(root @ root.T).tolist(), observable="measurement number"
    )
    return ParametricChannel(name, components, data)


def _counted_in(pdf: RooNode, t: Translation) -> RooVariable | None:
    """The column that a RooPoisson counts, if only that depends on the data."""
    if class_of(pdf) != "RooPoisson" or t.uses(pdf.members["mean"]) or t.is_supplied(pdf):
        return None
    return x if isinstance(x := pdf.members["x"], RooVariable) else None


def _counting_channel(
    name: str, pdf: RooNode, t: Translation, data: RooDataset, pois: Collection[str]
) -> tuple[Channel, Observation]:
    """Several rows are repeated measurements, of which only the sum matters."""
    counts = data.columns[pdf.members["x"].name]
    counts = counts if pdf.members.get("_noRounding") else counts // 1
    count = float(counts.sum() if data.weights is None else counts @ data.weights)
    if not 0 <= count < math.inf or not data.total > 0:
        raise refusal(pdf, f"{data!r} has no valid count for it")
    check_count_range(pdf, count / data.total)
    return Channel(name, _samples(t.text(pdf.members["mean"]), t, pois, data.total)), Observation(
        name, [count]
    )


def _samples(mean: str, t: Translation, pois: Collection[str], scale: float) -> list[Sample]:
    samples: list[Sample] = []
    for factors in _multiplied_out(mean, t, pois):
        samples.append(_sample(factors, t, scale, {each.name for each in samples}))
    return samples


def _multiplied_out(mean: str, t: Translation, pois: Collection[str]) -> list[list[Formula]]:
    """The factors of each term of a mean, so that the methods can tell signal from background."""
    found: list[list[Formula]] = []
    # The factors so far, and those that may yet be sums or products.
    waiting: list[tuple[list[Formula], list[Formula]]] = [([], [parsed(mean)])]
    while waiting:
        factors, rest = waiting.pop()
        while rest:
            last = rest.pop()
            opened = parsed(t.derived.get(last.text.strip("`"), last.text))
            most = _MOST_SAMPLES if t.parameters(last.text).intersection(pois) else _FEW_SAMPLES
            if len(parts := opened.factors()) > 1 and len(factors) + len(rest) < _MOST_SAMPLES:
                rest += reversed(parts)
            elif 1 < len(parts := opened.terms()) <= most - len(found) - len(waiting):
                waiting += [(list(factors), [*rest, each]) for each in reversed(parts)]
                break
            else:
                factors.append(last)
        else:
            found.append(factors)
    return found


def _sample(factors: list[Formula], t: Translation, nominal: float, taken: set[str]) -> Sample:
    name = "*".join(dict.fromkeys(name for each in factors for name in each.names)) or "constant"
    while name in taken:
        name += "'"
    modifiers: list[Modifier] = []
    for each in factors:
        if not each.names and (value := float(each({}))) > 0:
            nominal *= value
            continue
        # Named by its text, a factor that many samples share is one quantity.
        own = NormFactor(t.name_of(f"factor ({each.text.replace('`', '')})", each.text))
        while own in modifiers:
            own = NormFactor(t.name_of(f"{own.name}_again", f"1 * `{own.name}`"))
        modifiers.append(own)
    return Sample(name, [nominal], modifiers)
