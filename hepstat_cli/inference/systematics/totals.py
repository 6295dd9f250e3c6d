"""Adding sources: into groups, and into a column's totals."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results.syst_table import ErrorSize, SourceShifts
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.numerics.roots import bracketed_root
from hepstat_cli.spec.typed_table import TypedCell
from hepstat_cli.syntax.names import matching

Addition = Literal["quadrature", "barlow"]
ROOT_TWO_PI = math.sqrt(2 * math.pi)


class Group(Struct, frozen=True):
    """Sources shown as one. Those of a `linear` group are fully correlated."""

    name: str
    pattern: str
    linear: bool = False
    # A model's own groups may list parameters that are fixed.
    optional: bool = False


def sides(source: SourceShifts) -> tuple[float, float]:
    """How far the source can raise the result, and how far lower it."""
    up, down = source.up or 0.0, source.down or 0.0
    return max(up, down, 0.0), max(0.0, -up, -down)


def magnitude(source: SourceShifts) -> float:
    """The larger side."""
    return max(sides(source))


def from_cell(name: str, cell: TypedCell, line: int | None = None) -> SourceShifts:
    """A typed cell as a source."""
    return SourceShifts(
        name=name,
        line=line,
        up=cell.up,
        down=cell.down,
        reading=cell.reading,
        least=cell.least,
        decimals=cell.decimals,
    )


def as_source(size: ErrorSize) -> SourceShifts:
    """A total, to be added to something else."""
    return SourceShifts(name="", up=size.plus, down=0.0 - size.minus, least=size.least_plus)


def added(sources: Sequence[SourceShifts], addition: Addition = "quadrature") -> ErrorSize:
    """The total of independent sources."""
    add = _in_quadrature if addition == "quadrature" else _barlow
    total = add(sources)
    if all(source.least is None for source in sources):
        return total
    least = add([at_least(source) for source in sources])
    return replace(total, least_plus=least.plus, least_minus=least.minus)


def at_least(source: SourceShifts) -> SourceShifts:
    """A range at its lower end."""
    if source.least is None or not (size := magnitude(source)):
        return source
    factor = source.least / size
    return replace(source, up=(source.up or 0) * factor, down=(source.down or 0) * factor, least=None)


def assign(groups: Sequence[Group], names: Sequence[str]) -> dict[str, Group]:
    """The group of each name that has one. The first to match wins, so `*` can take the rest."""
    chosen: dict[str, Group] = {}
    known = dict.fromkeys(names)
    for group in groups:
        place = option("correlated" if group.linear else "group", group.name)
        if not (found := matching(group.pattern, known)) and not group.optional:
            raise UsageError(f"{group.pattern!r} matches none of {listed(names)}", place=place)
        if any(other.name == group.name and other.linear != group.linear for other in groups):
            raise UsageError(f"{group.name!r} is named by both {option('group')} and {option('correlated')}")
        chosen = dict.fromkeys(found, group) | chosen
    if clash := [group.name for group in groups if group.name in known and group.name not in chosen]:
        raise UsageError(f"the group {clash[0]!r} has the name of a source outside it", "choose another")
    return chosen


def grouped(sources: Sequence[SourceShifts], groups: dict[str, Group]) -> list[SourceShifts]:
    """Each group as one source, where its first member stood."""
    members: dict[str | int, list[SourceShifts]] = {}
    for number, source in enumerate(sources):
        members.setdefault(groups[source.name].name if source.name in groups else number, []).append(source)
    return [_merged(groups[m[0].name], m) if isinstance(key, str) else m[0] for key, m in members.items()]


def _merged(group: Group, members: list[SourceShifts]) -> SourceShifts:
    def shifts(parts: list[SourceShifts]) -> SourceShifts:
        if group.linear:
            return SourceShifts(
                name="", up=sum(s.up or 0 for s in parts), down=sum(s.down or 0 for s in parts)
            )
        return as_source(_in_quadrature(parts))

    whole = shifts(members)
    if any(source.least is not None for source in members):
        least = magnitude(shifts([at_least(source) for source in members]))
        whole = replace(whole, least=least, reading="range")
    if failed := [source.name for source in members if source.reason]:
        whole = replace(whole, up=None, down=None, reason=f"no shift for {listed(failed)}")
    return replace(
        whole,
        name=group.name,
        members=[source.name for source in members],
        private=all(source.private for source in members),
        external=all(source.external for source in members),
        free=all(source.free for source in members),
    )


def _in_quadrature(sources: Sequence[SourceShifts]) -> ErrorSize:
    pairs = [sides(source) for source in sources]
    return ErrorSize(plus=math.hypot(*(p for p, _ in pairs)), minus=math.hypot(*(m for _, m in pairs)))


def _barlow(sources: Sequence[SourceShifts]) -> ErrorSize:
    """Barlow's dimidiated Gaussians, with one slope above the median and another below (physics/0306138).

    With D = σ₊ − σ₋, the mean is D/√(2π), the variance V = (σ₊² + σ₋²)/2 − D²/(2π), and the third
    cumulant (3·D·V − c·D³)/√(2π), where c = 1 − 5/(2π). Cumulants add, and give the total.
    """
    c = 1 - 2.5 / math.pi
    unit = max(map(magnitude, sources), default=0.0)
    if not unit:
        return ErrorSize(plus=0.0, minus=0.0, shift=0.0)
    mean = variance = skew = 0.0
    for source in sources:
        up, down = (source.up or 0) / unit, (source.down or 0) / unit
        own = (up * up + down * down) / 2 - (up + down) ** 2 / (2 * math.pi)
        mean, variance = mean + up + down, variance + own
        skew += 3 * (up + down) * own - c * (up + down) ** 3

    def excess(d: float) -> float:
        return 3 * d * variance - c * d**3 - abs(skew)

    # At this difference the smaller side is zero.
    most = math.sqrt(2 * variance / (1 - 1 / math.pi))
    if not skew or excess(most) <= 0:
        difference = most if skew else 0.0
    else:
        difference = bracketed_root(excess, (0.0, excess(0)), (most, excess(most)), 1e-14 * most)
    difference = math.copysign(difference, skew)
    both = math.sqrt(4 * variance - (1 - 2 / math.pi) * difference**2)
    plus, minus = (max(unit * (both + side * difference) / 2, 0.0) for side in (1, -1))
    return ErrorSize(plus=plus, minus=minus, shift=unit * (mean - difference) / ROOT_TWO_PI)
