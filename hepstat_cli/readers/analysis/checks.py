"""An analysis checked as a whole, with its globs and numbered members spelt out."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import asdict, replace

from hepstat_cli import journal
from hepstat_cli.readers.analysis.entries import AnyEntry, PlacedText, nearest, read_entry
from hepstat_cli.readers.analysis.keys import (
    Analysis,
    FactorEntry,
    RegionEntry,
    SampleEntry,
    SystematicEntry,
    TemplateEntry,
)
from hepstat_cli.readers.files import InputFile
from hepstat_cli.syntax.names import matching

MAX_MEMBERS = 2000


def read_analysis(file: InputFile) -> Analysis:
    """The analysis in a file. Every `Regions` and `Samples` of the result names all that it applies to."""
    analysis = read_entry(file, Analysis)
    for section in (analysis.regions, analysis.samples, analysis.norm_factors, analysis.systematics):
        _require_distinct([each.name for each in section])
    _require_distinct([each.name for each in analysis.general.fixed])
    if not analysis.regions:
        raise analysis.fault("Regions", "there is no region")
    for region in analysis.regions:
        _check_region(region)
    if len(data := [each for each in analysis.samples if each.data]) > 1:
        raise data[1].fault("Data", f"{data[0].name} is the data already", "list all their files there")
    for factor in analysis.norm_factors:
        _check_factor(factor, analysis.systematics)
    return replace(
        analysis,
        samples=[_spelt_out(each, analysis) for each in analysis.samples],
        norm_factors=[_spelt_out(each, analysis) for each in analysis.norm_factors],
        systematics=[_checked_systematic(each, analysis) for each in analysis.systematics],
    )


def _require_distinct(names: Sequence[PlacedText]) -> None:
    seen = set()
    for name in names:
        if name in seen or not name:
            raise name.fault(f"{name!r} is taken by an earlier entry" if name else "it is empty")
        seen.add(name)


def _check_region(region: RegionEntry) -> None:
    edges = region.binning
    if "Binning" in region.places and (len(edges) < 2 or any(a >= b for a, b in pairwise(edges))):
        raise region.fault("Binning", "it must be a list of two or more edges, in rising order")


def _check_factor(factor: FactorEntry, systematics: Sequence[SystematicEntry]) -> None:
    if any(each.parameter == factor.name for each in systematics):
        raise factor.name.fault(f"{factor.name!r} is also a systematic", "one name is one parameter")
    if "Bounds" in factor.places and (len(factor.bounds) != 2 or factor.bounds[0] >= factor.bounds[1]):
        raise factor.fault("Bounds", "it must be a lower and a higher number, as in [0, 10]")
    low, high = factor.bounds or (-math.inf, math.inf)
    if factor.nominal is not None and not (low <= factor.nominal <= high and math.isfinite(factor.nominal)):
        raise factor.fault("Nominal", f"{factor.nominal:g} is outside the Bounds")


def _spelt_out(entry: AnyEntry, analysis: Analysis) -> AnyEntry:
    """With the names that its `Regions` and `Samples` match: all of them, where it has no such key."""
    changes = {}
    sections: dict[str, Sequence[RegionEntry | SampleEntry]] = {
        "region": analysis.regions,
        "sample": analysis.samples,
    }
    for what, section in sections.items():
        if (patterns := getattr(entry, f"{what}s", None)) is not None:
            names, chosen = [each.name for each in section], set()
            for pattern in patterns:
                if not (found := matching(pattern, names)):
                    raise pattern.fault(f"there is no {what} {pattern[:80]!r}", nearest(pattern, names))
                chosen.update(found)
            changes[f"{what}s"] = [name for name in names if name in chosen or not patterns]
    return replace(entry, **changes)


def _checked_systematic(systematic: SystematicEntry, analysis: Analysis) -> SystematicEntry:
    needed, foreign = (["Members"], ["Up", "Down"]) if systematic.is_set else (["Up", "Down"], ["Members"])
    if systematic.type == "Normalization":
        foreign += ["Scale", "Only"]
    for key in (key for key in needed if not getattr(systematic, key.lower())):
        raise systematic.fault(key, f"the Type {systematic.type} needs {key}")
    for key in (key for key in foreign if key in systematic.places):
        raise systematic.fault(key, f"it does not apply to the Type {systematic.type}")
    if not 0 < systematic.scale < math.inf:
        raise systematic.fault("Scale", "it must be above zero")
    if systematic.up and systematic.down:
        if systematic.up.symmetrize and systematic.down.symmetrize:
            raise systematic.down.fault("Symmetrize", "Up and Down cannot both mirror the other")
        for side in (systematic.up, systematic.down):
            _check_side(side, systematic.type)
    members = [member for each in systematic.members for member in _numbered(each)]
    if len(members) > MAX_MEMBERS:
        raise systematic.fault("Members", f"there are more than the limit of {MAX_MEMBERS}")
    if systematic.type == "HessianPairs" and len(members) % 2:
        raise systematic.fault(
            "Members", f"{len(members)} members make no pairs", "leave out the central one"
        )
    if systematic.type == "Replicas" and len(members) < 2:
        raise systematic.fault("Members", "one replica has no spread")
    smoothing = systematic.smoothing and _spelt_out(systematic.smoothing, analysis)
    return replace(_spelt_out(systematic, analysis), members=members, smoothing=smoothing)


def _check_side(side: TemplateEntry, kind: str) -> None:
    for key in (key for key in ("From", "To") if key in side.places):
        raise side.fault(key, "it applies only among Members")
    written = side.places.keys() - {"", "Symmetrize"}
    if side.symmetrize:
        idle = written
    elif kind != "Normalization":
        idle = written & {"Normalization"}
    elif side.normalization is None or not -1 < side.normalization < 1e6:
        cause = "a relative change above -1 is needed, as in Normalization: -0.05"
        raise side.fault("Normalization", cause)
    else:
        idle = written - {"Normalization"}
    reason = "beside Symmetrize" if side.symmetrize else f"on the Type {kind}"
    for name in sorted(idle):
        journal.warn("idle-key", f"a key has no effect {reason}", side.places[name])


def _numbered(member: TemplateEntry) -> list[TemplateEntry]:
    """A member for each number from `From` to `To`, which stands in place of `{i}`."""
    for key in (key for key in ("Normalization", "Symmetrize") if key in member.places):
        raise member.fault(key, "it does not apply among Members")
    if member.first is None and member.last is None:
        return [member]
    if member.first is None or member.last is None or not 0 <= member.last - member.first < MAX_MEMBERS:
        raise member.fault("To", f"From and To must span between 1 and {MAX_MEMBERS} members")

    def filled(value: Any, number: int) -> Any:
        if isinstance(value, list):
            return [filled(each, number) for each in value]
        return value.filled({"i": str(number)}) if isinstance(value, PlacedText) else value

    written = asdict(member)
    found = [
        replace(member, **{key: filled(value, number) for key, value in written.items()})
        for number in range(member.first, member.last + 1)
    ]
    if found[0] == member:
        raise member.fault("From", "nothing in this member holds {i}, so all would be the same")
    return found
