"""The columns of a table of points that hold errors in x, or the two sides of an error."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import InputError, option
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.templates.choice import Entry
from hepstat_cli.readers.templates.naming import point_error
from hepstat_cli.spec.parametric import PointData


class ErrorColumns(Struct, frozen=True):
    """The errors upwards, and those downwards if they differ."""

    above: Entry
    below: Entry | None

    def sides(self, kept: Index) -> tuple[list[float], list[float] | None]:
        """Both sides for some rows. Those downwards may be written with their sign."""
        above, below = (
            np.append(each.load(each.name).values, 0.0)[kept]
            for each in (self.above, self.below or self.above)
        )
        if above.min() < 0:
            raise InputError(f"an error cannot be negative, as {above.min():g} is", place=self.above.where)
        return above.tolist(), None if (np.abs(below) == above).all() else np.abs(below).tolist()


def split_cells(entry: Entry, beside: dict[str, Entry], owner: str) -> Entry:
    """A column of cells such as 1.4 ± 0.2 as its values. Their errors join the columns `beside` it."""
    if not entry.load_quantities or not (found := entry.load_quantities()):
        return entry
    values, above, below = (replace(entry, load=partial(_loaded, each)) for each in found)
    if (key := f"{owner}_err") in beside:
        cause = f"{entry.where} and {beside[key].name!r} both give the errors"
        raise InputError(cause, f"add {option('ignore', beside[key].name)}")
    beside[key] = replace(above, below=None if found[1] == found[2] else below)
    return values


def _loaded(histogram: Histogram, _: str | None) -> Histogram:
    return histogram


def take_errors(beside: dict[str, Entry], owners: Sequence[str]) -> ErrorColumns | None:
    """Remove and return the columns with the errors of one of `owners`, where "" stands for no name."""
    found: dict[str, Entry] = {}
    for name in list(beside):
        if not (error := point_error(name)) or error[0] not in owners:
            continue
        if found.setdefault(error[1], entry := beside.pop(name)) is not entry:
            cause = f"{found[error[1]].where} and {entry.name!r} both give the errors"
            raise InputError(cause, f"leave one out with {option('ignore')}")
    if found.keys() == {"up", "down"}:
        return ErrorColumns(found["up"], found["down"])
    if found.keys() - {"both"}:
        where = next(entry.where for side, entry in found.items() if side != "both")
        raise InputError("give errors in one column, or in one for each of the two sides", place=where)
    return ErrorColumns(found["both"], found["both"].below) if found else None


def with_errors(
    points: PointData, in_y: ErrorColumns | None, in_x: ErrorColumns | None, kept: Index
) -> PointData:
    """With both sides of the errors in y, and with those in x, for the `kept` rows of the table."""
    if in_y and in_y.below:
        above, below = in_y.sides(kept)
        points = replace(points, errors=above, errors_below=below)
    if in_x and points.positions is None:
        raise InputError(
            "bins have no error in x", f"add {option('ignore', in_x.above.name)}", in_x.above.where
        )
    above, below = in_x.sides(kept) if in_x else ([], None)
    if any(above) or below:
        points = replace(points, position_errors=above, position_errors_below=below)
    return points
