"""The signal points of an analysis."""

import math
from itertools import product

from msgspec import Struct

from hepstat_cli.readers.analysis.entries import PlacedText, nearest
from hepstat_cli.readers.analysis.keys import Analysis
from hepstat_cli.spec.grid import Values, point_name
from hepstat_cli.syntax.quantities import to_number

MAX_POINTS = 10_000


class AnalysisPoint(Struct, frozen=True):
    """`texts` replace the placeholders, and `values` are the point's coordinates."""

    name: str
    texts: dict[str, PlacedText]
    values: Values


def points_of(analysis: Analysis) -> list[AnalysisPoint]:
    """Every point, in the order written. There is none without `Points`."""
    entries, found = analysis.points, dict[str, AnalysisPoint]()
    if sum(math.prod(map(len, each.values())) for each in entries) > MAX_POINTS:
        raise analysis.fault("Points", f"there are more than the limit of {MAX_POINTS}")
    keys = [key for key in (entries[0] if entries else ()) if key != "Name"]
    for axis in (axis for axis in analysis.general.axes if axis not in keys):
        raise axis.fault(f"the Points have no key {axis[:80]!r}", nearest(axis, keys))
    axes = list(map(str, analysis.general.axes or keys))
    for entry in entries:
        if not entry:
            raise analysis.fault("Points", "a point has no keys")
        first = next(iter(entry.values()))[0]
        if odd := entry.keys() ^ entries[0].keys():
            raise first.fault(f"only some points have {min(odd)!r}", "give all the same keys")
        for combination in product(*entry.values()):
            texts = dict(zip(entry, combination, strict=True))
            values: Values = {a: str(texts[a]) if (n := to_number(texts[a])) is None else n for a in axes}
            name = str(texts["Name"].filled(texts)) if "Name" in texts else point_name(values)
            if found.setdefault(name, point := AnalysisPoint(name, texts, values)) is not point:
                raise first.fault(f"there are two points {name!r}")
    return list(found.values())
