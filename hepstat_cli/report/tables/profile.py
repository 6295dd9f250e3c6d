"""Tables of a profile-likelihood scan."""

from hepstat_cli.document.results.profile import Interval, ProfileResult
from hepstat_cli.report.pieces import Stretch, piece_around, pieces
from hepstat_cli.report.rounding import interval_ends, percent
from hepstat_cli.report.table import Cell, Table, Uncertain


def profile_tables(result: ProfileResult) -> list[Table]:
    """The intervals, and for CSV and HEPData the scan itself."""
    best = dict(zip(result.parameters, result.best_fit, strict=True))
    rows: list[list[Cell]] = [
        [each.parameter, percent(each.cl), *_ends(each, piece, best[each.parameter])]
        for each in result.intervals
        for piece in pieces(each)
    ]
    notes = [
        f"{each.parameter} at {percent(each.cl)}: {each.reason}" for each in result.intervals if each.reason
    ]
    if result.method in ("exact", "toys"):
        how = "exactly" if result.method == "exact" else "by toys"
        notes.append(f"The intervals are those of Feldman and Cousins, calibrated {how}.")
    columns = ["Parameter", "Confidence", "Best fit", "Lower", "Upper"]
    intervals = Table(
        "Profile likelihood", columns, rows, notes=notes, keys=2, role="summary", name="intervals"
    )
    return [intervals, _scan(result)]


def scanned(result: ProfileResult) -> list[tuple[float | None, ...]]:
    """Each point of the scan as its one or two coordinates and then −2 Δln L."""
    first, second = result.grid[0], result.grid[-1]
    if isinstance(first, list) and isinstance(second, list):
        return [
            (x, y, height)
            for x, heights in zip(first, result.twice_delta_nll, strict=True)
            if isinstance(heights, list)
            for y, height in zip(second, heights, strict=True)
        ]
    pairs = zip(result.grid, result.twice_delta_nll, strict=True)
    return [(x, height) for x, height in pairs if not isinstance(x, list) and not isinstance(height, list)]


def _ends(interval: Interval, piece: Stretch, best: float) -> list[Cell]:
    """The best fit stands beside the piece that holds it."""
    (lower, upper), holds_best = piece, piece == piece_around(interval, best)
    if lower is None or upper is None:
        return [best if holds_best else "", lower, upper]
    return [Uncertain(best, upper - best, best - lower) if holds_best else "", *interval_ends(lower, upper)]


def _scan(result: ProfileResult) -> Table:
    members = result.members or {}
    return Table(
        "Profile-likelihood scan",
        [*result.parameters, "twice_delta_nll", *members],
        [(*row, *(curve[k] for curve in members.values())) for k, row in enumerate(scanned(result))],
        notes=(result.reason,) if result.reason else (),
        keys=len(result.parameters),
        role="bulk",
        name="scan",
    )
