"""The channels of any model, and whether some of their data are masked or blinded."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from hepstat_cli.spec.model import ModelSpec, kind_of

if TYPE_CHECKING:
    from hepstat_cli.spec.grid import PointChannel
    from hepstat_cli.spec.parametric import ParametricChannel
    from hepstat_cli.spec.workspace import Channel


def channels_of(spec: ModelSpec) -> Iterator["Channel | PointChannel | ParametricChannel"]:
    """Those of a model, of each part of a joint one, or of each point of a grid."""
    model = cast(Any, spec)
    match kind_of(spec):
        case "joint":
            yield from (each for part in (*model.histfactory, *model.parametric) for each in part.channels)
        case "grid":
            shared = {each.name: each for each in model.background.channels}
            listed = (each for point in model.points for each in point.channels)
            yield from filter(None, (shared.get(each) if isinstance(each, str) else each for each in listed))
        case _:
            yield from model.channels


def is_blinded(spec: ModelSpec) -> bool:
    """Whether any of its data have been taken out."""
    return any(each.blinded for each in channels_of(spec))


def awaits_data(spec: ModelSpec) -> bool:
    """Whether it fits data that are blinded, and so has only expected results."""
    return any(each.blinded and not _is_within(each.blinded, each.masked) for each in channels_of(spec))


def _is_within(inner: Any, outer: Any) -> bool:
    if isinstance(inner, list):
        return set(inner) <= set(outer or ())
    pieces = ((name, *ends) for name, own in inner.items() for ends in own)
    return all(any(a <= low and high <= b for a, b in outer.get(name, ())) for name, low, high in pieces)
