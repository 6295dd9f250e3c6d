"""Finding the envelopes among a model's shapes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.envelopes import Envelope
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.parametric import Shape
from hepstat_cli.syntax.formula import Formula


def envelopes_in(
    components: Sequence[tuple[Shape, Formula | None]], parameters_of: Callable[[Iterable[Formula]], Index]
) -> tuple[list[Envelope], Index] | None:
    """Of shapes with their yields: any envelopes, and the parameters that are used outside those."""
    if all(each.kind != "envelope" for shape, _ in components for each in shape.walk()):
        return None

    def behind(texts: Iterable[str]) -> Index:
        return parameters_of(map(Formula, texts))

    found, outside = [], [events.text for _, events in components if events]
    for shape in chain.from_iterable(_outermost(each) for each, _ in components):
        if shape.kind != "envelope":
            outside += [*shape.arguments.values(), *shape.weights]
        elif sum(each.kind == "envelope" for each in shape.walk()) > 1:
            raise InputError("an envelope cannot hold another", "list all the members in one")
        elif len(shape.penalties) not in (0, len(shape.parts)):
            raise InputError("an envelope needs a penalty for each member, or none")
        elif len(index := behind(shape.weights)) != 1 or Formula(shape.weights[0]).names != (
            shape.weights[0].strip("`"),
        ):
            raise InputError("the member of an envelope must be chosen by a parameter of its own")
        else:
            own = [behind(part.formulas()) for part in shape.parts]
            found.append(Envelope(int(index[0]), _labels(shape.parts), own, shape.penalties))
    return found, behind(outside)


def with_members(config: Config, names: Sequence[str], envelopes: Iterable[Envelope]) -> Config:
    """With each envelope's parameter bounded by its first and last member, unless the settings fix it."""
    changes = []
    for envelope in envelopes:
        given, last = config.settings(names[envelope.index]), len(envelope.labels) - 1
        low, high = (given.inits or [0])[:1] * 2 if given.fixed else (given.bounds or [(0, last)])[0]
        if low not in range(last + 1) or high not in range(last + 1):
            raise InputError(f"{given.name} takes the whole numbers from 0 to {last}")
        changes.append(Settings(given.name, [float(low or 0)], [(low, high)], fixed=True))
    return config.updated(*changes)


def _outermost(shape: Shape) -> Iterator[Shape]:
    """The shape and all below it, but not what is inside an envelope."""
    yield shape
    for part in () if shape.kind == "envelope" else shape.parts:
        yield from _outermost(part)


def _labels(members: Sequence[Shape]) -> list[str]:
    names = [each.kind + (f"({each.order})" if each.order is not None else "") for each in members]
    return [name if names.count(name) == 1 else f"{name} #{k}" for k, name in enumerate(names)]
